"""Opens the formats that Pillow reads for us, and gives the samples of its pictures."""

import math
import re
import struct
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from .._runtime.arrays import Array
from .._runtime.errors import ImageError, MissingExtraError, needs_extra
from .orientation import Transposition, transposition_of
from .other_formats import refusal
from .pixels import opacity_of
from .samples import Samples
from .sources import check_file_size

# Each format's plug-in in Pillow. None of these starts another program or opens a file of another
# format within it, as EPS and IPTC do. TGA comes last because it has no signature.
_PLUG_INS = {
    "PNG": "Png",
    "PPM": "Ppm",
    "BMP": "Bmp",
    "GIF": "Gif",
    "WEBP": "WebP",
    "AVIF": "Avif",
    "JPEG2000": "Jpeg2K",
    "DIB": "Bmp",
    "ICO": "Ico",
    "CUR": "Cur",
    "ICNS": "Icns",
    "PCX": "Pcx",
    "DCX": "Dcx",
    "PSD": "Psd",
    "QOI": "Qoi",
    "SGI": "Sgi",
    "SUN": "Sun",
    "DDS": "Dds",
    "BLP": "Blp",
    "MSP": "Msp",
    "XBM": "Xbm",
    "XPM": "Xpm",
    "IM": "Im",
    "SPIDER": "Spider",
    "TGA": "Tga",
}
_HEIC = re.compile(rb".{4}ftyp(.{4})*?(hei[cxms]|hev[cxms])", re.DOTALL)

_MODELS = {"P": "palette", "PA": "palette", "RGB": "rgb", "RGBA": "rgb", "CMYK": "cmyk"}
_BITS_PER_SAMPLE = 258


def open_picture(file: BinaryIO, head: bytes) -> Image.Image:
    """Read the header of a file that starts with `head`. `Image.open` would warn of large ones."""
    picture = _identified(file, head)
    check_file_size(picture.height, picture.width)
    return picture


def is_jpeg(reader: Any) -> bool:
    """Whether `reader` is a `Jpeg` from `open_picture`."""
    return getattr(reader, "format", None) == "JPEG"


def _identified(file: BinaryIO, head: bytes) -> Image.Image:
    """A decoder is imported only when it is tried, since that takes longer than decoding."""
    if head.startswith(b"\xff\xd8\xff"):
        from .jpeg import Jpeg

        return Jpeg(file.read())
    if head[4:8] == b"ftyp" and _HEIC.match(head[: int.from_bytes(head[:4])]):
        try:
            with needs_extra("heic", "Reading HEIC"):
                from pillow_heif import HeifImageFile
        except MissingExtraError as error:
            raise ImageError(str(error)) from error
        return HeifImageFile(file)  # type: ignore[no-untyped-call]
    for name, plug_in in _PLUG_INS.items():
        if name not in Image.OPEN:
            import_module(f"PIL.{plug_in}ImagePlugin")
        factory, accepts = Image.OPEN.get(name, (None, None))
        # These are how a plug-in says that the file is not its own after all.
        with suppress(SyntaxError, IndexError, TypeError, struct.error):
            if factory and (accepts is None or accepts(head[:16]) is True):
                file.seek(0)
                return factory(file, "")
    raise ImageError(refusal(head))


def decode_picture(picture: Any, file: BinaryIO) -> Image.Image | Samples:
    """The upright pixels of a picture from `open_picture`, at the depth that its file has."""
    if is_jpeg(picture):
        return transposition_of(picture).picture(picture.decoded(luminance=False, reduction=1))
    # Pillow's plan for decoding says how the file packs its samples. Loading discards the plan.
    codec, _, start, packing = picture.tile[0] if picture.tile else ("", None, 0, "")
    if picture.format == "PPM" and codec in ("ppm", "ppm_plain") and picture.mode != "1":
        file.seek(start)
        return _netpbm(picture, file.read(), int(packing[1]), plain=codec == "ppm_plain")
    picture.load()  # A PNG's EXIF may follow its pixels.
    transposition = transposition_of(picture)
    if picture.format == "PNG" and packing in ("RGB;16B", "RGBA;16B", "LA;16B"):
        return _png_of_16_bits(file, packing.partition(";")[0], transposition)
    upright = transposition.picture(picture)
    if packing in ("L;2", "L;4"):  # Pillow stretches these to 8 bits, but not their colour key.
        steps = 2 ** int(packing[2]) - 1
        return _keyed(Samples(_values(upright) // (255 // steps), "gray", steps), picture)
    return narrowed(upright, picture)


def _png_of_16_bits(file: BinaryIO, mode: str, transposition: Transposition) -> Samples:
    """A PNG in `mode` RGB, RGBA or LA, of which Pillow would drop the low bytes."""
    from imagecodecs import png_decode

    file.seek(0)
    values = transposition.array(png_decode(file.read()))
    opacity = None
    # The decoder also turns a colour key into a last channel, which the file does not store.
    if values.shape[2] in (2, 4):
        opacity = opacity_of(values[..., -1], 65535)
    return Samples(values[..., : len(mode)], _MODELS.get(mode, "gray"), 65535, opacity)


def stored_samples(picture: Any, file: BinaryIO) -> Samples:
    """The `Samples` of a picture from `open_picture`, with the very values that its file has."""
    if picture.format == "JPEG2000":
        return _jpeg2000(picture, file)
    samples = as_samples(decode_picture(picture, file))
    return replace(samples, is_jpeg=True) if is_jpeg(picture) else samples


def _jpeg2000(picture: Image.Image, file: BinaryIO) -> Samples:
    """Pillow shifts these samples to fill their type, and cuts colour to 8 bits."""
    from imagecodecs import jpeg2k_decode

    file.seek(0)
    values = np.atleast_3d(jpeg2k_decode(file.read(), planar=False))
    if picture.mode == "CMYK":
        model = "cmyk"
    elif values.shape[2] > 2:
        model = "rgb"
    else:
        model = "gray"
    opacity = None
    if picture.mode in ("LA", "RGBA"):
        opacity = opacity_of(values[..., -1], values[..., -1].max() or 1)
    return Samples(values, model, None, opacity, is_scientific=True)


def narrowed(upright: Image.Image, original: Image.Image) -> Image.Image | Samples:
    """Restore 16 bits where Pillow widened them to mode I. Only `original` knows the depth."""
    if upright.mode == "I" and original.format == "PPM":
        return Samples(_values(upright).astype(np.uint16), "gray", 65535)
    if upright.mode == "I" and getattr(original, "tag_v2", {}).get(_BITS_PER_SAMPLE) == (16,):
        return Samples(_values(upright).astype(np.int16), "gray", 65535)
    return upright


def _netpbm(picture: Image.Image, data: bytes, steps: int, plain: bool) -> Samples:
    """The samples of a file with any maximum, which Pillow would rescale and round in Python."""
    shape = picture.height, picture.width, len(picture.getbands())
    count = math.prod(shape)
    stored_as = ">u2" if steps > 255 else "u1"
    dtype = np.dtype(stored_as)
    values: Array
    if plain:  # The samples are decimal text, with comments.
        values = np.fromstring(re.sub(rb"#[^\r\n]*", b"", data), np.int64, sep=" ")[:count]
    else:
        values = np.frombuffer(data, dtype, min(count, len(data) // dtype.itemsize))
    if len(values) < count:
        raise OSError("the file is cut off in mid-picture")
    stored = values.clip(0, steps).astype(dtype.newbyteorder("=")).reshape(shape)
    return Samples(stored, _MODELS.get(picture.mode, "gray"), steps)


def _values(picture: Image.Image) -> Array:
    return np.atleast_3d(np.array(picture))


def _keyed(samples: Samples, picture: Image.Image) -> Samples:
    """`samples`, with the picture's transparent colour applied if it names one."""
    key = picture.info.get("transparency")
    if key is None:
        return samples
    if picture.mode == "1":
        key = bool(key)
    shown = (samples.values != key).any(axis=2)
    return replace(samples, opacity=opacity_of(shown, 1))


def as_samples(decoded: Image.Image | Samples) -> Samples:
    """The `Samples` of either kind of decoded page."""
    return decoded if isinstance(decoded, Samples) else samples_of(decoded)


def samples_of(picture: Image.Image) -> Samples:
    """The `Samples` of a loaded Pillow picture."""
    if picture.mode not in (*_MODELS, "1", "L", "LA", "F") and not picture.mode.startswith("I"):
        picture = picture.convert({"La": "LA", "RGBa": "RGBA"}.get(picture.mode, "RGB"))
    values = _values(picture)
    model = _MODELS.get(picture.mode, "gray")
    if picture.mode == "1":  # Pillow's true is 255.
        values = values.view(np.uint8) != 0
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    steps = {"bool": 1, "uint8": 255, "uint16": 65535}.get(values.dtype.name)
    if model == "palette":
        palette = np.zeros((256, 3), np.uint8)
        entries = np.reshape(picture.getpalette() or [], (-1, 3))
        palette[: len(entries)] = entries
        opacity = None
        if picture.has_transparency_data:
            alpha = picture.convert("RGBA").getchannel("A")
            opacity = opacity_of(np.asarray(alpha), 255)
        return Samples(values, model, steps, opacity, palette=palette)
    if picture.mode.endswith("A"):
        return Samples(values, model, steps, opacity_of(values[..., -1], 255))
    return _keyed(Samples(values, model, steps), picture)
