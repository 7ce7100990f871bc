"""Runs every row of a paper's tables, with its own settings and with our defaults."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..features.local_patterns import LocalGaborPatterns
from ..recognition.dcv import GaborDCVRecognizer
from ..recognition.local import LocalGaborRecognizer
from . import metrics, published
from .datasets import Dataset
from .protocols import Outcome, Split, prescribed_splits, random_splits, score_splits

RANK1 = "rank-1 %"
EPOCHS = "epochs"
SECONDS = "training s"


class Result(NamedTuple):
    """One figure: as published, with the paper's settings, and with ours. None if unavailable."""

    method: str
    #: The wavelet, or the set of probes.
    case: str
    measure: str
    published: float | None
    paper_settings: float | None
    defaults: float | None


class Table(NamedTuple):
    """A protocol in words, the number of rows, and the rows as they are worked out."""

    protocol: str
    length: int
    rows: Iterator[Result]


def _run(recognizer: Any, dataset: Dataset, splits: Sequence[Split]) -> list[Outcome]:
    return score_splits(recognizer, recognizer.describe(dataset.items), dataset.labels, splits)


def _rank1(outcomes: Sequence[Outcome]) -> float | None:
    return 100 * float(metrics.cmc(outcomes)[0]) if outcomes else None


def _random(
    dataset: Dataset, per_person: int | None, count: int, seed: int
) -> tuple[list[Split], str]:
    """Random splits and their description. By default half of each person's images train."""
    people = len(np.unique(dataset.labels))
    words = f"{people} people, training on {per_person or 'half'} of each one's images"
    splits = random_splits(dataset.labels, per_person, count, seed)
    return splits, f"{words}, mean of {count} random splits"


def patterns_table(
    dataset: Dataset, per_person: int | None, count: int | None, seed: int, **options: Any
) -> Table:
    """The tables of paper 1, on local patterns. `options` go to every recogniser."""
    if dataset.parts:
        splits = prescribed_splits(dataset)
        cases = {split.name: slice(index, index + 1) for index, split in enumerate(splits)}
        protocol = "FERET's gallery and probe lists"
    else:
        if count is None:
            count = 3
        splits, protocol = _random(dataset, per_person, count, seed)
        cases = {"": slice(None)}
    untrained = bool(dataset.parts) and "train" not in dataset.parts
    if untrained:
        protocol += "; the BFLD rows need a list of the training images"

    def rows() -> Iterator[Result]:
        for _, patterns, matcher, fusion, rates in published.PATTERNS:
            settings = {"matcher": matcher, "fusion": fusion, **options}
            paper: list[Outcome] = []
            ours: list[Outcome] = []
            if not (untrained and matcher == "bfld"):
                paper = _run(LocalGaborRecognizer.from_paper(patterns, **settings), dataset, splits)
                default = LocalGaborRecognizer(LocalGaborPatterns(patterns), **settings)
                ours = _run(default, dataset, splits)
            name = _method_name(patterns, matcher, fusion)
            printed = dict(zip(published.FERET_PROBES, rates, strict=True))
            for case, some in cases.items():
                measured = _rank1(paper[some]), _rank1(ours[some])
                yield Result(name, case, RANK1, printed.get(case), *measured)

    return Table(protocol, len(published.PATTERNS) * len(cases), rows())


def _method_name(patterns: Sequence[str], matcher: str, fusion: str) -> str:
    name = " + ".join(published.PATTERN_NAMES[pattern] for pattern in patterns)
    name += ", BFLD" if matcher == "bfld" else ", intersection"
    if len(patterns) > 1:
        name += f", {fusion} fusion"
    return name


def _mean(outcomes: Sequence[Outcome], field: str) -> float:
    return float(np.mean([getattr(outcome, field) for outcome in outcomes]))


def dcv_table(
    dataset: Dataset, per_person: int | None, count: int | None, seed: int, **options: Any
) -> Table:
    """The tables of paper 2, on DCV. Training time leaves out the extraction of features."""
    if dataset.layout == "orl":  # The paper uses 20 people, and does not say which.
        people = [f"s{number}" for number in range(1, 21)]
        dataset = dataset[np.flatnonzero(np.isin(dataset.labels, people))]
    if count is None:
        count = 50 if len(dataset.labels) <= 400 else 3
    splits, protocol = _random(dataset, per_person, count, seed)
    printed = published.DCV.get(dataset.layout, {})
    quoted = published.QUOTED.get(dataset.layout, {})

    def rows() -> Iterator[Result]:
        for source, name in published.SOURCE_NAMES.items():
            for index, wavelet in enumerate(published.WAVELETS):
                settings = {"source": source, **options}
                paper = _run(GaborDCVRecognizer.from_paper(wavelet, **settings), dataset, splits)
                ours = _run(GaborDCVRecognizer(wavelet, **settings), dataset, splits)
                figures = {key: values[index] for key, values in printed.items()}
                yield Result(name, wavelet, RANK1, figures.get(source), _rank1(paper), _rank1(ours))
                if source == "gabor":
                    epochs = _mean(paper, "epochs")
                    yield Result(name, wavelet, EPOCHS, figures.get("epochs"), epochs, None)
                    seconds = _mean(paper, "training_seconds"), _mean(ours, "training_seconds")
                    yield Result(name, wavelet, SECONDS, figures.get("seconds"), *seconds)
        for name, rate in quoted.items():
            yield Result(f"{name} (quoted)", "", RANK1, rate, None, None)

    return Table(protocol, 5 * len(published.WAVELETS) + len(quoted), rows())
