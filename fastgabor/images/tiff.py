"""Reads the pages of TIFF files, through tifffile."""

import logging
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import tifffile

from .._runtime.arrays import Array
from .._runtime.errors import ImageError
from .orientation import turn_for
from .pixels import full_scale, opacity_of
from .samples import COLOURS, Samples
from .sources import check_file_size

_MODELS = {
    **dict.fromkeys(("MINISBLACK", "MASK", "CFA", "DEPTH_MAP", "SEMANTIC_MASK"), "gray"),
    **dict.fromkeys(("CIELAB", "ICCLAB", "ITULAB"), "lab"),
    "MINISWHITE": "inverted",
    "RGB": "rgb",
    "PALETTE": "palette",
    "SEPARATED": "cmyk",
    "YCBCR": "ycbcr",
}
_JPEG = 6, 7, 33007, 34892

# tifffile logs each odd tag. We check for ourselves whether the pixels are whole.
_reading = ContextVar("reading", default=False)
logging.getLogger("tifffile").addFilter(lambda record: not _reading.get())


class Place(NamedTuple):
    """Where a page is, so that it can be read without following the pages before it."""

    #: The offset of its directory.
    directory: int
    #: Which it is of the planes that share that directory.
    plane: int = 0


class Tiff:
    """An open file."""

    def __init__(self, file: tifffile.TiffFile) -> None:
        self._file = file

    def places(self) -> Iterator[Place]:
        """Each page's place. Previews, a pyramid's smaller levels and masks are not pages."""
        directories: Any = self._file.pages
        found = False
        for page in directories:
            if not (page.keyframe.is_reduced or page.keyframe.is_mask):
                yield Place(page.offset)
                yield from (Place(page.offset, plane) for plane in range(1, self._planes(page)))
                found = True
        handle, layout = self._file.filehandle, self._file.tiff
        handle.seek(directories.next_page_offset or 0)
        # The last directory points nowhere, unless the ones after it are lost.
        link = handle.read(layout.offsetsize).ljust(layout.offsetsize, b"\0")
        if not len(directories) or struct.unpack(layout.offsetformat, link)[0] > handle.size - 8:
            raise OSError(f"the file is cut off after {len(directories)} pages")
        if not found:
            yield Place(directories.first.offset)

    def _planes(self, page: Any) -> int:
        """How many planes a directory holds: several in a volume or a very large ImageJ stack."""
        lone = page.index == 0 and not self._file.pages.is_multipage
        if lone and page.is_imagej:
            return int((self._file.imagej_metadata or {}).get("images", 1))
        if lone and (page.is_stk or (page.is_shaped and "truncated" in page.description)):
            return int(self._file.series[0].size // page.size)
        return int(page.keyframe.imagedepth)

    def _page(self, place: Place) -> Any:
        if place.directory == self._file.pages.first.offset:
            return self._file.pages.first
        self._file.filehandle.seek(place.directory)
        return tifffile.TiffPage(self._file, index=1)

    def shape(self, place: Place) -> tuple[int, int]:
        """A page's height and width, before it is turned upright."""
        page = self._page(place)
        return page.imagelength, page.imagewidth

    def samples(self, place: Place) -> Samples:
        page = self._page(place)
        check_file_size(page.imagelength, page.imagewidth, page.samplesperpixel * page.imagedepth)
        values = turn_for(page.tags.valueof("Orientation")).array(self._values(page, place.plane))
        name = getattr(page.photometric, "name", "unknown")
        model = _MODELS.get(name, f"TIFF {name}")
        if "PhotometricInterpretation" not in page.tags or (
            name == "LINEAR_RAW" or (model == "ycbcr" and page.compression in _JPEG)
        ):  # The JPEG decoder has made RGB.
            model = "rgb" if values.shape[2] >= 3 else "gray"
        if values.shape[2] < COLOURS.get(model, 0):
            model = "gray"
        bits = np.atleast_1d(page.bitspersample).max() if isinstance(page.bitspersample, int) else 8
        steps = 2 ** int(bits) - 1 if values.dtype.kind in "bui" and bits <= 16 else None
        opacity, premultiplied = _opacity(page, values, model, steps)
        palette = _palette(page) if model == "palette" else None
        return Samples(values, model, steps, opacity, premultiplied, palette)

    def _values(self, page: Any, plane: int) -> Array:
        """(H, W, samples)."""
        handle, contiguous = self._file.filehandle, page.imagedepth == 1 and plane > 0
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        end = page.dataoffsets[0] + (plane + 1) * page.nbytes if page.is_final else max(ends)
        if (end if page.imagedepth == 1 else 0) > handle.size:
            raise OSError("the file is cut off in mid-picture")
        if page.compression not in tifffile.TIFF.DECOMPRESSORS or page.dtype is None:
            kind = getattr(page.compression, "name", page.compression)
            raise ImageError(
                f"a TIFF of {page.bitspersample} bits and compression {kind} cannot be read;"
                " save it with LZW or Deflate"
            )
        if contiguous:
            handle.seek(page.dataoffsets[0] + plane * page.nbytes)
            planes = handle.read_array(self._file.byteorder + page.dtype.char, page.size)
            planes, plane = planes.reshape(page.shaped), 0
        else:
            planes = page.asarray(squeeze=False, maxworkers=1)
        # The axes are separate samples, depth, rows, columns and interleaved samples.
        return np.moveaxis(planes[:, plane], 0, 2).reshape(*planes.shape[2:4], -1)


def _opacity(page: Any, values: Array, model: str, steps: int | None) -> tuple[Array | None, bool]:
    """The opacity from the first alpha sample, and whether the colours are multiplied by it."""
    kinds = tuple(page.extrasamples) or (2,) * (model == "rgb" and values.shape[2] == 4)
    for at, kind in enumerate(kinds, values.shape[2] - len(kinds)):
        if kind in (1, 2) and at >= COLOURS.get(model, 1) and values.dtype.kind != "c":
            alpha = values[..., at]
            opaque = steps // 2 if steps and alpha.dtype.kind == "i" else steps
            if steps is None and alpha.dtype.kind != "f":
                opaque = alpha.max()
            return opacity_of(alpha, opaque or full_scale(alpha[..., None])), kind == 1
    return None, False


def _palette(page: Any) -> Array:
    """Entries have 16 bits, though some writers store 8, and some leave the low byte empty."""
    entries = np.asarray(page.colormap).T
    unit = 1 if entries.max() < 256 else 257 if (entries % 256).any() else 256
    return (entries / unit).astype(np.float32)


@contextmanager
def open_tiff(file: BinaryIO) -> Iterator[Tiff]:
    token = _reading.set(True)
    try:
        # Vendors' modes load every page on opening, and OME's follows links to other files.
        modes = {"is_lsm": False, "is_ndpi": False, "is_scanimage": False, "is_ome": False}
        with tifffile.TiffFile(file, name="image.tif", **modes) as tiff:  # type: ignore[arg-type]
            yield Tiff(tiff)
    finally:
        _reading.reset(token)
