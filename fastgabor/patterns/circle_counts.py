"""Kernels that count circular patterns by zone, strip by strip, with no map of codes.

Zones are numbered from 1 here. Pixels that do not count go to zone 0, which saves a branch.
"""

from typing import Any, NamedTuple

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.jit import helper, inlined, kernel
from .._runtime.simd import LANES
from .labels import ROR, set_bit_where_at_least, take_label, walk_signs
from .sampling import PLANE, STRIP_ROWS, new_sampler, place_of, planes, quick_between, walker


class Band(NamedTuple):
    """Some rows of some images, and their zones."""

    #: float64, from `padded_band`.
    padded: Array
    margin: int
    #: Row y has the zones `zones[zone_rows[y]]`: int32, with no margin, and LANES to spare.
    zones: Array
    zone_rows: Array
    #: The whole image's row and column at which the band starts.
    origin: tuple[int, int]
    #: The pixels to count: top, bottom, left and right in the band.
    box: tuple[int, int, int, int]


@helper
def _copy_zones(band: Band, top: int, x: int, zones: Array) -> int:
    """Fill a plane with a strip's zones. Return its height, or 0 if none of it counts."""
    rows, inside = min(STRIP_ROWS, band.box[1] - top), simd.lane_numbers() < band.box[3] - x
    counted = simd.convert(0, np.int32)
    for y in range(rows):
        at = band.zone_rows[np.uint64(top + y)] * band.zones.shape[1] + x
        row = simd.where(inside, simd.load(band.zones, at), 0)
        simd.store(zones, y * LANES, row)
        counted |= row
    return rows if _any(counted != 0) else 0


@inlined
def _any(holds: Any) -> bool:
    return simd.total(simd.where(holds, simd.convert(1, np.int32), 0)) != 0


@inlined
def _run_end(zones: Array, first: int, rows: int) -> int:
    """The next row of a plane whose zones are not those of row `first`."""
    y = first + 1
    while y < rows and not _any(simd.load(zones, y * LANES) != simd.load(zones, first * LANES)):
        y += 1
    return y


@helper
def _add_plane(values: Array, zones: Array, rows: int, weight: int, sums: Array) -> None:
    """Add a plane's values, and `weight` for each, to `sums` (zones, 2). The plane is cleared."""
    first, zero = 0, simd.convert(0, np.float64)
    while first < rows:
        last, total = _run_end(zones, first, rows), zero
        for y in range(first, last):
            total += simd.load(values, y * LANES)
            simd.store(values, y * LANES, zero)
        simd.store(values, 0, total)
        for lane in range(LANES):
            zone = np.uint64(zones[np.uint64(first * LANES + lane)])
            sums[zone, 0] += values[lane]
            sums[zone, 1] += weight * (last - first)
        simd.store(values, 0, zero)
        first = last


@inlined
def _add_magnitude(values: Any, centres: Any, bit: int, at: int, sums: Array) -> None:
    simd.store(sums, at, simd.load(sums, at) + simd.absolute(values - centres))


_walk_magnitudes = walker(_add_magnitude, quick_between)


@kernel
def add_sums(band: Band, circle: Array, sums: Array) -> None:
    """Add the total of |point - centre|, and the number of its terms, to (images, zones, 2).

    For a circle of no points, the total is that of the pixels themselves.
    """
    sampler = new_sampler(band.padded, band.margin, circle, *band.origin)
    values, zones = planes(1), planes(1).view(np.int32)
    for image in range(len(sums)):
        for top in range(band.box[0], band.box[1], STRIP_ROWS):
            for x in range(band.box[2], band.box[3], LANES):
                rows = _copy_zones(band, top, x, zones)
                if not len(circle):
                    for y in range(rows):
                        pixels = simd.load(band.padded, place_of(sampler, image, top + y, x))
                        simd.store(values, y * LANES, pixels)
                elif rows:
                    _walk_magnitudes(sampler, image, top, x, rows, values)
                _add_plane(values, zones, rows, max(1, len(circle)), sums[image])


@inlined
def _set_both_bits(values: Any, centres: Any, bit: int, at: int, state: Any) -> None:
    """The state is planes of sign codes and of magnitude codes, and one of least magnitudes."""
    codes, least = state
    set_bit_where_at_least(values, centres, bit, at, codes)
    magnitudes = simd.absolute(values - centres)
    set_bit_where_at_least(magnitudes, simd.load(least, at), bit, PLANE + at, codes)


_walk_both = walker(_set_both_bits)


@helper
def _spread(thresholds: Array, zones: Array, rows: int, least: Array) -> None:
    """Fill two planes with the `thresholds` (zones, 2) of each pixel's zone."""
    first = 0
    while first < rows:
        last, at = _run_end(zones, first, rows), first * LANES
        for lane in range(LANES):
            zone = np.uint64(zones[np.uint64(at + lane)])
            least[np.uint64(at + lane)] = thresholds[zone, 0]
            least[np.uint64(PLANE + at + lane)] = thresholds[zone, 1]
        for y in range(first + 1, last):
            simd.store(least, y * LANES, simd.load(least, at))
            simd.store(least, PLANE + y * LANES, simd.load(least, PLANE + at))
        first = last


@helper
def _take_bins(codes: Array, rows: int, points: int, kind: int, ranks: Array, bins: Array) -> None:
    """Turn a plane of codes into one of bins, and clear it."""
    for y in range(rows):
        label = take_label(codes, y * LANES, points, kind)
        simd.store(bins, y * LANES, simd.convert(label, np.int32))
    if kind == ROR:  # Only its labels have gaps between them.
        for at in range(rows * LANES):
            bins[at] = ranks[np.uint32(bins[at])]


@kernel
def add_counts(
    band: Band, circle: Array, kind: int, ranks: Array, thresholds: Array, counts: Array
) -> None:
    """Add each zone's histogram to `counts` (images, zones, bins).

    `ranks` gives each label's bin. `thresholds` is (images, zones, 2): the least magnitude, and
    the least centre, that set a bit of a completed pattern. It is empty for plain patterns.
    """
    sampler, points = new_sampler(band.padded, band.margin, circle, *band.origin), len(circle)
    codes, least, labels = planes(2).view(np.uint64), planes(2), ranks[-1] + 1
    zones, bins, sizes = (
        planes(1).view(np.int32),
        planes(1).view(np.int32),
        planes(1).view(np.int32),
    )
    for image in range(len(counts)):
        flat = counts[image].reshape(-1)
        for top in range(band.box[0], band.box[1], STRIP_ROWS):
            for x in range(band.box[2], band.box[3], LANES):
                rows = _copy_zones(band, top, x, zones)
                if not rows:
                    continue
                if len(thresholds):
                    _spread(thresholds[image], zones, rows, least)
                    _walk_both(sampler, image, top, x, rows, (codes, least))
                    _take_bins(codes[PLANE:], rows, points, kind, ranks, sizes)
                else:
                    walk_signs(sampler, image, top, x, rows, codes)
                _take_bins(codes, rows, points, kind, ranks, bins)
                for y in range(rows):
                    at = y * LANES
                    place = simd.load(bins, at)
                    if len(thresholds):
                        centres = simd.load(band.padded, place_of(sampler, image, top + y, x))
                        place = 2 * (place * labels + simd.load(sizes, at))
                        place = simd.where(
                            centres >= simd.load(least, PLANE + at), place + 1, place
                        )
                    simd.store(bins, at, simd.load(zones, at) * counts.shape[2] + place)
                for at in range(rows * LANES):
                    flat[np.uint32(bins[at])] += 1
