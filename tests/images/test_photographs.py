"""Files from cameras and phones, and the forms in which an image may be handed over."""

import io
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageOps
from skimage import data as pictures

import fastgabor as fg
from fastgabor import Face, ImageError, InputError, read_array, read_image, to_gray

pytestmark = pytest.mark.filterwarnings("error")

LUMA = np.array([0.299, 0.587, 0.114])
PHOTOGRAPH = Image.fromarray(pictures.astronaut()[20:230, 130:320])
BANK = fg.GaborBank(1, 2)


def encoded(picture, kind="JPEG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def exif(*entries):
    table = b"".join(struct.pack("<HHII", *entry) for entry in entries)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + table + bytes(4)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    "odd",
    [
        (0x010F, 2, 900, 70000),  # Text that lies beyond the end.
        (0x0100, 99, 1, 0),  # An unknown type.
        (0x011A, 8, 2, 7),  # A resolution of two signed numbers.
        (0x8825, 4, 1, 3),  # A GPS directory in the wrong place.
    ],
)
def test_an_odd_exif_tag_is_not_damage(odd, kind):
    data = encoded(PHOTOGRAPH, kind, exif=exif(*sorted([odd, (0x0112, 3, 1, 6)])))
    plain = read_image(encoded(PHOTOGRAPH, kind))
    np.testing.assert_array_equal(read_image(data), np.rot90(plain, -1))
    for nonsense in b"Exif\0\0junk", exif((0x0112, 3, 1, 0)), exif((0x0112, 3, 1, 6))[:19]:
        np.testing.assert_array_equal(read_image(encoded(PHOTOGRAPH, kind, exif=nonsense)), plain)


KINDS = [
    {},
    {"progressive": True},
    {"restart_marker_blocks": 3},
    {"optimize": True, "subsampling": 0},
]


@pytest.mark.parametrize("options", KINDS, ids=str)
def test_a_trailer_is_not_damage(options, rng):
    data = encoded(PHOTOGRAPH, **options)
    for end in b"", b"\xff\xd9":
        for trailer in b"", bytes(999), data, *(b"vendor" + rng.bytes(3000) for _ in range(8)):
            np.testing.assert_array_equal(read_image(data[:-2] + end + trailer), read_image(data))


@pytest.mark.parametrize("options", KINDS, ids=str)
def test_a_file_cut_in_mid_picture_is_damaged(options, rng):
    data = encoded(PHOTOGRAPH, **options)
    boundaries = [data.rfind(marker) for marker in (b"\xff\xda", b"\xff\xd3") if marker in data]
    for length in *rng.integers(700, len(data) - 30, 12), *boundaries:
        endings = [b"", bytes(len(data) - length)] + [b"\xff\xd9"] * (not options)
        for ending in endings:
            with pytest.raises(ImageError, match="damaged JPEG"):
                read_image(data[:length] + ending)


def test_a_grey_corner_is_not_damage():
    assert np.all(read_image(encoded(Image.new("RGB", (50, 40), (128,) * 3), optimize=True)) == 128)


def test_heic_through_its_extra(monkeypatch):
    heif, file = pytest.importorskip("pillow_heif"), io.BytesIO()
    small = PHOTOGRAPH.crop((0, 0, 96, 64))
    heif.from_pillow(small).save(file, quality=95, exif=exif((0x0112, 3, 1, 6)))
    assert np.abs(read_image(file) - np.rot90(np.asarray(small) @ LUMA, -1)).mean() < 2
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ImageError, match=r"HEIC needs the 'heic' extra.*pip install"):
        read_image(file)


def test_no_file_starts_a_program(monkeypatch):
    started = []
    monkeypatch.setattr(subprocess, "Popen", lambda *call, **_: started.append(call))
    eps = b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n%%EndComments\nshowpage\n%%EOF\n"
    fields = (3, 60, b"\1\0"), (3, 20, b"\0\x09"), (3, 30, b"\0\x09"), (3, 120, b"\5"), (8, 10, eps)
    iptc = b"".join(struct.pack(">BBBH", 28, *tag, len(body)) + body for *tag, body in fields)
    for data, name in (eps, "PostScript"), (iptc, "IPTC"):
        for source in data, Image.open(io.BytesIO(data)):
            with pytest.raises(ImageError, match=f"{name}: export"):
                read_image(source)
    assert not started


def test_other_formats_are_named():
    with pytest.raises(ImageError, match="DICOM: pass pydicom"):
        read_image(bytes(128) + b"DICM" + bytes(99))


def test_no_warning_within_the_limit():
    header = struct.pack(">4sIIBBBBB", b"IHDR", 12000, 9000, 1, 0, 0, 0, 0)
    chunks = header, b"IDAT" + zlib.compress(bytes(9000 * 1501), 1), b"IEND"
    data = b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
    assert read_array(data).shape == (9000, 12000)


@pytest.mark.parametrize("bands", [1, 2, 3, 4])
def test_sixteen_bit_png_keeps_its_low_bits(bands, rng):
    values = rng.integers(0, 1024, (9, 7, bands), np.uint16)
    values[..., 3 if bands > 2 else 1 :] = 65535
    data = imagecodecs.png_encode(values.squeeze())
    np.testing.assert_array_equal(read_array(data), values.squeeze())
    gray = values[..., :3] @ LUMA if bands > 2 else values[..., 0]
    np.testing.assert_allclose(read_image(data), gray / 257, rtol=1e-5)


@pytest.mark.parametrize("top", [15, 255, 1023, 65535])
@pytest.mark.parametrize("magic", [2, 3, 5, 6])
def test_netpbm_keeps_its_values(magic, top, rng):
    values = rng.integers(0, top + 1, (9, 7, 3) if magic % 3 == 0 else (9, 7))
    body = values.astype(">u2" if top > 255 else "u1").tobytes()
    if magic < 4:
        body = " \n".join(map(str, values.ravel())).encode()
    data = f"P{magic}\n# a comment\n7 9\n{top}\n".encode() + body
    np.testing.assert_array_equal(read_array(data), values)
    gray = values @ LUMA if magic % 3 == 0 else values
    np.testing.assert_allclose(read_image(data), gray * 255 / top, rtol=1e-5)


class Stream(io.RawIOBase):
    """As a pipe or a download: it cannot seek, and gives a little at a time."""

    def __init__(self, data):
        self._file = io.BytesIO(data)

    def read(self, size):
        return self._file.read(min(size, 1000))


def forms(path):
    data = path.read_bytes()
    at_its_end = io.BytesIO()
    at_its_end.write(data)
    with path.open("rb") as file, Image.open(path) as picture:
        yield from (str(path), data, bytearray(data), memoryview(data), at_its_end, Stream(data))
        yield from (file, picture, Image.open(io.BytesIO(data)))
    yield picture  # Closed by now, but never loaded.


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.jpg", "RGB"),
        ("a.png", "P"),
        ("a.png", "I;16"),
        ("a.png", "RGBA"),
        ("a.tif", "CMYK"),
        ("a.pgm", "L"),
    ],
)
def test_one_image_one_answer(name, mode, tmp_path):
    path = tmp_path / name
    picture = PHOTOGRAPH.convert("L" if mode == "I;16" else mode).convert(mode)
    picture.save(path, exif=exif((0x0112, 3, 1, 8)))
    texture, model = fg.GaborTexture(BANK), fg.LocalGaborRecognizer()
    ramp = np.indices(read_image(path).shape).sum(axis=0) ** 2
    uses = [
        read_image,
        read_array,
        to_gray,
        fg.lbp,
        lambda image: fg.local_binary_pattern(image, 8, 1),
        lambda image: fg.gabor_filter([image], BANK),
        lambda image: fg.align_face(image, ((50, 80), (150, 82))),
        lambda image: texture.transform([image]),
        lambda image: model.describe([image]).pixels,
    ]
    if mode in ("L", "I;16") and name != "a.jpg":
        uses += [
            lambda image: texture.transform([ramp], image),
            lambda image: texture.transform([ramp], [image]),
        ]
    for use in uses:
        expected = use(path)
        for form in forms(path):
            np.testing.assert_array_equal(use(form), expected)
    with Image.open(path) as loaded:
        loaded.load()
        np.testing.assert_array_equal(read_image(loaded), read_image(path))


@pytest.mark.parametrize("kind", ["JPEG", "TIFF", "BMP", "WEBP", "GIF"])
def test_one_lazy_picture_on_many_threads(kind):
    data = encoded(PHOTOGRAPH.resize((700, 700)), kind)
    for shared in Image.open(io.BytesIO(data)), io.BytesIO(data):
        with ThreadPoolExecutor(4) as pool:
            for gray in pool.map(read_image, [shared] * 8):
                np.testing.assert_array_equal(gray, read_image(data))


def test_what_is_no_image_is_named_with_its_place():
    image, texture = np.zeros((9, 9)), fg.GaborTexture(BANK)
    for call in texture.transform, fg.gabor_filter, fg.LocalGaborRecognizer().describe, to_gray:
        with pytest.raises(ImageError, match=r"image 1: .*None.*imread"):
            call([image, None])
    for call in fg.gabor_filter, fg.lbp, to_gray, fg.find_faces:
        with pytest.raises(InputError, match=r"None.*imread"):
            call(None)
    with pytest.raises(ImageError, match="open it with 'rb'"):
        read_image(io.StringIO("P2 1 1 1 1"))
    for one in b"P2 1 1 1 1", io.BytesIO(b"P2 1 1 1 1"):
        with pytest.raises(InputError, match=r"pass \[image\]"):
            texture.transform(one)


@pytest.mark.parametrize(
    "shape", [(50, 40, 1), (128, 128, 13), (32, 32, 2), (256, 256, 31), (2, 64, 64, 13)]
)
def test_channels_or_slivers_are_refused(shape):
    array, texture = np.zeros(shape, np.uint8), fg.GaborTexture(BANK)
    for call in texture.transform, fg.LocalGaborRecognizer().describe, fg.gabor_filter, fg.lbp:
        with pytest.raises(InputError, match=r"channel|bands"):
            call(array)
    if len(shape) == 3:  # The remedies.
        assert len(texture.transform(list(array))) == shape[0]
        assert fg.lbp(array[..., None, :, :]).size == array.size


@pytest.mark.parametrize("shape", [(500, 8, 8), (200, 36, 18), (130, 128, 64), (5, 50, 40, 1)])
def test_ordinary_stacks_are_not(shape):
    assert len(fg.GaborTexture(BANK).transform(np.zeros(shape, np.uint8))) == shape[0]


def test_a_fourth_byte_of_zeros_is_padding():
    colour = np.asarray(PHOTOGRAPH)
    frame = np.dstack([colour, np.zeros(colour.shape[:2], np.uint8)])
    for padded in frame, Image.fromarray(frame), encoded(Image.fromarray(frame), "PNG"):
        np.testing.assert_array_equal(to_gray(padded), to_gray(colour))
    half = frame.copy()
    half[0, 0, 3] = 255
    assert [np.mean(gray == 255) > 0.99 for gray in to_gray([frame, half])] == [False, True]


def test_a_mask_is_never_dropped(rng):
    image = np.ma.masked_greater(rng.random((20, 20)), 0.9)
    stack, patterns = np.ma.stack([image] * 2), fg.LocalGaborPatterns()
    calls = fg.gabor_filter, fg.lbp, patterns.transform, fg.LocalGaborRecognizer().describe
    for call in calls:
        for images in [image], stack:
            with pytest.raises(InputError, match="masked"):
                call(images)
    np.testing.assert_array_equal(to_gray(np.ma.dstack([image] * 3)).mask, image.mask)
    np.testing.assert_array_equal(fg.lbp(np.ma.array(image.data)), fg.lbp(image.data))


@pytest.mark.parametrize("orientation", [1, 6, 7])
@pytest.mark.parametrize("zoom", [1.3, 7.1, 14.3])
def test_a_reduced_decoding_scores_as_the_full_one(zoom, orientation):
    large = PHOTOGRAPH.resize((int(190 * zoom), int(210 * zoom)), Image.Resampling.BICUBIC)
    large.getexif()[0x0112] = {6: 8}.get(orientation, orientation)
    data = encoded(
        ImageOps.exif_transpose(large), exif=exif((0x0112, 3, 1, orientation)), quality=92
    )
    eyes, model = np.array([[73, 81], [117, 83]]) * zoom, fg.LocalGaborRecognizer()
    full = read_image(data)
    assert model.compare([data], [full]) >= 0.99
    assert model.compare([Face(data, eyes)], [Face(full, eyes)]) >= 0.99


def test_the_awkward_files(data):
    folder = data / "awkward"
    truth = read_image(folder / "truth.png")
    for path in *folder.glob("*.tif"), *folder.glob("*.jpg"):
        likeness = np.corrcoef(read_image(path).ravel(), truth.ravel())[0, 1]
        assert likeness > (0.99 if path.suffix == ".jpg" else 0.9999), path.name
    bands = read_array(folder / "five-bands.tif")
    np.testing.assert_allclose(bands, truth[..., None] / np.arange(1, 6), atol=1.5)
    np.testing.assert_allclose(read_image(folder / "int32-small-values.tif"), truth, atol=1)
