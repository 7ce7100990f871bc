"""What only texture features can do in a job: stand side by side, and describe regions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import ImageError
from ..features.base import Extractor
from ..features.texture_base import TextureExtractor
from ..images.collection import Images, Item
from .preparing import Skipped, Stack, attempt, attempt_each
from .regions import Pair, load_pair, prepared_pairs
from .stream import Extraction, join_rows


class Joined(Extractor):
    """Texture extractors whose columns follow one another within each band."""

    def __init__(self, parts: Sequence[TextureExtractor], n_jobs: int | None = None) -> None:
        self.parts = parts
        #: Unused, but every extractor must have it. The parts run on their own `n_jobs`.
        self.n_jobs = n_jobs

    def checked(self) -> list[Any]:
        return [part.checked() for part in self.parts]

    def transform(self, images: Images) -> Array:
        """The rows of images without bands."""
        return np.hstack([part.transform(images) for part in self.parts])

    def regions(self, image: Array, labels: Array) -> tuple[Array, Array]:
        """The ids and rows of the regions of an image or a volume, with any bands first."""
        ids, rows = zip(*(part.regions(image, labels) for part in self.parts), strict=True)
        return ids[0], _by_band(rows, len(image) if image.ndim > labels.ndim else 1)


def _by_band(tables: Sequence[Array], bands: int) -> Array:
    """Join tables side by side: all their columns for the first band, then for the second..."""
    return np.hstack(
        [part for band in zip(*(np.hsplit(t, bands) for t in tables), strict=True) for part in band]
    )


@dataclass(frozen=True)
class RegionExtraction(Extraction):
    """Its items are `Segmented`, and each gives a row for every region.

    A row is a single record: the item's number, the region's id and the features.
    """

    prepared = staticmethod(prepared_pairs)  # type: ignore[assignment]

    def row_of(self, features: Array) -> Array:
        return np.zeros(1, _record(len(features)))

    def run(
        self, items: Sequence[Item], skip_bad: bool, n_jobs: int | None
    ) -> tuple[Array, Skipped]:
        def describe(item: Item) -> Array:
            return self._records(item.number, *load_pair(self.preparation, item))

        found, skipped = attempt_each(describe, items, skip_bad, n_jobs)
        return _in_order(found, items).values, skipped

    def run_prepared(
        self, stream: Iterable[Any], items: Sequence[Item], skip_bad: bool
    ) -> tuple[Stack, Skipped]:
        found: dict[int, Array] = {}
        skipped: Skipped = {}

        def describe(at: int) -> None:
            found[at] = self._records(items[at].number, piece.pixels, piece.labels)

        for piece in stream:
            if isinstance(piece, Pair):
                attempt(describe, items[piece.at], piece.at, skipped if skip_bad else None)
            else:
                skipped |= piece
        return _in_order(found, items), skipped

    def _records(self, number: int, pixels: Array, labels: Array) -> Array:
        ids, features = self.extractor.regions(pixels, labels)
        if len(ids) and ids[-1] > np.iinfo(np.int64).max:
            raise ImageError(f"the label {ids[-1]} is too large for a table's 64-bit integers")
        rows = np.empty(len(ids), _record(features.shape[1]))
        rows["number"], rows["region"], rows["features"] = number, ids, features
        return rows[:, None]


def _record(columns: int) -> np.dtype:
    return np.dtype([("number", "i8"), ("region", "i8"), ("features", "f4", (columns,))])


def _in_order(found: dict[int, Array], items: Sequence[Item]) -> Stack:
    return join_rows((Stack([at] * len(rows), rows) for at, rows in found.items()), items)
