"""What recognisers answer."""

import math
from typing import NamedTuple, Self

import numpy as np

from .._runtime.arrays import Array
from .labels import Label


class _Thresholded:
    """Gives a named tuple a threshold that is no field, so that unpacking it does not see it."""

    threshold: float = math.inf

    def _at(self, threshold: float) -> Self:
        self.threshold = float(threshold)
        return self


class _MatchFields(NamedTuple):
    label: Label | None
    score: float
    candidates: list[tuple[Label, float]]


class Match(_MatchFields, _Thresholded):
    """Who a face is, from `identify`. It unpacks to `label`, `score` and `candidates`.

    Attributes
    ----------
    label : str, int or None
        None for a stranger.
    score : float
        The best score, even if it was refused; 0 with nobody enrolled.
    candidates : list of (label, score)
        The likeliest people, best first.
    threshold : float
        What the score had to reach. An automatic one differs from face to face, and is infinite
        where no score would do: for a blank or noise image, or with nobody enrolled.

    Examples
    --------
    >>> import fastgabor as fg
    >>> images, labels = fg.generate_faces(2, 1)
    >>> model = fg.LocalGaborRecognizer().fit(images, labels)
    >>> match = model.identify(images)[0]
    >>> label, score, candidates = match
    >>> label, score >= match.threshold, len(candidates)
    ('person1', True, 2)
    """

    @classmethod
    def among(cls, people: Array, scores: Array, top: int, threshold: float) -> Self:
        """From one face's score for each person. Those at -inf were not scored.

        :meta private:
        """
        scored = np.flatnonzero(scores > -np.inf)
        best = scored[np.argsort(-scores[scored], kind="stable")[:top]]
        candidates = list(zip(people[best].tolist(), scores[best].tolist(), strict=True))
        likeliest, score = candidates[0]
        label = likeliest if score >= threshold else None
        return cls(label, score, candidates)._at(threshold)


class _VerdictFields(NamedTuple):
    same: bool
    score: float


class Verdict(_VerdictFields, _Thresholded):
    """Whether two faces are one person, from `verify`. It unpacks to `same` and `score`.

    Attributes
    ----------
    same : bool
        It is also the verdict's truth value.
    score : float
    threshold : float
        What the score had to reach, as in `Match`.

    Examples
    --------
    >>> import fastgabor as fg
    >>> a, b = fg.generate_faces(2, 1)[0]
    >>> verdict = fg.LocalGaborRecognizer().verify(a, b, threshold=0.9)
    >>> bool(verdict), verdict.threshold
    (False, 0.9)
    """

    def __bool__(self) -> bool:
        return self.same
