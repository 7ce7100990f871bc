"""Sums of magnitudes over the cells of a grid, from their values on a lattice.

A magnitude varies no faster than its envelope. So the sum over a cell's pixels is close to the sum
of a cubic interpolation between lattice points, which is a weighted sum of those points. The same
sum from every second point tells how close.
"""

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
from ..filtering.consumers import advance
from ..filtering.planning import lattice_length
from ..filtering.records import RESPONSES

#: `add_moments` gives three sums: the estimate from all lattice points, its excess over the
#: estimate from every second row, and its excess over that from every second column.
SUMS = 3


@helper
def _spread(out: Array, origin: int, count: int, step: int, place: float, weight: float) -> None:
    """Add the weights of a cubic through the four points nearest to `place`.

    The points are 0, step, 2 step... below `count`, and point 0 is `out[origin]`.
    """
    points = (count - 1) // step + 1
    order, place = min(4, points), place / step
    start = min(max(int(place) - 1, 0), points - order)
    for i in range(start, start + order):
        share = weight
        for j in range(start, start + order):
            share *= (place - j) / (i - j) if i != j else 1.0
        out[origin + i * step] += share


@kernel
def _weights(edges: Array, stride: int, count: int) -> tuple[Array, Array, Array, Array]:
    # Interpolation gives weight to points beyond a cell. The margin covers the cubic through
    # adjacent points, followed by the cubic through every second point.
    cells, margin = len(edges) - 1, 9 * (stride > 1)
    firsts, starts = aligned_zeros(cells, np.intp), aligned_zeros(cells + 1, np.intp)
    for cell in range(cells):
        firsts[cell] = max(0, edges[cell] // stride - margin)
        last = min(count, (edges[cell + 1] - 1) // stride + 1 + margin)
        starts[cell + 1] = starts[cell] + max(0, last - firsts[cell])
    best, more = aligned_zeros(starts[-1], np.float64), aligned_zeros(starts[-1], np.float64)
    for cell in range(cells):
        origin = starts[cell] - firsts[cell]
        for pixel in range(edges[cell], edges[cell + 1]):
            if stride == 1:
                best[origin + pixel] = 1
            else:
                _spread(best, origin, count, 1, pixel / stride, 1.0)
        for point in range(firsts[cell] | 1, starts[cell + 1] - origin, 2):
            if stride > 1 and best[origin + point]:
                more[origin + point] += best[origin + point]
                _spread(more, origin, count, 2, point * 1.0, -best[origin + point])
    return firsts, starts, best, more


@remembered
def cell_weights(length: int, edges: tuple[int, ...], stride: int) -> tuple[Array, ...]:
    """The lattice points' weights in each cell's sum along an axis: (firsts, starts, best, more).

    The lattice reaches the last of the `length` pixels. Cell c uses the points from `firsts[c]` on,
    with the weights `best[starts[c] : starts[c + 1]]`. The same slice of `more` gives the excess of
    that sum over the sum from every second point.
    """
    return _weights(np.array(edges), stride, lattice_length(length, stride, True))


@inlined
def _overlap(weights: Any, cell: int, start: int, length: int) -> tuple[int, int, int]:
    """The start and stop of a cell's points within a tile, and the index of point 0's weight."""
    firsts, starts = weights[0], weights[1]
    first = firsts[cell] - start
    return max(first, 0), min(first + starts[cell + 1] - starts[cell], length), starts[cell] - first


@inlined
def _first_cell(weights: Any, start: int) -> int:
    """A cell to search from: no earlier cell uses any point from `start` on."""
    firsts, starts = weights[0], weights[1]
    cell, beyond = 0, len(firsts)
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
    """Consume a scan: add each cell's sums of magnitudes and of their squares.

    `down` and `across` are the two axes' `cell_weights`. `out` is (images, cell rows, cell columns,
    filters, SUMS, 2), in float64 because a variance is a small difference of large sums.
    """
    now = record(address, RESPONSES)
    stride = whole_vectors(now.tile_columns)
    sums = aligned_zeros(4 * stride, np.float64)
    columns, totals = pointer(start_of(sums), np.float64), pointer(start_of(out), np.float64)
    best_across = pointer(start_of(across[2]), np.float64)
    more_across = pointer(start_of(across[3]), np.float64)
    first_row = first_column = 0
    while advance(address):
        if now.is_new_tile:
            first_row, first_column = _first_cell(down, now.top), _first_cell(across, now.left)
        sizes, step = floats(now.values), now.row_step
        for row in range(first_row, out.shape[1]):
            top, bottom, at = _overlap(down, row, now.top, now.height)
            if top >= now.height:
                break
            for x in range(0, now.width, LANES):
                plain = squares = more = more_squares = simd.convert(0, np.float64)
                for y in range(top, bottom):
                    size = simd.load(sizes, y * step + x)
                    wide, place = simd.convert(size, np.float64), np.uint64(at + y)
                    best, extra, square = down[2][place], down[3][place], wide * wide
                    plain = simd.multiply_add(wide, best, plain)
                    squares = simd.multiply_add(square, best, squares)
                    more = simd.multiply_add(wide, extra, more)
                    more_squares = simd.multiply_add(square, extra, more_squares)
                simd.store(sums, x, plain * now.unit)
                simd.store(sums, stride + x, squares * now.unit**2)
                simd.store(sums, 2 * stride + x, more * now.unit)
                simd.store(sums, 3 * stride + x, more_squares * now.unit**2)
            for column in range(first_column, out.shape[2]):
                left, right, at = _overlap(across, column, now.left, now.width)
                if left >= now.width:
                    break
                cell = (now.image * out.shape[1] + row) * out.shape[2] + column
                first = (cell * out.shape[3] + now.filter) * SUMS * 2
                for power in range(2):
                    total = fewer_rows = fewer_columns = 0.0
                    for x in range(left, right):
                        plain_sum = columns[power * stride + x]
                        total += plain_sum * best_across[at + x]
                        fewer_rows += columns[(2 + power) * stride + x] * best_across[at + x]
                        fewer_columns += plain_sum * more_across[at + x]
                    totals[first + power] += total
                    totals[first + 2 + power] += fewer_rows
                    totals[first + 4 + power] += fewer_columns
    keep(sums)
