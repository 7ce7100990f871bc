"""Pooled and rounded responses and the strongest filter, against float64 and against OpenCV."""

import tracemalloc
from functools import partial

import cv2
import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from skimage import data as pictures

from fastgabor import (
    GaborBank,
    ImageError,
    InputError,
    gabor_energy,
    gabor_filter,
    gabor_orientation,
)
from fastgabor.filtering import blocks, maps, pools
from fastgabor.filtering.bank import BORDERS
from fastgabor.filtering.engines.costs import costs

import naive
from helpers import GENERAL_ENGINE, HAS_FFT, usable

POOLS = {"max": np.max, "min": np.min, "sum": np.sum, "mean": np.mean}
OUTPUTS = "magnitude", "real", "imag", "absolute"
INTEGERS = np.uint8, np.uint16, np.int16
PHOTOGRAPH = pictures.camera()[100:290, 150:400]
# Its filters need several stages, and no engine takes them in the bank's order.
MIXED = GaborBank(2, 3, spacing=3, sigma=3.0) + GaborBank(1, 2, aspect=0.6, sigma=2.0)


def turned_kernels(count, side=15, psi=0.0, sigma=2.5):
    thetas = np.arange(count) * np.pi / count
    return [cv2.getGaborKernel((side, side), sigma, t, 7, 0.5, psi, cv2.CV_32F) for t in thetas]


def random_bank(rng, method):
    """Gabor filters, and for two engines also even, odd and plain kernels of any size."""
    bank = GaborBank(*rng.integers(1, [3, 8]), sigma=rng.uniform(1, 4), dc=None)
    if method == "separable":
        return bank
    kernels = []
    for _ in range(rng.integers(1, 20)):
        kernel = rng.normal(size=rng.integers(1, 12, 2))
        kernel = kernel + rng.integers(-1, 2) * kernel[::-1, ::-1]
        kernels.append(kernel * rng.choice([1, 1j, 0.6 + 0.8j]))
    return bank + GaborBank.from_kernels(kernels, orientations=rng.uniform(0, 7, len(kernels)))


def slow_values(image, bank, output, border=None, stride=1):
    responses = naive.convolve(image, bank.kernels, border or bank.border, "fft")
    return naive.values(responses, output)[:, ::stride, ::stride]


def error_bound(image, bank):
    return 2e-6 * np.abs(image).max() * bank.norms.max()


def assert_is_strongest(found, values, angles, tolerance):
    chosen = np.take_along_axis(values, found.index[None], 0)[0]
    np.testing.assert_allclose(chosen, values.max(0), rtol=0, atol=2 * tolerance)
    np.testing.assert_allclose(found.strength, values.max(0), rtol=0, atol=tolerance)
    np.testing.assert_array_equal(found.angle, angles.astype(np.float32)[found.index])
    errors = np.abs(found.coherence - naive.coherence(values, angles))
    assert np.all(errors * np.abs(values).mean(0) <= 2 * tolerance)
    assert 0 <= found.coherence.min() <= found.coherence.max() <= 1


CASES = {
    "seed": st.integers(0, 10**6),
    "shape": st.tuples(st.integers(1, 80), st.integers(1, 150)),
    "method": st.sampled_from(usable("auto", "direct", "separable", "fft")),
    "output": st.sampled_from(OUTPUTS),
    "stride": st.sampled_from([1, 1, 2, 3, 500]),
    "border": st.sampled_from(BORDERS),
}


@given(pool=st.sampled_from([None, *POOLS]), dtype=st.sampled_from([None, *INTEGERS]), **CASES)
def test_pools_match_float64(variant, pool, dtype, seed, shape, method, output, stride, border):
    rng = np.random.default_rng(seed)
    bank, images = random_bank(rng, method), rng.normal(size=(2, *shape)) * 10 ** rng.uniform(1, 4)
    options = {"output": output, "border": border, "stride": stride}
    found = gabor_filter(
        images, bank, pool=pool, dtype=dtype, method=method, channel_axis=0, **options
    )
    expected = np.array([slow_values(image, bank, **options) for image in images])
    expected = POOLS[pool](expected, axis=1) if pool else expected
    tolerance = error_bound(images, bank) * (len(bank) if pool == "sum" else 1)
    if dtype:
        expected = expected.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        tolerance += 0.5
    assert (found.shape, found.dtype) == (expected.shape, dtype or np.float32)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


@given(**CASES)
def test_orientation_matches_float64(variant, seed, shape, method, output, stride, border):
    rng = np.random.default_rng(seed)
    bank, image = random_bank(rng, method), rng.normal(size=shape)
    options = {"output": output, "border": border, "stride": stride}
    found = gabor_orientation(image, bank, method=method, **options)
    values = slow_values(image, bank, **options)
    assert_is_strongest(found, values, bank.orientations, error_bound(image, bank))


def test_halves_go_to_the_even_integer(variant):
    image = np.tile([-40000, -2.5, -1.5, 0.5, 1.5, 2.5, 254.5, 255.5, 32767.5, 70000], (3, 4))
    for dtype in INTEGERS:
        bank, limits = GaborBank.from_kernels([[[1]]]), np.iinfo(dtype)
        found = gabor_filter(image, bank, output="real", dtype=dtype, method="direct")[0]
        np.testing.assert_array_equal(found, image.round().clip(limits.min, limits.max))


@pytest.mark.parametrize("method", usable("auto", "direct", "fft"))
@pytest.mark.parametrize("depth", [cv2.CV_8U, cv2.CV_16U, cv2.CV_16S])
def test_integers_are_within_a_level_of_opencv(method, depth, rng):
    shapes = (4, 4), (3, 8), (1, 2), (12, 7), (21, 21)
    kernels = [rng.normal(size=shape) / 3 for shape in shapes] + turned_kernels(4, psi=np.pi / 2)
    theirs = np.array([cv2.filter2D(PHOTOGRAPH, depth, kernel) for kernel in kernels])
    bank = GaborBank.from_kernels(kernels, like="opencv")
    options = {"output": "real", "dtype": theirs.dtype, "method": method}
    for pool, expected in (None, theirs), ("max", theirs.max(0)), ("min", theirs.min(0)):
        differences = gabor_filter(PHOTOGRAPH, bank, pool=pool, **options) - expected.astype(int)
        assert np.abs(differences).max() <= 1 and np.mean(differences != 0) < 0.01


def test_phases_can_be_pooled():
    phases = gabor_filter(PHOTOGRAPH, MIXED, output="phase", method="direct")
    found = gabor_filter(PHOTOGRAPH, MIXED, output="phase", method="direct", pool="min")
    np.testing.assert_array_equal(found, phases.min(0))


@pytest.fixture
def mixings(monkeypatch):
    """For each scan, whether it mixed a basis. Looking for one and mixing it count as free."""
    seen, scan = [], maps.scan
    search_cost = maps.search_cost
    monkeypatch.setattr(maps, "search_cost", lambda bank: search_cost(bank) / 1e6)
    monkeypatch.setattr(maps, "costs", lambda: costs()._replace(direct_tap=0))

    def spy(bank, request, sink, *rest):
        seen.append(sink.mixing is not None)
        scan(bank, request, sink, *rest)

    monkeypatch.setattr(maps, "scan", spy)
    return seen


def many_orientations(kind):
    thetas = np.arange(101) * np.pi / 101
    if kind == "zero sum":
        return GaborBank(1, 101, aspect=0.6, sigma=2.5, window=21)
    if kind == "even windows":
        return GaborBank(1, 101, aspect=0.6, sigma=2.5, window=20)
    gains = np.linspace(1, 3, 101)[:, None, None]
    kernels = GaborBank.from_opencv(19, 2, thetas, 8, 0.6, kind).kernels * gains
    return GaborBank.from_kernels(kernels, orientations=thetas)


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("kind", ["zero sum", "even windows", 0, np.pi / 2])
def test_a_basis_is_as_accurate_as_the_bank(variant, mixings, kind, output):
    bank = many_orientations(kind)
    image = PHOTOGRAPH[:127, :150] + (1e6 if kind == "zero sum" else 0)
    values = slow_values(image, bank, output)
    # The direct engine's long sums round more than the FFT's, so it gets `error_bound`'s share.
    share = 1e-6 if HAS_FFT else 2e-6
    tolerance = share * 255 * bank.norms.max()
    found = gabor_orientation(image, bank, output=output)
    assert_is_strongest(found, values, bank.orientations, tolerance)
    for name in "min", "mean":
        pooled = gabor_filter(image, bank, output=output, pool=name)
        np.testing.assert_allclose(pooled, POOLS[name](values, 0), rtol=0, atol=tolerance)
    assert all(mixings)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
@pytest.mark.parametrize(("method", "stride"), [("direct", 1), ("direct", 3), (GENERAL_ENGINE, 2)])
def test_a_basis_serves_any_engine_stride_and_scale(mixings, method, stride, scale):
    bank, image = many_orientations("zero sum"), PHOTOGRAPH[:90, :101] * scale
    found = gabor_filter(image, bank, output="magnitude", pool="max", method=method, stride=stride)
    expected = slow_values(image, bank, "magnitude", stride=stride).max(0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=error_bound(image, bank))
    assert all(mixings)


def test_a_basis_refuses_pixels_that_would_overflow(mixings):
    with pytest.raises(ImageError, match="overflow"):
        gabor_filter(PHOTOGRAPH * 1e36, many_orientations(0), output="real", pool="max")
    assert all(mixings)


def test_independent_kernels_get_no_basis(mixings, rng):
    bank = GaborBank.from_kernels(rng.normal(size=(40, 13, 13)))
    gabor_filter(PHOTOGRAPH, bank, output="real", pool="max")
    assert mixings == [False]


def test_a_tie_goes_to_the_first_filter(engine):
    """The separable engine takes mirror images together, and so out of order."""
    bank = GaborBank(1, 8, sigma=2.0)
    flat = gabor_orientation(np.full((40, 40), 7), bank, method=engine)
    assert not flat.index.any() and not flat.strength.any() and not flat.coherence.any()
    # The larger filter is computed last.
    blank = GaborBank.from_kernels([np.zeros((41, 41)), np.zeros((3, 3))])
    assert not gabor_orientation(PHOTOGRAPH, blank).index.any()


def test_the_angle_is_that_of_the_wave():
    y, x = np.indices((90, 90))
    stripes = np.cos(2 * np.pi * 0.25 * (x * np.cos(0.7) + y * np.sin(0.7)))
    found = gabor_orientation(stripes, GaborBank(1, 180))
    assert found.angle[45, 45] == pytest.approx(0.7, abs=np.pi / 360)
    assert found.coherence[45, 45] > 0.9
    # An image of a few columns is filtered on its side.
    narrow, bank = np.tile([[1], [0], [-1], [0]], (500, 2)), GaborBank(1, 4, aspect=0.7)
    assert gabor_orientation(narrow, bank).angle[1000, 1] == pytest.approx(np.pi / 2)


def test_kernels_divide_half_a_turn_unless_told_otherwise():
    kernels = turned_kernels(6)
    even = gabor_orientation(PHOTOGRAPH, GaborBank.from_kernels(kernels))
    np.testing.assert_allclose(even.angle, even.index * np.pi / 6, rtol=1e-6)
    told = GaborBank.from_kernels(kernels, orientations=np.arange(6) / 10)
    np.testing.assert_allclose(
        gabor_orientation(PHOTOGRAPH, told).angle, even.index / 10, rtol=1e-6
    )
    with pytest.raises(InputError, match="only some"):
        gabor_orientation(PHOTOGRAPH, told + GaborBank.from_kernels(kernels))


def each_result(images, **options):
    options |= {"output": "real", "stride": 2}
    yield gabor_filter(images, MIXED, pool="max", **options)
    yield gabor_filter(images, MIXED, pool="sum", dtype=np.int16, **options)
    yield gabor_filter(images, MIXED, dtype=np.uint8, **options)
    yield from gabor_orientation(images, MIXED, **options)


@pytest.mark.parametrize("border", ["reflect", "wrap"])
@pytest.mark.parametrize("kind", ["numpy", "zarr", "dask"])
def test_blocks_join_without_seams(kind, border, rng, monkeypatch):
    images = rng.uniform(0, 255, (2, 300, 280, 2))
    options = {"border": border, "channel_axis": -1}
    wholes = list(each_result(images, **options))
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 300_000)
    chunks = 1, 100, 100, 2
    if kind == "zarr":
        images = zarr.create_array({}, data=images, chunks=chunks)
    elif kind == "dask":
        images = da.from_array(images, chunks)
    for found, whole in zip(each_result(images, **options), wholes, strict=True):
        assert isinstance(found, da.Array if kind == "dask" else np.ndarray)
        assert (found.shape, found.dtype) == (whole.shape, whole.dtype)
        # Rounding may tip an integer, or a near tie.
        assert np.mean(np.abs(np.asarray(found, float) - whole) > 1e-2) < 1e-3


def test_a_pool_can_be_written_to_zarr_or_to_a_view():
    options = {"output": "real", "pool": "mean", "dtype": np.int16}
    expected = gabor_filter(PHOTOGRAPH, MIXED, **options)
    stored = zarr.create_array({}, shape=expected.shape, chunks=(64, 64), dtype="int16")
    for out in stored, np.empty(expected.shape[::-1], np.int16).T:
        assert gabor_filter(PHOTOGRAPH, MIXED, out=out, **options) is out
        assert np.abs(out[:] - expected).max() <= 1


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
def test_threads_change_nothing(dtype):
    """Large images of int32 are converted tile by tile."""
    image = np.tile(pictures.camera(), (3, 3)).astype(dtype)
    for bank in MIXED, GaborBank.from_kernels(turned_kernels(60)):
        one, many = (gabor_orientation(image, bank, output="real", n_jobs=n) for n in (1, 5))
        np.testing.assert_array_equal(one, many)


@pytest.mark.parametrize(
    "job",
    [
        lambda image, bank: gabor_filter(image, bank, output="real", pool="max"),
        lambda image, bank: gabor_filter(image, bank, output="real", pool="sum", dtype=np.uint8),
        lambda image, bank: gabor_orientation(image, bank).index.base,
    ],
    ids=["floats", "bytes", "orientation"],
)
def test_100_megapixels_need_under_200_mb_more(job):
    image = np.tile(PHOTOGRAPH[:100, :100], (100, 100))
    bank = GaborBank.from_kernels(turned_kernels(3, side=3))
    tracemalloc.start()
    result = job(image, bank)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.nbytes < peak < result.nbytes + 200e6


@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize("smooth", [0, 2])
def test_energy_pools_given_kernels_into_one_map(pool, smooth):
    kernels = GaborBank.from_kernels(MIXED.kernels)
    found = gabor_energy(PHOTOGRAPH, kernels + GaborBank(1, 2), pool=pool, smooth=smooth)
    expected = POOLS[pool](slow_values(PHOTOGRAPH, kernels, "magnitude"), 0)
    if smooth:
        expected = cv2.GaussianBlur(expected, (0, 0), smooth, borderType=cv2.BORDER_REFLECT)
    assert len(found) == 2
    np.testing.assert_allclose(found[0], expected, rtol=0, atol=2e-4 * expected.max())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"pool": "max"}, "choose an output"),
        ({"dtype": np.uint8}, "choose an output"),
        ({"output": "real", "pool": "median"}, "pool must be one of"),
        ({"output": "real", "pool": "strongest"}, "pool must be one of"),
        ({"output": "real", "pool": ""}, "pool must be one of"),
        ({"output": "real", "dtype": np.int8}, "dtype must be one of"),
        ({"output": "real", "dtype": cv2.CV_8U}, "dtype must be one of"),
        ({"output": "real", "dtype": np.complex64}, "dtype must be one of"),
        ({"output": "abs"}, "output must be one of"),
    ],
)
def test_an_unknown_choice_is_an_error(options, words):
    with pytest.raises(InputError, match=words):
        gabor_filter(PHOTOGRAPH, MIXED, **options)


@pytest.mark.parametrize("output", ["complex", "phase"])
def test_orientation_needs_a_strength(output):
    with pytest.raises(InputError, match="output must be one of"):
        gabor_orientation(PHOTOGRAPH, MIXED, output=output)


def test_every_pool_that_users_may_name_is_tested():
    assert set(pools.POOLS) == {None, *POOLS}


@pytest.mark.parametrize("function", [partial(gabor_filter, output="real"), gabor_energy])
@pytest.mark.parametrize("pool", ["median", "add", "strongest"])
def test_an_unknown_pool_is_refused(function, pool):
    with pytest.raises(InputError, match="pool must be one of None, 'max'"):
        function(PHOTOGRAPH, MIXED, pool=pool)


def test_a_pool_whose_loop_the_core_lacks_is_an_error(monkeypatch):
    monkeypatch.setitem(pools._RULES, "median", pools._PoolRule("median", [0]))
    with pytest.raises(ValueError, match="no pooling loop 'median'"):
        pools.pool_tables(MIXED, pools.Pool("median"))
