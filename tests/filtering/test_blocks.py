"""Where blocks are cut, and what each reads."""

import pytest

from fastgabor.filtering import blocks


@pytest.mark.parametrize(
    ("own", "wraps", "read"),
    [
        (slice(10, 20), False, slice(7, 23)),
        (slice(0, 10), False, slice(0, 13)),
        (slice(20, 30), False, slice(17, 30)),
        (slice(0, 10), True, slice(-3, 13)),
        (slice(20, 30), True, slice(17, 33)),
        (slice(0, 30), True, slice(0, 30)),
    ],
)
def test_a_margin_lies_on_both_sides_unless_the_image_ends(own, wraps, read):
    assert blocks.with_margins((own,), [3], [30], wraps) == (read,)


def test_even_blocks_shrink_with_the_bands_and_grow_with_the_margin():
    area = slice(0, 2048), slice(10, 4107)
    assert blocks.even_edges(area, 1, 0) == [[0, 2048], [10, 1376, 2742, 4107]]
    assert blocks.even_edges(area, 4, 0)[0] == [0, 1024, 2048]
    assert blocks.even_edges(area, 4, 256)[0] == [0, 2048]


def edges(shape, chunks, most_pixels, may_grow=False, margins=(4, 4), strides=(1, 1)):
    return blocks.chunked_edges(
        shape,
        chunks,
        least=[16, 16],
        margins=margins,
        strides=strides,
        pixel_bytes=blocks.BLOCK_BYTES / most_pixels,
        may_grow=may_grow,
    )


def test_a_block_is_the_fewest_chunks_that_are_worth_a_margin():
    assert edges((50, 60), (10, 30), 2**20) == [[0, 20, 40, 50], [0, 30, 60]]


def test_large_chunks_are_halved_but_not_below_the_least_side():
    assert edges((64, 64), (64, 64), 2048) == [[0, 32, 64], [0, 64]]
    assert edges((32, 32), (32, 32), 1) == [[0, 16, 32], [0, 16, 32]]


def test_small_chunks_are_doubled_first_where_there_is_a_margin():
    assert edges((64, 64), (16, 16), 1024, True) == [[0, 32, 64], [0, 32, 64]]
    assert edges((32, 64), (16, 16), 1024, True, margins=(0, 4)) == [[0, 16, 32], [0, 64]]


def test_no_block_is_shorter_than_a_margin_or_off_the_stride():
    assert edges((35, 36), (16, 16), 2**20) == [[0, 16, 35], [0, 16, 32, 36]]
    rows, _ = edges((100, 16), (16, 16), 2**20, strides=(7, 7))
    assert rows == [0, 21, 42, 63, 84, 100]
