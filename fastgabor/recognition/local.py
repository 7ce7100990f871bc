"""LocalGaborRecognizer: paper 1, and the default recogniser."""

import math
import warnings
from dataclasses import replace
from os import PathLike
from typing import Any, Self

import numpy as np

from .._runtime.arrays import Array, aligned
from .._runtime.checks import check_choice, check_number, check_pair
from .._runtime.errors import ImageError, InputError
from .._runtime.keywords import images_and_labels
from .._runtime.threads import lock_of
from ..faces.alignment import FACE_SIZE
from ..faces.face_batch import FaceBatch, as_collection, for_first_faces, has_eyes
from ..features.coder import FUSIONS, PatternCoder
from ..features.local_patterns import LocalGaborPatterns
from ..filtering.bank import GaborBank
from ..images.batches import map_lazily
from ..images.collection import Images, Item, load_gray, name_of
from ..learning.block_fld import REGULARIZATION
from ..matching.choice import MATCHERS
from ..matching.intersection import IntersectionMatcher
from ..matching.layout import Layout
from ..matching.pairs import score_pair
from ..matching.references import References
from ..patterns.histograms import count_dtype
from . import open_set
from .base import Recognizer
from .enrolment import Enrolment
from .evidence import STANDARD_WIDTH, gives_standard_templates, standard_layout
from .gallery import Gallery, check_gallery_size
from .labels import Label, as_enrolled, as_labels
from .results import Verdict

# An image of at least this many pixels a side may be a whole photograph, and not a crop.
_PHOTOGRAPH_SIDE = 200


def _warn_of_raw_photograph(state: Enrolment, first: Item) -> None:
    if state.preparation.aligned_only or not isinstance(first, str | PathLike | np.ndarray):
        return
    if min(load_gray(first).shape) >= _PHOTOGRAPH_SIDE:
        warnings.warn(
            f"{name_of(first, 0)} is taken for a crop of a face, and this model will take only such"
            " crops: for whole photographs, start a new model with `detector=`",
            stacklevel=3,
        )


class LocalGaborRecognizer(Recognizer):
    """Recognise faces by their local Gabor patterns, from as little as one photograph each.

    Parameters
    ----------
    descriptor : LocalGaborPatterns, optional
        Which patterns to use, alone or fused. The default is magnitude and LGXP.
    size : (height, width)
        Images are stretched to this, or aligned to it where their eyes are known.
    illumination : "gamma", "tan-triggs" or None
        How the lighting is corrected.
    framing : "wide" or "paper"
        Where eyes are aligned to. "paper" is `align_face`'s, and "wide" takes in more of the head.
    matcher : "auto", "bfld" or "intersection"
        "auto" learns BFLD from 10 people with 2 images each on average, and combines it with
        intersection as far as the faces are in register. It relearns, or falls back to
        intersection, as the gallery changes. "bfld" keeps its projection until `fit`.
    blocks : (rows, cols)
        How the descriptor's cells are grouped.
    fusion : "score" or "feature"
        Whether each pattern has projections of its own, or they share them.
    weight : float
        The first pattern's share, in score fusion of two.
    regularization : float
        BFLD's, as in `BlockFLD`.
    tolerant : bool
        Try each probe shifted, for intersection. False turns the next three off too, and has
        "auto" use BFLD alone, as the paper does.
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
    matcher_ : "combined", "bfld" or "intersection"
    aligned_ : bool
        Whether the faces were aligned by their eyes, so that later ones must be too.
    calibrated_ : bool
        Whether `calibrate` has set the automatic thresholds.

    References
    ----------
    .. [1] S. Randive and A. Gonde, "A Novel Approach for Face Recognition Using Fusion of Local
       Gabor Patterns", IJECE 2(3), 2012.

    Examples
    --------
    >>> import fastgabor as fg
    >>> images, labels = fg.generate_faces(3, 2)
    >>> model = fg.LocalGaborRecognizer().fit(images[::2], labels[::2])
    >>> [match.label for match in model.identify(images[1::2])]
    ['person1', 'person2', 'person3']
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
        regularization: float = REGULARIZATION,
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
        self.regularization = regularization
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
        """A recogniser with the paper's own settings.

        Those are a window of 32, the analytic DC term, 8 neighbours and plain counts, with no
        illumination step and no tolerance.

        Parameters
        ----------
        patterns : str or sequence of str
            As in `LocalGaborPatterns`.
        **changes
            Any of the recogniser's parameters.

        Returns
        -------
        LocalGaborRecognizer

        References
        ----------
        .. [1] S. Randive and A. Gonde, "A Novel Approach for Face Recognition Using Fusion of Local
           Gabor Patterns", IJECE 2(3), 2012.

        Examples
        --------
        >>> import fastgabor as fg
        >>> fg.LocalGaborRecognizer.from_paper("lgxp").descriptor.neighbors
        8
        """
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
        coder = self._descriptor()
        preparation = self._preparation()
        assert preparation.size is not None
        if coder.grid[0] > preparation.size[0] or coder.grid[1] > preparation.size[1]:
            raise InputError(f"the grid {coder.grid} is finer than the size {preparation.size}")
        weight = check_number("weight", self.weight, 0, 1)
        if weight != 0.5 and len(coder.patterns) > 2:
            raise InputError("weight is for two patterns; more are always weighed alike")
        blocks = check_pair("blocks", self.blocks)
        fusion = check_choice("fusion", self.fusion, FUSIONS)
        mirror = bool(self.tolerant and self.mirror)
        layout = Layout(
            coder, preparation.size, blocks, fusion, weight, bool(self.tolerant), mirror
        )
        matcher = IntersectionMatcher(layout, bool(self.turn), bool(self.normalize))
        standard = standard_layout(mirror)
        shared = gives_standard_templates(coder, preparation)
        if shared:  # Equal layouts let one probe serve both. These two fields change no score.
            standard = replace(standard, coder=coder, fusion=fusion)
        templates = np.empty((0, math.prod(coder.shape)), count_dtype(layout.size, coder.grid))
        width = 0 if shared else STANDARD_WIDTH
        others = np.empty((0, width), np.uint8)
        return Enrolment(
            preparation=preparation,
            descriptor=coder,
            gallery=Gallery(np.empty(0, str), templates, matcher.encode(templates, 1), others),
            matcher=matcher,
            standard=standard,
            is_standard=shared and standard == layout,
            wanted=check_choice("matcher", self.matcher, MATCHERS),
            regularization=check_number("regularization", self.regularization, 0),
            intersection=matcher,
        )

    def fitted_state(self) -> Enrolment:
        """The `State`, after any relearning that `remove` has put off.

        :meta private:
        """
        state = super().fitted_state()
        if state.interrupted:
            with lock_of(self):
                if self._state.interrupted:  # Another thread may have learnt meanwhile.
                    self._state = self._with_best_matcher(self._state)
                state = self._state
        return state

    def _current(self) -> Enrolment:
        """The fitted state or, for what needs no fit, a blank one."""
        return self.fitted_state() if hasattr(self, "_state") else self._blank()

    def _with_best_matcher(self, state: Enrolment) -> Enrolment:
        """`state` with the matcher that now suits its gallery.

        A numeric threshold is on one matcher's scale, so that matcher stays if it can. If it
        cannot, the threshold becomes automatic.
        """
        in_use = state.interrupted or state.matcher.name
        fixed = self._limits(None, None)[0]
        pinned = None if fixed is None else in_use
        state = state.with_best_matcher(pinned, self.n_jobs)
        if pinned and state.matcher.name != in_use:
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
        gallery = state.gallery
        templates = aligned(
            (len(items), gallery.templates.shape[1]), gallery.templates.dtype, np.empty
        )
        standard = aligned((len(items), gallery.standard.shape[1]), np.uint8, np.empty)
        at = 0
        for faces in self._batches(state, items, standard=bool(standard.shape[1])):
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

    @images_and_labels
    def fit(self, X: Images, y: Any) -> Self:
        """Forget everything, enrol these faces and, if the matcher is BFLD, learn from them.

        Parameters
        ----------
        X : array (n, H, W), or a sequence of images
            It may also be called `images`.
        y : array (n,)
            Each image's person: all strings, or all integers. It may also be called `labels`.

        Returns
        -------
        self

        Examples
        --------
        >>> import fastgabor as fg
        >>> images, _ = fg.generate_faces(2, 2)
        >>> fg.LocalGaborRecognizer().fit(images, ["Ann", "Ann", "Bob", "Bob"]).counts_
        array([2, 2])
        """
        state = self._added(self._blank(), X, y, False)
        if not len(state.gallery):
            raise InputError("there are no images to learn from")
        state = state.with_best_matcher(None, self.n_jobs)
        with lock_of(self):
            self._state = state
        return self

    def enroll(self, images: Images, labels: Any) -> Self:
        """Add faces, of new or known people. It needs no `fit`.

        A blank or noise image is refused. The first faces decide whether all are aligned, so it
        warns if those are large, and come with no eyes and no detector.

        Parameters
        ----------
        images : array (n, H, W), or a sequence of images
        labels : array (n,), or one label for all

        Returns
        -------
        self

        Examples
        --------
        >>> import fastgabor as fg
        >>> images, _ = fg.generate_faces(1, 2)
        >>> fg.LocalGaborRecognizer().enroll(images, "Ann").classes_.tolist()
        ['Ann']
        """
        with lock_of(self):
            fitted = hasattr(self, "_state")
            before = self._state if fitted else self._blank()
            items = as_collection(images)
            state = self._added(before, items, labels, True)
            if len(state.gallery) and not len(before.gallery):
                _warn_of_raw_photograph(state, items[0])
            if fitted and len(state.gallery):
                state = self._with_best_matcher(state)
            elif len(state.gallery):
                # As in `fit`, there is no matcher yet for a threshold to keep.
                state = state.with_best_matcher(None, self.n_jobs)
            self._state = state
        return self

    def remove(self, label: Label) -> Self:
        """Delete a person's name and templates.

        Under `matcher="auto"` a projection that was learnt with them goes too, and is learnt again
        from the others when the model is next used. Under "bfld" it stays.

        Parameters
        ----------
        label : str or int

        Returns
        -------
        self

        Examples
        --------
        >>> import fastgabor as fg
        >>> images, labels = fg.generate_faces(2, 1)
        >>> model = fg.LocalGaborRecognizer().fit(images, labels)
        >>> model.remove("person1").classes_.tolist()
        ['person2']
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
        """Delete everyone but keep the projection, so that others can be enrolled with it.

        Returns
        -------
        self

        Examples
        --------
        >>> import fastgabor as fg
        >>> images, labels = fg.generate_faces(2, 1)
        >>> model = fg.LocalGaborRecognizer().fit(images, labels)
        >>> len(model.clear().classes_)
        0
        """
        with lock_of(self):
            state = self.fitted_state()
            self._state = state.without(np.ones(len(state.gallery), bool))
        return self

    def embed(self, images: Images) -> Array:
        """Unit vectors whose dot product is the BFLD score.

        They suit any vector index, and stay comparable for as long as the projection is not
        relearnt. `matcher="bfld"` ensures that.

        Parameters
        ----------
        images : array (n, H, W), or a sequence of images
            A Dask array gives a lazy Dask array.

        Returns
        -------
        float32 array (n, dimensions)

        Examples
        --------
        >>> import fastgabor as fg
        >>> images, labels = fg.generate_faces(2, 2)
        >>> model = fg.LocalGaborRecognizer(matcher="bfld").fit(images, labels)
        >>> model.embed(images).shape
        (4, 32)
        """
        state = self.fitted_state()
        projection = state.required_projection()
        if hasattr(images, "__dask_graph__"):
            return map_lazily(self.embed, images)
        batches: Any = self._batches(state, images, standard=False)
        parts = [projection.embed(faces.features, self.n_jobs) for faces in batches]
        return np.concatenate(parts or [projection.embed(state.gallery.templates[:0], 1)])

    def compare(self, probes: Images, references: Images) -> Array:
        """The score of each probe against each reference. Neither is enrolled.

        Without a `fit`, the matcher is intersection. A pair's score depends on no other image, so
        probes are not turned, and scores not normalised.

        Parameters
        ----------
        probes : array (n, H, W), or a sequence of images
        references : array (m, H, W), or a sequence of images

        Returns
        -------
        float64 array (n, m)

        Examples
        --------
        >>> import fastgabor as fg
        >>> images, _ = fg.generate_faces(2, 1)
        >>> fg.LocalGaborRecognizer().compare(images[:1], images).round(1)
        array([[1. , 0.7]])
        """
        state = self._current()
        others = self._describe(references, state.preparation, state.descriptor, standard=False)
        assert others.features is not None
        matcher = state.matcher.for_pairs()
        rows = np.arange(len(others))
        references = References(others.features, matcher.encode(others.features, self.n_jobs), rows)

        def score(faces: FaceBatch) -> Array:
            return matcher.score(state.probes(faces), references, rows, self.n_jobs)

        batches = self._map_batches(state, probes, score, False)
        return np.concatenate([np.empty((0, len(others))), *batches])

    def verify(
        self,
        a: Item,
        b: Item,
        *,
        threshold: float | None = None,
        false_match_rate: float | None = None,
    ) -> Verdict:
        """Whether two images show one person, who need not be enrolled. It needs no `fit`.

        The score is the mean of both directions. The combined matcher measures it against what
        each face scores for enrolled people. Blank and noise images match nothing.

        Parameters
        ----------
        a, b : one image each
        threshold, false_match_rate : float, optional
            In place of the recogniser's own. The rate is the share of pairs of different people
            that may pass.

        Returns
        -------
        Verdict

        Examples
        --------
        >>> import fastgabor as fg
        >>> ann, ann_again, bob, _ = fg.generate_faces(2, 2)[0]
        >>> model = fg.LocalGaborRecognizer()
        >>> model.verify(ann, ann_again).same, model.verify(ann, bob).same
        (True, False)
        """
        state = self._current()
        needed, rate = self._limits(threshold, false_match_rate)
        self._warn_if_too_low(state, needed)
        is_judged = needed is None
        pair = self._describe(
            [a, b], state.preparation, state.descriptor, features=False, standard=is_judged
        )
        probes, standard = open_set.probes_of(state, pair, is_judged)
        gallery = state.gallery.references
        score = score_pair(state.matcher, probes, gallery, state.taught, self.n_jobs)
        if needed is None:
            weigh = open_set.judge_pair(state, standard, self.n_jobs)
            needed = state.pairs.margins(weigh, rate).threshold(np.array([score]))[0]
        if not pair.plausible.all():
            needed = math.inf
        return Verdict(bool(score >= needed), score)._at(needed)
