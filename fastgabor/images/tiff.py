"""Reads the pages of TIFF files, through tifffile."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
import tifffile

from .._runtime.arrays import Array
from .._runtime.errors import ImageError
from .missing import where_equal
from .orientation import transposition_for
from .pixels import full_scale, opacity_of
from .samples import COLOURS, Samples
from .sources import check_file_size
from .tiff_pages import PagePlace, Plane, places_in

_MODELS = {
    **dict.fromkeys(("MINISBLACK", "MASK", "CFA", "DEPTH_MAP", "SEMANTIC_MASK"), "gray"),
    **dict.fromkeys(("CIELAB", "ICCLAB", "ITULAB"), "lab"),
    "MINISWHITE": "inverted",
    "RGB": "rgb",
    "PALETTE": "palette",
    "SEPARATED": "cmyk",
    "YCBCR": "ycbcr",
}
# The values of the Compression tag that stand for JPEG.
_JPEG = 6, 7, 33007, 34892
# The kinds of extra sample that are opacity, with the colours multiplied by it or not.
_PREMULTIPLIED = 1
_ALPHA = 2

# tifffile logs each odd tag. We check for ourselves whether the pixels are whole.
_reading = ContextVar("reading", default=False)
logging.getLogger("tifffile").addFilter(lambda record: not _reading.get())


class Tiff:
    """An open file."""

    def __init__(self, file: tifffile.TiffFile) -> None:
        self._file = file

    def places(self) -> Iterator[PagePlace]:
        """Where each page is."""
        return places_in(self._file)

    def _page(self, plane: Plane) -> Any:
        if plane.directory == self._file.pages.first.offset:
            return self._file.pages.first
        self._file.filehandle.seek(plane.directory)
        return tifffile.TiffPage(self._file, index=1)

    def shape(self, place: PagePlace) -> tuple[int, int]:
        """A page's height and width, before it is turned upright."""
        page = self._page(place.planes[0])
        return page.imagelength, page.imagewidth

    def samples(self, place: PagePlace) -> Samples:
        """A page, with the samples of each of its channels in turn."""
        page = self._page(place.planes[0])
        count = page.samplesperpixel * max(page.imagedepth, len(place.planes))
        check_file_size(page.imagelength, page.imagewidth, count)
        first = self._plane_samples(page, place.planes[0].number)
        if len(place.planes) == 1:
            return first
        others = (self._plane_samples(self._page(one), one.number) for one in place.planes[1:])
        values = np.concatenate([first.values, *(one.values for one in others)], axis=2)
        model = "gray" if first.model == "palette" else first.model
        return Samples(values, model, first.steps, missing=_tagged(page, values))

    def _plane_samples(self, page: Any, plane: int) -> Samples:
        transposition = transposition_for(page.tags.valueof("Orientation"))
        values = transposition.array(self._values(page, plane))
        model = _model(page, values.shape[2])
        bits = page.bitspersample if isinstance(page.bitspersample, int) else 8
        steps = None
        if values.dtype.kind in "bui" and bits <= 16:
            steps = 2 ** int(bits) - 1
        opacity, premultiplied = _opacity(page, values, model, steps)
        missing = _tagged(page, values)
        if mask := self._mask_of(page):
            hidden = transposition.array(self._values(mask, 0)) == 0
            missing = hidden if missing is None else missing | hidden
        palette = None
        if model == "palette":
            palette = _palette(page)
        first = self._file.pages.first
        return Samples(
            values,
            model,
            steps,
            opacity,
            premultiplied,
            palette=palette,
            has_display_table=first.is_imagej or first.is_ome,
            missing=missing,
            is_scientific=True,
            is_jpeg=page.compression in _JPEG,
        )

    def _mask_of(self, page: Any) -> Any:
        """GDAL's mask of the first page: a later directory of its size, before any other page."""
        directories: Any = self._file.pages
        if page.offset != directories.first.offset or not directories.is_multipage:
            return None
        for later in islice(directories, 1, None):
            one = later.keyframe
            is_same_size = (one.imagelength, one.imagewidth) == (page.imagelength, page.imagewidth)
            if not one.is_reduced:
                return one if one.is_mask and is_same_size else None
        return None

    def _values(self, page: Any, plane: int) -> Array:
        """(H, W, samples)."""
        handle = self._file.filehandle
        is_volume = page.imagedepth != 1
        if not is_volume and _end_of(page, plane) > handle.size:
            raise OSError("the file is cut off in mid-picture")
        _check_decodable(page)
        if plane > 0 and not is_volume:
            # In a stack with one directory, the later planes simply follow the first.
            handle.seek(page.dataoffsets[0] + plane * page.nbytes)
            planes = handle.read_array(self._file.byteorder + page.dtype.char, page.size)
            planes = planes.reshape(page.shaped)
            plane = 0
        else:
            planes = page.asarray(squeeze=False, maxworkers=1)
            if 0 in page.databytecounts:
                _fill_absent(page, planes)
            if page.compression == tifffile.COMPRESSION.LERC and planes.dtype.kind == "f":
                _restore_nan(page, planes)
        # The axes are separate samples, depth, rows, columns and interleaved samples.
        return np.moveaxis(planes[:, plane], 0, 2).reshape(*planes.shape[2:4], -1)


def _end_of(page: Any, plane: int) -> Any:
    """The offset at which a plane's data ends."""
    if page.is_final:  # It is stored in one piece, without compression.
        return page.dataoffsets[0] + (plane + 1) * page.nbytes
    return max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)))


def _model(page: Any, samples: int) -> str:
    """What the samples stand for, as a `Samples` names it."""
    name = getattr(page.photometric, "name", "unknown")
    model = _MODELS.get(name, f"TIFF {name}")
    is_decoded_to_rgb = model == "ycbcr" and page.compression in _JPEG
    if "PhotometricInterpretation" not in page.tags or name == "LINEAR_RAW" or is_decoded_to_rgb:
        model = "rgb"
    return model if samples >= COLOURS.get(model, 0) else "gray"


def _check_decodable(page: Any) -> None:
    """Refuse what tifffile cannot decode, or decodes wrongly."""
    kind = getattr(page.compression, "name", page.compression)
    if page.compression not in tifffile.TIFF.DECOMPRESSORS or page.dtype is None:
        what = f"{page.bitspersample} bits and compression {kind}"
    elif page.compression in _JPEG and page.shaped[-1] == 3 and page.extrasamples:
        what = "three bands and compression JPEG"  # The decoder would take them for colours.
    else:
        return
    raise ImageError(f"a TIFF of {what} cannot be read; save it with LZW or Deflate")


def _segment(page: Any, planes: Array, number: int) -> Array:
    """The part (h, w, samples) of a page's `planes` that one segment, a tile or strip, covers."""
    _, (sample, plane, top, left, _), (_, height, width, _) = page.decode(None, number)
    return planes[sample, plane, top : top + height, left : left + width]


def _fill_absent(page: Any, planes: Array) -> None:
    """The segments that a sparse file leaves out hold its no-data value, if it has one."""
    mark = _no_data(page)
    if mark is not None:
        for number in np.flatnonzero(np.equal(page.databytecounts, 0)).tolist():
            with np.errstate(all="ignore"):
                _segment(page, planes, number)[:] = np.array(mark).astype(planes.dtype)


def _restore_nan(page: Any, planes: Array) -> None:
    """LERC keeps each segment's NaNs in a mask, which tifffile drops."""
    from imagecodecs import lerc_decode

    handle = page.parent.filehandle
    for data, number in handle.read_segments(page.dataoffsets, page.databytecounts):
        if not data:
            continue
        _, is_valid = lerc_decode(data, masks=True)
        if is_valid is not None:
            segment = _segment(page, planes, number)
            segment[~is_valid[: segment.shape[0], : segment.shape[1]]] = np.nan


def _no_data(page: Any) -> float | None:
    """GDAL's no-data value. tifffile's own is 0 for some, such as float32's least."""
    text = page.tags.valueof("GDAL_NODATA")
    if not text:
        return None
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ImageError(f"its GDAL_NODATA tag, {text!r}, is not a number") from None


def _tagged(page: Any, values: Array) -> Array | None:
    """Where the values are the no-data value, if there is one."""
    mark = _no_data(page)
    return None if mark is None else where_equal(values, mark)


def _opacity(page: Any, values: Array, model: str, steps: int | None) -> tuple[Array | None, bool]:
    """The opacity from the first alpha sample, and whether the colours are multiplied by it."""
    bands = values.shape[2]
    kinds = tuple(page.extrasamples)
    if not kinds and model == "rgb" and bands == 4:  # Some writers leave the tag out.
        kinds = (_ALPHA,)
    for at, kind in enumerate(kinds, bands - len(kinds)):
        is_extra = at >= COLOURS.get(model, 1)
        if kind in (_PREMULTIPLIED, _ALPHA) and is_extra and values.dtype.kind != "c":
            alpha = values[..., at]
            return opacity_of(alpha, _opaque(alpha, steps)), kind == _PREMULTIPLIED
    return None, False


def _opaque(alpha: Array, steps: int | None) -> Any:
    """The value of an opaque pixel."""
    if alpha.dtype.kind == "f":
        return full_scale(alpha[..., None])
    if steps is None:  # Wide integers have no usual scale.
        return alpha.max() or 1
    if alpha.dtype.kind == "i":
        return steps // 2
    return steps


def _palette(page: Any) -> Array:
    """Entries have 16 bits, though some writers store 8, and some leave the low byte empty."""
    entries = np.asarray(page.colormap).T
    if entries.max() < 256:
        unit = 1
    elif (entries % 256).any():
        unit = 257
    else:
        unit = 256
    return (entries / unit).astype(np.float32)


@contextmanager
def open_tiff(file: BinaryIO) -> Iterator[Tiff]:
    """Open a TIFF for the length of the block, with tifffile's log silenced."""
    token = _reading.set(True)
    try:
        # Vendors' modes load every page on opening, and OME follows links to other files.
        modes = {"is_lsm": False, "is_ndpi": False, "is_scanimage": False, "_multifile": False}
        with tifffile.TiffFile(file, name="image.tif", **modes) as tiff:  # type: ignore[arg-type]
            yield Tiff(tiff)
    finally:
        _reading.reset(token)
