"""Overlapping windows and the other outputs of the texture extractors, against whole maps."""

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from skimage import data as pictures

from fastgabor import (
    GaborBank,
    GaborTexture,
    ImageError,
    InputError,
    LocalBinaryPatterns,
    local_binary_pattern,
)
from fastgabor.features import windows
from fastgabor.filtering import blocks

import naive

BANK = GaborBank(2, 3, spacing=2, sigma=2.0, dc=None)
OUTPUTS = "magnitude", "real", "imag", "absolute"
PHOTOGRAPH = pictures.camera()[150:230, 200:290]
SCALES = (8, 1), (12, 2.5)
EXTRACTORS = {
    "gabor": lambda **options: GaborTexture(BANK, stride=1, **options),
    "log": lambda **options: GaborTexture(BANK, stride=1, log=True, **options),
    "real": lambda **options: GaborTexture(BANK, output="real", **options),
    "lbp": lambda **options: LocalBinaryPatterns(SCALES, **options),
    "zero": lambda **options: LocalBinaryPatterns(SCALES, border="zero", **options),
}
each_extractor = pytest.mark.parametrize("make", EXTRACTORS.values(), ids=EXTRACTORS)


def moments(values):
    if not values.size:
        return np.zeros((len(values), 2))
    return np.stack([values.mean(axis=1), values.std(axis=1)], axis=1)


def histograms(codes):
    pairs = zip(codes, SCALES, strict=True)
    return np.concatenate([np.bincount(one, minlength=points + 2) for one, (points, _) in pairs])


def code_maps(image):
    return np.array([local_binary_pattern(image, *scale, "uniform") for scale in SCALES])


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@given(
    size=pairs(1, 40),
    step=pairs(1, 25),
    spare=pairs(0, 24),
    grid=pairs(1, 3),
    output=st.sampled_from(OUTPUTS),
    slab=st.sampled_from([1, 2**21]),
)
def test_windows_are_those_of_the_maps(size, step, spare, grid, output, slab):
    image = PHOTOGRAPH[: size[0] + spare[0], : size[1] + spare[1]]
    values = naive.values(naive.convolve(image, BANK.kernels), output)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(windows, "_SLAB_VALUES", slab)
        patch.setattr(windows, "_SLAB_REACHES", 0)
        gabor = GaborTexture(BANK, output=output, grid=grid).windows(image, size, step)
        counts = LocalBinaryPatterns(SCALES, border="zero", norm=None, grid=grid)
        counts = counts.windows(image, size, step)
    expected = naive.windows(moments, values, size, step, grid)
    assert (gabor.shape, gabor.dtype, counts.dtype) == (expected.shape, np.float32, np.float32)
    np.testing.assert_allclose(gabor, expected, rtol=0, atol=2e-3)
    expected = naive.windows(histograms, code_maps(image), size, step, grid)
    np.testing.assert_array_equal(counts, expected)


@each_extractor
@pytest.mark.parametrize("kind", ["plain", "gaps", "zarr"])
def test_a_window_is_a_region(make, kind, monkeypatch):
    image = np.stack([PHOTOGRAPH, PHOTOGRAPH[::-1]], axis=-1).astype(np.float32)
    if kind != "plain":
        image[:25, :30] = image[50:53, 40:70] = np.nan
    given = zarr.create_array({}, data=image, chunks=(30, 30, 1)) if kind == "zarr" else image
    extractor = make(channel_axis=-1)
    monkeypatch.setattr(blocks, "_EVEN_VALUES", 2000)
    monkeypatch.setattr(blocks, "_EVEN_MARGINS", 1)
    monkeypatch.setattr(windows, "_SLAB_VALUES", 1)
    found = extractor.windows(given, 20, 15)
    assert found.shape[:2] == (5, 5)
    for row, column in (0, 0), (1, 1), (3, 2), (4, 4):
        labels = np.zeros(PHOTOGRAPH.shape, int)
        labels[15 * row :, 15 * column :][:20, :20] = 1
        expected = extractor.regions(image, labels)[1][0]
        np.testing.assert_allclose(found[row, column], expected, rtol=1e-4, atol=1e-3)


def test_completed_windows_share_the_image_s_means(monkeypatch):
    monkeypatch.setattr(windows, "_SLAB_VALUES", 1)
    extractor = LocalBinaryPatterns(SCALES, completed=True, grid=(1, 2))
    found = extractor.windows(PHOTOGRAPH, (20, 30), (20, 30))
    cells = extractor.set_params(grid=(4, 6)).transform([PHOTOGRAPH])
    np.testing.assert_array_equal(found.ravel(), cells.ravel())


def test_a_huge_pixel_spoils_no_distant_window():
    image = np.tile(PHOTOGRAPH, (30, 1)).astype(np.float64)
    extractor = GaborTexture(BANK, method="direct")
    before = extractor.windows(image, 16, 4)
    image[0, 0] = 1e15
    np.testing.assert_allclose(extractor.windows(image, 16, 4)[300:], before[300:], rtol=1e-6)


@each_extractor
def test_threads_change_no_window(make, monkeypatch):
    monkeypatch.setattr(windows, "_SLAB_VALUES", 1)
    image = np.tile(PHOTOGRAPH, (6, 2))
    one, many = (make(n_jobs=n).windows(image, 24, 5) for n in (1, 3))
    np.testing.assert_array_equal(one, many)


@pytest.mark.parametrize(
    ("size", "step", "words"),
    [(81, 1, "does not fit"), (0, 1, "size must"), (8, 1.5, "step must"), ((1, 2, 3), 1, "two")],
)
def test_bad_windows_are_refused(size, step, words):
    with pytest.raises(InputError, match=words):
        LocalBinaryPatterns().windows(PHOTOGRAPH, size, step)


def test_too_many_windows_are_refused_at_once():
    with pytest.raises(ImageError, match="longer step"):
        GaborTexture().windows(np.broadcast_to(np.uint8(0), (5000, 5000)), 8, 1)


@pytest.mark.parametrize("output", OUTPUTS[1:])
def test_other_outputs_are_described_exactly(engine, output):
    image = PHOTOGRAPH - 200.0  # So that means are negative too.
    values = naive.values(naive.convolve(image, BANK.kernels), output)
    extractor = GaborTexture(BANK, output=output, method=engine)
    close = {"rtol": 0, "atol": 1e-3}
    expected = moments(values.reshape(len(BANK), -1)).ravel()
    np.testing.assert_allclose(extractor.transform([image])[0], expected, **close)
    inside = np.tri(*image.shape, dtype=bool)
    expected = moments(values[:, inside]).ravel()
    np.testing.assert_allclose(extractor.regions(image, inside)[1][0], expected, **close)
    box = np.zeros(image.shape, bool)
    box[10:60, 5:70] = True
    cropped = extractor.transform([image[10:60, 5:70]])
    np.testing.assert_allclose(extractor.transform([image], mask=box), cropped, **close)
    assert extractor.get_feature_names_out()[1] == f"gabor0_f0.25_a0_{output}_std"


def test_a_given_stride_samples_a_real_response(rng):
    noise = rng.normal(-50, 1, (1, 300, 300))
    exact, sampled = (GaborTexture(BANK, output="real", stride=s).transform(noise) for s in (1, 2))
    assert exact.min() < 0
    np.testing.assert_allclose(sampled, exact, rtol=0.03)


def test_signed_outputs_turn_by_their_deviation():
    extractor = GaborTexture(GaborBank(2, 4), output="real", rotation_invariant=True)
    stripes = PHOTOGRAPH + np.tile([90.0, 0, -90], 30)
    upright, turned = extractor.transform([stripes, np.rot90(stripes)])
    np.testing.assert_allclose(upright, turned, atol=1e-3)
    assert upright[1] == upright[1:8:2].max()


@pytest.mark.parametrize(
    ("extractor", "words"),
    [
        (GaborTexture(output="phase"), "output must be one of"),
        (GaborTexture(output="real", log=True), "negative mean"),
        (LocalBinaryPatterns(border="reflect"), "border must be one of"),
    ],
)
def test_unknown_choices_are_refused(extractor, words):
    with pytest.raises(InputError, match=words):
        extractor.fit()


@pytest.mark.parametrize("shape", [(80, 90), (3, 50), (1, 1)])
def test_a_border_of_zeros_counts_every_code(shape):
    image = PHOTOGRAPH[: shape[0], : shape[1]]
    extractor = LocalBinaryPatterns(SCALES, border="zero", norm=None)
    expected = histograms(code_maps(image).reshape(2, -1))
    np.testing.assert_array_equal(extractor.transform([image])[0], expected)


def test_with_a_border_of_zeros_a_gap_holds_zeros():
    inside = np.tri(*PHOTOGRAPH.shape, 20, dtype=bool)
    extractor = LocalBinaryPatterns(SCALES, border="zero", norm=None)
    expected = histograms(code_maps(PHOTOGRAPH * inside)[:, inside])
    np.testing.assert_array_equal(extractor.transform([PHOTOGRAPH], mask=inside)[0], expected)


@each_extractor
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("axis", [None, -1, 1])
def test_a_stack_of_patches_gives_each_one_s_features(make, masked, axis, rng):
    patches = rng.integers(0, 256, (5, 20, 24, 3)).astype(np.float32)
    if axis == 1:
        patches = np.moveaxis(patches, -1, 1)
    mask = np.tri(20, 24, 5) if masked else None
    stacked, alone = make(channel_axis=axis), make(channel_axis={1: 0}.get(axis, axis))
    for _ in "whole", "with a gap":
        # With a mask for each image, they are described one at a time.
        masks = [np.ones((20, 24)) if mask is None else mask] * len(patches)
        expected = alone.transform(list(patches), mask=masks)
        for found in stacked.transform(patches, mask), alone.transform(list(patches), mask):
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-4)
        patches[2, 1, 1, 1] = np.nan
