"""Everything that a fitted recogniser holds."""

from dataclasses import dataclass, field, replace
from typing import Protocol, Self

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from ..faces.described import Described
from ..faces.preparation import Preparation
from ..matching.bfld import BfldMatcher
from ..matching.choice import choose
from ..matching.intersection import IntersectionMatcher
from ..matching.layout import Layout
from ..matching.probe import Probe
from ..matching.protocol import Matcher
from .gallery import Gallery
from .labels import Label
from .strangers import Calibration, usual_distance

# More images than this add little to a projection, and 0.3 MB each while it is learnt.
_MOST_TO_LEARN_FROM = 20_000


class Descriptor(Protocol):
    """Validated settings, which turn a prepared face into a row of features."""

    def row(self, pixels: Array) -> Array: ...


@dataclass(frozen=True, kw_only=True)
class State:
    """It is replaced whole and never changed, so that searches in other threads need no lock."""

    preparation: Preparation
    descriptor: Descriptor
    gallery: Gallery
    matcher: Matcher
    #: How far from the mean the features of a face usually lie.
    usual_distance: float = 0.0
    #: The calibration once it is known, as the trials take longer than learning does.
    trials: list[Calibration | None] = field(default_factory=list)

    def probes(self, faces: Described) -> list[Probe]:
        """Faces as the matcher takes them."""
        features = [None] * len(faces) if faces.features is None else faces.features
        return [
            Probe(p, self.descriptor.row, f) for p, f in zip(faces.pixels, features, strict=True)
        ]


@dataclass(frozen=True, kw_only=True)
class Enrolment(State):
    """The state of a LocalGaborRecognizer, whose people come and go."""

    layout: Layout
    #: The `matcher` parameter.
    wanted: str
    #: The latest projection, even while intersection is in use.
    projection: BfldMatcher | None = None
    #: How many people it learnt from, and which of them are still enrolled.
    taught: int = 0
    teachers: frozenset[Label] = frozenset()

    def required_projection(self) -> BfldMatcher:
        """The projection, or an error that says how to get one."""
        if self.projection is None:
            raise InputError(
                "embeddings need BFLD, which this model has not learnt:"
                " train it on 10 or more people with 2 images each"
            )
        return self.projection

    def added(self, labels: Array, counts: Array, aligned: bool, n_jobs: int | None) -> Self:
        """With more faces. The first ones decide whether all must be aligned."""
        if not len(labels):
            return self
        preparation = self.preparation
        if not len(self.gallery) and self.projection is None:
            preparation = replace(preparation, aligned_only=aligned)
        elif aligned and not preparation.aligned_only:
            raise InputError(
                "the model's faces were not aligned by their eyes, so aligned ones would not match"
                " them: enrol crops like its own, or start a new model"
            )
        gallery = self.gallery.added(labels, counts, self.matcher.encode(counts, n_jobs))
        return replace(self, preparation=preparation, gallery=gallery)._with_best_matcher(n_jobs)

    def without(self, gone: Array) -> Self:
        """Without the rows of a mask."""
        gallery = self.gallery.selected(~gone)
        return replace(self, gallery=gallery, teachers=self.teachers & {*gallery.classes.tolist()})

    def _with_best_matcher(self, n_jobs: int | None) -> Self:
        gallery = self.gallery
        newcomers = len(gallery.classes) - len(self.teachers)
        step = choose(self.wanted, gallery.distinct_sizes, self.taught, newcomers)
        if step == "intersection":
            return self._using(IntersectionMatcher(self.layout), n_jobs)
        state = self._taught_anew(n_jobs) if step == "learn" else self
        return state._using(state.required_projection(), n_jobs)

    def _taught_anew(self, n_jobs: int | None) -> Self:
        rows = self.gallery.owners.argsort(kind="stable")[:_MOST_TO_LEARN_FROM]
        training = self.gallery if len(rows) == len(self.gallery) else self.gallery.selected(rows)
        projection = BfldMatcher.fit(self.layout, training.templates, training.owners, n_jobs)
        teachers = frozenset(training.classes.tolist())
        usual = usual_distance(training.templates, self.layout.coder.normalize, projection.mean)
        return replace(
            self,
            projection=projection,
            taught=len(teachers),
            teachers=teachers,
            trials=[],
            usual_distance=usual,
        )

    def _using(self, matcher: Matcher, n_jobs: int | None) -> Self:
        if matcher == self.matcher:
            return self
        labels, templates = self.gallery.labels, self.gallery.templates
        gallery = Gallery(labels, templates, matcher.encode(templates, n_jobs))
        return replace(self, matcher=matcher, gallery=gallery)
