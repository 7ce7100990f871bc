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
    aligned_zeros,
    floats,
    keep,
    pointer,
    record,
    start_of,
)
from .._runtime.simd import LANES
from ..filtering.records import POLAR, RESPONSES, SIZES
from ..filtering.scan.consumers import advance
from .square import neighbourhood, repeat_edges

PATTERNS = ("lgbp_mag", "lgbp_pha", "re_lgpp", "im_lgpp", "lgxp")
_LGBP_MAG, _LGBP_PHA, _RE_LGPP, _IM_LGPP, _LGXP = range(len(PATTERNS))

# A phase's slack is how far the tolerance on its response could move it. Stripes put phases exactly
# on the edges of ranges. Adding this share of the slack, which is well above the rounding error,
# makes them fall on the upper side.
_EDGE_SHARE = 1 / 4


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
    """The form of responses that these patterns need: SIZES, unless they need the phase too."""
    return POLAR if "lgbp_pha" in patterns or ("lgxp" in patterns and ranges != 4) else SIZES


@inlined
def new_phase_planes(now: Any) -> Array:
    """Space for `_write_phases`: two planes like those of the responses, if these have phases."""
    return aligned_zeros(2 * now.turns_gap, np.float32)


@helper
def surround(now: Any, plane: int) -> None:
    """Repeat a plane's edges into its margin."""
    origin = now.row_step + 1
    box = origin, now.row_step, now.height, now.width
    repeat_edges(floats(plane - 4 * origin), box, True, True)


@helper
def _write_phases(now: Any, upper: int, lower: int, ranges: int) -> None:
    """Write each phase's range to `upper` or, if `ranges` is 0, its two bounds in turns."""
    sizes, turns = pointer(now.values, np.int32), floats(now.values + 4 * now.turns_gap)
    tolerance = np.float32(now.tolerance) / (2 * math.pi)
    for y in range(now.height):
        for at in range(y * now.row_step, y * now.row_step + now.width, LANES):
            size = simd.reinterpret(simd.load(sizes, at) & ~3, np.float32)
            phase = simd.load(turns, at)
            # The weaker a response, the less its phase is known.
            slack = simd.where(size > 0, tolerance / size, 0)
            if ranges:
                level = simd.floor((phase + slack * _EDGE_SHARE) * ranges)
                simd.store(floats(upper), at, simd.where(level < ranges, level, ranges - 1))
            else:
                simd.store(floats(upper), at, phase + slack)
                simd.store(floats(lower), at, phase - slack)
    surround(now, upper)


@helper
def comparison_for(now: Any, phase_planes: int, pattern: int, ranges: int) -> Comparison:
    """A pattern's comparison for the current responses, once `surround` has had their sizes."""
    upper = phase_planes + 4 * (now.row_step + LANES)
    lower = upper + 4 * now.turns_gap
    neighbours = centres = now.values
    bits, slack = 0, 0.0
    if pattern == _LGBP_MAG:
        slack = now.tolerance
    elif pattern == _RE_LGPP:
        bits = 1
    elif pattern == _IM_LGPP:
        bits = 2
    elif pattern == _LGXP and ranges == 4:
        bits = 3
    elif pattern == _LGXP:
        neighbours = centres = upper
        bits = -1
        _write_phases(now, upper, lower, ranges)
    else:
        neighbours, centres = upper, lower
        _write_phases(now, upper, lower, 0)
    return Comparison(neighbours, centres, now.row_step, np.int32(bits), np.float32(slack))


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
    now = record(address, RESPONSES)
    phase_planes = new_phase_planes(now)
    while advance(address):
        surround(now, now.values)
        start = now.first_row * now.row_step + now.first_column
        box = now.last_row - now.first_row, now.last_column - now.first_column
        corner = (now.top + now.first_row) * steps[3] + now.left + now.first_column
        for index in range(len(patterns)):
            to = out + now.image * steps[0] + index * steps[1] + now.filter * steps[2] + corner
            how = comparison_for(now, start_of(phase_planes), patterns[index], ranges)
            if how.bits:
                _write_differing(how, start, box, neighbors, to, steps[3])
            else:
                _write_at_least(how, start, box, neighbors, to, steps[3])
    keep(phase_planes)
