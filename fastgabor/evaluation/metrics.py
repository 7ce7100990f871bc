"""Rank-k accuracy, the CMC and ROC curves, and the equal error rate."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import auc, roc_curve

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from .._runtime.files import PathLike, atomic_write
from .protocols import Outcome

MAX_RANK = 20


def ranks(outcome: Outcome) -> Array:
    """The rank, from 1, of each enrolled probe's own person. Ties are broken as in `predict`."""
    order = np.argsort(-outcome.scores, axis=1, kind="stable")
    return np.nonzero(outcome.classes[order] == outcome.truth[:, None])[1] + 1


def cmc(outcomes: Sequence[Outcome]) -> Array:
    """The share of enrolled probes whose person is among the first 1, 2, 3... candidates."""
    places = np.concatenate([ranks(outcome) for outcome in outcomes])
    if not len(places):
        raise InputError("none of the probes' people is in the gallery")
    people = max(len(outcome.classes) for outcome in outcomes)
    return np.cumsum(np.bincount(places - 1, minlength=people)) / len(places)


def genuine_and_impostor(outcomes: Sequence[Outcome]) -> tuple[Array, Array]:
    """Probes' scores for their own person, and for every other."""
    scores = np.concatenate([outcome.scores.ravel() for outcome in outcomes])
    own = np.concatenate(
        [(outcome.truth[:, None] == outcome.classes).ravel() for outcome in outcomes]
    )
    if own.all():
        raise InputError("an evaluation needs at least 2 people")
    return scores[own], scores[~own]


class Roc(NamedTuple):
    """The shares of impostor and of genuine scores that reach each threshold, highest first."""

    false: Array
    true: Array
    thresholds: Array

    @property
    def area(self) -> float:
        """The chance that a genuine score beats an impostor's."""
        return float(auc(self.false, self.true))

    @property
    def equal_error_rate(self) -> float:
        """Where there are as many false accepts as false rejects."""
        return float(np.interp(1, self.false + self.true, self.false))

    def true_accepts(self, false_accepts: float) -> float:
        """The best true accept rate at a false accept rate of at most `false_accepts`."""
        return float(self.true[self.false <= false_accepts].max())

    def save(self, path: PathLike) -> None:
        """Write it as CSV."""
        rows = np.column_stack([self.thresholds, self.false, self.true]).tolist()
        with atomic_write(path) as file:
            file.write(b"threshold,false_accept_rate,true_accept_rate\n")
            file.writelines(f"{','.join(map(repr, row))}\n".encode() for row in rows)


def roc(genuine: Array, impostor: Array, every_score: bool = False) -> Roc:
    """The ROC of two kinds of score. A score of -inf passes only the last threshold, also -inf.

    Without `every_score`, points on a straight stretch of the curve are left out.
    """
    own = np.repeat([True, False], [len(genuine), len(impostor)])
    # scikit-learn refuses infinite scores, so it gets their ranks.
    values, places = np.unique(np.concatenate([genuine, impostor]), return_inverse=True)
    false, true, kept = roc_curve(own, places, drop_intermediate=not every_score)
    return Roc(false, true, np.append(np.inf, values[kept[1:].astype(int)]))


def search_curve(outcomes: Sequence[Outcome]) -> tuple[Array, Array]:
    """Strangers named and known faces named rightly, at falling thresholds on the best score.

    Each probe also stands in for a stranger, by its best score for anyone else.
    """
    own = []
    others = []
    for outcome in outcomes:
        mine = outcome.truth[:, None] == outcome.classes
        best_other = np.where(mine, -np.inf, outcome.scores).max(axis=1)
        others.append(best_other[np.isfinite(best_other)])
        scores = outcome.scores[mine]
        own.append(np.where(scores > best_other[mine.any(axis=1)], scores, -np.inf))
    known = np.concatenate(own)
    strangers = np.concatenate(others)
    # A face that ranks someone else first is never named rightly, at any threshold.
    false, true, _ = roc(np.maximum(known, strangers.min() - 1), strangers)
    return false, np.minimum(true, np.isfinite(known).mean())


def standard_error(outcomes: Sequence[Outcome]) -> float | None:
    """That of rank-1, from how it differs between people, or None if only one was tested.

    The splits reuse the same images, so they would say too little of how another set might do.
    """
    people = np.concatenate([one.truth[np.isin(one.truth, one.classes)] for one in outcomes])
    right = np.concatenate([ranks(outcome) == 1 for outcome in outcomes])
    groups = np.unique(people, return_inverse=True)[1]
    return error_of_mean(right, groups) if groups.any() else None


def error_of_mean(right: Array, groups: Array) -> float:
    """The standard error of a share, where only the `groups` (from 0) are independent.

    With groups of one size it is their shares' deviation over the root of their number.
    """
    sizes = np.bincount(groups)
    counts = np.bincount(groups, right)
    variance = np.sum((counts - sizes * right.mean()) ** 2) * len(sizes) / (len(sizes) - 1)
    return float(np.sqrt(variance) / len(right))


def summarize(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """The figures of an evaluation, as plain data. Rates run from 0 to 1."""
    curve = cmc(outcomes)
    rates = roc(*genuine_and_impostor(outcomes))
    by_split = {o.split.name: float(np.mean(ranks(o) == 1)) for o in outcomes if len(ranks(o))}
    return {
        "rank1": float(curve[0]),
        "standard_error": standard_error(outcomes),
        "rank5": float(curve[:5][-1]),
        "eer": rates.equal_error_rate,
        "auc": rates.area,
        "cmc": curve[:MAX_RANK].tolist(),
        "rank1_by_split": by_split,
        "matcher": "+".join(sorted({outcome.matcher for outcome in outcomes})),
        "splits": len(outcomes),
        "probes": sum(len(outcome.truth) for outcome in outcomes),
    }
