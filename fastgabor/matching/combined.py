"""Matching by BFLD and tolerant intersection together, in a mix that suits the gallery.

BFLD learns away light and expression, but tolerates no shift. So its share of the score falls as
one person's images lie further out of register with one another.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._runtime.arrays import Array
from .bfld import BfldMatcher
from .cohort import USUAL_DISTANCE
from .intersection import IntersectionMatcher, best_of_each
from .layout import Layout
from .probe import Probe
from .references import References

# BFLD's share of the score is _MOST_SHARE up to a `misregistration` of _IN_REGISTER, and falls to
# nothing at _OUT_OF_REGISTER.
_MOST_SHARE = 0.42
_IN_REGISTER = 1.1
_OUT_OF_REGISTER = 1.55

# Misregistration is measured on people with several images: at least, and at most, this many.
_LEAST_PEOPLE = 5
_MOST_PEOPLE = 40
# Each one's first image is compared with up to this many more of their own.
_OWN_IMAGES = 4
# It is also compared with this many images of other people.
_OTHER_IMAGES = 12

# The share of BFLD's groups that count: those in which the two faces agree best.
_KEPT_GROUPS = 3 / 4
# In a large gallery, only this many of BFLD's best rows get an intersection too.
_FINALISTS = 10
# At most this many of those are of one person.
_IMAGES_EACH = 2


@dataclass(frozen=True)
class CombinedMatcher:
    """Scores are on BFLD's scale: 1 for the same image, and about 0 for a stranger."""

    intersection: IntersectionMatcher
    projection: BfldMatcher
    #: BFLD's, from 0 to 1. At 0 the projection is not used, and the keys are intersection's.
    share: float

    name = "combined"

    def for_pairs(self) -> CombinedMatcher:
        """Without intersection's steps that depend on the rest of the gallery."""
        return replace(self, intersection=self.intersection.for_pairs())

    def encode(self, templates: Array, n_jobs: int | None) -> Array:
        """The keys of whichever matcher narrows down a large gallery."""
        if self.share:
            return self.projection.encode(templates, n_jobs)
        return self.intersection.encode(templates, n_jobs)

    def score(
        self, probes: list[Probe], references: References, rows: Array, n_jobs: int | None
    ) -> Array:
        """Scores (probes, rows)."""
        shared = self.intersection.score(probes, references, rows, n_jobs)
        scores = 1 - (1 - shared) / USUAL_DISTANCE
        if self.share:
            cosines = self.projection.score_best_groups(
                probes, references, rows, _KEPT_GROUPS, n_jobs
            )
            scores += self.share * (cosines - scores)
        return np.maximum(scores, -1)

    def likeliest(
        self, probes: list[Probe], references: References, n_jobs: int | None
    ) -> list[Array]:
        """For each probe, the few rows that BFLD puts first."""
        if not self.share:
            return self.intersection.likeliest(probes, references, n_jobs)
        found = []
        short_lists = self.projection.likeliest(probes, references, n_jobs)
        for probe, rows in zip(probes, short_lists, strict=True):
            cosines = self.projection.score([probe], references, rows, n_jobs)[0]
            finalists = best_of_each(rows, -cosines, references.owners, _IMAGES_EACH)[:_FINALISTS]
            # The cohort is scored in any case, and makes sure of enough people to list.
            found.append(np.union1d(finalists, references.cohort_rows))
        return found

    def to_arrays(self) -> dict[str, Array]:
        """The projection."""
        return self.projection.to_arrays()


def share_for(layout: Layout, references: References) -> float:
    """BFLD's share for a gallery of standard templates."""
    if np.count_nonzero(references.sizes > 1) < _LEAST_PEOPLE:
        return 0.0  # Then BFLD has seen too little of how one person's images differ.
    lead = _OUT_OF_REGISTER - misregistration(layout, references)
    return _MOST_SHARE * float(np.clip(lead / (_OUT_OF_REGISTER - _IN_REGISTER), 0, 1))


def misregistration(layout: Layout, references: References) -> float:
    """How much the direction of a shift matters to two images of one person, over two people's.

    It is about 1 for faces that are aligned, and about 2 for loose crops of turning heads.
    """
    in_order = references.owners[references.in_order_of_content()]
    people = [one for one in dict.fromkeys(in_order.tolist()) if references.sizes[one] > 1]
    cohort = references.cohort_rows
    own_leans = []
    other_leans = []
    for person in people[:_MOST_PEOPLE]:
        first, *own = references.rows_of(person)[: 1 + _OWN_IMAGES]
        others = cohort[references.owners[cohort] != person][:_OTHER_IMAGES]
        shifted = _shifted_by_a_cell(layout, references.templates[first])
        shares = layout.shares(shifted, references.templates, np.append(own, others), 1)
        left, right, up, down = shares.mean(axis=0)
        leans = np.abs(left - right) + np.abs(up - down)
        own_leans.extend(leans[: len(own)])
        other_leans.extend(leans[len(own) :])
    return float(np.mean(own_leans) / max(np.mean(other_leans), 1e-9))


def _shifted_by_a_cell(layout: Layout, template: Array) -> Array:
    """The counts moved left, right, up and down. The cells at the edge repeat."""
    cells = template.reshape(*layout.coder.shape[:3], -1)
    moved = [
        cells.take(np.arange(cells.shape[axis]) + step, axis, mode="clip")
        for axis in (2, 1)
        for step in (1, -1)
    ]
    return np.reshape(moved, (4, -1))
