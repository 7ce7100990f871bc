"""The one rule that decides whether a face is its best candidate, or a stranger.

The face must pass two tests:

1. It *stands out*: it scores well above what it does against other people.
2. It clears the *floor*: it is more like the candidate than like decoys made from the candidate,
   by more than strangers before one camera ever are. This needs no gallery. So it guards a person
   who is enrolled alone, or photographed unlike the rest, from whom anyone would stand out.

docs/methods.md gives the reasons, and bench/constants.py derives the constants.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from .._runtime.arrays import Array
from .evidence import Evidence, Standing

# Strangers' scores have the tails of Student's law with about this many degrees of freedom.
_FREEDOM = 30
# What a face usually scores for the two decoys.
_USUAL_UPTURNED = 0.636
_USUAL_CROSSED = 0.352
# What a face crop usually scores against other people.
_USUAL_LEVEL = 0.66


class Constants(NamedTuple):
    """All but the weights and shares are in the units of a score."""

    #: The usual deviation of a stranger's scores for different people.
    deviation: float = 0.007141
    #: Beside the probe's own scores for other people, what is usual counts as this many.
    prior_weight: float = 2.358
    #: Look-alikes lie this many times farther out than the deviation suggests.
    tail: float = 1.416
    #: How much each decoy's score, above the usual one, counts against the face.
    upturned: float = 0.4305
    crossed: float = 0.9332
    #: A lower score counts in its favour, but only so far: a blurred image scores far lower.
    decoy_range: float = 0.02
    #: The mean and deviation of a stranger's score on the worst camera known, with usual decoys.
    floor: float = 0.6833
    floor_deviation: float = 0.01285
    #: Whatever `Evidence.scene` has above `scene` raises the floor by `scene_cost` times as much.
    scene: float = 0.035
    scene_cost: float = 4.0
    #: What may come off the floor where the gallery was photographed as the candidate was.
    relief: float = 0.1256
    #: The share of the relief that any such candidate gets.
    plain_share: float = 0.4229
    #: The relief fades as the candidate's `Evidence.oddness` rises, and is gone at this much.
    odd: float = 0.01957
    #: The rest of the relief is for a candidate whose own images differ: all of it up to an
    #: `Evidence.typical` of `hard`, and none from `easy` on.
    hard: float = 0.6739
    easy: float = 0.6956
    #: The relief also fades as `Evidence.spread` rises from one camera's to that of mixed ones.
    one_camera: float = 0.01231
    mixed: float = 0.01603


CONSTANTS = Constants()


class Odds(NamedTuple):
    """How many deviations above the mean a stranger scores, at the false-match rate.

    Every enrolled image is one more chance of a high score, so a larger gallery raises these.
    """

    #: Against anyone, and against the candidate.
    anyone: Array
    candidate: Array

    @classmethod
    def of_search(cls, rate: float, sizes: Array, candidates: Array) -> Odds:
        """For people with `sizes` images. One person's k images count as sqrt(k) chances."""
        anyone = np.full(len(candidates), rate / np.sqrt(sizes).sum())
        # The floor is the only guard where the candidate's camera is one of several.
        candidate = rate / (sizes[candidates] * len(sizes) ** 0.25)
        return cls(-special.stdtrit(_FREEDOM, anyone), -special.stdtrit(_FREEDOM, candidate))

    @classmethod
    def of_pair(cls, rate: float) -> Odds:
        """For a single comparison."""
        return cls.of_search(rate, np.ones(1), np.zeros(1, int))


@dataclass(frozen=True)
class Margins:
    """By how much each probe passes each test."""

    #: The first test's margin, in deviations. It is infinite where nobody else is enrolled.
    standing: Array
    deviation: Array
    #: The second test's margin, in the units of a score.
    floor: Array
    #: From 0 to 1: whether the candidate was photographed as the others were.
    fit: Array
    #: The score that the margins are measured from.
    score: Array

    @property
    def least(self) -> Array:
        """The probe is named where this is not negative."""
        return np.minimum(self.standing * self.deviation, self.floor)

    def threshold(self, scores: Array) -> Array:
        """What a matcher's own `scores` would have had to be.

        A margin is scaled by how much farther below 1 that score lies than the standard one.
        """
        stretch = ((1 - scores) / np.maximum(1 - self.score, 1e-9)).clip(1, 4)
        return scores - self.least * stretch


def weigh(evidence: Evidence, odds: Odds, constants: Constants = CONSTANTS) -> Margins:
    """Apply both tests."""
    standing = evidence.standing
    c = constants
    lead, deviation = _lead(standing, c.deviation, c.prior_weight)
    upturned = np.maximum(evidence.upturned - _USUAL_UPTURNED, -c.decoy_range)
    crossed = np.maximum(evidence.crossed - _USUAL_CROSSED, -c.decoy_range)

    # The floor guards against strangers who share the candidate's camera. It can be lower if the
    # others share that too, as the first test then sees its effect.
    fit = np.maximum(1 - evidence.oddness / c.odd, 0)
    unmixed = ((c.mixed - evidence.spread) / (c.mixed - c.one_camera)).clip(0, 1)
    trust = fit * unmixed * (standing.people / (standing.people + c.prior_weight)) ** 2
    # It can be lower still if the candidate's own images differ: there is then no one camera.
    hardness = ((c.easy - evidence.typical) / (c.easy - c.hard)).clip(0, 1)
    relief = c.relief * (c.plain_share + (1 - c.plain_share) * hardness)
    # Less is safe if the probe's scores for others vary, or if it is like the upturned decoy.
    relief -= deviation * odds.candidate + np.minimum(upturned, c.decoy_range)

    # A background that the others share too raises their scores, so the first test allows for it.
    scene = np.maximum(evidence.scene - c.scene - np.maximum(standing.level - _USUAL_LEVEL, 0), 0)
    floor = c.floor + c.floor_deviation * odds.candidate - trust * relief
    floor += c.scene_cost * scene * (1 - trust**2)
    floor += c.upturned * upturned + c.crossed * crossed
    above = np.minimum(evidence.score, standing.score) - floor
    return Margins(lead - c.tail * odds.anyone, deviation, above, fit, standing.score)


def cohort_weight(images: Array | int, people: Array | int) -> Array:
    """How many scores a cohort counts as. One person's images say much the same, and count less."""
    return np.maximum(np.sqrt(images * people) - 1, 0)


def _lead(standing: Standing, prior: float, weight: float) -> tuple[Array, Array]:
    """A score's lead over the others in deviations, and that deviation."""
    own = cohort_weight(standing.images, standing.people)
    variance = (weight * prior**2 + own * standing.variance) / (weight + own)
    deviation = np.sqrt(variance * (1 + 1 / np.maximum(standing.people, 1)))
    lead = np.where(standing.people, (standing.score - standing.level) / deviation, np.inf)
    return lead, deviation
