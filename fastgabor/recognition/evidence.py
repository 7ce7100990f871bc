"""Measures what the decision rule weighs, whichever matcher picked the candidate.

All of it is tolerant intersection of the default descriptor, the *standard* templates. So the
rule's constants hold for every size, descriptor and matcher, and nothing in it is learnt.
"""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from .._runtime.arrays import Array, aligned
from ..faces.alignment import FACE_SIZE
from ..faces.preparation import Preparation
from ..features.coder import PatternCoder
from ..features.local_patterns import LocalGaborPatterns
from ..matching.cohort import masked_mean, masked_median, normalized
from ..matching.layout import Layout
from ..matching.probe import Probe
from ..matching.references import References

#: The counts in a standard template.
STANDARD_WIDTH = 81_920
# At most this many of the candidate's images are compared in full.
_IMAGES_EACH = 8
# A cohort score counts as at most this many robust deviations from the others, so that a
# misfiled photograph or a second name moves no threshold far. A tiny cohort's deviation may be
# near zero by chance, so there is a least one.
_OUTLIER = 3
_LEAST_DEVIATION = 0.005
# Of the 4 x 4.
_MIDDLE_BLOCKS = [5, 6, 9, 10]


@cache
def standard_layout(mirror: bool) -> Layout:
    """The layout of a recogniser with the default settings."""
    coder = LocalGaborPatterns(n_jobs=1).checked()
    return Layout(coder, FACE_SIZE, (4, 4), "score", 0.5, True, mirror)


def gives_standard_templates(descriptor: object, preparation: Preparation) -> bool:
    """Whether a recogniser's own features are the standard templates."""
    return (
        isinstance(descriptor, PatternCoder)
        and replace(descriptor, method="auto", norm="sqrt") == standard_layout(True).coder
        and (preparation.size, preparation.illumination) == (FACE_SIZE, "gamma")
    )


@dataclass(frozen=True)
class Standing:
    """How each probe's score for its candidate stands among its scores for other people."""

    score: Array
    #: The mean and variance of those others.
    level: Array
    variance: Array
    #: How many of them there are, and of how many people.
    images: Array
    people: Array

    @classmethod
    def among(cls, score: Array, scores: Array, others: Array, owners: Array) -> Standing:
        """From `scores` for the cohort, a mask of those to use, and the cohort's people."""
        middle = masked_median(scores, others)[:, None]
        deviation = 1.4826 * masked_median(np.abs(scores - middle), others)
        limit = _OUTLIER * np.maximum(deviation, _LEAST_DEVIATION)[:, None]
        scores = scores.clip(middle - limit, middle + limit)
        count = others.sum(axis=1)
        level = masked_mean(scores, others)
        variance = (
            masked_mean((scores - level[:, None]) ** 2, others) * count / np.maximum(count - 1, 1)
        )
        firsts = np.unique(owners, return_index=True)[1]
        return cls(score, level, variance, count, others[:, firsts].sum(axis=1))


@dataclass(frozen=True)
class Evidence:
    """For each probe, about the candidate's image that it is most like."""

    #: Of the scores after `Cohort.normalize`.
    standing: Standing
    #: That image's place in the gallery.
    row: Array
    #: The score before it is normalised.
    score: Array
    #: The scores for two decoys: the template upside down, and with each filter swapped for the
    #: one at right angles. Plain backgrounds and masks survive those, and identity does not.
    upturned: Array
    crossed: Array
    #: How far the pair looks like one scene with something else in the middle. Its best blocks
    #: then far outdo the middle and the worst, and unlike a face it has no symmetry.
    scene: Array
    #: How far the candidate's scores against other people are from the usual ones.
    oddness: Array
    #: The usual score between the candidate's own images, or 1 if there is only one.
    typical: Array
    #: How much the scores between two enrolled people vary.
    spread: Array


def measure(
    layout: Layout,
    references: References,
    probes: list[Probe],
    candidates: Array,
    n_jobs: int | None,
    own_rows: Array | None = None,
) -> Evidence:
    """The evidence that each probe is its candidate, who is one of the references' people.

    Probes that are enrolled themselves come with their `own_rows`, which are then left out.
    """
    templates = references.templates
    cohort = references.cohort(layout)
    scores = np.array([probe.scores(layout, templates, cohort.rows, 0, n_jobs) for probe in probes])
    weights = cohort.weights(scores)
    found = []
    others = cohort.owners != candidates[:, None]
    if own_rows is not None:
        others &= cohort.owners != references.owners[own_rows, None]
    for index, (probe, person) in enumerate(zip(probes, candidates, strict=True)):
        rows = references.rows_of(person)
        if own_rows is not None:
            rows = rows[rows != own_rows[index]]
        if len(rows) > _IMAGES_EACH:
            rough = layout.unshifted(layout.with_mirrors(probe.features[None]), templates, rows)
            rows = rows[np.argsort(-rough[0], kind="stable")[:_IMAGES_EACH]]
        raw = probe.turned_scores(layout, templates, rows, n_jobs)
        own = cohort.normalize(raw, weights[index, None], rows)[0]
        best = own.argmax()
        pair = _pair(layout, probe, templates[rows[best]])
        candidate = _person(layout, references, person)
        found.append([own[best], rows[best], raw[best], *pair, *candidate, cohort.spread])
    best_scores, best_rows, *rest = np.array(found).T
    scores = cohort.normalize(scores, weights, cohort.rows)
    standing = Standing.among(best_scores, scores, others, cohort.owners)
    return Evidence(standing, best_rows.astype(int), *rest)


def measure_pair(
    layout: Layout, references: References, probe: Probe, template: Array, n_jobs: int | None
) -> Evidence:
    """The evidence that a probe is the person of a `template` that is not among the references.

    The probe may be of someone who is enrolled, so the likeliest person is left out of the cohort.
    """
    only = np.zeros(1, int)
    raw = probe.afresh().turned_scores(layout, template[None], only, n_jobs)
    nothing = np.zeros(1)
    standing = Standing(raw, nothing, nothing, only, only)
    oddness = 0.0
    spread = 0.0
    if len(references.sizes) > 1:
        cohort = references.cohort(layout)
        scores = probe.scores(layout, references.templates, cohort.rows, 0, n_jobs)[None]
        others = (cohort.owners != cohort.owners[scores.argmax()])[None]
        weights = cohort.weights(scores)
        traits = cohort.traits_of(template[None], only, others)
        score = normalized(raw, weights, traits)[0]
        scores = cohort.normalize(scores, weights, cohort.rows)
        standing = Standing.among(score, scores, others, cohort.owners)
        oddness = abs(traits[0, 0])
        spread = cohort.spread
    rest = np.array([*_pair(layout, probe, template), oddness, 1.0, spread])
    return Evidence(standing, only, raw, *rest[:, None])


def with_decoys(layout: Layout, template: Array) -> Array:
    """A standard template, then upside down, then with crossed filters."""
    out = aligned((3, len(template)), template.dtype, np.empty)
    out[0] = template
    layout.upturn(out[:1], out[1:2])
    halves = template.reshape(-1, 2, 4 * layout.coder.shape[4])  # Of each scale's 8 orientations.
    out[2].reshape(halves.shape)[...] = halves[:, ::-1]
    return out


def _pair(layout: Layout, probe: Probe, template: Array) -> tuple[float, float, float]:
    """The `Evidence` about a probe and one template: `upturned`, `crossed` and `scene`."""
    blocks = probe.blocks(layout, with_decoys(layout, template), np.arange(3), 0, 1)
    sides = layout.over_blocks(blocks[:, None])
    upturned, crossed = sides[:, 1:].max(axis=0)
    better = blocks[:, sides[:, 0].argmax(), 0]
    ranked = sorted(better.tolist())
    # The mean of the best 8 blocks, less that of the worst 4 and the middle 4.
    uneven = math.fsum(ranked[8:]) / 8 - (math.fsum(ranked[:4]) + better[_MIDDLE_BLOCKS].sum()) / 8
    # Without a mirror, symmetry is not measured, and is taken to be a face's.
    symmetry = sides[:, 0].min() - upturned if len(sides) > 1 else 0.03
    return upturned, crossed, uneven - symmetry


def _person(layout: Layout, references: References, person: int) -> tuple[float, float]:
    """The `Evidence` about a candidate alone: `oddness` and `typical`."""
    cohort = references.cohort(layout)
    if person not in cohort.notes:
        rows = references.rows_of(person)[:_IMAGES_EACH]
        typical = 1.0
        if len(rows) > 1:
            sides = layout.with_mirrors(references.templates[rows])
            scores = layout.unshifted(sides, references.templates, rows)
            np.fill_diagonal(scores, 0)
            typical = float(np.median(scores.max(axis=1)))
        cohort.notes[person] = abs(float(np.median(cohort.traits(rows)[:, 0]))), typical
    return cohort.notes[person]
