"""Every engine on every shape of work, against plain convolution."""

import gc
import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastgabor import (
    GaborBank,
    GaborTexture,
    GaborWaveletFeatures,
    InputError,
    LocalGaborPatterns,
    gabor_filter,
    generate_faces,
)
from fastgabor._runtime import cache, native
from fastgabor._runtime.arrays import aligned
from fastgabor.filtering.engines import fft, transforms
from fastgabor.filtering.engines.costs import COSTS
from fastgabor.filtering.engines.offers import Coverage, Request
from fastgabor.filtering.records import COMPLEX, ENGINES, MAGNITUDE, REAL
from fastgabor.filtering.scan import driver, planner
from fastgabor.filtering.scan.planner import plan

import naive
from helpers import GENERAL_ENGINE, needs_fft, usable

BORDERS = ["symmetric", "reflect", "edge", "wrap", "constant"]
OUTPUTS = {"complex": np.asarray, "magnitude": np.abs, "real": np.real, "imag": np.imag}
SMALL = GaborBank(2, 4, window=9)


def stages(bank, shape, request):
    return plan(bank, shape, request, False, bank.border, native.variant)


def random_bank(rng, between):
    """A bank of one of five kinds, and whether the separable engine can take it."""
    kind, side, imaginary = rng.integers(5), between(1, 60), rng.choice([0, 1j])
    if kind == 0:
        options = {"sigma": rng.uniform(1, 7), "dc": rng.choice(["sampled", None])}
        return GaborBank(between(1, 2), between(1, 5), window=side | 1, **options), True
    if kind == 1:
        return GaborBank(between(1, 2), between(1, 3), window=side, aspect=0.5), False
    if kind == 2:
        psi = rng.choice([0, np.pi / 2, 1])
        return GaborBank.from_opencv((side, between(1, 40)), 3, [0, np.pi / 2, 1], 7, 1, psi), True

    def draw(*shape):
        return rng.normal(size=shape) + imaginary * rng.normal(size=shape)

    shapes = [(side, between(1, 40)) for _ in range(between(1, 3))]
    kernels = [draw(h, 1) * draw(1, w) if kind == 3 else draw(h, w) for h, w in shapes]
    return GaborBank.from_kernels(kernels), False


@settings(max_examples=150)
@given(st.integers(0, 2**32 - 1))
def test_any_bank_shape_stride_and_output_match_convolution(variant, monkeypatch, seed):
    rng = np.random.default_rng(seed)

    def between(low, high):
        return int(np.exp(rng.uniform(np.log(low), np.log(high + 1))))

    bank, separable = random_bank(rng, between)
    methods = usable("auto", "fft", "direct", *["separable"] * 2 * separable)
    image = rng.uniform(0, 255, (between(1, 400), between(1, 400)))
    image = image.astype(
        rng.choice(["u1", "u2", "f4", "f8", ">i2", np.dtype("u2").newbyteorder("<")])
    )
    stride = int(rng.choice([1, 1, 2, 3, 4, between(1, 500)]))
    border, output = rng.choice(BORDERS), rng.choice(list(OUTPUTS))
    # Each buffer is of exactly the planned size, for a sanitizer, and starts out as NaN.
    monkeypatch.setattr(driver, "_space", poisoned)
    monkeypatch.setattr(driver, "_CONVERTED_PIXELS", rng.choice([0, 2**21]))
    options = {"output": output, "border": border, "stride": stride, "method": rng.choice(methods)}
    found = gabor_filter(image, bank, **options)
    expected = OUTPUTS[output](naive.convolve(image, bank.kernels, border, "fft"))
    errors = np.abs(found - expected[:, ::stride, ::stride]).max(axis=(1, 2))
    assert np.all(errors <= 1e-6 * 255 * bank.norms)


def poisoned(size):
    """It starts on a cache line, and a sanitizer's guard follows within 16 bytes of its end."""
    misses = []
    for spare in itertools.cycle(range(0, 64, 16)):
        misses.append(np.full(size + spare, 255, np.uint8))
        if (misses[-1].ctypes.data + spare) % 64 == 0:
            return misses[-1][spare:]


@needs_fft
@pytest.mark.parametrize(
    "size",
    [(height, 32) for height in transforms.HEIGHTS if height <= 4096]
    + [(32, width) for width in transforms.WIDTHS],
    ids=str,
)
def test_every_transform_length_matches_numpy(size, rng):
    kernel = rng.normal(size=(min(size[0], 301), min(size[1], 301), 2)) @ [1, 1j]
    bank = GaborBank.from_kernels([kernel])
    (found,) = fft._stored(bank, [0], None, size, size)
    # From (strip, k, q, part, lane), where the row is q x height / 8 + k.
    found = found.reshape(-1, size[0] // 8, 8, 2, 16).transpose(2, 1, 0, 4, 3).reshape(*size, 2)
    padded = np.zeros(size, complex)
    padded[: len(kernel), : kernel.shape[1]] = kernel / bank.norms[0] / padded.size
    expected = np.fft.fft2(np.roll(padded, [-(side // 2) for side in kernel.shape], (0, 1)))
    np.testing.assert_allclose(found @ [1, 1j], expected, atol=1e-6 * np.abs(expected).max())


@needs_fft
@pytest.mark.parametrize("aspect", [1, 0.5])
@pytest.mark.parametrize("stride", [1, 4])
def test_large_kernels(aspect, stride, rng):
    image, bank = rng.random((520, 700)), GaborBank(1, 3, max_frequency=1 / 32, aspect=aspect)
    expected = naive.convolve(image, bank.kernels, method="fft")[:, ::stride, ::stride]
    found = gabor_filter(image, bank, method="fft", stride=stride)
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


@needs_fft
def test_spectra_that_do_not_fit_the_cache_are_made_in_parts(monkeypatch, rng):
    monkeypatch.setattr(fft, "_SPECTRA_BYTES", 1)
    monkeypatch.setattr(fft, "_PART_BYTES", 50_000)
    image, bank = rng.random((60, 70)), GaborBank(1, 7, aspect=0.7)
    assert len(stages(bank, image.shape, Request("fft", MAGNITUDE))) > 2
    expected = np.abs(naive.convolve(image, bank.kernels, method="fft"))
    found = gabor_filter(image, bank, output="magnitude", method="fft")
    np.testing.assert_allclose(found, expected, atol=1e-5 * expected.max())


@pytest.mark.parametrize(
    ("bank", "form", "name"),
    [
        (GaborBank.from_kernels([np.eye(5)]), REAL, "direct"),
        (GaborBank(3, 8, window=17), MAGNITUDE, "separable"),
        (GaborBank(aspect=0.5, window=49), MAGNITUDE, GENERAL_ENGINE),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_auto_chooses_among_all_engines(bank, form, name):
    (stage,) = stages(bank, (88, 80), Request("auto", form))
    assert ENGINES[stage.offer.engine] == name


def test_neon_filters_faces_with_the_separable_engine(monkeypatch):
    """There the FFT engine runs nearly twice as many instructions."""
    monkeypatch.setitem(COSTS, native.variant.name, COSTS["neon"])
    monkeypatch.setattr(cache, "_cache", cache._Cache(cache.CACHE_BYTES))
    chosen = stages(GaborBank.for_faces(), (88, 80), Request("auto", MAGNITUDE))
    assert {ENGINES[stage.offer.engine] for stage in chosen} == {"separable"}


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize(
    "shape",
    [(1, 300), (2, 300), (2, 20), (1, 50), (4, 301), (8, 200), (300, 1), (301, 5), (3, 2)],
)
def test_thin_images_match_convolution(shape, border, rng):
    """These are the shapes on which kernels may be shortened, or the image transposed."""
    image = rng.uniform(0, 255, shape)
    even = GaborBank.from_kernels(rng.normal(size=(2, 30, 12)))
    for bank in GaborBank(2, 4), GaborBank(2, 3, aspect=0.5, dc=None), even:
        expected = naive.convolve(image, bank.kernels, border, "fft")
        for stride in 1, 3:
            found = gabor_filter(image, bank, border=border, stride=stride)
            errors = np.abs(found - expected[:, ::stride, ::stride]).max(axis=(1, 2))
            assert np.all(errors <= 1e-6 * 255 * bank.norms)


@pytest.mark.parametrize(("aspect", "is_shortened"), [(1, False), (0.5, True)])
def test_kernels_are_shortened_only_where_that_is_cheaper(aspect, is_shortened):
    found = stages(GaborBank(aspect=aspect), (4, 2000), Request())
    assert any(stage.offer.reach[0] <= 4 for stage in found) == is_shortened


def test_small_images_of_many_sizes_share_their_choices(monkeypatch):
    bank, made = GaborBank(1, 3, sigma=5.5), []
    cheapest = planner._cheapest
    monkeypatch.setattr(planner, "_cheapest", lambda *given: made.append(1) or cheapest(*given))
    for shape in itertools.product(range(33, 65), repeat=2):
        stages(bank, shape, Request())
    assert len(made) == 4


@pytest.mark.parametrize("form", [COMPLEX, MAGNITUDE, REAL])
def test_a_quick_bound_rules_out_no_offer_that_is_clearly_better(form, rng):
    for _ in range(60):
        bank, _ = random_bank(rng, lambda low, high: int(rng.integers(low, high + 1)))
        filters, reach = tuple(range(len(bank))), np.max([k.shape for k in bank.kernels], 0) // 2
        lattice, stride = tuple(rng.integers(1, 700, 2).tolist()), int(rng.integers(1, 5))
        coverage = Coverage(lattice, stride, tuple(reach.tolist()), form, False, None, 0)
        for engine in map(planner._ENGINES.get, usable("direct", "fft")):
            cost = sum(offer.cost for offer in engine.offer(bank, filters, coverage))
            assert engine.least_cost(bank, filters, coverage) <= 1.1 * cost


@pytest.mark.parametrize("n_jobs", [0, "2", 1.5])
def test_bad_thread_counts_are_refused_even_for_small_work(n_jobs):
    with pytest.raises(InputError, match="n_jobs"):
        gabor_filter(np.eye(9), SMALL, n_jobs=n_jobs)


@pytest.mark.parametrize("stride", [0, -1, 1.5, "2", None])
def test_a_bad_stride_is_refused(stride):
    with pytest.raises(InputError, match="stride"):
        gabor_filter(np.eye(9), SMALL, stride=stride)
    with pytest.raises(InputError, match="stride"):
        GaborTexture(stride=stride).fit()


@pytest.mark.parametrize(
    "extractor",
    [
        LocalGaborPatterns(bank=SMALL),
        GaborWaveletFeatures(bank=SMALL),
        GaborTexture(GaborBank(4, 2, aspect=0.7)),
    ],
    ids=type,
)
@pytest.mark.parametrize("method", usable("auto", "fft"))
def test_an_image_gives_the_same_alone_and_in_any_batch(extractor, method, rng):
    images = generate_faces(70, 2)[0] * rng.uniform(0.1, 10, (140, 1, 1))
    images[3] = np.indices((88, 80))[1] % 4
    transform = extractor.set_params(method=method).transform
    expected = np.concatenate([transform(image[None]) for image in images])
    np.testing.assert_array_equal(transform(images), expected)
    np.testing.assert_array_equal(transform(list(images)), expected)
    images[77, 5, 5] = np.inf
    with pytest.raises(InputError, match=r"image 77: .*inf"):
        transform(images)


@pytest.mark.parametrize("hot", [65535, 1e30])
@pytest.mark.parametrize("place", [(0, 0), (191, 130), (383, 255)], ids=str)
def test_a_hot_pixel_changes_no_distant_code(engine, place, hot, rng):
    image = np.tile(generate_faces(1, 1)[0][0], (5, 9)).astype(np.float32)
    extractor = LocalGaborPatterns(bank=GaborBank.for_faces(n_orientations=2), method=engine)
    before = extractor.pattern_maps([image])[0]
    image[place] = hot
    far = np.hypot(*(np.indices(image.shape) - np.reshape(place, (2, 1, 1)))) >= 300
    np.testing.assert_array_equal(extractor.pattern_maps([image])[0][..., far], before[..., far])


def test_a_hot_pixel_spares_distant_responses(engine, rng):
    image = rng.integers(0, 256, (200, 500)).astype(np.uint16)
    before = gabor_filter(image, SMALL, method=engine)[..., 320:]
    image[100, 10] = 65535
    after = gabor_filter(image, SMALL, method=engine)[..., 320:]
    np.testing.assert_allclose(after, before, atol=1e-5 * np.abs(before).max())


def test_local_tolerances_do_not_depend_on_the_engine(engine, rng):
    """Where the contrast is a few tolerances, any other tiles would give other codes."""
    image = rng.random((300, 330)) * 1e-4
    image[::150, ::170] = 1
    extractor = LocalGaborPatterns(bank=SMALL, method=GENERAL_ENGINE)
    expected = extractor.pattern_maps([image])
    assert np.mean(extractor.set_params(method=engine).pattern_maps([image]) != expected) < 0.0025


@needs_fft
def test_a_sweep_over_banks_keeps_no_more_than_the_cache(monkeypatch, rng):
    limit = 8 << 20
    monkeypatch.setattr(cache, "_cache", cache._Cache(limit))
    image, banks = rng.random((150, 150)), []
    gabor_filter(image, GaborBank(1, 2, aspect=0.4), method="fft")
    tracemalloc.start()
    try:
        for aspect in np.linspace(0.5, 0.9, 30):
            banks.append(GaborBank(3, 4, aspect=aspect))  # Not even banks that are kept add to it.
            gabor_filter(image, banks[-1], output="magnitude", method="fft", n_jobs=1)
        gc.collect()
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert limit / 2 < kept < 1.5 * limit


def test_results_are_freed_without_the_garbage_collector():
    images, transform = generate_faces(20, 2)[0], LocalGaborPatterns(n_jobs=1).histograms
    size = transform(images).nbytes
    gc.disable()
    tracemalloc.start()
    try:
        transform(images)
        assert tracemalloc.get_traced_memory()[0] < size / 2
    finally:
        tracemalloc.stop()
        gc.enable()


def test_an_image_that_is_converted_tile_by_tile_loses_no_edge_of_a_tile(monkeypatch, rng):
    # Every tap of a box counts in full, where a Gabor kernel's rim hardly shows.
    bank = GaborBank.from_kernels([np.ones((5, 5))])
    image = rng.integers(0, 256, (70, 6500), np.int32)
    expected = gabor_filter(image.astype(np.uint8), bank, output="real", method="direct")
    monkeypatch.setattr(driver, "_CONVERTED_PIXELS", 0)
    found = gabor_filter(image, bank, output="real", method="direct")
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("method", usable("direct", "separable", "fft"))
@pytest.mark.parametrize("stride", [1, 3])
def test_no_engine_writes_past_the_space_that_it_asks_for(method, stride, monkeypatch, rng):
    spares = []

    def space_and_spare(size):
        space = aligned((size + 2**20,), np.uint8)
        space[size:] = 7
        spares.append(space[size:])
        return space[:size]

    monkeypatch.setattr(driver, "_space", space_and_spare)
    bank = GaborBank(1, 8, max_frequency=0.08)
    # In the short image, most of a tile's rows are padding.
    for image in rng.random((1200, 40)), rng.random((12, 40)):
        gabor_filter(image, bank, method=method, stride=stride, border="constant", n_jobs=1)
    assert spares and all((spare == 7).all() for spare in spares)
