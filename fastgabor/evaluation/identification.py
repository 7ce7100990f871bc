"""One whole evaluation: extract once, score every split, and sum up."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.files import PathLike, atomic_write
from ..faces.described import Described
from . import metrics
from .datasets import Dataset
from .protocols import Outcome, Split, score_splits


@dataclass(frozen=True)
class Evaluation:
    """Everything that an evaluation found."""

    dataset: Dataset
    faces: Described
    outcomes: list[Outcome]
    summary: dict[str, Any]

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
            parts["train"] = split.gallery if split.train is None else split.train
            arrays |= {f"{name}_{number}": part for name, part in parts.items()}
        with atomic_write(path) as file:
            np.savez(file, **arrays)


def evaluate(
    recognizer: Any,
    dataset: Dataset,
    splits: Sequence[Split],
    advance: Callable[[], object] = lambda: None,
) -> Evaluation:
    """Evaluate an unfitted recogniser. The speed is that of decoding, preparing and extracting."""
    recognizer.describe(dataset.items[:1])  # So that loading the kernels is not timed.
    start = time.perf_counter()
    faces = recognizer.describe(dataset.items)
    extracted = time.perf_counter()
    outcomes = score_splits(recognizer, faces, dataset.labels, splits, advance)
    summary = metrics.summarize(outcomes) | {
        "layout": dataset.layout,
        "images": len(faces),
        "people": len(np.unique(dataset.labels)),
        "faces_per_second": len(faces) / (extracted - start),
        "scoring_seconds": time.perf_counter() - extracted,
    }
    return Evaluation(dataset, faces, outcomes, summary)
