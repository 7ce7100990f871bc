"""Reads the values that a file stores, which are what functions and texture extractors measure."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, Literal

import numpy as np
from PIL import Image, ImageSequence

from .._runtime.arrays import Array
from .._runtime.errors import ImageError
from .missing import is_masked
from .orientation import transposition_of
from .pictures import as_samples, samples_of, stored_samples
from .pixels import MAX_PIXELS, is_on_or_off
from .read_image import SEVERAL_PAGES, first_page, opening, page_parts, resolved
from .samples import COLOURS, Samples

#: Which pages to read of a file that has several: "only" refuses such a file. "all" refuses one
#: whose pages may be the rows of a single image, and "any" refuses nothing.
type Pages = Literal["first", "only", "all", "any"]
#: Gives (H, W, values) of a page.
type Picker = Callable[[Samples], Array]

_ANIMATED = "GIF", "PNG", "WEBP", "AVIF"


def every_band(page: Samples) -> Array:
    """(H, W, bands): a masked array if the file says that some pixels may hold no data."""
    missing = page.missing
    if _has_opacity(page) and page.opacity is not None and not page.opacity.all():
        transparent = page.opacity[..., None] == 0
        missing = transparent if missing is None else missing | transparent
    if missing is None:
        return page.values
    return np.ma.array(page.values, mask=np.broadcast_to(missing, page.values.shape).copy())


def measured_bands(page: Samples) -> Array:
    """`every_band`, unless the values are only the numbers of a palette's entries.

    A GIF or a PNG has a palette only to save space, so there the entries' colours are the values.
    """
    values = every_band(page)
    if page.palette is None or page.is_palette_for_display:
        return values
    if page.is_scientific:
        raise ImageError(
            "it has a palette, and either the colours or their numbers may be the measurement:"
            " pass what read_image gives (`raw=False`) or what read_array gives"
        )
    colours = page.palette[page.values[..., 0]]
    if np.all(colours == colours[..., :1]):
        colours = colours[..., :1]
    return _masked_as(values, colours)


def grey_or_colour(page: Samples) -> Array:
    """(H, W, 1) or RGB, with no opacity. A page of other bands is refused."""
    values = measured_bands(page)
    if page.model == "palette":
        return values[..., :1] if page.is_palette_for_display else values
    if page.model == "rgb" and values.shape[2] == 4 and page.is_scientific:
        return values  # As in an array, the fourth band's own values say what it is.
    shades = COLOURS[page.model] if page.model in ("rgb", "cmyk") else 1
    explained = shades + 1 if _has_opacity(page) else shades
    if values.shape[2] > explained:
        raise ImageError(
            f"the file has {values.shape[2]} bands: to describe each, give `channel_axis=`"
        )
    if page.model == "cmyk":
        return _masked_as(values, page.colours())
    return values[..., :shades]


def _masked_as(values: Array, colours: Array) -> Array:
    """`colours`, masked at the pixels where any of `values` is."""
    if not is_masked(values):
        return colours
    missing = np.ma.getmaskarray(values).any(axis=2, keepdims=True)
    return np.ma.array(colours, mask=missing.repeat(colours.shape[2], axis=2))


def _has_opacity(page: Samples) -> bool:
    """GDAL tags any fourth band as opacity, near-infrared too, so a TIFF's tag is not enough."""
    return page.opacity is not None and (not page.is_scientific or is_on_or_off(page.opacity))


def read_stored(source: Any, pick: Picker, pages: Pages) -> Array:
    """(pages, H, W, values) from `pick` of each page. A Pillow image gives the page it is on."""
    file = resolved(source)
    if isinstance(file, Image.Image | Samples):
        return pick(as_samples(file))[None]
    file, place = page_parts(file)
    if isinstance(source, Image.Image):
        pages = "first"
    with opening(file) as (reader, opened):
        if isinstance(reader, Image.Image):
            count, samples = _frames(reader, opened, pages)
        else:
            places = [place] if place else _places(reader, pages)
            count = len(places)
            samples = map(reader.samples, places)
        return _stack(map(pick, samples), count)


def _places(tiff: Any, pages: Pages) -> list[Any]:
    if pages == "any":
        return list(tiff.places())
    first = first_page(tiff, one_page=pages == "only")
    return list(tiff.places()) if pages == "all" else [first]


def _frames(picture: Any, file: Any, pages: Pages) -> tuple[int, Iterator[Samples]]:
    """How many frames of a Pillow picture are wanted, and their samples."""
    if pages == "first" or picture.format not in _ANIMATED or not picture.is_animated:
        return 1, iter([stored_samples(picture, file)])
    if pages == "only":
        raise ImageError(SEVERAL_PAGES)
    # Frames may have palettes of their own, so their indices would not be comparable.
    mode = picture.mode
    if mode == "P":
        mode = "RGBA" if picture.has_transparency_data else "RGB"

    def upright_samples(frame: Image.Image) -> Samples:
        return samples_of(transposition_of(frame).picture(frame.convert(mode)))

    return picture.n_frames, map(upright_samples, ImageSequence.Iterator(picture))


def _stack(pages: Iterator[Array], count: int) -> Array:
    first = next(pages)
    if count == 1:
        return first[None]
    if count * first.size > MAX_PIXELS:
        raise ImageError(f"its pages hold more than the limit of {MAX_PIXELS:,} values")
    stack = np.empty((count, *first.shape), first.dtype)
    for number, values in enumerate(chain([first], pages)):
        if (values.shape, values.dtype) != (first.shape, first.dtype):
            raise ImageError(
                f"page {number + 1} is {values.dtype} {values.shape}, unlike the first;"
                " pass each page of PIL.ImageSequence.Iterator in turn"
            )
        if np.ma.isMA(values):
            stack = np.ma.asarray(stack)
        stack[number] = values
    return stack


def without_lone_page(stack: Array) -> Array:
    """A stack of pages, less its first axis if there is only one."""
    return stack[0] if len(stack) == 1 else stack


def read_array(source: Any) -> Array:
    """Read the values that an image stores, upright and in their own dtype.

    Functions and texture extractors see these values when they are given a file.

    Parameters
    ----------
    source : path, bytes, binary file or Pillow image
        A Pillow image gives the page that it is on.

    Returns
    -------
    array (H, W) or (H, W, bands)
        With a first axis of pages if there are several. The channels of OME and ImageJ files are
        bands. Nothing is scaled or inverted, and an image with a palette gives its indices. It is
        a masked array if the file has a no-data tag, a mask or wholly transparent pixels.

    Raises
    ------
    ImageError
        If the file is missing, damaged, too large, or in a format that is not read.

    See Also
    --------
    read_image : Grey pixels, as a viewer shows them.

    Examples
    --------
    >>> import fastgabor as fg
    >>> file = b"P5 2 1 65535 " + bytes([0, 0, 255, 255])  # A 16-bit PGM: black, then white.
    >>> fg.read_array(file)
    array([[    0, 65535]], dtype=uint16)
    """
    values = without_lone_page(read_stored(source, every_band, "any"))
    if values.shape[-1] == 1:
        values = values[..., 0]
    return np.require(values, None, "C")
