"""Finds and reads each image's label image. Worker processes import this."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

from .._runtime.arrays import Array
from .._runtime.errors import ImageError, InputError
from ..faces.preparation import Preparation
from ..images.collection import Item, Marked, load_labels, name_of
from ..images.folders import as_label, strip_suffix
from ..images.listing import list_inputs
from ..images.shards import strip_shard_suffix
from .preparing import Skipped, attempt, prepare

_JPEG = re.compile(r"\.(jfif|jpe?g|jpe)$", re.IGNORECASE)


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
    sources: Sequence[Item], inputs: Sequence[str], folder: Path, all_pages: bool, skip_bad: bool
) -> list[Segmented]:
    """Match the images that were found in `inputs` with the label images in `folder`."""
    if not folder.is_dir():
        raise InputError(f"{folder}: --regions takes a folder of label images")
    starts = {os.path.join(given, "") for given in inputs if os.path.isdir(given)}
    if any(map(folder.samefile, starts)):
        raise InputError(f"{folder}: the label images need a folder apart from the images")
    known, start = defaultdict(list), os.path.join(folder, "")
    for labels in list_inputs([start], None, all_pages, skip_bad)[0]:
        known[_key(name_of(labels, 0).removeprefix(start))].append(labels)

    # For each label image, `users` holds the images that ask for it.
    keys, users = [], defaultdict(set)
    for source in sources:
        choices = list(map(_key, _ends(name_of(source, 0), starts)))
        keys.append(next((key for key in choices if key in known), choices[-1]))
        users[keys[-1]].add(os.path.abspath(name_of(source, 0)))

    items = []
    for number, (source, key) in enumerate(zip(sources, keys, strict=True)):
        problem = _problem(start + key, [name_of(one, 0) for one in known[key]], users[key])
        if problem and not skip_bad:  # Now, and not hours into the job.
            raise ImageError(problem, name_of(source, 0))
        items.append(Segmented(source, number, None if problem else known[key][0], problem))
    return items


def _ends(name: str, starts: set[str]) -> list[str]:
    """The paths that an image's label image may have, below the folder of label images.

    That is its path below the input folder. A file that was named by itself has no such folder,
    so a/b/c.png gives a/b/c.png, b/c.png and c.png.
    """
    cuts = [at + 1 for at, letter in enumerate(name) if letter in ("/", os.sep)]
    below = [name[cut:] for cut in cuts if name[:cut] in starts]
    return below[:1] or [name[cut:] for cut in (0, *cuts)]


def _key(end: str) -> str:
    """A path without its image's ending, or that of any shard or stack that the image lies in."""
    parts = as_label(end).replace(os.sep, "/").split("/")
    return "/".join(strip_suffix(strip_shard_suffix(part)) for part in parts)


def _problem(wanted: str, found: list[str], users: set[str]) -> str:
    """Why an image cannot be given a label image, if it cannot."""
    if not found:
        return f"there is no label image {wanted}.*"
    if len(found) > 1:
        return f"its label image could be {found[0]} or {found[1]}"
    if len(users) > 1:
        return f"the label image {found[0]} would serve both {' and '.join(sorted(users)[:2])}"
    if _JPEG.search(found[0]):
        return f"its label image {found[0]} is a JPEG, which blurs labels; use PNG or TIFF"
    return ""


def load_pair(preparation: Preparation, item: Segmented) -> tuple[Array, Array]:
    """An item's prepared pixels, and its labels as they are stored."""
    if item.labels is None:
        raise ImageError(item.problem)
    try:
        labels = load_labels(item.labels)
    except ImageError as error:
        raise ImageError(f"its label image {name_of(item.labels, 0)}: {error.cause}") from error
    return prepare(preparation, item.image), labels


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
