"""Moves each test of the decision rule to where the user's own strangers put it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.checks import check_number
from .decision import Margins

#: Fewer images of strangers, or fewer different people, say too little about the rarest hundredth.
LEAST_STRANGERS = 20
LEAST_PEOPLE = 10
#: Margins are compared at this false-match rate. Since they allow for the gallery's size, a
#: calibration holds as people come and go.
REFERENCE_RATE = 0.01
# A tail is fitted to this share of the strangers, those with the highest margins, or to this many.
_TAIL_SHARE = 0.2
_LEAST_IN_TAIL = 8
# The next stranger may be more alike than any that was seen. So a tail from n people is made
# longer by this much over the root of n.
_ALLOWANCE = 2.0
# Look-alikes lie this many times farther out than the bulk of the pairs suggests.
_PAIR_TAIL = 1.5
# A stranger must pass both tests to be named. So where the first is calibrated and can be applied,
# the floor is only a backstop, and is set for this many times the false-match rate.
_BACKSTOP = 20


class Tail(NamedTuple):
    """A share r of strangers has a margin above `location` - `scale` ln r."""

    location: float
    scale: float

    @classmethod
    def of(cls, margins: Array, people: int) -> Tail | None:
        """An exponential law for the highest margins of so many `people`.

        It is None if the test could not be applied.
        """
        ranked = np.sort(margins[np.isfinite(margins)])
        if len(ranked) < LEAST_STRANGERS:
            return None
        count = max(_LEAST_IN_TAIL, round(_TAIL_SHARE * len(ranked)))
        start = ranked[-count - 1]
        scale = float(np.mean(ranked[-count:] - start)) * (1 + _ALLOWANCE / people**0.5)
        return cls(float(start + scale * np.log((count + 1) / (len(ranked) + 1))), scale)

    @classmethod
    def of_pairs(cls, margins: Array) -> Tail | None:
        """From the bulk of the margins, since the highest may be two images of one stranger."""
        margins = margins[np.isfinite(margins)]
        if len(margins) < LEAST_STRANGERS:
            return None
        middle, high = np.quantile(margins, [0.5, 0.8])
        # A normal law's 80% quantile lies 0.842 deviations above its middle.
        deviation = _PAIR_TAIL * (high - middle) / 0.842
        # This line follows the normal law's quantiles, between rates of 1 in 10 and 1 in 10,000.
        return cls(float(middle + 0.6 * deviation), float(0.36 * deviation))

    def at(self, rate: Array | float) -> Array:
        """The margin that this share of strangers exceeds."""
        return self.location - self.scale * np.log(rate)


class Calibration(NamedTuple):
    """Strangers' margins in each test, for searches or for pairs. None leaves a test as it is."""

    standing: Tail | None = None
    floor: Tail | None = None

    @classmethod
    def from_json(cls, stored: Any) -> Calibration:
        """From the nested lists that a model file holds."""

        def tail(pair: Any) -> Tail | None:
            if pair is None:
                return None
            location, scale = pair
            return Tail(
                check_number("location", location, -1e15, 1e15),
                check_number("scale", scale, 0, 1e15),
            )

        return cls(*map(tail, stored))

    def margins(self, weigh: Callable[[float], Margins], rate: float) -> Margins:
        """The margins at a false-match rate, where `weigh` gives the uncalibrated ones."""
        margins = weigh(rate)
        if not any(self):
            return margins
        reference = weigh(REFERENCE_RATE)
        moved = {}
        backed = np.isfinite(margins.standing) & (self.standing is not None)
        rates: dict[str, Any] = {
            "standing": rate,
            "floor": np.where(backed, min(_BACKSTOP * rate, 0.5), rate),
        }
        for test, tail in self._asdict().items():
            if tail is not None:
                before = getattr(margins, test)
                after = getattr(reference, test) - tail.at(rates[test])
                # The strangers cannot vouch for a person who was photographed unlike the rest.
                eased = np.subtract(after, before, out=np.zeros(len(after)), where=after > before)
                doubt = np.maximum(1 - 2 * margins.fit, 0)
                moved[test] = after - eased * doubt
        return replace(margins, **moved)
