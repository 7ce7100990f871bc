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
from .._runtime.jit import inlined, kernel
from .._runtime.pointers import aligned_floats, floats, keep, start_of, whole_vectors
from .._runtime.simd import LANES
from .._runtime.threads import free_threads, parallel_for
from .bank import BORDERS
from .tiles import folded

# A Gaussian is cut off at this many standard deviations, as in SciPy and OpenCV.
_DEVIATIONS = 4
# If the standard deviation is at least this many steps between kept rows, aliasing is below 3e-5.
_DEVIATIONS_PER_STEP = 1.5
# The least work that is worth a thread, in pixels.
_PART_PIXELS = 2**17
# The row pass takes this many results at a time, which hides the time that each addition takes.
_STRIP = 4 * LANES


class Gaussian(NamedTuple):
    """The float32 taps of the three passes.

    A column pass makes two rows at a time, which share their reads, so it has two rows of taps.
    """

    #: (2, rows read), and where those rows lie, counted from the first of the two kept rows.
    down: Array
    offsets: Array
    across: Array
    #: The last pass, as (step, 2, kept rows read). The first index is how many pixels the first
    #: kept row lies past the start of that pass's reach.
    between: Array
    between_reach: int
    #: The pixels from one kept row to the next, and from one result to the next.
    step: int
    stride: int

    @property
    def reach(self) -> int:
        """How many pixels away a result's inputs lie."""
        return max(len(self.across) // 2, self.between_reach - int(self.offsets[0]))


def _taps(deviation: float) -> Array:
    reach = int(_DEVIATIONS * deviation + 0.5)
    taps = np.exp(-((np.arange(-reach, reach + 1) / deviation) ** 2) / 2)
    return (taps / taps.sum()).astype(np.float32)


def _paired(taps: Array, gap: int) -> Array:
    """The taps of two results that lie `gap` apart."""
    return np.stack([np.pad(taps, (0, gap)), np.pad(taps, (gap, 0))])


@remembered
def gaussian(deviation: float, stride: int) -> Gaussian:
    """The passes that smooth a map and take every `stride`-th row and column."""
    step, across = int(deviation / _DEVIATIONS_PER_STEP), _taps(deviation)
    if step > stride:
        first = last = _taps(deviation / math.sqrt(2))
    else:
        first, last, step = across, np.ones(1, np.float32), stride
    down = _paired(first, step)
    read = np.flatnonzero(down.any(axis=0))
    between = np.pad(_paired(last, stride), [(0, 0), (0, -(len(last) + stride) % step)])
    between = between.reshape(2, -1, step).transpose(2, 0, 1)[: len(last)].copy()
    between /= between.sum(axis=2, keepdims=True)
    offsets = read - len(first) // 2
    return Gaussian(down[:, read].copy(), offsets, across, between, len(last) // 2, step, stride)


def new_maps(count: int) -> Array:
    """Space for `count` floats of maps. `smooth_maps` reads a little past their end."""
    return aligned((count + _STRIP,), np.float32, np.empty)[:count]


def smooth_maps(
    maps: Array, passes: Gaussian, wraps: bool, out: Array, places: Array, n_jobs: int | None
) -> None:
    """Smooth `maps` (n, m, H, W), which lie in `new_maps`, into `out[:, places]`.

    Beyond its edge a map is mirrored, unless it `wraps`.
    """
    # Pairs of rows, and taps of zero, read up to three steps further than the Gaussian reaches.
    border, margin = BORDERS.index("wrap" if wraps else "symmetric"), passes.reach + 3 * passes.step
    rows, columns = (folded(-margin, side + margin, side, border) for side in maps.shape[2:])
    pairs = len(maps) * len(places) * -(-out.shape[2] // 2)
    parts = max(1, min(free_threads(n_jobs), maps.size // _PART_PIXELS))

    def work(part: int) -> None:
        first, last = pairs * part // parts, pairs * (part + 1) // parts
        _smooth(maps, *passes, rows, columns, out, places, first, last)

    parallel_for(parts, work, n_jobs)


@inlined
def _column_pass(sources: Array, taps: Array, width: int, upper: int, lower: int) -> None:
    """Write two weighted sums of the rows at the addresses `sources`."""
    for x in range(0, width, 2 * LANES):
        a = b = c = d = simd.convert(0, np.float32)
        for at in range(taps.shape[1]):
            row, above, below = floats(sources[at] + 4 * x), taps[0, at], taps[1, at]
            left, right = simd.load(row, 0), simd.load(row, LANES)
            a, b = simd.multiply_add(left, above, a), simd.multiply_add(right, above, b)
            c, d = simd.multiply_add(left, below, c), simd.multiply_add(right, below, d)
        simd.store_first(floats(upper), x, a, width - x)
        simd.store_first(floats(upper), x + LANES, b, width - x - LANES)
        simd.store_first(floats(lower), x, c, width - x)
        simd.store_first(floats(lower), x + LANES, d, width - x - LANES)


@inlined
def _add_strip(row: Any, at: int, tap: Any, sums: Any) -> Any:
    """Four vectors of `sums`, plus a strip of a row times its tap."""
    return (
        simd.multiply_add(simd.load(row, at), tap, sums[0]),
        simd.multiply_add(simd.load(row, at + LANES), tap, sums[1]),
        simd.multiply_add(simd.load(row, at + 2 * LANES), tap, sums[2]),
        simd.multiply_add(simd.load(row, at + 3 * LANES), tap, sums[3]),
    )


@inlined
def _row_pass(source: int, taps: Array, width: int, to: int, coming: int, going: int) -> None:
    """Filter a row, in whole strips: result x is the sum of taps[k] * source[x + k].

    Its own data is in cache, so it also prefetches the rows `coming` (input) and `going` (output).
    """
    for x in range(0, width, _STRIP):
        a = b = c = d = simd.convert(0, np.float32)
        for at in range(x, x + _STRIP, LANES):
            simd.prefetch(floats(coming), at)
            simd.prefetch_to_write(floats(going), at)
        for start in range(0, len(taps), 2 * LANES):
            for at in range(start, min(start + LANES, len(taps))):
                row, tap = floats(source + 4 * (x + at)), taps[at]
                if at + LANES < len(taps):  # The tap a vector further on shares these slow loads.
                    a, b, c, d = _add_strip(row, LANES, taps[at + LANES], (a, b, c, d))
                    a, b, c, d = _add_strip(row, 0, tap, (a, b, c, d))
                else:
                    a, b, c, d = _add_strip(row, 0, tap, (a, b, c, d))
        simd.store(floats(to), x, a)
        simd.store(floats(to), x + LANES, b)
        simd.store(floats(to), x + 2 * LANES, c)
        simd.store(floats(to), x + 3 * LANES, d)


@kernel
def _smooth(
    maps: Array,
    down: Array,
    offsets: Array,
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
    """Write the pairs of rows first..last-1 of the results, counted through all the maps.

    `rows` and `columns` give the pixel for each position in a map and in a margin around it.
    """
    _, count, height, width = maps.shape
    out_height, out_width = out.shape[2:]
    margin, reach, needed = (len(rows) - height) // 2, len(across) // 2, between.shape[2]
    # `lines` has two rows with their margins. The latest kept rows lie in `ring`.
    left, slots = whole_vectors(reach), needed + 1
    line_step = whole_vectors(width) + 2 * left + _STRIP
    ring_step = whole_vectors(out_width) + _STRIP + LANES
    lines, ring = aligned_floats(2 * line_step), aligned_floats(slots * ring_step)
    spare, sources = aligned_floats(width + _STRIP), np.empty(max(len(offsets), needed), np.int64)
    kept = 0
    for index in range(first, last):
        number, pair = divmod(index, (out_height + 1) // 2)
        image, place = divmod(number, count)
        row = (image * out.shape[1] + places[place]) * out_height + 2 * pair
        upper, top = start_of(out) + 4 * row * out_width, 2 * pair * stride - between_reach
        first_kept = -(-top // step)
        if pair == 0 or index == first:
            kept = first_kept
        while kept < first_kept + needed:
            for at in range(len(offsets)):
                row = number * height + rows[margin + kept * step + offsets[at]]
                sources[at] = start_of(maps) + 4 * row * width
            line = start_of(lines) + 4 * left
            _column_pass(sources, down, width, line, line + 4 * line_step)
            for which in range(2):
                pixels, slot = floats(line), kept % slots * ring_step
                for x in range(reach):
                    pixels[-1 - x] = pixels[columns[margin - 1 - x]]
                    pixels[width + x] = pixels[columns[margin + width + x]]
                to = start_of(spare) if stride > 1 else start_of(ring) + 4 * slot
                coming = sources[len(offsets) - 1] + 4 * width * (1 + which)
                _row_pass(line - 4 * reach, across, width, to, coming, upper + 4 * which * width)
                for x in range(out_width * (stride > 1)):
                    ring[slot + x] = spare[x * stride]
                kept, line = kept + 1, line + 4 * line_step
        slot = first_kept % slots
        for at in range(needed):
            sources[at] = start_of(ring) + 4 * slot * ring_step
            slot = slot + 1 if slot + 1 < slots else 0
        lower = upper + 4 * out_width if 2 * pair + 1 < out_height else start_of(spare)
        _column_pass(sources, between[first_kept * step - top], out_width, upper, lower)
    keep(lines)
    keep(ring)
    keep(spare)
