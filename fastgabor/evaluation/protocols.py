"""Divides a set into what is learnt, enrolled and tested, and scores each division."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from .._runtime.arrays import Array
from .._runtime.checks import check_choice, check_integer
from .._runtime.errors import InputError
from .._runtime.threads import parallel_map
from ..faces.face_batch import FaceBatch
from ..matching.choice import MATCHERS, supports_bfld
from ..matching.probe import TURNS
from ..recognition.gallery import best_per_person
from ..recognition.local import LocalGaborRecognizer
from ..recognition.open_set import score_people
from ..recognition.state import turnable
from .datasets import Dataset

# The most pairs of images that are scored once for all splits.
_MOST_PAIRS = 3 * 10**7


class Split(NamedTuple):
    """One division of a set, as arrays of row numbers."""

    name: str
    gallery: Array
    probes: Array
    #: What a projection is learnt from, if not the gallery.
    train: Array | None = None

    @property
    def learnt(self) -> Array:
        """The rows that a projection may be learnt from."""
        return self.gallery if self.train is None else self.train


@dataclass(frozen=True)
class Outcome:
    """One split's scores."""

    split: Split
    #: The gallery's people, the probes' true labels, and the scores (probes, people).
    classes: Array
    truth: Array
    scores: Array
    matcher: str
    training_seconds: float = 0.0
    epochs: int = 0


def random_splits(labels: Array, per_person: int | None, count: int, seed: int) -> list[Split]:
    """Train on `per_person` random images of each person, or on half. The rest are probes.

    A person with no more than that is enrolled but not tested.
    """
    rng = np.random.default_rng(check_integer("the seed", seed, 0))
    owners, sizes = np.unique(labels, return_inverse=True, return_counts=True)[1:]
    if per_person is None:
        wanted = (sizes + 1) // 2
    else:
        wanted = np.full(len(sizes), check_integer("images per person", per_person))
    if np.all(sizes <= wanted):
        raise InputError(
            f"nobody has more than {sizes.max()} images, so none is left to test: train on fewer"
        )
    firsts = np.cumsum(sizes) - sizes
    splits = []
    for number in range(check_integer("the number of splits", count, 1, 10_000)):
        order = np.lexsort((rng.random(len(labels)), owners))
        people = owners[order]
        ranks = np.arange(len(labels)) - firsts[people]
        chosen = ranks < wanted[people]
        splits.append(Split(f"split {number + 1}", np.sort(order[chosen]), np.sort(order[~chosen])))
    return splits


def leave_one_out(labels: Array) -> list[Split]:
    """Test each image against all the others, unless it is its person's only one."""
    owners, sizes = np.unique(labels, return_inverse=True, return_counts=True)[1:]
    rows = np.arange(len(labels))
    if sizes.max() < 2:
        raise InputError("nobody has two images, so none is left to test")
    return [
        Split(f"image {row + 1}", np.delete(rows, row), rows[[row]])
        for row in rows[sizes[owners] > 1]
    ]


def prescribed_splits(dataset: Dataset) -> list[Split]:
    """One split for each of a set's own sets of probes."""
    rows = {name: np.flatnonzero(mask) for name, mask in dataset.parts.items()}
    gallery = rows.pop("gallery")
    train = rows.pop("train", None)
    splits = [Split(name, gallery, probes, train) for name, probes in rows.items() if len(probes)]
    if not splits or not len(gallery):
        raise InputError("the set has no gallery, or no probes")
    return splits


def score_splits(
    recognizer: Any,
    faces: FaceBatch,
    labels: Array,
    splits: Sequence[Split],
    advance: Callable[[], object] = lambda: None,
) -> list[Outcome]:
    """Score described faces. `advance` is called after each split."""
    if len(np.unique(labels)) < 2:
        raise InputError("an evaluation needs at least 2 people")
    if _is_plain_intersection(recognizer, labels, splits):
        score = _plain_outcomes
    else:
        score = _fitted_outcomes
    outcomes = []
    for outcome in score(recognizer, faces, labels, splits):
        outcomes.append(outcome)
        advance()
    return outcomes


def _matcher_for(recognizer: LocalGaborRecognizer, labels: Array) -> str:
    """The matcher that images with these labels get."""
    if recognizer.matcher != "auto":
        return check_choice("matcher", recognizer.matcher, MATCHERS)
    return "bfld" if supports_bfld(np.unique(labels, return_counts=True)[1]) else "intersection"


def _by_person(
    split: Split, labels: Array, pairs: Array, matcher: str, seconds: float = 0.0
) -> Outcome:
    classes, owners = np.unique(labels[split.gallery], return_inverse=True)
    return Outcome(
        split, classes, labels[split.probes], best_per_person(pairs, owners), matcher, seconds
    )


def _is_plain_intersection(recognizer: Any, labels: Array, splits: Sequence[Split]) -> bool:
    """Whether a pair's score is the same in every split."""
    if not isinstance(recognizer, LocalGaborRecognizer) or recognizer.tolerant:
        return False
    return not any(_matcher_for(recognizer, labels[split.learnt]) == "bfld" for split in splits)


class _Intersections:
    """Each probe's intersection with each gallery image, worked out once for several splits."""

    def __init__(self, recognizer: Any, faces: FaceBatch, splits: Sequence[Split]) -> None:
        self._probes, self._gallery = _all_rows(splits)
        model = clone(recognizer).set_params(matcher="intersection")
        state = model.fit(faces[self._gallery], self._gallery).fitted_state()
        matcher = state.intersection
        references = state.gallery.references
        rows = np.arange(len(references))
        angles = [0]
        if matcher.turn and any(turnable(faces, references)):
            angles.extend(TURNS)

        def work(index: int) -> Any:
            (probe,) = state.probes(faces[self._probes[[index]]])
            if not matcher.layout.tolerant:
                return matcher.score([probe], references, rows, 1)
            templates = references.templates
            return [probe.scores(matcher.layout, templates, rows, angle, 1) for angle in angles]

        self._scores = np.array(parallel_map(len(self._probes), work, model.n_jobs))

    def of(self, split: Split) -> Array:
        """(probes, angles, gallery), before anything that depends on the rest of the gallery."""
        rows = np.searchsorted(self._probes, split.probes)
        columns = np.searchsorted(self._gallery, split.gallery)
        return self._scores[rows][..., columns]


def _all_rows(splits: Sequence[Split]) -> tuple[Array, Array]:
    """The rows that are a probe in any split, and those that are in any gallery."""
    probes = np.unique(np.concatenate([split.probes for split in splits]))
    gallery = np.unique(np.concatenate([split.gallery for split in splits]))
    return probes, gallery


def _count_pairs(splits: Sequence[Split]) -> int:
    """The size of the splits' `_Intersections`."""
    probes, gallery = _all_rows(splits)
    return len(probes) * len(gallery)


def _plain_outcomes(
    recognizer: Any, faces: FaceBatch, labels: Array, splits: Sequence[Split]
) -> Iterator[Outcome]:
    """Plain intersection needs no model for each split."""
    groups = [splits]
    if _count_pairs(splits) > _MOST_PAIRS:
        groups = [[split] for split in splits]
    for group in groups:
        intersections = _Intersections(recognizer, faces, group)
        for split in group:
            yield _by_person(split, labels, intersections.of(split)[:, 0], "intersection")


def _is_worth_sharing(recognizer: Any, splits: Sequence[Split]) -> bool:
    """Whether the splits would otherwise work out the same tolerant intersections again."""
    if not isinstance(recognizer, LocalGaborRecognizer):
        return False
    if recognizer.matcher == "bfld" or not recognizer.tolerant:
        return False
    apart = sum(_count_pairs([split]) for split in splits)
    return _count_pairs(splits) < min(apart, _MOST_PAIRS)


def _fitted_outcomes(
    recognizer: Any, faces: FaceBatch, labels: Array, splits: Sequence[Split]
) -> Iterator[Outcome]:
    """Fit a model for each split."""
    shared = None
    if _is_worth_sharing(recognizer, splits):
        shared = _Intersections(recognizer, faces, splits)
    is_local = isinstance(recognizer, LocalGaborRecognizer)
    learnt = None
    for split in splits:
        learns_apart = (
            is_local
            and split.train is not None
            and _matcher_for(recognizer, labels[split.train]) == "bfld"
        )
        rows = split.learnt if learns_apart else split.gallery
        if rows is not learnt:  # Sets of probes share one training set.
            learnt = rows
            model, seconds = _fit(recognizer, faces[rows], labels[rows], split, learns_apart)
        matcher = model.fitted_state().matcher.name
        probes = faces[split.probes]
        if learns_apart:
            pairs = model.compare(probes, faces[split.gallery])
            yield _by_person(split, labels, pairs, matcher, seconds)
            continue
        if shared is None:
            scores = model.scores(probes)
        else:
            scores = _scores_given(model, probes, shared.of(split))
        epochs = 0 if is_local else model.network_.n_epochs_
        truth = labels[split.probes]
        yield Outcome(split, model.classes_, truth, scores, matcher, seconds, epochs)


def _fit(
    recognizer: Any, faces: FaceBatch, labels: Array, split: Split, learns_apart: bool
) -> tuple[Any, float]:
    """A fitted copy of the recogniser, and the seconds that fitting took."""
    model = clone(recognizer)
    if isinstance(model, LocalGaborRecognizer) and split.train is not None and not learns_apart:
        model.set_params(matcher="intersection")  # It must not learn from the gallery instead.
    start = time.perf_counter()
    model.fit(faces, labels)
    return model, time.perf_counter() - start


def _scores_given(model: Any, faces: FaceBatch, intersections: Array) -> Array:
    """The model's `scores`, where the faces' tolerant intersections with its gallery are known."""
    state = model.fitted_state()

    def work(index: int) -> Array:
        (probe,) = state.probes(faces[index])
        probe.remember(intersections[index])
        return score_people(state, [probe], False, 1)[0]

    return np.array(parallel_map(len(faces), work, model.n_jobs))


def open_set(
    recognizer: Any, faces: FaceBatch, labels: Array, splits: Sequence[Split], seed: int
) -> dict[str, Any]:
    """How `identify` does at its own threshold, with 3 in 8 people left out as strangers.

    Where a split has training images, the matcher is chosen and learnt from those alone.
    """
    rng = np.random.default_rng(seed)
    named = []
    right = []
    matchers = set()
    local = isinstance(recognizer, LocalGaborRecognizer)
    learnt = None
    for split in splits:
        people = np.unique(labels[split.gallery])
        enrolled = rng.permutation(people)[: max(1, len(people) * 5 // 8)]
        gallery = split.gallery[np.isin(labels[split.gallery], enrolled)]
        probes = np.setdiff1d(np.union1d(split.gallery, split.probes), gallery)
        if local and split.train is not None:
            if split.train is not learnt:  # Sets of probes share one training set.
                learnt = split.train
                # Under "auto", enrolling other people would choose and learn afresh.
                taught = clone(recognizer).set_params(
                    matcher=_matcher_for(recognizer, labels[learnt])
                )
                taught.fit(faces[learnt], labels[learnt])
            model = taught.clear().enroll(faces[gallery], labels[gallery])
        else:
            model = clone(recognizer).fit(faces[gallery], labels[gallery])
        matchers.add(model.fitted_state().matcher.name)
        matches = model.identify(faces[probes])
        for match, label, known in zip(
            matches, labels[probes], np.isin(labels[probes], enrolled), strict=True
        ):
            if known:
                right.append(match.label == label)
            else:
                named.append(match.label is not None)
    if not (named and right):
        raise InputError("too few people and images to leave some out as strangers")
    rates = {"strangers_named": float(np.mean(named)), "known_named_rightly": float(np.mean(right))}
    return {
        "matcher": "+".join(sorted(matchers)),
        "enrolled": len(enrolled),
        "stranger_searches": len(named),
        "known_searches": len(right),
        **rates,
    }
