"""An operation turns images into maps. Here it is run on a large image, a block at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from .._runtime.arrays import Array, aligned, round_up
from .._runtime.errors import ImageError
from .._runtime.threads import serially
from ..images.lazy_arrays import read_around
from ..images.missing import has_nan, nan_for_masked
from ..images.pixels import as_numbers
from .blocks import Block, Edges, blocks_between, chunked_edges, least_side, with_margins, within

# The most that a pixel itself takes.
_PIXEL_BYTES = 8


@dataclass(slots=True)
class Operation:
    """A way to turn images (..., H, W) into maps (..., maps, h, w), where h = ceil(H / stride)."""

    #: `write(images, out)`, for NumPy arrays.
    write: Callable[[Array, Array], None]
    #: The length of the axis of maps, or nothing for one map without such an axis.
    maps: tuple[int, ...]
    dtype: np.dtype[Any]
    stride: int
    #: How many pixels away a result's inputs lie, and whether they wrap round the border.
    reach: int
    wraps: bool
    #: A result depends on neighbours along this many of the last axes.
    dimensions: int = 2
    #: The bytes of scratch space that `write` takes for each pixel of one image.
    scratch: int = 0
    #: `reach` where pixels are missing. With 0, missing pixels are refused.
    gap_reach: int = 0

    def result_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        """That of the maps of images of `shape`."""
        rows = -(-shape[-2] // self.stride)
        columns = -(-shape[-1] // self.stride)
        return *shape[:-2], *self.maps, rows, columns

    def strides(self, ndim: int) -> list[int]:
        """The stride along each of the images' axes."""
        return [1] * (ndim - 2) + [self.stride] * 2

    def margins(self, ndim: int, has_gaps: bool = True) -> list[int]:
        """A block's margin along each of the images' axes. It is a multiple of the stride."""
        reach = self.reach
        if has_gaps:
            reach = max(reach, self.gap_reach)
        margins = [0] * ndim
        strides = self.strides(ndim)
        for axis in range(-self.dimensions, 0):
            margins[axis] = round_up(reach, strides[axis])
        return margins


def write_blocks(operation: Operation, images: Any, order: list[int], out: Any) -> None:
    """Write the results of `images.transpose(order)`. Either array may be lazy."""
    shape = [images.shape[axis] for axis in order]
    chunks = _chunks_to_follow(operation, images, order, out)
    margins = operation.margins(len(shape))
    for block in blocks_between(_edges(operation, shape, chunks, may_grow=True)):
        read = with_margins(block, margins, shape, operation.wraps)
        as_stored = tuple(read[axis] for axis in np.argsort(order))
        pixels = read_around(images, as_stored).transpose(order)
        out[_results_of(block, operation.stride)] = _block_results(operation, shape, block, pixels)


def lazy_results(operation: Operation, images: Any, order: list[int]) -> Any:
    """The results of the Dask array `images.transpose(order)`, as a lazy Dask array."""
    import dask.array as da

    images = images.transpose(order)
    edges = _edges(operation, images.shape, images.chunksize, may_grow=False)
    strides = operation.strides(images.ndim)
    margins = operation.margins(images.ndim)
    pixel_chunks = []
    result_chunks = []
    for axis, cuts in enumerate(edges):
        sides = tuple(stop - start for start, stop in pairwise(cuts))
        pixel_chunks.append(sides)
        result_chunks.append(tuple(math.ceil(side / strides[axis]) for side in sides))
        if len(sides) == 1:  # As in `with_margins`, a whole axis has none.
            margins[axis] = 0

    boundary = "periodic" if operation.wraps else "none"
    padded = da.overlap.overlap(
        images.rechunk(pixel_chunks),
        depth=tuple(margins),
        boundary=boundary,
        allow_rechunk=False,
    )
    new_axis = None
    if operation.maps:
        new_axis = [images.ndim - 2]
        result_chunks.insert(-2, operation.maps)
    return padded.map_blocks(
        partial(_task, operation, edges),
        new_axis=new_axis,
        chunks=tuple(result_chunks),
        meta=np.empty((0,) * len(result_chunks), operation.dtype),
    )


def _task(operation: Operation, edges: Edges, pixels: Array, block_id: Any = None) -> Array:
    """What Dask runs on each block. `block_id` counts blocks along the axes of the results."""
    numbers = _without_maps(block_id, len(edges))
    block = tuple(slice(cuts[at], cuts[at + 1]) for cuts, at in zip(edges, numbers, strict=True))
    shape = [cuts[-1] for cuts in edges]
    with serially():
        results = _block_results(operation, shape, block, pixels)
    return np.ascontiguousarray(results)  # A view would keep the margin's results alive.


def _chunks_to_follow(operation: Operation, images: Any, order: list[int], out: Any) -> list[int]:
    """In pixels. Writing part of a chunk costs more than reading part of one, so `out` decides."""
    written = getattr(out, "shards", None) or getattr(out, "chunks", None)
    if written:
        *others, rows, columns = _without_maps(written, len(order))
        return [*others, rows * operation.stride, columns * operation.stride]
    read = getattr(images, "chunksize", None) or getattr(images, "chunks", [1] * len(order))
    return [read[axis] for axis in order]


def _edges(
    operation: Operation, shape: Sequence[int], chunks: Sequence[int], may_grow: bool
) -> Edges:
    margins = operation.margins(len(shape))
    # Most blocks have no gaps, so it is their margins that must stay a small part of the work.
    usual_margins = operation.margins(len(shape), has_gaps=False)
    least = [1] * len(shape)
    for axis, margin in enumerate(margins):
        if margin:
            least[axis] = max(least_side(usual_margins[axis]), margin)
    result_bytes = math.prod(operation.maps) * operation.dtype.itemsize / operation.stride**2
    return chunked_edges(
        shape,
        chunks,
        least=least,
        margins=margins,
        strides=operation.strides(len(shape)),
        pixel_bytes=_PIXEL_BYTES + operation.scratch + result_bytes,
        may_grow=may_grow,
    )


def _block_results(
    operation: Operation, shape: Sequence[int], block: Block, pixels: Array
) -> Array:
    """The block's own results, from its `pixels` with their margins."""
    read = with_margins(block, operation.margins(len(shape)), shape, operation.wraps)
    if operation.gap_reach:
        pixels = nan_for_masked(pixels)
        if not has_nan(pixels):  # Then narrower margins are enough.
            margins = operation.margins(len(shape), has_gaps=False)
            needed = with_margins(block, margins, shape, operation.wraps)
            pixels = pixels[within(needed, read)]
            read = needed
    pixels = as_numbers(pixels, "images", error=ImageError)
    out = aligned(operation.result_shape(pixels.shape), operation.dtype, np.empty)
    operation.write(pixels, out)
    return out[_results_of(within(block, read), operation.stride)]


def _results_of(block: Block, stride: int) -> tuple[Any, ...]:
    """The index of a block's results, in all the maps."""
    rows, columns = (slice(own.start // stride, math.ceil(own.stop / stride)) for own in block[-2:])
    return *block[:-2], ..., rows, columns


def _without_maps(items: Sequence[Any], ndim: int) -> tuple[Any, ...]:
    """Of items for the results' axes, those for the images' `ndim` axes."""
    return *items[: ndim - 2], *items[-2:]
