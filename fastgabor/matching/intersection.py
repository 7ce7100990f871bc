"""Matching by histogram intersection: plain as in paper 1, or tolerant."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._runtime.arrays import Array, aligned
from .layout import Layout
from .probe import SHIFTS, Probe
from .references import References
from .sketches import Sketcher

# A large gallery is searched in three steps. A sketch of each image ranks them all. This share of
# them, but no fewer than _LEAST_SHORT_LIST, then gets a rough score.
_SHORT_LIST = 1 / 16
_LEAST_SHORT_LIST = 96
# Only this many with the best rough scores are scored in full.
_FINALISTS = 16
# At most this many of those are of one person.
_IMAGES_EACH = 2


@dataclass(frozen=True)
class IntersectionMatcher:
    """Scores are the share of the weighted counts that two faces have in common, from 0 to 1."""

    layout: Layout
    #: Whether a tolerant search also tries the probe turned, and normalises by the cohort.
    turn: bool = False
    normalize: bool = False

    name = "intersection"

    @cached_property
    def _sketcher(self) -> Sketcher:
        return Sketcher(self.layout)

    @cached_property
    def _rough(self) -> Layout:
        """For rough scores: of two patterns, it reads only the weightier or else the first."""
        weight = 1.0 if self.layout.weight >= 0.5 else 0.0
        return replace(self.layout, fusion="score", weight=weight)

    def for_pairs(self) -> IntersectionMatcher:
        """Without the two steps that depend on the rest of the gallery."""
        return replace(self, turn=False, normalize=False)

    def encode(self, templates: Array, n_jobs: int | None) -> Array:
        """The sketches that a large gallery is narrowed down by."""
        if not self.layout.tolerant:
            return templates[:, :0].copy()
        return self._sketcher.sketch(templates, n_jobs)

    def score(
        self, probes: list[Probe], references: References, rows: Array, n_jobs: int | None
    ) -> Array:
        """Scores (probes, rows)."""
        layout = self.layout
        templates = references.templates
        if not layout.tolerant:
            counts = np.array([probe.features for probe in probes])
            return layout.shares(counts, templates, rows, n_jobs)[0]

        def upright(rows: Array) -> Array:
            return np.array([probe.scores(layout, templates, rows, 0, n_jobs) for probe in probes])

        scores = upright(rows)
        if self.turn:
            scores = np.array([p.turned_scores(layout, templates, rows, n_jobs) for p in probes])
        if not self.normalize:
            return scores
        cohort = references.cohort(layout)
        return cohort.normalize(scores, cohort.weights(upright(cohort.rows)), rows)

    def likeliest(
        self, probes: list[Probe], references: References, n_jobs: int | None
    ) -> list[Array]:
        """For each probe, the best of the rows whose sketches are nearest to its own."""
        return [self._finalists(probe, references, n_jobs) for probe in probes]

    def _finalists(self, probe: Probe, references: References, n_jobs: int | None) -> Array:
        layout = self.layout
        owners = references.owners
        if not layout.tolerant:
            return np.arange(len(references))
        views = probe.views(layout)
        count = max(_LEAST_SHORT_LIST, int(len(owners) * _SHORT_LIST))
        unshifted = views[:, SHIFTS // 2].copy()
        listed, sides = self._sketcher.nearest(unshifted, references.keys, count, n_jobs)
        # A rough score tries half of the shifts, and only the side whose sketch was nearer.
        scores = np.empty(len(listed))
        shifted = aligned((1, SHIFTS // 2, views.shape[2]), views.dtype, np.empty)
        for side in np.unique(sides):
            shifted[0] = views[side, 1::2]
            rows = listed[sides == side]
            blocks = self._rough.best_shifts(shifted, references.templates, rows, n_jobs)
            scores[sides == side] = layout.over_blocks(blocks)
        finalists = best_of_each(listed, -scores, owners, _IMAGES_EACH)[:_FINALISTS]
        # The cohort is scored in any case, and makes sure of enough people to list.
        return np.union1d(finalists, references.cohort_rows)

    def to_arrays(self) -> dict[str, Array]:
        """It learns nothing."""
        return {}


def best_of_each(rows: Array, costs: Array, owners: Array, count: int) -> Array:
    """The `count` cheapest of each person's `rows`, cheapest first."""
    order = np.lexsort((costs, owners[rows]))
    people = owners[rows[order]]
    ranks = np.arange(len(rows)) - np.searchsorted(people, people)
    kept = order[ranks < count]
    return rows[kept[np.argsort(costs[kept], kind="stable")]]
