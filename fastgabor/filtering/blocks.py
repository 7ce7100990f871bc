"""Cuts images that are too large for memory into blocks, whose results join without seams.

A block is filtered with a margin of its neighbours' pixels, and the margin's results are dropped.
At the image's own edge it has no margin, so that the border is made as for the whole image.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Array, aligned, round_up
from .._runtime.errors import ImageError
from .._runtime.threads import serially
from ..images.large import read_around, slice_within
from ..images.missing import has_nan, nan_for_masked
from ..images.pixels import as_numbers

#: About the most that a block's pixels, results and scratch space take, without its margin.
BLOCK_BYTES = 160 << 20
# A block's side is at least this many margins, and this many pixels.
_LEAST_MARGINS, _LEAST_SIDE = 4, 64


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
        return *shape[:-2], *self.maps, -(-shape[-2] // self.stride), -(-shape[-1] // self.stride)


class _Cuts(NamedTuple):
    """How one axis is cut. The margin and the blocks' starts are multiples of the stride."""

    edges: list[int]
    margin: int
    #: The part of the margin that a block without missing pixels needs.
    plain_margin: int
    stride: int
    wraps: bool

    def window(self, block: int) -> slice:
        """The pixels that a block reads."""
        start, stop = self.edges[block] - self.margin, self.edges[block + 1] + self.margin
        return slice(start, stop) if self.wraps else slice(max(start, 0), min(stop, self.edges[-1]))

    def results(self, block: int, origin: int = 0) -> slice:
        """The block's own results, among those of the pixels from `origin` on."""
        return slice(*(-((origin - edge) // self.stride) for edge in self.edges[block : block + 2]))


def _cut(
    operation: Operation, shape: Sequence[int], chunks: Sequence[int], grow: bool
) -> list[_Cuts]:
    """Blocks of `chunks` pixels, halved until they fit in memory and, with `grow`, doubled."""
    axes = range(-len(shape), 0)
    strides = [operation.stride if axis >= -2 else 1 for axis in axes]
    plain, margins = (
        [round_up(reach, strides[a]) * (a >= -operation.dimensions) for a in axes]
        for reach in (operation.reach, max(operation.reach, operation.gap_reach))
    )
    least = [
        max(_LEAST_MARGINS * plain[a], margins[a], _LEAST_SIDE) if margins[a] else 1 for a in axes
    ]
    # Each pixel takes up to 8 bytes itself.
    results = math.prod(operation.maps) * operation.dtype.itemsize / operation.stride**2
    each = 8 + operation.scratch + results
    sides = [min(round_up(least[a], max(1, chunks[a])), max(1, shape[a])) for a in axes]
    while math.prod(sides) * each > BLOCK_BYTES:
        axis = max(axes, key=lambda a: sides[a] / least[a])
        if sides[axis] < 2 * least[axis]:
            break
        sides[axis] = -(-sides[axis] // 2)
    while grow and 2 * math.prod(sides) * each <= BLOCK_BYTES:
        if not (short := [a for a in axes if sides[a] < shape[a]]):
            break
        # Grow the shortest axis that has a margin, which keeps the margins' share smallest.
        axis = min(short, key=lambda a: (not margins[a], sides[a]))
        sides[axis] = min(2 * sides[axis], shape[axis])

    cuts = []
    for a in axes:
        side = round_up(sides[a], strides[a])
        # Dask takes a margin from the adjacent block alone, so no block may be shorter than one.
        edges = [0, *range(side, shape[a] - max(margins[a] - 1, 0), side), shape[a]]
        own = (margins[a], plain[a]) if len(edges) > 2 else (0, 0)
        cuts.append(_Cuts(edges, *own, strides[a], operation.wraps))
    return cuts


def _with_maps(items: Sequence[Any], maps: Any) -> tuple[Any, ...]:
    """Insert any items for the axis of maps into items for the images' axes."""
    return *items[:-2], *maps, *items[-2:]


def _without_maps(items: Sequence[Any], axes: int) -> tuple[Any, ...]:
    """Of items for the results' axes, those for the images' `axes`."""
    return *items[: axes - 2], *items[-2:]


def _trimmed(cuts: list[_Cuts], pixels: Array, block: Sequence[int]) -> tuple[list[_Cuts], Array]:
    """The cuts and a block's pixels, with their plain margins alone."""
    narrow = [cut._replace(margin=cut.plain_margin) for cut in cuts]
    windows = (
        slice_within(inner.window(at), outer.window(at))
        for inner, outer, at in zip(narrow, cuts, block, strict=True)
    )
    return narrow, pixels[tuple(windows)]


def _block_results(
    operation: Operation, cuts: list[_Cuts], pixels: Array, block: Sequence[int]
) -> Array:
    if operation.gap_reach:
        pixels = nan_for_masked(pixels)
        if not has_nan(pixels):
            cuts, pixels = _trimmed(cuts, pixels, block)
    pixels = as_numbers(pixels, "images", error=ImageError)
    out = aligned(operation.result_shape(pixels.shape), operation.dtype, np.empty)
    operation.write(pixels, out)
    own = [cut.results(at, cut.window(at).start) for cut, at in zip(cuts, block, strict=True)]
    return out[_with_maps(own, [...])]


def write_blocks(operation: Operation, images: Any, order: list[int], out: Any) -> None:
    """Write the results of `images.transpose(order)`. Either array may be lazy."""
    shape = [images.shape[axis] for axis in order]
    # Whole chunks are quickest to read and, above all, to write.
    if written := getattr(out, "shards", None) or getattr(out, "chunks", None):
        *chunks, rows, columns = _without_maps(written, len(shape))
        chunks += [rows * operation.stride, columns * operation.stride]
    else:
        read = getattr(images, "chunksize", None) or getattr(images, "chunks", [1] * len(shape))
        chunks = [read[axis] for axis in order]
    cuts = _cut(operation, shape, chunks, grow=True)
    for block in product(*(range(len(cut.edges) - 1) for cut in cuts)):
        window = tuple(cuts[axis].window(block[axis]) for axis in np.argsort(order))
        pixels = read_around(images, window).transpose(order)
        place = _with_maps(list(map(_Cuts.results, cuts, block, strict=True)), [...])
        out[place] = _block_results(operation, cuts, pixels, block)


def _task(operation: Operation, cuts: list[_Cuts], pixels: Array, block_id: Any = None) -> Array:
    with serially():
        results = _block_results(operation, cuts, pixels, _without_maps(block_id, len(cuts)))
    return np.ascontiguousarray(results)  # A view would keep the margin's results alive.


def lazy_results(operation: Operation, images: Any, order: list[int]) -> Any:
    """The results of the Dask array `images.transpose(order)`, as a lazy Dask array."""
    import dask.array as da

    images = images.transpose(order)
    cuts = _cut(operation, images.shape, images.chunksize, grow=False)
    windows = da.overlap.overlap(
        images.rechunk([tuple(b - a for a, b in pairwise(cut.edges)) for cut in cuts]),
        depth=tuple(cut.margin for cut in cuts),
        boundary="periodic" if operation.wraps else "none",
        allow_rechunk=False,
    )
    results = (map(cut.results, range(len(cut.edges) - 1)) for cut in cuts)
    chunks = [tuple(part.stop - part.start for part in parts) for parts in results]
    return windows.map_blocks(
        partial(_task, operation, cuts),
        new_axis=[images.ndim - 2] if operation.maps else None,
        chunks=_with_maps(chunks, zip(operation.maps)),
        meta=np.empty((0,) * (images.ndim + len(operation.maps)), operation.dtype),
    )
