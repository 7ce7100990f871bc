"""Sums of magnitudes over zones of any shape, at a cost that does not grow with their number."""

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.jit import helper, kernel
from .._runtime.pointers import record, whole_vectors
from .._runtime.simd import LANES
from ..filtering.polar import magnitude
from ..filtering.records import SCAN
from ..filtering.stepping import advance, is_new_tile, parts_at, responses


@helper
def _find_runs(zones: Array, own: Array, ends: Array, firsts: Array) -> None:
    """Copy a tile's zones to `own`, and list where each column's runs of one zone end.

    Strip s, of LANES columns, has the runs `ends[firsts[s] : firsts[s + 1]]`. Each is its zone
    and its last pixel's place in the strip.
    """
    height, width = zones.shape
    count = 0
    own[:] = -1
    for y in range(height):
        for x in range(width):
            own[y, x] = zones[y, x]
    for x in range(0, width, LANES):
        firsts[x // LANES] = count
        for y in range(height):
            for lane in range(LANES):
                zone = own[y, x + lane]
                ends[count, 0], ends[count, 1] = zone, 2 * LANES * y + lane
                count += (zone >= 0) & (zone != own[y + 1, x + lane])
        firsts[x // LANES + 1] = count


@kernel
def add_zone_sums(address: int, zones: Array, out: Array) -> None:
    """Consume a scan: add each zone's sums of magnitudes and of their squares.

    `zones` is int32 (H, W), with -1 for none, and `out` float64 (images, filters, zones, 2).
    Sums run down the columns in vectors, and start again wherever the zone changes.
    """
    scan = record(address, SCAN)
    stride = whole_vectors(scan.tile_columns)
    own = np.empty((scan.tile_rows + 1, stride), np.int32)
    ends, firsts = np.empty((own.size, 2), np.uint32), np.empty(stride // LANES + 1, np.intp)
    sums = np.empty(2 * LANES * scan.tile_rows)
    while advance(address):
        if is_new_tile(scan):
            tile = zones[scan.top : scan.top + scan.height, scan.left : scan.left + scan.width]
            _find_runs(tile, own, ends, firsts)
        values, step, gap = responses(scan)
        totals, unit = out[scan.image, scan.filter], scan.unit
        for x in range(0, scan.width, LANES):
            first, last = np.uint64(firsts[x // LANES]), np.uint64(firsts[x // LANES + 1])
            if first == last:
                continue
            plain = squares = simd.convert(0, np.float64)
            above = simd.load(own, x)
            for y in range(scan.height):
                real, imag = parts_at(values, y * step + x, gap)
                size, here = (
                    simd.convert(magnitude(real, imag), np.float64),
                    simd.load(own, y * stride + x),
                )
                plain = simd.where(here == above, plain + size, size)
                squares = simd.multiply_add(size, size, simd.where(here == above, squares, 0))
                simd.store(sums, 2 * LANES * y, plain)
                simd.store(sums, 2 * LANES * y + LANES, squares)
                above = here
            for run in range(first, last):
                zone, place = ends[run, 0], ends[run, 1]
                totals[zone, 0] += sums[place] * unit
                totals[zone, 1] += sums[place + np.uint32(LANES)] * unit * unit
