"""LocalGaborRecognizer: paper 1, and the default recogniser."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from .._runtime.arrays import Array, aligned, take
from .._runtime.checks import check_choice, check_integer, check_number, check_pair
from .._runtime.errors import InputError
from .._runtime.threads import ForkSafeLock
from ..faces.alignment import FACE_SIZE
from ..faces.described import Described, all_alike, as_collection
from ..features.coder import FUSIONS, PatternCoder
from ..features.local_patterns import LocalGaborPatterns
from ..filtering.bank import GaborBank
from ..images.collection import Images, Item, map_images
from ..matching.bfld import BfldMatcher
from ..matching.choice import MATCHERS
from ..matching.intersection import IntersectionMatcher
from ..matching.layout import Layout
from ..matching.protocol import References
from ..patterns.histograms import count_dtype
from ..storage.settings import as_parameters
from . import thresholds
from .base import Recognizer
from .gallery import Gallery, check_gallery_size
from .labels import Label, as_labels
from .results import Verdict
from .state import Enrolment
from .strangers import Calibration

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
        return self.fitted_state().matcher.name

    def _descriptor(self) -> PatternCoder:
        descriptor = LocalGaborPatterns() if self.descriptor is None else self.descriptor
        if not isinstance(descriptor, LocalGaborPatterns):
            raise InputError(f"descriptor must be a LocalGaborPatterns, not {descriptor!r}")
        return replace(descriptor.checked(), n_jobs=1)

    def _blank(self) -> Enrolment:
        """A state with these settings and nobody in it."""
        coder, preparation = self._descriptor(), self._preparation()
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
        matcher = IntersectionMatcher(layout)
        templates = np.empty((0, math.prod(coder.shape)), count_dtype(layout.size, coder.grid))
        return Enrolment(
            preparation=preparation,
            descriptor=coder,
            gallery=Gallery(np.empty(0, str), templates, matcher.encode(templates, 1)),
            matcher=matcher,
            layout=layout,
            wanted=check_choice("matcher", self.matcher, MATCHERS),
        )

    def _current(self) -> Enrolment:
        """The fitted state or, for what needs no fit, a blank one."""
        return getattr(self, "_state", None) or self._blank()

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
            state = getattr(self, "_state", state)
            self._calibration(state)  # While the gallery is still the training set.
            self._state = state.added(*templates, self.n_jobs)
        return self

    def remove(self, label: Label) -> Self:
        """Delete a person's name and templates. A projection learnt with them stays as it is."""
        with _changing:
            gone = np.array(
                [name == label for name in self.fitted_state().gallery.labels.tolist()], bool
            )
            if not gone.any():
                raise InputError(f"{label!r} is not enrolled")
            return self._delete(gone)

    def clear(self) -> Self:
        """Delete everyone but keep what was learnt, so that others can be enrolled."""
        with _changing:
            return self._delete(np.ones(len(self.fitted_state().gallery), bool))

    def _delete(self, gone: Array) -> Self:
        before = self._state
        self._calibration(before)
        self._state = before.without(gone)
        before.gallery.wipe(gone)
        return self

    def embed(self, images: Images) -> Array:
        """Unit vectors, float32 (n, dimensions), whose dot product is the BFLD score.

        They suit any vector index, and stay comparable for as long as the projection is not
        relearnt. `matcher="bfld"` ensures that.
        """
        state = self.fitted_state()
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
        counts = self._describe(references, state.preparation, state.descriptor).features
        assert counts is not None
        matcher, rows = state.matcher, np.arange(len(counts))
        others = References(counts, matcher.encode(counts, self.n_jobs), rows)

        def score(faces: Described) -> Array:
            return matcher.score(state.probes(faces), others, rows, self.n_jobs)

        parts = [self._in_groups(faces, score) for faces in self._chunks(state, probes, False)]
        return np.concatenate(parts or [np.empty((0, len(rows)))])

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
        pair = self._describe([a, b], state.preparation, state.descriptor)
        score = thresholds.pair_score(state, state.matcher, pair, self.n_jobs)
        same = (
            thresholds.is_one_person(state, pair, score, rate, self.n_jobs)
            if needed is None
            else score >= needed
        )
        return Verdict(bool(same and pair.plausible.all()), score)

    def _thresholds(
        self, state: Enrolment, probes: Described, scores: Array, rate: float
    ) -> Array | float:
        return thresholds.for_search(state, scores, rate, self.n_jobs)

    def _calibration(self, state: Enrolment) -> Calibration | None:
        return thresholds.calibration(state, self.n_jobs)

    def _to_stored(self, state: Enrolment) -> tuple[dict[str, Any], dict[str, Array]]:
        layout, gallery = state.layout, state.gallery
        names = "patterns", "neighbors", "grid", "phase_ranges", "norm", "method"
        descriptor = {name: getattr(layout.coder, name) for name in names}
        parameters = {
            name: getattr(layout, name) for name in ("blocks", "fusion", "weight", "tolerant")
        }
        parameters |= {
            "matcher": state.wanted,
            "descriptor": descriptor | {"bank": layout.coder.bank.to_json()},
        }
        fields = {
            "kind": "patterns",
            "parameters": parameters,
            "labels": gallery.labels.tolist(),
            "matcher": state.matcher.name,
            "learnt": state.taught,
            "seen": sorted(state.teachers),
        }
        arrays = {"templates": gallery.templates}
        if state.projection is not None:
            fields["reach"] = state.usual_distance
            arrays |= state.projection.to_arrays()
        if state.matcher is state.projection:
            arrays["embeddings"] = gallery.keys
        return fields, arrays

    @classmethod
    def _restored(
        cls, parameters: dict[str, Any], fields: dict[str, Any], arrays: dict[str, Array]
    ) -> Self:
        model = cls(LocalGaborPatterns(**as_parameters(parameters.pop("descriptor"))), **parameters)
        state = model._blank()
        labels, empty = (
            as_labels(fields["labels"], len(arrays["templates"])),
            state.gallery.templates,
        )
        templates = take(arrays, "templates", empty.dtype, len(labels), empty.shape[1])
        if taught := check_integer("learnt", fields["learnt"], 0, 2**31):
            state = replace(
                state,
                projection=BfldMatcher.from_arrays(arrays, state.layout),
                taught=taught,
                teachers=frozenset(fields["seen"]).intersection(labels.tolist()),
                usual_distance=check_number("reach", fields["reach"], 0),
            )
        if check_choice("matcher", fields["matcher"], ("intersection", "bfld")) == "bfld":
            projection = state.required_projection()
            state = replace(state, matcher=projection)
            keys = take(arrays, "embeddings", np.int16, len(labels), len(projection.scales))
        else:
            keys = state.matcher.encode(templates, None)
        model._state = replace(state, gallery=Gallery(labels, templates, keys))
        return model


def _embed_one(recognizer: LocalGaborRecognizer, image: Item) -> Array:
    return recognizer.embed([image])[0]
