"""One face that is being searched for, and its tolerant intersection with templates."""

import math
from collections.abc import Callable
from copy import copy
from functools import cached_property

import numpy as np

from .._runtime.arrays import Array
from ..faces.alignment import FACE_SIZE
from .layout import Layout

# Shifts, in the pixels of an 88 x 80 face.
_DOWN = (-4, 0, 4)
_ACROSS = (-8, -4, 0, 4, 8)
SHIFTS = len(_DOWN) * len(_ACROSS)
#: The angles at which a probe is also tried, in degrees.
TURNS = (-10, 10)
#: Turning triples the cost, so a probe that already scores this upright is not turned.
GOOD_SCORE = 0.75


class Probe:
    """A prepared face. It works out what matchers and the decision ask of it, each thing once.

    It serves one search, and so one layout.
    """

    def __init__(
        self,
        pixels: Array,
        extract: Callable[[Array, int], Array],
        features: Array | None = None,
        turnable: bool = False,
    ) -> None:
        self.pixels = pixels
        self._extract = extract
        self._features = features
        self._turnable = turnable
        #: Where a matcher keeps its encoding of the face.
        self.encoded: Array | None = None
        self._views: dict[int, Array] = {}
        self._scores: dict[int, Array] = {}

    def remember(self, scores: Array) -> None:
        """Take its `scores` (angles, rows) as known: upright, and then at any of the TURNS."""
        self._scores = dict(zip((0, *TURNS), scores, strict=False))

    def afresh(self) -> Probe:
        """The same face and its views, to be scored against other templates."""
        other = copy(self)
        other._scores = {}
        return other

    @cached_property
    def features(self) -> Array:
        """The flattened counts, or paper 2's features."""
        if self._features is not None:
            return self._features
        if 0 in self._views:
            return self._views[0][0, SHIFTS // 2]
        return self._extract(self.pixels[None], 1)[0]

    def views(self, layout: Layout, angle: int = 0) -> Array:
        """The counts as (sides, shifts, counts): plain and, if it can be, mirrored."""
        if angle not in self._views:
            height, width = layout.size
            down = [round(shift * height / FACE_SIZE[0]) for shift in _DOWN]
            across = [round(shift * width / FACE_SIZE[1]) for shift in _ACROSS]
            pixels = _turned(self.pixels, angle) if angle else self.pixels
            counts = layout.coder.shifted_counts(pixels, down, across).reshape(SHIFTS, -1)
            self._views[angle] = layout.with_mirrors(counts).reshape(-1, *counts.shape)
        return self._views[angle]

    def blocks(
        self, layout: Layout, templates: Array, rows: Array, angle: int, n_jobs: int | None
    ) -> Array:
        """Each block's intersection at its best shift, as (blocks, sides, rows)."""
        return layout.best_shifts(self.views(layout, angle), templates, rows, n_jobs)

    def scores(
        self, layout: Layout, templates: Array, rows: Array, angle: int, n_jobs: int | None
    ) -> Array:
        """Tolerant intersections. They are remembered, so `templates` must always be the same."""
        if angle not in self._scores:
            self._scores[angle] = np.full(len(templates), np.nan)
        known = self._scores[angle]
        missing = rows[np.isnan(known[rows])]
        for at in range(0, len(missing), 1024):
            some = missing[at : at + 1024]
            known[some] = layout.over_blocks(self.blocks(layout, templates, some, angle, n_jobs))
        return known[rows]

    def turned_scores(
        self, layout: Layout, templates: Array, rows: Array, n_jobs: int | None
    ) -> Array:
        """The same at the best of three angles, if the face is turnable and matches none well."""
        best = self.scores(layout, templates, rows, 0, n_jobs)
        if self._turnable and best.max() < GOOD_SCORE:
            for angle in TURNS:
                best = np.maximum(best, self.scores(layout, templates, rows, angle, n_jobs))
        return best


class TemplateProbe(Probe):
    """An enrolled image as a probe. It has no pixels, so it is neither shifted nor turned."""

    def __init__(self, layout: Layout, template: Array) -> None:
        super().__init__(template, lambda same, _: same)
        self._sides = layout.with_mirrors(template[None])[:, None]

    def views(self, layout: Layout, angle: int = 0) -> Array:
        return self._sides


def _turned(pixels: Array, degrees: float) -> Array:
    from scipy.ndimage import affine_transform  # Slow to import, and many runs never turn.

    cos = math.cos(math.radians(degrees))
    sin = math.sin(math.radians(degrees))
    matrix = np.array([[cos, sin], [-sin, cos]])
    centre = (np.array(pixels.shape) - 1) / 2
    return affine_transform(pixels, matrix, centre - matrix @ centre, order=1, mode="nearest")
