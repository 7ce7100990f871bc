"""Collections of images, as the estimators take them, and work on each of their images."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, TypeAlias

import numpy as np
from PIL import Image

from .._runtime.arrays import Array
from .._runtime.errors import ImageError, InputError
from .._runtime.threads import for_each_image, serially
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
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"image {index}"


@contextmanager
def blaming(item: Item, index: int) -> Iterator[None]:
    """Name `item` in an `ImageError` raised in the block."""
    try:
        yield
    except ImageError as error:
        raise ImageError(error.cause, name_of(item, index)) from error.__cause__


def map_images(
    function: Callable[[Item], Array],
    images: Images,
    n_jobs: int | None,
    size: tuple[int, int] = USUAL_SIZE,
) -> Array:
    """Stack `function(item)` over a collection, in the widest dtype that any result has.

    Items are decoded as they are needed, so only the results take memory. A Dask array gives a
    lazy Dask array. An empty list is taken to hold images of `size`.
    """
    if hasattr(images, "__dask_graph__"):
        return _map_lazily(function, images)
    items = as_items(images)
    if not len(items):
        shape = getattr(images, "shape", ())[1:] or size
        return function(np.zeros(shape, np.uint8))[None][:0].copy()
    if len(items) == 1:
        with blaming(items[0], 0):
            return function(items[0])[None]

    out: list[Array] = []
    wider: dict[int, Array] = {}
    lock = threading.Lock()

    def work(index: int) -> None:
        with blaming(items[index], index):
            result = function(items[index])
        if not out:
            with lock:
                out.append(out[0] if out else np.empty((len(items), *result.shape), result.dtype))
        if result.shape != out[0].shape[1:]:
            raise ImageError(
                "the images differ in size, and so would their features: resize them first",
                name_of(items[index], index),
            )
        if result.itemsize > out[0].itemsize:
            wider[index] = result
        else:
            out[0][index] = result

    for_each_image(len(items), work, n_jobs)
    stack = out[0].astype(np.result_type(out[0], *{r.dtype for r in wider.values()}), copy=False)
    for index, result in wider.items():
        stack[index] = result
    return stack


def _map_block(function: Callable[[Item], Array], block: Array) -> Array:
    with serially():
        return map_images(function, block, 1, block.shape[1:3])


def _map_lazily(function: Callable[[Item], Array], images: Any) -> Any:
    empty = _map_block(function, np.zeros((0, *images.shape[1:]), images.dtype))
    whole = images.rechunk(dict.fromkeys(range(1, images.ndim), -1))
    return whole.map_blocks(
        partial(_map_block, function),
        drop_axis=list(range(1, images.ndim)),
        new_axis=list(range(1, empty.ndim)),
        chunks=(whole.chunks[0], *empty.shape[1:]),
        meta=empty.reshape((0,) * empty.ndim),
    )
