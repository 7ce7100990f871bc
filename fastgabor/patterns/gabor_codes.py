"""The five local Gabor patterns, coded from a tile's responses under the tie rule.

On flat or straight-edged regions rounding would decide the comparisons, differently on each
engine and CPU. So parts within a tolerance of zero become zero, and near ties count as ties.
"""

import math
from typing import Any

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.jit import inlined, kernel
from .._runtime.simd import LANES
from ..filtering.polar import load_parts, magnitude, turns
from ..filtering.responses import Feed, fetch
from .phase import quadrant
from .square import code_map, repeat_edges

PATTERNS = ("lgbp_mag", "lgbp_pha", "re_lgpp", "im_lgpp", "lgxp")
_LGBP_MAG, _LGBP_PHA, _RE_LGPP, _IM_LGPP, _LGXP = range(len(PATTERNS))

#: In the engines' units: the range of the pixels x the kernel's norm.
TOLERANCE = 1e-6
# Stripes put phases exactly on the edges of ranges. This share of a phase's slack, which is just
# above its rounding error, makes them fall on the upper side.
_EDGE_SHARE = 1 / 16


@inlined
def _snapped(values: Array, at: int) -> tuple[Any, Any]:
    real, imag = load_parts(values, at)
    return (
        simd.where(simd.absolute(real) > TOLERANCE, real, 0),
        simd.where(simd.absolute(imag) > TOLERANCE, imag, 0),
    )


@inlined
def _phase_and_slack(values: Array, at: int) -> tuple[Any, Any]:
    """Both in turns. The weaker a response, the less its phase is known."""
    real, imag = _snapped(values, at)
    size = magnitude(real, imag)
    return turns(real, imag), simd.where(size > 0, TOLERANCE / (2 * math.pi) / size, 0)


@kernel
def code_responses(
    values: Array,
    feed: Feed,
    height: int,
    width: int,
    patterns: Array,
    neighbors: int,
    ranges: int,
    planes: Array,
    codes: Array,
) -> None:
    """Fill `codes` (patterns, filters, height, stride) from a tile's `values`.

    `planes` (2, (height + 3) x stride) is work space, where `stride` leaves a spare vector.
    """
    stride = codes.shape[3]
    origin = stride + LANES
    upper, lower = planes[0], planes[1]
    box = origin, stride, height, width
    for slot in range(codes.shape[1]):
        first = fetch(values, feed, slot)
        for index in range(len(patterns)):
            pattern = patterns[index]
            for y in range(height):
                at, to = first + y * values.shape[2], origin + y * stride
                if pattern == _LGBP_MAG:
                    for x in range(0, width, LANES):
                        real, imag = _snapped(values, at + 2 * x)
                        simd.store(upper, to + x, magnitude(real, imag))
                elif pattern == _LGXP and ranges == 4:
                    for x in range(0, width, LANES):
                        real, imag = load_parts(values, at + 2 * x)
                        simd.store(upper, to + x, quadrant(real, imag, -TOLERANCE))
                elif pattern in (_RE_LGPP, _IM_LGPP):
                    for x in range(0, width, LANES):
                        real, imag = load_parts(values, at + 2 * x)
                        part = real if pattern == _RE_LGPP else imag
                        simd.store(
                            upper, to + x, simd.where(part < -TOLERANCE, simd.like(part, 1), 0)
                        )
                else:
                    for x in range(0, width, LANES):
                        phase, slack = _phase_and_slack(values, at + 2 * x)
                        if pattern == _LGBP_PHA:
                            simd.store(upper, to + x, phase + slack)
                            simd.store(lower, to + x, phase - slack)
                        else:
                            level = simd.floor((phase + slack * _EDGE_SHARE) * ranges)
                            simd.store(upper, to + x, simd.where(level < ranges, level, ranges - 1))
            repeat_edges(upper, origin, stride, height, width, True, True)
            start = (index * codes.shape[1] + slot) * height * stride
            if pattern > _LGBP_PHA:
                code_map(upper, upper, 0, box, neighbors, True, codes, start, stride)
            else:
                centres = lower if pattern == _LGBP_PHA else upper
                margin = np.float32(TOLERANCE * (pattern == _LGBP_MAG))
                code_map(upper, centres, margin, box, neighbors, False, codes, start, stride)
