"""What both recognisers do in the same way."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from .._runtime.arrays import Array
from .._runtime.checks import check_choice, check_integer, check_number, check_pair
from .._runtime.errors import InputError
from .._runtime.files import PathLike
from .._runtime.forks import unforked
from .._runtime.keywords import images_and_labels
from .._runtime.threads import free_threads, lock_of, parallel_map
from ..faces.alignment import FRAMINGS
from ..faces.face_batch import FaceBatch, as_collection, check_framings, prepare
from ..faces.preparation import Preparation
from ..images.collection import Images
from . import findings, open_set
from .evidence import gives_standard_templates, standard_layout
from .labels import Label, as_enrolled, as_labels
from .model_writer import write_model
from .results import Match
from .state import Descriptor, State
from .strangers import calibrations_from

# Images are prepared this many at a time, so that memory does not grow with their number.
_BATCH = 128
# A thread scores up to this many at once: BFLD is quicker for several, and each needs a few MB.
_THREAD_BATCH = 4


class Recognizer(ClassifierMixin, BaseEstimator):
    """A classifier of face images that can also say "nobody I know"."""

    size: tuple[int, int]
    illumination: str | None
    framing: str
    mirror: bool
    threshold: str | float
    false_match_rate: float
    detector: Any
    n_jobs: int | None

    _state: Any
    #: The parameter that is an estimator, and the class whose defaults None stands for.
    _nested: tuple[str, type]

    def _descriptor(self) -> Descriptor:
        """The validated settings that decide the features."""
        raise NotImplementedError

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as in scikit-learn.

        Parameters
        ----------
        **params
            The recogniser's own, or nested ones, such as `descriptor__bank__n_scales`.
            What is None is first replaced by its default.

        Returns
        -------
        self

        Examples
        --------
        >>> import fastgabor as fg
        >>> fg.LocalGaborRecognizer().set_params(descriptor__bank__n_scales=3).descriptor
        LocalGaborPatterns(bank=GaborBank(3, 8, window=33))
        """
        name, default = self._nested
        is_unset = params.get(name, getattr(self, name)) is None
        if is_unset and any(key.startswith(f"{name}__") for key in params):
            params[name] = default()
        return super().set_params(**params)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    def fitted_state(self) -> Any:
        """The `State`, or an error if there is none yet.

        :meta private:
        """
        if not hasattr(self, "_state"):
            check_is_fitted(self)
        return self._state

    @property
    def classes_(self) -> Array:
        """The people, sorted."""
        return self.fitted_state().gallery.classes

    @property
    def counts_(self) -> Array:
        """How many images each of `classes_` has."""
        return self.fitted_state().gallery.sizes

    @property
    def aligned_(self) -> bool:
        """Whether the faces were aligned by their eyes, so that later ones must be too."""
        return self.fitted_state().preparation.aligned_only

    def _preparation(self) -> Preparation:
        self._limits(None, None)  # A bad threshold or rate is refused before any work.
        return Preparation(check_pair("size", self.size), self.illumination, framing=self.framing)

    def _limits(self, threshold: float | None, rate: float | None) -> tuple[float | None, float]:
        """The threshold (None if automatic) and the false-match rate, both validated.

        If a call gives either, the recogniser's own threshold is ignored.
        """
        given: str | float | None = threshold
        if threshold is None and rate is None:
            given = self.threshold
        fixed = None
        if isinstance(given, str):
            check_choice("threshold", given, ("auto",))
        elif given is not None:
            fixed = check_number("threshold", given)
        if rate is None:
            rate = self.false_match_rate
        return fixed, check_number("false_match_rate", rate, 1e-12, 0.5)

    def _warn_if_too_low(self, state: State, threshold: float | None) -> None:
        if threshold is not None and threshold <= state.usual_score:
            warnings.warn(
                f"the threshold {threshold:g} would let in most strangers: this model's own"
                f" different people usually score {state.usual_score:.2f} for one another",
                stacklevel=3,
            )

    def _describe(
        self,
        images: Images,
        preparation: Preparation,
        descriptor: Descriptor,
        *,
        features: bool = True,
        standard: bool = True,
        first: int = 0,
    ) -> FaceBatch:
        """Prepare the faces and, with `features`, extract those too.

        With `standard`, the same is done at the default settings, if these are others: the
        decision rule needs that. Errors number the images from `first`.
        """
        settings = preparation.size, preparation.illumination, descriptor
        images = as_collection(images)
        if isinstance(images, FaceBatch):
            if images.settings != settings:
                raise InputError("these faces were described with other settings")
            check_framings(images, preparation, first)
            return images

        def with_features(faces: FaceBatch, descriptor: Descriptor) -> FaceBatch:
            return replace(faces, features=descriptor.rows(faces.pixels, self.n_jobs))

        standard = standard and not gives_standard_templates(descriptor, preparation)
        faces = prepare(
            images, replace(preparation, detector=self.detector), standard, self.n_jobs, first
        )
        if features:
            faces = with_features(faces, descriptor)
        if features and faces.standard is not None:
            copies = with_features(faces.standard, standard_layout(True).coder)
            faces = replace(faces, standard=copies)
        return replace(faces, settings=settings)

    def describe(self, images: Images) -> FaceBatch:
        """Extract features once, for use in place of `images` in many calls.

        It needs no fit. After one, faces are framed as the model's were.

        Parameters
        ----------
        images : array (n, H, W), or a sequence of images

        Returns
        -------
        FaceBatch
            It has a length, and can be indexed as an array can.

        Examples
        --------
        >>> import fastgabor as fg
        >>> images, labels = fg.generate_faces(2, 2)
        >>> faces = fg.LocalGaborRecognizer().describe(images)
        >>> fg.LocalGaborRecognizer().fit(faces[::2], labels[::2]).score(faces[1::2], labels[1::2])
        1.0
        """
        preparation = self._preparation()
        if hasattr(self, "_state"):
            preparation = replace(
                self._state.preparation, size=preparation.size, illumination=self.illumination
            )
        return self._describe(images, preparation, self._descriptor())

    def _batches(self, state: State, images: Images, **options: bool) -> Iterator[FaceBatch]:
        items = as_collection(images)
        for at in range(0, len(items), _BATCH):
            some = items[at : at + _BATCH]
            yield self._describe(some, state.preparation, state.descriptor, first=at, **options)

    def _map_batches[T](
        self, state: State, images: Images, work: Callable[[FaceBatch], T], standard: bool
    ) -> Iterator[T]:
        """`work` on small batches of probes, side by side, in order."""

        def split(faces: FaceBatch) -> list[T]:
            step = min(_THREAD_BATCH, -(-len(faces) // free_threads(self.n_jobs)))
            count = -(-len(faces) // step)
            return parallel_map(
                count, lambda at: work(faces[at * step : (at + 1) * step]), self.n_jobs
            )

        for faces in self._batches(state, images, features=False, standard=standard):
            yield from split(faces)

    def _scores(self, state: State, images: Images, short: bool) -> Iterator[Array]:
        """Scores (some images, people). With `short`, people who cannot win may get -inf."""
        if not len(state.gallery):
            raise InputError("nobody is enrolled")
        yield np.empty((0, len(state.gallery.classes)))

        def score(faces: FaceBatch) -> Array:
            return open_set.score_people(state, state.probes(faces), short, self.n_jobs)

        yield from self._map_batches(state, images, score, False)

    def scores(self, images: Images) -> Array:
        """How much each image is like each person. Higher is more alike.

        Parameters
        ----------
        images : array (n, H, W), or a sequence of images

        Returns
        -------
        float64 array (n, people), in the order of `classes_`

        Examples
        --------
        >>> import fastgabor as fg
        >>> images, labels = fg.generate_faces(2, 1)
        >>> model = fg.LocalGaborRecognizer().fit(images, labels)
        >>> model.scores(images).round(1)
        array([[1. , 0.7],
               [0.7, 1. ]])
        """
        return np.concatenate(list(self._scores(self.fitted_state(), images, False)))

    @images_and_labels
    def decision_function(self, X: Images) -> Array:
        """`scores`, in the shape that scikit-learn expects.

        Parameters
        ----------
        X : array (n, H, W), or a sequence of images
            It may also be called `images`.

        Returns
        -------
        float64 array (n, people)
            For two people it is (n,): the second's score less the first's.

        Examples
        --------
        >>> import fastgabor as fg
        >>> images, labels = fg.generate_faces(2, 1)
        >>> model = fg.LocalGaborRecognizer().fit(images, labels)
        >>> model.decision_function(images) > 0
        array([False,  True])
        """
        scores = self.scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    @images_and_labels
    def predict(self, X: Images) -> Array:
        """The likeliest person for each image. This always names someone; `identify` need not.

        Parameters
        ----------
        X : array (n, H, W), or a sequence of images
            It may also be called `images`.

        Returns
        -------
        array (n,) of labels

        Examples
        --------
        >>> import fastgabor as fg
        >>> images, labels = fg.generate_faces(2, 1)
        >>> model = fg.LocalGaborRecognizer().fit(images, labels)
        >>> model.predict(images).tolist()
        ['person1', 'person2']
        """
        state = self.fitted_state()
        best = [scores.argmax(axis=1) for scores in self._scores(state, X, True)]
        return state.gallery.classes[np.concatenate(best)]

    @images_and_labels
    def score(self, X: Images, y: Any, sample_weight: Any = None) -> float:
        """The share of the images for which `predict` gives the right label.

        Parameters
        ----------
        X : array (n, H, W), or a sequence of images
            It may also be called `images`.
        y : array (n,)
            Each image's person: all strings, or all integers. It may also be called `labels`.
        sample_weight : array (n,), optional

        Returns
        -------
        float

        Examples
        --------
        >>> import fastgabor as fg
        >>> images, labels = fg.generate_faces(2, 1)
        >>> model = fg.LocalGaborRecognizer().fit(images, labels)
        >>> model.score(images, ["person1", "person1"])
        0.5
        """
        from sklearn.metrics import accuracy_score  # Slow to import.

        found = self.predict(X)
        truth = as_enrolled(as_labels(y, len(found)), self.classes_)
        return float(accuracy_score(truth, found, sample_weight=sample_weight))

    def identify(
        self,
        images: Images,
        *,
        top: int = 5,
        threshold: float | None = None,
        false_match_rate: float | None = None,
    ) -> list[Match]:
        """Name each face, or call it a stranger. Blank and noise images match no one.

        Parameters
        ----------
        images : array (n, H, W), or a sequence of images
        top : int
            How many candidates to list.
        threshold, false_match_rate : float, optional
            In place of the recogniser's own. The rate is the share of searches for a stranger
            that may name someone.

        Returns
        -------
        list of n `Match`

        Examples
        --------
        >>> import fastgabor as fg
        >>> images, _ = fg.generate_faces(2, 2)
        >>> model = fg.LocalGaborRecognizer().fit(images[:1], ["Ann"])
        >>> [match.label for match in model.identify(images[1:3])]
        ['Ann', None]
        """
        state = self.fitted_state()
        top = check_integer("top", top)
        fixed, rate = self._limits(threshold, false_match_rate)
        self._warn_if_too_low(state, fixed)
        classes = state.gallery.classes
        short = top <= 8

        def match(faces: FaceBatch) -> list[Match]:
            if not len(classes):
                return [Match(None, 0.0, []) for _ in range(len(faces))]
            needed: Array | float
            if fixed is None:
                scores, weigh = open_set.judge_search(state, faces, short, self.n_jobs)
                needed = state.searches.margins(weigh, rate).threshold(scores.max(axis=1))
            else:
                scores = open_set.score_people(state, state.probes(faces), short, self.n_jobs)
                needed = fixed
            thresholds = np.where(faces.plausible, needed, np.inf)
            return [
                Match.among(classes, row, top, at)
                for row, at in zip(scores, thresholds, strict=True)
            ]

        batches = self._map_batches(state, images, match, fixed is None)
        return [one for batch in batches for one in batch]

    def calibrate(self, strangers: Images) -> Self:
        """Set the automatic thresholds by images of people who are not enrolled.

        The thresholds otherwise allow for the worst camera known, so this usually lets more known
        faces in. It is saved with the model, holds for every `false_match_rate` and as people are
        enrolled and removed, and lasts until the next `fit`. It replaces a numeric `threshold`.

        Parameters
        ----------
        strangers : array (n, H, W), or a sequence of images
            At least 20 images of 10 people, and better 100 of 50, photographed as the probes will
            be. Any that look like an enrolled person are left out, with a warning. Nothing of
            them is kept.

        Returns
        -------
        self

        Examples
        --------
        >>> import fastgabor as fg
        >>> images, labels = fg.generate_faces(21, 1)
        >>> model = fg.LocalGaborRecognizer().fit(images[:1], labels[:1])
        >>> model.calibrate(images[1:]).calibrated_
        True
        """
        with lock_of(self):
            state = self.fitted_state()
            if not len(state.gallery):
                raise InputError("nobody is enrolled")

            def measure(faces: FaceBatch) -> tuple[FaceBatch, Array]:
                return faces, open_set.search_margins(state, faces, self.n_jobs)

            items = as_collection(strangers)
            batches = self._map_batches(state, items, measure, True)
            searches, pairs = calibrations_from(state, items, batches, self.n_jobs)
            with unforked():  # A child gets both changes or neither.
                self._state = replace(state, searches=searches, pairs=pairs)
                self.threshold = "auto"
        return self

    @property
    def calibrated_(self) -> bool:
        """Whether the automatic thresholds were set by strangers."""
        return any(self.fitted_state().searches)

    def check(self, label: Label | None = None) -> findings.Findings:
        """Look for names that look like one person, odd photographs and uncropped images.

        Parameters
        ----------
        label : str or int, optional
            Examine only this person's images. Otherwise all are, or past 4,472 a sample.

        Returns
        -------
        Findings
            With `look_alikes`, `odd_photographs`, `uncropped`, `expected_acceptance` and
            `examined`. Its `messages()` say the problems in words.

        Examples
        --------
        >>> import fastgabor as fg
        >>> images, _ = fg.generate_faces(2, 2)
        >>> model = fg.LocalGaborRecognizer().fit(images[:3], ["Ann", "Anne", "Bob"])
        >>> model.check().look_alikes
        [('Ann', 'Anne')]
        """
        state = self.fitted_state()
        person = None if label is None else state.gallery.person(label)
        return findings.check(state, self._limits(None, None)[1], person, self.n_jobs)

    def save(self, path: PathLike) -> None:
        """Write the model to one file, atomically and readable by its owner alone.

        `fastgabor.load` reads it. A detector that is a callable is not saved. A read-only file is
        not replaced. On Windows the file is only as private as its folder.

        Parameters
        ----------
        path : str or path

        Examples
        --------
        >>> import fastgabor as fg
        >>> images, labels = fg.generate_faces(2, 1)
        >>> model = fg.LocalGaborRecognizer().fit(images, labels)
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/people.fgm")
        ...     fg.load(f"{folder}/people.fgm").classes_.tolist()
        ['person1', 'person2']
        """
        with lock_of(self):  # So that the threshold is the one that goes with the state.
            state = self.fitted_state()
            threshold, rate = self._limits(None, None)
        framing = state.preparation.framing if state.preparation.aligned_only else self.framing
        parameters = {
            "framing": check_choice("framing", framing, FRAMINGS),
            "threshold": "auto",
            "false_match_rate": rate,
            "detector": None,
        }
        if threshold is not None:
            parameters["threshold"] = threshold
        if not callable(self.detector):
            parameters["detector"] = self.detector
        write_model(path, state, parameters)
