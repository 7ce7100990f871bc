"""How a template's counts fall into blocks, what each weighs, and where a mirror moves it."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from .._runtime import native
from .._runtime.arrays import Array, aligned
from .._runtime.native import core
from ..features.coder import PatternCoder
from ..learning.block_fld import group_columns
from ..patterns.histograms import cell_areas
from .distances import weighted_distances

# The weights of five scales, finest first, in tolerant intersection.
_SCALE_WEIGHTS = (3, 3, 3, 2, 1)
# The share of the blocks that count, so that glasses or a scarf do not.
_KEPT_BLOCKS = 14 / 16
# Weights become integers, so that sums stay exact.
_WEIGHT_UNIT = 2**16


@dataclass(frozen=True)
class Layout:
    """The validated settings of a `LocalGaborRecognizer` that decide its scores."""

    coder: PatternCoder
    size: tuple[int, int]
    blocks: tuple[int, int]
    fusion: str
    weight: float
    tolerant: bool
    #: Whether a tolerant layout tries the mirror image.
    mirror: bool

    @cached_property
    def cells(self) -> Array:
        """The block of each cell."""
        return self.coder.cell_blocks(self.blocks)

    @cached_property
    def columns(self) -> list[Array]:
        """The counts that each Fisher projection reads."""
        groups = self.coder.feature_groups(self.blocks, self.fusion)
        return group_columns(groups, len(groups))

    @cached_property
    def areas(self) -> Array:
        """The pixels in each cell."""
        return cell_areas(self.size, self.coder.grid)

    @cached_property
    def pattern_weights(self) -> Array:
        """Each pattern's share of the score."""
        count = len(self.coder.patterns)
        if count == 2 and self.fusion == "score":
            return np.array([self.weight, 1 - self.weight])
        return np.full(count, 1 / count)

    @cached_property
    def _planes(self) -> Array:
        """The plane of each cell: the sum that it adds to. Only tolerance keeps blocks apart."""
        return self.cells if self.tolerant else np.zeros_like(self.cells)

    @cached_property
    def _count_weights(self) -> Array:
        """The integer weight of a count, as (patterns, filters)."""
        frequencies = self.coder.bank.frequencies
        by_filter = np.ones(len(frequencies))
        if self.tolerant and not np.isnan(frequencies).any():
            scales = np.unique(-frequencies, return_inverse=True)[1]
            places = np.linspace(0, scales.max() or 1, len(_SCALE_WEIGHTS))
            by_filter = np.interp(scales, places, _SCALE_WEIGHTS)
        return np.round(np.outer(self.pattern_weights, by_filter) * _WEIGHT_UNIT).astype(np.int64)

    @cached_property
    def segments(self) -> Array:
        """The runs of counts that have one weight and one plane, for `weighted_distances`."""
        n_filters, n_bins = self.coder.shape[3:]
        runs: list[list[int]] = []
        for pattern, weights in enumerate(self._count_weights.tolist()):
            lengths = [(weight, len(list(same)) * n_bins) for weight, same in groupby(weights)]
            start = pattern * self._planes.size * n_filters * n_bins
            for plane in self._planes.ravel().tolist():
                for weight, length in lengths:
                    runs.append([start, length, weight, plane])
                    start += length
        table = np.array(runs, np.int64)
        _, _, run_weights, planes = table.T
        order = np.lexsort((-run_weights, planes))
        return table[order[run_weights[order] > 0]]

    @cached_property
    def totals(self) -> Array:
        """The weighted counts in each plane."""
        return np.bincount(self._planes.ravel(), self.areas.ravel()) * self._count_weights.sum()

    def shares(self, counts: Array, templates: Array, rows: Array, n_jobs: int | None) -> Array:
        """Intersections (planes, counts, rows). With equal totals they are 1 - L1 / (2 x total)."""
        distances = weighted_distances(
            counts, templates, rows, self.segments, len(self.totals), n_jobs
        )
        return 1 - distances / (2 * self.totals[:, None, None])

    def best_shifts(self, views: Array, templates: Array, rows: Array, n_jobs: int | None) -> Array:
        """The best intersections (blocks, sides, rows), for views (sides, shifts, counts)."""
        shares = self.shares(views.reshape(-1, views.shape[2]), templates, rows, n_jobs)
        return shares.reshape(len(shares), *views.shape[:2], len(rows)).max(axis=2)

    def over_blocks(self, blocks: Array) -> Array:
        """Scores from intersections (blocks, sides, ...): the better side's best blocks' mean."""
        kept = max(1, round(_KEPT_BLOCKS * len(blocks)))
        # Unlike `sum`, `cumsum` adds in one order, so a score is rounded alike in any batch.
        totals = np.sort(blocks, axis=0)[-kept:].cumsum(axis=0)[-1]
        return totals.max(axis=0) / kept

    def unshifted(self, sides: Array, templates: Array, rows: Array) -> Array:
        """Scores (faces, rows) between templates, which cannot be shifted, from `with_mirrors`."""
        shares = self.shares(sides, templates, rows, 1)
        n_sides = 1 if self._mirror_order is None else 2
        return self.over_blocks(shares.reshape(len(shares), n_sides, -1, len(rows)))

    @cached_property
    def left_groups(self) -> dict[int, float] | None:
        """The groups of `columns` that, with their mirror images, cover the face; and weights.

        A group in the middle is its own mirror image and so is met twice: it weighs 1/2, not 1.
        None if there is no mirror, or the blocks are not symmetric.
        """
        if self._mirror_order is None:
            return None
        groups = self.coder.feature_groups(self.blocks, self.fusion)
        partners = [np.unique(groups[self._mirror_order[some]]) for some in self.columns]
        if any(len(found) > 1 for found in partners):
            return None
        weights = {}
        for group, (partner,) in enumerate(partners):
            if group < partner:
                weights[group] = 1.0
            elif group == partner:
                weights[group] = 0.5
        return weights

    @cached_property
    def _upturned_order(self) -> Array:
        """As `_mirror_order`, for the standard descriptor upside down."""
        order = np.arange(math.prod(self.coder.shape)).reshape(2, 8, 8, 5, 8, 16)
        bins = np.arange(16)
        bins = bins & 5 | (bins & 2) << 2 | (bins & 8) >> 2  # North and south change places.
        return order[:, ::-1][..., -np.arange(8) % 8, :][..., bins].ravel()

    def upturn(self, counts: Array, out: Array) -> None:
        """Write to `out` the standard templates of the same faces upside down."""
        _permute(counts, self._upturned_order, True, out)

    @cached_property
    def _mirror_order(self) -> Array | None:
        """For each count of a mirrored image, its place among the plain image's counts.

        A mirror swaps the columns of cells, east and west in the codes, and each filter's angle t
        for pi - t. Where only -t is in the bank, that filter's conjugate serves. This is exact
        where the window is odd and the cells are equally wide, and close otherwise.
        """
        coder = self.coder
        bank = self.coder.bank
        turns = (bank.orientations[:, None] + bank.orientations) / np.pi
        fits = np.isclose(bank.frequencies[:, None], bank.frequencies) & np.isclose(
            turns, turns.round()
        )
        if not (self.tolerant and self.mirror and fits.any(axis=1).all()):
            return None
        direct = fits & (turns.round() % 2 == 1)
        partners = np.where(direct.any(axis=1), direct.argmax(axis=1), fits.argmax(axis=1))
        order = np.arange(math.prod(coder.shape)).reshape(coder.shape)
        order = order[:, :, ::-1][:, :, :, partners][
            ..., _mirrored(np.arange(coder.shape[4]), coder.neighbors)
        ]
        conjugates = ~direct.any(axis=1)
        for pattern in coder.inverted_by_conjugates:
            places = order[pattern]
            # Inverting every bit of the codes reverses the order of a histogram's bins.
            places[:, :, conjugates] = places[:, :, conjugates, ::-1]
        return order.ravel()

    def with_mirrors(self, counts: Array) -> Array:
        """The rows of `counts`, followed by their mirror images where those are to be tried."""
        if self._mirror_order is None:
            return counts
        both = aligned((2 * len(counts), counts.shape[1]), counts.dtype, np.empty)
        both[: len(counts)] = counts
        usual = self.coder.neighbors == 4 and not self.coder.inverted_by_conjugates
        _permute(counts, self._mirror_order, usual, both[len(counts) :])
        return both


def _mirrored(codes: Any, neighbors: int) -> Any:
    """Codes with east and west swapped."""
    return sum((codes >> bit & 1) << (neighbors // 2 - bit) % neighbors for bit in range(neighbors))


def _permute(rows: Array, order: Array, bins_move_alike: bool, out: Array) -> None:
    """out = rows[:, order]. It is quicker if every histogram has 16 bins, which move in one way."""
    if bins_move_alike and rows.dtype == np.uint8:
        core.move_histograms(native.variant, np.ascontiguousarray(rows), order, out)
    else:
        np.take(rows, order, axis=1, out=out, mode="clip")  # The default mode makes a copy.
