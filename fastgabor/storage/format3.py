"""Carries a calibration of format 2 or 3 over to the decision rule of format 4.

A calibration says where strangers' margins lay under the rule of its day. The constants here are
those of the two formats, and do not follow later changes to the rule.
"""

import math
from typing import NamedTuple


class _Rule(NamedTuple):
    """The first test's constants, as in recognition/decision.py."""

    deviation: float
    prior_weight: float
    tail: float


_EARLIER = _Rule(0.0079, 3.9, 1.37)
_LATER = _Rule(0.007141, 2.358, 1.416)
# The earlier rule's deviation grew by this share for each unit by which the level of a gallery's
# scores passed _HIGHEST_LEVEL.
_GROWTH = 5.4
_HIGHEST_LEVEL = 0.68
# A probe's scores lie about this far above the level of the templates, as it is also tried shifted.
_SHIFT_GAIN = 0.005
# The highest margins are those of strangers whose scores for other people vary about this little.
_LOW_DEVIATION = 0.005

#: How much higher strangers' margins over the floor lie, as a score.
FLOOR_RISE = 0.006


def moved_standing(
    location: float, scale: float, odds: float, level: float, weight: float
) -> tuple[float, float]:
    """The `location` and `scale` of the first test's tail, under the later rule.

    `odds` is `Odds.anyone` at the reference rate, `level` is the cohort's, and `weight` is how many
    scores the cohort counts as.
    """
    raised = max(level + _SHIFT_GAIN - _HIGHEST_LEVEL, 0)
    earlier = _EARLIER._replace(deviation=_EARLIER.deviation * (1 + _GROWTH * raised))
    # A margin is a lead in deviations, less the lead that the odds ask for.
    stretch = _deviation(earlier, weight) / _deviation(_LATER, weight)
    lead = location + _EARLIER.tail * odds
    return stretch * lead - _LATER.tail * odds, stretch * scale


def _deviation(rule: _Rule, weight: float) -> float:
    squares = rule.prior_weight * rule.deviation**2 + weight * _LOW_DEVIATION**2
    return math.sqrt(squares / (rule.prior_weight + weight))
