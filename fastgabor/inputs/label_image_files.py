"""Finds each image's label image, by name."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from .._runtime.errors import InputError
from .._runtime.file_identity import file_identity
from ..images.collection import Item, name_of
from .folders import judge_name
from .names import EndMatcher, composed, ends_of, strip_suffix
from .pages import each_page
from .shards import find_inputs, is_shard, strip_shard_suffix


class LabelImageMatch(NamedTuple):
    """An image's label image, or else None and the reason."""

    labels: Item | None
    problem: str = ""


def is_label_image(source: Item, suffix: str) -> bool:
    """Whether an image's name, before its ending, ends with the `suffix` of label images."""
    parts, file = _parts(name_of(source, 0))
    return parts[file].endswith(composed(suffix))


def find_label_images(
    sources: Sequence[Item],
    inputs: Sequence[str],
    folder: Path | None,
    suffix: str,
    all_pages: bool,
    skip_bad: bool,
) -> Iterator[LabelImageMatch]:
    """The label image of each of the `sources`, which were found in `inputs`.

    Label images are named as the images with `suffix` added, and lie in `folder` or else beside
    the images.
    """
    input_folders = {os.path.join(given, "") for given in inputs if os.path.isdir(given)}
    if folder is None:
        start = ""
        places = _places_beside(inputs, suffix)
    else:
        _check_folder(folder, suffix, input_folders)
        start = os.path.join(folder, "")
        places = [start]
    known = defaultdict(list)
    for name, labels in _images_in(places, all_pages, skip_bad).items():
        known[_key(name.removeprefix(start), "")].append(labels)

    # All are matched first, to see whether two images ask for one label image.
    matcher = EndMatcher(known)
    keys = []
    for source in sources:
        name = name_of(source, 0)
        ends = [os.path.abspath(name)] if folder is None else _ends(name, input_folders)
        choices = [_key(end, suffix) for end in ends]
        keys.append(matcher.match(name, choices) or choices[-1])
    for key in keys:
        yield _judge(start + key.replace("/", os.sep), known[key], matcher.images_of(key))


def _check_folder(folder: Path, suffix: str, input_folders: set[str]) -> None:
    if not folder.is_dir():
        raise InputError(f"{folder}: `regions=` takes a folder of label images")
    if not suffix and file_identity(folder) in map(file_identity, input_folders):
        raise InputError(
            f"{folder}: the label images need a folder apart from the images, or `regions_suffix=`"
        )


def _places_beside(inputs: Sequence[str], suffix: str) -> list[str]:
    """The input folders and shards, and the label images beside files that were named alone."""
    places = []
    parents = set()
    for path in map(os.path.abspath, inputs):
        if os.path.isdir(path) or is_shard(path):
            places.append(path)
        else:
            parents.add(os.path.dirname(path))
    for parent in sorted(filter(os.path.isdir, parents)):
        names = filter(judge_name, sorted(os.listdir(parent)))
        places += (os.path.join(parent, name) for name in names if is_label_image(name, suffix))
    return places


def _images_in(places: Sequence[str], all_pages: bool, skip_bad: bool) -> dict[str, Item]:
    """The images by their names, so that one which lies in two of the places counts once."""
    images: list[Item] = list(find_inputs(places, skip_bad))
    if all_pages:
        images = [page for image in images for page in each_page(image, skip_bad)]
    return {name_of(image, 0): image for image in images}


def _ends(name: str, input_folders: set[str]) -> list[str]:
    """The paths that an image's label image may have, below the folder of label images.

    That is its path below the input folder. A file that was named by itself has no such folder,
    so any end of its path will do.
    """
    ends = ends_of(name)
    for end in ends:
        if name[: len(name) - len(end)] in input_folders:
            return [end]
    return ends


def _parts(path: str) -> tuple[list[str], int]:
    """A path's parts without the endings of images and shards, and which is the image's file.

    That is the last part, unless a page's number follows it.
    """
    parts = composed(path).replace(os.sep, "/").split("/")
    is_page = len(parts) > 1 and parts[-1].isdigit() and judge_name(parts[-2])
    file = -2 if is_page else -1
    return [strip_suffix(strip_shard_suffix(part)) for part in parts], file


def _key(path: str, suffix: str) -> str:
    """A path without endings, and with `suffix` after the name of the image's file."""
    parts, file = _parts(path)
    parts[file] = parts[file].removesuffix(".ome") + composed(suffix)
    return "/".join(parts)


def _judge(wanted: str, found: list[Item], images: list[str]) -> LabelImageMatch:
    """The one label image that was `found`, if only one of the `images` asks for it."""
    names = [name_of(labels, 0) for labels in found]
    if not found:
        problem = f"there is no label image {wanted}.*"
    elif len(found) > 1:
        problem = f"its label image could be {names[0]} or {names[1]}"
    elif len(images) > 1:
        problem = f"the label image {names[0]} would serve both {images[0]} and {images[1]}"
    else:
        return LabelImageMatch(found[0])
    return LabelImageMatch(None, problem)
