"""The score of two faces that need not be enrolled: that of `verify` and of `evaluate --pairs`."""

import numpy as np

from .._runtime.arrays import Array
from .._runtime.forks import unforked
from .bfld import BfldMatcher
from .cohort import USUAL_DISTANCE
from .combined import CombinedMatcher
from .probe import Probe
from .protocol import Matcher
from .references import References

# The usual deviation of a face's intersections with other people, and the least that is believed.
# The usual one stands in for the cohort's unless the gallery has more than _LEAST_PEOPLE.
_USUAL_DEVIATION = 0.008
_LEAST_DEVIATION = 0.001
_LEAST_PEOPLE = 9
# Of each block's dimensions, only the strongest serve people that BFLD never saw.
_DIMENSIONS = 25
# BFLD's cosine counts as up to _WEIGHT deviations of intersection. It counts as half of that if it
# learnt from _HALF_WEIGHT people.
_WEIGHT = 50
_HALF_WEIGHT = 100


def score_pair(
    matcher: Matcher, pair: list[Probe], gallery: References, taught: int, n_jobs: int | None
) -> float:
    """The mean of both directions. `taught` is how many people any projection learnt from.

    Only the combined matcher makes use of the `gallery`.
    """
    if not isinstance(matcher, CombinedMatcher):
        return float(_both_ways(matcher, pair, n_jobs).mean())
    shared = _both_ways(matcher.intersection, pair, n_jobs)
    usual = [_against_others(matcher, probe, gallery, n_jobs) for probe in pair]
    levels, deviations = np.transpose(usual)
    lead = np.mean((shared.mean() - levels) / deviations)

    weight = cosine = 0.0
    if matcher.share:
        weight = _WEIGHT * taught / (taught + _HALF_WEIGHT)
        cosine = _cosine(matcher.projection.strongest(_DIMENSIONS), pair, n_jobs)
    # This brings two copies of an image to about 1, as the matcher's other scores have them.
    return float((lead + weight * cosine) / (USUAL_DISTANCE / _USUAL_DEVIATION + weight))


def _both_ways(matcher: Matcher, pair: list[Probe], n_jobs: int | None) -> Array:
    """Each face's score for the other, which depends on no third."""
    matcher = matcher.for_pairs()
    templates = np.array([probe.features for probe in pair])
    references = References(templates, matcher.encode(templates, n_jobs), np.arange(2))
    scores = [
        matcher.score([probe.afresh()], references, np.array([1 - at]), n_jobs)
        for at, probe in enumerate(pair)
    ]
    return np.ravel(scores)


def _against_others(
    matcher: CombinedMatcher, probe: Probe, gallery: References, n_jobs: int | None
) -> tuple[float, float]:
    """The mean and the deviation of a face's intersections with the cohort.

    The face may be of someone who is enrolled, so the likeliest person is left out.
    """
    if len(gallery.sizes) <= _LEAST_PEOPLE:
        return 1 - USUAL_DISTANCE, _USUAL_DEVIATION
    rows = gallery.cohort_rows
    scores = probe.scores(matcher.intersection.layout, gallery.templates, rows, 0, n_jobs)
    others = scores[gallery.owners[rows] != gallery.owners[rows[scores.argmax()]]]
    return others.mean(), max(others.std(), _LEAST_DEVIATION)


def _cosine(projection: BfldMatcher, pair: list[Probe], n_jobs: int | None) -> float:
    """Of each face plus its mirror image, which keeps what pose and light change least."""
    sides = projection.embed_sides(np.array([probe.features for probe in pair]), n_jobs)
    first, second = sides.sum(axis=1, dtype=np.float64)
    with unforked():  # BLAS shares long vectors among its threads.
        return float(first @ second / max(np.linalg.norm(first) * np.linalg.norm(second), 1e-30))
