"""Recognises files that hold images but are not read here, and says what to do with them."""

import re
import zlib
from contextlib import suppress

#: Enough of a file's start to tell its format.
HEAD_BYTES = 512

_AS_ARRAY = "read it with a library for it, and pass the array"
# For each format: a pattern for a file's start, its name, and the remedy.
_OTHERS = (
    (rb".{128}DICM", "DICOM", "pass pydicom.dcmread(path).pixel_array"),
    (
        rb".{344}n[+i]1\0|.{4}n[+i]2\0",
        "NIfTI",
        "pass nibabel.load(path).get_fdata().T, which has the slices first",
    ),
    (rb"NRRD\d", "NRRD", "pass nrrd.read(path, index_order='C')[0]"),
    (
        rb"\xffO\xffQ|.{4}jP  ",
        "JPEG 2000 that is damaged or has over four bands",
        "pass what imagecodecs.imread gives",
    ),
    (rb"%!PS|\xc5\xd0\xd3\xc6", "PostScript", "export it as PNG"),
    (rb"%PDF", "PDF", "export it as PNG"),
    (rb"\x1c[\x01-\x09]", "IPTC", "export it as PNG"),
    (rb"(<\?xml.*)?<svg", "SVG", "export it as PNG"),
    (rb"\xff\x0a|.{4}JXL ", "JPEG XL", "convert it to PNG"),
    (rb".{4}ftypcrx |FUJIFILMCCD", "a camera's raw format", "develop it to TIFF"),
    (rb"SIMPLE  =", "FITS", _AS_ARRAY),
    (rb"\x89HDF", "HDF5", _AS_ARRAY),
    (rb"\x93NUMPY", "a NumPy array", "pass what np.load gives"),
)


def is_dicom(head: bytes) -> bool:
    """DICOM may start with anything, and often starts as a TIFF does."""
    return head[128:132] == b"DICM"


def other_format(head: bytes) -> str | None:
    """The name of the format that starts with `head`, and the remedy."""
    if head.startswith(b"\x1f\x8b"):  # NIfTI is usually gzipped.
        with suppress(zlib.error):
            head = zlib.decompressobj(wbits=31).decompress(head, HEAD_BYTES)
    for signature, name, remedy in _OTHERS:
        if re.match(signature, head, re.DOTALL):
            return f"{name}: {remedy}"
    return None


def refusal(head: bytes) -> str:
    """Why a file that starts with `head` is not read."""
    if other := other_format(head):
        return f"not an image that can be read, but {other}"
    return "not an image in a known format"
