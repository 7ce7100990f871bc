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
from .._runtime.pointers import floats, record, whole_vectors
from .._runtime.simd import LANES
from ..filtering.consumers import advance
from ..filtering.planning import lattice_length
from ..filtering.records import RESPONSES

#: `add_moments` gives three sums: the estimate from all lattice points, its excess over the
#: estimate from every second row, and its excess over that from every second column.
SUMS = 3


@helper
def _spread(out: Array, first: int, count: int, step: int, place: float, weight: float) -> None:
    """Add the weights of a cubic through the four points nearest to `place`.

    The points are 0, step, 2 step... below `count`, and `out` begins at point `first`.
    """
    points = (count - 1) // step + 1
    order, place = min(4, points), place / step
    start = min(max(int(place) - 1, 0), points - order)
    for i in range(start, start + order):
        share = weight
        for j in range(start, start + order):
            share *= (place - j) / (i - j) if i != j else 1.0
        out[i * step - first] += share


@kernel
def _weights(edges: Array, stride: int, count: int) -> tuple[Array, Array, Array]:
    # Interpolation gives weight to points beyond a cell. The margin covers the cubic through
    # adjacent points, followed by the cubic through every second point.
    cells, margin = len(edges) - 1, 9 * (stride > 1)
    firsts, starts = np.empty(cells, np.intp), np.zeros(cells + 1, np.intp)
    for cell in range(cells):
        firsts[cell] = max(0, edges[cell] // stride - margin)
        last = min(count, (edges[cell + 1] - 1) // stride + 1 + margin)
        starts[cell + 1] = starts[cell] + max(0, last - firsts[cell])
    values = np.zeros((2, starts[-1] + LANES))
    if stride == 1:
        values[0] = 1
        return firsts, starts, values
    for cell in range(cells):
        first, best, more = firsts[cell], values[0, starts[cell] :], values[1, starts[cell] :]
        for pixel in range(edges[cell], edges[cell + 1]):
            _spread(best, first, count, 1, pixel / stride, 1.0)
        for at in range(1 - first % 2, starts[cell + 1] - starts[cell], 2):
            if best[at]:
                more[at] += best[at]
                _spread(more, first, count, 2, float(first + at), -best[at])
    return firsts, starts, values


@remembered
def cell_weights(length: int, edges: tuple[int, ...], stride: int) -> tuple[Array, ...]:
    """The lattice points' weights in each cell's sum along an axis, as (firsts, starts, values).

    The lattice reaches the last of the `length` pixels. Cell c uses the points from `firsts[c]` on,
    with the weights `values[0, starts[c] : starts[c + 1]]`. The same slice of `values[1]` gives
    the excess of that sum over the sum from every second point.
    """
    return _weights(np.array(edges), stride, lattice_length(length, stride, True))


@inlined
def _overlap(weights: Any, cell: int, start: int, length: int) -> tuple[int, int, int]:
    """The start and stop of a cell's points within a tile, and the index of point 0's weight."""
    firsts, starts, _ = weights
    first = firsts[cell] - start
    return max(first, 0), min(first + starts[cell + 1] - starts[cell], length), starts[cell] - first


@inlined
def _first_cell(weights: Any, start: int) -> int:
    """A cell to search from: no earlier cell uses any point from `start` on."""
    firsts, starts, _ = weights
    cell = max(0, int(np.searchsorted(firsts, start)) - 1)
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
    sums = np.empty((4, stride))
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
                    best, extra, square = down[2][0, place], down[2][1, place], wide * wide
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
                for power in range(2):
                    total = fewer_rows = fewer_columns = 0.0
                    for x in range(np.uint64(left), np.uint64(max(left, right))):
                        place = np.uint64(at + np.int64(x))
                        total += sums[power, x] * across[2][0, place]
                        fewer_rows += sums[2 + power, x] * across[2][0, place]
                        fewer_columns += sums[power, x] * across[2][1, place]
                    out[now.image, row, column, now.filter, 0, power] += total
                    out[now.image, row, column, now.filter, 1, power] += fewer_rows
                    out[now.image, row, column, now.filter, 2, power] += fewer_columns
