"""The hot path: filter one image, code its responses and count the codes, all in cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._runtime.arrays import Array, Scratch, round_up
from .._runtime.checks import check_choice, check_pair
from .._runtime.errors import InputError
from .._runtime.jit import kernel
from .._runtime.simd import LANES
from ..filtering.bank import GaborBank
from ..filtering.responses import Responses
from ..filtering.scanning import Consumer, scan
from ..images.collection import Images, load_gray, map_images
from ..patterns.gabor_codes import PATTERNS, code_responses
from ..patterns.histograms import UNSHIFTED, cell_edges, count_cells, count_dtype

NORMS = (None, "l1", "sqrt")
FUSIONS = ("score", "feature")

_planes, _codes = Scratch(np.float32), Scratch(np.uint8)


@dataclass(frozen=True)
class PatternCoder:
    """The validated parameters of `LocalGaborPatterns`, and its work on one grey image."""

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
        """Of one image's counts: (patterns, rows, cols, filters, bins)."""
        return len(self.patterns), *self.grid, len(self.bank), 2**self.neighbors

    @cached_property
    def _pattern_ids(self) -> Array:
        return np.array([PATTERNS.index(name) for name in self.patterns])

    def cell_blocks(self, blocks: tuple[int, int]) -> Array:
        """The block of each cell, as (rows, cols)."""
        (rows, columns), (down, across) = self.grid, check_pair("blocks", blocks)
        if down > rows or across > columns:
            raise InputError(f"blocks {blocks!r} must be no finer than the grid {self.grid}")
        return (
            np.arange(rows)[:, None] * down // rows * across
            + np.arange(columns) * across // columns
        )

    def feature_groups(self, blocks: tuple[int, int], fusion: str) -> Array:
        """See `LocalGaborPatterns.feature_groups`."""
        cells, apart = self.cell_blocks(blocks), check_choice("fusion", fusion, FUSIONS) == "score"
        groups = cells + np.arange(len(self.patterns))[:, None, None] * (cells.max() + 1) * apart
        return np.repeat(groups.ravel(), self.shape[3] * self.shape[4])

    def _code_tile(self, tile: Responses) -> Array:
        height, width = tile.rows.length, tile.columns.length
        stride = round_up(width, LANES) + LANES
        planes = _planes(4, (height + 3) * stride)
        codes = _codes(len(self.patterns), len(tile.filters), height, stride)
        options = self._pattern_ids, self.neighbors, self.phase_ranges
        code_responses(tile.values, tile.feed, width, *options, planes, codes)
        return codes

    def _scan(self, image: Array, consume: Consumer, out: Array, accumulates: bool) -> Array:
        """A code reads its neighbours, so tiles overlap by one pixel."""
        return scan(
            image,
            self.bank,
            consume,
            out,
            accumulates=accumulates,
            method=self.method,
            halo=1,
            n_jobs=self.n_jobs,
        )

    def _edges(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        return cell_edges(shape[0], self.grid[0]), cell_edges(shape[1], self.grid[1])

    def maps(self, image: Array, out: Array | None = None) -> Array:
        """The codes, as uint8 (patterns, filters, H, W)."""

        def keep(tile: Responses, out: Array) -> None:
            rows, columns = tile.rows, tile.columns
            own = self._code_tile(tile)[..., rows.own_in_tile, columns.own_in_tile]
            out[:, tile.filters, rows.first : rows.last, columns.first : columns.last] = own

        if out is None:
            out = np.empty((len(self.patterns), len(self.bank), *image.shape), np.uint8)
        return self._scan(image, keep, out, accumulates=False)

    def counts(self, image: Array) -> Array:
        """The histograms, of `shape`, in the smallest type that fits."""
        edges = self._edges(image.shape)

        def count(tile: Responses, out: Array) -> None:
            rows, columns = tile.rows, tile.columns
            box = rows.first, rows.last, columns.first, columns.last, rows.start, columns.start
            count_cells(self._code_tile(tile), tile.filters, *edges, box, UNSHIFTED, out)

        out = np.zeros((1, *self.shape), count_dtype(image.shape, self.grid))
        return self._scan(image, count, out, accumulates=True)[0]

    def histograms(self, images: Images) -> Array:
        """The `counts` of each image, stacked."""
        return map_images(lambda item: self.counts(load_gray(item)), images, self.n_jobs)

    def row(self, image: Array) -> Array:
        """The histograms, flattened."""
        return self.counts(image).ravel()

    def shifted_counts(self, image: Array, down: Sequence[int], across: Sequence[int]) -> Array:
        """The histograms of the code maps at each pair of rising shifts, with edges clamped.

        The image is filtered once. The result is (len(down), len(across), *shape).
        """
        height, width = image.shape
        top, left = max(map(abs, down)), max(map(abs, across))
        padded = np.empty(
            (len(self.patterns), len(self.bank), height + 2 * top, width + 2 * left + LANES),
            np.uint8,
        )
        self.maps(image, padded[..., top : top + height, left : left + width])
        _clamp(padded.reshape(-1, *padded.shape[2:]), top, left, height, width)
        out = np.zeros((len(down), len(across), *self.shape), count_dtype(image.shape, self.grid))
        filters, edges, shifts = (
            np.arange(len(self.bank)),
            self._edges(image.shape),
            np.array(across),
        )
        for counts, shift in zip(out, down, strict=True):
            count_cells(
                padded, filters, *edges, (0, height, 0, width, -top - shift, -left), shifts, counts
            )
        return out

    def normalize(self, counts: Array) -> Array:
        """Counts (..., features) or (..., *shape) as float32 of the same shape, under `norm`."""
        if self.norm is None:
            return counts.astype(np.float32)
        cells = np.ascontiguousarray(counts).reshape(-1, self.shape[3] * self.shape[4])
        out = np.empty(cells.shape, np.float32)
        _normalize(cells, self.shape[4], self.norm == "sqrt", out)
        return out.reshape(counts.shape)


@kernel
def _clamp(maps: Array, top: int, left: int, height: int, width: int) -> None:
    """Repeat the edges of each map into its margins."""
    for index in range(len(maps)):
        for y in range(top, top + height):
            first, last = maps[index, y, left], maps[index, y, left + width - 1]
            for x in range(left):
                maps[index, y, np.uint64(x)] = first
                maps[index, y, np.uint64(left + width + x)] = last
        for y in range(top):
            for x in range(maps.shape[2]):
                maps[index, y, x] = maps[index, top, x]
                maps[index, top + height + y, x] = maps[index, top + height - 1, x]


@kernel
def _normalize(cells: Array, n_bins: int, root: bool, out: Array) -> None:
    """Divide each cell's histograms by its area, which any one of them sums to."""
    for cell in range(len(cells)):
        area = 0.0
        for index in range(n_bins):
            area += cells[cell, index]
        scale = np.float32(1 / max(area, 1.0))
        for index in range(cells.shape[1]):
            share = np.float32(cells[cell, index]) * scale
            out[cell, index] = np.sqrt(share) if root else share
