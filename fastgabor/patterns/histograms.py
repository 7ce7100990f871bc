"""Histograms of codes over a grid of cells."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .._runtime.checks import check_integer, check_pair
from .._runtime.errors import InputError
from .._runtime.jit import helper, inlined, kernel
from .._runtime.pointers import aligned_zeros, keep, pointer, start_of, stepped
from .._runtime.simd import LANES, NATIVE_LANES
from .._runtime.threads import process_lock
from .._runtime.widths import Unsigned, add_to, item, unsigned
from ..images.collection import as_stack
from .slabs import for_each_slab

MAX_COUNTS = 2**30

# For `count_cells`: a single shift of no columns, and a single map, which is filter 0's.
_UNSHIFTED = np.zeros(1, np.intp)
_ONE_FILTER = np.zeros(1, np.intp)

#: The most rows that can be counted before a counter of four bits overflows.
NIBBLE_ROWS = 15
#: The most columns of that height whose counts fit a byte.
BYTE_COLUMNS = 255 // NIBBLE_ROWS

_LOW_NIBBLES = np.uint64(0x0F0F0F0F0F0F0F0F)


@remembered
def cell_edges(length: int, cells: int) -> Array:
    """Where each cell starts and the last one ends: pixel i counts in i * cells // length."""
    # This is cell * length / cells, rounded up.
    return (np.arange(cells + 1) * length + cells - 1) // cells


@remembered
def cell_areas(shape: tuple[int, ...], grid: tuple[int, int]) -> Array:
    """The pixels in each cell, as (rows, cols)."""
    heights = np.diff(cell_edges(shape[0], grid[0]))
    widths = np.diff(cell_edges(shape[1], grid[1]))
    return np.outer(heights, widths)


def count_dtype(shape: tuple[int, ...], grid: tuple[int, int]) -> np.dtype[Any]:
    """The smallest type that holds the area of the largest cell."""
    height = math.ceil(shape[0] / grid[0])
    width = math.ceil(shape[1] / grid[1])
    return np.min_scalar_type(height * width)


def check_count(count: int) -> None:
    """Refuse a grid so fine, or bins so many, that one image's features would not fit in memory."""
    if count > MAX_COUNTS:
        raise InputError(f"the grid gives {count:,} values an image; the limit is {MAX_COUNTS:,}")


def block_histograms(
    codes: ArrayLike, grid: tuple[int, int], n_bins: int, *, n_jobs: int | None = None
) -> Array:
    """Count the codes in each cell of a grid.

    Parameters
    ----------
    codes : integer array (H, W) or (..., H, W)
        From 0 to ``n_bins - 1``.
    grid : (rows, cols)
        Pixel (y, x) counts in cell (y * rows // H, x * cols // W).
    n_bins : int
        How many different codes there can be.
    n_jobs : int, optional
        Threads; by default every usable core.

    Returns
    -------
    array (..., rows, cols, n_bins)
        In the smallest unsigned type that holds a cell's area, so convert the counts before you
        add or subtract them.

    Examples
    --------
    >>> import fastgabor as fg
    >>> codes = [[0, 0, 1, 2], [0, 1, 2, 2]]
    >>> fg.block_histograms(codes, grid=(1, 2), n_bins=3)
    array([[[3, 1, 0],
            [0, 1, 3]]], dtype=uint8)
    """
    stack = as_stack(codes, "codes", "bui")
    grid = check_pair("grid", grid)
    n_bins = check_integer("n_bins", n_bins)
    check_count(grid[0] * grid[1] * n_bins)
    height, width = stack.shape[-2:]
    maps = stack.reshape(-1, height, width)
    if maps.size and not 0 <= maps.min() <= maps.max() < n_bins:
        raise InputError(f"codes must lie from 0 to {n_bins - 1}, not {maps.min()} to {maps.max()}")
    out = np.zeros((len(maps), *grid, n_bins), count_dtype((height, width), grid))
    row_edges = cell_edges(height, grid[0])
    column_edges = cell_edges(width, grid[1])

    def work(padded: Array, some: slice, rows: slice) -> None:
        # The slab reaches the rows of cells first..last-1. Each of its maps counts as a pattern.
        first = rows.start * grid[0] // height
        last = (rows.stop - 1) * grid[0] // height + 1
        counts = np.zeros((1, len(padded), last - first, grid[1], 1, n_bins), out.dtype)
        box = rows.start, rows.stop, 0, width, rows.start, 0
        edges = row_edges[first : last + 1], column_edges
        count_cells(padded[:, None], _ONE_FILTER, *edges, box, _UNSHIFTED, counts)
        with process_lock:  # Two slabs may share a row of cells.
            out[some, first:last] += counts[0, :, :, :, 0]

    for_each_slab(maps, 0, np.min_scalar_type(n_bins - 1), work, n_jobs)
    return out.reshape(*stack.shape[:-2], *grid, n_bins)


def count_cells(
    codes: Array,
    filters: Array,
    row_edges: Array,
    column_edges: Array,
    box: tuple[int, int, int, int, int, int],
    shifts: Array,
    out: Array,
) -> None:
    """Add the counts of `codes` (patterns, maps, rows, stride) to `out`.

    `out` is (shifts, patterns, cell rows, cell columns, filters, bins), and map i counts for
    `filters[i]`. `box` is (top, bottom, left, right, y, x): only the image's pixels within the
    first four count, and the maps start at its pixel (y, x). For each of the rising `shifts`,
    a pixel takes the code that many columns to its right.
    """
    maps = unsigned(codes)
    counts = unsigned(out)
    _count_cells(
        maps, codes.shape, filters, row_edges, column_edges, box, shifts, counts, out.shape
    )


@kernel
def _count_cells(
    codes: Unsigned,
    codes_shape: tuple[int, ...],
    filters: Array,
    row_edges: Array,
    column_edges: Array,
    box: tuple[int, int, int, int, int, int],
    shifts: Array,
    counts: Unsigned,
    shape: tuple[int, ...],
) -> None:
    """With 16 bins, each ribbon of rows is counted by column once, and every shift reuses that."""
    top, bottom, left, right, y0, x0 = box
    n_shifts, n_patterns, n_rows, n_columns, n_filters, n_bins = shape
    _, _, map_rows, stride = codes_shape
    cell_size = n_filters * n_bins
    # The columns that any of the shifts reads.
    span = right - left + shifts[-1] - shifts[0]
    n_floats = 0
    if n_bins == 16:
        n_floats = 4 * (span + LANES + 1)
    space = aligned_zeros(n_floats, np.float32)
    sums = pointer(start_of(space), np.uint8)
    # The filters change fastest, since one cell's histograms lie side by side in memory.
    for index in range(n_patterns * n_rows * len(filters)):
        pattern_row, slot = divmod(index, len(filters))
        pattern, row = divmod(pattern_row, n_rows)
        map_top = (pattern * len(filters) + slot) * map_rows
        origin = (map_top - y0) * stride + left - x0 + shifts[0]
        last = min(row_edges[row + 1], bottom)
        for y in range(max(row_edges[row], top), last, NIBBLE_ROWS):
            start = origin + y * stride
            height = min(NIBBLE_ROWS, last - y)
            if n_bins == 16:
                _count_columns(pointer(codes[0], np.uint8), start, stride, height, span, sums)
                _accumulate(sums, span)
            for shift in range(n_shifts):
                moved = shifts[shift] - shifts[0] - left
                cell = ((shift * n_patterns + pattern) * n_rows + row) * n_columns
                at = cell * cell_size + filters[slot] * n_bins
                for column in range(n_columns):
                    first = max(column_edges[column], left) + moved
                    stop = min(column_edges[column + 1], right) + moved
                    if n_bins == 16:
                        _add_between(sums, first, stop, counts, at)
                    else:
                        _scatter(codes, start + first, stride, height, stop - first, counts, at)
                    at += cell_size
    keep(space)


@inlined
def _accumulate(sums: Any, width: int) -> None:
    """Replace each column's 16 counts by the total of the columns before it, modulo 256."""
    total = simd.convert(0, np.uint8)
    for place in range(0, 16 * width + 16, 16):
        column = simd.load(sums, place)
        simd.store(sums, place, total)
        total += column


@inlined
def _add_between(totals: Any, first: int, stop: int, counts: Unsigned, at: int) -> None:
    """Add the counts of the columns first..stop-1, from the `totals` that `_accumulate` leaves."""
    while first < stop:
        # The totals have wrapped round, but a difference is right as long as it fits a byte.
        end = min(first + BYTE_COLUMNS, stop)
        add_to(counts, at, simd.load(totals, 16 * end) - simd.load(totals, 16 * first))
        first = end


@inlined
def _count_columns(codes: Any, start: int, stride: int, height: int, width: int, sums: Any) -> None:
    """Give each column 16 counts, as bytes.

    A 64-bit word holds 16 counters of four bits, so up to 15 rows are counted with one shift
    and one addition for a whole vector of pixels, where a scatter would take one for each.
    """
    for x in range(0, width, LANES):
        packed = simd.convert(0, np.uint64)
        for y in range(height):
            packed += 1 << simd.convert(simd.load(codes, start + y * stride + x) * 4, np.uint64)
        _unpack(packed, sums, 16 * x, 8 * LANES)


@inlined
def _unpack(packed: Any, sums: Any, at: int, size: int) -> None:
    """Write counters of four bits, which fill `size` bytes, as one byte each."""
    even = simd.reinterpret(packed & _LOW_NIBBLES, np.uint8)
    odd = simd.reinterpret((packed >> 4) & _LOW_NIBBLES, np.uint8)
    simd.store(sums, at, simd.zip_low(even, odd))
    simd.store(sums, at + size, simd.zip_high(even, odd))


@inlined
def tally(counters: Any, bits: Any) -> Any:
    """Count a vector of codes that are given as their four bits, with no code ever formed.

    `counters` is two native vectors of uint32, at first zero. A word holds eight counters of four
    bits, one for each value of the lower three bits. The first vector counts all codes, and the
    second those whose top bit is set.
    """
    # Bit by bit, a 1 is moved to the counter of the code's lower three bits.
    one = simd.where(bits[0], simd.like(counters[0], 1 << 4), 1)
    one = simd.where(bits[1], one << 8, one)
    one = simd.where(bits[2], one << 16, one)
    return counters[0] + one, counters[1] + simd.where(bits[3], one, 0)


@inlined
def store_tally(counters: Any, sums: Any, x: int) -> None:
    """Give the columns from `x` on their 16 counts, as `_count_columns` does."""
    # The counts of the codes 0 to 7, and of 8 to 15.
    low = counters[0] - counters[1]
    high = counters[1]
    size = 4 * NATIVE_LANES
    _unpack(simd.reinterpret(simd.zip_low(low, high), np.uint64), sums, 16 * x, size)
    _unpack(simd.reinterpret(simd.zip_high(low, high), np.uint64), sums, 16 * x + 2 * size, size)


@inlined
def add_columns(sums: Any, first: int, last: int) -> Any:
    """The 16 counts of the columns first..last-1 together, which are at most BYTE_COLUMNS."""
    # There are two sums so that an addition need not wait for the one before.
    even = simd.convert(0, np.uint8)
    odd = simd.convert(0, np.uint8)
    place = 16 * first
    stop = 16 * last
    if (last - first) & 1:
        odd = simd.load(sums, place)
        place += 16
    while place < stop:
        even += simd.load(sums, place)
        odd += simd.load(sums, place + 16)
        place = stepped(place, 32)
    return even + odd


@helper
def _scatter(
    codes: Unsigned, start: int, stride: int, height: int, width: int, counts: Unsigned, at: int
) -> None:
    """Add the counts of a rectangle of codes to those from `counts[at]` on."""
    for y in range(height):
        for place in range(start + y * stride, start + y * stride + width):
            add_to(counts, at + item(codes, place), 1)
