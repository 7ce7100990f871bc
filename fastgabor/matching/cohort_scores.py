"""The scores between a gallery's templates and its cohort, each worked out once.

Enrolling someone changes few members of the cohort, if any. So most scores carry over from a
gallery to the larger one that follows it.
"""

import numpy as np

from .._runtime.arrays import Array
from .layout import Layout

#: For each layout, the latest cohort's rows and its table of scores. Only galleries that agree in
#: all the rows that both have may share one.
type EarlierScores = dict[Layout, tuple[Array, Array]]


class CohortScores:
    """Unshifted scores for the cohort, whose `members` are rows of the `templates`."""

    def __init__(
        self, layout: Layout, templates: Array, members: Array, earlier: EarlierScores
    ) -> None:
        self._layout = layout
        self._templates = templates
        self._sides = layout.with_mirrors(templates[members])
        # A score is NaN until it is needed.
        self._table = np.full((len(members), len(templates)), np.nan)
        if layout in earlier:
            old_members, old_table = earlier[layout]
            _, here, there = np.intersect1d(members, old_members, return_indices=True)
            count = min(len(templates), old_table.shape[1])
            self._table[here, :count] = old_table[there, :count]
        earlier[layout] = members, self._table

    def of_templates(self, templates: Array, rows: Array) -> Array:
        """(rows, members), for any templates."""
        return self._layout.unshifted(self._sides, templates, rows).T

    def of_rows(self, rows: Array) -> Array:
        """(rows, members), for some of the gallery's rows."""
        is_missing = np.isnan(self._table[:, rows])
        # New rows lack every score, and the others lack only those for new members.
        is_new = is_missing.all(axis=0)
        for chosen in is_new, ~is_new:
            lacking = np.flatnonzero(is_missing[:, chosen].any(axis=1))
            if len(lacking):
                self._fill(lacking, rows[chosen])
        return self._table.take(rows, axis=1).T

    def _fill(self, places: Array, rows: Array) -> None:
        """Score some rows for the members at some `places` in the cohort."""
        sides = self._sides
        if len(places) < len(self._table):
            width = sides.shape[1]
            sides = sides.reshape(-1, len(self._table), width)[:, places].reshape(-1, width)
        self._table[np.ix_(places, rows)] = self._layout.unshifted(sides, self._templates, rows)
