"""Finds and reads each image's label image. Worker processes import this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import ImageError
from ..faces.preparation import Preparation
from ..images.collection import Item, Marked, fetched_image, name_of
from ..images.label_images import as_labels
from ..images.rasters import as_slices
from ..inputs.label_image_files import find_label_images
from .preparing import BandPreparation, Skipped, attempt, prepare


@dataclass(frozen=True, eq=False)
class Segmented(Marked):
    """An image with its label image."""

    #: Its place among the job's inputs, which its rows carry.
    number: int
    #: The label image, or else None and the reason.
    labels: Item | None
    problem: str = ""
    misuse: ClassVar[str] = "only texture features describe regions"


class Pair(NamedTuple):
    """The pixels and the labels of the item at index `at` of a batch or share."""

    at: int
    pixels: Array
    labels: Array


def with_regions(
    sources: Sequence[Item],
    inputs: Sequence[str],
    folder: Path | None,
    suffix: str,
    all_pages: bool,
    skip_bad: bool,
) -> list[Segmented]:
    """The images, each with the label image that `find_label_images` gives it."""
    matches = find_label_images(sources, inputs, folder, suffix, all_pages, skip_bad)
    items = []
    for number, (source, match) in enumerate(zip(sources, matches, strict=True)):
        if match.problem and not skip_bad:  # Now, and not hours into the job.
            raise ImageError(match.problem, name_of(source, 0))
        items.append(Segmented(source, number, match.labels, match.problem))
    return items


def load_pair(preparation: Preparation, item: Segmented) -> tuple[Array, Array]:
    """An item's prepared pixels, and its labels as they are stored."""
    if item.labels is None:
        raise ImageError(item.problem)
    try:
        labels = as_labels(fetched_image(item.labels))
    except ImageError as error:
        raise ImageError(f"its label image {name_of(item.labels, 0)}: {error.cause}") from error
    if labels.ndim == 3:
        return _volume(preparation, item.image), labels
    return prepare(preparation, item.image), labels


def _volume(preparation: Preparation, item: Item) -> Array:
    """All the pages of a file: (Z, H, W), or (bands, Z, H, W)."""
    reading = preparation.reading
    if not (reading.raw and reading.one_page) or preparation.illumination:
        raise ImageError(
            "its labels are a volume, which does not go with --pages, --scaled or --illumination"
        )
    if not isinstance(preparation, BandPreparation):
        return np.concatenate([one.read() for one in as_slices(fetched_image(item), None, reading)])
    slices = as_slices(fetched_image(item), 2, reading)
    return preparation.checked_bands(np.stack([one.read() for one in slices], axis=1))


def prepared_pairs(
    items: Sequence[Segmented], preparation: Preparation, skip_bad: bool
) -> Iterator[Pair | Skipped]:
    """Like `prepared_stacks`, but one image at a time."""
    skipped: Skipped = {}
    held: list[Pair] = []

    def keep(at: int) -> None:
        held.append(Pair(at, *load_pair(preparation, items[at])))

    for at, item in enumerate(items):
        attempt(keep, item, at, skipped if skip_bad else None)
        if held:
            yield held.pop()
    yield skipped
