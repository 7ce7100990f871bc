"""Filtering images that are larger than memory: Dask, Zarr and memory maps."""

import tracemalloc
from functools import partial

import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from fastgabor import GaborBank, InputError, gabor_energy, gabor_filter
from fastgabor.filtering import blocks
from fastgabor.filtering.bank import BORDERS

BANK = GaborBank(1, 2, window=9) + GaborBank(1, 1, max_frequency=0.1, window=6)
FUNCTIONS = [
    partial(gabor_filter, bank=BANK),
    partial(gabor_energy, bank=BANK, pool="mean"),
    partial(gabor_energy, bank=BANK, smooth=1),
    partial(gabor_energy, bank=BANK, smooth=3, pool="max"),
]


def assert_close(found, expected):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    tolerance = 2e-4 * np.abs(expected).max() + 1e-6
    np.testing.assert_allclose(np.asarray(found), expected, rtol=0, atol=tolerance)


@pytest.fixture(autouse=True, scope="module")
def small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "_LEAST_SIDE", 1)
        patch.setattr(blocks, "_LEAST_MARGINS", 1)
        yield


@given(
    function=st.sampled_from(FUNCTIONS),
    shape=st.tuples(st.integers(1, 60), st.integers(1, 60)),
    chunks=st.tuples(st.integers(3, 30), st.integers(8, 30)),
    stride=st.sampled_from([1, 2, 3, 7, 100]),
    border=st.sampled_from(BORDERS),
)
def test_blocks_leave_no_seams(function, shape, chunks, stride, border):
    image = np.random.default_rng(shape).random(shape)
    function = partial(function, stride=stride, border=border)
    expected, lazy = function(image), function(da.from_array(image, chunks))
    assert isinstance(lazy, da.Array) and lazy.shape == expected.shape
    assert_close(lazy.compute(scheduler="sync"), expected)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_BYTES", 5000)
        assert_close(function(Watched(image, chunks)), expected)
        assert_close(function(image), expected)


class Watched:
    """A chunked array that notes the size of each read."""

    def __init__(self, array, chunks):
        self.array, self.chunks, self.reads = array, chunks, []
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim

    def __getitem__(self, where):
        self.reads.append(self.array[where].size)
        return self.array[where]


def test_a_lazy_result_reads_only_what_is_asked_of_it(rng):
    image = Watched(rng.random((200, 200)), (20, 20))
    lazy = gabor_filter(da.from_array(image, image.chunks), BANK)
    assert not any(image.reads)
    assert_close(lazy[:, :10, :10].compute(), gabor_filter(image.array, BANK)[:, :10, :10])
    assert sum(image.reads) <= 4 * 20 * 20


@pytest.mark.parametrize("border", ["reflect", "wrap"])
@pytest.mark.parametrize("orthogonal", [False, True])
def test_chunks_in_every_axis_with_bands(orthogonal, border, rng, monkeypatch):
    images = rng.random((13, 17, 2, 14))
    options = {"orthogonal": orthogonal, "border": border, "stride": 2, "channel_axis": 2}
    expected = gabor_energy(images, BANK, **options)
    lazy = gabor_energy(da.from_array(images, ((5, 8), (1, 9, 7), 1, 8)), BANK, **options)
    assert_close(lazy.compute(scheduler="sync"), expected)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 6000)
    assert_close(gabor_energy(Watched(images, (5, 8, 1, 8)), BANK, **options), expected)


@pytest.mark.parametrize("source", [np.asarray, zarr.array, partial(da.from_array, chunks=40)])
def test_out_takes_a_zarr_array(source, rng, monkeypatch):
    image = rng.random((70, 90))
    expected = gabor_filter(image, BANK, stride=2)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 30_000)
    out = zarr.create_array({}, shape=expected.shape, dtype="complex64", chunks=(2, 16, 25))
    assert gabor_filter(source(image), BANK, stride=2, out=out) is out
    assert_close(out[:], expected)


def test_zarr_to_zarr_takes_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2**20)
    image = zarr.create_array({}, shape=(1200, 1200), dtype="f8", chunks=(200, 200), fill_value=1)
    out = zarr.create_array(
        tmp_path / "out", shape=(2, 1200, 1200), dtype="f4", chunks=(2, 200, 200)
    )
    work = partial(gabor_energy, bank=BANK, smooth=1, pool="max", n_jobs=1)
    work(np.ones((216, 216)))
    tracemalloc.start()
    work(image, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < out.nbytes / 2


def test_empty_stacks():
    for images in np.zeros((0, 30, 30)), da.zeros((0, 30, 30)), zarr.zeros((0, 30, 30), chunks=9):
        assert np.asarray(gabor_energy(images, BANK, smooth=2)).shape == (0, 3, 30, 30)


def test_bad_lazy_input_is_refused_at_once(tmp_path):
    image = da.ones((30, 30), chunks=10)
    zarr.create_array(tmp_path / "out", shape=(3, 30, 30), dtype="f4")
    for images, out, message in [
        (da.ones((30, 30, 3)), None, "colour"),
        (image.astype(complex), None, "real numbers"),
        (image[image[:, 0] > 0], None, "compute_chunk_sizes"),
        (image, da.ones((3, 30, 30), dtype="f4"), "NumPy or Zarr"),
        (image, zarr.ones((3, 30, 31), dtype="f4"), "shape"),
        (image, zarr.open_array(tmp_path / "out", mode="r"), "writable"),
    ]:
        with pytest.raises(InputError, match=message):
            gabor_energy(images, BANK, out=out)


@pytest.mark.parametrize("function", [partial(gabor_filter, output="real"), gabor_energy])
def test_out_may_not_map_the_bytes_of_the_image(function, rng, tmp_path):
    pages, path = rng.random((5, 40, 40), np.float32), tmp_path / "pages"
    pages.tofile(path)
    (tmp_path / "link").hardlink_to(path)
    image = np.memmap(path, np.float32, "r", shape=pages.shape)[1]

    def three_pages(name, first):
        return np.memmap(tmp_path / name, np.float32, "r+", first * image.nbytes, (3, 40, 40))

    for out in three_pages("pages", 0), three_pages("link", 1), three_pages("pages", 1)[::-1]:
        with pytest.raises(InputError, match="apart from the images"):
            function(np.asarray(image), BANK, out=out)
    assert np.array_equal(np.fromfile(path, np.float32), pages.ravel())
    assert_close(function(image, BANK, out=three_pages("pages", 2)), function(pages[1], BANK))
