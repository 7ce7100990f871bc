"""Names the image that an error is about, and skips that image if asked to."""

from collections.abc import Callable, Sequence
from typing import Any

from .._runtime.errors import ImageError
from .._runtime.threads import for_each_image
from ..faces.preparation import Preparation
from ..images.collection import Item, blaming

#: The errors of the items that were left out, by index.
type Skipped = dict[int, ImageError]


def attempt[R](
    function: Callable[[Item], R], item: Item, index: int, skip_bad: bool, skipped: Skipped
) -> R | None:
    """`function(item)`. With `skip_bad`, an `ImageError` goes into `skipped`, and gives None."""
    try:
        with blaming(item, index):
            return function(item)
    except ImageError as error:
        if not skip_bad:
            raise
        # Keep a copy, because the error's traceback would keep the image's pixels in memory.
        skipped[index] = ImageError(error.cause, error.source)
        return None


def attempt_each(
    function: Callable[[Item], Any], items: Sequence[Item], skip_bad: bool, n_jobs: int | None
) -> tuple[dict[int, Any], Skipped]:
    """The results by index, and with `skip_bad` the errors of the rest. Both are in order."""
    results: dict[int, Any] = {}
    skipped: Skipped = {}

    def work(index: int) -> None:
        result = attempt(function, items[index], index, skip_bad, skipped)
        if index not in skipped:
            results[index] = result

    for_each_image(len(items), work, n_jobs)
    return dict(sorted(results.items())), dict(sorted(skipped.items()))


def find_bad(items: Sequence[Item], preparation: Preparation, n_jobs: int | None) -> Skipped:
    """The errors of the items that cannot be prepared."""

    def frame(item: Item) -> None:
        preparation.frame(item)

    _, skipped = attempt_each(frame, items, True, n_jobs)
    return skipped
