"""Describes each image of a collection: in parallel, and many small images in one call."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._runtime.arrays import Array
from .._runtime.errors import ImageError
from .._runtime.threads import for_each_batch, process_lock, serially
from .collection import (
    USUAL_SIZE,
    Images,
    Item,
    as_collection,
    as_items,
    blaming,
    check_collection,
    fetched_image,
    load_gray,
)
from .missing import is_masked, is_plain
from .pixels import MAX_PIXELS, luma
from .rasters import as_raster
from .read_image import AS_VIEWED, Reading

#: Gives an empty array (n, *shape) of a dtype, for the results of a stack of n images.
type Place = Callable[[tuple[int, ...], DTypeLike], Array]
#: Describes a stack (n, H, W) of grey images, the first of which has the given index.
type Describer = Callable[[Array, int, Place], object]

# The most images, and pixels, in a batch that a thread describes in one call.
_BATCH_IMAGES = 128
_BATCH_PIXELS = 2**20


def _load_stacks(
    items: Sequence[Item], batch: slice, reading: Reading, band_axis: int | None
) -> Iterator[tuple[int, Array]]:
    """The images of `items[batch]`, in stacks of one shape and dtype, with their first index."""
    if isinstance(items, np.ndarray) and _can_load_at_once(items[batch], reading, band_axis):
        yield batch.start, _loaded_at_once(np.asarray(items[batch]), band_axis)
        return
    waiting: list[Array] = []
    first = batch.start
    for index in range(batch.start, batch.stop):
        try:
            if band_axis is None:
                image = load_gray(items[index], reading)
            else:
                image = as_raster(fetched_image(items[index]), band_axis, reading).read()
        except ImageError:  # Entering `blaming` for every image would slow small ones down.
            with blaming(items[index], index):
                raise
        if waiting and (image.shape != waiting[0].shape or image.dtype != waiting[0].dtype):
            yield first, _stacked(waiting)
        if not waiting:
            first = index
        waiting.append(image)
        if len(waiting) * image.size >= _BATCH_PIXELS or index == batch.stop - 1:
            yield first, _stacked(waiting)


def _can_load_at_once(stack: Array, reading: Reading, band_axis: int | None) -> bool:
    """Whether loading the images one by one would refuse none, and find no missing pixel."""
    if band_axis is None:
        has_known_axes = stack.ndim == 3 or stack.shape[3:] in ((1,), (3,))
    else:
        has_known_axes = stack.ndim == 4
    if not has_known_axes or stack.dtype.kind not in "buif":
        return False
    if not 0 < stack.size <= len(stack) * MAX_PIXELS:
        return False
    if reading.raw:
        return is_plain(stack, reading.no_data)
    return not is_masked(stack)


def _loaded_at_once(stack: Array, band_axis: int | None) -> Array:
    if band_axis is not None:
        return np.moveaxis(stack, 1 + band_axis, 1)
    if stack.ndim == 3:
        return stack
    if stack.shape[3] == 3:
        return luma(stack)
    return stack[..., 0]


def _stacked(images: list[Array]) -> Array:
    """Empty the list into a stack. A lone image, which may be very large, is not copied."""
    stack = images[0][None] if len(images) == 1 else np.array(images)
    images.clear()
    return stack


def map_images(
    function: Describer,
    images: Images,
    n_jobs: int | None,
    size: tuple[int, int] = USUAL_SIZE,
) -> Array:
    """The results of `function` for a collection, in the widest dtype that any of them has.

    Items are decoded as they are needed, so only the results take memory. A Dask array gives a
    lazy Dask array. An empty list is taken to hold images of `size`.
    """
    images = as_collection(images)
    if hasattr(images, "__dask_graph__"):
        check_collection(images.shape)
        return map_lazily(partial(map_items, function, n_jobs=1), images)
    return map_items(function, as_items(images), n_jobs, size)


def map_items(
    function: Describer,
    items: Any,
    n_jobs: int | None,
    size: tuple[int, int] = USUAL_SIZE,
    longer: int = 1,
    reading: Reading = AS_VIEWED,
    band_axis: int | None = None,
) -> Array:
    """`map_images` for a sequence of items, or for a stack (n, H, W) of any width.

    A function that does little for each image may ask for batches `longer` times as long.
    If each image has a `band_axis`, 0 or 2, the function gets stacks (n, bands, H, W).
    """
    if not len(items):  # One blank image shows the shape and dtype that results would have.
        shape = getattr(items, "shape", ())[1:] or size
        blank = np.zeros(shape, np.uint8)
        return map_items(function, [blank], n_jobs, band_axis=band_axis)[:0].copy()
    results = _Results(len(items))

    def describe(first: int, stack: Array) -> None:
        function(stack, first, partial(results.place, first, len(stack)))

    def work(batch: slice) -> None:
        for first, stack in _load_stacks(items, batch, reading, band_axis):
            try:
                describe(first, stack)
            except ImageError:
                for at in range(first, first + len(stack)):  # Find the image that is to blame.
                    with blaming(items[at], at):
                        if len(stack) == 1:
                            raise
                        describe(at, stack[at - first, None])
                raise

    first_shape = getattr(items[0], "shape", USUAL_SIZE)
    if band_axis is None:  # Colours become one grey.
        first_shape = first_shape[:2]
    pixels = math.prod(first_shape)
    batch_size = longer * min(_BATCH_IMAGES, _BATCH_PIXELS // max(1, pixels))
    for_each_batch(len(items), batch_size, work, n_jobs)
    return results.whole()


class _Results:
    """The one array that all threads write to. The first result decides its shape and dtype."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._out: Array | None = None
        #: The results of another dtype, by their first index.
        self._others: dict[int, Array] = {}

    def place(self, first: int, count: int, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """The array to fill with the results of `count` images, from index `first` on."""
        with process_lock:
            if self._out is None:
                self._out = np.empty((self._count, *shape), dtype)
        if shape != self._out.shape[1:]:
            raise ImageError(
                "the images differ in size or in their number of bands, and so would their"
                " features: make them alike first"
            )
        if dtype == self._out.dtype:
            return self._out[first : first + count]
        self._others[first] = np.empty((count, *shape), dtype)
        return self._others[first]

    def whole(self) -> Array:
        """All the results, in a dtype that holds each."""
        assert self._out is not None
        if not self._others:
            return self._out
        dtypes = {part.dtype for part in self._others.values()}
        out = self._out.astype(np.result_type(self._out, *dtypes), copy=False)
        for first, part in self._others.items():
            out[first : first + len(part)] = part
        return out


def _map_chunk(function: Callable[[Array], Array], chunk: Array) -> Array:
    with serially():  # Dask has threads of its own.
        return function(chunk)


def map_lazily(function: Callable[[Array], Array], images: Any) -> Any:
    """A lazy Dask array of `function(chunk)` for each chunk of the Dask array `images`."""
    empty = _map_chunk(function, np.zeros((0, *images.shape[1:]), images.dtype))
    whole = images.rechunk(dict.fromkeys(range(1, images.ndim), -1))
    return whole.map_blocks(
        partial(_map_chunk, function),
        drop_axis=list(range(1, images.ndim)),
        new_axis=list(range(1, empty.ndim)),
        chunks=(whole.chunks[0], *empty.shape[1:]),
        meta=empty.reshape((0,) * empty.ndim),
    )
