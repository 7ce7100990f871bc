"""The points on a circle round each pixel, interpolated to the last bit as scikit-image does.

That interpolates along the rows, and then between two rows. The work is done on *strips*, one
vector wide, where a pass along the rows serves every row of centres, and both of the points that
lie above one another.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .._runtime.jit import helper, inlined
from .._runtime.pointers import aligned_floats
from .._runtime.simd import LANES

MAX_POINTS, MAX_RADIUS = 64, 1024

#: A strip has at most this many rows, so that all that is known of it fits the first cache.
STRIP_ROWS = 40
#: Row y of a strip is the vector at y * LANES of a *plane*, which has this many items.
PLANE = STRIP_ROWS * LANES


@remembered
def circle(points: int, radius: float) -> Array:
    """Each point's row offset, column offset and number, in order of column and then of row."""
    numbers = np.arange(points, dtype=np.float64)
    angles = 2 * np.pi * numbers / points
    rows, columns = np.round([-radius * np.sin(angles), radius * np.cos(angles)], 5)
    return np.stack([rows, columns, numbers], axis=1)[np.lexsort((rows, columns))]


class Sampler(NamedTuple):
    """A circle on one of `bands.py`'s padded bands."""

    padded: Array
    margin: int
    circle: Array
    #: The image's column at which the band starts.
    left: int
    #: (points, rows): how far past a whole row each point lies, for each row of centres.
    downs: Array
    #: Room for a strip's pass along the rows.
    line: Array


@inlined
def planes(count: int) -> Array:
    """Flat float64 zeros for so many planes."""
    return aligned_floats(2 * PLANE * count).view(np.float64)


@helper
def new_sampler(padded: Array, margin: int, circle: Array, top: int, left: int) -> Sampler:
    """For a band that starts at the image's pixel (top, left).

    The last bits of a point's place vary with the centre's place in the image. They decide exact
    ties, which 8-bit photographs are full of.
    """
    downs = np.empty((len(circle), padded.shape[1] - 2 * margin))
    for point in range(len(circle)):
        for y in range(downs.shape[1]):
            row = top + y + circle[point, 0]
            downs[point, y] = row - np.floor(row)
    return Sampler(padded, margin, circle, left, downs, planes(2 + 2 * margin // STRIP_ROWS))


@inlined
def place_of(sampler: Sampler, image: int, y: int, x: int) -> int:
    """The flat place in `sampler.padded` of the band's pixel (y, x)."""
    _, rows, stride = sampler.padded.shape
    return (image * rows + y + sampler.margin) * stride + x + sampler.margin


@inlined
def _between(first: Any, second: Any, fraction: Any) -> Any:
    return simd.where(first == second, first, (1 - fraction) * first + fraction * second)


@inlined
def quick_between(first: Any, second: Any, fraction: Any) -> Any:
    """An interpolation whose last bit may differ from scikit-image's: for sums, not for codes."""
    return simd.multiply_add(second - first, fraction, first)


def walker(
    visit: Callable[..., None], between: Callable[..., Any] = _between
) -> Callable[..., None]:
    """Compile `walk(sampler, image, top, x, height, state)` for the strip at the band's (top, x).

    For each point and each row it calls `visit(values, centres, bit, at, state)`, where `bit` is
    the point's bit in a code, and `at` the row's place in a plane.
    """

    def walk(sampler: Sampler, image: int, top: int, x: int, height: int, state: Any) -> None:
        padded, margin, circle, left, downs, line = sampler
        start, stride = place_of(sampler, image, top, x), padded.shape[2]
        columns = simd.convert(simd.lane_numbers(), np.float64) + (left + x)
        done = -margin
        for point in range(len(circle)):
            row, column = circle[point, 0], circle[point, 1]
            above, beside = int(np.floor(row)), start + int(np.floor(column))
            bit = np.uint64(1) << np.uint64(circle[point, 2])
            if row == above and column == np.floor(column):
                for y in range(height):
                    values = simd.load(padded, beside + (above + y) * stride)
                    visit(values, simd.load(padded, start + y * stride), bit, y * LANES, state)
                done = -margin
                continue
            # The point before has left some of the rows in `line`, if it is in the same column.
            first = max(above, done) if column == circle[point - 1, 1] else above
            across, done = columns + column - simd.floor(columns + column), above + height + 1
            for y in range(first, done):
                at = beside + y * stride
                values = between(simd.load(padded, at), simd.load(padded, at + 1), across)
                simd.store(line, (margin + y) * LANES, values)
            upper = simd.load(line, (margin + above) * LANES)
            for y in range(height):
                lower = simd.load(line, (margin + above + y + 1) * LANES)
                values = between(upper, lower, downs[point, np.uint64(top + y)])
                visit(values, simd.load(padded, start + y * stride), bit, y * LANES, state)
                upper = lower

    return helper(walk)
