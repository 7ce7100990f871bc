"""Turns files into rows of features, a batch at a time."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
from sklearn.base import clone

from .._runtime.arrays import Array
from .._runtime.checks import check_integer
from .._runtime.errors import ImageError, InputError
from .._runtime.threads import for_each_image
from ..faces.alignment import Face
from ..faces.preparation import Preparation
from ..features.base import Extractor
from ..features.local_patterns import LocalGaborPatterns
from ..images.collection import Item, as_items, blaming, load_gray, name_of
from ..matching.bfld import BfldMatcher
from ..recognition.base import Recognizer
from ..recognition.local import LocalGaborRecognizer

_UNTOUCHED = Preparation(None, None)


def _transform(extractor: Any, image: Array) -> Array:
    return extractor.transform([image])


@dataclass(frozen=True)
class Extraction:
    """How an image becomes a row. It pickles, so that a cluster's workers can run it too."""

    preparation: Preparation
    #: A transformer of images, or the projection that makes embeddings.
    extractor: Any
    counts: bool = False

    @classmethod
    def of(
        cls, extractor: Any, preparation: Preparation, counts: bool, n_jobs: int | None
    ) -> "Extraction":
        """A recogniser brings its own size and illumination."""
        if isinstance(extractor, LocalGaborRecognizer):
            state = extractor.fitted_state()
            detector = preparation.detector or extractor.detector
            return cls(replace(state.preparation, detector=detector), state.required_projection())
        if isinstance(extractor, Recognizer):
            raise InputError("embeddings need a model of the patterns method, with BFLD")
        if not hasattr(extractor, "transform"):
            raise InputError(f"extractor must be a transformer or a recogniser, not {extractor!r}")
        if counts and not isinstance(extractor, LocalGaborPatterns):
            raise InputError("only LocalGaborPatterns gives counts")
        if isinstance(extractor, Extractor):
            extractor = clone(extractor).fit()
            extractor.set_params(n_jobs=n_jobs or extractor.n_jobs)
        return cls(preparation, extractor, counts)

    @cached_property
    def _describe(self) -> Callable[[Array], Array]:
        if isinstance(self.extractor, BfldMatcher):
            return self.extractor.layout.coder.counts
        return (
            self.extractor.checked().counts if self.counts else partial(_transform, self.extractor)
        )

    def _row(self, item: Item) -> Array:
        untouched = self.preparation == _UNTOUCHED and not isinstance(item, Face)
        return self._describe(load_gray(item) if untouched else self.preparation(item)).ravel()

    def _finish(self, rows: Array, n_jobs: int | None) -> Array:
        return (
            self.extractor.embed(rows, n_jobs) if isinstance(self.extractor, BfldMatcher) else rows
        )

    def blank_row(self, shape: tuple[int, int]) -> Array:
        """A row of the length and type that images of `shape` give."""
        unprepared = replace(self, preparation=_UNTOUCHED)
        return self._finish(unprepared._row(np.zeros(shape, np.uint8))[None], 1)[0]

    def run(
        self, items: Sequence[Item], skip_bad: bool, n_jobs: int | None
    ) -> tuple[Array, dict[int, ImageError]]:
        """The rows of the good items, and by index the errors of those that were skipped."""
        rows, skipped = attempt_each(self._row, items, skip_bad, n_jobs)
        if not rows:
            return np.empty((0, 0), np.uint8), skipped
        first = next(iter(rows.values()))
        for index, row in rows.items():
            check_length(row, len(first), items[index])
        return self._finish(np.stack(list(rows.values())), n_jobs), skipped


def check_length(row: Array, length: int, item: Item) -> None:
    """Refuse a row that would not fit beside the others."""
    if len(row) != length:
        raise InputError(
            f"{name_of(item, 0)}: its size gives {len(row):,} features, not {length:,}; set a size"
        )


def attempt_each(
    function: Callable[[Item], Any], items: Sequence[Item], skip_bad: bool, n_jobs: int | None
) -> tuple[dict[int, Any], dict[int, ImageError]]:
    """The results by index, in order, and with `skip_bad` the errors of the rest."""
    results: dict[int, Any] = {}
    skipped: dict[int, ImageError] = {}

    def work(index: int) -> None:
        try:
            with blaming(items[index], index):
                results[index] = function(items[index])
        except ImageError as error:
            if not skip_bad:
                raise
            skipped[index] = ImageError(error.cause, error.source)  # Without the frames' pixels.

    for_each_image(len(items), work, n_jobs)
    return dict(sorted(results.items())), dict(sorted(skipped.items()))


def extract_batches(
    paths: Iterable[Any],
    extractor: Any,
    *,
    batch_size: int = 128,
    size: tuple[int, int] | None = None,
    illumination: str | None = None,
    detector: Any = None,
    counts: bool = False,
    skip_bad: bool | Callable[[ImageError], object] = False,
    n_jobs: int | None = None,
) -> Iterator[tuple[list[Any], Array]]:
    """Stream (paths, features) in order, decoding in parallel. Memory stays that of one batch.

    Parameters
    ----------
    paths : iterable of paths, or of `Face`s with paths
        It is read as the stream advances, so it may be a generator.
    extractor : one of the three extractors, or a `LocalGaborRecognizer` with BFLD
        The features are those of `transform`, or of `embed`.
    size, illumination, detector
        How to prepare the images for an extractor; by default not at all. `fastgabor extract`
        uses ``size=(88, 80), illumination="gamma", counts=True``.
    counts : bool
        Give `LocalGaborPatterns.histograms`, flattened, which is a quarter the size.
    skip_bad : bool or callable
        Leave out images that cannot be used, with a warning or a call for each error.
    """
    batch_size = check_integer("batch_size", batch_size)
    job = Extraction.of(extractor, Preparation(size, illumination, detector), counts, n_jobs)
    remaining = paths if isinstance(paths, Iterator) else iter(as_items(paths))
    report = (
        skip_bad
        if callable(skip_bad)
        else lambda error: warnings.warn(f"skipped {error}", stacklevel=3)
    )

    def batches() -> Iterator[tuple[list[Any], Array]]:
        while batch := list(islice(remaining, batch_size)):
            rows, skipped = job.run(batch, bool(skip_bad), n_jobs)
            for error in skipped.values():
                report(error)
            if len(rows):
                yield [path for index, path in enumerate(batch) if index not in skipped], rows

    return batches()
