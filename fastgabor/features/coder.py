"""The hot path: filter images, code their responses and count the codes, all in cache."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._runtime import simd
from .._runtime.arrays import Array, address_of
from .._runtime.checks import check_choice, check_pair
from .._runtime.errors import InputError
from .._runtime.jit import kernel
from .._runtime.pointers import floats, start_of
from .._runtime.simd import LANES
from .._runtime.widths import Unsigned, item, load_floats, unsigned
from ..filtering.bank import GaborBank
from ..filtering.engines.offers import Request
from ..filtering.scan.driver import Sink, scan
from ..images.batches import Place, map_images, map_items
from ..images.collection import Images
from ..patterns.gabor_codes import form_for, pattern_numbers, write_codes
from ..patterns.gabor_counts import count_eights, count_fours
from ..patterns.gabor_table import PATTERNS
from ..patterns.histograms import cell_edges, count_cells, count_dtype

NORMS = (None, "l1", "sqrt")
FUSIONS = ("score", "feature")


@dataclass(frozen=True)
class PatternCoder:
    """The validated parameters of `LocalGaborPatterns`, and its work on grey images."""

    patterns: tuple[str, ...]
    bank: GaborBank
    neighbors: int
    grid: tuple[int, int]
    phase_ranges: int
    norm: str | None
    method: str
    n_jobs: int | None

    @cached_property
    def shape(self) -> tuple[int, int, int, int, int]:
        """The shape of one image's counts: (patterns, rows, cols, filters, bins)."""
        return len(self.patterns), *self.grid, len(self.bank), 2**self.neighbors

    @cached_property
    def _cell_size(self) -> int:
        """How many counts one pattern has in one cell."""
        return len(self.bank) * 2**self.neighbors

    @cached_property
    def inverted_by_conjugates(self) -> list[int]:
        """The places in `patterns` of those whose bits a filter's conjugate inverts."""
        return [at for at, name in enumerate(self.patterns) if PATTERNS[name].conjugate_inverts]

    @cached_property
    def _numbers(self) -> Array:
        return pattern_numbers(self.patterns)

    @cached_property
    def _request(self) -> Request:
        return Request(self.method, form_for(self.patterns, self.phase_ranges))

    def cell_blocks(self, blocks: tuple[int, int]) -> Array:
        """The block of each cell, as (rows, cols)."""
        rows, columns = self.grid
        down, across = check_pair("blocks", blocks)
        if down > rows or across > columns:
            raise InputError(f"blocks {blocks!r} must be no finer than the grid {self.grid}")
        block_rows = np.arange(rows) * down // rows
        block_columns = np.arange(columns) * across // columns
        return block_rows[:, None] * across + block_columns

    def feature_groups(self, blocks: tuple[int, int], fusion: str) -> Array:
        """See `LocalGaborPatterns.feature_groups`."""
        cells = self.cell_blocks(blocks)
        # The number of each pattern's first block.
        if check_choice("fusion", fusion, FUSIONS) == "score":
            firsts = np.arange(len(self.patterns)) * (cells.max() + 1)
        else:
            firsts = np.zeros(len(self.patterns), cells.dtype)
        groups = firsts[:, None, None] + cells
        return np.repeat(groups.ravel(), self._cell_size)

    def _edges(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        return cell_edges(shape[0], self.grid[0]), cell_edges(shape[1], self.grid[1])

    def _write_maps(self, stack: Array, out: Array) -> None:
        def write(address: int, out: Array) -> None:
            options = self._numbers, self.neighbors, self.phase_ranges
            write_codes(address, *options, address_of(out), out.strides[:4])

        scan(self.bank, self._request, Sink(write), self.n_jobs, stack, out)

    def maps(self, stack: Array, _: int, place: Place) -> None:
        """Write the codes, as uint8 (patterns, filters, H, W). This is a `Describer`."""
        shape = len(self.patterns), len(self.bank), *stack.shape[1:]
        self._write_maps(stack, place(shape, np.uint8))

    def counts(self, stack: Array, _: int, place: Place) -> Array:
        """Write the histograms, of `shape`, in the smallest type that fits. A `Describer`."""
        edges = self._edges(stack.shape[1:])
        out = place(self.shape, count_dtype(stack.shape[1:], self.grid))
        counter = count_fours if self.neighbors == 4 else count_eights

        def count(address: int, out: Array) -> None:
            options = self._numbers, self.phase_ranges
            counter(address, *options, *edges, len(self.bank), unsigned(out))

        sink = Sink(count, accumulates=True, clears=True)
        scan(self.bank, self._request, sink, self.n_jobs, stack, out)
        return out

    def features(self, stack: Array, first: int, place: Place) -> None:
        """Write the flat histograms, normalised by `norm`. This is a `Describer`."""
        out = place((math.prod(self.shape),), np.float32)

        def temporary(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
            return np.empty((len(stack), *shape), dtype)

        self.normalize(self.counts(stack, first, temporary), out)

    def histograms(self, images: Images) -> Array:
        """The counts of a collection, as (n, *shape)."""
        return map_images(self.counts, images, self.n_jobs)

    def rows(self, faces: Array, n_jobs: int | None) -> Array:
        """The counts of a stack (n, H, W), flattened."""
        coder = self if n_jobs == self.n_jobs else replace(self, n_jobs=n_jobs)
        counts = map_items(coder.counts, faces, n_jobs)
        return counts.reshape(len(faces), math.prod(self.shape))

    def shifted_counts(self, image: Array, down: Sequence[int], across: Sequence[int]) -> Array:
        """The histograms of the code maps, shifted by each pair from `down` and `across`.

        Both lists must rise. The image is filtered once, and the maps' edges are repeated. The
        result is (len(down), len(across), *shape).
        """
        height, width = image.shape
        top = max(map(abs, down))
        left = max(map(abs, across))
        padded_size = height + 2 * top, width + 2 * left + LANES
        padded = np.empty((len(self.patterns), len(self.bank), *padded_size), np.uint8)
        inside = padded[..., top : top + height, left : left + width]
        self._write_maps(image[None], inside[None])
        _fill_margins(padded.reshape(-1, *padded_size), top, left, height, width)

        # Fresh pages from `np.zeros` would each fault twice: when read, and again when written.
        out = np.full((len(down), len(across), *self.shape), 0, count_dtype(image.shape, self.grid))
        filters = np.arange(len(self.bank))
        edges = self._edges(image.shape)
        shifts = np.array(across)
        for counts, shift in zip(out, down, strict=True):
            box = 0, height, 0, width, -top - shift, -left
            count_cells(padded, filters, *edges, box, shifts, counts)
        return out

    def normalize(self, counts: Array, out: Array | None = None) -> Array:
        """Counts (..., features) or (..., *shape) as float32 of the same size, under `norm`."""
        if out is None:
            out = np.empty(counts.shape, np.float32)
        cells = np.ascontiguousarray(counts).reshape(-1, self._cell_size)
        span = 0, self._cell_size
        normalize_cells(cells, span, 2**self.neighbors, self.norm, out.reshape(cells.shape))
        return out


def normalize_cells(
    cells: Array, span: tuple[int, int], n_bins: int, norm: str | None, out: Array
) -> None:
    """Write a `span` of the columns of C-contiguous counts to `out`, normalised by `norm`.

    Each row is a cell, and the span holds one or more of its histograms, of `n_bins` each.
    """
    if norm is None:
        out[:, span[0] : span[1]] = cells[:, span[0] : span[1]]
    else:
        _normalize(unsigned(cells), *span, n_bins, norm == "sqrt", out)


@kernel
def _fill_margins(maps: Array, top: int, left: int, height: int, width: int) -> None:
    """Repeat the edges of each map into its margins."""
    for index in range(len(maps)):
        for y in range(top, top + height):
            first = maps[index, y, left]
            last = maps[index, y, left + width - 1]
            for x in range(left):
                maps[index, y, np.uint64(x)] = first
                maps[index, y, np.uint64(left + width + x)] = last
        for y in range(top):
            for x in range(maps.shape[2]):
                maps[index, y, x] = maps[index, top, x]
                maps[index, top + height + y, x] = maps[index, top + height - 1, x]


@kernel
def _normalize(cells: Unsigned, first: int, last: int, n_bins: int, root: bool, out: Array) -> None:
    """Divide each cell's histograms by its area, which any one of them sums to."""
    shares = floats(start_of(out))
    # The columns up to here fill whole vectors. The rest are done one by one.
    whole = last - (last - first) % LANES
    for start in range(0, out.size, out.shape[1]):
        area = 0
        for at in range(start + first, start + first + n_bins):
            area += item(cells, at)
        scale = np.float32(1 / max(area, 1))
        for at in range(start + first, start + whole, LANES):
            some = load_floats(cells, at) * scale
            if root:
                some = simd.sqrt(some)
            simd.store(shares, at, some)
        for at in range(start + whole, start + last):
            one: Any = np.float32(item(cells, at)) * scale
            if root:
                one = math.sqrt(one)
            shares[at] = one
