"""Matching by histogram intersection: plain as in paper 1, or tolerant of shifts and mirrors."""

from functools import cached_property
from itertools import groupby

import numpy as np

from .._runtime.arrays import Array, aligned
from .._runtime.threads import for_each_image
from ..images.geometry import FACE_SIZE
from .faces import Described
from .gallery import Gallery
from .intersection import weighted_distances
from .layout import Layout
from .short_list import Sketcher

# Shifts in the pixels of an 88 x 80 face; the weights of five scales, finest first; and the
# share of the blocks that count, so that glasses or a scarf do not.
_DOWN, _ACROSS = (-4, 0, 4), (-8, -4, 0, 4, 8)
_SHIFTS = len(_DOWN) * len(_ACROSS)
_SCALE_WEIGHTS = (3, 3, 3, 2, 1)
_KEPT_BLOCKS = 14 / 16
# Weights become integers, so that sums stay exact.
_WEIGHT_UNIT = 2**16

#: Galleries up to this size are always searched in full.
FULL_SEARCH = 512
# Past that, sketches pass on this share of the gallery, of which a few are scored in full, as
# is the cohort. Only each person's likeliest images take part.
_SHORT_LIST, _LEAST_SHORT_LIST, _FINALISTS, _IMAGES_EACH = 1 / 16, 96, 16, 2


class IntersectionMatcher:
    """Scores are the share of the weighted counts that two faces have in common, from 0 to 1."""

    name = "intersection"

    def __init__(self, layout: Layout) -> None:
        self.layout, self._sketcher = layout, Sketcher(layout)
        self._planes = layout.cells * layout.tolerant

    @cached_property
    def _weights(self) -> Array:
        """(patterns, filters)"""
        frequencies = self.layout.coder.bank.frequencies
        by_filter = np.ones(len(frequencies))
        if self.layout.tolerant and not np.isnan(frequencies).any():
            scales = np.unique(-frequencies, return_inverse=True)[1]
            places = np.linspace(0, scales.max() or 1, len(_SCALE_WEIGHTS))
            by_filter = np.interp(scales, places, _SCALE_WEIGHTS)
        return np.round(np.outer(self.layout.pattern_weights, by_filter) * _WEIGHT_UNIT).astype(
            np.int64
        )

    @cached_property
    def _segments(self) -> Array:
        """The runs of counts that have one weight and one block."""
        n_filters, n_bins = self.layout.coder.shape[3:]
        runs: list[list[int]] = []
        for pattern, weights in enumerate(self._weights.tolist()):
            lengths = [(weight, len(list(same)) * n_bins) for weight, same in groupby(weights)]
            start = pattern * self._planes.size * n_filters * n_bins
            for plane in self._planes.ravel().tolist():
                for weight, length in lengths:
                    runs.append([start, length, weight, plane])
                    start += length
        return np.array(sorted(runs, key=lambda run: (run[3], -run[2])), np.int64)

    @cached_property
    def _totals(self) -> Array:
        """The weighted counts in each plane."""
        return np.bincount(self._planes.ravel(), self.layout.areas.ravel()) * self._weights.sum()

    def keys(self, counts: Array, n_jobs: int | None) -> Array:
        """What a large gallery is narrowed down by."""
        return (
            self._sketcher.sketch(counts, n_jobs) if self.layout.tolerant else counts[:, :0].copy()
        )

    def _shares(self, counts: Array, templates: Array, rows: Array, n_jobs: int | None) -> Array:
        """Intersections (planes, probes, rows). With equal totals they are 1 - L1 / (2 x total)."""
        distances = weighted_distances(
            counts, templates, rows, self._segments, len(self._totals), n_jobs
        )
        return 1 - distances / (2 * self._totals[:, None, None])

    def _variants(self, pixels: Array) -> Array:
        """A probe's counts as (sides, shifts, counts): plain and, if it can be, mirrored."""
        down, across = (
            [round(shift * side / usual) for shift in shifts]
            for shifts, side, usual in zip(
                (_DOWN, _ACROSS), self.layout.size, FACE_SIZE, strict=True
            )
        )
        counts = self.layout.coder.shifted_counts(pixels, down, across)
        counts = counts.reshape(_SHIFTS, -1)
        return self.layout.with_mirrors(counts).reshape(-1, *counts.shape)

    def _tolerant_scores(
        self, variants: Array, templates: Array, rows: Array, n_jobs: int | None
    ) -> Array:
        """The better side's score, from `variants` (sides, shifts, counts)."""
        sides, shifts, _ = variants.shape
        variants = variants.reshape(sides * shifts, -1)
        scores, kept = np.empty(len(rows)), max(1, round(_KEPT_BLOCKS * len(self._totals)))
        for at in range(0, len(rows), 1024):
            shares = self._shares(variants, templates, rows[at : at + 1024], n_jobs)
            best = shares.reshape(len(shares), sides, shifts, -1).max(axis=2)
            scores[at : at + 1024] = np.sort(best, axis=0)[-kept:].mean(axis=0).max(axis=0)
        return scores

    def compare(
        self, probes: Described, gallery: Gallery, n_jobs: int | None, cohort: Array | None = None
    ) -> Array:
        """Scores (probes, gallery rows).

        Given the rows of a `cohort`, a large gallery is scored only for each probe's likeliest
        matches and for those people. The other scores are -inf.
        """
        every = np.arange(len(gallery))
        if not self.layout.tolerant:
            assert probes.features is not None
            return self._shares(probes.features, gallery.templates, every, n_jobs)[0]
        scores = np.full((len(probes), len(gallery)), -np.inf)

        def work(index: int) -> None:
            variants, rows = self._variants(probes.pixels[index]), every
            if cohort is not None and len(gallery) > FULL_SEARCH:
                rows = self._worth_scoring(variants, gallery, cohort, n_jobs)
            scores[index, rows] = self._tolerant_scores(variants, gallery.templates, rows, n_jobs)

        for_each_image(len(probes), work, n_jobs)
        return scores

    def _worth_scoring(
        self, variants: Array, gallery: Gallery, cohort: Array, n_jobs: int | None
    ) -> Array:
        by_side = self._sketcher.distances(variants[:, _SHIFTS // 2].copy(), gallery.keys, n_jobs)
        rough, count = by_side.min(axis=0), max(_LEAST_SHORT_LIST, int(len(gallery) * _SHORT_LIST))
        listed = np.argpartition(rough, count)[:count]
        # Each of those is first tried at every other shift, on the side that its sketch prefers.
        sides, scores = by_side[:, listed].argmin(axis=0), np.empty(count)
        shifted = aligned((1, _SHIFTS // 2, variants.shape[2]), variants.dtype, np.empty)
        for side in range(len(variants)):
            shifted[0] = variants[side, 1::2]
            scores[sides == side] = self._tolerant_scores(
                shifted, gallery.templates, listed[sides == side], n_jobs
            )
        finalists = _best_of_each(listed, -scores, gallery.owners)[:_FINALISTS]
        return np.union1d(finalists, _best_of_each(cohort, rough[cohort], gallery.owners))


def _best_of_each(rows: Array, costs: Array, owners: Array) -> Array:
    """The _IMAGES_EACH cheapest of each person's `rows`, cheapest first."""
    order = np.lexsort((costs, owners[rows]))
    people = owners[rows[order]]
    kept = order[np.arange(len(rows)) - np.searchsorted(people, people) < _IMAGES_EACH]
    return rows[kept[np.argsort(costs[kept], kind="stable")]]
