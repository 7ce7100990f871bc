"""The steps from each pixel to the points on a circle round it, which are interpolated.

The work is done in a slab's own dtype, on *strips* one vector wide. It interpolates along the rows,
and then between two rows. The first pass serves both of the points that lie above one another.

A step's last bits are not scikit-image's: `step_errors` bounds the gap. `exact_points` has none.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .._runtime.jit import helper, inlined, kernel
from .._runtime.pointers import aligned_floats
from .._runtime.simd import LANES

MAX_POINTS, MAX_RADIUS = 64, 1024

#: A strip has at most this many rows: one for each bit of an int64.
STRIP_ROWS = 64
#: Row y of a strip is the vector at y * LANES of a *plane*, which has this many items. The spare
#: rows keep the planes from competing for the same places in the cache.
PLANE = (STRIP_ROWS + 8) * LANES
# After four planes comes the room for a strip's pass along the rows.
_LINES = 4 * PLANE


@remembered
def circle(points: int, radius: float) -> Array:
    """Each point's row offset and column offset."""
    angles = 2 * np.pi * np.arange(points, dtype=np.float64) / points
    return np.round(np.stack([-radius * np.sin(angles), radius * np.cos(angles)], axis=1), 5)


def slab_dtype(pixels: Any, points: int) -> Any:
    """A float that is exact for the dtype `pixels`, and has a bit for each point."""
    return np.float32 if points <= 32 and np.can_cast(pixels, np.float32) else np.float64


class Strip(NamedTuple):
    """Where a strip lies."""

    #: The flat place of its first pixel in the padded slab.
    start: int
    rows: int
    margin: int
    #: The first pixel's row and column in the whole image.
    origin: tuple[int, int]


@inlined
def strip_at(
    padded: Array, margin: int, place: tuple[int, int, int], rows: int, origin: tuple[int, int]
) -> Strip:
    """The strip from (image, y, x) on, in a slab that starts at the whole image's `origin`."""
    image, y, x = place
    start = (image * padded.shape[1] + y + margin) * padded.shape[2] + x + margin
    return Strip(start, rows, margin, (origin[0] + y, origin[1] + x))


@inlined
def new_planes(like: Array, margin: int) -> Array:
    """Flat zeros of an array's dtype, for four planes and a `walker`'s own use."""
    items = _LINES + PLANE + 2 * margin * LANES
    return aligned_floats(items * like.itemsize // 4).view(like.dtype)


@inlined
def copy_centres(padded: Array, strip: Strip, planes: Array) -> None:
    """Fill the first plane with a strip's pixels."""
    for y in range(strip.rows):
        simd.store(planes, y * LANES, simd.load(padded, strip.start + y * padded.shape[2]))


class Doubts(NamedTuple):
    """The steps that are too small to trust their signs."""

    #: From `step_errors`.
    errors: Array
    #: For each point, an int64 with a bit for each row that has such a step. Bit 0 is the last row.
    rows: Array


def walker(visit: Callable[..., None]) -> Callable[..., None]:
    """Compile `walk(padded, circle, strip, planes, doubts)`, whose first plane has the centres.

    For each point and each row it calls `visit(steps, point, at, planes)`, where `at` is the row's
    place in a plane. It also writes the `doubts`, unless they are None.
    """

    def walk(padded: Array, circle: Array, strip: Strip, planes: Array, doubts: Any) -> None:
        stride, lines = padded.shape[2], _LINES + strip.margin * LANES
        last_column, done = np.nan, 0
        for turn in range(len(circle)):
            point = (turn + 1) // 2 if turn % 2 else -turn // 2 % len(circle)  # 0, 1, -1, 2, -2...
            row, column = circle[point, 0], circle[point, 1]
            above, beside = int(np.floor(row)), strip.start + int(np.floor(column))
            down, across, corner = row - above, column - np.floor(column), beside + above * stride
            if down == 0 and across == 0:
                for at in range(0, strip.rows * LANES, LANES):
                    visit(simd.load(padded, corner) - simd.load(planes, at), point, at, planes)
                    corner += stride
                continue
            # An even turn's point lies below the one before, which has left some of its rows.
            first = max(above, done) if turn % 2 == 0 and column == last_column else above
            last_column, done = column, above + strip.rows + 1
            for y in range(first, done):
                left = simd.load(padded, beside + y * stride)
                slope = simd.load(padded, beside + y * stride + 1) - left
                simd.store(planes, lines + y * LANES, simd.multiply_add(slope, across, left))
            upper, doubted = simd.load(planes, lines + above * LANES), 0
            for at in range(0, strip.rows * LANES, LANES):
                lower = simd.load(planes, lines + (above + 1) * LANES + at)
                steps = simd.multiply_add(lower - upper, down, upper - simd.load(planes, at))
                visit(steps, point, at, planes)
                if doubts is not None:  # Acting on each at once would cost a mispredicted branch.
                    sure = simd.every(simd.absolute(steps) > simd.load(doubts.errors, corner))
                    doubted = 2 * doubted + (not sure)
                upper, corner = lower, corner + stride
            if doubts is not None:
                doubts.rows[point] = doubted

    return helper(walk)


@kernel
def step_errors(padded: Array) -> Array:
    """For each square of four pixels, the size above which a step into it has a sure sign.

    It lies at the first pixel's flat place. It is negative if all four are equal.
    """
    errors, stride = np.empty(padded.size, padded.dtype), padded.shape[2]
    # Room for two of our roundings of a pixel, and sixteen of scikit-image's.
    share = np.finfo(padded.dtype).eps + 2.0**-49
    for at in range(0, padded.size - stride, LANES):
        first = simd.load(padded, at)
        spread = simd.absolute(simd.load(padded, at + 1) - first)
        spread += simd.absolute(simd.load(padded, at + stride) - first)
        spread += simd.absolute(simd.load(padded, at + stride + 1) - first)
        # Room for 32 roundings of a float32 difference, and for underflow.
        error = spread * 2.0**-19 + 2.0**-126 + simd.absolute(first) * share
        simd.store(errors, at, simd.where(spread == 0, -1, error))
    return errors


@inlined
def _between(first: Any, second: Any, place: Any) -> Any:
    fraction = place - simd.floor(place)
    return simd.where(first == second, first, (1 - fraction) * first + fraction * second)


@inlined
def _doubles(padded: Array, at: int) -> Any:
    return simd.convert(simd.load(padded, at), np.float64)


@inlined
def exact_points(padded: Array, circle: Array, strip: Strip, point: int, y: int) -> Any:
    """One point of each pixel in a strip's row, interpolated to the last bit as scikit-image does.

    The last bits of a point's place vary with the centre's place in the image. They decide exact
    ties, which 8-bit photographs are full of.
    """
    row, column, stride = circle[point, 0], circle[point, 1], padded.shape[2]
    at = strip.start + (y + int(np.floor(row))) * stride + int(np.floor(column))
    columns = simd.convert(simd.lane_numbers(), np.float64) + strip.origin[1] + column
    upper = _between(_doubles(padded, at), _doubles(padded, at + 1), columns)
    lower = _between(_doubles(padded, at + stride), _doubles(padded, at + stride + 1), columns)
    return _between(upper, lower, simd.like(upper, strip.origin[0] + y + row))
