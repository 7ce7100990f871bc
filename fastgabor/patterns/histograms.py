"""Histograms of codes over a grid of cells."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.checks import check_integer, check_pair
from .._runtime.errors import InputError
from .._runtime.jit import inlined, kernel
from .._runtime.simd import LANES
from .._runtime.threads import process_lock
from ..images.pixels import as_stack
from .bands import for_each_band

MAX_COUNTS = 2**30

#: The horizontal shifts of a plain count.
UNSHIFTED = np.zeros(1, np.intp)

_LOW_NIBBLES = np.uint64(0x0F0F0F0F0F0F0F0F)


@lru_cache(maxsize=256)
def cell_edges(length: int, cells: int) -> Array:
    """Where each cell starts and the last one ends: pixel i counts in i * cells // length."""
    return -(-np.arange(cells + 1) * length // cells)


def cell_areas(shape: tuple[int, ...], grid: tuple[int, int]) -> Array:
    """The pixels in each cell, as (rows, cols)."""
    return np.outer(np.diff(cell_edges(shape[0], grid[0])), np.diff(cell_edges(shape[1], grid[1])))


def count_dtype(shape: tuple[int, ...], grid: tuple[int, int]) -> np.dtype[Any]:
    """The smallest type that holds the area of the largest cell."""
    return np.min_scalar_type(-(-shape[0] // grid[0]) * -(-shape[1] // grid[1]))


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
    codes : integer array (H, W) or (..., H, W), from 0 to n_bins - 1
    grid : (rows, cols)
        Pixel (y, x) counts in cell (y * rows // H, x * cols // W).
    n_bins : int

    Returns
    -------
    array (..., rows, cols, n_bins), of the smallest unsigned type that fits
    """
    stack = as_stack(codes, "codes", "bui")
    grid, n_bins = check_pair("grid", grid), check_integer("n_bins", n_bins)
    check_count(grid[0] * grid[1] * n_bins)
    height, width = stack.shape[-2:]
    maps = stack.reshape(-1, height, width)
    if maps.size and not 0 <= maps.min() <= maps.max() < n_bins:
        raise InputError(f"codes must lie from 0 to {n_bins - 1}, not {maps.min()} to {maps.max()}")
    out = np.zeros((len(maps), *grid, n_bins), count_dtype((height, width), grid))
    row_edges, column_edges = cell_edges(height, grid[0]), cell_edges(width, grid[1])

    def work(padded: Array, some: slice, rows: slice) -> None:
        first, last = rows.start * grid[0] // height, (rows.stop - 1) * grid[0] // height + 1
        counts = np.zeros((1, len(padded), last - first, grid[1], 1, n_bins), out.dtype)
        box = rows.start, rows.stop, 0, width, rows.start, 0
        edges = row_edges[first : last + 1], column_edges
        count_cells(padded[:, None], UNSHIFTED, *edges, box, UNSHIFTED, counts)
        with process_lock:  # Two bands may share a row of cells.
            out[some, first:last] += counts[0, :, :, :, 0]

    for_each_band(maps, 0, np.min_scalar_type(n_bins - 1), work, n_jobs)
    return out.reshape(*stack.shape[:-2], *grid, n_bins)


@kernel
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
    top, bottom, left, right, y0, x0 = box
    n_shifts, n_patterns, n_rows, n_columns, n_filters, n_bins = out.shape
    stride, flat, counts = codes.shape[3], codes.reshape(-1), out.reshape(-1)
    span = right - left + shifts[-1] - shifts[0]
    sums = np.empty((span + LANES) * 16 if n_bins == 16 else 0, np.uint8)
    edges = np.minimum(np.maximum(column_edges, left), right) - left
    cell_size = n_filters * n_bins
    for index in range(n_patterns * len(filters)):
        pattern, slot = divmod(index, len(filters))
        origin = (index * codes.shape[2] - y0) * stride + left - x0 + shifts[0]
        for row in range(n_rows):
            last = min(row_edges[row + 1], bottom)
            for y in range(max(row_edges[row], top), last, 15):
                start, height = origin + y * stride, min(15, last - y)
                if n_bins == 16:
                    _count_columns(flat, start, stride, height, span, sums)
                for shift in range(n_shifts):
                    moved = shifts[shift] - shifts[0]
                    cell = ((shift * n_patterns + pattern) * n_rows + row) * n_columns
                    at = cell * cell_size + filters[slot] * n_bins
                    if n_bins == 16:
                        _add_columns(sums, moved, edges, counts, at, cell_size)
                    else:
                        _scatter(flat, start + moved, stride, height, edges, counts, at, cell_size)


@inlined
def _count_columns(
    codes: Array, start: int, stride: int, height: int, width: int, sums: Array
) -> None:
    """Give each column 16 counts, as bytes.

    A 64-bit word holds 16 counters of four bits, so up to 15 rows are counted with one shift
    and one addition for a whole vector of pixels, where a scatter would take one for each.
    """
    for x in range(0, width, LANES):
        packed = simd.convert(0, np.uint64)
        for y in range(height):
            packed += 1 << simd.convert(simd.load(codes, start + y * stride + x) * 4, np.uint64)
        even = simd.reinterpret(packed & _LOW_NIBBLES, np.uint8)
        odd = simd.reinterpret(packed >> 4 & _LOW_NIBBLES, np.uint8)
        simd.store(sums, 16 * x, simd.zip_low(even, odd))
        simd.store(sums, 16 * x + 8 * LANES, simd.zip_high(even, odd))


@inlined
def _add_columns(sums: Array, moved: int, edges: Array, counts: Array, at: int, step: int) -> None:
    for column in range(len(edges) - 1):
        total = simd.load(counts, at + column * step)
        for x in range(edges[column] + moved, edges[column + 1] + moved):
            total += simd.convert(simd.load(sums, 16 * x), counts.dtype)
        simd.store(counts, at + column * step, total)


@inlined
def _scatter(
    codes: Array,
    start: int,
    stride: int,
    height: int,
    edges: Array,
    counts: Array,
    at: int,
    step: int,
) -> None:
    for column in range(len(edges) - 1):
        cell = np.uint64(at + column * step)
        for y in range(height):
            for x in range(edges[column], edges[column + 1]):
                counts[cell + np.uint64(codes[np.uint64(start + y * stride + x)])] += 1
