"""Cuts an image that is too large for memory into blocks, and gives each block its margins.

A block is filtered with a margin of its neighbours' pixels, and the margin's results are dropped.
So the blocks' results join without seams. At the image's own edge a block has no margin, and the
border is made as for the whole image.

Nothing here reads a pixel. `operations.py` turns blocks into maps, and `features/zones.py` turns
them into features.
"""

import math
from collections.abc import Sequence
from itertools import pairwise, product

from .._runtime.arrays import round_up
from ..images.lazy_arrays import slice_within

#: A slice of each axis.
type Block = tuple[slice, ...]
#: For each axis, where each block starts and the last one ends.
type Edges = list[list[int]]

#: For `chunked_edges`: about the most that a block's pixels, results and scratch space take.
BLOCK_BYTES = 160 << 20
# A side of such a block is at least this many margins, so that margins stay a small part of the
# work, and at least this many pixels.
_LEAST_MARGINS = 4
_LEAST_SIDE = 64

# For `even_edges`: a block has about this many pixels in all its bands. It is larger if its side
# would otherwise be less than _EVEN_MARGINS margins.
_EVEN_VALUES = 2**22
_EVEN_MARGINS = 8


def blocks_between(edges: Edges) -> list[Block]:
    """Every block, with the last axis changing fastest."""
    slices = [[slice(start, stop) for start, stop in pairwise(axis)] for axis in edges]
    return list(product(*slices))


def with_margins(block: Block, margins: Sequence[int], shape: Sequence[int], wraps: bool) -> Block:
    """The pixels that a block reads from an image of `shape`.

    If the border `wraps`, a slice may pass the end of its axis, as `read_around` expects.
    """
    widened = []
    for own, margin, length in zip(block, margins, shape, strict=True):
        start = own.start - margin
        stop = own.stop + margin
        is_whole_axis = own.start == 0 and own.stop == length
        if is_whole_axis or not wraps:
            start = max(start, 0)
            stop = min(stop, length)
        widened.append(slice(start, stop))
    return tuple(widened)


def within(inner: Block, outer: Block) -> Block:
    """`inner`, counted from the corner of `outer`."""
    return tuple(map(slice_within, inner, outer, strict=True))


def even_edges(area: Block, bands: int, margin: int) -> Edges:
    """Cut some rows and columns into blocks of equal size.

    This is for features. They depend a little on where the cuts lie, so the way in which an image
    is stored must have no say.
    """
    longest = max(int((_EVEN_VALUES / bands) ** 0.5), _EVEN_MARGINS * margin)
    edges = []
    for axis in area:
        length = axis.stop - axis.start
        count = math.ceil(length / longest)
        edges.append([axis.start + math.ceil(at * length / count) for at in range(count + 1)])
    return edges


def least_side(margin: int) -> int:
    """The shortest side of a block that is worth its margins."""
    return max(_LEAST_MARGINS * margin, _LEAST_SIDE)


def chunked_edges(
    shape: Sequence[int],
    chunks: Sequence[int],
    *,
    least: Sequence[int],
    margins: Sequence[int],
    strides: Sequence[int],
    pixel_bytes: float,
    may_grow: bool,
) -> Edges:
    """Cut an array into blocks that follow its `chunks`, which are quickest to handle whole.

    A block starts as the fewest chunks that reach the `least` sides. It is halved until it fits in
    BLOCK_BYTES or, if it `may_grow`, doubled while it does. Edges are multiples of the `strides`.
    """
    most_pixels = BLOCK_BYTES / pixel_bytes
    sides = []
    for length, chunk, shortest in zip(shape, chunks, least, strict=True):
        whole_chunks = round_up(shortest, max(1, chunk))
        sides.append(min(whole_chunks, max(1, length)))
    _shrink(sides, least, most_pixels)
    if may_grow:
        _grow(sides, shape, margins, most_pixels)

    edges = []
    for length, side, margin, stride in zip(shape, sides, margins, strides, strict=True):
        step = round_up(side, stride)
        # Dask takes a margin from the adjacent block alone, so no block may be shorter than one.
        last_start = length - max(margin, 1)
        edges.append([0, *range(step, last_start + 1, step), length])
    return edges


def _shrink(sides: list[int], least: Sequence[int], most_pixels: float) -> None:
    """Halve the side that has the most to spare, until the block fits or no side can be halved."""
    while math.prod(sides) > most_pixels:
        axis = max(range(len(sides)), key=lambda axis: sides[axis] / least[axis])
        if sides[axis] < 2 * least[axis]:
            return
        sides[axis] = math.ceil(sides[axis] / 2)


def _grow(
    sides: list[int], shape: Sequence[int], margins: Sequence[int], most_pixels: float
) -> None:
    """Double the shortest side that has a margin, which keeps the margins' share smallest."""
    while 2 * math.prod(sides) <= most_pixels:
        short_axes = [axis for axis in range(len(sides)) if sides[axis] < shape[axis]]
        if not short_axes:
            return
        axis = min(short_axes, key=lambda axis: (margins[axis] == 0, sides[axis]))
        sides[axis] = min(2 * sides[axis], shape[axis])
