"""What both recognisers do in the same way."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from .._runtime.arrays import Array
from .._runtime.checks import check_choice, check_integer, check_number, check_pair
from .._runtime.errors import InputError
from .._runtime.files import PathLike
from .._runtime.threads import for_each_image, free_threads
from ..faces.described import Described, as_collection, prepare
from ..faces.preparation import Preparation
from ..images.collection import Images, map_images
from ..matching.short_list import search
from ..storage import container
from ..storage.settings import as_parameters
from .gallery import best_per_person
from .results import Match
from .state import Descriptor, State
from .strangers import Calibration

# Probes are scored this many at a time, so that memory does not grow with their number.
_CHUNK = 128
# A thread takes up to this many at once: BFLD is quicker for several, and each needs a few MB.
_GROUP = 16


class Recognizer(ClassifierMixin, BaseEstimator):
    """A classifier of face images that can also say "nobody I know"."""

    size: tuple[int, int]
    illumination: str | None
    threshold: str | float
    false_match_rate: float
    detector: Any
    n_jobs: int | None

    _state: State
    #: The parameter that is an estimator, and the class whose defaults None stands for.
    _nested: tuple[str, type]

    def _descriptor(self) -> Descriptor:
        """The validated settings that decide the features."""
        raise NotImplementedError

    def _thresholds(
        self, state: Any, probes: Described, scores: Array, rate: float
    ) -> Array | float:
        """What each probe's best score must reach."""
        raise NotImplementedError

    def _calibration(self, state: Any) -> Calibration | None:
        """How strangers score, if that is known."""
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
        return Preparation(check_pair("size", self.size), self.illumination)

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
        features: bool = True,
        first: int = 0,
    ) -> Described:
        token = preparation.size, preparation.illumination, descriptor
        images = as_collection(images)
        if isinstance(images, Described):
            if images.settings != token:
                raise InputError("these faces were described with other settings")
            return images
        faces = prepare(images, replace(preparation, detector=self.detector), self.n_jobs, first)
        assert preparation.size is not None
        rows = (
            map_images(descriptor.row, faces.pixels, self.n_jobs, preparation.size)
            if features
            else None
        )
        return replace(faces, features=rows, settings=token)

    def describe(self, images: Images) -> Described:
        """Extract features once, for use in place of `images` in many calls. It needs no fit."""
        return self._describe(images, self._preparation(), self._descriptor())

    def _chunks(self, state: State, images: Images, features: bool) -> Iterator[Described]:
        items = as_collection(images)
        for at in range(0, len(items), _CHUNK):
            yield self._describe(
                items[at : at + _CHUNK], state.preparation, state.descriptor, features, at
            )

    def _in_groups(self, faces: Described, work: Callable[[Described], Array]) -> Array:
        """Join `work` on small groups of the faces, side by side."""
        step = min(_GROUP, -(-len(faces) // free_threads(self.n_jobs)))
        parts: list[Any] = [faces[at : at + step] for at in range(0, len(faces), step)]
        for_each_image(len(parts), lambda at: parts.__setitem__(at, work(parts[at])), self.n_jobs)
        return np.concatenate(parts)

    def _scores(self, state: State, faces: Described, short: bool) -> Array:
        """(faces, people). With `short`, people who cannot come first may get -inf."""
        references = state.gallery.references
        scores = self._in_groups(
            faces,
            lambda some: search(state.matcher, state.probes(some), references, short, self.n_jobs),
        )
        return best_per_person(scores, references.owners)

    def _all_scores(self, state: State, images: Images, short: bool) -> Iterator[Array]:
        if not len(state.gallery.classes):
            raise InputError("nobody is enrolled")
        yield np.empty((0, len(state.gallery.classes)))
        for probes in self._chunks(state, images, False):
            yield self._scores(state, probes, short)

    def decision_function(self, images: Images) -> Array:
        """Scores (n, people) in the order of `classes_`, also for two. Higher is more alike."""
        return np.concatenate(list(self._all_scores(self.fitted_state(), images, False)))

    def predict(self, images: Images) -> Array:
        """The likeliest person for each image. This always names someone; `identify` need not."""
        state = self.fitted_state()
        best = [scores.argmax(axis=1) for scores in self._all_scores(state, images, True)]
        return state.gallery.classes[np.concatenate(best)]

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
        matches = []
        for probes in self._chunks(state, images, False):
            if not len(state.gallery.classes):
                matches += [Match(None, 0.0, []) for _ in range(len(probes))]
                continue
            scores = self._scores(state, probes, top <= 8)
            needed = self._thresholds(state, probes, scores, rate) if fixed is None else fixed
            known = probes.plausible & (scores.max(axis=1) >= needed)
            for row, named in zip(scores, known, strict=True):
                scored = np.flatnonzero(row > -np.inf)
                best = scored[np.argsort(-row[scored], kind="stable")[:top]]
                candidates = list(
                    zip(state.gallery.classes[best].tolist(), row[best].tolist(), strict=True)
                )
                matches.append(
                    Match(candidates[0][0] if named else None, candidates[0][1], candidates)
                )
        return matches

    def save(self, path: PathLike) -> None:
        """Write the model to one file, atomically and readable by its owner alone.

        `fastgabor.load` reads it. A detector that is a callable is not saved.
        """
        state, (threshold, rate) = self.fitted_state(), self._limits(None, None)
        fields, arrays = self._to_stored(state)
        fields["parameters"] |= {
            "size": state.preparation.size,
            "illumination": state.preparation.illumination,
            "threshold": "auto" if threshold is None else threshold,
            "false_match_rate": rate,
            "detector": None if callable(self.detector) else self.detector,
        }
        calibration = self._calibration(state)
        fields |= {
            "aligned": state.preparation.aligned_only,
            "calibration": calibration and asdict(calibration),
        }
        container.write(path, fields, arrays)

    @classmethod
    def _from_stored(cls, fields: dict[str, Any], arrays: dict[str, Array]) -> Self:
        parameters, stored = as_parameters(fields["parameters"]), fields["calibration"]
        check_choice("detector", parameters["detector"], (None, "opencv"))
        model = cls._restored(parameters, fields, arrays)
        model._state = replace(
            model._state,
            preparation=replace(model._state.preparation, aligned_only=bool(fields["aligned"])),
            trials=[None if stored is None else Calibration.from_json(stored)],
        )
        return model
