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
from .square import (
    Box,
    code_at_least,
    code_differing,
    code_differing_bits,
    code_nearly_at_least,
    repeat_edges,
)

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
def _sizes_and_signs(values: Array, start: int, box: Box, sizes: Array, signs: Array) -> None:
    """Bit 0 of a sign is set for a negative real part, and bit 1 for a negative imaginary one."""
    origin, stride, height, width = box
    for y in range(height):
        for x in range(0, width, LANES):
            real, imag = _snapped(values, start + y * values.shape[2] + 2 * x)
            simd.store(sizes, origin + y * stride + x, magnitude(real, imag))
            left = simd.where(real < 0, simd.convert(1, np.uint8), 0)
            simd.store(signs, origin + y * stride + x, simd.where(imag < 0, left + 2, left))
    repeat_edges(sizes, box, True, True)
    repeat_edges(signs, box, True, True)


@inlined
def _phases(values: Array, start: int, box: Box, ranges: int, upper: Array, lower: Array) -> None:
    """Write each phase's range or, if `ranges` is 0, the most and least it may be, in turns."""
    origin, stride, height, width = box
    for y in range(height):
        for x in range(0, width, LANES):
            real, imag = _snapped(values, start + y * values.shape[2] + 2 * x)
            size, phase, at = magnitude(real, imag), turns(real, imag), origin + y * stride + x
            # The weaker a response, the less its phase is known.
            slack = simd.where(size > 0, TOLERANCE / (2 * math.pi) / size, 0)
            if ranges:
                level = simd.floor((phase + slack * _EDGE_SHARE) * ranges)
                simd.store(upper, at, simd.where(level < ranges, level, ranges - 1))
            else:
                simd.store(upper, at, phase + slack)
                simd.store(lower, at, phase - slack)
    repeat_edges(upper, box, True, True)


@kernel
def code_responses(
    values: Array,
    feed: Feed,
    width: int,
    patterns: Array,
    neighbors: int,
    ranges: int,
    planes: Array,
    codes: Array,
) -> None:
    """Fill `codes` (patterns, filters, height, stride) from a tile's `values`.

    `planes` (4, (height + 3) x stride) is work space, where `stride` leaves a spare vector.
    """
    _, count, height, stride = codes.shape
    box = stride + LANES, stride, height, width
    sizes, upper, lower, signs = planes[0], planes[1], planes[2], planes[3].view(np.uint8)
    maps = codes.reshape(-1, height * stride)
    for slot in range(count):
        start = fetch(values, feed, slot)
        _sizes_and_signs(values, start, box, sizes, signs)
        for index in range(len(patterns)):
            pattern, out = patterns[index], maps[index * count + slot]
            if pattern == _LGBP_MAG:
                code_nearly_at_least(sizes, sizes, np.float32(TOLERANCE), box, neighbors, out)
            elif pattern == _LGBP_PHA:
                _phases(values, start, box, 0, upper, lower)
                code_at_least(upper, lower, 0, box, neighbors, out)
            elif pattern == _LGXP and ranges != 4:
                _phases(values, start, box, ranges, upper, lower)
                code_differing(upper, upper, 0, box, neighbors, out)
            else:
                mask = 1 if pattern == _RE_LGPP else 2 if pattern == _IM_LGPP else 3
                code_differing_bits(signs, signs, np.uint8(mask), box, neighbors, out)
