"""Sums of magnitudes over zones of any shape, at a cost that does not grow with their number."""

from typing import Any

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.jit import helper, kernel
from .._runtime.pointers import (
    aligned_zeros,
    floats,
    keep,
    pointer,
    record,
    start_of,
    whole_vectors,
)
from .._runtime.simd import LANES
from ..filtering.records import RESPONSES
from ..filtering.scan.consumers import advance

# A strip is LANES adjacent columns of a tile. For each row it stores three vectors: the first
# magnitude of each column's current run of one zone, and that run's two sums so far.
_KEPT = 3 * LANES


def new_zone_map(shape: tuple[int, ...]) -> Array:
    """int32 (H, W) of -1, which stands for no zone. Its last row may be read in whole vectors."""
    return np.full(shape[0] * shape[1] + LANES, -1, np.int32)[:-LANES].reshape(shape)


@kernel
def paint_runs(values: Array, lengths: Array, zones: Array, box: tuple[int, int, int]) -> None:
    """Write `np.repeat(values, lengths)` into the rows of `zones` in a `box` (top, left, width)."""
    top, left, width = box
    at = top * zones.shape[1] + left
    x = 0
    for run in range(len(values)):
        rest = lengths[run]
        while rest:
            some = min(rest, width - x)
            for done in range(0, some, LANES):
                simd.store_first(
                    zones, at + x + done, simd.convert(values[run], np.int32), some - done
                )
            rest -= some
            x += some
            if x == width:
                at += zones.shape[1]
                x = 0


@helper
def _find_runs(now: Any, zones: Array, ends: Array, runs: Array, firsts: Array) -> None:
    """List the vertical runs of pixels that share a zone in the tile, strip by strip.

    Strip s has the `runs[firsts[s] : firsts[s + 1]]`. A run is three numbers: its zone, the index
    of its last pixel in the strip's stored sums (see _KEPT), and its length. Bit i of strip s's
    `ends[y]` is set if a run ends at row y in the strip's column i.
    """
    # `tops` has the row at which each column's current run began.
    tops = aligned_zeros(LANES, np.intp)
    width = zones.shape[1]
    count = 0
    cells = pointer(start_of(zones), np.int32)
    listed = pointer(start_of(runs), np.uint32)
    for x in range(0, now.width, LANES):
        firsts[x // LANES] = count
        for column in range(LANES):
            tops[column] = 0
        # `inside` has a bit for each of the strip's columns that lies in the tile.
        inside = (1 << min(LANES, now.width - x)) - 1
        at = now.top * width + now.left + x
        strip = pointer(start_of(ends) + 4 * (x // LANES) * now.tile_rows, np.int32)
        for y in range(now.height):
            lanes = inside
            if y + 1 < now.height:
                simd.prefetch(cells, at + LANES)
                differ = simd.load(cells, at) != simd.load(cells, at + width)
                lanes &= simd.total(simd.where(differ, 1 << simd.lane_numbers(), 0))
            strip[y] = lanes
            while lanes:
                lane = np.uint64(simd.lowest_bit(lanes))
                zone = cells[at + np.int64(lane)]
                listed[3 * count] = zone
                listed[3 * count + 1] = _KEPT * y + np.int64(lane)
                listed[3 * count + 2] = y + 1 - tops[lane]
                tops[lane] = y + 1
                if zone >= 0:  # Otherwise the next run takes this one's place in the list.
                    count += 1
                lanes &= lanes - 1  # Clear the lowest bit.
            at += width
        firsts[x // LANES + 1] = count


@kernel
def add_zone_sums(address: int, zones: Array, out: Array) -> None:
    """Consume a scan: add each zone's sums of values and of their squares.

    `zones` is from `new_zone_map`, and `out` is float64 (images, filters, zones, 2).
    Sums run down the columns in vectors, and start again wherever the zone changes. They are of
    differences from the run's first magnitude, so that float32 loses nothing of a small deviation.
    """
    now = record(address, RESPONSES)
    strips = whole_vectors(now.tile_columns) // LANES
    ends = aligned_zeros(strips * now.tile_rows, np.int32)
    firsts = aligned_zeros(strips + 1, np.intp)
    runs = np.empty(3 * (len(ends) * LANES + 1), np.uint32)  # Little of it is ever touched.
    kept = aligned_zeros(_KEPT * now.tile_rows, np.float32)
    listed = pointer(start_of(runs), np.uint32)
    while advance(address):
        if now.is_new_tile:
            _find_runs(now, zones, ends, runs, firsts)
        sizes = floats(now.values)
        step = now.row_step
        totals = out[now.image, now.filter]
        unit = now.unit
        for x in range(0, now.width, LANES):
            first = firsts[x // LANES]
            last = firsts[x // LANES + 1]
            if first == last:  # No pixel of the strip is in a zone.
                continue
            base = simd.convert(0, np.float32)
            plain = simd.convert(0, np.float32)
            squares = simd.convert(0, np.float32)
            ended = np.int32(-1)  # Every bit is set, so that a run starts in each column.
            strip = pointer(start_of(ends) + 4 * (x // LANES) * now.tile_rows, np.int32)
            for y in range(now.height):
                size = simd.load(sizes, y * step + x)
                simd.prefetch(sizes, y * step + x + LANES)
                same = ((1 << simd.lane_numbers()) & ended) == 0
                ended = strip[y]
                base = simd.where(same, base, size)
                rise = size - base
                plain = simd.where(same, plain + rise, 0)
                squares = simd.where(same, simd.multiply_add(rise, rise, squares), 0)
                simd.store(kept, _KEPT * y, base)
                simd.store(kept, _KEPT * y + LANES, plain)
                simd.store(kept, _KEPT * y + 2 * LANES, squares)
            for run in range(first, last):
                zone = listed[3 * run]
                at = listed[3 * run + 1]
                length = listed[3 * run + 2]
                start = kept[at] * unit
                rises = kept[at + np.uint32(LANES)] * unit
                total = length * start + rises
                totals[zone, 0] += total
                # The sum of (start + rise)^2 is start x (total + rises) + the sum of rise^2.
                squared_rises = kept[at + np.uint32(2 * LANES)] * unit * unit
                totals[zone, 1] += start * (total + rises) + squared_rises
    keep((ends, runs))
