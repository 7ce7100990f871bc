"""What the recognisers ask of any matcher."""

from dataclasses import dataclass
from typing import Protocol

from .._runtime.arrays import Array
from .probe import Probe


@dataclass(frozen=True)
class References:
    """The images that probes are scored against, one in each row."""

    #: The counts, flattened.
    templates: Array
    #: What the matcher's `encode` made of the templates.
    keys: Array
    #: Each row's person, numbered from 0.
    owners: Array

    def __len__(self) -> int:
        return len(self.owners)


class Matcher(Protocol):
    """Scores faces, on a scale of its own. It never changes once it is made.

    Each kind also has `from_arrays`, which undoes `to_arrays`, and those that learn have `fit`.
    """

    @property
    def name(self) -> str:
        """What users call it."""

    def encode(self, templates: Array, n_jobs: int | None) -> Array:
        """A key for each template, to search by."""

    def score(
        self, probes: list[Probe], references: References, rows: Array, n_jobs: int | None
    ) -> Array:
        """Scores (probes, rows). Higher is more alike."""

    def likeliest(self, probe: Probe, references: References, n_jobs: int | None) -> Array:
        """The rows of a large gallery that may come first, found more quickly than by `score`."""

    def to_arrays(self) -> dict[str, Array]:
        """What it has learnt."""
