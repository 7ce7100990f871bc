"""The state of a LocalGaborRecognizer, and how it changes as people come and go."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from ..learning.block_fld import REGULARIZATION
from ..matching.bfld import BfldMatcher
from ..matching.choice import choose
from ..matching.intersection import IntersectionMatcher
from ..matching.protocol import Matcher
from .calibration import Calibration
from .labels import Label
from .state import State

# More images than this improve a projection little, and each takes 0.3 MB while it is learnt.
_MOST_TO_LEARN_FROM = 20_000


@dataclass(frozen=True, kw_only=True)
class Enrolment(State):
    """A `State` that can take in and lose people. Each change gives a new one."""

    #: The `matcher` parameter.
    wanted: str
    #: For whenever a projection is learnt.
    regularization: float = REGULARIZATION
    intersection: IntersectionMatcher
    #: The latest projection, even while intersection is in use.
    projection: BfldMatcher | None = None
    #: How many people it learnt from, and which of them are still enrolled.
    taught: int = 0
    teachers: frozenset[Label] = frozenset()
    #: The matcher that was in use before a removal took its projection away. Learning again
    #: waits until the model is next used, so that removing many people learns only once.
    interrupted: str | None = None

    def required_projection(self) -> BfldMatcher:
        """The projection, or an error that says how to get one."""
        if self.projection is None:
            raise InputError(
                "embeddings need BFLD, which this model has not learnt:"
                " train it on 10 or more people with 2 images each"
            )
        return self.projection

    def added(self, labels: Array, templates: Array, standard: Array, n_jobs: int | None) -> Self:
        """With more faces, and the same matcher."""
        keys = self.matcher.encode(templates, n_jobs)
        return replace(self, gallery=self.gallery.added(labels, templates, keys, standard))

    def without(self, gone: Array) -> Self:
        """Without the rows where `gone` is true, and with the same projection."""
        gallery = self.gallery.selected(~gone)
        return replace(self, gallery=gallery, teachers=self.teachers & {*gallery.classes.tolist()})

    def untaught(self, n_jobs: int | None) -> Self:
        """Without the projection, or anything that was made with it."""
        state = self._using(self.intersection, n_jobs)
        name = self.interrupted or self.matcher.name
        return replace(state, projection=None, taught=0, teachers=frozenset(), interrupted=name)

    def with_best_matcher(self, pinned: str | None, n_jobs: int | None) -> Self:
        """With the matcher that suits the gallery or, if it can be, the `pinned` one."""
        newcomers = len(self.gallery.classes) - len(self.teachers)
        step = choose(self.wanted, self.gallery.distinct_sizes, self.taught, newcomers, pinned)
        state = self._taught_anew(n_jobs) if step == "learn" else self
        matcher = self.intersection if step == "intersection" else state.required_projection()
        if self.standard is None and matcher.name != (self.interrupted or self.matcher.name):
            # Without standard templates, a calibration is on the matcher's own scale.
            state = replace(state, searches=Calibration(), pairs=Calibration())
        return replace(state._using(matcher, n_jobs), interrupted=None)

    def _taught_anew(self, n_jobs: int | None) -> Self:
        references = self.gallery.references
        rows = references.in_order_of_content()[:_MOST_TO_LEARN_FROM]
        # People are numbered as they come, so that their labels change nothing.
        owners = np.cumsum(np.diff(references.owners[rows], prepend=-1) != 0) - 1
        projection = BfldMatcher.fit(
            self.intersection.layout,
            references.templates,
            rows,
            owners,
            self.regularization,
            n_jobs,
        )
        teachers = frozenset(self.gallery.labels[rows].tolist())
        return replace(self, projection=projection, taught=len(teachers), teachers=teachers)

    def _using(self, matcher: Matcher, n_jobs: int | None) -> Self:
        if matcher == self.matcher:
            return self
        keys = matcher.encode(self.gallery.templates, n_jobs)
        return replace(self, matcher=matcher, gallery=self.gallery.with_keys(keys))
