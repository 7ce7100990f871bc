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
from ..faces.face_batch import Described
from ..matching.choice import MATCHERS, supports_bfld
from ..matching.probe import TURNS, Probe
from ..recognition.gallery import best_per_person
from ..recognition.local import LocalGaborRecognizer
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
    wanted = (
        (sizes + 1) // 2 if per_person is None else check_integer("images per person", per_person)
    )
    if np.all(sizes <= wanted):
        raise InputError(
            f"nobody has more than {sizes.max()} images, so none is left to test: train on fewer"
        )
    firsts, splits = np.cumsum(sizes) - sizes, []
    for number in range(check_integer("the number of splits", count, 1, 10_000)):
        order = np.lexsort((rng.random(len(labels)), owners))
        chosen = (
            np.arange(len(labels)) - firsts[owners[order]]
            < np.broadcast_to(wanted, len(sizes))[owners[order]]
        )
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
    gallery, train = rows.pop("gallery"), rows.pop("train", None)
    splits = [Split(name, gallery, probes, train) for name, probes in rows.items() if len(probes)]
    if not splits or not len(gallery):
        raise InputError("the set has no gallery, or no probes")
    return splits


def score_splits(
    recognizer: Any,
    faces: Described,
    labels: Array,
    splits: Sequence[Split],
    advance: Callable[[], object] = lambda: None,
) -> list[Outcome]:
    """Score described faces. `advance` is called after each split."""
    if len(np.unique(labels)) < 2:
        raise InputError("an evaluation needs at least 2 people")
    local = isinstance(recognizer, LocalGaborRecognizer)
    learnt = (labels[split.gallery if split.train is None else split.train] for split in splits)
    learns = not local or any(_matcher_for(recognizer, some) == "bfld" for some in learnt)
    outcomes = []
    for outcome in (_learnt if learns else _unlearnt)(recognizer, faces, labels, splits):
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


def _unlearnt(
    recognizer: Any, faces: Described, labels: Array, splits: Sequence[Split]
) -> Iterator[Outcome]:
    """Intersection learns nothing, so each pair of images is scored once for all splits."""
    groups = [splits] if len(labels) ** 2 <= _MOST_PAIRS else [[split] for split in splits]
    for group in groups:
        probes = np.unique(np.concatenate([split.probes for split in group]))
        gallery = np.unique(np.concatenate([split.gallery for split in group]))
        model = clone(recognizer).set_params(matcher="intersection")
        state = model.fit(faces[gallery], labels[gallery]).fitted_state()
        tables = _pair_scores(state, faces[probes], model.n_jobs)
        for split in group:
            columns = np.searchsorted(gallery, split.gallery)
            scores = tables[np.searchsorted(probes, split.probes)][..., columns]
            if state.matcher.layout.tolerant:
                enrolled = state.gallery.selected(columns)
                references, rows = enrolled.references, np.arange(len(columns))
                turned = turnable(faces[split.probes], enrolled.standard_references)
                scores = state.matcher.score(
                    list(map(Probe.scored, scores, turned, strict=True)),
                    references,
                    rows,
                    1,
                )
            yield _by_person(split, labels, scores.reshape(len(split.probes), -1), "intersection")


def _pair_scores(state: Any, faces: Described, n_jobs: int | None) -> Array:
    """(faces, angles, gallery rows), before anything that depends on the rest of the gallery."""
    matcher, references = state.matcher, state.gallery.references
    rows, angles = np.arange(len(references)), (0, *TURNS) if matcher.turn else (0,)

    def work(index: int) -> Any:
        (probe,) = state.probes(faces[index])
        if not matcher.layout.tolerant:
            return matcher.score([probe], references, rows, 1)
        return [
            probe.scores(matcher.layout, references.templates, rows, angle, 1) for angle in angles
        ]

    return np.array(parallel_map(len(faces), work, n_jobs))


def _learnt(
    recognizer: Any, faces: Described, labels: Array, splits: Sequence[Split]
) -> Iterator[Outcome]:
    local, learnt = isinstance(recognizer, LocalGaborRecognizer), None
    for split in splits:
        apart = local and split.train is not None
        rows = split.train if apart else split.gallery
        if rows is not learnt:  # Sets of probes share one training set.
            training, start = faces[rows], time.perf_counter()
            model = clone(recognizer).fit(training, labels[rows])
            learnt, seconds = rows, time.perf_counter() - start
        if apart:
            pairs = model.compare(faces[split.probes], faces[split.gallery])
            yield _by_person(split, labels, pairs, model.matcher_, seconds)
        else:
            matcher, epochs = (model.matcher_, 0) if local else ("dcv", model.network_.n_epochs_)
            scores = model.scores(faces[split.probes])
            yield Outcome(
                split, model.classes_, labels[split.probes], scores, matcher, seconds, epochs
            )


def open_set(
    recognizer: Any, faces: Described, labels: Array, splits: Sequence[Split], seed: int
) -> dict[str, Any]:
    """How `identify` does at its own threshold, with 3 in 8 people left out as strangers.

    Where a split has training images, the matcher is chosen and learnt from those alone.
    """
    rng = np.random.default_rng(seed)
    named, right, matchers = [], [], set()
    local, learnt = isinstance(recognizer, LocalGaborRecognizer), None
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
            right += [match.label == label] * bool(known)
            named += [match.label is not None] * (not known)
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
