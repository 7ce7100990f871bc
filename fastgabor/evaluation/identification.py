"""Measures how well faces are named: extract once, score every split, and sum up."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from .._runtime.files import PathLike, atomic_write
from ..faces.face_batch import FaceBatch
from ..images.collection import Item
from ..inputs.trees import LEARNT
from . import metrics, protocols
from .datasets import Dataset
from .protocols import Outcome, Split
from .training_set import Loader

_OPEN_SET_SPLITS = 10


class Plan(NamedTuple):
    """How a set is to be divided. The first four fields are `evaluate`'s parameters."""

    leave_one_out: bool
    train_per_person: int | None
    splits: int
    seed: int
    #: Whether the set's parts are folders that the user named one by one.
    named_parts: bool


@dataclass(frozen=True)
class Identification:
    """The results of an identification test, with the data that they came from."""

    dataset: Dataset
    faces: FaceBatch
    outcomes: list[Outcome]
    summary: dict[str, Any]

    @property
    def roc(self) -> metrics.Roc:
        """The ROC over each probe's score for each enrolled person."""
        return metrics.roc(*metrics.genuine_and_impostor(self.outcomes))

    def save_scores(self, path: PathLike) -> None:
        """Write the splits and score matrices as an .npz file."""
        arrays: dict[str, Any] = {"paths": self.dataset.names, "labels": self.dataset.labels}
        for number, outcome in enumerate(self.outcomes):
            split = outcome.split
            parts = {
                "gallery": split.gallery,
                "probes": split.probes,
                "classes": outcome.classes,
                "scores": outcome.scores,
            }
            parts["train"] = split.learnt
            arrays |= {f"{name}_{number}": part for name, part in parts.items()}
        with atomic_write(path) as file:
            np.savez(file, **arrays)


def describe_timed(recognizer: Any, items: Sequence[Item]) -> tuple[FaceBatch, float]:
    """The faces, and how many were decoded, prepared and described in a second."""
    recognizer.describe(items[:1])  # So that loading the kernels is not timed.
    start = time.perf_counter()
    faces = recognizer.describe(items)
    return faces, len(faces) / (time.perf_counter() - start)


def originals(faces: FaceBatch) -> Array:
    """For each face, the row of the first that has the same pixels."""
    firsts: dict[bytes, int] = {}
    digests = (hashlib.blake2b(pixels).digest() for pixels in faces.pixels)
    return np.array([firsts.setdefault(digest, row) for row, digest in enumerate(digests)])


def _tested_parts(dataset: Dataset) -> list[str]:
    return [name for name in dataset.parts if name not in LEARNT]


def _uses_own_splits(dataset: Dataset, plan: Plan) -> bool:
    return "gallery" in dataset.parts and bool(_tested_parts(dataset)) and not plan.leave_one_out


def _without_copies(dataset: Dataset, firsts: Array, own_splits: bool) -> Array:
    """The rows to keep, so that no probe meets a copy of itself. `firsts` are `originals`."""
    if not own_splits:
        return np.unique(firsts)
    is_enrolled = dataset.parts["gallery"]
    is_probe = np.any([dataset.parts[name] for name in _tested_parts(dataset)], axis=0)
    is_copy = is_probe & np.isin(firsts, firsts[is_enrolled])
    if is_probe.any() and np.array_equal(is_copy, is_probe):
        raise InputError(
            f"all {is_probe.sum():,} probes are copies of the gallery's images: test on others"
        )
    return np.flatnonzero(~is_copy)


def _divided(dataset: Dataset, plan: Plan, loader: Loader) -> tuple[Dataset, list[Split], str]:
    """The set as it is used, its splits, and the protocol in words."""
    if _uses_own_splits(dataset, plan):
        own = f"the set's own splits, testing on {', '.join(_tested_parts(dataset))}"
        words = "a fixed gallery and probes" if plan.named_parts else own
        return dataset, protocols.prescribed_splits(dataset), words
    dataset = loader.merged(dataset)
    if plan.leave_one_out:
        return dataset, protocols.leave_one_out(dataset.labels), "leaving one out"
    splits = protocols.random_splits(dataset.labels, plan.train_per_person, plan.splits, plan.seed)
    words = "training on half of each person's images"
    if plan.train_per_person:
        words = f"training on {plan.train_per_person} of each"
    if len(splits) > 1:
        words += f", mean of {len(splits)} random splits"
    return dataset, splits, words


def measure(
    recognizer: Any, dataset: Dataset, plan: Plan, loader: Loader, open_set: bool
) -> Identification:
    """Evaluate an unfitted recogniser and, with `open_set`, its threshold."""
    faces, speed = describe_timed(recognizer, dataset.items)
    kept = _without_copies(dataset, originals(faces), _uses_own_splits(dataset, plan))
    copies = len(faces) - len(kept)
    if copies:
        loader.listener.message(f"left out {copies:,} images that are copies of others")
        dataset = dataset[kept]
        faces = faces[kept]
    dataset, splits, protocol = _divided(dataset, plan, loader)
    labels = dataset.labels
    start = time.perf_counter()
    with loader.listener.progress("Evaluating", len(splits)) as advance:
        outcomes = protocols.score_splits(recognizer, faces, labels, splits, advance)
    summary = metrics.summarize(outcomes) | {
        "protocol": protocol,
        "own_splits": bool(dataset.parts) and not plan.named_parts,
        "layout": dataset.layout,
        "images": len(faces),
        "copies": copies,
        "people": len(np.unique(labels)),
        "faces_per_second": speed,
        "scoring_seconds": time.perf_counter() - start,
    }
    if open_set:
        try:
            if plan.leave_one_out:
                splits = protocols.random_splits(labels, None, plan.splits, plan.seed)
            trials = splits[:_OPEN_SET_SPLITS]
            summary["open_set"] = protocols.open_set(recognizer, faces, labels, trials, plan.seed)
        except InputError as error:
            summary["open_set"] = {"error": str(error)}
    return Identification(dataset, faces, outcomes, summary)
