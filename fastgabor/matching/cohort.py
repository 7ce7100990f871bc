"""Takes out of a score what the two faces would share whoever they were.

Some templates score high against everyone, and some against every face that has their pose or
light. A sample of the gallery, the cohort, shows both: a probe's scores for the cohort and a
template's scores for it together predict part of their score for each other.
"""

import numpy as np

from .._runtime.arrays import Array
from .cohort_scores import CohortScores

# A score far above the median may be between two images of one person. So the scores of a probe,
# and those of a template, count as at most this far above the median.
_PROBE_LIMIT = 0.03
_TEMPLATE_LIMIT = 0.04
# The last three arguments of `_slope`, for each trait. bench/scoring.py tries other values of
# these and of the limits above.
_BIAS_SLOPE = (0.6, 1e-4, 1.0)
_PROFILE_SLOPE = (2.0, 1e-5, 8.0)
#: How far below 1 a stranger's score lies.
USUAL_DISTANCE = 0.35


class Cohort:
    """The sample's rows, and each gallery row's traits, which are worked out when first needed.

    A row's bias is its mean score against other people in the cohort, less the usual one. Its
    profile is what is left of each of those scores.
    """

    def __init__(self, scores_for: CohortScores, owners: Array, rows: Array) -> None:
        self.rows = rows
        self.owners = owners[rows]
        self._scores_for = scores_for
        self._all_owners = owners
        self._traits = np.empty((len(owners), 1 + len(rows)), np.float32)
        self._known = np.zeros(len(owners), bool)
        #: A cache for the decision rule: each person's `Evidence.oddness` and `typical`.
        self.notes: dict[int, tuple[float, float]] = {}
        # The correction is weakened for a cohort of few people, and is none for one person.
        people = len(np.unique(self.owners))
        self._strength = (people - 1) / (people + 1)
        others = self.owners[:, None] != self.owners
        scores = _limited(scores_for.of_rows(rows), others)
        means = masked_mean(scores, others)
        #: How much the scores between two people vary. Mixed cameras raise it.
        self.spread = _spread(scores, self.owners) if people > 1 else 0.0
        #: The usual score between two people's templates.
        self.level = float(np.median(means))
        self._bias = means - self.level

    def traits_of(self, templates: Array, rows: Array, others: Array) -> Array:
        """(rows, 1 + cohort) for any templates: the bias, then the profile."""
        return self._traits_from(self._scores_for.of_templates(templates, rows), others)

    def _traits_from(self, scores: Array, others: Array) -> Array:
        scores = _limited(scores, others)
        rest = scores - self._bias
        profile = (rest - masked_mean(rest, others)[:, None]) * others
        return np.column_stack([masked_mean(scores, others) - self.level, profile])

    def traits(self, rows: Array) -> Array:
        """`traits_of` some of the gallery's rows."""
        missing = rows[~self._known[rows]]
        for at in range(0, len(missing), 1024):
            some = missing[at : at + 1024]
            others = self._all_owners[some, None] != self.owners
            self._traits[some] = self._traits_from(self._scores_for.of_rows(some), others)
            self._known[some] = True  # Last, as another thread may be reading.
        return self._traits[rows].astype(np.float64)

    def weights(self, scores: Array) -> Array:
        """How much each trait adds to a probe's scores, from its `scores` (probes, cohort).

        The slopes are fitted for each probe: one in deep shadow, say, ignores the biases.
        """
        every = np.ones(scores.shape, bool)
        rest = (scores - masked_median(scores, every)[:, None]).clip(-_PROBE_LIMIT, _PROBE_LIMIT)
        rest -= rest.mean(axis=1, keepdims=True)
        bias = self._bias - self._bias.mean()
        first = _slope(rest, bias, *_BIAS_SLOPE)
        rest -= first * bias
        predicted = _products(rest, self.traits(self.rows)[:, 1:])
        second = _slope(rest, predicted - predicted.mean(axis=1, keepdims=True), *_PROFILE_SLOPE)
        return np.hstack([first, second * rest]) * self._strength

    def normalize(self, scores: Array, weights: Array, rows: Array) -> Array:
        """`normalized` for some of the gallery's rows."""
        return normalized(scores, weights, self.traits(rows))


def normalized(scores: Array, weights: Array, traits: Array) -> Array:
    """Scores (probes, rows) without what `weights` predict. They stay from 0 to 1."""
    shared = _products(weights, traits)
    return np.maximum(0, 1 - (1 - scores) * np.exp(shared / USUAL_DISTANCE))


def _limited(scores: Array, others: Array) -> Array:
    """Templates' scores (rows, cohort), capped. `others` marks those between different people."""
    return np.minimum(scores, masked_median(scores, others)[:, None] + _TEMPLATE_LIMIT)


def _spread(scores: Array, owners: Array) -> float:
    """The deviation of two people's mean score, scaled to what it would be with one image each."""
    members = np.unique(owners)[:, None] == owners
    shares = members / members.sum(axis=1, keepdims=True)
    means = _products(_products(shares, scores.T), shares)[~np.eye(len(shares), dtype=bool)]
    # On one camera, a third of the variance is the people's, and the rest their images'.
    return float(means.std() / np.sqrt((1 + 2 * len(shares) / len(owners)) / 3))


def _products(a: Array, b: Array) -> Array:
    """a @ b.T, without BLAS, whose rounding depends on how many rows come together."""
    return np.einsum("ik,jk->ij", a, b)


def _slope(y: Array, x: Array, prior: float, weight: float, most: float) -> Array:
    """Each row of y's slope on x, as a column: drawn to `prior` by `weight`, from 0 to `most`."""
    slope = ((x * y).sum(axis=-1) + prior * weight) / ((x * x).sum(axis=-1) + weight)
    return slope.clip(0, most)[:, None]


def masked_mean(values: Array, kept: Array) -> Array:
    """The mean of the kept values in each row, or 0 where there are none."""
    return np.where(kept, values, 0).sum(axis=1) / np.maximum(kept.sum(axis=1), 1)


def masked_median(values: Array, kept: Array) -> Array:
    """The median of the kept values in each row, or 0 where there are none."""
    ranked = np.sort(np.where(kept, values, np.inf))
    count = kept.sum(axis=1)
    each = np.arange(len(values))
    return np.where(count, (ranked[each, (count - 1) // 2] + ranked[each, count // 2]) / 2, 0)
