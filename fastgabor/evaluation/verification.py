"""Measures how well pairs of faces are told to be of one person or of two, fold by fold."""

import math
import os
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.checks import check_integer
from .._runtime.errors import ImageError, InputError
from .._runtime.files import PathLike, atomic_write
from ..batch.bad_images import attempt_each
from ..faces.alignment import Face
from ..faces.detection import Detector, find_faces, only_face
from ..faces.preparation import Preparation
from ..images.collection import Item, load_gray
from ..inputs.eye_files import EyeFile
from ..inputs.pair_files import Pairs, read_pairs
from ..recognition.local import LocalGaborRecognizer
from . import metrics
from .datasets import read_dataset
from .folds import has_both_kinds, make_folds, shares_people
from .identification import describe_timed, originals
from .pair_rounds import Verifier
from .training_set import Loader

FALSE_ACCEPT_RATES = 0.01, 0.001


@dataclass(frozen=True)
class Verification:
    """The results of a verification test, with the pairs that they came from."""

    pairs: Pairs
    #: Each pair's fold, and its score when that was tested: -inf without two usable faces.
    folds: Array
    scores: Array
    #: The score that a pair of each fold had to exceed.
    thresholds: Array
    roc: metrics.Roc
    summary: dict[str, Any]

    def save_scores(self, path: PathLike) -> None:
        """Write the pairs, folds and scores as an .npz file."""
        listed = {"paths": self.pairs.paths, "pairs": self.pairs.rows, "same": self.pairs.same}
        found = {"folds": self.folds, "scores": self.scores, "thresholds": self.thresholds}
        arrays: dict[str, Any] = listed | found
        with atomic_write(path) as file:
            np.savez(file, **arrays)


def measure(
    recognizer: Any, listing: PathLike, folder: PathLike, loader: Loader, seed: int
) -> Verification:
    """Evaluate an unfitted recogniser on the pairs in a file."""
    if not isinstance(recognizer, LocalGaborRecognizer):
        raise InputError("a dcv model cannot compare two faces: use local patterns")
    check_integer("the seed", seed, 0)
    pairs, items = _with_names_and_eyes(
        read_pairs(listing, folder, loader.skip_bad), folder, loader
    )
    folds = make_folds(pairs, seed) if pairs.folds is None else pairs.folds
    if not all(has_both_kinds(pairs.same[folds != fold]) for fold in range(folds.max() + 1)):
        raise InputError(f"{listing}: too few pairs of each kind to learn a threshold apart")

    usable = _usable(items, pairs.layout == "lfw", loader)
    faces, speed = describe_timed(recognizer, list(usable.values()))
    places = np.full(len(items), -1)
    places[list(usable)] = np.where(faces.plausible, np.arange(len(faces)), -1)
    for row in np.array(list(usable))[~faces.plausible]:
        loader.listener.message(f"{pairs.paths[row]}: it is blank or noise, and shows no face")
    has_faces = (places[pairs.rows] >= 0).all(axis=1)
    first, second = originals(faces)[places[pairs.rows]].T
    is_copy = has_faces & (first == second)
    if not np.any(has_faces & ~is_copy):
        raise InputError(f"{listing}: no pair has two usable faces that are not copies")

    start = time.perf_counter()
    scorer = Verifier(
        recognizer, pairs, folds, faces, places, has_faces & ~is_copy, loader.listener
    )
    scores = np.empty(len(folds))
    thresholds = np.empty(folds.max() + 1)
    for (tested, tuning, _), found in scorer.scores():
        scores[tested] = found[tested]
        thresholds[folds[tested][0]] = best_threshold(found[tuning], pairs.same[tuning])
    if shares_people(pairs, scorer.rounds):
        loader.listener.message("the folds share people, so some thresholds were set on them too")

    roc = metrics.roc(scores[pairs.same], scores[~pairs.same], every_score=True)
    source = "folds made for them" if pairs.folds is None else "folds"
    people = None if pairs.names is None else len(np.unique(pairs.names))
    summary = _accuracy((scores > thresholds[folds]) == pairs.same, folds) | {
        "auc": roc.area,
        "eer": roc.equal_error_rate,
        "true_accepts": {str(rate): roc.true_accepts(rate) for rate in FALSE_ACCEPT_RATES},
        "verify": {
            "true_accepts": float(scorer.passed[pairs.same].mean()),
            "false_accepts": float(scorer.passed[~pairs.same].mean()),
        },
        "matcher": "+".join(sorted(scorer.matchers)),
        "protocol": f"{len(folds):,} pairs in {len(thresholds)} {source}",
        "layout": pairs.layout,
        "pairs": len(folds),
        "same_pairs": int(pairs.same.sum()),
        "pairs_without_face": int(np.sum(~has_faces)),
        "copies": int(is_copy.sum()),
        "folds": len(thresholds),
        "images": len(items),
        "images_without_face": int(np.sum(places < 0)),
        "people": people,
        "faces_per_second": speed,
        "scoring_seconds": time.perf_counter() - start,
    }
    return Verification(pairs, folds, scores, thresholds, roc, summary)


def best_threshold(scores: Array, same: Array) -> float:
    """The value above which to call pairs same, so that most are right. It lies between scores."""
    false, true, values = metrics.roc(scores[same], scores[~same], every_score=True)
    right = np.rint(true * same.sum() - false * np.sum(~same))[values > -np.inf]
    values = np.append(values[values > -np.inf], -np.inf)
    best = np.flatnonzero(right == right.max())
    at = best[len(best) // 2]
    return math.inf if at == 0 else float(values[at] + values[at + 1]) / 2


def _accuracy(right: Array, folds: Array) -> dict[str, Any]:
    """The share of pairs called rightly, and its standard error from how the folds differ."""
    return {
        "accuracy": float(right.mean()),
        "standard_error": metrics.error_of_mean(right, folds),
        "accuracy_by_fold": (np.bincount(folds, right) / np.bincount(folds)).tolist(),
    }


def _with_names_and_eyes(
    pairs: Pairs, folder: PathLike, loader: Loader
) -> tuple[Pairs, list[Item]]:
    """The pairs, with the folder's labels if those agree with every answer; and the images."""
    items: list[Item] = list(pairs.paths)
    if pairs.names is None:
        try:
            dataset = read_dataset(
                os.path.abspath(folder),
                own_eyes=not (loader.detector or loader.eyes),
                label_pattern=loader.label_pattern,
                skip_unmatched=True,
            )
        except InputError:
            if loader.label_pattern is not None:
                raise
        else:
            rows = {path: row for row, path in enumerate(dataset.names)}
            items = [dataset.items[rows[path]] if path in rows else path for path in pairs.paths]
            if all(path in rows for path in pairs.paths):
                names = dataset.labels[[rows[path] for path in pairs.paths]]
                if np.array_equal(np.equal(*names[pairs.rows].T), pairs.same):
                    pairs = replace(pairs, names=names)
        if pairs.names is None and loader.label_pattern is not None:
            raise InputError("the labels that `label_pattern=` finds do not agree with the pairs")
    elif loader.label_pattern is not None:
        raise InputError("`label_pattern=` does not apply to LFW's format, which has the names")
    if loader.eyes is not None:
        items = list(EyeFile(loader.eyes).locate(pairs.paths))
    return pairs, items


def _central_face(path: str, detector: Detector | str) -> Face:
    """The face that is nearest the image's centre, which in LFW is the subject."""
    faces = find_faces(path, detector, n_jobs=1)
    if not faces:
        raise ImageError("no face found")
    centre = np.array(faces[0].image.shape[::-1]) / 2
    return min(faces, key=lambda face: math.dist(np.mean(face.eyes, axis=0), centre))


def _usable(items: list[Item], central: bool, loader: Loader) -> dict[int, Item]:
    """By row, the images that can be described. With a detector, they come with their eyes."""
    if not (loader.detector or loader.skip_bad):
        return dict(enumerate(items))

    subject_of = _central_face if central else only_face

    def check(item: Item) -> Item:
        advance()
        if loader.detector is None:
            Preparation().frame(item)
            return item
        try:
            face = subject_of(item, loader.detector)
        except ImageError as error:
            load_gray(item)  # A damaged file is an error, but a photograph without a face is not.
            return ImageError(error.cause, item)
        return Face(item, face.eyes)  # Keep the path and not the pixels, to save memory.

    with loader.listener.progress("Finding faces", len(items)) as advance:
        found, damaged = attempt_each(check, items, loader.skip_bad, loader.n_jobs)
    faceless = {row: one for row, one in found.items() if isinstance(one, ImageError)}
    for error in *damaged.values(), *faceless.values():
        loader.listener.message(f"{error}; its pairs count as different")
    if len(faceless) == len(found):
        raise InputError("none of the images shows a usable face")
    return {row: one for row, one in found.items() if row not in faceless}
