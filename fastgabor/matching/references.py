"""The images that probes are scored against."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._runtime.arrays import Array
from .cohort import Cohort
from .cohort_scores import CohortScores, EarlierScores
from .layout import Layout

#: Past this many rows a gallery is large, and a search of it trades a little accuracy for speed.
LARGE = 512
_COHORT_ROWS = 40
_LARGE_COHORT_ROWS = 24


@dataclass(frozen=True)
class References:
    """One image in each row.

    Wherever a sample of the rows is needed, it is picked by their `digests`. So neither the labels
    nor the order of enrolment changes any result.
    """

    #: The counts, flattened.
    templates: Array
    #: What the matcher's `encode` made of the templates.
    keys: Array
    #: Each row's person, numbered from 0.
    owners: Array
    #: Whether an image that one person has several times counts once, in all but `len`.
    ignores_copies: bool = False
    earlier_scores: EarlierScores = field(default_factory=dict, repr=False)
    _cohorts: dict[Layout, Cohort] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.owners)

    @property
    def large(self) -> bool:
        """Whether it gets a short list and a smaller cohort, and its probes are not turned."""
        return len(self._counted) > LARGE

    @cached_property
    def digests(self) -> Array:
        """A hash of each template, from 16 runs of its counts."""
        width = self.templates.shape[1]
        columns = (np.arange(16)[:, None] * (width // 17) + np.arange(16)).ravel()
        columns = columns[columns < width]
        factors = np.cumprod(np.full(len(columns), 0x9E3779B97F4A7C15, np.uint64))
        return np.einsum("ij,j->i", self.templates[:, columns], factors)

    @cached_property
    def _counted(self) -> Array:
        if not self.ignores_copies:
            return np.arange(len(self))
        return np.unique(self.digests + self.owners.astype(np.uint64), return_index=True)[1]

    @cached_property
    def sizes(self) -> Array:
        """Each person's number of rows."""
        return np.bincount(self.owners[self._counted])

    @cached_property
    def _by_person(self) -> tuple[Array, Array]:
        """The rows sorted by person and then by digest, and where each person's start."""
        rows = self._counted
        order = rows[np.lexsort((self.digests[rows], self.owners[rows]))]
        return order, np.cumsum(self.sizes) - self.sizes

    def rows_of(self, person: int) -> Array:
        """One person's rows."""
        order, starts = self._by_person
        return order[starts[person] : starts[person] + self.sizes[person]]

    def best_rows(self, costs: Array, count: int, people: int) -> Array:
        """The `count` rows of least cost, and more if it takes more to have that many people."""
        while count < len(self):
            rows = np.argpartition(costs, count)[:count]
            if len(set(self.owners[rows].tolist())) >= min(people, len(self.sizes)):
                return np.sort(rows)
            count *= 2
        return np.arange(len(self))

    def in_order_of_content(self) -> Array:
        """All the rows, with each person's together, in an order that only `digests` decide."""
        order, starts = self._by_person
        return np.lexsort((self.digests, self.digests[order[starts]][self.owners]))

    @cached_property
    def cohort_rows(self) -> Array:
        """A sample of the rows, in which nobody has a second before everybody has one."""
        order, starts = self._by_person
        ranks = np.arange(len(order)) - starts[self.owners[order]]
        count = _LARGE_COHORT_ROWS if self.large else _COHORT_ROWS
        return order[np.lexsort((self.digests[order], ranks))[:count]]

    def cohort(self, layout: Layout) -> Cohort:
        """The `cohort_rows`, and how the other rows score against them."""
        found = self._cohorts.get(layout)
        if found is None:
            scores = CohortScores(layout, self.templates, self.cohort_rows, self.earlier_scores)
            found = Cohort(scores, self.owners, self.cohort_rows)
            self._cohorts[layout] = found
        return found
