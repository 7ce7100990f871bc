"""Counts the local Gabor patterns of a scan by cell, without ever storing a map of codes.

A tile is cut into *ribbons* of rows, and each ribbon into *bricks*. A brick lies within one cell,
and is small enough for its counts to fit bytes. With 4 neighbours, the comparisons go straight into
counters for each column of a ribbon, which are then added up by brick. With 8, the codes index a
table for each brick.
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
from .gabor_codes import at_least, code_reader, comparison_for, differs, new_spare_planes, surround
from .gabor_comparisons import Comparison
from .histograms import BYTE_COLUMNS, NIBBLE_ROWS, add_columns, store_tally, tally
from .square import neighbourhood


class _Spans(NamedTuple):
    """One axis of a tile, cut into the rows of its ribbons or the columns of its bricks."""

    number: int
    #: Points to where each span begins among the tile's own pixels, and to where the last ends.
    edges: Any
    #: Points to how far each span's cell lies from the first cell, in counts.
    offsets: Any


class _CutTile(NamedTuple):
    """A tile's own pixels, without its margin, cut into ribbons and bricks."""

    #: The first own pixel's position in the planes, and the floats from one row to the next.
    start: int
    stride: int
    #: The number of own pixels in a row.
    width: int
    ribbons: _Spans
    bricks: _Spans


@helper
def _cut(edges: Array, first: int, last: int, longest: int, cell_size: int, space: int) -> _Spans:
    """Cut first..last-1 at the cells' `edges`, and into spans no longer than `longest`."""
    starts = pointer(space, np.int64)
    offsets = pointer(space + 8 * (last - first + 1), np.int64)
    count = 0
    at = first
    while at < last:
        cell = at * (len(edges) - 1) // edges[-1]
        starts[count] = at - first
        offsets[count] = cell * cell_size
        count += 1
        at = min(min(at + longest, last), edges[cell + 1])
    starts[count] = last - first
    return _Spans(count, starts, offsets)


@inlined
def _new_spans(now: Any) -> Array:
    """Space for `_cut_tile`: 16 bytes for each edge, if every row and column were a span."""
    return aligned_zeros(4 * (now.tile_rows + now.tile_columns + 2), np.float32)


@helper
def _cut_tile(
    now: Any, row_edges: Array, column_edges: Array, cell_size: int, space: int
) -> _CutTile:
    top = now.top + now.first_row
    bottom = now.top + now.last_row
    row_size = (len(column_edges) - 1) * cell_size
    ribbons = _cut(row_edges, top, bottom, NIBBLE_ROWS, row_size, space)

    space += 16 * (now.tile_rows + 1)
    left = now.left + now.first_column
    right = now.left + now.last_column
    bricks = _cut(column_edges, left, right, BYTE_COLUMNS, cell_size, space)

    start = now.first_row * now.row_step + now.first_column
    return _CutTile(start, now.row_step, right - left, ribbons, bricks)


def _column_counter(first_holds: Any, second_holds: Any = None) -> Any:
    """Make the loop that fills the counters of one kind of comparison, or of two on one plane."""
    both = second_holds is not None
    first_sides = neighbourhood(first_holds, simd.load_native).sides
    second_sides = neighbourhood(second_holds or first_holds, simd.load_native).sides

    @helper
    def count(
        first: Comparison, second: Comparison, tile: _CutTile, counters: tuple[int, int]
    ) -> None:
        plane = floats(first.neighbours)
        # With one pointer for both, the loop has a register to spare.
        centres = plane if both else floats(first.centres)
        stride = tile.stride
        rows = tile.ribbons.edges
        ribbon_bytes = 16 * whole_vectors(tile.width)
        zero = simd.like(simd.reinterpret(simd.load_native(plane, 0), np.uint32), 0)
        for x in range(0, tile.width, NATIVE_LANES):
            at = tile.start + x
            for ribbon in range(tile.ribbons.number):
                first_tally = zero, zero
                second_tally = zero, zero
                stop = tile.start + x + rows[ribbon + 1] * stride
                while at < stop:
                    centre = simd.load_native(centres, at)
                    first_tally = tally(first_tally, first_sides(plane, at, stride, centre, first))
                    if both:
                        bits = second_sides(plane, at, stride, centre, second)
                        second_tally = tally(second_tally, bits)
                    at = stepped(at, stride)
                offset = ribbon * ribbon_bytes
                store_tally(first_tally, pointer(counters[0] + offset, np.uint8), x)
                if both:
                    store_tally(second_tally, pointer(counters[1] + offset, np.uint8), x)

    return count


_count_at_least = _column_counter(at_least)
_count_differing = _column_counter(differs)
_count_both = _column_counter(at_least, differs)


@helper
def _add_counters(counters: int, tile: _CutTile, counts: Unsigned, at: int) -> None:
    """Add the columns' counters to the counts of their cells."""
    for ribbon in range(tile.ribbons.number):
        sums = pointer(counters + 16 * ribbon * whole_vectors(tile.width), np.uint8)
        row = at + tile.ribbons.offsets[ribbon]
        first = 0
        for brick in range(tile.bricks.number):
            last = tile.bricks.edges[brick + 1]
            add_to(counts, row + tile.bricks.offsets[brick], add_columns(sums, first, last))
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
    spare = new_spare_planes(now)
    spans = _new_spans(now)
    # Each of two patterns has 16 counters of a byte for each column of each ribbon.
    most_ribbons = min(len(row_edges) + now.tile_rows // NIBBLE_ROWS, now.tile_rows)
    counter_floats = 4 * most_ribbons * whole_vectors(now.tile_columns)
    space = aligned_zeros(2 * counter_floats, np.float32)
    counters = start_of(space), start_of(space) + 4 * counter_floats

    tile = _cut_tile(now, row_edges, column_edges, cell_size, start_of(spans))
    while advance(address):
        if now.is_new_tile:
            tile = _cut_tile(now, row_edges, column_edges, cell_size, start_of(spans))
        index = 0
        while index < len(patterns):
            at = (now.image * len(patterns) + index) * pattern_size + now.filter * 16
            first = comparison_for(patterns[index], (now, start_of(spare), ranges))
            surround(now, first.neighbours)
            index += 1
            # Without phases there are no spare planes, so all patterns read the sizes. Then one
            # loop can count a comparison of each kind, and share the loads between them.
            second = first
            if not first.bits and now.turns_gap == 0 and index < len(patterns):
                second = comparison_for(patterns[index], (now, start_of(spare), ranges))
            if first.bits:
                _count_differing(first, first, tile, counters)
            elif second.bits:
                _count_both(first, second, tile, counters)
                _add_counters(counters[1], tile, counts, at + pattern_size)
                index += 1
            else:
                _count_at_least(first, first, tile, counters)
            _add_counters(counters[0], tile, counts, at)
    keep((spare, spans, space))


class _TableSpace(NamedTuple):
    """For 8 neighbours, the addresses of the buffers that count a ribbon."""

    #: For each column, where its table begins, as int32.
    starts: int
    #: For each pixel, its code's place among all the tables, as int32.
    places: int
    #: The tables, each of 256 counters of a byte.
    tables: int


def _indexer(holds: Any) -> Any:
    """Make the loop that finds codes' places in the tables, for one kind of comparison."""
    code_at = code_reader(holds)

    @helper
    def index(
        comparison: Comparison, tile: _CutTile, start: int, height: int, space: _TableSpace
    ) -> None:
        """Write, one after another, the place of each code in the ribbon from `start` on."""
        to = space.places
        for x in range(0, tile.width, LANES):
            starts = simd.load(pointer(space.starts, np.int32), x)
            at = start + x
            for _ in range(height):
                places = code_at(comparison, at, tile.stride, 8, starts)
                simd.store(pointer(to, np.int32), 0, places)
                at = stepped(at, tile.stride)
                to += 4 * LANES

    return index


_index_at_least = _indexer(at_least)
_index_differing = _indexer(differs)


@inlined
def _assign_tables(tile: _CutTile, space: _TableSpace) -> None:
    """Choose the table that each column is counted in.

    Neighbouring columns often have the same code, and each increment would wait for the last. So a
    brick has two tables, which its columns use alternately. Lanes past the tile's width count in
    the first two tables of all, which are never read.
    """
    starts = pointer(space.starts, np.int32)
    bricks_begun = 0
    for x in range(whole_vectors(tile.width)):
        starts[x] = 256 * (x % 2)
        if x < tile.width:
            if x == tile.bricks.edges[bricks_begun]:
                bricks_begun += 1
            starts[x] += 512 * bricks_begun


@helper
def _count_by_tables(
    comparison: Comparison, tile: _CutTile, space: _TableSpace, counts: Unsigned, at: int
) -> None:
    rows = tile.ribbons.edges
    offsets = tile.bricks.offsets
    places = pointer(space.places, np.uint32)
    tables = pointer(space.tables, np.uint8)
    count_bytes = pointer(counts[0], np.uint8)
    itemsize = counts[1]
    for ribbon in range(tile.ribbons.number):
        start = tile.start + rows[ribbon] * tile.stride
        height = rows[ribbon + 1] - rows[ribbon]
        row = at + tile.ribbons.offsets[ribbon]
        # The histograms are seldom in cache. They are fetched while the codes are counted.
        for brick in range(tile.bricks.number):
            for line in range(0, 256 * itemsize, 64):
                simd.prefetch_to_write(count_bytes, (row + offsets[brick]) * itemsize + line)

        if comparison.bits:
            _index_differing(comparison, tile, start, height, space)
        else:
            _index_at_least(comparison, tile, start, height, space)
        for pixel in range(height * whole_vectors(tile.width)):
            tables[places[pixel]] += 1

        # Add each brick's two tables to its cell's histogram, and clear them.
        for brick in range(tile.bricks.number):
            for code in range(0, 256, 64):
                first = 512 * (brick + 1) + code
                both = simd.load_line(tables, first) + simd.load_line(tables, first + 256)
                add_to(counts, row + offsets[brick] + code, both)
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
    spare = new_spare_planes(now)
    spans = _new_spans(now)
    # One allocation holds the three buffers. Their sizes here count items of four bytes.
    width = whole_vectors(now.tile_columns)
    most_bricks = min(len(column_edges) + width // BYTE_COLUMNS, width)
    before_tables = width + NIBBLE_ROWS * width
    buffers = aligned_zeros(before_tables + 128 * (most_bricks + 1), np.float32)
    first = start_of(buffers)
    space = _TableSpace(first, first + 4 * width, first + 4 * before_tables)

    tile = _cut_tile(now, row_edges, column_edges, cell_size, start_of(spans))
    while advance(address):
        if now.is_new_tile:
            tile = _cut_tile(now, row_edges, column_edges, cell_size, start_of(spans))
            _assign_tables(tile, space)
        for index in range(len(patterns)):
            at = (now.image * len(patterns) + index) * pattern_size + now.filter * 256
            comparison = comparison_for(patterns[index], (now, start_of(spare), ranges))
            surround(now, comparison.neighbours)
            _count_by_tables(comparison, tile, space, counts, at)
    keep((spare, spans, buffers))
