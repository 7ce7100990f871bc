"""Decodes image files to grey, as a viewer shows them."""

import bz2
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from .._runtime.arrays import Array
from .._runtime.errors import ImageError
from .._runtime.files import PathLike
from .pixels import to_gray

MAX_FILE_PIXELS = 170_000_000
_SMALL_FILE = 2**20

# Pillow knows these, but they are documents, videos or data, and EPS would run Ghostscript.
_NOT_PICTURES = frozenset({"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"})
_BITS_PER_SAMPLE, _PHOTOMETRIC, _SAMPLE_FORMAT = 258, 262, 339


@contextmanager
def open_picture(path: PathLike) -> Iterator[Image.Image]:
    """Open a file by its content. Whatever goes wrong in the block is an error that names it."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise ImageError("not a regular file")
        # Every system call lets go of the GIL, so a small file is read in one.
        small = status.st_size < _SMALL_FILE
        with open(path, "rb", buffering=0 if small else -1) as file:
            source: Any = file
            if os.fspath(path).lower().endswith(".bz2"):
                source = io.BytesIO(bz2.BZ2File(file).read(2 * MAX_FILE_PIXELS))
            elif small:
                source = io.BytesIO(file.read())
            with Image.open(source) as picture:
                if picture.format in _NOT_PICTURES:
                    raise UnidentifiedImageError
                if picture.width * picture.height > MAX_FILE_PIXELS:
                    raise Image.DecompressionBombError
                yield picture
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise many types on damaged data.
        raise ImageError(_cause(error), Path(path)) from error


def _cause(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return "not an image in a known format"
    if isinstance(error, Image.DecompressionBombError):
        return f"more than the limit of {MAX_FILE_PIXELS:,} pixels in a file"
    if isinstance(error, ImageError):
        return str(error)
    return getattr(error, "strerror", None) or f"damaged image ({error})"


def read_image(path: PathLike) -> Array:
    """Read an image file as an upright, grey float32 array (H, W).

    Integer files are scaled to 0..255 without rounding, and float files keep their values.
    Transparency lies on white, and a file of several pages gives its first. A name that ends
    in ``.bz2`` is decompressed first.
    """
    with open_picture(path) as picture:
        return np.array(gray_picture(picture))


def gray_picture(picture: Image.Image) -> Image.Image:
    """A Pillow image as `read_image` would see it, in mode F. The original is not changed."""
    key = _colour_key(picture)
    tags = getattr(picture, "tag_v2", {})
    picture.load()
    if picture.getexif().get(Image.ExifTags.Base.Orientation, 1) != 1:
        picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith("I"):
        return Image.fromarray(_wide_integers(np.asarray(picture), key, picture.mode, tags))
    if key is not None:
        keyed = (np.atleast_3d(np.asarray(picture)) == key).all(axis=2)
        gray = to_gray(np.asarray(picture.convert("RGB")))
        return Image.fromarray(np.where(keyed, np.float32(255), gray))
    if picture.has_transparency_data:
        return Image.fromarray(to_gray(np.asarray(picture.convert("RGBA"))))
    return (picture if picture.mode in ("L", "F", "RGB") else picture.convert("RGB")).convert("F")


def _colour_key(picture: Image.Image) -> Any:
    """A PNG's one transparent colour, which Pillow leaves at the file's depth, as a pixel."""
    key = picture.info.get("transparency")
    if key is None or picture.mode not in ("L", "RGB", "I", "I;16"):
        return None
    tiles = getattr(picture, "tile", None)
    packing = str(tiles[0][3]) if tiles else ""
    if packing == "RGB;16B":
        return np.array(key) >> 8
    return np.array(key) * {"L;2": 85, "L;4": 17}.get(packing, 1)


def _wide_integers(values: Array, key: Any, mode: str, tags: Any) -> Array:
    """Scale integers of more than 8 bits to 0..255. Only TIFF has other depths than 16."""
    bits = tags.get(_BITS_PER_SAMPLE, (16,))[0]
    if tags.get(_SAMPLE_FORMAT, (1,))[0] == 2:
        values = values.astype(np.float64) + 2 ** (bits - 1)
    elif bits == 32:
        values = values.view(np.uint32)
    gray = (values / ((2**bits - 1) / 255)).astype(np.float32)
    if key is not None:
        gray[values == key] = 255
    # Pillow inverts white-is-zero TIFFs of 8 bits, but not these.
    return 255 - gray if tags.get(_PHOTOMETRIC) == 0 and mode != "I" else gray
