"""LocalGaborRecognizer: paper 1, and the default recogniser."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._runtime.arrays import Array, aligned, take
from .._runtime.checks import check_choice, check_integer, check_number, check_pair
from .._runtime.errors import ImageError, InputError
from .._runtime.threads import lock_of
from ..faces.alignment import FACE_SIZE
from ..faces.described import Described, as_collection, for_first_faces, has_eyes
from ..features.coder import FUSIONS, PatternCoder
from ..features.local_patterns import LocalGaborPatterns
from ..filtering.bank import GaborBank
from ..images.collection import Images, Item, name_of
from ..images.mapping import map_lazily
from ..matching.bfld import BfldMatcher
from ..matching.choice import MATCHERS
from ..matching.intersection import IntersectionMatcher
from ..matching.layout import Layout
from ..matching.references import References
from ..patterns.histograms import count_dtype
from ..storage import format2
from . import judging
from .base import Recognizer
from .enrolment import Enrolment
from .evidence import STANDARD_WIDTH, gives_standard_templates, standard_layout
from .gallery import Gallery, check_gallery_size
from .labels import Label, as_enrolled, as_labels
from .results import Verdict


class LocalGaborRecognizer(Recognizer):
    """Recognise faces by their local Gabor patterns, from as little as one photograph each.

    Parameters
    ----------
    descriptor : LocalGaborPatterns, optional
        Which patterns to use, alone or fused. The default is magnitude and LGXP.
    size : (height, width)
        Images are stretched to this, or aligned to it where their eyes are known.
    illumination : "gamma", "tan-triggs" or None
    framing : "wide" or "paper"
        Where eyes are aligned to. "paper" is `align_face`'s, and "wide" takes in more of the head.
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
        Try each probe shifted, for intersection. False turns the next three off too.
    mirror : bool
        Try each probe mirrored, and let BFLD learn from mirror images. Turn it off for palms,
        ears, or whatever else comes as a left and a right one.
    turn : bool
        For intersection, try a probe that matches nobody well turned by 10 degrees each way.
    normalize : bool
        For intersection, take out of each score what other enrolled people predict of it.
    threshold : "auto" or float
        The score that `identify` and `verify` require. While it is a number, "auto" keeps to the
        matcher in use, whose scale it is on.
    false_match_rate : float
        What the automatic threshold aims at: per search for `identify`, per pair for `verify`.
    detector : None, "opencv", "yunet" or a callable
        Finds the eyes in raw photographs; see `find_faces`.
    n_jobs : int, optional
        Threads; by default every usable core.

    Attributes
    ----------
    classes_ : array (people,)
    counts_ : array (people,)
        How many images each has enrolled.
    matcher_ : "bfld" or "intersection"
    aligned_, calibrated_ : bool
    """

    _state: Enrolment
    _nested = "descriptor", LocalGaborPatterns

    def __init__(
        self,
        descriptor: LocalGaborPatterns | None = None,
        *,
        size: tuple[int, int] = FACE_SIZE,
        illumination: str | None = "gamma",
        framing: str = "wide",
        matcher: str = "auto",
        blocks: tuple[int, int] = (4, 4),
        fusion: str = "score",
        weight: float = 0.5,
        tolerant: bool = True,
        mirror: bool = True,
        turn: bool = True,
        normalize: bool = True,
        threshold: str | float = "auto",
        false_match_rate: float = 0.01,
        detector: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.descriptor = descriptor
        self.size = size
        self.illumination = illumination
        self.framing = framing
        self.matcher = matcher
        self.blocks = blocks
        self.fusion = fusion
        self.weight = weight
        self.tolerant = tolerant
        self.mirror = mirror
        self.turn = turn
        self.normalize = normalize
        self.threshold = threshold
        self.false_match_rate = false_match_rate
        self.detector = detector
        self.n_jobs = n_jobs

    @classmethod
    def from_paper(cls, patterns: Any = ("lgbp_mag", "lgxp"), **changes: Any) -> Self:
        """The paper's own settings: window 32, the analytic DC term, 8 neighbours and plain counts,
        with no illumination step and no tolerance."""
        bank = GaborBank(window=32, dc="analytic")
        descriptor = LocalGaborPatterns(patterns, bank=bank, neighbors=8, norm=None)
        paper = {"illumination": None, "framing": "paper", "tolerant": False}
        return cls(**{"descriptor": descriptor, **paper, **changes})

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
        mirror = bool(self.tolerant and self.mirror)
        layout = Layout(
            coder, preparation.size, blocks, fusion, weight, bool(self.tolerant), mirror
        )
        matcher = IntersectionMatcher(layout, bool(self.turn), bool(self.normalize))
        standard, shared = standard_layout(mirror), gives_standard_templates(coder, preparation)
        if shared:  # With the engine that was asked for.
            standard = replace(standard, coder=coder, fusion=fusion)
        templates = np.empty((0, math.prod(coder.shape)), count_dtype(layout.size, coder.grid))
        others = np.empty((0, 0 if shared else STANDARD_WIDTH), np.uint8)
        return Enrolment(
            preparation=preparation,
            descriptor=coder,
            gallery=Gallery(np.empty(0, str), templates, matcher.encode(templates, 1), others),
            matcher=matcher,
            standard=standard,
            is_standard=shared and standard == layout,
            wanted=check_choice("matcher", self.matcher, MATCHERS),
            intersection=matcher,
        )

    def fitted_state(self) -> Enrolment:
        """For fastgabor's own use: the `State`, once it has learnt whatever is due."""
        state = super().fitted_state()
        if state.interrupted:
            with lock_of(self):
                state = self._state = (
                    self._with_best_matcher(self._state) if self._state.interrupted else self._state
                )
        return state

    def _current(self) -> Enrolment:
        """The fitted state or, for what needs no fit, a blank one."""
        return self.fitted_state() if hasattr(self, "_state") else self._blank()

    def _with_best_matcher(self, state: Enrolment) -> Enrolment:
        """A numeric threshold keeps the matcher whose scale it is on, or goes with it."""
        in_use, fixed = state.interrupted or state.matcher.name, self._limits(None, None)[0]
        state = state.with_best_matcher(None if fixed is None else in_use, self.n_jobs)
        if fixed is not None and state.matcher.name != in_use:
            self.threshold = "auto"
            warnings.warn(
                f"too few people are left for {in_use}, so the threshold is automatic again",
                stacklevel=4,
            )
        return state

    def _added(self, state: Enrolment, images: Images, labels: Any, only_faces: bool) -> Enrolment:
        """`state` with more faces, and the same matcher. `only_faces` refuses blank and noise."""
        items = as_collection(images)
        check_gallery_size(len(state.gallery) + len(items))
        names = as_enrolled(as_labels(labels, len(items)), state.gallery.classes)
        if not len(items):
            return state
        if not len(state.gallery) and state.projection is None:
            blank = replace(state.preparation, detector=self.detector, framing=self.framing)
            state = replace(state, preparation=for_first_faces(blank, items))
        elif not state.preparation.aligned_only and (self.detector is not None or has_eyes(items)):
            raise InputError(
                "the model's faces were not aligned by their eyes, so aligned ones would not match"
                " them: enrol crops like its own, or start a new model"
            )
        templates, standard = (
            aligned((len(items), part.shape[1]), part.dtype, np.empty)
            for part in (state.gallery.templates, state.gallery.standard)
        )
        at = 0
        for faces in self._chunks(state, items, standard=bool(standard.shape[1])):
            if only_faces and not faces.plausible.all():
                index = at + int(faces.plausible.argmin())
                raise ImageError(
                    "it is blank or noise, and shows no face", name_of(items[index], index)
                )
            templates[at : at + len(faces)] = faces.features
            if faces.standard is not None and standard.shape[1]:
                standard[at : at + len(faces)] = faces.standard.features
            at += len(faces)
        return state.added(names, templates, standard, self.n_jobs)

    def fit(self, images: Images, labels: Any) -> Self:
        """Forget everything, enrol these faces and, if the matcher is BFLD, learn from them."""
        state = self._added(self._blank(), images, labels, False)
        if not len(state.gallery):
            raise InputError("there are no images to learn from")
        state = state.with_best_matcher(None, self.n_jobs)
        with lock_of(self):
            self._state = state
        return self

    def enroll(self, images: Images, labels: Any) -> Self:
        """Add faces, of new or known people. One label may stand for all. It needs no `fit`.

        A blank or noise image is refused.
        """
        with lock_of(self):
            fitted = hasattr(self, "_state")
            state = self._added(self._state if fitted else self._blank(), images, labels, True)
            if fitted and len(state.gallery):
                state = self._with_best_matcher(state)
            elif len(state.gallery):  # As in `fit`, no threshold has met a scale yet.
                state = state.with_best_matcher(None, self.n_jobs)
            self._state = state
        return self

    def remove(self, label: Label) -> Self:
        """Delete a person's name and templates.

        Under `matcher="auto"` a projection that was learnt with them goes too, and is learnt again
        from the others when the model is next used. Under "bfld" it stays.
        """
        with lock_of(self):
            state = super().fitted_state()
            person = state.gallery.person(label)
            taught = (
                state.wanted == "auto" and state.gallery.classes[person].item() in state.teachers
            )
            state = state.without(state.gallery.owners == person)
            self._state = state.untaught(self.n_jobs) if taught else state
        return self

    def clear(self) -> Self:
        """Delete everyone but keep the projection, so that others can be enrolled with it."""
        with lock_of(self):
            state = self.fitted_state()
            self._state = state.without(np.ones(len(state.gallery), bool))
        return self

    def embed(self, images: Images) -> Array:
        """Unit vectors, float32 (n, dimensions), whose dot product is the BFLD score.

        They suit any vector index, and stay comparable for as long as the projection is not
        relearnt. `matcher="bfld"` ensures that.
        """
        state = self.fitted_state()
        projection = state.required_projection()
        if hasattr(images, "__dask_graph__"):
            return map_lazily(self.embed, images)
        chunks: Any = self._chunks(state, images, standard=False)
        parts = [projection.embed(faces.features, self.n_jobs) for faces in chunks]
        return np.concatenate(parts or [projection.embed(state.gallery.templates[:0], 1)])

    def compare(self, probes: Images, references: Images) -> Array:
        """The score of each probe against each reference, as (n, m). Neither is enrolled.

        Without a `fit`, the matcher is intersection. A pair's score depends on no other image, so
        probes are not turned, and scores not normalised.
        """
        state = self._current()
        others = self._describe(references, state.preparation, state.descriptor, standard=False)
        score = self._scorer(state, others)
        return np.concatenate(
            [np.empty((0, len(others))), *self._in_groups(state, probes, score, False)]
        )

    def _scorer(self, state: Enrolment, others: Described) -> Callable[[Described], Array]:
        """What scores faces against `others`, pair by pair."""
        assert others.features is not None
        matcher, rows = state.matcher.for_pairs(), np.arange(len(others))
        references = References(others.features, matcher.encode(others.features, self.n_jobs), rows)
        return lambda faces: matcher.score(state.probes(faces), references, rows, self.n_jobs)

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
        scores = self._scorer(state, pair)(pair)
        score = float(scores[0, 1] + scores[1, 0]) / 2
        if needed is None:
            judging.check_decidable(state, state.pairs)
            weigh = judging.judge_pair(state, pair, score, self.n_jobs)
            needed = state.pairs.margins(weigh, rate).threshold(np.array([score]))[0]
        needed = needed if pair.plausible.all() else math.inf
        return Verdict(bool(score >= needed), score)._at(needed)

    def _to_stored(self, state: Enrolment) -> tuple[dict[str, Any], dict[str, Array]]:
        intersection, layout = state.intersection, state.intersection.layout
        names = "blocks", "fusion", "weight", "tolerant", "mirror"
        parameters = {name: getattr(layout, name) for name in names}
        parameters |= {"turn": intersection.turn, "normalize": intersection.normalize}
        parameters |= {"matcher": state.wanted, "descriptor": format2.of_patterns(layout.coder)}
        fields: dict[str, Any] = {
            "kind": "patterns",
            "parameters": parameters,
            "matcher": state.matcher.name,
        }
        fields |= {"taught": state.taught, "teachers": sorted(state.teachers)}
        arrays = {"templates": state.gallery.templates}
        if state.projection is not None:
            arrays |= state.projection.to_arrays()
        if isinstance(state.matcher, BfldMatcher):
            arrays["embeddings"] = state.matcher.as_embeddings(state.gallery.keys)
        return fields, arrays

    @classmethod
    def _restored(
        cls, parameters: dict[str, Any], fields: dict[str, Any], arrays: dict[str, Array]
    ) -> Self:
        descriptor = LocalGaborPatterns(**format2.as_parameters(parameters.pop("descriptor")))
        model = cls(descriptor, **parameters)
        state = model._blank()
        labels, empty = (
            as_labels(fields["labels"], len(arrays["templates"])),
            state.gallery.templates,
        )
        templates = take(arrays, "templates", empty.dtype, len(labels), empty.shape[1])
        if taught := check_integer("taught", fields["taught"], 0, 2**31):
            projection = BfldMatcher.from_arrays(arrays, state.intersection.layout)
            teachers = frozenset(fields["teachers"]).intersection(labels.tolist())
            state = replace(state, projection=projection, taught=taught, teachers=teachers)
        if check_choice("matcher", fields["matcher"], ("intersection", "bfld")) == "bfld":
            projection = state.required_projection()
            state = replace(state, matcher=projection)
            keys = projection.as_keys(
                take(arrays, "embeddings", np.int16, len(labels), projection.width)
            )
        else:
            keys = state.matcher.encode(templates, None)
        model._state = replace(
            state, gallery=Gallery(labels, templates, keys, np.empty((len(labels), 0), np.uint8))
        )
        return model
