"""GaborTexture on masks, regions, bands and images larger than memory."""

import io

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image
from scipy import ndimage

from fastgabor import GaborBank, GaborTexture, ImageError, InputError
from fastgabor.filtering import blocks
from fastgabor.patterns.histograms import MAX_COUNTS

import naive

BANK = GaborBank(2, 3, sigma=np.pi)
TEXTURE = GaborTexture(BANK, stride=1)


@pytest.fixture
def image(rng):
    return ndimage.gaussian_filter(rng.normal(100, 30, (150, 170)), 0.7)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "_EVEN_VALUES", 50**2)
    monkeypatch.setattr(blocks, "_EVEN_MARGINS", 1)


def moments(image, labels, bank=BANK):
    sizes = np.abs(naive.convolve(image, bank.kernels, bank.border, "fft"))
    inside = (sizes[:, labels == one] for one in np.unique(labels[labels != 0]))
    return np.array([np.transpose([some.mean(1), some.std(1)]).ravel() for some in inside])


def blobs(rng, shape, count):
    """Regions of every size down to one pixel, with gaps and sparse ids."""
    seeds = np.zeros(shape, np.int64)
    seeds.flat[rng.choice(seeds.size, count, replace=False)] = rng.integers(-5, 50, count) * 10**9
    nearest = ndimage.distance_transform_edt(seeds == 0, return_indices=True)[1]
    labels = seeds[tuple(nearest)] * (rng.random(shape) < 0.9)
    labels[0, 0], labels[-1, -1] = 1, 2
    return labels


@pytest.mark.parametrize("shape", [(150, 170), (9, 300), (270, 17)])
def test_regions_match_the_full_maps(engine, shape, rng):
    image, labels = rng.random(shape), blobs(rng, shape, 40)
    ids, rows = GaborTexture(BANK, method=engine).regions(image, labels)
    assert ids.tolist() == sorted(set(labels.ravel().tolist()) - {0}) and rows.dtype == np.float32
    np.testing.assert_allclose(rows, moments(image, labels), rtol=1e-4, atol=1e-6)


def test_every_pixel_a_region_on_any_threads(rng):
    image, labels = rng.random((300, 310)), np.arange(300 * 310).reshape(300, 310) + 1
    one, two = (GaborTexture(BANK, n_jobs=n).regions(image, labels)[1] for n in (1, 2))
    sizes = np.abs(naive.convolve(image, BANK.kernels, method="fft")).reshape(len(BANK), -1)
    np.testing.assert_allclose(one[:, ::2], sizes.T, atol=1e-6)
    assert np.array_equal(one, two) and one[:, 1::2].max() < 1e-7


def test_labels_in_any_form(image, tmp_path):
    labels = (np.indices(image.shape)[1] // 60 * 1000).astype(np.uint16)
    expected = TEXTURE.regions(image, labels)
    Image.fromarray(labels).save(tmp_path / "labels.png")
    for form in tmp_path / "labels.png", labels.astype(float), labels.tolist(), zarr.array(labels):
        ids, rows = TEXTURE.regions(image, form)
        assert ids.tolist() == [1000, 2000] and np.array_equal(rows, expected[1])
    assert TEXTURE.regions(image, labels > 0)[0].tolist() == [1]
    assert [part.shape for part in TEXTURE.regions(image, labels * 0)] == [(0,), (0, 12)]
    for bad, cause in (
        (labels / 7, "whole"),
        (labels.T, "shape"),
        (np.dstack([labels, labels, labels // 2]), "false colour"),
    ):
        with pytest.raises(ImageError, match=cause):
            TEXTURE.regions(image, bad)


@pytest.mark.parametrize("outside", [np.nan, np.inf, -9999, 0, -3.4028235e38])
def test_what_is_outside_a_mask_has_no_effect(outside, image):
    y, x = np.indices(image.shape)
    mask = np.hypot(y - 70, x - 90) < 55
    spoilt, expected = np.where(mask, image, outside), TEXTURE.transform([image], mask)
    np.testing.assert_array_equal(TEXTURE.transform([spoilt], [mask]), expected)
    declared = GaborTexture(BANK, no_data=outside)
    np.testing.assert_allclose(declared.regions(spoilt, mask)[1], expected, rtol=1e-5)
    masked = np.ma.array(spoilt, mask=~mask)
    for images in [masked], masked[None]:
        np.testing.assert_allclose(TEXTURE.transform(images), expected, rtol=1e-5)
    np.testing.assert_allclose(TEXTURE.regions(masked, mask | True)[1], expected, rtol=1e-5)
    # The mirror keeps the texture: the features are close to those with its real surroundings.
    np.testing.assert_allclose(expected, moments(image, mask), rtol=0.08)


def test_masks_with_a_grid(image, rng):
    mask = np.indices(image.shape)[1] < 100
    found = GaborTexture(BANK, grid=(2, 3)).transform([image], mask).reshape(2, 3, -1, 2)
    mirrored = np.pad(image[:, :100], ((0, 0), (0, 70)), "symmetric")
    np.testing.assert_allclose(
        found, naive.cell_moments(mirrored, BANK.kernels, (2, 3), mask), rtol=1e-5
    )
    assert not found[:, 2].any()


def test_bad_masks_and_pixels_are_named(image):
    mask = image > 0
    with pytest.raises(ImageError, match="image 1: the mask selects no pixel"):
        TEXTURE.transform([image] * 2, [mask, ~mask])
    with pytest.raises(ImageError, match="image 0: the mask's shape"):
        TEXTURE.transform([image], mask.T)
    with pytest.raises(InputError, match="2 images but 1 masks"):
        TEXTURE.transform([image] * 2, [mask])
    image[5, 5] = np.inf
    with pytest.raises(ImageError, match="no_data=inf"):
        TEXTURE.transform([image], mask)


def test_bands_are_described_apart(rng):
    cubes, labels = rng.integers(0, 9000, (2, 40, 50, 5), np.uint16), blobs(rng, (40, 50), 5)
    bands = np.moveaxis(cubes, -1, 1)
    expected = TEXTURE.transform(bands.reshape(10, 40, 50)).reshape(2, -1)
    for images, axis in (
        (cubes, -1),
        (list(cubes), 2),
        (bands, 0),
        (bands, 1),
        (da.array(cubes), -1),
    ):
        found = GaborTexture(BANK, stride=1, channel_axis=axis).transform(images)
        np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-5)
    banded, file = GaborTexture(BANK, stride=1, channel_axis=-1), io.BytesIO()
    tifffile.imwrite(file, bands[0], photometric="minisblack", planarconfig="separate")
    np.testing.assert_allclose(banded.transform([file]), expected[:1], rtol=1e-4)
    each = [TEXTURE.regions(band, labels)[1] for band in bands[0]]
    np.testing.assert_allclose(banded.regions(cubes[0], labels)[1], np.hstack(each), rtol=1e-5)
    assert len(set(banded.fit(cubes).get_feature_names_out())) == expected.shape[1]
    with pytest.raises(InputError, match=r"pass \[image\]"):
        banded.transform(cubes[0])
    with pytest.raises(ImageError, match="number of bands"):
        banded.transform([cubes[0], cubes[1, ..., :4]])


def test_logarithms(image):
    plain, logs = (GaborTexture(BANK, log=log).transform([image, image * 0]) for log in (0, 1))
    np.testing.assert_allclose(logs[0], np.log(plain[0]), rtol=1e-6)
    assert np.isfinite(logs).all()


class Watched:
    """A chunked array that notes the most that was read at once."""

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.chunks, self.most = (
            array,
            array.shape,
            array.dtype,
            (9, 9),
            0,
        )

    def __getitem__(self, where):
        self.most = max(self.most, self.array[where].size)
        return self.array[where]


@pytest.mark.parametrize("mode", ["reflect", "mirror", "wrap", "constant"])
def test_a_lazy_image_is_read_in_seamless_pieces(mode, small_blocks, image, rng):
    bank = GaborBank.from_skimage([0.3, 0.2], [0, 1], mode=mode)
    texture, labels = GaborTexture(bank, grid=(2, 3), stride=1), blobs(rng, image.shape, 30)
    expected, watched = texture.transform([image]), Watched(image)
    stack = zarr.array(image[None], chunks=(1, 64, 64))
    for images in (
        [watched],
        [zarr.array(image, chunks=(32, 64))],
        [da.from_array(image, 40)],
        stack,
    ):
        np.testing.assert_allclose(texture.transform(images), expected, rtol=1e-4)
    rows = GaborTexture(bank).regions(watched, Watched(labels))[1]
    np.testing.assert_allclose(rows, moments(image, labels, bank), rtol=1e-3, atol=1e-4)
    assert watched.most < image.size / 2


def test_strides_hold_across_pieces(monkeypatch, rng):
    monkeypatch.setattr(blocks, "_EVEN_VALUES", 400**2)
    image = ndimage.gaussian_filter(rng.normal(size=(700, 900)), 1).astype(np.float32)
    exact = GaborTexture(stride=1).transform([image])[0].reshape(-1, 2)
    found = GaborTexture().transform([zarr.array(image)])[0].reshape(-1, 2)
    assert 0 < (np.abs(found - exact) / exact[:, :1]).max() < 0.005


@pytest.mark.parametrize("form", [np.ndarray.tolist, np.asarray, zarr.array])
def test_a_mask_of_several_values_is_one_region_in_any_form(form, image):
    mask = np.zeros(image.shape)
    mask[20:60, 30:90] = 0.5
    mask[60:100, 30:90] = 7
    expected = TEXTURE.transform([image[20:100, 30:90]])
    np.testing.assert_allclose(TEXTURE.transform([image], form(mask)), expected, rtol=1e-4)


def test_a_regions_last_cell_may_be_empty(image):
    labels = np.ones(image.shape, int)
    labels[75:, 85:] = 0
    extractor = GaborTexture(BANK, grid=(2, 2), stride=1)
    expected = extractor.transform([image]).reshape(4, -1)
    expected[3] = 0
    np.testing.assert_allclose(extractor.regions(image, labels)[1][0], expected.ravel(), rtol=1e-4)


def test_a_label_that_no_integer_holds_is_refused(image):
    with pytest.raises(ImageError, match="whole numbers"):
        TEXTURE.regions(image, np.full(image.shape, 2.0**63))


def test_only_the_pixels_near_a_region_are_read(image):
    watched = Watched(image)
    labels = np.zeros(image.shape, int)
    labels[50:60, 50:60] = 1
    TEXTURE.regions(watched, labels)
    assert watched.most == (10 + 2 * BANK.reach) ** 2


@pytest.mark.parametrize(("shape", "axis"), [((0, 3, 20, 30), 0), ((0, 20, 30, 3), -1)])
def test_no_images_and_no_masks_still_give_columns_for_each_band(shape, axis):
    extractor = GaborTexture(BANK, channel_axis=axis)
    found = extractor.transform(np.zeros(shape), np.zeros((0, 20, 30)))
    assert found.shape == (0, 3 * 2 * len(BANK))


def test_a_lazy_image_in_an_array_of_objects_is_read_in_blocks(image, small_blocks):
    images = np.empty(1, object)
    images[0] = Watched(image)
    np.testing.assert_allclose(TEXTURE.transform(images), TEXTURE.transform([image]), rtol=1e-4)
    assert images[0].most <= (50 + 2 * BANK.reach) ** 2


def test_names_say_which_output_and_whether_it_is_a_logarithm():
    given = GaborBank.from_kernels([np.eye(3)])
    names = GaborTexture(BANK[1] + given, output="absolute", log=True).get_feature_names_out()
    assert names.tolist() == [
        "gabor0_f0.25_a60_absolute_log_mean",
        "gabor0_f0.25_a60_absolute_log_std",
        "gabor1_absolute_log_mean",
        "gabor1_absolute_log_std",
    ]


def test_both_features_of_a_filter_count_toward_the_limit():
    cells = MAX_COUNTS // (2 * len(BANK))
    GaborTexture(BANK, grid=(1, cells)).fit()
    with pytest.raises(InputError, match="limit"):
        GaborTexture(BANK, grid=(1, cells + 1)).fit()
