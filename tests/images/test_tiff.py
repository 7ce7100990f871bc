"""TIFF in every form that tifffile writes, against shades worked out from the values."""

import io
import itertools
import logging
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps, ImageSequence

from fastgabor import GaborTexture, ImageError, InputError, extract_batches, read_array, read_image

from helpers import slashed

LUMA = np.array([0.299, 0.587, 0.114])
DTYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
LOSSLESS = [None, "zlib", "deflate", "lzw", "packbits", "lzma", "zstd"]


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def draw(rng, dtype, shape):
    dtype = np.dtype(dtype)
    if dtype.kind in "bf":
        return (rng.random(shape) > 0.5) if dtype.kind == "b" else rng.random(shape).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(max(limits.min, -(10**6)), min(limits.max, 10**6), shape).astype(dtype)


def shades(values):
    if values.dtype.kind == "f" or values.itemsize > 2:
        return values.astype(float)
    limits = np.iinfo(values.dtype) if values.dtype != bool else None
    low, high = (limits.min, limits.max) if limits else (0, 1)
    return (values.astype(float) - low) * 255 / (high - low)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_order_layout_and_compression(dtype, rng):
    layouts = [{}, {"rowsperstrip": 5}, {"tile": (16, 16)}, {"bigtiff": True}]
    kinds = [("minisblack", 1, None), *itertools.product(["rgb"], [3], ["contig", "separate"])]
    kinds += itertools.product(["minisblack"], [5], ["contig", "separate"])
    cases = list(itertools.product("<>", layouts, LOSSLESS, kinds[: 1 if dtype == "?" else None]))
    for order, layout, compression, (photometric, bands, planar) in cases:
        values = draw(rng, dtype, (19, 23, bands))
        written = np.moveaxis(values, 2, 0) if planar == "separate" else values.squeeze()
        predictor = compression in ("zlib", "lzw") and dtype not in ("?", "u8", "i8")
        options = {"photometric": photometric, "planarconfig": planar, "predictor": predictor}
        data = tiff(written, byteorder=order, compression=compression, **options, **layout)
        stored = read_array(data)
        assert stored.dtype == values.dtype and np.array_equal(stored, values.squeeze())
        expected = shades(values) @ LUMA if bands == 3 else shades(values)[..., 0]
        assert np.abs(read_image(data) - expected).max() <= 1e-6 * np.abs(expected).max()


@pytest.mark.parametrize("compression", ["jpeg", "jpeg2000", "png", "webp", "jpegxl", "lerc"])
@pytest.mark.parametrize("layout", [{}, {"tile": (32, 32)}])
def test_image_codecs_within_a_tiff(compression, layout):
    y, x = np.indices((48, 80))
    colour = np.dstack([x * 3, y * 5, 250 - x - y]).astype(np.uint8)
    data = tiff(colour, compression=compression, photometric="rgb", **layout)
    np.testing.assert_allclose(read_image(data), colour @ LUMA, atol=8)


@pytest.mark.parametrize(
    "compression", ["raw", "tiff_lzw", "jpeg", "group3", "group4", "tiff_ccitt"]
)
@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGB", "RGBA", "CMYK", "YCbCr", "LAB"])
def test_what_pillow_writes(mode, compression):
    if (compression[-1] in "34t" and mode != "1") or (
        compression == "jpeg" and mode in ["1", "P", "LA", "RGBA", "LAB"]
    ):
        return  # libtiff cannot write these.
    y, x = np.indices((40, 56))
    colour = Image.fromarray(np.dstack([x * 3 + 30, x * 3 + y, x * 3 + 20]).astype(np.uint8))
    picture, file = colour.convert(mode), io.BytesIO()
    picture.save(file, "TIFF", compression=compression)
    expected = np.asarray(picture.convert("RGB")) @ LUMA
    exact = compression != "jpeg" and mode not in ("YCbCr", "LAB")
    np.testing.assert_allclose(read_image(file), expected, atol=1e-3 if exact else 4)


@pytest.mark.parametrize("bits", [2, 4, 10, 12])
def test_depths_between_the_bytes(bits, rng):
    values = rng.integers(0, 2**bits, (9, 16), np.uint8 if bits < 8 else np.uint16)
    packed = np.packbits(
        np.unpackbits(values.astype(">u2").view("u1")).reshape(9, 16, 16)[..., -bits:]
    )
    file = io.BytesIO(tiff(packed.reshape(9, -1), metadata=None))
    with tifffile.TiffFile(file) as written:
        written.pages[0].tags["ImageWidth"].overwrite(16)
        written.pages[0].tags["BitsPerSample"].overwrite(bits)
    np.testing.assert_array_equal(read_array(file), values)
    np.testing.assert_allclose(read_image(file), values * 255.0 / (2**bits - 1), rtol=1e-6)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_every_photometric(dtype, rng):
    values = draw(rng, dtype, (9, 7, 4))
    unit, first = shades(values) / 255, values[..., 0]
    gray, alpha = unit[..., :3] @ LUMA, unit[..., 3]
    table = rng.integers(0, 65536, (3, np.iinfo(dtype).max + 1), np.uint16)
    cases = [
        (first, {"photometric": "miniswhite"}, 1 - unit[..., 0]),
        (
            first,
            {"photometric": "palette", "colormap": table},
            LUMA @ table.T[first].swapaxes(1, 2) / 65535,
        ),
        (values, {"photometric": "separated"}, gray * 0 + (1 - gray) * (1 - alpha)),
        (values[..., :3], {"photometric": "ycbcr", "subsampling": (1, 1)}, unit[..., 0]),
        (values, {"photometric": "rgb", "extrasamples": [2]}, gray * alpha + 1 - alpha),
        (values, {"photometric": "rgb", "extrasamples": [1]}, gray + 1 - alpha),
        (values, {"photometric": "rgb", "extrasamples": [0]}, gray),
        (
            values[..., ::3],
            {"photometric": "minisblack", "extrasamples": [2]},
            unit[..., 0] * alpha + 1 - alpha,
        ),
    ]
    for written, options, expected in cases:
        data = tiff(written, **options)
        np.testing.assert_allclose(
            read_image(data), 255 * expected, atol=1e-3, err_msg=str(options)
        )
        np.testing.assert_array_equal(read_array(data), written)


def test_white_is_zero_in_floats_and_complex_numbers_are_no_shades():
    values = np.array([[1.0, 2.0, 5.0]] * 2)
    assert read_image(tiff(values, photometric="miniswhite"))[0].tolist() == [5, 4, 1]
    np.testing.assert_array_equal(read_array(tiff(values * 1j)), values * 1j)
    with pytest.raises(ImageError, match=r"complex.*read_array"):
        read_image(tiff(values * 1j))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation(orientation, rng):
    values = draw(rng, "u1", (9, 7, 3))
    picture = Image.fromarray(values)
    picture.getexif()[274] = orientation
    upright = np.asarray(ImageOps.exif_transpose(picture))
    data = tiff(values, photometric="rgb", extratags=[(274, "H", 1, orientation)])
    np.testing.assert_array_equal(read_array(data), upright)
    np.testing.assert_allclose(read_image(Image.open(io.BytesIO(data))), upright @ LUMA, rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "lzw"},
        {"imagej": True, "metadata": {"axes": "ZYX"}},
        {"imagej": True, "metadata": {"axes": "ZYX"}, "truncate": True, "byteorder": ">"},
        {"truncate": True},
        {"ome": True, "metadata": {"axes": "TYX"}},
        {"volumetric": True, "tile": (2, 16, 16)},
    ],
    ids=str,
)
def test_stacks_come_pages_first(options, rng):
    stack = draw(rng, "u2", (5, 19, 23))
    data = tiff(stack, **options)
    np.testing.assert_array_equal(read_array(data), stack)
    np.testing.assert_allclose(read_image(data), stack[0] / 257, rtol=1e-6)
    if "volumetric" not in options:
        with pytest.raises(ImageError, match="damaged TIFF"):
            read_array(data[: len(data) // 2])


def test_previews_and_masks_are_not_pages(rng):
    values, file = draw(rng, "u1", (32, 32)), io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(values[::4, ::4], subfiletype=1)
        writer.write(values)
        writer.write(values > 9, subfiletype=4, photometric="mask")
    np.testing.assert_array_equal(read_array(file), values)
    np.testing.assert_array_equal(read_image(file), values)


def test_pages_of_other_sizes_and_bands_saved_as_pages(rng):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(draw(rng, "u1", (8, 8)))
        writer.write(draw(rng, "u1", (9, 8)))
    with pytest.raises(ImageError, match="page 2"):
        read_array(file)
    cube = draw(rng, "u2", (64, 60, 13))
    np.testing.assert_array_equal(read_array(tiff(cube)), cube)
    with pytest.raises(ImageError, match="bands"):
        read_image(tiff(cube))


@pytest.mark.parametrize("options", [{}, {"compression": "zlib", "tile": (16, 16)}])
def test_a_cut_file_is_damaged_and_nothing_is_logged(options, rng, caplog):
    data = tiff(draw(rng, "u2", (40, 40)), **options)
    with caplog.at_level(logging.DEBUG, "tifffile"):
        for length in 6, 8, 60, 500, len(data) - 20:
            with pytest.raises(ImageError, match="damaged TIFF"):
                read_image(data[:length])
    assert not caplog.records


@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.parametrize(("dtype", "bands"), [(">i2", ()), ("i1", ()), ("u2", (3,)), ("i4", ())])
def test_a_picture_that_pillow_misreads_gives_its_file(dtype, bands, loaded, rng, tmp_path):
    values = draw(rng, dtype[-2:], (9, 7, *bands))
    tifffile.imwrite(tmp_path / "a.tif", values.astype(dtype), compression="zlib")
    with Image.open(tmp_path / "a.tif") as picture:
        if loaded:
            picture.load()
        np.testing.assert_array_equal(read_array(picture), values)
        np.testing.assert_array_equal(read_image(picture), read_image(tmp_path / "a.tif"))


def test_a_picture_that_was_drawn_on_gives_its_own_pixels(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((4, 4), np.uint8))
    with Image.open(tmp_path / "a.tif") as picture:
        picture.paste(9, (0, 0, 2, 2))
        assert read_image(picture).sum() == 36


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "PNG"])
def test_pillows_page_iterator_gives_each_page(kind, rng):
    stack, file = draw(rng, "u1", (5, 24, 24)), io.BytesIO()
    first, *rest = map(Image.fromarray, stack)
    first.save(file, kind, save_all=True, append_images=rest)
    texture = GaborTexture(stride=1)
    pages = ImageSequence.Iterator(Image.open(file))
    np.testing.assert_allclose(texture.transform(pages), texture.transform(stack), rtol=1e-5)
    np.testing.assert_array_equal(read_array(file).reshape(5, 24, 24, -1)[..., 0], stack)
    with pytest.raises(InputError, match="last page"):
        texture.transform(list(ImageSequence.Iterator(Image.open(file))))


@pytest.mark.parametrize("packed", [False, True])
def test_extract_must_be_told_what_to_do_with_pages(packed, cli, rng):
    stack = draw(rng, "u2", (3, 20, 24))
    files = {"a.tif": tiff(stack, photometric="minisblack"), "b.tif": tiff(stack[2])}
    with zipfile.ZipFile("s.zip", "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
            Path(name).write_bytes(data)
    inputs, prefix = (["s.zip"], "s.zip/") if packed else (list(files), "")
    command = "extract", *inputs, "-o", "f.npy", "--features", "texture", "--stride", 1, "--force"
    assert "a.tif: the file has several pages" in cli.error(*command)
    expected = GaborTexture(stride=1).transform(stack)
    cli(*command, "--pages", "first", "--scaled")
    np.testing.assert_allclose(np.load("f.npy"), expected[[0, 2]] / 257, rtol=1e-3)
    cli(*command, "--pages", "all")
    np.testing.assert_allclose(np.load("f.npy"), expected[[0, 1, 2, 2]], rtol=1e-5)
    names = [prefix + name for name in ("a.tif/0", "a.tif/1", "a.tif/2", "b.tif")]
    assert [
        slashed(line.split(",")[1]) for line in Path("f.csv").read_text().splitlines()[1:]
    ] == names
    ((given, rows),) = extract_batches(inputs, GaborTexture(stride=1), pages="all")
    assert list(map(slashed, given)) == names and np.array_equal(rows, np.load("f.npy"))


def test_a_stack_that_lost_pages_is_never_passed_over(cli, rng):
    data = tiff(draw(rng, "u2", (5, 20, 24)), compression="zlib")
    Path("cut.tif").write_bytes(data[: len(data) // 2])
    Path("whole.tif").write_bytes(data)
    command = "extract", "cut.tif", "whole.tif", "-o", "f.npy", "--pages", "all"
    assert "cut.tif: damaged TIFF" in cli.error(*command)
    record = cli.json(*command, "--skip-bad")
    assert record["rows"] == 5 and record["skipped"][0].startswith("cut.tif: damaged")
