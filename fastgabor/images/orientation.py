"""Finds which way up a picture was stored, and turns it upright."""

import re
import struct
from contextlib import suppress
from typing import Any, NamedTuple

from PIL import Image

from .._runtime.arrays import Array

_TAG = 0x0112
_IN_XMP = re.compile(rb'tiff:Orientation(?:="|>)([1-8])')
# The `struct` codes of EXIF's integer types.
_INTEGERS = {1: "B", 3: "H", 4: "I", 6: "b", 8: "h", 9: "i"}


class Transposition(NamedTuple):
    """What brings stored pixels upright: first the swap of rows and columns, then the flips."""

    swap: bool = False
    flip_rows: bool = False
    flip_columns: bool = False
    #: The Pillow operation that does the swap and the flips.
    method: Image.Transpose | None = None

    def array(self, values: Array) -> Array:
        """An upright view of (H, W, ...)."""
        if self.swap:
            values = values.swapaxes(0, 1)
        if self.flip_rows:
            values = values[::-1]
        if self.flip_columns:
            values = values[:, ::-1]
        return values

    def picture(self, picture: Image.Image) -> Image.Image:
        return picture if self.method is None else picture.transpose(self.method)


UPRIGHT = Transposition()
_TRANSPOSITIONS = {
    2: Transposition(False, False, True, Image.Transpose.FLIP_LEFT_RIGHT),
    3: Transposition(False, True, True, Image.Transpose.ROTATE_180),
    4: Transposition(False, True, False, Image.Transpose.FLIP_TOP_BOTTOM),
    5: Transposition(True, False, False, Image.Transpose.TRANSPOSE),
    6: Transposition(True, False, True, Image.Transpose.ROTATE_270),
    7: Transposition(True, True, True, Image.Transpose.TRANSVERSE),
    8: Transposition(True, True, False, Image.Transpose.ROTATE_90),
}


def transposition_for(orientation: Any) -> Transposition:
    """What a value of the Orientation tag asks for. As in viewers, an invalid value is ignored."""
    return _TRANSPOSITIONS.get(orientation, UPRIGHT)


def transposition_of(picture: Image.Image) -> Transposition:
    """What a picture's EXIF asks for, or else its XMP."""
    exif = picture.info.get("exif")
    with suppress(ValueError, TypeError, KeyError, struct.error):  # Only the EXIF is damaged.
        if not exif:
            # ImageMagick keeps a PNG's EXIF as hexadecimal text, below three lines of heading.
            lines = picture.info.get("Raw profile type exif", "").split("\n")
            exif = bytes.fromhex("".join(lines[3:]))
        orientation = _in_exif(exif) if exif else None
        if orientation is not None:
            return transposition_for(orientation)
    xmp = picture.info.get("xmp") or b""
    if isinstance(xmp, str):
        xmp = xmp.encode()
    found = _IN_XMP.search(xmp)
    return transposition_for(int(found[1])) if found else UPRIGHT


def _in_exif(exif: bytes) -> int | None:
    """Read only the Orientation tag. Pillow reads all, and gives up at the first odd one."""
    while exif.startswith(b"Exif\0\0"):
        exif = exif[6:]
    order = {b"II": "<", b"MM": ">"}[exif[:2]]
    (start,) = struct.unpack_from(f"{order}I", exif, 4)
    (count,) = struct.unpack_from(f"{order}H", exif, start)
    for entry in range(start + 2, start + 2 + 12 * count, 12):
        tag, kind = struct.unpack_from(f"{order}HH", exif, entry)
        if tag == _TAG:
            return int(struct.unpack_from(order + _INTEGERS[kind], exif, entry + 8)[0])
    return None
