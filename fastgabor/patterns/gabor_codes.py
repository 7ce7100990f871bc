"""From a scan's responses to the codes of local Gabor patterns.

A pattern's `Comparison` is one of two kinds: `at_least` or `differs`. So the loops here and in
`gabor_counts.py` are compiled once for each kind, and know no pattern by name.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.jit import helper, inlined, kernel, switch
from .._runtime.pointers import aligned_zeros, floats, keep, pointer, record, start_of
from .._runtime.simd import LANES
from ..filtering.records import POLAR, RESPONSES, SIZES
from ..filtering.scan.consumers import advance
from . import gabor_comparisons
from .gabor_comparisons import Comparison
from .gabor_table import PATTERNS
from .square import neighbourhood, repeat_edges


def pattern_numbers(names: Sequence[str]) -> Array:
    """The patterns' places in the table, which is how Numba kernels are told of them."""
    return np.array([list(PATTERNS).index(name) for name in names])


def form_for(names: Sequence[str], ranges: int) -> int:
    """The form of responses that these patterns need."""
    if any(PATTERNS[name].needs_phases(ranges) for name in names):
        return POLAR
    return SIZES


#: `comparison_for(number, (now, spare, ranges))` calls a pattern's function.
comparison_for = switch([getattr(gabor_comparisons, name) for name in PATTERNS])


@inlined
def new_spare_planes(now: Any) -> Array:
    """Space for the two planes that `phase_planes` hands out. It is empty if there is no phase."""
    return aligned_zeros(2 * now.turns_gap, np.float32)


@helper
def surround(now: Any, plane: int) -> None:
    """Repeat a plane's edges into its margin, so that every pixel has neighbours."""
    origin = now.row_step + 1
    box = origin, now.row_step, now.height, now.width
    repeat_edges(floats(plane - 4 * origin), box, True, True)


@inlined
def at_least(neighbour: Any, centre: Any, comparison: Comparison) -> Any:
    return neighbour >= centre - comparison.slack


@inlined
def differs(neighbour: Any, centre: Any, comparison: Comparison) -> Any:
    changed = simd.reinterpret(neighbour, np.int32) ^ simd.reinterpret(centre, np.int32)
    return (changed & comparison.bits) != 0


def code_reader(holds: Any) -> Any:
    """Make the helper that gives a vector of codes, added to `zero`, for one kind of comparison."""
    code = neighbourhood(holds).code

    @inlined
    def code_at(comparison: Comparison, at: int, stride: int, neighbors: int, zero: Any) -> Any:
        centre = simd.load(floats(comparison.centres), at)
        return code(floats(comparison.neighbours), at, stride, centre, comparison, neighbors, zero)

    return code_at


def _writer(holds: Any) -> Any:
    """Make the loop that writes maps of codes, for one kind of comparison."""
    code_at = code_reader(holds)

    @helper
    def write(comparison: Comparison, now: Any, neighbors: int, to: int, row_bytes: int) -> None:
        """Write as bytes, from the address `to` on, the codes of the tile's own pixels."""
        out = pointer(to, np.uint8)
        zero = simd.convert(0, np.int32)
        stride = now.row_step
        start = now.first_row * stride + now.first_column
        width = now.last_column - now.first_column
        for y in range(now.last_row - now.first_row):
            for x in range(0, width, LANES):
                codes = code_at(comparison, start + y * stride + x, stride, neighbors, zero)
                simd.store_first(out, y * row_bytes + x, simd.convert(codes, np.uint8), width - x)

    return write


_write_at_least = _writer(at_least)
_write_differing = _writer(differs)


@kernel
def write_codes(
    address: int, patterns: Array, neighbors: int, ranges: int, out: int, strides: Any
) -> None:
    """Consume a scan: write uint8 codes to the array (images, patterns, filters, H, W) at `out`.

    `strides` are those of its first four axes.
    """
    now = record(address, RESPONSES)
    image_bytes, pattern_bytes, filter_bytes, row_bytes = strides
    spare = new_spare_planes(now)
    while advance(address):
        corner = (now.top + now.first_row) * row_bytes + now.left + now.first_column
        to = out + now.image * image_bytes + now.filter * filter_bytes + corner
        for index in range(len(patterns)):
            comparison = comparison_for(patterns[index], (now, start_of(spare), ranges))
            surround(now, comparison.neighbours)
            if comparison.bits:
                _write_differing(comparison, now, neighbors, to, row_bytes)
            else:
                _write_at_least(comparison, now, neighbors, to, row_bytes)
            to += pattern_bytes
    keep(spare)
