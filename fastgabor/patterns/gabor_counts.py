"""Counts the local Gabor patterns of a scan by cell, without ever storing a map of codes.

A tile is cut into *ribbons* of rows, each within one row of cells. With 4 neighbours, the
comparisons go straight into counters for each column of a ribbon, which are then added up by cell.
With 8, the codes index a table for each cell of the ribbon.
"""

from typing import Any, NamedTuple

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.jit import helper, inlined, kernel
from .._runtime.pointers import (
    aligned_floats,
    floats,
    keep,
    pointer,
    record,
    start_of,
    stepped,
    whole_vectors,
)
from .._runtime.simd import LANES, NATIVE_LANES
from ..filtering.records import SCAN, SIZES
from ..filtering.stepping import advance, is_new_tile
from .gabor_codes import (
    Comparison,
    at_least,
    coder,
    comparison_for,
    differs,
    make_planes,
    with_sizes,
)
from .histograms import NIBBLE_ROWS, add_columns, store_tally, tally
from .square import neighbourhood


class _Cuts(NamedTuple):
    """Pieces along one axis of a tile, as the addresses of two tables of intp."""

    number: int
    #: Where each begins among the tile's own pixels, and where the last ends.
    edges: int
    #: How far each one's cell lies from the first cell's counts.
    places: int


class _Work(NamedTuple):
    """The tile's own pixels, without its margin, and the addresses of buffers for counting them."""

    #: The first own pixel's position in the planes, and the number of own pixels in a row.
    start: int
    width: int
    down: _Cuts
    across: _Cuts
    #: Counters for two patterns, or a ribbon's codes.
    first: int
    second: int
    #: For each column, where its table begins, as int32.
    tables: int


@inlined
def _cut(edges: Array, first: int, last: int, longest: int, step: int, out: Array) -> _Cuts:
    """Cut first..last-1 at the cells' `edges`, and into pieces no longer than `longest`."""
    count, at = 0, first
    while at < last:
        cell = at * (len(edges) - 1) // edges[-1]
        out[0, count], out[1, count] = at - first, cell * step
        count, at = count + 1, min(at + longest, edges[cell + 1], last)
    out[0, count] = last - first
    return _Cuts(count, start_of(out[0]), start_of(out[1]))


@inlined
def _tables_of(cuts: _Cuts) -> tuple[Any, Any]:
    return pointer(cuts.edges, np.intp), pointer(cuts.places, np.intp)


def _column_counter(first: Any, second: Any = None) -> Any:
    """Make the loop that fills the counters of one kind of comparison, or of two on one plane."""
    both = second is not None
    one, two = (neighbourhood(holds, simd.load_native)[0] for holds in (first, second or first))

    @helper
    def count(how: Comparison, other: Comparison, work: _Work) -> None:
        plane, stride, rows = floats(how.neighbours), how.stride, _tables_of(work.down)[0]
        centres, size = plane if both else floats(how.centres), 16 * whole_vectors(work.width)
        zero = simd.like(simd.reinterpret(simd.load_native(plane, 0), np.uint32), 0)
        for x in range(0, work.width, NATIVE_LANES):
            at = work.start + x
            for ribbon in range(work.down.number):
                ones = twos = zero, zero
                stop = work.start + x + rows[ribbon + 1] * stride
                while at < stop:
                    centre = simd.load_native(centres, at)
                    ones = tally(ones, one(plane, at, stride, centre, how))
                    if both:
                        twos = tally(twos, two(plane, at, stride, centre, other))
                    at = stepped(at, stride)
                store_tally(ones, pointer(work.first + ribbon * size, np.uint8), x)
                if both:
                    store_tally(twos, pointer(work.second + ribbon * size, np.uint8), x)

    return count


_count_at_least, _count_differing = _column_counter(at_least), _column_counter(differs)
_count_both = _column_counter(at_least, differs)


@helper
def _add_counters(counters: int, work: _Work, counts: Array, at: int) -> None:
    """Add the columns' counters to the counts of their cells."""
    (columns, column_places), row_places = _tables_of(work.across), _tables_of(work.down)[1]
    for ribbon in range(work.down.number):
        sums = pointer(counters + 16 * ribbon * whole_vectors(work.width), np.uint8)
        row, first = at + row_places[ribbon], 0
        for cell in range(work.across.number):
            last = columns[cell + 1]
            add_columns(sums, first, last, counts, row + column_places[cell])
            first = last


def _indexer(holds: Any) -> Any:
    code_at = coder(holds)

    @helper
    def index(how: Comparison, start: int, height: int, work: _Work) -> None:
        """Write, one after another, the place in the tables of each code in a ribbon."""
        to = work.first
        for x in range(0, work.width, LANES):
            tables, at = simd.load(pointer(work.tables, np.int32), x), start + x
            for _ in range(height):
                simd.store(pointer(to, np.int32), 0, code_at(how, at, 8, tables))
                at, to = stepped(at, how.stride), to + 4 * LANES

    return index


_index_at_least, _index_differing = _indexer(at_least), _indexer(differs)


@inlined
def _assign_tables(work: _Work) -> None:
    """Choose the table that each column is counted in.

    Neighbouring columns often have the same code, and each increment would wait for the last. So a
    cell has two tables, which its columns use in turn. Lanes past the tile's width count in two
    spare tables, after the last cell's.
    """
    columns, out = _tables_of(work.across)[0], pointer(work.tables, np.int32)
    cell = 0
    for x in range(whole_vectors(work.width)):
        cell += cell < work.across.number and x == columns[cell + 1]
        out[x] = 256 * (2 * cell + x % 2)


@helper
def _count_by_tables(how: Comparison, work: _Work, tables: Array, counts: Array, at: int) -> None:
    (rows, row_places), column_places = _tables_of(work.down), _tables_of(work.across)[1]
    codes, line = pointer(work.first, np.uint32), 64 // counts.itemsize
    for ribbon in range(work.down.number):
        start, height = work.start + rows[ribbon] * how.stride, rows[ribbon + 1] - rows[ribbon]
        for cell in range(work.across.number):
            for code in range(0, 256, line):
                simd.prefetch_to_write(counts, at + row_places[ribbon] + column_places[cell] + code)
        if how.bits:
            _index_differing(how, start, height, work)
        else:
            _index_at_least(how, start, height, work)
        for place in range(height * whole_vectors(work.width)):
            tables[codes[place]] += 1
        for cell in range(work.across.number):
            for code in range(0, 256, line):
                first, to = 512 * cell + code, at + row_places[ribbon] + column_places[cell] + code
                both = simd.load_line(tables, first) + simd.load_line(tables, first + 256)
                simd.store(counts, to, simd.load_line(counts, to) + both)
                simd.store(tables, first, simd.like(both, 0))
                simd.store(tables, first + 256, simd.like(both, 0))


@kernel
def count_codes(
    address: int, patterns: Array, ranges: int, row_edges: Array, column_edges: Array, out: Array
) -> None:
    """Consume a scan: add to counts (images, patterns, cell rows, cell columns, filters, bins)."""
    scan, counts = record(address, SCAN), out.reshape(-1)
    _, n_patterns, n_rows, n_columns, n_filters, n_bins = out.shape
    space, planes = make_planes(scan)
    stride, cell_size = planes.stride, n_filters * n_bins
    pattern_size = n_rows * n_columns * cell_size

    cuts = np.empty((2, 2, max(scan.tile_rows, scan.tile_columns) + 1), np.intp)
    most_ribbons = min(n_rows + 1 + scan.tile_rows // NIBBLE_ROWS, scan.tile_rows)
    size = stride * max(4 * most_ribbons, NIBBLE_ROWS)
    buffers = aligned_floats(2 * size + stride)
    first = start_of(buffers)
    tables = np.zeros(512 * (min(n_columns, stride) + 1) * (n_bins == 256), out.dtype)
    work = _Work(0, 0, _Cuts(0, 0, 0), _Cuts(0, 0, 0), first, first + 4 * size, first + 8 * size)

    while advance(address):
        if is_new_tile(scan):
            top, bottom = scan.top + scan.first_row, scan.top + scan.last_row
            left, right = scan.left + scan.first_column, scan.left + scan.last_column
            down = _cut(row_edges, top, bottom, NIBBLE_ROWS, n_columns * cell_size, cuts[0])
            across = _cut(column_edges, left, right, right - left, cell_size, cuts[1])
            start = scan.first_row * stride + scan.first_column
            work = _Work(start, right - left, down, across, work.first, work.second, work.tables)
            _assign_tables(work)
            tables[:] = 0  # The last tile's spare lanes have left their counts.
        planes, index = with_sizes(scan, planes), 0
        while index < n_patterns:
            at = (scan.image * n_patterns + index) * pattern_size + scan.filter * n_bins
            how = comparison_for(scan, planes, patterns[index], ranges)
            index += 1
            if n_bins == 256:
                _count_by_tables(how, work, tables, counts, at)
                continue
            if how.bits:
                _count_differing(how, how, work)
            elif scan.form == SIZES and index < n_patterns:
                # The next pattern compares the signs in the same plane, so it shares the loads.
                _count_both(how, comparison_for(scan, planes, patterns[index], ranges), work)
                _add_counters(work.second, work, counts, at + pattern_size)
                index += 1
            else:
                _count_at_least(how, how, work)
            _add_counters(work.first, work, counts, at)
    keep((space, cuts, buffers))
