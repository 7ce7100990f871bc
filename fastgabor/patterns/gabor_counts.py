"""Counts the local Gabor patterns of a scan by cell, without ever storing a map of codes.

A tile is cut into *ribbons* of rows, and each ribbon into *pieces*. A piece lies within one cell,
and is small enough for its counts to fit bytes. With 4 neighbours, the comparisons go straight into
counters for each column of a ribbon, which are then added up by piece. With 8, the codes index a
table for each piece.
"""

from typing import Any, NamedTuple

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.jit import helper, inlined, kernel
from .._runtime.pointers import (
    aligned_zeros,
    floats,
    keep,
    pointer,
    record,
    start_of,
    stepped,
    whole_vectors,
)
from .._runtime.simd import LANES, NATIVE_LANES
from .._runtime.widths import Unsigned, add_to
from ..filtering.records import RESPONSES
from ..filtering.scan.consumers import advance
from .gabor_codes import (
    Comparison,
    at_least,
    coder,
    comparison_for,
    differs,
    new_phase_planes,
    surround,
)
from .histograms import BYTE_COLUMNS, NIBBLE_ROWS, add_columns, store_tally, tally
from .square import neighbourhood


class _Cuts(NamedTuple):
    """The parts along one axis of a tile."""

    number: int
    #: Points to where each begins among the tile's own pixels, and to where the last ends.
    edges: Any
    #: Points to how far each one's cell lies from the first cell's counts.
    places: Any


class _Work(NamedTuple):
    """The tile's own pixels, without its margin."""

    #: The first own pixel's position in the planes, and the number of own pixels in a row.
    start: int
    width: int
    down: _Cuts
    across: _Cuts


@helper
def _cut(edges: Array, first: int, last: int, longest: int, step: int, space: int) -> _Cuts:
    """Cut first..last-1 at the cells' `edges`, and into parts no longer than `longest`."""
    starts = pointer(space, np.int64)
    places = pointer(space + 8 * (last - first + 1), np.int64)
    count, at = 0, first
    while at < last:
        cell = at * (len(edges) - 1) // edges[-1]
        starts[count] = at - first
        places[count] = cell * step
        count += 1
        at = min(min(at + longest, last), edges[cell + 1])
    starts[count] = last - first
    return _Cuts(count, starts, places)


@inlined
def _new_cuts(now: Any) -> Array:
    """Space for `_cut_tile`."""
    return aligned_zeros(4 * (now.tile_rows + now.tile_columns + 2), np.float32)


@helper
def _cut_tile(now: Any, row_edges: Array, column_edges: Array, cell_size: int, space: int) -> _Work:
    top, bottom = now.top + now.first_row, now.top + now.last_row
    left, right = now.left + now.first_column, now.left + now.last_column
    row_size = (len(column_edges) - 1) * cell_size
    down = _cut(row_edges, top, bottom, NIBBLE_ROWS, row_size, space)
    space += 16 * (now.tile_rows + 1)
    across = _cut(column_edges, left, right, BYTE_COLUMNS, cell_size, space)
    return _Work(now.first_row * now.row_step + now.first_column, right - left, down, across)


def _column_counter(first: Any, second: Any = None) -> Any:
    """Make the loop that fills the counters of one kind of comparison, or of two on one plane."""
    both = second is not None
    one, two = (neighbourhood(holds, simd.load_native)[0] for holds in (first, second or first))

    @helper
    def count(how: Comparison, other: Comparison, work: _Work, counters: tuple[int, int]) -> None:
        plane, stride, rows = floats(how.neighbours), how.stride, work.down.edges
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
                store_tally(ones, pointer(counters[0] + ribbon * size, np.uint8), x)
                if both:
                    store_tally(twos, pointer(counters[1] + ribbon * size, np.uint8), x)

    return count


_count_at_least, _count_differing = _column_counter(at_least), _column_counter(differs)
_count_both = _column_counter(at_least, differs)


@helper
def _add_counters(counters: int, work: _Work, counts: Unsigned, at: int) -> None:
    """Add the columns' counters to the counts of their cells."""
    columns, places = work.across.edges, work.across.places
    for ribbon in range(work.down.number):
        sums = pointer(counters + 16 * ribbon * whole_vectors(work.width), np.uint8)
        row, first = at + work.down.places[ribbon], 0
        for piece in range(work.across.number):
            last = columns[piece + 1]
            add_to(counts, row + places[piece], add_columns(sums, first, last))
            first = last


@kernel
def count_fours(
    address: int,
    patterns: Array,
    ranges: int,
    row_edges: Array,
    column_edges: Array,
    n_filters: int,
    counts: Unsigned,
) -> None:
    """Consume a scan: add to counts (images, patterns, cell rows, cell columns, filters, 16)."""
    now = record(address, RESPONSES)
    cell_size = n_filters * 16
    pattern_size = (len(row_edges) - 1) * (len(column_edges) - 1) * cell_size
    phase_planes, cuts = new_phase_planes(now), _new_cuts(now)
    most_ribbons = min(len(row_edges) + now.tile_rows // NIBBLE_ROWS, now.tile_rows)
    size = 4 * most_ribbons * whole_vectors(now.tile_columns)
    space = aligned_zeros(2 * size, np.float32)
    counters = start_of(space), start_of(space) + 4 * size

    work = _cut_tile(now, row_edges, column_edges, cell_size, start_of(cuts))
    while advance(address):
        if now.is_new_tile:
            work = _cut_tile(now, row_edges, column_edges, cell_size, start_of(cuts))
        surround(now, now.values)
        index = 0
        while index < len(patterns):
            at = (now.image * len(patterns) + index) * pattern_size + now.filter * 16
            how = comparison_for(now, start_of(phase_planes), patterns[index], ranges)
            index += 1
            if how.bits:
                _count_differing(how, how, work, counters)
            elif now.turns_gap == 0 and index < len(patterns):
                # The next pattern compares the signs in the same plane, so it shares the loads.
                other = comparison_for(now, start_of(phase_planes), patterns[index], ranges)
                _count_both(how, other, work, counters)
                _add_counters(counters[1], work, counts, at + pattern_size)
                index += 1
            else:
                _count_at_least(how, how, work, counters)
            _add_counters(counters[0], work, counts, at)
    keep((phase_planes, cuts, space))


class _Tables(NamedTuple):
    """For 8 neighbours, the addresses of the buffers that count a ribbon."""

    #: For each column, where its table begins, and then for each pixel its place there, as int32.
    starts: int
    places: int
    #: 256 bytes each.
    tables: int


def _indexer(holds: Any) -> Any:
    code_at = coder(holds)

    @helper
    def index(how: Comparison, start: int, height: int, width: int, space: _Tables) -> None:
        """Write, one after another, the place in the tables of each code in a ribbon."""
        to = space.places
        for x in range(0, width, LANES):
            starts, at = simd.load(pointer(space.starts, np.int32), x), start + x
            for _ in range(height):
                simd.store(pointer(to, np.int32), 0, code_at(how, at, 8, starts))
                at, to = stepped(at, how.stride), to + 4 * LANES

    return index


_index_at_least, _index_differing = _indexer(at_least), _indexer(differs)


@inlined
def _assign_tables(work: _Work, space: _Tables) -> None:
    """Choose the table that each column is counted in.

    Neighbouring columns often have the same code, and each increment would wait for the last. So a
    piece has two tables, which its columns use in turn. Lanes past the tile's width count in the
    first two tables of all, which are never read.
    """
    starts, piece = pointer(space.starts, np.int32), 0
    for x in range(whole_vectors(work.width)):
        starts[x] = 256 * (x % 2)
        if x < work.width:
            piece += x == work.across.edges[piece]
            starts[x] += 512 * piece


@helper
def _count_by_tables(
    how: Comparison, work: _Work, space: _Tables, counts: Unsigned, at: int
) -> None:
    rows, pieces = work.down.edges, work.across.places
    places, tables = pointer(space.places, np.uint32), pointer(space.tables, np.uint8)
    count_bytes, size = pointer(counts[0], np.uint8), counts[1]
    for ribbon in range(work.down.number):
        start, height = work.start + rows[ribbon] * how.stride, rows[ribbon + 1] - rows[ribbon]
        row = at + work.down.places[ribbon]
        for piece in range(work.across.number):
            for line in range(0, 256 * size, 64):
                simd.prefetch_to_write(count_bytes, (row + pieces[piece]) * size + line)
        if how.bits:
            _index_differing(how, start, height, work.width, space)
        else:
            _index_at_least(how, start, height, work.width, space)
        for pixel in range(height * whole_vectors(work.width)):
            tables[places[pixel]] += 1
        for piece in range(work.across.number):
            for code in range(0, 256, 64):
                first = 512 * (piece + 1) + code
                both = simd.load_line(tables, first) + simd.load_line(tables, first + 256)
                add_to(counts, row + pieces[piece] + code, both)
                simd.store(tables, first, simd.like(both, 0))
                simd.store(tables, first + 256, simd.like(both, 0))


@kernel
def count_eights(
    address: int,
    patterns: Array,
    ranges: int,
    row_edges: Array,
    column_edges: Array,
    n_filters: int,
    counts: Unsigned,
) -> None:
    """`count_fours` for 8 neighbours, and so 256 bins."""
    now = record(address, RESPONSES)
    cell_size = n_filters * 256
    pattern_size = (len(row_edges) - 1) * (len(column_edges) - 1) * cell_size
    phase_planes, cuts = new_phase_planes(now), _new_cuts(now)
    width = whole_vectors(now.tile_columns)
    most_pieces = min(len(column_edges) + width // BYTE_COLUMNS, width)
    buffers = aligned_zeros((1 + NIBBLE_ROWS) * width + 128 * (most_pieces + 1), np.float32)
    first = start_of(buffers)
    space = _Tables(first, first + 4 * width, first + 4 * (1 + NIBBLE_ROWS) * width)

    work = _cut_tile(now, row_edges, column_edges, cell_size, start_of(cuts))
    while advance(address):
        if now.is_new_tile:
            work = _cut_tile(now, row_edges, column_edges, cell_size, start_of(cuts))
            _assign_tables(work, space)
        surround(now, now.values)
        for index in range(len(patterns)):
            at = (now.image * len(patterns) + index) * pattern_size + now.filter * 256
            how = comparison_for(now, start_of(phase_planes), patterns[index], ranges)
            _count_by_tables(how, work, space, counts, at)
    keep((phase_planes, cuts, buffers))
