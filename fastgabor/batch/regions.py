"""Finds and reads each image's label image. Worker processes import this."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import ImageError, InputError
from ..faces.preparation import Preparation
from ..images.collection import Item, Marked, fetched_image, name_of
from ..images.label_images import as_labels
from ..images.rasters import as_slices
from ..inputs.folders import as_label, judge_name, strip_suffix
from ..inputs.listing import list_inputs
from ..inputs.shards import is_shard, strip_shard_suffix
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


def is_label_image(source: Item, suffix: str) -> bool:
    """Whether an image's name, before its ending, ends with the `suffix` of label images."""
    parts, own = _parts(name_of(source, 0))
    return parts[own].endswith(as_label(suffix))


def with_regions(
    sources: Sequence[Item],
    inputs: Sequence[str],
    folder: Path | None,
    suffix: str,
    all_pages: bool,
    skip_bad: bool,
) -> list[Segmented]:
    """Match the images that were found in `inputs` with their label images.

    Those are named as the images with `suffix` added, and lie in `folder` or else beside them.
    """
    starts = {os.path.join(given, "") for given in inputs if os.path.isdir(given)}
    if folder is None:
        start, places = "", _places_beside(inputs, suffix)
    elif not folder.is_dir():
        raise InputError(f"{folder}: --regions takes a folder of label images")
    elif not suffix and any(map(folder.samefile, starts)):
        raise InputError(
            f"{folder}: the label images need a folder apart from the images, or --regions-suffix"
        )
    else:
        start = os.path.join(folder, "")
        places = [start]
    by_name = {name_of(one, 0): one for one in list_inputs(places, None, all_pages, skip_bad)[0]}
    known = defaultdict(list)
    for name, labels in by_name.items():
        known[_key(name.removeprefix(start), "")].append(labels)

    # For each label image, `users` holds the images that ask for it.
    keys, users = [], defaultdict(set)
    for source in sources:
        path = os.path.abspath(name_of(source, 0))
        ends = [path] if folder is None else _ends(name_of(source, 0), starts)
        choices = [_key(end, suffix) for end in ends]
        keys.append(next((key for key in choices if key in known), choices[-1]))
        users[keys[-1]].add(path)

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


def _places_beside(inputs: Sequence[str], suffix: str) -> list[str]:
    """The input folders and shards, and the label images beside files that were named alone."""
    places, parents = [], set()
    for path in map(os.path.abspath, inputs):
        if os.path.isdir(path) or is_shard(path):
            places.append(path)
        else:
            parents.add(os.path.dirname(path))
    for parent in sorted(filter(os.path.isdir, parents)):
        names = filter(judge_name, sorted(os.listdir(parent)))
        places += (os.path.join(parent, name) for name in names if is_label_image(name, suffix))
    return places


def _parts(path: str) -> tuple[list[str], int]:
    """A path's parts without the endings of images and shards, and which is the image's file.

    That is the last part, unless a page's number follows it.
    """
    parts = as_label(path).replace(os.sep, "/").split("/")
    is_page = len(parts) > 1 and parts[-1].isdigit() and judge_name(parts[-2])
    return [strip_suffix(strip_shard_suffix(part)) for part in parts], -2 if is_page else -1


def _key(path: str, suffix: str) -> str:
    """A path without endings, and with `suffix` after the name of the image's file."""
    parts, own = _parts(path)
    parts[own] = parts[own].removesuffix(".ome") + as_label(suffix)
    return "/".join(parts)


def _problem(wanted: str, found: list[str], users: set[str]) -> str:
    """Why an image cannot be given a label image, if it cannot."""
    if not found:
        return f"there is no label image {wanted}.*"
    if len(found) > 1:
        return f"its label image could be {found[0]} or {found[1]}"
    if len(users) > 1:
        return f"the label image {found[0]} would serve both {' and '.join(sorted(users)[:2])}"
    return ""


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
