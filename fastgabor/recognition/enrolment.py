"""The state of a LocalGaborRecognizer, and how it changes as people come and go."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from ..matching.bfld import BfldMatcher
from ..matching.choice import choose
from ..matching.combined import CombinedMatcher, share_for
from ..matching.intersection import IntersectionMatcher
from ..matching.probe import Probe, TemplateProbe
from ..matching.protocol import Matcher
from .labels import Label
from .state import State

# More images than this improve a projection little, and each takes 0.3 MB while it is learnt.
_MOST_TO_LEARN_FROM = 20_000
_SAMPLED_IMAGES = 8


@dataclass(frozen=True, kw_only=True)
class Enrolment(State):
    """A `State` that can take in and lose people. Each change gives a new one."""

    #: The `matcher` parameter.
    wanted: str
    #: For whenever a projection is learnt.
    regularization: float
    intersection: IntersectionMatcher
    #: The latest projection, even while intersection is in use.
    projection: BfldMatcher | None = None
    #: Its share in a `CombinedMatcher`, or None if it matches alone.
    share: float | None = None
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

    @cached_property
    def usual_score(self) -> float:
        """The median score between two people of a sample, or -inf if there are not two."""
        if len(self.gallery.classes) < 2:
            return -np.inf
        references = self.gallery.references
        rows = references.cohort_rows[:_SAMPLED_IMAGES]
        layout = self.intersection.layout
        probes: list[Probe] = [TemplateProbe(layout, references.templates[row]) for row in rows]
        scores = self.matcher.for_pairs().score(probes, references, rows, 1)
        owners = references.owners[rows]
        return float(np.median(scores[owners[:, None] != owners]))

    @property
    def has_embeddings(self) -> bool:
        """Whether the gallery's keys are embeddings, and not sketches."""
        return self.matcher.name != "intersection" and self.share != 0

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
        return replace(
            state, projection=None, share=None, taught=0, teachers=frozenset(), interrupted=name
        )

    def with_best_matcher(self, pinned: str | None, n_jobs: int | None) -> Self:
        """With the matcher that suits the gallery or, if it can be, the `pinned` one."""
        newcomers = len(self.gallery.classes) - len(self.teachers)
        sizes = self.gallery.standard_references.sizes
        step = choose(self.wanted, sizes, self.taught, newcomers, pinned)
        state = self
        if step == "learn":
            state = replace(self._taught_anew(n_jobs), share=self._share(pinned))
        matcher = self.intersection if step == "intersection" else state.learnt_matcher()
        return replace(state._using(matcher, n_jobs), interrupted=None)

    def _share(self, pinned: str | None) -> float | None:
        """The `share` for a projection that is learnt now."""
        combines = self.wanted == "auto" and self.intersection.layout.tolerant and pinned != "bfld"
        if not combines or self.standard is None:
            return None
        return share_for(self.standard, self.gallery.standard_references)

    def learnt_matcher(self) -> Matcher:
        """The matcher that uses the projection."""
        if self.share is None:
            return self.required_projection()
        return CombinedMatcher(self.intersection, self.required_projection(), self.share)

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
