"""Sums of magnitudes over the cells of a grid, from their values on a lattice.

A magnitude varies no faster than its envelope. So the sum over a cell's pixels is close to the sum
of a cubic interpolation between lattice points, which is a weighted sum of those points.
"""

import math
from typing import Any

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .._runtime.jit import helper, inlined, kernel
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
from ..filtering.scan.planner import lattice_length

# The cubic gives weight to this many points beyond a cell.
_MARGIN = 3


@helper
def _spread(out: Array, origin: int, count: int, position: float) -> None:
    """Add the weights of a cubic through the four of `count` points that are nearest to a position.

    These are Lagrange's weights. Point 0 is `out[origin]`.
    """
    order = min(4, count)
    start = min(max(int(position) - 1, 0), count - order)
    for i in range(start, start + order):
        share = 1.0
        for j in range(start, start + order):
            if j != i:
                share *= (position - j) / (i - j)
        out[origin + i] += share


@kernel
def _weights(edges: Array, stride: int, count: int) -> tuple[Array, Array, Array]:
    """See `cell_weights`. The lattice has `count` points."""
    cells = len(edges) - 1
    margin = _MARGIN if stride > 1 else 0
    firsts = aligned_zeros(cells, np.intp)
    starts = aligned_zeros(cells + 1, np.intp)
    for cell in range(cells):
        firsts[cell] = max(0, edges[cell] // stride - margin)
        last = min(count, (edges[cell + 1] - 1) // stride + 1 + margin)
        starts[cell + 1] = starts[cell] + max(0, last - firsts[cell])
    weights = aligned_zeros(starts[-1], np.float64)
    for cell in range(cells):
        origin = starts[cell] - firsts[cell]
        for pixel in range(edges[cell], edges[cell + 1]):
            if stride == 1:
                weights[origin + pixel] = 1
            else:
                _spread(weights, origin, count, pixel / stride)
    return firsts, starts, weights


@remembered
def cell_weights(length: int, edges: tuple[int, ...], stride: int) -> tuple[Array, ...]:
    """The lattice points' weights in each cell's sum along an axis: (firsts, starts, weights).

    The lattice reaches the last of the `length` pixels. Cell c uses the points from `firsts[c]` on,
    with `weights[starts[c] : starts[c + 1]]`.
    """
    return _weights(np.array(edges), stride, lattice_length(length, stride, True))


@inlined
def _overlap(weights: Any, cell: int, start: int, length: int) -> tuple[int, int, int]:
    """The start and stop of a cell's points within a tile, and the index of point 0's weight."""
    firsts = weights[0]
    starts = weights[1]
    first = firsts[cell] - start
    last = first + starts[cell + 1] - starts[cell]
    return max(first, 0), min(last, length), starts[cell] - first


@inlined
def _first_cell(weights: Any, start: int) -> int:
    """A cell to search from: no earlier cell uses any point from `start` on."""
    firsts = weights[0]
    starts = weights[1]
    cell = 0
    beyond = len(firsts)
    while beyond - cell > 1:  # Find the last cell that begins before `start`.
        middle = (cell + beyond) // 2
        if firsts[middle] < start:
            cell = middle
        else:
            beyond = middle
    while cell and firsts[cell - 1] + starts[cell] - starts[cell - 1] > start:
        cell -= 1
    return cell


@kernel
def add_moments(down: Any, across: Any, address: int, out: Array) -> None:
    """Consume a scan: add each cell's sums of values and of their squares.

    `down` and `across` are the two axes' `cell_weights`. `out` is (images, cells, filters, 2), in
    float64 because a variance is a small difference of large sums.
    """
    now = record(address, RESPONSES)
    # For one row of cells, `sums` has each column's sum of values, and `gap` later that of squares.
    gap = whole_vectors(now.tile_columns)
    sums = aligned_zeros(2 * gap, np.float64)
    columns = pointer(start_of(sums), np.float64)
    totals = pointer(start_of(out), np.float64)
    weights_across = pointer(start_of(across[2]), np.float64)
    # The `_overlap` of each column of cells that the current tile touches.
    overlaps = aligned_zeros(3 * len(across[0]), np.intp)
    spans = pointer(start_of(overlaps), np.intp)
    cell_step = 2 * out.shape[2]
    row_step = cell_step * len(across[0])
    first_row = 0
    first_column = 0
    n_columns = 0
    while advance(address):
        if now.is_new_tile:
            first_row = _first_cell(down, now.top)
            first_column = _first_cell(across, now.left)
            n_columns = 0
            for column in range(first_column, len(across[0])):
                left, right, at = _overlap(across, column, now.left, now.width)
                if left >= now.width:
                    break
                spans[3 * n_columns] = left
                spans[3 * n_columns + 1] = right
                spans[3 * n_columns + 2] = at
                n_columns += 1
        values = floats(now.values)
        step = now.row_step
        for row in range(first_row, len(down[0])):
            top, bottom, at = _overlap(down, row, now.top, now.height)
            if top >= now.height:
                break
            for x in range(0, now.width, LANES):
                plain = simd.convert(0, np.float64)
                squares = simd.convert(0, np.float64)
                for y in range(top, bottom):
                    value = simd.convert(simd.load(values, y * step + x), np.float64)
                    weighted = value * down[2][np.uint64(at + y)]
                    plain += weighted
                    squares = simd.multiply_add(weighted, value, squares)
                simd.store(sums, x, plain * now.unit)
                simd.store(sums, gap + x, squares * now.unit**2)
            target = (now.image * len(down[0]) + row) * row_step
            target += first_column * cell_step + 2 * now.filter
            for span in range(0, 3 * n_columns, 3):
                at = spans[span + 2]
                total = 0.0
                total_squares = 0.0
                for x in range(spans[span], spans[span + 1]):
                    total += columns[x] * weights_across[at + x]
                    total_squares += columns[gap + x] * weights_across[at + x]
                totals[target] += total
                totals[target + 1] += total_squares
                simd.prefetch_to_write(totals, target + row_step)  # The cells lie far apart.
                target += cell_step
    keep((sums, overlaps))


@inlined
def mean_and_deviation(total: float, squares: float, area: float) -> tuple[float, float]:
    """From a cell's sums of values and of their squares. An empty cell gives zeros."""
    share = 1 / max(area, 1)
    mean = total * share
    return mean, math.sqrt(max(squares * share - mean * mean, 0.0))


@kernel
def write_moments(totals: Array, out: Array) -> None:
    """Turn rows of pairs of sums, which an area follows, into rows of means and deviations."""
    for row in range(len(out)):
        area = totals[row, out.shape[1]]
        for at in range(0, out.shape[1], 2):
            mean, deviation = mean_and_deviation(totals[row, at], totals[row, at + 1], area)
            out[row, at] = mean
            out[row, at + 1] = deviation
