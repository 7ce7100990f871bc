"""Runs `verify` on the pairs of each fold, with a model of only what that fold's round allows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from .._runtime.arrays import Array
from .._runtime.checks import check_choice
from .._runtime.errors import InputError
from .._runtime.threads import parallel_for
from ..faces.face_batch import FaceBatch
from ..inputs.pair_files import Pairs
from ..matching.choice import MATCHERS, supports_bfld
from .folds import Round, owners_of, partnered_rounds, rounds
from .listener import Listener

# BFLD holds 0.3 MB for each image that it learns from.
_MOST_TO_LEARN_FROM = 4000
# A model that learns nothing has one image each of this many people, for its automatic threshold.
_MOST_PEOPLE = 40


class Verifier:
    """Verifies the pairs, round by round.

    `places` gives each image's row among `faces`, or -1 if it has no usable face. Only the `usable`
    pairs are scored.
    """

    def __init__(
        self,
        recognizer: Any,
        pairs: Pairs,
        folds: Array,
        faces: FaceBatch,
        places: Array,
        usable: Array,
        listener: Listener,
    ) -> None:
        self._recognizer = recognizer
        self._faces = faces
        self._listener = listener
        self._places = places
        self._owners = owners_of(pairs)
        self._rows = pairs.rows
        self._usable = usable
        wanted = check_choice("matcher", recognizer.matcher, MATCHERS)
        named = pairs.names is not None and wanted != "intersection"
        partnered = partnered_rounds(pairs, folds) if named else []
        self._learns = bool(partnered) and all(map(self._can_learn, partnered))
        if wanted == "bfld" and not self._learns:
            raise InputError(
                "BFLD needs names, and for each fold other people with two or more images:"
                " use a folder for each person or `label_pattern=`, or another matcher"
            )
        self.rounds = partnered if self._learns else rounds(pairs, folds)
        #: The `matcher_` of the rounds' models.
        self.matchers: set[str] = set()
        #: Whether `verify` itself called each pair the same, when its fold was tested.
        self.passed = np.zeros(len(pairs.rows), bool)

    def scores(self) -> Iterator[tuple[Round, Array]]:
        """Each round, and a score for each pair that it tests or tunes by. The rest are -inf."""
        # Rounds that may learn from the same images come together, to share a model.
        ordered = sorted(self.rounds, key=lambda one: one.learnable.tobytes())
        scores = np.full(len(self._rows), -np.inf)
        with self._listener.progress("Evaluating", len(ordered)) as advance:
            for at, one in enumerate(ordered):
                if not (at and np.array_equal(one.learnable, ordered[at - 1].learnable)):
                    model = self._model(one)
                    if self._learns:  # Otherwise a pair's score is the same with any model.
                        scores[:] = -np.inf
                self._verify(model, one.tested | (one.tuning & np.isneginf(scores)), one, scores)
                yield one, np.where(one.tested | one.tuning, scores, -np.inf)
                advance()

    def _verify(self, model: Any, wanted: Array, one: Round, scores: Array) -> None:
        some = np.flatnonzero(wanted & self._usable)

        def work(index: int) -> None:
            pair = some[index]
            places = self._places[self._rows[pair]]
            first = self._faces[places[:1]]
            second = self._faces[places[1:]]
            if one.tested[pair]:
                self.passed[pair], scores[pair] = model.verify(first, second)
            else:  # Only the score is needed, and a threshold saves working out the verdict.
                scores[pair] = model.verify(first, second, threshold=1).score

        parallel_for(len(some), work, model.n_jobs)

    def _learnable(self, one: Round) -> Array:
        """The images with a face that a round may learn from, person by person."""
        rows = np.flatnonzero(one.learnable & (self._places >= 0))
        return rows[np.argsort(self._owners[rows], kind="stable")]

    def _teachers(self, one: Round) -> Array:
        """The images to learn BFLD from. People with only one are left out, as they add little."""
        rows = self._learnable(one)
        return rows[np.bincount(self._owners[rows])[self._owners[rows]] > 1][:_MOST_TO_LEARN_FROM]

    def _can_learn(self, one: Round) -> bool:
        sizes = np.unique(self._owners[self._teachers(one)], return_counts=True)[1]
        return len(sizes) > 1 if self._recognizer.matcher == "bfld" else supports_bfld(sizes)

    def _model(self, one: Round) -> Any:
        model = clone(self._recognizer)
        if self._learns:
            rows = self._teachers(one)
        else:
            rows = self._learnable(one)
            rows = rows[np.unique(self._owners[rows], return_index=True)[1]][:_MOST_PEOPLE]
            model.set_params(matcher="intersection")
        if len(rows):
            model.fit(self._faces[self._places[rows]], self._owners[rows])
            self.matchers.add(model.matcher_)
        else:
            self.matchers.add("intersection")
        return model
