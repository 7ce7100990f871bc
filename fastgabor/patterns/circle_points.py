"""Interpolates the points on a circle round each pixel, and their differences from its centre.

The work is done in a slab's own dtype, on *strips* one vector wide. Points are interpolated along
the rows, and then between two rows. Two points that lie above one another share the first pass.

Signs must be scikit-image's, ties included. In float64 its arithmetic is followed to the last bit.
float32 is quicker, but leaves a few signs in doubt, which `exact_points` settles.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from .._runtime import simd
from .._runtime.arrays import Array, round_up
from .._runtime.cache import remembered
from .._runtime.jit import inlined, kernel, specialised
from .._runtime.pointers import aligned_zeros
from .._runtime.simd import LANES

MAX_POINTS = 64
MAX_RADIUS = 1024

#: A strip has at most this many rows, so that all its planes fit in the L1 cache.
STRIP_ROWS = 40
#: Row y of a strip is the vector at y * LANES of a *plane*, which has this many items.
PLANE = STRIP_ROWS * LANES
# After the four planes, a `walker` keeps each row's `_fractions` at _DOWNS, and the values that it
# has interpolated along the rows at _LINES.
_DOWNS = 4 * PLANE
_LINES = _DOWNS + round_up(STRIP_ROWS, LANES)


@remembered
def circle(points: int, radius: float) -> Array:
    """Each point's row offset and column offset."""
    angles = 2 * np.pi * np.arange(points, dtype=np.float64) / points
    offsets = np.stack([-radius * np.sin(angles), radius * np.cos(angles)], axis=1)
    return np.round(offsets, 5)  # As scikit-image does.


@cache
def slab_dtype(pixels: Any, points: int) -> Any:
    """A float type that holds the dtype `pixels` exactly, and has a bit for each point."""
    if points <= 32 and np.can_cast(pixels, np.float32):
        return np.float32
    return np.float64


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
def new_planes(padded: Array, margin: int) -> Array:
    """Flat zeros of a slab's dtype, for four planes and a `walker`'s own use."""
    return aligned_zeros(_LINES + PLANE + (2 * margin + 1) * LANES, padded.dtype)


@inlined
def copy_centres(padded: Array, strip: Strip, planes: Array) -> None:
    """Fill the first plane with a strip's pixels."""
    for y in range(strip.rows):
        simd.store(planes, y * LANES, simd.load(padded, strip.start + y * padded.shape[2]))


def walker(
    visit: Callable[..., None], settle: Callable[..., None] | None = None
) -> Callable[..., None]:
    """Compile `walk(padded, circle, strip, planes, errors)`, whose first plane has the centres.

    For each point and each row it calls `visit(differences, point, at, planes)`. `differences` are
    the points less their centres, and `at` is the row's place in a plane.

    If their signs matter, give a `settle`, and pass the slab's `error_bounds` as `errors`. That is
    None for a float64 slab, whose differences are exact. For a float32 slab, a point with doubtful
    signs is followed by `settle(padded, circle, strip, planes, point, rows)`. `rows` has a bit for
    each row that is in doubt, and bit 0 is the last row.
    """

    def choose(padded: Any, circle: Any, strip: Any, planes: Any, errors: Any) -> Any:
        exact = settle is not None and errors == types.none
        return _walk(visit, settle, exact)

    return specialised(choose)


def _walk(visit: Any, settle: Any, exact: bool) -> Callable[..., None]:
    def walk(padded: Array, circle: Array, strip: Strip, planes: Array, errors: Any) -> None:
        stride = padded.shape[2]
        lines = _LINES + strip.margin * LANES
        # The column offset that was last interpolated along the rows, and the row it stopped at.
        last_column = np.nan
        done = 0
        for order in range(len(circle)):
            # The points go 0, 1, -1, 2, -2..., so that point -i follows point i, which is above it.
            point = (order + 1) // 2
            if order % 2 == 0:
                point = -point % len(circle)
            row = circle[point, 0]
            column = circle[point, 1]
            # The point lies `down` and `across` from the pixel at the offsets (above, left_of).
            above = math.floor(row)
            left_of = math.floor(column)
            down = row - above
            across = column - left_of
            beside = strip.start + left_of
            corner = beside + above * stride
            if down == 0 and across == 0:
                for at in range(0, strip.rows * LANES, LANES):
                    visit(simd.load(padded, corner) - simd.load(planes, at), point, at, planes)
                    corner += stride
                continue

            # First interpolate along the rows, except those that the point above has left us.
            first = above
            if order % 2 == 0 and column == last_column:
                first = max(above, done)
            last_column = column
            done = above + strip.rows + 1
            if exact:
                acrosses = _fractions(strip.origin[1], column)
                for y in range(0, strip.rows, LANES):
                    simd.store(planes, _DOWNS + y, _fractions(strip.origin[0] + y, row))
            for y in range(first, done):
                at = beside + y * stride
                left = simd.load(padded, at)
                right = simd.load(padded, at + 1)
                if exact:
                    values = _between(left, right, acrosses)
                else:
                    values = simd.multiply_add(right - left, across, left)
                simd.store(planes, lines + y * LANES, values)

            # Then interpolate between each row and the next.
            upper = simd.load(planes, lines + above * LANES)
            doubted = 0
            for y in range(strip.rows):
                lower = simd.load(planes, lines + (above + y + 1) * LANES)
                centres = simd.load(planes, y * LANES)
                if exact:
                    differences = _between(upper, lower, planes[np.uint64(_DOWNS + y)]) - centres
                else:
                    differences = simd.multiply_add(lower - upper, down, upper - centres)
                visit(differences, point, y * LANES, planes)
                if errors is not None:
                    # Doubts are kept as bits, since a branch on each would be mispredicted.
                    sure = simd.every(simd.absolute(differences) > simd.load(errors, corner))
                    doubted = 2 * doubted + (not sure)
                upper = lower
                corner += stride
            if errors is not None and doubted:
                settle(padded, circle, strip, planes, point, doubted)

    return walk


def error_bounds(padded: Array) -> Array | None:
    """How far float32 may be wrong in a point less its centre, or None for a float64 slab.

    There is a bound for the points in each 2 x 2 square of pixels, at the flat index of its top
    left. If all four pixels are equal there is no error, and the bound is negative.
    """
    if padded.itemsize == 8:
        return None
    errors = np.empty(padded.size, padded.dtype)
    _bound_errors(padded, errors)
    return errors


@kernel
def _bound_errors(padded: Array, errors: Array) -> None:
    stride = padded.shape[2]
    for at in range(0, padded.size - stride, LANES):
        first = simd.load(padded, at)
        spread = simd.absolute(simd.load(padded, at + 1) - first)
        spread += simd.absolute(simd.load(padded, at + stride) - first)
        spread += simd.absolute(simd.load(padded, at + stride + 1) - first)
        # The bound allows for 32 roundings of a difference, two of a pixel, and underflow.
        error = spread * 2.0**-19 + simd.absolute(first) * 2.0**-23 + 2.0**-126
        simd.store(errors, at, simd.where(spread == 0, -1, error))


@inlined
def _fractions(first: int, offset: float) -> Any:
    """How far past a whole row or column a point lies, for the centres from `first` on.

    The last bits vary with the centre's place in the image. They decide exact ties, which 8-bit
    photographs are full of.
    """
    places = simd.convert(simd.lane_numbers(), np.float64) + first + offset
    return places - simd.floor(places)


@inlined
def _between(first: Any, second: Any, fraction: Any) -> Any:
    """Interpolate as scikit-image does, but exactly between equal values."""
    return simd.where(first == second, first, (1 - fraction) * first + fraction * second)


@inlined
def _doubles(padded: Array, at: int) -> Any:
    return simd.convert(simd.load(padded, at), np.float64)


@inlined
def exact_points(padded: Array, circle: Array, strip: Strip, point: int, y: int) -> Any:
    """One point of each pixel in a strip's row, in float64 and to the last bit."""
    row = circle[point, 0]
    column = circle[point, 1]
    stride = padded.shape[2]
    at = strip.start + (y + math.floor(row)) * stride + math.floor(column)
    across = _fractions(strip.origin[1], column)
    place = strip.origin[0] + y + row
    upper = _between(_doubles(padded, at), _doubles(padded, at + 1), across)
    lower = _between(_doubles(padded, at + stride), _doubles(padded, at + stride + 1), across)
    return _between(upper, lower, place - math.floor(place))
