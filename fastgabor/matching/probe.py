"""One face that is being searched for, and tolerant intersection with it."""

from collections.abc import Callable
from functools import cached_property

from .._runtime.arrays import Array
from ..faces.alignment import FACE_SIZE
from .layout import Layout

# Shifts, in the pixels of an 88 x 80 face.
_DOWN, _ACROSS = (-4, 0, 4), (-8, -4, 0, 4, 8)
SHIFTS = len(_DOWN) * len(_ACROSS)


class Probe:
    """A prepared face, which works out its features when a matcher first asks for them."""

    def __init__(
        self, pixels: Array, extract: Callable[[Array], Array], features: Array | None = None
    ) -> None:
        self.pixels, self._extract, self._features = pixels, extract, features
        self._views: Array | None = None

    @cached_property
    def features(self) -> Array:
        """The flattened counts, or paper 2's features."""
        return self._extract(self.pixels) if self._features is None else self._features

    def views(self, layout: Layout) -> Array:
        """The counts as (sides, shifts, counts): plain and, if it can be, mirrored."""
        if self._views is None:
            down, across = (
                [round(shift * side / usual) for shift in shifts]
                for shifts, side, usual in zip(
                    (_DOWN, _ACROSS), layout.size, FACE_SIZE, strict=True
                )
            )
            counts = layout.coder.shifted_counts(self.pixels, down, across).reshape(SHIFTS, -1)
            self._views = layout.with_mirrors(counts).reshape(-1, *counts.shape)
        return self._views
