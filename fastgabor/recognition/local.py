"""LocalGaborRecognizer: paper 1, and the default recogniser."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from .._runtime.arrays import Array, aligned
from .._runtime.checks import check_choice, check_number, check_pair
from .._runtime.errors import InputError
from .._runtime.threads import ForkSafeLock
from ..features.coder import FUSIONS
from ..features.local_patterns import LocalGaborPatterns
from ..filtering.bank import GaborBank
from ..images.collection import Images, Item, map_images
from ..images.geometry import FACE_SIZE
from .base import Recognizer
from .enrolment import MATCHERS, Enrolment, as_gallery, pair_score
from .faces import Described, all_alike, as_collection, as_labels
from .gallery import best_per_person, check_gallery_size
from .layout import Layout
from .results import Label, Verdict

_changing = ForkSafeLock()


class LocalGaborRecognizer(Recognizer):
    """Recognise faces by their local Gabor patterns, from as little as one photograph each.

    Parameters
    ----------
    descriptor : LocalGaborPatterns, optional
        Which patterns to use, alone or fused. The default is magnitude and LGXP.
    size : (height, width)
        Images are stretched to this, or aligned to it where their eyes are known.
    illumination : "gamma", "tan-triggs" or None
    matcher : "auto", "bfld" or "intersection"
        "auto" learns BFLD from 10 people with 2 images each on average, and relearns or falls
        back to intersection as the gallery changes. "bfld" keeps its projection until `fit`.
    blocks : (rows, cols)
        How the descriptor's cells are grouped.
    fusion : "score" or "feature"
        Whether each pattern has projections of its own, or they share them.
    weight : float
        The first pattern's share, in score fusion of two.
    tolerant : bool
        Also try each probe mirrored and, for intersection, shifted.
    threshold : "auto" or float
        The score that `identify` and `verify` require.
    false_match_rate : float
        What the automatic threshold aims at: per search for `identify`, per pair for `verify`.
    detector : None, "opencv" or a callable
        Finds the eyes in raw photographs; see `find_faces`.
    n_jobs : int, optional
        Threads; by default every usable core.

    Attributes
    ----------
    classes_ : array (people,)
    counts_ : array (people,)
        How many images each has enrolled.
    matcher_ : "bfld" or "intersection"
    aligned_ : bool
    """

    _state: Enrolment
    _nested = "descriptor", LocalGaborPatterns

    def __init__(
        self,
        descriptor: LocalGaborPatterns | None = None,
        *,
        size: tuple[int, int] = FACE_SIZE,
        illumination: str | None = "gamma",
        matcher: str = "auto",
        blocks: tuple[int, int] = (4, 4),
        fusion: str = "score",
        weight: float = 0.5,
        tolerant: bool = True,
        threshold: str | float = "auto",
        false_match_rate: float = 0.01,
        detector: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.descriptor = descriptor
        self.size = size
        self.illumination = illumination
        self.matcher = matcher
        self.blocks = blocks
        self.fusion = fusion
        self.weight = weight
        self.tolerant = tolerant
        self.threshold = threshold
        self.false_match_rate = false_match_rate
        self.detector = detector
        self.n_jobs = n_jobs

    @classmethod
    def from_paper(cls, patterns: Any = ("lgbp_mag", "lgxp"), **changes: Any) -> Self:
        """The paper's own settings: window 32, the analytic DC term, 8 neighbours and plain counts,
        with no illumination step, shifts or mirror."""
        bank = GaborBank(window=32, dc="analytic")
        descriptor = LocalGaborPatterns(patterns, bank=bank, neighbors=8, norm=None)
        return cls(**{"descriptor": descriptor, "illumination": None, "tolerant": False, **changes})

    @property
    def matcher_(self) -> str:
        """The matcher in use."""
        return self._fitted().matcher.name

    @property
    def counts_(self) -> Array:
        """How many images each of `classes_` has enrolled."""
        return self._fitted().gallery.sizes

    def _recipe(self) -> Any:
        descriptor = LocalGaborPatterns() if self.descriptor is None else self.descriptor
        if not isinstance(descriptor, LocalGaborPatterns):
            raise InputError(f"descriptor must be a LocalGaborPatterns, not {descriptor!r}")
        return replace(descriptor._checked(), n_jobs=1)

    def _blank(self) -> Enrolment:
        """A state with these settings and nobody in it."""
        coder, preparation = self._recipe(), self._preparation()
        assert preparation.size is not None
        if coder.grid[0] > preparation.size[0] or coder.grid[1] > preparation.size[1]:
            raise InputError(f"the grid {coder.grid} is finer than the size {preparation.size}")
        weight = check_number("weight", self.weight, 0, 1)
        if weight != 0.5 and len(coder.patterns) > 2:
            raise InputError("weight is for two patterns; more are always weighed alike")
        blocks, fusion = (
            check_pair("blocks", self.blocks),
            check_choice("fusion", self.fusion, FUSIONS),
        )
        layout = Layout(coder, preparation.size, blocks, fusion, weight, bool(self.tolerant))
        return Enrolment.blank(preparation, layout, check_choice("matcher", self.matcher, MATCHERS))

    def _current(self) -> Enrolment:
        """The fitted state or, for what needs no fit, a blank one."""
        return getattr(self, "_state", None) or self._blank()

    def _extract(self, recipe: Any, pixels: Array) -> Array:
        return map_images(
            lambda image: recipe.counts(image).ravel(), pixels, self.n_jobs, FACE_SIZE
        )

    def _templates(
        self, state: Enrolment, images: Images, labels: Any
    ) -> tuple[Array, Array, bool]:
        """The labels and counts of faces to enrol, and whether they were aligned."""
        items = as_collection(images)
        check_gallery_size(len(state.gallery) + len(items))
        names = as_labels(labels, len(items))
        state = replace(state, preparation=all_alike(state.preparation, items))
        empty = state.gallery.templates
        counts = aligned((len(items), empty.shape[1]), empty.dtype, np.empty)
        by_eyes, at = False, 0
        for faces in self._chunks(state, items, True):
            counts[at : at + len(faces)], at = faces.features, at + len(faces)
            by_eyes |= bool(faces.aligned.any())
        return names, counts, by_eyes

    def fit(self, images: Images, labels: Any) -> Self:
        """Forget everything, enrol these faces and, if the matcher is BFLD, learn from them."""
        state = self._blank()
        names, counts, by_eyes = self._templates(state, images, labels)
        if not len(names):
            raise InputError("there are no images to learn from")
        self._state = state.added(names, counts, by_eyes, self.n_jobs)
        return self

    def enroll(self, images: Images, labels: Any) -> Self:
        """Add faces, of new or known people. One label may stand for all. It needs no `fit`."""
        state = self._current()
        templates = self._templates(state, images, labels)
        with _changing:
            self._state = getattr(self, "_state", state).added(*templates, self.n_jobs)
        return self

    def remove(self, label: Label) -> Self:
        """Delete a person's name and templates. A projection learnt with them stays as it is."""
        with _changing:
            gone = np.array(
                [name == label for name in self._fitted().gallery.labels.tolist()], bool
            )
            if not gone.any():
                raise InputError(f"{label!r} is not enrolled")
            return self._delete(gone)

    def clear(self) -> Self:
        """Delete everyone but keep what was learnt, so that others can be enrolled."""
        with _changing:
            return self._delete(np.ones(len(self._fitted().gallery), bool))

    def _delete(self, gone: Array) -> Self:
        before = self._state
        self._state = before.without(gone, self.n_jobs)
        before.gallery.wipe(gone)
        return self

    def embed(self, images: Images) -> Array:
        """Unit vectors, float32 (n, dimensions), whose dot product is the BFLD score.

        They suit any vector index, and stay comparable for as long as the projection is not
        relearnt. `matcher="bfld"` ensures that.
        """
        state = self._fitted()
        projection = state.required_projection()
        if hasattr(images, "__dask_graph__"):
            return map_images(partial(_embed_one, self), images, 1, state.layout.size)
        parts = [
            projection.embed(faces.features, self.n_jobs)
            for faces in self._chunks(state, images, True)
        ]
        return np.concatenate(parts or [projection.embed(state.gallery.templates[:0], 1)])

    def compare(self, probes: Images, references: Images) -> Array:
        """The score of each probe against each reference, as (n, m). Neither is enrolled.

        Without a `fit`, the matcher is intersection.
        """
        state = self._current()
        others = self._describe(references, state.preparation, state.recipe)
        gallery = as_gallery(state.matcher, others, self.n_jobs)
        chunks = self._chunks(state, probes, self._needs_features(state))
        parts = [state.matcher.compare(faces, gallery, self.n_jobs) for faces in chunks]
        return np.concatenate(parts or [np.empty((0, len(gallery)))])

    def verify(
        self,
        a: Item,
        b: Item,
        *,
        threshold: float | None = None,
        false_match_rate: float | None = None,
    ) -> Verdict:
        """Whether two images show one person, who need not be enrolled.

        The score is the mean of both directions. The rate is the share of pairs of different
        people that may pass. Blank and noise images match nothing.
        """
        state = self._current()
        needed, rate = self._limits(threshold, false_match_rate)
        pair = self._describe([a, b], state.preparation, state.recipe)
        score = pair_score(state.matcher, pair, self.n_jobs)
        same = (
            state.is_one_person(pair, score, rate, self.n_jobs)
            if needed is None
            else score >= needed
        )
        return Verdict(bool(same and pair.plausible.all()), score)

    def _needs_features(self, state: Enrolment) -> bool:
        return not (state.matcher.name == "intersection" and state.layout.tolerant)

    def _scores(self, state: Enrolment, probes: Described, short: bool) -> Array:
        scores = state.matcher.compare(
            probes, state.gallery, self.n_jobs, state.cohort_rows if short else None
        )
        return best_per_person(scores, state.gallery.owners)

    def _thresholds(
        self, state: Enrolment, probes: Described, scores: Array, rate: float
    ) -> Array | float:
        return state.search_thresholds(scores, rate, self.n_jobs)


def _embed_one(recognizer: LocalGaborRecognizer, image: Item) -> Array:
    return recognizer.embed([image])[0]
