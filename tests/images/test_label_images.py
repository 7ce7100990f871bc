"""Masks and label images as people save them."""

import io

import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr
from matplotlib import colormaps
from PIL import Image
from scipy import ndimage
from skimage import data, measure, segmentation

import fastgabor as fg
from fastgabor import ImageError

import naive
from helpers import save, slashed

BANK = fg.GaborBank(2, 3, sigma=np.pi)
TEXTURE = fg.GaborTexture(BANK)
IMAGE = data.grass()[:60, :70]
DISC = (np.hypot(*(np.indices(IMAGE.shape) - 30)) < 20) * np.uint8(255)
EXTRACT = "-o", "t.parquet", "--features", "texture", "--force"


def encoded(picture, kind="PNG"):
    file = io.BytesIO()
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(file, kind)
    return file.getvalue()


def with_palette(indices, *colours):
    picture = Image.fromarray(indices.astype(np.uint8))
    picture.putpalette(np.ravel(colours).tolist())
    return encoded(picture)


FORMS = {
    "one channel": DISC[..., None],
    "one band first": DISC[None],
    "RGB": np.dstack([DISC] * 3),
    "RGBA": np.dstack([DISC * 0 + 255] * 3 + [DISC]),
    "RGB file": encoded(np.dstack([DISC] * 3)),
    "grey and alpha": encoded(np.dstack([DISC, DISC * 0 + 255])),
    "one bit": encoded(DISC > 0),
    "GIF": encoded(DISC, "GIF"),
    "white first": with_palette(DISC == 0, (255, 255, 255), (0, 0, 0)),
    "coloured": with_palette(DISC > 0, (68, 1, 84), (253, 231, 37)),
    "masked": np.ma.masked_equal(DISC + 9.0, 9),
}


@pytest.mark.parametrize("form", FORMS)
def test_one_disc_in_any_form(form):
    for mask in FORMS[form], [FORMS[form]]:
        np.testing.assert_array_equal(
            TEXTURE.transform([IMAGE], mask), TEXTURE.transform([IMAGE], DISC)
        )
    np.testing.assert_array_equal(
        TEXTURE.regions(IMAGE, FORMS[form])[1], TEXTURE.regions(IMAGE, DISC)[1]
    )


def test_a_mask_may_be_drawn_in_colour_on_black():
    red = np.dstack([DISC, DISC * 0, DISC * 0])
    np.testing.assert_array_equal(TEXTURE.transform([IMAGE], red), TEXTURE.transform([IMAGE], DISC))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (colormaps["viridis"](DISC, bytes=True), "false colour"),
        (encoded(colormaps["viridis"](DISC, bytes=True)), "false colour"),
        (np.where(DISC, 1, np.nan), "NaN"),
        (zarr.array(np.where(DISC, 1, np.nan)), "NaN"),
        (encoded(DISC, "JPEG"), "JPEG"),
        (with_palette(DISC > 0, (255, 0, 0), (0, 0, 0)), "palette"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_could_mislead_is_refused(bad, cause):
    with pytest.raises(ImageError, match=cause):
        TEXTURE.transform([IMAGE], bad)
    with pytest.raises(ImageError, match=cause):
        TEXTURE.regions(IMAGE, bad)


def cells(seed):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(120, 140)), 1 + seed)
    return measure.label(field > field.std() / 2).astype(np.uint16)


@pytest.mark.parametrize("seed", range(1, 4))
def test_soft_edges_are_refused(seed):
    image, binary = data.grass()[:120, :140], (cells(seed) > 0) * np.uint8(255)
    large = Image.fromarray(binary.repeat(3, 0).repeat(3, 1)).rotate(9)
    for soft in (
        ndimage.gaussian_filter(binary, seed / 2),
        np.asarray(large.resize((140, 120), Image.Resampling.BOX)),
        np.asarray(large.resize((140, 120), Image.Resampling.LANCZOS)),
        ndimage.zoom(cells(seed)[:60, :70] * 9, 2, order=1),
    ):
        with pytest.raises(ImageError, match="soft edges"):
            TEXTURE.regions(image, soft)
    assert len(TEXTURE.regions(image, soft.astype(np.int32))[0]) > 9


@pytest.mark.parametrize("seed", range(4))
def test_real_labels_are_not_taken_for_soft(seed):
    image = data.camera()[100 * seed :, 99:][:120, :140]
    grown = segmentation.expand_labels(cells(seed), 3)
    for labels in (
        cells(seed),
        grown,
        segmentation.slic(image, 50 * 4**seed, 0.1, channel_axis=None, start_label=0),
        segmentation.felzenszwalb(image, 10**seed, min_size=1 + seed),
        segmentation.watershed(image, watershed_line=bool(seed % 2)) - (seed == 0),
        np.arange(image.size).reshape(image.shape),
        (grown > 0) * (2 - segmentation.find_boundaries(grown)),
    ):
        assert len(TEXTURE.regions(image, labels.astype(np.uint16))[0]) == len(
            np.unique(labels[labels > 0])
        )


@pytest.fixture
def lesions(rng):
    volume = rng.integers(-900, 1200, (5, 30, 36), np.int16)
    labels = np.zeros(volume.shape, np.uint8)
    labels[:3, 4:14, 5:20], labels[2:4, 20:, 9:30] = 4, 9
    labels[1, 4:9] = 0
    return volume, labels


def test_a_volume_gives_a_row_for_each_lesion(lesions):
    volume, labels = lesions
    sizes = np.stack([np.abs(naive.convolve(one, BANK.kernels)) for one in volume], axis=1)
    inside = [sizes[:, labels == one] for one in (4, 9)]
    expected = [np.transpose([some.mean(1), some.std(1)]).ravel() for some in inside]
    for form in np.asarray, zarr.array:
        ids, rows = TEXTURE.regions(form(volume), form(labels))
        assert ids.tolist() == [4, 9]
        np.testing.assert_allclose(rows, expected, rtol=1e-4)
    for axis in 0, 1, -1:
        bands = np.stack([volume, volume * 2], axis)
        rows = fg.GaborTexture(BANK, channel_axis=axis).regions(bands, labels)[1]
        np.testing.assert_allclose(rows, np.hstack([expected, np.multiply(expected, 2)]), rtol=1e-4)
    patterns, counts = fg.LocalBinaryPatterns(norm=None), np.zeros((10, 54))
    for ids, rows in map(patterns.regions, volume, labels, strict=True):
        counts[ids] += rows
    np.testing.assert_array_equal(patterns.regions(volume, labels)[1], counts[[4, 9]])
    with pytest.raises(ImageError, match="5 slices, but labels for 4"):
        TEXTURE.regions(volume, labels[1:])
    with pytest.raises(ImageError, match="need a volume"):
        TEXTURE.regions(volume[0], labels)


@pytest.mark.parametrize("bands", [(), ("--bands",)], ids=str)
def test_a_stack_and_its_labels_on_the_command_line(cli, lesions, bands):
    tifffile.imwrite("ct.tif", lesions[0])
    tifffile.imwrite("ct_seg.tif", lesions[1])
    cli("extract", ".", "--regions-suffix", "_seg", *bands, *EXTRACT)
    table = pd.read_parquet("t.parquet")
    assert table.region.tolist() == [4, 9]
    np.testing.assert_allclose(table.iloc[:, 3:], fg.GaborTexture().regions(*lesions)[1], rtol=1e-6)
    cli("extract", ".", "--regions-suffix", "_seg", "--pages", "all", *bands, *EXTRACT)
    assert pd.read_parquet("t.parquet").region.tolist() == [4, 4, 4, 9, 9]


@pytest.mark.parametrize(
    ("inputs", "place"),
    [
        (["scans"], "scans"),
        (["scans/x/a.png", "scans/x/b.png"], "scans"),
        (["scans/x/a.png", "scans/x/a_masks.tif", "scans/x/b.png"], "scans"),
        (["scans", "--regions", "scans"], "scans"),
        (["scans", "--regions", "masks"], "masks"),
    ],
    ids=str,
)
def test_a_suffix_pairs_images_with_their_labels(cli, inputs, place):
    for number, name in enumerate("ab", 1):
        save(f"scans/x/{name}.png", IMAGE)
        save(f"{place}/x/{name}_masks.tif", DISC // 255 * number)
    cli("extract", *inputs, "--regions-suffix", "_masks", *EXTRACT)
    table = pd.read_parquet("t.parquet")
    table["path"] = table["path"].map(slashed)
    assert table[["path", "region"]].values.tolist() == [["scans/x/a.png", 1], ["scans/x/b.png", 2]]
    assert "no label image" in cli.error(
        "extract", "scans/x/a.png", "--regions-suffix", "_m", *EXTRACT
    )
