"""Turns items into stacks of prepared pixels.

Worker processes import this, so it must bring in neither Numba nor scikit-learn.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import ImageError
from .._runtime.threads import for_each_image
from ..faces.alignment import Face
from ..faces.preparation import Preparation
from ..images.collection import Item, blaming, load_gray

#: The errors of the items that were left out, by index.
Skipped: TypeAlias = dict[int, ImageError]

# A stream of stacks holds back no more than this, and one image.
_HELD_BYTES = 8 << 20


class Stack(NamedTuple):
    """The images, or the rows, of some items."""

    #: Where the items are among all, in rising order.
    indices: list[int]
    values: Array


def prepare(preparation: Preparation, item: Item) -> Array:
    """The pixels that an extractor gets. Where nothing is asked for, an array keeps its dtype."""
    steps = preparation.size, preparation.illumination, preparation.detector
    untouched = steps == (None, None, None) and not isinstance(item, Face)
    return load_gray(item, preparation.reading) if untouched else preparation(item)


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
        skipped[index] = ImageError(error.cause, error.source)  # Without the frames' pixels.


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
