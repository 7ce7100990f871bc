"""The five local Gabor patterns, coded from a scan's responses under the tie rule.

On flat or straight-edged regions rounding would decide the comparisons, differently on each
engine and CPU. So parts within a tolerance of zero become zero, and near ties count as ties.

Every pattern is one of two comparisons of a pixel with its neighbours, on a plane that is made
from one filter's responses and stays in cache.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.jit import helper, inlined, kernel
from .._runtime.pointers import (
    aligned_floats,
    floats,
    keep,
    pointer,
    record,
    start_of,
    whole_vectors,
)
from .._runtime.simd import LANES
from ..filtering.polar import magnitude, signed_size, snapped, turns
from ..filtering.records import PARTS, SCAN, SIZES
from ..filtering.stepping import advance, parts_at, responses
from .square import neighbourhood, repeat_edges

PATTERNS = ("lgbp_mag", "lgbp_pha", "re_lgpp", "im_lgpp", "lgxp")
_LGBP_MAG, _LGBP_PHA, _RE_LGPP, _IM_LGPP, _LGXP = range(len(PATTERNS))

# A phase's slack is how far the tolerance on its response could move it. Stripes put phases exactly
# on the edges of ranges. Adding this share of the slack, which is well above the rounding error,
# makes them fall on the upper side.
_EDGE_SHARE = 1 / 4


class Planes(NamedTuple):
    """The addresses of three padded planes' first pixels, and the `stride` between their rows.

    `sizes` holds each response's `signed_size`. `upper` and `lower` hold the bounds of its phase,
    or `upper` holds the range that the phase falls in.
    """

    sizes: int
    upper: int
    lower: int
    stride: int


class Comparison(NamedTuple):
    """Neighbours come from one plane and centres from another, each at its address."""

    neighbours: int
    centres: int
    stride: int
    #: A code's bit is set where any of these bits differ. If there are none, it is set where
    #: the neighbour is at least the centre less the slack.
    bits: np.int32
    slack: np.float32


@inlined
def at_least(neighbour: Any, centre: Any, comparison: Comparison) -> Any:
    return neighbour >= centre - comparison.slack


@inlined
def differs(neighbour: Any, centre: Any, comparison: Comparison) -> Any:
    changed = simd.reinterpret(neighbour, np.int32) ^ simd.reinterpret(centre, np.int32)
    return changed & comparison.bits != 0


def form_for(patterns: Sequence[str], ranges: int) -> int:
    """The form of responses that these patterns need: SIZES, unless a phase must be computed."""
    return PARTS if "lgbp_pha" in patterns or ("lgxp" in patterns and ranges != 4) else SIZES


@inlined
def make_planes(scan: Any) -> tuple[Array, Planes]:
    """An array, and planes in it that fit any tile. A scan of SIZES is read in place instead."""
    stride = scan.place_step if scan.form == SIZES else whole_vectors(scan.tile_columns + 2)
    size = ((scan.tile_rows + 3) * stride + 2 * LANES) * (scan.form != SIZES)
    space = aligned_floats(3 * size)
    first = start_of(space) + 4 * (stride + LANES)
    return space, Planes(first, first + 4 * size, first + 8 * size, stride)


@inlined
def _surround(plane: int, stride: int, scan: Any) -> None:
    box = stride + 1, stride, scan.height, scan.width
    repeat_edges(floats(plane - 4 * box[0]), box, True, True)


@helper
def with_sizes(scan: Any, planes: Planes) -> Planes:
    """The planes, with the `signed_size` of the current responses."""
    sizes, width, stride = (
        scan.values if scan.form == SIZES else planes.sizes,
        scan.width,
        planes.stride,
    )
    values, step, gap = responses(scan)
    tolerance, out = np.float32(scan.tolerance), pointer(sizes, np.int32)
    for y in range(scan.height * (scan.form != SIZES)):
        for x in range(0, width, LANES):
            real, imag = parts_at(values, y * step + x, gap)
            simd.store(out, y * stride + x, signed_size(real, imag, tolerance))
    _surround(sizes, stride, scan)
    return Planes(sizes, planes.upper, planes.lower, stride)


@helper
def _write_phases(scan: Any, planes: Planes, ranges: int) -> None:
    """Write each phase's range or, if `ranges` is 0, its upper and lower bounds in turns."""
    values, step, gap = responses(scan)
    tolerance = np.float32(scan.tolerance)
    upper, lower, width = floats(planes.upper), floats(planes.lower), scan.width
    for y in range(scan.height):
        for x in range(0, width, LANES):
            real, imag = parts_at(values, y * step + x, gap)
            real, imag = snapped(real, tolerance), snapped(imag, tolerance)
            size, phase, at = magnitude(real, imag), turns(real, imag), y * planes.stride + x
            # The weaker a response, the less its phase is known.
            slack = simd.where(size > 0, tolerance / (2 * math.pi) / size, 0)
            if ranges:
                level = simd.floor((phase + slack * _EDGE_SHARE) * ranges)
                simd.store(upper, at, simd.where(level < ranges, level, ranges - 1))
            else:
                simd.store(upper, at, phase + slack)
                simd.store(lower, at, phase - slack)
    _surround(planes.upper, planes.stride, scan)


@inlined
def comparison_for(scan: Any, planes: Planes, pattern: int, ranges: int) -> Comparison:
    """A pattern's comparison for the current responses, once their sizes are written."""
    neighbours = centres = planes.sizes
    bits = 1 if pattern == _RE_LGPP else 2 if pattern == _IM_LGPP else 3 * (pattern == _LGXP)
    if pattern == _LGBP_PHA or (pattern == _LGXP and ranges != 4):
        _write_phases(scan, planes, ranges * (pattern == _LGXP))
        neighbours, centres, bits = (
            planes.upper,
            planes.upper if bits else planes.lower,
            -min(bits, 1),
        )
    slack = scan.tolerance * (pattern == _LGBP_MAG)
    return Comparison(neighbours, centres, planes.stride, np.int32(bits), np.float32(slack))


def coder(holds: Any) -> Any:
    """Make the helper that gives a vector of codes, added to `zero`, for one kind of comparison."""
    code = neighbourhood(holds)[1]

    @inlined
    def code_at(how: Comparison, at: int, neighbors: int, zero: Any) -> Any:
        centre = simd.load(floats(how.centres), at)
        return code(floats(how.neighbours), at, how.stride, centre, how, neighbors, zero)

    return code_at


def _writer(holds: Any) -> Any:
    code_at = coder(holds)

    @helper
    def write(how: Comparison, start: int, box: Any, neighbors: int, to: int, step: int) -> None:
        """Write as bytes the codes of a `box` (height, width), from `start` in the planes on."""
        out, zero, (height, width) = pointer(to, np.uint8), simd.convert(0, np.int32), box
        for y in range(height):
            for x in range(0, width, LANES):
                codes = code_at(how, start + y * how.stride + x, neighbors, zero)
                simd.store_first(out, y * step + x, simd.convert(codes, np.uint8), width - x)

    return write


_write_at_least, _write_differing = _writer(at_least), _writer(differs)


@kernel
def write_codes(
    address: int, patterns: Array, neighbors: int, ranges: int, out: int, steps: Any
) -> None:
    """Consume a scan: write uint8 codes at `out`, with `steps` (image, pattern, filter, row)."""
    scan = record(address, SCAN)
    space, planes = make_planes(scan)
    while advance(address):
        planes = with_sizes(scan, planes)
        start = scan.first_row * planes.stride + scan.first_column
        box = scan.last_row - scan.first_row, scan.last_column - scan.first_column
        corner = (scan.top + scan.first_row) * steps[3] + scan.left + scan.first_column
        for index in range(len(patterns)):
            to = out + scan.image * steps[0] + index * steps[1] + scan.filter * steps[2] + corner
            how = comparison_for(scan, planes, patterns[index], ranges)
            if how.bits:
                _write_differing(how, start, box, neighbors, to, steps[3])
            else:
                _write_at_least(how, start, box, neighbors, to, steps[3])
    keep(space)
