"""What the recognisers ask of any matcher."""

from typing import Protocol

from .._runtime.arrays import Array
from .probe import Probe
from .references import References


class Matcher(Protocol):
    """Scores faces, on a scale of its own. It never changes once it is made.

    Each kind also has `from_arrays`, which undoes `to_arrays`, and those that learn have `fit`.
    """

    @property
    def name(self) -> str:
        """What users call it."""

    def for_pairs(self) -> Matcher:
        """The matcher whose score for two faces depends on no other face."""

    def encode(self, templates: Array, n_jobs: int | None) -> Array:
        """A key for each template, to search by."""

    def score(
        self, probes: list[Probe], references: References, rows: Array, n_jobs: int | None
    ) -> Array:
        """Scores (probes, rows). Higher is more alike."""

    def likeliest(
        self, probes: list[Probe], references: References, n_jobs: int | None
    ) -> list[Array]:
        """For each probe, the rows of a large gallery that may come first, found quickly."""

    def to_arrays(self) -> dict[str, Array]:
        """What it has learnt."""
