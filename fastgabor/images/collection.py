"""Images in any form, alone and in collections, as functions and estimators take them."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Number
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from .._runtime.arrays import Array
from .._runtime.checks import check_choice
from .._runtime.errors import ImageError, InputError
from .entries import Entry, fetched
from .lazy_arrays import is_lazy, unwrapped
from .missing import is_masked
from .pictures import as_samples
from .pixels import (
    as_numbers,
    check_axes,
    check_image_shape,
    check_size,
    colour_to_gray,
    could_be_bands,
    gray_part,
)
from .rasters import as_raster, gray_pages, measured_gray
from .read_array import measured_bands, read_array, read_stored, without_lone_page
from .read_image import (
    AS_VIEWED,
    Page,
    Reading,
    Reduced,
    decode,
    is_source,
    read_colour,
    read_gray,
    read_reduced,
)

#: The size of the images that an empty list is taken to hold.
USUAL_SIZE = (88, 80)

#: An array (H, W) or (H, W, 1, 3 or 4), whatever `read_image` takes, an `Entry` or a `Marked`.
type Item = Any
#: An array (n, H, W) or (n, H, W, 1, 3 or 4), or a sequence of items.
type Images = Any


@dataclass(frozen=True, eq=False)
class Marked:
    """An image with annotations, such as a `Face` with its eyes, that only other packages use."""

    image: Item
    #: What to tell someone who passes it where plain pixels are needed.
    misuse: ClassVar[str]


def as_collection(images: Images) -> Images:
    """The array in an xarray `DataArray`, and the items in a table of one column."""
    if type(images) is list or (type(images) is np.ndarray and images.ndim != 2):
        return images
    images = unwrapped(images)
    if getattr(images, "shape", ())[1:] == (1,) and not is_lazy(images):
        column = np.asarray(images)[:, 0]
        return column if column.dtype.kind in "OSUT" else images
    return images


def as_items(images: Images) -> Sequence[Item]:
    """`images` as something to index, after refusing a bare image."""
    images = as_collection(images)
    if isinstance(images, np.ndarray) and images.ndim != 1:
        check_collection(images.shape)
        return images  # type: ignore[return-value]
    if isinstance(images, (list, tuple)) and not isinstance(images, Page):
        _check_pages(images)
        return images
    if isinstance(images, Marked | Entry) or is_source(images):
        raise InputError("expected a collection of images, not one: pass [image]")
    if not isinstance(images, Iterable):
        raise InputError(f"expected a collection of images, not {type(images).__name__}")
    if hasattr(images, "columns"):
        raise InputError("expected a collection of images, not a table: pass its column of them")
    shape = tuple(getattr(images, "shape", ()))
    if len(shape) > 2:
        check_collection(shape)
    return list(settled(images))


def check_collection(shape: tuple[int, ...]) -> None:
    """Refuse an array that is, or could be, one image."""
    if len(shape) < 3:
        raise InputError(
            f"expected a collection of images (n, H, W), but shape {shape} is one image"
            " or flattened ones: pass [image], or reshape"
        )
    if len(shape) == 3 and could_be_bands(shape):
        raise InputError(
            f"expected a collection of images (n, H, W), but shape {shape} looks like one image"
            " with channels: pass [image], or list(images) if they are that narrow"
        )


def _has_pages(item: Item) -> bool:
    return isinstance(item, Image.Image) and getattr(item, "is_animated", False)


def settled(items: Iterable[Item]) -> Iterator[Item]:
    """The items, with pages decoded at once: Pillow's iterator reuses one object for all pages."""
    for item in items:
        if _has_pages(item):
            yield as_samples(decode(item))
        else:
            yield item


def _check_pages(items: Sequence[Item]) -> None:
    """Refuse list(ImageSequence.Iterator(image)), whose items have all moved to the last page."""
    if len(items) > 1 and items[0] is items[-1] and _has_pages(items[0]) and items[0].tell():
        raise InputError(
            "the list holds one Pillow image again and again, which is on its last page:"
            " pass ImageSequence.Iterator(image) itself, not a list of it"
        )


def fetched_image(item: Item) -> Item:
    """An item as a file or an array."""
    if isinstance(item, Marked):
        raise ImageError(item.misuse)
    return fetched(item)


def _loadable(item: Item, reading: Reading) -> Item:
    """A file to view, or an array. For stored values, it is always a grey array."""
    if type(item) is not np.ndarray:
        item = fetched_image(item)
    if reading.raw:
        return measured_gray(item, reading)
    return item


def _is_file(item: Item) -> bool:
    return not isinstance(item, np.ndarray) and is_source(item)


def load_pixels(item: Item, reading: Reading = AS_VIEWED) -> Array:
    """One item as (H, W) or, if it is an array with channels, as (H, W, 1, 3 or 4).

    An array is not copied. A file gives its grey at full size: float32, or bytes if it stores them.
    """
    item = _loadable(item, reading)
    if _is_file(item):
        return read_reduced(item, lambda shape: 1, reading).pixels
    return _checked_pixels(item)


def _checked_pixels(array: Any) -> Array:
    image = as_numbers(array, "an image", "buif", ImageError)
    if check_image_shape(image.shape) == 0:
        return image[0]  # type: ignore[no-any-return]
    return image


def load_gray(item: Item, reading: Reading = AS_VIEWED) -> Array:
    """One item as a two-dimensional array. A grey array keeps its dtype and is not copied."""
    item = _loadable(item, reading)
    if _is_file(item):
        return read_gray(item, reading)
    image = _checked_pixels(item)
    return image if image.ndim == 2 else gray_part(image)


def load_colour(item: Item, reading: Reading = AS_VIEWED) -> tuple[Array, Array]:
    """`load_gray`'s result, and the item in RGB if it has colour and in grey otherwise."""
    item = _loadable(item, reading)
    if _is_file(item):
        return read_colour(item, reading)
    image = _checked_pixels(item)
    gray = gray_part(image)
    channels = image.shape[2] if image.ndim == 3 else 1
    # An opacity that varies would show the white behind it, which only the grey allows for.
    if channels == 1 or (channels == 4 and np.ptp(image[..., 3].astype(float)) != 0):
        return gray, gray
    return gray, image[..., :3]


def load_reduced(
    item: Item, spare: Callable[[tuple[int, int]], float], reading: Reading = AS_VIEWED
) -> Reduced:
    """`load_gray` for a caller who will shrink the image; see `read_reduced`."""
    item = _loadable(item, reading)
    if _is_file(item):
        return read_reduced(item, spare, reading)
    gray = load_gray(item)
    return Reduced(gray, (gray.shape[0], gray.shape[1]))


def load_bands(item: Item, reading: Reading) -> Array:
    """One item as (bands, H, W). An array has its bands last, and a file knows its own."""
    item = fetched_image(item)
    if _is_file(item) and not reading.raw:
        return as_samples(decode(item, reading._replace(one_band=False))).bands()
    return as_raster(item, 2, reading).read()


def bands_of_files(images: Any) -> Array | None:
    """(..., H, W, bands) of a file or picture, or of a list of them. None for anything else."""
    files = images if isinstance(images, list | tuple) else [images]
    if not files or not all(map(is_source, files)):
        return None
    return read_all(images, _bands_of_file)  # type: ignore[no-any-return]


def _bands_of_file(source: Any) -> Array:
    return without_lone_page(read_stored(source, measured_bands, "all"))


def read_all(images: Any, read: Callable[[Any], Array]) -> Any:
    """Read any files and pictures, also in lists, which become one array. Masks are kept."""
    if isinstance(images, list | tuple) and images and not isinstance(images[0], Number):
        parts = []
        for index, item in enumerate(images):
            with blaming(item, index):
                part = read_all(item, read)
                if not is_masked(part):
                    part = as_numbers(part, "images", error=ImageError)
            parts.append(part)
        if any(map(is_masked, parts)) and len(set(map(np.shape, parts))) == 1:
            return np.ma.stack(parts)
        return parts
    return read(images) if _is_file(images) else images


def as_stack(images: Any, name: str = "images", kinds: str = "buif") -> Array:
    """One (H, W) image or a stack (..., H, W) of them, as an array."""
    # The grey of colours is a float. Where only integers will do, a file must hold them itself.
    read = gray_pages if "f" in kinds else read_array
    stack = as_numbers(read_all(images, read), name, kinds, ImageError)
    check_axes(stack.shape, name)
    check_size(*stack.shape[-2:])
    return stack


def to_gray(images: Any, order: str = "rgb") -> Array:
    """Convert colour to grey, by the luma weights of ITU-R BT.601.

    Parameters
    ----------
    images : array (..., H, W, 1, 3 or 4), or whatever `read_image` takes
        A fourth channel is alpha, and lies on white, unless it is all zero. Grey images pass
        through. A file gives the grey of its stored values.
    order : "rgb" or "bgr"
        OpenCV reads and captures "bgr".

    Returns
    -------
    float32 array (..., H, W)
        On the scale of the input. It is masked wherever any channel is.

    Examples
    --------
    >>> import fastgabor as fg
    >>> pixel = [[[200, 0, 0]]]
    >>> fg.to_gray(pixel), fg.to_gray(pixel, "bgr")
    (array([[59.8]], dtype=float32), array([[22.8]], dtype=float32))
    """
    check_choice("order", order, ("rgb", "bgr", "rgba", "bgra"))
    if isinstance(images, Image.Image) and order[0] == "b" and images.mode in ("RGB", "RGBA"):
        images = np.asarray(images)  # Made from one of OpenCV's frames.
    colour = read_all(images, gray_pages)
    if not is_masked(colour):
        return _as_gray(as_numbers(colour, "images", "buif", ImageError), order)
    gray = _as_gray(as_numbers(colour.data, "images", "buif", ImageError), order)
    return np.ma.array(gray, mask=colour.mask.reshape(*gray.shape, -1).any(axis=-1))


def _as_gray(colour: Array, order: str) -> Array:
    if colour.ndim > 2 and colour.shape[-1] == 1:
        return colour[..., 0].astype(np.float32)
    if colour.ndim < 3 or colour.shape[-1] not in (3, 4):
        return as_stack(colour).astype(np.float32)
    return colour_to_gray(colour, order)


def name_of(item: Item, index: int) -> str:
    """What to call an item in a message: its path, or else its place in the collection."""
    source = item.image if isinstance(item, Marked) else item
    if isinstance(source, Entry):
        return source.name
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return f"image {index}"


@contextmanager
def blaming(item: Item, index: int) -> Iterator[None]:
    """Name `item` in an `ImageError` raised in the block."""
    try:
        yield
    except ImageError as error:
        raise ImageError(error.cause, name_of(item, index)) from error.__cause__
