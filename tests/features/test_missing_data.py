"""Masks and missing pixels: what declares them, how they are filled, and what they leave alone."""

import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import data

import fastgabor as fg
from fastgabor import ImageError, InputError
from fastgabor.filtering import blocks
from fastgabor.filtering.gaps import filled

import naive
from helpers import usable

#: scikit-image's name for each border.
MODES = {
    "symmetric": "reflect",
    "reflect": "mirror",
    "edge": "nearest",
    "wrap": "wrap",
    "constant": "constant",
}
BANK = fg.GaborBank(2, 3, sigma=np.pi)
SEEDS = st.integers(0, 2**32)


def bank_with(border):
    return fg.GaborBank.from_skimage([0.3, 0.12], [0.4, 2], mode=MODES[border])


def gappy(rng, shape, share=0.4):
    """An image with NaN in blobs of several sizes."""
    field = ndimage.gaussian_filter(rng.normal(size=shape), rng.choice([0.5, 2, 8]))
    return np.where(field < np.quantile(field, share), np.nan, rng.random(shape) * 100)


def rectangle(rng, shape):
    return tuple(slice(*np.sort(rng.choice(side + 1, 2, replace=False))) for side in shape)


def allowed_sources(known, y, x, border):
    """Where a pixel's value may come from: there is a choice only between equally near pixels."""

    def padded_from(line, end, position):
        start = stop = end
        while start and line[start - 1]:
            start -= 1
        while stop < len(line) and line[stop]:
            stop += 1
        return np.pad(np.arange(start, stop), 99, border)[99 + position - start]

    places = np.argwhere(known)
    distances = np.abs(places - (y, x)).sum(axis=1)
    for near_y, near_x in places[distances == distances.min()]:
        row, column = (
            padded_from(known[:, near_x], near_y, y),
            padded_from(known[near_y], near_x, x),
        )
        if known[row, column]:
            yield row, column
        else:
            yield (row, near_x) if abs(y - near_y) >= abs(x - near_x) else (near_y, column)


@given(SEEDS, st.sampled_from(["symmetric", "reflect", "edge"]))
def test_filling_against_a_search(seed, border):
    rng = np.random.default_rng(seed)
    known = rng.random(rng.integers(1, 12, 2)) < rng.choice([0.05, 0.5, 0.9])
    known.flat[rng.integers(known.size)] = True
    numbers = np.where(known, np.arange(known.size).reshape(known.shape), np.nan)
    whole = slice(0, known.shape[0]), slice(0, known.shape[1])
    found, is_known = filled(numbers[None], whole, 3, border)
    np.testing.assert_array_equal(is_known, np.pad(known, 3))
    for (y, x), number in np.ndenumerate(found[0]):
        allowed = [
            numbers[row - 3, column - 3] for row, column in allowed_sources(is_known, y, x, border)
        ]
        assert number in allowed


@pytest.mark.parametrize("border", MODES)
@given(seed=SEEDS)
def test_a_rectangular_mask_gives_the_features_of_the_crop(border, seed):
    rng = np.random.default_rng(seed)
    image = rng.integers(0, 9, rng.integers(5, 150, 2), np.uint8)
    mask, crop = np.zeros(image.shape, bool), rectangle(rng, image.shape)
    mask[crop] = True
    gabor, exact = (fg.GaborTexture(bank_with(border), stride=stride) for stride in ("auto", 1))
    for extractor in gabor, exact, fg.LocalBinaryPatterns(completed=True):
        expected = extractor.transform([image[crop]])
        np.testing.assert_allclose(extractor.transform([image], mask), expected, 1e-4, 1e-5)


@pytest.mark.parametrize("border", ["symmetric", "reflect", "edge", "constant"])
@given(seed=SEEDS, method=st.sampled_from(usable("auto", "fft", "direct")))
def test_a_rectangle_of_data_gives_the_results_of_the_crop(border, seed, method):
    rng, bank = np.random.default_rng(seed), bank_with(border)
    image = np.full(rng.integers(5, 90, 2), np.nan)
    crop = rectangle(rng, image.shape)
    image[crop] = rng.random(image[crop].shape)
    sizes = np.abs(naive.convolve(image[crop], bank.kernels, border))
    found = fg.GaborTexture(bank, stride=1, method=method).transform([image])
    expected = np.transpose([sizes.mean(axis=(1, 2)), sizes.std(axis=(1, 2))])
    np.testing.assert_allclose(found.reshape(-1, 2), expected, atol=1e-5)
    energy = fg.gabor_energy(image, bank, method=method)
    np.testing.assert_allclose(energy[:, *crop], sizes, atol=1e-5)
    np.testing.assert_array_equal(np.isnan(energy), [np.isnan(image)] * len(bank))
    patterns = fg.LocalBinaryPatterns(completed=True, norm=None)
    assert np.abs(patterns.transform([image]) - patterns.transform([image[crop]])).sum() <= 2


@given(SEEDS)
def test_codes_that_touch_a_missing_pixel_are_not_counted(seed):
    image, extractor = (
        gappy(np.random.default_rng(seed), (60, 70), 0.1),
        fg.LocalBinaryPatterns(norm=None),
    )
    expected = []
    for points, radius in extractor.scales:
        codes = fg.local_binary_pattern(np.nan_to_num(image), points, radius, "uniform")
        counted = ndimage.binary_erosion(~np.isnan(image), np.ones((2 * radius + 1,) * 2))
        expected.extend(np.bincount(codes[counted], minlength=points + 2))
    np.testing.assert_array_equal(extractor.transform([image])[0], expected)


@given(SEEDS, st.sampled_from(list(MODES)), st.booleans())
def test_other_regions_far_pixels_and_blocks_change_only_rounding(seed, border, is_gabor):
    rng, bank = (
        np.random.default_rng(seed),
        fg.GaborBank.from_skimage([0.3], [0.4], mode=MODES[border]),
    )
    extractor = fg.GaborTexture(bank) if is_gabor else fg.LocalBinaryPatterns(completed=True)
    image, labels = gappy(rng, (130, 170)), np.zeros((130, 170), int)
    labels[rectangle(rng, (40, 40))] = 1
    expected = extractor.regions(image, labels)[1][0]
    labels[labels == 0] = rng.integers(0, 3, labels.shape)[labels == 0] * 2
    image[:, 80:130] = gappy(rng, (130, 50)) * 10
    np.testing.assert_allclose(extractor.regions(image, labels)[1][0], expected, 1e-4, 1e-3)
    whole = extractor.regions(image, labels)[1], extractor.transform([image], labels)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "_EVEN_VALUES", 30**2)
        patch.setattr(blocks, "_EVEN_MARGINS", 1)
        np.testing.assert_allclose(extractor.regions(image, labels)[1], whole[0], 1e-4, 1e-3)
        np.testing.assert_allclose(extractor.transform([image], labels), whole[1], 1e-4, 1e-3)


@pytest.mark.parametrize(
    "extractor", [fg.GaborTexture(BANK, log=True), fg.LocalBinaryPatterns(completed=True)], ids=type
)
def test_a_shared_mask_gives_what_each_image_does_alone(extractor, rng):
    stack, mask = rng.random((9, 30, 40), np.float32), ~np.isnan(gappy(rng, (30, 40), 0.1))
    expected = extractor.transform(stack, [mask] * 9)
    for images in stack, list(stack):
        np.testing.assert_allclose(extractor.transform(images, mask), expected, 1e-5, 1e-6)
    assert extractor.transform([], mask).shape == (0, expected.shape[1])


def test_black_is_data_whatever_a_far_corner_holds():
    image, labels = np.zeros((200, 200)), np.zeros((200, 200), int)
    image[20:60, 20:60], labels[20:60, 20:60] = data.grass()[:40, :40] / 4 + 190, 1
    changed, texture = image.copy(), fg.GaborTexture(BANK)
    changed[-1, -1] = 1
    sizes = np.abs(naive.convolve(image, BANK.kernels))[:, 20:60, 20:60]
    for one in image, changed:
        found = texture.regions(one, labels)[1][0, ::2]
        np.testing.assert_allclose(found, sizes.mean(axis=(1, 2)), rtol=1e-4)


@pytest.mark.parametrize("kind", [fg.GaborTexture, fg.LocalBinaryPatterns])
@pytest.mark.parametrize(
    ("mark", "dtype"),
    [(-9999, "f4"), (-9999, "i4"), (-32768, "i2"), (-3.4028235e38, "f4"), (3.402823e38, "f8")],
)
@pytest.mark.parametrize("channels", [(), (3,)], ids=["grey", "colour"])
def test_usual_marks_must_be_declared(kind, mark, dtype, channels, rng):
    image, hole = rng.integers(0, 99, (30, 40, *channels)).astype(dtype), np.tri(30, 40, -9, bool)
    image[hole] = mark
    expected = kind().transform([image], ~hole)
    stack = np.stack([np.ones_like(image), image])
    for images in stack, list(stack), zarr.array(stack):
        with pytest.raises(ImageError, match=r"image 1: .*no_data"):
            kind().transform(images)
        found = kind(no_data=mark).transform(images)[1:]
        np.testing.assert_allclose(found, expected, rtol=1e-5)
    with pytest.raises(ImageError, match="no_data"):
        kind().regions(image, ~hole)
    for declared in (
        np.ma.masked_equal(image, image.flat[-image[0].size]),
        np.where(image == mark, np.nan, image),
    ):
        np.testing.assert_allclose(kind().transform([declared]), expected, rtol=1e-5)


def test_marks_may_be_data(rng):
    image, exact = rng.integers(-10010, -9990, (30, 40), np.int16), {"stride": 1}
    expected = fg.GaborTexture(BANK, **exact).transform([image + 10010])
    for no_data in False, 5:
        found = fg.GaborTexture(BANK, no_data=no_data, **exact).transform([image])
        np.testing.assert_allclose(found, expected, rtol=1e-4)
    for bad in True, "0", [0]:
        with pytest.raises(InputError, match="no_data must be"):
            fg.GaborTexture(no_data=bad).fit()
    with pytest.raises(ImageError, match="image 1: no pixel holds data"):
        fg.GaborTexture(no_data=0).transform([image, image * 0])


@pytest.mark.parametrize("method", usable("auto", "fft"))
@pytest.mark.parametrize("level", [0, 77, 60000.1])
def test_blank_cells_have_one_logarithm(method, level, rng):
    image = np.full((64, 256), level, float)
    image[:, :64] += rng.random((64, 64)) * 200
    texture = fg.GaborTexture(BANK, grid=(1, 4), log=True, method=method)
    labels = np.indices(image.shape)[1] // 64 + 1
    for rows in (
        texture.transform([image]),
        texture.transform([image], labels != 4),
        fg.GaborTexture(BANK, log=True, method=method).regions(image, labels)[1],
    ):
        cells = rows.reshape(4, -1)
        assert cells[:2].min() > -9 and np.all(cells[2:] == np.log(np.float32(1e-30)))


def test_a_faint_texture_is_not_blank_beside_a_bright_one(rng):
    image = np.hstack([rng.random((64, 128)) * 1e-2, rng.random((64, 64)) * 1e5])
    rows = fg.GaborTexture(BANK, grid=(1, 3), log=True).transform([image]).reshape(3, -1)
    assert rows[0].min() > -9


@pytest.mark.parametrize("options", [{}, {"pool": "max", "stride": 3}], ids=str)
@pytest.mark.parametrize("smooth", [1.5, 4])
def test_energy_smooths_only_what_is_known(smooth, options, rng):
    image = gappy(rng, (70, 90))
    known, stride = ~np.isnan(image), options.get("stride", 1)
    plain = np.nan_to_num(fg.gabor_energy(image, BANK, pool=options.get("pool")))
    shares = ndimage.gaussian_filter(known * 1.0, smooth).clip(1e-30)
    expected = ndimage.gaussian_filter(plain, smooth, axes=(1, 2)) / shares
    expected = np.where(known, expected, np.nan)[:, ::stride, ::stride]
    for form in image, np.ma.array(np.nan_to_num(image, nan=-9999), mask=~known):
        found = fg.gabor_energy(form, BANK, smooth=smooth, **options)
        np.testing.assert_allclose(found, expected, rtol=2e-3)


@pytest.mark.parametrize("border", ["symmetric", "wrap"])
@pytest.mark.parametrize("options", [{}, {"smooth": 1.5, "stride": 2}], ids=str)
def test_energy_has_no_seams_at_gaps(border, options, monkeypatch, rng):
    bank = fg.GaborBank.from_skimage([0.3], [0.4], mode=MODES[border])
    stack = np.stack([gappy(rng, (200, 300)), rng.random((200, 300)), np.full((200, 300), np.nan)])
    stack[0, :, 150:] = rng.random((200, 150))
    expected = fg.gabor_energy(stack, bank, **options)
    np.testing.assert_allclose(expected[1], fg.gabor_energy(stack[1], bank, **options), 1e-5)
    assert np.isnan(expected[2]).all()
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 10**5)
    for form in stack, zarr.array(stack, chunks=(1, 64, 64)), da.from_array(stack, 64):
        found = np.asarray(fg.gabor_energy(form, bank, **options))
        np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_volumes_energy_is_nan_only_at_its_gaps(rng):
    volume = gappy(rng, (20, 22, 24))
    energy = fg.gabor_energy(volume, BANK, pool="mean", orthogonal=True, smooth=1)
    np.testing.assert_array_equal(np.isnan(energy[:, 0]), np.isnan(volume))


def lone_pixel_at_a_seam(rng, reach):
    """An image whose pixel (30, 59) depends on pixels about five reaches past column 60.

    The corner of its window is a missing pixel whose nearest known one lies almost two reaches
    further, and is filled with the mirror image in that one.
    """
    image = np.full((60, 120), np.nan)
    image[30, 59] = 1
    image[:, 58 + 3 * reach :] = 100 * rng.random((60, 62 - 3 * reach))
    return image


def test_a_block_of_features_reads_all_that_fills_its_margin(rng, monkeypatch):
    extractor = fg.GaborTexture(fg.GaborBank.from_kernels([np.ones((17, 17))]))
    image = lone_pixel_at_a_seam(rng, 8)
    labels = np.ones(image.shape, int)
    labels[30, 59] = 2
    # The reference fills the whole image at once, with no block and no margin of its own.
    padded, _ = filled(image[None], (slice(0, 60), slice(0, 120)), 8, "symmetric")
    expected = padded[0, 30:47, 59:76].sum()
    monkeypatch.setattr(blocks, "_EVEN_VALUES", 60**2)
    assert extractor.regions(image, labels)[1][1, 0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("smooth", "seam"), [(0, 60), (2, 54)])
def test_a_block_of_energy_reads_all_that_fills_its_margin(smooth, seam, rng, monkeypatch):
    bank = fg.GaborBank.from_kernels([np.ones((17, 17))])
    image = lone_pixel_at_a_seam(rng, 8)
    if smooth:  # The lone pixel is then smoothed into this one, across the seam.
        image[30, seam - 1] = 1
    expected = fg.gabor_energy(image, bank, smooth=smooth)
    monkeypatch.setattr(blocks, "_LEAST_SIDE", 1)
    monkeypatch.setattr(blocks, "_LEAST_MARGINS", 1)
    lazy = fg.gabor_energy(da.from_array(image, (60, seam)), bank, smooth=smooth)
    assert lazy.chunks[-1][0] == seam
    np.testing.assert_allclose(lazy.compute(), expected, rtol=1e-5)
