"""From the points on a circle to a *pattern* of bits, and from that to each method's code."""

from typing import Any

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .._runtime.jit import helper, inlined
from .._runtime.simd import LANES
from .circle_points import PLANE, Strip, exact_points, walker

#: scikit-image's methods. Below the public functions, a method is its number here.
METHODS = ("default", "ror", "uniform", "nri_uniform")
DEFAULT, ROR, UNIFORM, NRI_UNIFORM = range(len(METHODS))
#: Where the plane of sign patterns starts, after that of the centres.
SIGNS = PLANE


def code_count(points: int, method: int) -> int:
    """One more than the highest code that a method can give."""
    if method == UNIFORM:
        return points + 2
    if method == NRI_UNIFORM:
        return points * (points - 1) + 3
    return 2**points


@remembered
def possible_codes(points: int, method: int) -> Array:
    """The codes that a histogram has bins for, in rising order."""
    codes = np.arange(code_count(points, method))
    if method == ROR:
        # Only a pattern that is the least of its rotations is a code.
        for places in range(1, points):
            rotated = ((codes >> places) | (codes << (points - places))) & (2**points - 1)
            codes = codes[codes <= rotated]
    return codes


@inlined
def set_bit(holds: Any, point: int, planes: Array, at: int) -> None:
    """Set a point's bit in one row of patterns. These lie in planes of floats, as raw bits."""
    pattern = simd.unsigned(simd.load(planes, at))
    pattern |= simd.where(holds, simd.like(pattern, 1 << point), 0)
    simd.store(planes, at, simd.reinterpret(pattern, planes.dtype))


@inlined
def set_sign(differences: Any, point: int, at: int, planes: Array) -> None:
    set_bit(differences >= 0, point, planes, SIGNS + at)


@helper
def settle(
    padded: Array, circle: Array, strip: Strip, planes: Array, point: int, rows: int
) -> None:
    """Recompute exactly one point's signs, in the `rows` that float32 left in doubt."""
    bit = 1 << point
    while rows:
        y = strip.rows - 1 - simd.lowest_bit(rows)
        rows &= rows - 1  # This clears the lowest bit.
        centres = simd.convert(simd.load(planes, y * LANES), np.float64)
        holds = exact_points(padded, circle, strip, point, y) >= centres
        pattern = simd.unsigned(simd.load(planes, SIGNS + y * LANES))
        pattern = simd.where(holds, pattern | bit, pattern & ~bit)
        simd.store(planes, SIGNS + y * LANES, simd.reinterpret(pattern, planes.dtype))


#: Adds a strip's sign patterns to a plane of zeros.
walk_signs = walker(set_sign, settle)


@inlined
def take_code(planes: Array, at: int, points: int, method: int) -> Any:
    """The codes of one row of patterns, which is cleared for the next strip."""
    bits = simd.load(planes, at)
    simd.store(planes, at, simd.like(bits, 0))
    pattern = simd.unsigned(bits)
    if method == DEFAULT:
        return pattern

    # A bit for each point. It takes two shifts, since one of 64 places is undefined.
    everything = simd.like(pattern, (2 << (points - 1)) - 1)
    if method == ROR:
        least = pattern
        for _ in range(points - 1):
            pattern = ((pattern >> 1) | (pattern << (points - 1))) & everything
            least = simd.where(pattern < least, pattern, least)
        return least

    # A pattern is uniform if at most two of its bits differ from the next. Then nothing is left of
    # `changes` once its lowest bit has been cleared twice.
    changes = (pattern ^ (pattern >> 1)) & (everything >> 1)
    changes &= changes - 1
    changes &= changes - 1
    uniform = changes == 0
    ones = simd.count_bits(pattern)
    if method == UNIFORM:
        return simd.where(uniform, ones, points + 1)

    # NRI_UNIFORM also tells apart how far the ones are rotated, which the place of the lowest one
    # or of the lowest zero gives away.
    first_one = simd.count_bits((pattern - 1) & (pattern ^ everything))
    first_zero = simd.count_bits(pattern & ((pattern + 1) ^ everything))
    rotation = simd.where(first_one == 0, ones - first_zero, points - first_one)
    code = simd.where(ones == 0, 0, 1 + (ones - 1) * points + rotation)
    return simd.where(uniform, code, points * (points - 1) + 2)
