"""Opens images by their content, however they are handed over, and shows them as a viewer does."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from .._runtime.arrays import Array
from .._runtime.errors import ImageError
from .._runtime.forks import unforked
from .missing import NoData
from .orientation import transposition_of
from .other_formats import HEAD_BYTES, is_dicom, refusal
from .pictures import as_samples, decode_picture, is_jpeg, narrowed, open_picture
from .pixels import MAX_PIXELS, could_be_bands
from .samples import Samples
from .sources import is_encoded, opened, position_lock

#: One upright page. Pillow's own operations are the quickest on the pictures that it decoded.
type Decoded = Image.Image | Samples

_TIFF_STARTS = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_JPEGS = "JPEG", "MPO"
# Pillow images in these formats are read again from their files, since we decode them differently
# from Pillow, or refuse them.
_READ_AFRESH = *_JPEGS, "JPEG2000", "PNG", "PPM", "EPS", "IPTC", "WMF", "FITS"

SEVERAL_PAGES = (
    "the file has several pages: pass what read_array gives, or choose the first or all with"
    " `pages=`"
)


class Reading(NamedTuple):
    """How a file becomes pixels. By default, as a viewer shows it."""

    #: Measure the stored values, as rasters.py does.
    raw: bool = False
    #: Refuse a file of several pages, or bands, of which only the first would be used.
    one_page: bool = False
    one_band: bool = False
    #: For stored values, which of them marks a missing pixel.
    no_data: NoData = False


AS_VIEWED = Reading()


class Page(NamedTuple):
    """One page of a TIFF."""

    source: Any
    place: Any


class Reduced(NamedTuple):
    """An upright grey image, which may have been decoded at less than its size."""

    pixels: Array
    #: The height and width at full size.
    shape: tuple[int, int]
    #: How many full-size pixels each of `pixels` spans, along a side.
    reduction: int = 1
    #: Where (x, y) the image starts in `pixels`. A reduced JPEG's last row or column may be only
    #: partly filled, and turning the image upright can bring it to the front.
    corner: tuple[float, float] = (0.0, 0.0)


def is_source(item: Any) -> bool:
    """Whether `item` is an image that is not an array yet."""
    return isinstance(item, Image.Image | Samples | Page) or is_encoded(item)


@contextmanager
def opening(source: Any) -> Iterator[tuple[Any, Any]]:
    """Yield a `Tiff` or Pillow picture, and its file. Any failure becomes an `ImageError`."""
    kind = "image"
    try:
        # Some decoders have threads and locks of their own.
        with opened(source) as file, unforked():
            head = file.read(HEAD_BYTES)
            file.seek(0)
            if is_dicom(head):
                raise ImageError(refusal(head))
            if head.startswith(_TIFF_STARTS):
                from .tiff import open_tiff  # Slow to import.

                kind = "TIFF"
                with open_tiff(file) as tiff:
                    yield tiff, file
            else:
                if head.startswith(b"\xff\xd8"):  # A JPEG may be cut off within its header.
                    kind = "JPEG"
                picture = open_picture(file, head)
                kind = picture.format or kind
                yield picture, file
    except MemoryError:
        raise
    except Exception as error:  # Decoders raise many types on damaged data.
        path = Path(source) if isinstance(source, str | os.PathLike) else None
        raise ImageError(_cause(error, kind), path) from error


def _cause(error: Exception, kind: str) -> str:
    if isinstance(error, ImageError):
        return error.cause
    return getattr(error, "strerror", None) or f"damaged {kind} ({error})"


def _file_behind(picture: Any) -> Any:
    """A picture that Pillow has only opened stands for its file, which we then read ourselves."""
    file = getattr(picture, "fp", None)
    if not file or getattr(file, "closed", False):
        file = getattr(picture, "filename", "")
    if not file:
        return picture
    # Pillow empties `tile`, its list of what is still to be decoded, when it loads the pixels.
    if picture.format == "TIFF" and (picture.tile or _is_as_opened(picture)):
        from .tiff_pages import PagePlace, Plane

        return Page(file, PagePlace((Plane(picture.tag_v2.offset),)))
    if picture.format not in _READ_AFRESH:
        return picture
    if picture.decoderconfig or picture.tell():  # The user has asked for a draft or a later frame.
        return picture
    if picture.tile or (picture.format in _JPEGS and _is_as_opened(picture)):
        return file
    return picture


def _is_as_opened(picture: Any) -> bool:
    """Whether a loaded picture still holds what Pillow made of its file."""
    with suppress(Exception), Image.open(picture.filename, formats=["JPEG", "TIFF"]) as fresh:
        fresh.seek(picture.tell())
        return bool((fresh.tobytes(), fresh.size) == (picture.tobytes(), picture.size))
    return False


def page_parts(source: Any) -> tuple[Any, Any]:
    """The file and the place of a `Page`. Any other source has no place."""
    if isinstance(source, Page):
        return source
    return source, None


def resolved(source: Any) -> Any:
    """Reduce a source to one of: an encoded image, a `Page` of one, or decoded pixels."""
    if not isinstance(source, Image.Image):
        if not is_source(source):
            raise ImageError(
                "expected a path, bytes, a binary file or a Pillow image,"
                f" not {type(source).__name__}"
            )
        return source
    with position_lock(source):
        behind = _file_behind(source)
        if behind is not source:
            return behind
        try:
            source.load()
        except (OSError, ValueError, AttributeError, AssertionError) as error:
            raise ImageError(f"the Pillow image is closed or damaged ({error})") from error
        # Pillow turns a TIFF as it loads it. A copy stays on its page when the original moves on.
        moves = getattr(source, "is_animated", False)
        picture = source.copy() if moves else source
        return narrowed(transposition_of(source).picture(picture), source)


def decode(source: Any, reading: Reading = AS_VIEWED) -> Decoded:
    """Decode the first page of a source or, for a `Page`, that page."""
    return _decode_resolved(resolved(source), reading)


def _decode_resolved(source: Any, reading: Reading = AS_VIEWED) -> Decoded:
    if isinstance(source, Image.Image | Samples):
        return source
    source, place = page_parts(source)
    with opening(source) as (reader, file):
        return _decoded(reader, file, place, reading)


def _decoded(reader: Any, file: Any, place: Any, reading: Reading) -> Decoded:
    if isinstance(reader, Image.Image):
        return decode_picture(reader, file)
    samples: Samples = reader.samples(place or first_page(reader, reading.one_page))
    if reading.one_band and samples.hidden_bands:
        raise ImageError(
            f"the file has {samples.values.shape[2]} bands: to describe each, give `channel_axis=`"
        )
    return samples


def first_page(tiff: Any, one_page: bool) -> Any:
    """The place of a `Tiff`'s first page. With `one_page`, there must be no other."""
    places = tiff.places()
    first = next(places)
    if one_page and next(places, None):
        raise ImageError(SEVERAL_PAGES)
    # Unless it is told otherwise, tifffile saves each row of an (H, W, bands) array as a page.
    # Counting pages is slow, so they are counted only if some number of them would be suspect.
    height, width = tiff.shape(first)
    if could_be_bands((MAX_PIXELS, height, width)):
        pages = 1 + len(list(islice(places, 5 * width)))
        if pages > 2 * width and could_be_bands((pages, height, width)):
            raise ImageError(
                f"the TIFF's pages are {width} pixels wide, so they may be the rows of one"
                " image with bands; pass what read_array gives"
            )
    return first


def _gray(decoded: Decoded) -> Array:
    """Grey pixels: float32, or the stored values if they need no conversion."""
    if isinstance(decoded, Image.Image) and "transparency" not in decoded.info:
        if decoded.mode == "L":
            return np.frombuffer(decoded.tobytes(), np.uint8).reshape(decoded.size[::-1])
        if decoded.mode == "RGB":
            return np.asarray(decoded.convert("F"))
    return as_samples(decoded).gray()


def read_gray(source: Any, reading: Reading = AS_VIEWED) -> Array:
    """`read_image`, with a choice of `reading`."""
    gray = read_reduced(source, lambda shape: 1, reading).pixels
    return np.require(gray, np.float32, ["C", "W"])


def read_colour(source: Any, reading: Reading = AS_VIEWED) -> tuple[Array, Array]:
    """What `read_gray` gives, and the image in RGB if it has that and in grey otherwise."""

    def both(decoded: Decoded, gray: Array) -> tuple[Array, Array]:
        rgb = as_samples(decoded).rgb()
        if rgb is None:
            return gray, gray
        return gray, rgb

    source = resolved(source)
    if not is_encoded(source):
        decoded = _decode_resolved(source, reading)
        return both(decoded, _gray(decoded))
    with opening(source) as (reader, file):
        decoded = _decoded(reader, file, None, reading)
        if is_jpeg(reader) and reader.layers > 1:  # Its stored grey is not quite that of its RGB.
            return both(decoded, _reduced_jpeg(reader.reopened(), lambda shape: 1).pixels)
        return both(decoded, _gray(decoded))


def read_reduced(
    source: Any, spare: Callable[[tuple[int, int]], float], reading: Reading = AS_VIEWED
) -> Reduced:
    """Grey pixels for a caller who will shrink them.

    `spare(shape)` says by how much an image of that shape may be shrunk already. A JPEG is then
    decoded at a half, a quarter or an eighth of its size.
    """
    source = resolved(source)
    if not is_encoded(source):
        gray = _gray(_decode_resolved(source, reading))
    else:
        with opening(source) as (reader, file):
            if is_jpeg(reader):
                return _reduced_jpeg(reader, spare)
            gray = _gray(_decoded(reader, file, None, reading))
    return Reduced(gray, (gray.shape[0], gray.shape[1]))


def _reduced_jpeg(jpeg: Any, spare: Callable[[tuple[int, int]], float]) -> Reduced:
    """A JPEG stores its grey apart from its colour, which need not be decoded."""
    transposition = transposition_of(jpeg)
    width, height = jpeg.size
    if transposition.swap:
        height, width = jpeg.size
    most = int(min(spare((height, width)), height, width, 8))
    reduction = 1 << max(0, most.bit_length() - 1)  # The decoder takes only powers of two.
    gray = _gray(transposition.picture(jpeg.decoded(luminance=True, reduction=reduction)))
    # A flip brings the partly filled last row or column to the front.
    left = 0.0
    top = 0.0
    if transposition.flip_columns:
        left = gray.shape[1] - width / reduction
    if transposition.flip_rows:
        top = gray.shape[0] - height / reduction
    return Reduced(gray, (height, width), reduction, (left, top))


def stored_shape(source: Any) -> tuple[int, int]:
    """The height and width in a file's header. The image may yet be turned upright."""
    source, place = page_parts(source)
    with opening(source) as (reader, _):
        if isinstance(reader, Image.Image):
            return reader.height, reader.width
        return reader.shape(place or next(reader.places()))  # type: ignore[no-any-return]


def page_places(source: Any) -> list[Any]:
    """For a TIFF, what `Page` needs to find each page. Other formats have none."""
    with opening(source) as (reader, _):
        return [] if isinstance(reader, Image.Image) else list(reader.places())


def read_image(source: Any) -> Array:
    """Read an image as a viewer shows it: upright, and in grey.

    Parameters
    ----------
    source : path, bytes, binary file or Pillow image
        The content decides the format. A file of several pages or bands gives its first.

    Returns
    -------
    float32 array (H, W)
        Integers of up to 16 bits are scaled to 0..255 without rounding. Wider integers and floats
        keep their values. Transparency lies on white.

    Raises
    ------
    ImageError
        If the file is missing, damaged, too large, or in a format that is not read.

    See Also
    --------
    read_array : The stored values, with every page and band.

    Examples
    --------
    >>> import fastgabor as fg
    >>> file = b"P5 2 1 65535 " + bytes([0, 0, 255, 255])  # A 16-bit PGM: black, then white.
    >>> fg.read_image(file)
    array([[  0., 255.]], dtype=float32)
    """
    return read_gray(source)
