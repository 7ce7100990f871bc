"""What both recognisers do in the same way."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from .._runtime.arrays import Array
from .._runtime.checks import check_choice, check_integer, check_number, check_pair
from .._runtime.errors import InputError
from .._runtime.files import PathLike
from ..images.collection import Images
from ..images.preparation import Preparation
from .faces import Described, as_collection, prepare
from .results import Match

# Probes are scored this many at a time, so that memory does not grow with their number.
_CHUNK = 128


class Recognizer(ClassifierMixin, BaseEstimator):
    """A classifier of face images that can also say "nobody I know"."""

    size: tuple[int, int]
    illumination: str | None
    threshold: str | float
    false_match_rate: float
    detector: Any
    n_jobs: int | None

    #: Everything learnt. It is replaced whole and never changed, so that threads need no lock.
    #: It has `classes`, `preparation` and `recipe`.
    _state: Any
    #: The parameter that is an estimator, and the class whose defaults None stands for.
    _nested: tuple[str, type]

    def _recipe(self) -> Any:
        """The validated settings that decide the features."""
        raise NotImplementedError

    def _extract(self, recipe: Any, pixels: Array) -> Array:
        raise NotImplementedError

    def _scores(self, state: Any, probes: Described, short: bool) -> Array:
        """(probes, people). With `short`, people who cannot come first may get -inf."""
        raise NotImplementedError

    def _thresholds(
        self, state: Any, probes: Described, scores: Array, rate: float
    ) -> Array | float:
        """What each probe's best score must reach."""
        raise NotImplementedError

    def _needs_features(self, state: Any) -> bool:
        """Whether `_scores` reads the probes' features, and not just their pixels."""
        return True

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

    def _fitted(self) -> Any:
        if not hasattr(self, "_state"):
            check_is_fitted(self)
        return self._state

    @property
    def classes_(self) -> Array:
        """The people, sorted."""
        return self._fitted().classes

    @property
    def aligned_(self) -> bool:
        """Whether the faces were aligned by their eyes, so that later ones must be too."""
        return self._fitted().preparation.aligned_only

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
        recipe: Any,
        features: bool = True,
        first: int = 0,
    ) -> Described:
        token = preparation.size, preparation.illumination, recipe
        images = as_collection(images)
        if isinstance(images, Described):
            if images.recipe != token:
                raise InputError("these faces were described with other settings")
            return images
        faces = prepare(images, replace(preparation, detector=self.detector), self.n_jobs, first)
        return replace(
            faces, features=self._extract(recipe, faces.pixels) if features else None, recipe=token
        )

    def describe(self, images: Images) -> Described:
        """Extract features once, for use in place of `images` in many calls. It needs no fit."""
        return self._describe(images, self._preparation(), self._recipe())

    def _chunks(self, state: Any, images: Images, features: bool) -> Iterator[Described]:
        items = as_collection(images)
        for at in range(0, len(items), _CHUNK):
            yield self._describe(
                items[at : at + _CHUNK], state.preparation, state.recipe, features, at
            )

    def _all_scores(self, state: Any, images: Images, short: bool) -> Iterator[Array]:
        if not len(state.classes):
            raise InputError("nobody is enrolled")
        yield np.empty((0, len(state.classes)))
        for probes in self._chunks(state, images, self._needs_features(state)):
            yield self._scores(state, probes, short)

    def decision_function(self, images: Images) -> Array:
        """Scores (n, people) in the order of `classes_`, also for two. Higher is more alike."""
        return np.concatenate(list(self._all_scores(self._fitted(), images, False)))

    def predict(self, images: Images) -> Array:
        """The likeliest person for each image. This always names someone; `identify` need not."""
        state = self._fitted()
        best = [scores.argmax(axis=1) for scores in self._all_scores(state, images, True)]
        return state.classes[np.concatenate(best)]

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
        state, top = self._fitted(), check_integer("top", top)
        fixed, rate = self._limits(threshold, false_match_rate)
        matches = []
        for probes in self._chunks(state, images, self._needs_features(state)):
            if not len(state.classes):
                matches += [Match(None, 0.0, []) for _ in range(len(probes))]
                continue
            scores = self._scores(state, probes, top <= 8)
            needed = self._thresholds(state, probes, scores, rate) if fixed is None else fixed
            known = probes.plausible & (scores.max(axis=1) >= needed)
            for row, named in zip(scores, known, strict=True):
                scored = np.flatnonzero(row > -np.inf)
                best = scored[np.argsort(-row[scored], kind="stable")[:top]]
                candidates = list(
                    zip(state.classes[best].tolist(), row[best].tolist(), strict=True)
                )
                matches.append(
                    Match(candidates[0][0] if named else None, candidates[0][1], candidates)
                )
        return matches

    def save(self, path: PathLike) -> None:
        """Write the model to one file, atomically and readable by its owner alone.

        `fastgabor.load` reads it. A detector that is a callable is not saved.
        """
        from .persistence import save  # That module knows both recognisers, and so imports this.

        save(self, path)
