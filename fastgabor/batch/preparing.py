"""Turns items into stacks of prepared pixels.

Worker processes import this, so it must bring in neither Numba nor scikit-learn.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import ImageError, InputError
from .._runtime.threads import for_each_image
from ..faces.alignment import Face
from ..faces.preparation import Framed, Preparation
from ..images.collection import Item, Marked, blaming, load_bands, load_gray

#: The errors of the items that were left out, by index.
type Skipped = dict[int, ImageError]

# `prepared_stacks` hands its images over once they take this many bytes.
_HELD_BYTES = 8 << 20


class Stack(NamedTuple):
    """The images, or the rows, of some items."""

    #: For each image or row, its item's index, in rising order. An item may have several rows.
    indices: list[int]
    values: Array


@dataclass(frozen=True)
class BandPreparation(Preparation):
    """Prepares each band of an image apart, and gives (bands, H, W)."""

    #: How many every image must have. None until `counted`.
    bands: int | None = None

    def counted(self, items: Sequence[Item], skip_bad: bool) -> BandPreparation:
        """A copy that expects as many bands as the first readable image has."""
        first_page = replace(self, reading=self.reading._replace(one_page=False))
        for item in items:
            found, _ = attempt_each(first_page.load, [unmarked(item)], skip_bad, 1)
            if found:
                return replace(self, bands=len(found[0]))
        raise InputError("none of the images could be read")

    def load(self, item: Item) -> Array:
        """The bands as they are."""
        return self.checked_bands(load_bands(item, self.reading))

    def checked_bands(self, image: Array) -> Array:
        """(bands, ...), if there are as many as expected."""
        if self.bands not in (None, len(image)):
            raise ImageError(f"its bands number {len(image)}, but the first image's {self.bands}")
        return image

    def frame(self, item: Item, n_jobs: int | None = 1) -> Framed:
        plain = Preparation(self.size, self.illumination)  # The bands have been read already.
        pixels, framings = zip(*map(plain.frame, self.load(item)), strict=True)
        return Framed(np.stack(pixels), framings[0])

    def correct(self, framed: Array) -> Array:
        return np.stack(list(map(super().correct, framed)))


def unmarked(item: Item) -> Item:
    """An item without its eyes or its label image."""
    return item.image if isinstance(item, Marked) else item


def prepare(preparation: Preparation, item: Item) -> Array:
    """The pixels that an extractor gets. Where nothing is asked for, an array keeps its dtype."""
    steps = preparation.size, preparation.illumination, preparation.detector
    if steps != (None, None, None) or isinstance(item, Face):
        return preparation(item)
    if isinstance(preparation, BandPreparation):
        return preparation.load(item)
    return load_gray(item, preparation.reading)


def attempt(
    function: Callable[[int], object], item: Item, index: int, skipped: Skipped | None
) -> None:
    """Call `function(index)`. An `ImageError` names the item, and goes into `skipped` if given."""
    try:
        with blaming(item, index):
            function(index)
    except ImageError as error:
        if skipped is None:
            raise
        # A copy, because the error's traceback would keep the image's pixels in memory.
        skipped[index] = ImageError(error.cause, error.source)


def attempt_each(
    function: Callable[[Item], Any], items: Sequence[Item], skip_bad: bool, n_jobs: int | None
) -> tuple[dict[int, Any], Skipped]:
    """The results by index, in order, and with `skip_bad` the errors of the rest."""
    results: dict[int, Any] = {}
    skipped: Skipped = {}

    def keep(index: int) -> None:
        results[index] = function(items[index])

    def work(index: int) -> None:
        attempt(keep, items[index], index, skipped if skip_bad else None)

    for_each_image(len(items), work, n_jobs)
    return dict(sorted(results.items())), dict(sorted(skipped.items()))


def find_bad(items: Sequence[Item], preparation: Preparation, n_jobs: int | None) -> Skipped:
    """The errors of the items that cannot be prepared."""
    return attempt_each(lambda item: preparation.frame(item).pixels.shape, items, True, n_jobs)[1]


def take_stacks(images: dict[int, Array]) -> Iterator[Stack]:
    """Empty `images` into one stack for each size and dtype."""
    kinds = defaultdict(list)
    for index in sorted(images):
        kinds[images[index].shape, images[index].dtype].append(index)
    for indices in kinds.values():
        yield Stack(indices, np.stack([images.pop(index) for index in indices]))


def prepared_stacks(
    items: Sequence[Item], preparation: Preparation, skip_bad: bool
) -> Iterator[Stack | Skipped]:
    """Prepare the items in turn. Gives a few megabytes at a time, and lastly the errors."""
    skipped: Skipped = {}
    held: dict[int, Array] = {}
    size = 0

    def keep(index: int) -> None:
        nonlocal size
        held[index] = prepare(preparation, items[index])
        size += held[index].nbytes

    for index, item in enumerate(items):
        attempt(keep, item, index, skipped if skip_bad else None)
        if size >= _HELD_BYTES:
            yield from take_stacks(held)
            size = 0
    yield from take_stacks(held)
    yield skipped
