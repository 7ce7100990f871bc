import bz2

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from fastgabor import Face, ImageError, InputError, align_face, find_faces, read_image, to_gray
from fastgabor.faces.illumination import gamma, tan_triggs
from fastgabor.faces.preparation import Preparation
from fastgabor.images.collection import load_gray
from fastgabor.images.pictures import _PLUG_INS
from fastgabor.images.read_image import Reading
from fastgabor.images.resizing import resize

from helpers import NOT_FOUND, save

LUMA = np.array([0.299, 0.587, 0.114])
EYES = ((70, 116), (122, 114.5))


@pytest.mark.parametrize("suffix", ["png", "pgm", "tif"])
def test_sixteen_bits_scale_without_rounding(suffix, tmp_path, rng):
    pixels = rng.integers(0, 65536, (9, 7), np.uint16)
    np.testing.assert_allclose(
        read_image(save(tmp_path / f"a.{suffix}", pixels)), pixels / 257, rtol=1e-6
    )


def test_floats_colour_and_alpha(tmp_path, rng):
    floats, rgba = (
        rng.normal(size=(9, 7)).astype(np.float32),
        rng.integers(0, 256, (9, 7, 4), np.uint8),
    )
    np.testing.assert_array_equal(read_image(save(tmp_path / "f.tif", floats)), floats)
    luma, opacity = rgba[..., :3] @ LUMA, rgba[..., 3] / 255
    np.testing.assert_allclose(read_image(save(tmp_path / "c.bmp", rgba[..., :3])), luma, rtol=1e-6)
    on_white = luma * opacity + 255 * (1 - opacity)
    np.testing.assert_allclose(read_image(save(tmp_path / "a.png", rgba)), on_white, rtol=1e-5)
    np.testing.assert_allclose(to_gray(rgba / 255), on_white / 255, rtol=1e-5)
    np.testing.assert_array_equal(to_gray(rgba[..., 2::-1], "bgr"), read_image(tmp_path / "c.bmp"))


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
def test_exif_orientation(suffix, tmp_path, rng):
    pixels, exif = rng.integers(0, 256, (9, 7), np.uint8), Image.Exif()
    exif[0x0112] = 6
    path = save(tmp_path / f"a.{suffix}", pixels, exif=exif, lossless=True)
    np.testing.assert_array_equal(read_image(path), np.rot90(pixels, -1))


def test_content_decides_and_bz2_unpacks(tmp_path, rng):
    pixels = rng.integers(0, 256, (9, 7), np.uint8)
    path = save(tmp_path / "really_a_tiff.jpg", pixels, format="TIFF", compression="tiff_lzw")
    (tmp_path / "a.tif.bz2").write_bytes(bz2.compress(path.read_bytes()))
    assert np.all(read_image(path) == pixels) and np.all(
        read_image(tmp_path / "a.tif.bz2") == pixels
    )


@pytest.mark.parametrize("suffix", ["png", "pgm", "jpg", "bmp"])
def test_a_truncated_file_is_named(suffix, tmp_path, rng):
    path = save(tmp_path / f"cut.{suffix}", rng.integers(0, 256, (90, 70), np.uint8))
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(ImageError, match=f"cut.{suffix}: damaged"):
        read_image(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not an image"),
        (b"P5 99999 99999 255 ", "limit"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
        (None, NOT_FOUND),
    ],
)
def test_unusable_files_are_named(content, cause, tmp_path):
    if content is not None:
        (tmp_path / "x.pgm").write_bytes(content)
    with pytest.raises(ImageError, match=f"x.pgm: .*{cause}"):
        read_image(tmp_path / "x.pgm")


def test_png_suite_matches_libpng(data):
    cv2 = pytest.importorskip("cv2")
    for path in sorted((data / "formats/pngsuite").glob("*.png")):
        raw = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        scaled = np.atleast_3d(raw / np.iinfo(raw.dtype).max)
        gray = scaled[..., 2::-1] @ LUMA if raw.ndim == 3 else scaled[..., 0]
        opacity = scaled[..., 3] if scaled.shape[2] == 4 else 1
        # OpenCV passes over a grey file's transparent shade, which here is the background.
        if path.name in ("tbbn0g04.png", "tbwn0g16.png"):
            opacity = raw != raw[0, 0]
        expected = 255 * (gray * opacity + 1 - opacity)
        np.testing.assert_allclose(read_image(path), expected, atol=2, err_msg=path.name)


def test_photographs_in_every_orientation_and_format(data):
    for kind in "Landscape", "Portrait":
        upright, *others = (
            read_image(data / f"formats/exif-orientation/{kind}_{n}.jpg")
            for n in (1, 0, *range(2, 9))
        )
        assert max(np.abs(other - upright).mean() for other in others) < 4
    files = {path.name: read_image(path) for path in (data / "formats/pillow").glob("*.*")}
    for name, gray in files.items():
        assert 0 <= gray.min() <= gray.max() <= 255
        if name.startswith("hopper"):
            assert np.corrcoef(gray.ravel(), files["hopper.png"].ravel())[0, 1] > (
                0.5 if "1bit" in name else 0.98
            )
    assert files["multipage.tiff"].shape == (10, 10)  # Its first page, which is plain green.
    assert np.abs(files["pil_sample_cmyk.jpg"] - files["pil_sample_rgb.jpg"]).mean() < 25


@pytest.mark.parametrize("zoom", [0.5, 1, 1.7, 9])
@pytest.mark.parametrize("size", [(88, 80), (176, 160)])
def test_eyes_land_on_their_points(zoom, size):
    y, x = np.indices((int(200 * zoom), int(180 * zoom)))
    eyes = np.array([[70.3, 80.0], [108.0, 92.6]]) * zoom
    for eye, (wanted_x, wanted_y) in zip(eyes, [(20, 24), (59, 24)], strict=True):
        spot = align_face(
            np.exp(-((x - eye[0]) ** 2 + (y - eye[1]) ** 2) / (4 * zoom) ** 2), eyes, size
        )
        centre = (np.indices(size) * spot).sum(axis=(1, 2)) / spot.sum()
        np.testing.assert_allclose(
            (centre + 0.5) * 88 / size[0] - 0.5, [wanted_y, wanted_x], atol=0.05
        )


@pytest.mark.parametrize("gap", [120, 157, 400])
def test_shrinking_does_not_alias(gap):
    stripes = np.indices((1200, 1200))[1] % 2 * 255
    assert np.abs(align_face(stripes, ((400, 400), (400 + gap, 420))) - 127.5).max() < 8


@pytest.mark.parametrize(
    "eyes", [((5, 5), (5, 5)), ((9, 5), (2, 5)), ((5, 5), (500, 5)), (1, 2), ((np.nan, 1), (3, 1))]
)
def test_impossible_eyes_are_refused(eyes):
    with pytest.raises(InputError, match="eyes"):
        align_face(np.zeros((20, 20)), eyes)


def test_illumination_ignores_the_scale_of_the_pixels(rng):
    image = rng.uniform(0, 255, (30, 30)).astype(np.float32)
    np.testing.assert_allclose(gamma(image), (100 * image / image.mean() + 1) ** 0.2, rtol=1e-6)
    np.testing.assert_allclose(gamma(image - 500), gamma(image - image.min()), rtol=1e-3)
    for correct in gamma, tan_triggs:
        np.testing.assert_allclose(correct(image / 255), correct(image), atol=1e-3)
        assert (
            np.ptp(correct(np.zeros((5, 5), np.float32)))
            == np.ptp(correct(np.ones((5, 5), np.float32)))
            == 0
        )


@pytest.mark.parametrize("sharp", [False, True])
def test_resizing_matches_pillow(variant, sharp, rng):
    kind = Image.Resampling.LANCZOS if sharp else Image.Resampling.BILINEAR
    for case in range(40):
        shape, size = (tuple(rng.integers(1, 90, 2).tolist()) for _ in range(2))
        image = rng.integers(0, 256, shape).astype(["u1", "f4", ">u2", "f8"][case % 4])
        image = image[::-1] if case % 3 else image[:, ::-1]
        box = (0.25, 0.5, shape[1] - 0.25, shape[0]) if case % 5 == 0 else None
        expected = Image.fromarray(image.astype(np.float32)).resize(size[::-1], kind, box)
        np.testing.assert_allclose(resize(image, size, sharp, box), expected, atol=1e-3)
        assert np.all(resize(np.full(shape, 77.7), size, sharp, box) == np.float32(77.7))


def test_any_callable_can_be_the_detector(rng):
    image = rng.random((200, 200))
    np.testing.assert_array_equal(
        Preparation(detector=lambda _: EYES)(image), Preparation()(Face(image, EYES))
    )
    assert find_faces(image, lambda _: None) == []


@pytest.mark.parametrize("mode", ["P", "LA", "CMYK"])
def test_pillow_images_are_read_as_shades(mode, rng):
    picture = Image.fromarray(rng.integers(0, 256, (9, 7, 3), np.uint8)).convert(mode)
    np.testing.assert_allclose(to_gray(picture), picture.convert("L"), atol=0.51)


@pytest.mark.parametrize("name", _PLUG_INS)
def test_each_format_names_the_plug_in_that_opens_it(name):
    """Other tests cannot tell, since they find every plug-in imported already."""
    Image.init()
    if name not in Image.OPEN:
        pytest.skip(f"this Pillow cannot open {name}")
    factory, _ = Image.OPEN[name]
    assert factory.__module__ == f"PIL.{_PLUG_INS[name]}ImagePlugin"


@pytest.mark.parametrize("raw", [False, True])
def test_faces_and_textures_take_the_same_shapes(raw):
    reading = Reading(raw=raw)
    for shape in (5, 6), (5, 6, 1), (5, 6, 3), (5, 6, 4), (1, 5, 6):
        assert load_gray(np.ones(shape, np.uint8), reading).shape == (5, 6)
    for shape in (5,), (5, 6, 2), (2, 5, 6), (1, 5, 6, 3):
        with pytest.raises(ImageError, match=r"an image has shape.*`channel_axis=`"):
            load_gray(np.ones(shape, np.uint8), reading)
    for shape in (0, 6, 3), (1, 5, 0):
        with pytest.raises(ImageError, match="must have 1 to"):
            load_gray(np.ones(shape, np.uint8), reading)


@pytest.mark.parametrize("channels", [1, 3])
def test_avif_is_read(channels):
    """Another library encodes it, and a Pillow without AVIF fails here instead of skipping."""
    ramp = np.add.outer(np.arange(40), 3 * np.arange(60)).astype(np.uint8)
    pixels = np.dstack([ramp] * channels).squeeze()
    file = bytes(imagecodecs.avif_encode(pixels, level=100))
    np.testing.assert_allclose(read_image(file), ramp, atol=2)
