"""Functions and texture extractors measure what a file stores, along the axes that it names."""

import gzip
import io
import struct
from pathlib import Path

import dask.array as da
import imagecodecs
import numpy as np
import pandas as pd
import pytest
import tifffile
import xarray as xr
from PIL import Image
from sklearn.pipeline import make_union

import fastgabor as fg
from fastgabor import ImageError, InputError, read_array

from helpers import save

BANK = fg.GaborBank(2, 3, sigma=np.pi)
TEXTURE, BANDED = (fg.GaborTexture(BANK, channel_axis=axis) for axis in (None, -1))
SHAPE = 40, 48


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def pillow(values, kind, **options):
    file = io.BytesIO()
    picture = values if isinstance(values, Image.Image) else Image.fromarray(values)
    picture.save(file, kind, **options)
    return file.getvalue()


def no_data_tag(text):
    return [(42113, "s", 0, text, True)]


def draw(rng, dtype, shape=SHAPE):
    low, high = {"u1": (0, 256), "i1": (-128, 128), "u2": (0, 4096)}.get(dtype, (-900, 1200))
    return rng.integers(low, high, shape).astype(dtype)


def extracted(cli, *arguments):
    cli("extract", *arguments, "-o", "t.parquet", "--features", "texture", "--force")
    frame = pd.read_parquet("t.parquet")
    return frame.drop(columns=["path", "label", "region"], errors="ignore").to_numpy()


WRITERS = {
    "tif": (tiff, ["u1", "i1", "u2", "i2", "i4", "f2", "f4", "f8"]),
    "png": (imagecodecs.png_encode, ["u1", "u2"]),
    "jp2": (lambda values: imagecodecs.jpeg2k_encode(values, level=0), ["u1", "u2", "i2"]),
    "bmp": (lambda values: pillow(values, "BMP"), ["u1"]),
    "ppm": (lambda values: pillow(values, "PPM"), ["u1"]),
    "jpg": (lambda values: pillow(values, "JPEG"), ["u1"]),
    "webp": (lambda values: pillow(values, "WEBP"), ["u1"]),
}


@pytest.mark.parametrize("channels", [(), (3,)], ids=["grey", "colour"])
@pytest.mark.parametrize(
    ("ending", "dtype"), [(name, dtype) for name in WRITERS for dtype in WRITERS[name][1]]
)
def test_a_path_is_its_array(cli, rng, ending, dtype, channels):
    values, path = draw(rng, dtype, SHAPE + channels), Path(f"a.{ending}")
    options = {"photometric": "rgb"} if channels and ending == "tif" else {}
    path.write_bytes(WRITERS[ending][0](values, **options))
    array = read_array(path)
    if ending not in ("jpg", "webp"):
        assert array.dtype == values.dtype and np.array_equal(array, values)
    for extractor in TEXTURE, BANDED, fg.LocalBinaryPatterns(completed=True):
        np.testing.assert_array_equal(extractor.transform([path]), extractor.transform([array]))
    gray = fg.to_gray(array)
    for function in fg.to_gray, fg.lbp, fg.gabor_filter, fg.gabor_energy:
        np.testing.assert_array_equal(function(path), function(gray))
    expected = fg.GaborTexture().transform([array])
    np.testing.assert_allclose(extracted(cli, path), expected, rtol=1e-6)
    np.testing.assert_array_equal(next(fg.extract_batches([path], fg.GaborTexture()))[1], expected)


def test_twelve_bits_of_jpeg_2000_are_not_shifted(rng):
    values = draw(rng, "u2")
    file = imagecodecs.jpeg2k_encode(values, level=0, bitspersample=12)
    for source in file, Image.open(io.BytesIO(file)):
        np.testing.assert_array_equal(read_array(source), values)


def test_scaled_and_faces_keep_the_viewers_reading(cli, rng):
    tifffile.imwrite("a.tif", draw(rng, "i2"))
    shown = fg.read_image("a.tif")
    assert 123 < shown.min() < shown.max() < 133
    expected = fg.GaborTexture().transform([shown])
    np.testing.assert_allclose(extracted(cli, "a.tif", "--scaled"), expected, rtol=1e-6)
    wavelets = fg.GaborWaveletFeatures()
    np.testing.assert_array_equal(wavelets.transform(["a.tif"]), wavelets.transform([shown]))
    arguments = "extract", "a.tif", "-o", "t.parquet", "--features", "texture", "--resume"
    assert "parameters have changed" in cli.error(*arguments)


def test_a_union_of_texture_extractors_streams_stored_values(cli, rng):
    tifffile.imwrite("a.tif", draw(rng, "u2"))
    union = make_union(TEXTURE, fg.LocalBinaryPatterns()).fit(["a.tif"])
    _, rows = next(fg.extract_batches(["a.tif"], union))
    np.testing.assert_array_equal(rows, union.transform(["a.tif"]))


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ("CYX", {"ome": True}),
        ("CYX", {"imagej": True}),
        ("CYX", {"imagej": True, "truncate": True}),
        ("CYX", {}),
        ("ZCYX", {"imagej": True}),
        ("CZYX", {"ome": True}),
        ("TCZYX", {"ome": True, "compression": "zlib"}),
    ],
    ids=str,
)
def test_channels_are_bands(rng, axes, options):
    values = draw(rng, "u2", [{"C": 3, "Y": 40, "X": 48}.get(axis, 2) for axis in axes])
    file = tiff(values, metadata={"axes": axes}, photometric="minisblack", **options)
    pages = np.moveaxis(values, axes.index("C"), -1).reshape(-1, *SHAPE, 3)
    np.testing.assert_array_equal(read_array(file), pages.squeeze())
    np.testing.assert_allclose(fg.read_image(file), pages[0, ..., 0] / 257, rtol=1e-6)
    expected = fg.gabor_filter(pages.squeeze(), BANK, channel_axis=-1)
    np.testing.assert_array_equal(fg.gabor_filter(file, BANK, channel_axis=0), expected)
    with pytest.raises(ImageError, match=r"3 bands.*channel_axis"):
        fg.gabor_filter(file, BANK)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_channel_axis_says_only_that_a_file_has_bands(rng, axis):
    bands = draw(rng, "u2", (*SHAPE, 5))
    file = tiff(bands, photometric="minisblack", planarconfig="contig")
    found = fg.GaborTexture(BANK, channel_axis=axis).transform([file])
    np.testing.assert_array_equal(found, BANDED.transform([bands]))


def test_each_cell_in_each_channel(cli, rng):
    channels, labels = draw(rng, "u2", (3, *SHAPE)), np.indices(SHAPE)[1] // 16
    tifffile.imwrite("a.ome.tif", channels, metadata={"axes": "CYX"}, photometric="minisblack")
    tifffile.imwrite("a_masks.tif", labels.astype(np.uint16))
    expected = np.hstack([fg.GaborTexture().regions(one, labels)[1] for one in channels])
    found = extracted(cli, "a.ome.tif", "--bands", "--regions-suffix", "_masks")
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "PNG"])
def test_several_planes_are_never_measured_by_the_first(cli, rng, kind):
    stack, path = draw(rng, "u1", (2, *SHAPE)), Path(f"a.{kind.lower()}")
    first, second = map(Image.fromarray, stack)
    path.write_bytes(pillow(first, kind, save_all=True, append_images=[second]))
    for call in (
        lambda: TEXTURE.transform([path]),
        lambda: BANDED.transform([path]),
        lambda: TEXTURE.regions(path, stack[0] > 9),
        lambda: list(fg.extract_batches([path], TEXTURE)),
    ):
        with pytest.raises(ImageError, match="several pages"):
            call()
    np.testing.assert_allclose(fg.gabor_filter(path, BANK), fg.gabor_filter(stack, BANK), atol=1e-3)
    expected = fg.GaborTexture().transform(stack[:1])
    np.testing.assert_allclose(extracted(cli, path, "--pages", "first"), expected, rtol=1e-5)


def test_previews_are_never_the_image(rng):
    values, raw, slide = draw(rng, "u1"), io.BytesIO(), io.BytesIO()
    with tifffile.TiffWriter(raw) as writer:
        writer.write(values[::4, ::4], subfiletype=1, subifds=1, metadata=None)
        writer.write(values, metadata=None)
    with tifffile.TiffWriter(slide) as writer:
        options = {"description": "Aperio Image Library", "metadata": None}
        writer.write(values, tile=(16, 16), **options)
        writer.write(values[::4, ::4], **options)
        writer.write(values[::2, ::2], tile=(16, 16), **options)
    for file in raw, slide:
        np.testing.assert_array_equal(read_array(file), values)
        np.testing.assert_array_equal(TEXTURE.transform([file]), TEXTURE.transform([values]))


def test_palettes(rng):
    values, blue = draw(rng, "u1"), np.zeros((3, 256), np.uint16)
    blue[2] = np.arange(256) * 257
    jumbled = rng.integers(0, 65536, (3, 256), np.uint16)
    expected = TEXTURE.transform([values])
    few = Image.fromarray(values // 64 * 60)
    colours = Image.fromarray(draw(rng, "u1", (*SHAPE, 3))).quantize(50)
    for file in tiff(values, colormap=blue), tiff(values, colormap=jumbled, imagej=True):
        np.testing.assert_array_equal(TEXTURE.transform([file]), expected)
    for picture, plain in (few, few), (colours, colours.convert("RGB")):
        found = TEXTURE.transform([pillow(picture, "GIF")])
        np.testing.assert_array_equal(found, TEXTURE.transform([np.asarray(plain)]))
    with pytest.raises(ImageError, match="palette"):
        TEXTURE.transform([tiff(values, colormap=jumbled)])


def test_opacity_never_scales_a_measurement(rng):
    colour, alpha = draw(rng, "u1", (*SHAPE, 3)), draw(rng, "u1") // 64 * 85
    soft, hard = np.dstack([colour, alpha]), np.dstack([colour, (alpha > 0) * np.uint8(255)])
    expected = TEXTURE.transform([colour], mask=alpha)
    for image in pillow(soft, "PNG"), pillow(hard, "PNG"), tiff(hard), hard, read_array(tiff(hard)):
        np.testing.assert_allclose(TEXTURE.transform([image]), expected, rtol=1e-5)
    for image in soft, tiff(soft), tiff(soft[..., 2:], extrasamples=[2], photometric="minisblack"):
        with pytest.raises(ImageError, match="channel_axis"):
            TEXTURE.transform([image])
    np.testing.assert_array_equal(BANDED.transform([tiff(soft)]), BANDED.transform([soft]))
    with pytest.raises(ImageError, match="masked"):
        fg.gabor_filter(pillow(hard, "PNG"))


@pytest.mark.parametrize(
    ("dtype", "text"),
    [
        ("f4", "-9999"),
        ("f4", "-3.40282346638529e+38"),
        ("f8", "nan"),
        ("i2", "-32768.0"),
        ("u2", "0"),
    ],
)
def test_a_no_data_tag_masks(cli, rng, dtype, text):
    values, hole = draw(rng, "u2").astype(dtype) + 1, np.tri(*SHAPE, -20, bool)
    values[hole] = float(text)
    tifffile.imwrite("a.tif", values, extratags=no_data_tag(text))
    np.testing.assert_array_equal(read_array("a.tif").mask, hole)
    expected = fg.GaborTexture().transform([values], mask=~hole)
    np.testing.assert_allclose(fg.GaborTexture().transform(["a.tif"]), expected, rtol=1e-5)
    np.testing.assert_allclose(extracted(cli, "a.tif"), expected, rtol=1e-5)
    np.testing.assert_array_equal(np.isnan(fg.gabor_energy("a.tif", BANK))[0], hole)
    tifffile.imwrite("b.tif", np.where(hole, values, 7), extratags=no_data_tag(text))
    assert TEXTURE.regions("a.tif", "b.tif")[0].tolist() == [7]


def test_a_tiffs_own_mask_masks(rng):
    values, is_valid, file = draw(rng, "u1", (*SHAPE, 3)), np.tri(*SHAPE, 9, bool), io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(values, metadata=None)
        writer.write(is_valid, subfiletype=4, photometric="mask", metadata=None)
    np.testing.assert_array_equal(read_array(file).mask, np.dstack([~is_valid] * 3))


def test_no_data_on_the_command_line(cli, rng):
    values, hole = draw(rng, "i2"), np.tri(*SHAPE, -20, bool)
    values[hole] = -9999
    tifffile.imwrite("a.tif", values)
    command = "extract", "a.tif", "-o", "f.npy", "--features", "texture"
    assert "--no-data" in cli.error(*command)
    assert "cannot be scaled" in cli.error(*command, "--scaled", "--no-data", "5")
    assert "number or false" in cli.error(*command, "--no-data", "some")
    assert "--no-data does not apply" in cli.error(*command[:4], "--no-data", "5")
    for text, no_data in ("-9999", -9999), ("false", False):
        expected = fg.GaborTexture(no_data=no_data).transform([values])
        np.testing.assert_allclose(extracted(cli, "a.tif", "--no-data", text), expected, rtol=1e-5)
    assert "parameters have changed" in cli.error(
        *command[:3], "t.parquet", *command[4:], "--no-data", "-9999", "--resume"
    )


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("text", [None, "-9999", "-3.40282346638529e+38"])
@pytest.mark.parametrize("tile", [0, 3])
def test_a_sparse_files_absent_tiles_hold_no_data(rng, tile, text, compression):
    values = draw(rng, "f4", (32, 32))
    tags = no_data_tag(text) if text else []
    file = io.BytesIO(tiff(values, tile=(16, 16), compression=compression, extratags=tags))
    with tifffile.TiffFile(file, mode="r+b") as opened:
        for name in "TileOffsets", "TileByteCounts":
            tag = opened.pages.first.tags[name]
            tag.overwrite([0 if at == tile else one for at, one in enumerate(tag.value)])
    corner = slice(tile // 2 * 16, tile // 2 * 16 + 16)
    values[corner, corner] = float(text or 0)
    found = read_array(file)
    np.testing.assert_array_equal(np.asarray(found), values)
    assert np.ma.count_masked(found) == 256 * bool(text)


@pytest.mark.parametrize("options", [{}, {"tile": (16, 32)}, {"rowsperstrip": 7}], ids=str)
@pytest.mark.parametrize("outer", [None, "zstd", "deflate"])
def test_lerc_keeps_its_nan(rng, options, outer):
    values = np.where(rng.random(SHAPE) < 0.2, np.nan, draw(rng, "f4"))
    file = tiff(values, compression="lerc", compressionargs={"compression": outer}, **options)
    np.testing.assert_array_equal(read_array(file), values)


def test_what_would_be_misread_is_refused_by_name(rng):
    bands = draw(rng, "u1", (*SHAPE, 3))
    options = {"compression": "jpeg", "photometric": "minisblack", "planarconfig": "contig"}
    for file, name in (
        (tiff(bands, **options), "three bands and compression JPEG"),
        (imagecodecs.jpeg8_encode(draw(rng, "u2"), bitspersample=12), "12-bit JPEG"),
        (imagecodecs.jpeg2k_encode(draw(rng, "u1", (*SHAPE, 5))), "JPEG 2000"),
    ):
        with pytest.raises(ImageError, match=name):
            read_array(file)


NIFTI = struct.pack("<i", 348).ljust(344, b"\0") + b"n+1\0" + bytes(200)


@pytest.mark.parametrize(
    ("name", "content", "remedy"),
    [
        ("a.nii", NIFTI, "nibabel"),
        ("a.nii.gz", gzip.compress(NIFTI), "nibabel"),
        ("a.nrrd", b"NRRD0004\ntype: short\n", "nrrd.read"),
        ("IM0001", bytes(128) + b"DICM" + bytes(99), "pydicom"),
        ("a.dcm", b"II*\0".ljust(128, b"\1") + b"DICM" + bytes(99), "pydicom"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_medical_formats_say_how_to_pass_their_arrays(cli, name, content, remedy):
    Path("scans/one").mkdir(parents=True)
    Path("scans/one", name).write_bytes(content)
    with pytest.raises(ImageError, match=remedy):
        TEXTURE.transform([f"scans/one/{name}"])
    assert remedy in cli.error("extract", "scans", "-o", "f.npy", "--features", "texture")
    assert remedy in cli.error("train", "scans", "-o", "m.fgm")


@pytest.mark.parametrize("chunked", [False, True])
def test_a_data_array_works_as_its_values(rng, chunked):
    def wrapped(values):
        return xr.DataArray(da.from_array(values) if chunked else values)

    stack, labels = draw(rng, "f4", (3, *SHAPE)) + 900, np.indices(SHAPE)[1] // 16
    for call in (
        lambda wrap: TEXTURE.transform(wrap(stack)),
        lambda wrap: TEXTURE.transform([wrap(stack[0])], wrap(labels)),
        lambda wrap: TEXTURE.transform(wrap(stack), wrap(stack > 500)),
        lambda wrap: TEXTURE.transform([wrap(stack[:1])]),
        lambda wrap: fg.GaborTexture(BANK, channel_axis=0).fit_transform(wrap(stack[None])),
        lambda wrap: TEXTURE.regions(wrap(stack[0]), wrap(labels))[1],
        lambda wrap: TEXTURE.regions(wrap(stack), wrap(np.stack([labels] * 3)))[1],
        lambda wrap: fg.LocalGaborPatterns().transform(wrap(stack)),
        lambda wrap: fg.GaborWaveletFeatures().fit_transform(wrap(stack)),
        lambda wrap: fg.LocalGaborRecognizer().describe(wrap(stack)).pixels,
        lambda wrap: fg.gabor_filter(wrap(stack), BANK),
        lambda wrap: fg.gabor_energy(wrap(stack), BANK),
        lambda wrap: fg.local_binary_pattern(wrap(stack), 8, 1),
        lambda wrap: fg.to_gray(wrap(stack)),
    ):
        np.testing.assert_allclose(np.asarray(call(wrapped)), call(np.asarray), rtol=1e-4)


@pytest.mark.parametrize(
    "extractor", [TEXTURE, fg.LocalBinaryPatterns(), fg.LocalGaborPatterns()], ids=type
)
def test_a_column_of_paths_and_a_lone_channel_first(extractor, rng, tmp_path):
    stack = draw(rng, "u1", (2, *SHAPE))
    table = pd.DataFrame({"path": [str(save(tmp_path / f"{n}.png", stack[n])) for n in (0, 1)]})
    for images in table, table.to_numpy(), stack[:, None], list(stack[:, None]):
        np.testing.assert_array_equal(extractor.transform(images), extractor.transform(stack))
    with pytest.raises(InputError, match="not a table"):
        extractor.transform(table.assign(label=1))


def test_the_sample_files(data):
    folder = data / "scientific"
    gray = np.asarray(Image.open(data / "awkward/truth.png").convert("L")).astype(int)
    disc = read_array(folder / "disc-rgb.png")[..., 0] > 0
    for name, values in {
        "twelve-bits.tif": 16 * gray,
        "twelve-bits.jp2": 16 * gray,
        "signed-ct.tif": 8 * gray - 1000,
        "no-data.tif": np.ma.array(gray, mask=disc),
        "imagej-blue.tif": gray,
        "preview-first.tif": gray,
    }.items():
        found = TEXTURE.transform([folder / name])
        np.testing.assert_allclose(found, TEXTURE.transform([values]), rtol=1e-5)
    expected = np.dstack([16 * gray, 8 * gray, 4 * gray])
    np.testing.assert_array_equal(read_array(folder / "channels.ome.tif"), expected)
    assert BANDED.fit([folder / "infrared-as-alpha.tif"]).n_bands_ == 4
    assert len(TEXTURE.regions(gray, folder / "disc-rgb.png")[0]) == 1
    for call, cause in (
        (lambda: TEXTURE.transform([folder / "infrared-as-alpha.tif"]), "channel_axis"),
        (lambda: TEXTURE.regions(gray, folder / "disc-soft.png"), "soft edges"),
        (lambda: TEXTURE.transform([gray], folder / "disc-viridis.png"), "false colour"),
    ):
        with pytest.raises(ImageError, match=cause):
            call()
    found, exact = (
        fg.GaborTexture(stride=stride).transform([folder / "bars-patch.png"]).reshape(-1, 2)
        for stride in ("auto", 1)
    )
    assert np.all(np.abs(found - exact) <= 0.005 * exact[:, :1])
