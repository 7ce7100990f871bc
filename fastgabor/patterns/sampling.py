"""The steps from each pixel to the points on a circle round it, which are interpolated.

The work is done on *strips* of a slab, one vector wide, and in the slab's own dtype. A step's last
bits are not scikit-image's. `step_errors` bounds the gap, and `exact_points` has none.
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
    #: That pixel's row and column in the whole image.
    origin: tuple[int, int]


@inlined
def place_of(padded: Array, margin: int, image: int, y: int, x: int) -> int:
    """The flat place of a slab's pixel (y, x)."""
    return (image * padded.shape[1] + y + margin) * padded.shape[2] + x + margin


@helper
def new_planes(count: int, dtype: Any) -> Array:
    """Flat zeros for at least so many planes."""
    return aligned_floats(2 * PLANE * count).view(dtype)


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
        stride = padded.shape[2]
        for point in range(len(circle)):
            row, column = np.floor(circle[point, 0]), np.floor(circle[point, 1])
            down, across = circle[point, 0] - row, circle[point, 1] - column
            corner = strip.start + int(row) * stride + int(column)
            if down == 0 and across == 0:
                for at in range(0, strip.rows * LANES, LANES):
                    steps = simd.load(padded, corner) - simd.load(planes, at)
                    visit(steps, point, at, planes)
                    corner += stride
                continue
            # Only differences are weighted. So equal pixels give an exact step, and a bright
            # image's steps are as accurate as a dark one's.
            upper, doubted = simd.load(padded, corner), 0
            upper_slope = simd.load(padded, corner + 1) - upper
            for at in range(0, strip.rows * LANES, LANES):
                lower = simd.load(padded, corner + stride)
                lower_slope = simd.load(padded, corner + stride + 1) - lower
                steps = upper - simd.load(planes, at)
                steps = simd.multiply_add(upper_slope, across * (1 - down), steps)
                steps = simd.multiply_add(lower - upper, down, steps)
                steps = simd.multiply_add(lower_slope, across * down, steps)
                visit(steps, point, at, planes)
                if doubts is not None:  # Acting on each at once would cost a mispredicted branch.
                    sure = simd.every(simd.absolute(steps) > simd.load(doubts.errors, corner))
                    doubted = 2 * doubted + (not sure)
                upper, upper_slope, corner = lower, lower_slope, corner + stride
            if doubts is not None:
                doubts.rows[point] = doubted

    return helper(walk)


@kernel
def step_errors(padded: Array) -> Array:
    """For each square of four pixels, the size above which a step into it has a sure sign.

    It lies at the first pixel's flat place. It is negative if all four are equal.
    """
    errors, stride = np.empty(padded.size, padded.dtype), padded.shape[2]
    for at in range(0, padded.size - stride, LANES):
        first = simd.load(padded, at)
        spread = simd.absolute(simd.load(padded, at + 1) - first)
        spread += simd.absolute(simd.load(padded, at + stride) - first)
        spread += simd.absolute(simd.load(padded, at + stride + 1) - first)
        # Room for 32 roundings of a float32 difference, 16 of a float64 pixel, and underflow.
        error = spread * 2.0**-19 + simd.absolute(first) * 2.0**-49 + 2.0**-126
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
