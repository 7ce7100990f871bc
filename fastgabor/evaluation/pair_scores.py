"""Scores pairs of faces once for each fold, learning only from what that fold's round allows.

The matchers "intersection" and "bfld" give the scores of `verify`. "auto" makes more of the other
folds: it normalises intersection by their faces, and adds BFLD where there are names.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import normalize

from .._runtime.arrays import Array
from .._runtime.checks import check_choice
from .._runtime.errors import InputError
from .._runtime.threads import parallel_for
from ..faces.described import Described
from ..matching.bfld import BfldMatcher
from ..matching.choice import MATCHERS, supports_bfld
from ..matching.cohort import masked_mean
from ..matching.references import References
from .folds import Round, owners_of, partnered_rounds, rounds
from .listener import Listener
from .pair_files import Pairs

# The cohort, which scores are normalised against, has one image each of up to _COHORT people. It is
# used only if every round may learn from at least _LEAST_COHORT of them.
_COHORT, _LEAST_COHORT = 80, 10
# BFLD holds 0.3 MB for each image that it learns from.
_MOST_TO_LEARN_FROM = 4000
# Of each block's dimensions, only the strongest serve people that BFLD never saw.
_DIMENSIONS = 25
# "auto" adds a weighted BFLD cosine to the normalised intersection. The weight rises towards
# _BFLD_WEIGHT with the number of people that BFLD learnt from, and is half of it at _HALF_WEIGHT.
_BFLD_WEIGHT, _HALF_WEIGHT = 50, 100
# Faces are embedded this many at a time.
_CHUNK = 64


class PairScorer:
    """Scores the pairs, round by round.

    `places` gives each image's row among `faces`, or -1 if it has no usable face.
    """

    def __init__(
        self,
        recognizer: Any,
        pairs: Pairs,
        folds: Array,
        faces: Described,
        places: Array,
        seed: int,
        listener: Listener,
    ) -> None:
        assert faces.features is not None
        self._templates = faces.features
        self._faces, self._listener, self._n_jobs = faces, listener, recognizer.n_jobs
        self._places, self._owners, self._rows = places, owners_of(pairs), pairs.rows
        self._usable = (places[pairs.rows] >= 0).all(axis=1)
        self._regularization = recognizer.regularization
        self._wanted = check_choice("matcher", recognizer.matcher, MATCHERS)
        # Fit on one face only to get the validated settings. Nothing is learnt from it.
        model = clone(recognizer).set_params(matcher="intersection")
        self._state = model.fit(faces[0], [0]).fitted_state()

        order = np.random.default_rng(seed).permutation(len(places))
        cohort = order[np.sort(np.unique(self._owners[order], return_index=True)[1])][:_COHORT]
        normalises = self._wanted == "auto" and recognizer.tolerant and recognizer.normalize
        self._cohort = cohort[places[cohort] >= 0] if normalises else cohort[:0]

        named = pairs.names is not None and self._wanted != "intersection"
        partnered = partnered_rounds(pairs, folds) if named else []
        self._learns = bool(partnered) and all(map(self._can_learn, partnered))
        if self._wanted == "bfld" and not self._learns:
            raise InputError(
                "BFLD needs names, and for each fold other people with two or more images:"
                " use a folder for each person or --label-pattern, or another matcher"
            )
        self.rounds = partnered if self._learns else rounds(pairs, folds)
        if not all(map(self._can_normalise, self.rounds)):
            self._cohort = cohort[:0]

    @property
    def name(self) -> str:
        """The name of the scoring method in use."""
        if not len(self._cohort):
            return "bfld" if self._learns else "intersection"
        return "bfld + " * self._learns + "normalised intersection"

    def scores(self) -> Iterator[tuple[Round, Array]]:
        """Each round, and a score for each pair that it tests or tunes by. The rest are -inf."""
        intersections = None if self._wanted == "bfld" else self._intersections()
        # Rounds that may learn from the same images come together, to share a projection.
        ordered = sorted(self.rounds, key=lambda one: one.learnable.tobytes())
        with self._listener.progress("Evaluating", len(ordered)) as advance:
            for at, one in enumerate(ordered):
                some = np.flatnonzero((one.tested | one.tuning) & self._usable)
                found = np.full(len(self._rows), -np.inf)
                found[some] = (
                    0 if intersections is None else self._normalised(*intersections, one, some)
                )
                if self._learns:
                    if not (at and np.array_equal(one.learnable, ordered[at - 1].learnable)):
                        projection = self._projection(one)
                    if len(some):
                        found[some] += self._weight(one) * self._cosines(projection, some)
                yield one, found
                advance()

    def _intersections(self) -> tuple[Array, Array]:
        """Each pair's intersection, averaged both ways, and each image's scores for the cohort."""
        ends = self._rows[self._usable].ravel()
        partners = self._places[self._rows[self._usable, ::-1].ravel()]
        order = np.argsort(ends, kind="stable")
        images, starts = np.unique(ends[order], return_index=True)
        groups, cohort = np.split(order, starts[1:]), self._places[self._cohort]
        directed, others = np.empty(len(ends)), np.zeros((len(self._places), len(cohort)))
        matcher, templates = self._state.matcher.for_pairs(), self._templates
        references = References(templates, templates[:, :0], np.arange(len(templates)))

        def work(at: int) -> None:
            probes = self._state.probes(self._faces[self._places[images[at]]])
            rows = np.concatenate([partners[groups[at]], cohort])
            found = matcher.score(probes, references, rows, 1)[0]
            directed[groups[at]], others[images[at]] = np.split(found, [len(groups[at])])
            advance()

        with self._listener.progress("Comparing", len(images)) as advance:
            parallel_for(len(images), work, self._n_jobs)
        scores = np.zeros(len(self._rows))
        scores[self._usable] = directed.reshape(-1, 2).mean(axis=1)
        return scores, others

    def _normalised(self, scores: Array, others: Array, one: Round, some: Array) -> Array:
        """Scores of `some` pairs, in deviations above their faces' scores for other people."""
        if not len(self._cohort):
            return scores[some]
        kept = one.learnable[self._cohort] & (self._owners[:, None] != self._owners[self._cohort])
        level = masked_mean(others, kept)
        deviation = np.sqrt(masked_mean((others - level[:, None]) ** 2, kept)).clip(1e-3)
        ends = self._rows[some]
        return np.mean((scores[some, None] - level[ends]) / deviation[ends], axis=1)

    def _teachers(self, one: Round) -> Array:
        """The images to learn from. People with only one are left out, as they add little."""
        rows = np.flatnonzero(one.learnable & (self._places >= 0))
        rows = rows[np.argsort(self._owners[rows], kind="stable")]
        return rows[np.bincount(self._owners[rows])[self._owners[rows]] > 1][:_MOST_TO_LEARN_FROM]

    def _can_learn(self, one: Round) -> bool:
        sizes = np.unique(self._owners[self._teachers(one)], return_counts=True)[1]
        if self._wanted == "bfld":
            return len(sizes) > 1
        # Plain intersection is on no scale that a cosine could be added to.
        return supports_bfld(sizes) and self._can_normalise(one)

    def _can_normalise(self, one: Round) -> bool:
        return bool(one.learnable[self._cohort].sum() >= _LEAST_COHORT)

    def _weight(self, one: Round) -> float:
        """What a round's cosines are multiplied by."""
        people = len(np.unique(self._owners[self._teachers(one)]))
        return 1 if self._wanted == "bfld" else _BFLD_WEIGHT * people / (people + _HALF_WEIGHT)

    def _projection(self, one: Round) -> BfldMatcher:
        rows, layout = self._teachers(one), self._state.matcher.layout
        owners = np.unique(self._owners[rows], return_inverse=True)[1]
        found = BfldMatcher.fit(
            layout, self._templates, self._places[rows], owners, self._regularization, self._n_jobs
        )
        return found if self._wanted == "bfld" else found.strongest(_DIMENSIONS)

    def _cosines(self, projection: BfldMatcher, some: Array) -> Array:
        """The BFLD scores of some pairs."""
        images, ends = np.unique(self._places[self._rows[some]].ravel(), return_inverse=True)
        layout, parts = projection.layout, []
        for at in range(0, len(images), _CHUNK):
            counts = self._templates[images[at : at + _CHUNK]]
            sides = projection.embed(layout.with_mirrors(counts), self._n_jobs)
            parts.append(sides.reshape(-1, len(counts), projection.width))
        # (sides, images, dimensions): each face and, if it may be tried, its mirror image.
        vectors = np.concatenate(parts, axis=1)
        if self._wanted == "auto":  # Face plus mirror image keeps what pose and light change least.
            vectors = normalize(vectors.sum(axis=0))[None]
        cosines = [
            ((vectors[:, a] @ vectors[0, b]).max() + (vectors[:, b] @ vectors[0, a]).max()) / 2
            for a, b in ends.reshape(-1, 2)
        ]
        return np.array(cosines)
