"""Thresholds that keep strangers out at a chosen false-match rate."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import optimize, special

from .._runtime.arrays import Array
from .._runtime.checks import check_integer, check_number
from .._runtime.errors import InputError

#: Takes the rows to learn from and the rows held out. Gives the held-out rows' scores against
#: the people learnt, and against one another (or None if it cannot compare two strangers).
Trial: TypeAlias = Callable[[Array, Array], tuple[Array, Array | None]]

#: A probe is judged against at least this many people.
LEAST_COHORT = 10
# Look-alikes make the tails heavier than Student's. This makes it 4.5 sd for 1% of 25 people.
_HEAVY_TAIL = 1.145
# Tolerant intersection with the default settings. Evenly lit strangers before one camera are
# the hardest case known (Extended Yale B); they give 0.72 for 1% of searches among 3 people.
_STRANGER_MEAN, _STRANGER_SD = 0.693, 0.01
#: Whatever the cohort says, a search or a pair needs this much.
SEARCH_FLOOR, PAIR_FLOOR = 0.66, 0.69

_FOLDS, _TRIAL_IMAGES, _TRIAL_IMAGES_EACH = 5, 600, 10
#: An image matches itself, whatever the trials say.
CEILING = 0.995


def fixed_threshold(rate: float, people: int) -> float:
    """For tolerant intersection with the default settings, where no cohort is at hand."""
    return _STRANGER_MEAN - _STRANGER_SD * float(special.ndtri(rate / people))


def cohort_threshold(others: Array, rate: float, people: int) -> float:
    """What the best of `people` scores must exceed, given this probe's scores for `others`."""
    deviations = -special.stdtrit(len(others) - 1, rate / people) * math.sqrt(1 + 1 / len(others))
    return min(CEILING, float(others.mean() + _HEAVY_TAIL * deviations * others.std(ddof=1)))


def usual_distance(counts: Array, normalize: Callable[[Array], Array], mean: Array) -> float:
    """How far from `mean` faces of the same kind as these usually lie."""
    distances = np.linalg.norm(normalize(counts[:: 1 + len(counts) // 256]) - mean, axis=1)
    # Each face has pulled the mean toward itself.
    return float((distances.mean() + distances.std()) * len(counts) / (len(counts) - 1))


def exposure(sizes: Array) -> float:
    """How many chances a stranger has. A person's further images add less than other people do."""
    return float(np.sqrt(sizes).sum())


@dataclass(frozen=True)
class Calibration:
    """How strangers score under a learnt model.

    A stranger's best score follows a Gumbel law, so one with an `exposure` of n beats t about
    n exp((location - t) / scale) times. That carries trials over to galleries of other sizes.
    """

    #: (location, scale) against people that the model learnt from, and against others.
    seen: tuple[float, float]
    unseen: tuple[float, float]
    #: The mean and deviation of the score between two strangers.
    pair: tuple[float, float]
    #: How many people the trials had. The fewer, the less sure the deviation is.
    people: int

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Calibration":
        """Undo `asdict`."""

        def law(name: str, least: float) -> tuple[float, float]:
            middle, spread = stored[name]
            return check_number(name, middle, -1e6, 1e6), check_number(name, spread, least, 1e6)

        people = check_integer("people", stored["people"], 2, 2**31)
        return cls(law("seen", 1e-6), law("unseen", 1e-6), law("pair", 0), people)

    def search_threshold(self, rate: float, seen: float, unseen: float = 0.0) -> float:
        """For a gallery with these exposures."""
        laws = [(*law, math.log(n)) for law, n in ((self.seen, seen), (self.unseen, unseen)) if n]
        allowed = math.log(-math.log1p(-rate))

        def excess(t: float) -> float:
            return np.logaddexp.reduce([n + (at - t) / scale for at, scale, n in laws]) - allowed

        least = max(at + scale * (n - allowed) for at, scale, n in laws)
        widest = max(scale for _, scale, _ in laws)
        return min(CEILING, optimize.brentq(excess, least - widest, least + widest))

    def pair_threshold(self, rate: float) -> float:
        """For one pair."""
        mean, deviation = self.pair
        return min(CEILING, mean - float(special.stdtrit(self.people - 1, rate)) * deviation)


def trial_rows(owners: Array) -> Array:
    """A bounded sample of a training set: a few images each, of those who have the most."""
    order, sizes = np.argsort(owners, kind="stable"), np.bincount(owners)
    people = np.split(order, np.cumsum(sizes)[:-1])
    rows = [people[person][:_TRIAL_IMAGES_EACH] for person in np.argsort(-sizes, kind="stable")]
    return np.concatenate(rows)[:_TRIAL_IMAGES]


def calibrate(owners: Array, trial: Trial) -> Calibration | None:
    """Hold people out in turn, so that they are true strangers. None if there are too few.

    The training people's own scores would not do: the model was made to keep those low.
    """
    people, owners, sizes = np.unique(owners, return_inverse=True, return_counts=True)
    folds = min(_FOLDS, len(people) // 2)
    if folds < 2:
        return None
    seen: list[tuple[float, float]] = []
    unseen: list[tuple[float, float]] = []
    pairs: list[float] = []
    for fold in range(folds):
        out = np.arange(len(people)) % folds == fold
        held = np.flatnonzero(out[owners])
        try:
            against_learnt, among_held = trial(np.flatnonzero(~out[owners]), held)
        except InputError:  # The remaining people are too few or too alike to learn from.
            continue
        seen += [(top, exposure(sizes[~out])) for top in against_learnt.max(axis=1)]
        if among_held is not None:
            differ = owners[held][:, None] != owners[held]
            chances = exposure(sizes[out]) - np.sqrt(sizes[owners[held]])
            unseen += zip(np.where(differ, among_held, -np.inf).max(axis=1), chances, strict=True)
            pairs += among_held[differ].tolist()
    if not seen:
        return None
    pair = (float(np.mean(pairs)), float(np.std(pairs))) if pairs else (0.0, 0.0)
    return Calibration(_gumbel(seen), _gumbel(unseen or seen), pair, len(people))


def _gumbel(trials: list[tuple[float, float]]) -> tuple[float, float]:
    """The law for an exposure of 1, from (best score, exposure) pairs, by their moments."""
    tops, exposures = np.array(trials).T
    scale = max(1e-6, tops.std() * math.sqrt(6) / math.pi)
    return float(tops.mean() - scale * (np.euler_gamma + np.log(exposures).mean())), float(scale)


def no_threshold(reason: str) -> InputError:
    """The error for when no automatic threshold can be trusted."""
    return InputError(f"no safe threshold is known for {reason}: enrol more, or give a threshold")
