"""Numba kernels that count circular patterns by zone, strip by strip, with no map of codes.

Zones are numbered from 1 here. Pixels that do not count go to zone 0, which saves a branch.
"""

from typing import Any, NamedTuple

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.jit import helper, inlined, kernel
from .._runtime.pointers import aligned_zeros, keep, pointer, start_of
from .._runtime.simd import LANES
from .circle_codes import ROR, SIGNS, set_bit, set_sign, settle, take_code, walk_signs
from .circle_points import (
    PLANE,
    STRIP_ROWS,
    Strip,
    copy_centres,
    new_planes,
    strip_at,
    walker,
)

# Two planes follow the centres and the signs. A *magnitude* is abs(point - centre).
# This one holds the magnitudes' patterns, or their sums.
_MAGNITUDES = 2 * PLANE
# This one holds the least magnitude that sets a pixel's bit.
_LEAST = 3 * PLANE


class Slab(NamedTuple):
    """Some rows of some images, and their zones."""

    #: From `padded_slab`.
    padded: Array
    margin: int
    #: Row y has the zones `zones[zone_rows[y]]`: int32, with no margin, and LANES to spare.
    zones: Array
    zone_rows: Array
    #: The whole image's row and column at which the slab starts.
    origin: tuple[int, int]
    #: In the stack that the slab was cut from: the rows above it, the rows below it, and the width.
    extent: tuple[int, int, int]


class Scale(NamedTuple):
    """What one histogram counts."""

    circle: Array
    #: Pixels this near to the stack's border are left out.
    rim: int
    method: int
    #: Each code's bin.
    ranks: Array
    #: Where its bins start and stop among those of all the scales.
    bins: tuple[int, int]


@inlined
def _box(slab: Slab, rim: int) -> tuple[int, int, int]:
    """The top, bottom and right of the pixels to count. Their left is `rim`."""
    above, below, width = slab.extent
    top = max(0, rim - above)
    bottom = len(slab.zone_rows) - max(0, rim - below)
    return top, bottom, width - rim


@helper
def _load_strip(
    slab: Slab, rim: int, image: int, top: int, x: int, planes: Array, zones: Array
) -> Strip:
    """Fill the planes of a strip's centres and zones. If no pixel counts, the strip has 0 rows."""
    _, bottom, right = _box(slab, rim)
    rows = min(STRIP_ROWS, bottom - top)
    inside = simd.lane_numbers() < right - x
    counted = simd.convert(0, np.int32)
    for y in range(rows):
        at = slab.zone_rows[np.uint64(top + y)] * slab.zones.shape[1] + x
        row = simd.where(inside, simd.load(slab.zones, at), 0)
        simd.store(zones, y * LANES, row)
        counted |= row
    if simd.every(counted == 0):
        rows = 0
    strip = strip_at(slab.padded, slab.margin, (image, top, x), rows, slab.origin)
    copy_centres(slab.padded, strip, planes)
    return strip


@inlined
def _next_change(zones: Array, first: int, rows: int) -> int:
    """The next row of a plane whose zones are not those of row `first`."""
    y = first + 1
    while y < rows and simd.every(simd.load(zones, y * LANES) == simd.load(zones, first * LANES)):
        y += 1
    return y


@inlined
def _add_magnitude(differences: Any, point: int, at: int, planes: Array) -> None:
    total = simd.load(planes, _MAGNITUDES + at) + simd.absolute(differences)
    simd.store(planes, _MAGNITUDES + at, total)


_walk_magnitudes = walker(_add_magnitude)


@kernel
def add_sums(slab: Slab, circle: Array, rim: int, sums: Array, column: int) -> None:
    """Add the total of |point - centre|, and the number of its terms, to two columns of `sums`.

    `sums` is (images, zones, columns). For a circle of no points, the pixels themselves are summed.
    """
    planes = new_planes(slab.padded, slab.margin)
    zones = aligned_zeros(PLANE, np.int32)
    lanes = aligned_zeros(LANES, np.float64)
    plane = _MAGNITUDES
    if len(circle) == 0:
        plane = 0  # That of the centres.
    highest, bottom, right = _box(slab, rim)
    for image in range(len(sums)):
        for top in range(highest, bottom, STRIP_ROWS):
            for x in range(rim, right, LANES):
                strip = _load_strip(slab, rim, image, top, x, planes, zones)
                if strip.rows:
                    _walk_magnitudes(slab.padded, circle, strip, planes, None)
                # Rows that have the same zones are added up as vectors, before the lanes part ways.
                first = 0
                while first < strip.rows:
                    last = _next_change(zones, first, strip.rows)
                    total = simd.convert(0, np.float64)
                    for y in range(first, last):
                        values = simd.load(planes, plane + y * LANES)
                        simd.store(planes, plane + y * LANES, simd.like(values, 0))
                        total += simd.convert(values, np.float64)
                    simd.store(lanes, 0, total)
                    for lane in range(LANES):
                        zone = np.uint64(zones[np.uint64(first * LANES + lane)])
                        sums[image, zone, column] += lanes[lane]
                        sums[image, zone, column + 1] += max(1, len(circle)) * (last - first)
                    first = last


@inlined
def _set_both_bits(differences: Any, point: int, at: int, planes: Array) -> None:
    large = simd.absolute(differences) >= simd.load(planes, _LEAST + at)
    set_bit(large, point, planes, _MAGNITUDES + at)
    set_sign(differences, point, at, planes)


_walk_both = walker(_set_both_bits, settle)


@helper
def _spread(planes: Array, zones: Array, means: Array, column: int, rows: int, bright: Any) -> None:
    """From the zones' `means`, fill the _LEAST plane, and `bright` with the centres' bits.

    `zones` has four planes, and then room for two vectors of float64.
    """
    lanes = pointer(start_of(zones) + 16 * PLANE, np.float64)
    # Lower each mean a little, so that rounding cannot lift it above magnitudes that equal it.
    slack = 1 - 8.0 * np.finfo(planes.dtype).eps
    first = 0
    while first < rows:
        for lane in range(LANES):
            zone = np.uint64(zones[np.uint64(first * LANES + lane)])
            lanes[lane] = slack * means[zone, column]
            lanes[LANES + lane] = means[zone, 0]
        last = _next_change(zones, first, rows)
        least = simd.convert(simd.load(lanes, 0), planes.dtype)
        for at in range(first * LANES, last * LANES, LANES):
            simd.store(planes, _LEAST + at, least)
            holds = simd.convert(simd.load(planes, at), np.float64) >= simd.load(lanes, LANES)
            simd.store(bright, at, simd.where(holds, simd.convert(1, np.int32), 0))
        first = last


@helper
def _take_bins(
    planes: Array, plane: int, rows: int, points: int, method: int, ranks: Array, bins: Any
) -> None:
    """Turn a plane of patterns into one of bins, and clear it."""
    for y in range(rows):
        code = take_code(planes, plane + y * LANES, points, method)
        simd.store(bins, y * LANES, simd.convert(code, np.int32))
    if method == ROR:  # Only its codes have gaps between them.
        for at in range(rows * LANES):
            bins[at] = ranks[np.uint32(bins[at])]


@kernel
def add_counts(
    fields: Any, errors: Array | None, scale: Any, means: Array | None, column: int, counts: Array
) -> None:
    """Add each zone's histogram to `counts` (images, zones, bins).

    `fields` and `scale` are a `Slab` and a `Scale` as plain tuples, which are quicker to pass.
    `errors` is the slab's `error_bounds`.
    `means` is (images, zones, columns), or None for plain patterns. For completed patterns,
    column 0 has the threshold for the centre's bit, and `column` that for the magnitudes' bits.
    """
    slab = Slab(*fields)
    circle, rim, method, ranks, (first_bin, _) = scale
    padded = slab.padded
    points = len(circle)
    n_codes = ranks[-1] + 1
    highest, bottom, right = _box(slab, rim)
    planes = new_planes(padded, slab.margin)
    # One allocation holds four planes of integers, and then `_spread`'s two vectors.
    zones = aligned_zeros(4 * PLANE + 4 * LANES, np.int32)
    bins = pointer(start_of(zones) + 4 * PLANE, np.int32)
    magnitudes = pointer(start_of(zones) + 8 * PLANE, np.int32)
    bright = pointer(start_of(zones) + 12 * PLANE, np.int32)
    for image in range(len(counts)):
        flat = pointer(start_of(counts) + image * counts.strides[0] + 4 * first_bin, np.uint32)
        for top in range(highest, bottom, STRIP_ROWS):
            for x in range(rim, right, LANES):
                strip = _load_strip(slab, rim, image, top, x, planes, zones)
                rows = strip.rows
                if not rows:
                    continue
                if means is not None:
                    _spread(planes, zones, means[image], column, rows, bright)
                    _walk_both(padded, circle, strip, planes, errors)
                    _take_bins(planes, _MAGNITUDES, rows, points, method, ranks, magnitudes)
                else:
                    walk_signs(padded, circle, strip, planes, errors)
                _take_bins(planes, SIGNS, rows, points, method, ranks, bins)
                # Turn each pixel's bins into its place among all the zones' counts.
                for y in range(rows):
                    at = y * LANES
                    place = simd.load(bins, at)
                    if means is not None:
                        place = place * n_codes + simd.load(magnitudes, at)
                        place = 2 * place + simd.load(bright, at)
                    simd.store(bins, at, simd.load(zones, at) * counts.shape[2] + place)
                for at in range(rows * LANES):
                    flat[np.uint32(bins[at])] += 1
    keep(zones)
