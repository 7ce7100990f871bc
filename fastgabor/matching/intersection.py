"""Matching by histogram intersection: plain as in paper 1, or tolerant of shifts and mirrors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._runtime.arrays import Array, aligned
from .layout import Layout
from .probe import SHIFTS, Probe
from .protocol import References
from .sketches import Sketcher

# The share of the blocks that count, so that glasses or a scarf do not.
_KEPT_BLOCKS = 14 / 16
# Sketches pass on this share of a large gallery, of which a few are scored in full, as is the
# cohort. Only each person's likeliest images take part.
_SHORT_LIST, _LEAST_SHORT_LIST, _FINALISTS, _IMAGES_EACH = 1 / 16, 96, 16, 2
#: A probe is judged against this many other people's scores.
COHORT = 24


def cohort_rows(owners: Array) -> Array:
    """The rows of a fixed sample of the people: one more than a cohort, as one may be the match."""
    return np.flatnonzero(np.isin(owners, np.linspace(0, owners.max(), COHORT + 1).astype(int)))


@dataclass(frozen=True)
class IntersectionMatcher:
    """Scores are the share of the weighted counts that two faces have in common, from 0 to 1."""

    layout: Layout

    name = "intersection"

    @cached_property
    def _sketcher(self) -> Sketcher:
        return Sketcher(self.layout)

    def encode(self, templates: Array, n_jobs: int | None) -> Array:
        """The sketches that a large gallery is narrowed down by."""
        if not self.layout.tolerant:
            return templates[:, :0].copy()
        return self._sketcher.sketch(templates, n_jobs)

    def score(
        self, probes: list[Probe], references: References, rows: Array, n_jobs: int | None
    ) -> Array:
        """Scores (probes, rows)."""
        templates = references.templates
        if not self.layout.tolerant:
            counts = np.array([probe.features for probe in probes])
            return self.layout.shares(counts, templates, rows, n_jobs)[0]
        return np.array(
            [self._tolerant(probe.views(self.layout), templates, rows, n_jobs) for probe in probes]
        )

    def _tolerant(self, views: Array, templates: Array, rows: Array, n_jobs: int | None) -> Array:
        """The better side's score, from `views` (sides, shifts, counts)."""
        sides, shifts, _ = views.shape
        views = views.reshape(sides * shifts, -1)
        scores, kept = np.empty(len(rows)), max(1, round(_KEPT_BLOCKS * len(self.layout.totals)))
        for at in range(0, len(rows), 1024):
            shares = self.layout.shares(views, templates, rows[at : at + 1024], n_jobs)
            best = shares.reshape(len(shares), sides, shifts, -1).max(axis=2)
            scores[at : at + 1024] = np.sort(best, axis=0)[-kept:].mean(axis=0).max(axis=0)
        return scores

    def likeliest(self, probe: Probe, references: References, n_jobs: int | None) -> Array:
        """The best of those whose sketches are nearest, and the cohort."""
        if not self.layout.tolerant:
            return np.arange(len(references))
        views, owners = probe.views(self.layout), references.owners
        by_side = self._sketcher.distances(views[:, SHIFTS // 2].copy(), references.keys, n_jobs)
        rough, count = by_side.min(axis=0), max(_LEAST_SHORT_LIST, int(len(owners) * _SHORT_LIST))
        listed = np.argpartition(rough, count)[:count]
        # Each of those is first tried at every other shift, on the side that its sketch prefers.
        sides, scores = by_side[:, listed].argmin(axis=0), np.empty(count)
        shifted = aligned((1, SHIFTS // 2, views.shape[2]), views.dtype, np.empty)
        for side in range(len(views)):
            shifted[0] = views[side, 1::2]
            scores[sides == side] = self._tolerant(
                shifted, references.templates, listed[sides == side], n_jobs
            )
        finalists, cohort = _best_of_each(listed, -scores, owners)[:_FINALISTS], cohort_rows(owners)
        return np.union1d(finalists, _best_of_each(cohort, rough[cohort], owners))

    def to_arrays(self) -> dict[str, Array]:
        """It learns nothing."""
        return {}


def _best_of_each(rows: Array, costs: Array, owners: Array) -> Array:
    """The _IMAGES_EACH cheapest of each person's `rows`, cheapest first."""
    order = np.lexsort((costs, owners[rows]))
    people = owners[rows[order]]
    kept = order[np.arange(len(rows)) - np.searchsorted(people, people) < _IMAGES_EACH]
    return rows[kept[np.argsort(costs[kept], kind="stable")]]
