"""Describes each image of a collection: in parallel, and many small images in one call."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._runtime.arrays import Array
from .._runtime.errors import ImageError
from .._runtime.threads import for_each_run, process_lock, serially
from .collection import (
    USUAL_SIZE,
    Images,
    Item,
    as_collection,
    as_items,
    blaming,
    check_collection,
    load_gray,
)
from .missing import is_masked, is_plain
from .pixels import MAX_PIXELS
from .reading import AS_VIEWED, Reading

#: Gives an empty array (n, *shape) of a dtype, for the results of a stack of n images.
type Place = Callable[[tuple[int, ...], DTypeLike], Array]
#: Describes a stack (n, H, W) of grey images, the first of which has the given index.
type Describer = Callable[[Array, int, Place], object]

# The most images, and pixels, that a thread describes in one call. Such a batch is a *run*.
_RUN_IMAGES, _RUN_PIXELS = 128, 2**20


def _load_runs(items: Sequence[Item], run: slice, reading: Reading) -> Iterator[tuple[int, Array]]:
    """The grey images of `items[run]`, in stacks of one shape and dtype, with their first index."""
    if isinstance(items, np.ndarray) and _needs_no_loading(stack := items[run], reading):
        yield run.start, np.asarray(stack)
        return
    waiting: list[Array] = []
    for index in range(run.start, run.stop):
        try:
            image = load_gray(items[index], reading)
        except ImageError:
            with blaming(items[index], index):
                raise
        if waiting and (image.shape != waiting[0].shape or image.dtype != waiting[0].dtype):
            yield index - len(waiting), _stacked(waiting)
        waiting.append(image)
        if len(waiting) * image.size >= _RUN_PIXELS or index == run.stop - 1:
            yield index + 1 - len(waiting), _stacked(waiting)


def _needs_no_loading(stack: Array, reading: Reading) -> bool:
    """Whether loading the images one by one would change none of them, and refuse none."""
    if stack.ndim != 3 or stack.dtype.kind not in "buif":
        return False
    if not 0 < stack.shape[1] * stack.shape[2] <= MAX_PIXELS:
        return False
    return is_plain(stack, reading.no_data) if reading.raw else not is_masked(stack)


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
) -> Array:
    """`map_images` for a sequence of items, or for a stack (n, H, W) of any width.

    A function that does little for each image may ask for runs that are some times `longer`.
    """
    if not len(items):
        shape = getattr(items, "shape", ())[1:] or size
        return map_items(function, [np.zeros(shape, np.uint8)], n_jobs)[:0].copy()
    results = _Results(len(items))

    def describe(first: int, stack: Array) -> None:
        function(stack, first, partial(results.place, first, len(stack)))

    def work(run: slice) -> None:
        for first, stack in _load_runs(items, run, reading):
            try:
                describe(first, stack)
            except ImageError:
                for at in range(first, first + len(stack)):  # Find the image that is to blame.
                    with blaming(items[at], at):
                        if len(stack) == 1:
                            raise
                        describe(at, stack[at - first, None])
                raise

    pixels = math.prod(getattr(items[0], "shape", USUAL_SIZE)[:2])
    for_each_run(len(items), longer * min(_RUN_IMAGES, _RUN_PIXELS // max(1, pixels)), work, n_jobs)
    return results.whole()


class _Results:
    """The one array that all threads write to. The first result decides its shape and dtype."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._out: Array | None = None
        self._others: dict[int, Array] = {}

    def place(self, first: int, count: int, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        with process_lock:
            if self._out is None:
                self._out = np.empty((self._count, *shape), dtype)
        if shape != self._out.shape[1:]:
            raise ImageError(
                "the images differ in size, and so would their features: resize them first"
            )
        if dtype == self._out.dtype:
            return self._out[first : first + count]
        self._others[first] = np.empty((count, *shape), dtype)
        return self._others[first]

    def whole(self) -> Array:
        assert self._out is not None
        if not self._others:
            return self._out
        dtypes = {part.dtype for part in self._others.values()}
        out = self._out.astype(np.result_type(self._out, *dtypes), copy=False)
        for first, part in self._others.items():
            out[first : first + len(part)] = part
        return out


def _map_block(function: Callable[[Array], Array], block: Array) -> Array:
    with serially():
        return function(block)


def map_lazily(function: Callable[[Array], Array], images: Any) -> Any:
    """A lazy Dask array of `function(block)` for each block of the Dask array `images`."""
    empty = _map_block(function, np.zeros((0, *images.shape[1:]), images.dtype))
    whole = images.rechunk(dict.fromkeys(range(1, images.ndim), -1))
    return whole.map_blocks(
        partial(_map_block, function),
        drop_axis=list(range(1, images.ndim)),
        new_axis=list(range(1, empty.ndim)),
        chunks=(whole.chunks[0], *empty.shape[1:]),
        meta=empty.reshape((0,) * empty.ndim),
    )
