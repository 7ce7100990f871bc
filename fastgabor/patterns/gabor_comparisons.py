"""What each local Gabor pattern compares: one function for each row of `gabor_table.py`.

A pattern's function is `name(now, spare, ranges)`, and returns a `Comparison`. `now` is one
filter's responses to one tile, as in `filtering/scan/consumers.py`. The plane at `now.values` holds
their *sizes*: magnitudes whose last two bits are the signs of the two parts. A pattern that
compares anything else gets the phases, and two spare planes to fill, from `phase_planes`. `ranges`
is the user's `phase_ranges`.

On flat or straight-edged regions, rounding would decide the comparisons, differently on each engine
and CPU. So the *tie rule* applies: the scan sets parts within `now.tolerance` of zero to zero, and
near ties count as ties.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime import simd
from .._runtime.jit import helper, inlined
from .._runtime.pointers import floats, pointer
from .._runtime.simd import LANES

# The bits of a size that are set where its real and its imaginary part are negative.
_REAL_SIGN = 1
_IMAG_SIGN = 2
_SIGNS = _REAL_SIGN | _IMAG_SIGN
_EVERY_BIT = -1

# Stripes put phases exactly on the edges of ranges. Adding this share of a phase's slack, which is
# well above the rounding error, makes them fall on the upper side.
_EDGE_SHARE = 1 / 4


class Comparison(NamedTuple):
    """How to compare each pixel with a neighbour, which gives one bit of the pixel's code."""

    #: The addresses of two planes of float32, often the same. Their rows are `now.row_step` apart.
    neighbours: int
    centres: int
    #: The code's bit is set where the two floats differ in any of these bits.
    bits: int
    #: If `bits` is 0, it is set where the neighbour is at least the centre less this slack.
    slack: float


@helper
def lgbp_mag(now: Any, spare: int, ranges: int) -> Comparison:
    """The neighbour's magnitude is at least the centre's."""
    return Comparison(now.values, now.values, bits=0, slack=now.tolerance)


@helper
def lgbp_pha(now: Any, spare: int, ranges: int) -> Comparison:
    """The neighbour's phase is at least the centre's, where each is known to within its slack."""
    phases, highest, lowest = phase_planes(now, spare)
    sizes = now.values
    tolerance = now.tolerance
    for y in range(now.height):
        for at in range(y * now.row_step, y * now.row_step + now.width, LANES):
            phase = simd.load(floats(phases), at)
            slack = _phase_slack(sizes, at, tolerance)
            simd.store(floats(highest), at, phase + slack)
            simd.store(floats(lowest), at, phase - slack)
    return Comparison(highest, lowest, bits=0, slack=0.0)


@helper
def re_lgpp(now: Any, spare: int, ranges: int) -> Comparison:
    """The real parts differ in sign."""
    return Comparison(now.values, now.values, bits=_REAL_SIGN, slack=0.0)


@helper
def im_lgpp(now: Any, spare: int, ranges: int) -> Comparison:
    """The imaginary parts differ in sign."""
    return Comparison(now.values, now.values, bits=_IMAG_SIGN, slack=0.0)


@helper
def lgxp(now: Any, spare: int, ranges: int) -> Comparison:
    """The phases lie in different ones of `ranges` equal ranges."""
    if ranges == 4:
        # The ranges are the quadrants, which the two signs tell apart.
        return Comparison(now.values, now.values, bits=_SIGNS, slack=0.0)
    phases, levels, _ = phase_planes(now, spare)
    sizes = now.values
    tolerance = now.tolerance
    for y in range(now.height):
        for at in range(y * now.row_step, y * now.row_step + now.width, LANES):
            slack = _phase_slack(sizes, at, tolerance)
            phase = simd.load(floats(phases), at) + slack * _EDGE_SHARE
            level = simd.floor(phase * ranges)
            simd.store(floats(levels), at, simd.where(level < ranges, level, ranges - 1))
    return Comparison(levels, levels, bits=_EVERY_BIT, slack=0.0)


@inlined
def phase_planes(now: Any, spare: int) -> tuple[int, int, int]:
    """The addresses of the phases, which are in turns from 0 to 1, and of two planes to fill."""
    if now.turns_gap == 0:
        raise AssertionError("a pattern uses phases, but its row in PATTERNS does not ask for them")
    # The spare space is two planes of `turns_gap` floats. Each begins with its top margin.
    first = spare + 4 * (now.row_step + LANES)
    return now.values + 4 * now.turns_gap, first, first + 4 * now.turns_gap


@inlined
def _phase_slack(sizes: int, at: int, tolerance: float) -> Any:
    """How far the tolerance could move some phases, in turns. The weaker a response, the further.

    It takes the fields of `now` and not the record, which a loop would read again after each store.
    """
    bits = simd.load(pointer(sizes, np.int32), at)
    magnitudes = simd.reinterpret(bits & ~_SIGNS, np.float32)
    slack_at_one = np.float32(tolerance) / (2 * math.pi)
    return simd.where(magnitudes > 0, slack_at_one / magnitudes, 0)
