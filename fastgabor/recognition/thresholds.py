"""The automatic thresholds of a LocalGaborRecognizer."""

from dataclasses import replace

import numpy as np

from .._runtime.arrays import Array
from ..faces.alignment import FACE_SIZE
from ..faces.described import Described
from ..features.local_patterns import LocalGaborPatterns
from ..matching.bfld import BfldMatcher
from ..matching.intersection import IntersectionMatcher, cohort_rows
from ..matching.layout import Layout
from ..matching.protocol import Matcher, References
from . import strangers
from .gallery import best_per_person
from .state import Enrolment


def calibration(state: Enrolment, n_jobs: int | None) -> strangers.Calibration | None:
    """How strangers score under the projection."""
    if state.projection is None:
        return None
    if not state.trials:
        sample = state.gallery.selected(strangers.trial_rows(state.gallery.owners))
        counts = sample.templates

        def trial(learnt: Array, held: Array) -> tuple[Array, Array]:
            matcher = BfldMatcher.fit(state.layout, counts[learnt], sample.owners[learnt], n_jobs)
            scores = matcher.score_counts(counts[held], matcher.encode(counts, n_jobs), n_jobs)
            return scores[:, learnt], scores[:, held]

        state.trials.append(strangers.calibrate(sample.owners, trial))
    return state.trials[0]


def _calibrated(state: Enrolment, n_jobs: int | None) -> strangers.Calibration:
    found = calibration(state, n_jobs)
    if found is None:
        raise strangers.no_threshold(f"BFLD learnt from {state.taught} people")
    return found


def _constants_hold(state: Enrolment) -> bool:
    """Whether the settings are those that the fixed thresholds were measured with."""
    coder = replace(state.layout.coder, method="auto", norm="sqrt", n_jobs=None)
    usual = Layout(LocalGaborPatterns().checked(), FACE_SIZE, (4, 4), "score", 0.5, True)
    return (
        state.preparation.illumination == "gamma"
        and replace(state.layout, coder=coder, fusion="score") == usual
    )


def _fixed(state: Enrolment, rate: float, people: int) -> float:
    if not _constants_hold(state):
        raise strangers.no_threshold(f"these settings with under {strangers.LEAST_COHORT} people")
    return strangers.fixed_threshold(rate, people)


def for_search(state: Enrolment, scores: Array, rate: float, n_jobs: int | None) -> Array | float:
    """What the best of each probe's `scores` (probes, people) must reach."""
    gallery, people = state.gallery, len(state.gallery.classes)
    if state.matcher is state.projection:
        seen = np.array([label in state.teachers for label in gallery.classes.tolist()])
        exposures = (strangers.exposure(gallery.sizes[some]) for some in (seen, ~seen))
        return _calibrated(state, n_jobs).search_threshold(rate, *exposures)
    if people < strangers.LEAST_COHORT:
        return _fixed(state, rate, max(3, people))
    cohort = np.unique(gallery.owners[cohort_rows(gallery.owners)])
    needed = [
        strangers.cohort_threshold(row[cohort[cohort != row.argmax()]], rate, people)
        for row in scores
    ]
    return np.maximum(needed, strangers.SEARCH_FLOOR * _constants_hold(state))


def is_one_person(
    state: Enrolment, pair: Described, score: float, rate: float, n_jobs: int | None
) -> bool:
    """Whether two faces with this score pass, at a false-match rate."""
    gallery, normalize = state.gallery, state.layout.coder.normalize
    if state.matcher is state.projection:
        mean, usual = state.required_projection().mean, state.usual_distance
    elif len(gallery.classes) < strangers.LEAST_COHORT:
        return score >= _fixed(state, rate, 1)
    else:
        sample = gallery.templates[cohort_rows(gallery.owners)[:256]]
        mean = normalize(sample).mean(axis=0)
        usual = strangers.usual_distance(sample, normalize, mean)
    assert pair.features is not None
    if np.linalg.norm(normalize(pair.features) - mean, axis=1).min() > usual:
        # Two faces from another camera or framing share that, which a model that has never met
        # it takes for likeness. The fixed threshold needs nothing from the model.
        if not _constants_hold(state):
            return score >= strangers.CEILING
        if pair_score(state, IntersectionMatcher(state.layout), pair, n_jobs) < _fixed(
            state, rate, 1
        ):
            return False
    if state.matcher is state.projection:
        return score >= _calibrated(state, n_jobs).pair_threshold(rate)
    rows = cohort_rows(gallery.owners)
    scores = state.matcher.score(state.probes(pair), gallery.references, rows, n_jobs)
    # Each face's best match may be its own person.
    others = np.sort(best_per_person(scores, gallery.owners[rows]))[:, :-1]
    needed = max(strangers.cohort_threshold(row, rate, 1) for row in others)
    return score >= max(needed, strangers.PAIR_FLOOR * _constants_hold(state))


def pair_score(state: Enrolment, matcher: Matcher, pair: Described, n_jobs: int | None) -> float:
    """The mean of both directions."""
    assert pair.features is not None
    rows = np.arange(2)
    both = References(pair.features, matcher.encode(pair.features, n_jobs), rows)
    scores = matcher.score(state.probes(pair), both, rows, n_jobs)
    return float(scores[0, 1] + scores[1, 0]) / 2
