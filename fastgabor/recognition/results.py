"""What recognisers answer."""

from typing import NamedTuple

from .labels import Label


class Match(NamedTuple):
    """Who a face is."""

    #: None for a stranger.
    label: Label | None
    #: The best score, even if it was refused; 0 with nobody enrolled.
    score: float
    #: The likeliest people as (label, score), best first.
    candidates: list[tuple[Label, float]]


class Verdict(NamedTuple):
    """Whether two faces are one person. Its truth value is `same`."""

    same: bool
    score: float

    def __bool__(self) -> bool:
        return self.same
