"""Collections of images, as the estimators take them."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
from PIL import Image

from .._runtime.arrays import Array
from .._runtime.errors import ImageError, InputError
from .entries import Entry
from .pixels import as_numbers, check_size, to_gray
from .reading import gray_picture, read_image

#: The size of the images that an empty list is taken to hold.
USUAL_SIZE = (88, 80)

#: An array (H, W) or (H, W, 3 or 4), a Pillow image, a path or a `Marked` image.
Item: TypeAlias = Any
#: An array (n, H, W) or (n, H, W, 3 or 4), or a sequence of items.
Images: TypeAlias = Any


@dataclass(frozen=True, eq=False)
class Marked:
    """An image with marks on it, which only a later package can make use of."""

    image: Item
    #: What to tell someone who passes it where plain pixels are needed.
    misuse: ClassVar[str]


def as_items(images: Images) -> Sequence[Item]:
    """`images` as something to index, after refusing a bare image."""
    if isinstance(images, str | bytes | os.PathLike | Image.Image | Marked):
        raise InputError("expected a collection of images, not one: pass [image]")
    if not isinstance(images, Iterable):
        raise InputError(f"expected a collection of images, not {type(images).__name__}")
    if not isinstance(images, np.ndarray) or images.ndim == 1:
        return images if isinstance(images, list | tuple) else list(images)
    if images.ndim < 3 or (images.ndim == 3 and images.shape[-1] in (3, 4)):
        raise InputError(
            f"expected a collection of images (n, H, W), but shape {images.shape} is one image"
            " or flattened ones: pass [image], or reshape"
        )
    return images  # type: ignore[return-value]


def load_gray(item: Item) -> Array:
    """One item as a two-dimensional array. A grey array keeps its dtype and is not copied."""
    if isinstance(item, Entry):
        item = item.fetch()
    if isinstance(item, bytes):
        item = Image.open(io.BytesIO(item))
    if isinstance(item, str | os.PathLike):
        return read_image(item)
    if isinstance(item, Marked):
        raise ImageError(item.misuse)
    image = (
        np.array(gray_picture(item))
        if isinstance(item, Image.Image)
        else as_numbers(item, "an image")
    )
    if image.ndim == 3 and image.shape[2] in (1, 3, 4):
        check_size(*image.shape[:2])
        return image[..., 0] if image.shape[2] == 1 else to_gray(image)
    if image.ndim != 2:
        raise ImageError(f"an image has shape (H, W) or (H, W, 3 or 4), not {image.shape}")
    check_size(*image.shape)
    return image


def name_of(item: Item, index: int) -> str:
    """What to call an item in a message: its path, or else its place in the collection."""
    source = item.image if isinstance(item, Marked) else item
    if isinstance(source, Entry):
        return source.name
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"image {index}"


@contextmanager
def blaming(item: Item, index: int) -> Iterator[None]:
    """Name `item` in an `ImageError` raised in the block."""
    try:
        yield
    except ImageError as error:
        raise ImageError(error.cause, name_of(item, index)) from error.__cause__
