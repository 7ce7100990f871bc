"""The vectors of Numba kernels, against NumPy. Nothing here is cached, so all of it is compiled."""

import numba
import numpy as np
import pytest

from fastgabor._runtime import simd, widths
from fastgabor._runtime.simd import LANES


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint32])
def test_arithmetic_and_comparisons_follow_the_type_of_the_lanes(dtype):
    @numba.njit
    def run(values, out):
        vector = simd.load(values, 0)
        result = vector * 3
        result += vector
        simd.store(out, 0, simd.where(vector < 2, result, 0))

    values = np.arange(-8, 8).astype(dtype)
    values.flags.writeable = False
    out = np.empty(LANES, dtype)
    run(values, out)
    np.testing.assert_array_equal(out, np.where(values < 2, 4 * values, 0))


@pytest.mark.parametrize(
    ("source", "target"),
    [("f4", "f8"), ("f4", "i4"), ("i1", "f4"), ("u1", "f4"), ("i1", "i4"), ("u1", "i4")],
)
def test_conversions_match_numpys(source, target):
    @numba.njit
    def run(values, out):
        simd.store(out, 0, simd.convert(simd.load(values, 0), out.dtype))

    values = np.arange(-8, 8).astype(source)
    out = np.empty(LANES, target)
    run(values, out)
    np.testing.assert_array_equal(out, values.astype(target))


def test_arrays_that_a_vector_would_misuse_do_not_compile():
    @numba.njit
    def copy(values, out):
        simd.store(out, 0, simd.load(values, 0))

    plain = np.zeros(2 * LANES, np.float32)
    read_only = np.frombuffer(plain.tobytes(), np.float32)
    for values, out in (plain, read_only), (plain[::2], plain), (plain, plain.view(np.int32)):
        with pytest.raises(numba.TypingError):
            copy(values, out)


def test_an_array_is_no_operand_of_a_vector():
    with pytest.raises(numba.TypingError):
        numba.njit(lambda values: simd.total(simd.load(values, 0) + values))(np.zeros(LANES))


def test_operators_on_plain_numbers_are_left_to_numba():
    assert numba.njit(lambda a, b: (a < b, a + b))(1, 2.5) == (True, 3.5)


def test_one_compilation_reads_and_adds_to_counts_of_every_width():
    @numba.njit
    def add_next(counts):
        widths.add_to(counts, 1, widths.item(counts, 2))

    for dtype in "u1", "u2", "u4", "u8":
        half = np.iinfo(dtype).max // 2
        counts = np.array([1, 2, half, 4], dtype)
        add_next(widths.unsigned(counts))
        assert counts.tolist() == [1, half + 2, half, 4]
    assert len(add_next.signatures) == 1
