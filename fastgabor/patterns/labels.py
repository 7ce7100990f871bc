"""From the points on a circle to a code, and from that to each method's label."""

from typing import Any

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .._runtime.jit import inlined
from .sampling import walker

METHODS = ("default", "ror", "uniform", "nri_uniform")
DEFAULT, ROR, UNIFORM, NRI_UNIFORM = range(len(METHODS))


def label_count(points: int, kind: int) -> int:
    """All labels are less than this."""
    return {UNIFORM: points + 2, NRI_UNIFORM: points * (points - 1) + 3}.get(kind, 1 << points)


@remembered
def possible_labels(points: int, kind: int) -> Array:
    """The labels that a histogram has bins for, in rising order."""
    labels = np.arange(label_count(points, kind))
    for turn in range(1, points if kind == ROR else 0):
        turned = (labels >> turn | labels << points - turn) & (1 << points) - 1
        labels = labels[labels <= turned]
    return labels


@remembered
def label_ranks(points: int, kind: int) -> Array:
    """Each label's place among the `possible_labels`."""
    return possible_labels(points, kind).searchsorted(np.arange(label_count(points, kind)))


@inlined
def set_bit_where_at_least(values: Any, least: Any, bit: int, at: int, codes: Array) -> None:
    code = simd.load(codes, at)
    simd.store(codes, at, simd.where(values >= least, code | bit, code))


#: Adds a strip's codes to a uint64 plane of zeros.
walk_signs = walker(set_bit_where_at_least)


@inlined
def take_label(codes: Array, at: int, points: int, kind: int) -> Any:
    """The labels of one row of a plane, which is cleared for the next strip."""
    code = simd.load(codes, at)
    simd.store(codes, at, simd.like(code, 0))
    return label_of(code, points, kind)


@inlined
def label_of(code: Any, points: int, kind: int) -> Any:
    """What a method makes of a vector of uint64 codes."""
    if kind == DEFAULT:
        return code
    everything = simd.like(code, -1) >> (64 - points)
    if kind == ROR:
        least = code
        for _ in range(points - 1):
            code = (code >> 1 | code << (points - 1)) & everything
            least = simd.where(code < least, code, least)
        return least
    ones = simd.count_bits(code)
    uniform = simd.count_bits((code ^ code >> 1) & everything >> 1) <= 2
    if kind == UNIFORM:
        return simd.where(uniform, ones, points + 1)
    # The bits below the lowest one, or below the lowest zero, tell how far the run is rotated.
    first_one = simd.count_bits((code - 1) & (code ^ everything))
    first_zero = simd.count_bits(code & (code + 1 ^ everything))
    rotation = simd.where(first_one == 0, ones - first_zero, points - first_one)
    label = simd.where(ones == 0, 0, 1 + (ones - 1) * points + rotation)
    return simd.where(uniform, label, points * (points - 1) + 2)
