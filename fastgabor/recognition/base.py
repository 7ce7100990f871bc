"""What both recognisers do in the same way."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from .._runtime.arrays import Array, take
from .._runtime.checks import check_choice, check_integer, check_number, check_pair
from .._runtime.errors import InputError
from .._runtime.files import PathLike
from .._runtime.threads import free_threads, lock_of, parallel_map
from ..faces.alignment import FRAMINGS
from ..faces.described import Described, as_collection, check_framings, prepare
from ..faces.detection import DETECTORS
from ..faces.preparation import Preparation
from ..images.collection import Images
from ..storage import container
from ..storage.format2 import as_parameters
from . import checking, judging
from .calibration import LEAST_STRANGERS, Calibration, Tail
from .evidence import STANDARD_WIDTH, gives_standard_templates, standard_layout
from .labels import Label, as_enrolled, as_labels
from .results import Match
from .state import Descriptor, State

T = TypeVar("T")

# Images are prepared this many at a time, so that memory does not grow with their number.
_CHUNK = 128
# A thread scores up to this many at once: BFLD is quicker for several, and each needs a few MB.
_GROUP = 4
# Calibrating pairs up at most this many strangers, for `verify`.
_MOST_PAIRS = 500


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

    def _to_stored(self, state: Any) -> tuple[dict[str, Any], dict[str, Array]]:
        """The fields and arrays of a model file that are this kind's own."""
        raise NotImplementedError

    @classmethod
    def _restored(
        cls, parameters: dict[str, Any], fields: dict[str, Any], arrays: dict[str, Array]
    ) -> Self:
        """Undo `_to_stored`."""
        raise NotImplementedError

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. Those of the inner estimator can be set also while that is None."""
        name, default = self._nested
        if params.get(name, getattr(self, name)) is None and any(
            key.startswith(f"{name}__") for key in params
        ):
            params[name] = default()
        return super().set_params(**params)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    def fitted_state(self) -> Any:
        """For fastgabor's own use: the `State`."""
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
        self._limits(None, None)
        return Preparation(check_pair("size", self.size), self.illumination, framing=self.framing)

    def _limits(self, threshold: float | None, rate: float | None) -> tuple[float | None, float]:
        """The threshold, if it is not automatic, and the rate. A call's own come first."""
        given = self.threshold if threshold is None and rate is None else threshold
        if isinstance(given, str):
            check_choice("threshold", given, ("auto",))
        fixed = (
            None if given is None or isinstance(given, str) else check_number("threshold", given)
        )
        rate = self.false_match_rate if rate is None else rate
        return fixed, check_number("false_match_rate", rate, 1e-12, 0.5)

    def _describe(
        self,
        images: Images,
        preparation: Preparation,
        descriptor: Descriptor,
        *,
        features: bool = True,
        standard: bool = True,
        first: int = 0,
    ) -> Described:
        """With `standard`, also as the decision rule takes them, where that differs."""
        settings = preparation.size, preparation.illumination, descriptor
        images = as_collection(images)
        if isinstance(images, Described):
            if images.settings != settings:
                raise InputError("these faces were described with other settings")
            check_framings(images, preparation, first)
            return images

        def with_features(faces: Described, descriptor: Descriptor) -> Described:
            return replace(faces, features=descriptor.rows(faces.pixels, self.n_jobs))

        standard = standard and not gives_standard_templates(descriptor, preparation)
        faces = prepare(
            images, replace(preparation, detector=self.detector), standard, self.n_jobs, first
        )
        if features and faces.standard is not None:
            faces = replace(
                faces, standard=with_features(faces.standard, standard_layout(True).coder)
            )
        return replace(with_features(faces, descriptor) if features else faces, settings=settings)

    def describe(self, images: Images) -> Described:
        """Extract features once, for use in place of `images` in many calls.

        It needs no fit. After one, faces are framed as the model's were.
        """
        preparation = self._preparation()
        if hasattr(self, "_state"):
            preparation = replace(
                self._state.preparation, size=preparation.size, illumination=self.illumination
            )
        return self._describe(images, preparation, self._descriptor())

    def _chunks(self, state: State, images: Images, **options: bool) -> Iterator[Described]:
        items = as_collection(images)
        for at in range(0, len(items), _CHUNK):
            some = items[at : at + _CHUNK]
            yield self._describe(some, state.preparation, state.descriptor, first=at, **options)

    def _in_groups(
        self, state: State, images: Images, work: Callable[[Described], T], standard: bool
    ) -> Iterator[T]:
        """`work` on small groups of probes, side by side, in order."""

        def split(faces: Described) -> list[T]:
            step = min(_GROUP, -(-len(faces) // free_threads(self.n_jobs)))
            count = -(-len(faces) // step)
            return parallel_map(
                count, lambda at: work(faces[at * step : (at + 1) * step]), self.n_jobs
            )

        for faces in self._chunks(state, images, features=False, standard=standard):
            yield from split(faces)

    def _scores(self, state: State, images: Images, short: bool) -> Iterator[Array]:
        if not len(state.gallery):
            raise InputError("nobody is enrolled")
        yield np.empty((0, len(state.gallery.classes)))
        yield from self._in_groups(
            state,
            images,
            lambda faces: judging.score_people(state, state.probes(faces), short, self.n_jobs),
            False,
        )

    def decision_function(self, images: Images) -> Array:
        """Scores (n, people) in the order of `classes_`, also for two. Higher is more alike."""
        return np.concatenate(list(self._scores(self.fitted_state(), images, False)))

    def predict(self, images: Images) -> Array:
        """The likeliest person for each image. This always names someone; `identify` need not."""
        state = self.fitted_state()
        best = [scores.argmax(axis=1) for scores in self._scores(state, images, True)]
        return state.gallery.classes[np.concatenate(best)]

    def score(self, X: Images, y: Any, sample_weight: Any = None) -> float:
        """The share of the images `X` for which `predict` gives the label in `y`."""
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
        top : int
            How many candidates to list.
        threshold, false_match_rate : float, optional
            In place of the recogniser's own. The rate is the share of searches for a stranger
            that may name someone.
        """
        state, top = self.fitted_state(), check_integer("top", top)
        fixed, rate = self._limits(threshold, false_match_rate)
        classes, short = state.gallery.classes, top <= 8

        def match(faces: Described) -> list[Match]:
            if not len(classes):
                return [Match(None, 0.0, []) for _ in range(len(faces))]
            needed: Array | float
            if fixed is None:
                judging.check_decidable(state, state.searches)
                scores, weigh = judging.judge_search(state, faces, short, self.n_jobs)
                needed = state.searches.margins(weigh, rate).threshold(scores.max(axis=1))
            else:
                scores, needed = (
                    judging.score_people(state, state.probes(faces), short, self.n_jobs),
                    fixed,
                )
            thresholds = np.where(faces.plausible, needed, np.inf)
            return [
                Match.among(classes, row, top, at)
                for row, at in zip(scores, thresholds, strict=True)
            ]

        return [
            one for some in self._in_groups(state, images, match, fixed is None) for one in some
        ]

    def calibrate(self, strangers: Images) -> Self:
        """Set the automatic thresholds by images of people who are not enrolled.

        The thresholds otherwise allow for the worst camera known, so this usually lets more known
        faces in. It is saved with the model, holds for every `false_match_rate` and as people are
        enrolled and removed, and lasts until the next `fit`. It replaces a numeric `threshold`.

        Parameters
        ----------
        strangers : collection of images
            At least 20, and better 100 or more, of many people, photographed as the probes will
            be. Nothing of them is kept.
        """
        with lock_of(self):
            state = self.fitted_state()
            if not len(state.gallery):
                raise InputError("nobody is enrolled")

            def measure(faces: Described) -> tuple[Array, Described]:
                usable = np.flatnonzero(faces.plausible)
                return judging.search_margins(state, faces, self.n_jobs)[usable], faces[usable]

            parts, paired = [np.empty((0, 2))], list[Described]()
            for some, faces in self._in_groups(state, strangers, measure, True):
                parts.append(some)
                paired += [faces[row] for row in range(min(len(faces), _MOST_PAIRS - len(paired)))]
            margins = np.concatenate(parts)
            # Copies of one image say no more than it does.
            margins = margins[np.unique(margins[:, 1], return_index=True)[1]]
            if len(margins) < LEAST_STRANGERS:
                raise InputError(
                    f"calibrating needs at least {LEAST_STRANGERS} different images of strangers,"
                    f" not {len(margins)}"
                )
            state = replace(state, searches=Calibration(*map(Tail.of, margins.T)))
            if state.standard is not None:
                margins = judging.pair_margins(state, as_collection(paired), self.n_jobs)
                state = replace(state, pairs=Calibration(*map(Tail.of_pairs, margins.T)))
            self._state = state
            self.threshold = "auto"
        return self

    @property
    def calibrated_(self) -> bool:
        """Whether the automatic thresholds were set by strangers."""
        return any(self.fitted_state().searches)

    def check(self, label: Label | None = None) -> checking.Findings:
        """Look for names that look like one person, odd photographs and uncropped images.

        Parameters
        ----------
        label : optional
            Examine only this person's images. Otherwise all are, or past 4,472 a sample.

        Returns
        -------
        Findings
            With `look_alikes`, `odd_photographs`, `uncropped`, `expected_acceptance` and
            `examined`. Its `messages()` say the problems in words.
        """
        state = self.fitted_state()
        person = None if label is None else state.gallery.person(label)
        return checking.check(state, self._limits(None, None)[1], person, self.n_jobs)

    def save(self, path: PathLike) -> None:
        """Write the model to one file, atomically and readable by its owner alone.

        `fastgabor.load` reads it. A detector that is a callable is not saved. A read-only file is
        not replaced.
        """
        with lock_of(self):  # So that the threshold is the one that goes with the state.
            state, (threshold, rate) = self.fitted_state(), self._limits(None, None)
        preparation, gallery = state.preparation, state.gallery
        fields, arrays = self._to_stored(state)
        fields["parameters"] |= {
            "size": preparation.size,
            "illumination": preparation.illumination,
            "framing": preparation.framing
            if preparation.aligned_only
            else check_choice("framing", self.framing, FRAMINGS),
            "threshold": "auto" if threshold is None else threshold,
            "false_match_rate": rate,
            "detector": None if callable(self.detector) else self.detector,
        }
        fields |= {"labels": gallery.labels.tolist(), "aligned": preparation.aligned_only}
        fields |= {"searches": state.searches, "pairs": state.pairs}
        container.write(
            path,
            fields,
            arrays | ({"standard": gallery.standard} if gallery.standard.shape[1] else {}),
        )

    @classmethod
    def _from_stored(cls, fields: dict[str, Any], arrays: dict[str, Array]) -> Self:
        parameters, aligned = as_parameters(fields["parameters"]), bool(fields["aligned"])
        check_choice("detector", parameters["detector"], (None, *DETECTORS))
        model = cls._restored(parameters, fields, arrays)
        state, calibrations = model._state, (fields["searches"], fields["pairs"])
        if "standard" in arrays:
            standard = take(arrays, "standard", np.uint8, len(state.gallery), STANDARD_WIDTH)
            state = replace(state, gallery=replace(state.gallery, standard=standard))
        elif not gives_standard_templates(state.descriptor, state.preparation):
            state, calibrations = (
                replace(state, standard=None),
                fields.get("trials") or calibrations,
            )
        searches, pairs = map(Calibration.from_json, calibrations)
        preparation = replace(
            state.preparation, aligned_only=aligned, framing=model.framing if aligned else "paper"
        )
        model._state = replace(state, preparation=preparation, searches=searches, pairs=pairs)
        return model
