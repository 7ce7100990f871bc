"""The state of a LocalGaborRecognizer: who is enrolled, and which matcher suits them."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from ..features.coder import PatternCoder
from ..features.local_patterns import LocalGaborPatterns
from ..images.geometry import FACE_SIZE
from ..images.preparation import Preparation
from ..patterns.histograms import count_dtype
from . import strangers
from .faces import Described
from .fisher import FisherMatcher
from .gallery import Gallery, best_per_person
from .layout import Layout
from .results import Label
from .tolerant import IntersectionMatcher

MATCHERS = ("auto", "bfld", "intersection")

_LEAST_PEOPLE, _LEAST_IMAGES_EACH = 10, 2
# More images than this add little to a projection, and 0.3 MB each while it is learnt.
_MOST_TO_LEARN_FROM = 20_000


def supports_bfld(labels: Array) -> bool:
    """Whether "auto" would learn BFLD from images with these labels."""
    people = len(np.unique(labels))
    return people >= _LEAST_PEOPLE and len(labels) >= _LEAST_IMAGES_EACH * people


def _carries_over(learnt: int, unseen: int) -> bool:
    """Whether a projection learnt on some people serves this many others as well as intersection.

    From a few dozen people it does only for a fifth as many. From hundreds it serves thousands,
    as in the paper.
    """
    return unseen <= learnt * max(0.2, (learnt / 100) ** 2)


@dataclass(frozen=True)
class Enrolment:
    """Changes give a new state, so that searches in other threads need no lock."""

    preparation: Preparation
    layout: Layout
    #: The `matcher` parameter.
    choice: str
    gallery: Gallery
    matcher: FisherMatcher | IntersectionMatcher
    #: The latest projection, even while intersection is in use.
    projection: FisherMatcher | None = None
    #: How many people it learnt from, and which of them are still enrolled.
    learnt: int = 0
    seen: frozenset[Label] = frozenset()
    #: Empty until `calibration` is first needed, as the trials take longer than learning does.
    trials: list[strangers.Calibration | None] = field(default_factory=list)

    @classmethod
    def blank(cls, preparation: Preparation, layout: Layout, choice: str) -> Self:
        """Nobody enrolled and nothing learnt."""
        matcher = IntersectionMatcher(layout)
        dtype = count_dtype(layout.size, layout.coder.grid)
        templates = np.empty((0, math.prod(layout.coder.shape)), dtype)
        gallery = Gallery(np.empty(0, str), templates, matcher.keys(templates, 1))
        return cls(preparation, layout, choice, gallery, matcher)

    @property
    def classes(self) -> Array:
        return self.gallery.classes

    @property
    def recipe(self) -> PatternCoder:
        return self.layout.coder

    def required_projection(self) -> FisherMatcher:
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
        self.calibration(n_jobs)  # While the gallery is still the training set.
        preparation = self.preparation
        if not len(self.gallery) and self.projection is None:
            preparation = replace(preparation, aligned_only=aligned)
        elif aligned and not preparation.aligned_only:
            raise InputError(
                "the model's faces were not aligned by their eyes, so aligned ones would not match"
                " them: enrol crops like its own, or start a new model"
            )
        gallery = self.gallery.added(labels, counts, self.matcher.keys(counts, n_jobs))
        return replace(self, preparation=preparation, gallery=gallery)._with_best_matcher(n_jobs)

    def without(self, gone: Array, n_jobs: int | None) -> Self:
        """Without the rows of a mask."""
        self.calibration(n_jobs)
        gallery = self.gallery.selected(~gone)
        return replace(self, gallery=gallery, seen=self.seen.intersection(gallery.classes.tolist()))

    def _with_best_matcher(self, n_jobs: int | None) -> Self:
        people = len(self.classes)
        if self.projection and (
            self.choice == "bfld" or _carries_over(self.learnt, people - len(self.seen))
        ):
            return self._using(self.projection, n_jobs)
        if not (self.choice == "bfld" or (self.choice == "auto" and self._worth_learning())):
            return self._using(IntersectionMatcher(self.layout), n_jobs)
        rows = np.argsort(self.gallery.owners, kind="stable")[:_MOST_TO_LEARN_FROM]
        training = self.gallery if len(rows) == len(self.gallery) else self.gallery.selected(rows)
        projection = FisherMatcher.learn(self.layout, training.templates, training.owners, n_jobs)
        seen = frozenset(training.classes.tolist())
        return replace(self, projection=projection, learnt=len(seen), seen=seen, trials=[])._using(
            projection, n_jobs
        )

    def _worth_learning(self) -> bool:
        gallery = self.gallery
        # Relearning serves the newcomers only if most have more than one image to learn from.
        if self.projection and (len(self.classes) < self.learnt or np.median(gallery.sizes) < 2):
            return False
        return supports_bfld(gallery.labels) and supports_bfld(gallery.distinct_labels())

    def _using(self, matcher: FisherMatcher | IntersectionMatcher, n_jobs: int | None) -> Self:
        if matcher is self.matcher or matcher.name == self.matcher.name == "intersection":
            return self
        labels, templates = self.gallery.labels, self.gallery.templates
        return replace(
            self,
            matcher=matcher,
            gallery=Gallery(labels, templates, matcher.keys(templates, n_jobs)),
        )

    def calibration(self, n_jobs: int | None) -> strangers.Calibration | None:
        """How strangers score under the projection."""
        if self.projection is None:
            return None
        if not self.trials:
            sample = self.gallery.selected(strangers.trial_rows(self.gallery.owners))

            def trial(learnt: Array, held: Array) -> tuple[Array, Array]:
                matcher = FisherMatcher.learn(
                    self.layout, sample.templates[learnt], sample.owners[learnt], n_jobs
                )
                scores = matcher.compare_counts(
                    sample.templates[held], matcher.keys(sample.templates, n_jobs), n_jobs
                )
                return scores[:, learnt], scores[:, held]

            self.trials.append(strangers.calibrate(sample.owners, trial))
        return self.trials[0]

    def _calibrated(self, n_jobs: int | None) -> strangers.Calibration:
        calibration = self.calibration(n_jobs)
        if calibration is None:
            raise strangers.no_threshold(f"BFLD learnt from {self.learnt} people")
        return calibration

    @cached_property
    def _cohort(self) -> Array:
        return strangers.cohort_of(len(self.classes))

    @cached_property
    def cohort_rows(self) -> Array:
        """The rows that every search scores, to judge its best score by."""
        return np.flatnonzero(np.isin(self.gallery.owners, self._cohort))

    @cached_property
    def _exposures(self) -> tuple[float, float]:
        seen = np.array([label in self.seen for label in self.classes.tolist()])
        return strangers.exposure(self.gallery.sizes[seen]), strangers.exposure(
            self.gallery.sizes[~seen]
        )

    @cached_property
    def _constants_hold(self) -> bool:
        """Whether the settings are those that the fixed thresholds were measured with."""
        coder = replace(self.layout.coder, method="auto", norm="sqrt", n_jobs=None)
        usual = Layout(LocalGaborPatterns()._checked(), FACE_SIZE, (4, 4), "score", 0.5, True)
        return (
            self.preparation.illumination == "gamma"
            and replace(self.layout, coder=coder, fusion="score") == usual
        )

    def _fixed_threshold(self, rate: float, people: int) -> float:
        if not self._constants_hold:
            raise strangers.no_threshold(
                f"these settings with under {strangers.LEAST_COHORT} people"
            )
        return strangers.fixed_threshold(rate, people)

    def search_thresholds(self, scores: Array, rate: float, n_jobs: int | None) -> Array | float:
        """What the best of each probe's `scores` (probes, people) must reach."""
        people = len(self.classes)
        if self.matcher.name == "bfld":
            return self._calibrated(n_jobs).search_threshold(rate, *self._exposures)
        if people < strangers.LEAST_COHORT:
            return self._fixed_threshold(rate, max(3, people))
        others = (row[self._cohort[self._cohort != row.argmax()]] for row in scores)
        needed = [strangers.cohort_threshold(cohort, rate, people) for cohort in others]
        return np.maximum(needed, strangers.SEARCH_FLOOR * self._constants_hold)

    @cached_property
    def _familiar(self) -> tuple[Array, float]:
        """The mean of the faces behind the pair threshold, and their usual distance from it."""
        if isinstance(self.matcher, FisherMatcher):
            return self.matcher.mean, self.matcher.reach
        features = self.layout.coder.normalize(self.gallery.templates[self.cohort_rows[:256]])
        mean = features.mean(axis=0)
        return mean, strangers.usual_distance(features, mean)

    def is_one_person(self, pair: Described, score: float, rate: float, n_jobs: int | None) -> bool:
        """Whether two faces with this score pass, at a false-match rate."""
        if self.matcher.name != "bfld" and len(self.classes) < strangers.LEAST_COHORT:
            return score >= self._fixed_threshold(rate, 1)
        assert pair.features is not None
        mean, reach = self._familiar
        if np.linalg.norm(self.layout.coder.normalize(pair.features) - mean, axis=1).min() > reach:
            # Two faces from another camera or framing share that, which a model that has never met
            # it takes for likeness. The fixed threshold needs nothing from the model.
            if not self._constants_hold:
                return score >= strangers.CEILING
            if pair_score(IntersectionMatcher(self.layout), pair, n_jobs) < self._fixed_threshold(
                rate, 1
            ):
                return False
        if self.matcher.name == "bfld":
            return score >= self._calibrated(n_jobs).pair_threshold(rate)
        cohort = self.gallery.selected(self.cohort_rows)
        scores = best_per_person(self.matcher.compare(pair, cohort, n_jobs), cohort.owners)
        # Each face's best match may be its own person.
        needed = max(strangers.cohort_threshold(np.sort(row)[:-1], rate, 1) for row in scores)
        return score >= max(needed, strangers.PAIR_FLOOR * self._constants_hold)


def as_gallery(
    matcher: FisherMatcher | IntersectionMatcher, faces: Described, n_jobs: int | None
) -> Gallery:
    """Faces to compare with, each its own person."""
    assert faces.features is not None
    return Gallery(np.arange(len(faces)), faces.features, matcher.keys(faces.features, n_jobs))


def pair_score(
    matcher: FisherMatcher | IntersectionMatcher, pair: Described, n_jobs: int | None
) -> float:
    """The mean of both directions."""
    scores = matcher.compare(pair, as_gallery(matcher, pair, n_jobs), n_jobs)
    return float(scores[0, 1] + scores[1, 0]) / 2
