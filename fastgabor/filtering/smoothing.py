"""Gaussian smoothing of maps, at a cost that does not grow with the Gaussian's width.

There are three passes: down the columns, along the rows, and down the columns again. The two
column passes each take half the variance. The first leaves so little detail that only every few
rows of its result are needed, the *kept rows*, and the last pass fills in those between. A narrow
Gaussian is applied whole in the first pass, and then the kept rows are the result's own.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array, aligned
from .._runtime.cache import remembered
from .._runtime.jit import helper, inlined, kernel
from .._runtime.pointers import aligned_floats, floats, keep, start_of, whole_vectors
from .._runtime.simd import LANES, NATIVE_LANES
from .._runtime.threads import free_threads, parallel_for
from .bank import BORDERS
from .tiles import folded

# A Gaussian is cut off at this many standard deviations, as in SciPy and OpenCV.
_DEVIATIONS = 4
# With at least this many deviations to the step between kept rows, aliasing is below 3e-5.
_DEVIATIONS_PER_STEP = 1.5
# The least work that is worth a thread, in pixels.
_PART_PIXELS = 2**17
# The row pass takes a strip of this many results at a time.
_STRIP, _TWO_VECTORS = 8 * NATIVE_LANES, 2 * NATIVE_LANES


class Gaussian(NamedTuple):
    """The float32 taps of the three passes."""

    down: Array
    across: Array
    #: (step, taps), by how far the first kept row lies within the last pass's reach.
    between: Array
    between_reach: int
    #: The pixels from one kept row to the next, and from one result to the next.
    step: int
    stride: int

    @property
    def reach(self) -> int:
        """How many pixels away a result looks."""
        return max(len(self.across) // 2, len(self.down) // 2 + self.between_reach)


def _taps(deviation: float) -> Array:
    reach = int(_DEVIATIONS * deviation + 0.5)
    taps = np.exp(-((np.arange(-reach, reach + 1) / deviation) ** 2) / 2)
    return (taps / taps.sum()).astype(np.float32)


@remembered
def gaussian(deviation: float, stride: int) -> Gaussian:
    """The passes that smooth a map and take every `stride`-th row and column."""
    step, whole = int(deviation / _DEVIATIONS_PER_STEP), _taps(deviation)
    if step <= stride:
        return Gaussian(whole, whole, np.ones((1, 1), np.float32), 0, stride, stride)
    half = _taps(deviation / math.sqrt(2))
    between = np.pad(half, (0, -len(half) % step)).reshape(-1, step).T.copy()
    between /= between.sum(axis=1, keepdims=True)
    return Gaussian(half, whole, between, len(half) // 2, step, stride)


def new_maps(count: int) -> Array:
    """Space for `count` floats of maps. `smooth_maps` reads up to a vector past their end."""
    return aligned((count + LANES,), np.float32, np.empty)[:count]


def smooth_maps(
    maps: Array, passes: Gaussian, wraps: bool, out: Array, places: Array, n_jobs: int | None
) -> None:
    """Smooth `maps` (n, m, H, W), which lie in `new_maps`, into `out[:, places]`.

    Beyond its edge a map is mirrored, unless it `wraps`.
    """
    border, margin = BORDERS.index("wrap" if wraps else "symmetric"), passes.reach + passes.step
    rows, columns = (folded(-margin, side + margin, side, border) for side in maps.shape[2:])
    total = len(maps) * len(places) * out.shape[2]
    parts = max(1, min(free_threads(n_jobs), maps.size // _PART_PIXELS))

    def work(part: int) -> None:
        first, last = total * part // parts, total * (part + 1) // parts
        _smooth(maps, *passes, rows, columns, out, places, first, last)

    parallel_for(parts, work, n_jobs)


@helper
def _mix(sources: Array, taps: Array, width: int, to: int) -> None:
    """Write the sum of the rows at the addresses `sources`, each times its tap."""
    out, zero, x = floats(to), simd.convert(0, np.float32), 0
    while width - x > 3 * LANES:  # Four sums at once hide the time that each addition takes.
        a = b = c = d = zero
        for at in range(len(taps)):
            row, tap = floats(sources[at] + 4 * x), taps[at]
            a = simd.multiply_add(simd.load(row, 0), tap, a)
            b = simd.multiply_add(simd.load(row, LANES), tap, b)
            c = simd.multiply_add(simd.load(row, 2 * LANES), tap, c)
            d = simd.multiply_add(simd.load(row, 3 * LANES), tap, d)
        simd.store(out, x, a)
        simd.store(out, x + LANES, b)
        simd.store(out, x + 2 * LANES, c)
        simd.store_first(out, x + 3 * LANES, d, width - x - 3 * LANES)
        x += 4 * LANES
    while x < width:
        a = zero
        for at in range(len(taps)):
            a = simd.multiply_add(simd.load(floats(sources[at]), x), taps[at], a)
        simd.store_first(out, x, a, width - x)
        x += LANES


@inlined
def _add_three(row: Any, vector: int, taps: tuple[Any, Any, Any], total: Any) -> Any:
    """`total`, plus three vectors that follow one another in a row, each times its tap."""
    at = vector * NATIVE_LANES
    total = simd.multiply_add(simd.load_native(row, at), taps[0], total)
    total = simd.multiply_add(simd.load_native(row, at + NATIVE_LANES), taps[1], total)
    return simd.multiply_add(simd.load_native(row, at + 2 * NATIVE_LANES), taps[2], total)


@helper
def _slide(source: int, taps: Array, width: int, to: int) -> None:
    """Filter a row, in whole strips: result x is the sum of taps[k] * source[x + k].

    Loads that straddle cache lines are slow, so taps that lie a vector apart share theirs.
    """
    out, count = floats(to), len(taps)
    for x in range(0, width, _STRIP):
        a = b = c = d = e = f = g = h = simd.like(simd.load_native(out, x), 0)
        at = 0
        while at < count:
            row, second, third = floats(source + 4 * (x + at)), at + NATIVE_LANES, at + _TWO_VECTORS
            three = (
                taps[at],
                taps[second] if second < count else np.float32(0),
                taps[third] if third < count else np.float32(0),
            )
            a, b = _add_three(row, 0, three, a), _add_three(row, 1, three, b)
            c, d = _add_three(row, 2, three, c), _add_three(row, 3, three, d)
            e, f = _add_three(row, 4, three, e), _add_three(row, 5, three, f)
            g, h = _add_three(row, 6, three, g), _add_three(row, 7, three, h)
            at += 1 if (at + 1) % NATIVE_LANES else 1 + _TWO_VECTORS
        for vector, total in enumerate((a, b, c, d, e, f, g, h)):
            simd.store(out, x + vector * NATIVE_LANES, total)


@kernel
def _smooth(
    maps: Array,
    down: Array,
    across: Array,
    between: Array,
    between_reach: int,
    step: int,
    stride: int,
    rows: Array,
    columns: Array,
    out: Array,
    places: Array,
    first: int,
    last: int,
) -> None:
    """Write the rows first..last-1 of the results, counted through all the maps.

    `rows` and `columns` give the pixel for each position in a map and in a margin around it.
    """
    _, count, height, width = maps.shape
    out_height, out_width = out.shape[2:]
    margin, reach, held = (len(rows) - height) // 2, len(across) // 2, between.shape[1]
    # The latest kept rows lie in a ring. `line` is a row with its margins, and `full` one without.
    ring_step, left = whole_vectors(out_width) + _STRIP + LANES, whole_vectors(reach)
    ring, full = aligned_floats(held * ring_step), aligned_floats(width + _STRIP)
    line = aligned_floats(left + width + reach + _STRIP + _TWO_VECTORS)
    sources = np.empty(max(len(down), held), np.int64)
    next_kept = 0
    for index in range(first, last):
        number, y = divmod(index, out_height)
        image, place = divmod(number, count)
        top = y * stride - between_reach
        first_kept = -(-top // step)
        if y == 0 or index == first:
            next_kept = first_kept
        for kept in range(next_kept, first_kept + held):
            for at in range(len(down)):
                row = rows[margin + kept * step - len(down) // 2 + at]
                sources[at] = start_of(maps) + 4 * (number * height + row) * width
            _mix(sources, down, width, start_of(line) + 4 * left)
            for x in range(reach):
                line[left - 1 - x] = line[left + columns[margin - 1 - x]]
                line[left + width + x] = line[left + columns[margin + width + x]]
            slot = kept % held * ring_step
            to = start_of(full) if stride > 1 else start_of(ring) + 4 * slot
            _slide(start_of(line) + 4 * (left - reach), across, width, to)
            for x in range(out_width * (stride > 1)):
                ring[slot + x] = full[x * stride]
        next_kept, slot = first_kept + held, first_kept % held
        for at in range(held):
            sources[at] = start_of(ring) + 4 * slot * ring_step
            slot = slot + 1 if slot + 1 < held else 0
        row = (image * out.shape[1] + places[place]) * out_height + y
        taps = between[first_kept * step - top]
        _mix(sources, taps, out_width, start_of(out) + 4 * row * out_width)
    keep(line)
    keep(ring)
    keep(full)
