"""What recognisers answer."""

import math
from typing import NamedTuple, Self

import numpy as np

from .._runtime.arrays import Array
from .labels import Label


class _Thresholded:
    """Gives a named tuple a threshold that is no field, so that unpacking it does not see it."""

    #: What the score had to reach. An automatic one differs from face to face, and is infinite
    #: where no score would do: for a blank or noise image, or with nobody enrolled.
    threshold: float = math.inf

    def _at(self, threshold: float) -> Self:
        self.threshold = float(threshold)
        return self


class _MatchFields(NamedTuple):
    #: None for a stranger.
    label: Label | None
    #: The best score, even if it was refused; 0 with nobody enrolled.
    score: float
    #: The likeliest people as (label, score), best first.
    candidates: list[tuple[Label, float]]


class Match(_MatchFields, _Thresholded):
    """Who a face is. It unpacks to `label`, `score` and `candidates`, and has a `threshold`."""

    @classmethod
    def among(cls, people: Array, scores: Array, top: int, threshold: float) -> Self:
        """From one face's score for each person. Those at -inf were not scored."""
        scored = np.flatnonzero(scores > -np.inf)
        best = scored[np.argsort(-scores[scored], kind="stable")[:top]]
        candidates = list(zip(people[best].tolist(), scores[best].tolist(), strict=True))
        label, score = candidates[0]
        return cls(label if score >= threshold else None, score, candidates)._at(threshold)


class _VerdictFields(NamedTuple):
    same: bool
    score: float


class Verdict(_VerdictFields, _Thresholded):
    """Whether two faces are one person.

    It unpacks to `same`, which is also its truth value, and `score`. It has a `threshold`.
    """

    def __bool__(self) -> bool:
        return self.same
