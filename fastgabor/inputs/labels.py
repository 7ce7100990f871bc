"""Takes labels from paths. Nothing else in the package does.

A user's pattern always decides. Without one, a set of people is labelled by its known layout or
its folders, and refused if those are unclear. A job's features need no labels, so its inputs are
never refused.
"""

import os
import posixpath
import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from .._runtime.errors import InputError
from .label_patterns import LabelPattern
from .names import composed
from .shard_files import ShardEntry
from .shards import strip_shard_suffix
from .trees import find_people

# For each known set, a pattern for the end of an image's path. Its group captures the person.
_LAYOUTS = {
    "feret": r"/(\d{5})[a-z]{2}\d{3}[a-z_]?_\d{6}\.[^/]+",
    "jaffe": r"/([A-Z]{2})\.[A-Z]{2}\d+\.\d+\.[^/]+",
    "essex": r"/(?:female|male|malestaff)/([^/]+)/[^/]+\.\d+\.[^/]+",
    "yale": r"/(subject\d\d)\.[^/]+",
    "extended-yale-b": r"/(yaleB\d\d)_P\d\d[^/]+",
    "scrapshots": r"/(\d{5})[a-z]{2}\.pgm",
}
# The sets that come without a folder for each person.
_FLAT_LAYOUTS = "feret", "jaffe", "yale", "scrapshots"
_UNUSABLE_IN_YALE_B = re.compile(r"(Ambient\.pgm|\.bad)$", re.IGNORECASE)
# ORL has a folder for each person, so it is known only by having exactly these files.
_ORL = {f"s{person}/{image}.pgm" for person in range(1, 41) for image in range(1, 11)}


class People(NamedTuple):
    """Whom the images of a folder show."""

    #: The name of a known set, or "folders".
    layout: str
    #: None for an image that belongs to no person.
    labels: Sequence[str | None]
    #: The lone folders that were passed through on the way to the people's.
    wrappers: Sequence[str] = ()


def label_people(
    folder_name: str, paths: Sequence[str], pattern: LabelPattern | None, skip_unmatched: bool
) -> People:
    """Label a set of people, whose `paths` are relative to a folder and have "/" between parts."""
    if pattern is not None:
        # A pattern that fits no file at all is a mistake, whatever may be skipped.
        if skip_unmatched and any(map(pattern.find, paths)):
            return People("folders", list(map(pattern.find, paths)))
        return People("folders", list(map(pattern.label, paths)))
    if known := _label_known_set(folder_name, paths):
        return known
    labels, wrappers = find_people(paths)
    if set(paths) == {"/".join([*wrappers, name]) for name in _ORL}:
        return People("orl", labels, wrappers)
    return People("folders", labels, wrappers)


def _label_known_set(folder_name: str, paths: Sequence[str]) -> People | None:
    """The labels by the known set whose naming nearly all the paths follow, if there is one."""
    for layout, regex in _LAYOUTS.items():
        ending = re.compile(f"{regex}$")
        people = {}
        for path in paths:
            if match := ending.search(f"/{folder_name}/{path}"):
                people[path] = match[1]
        if len(people) <= 0.9 * len(paths):
            continue
        if layout in _FLAT_LAYOUTS and _has_folder_for_each(people):
            continue  # The user has sorted the set, and the folders have the names to use.
        if layout == "extended-yale-b":
            for path in filter(_UNUSABLE_IN_YALE_B.search, paths):
                people.pop(path, None)
        return People(layout, [people.get(path) for path in paths])
    return None


def _has_folder_for_each(people: dict[str, str]) -> bool:
    """Whether there are several folders, each with the images of one person."""
    pairs = {(posixpath.dirname(path), person) for path, person in people.items()}
    folders = {folder for folder, _ in pairs}
    return 1 < len(folders) == len(pairs)


def label_input(
    given: str, images: Sequence[str | ShardEntry], pattern: LabelPattern | None
) -> list[str]:
    """Label the images that were found in one of a job's inputs: a file, a shard or a folder.

    Without a pattern, each takes the name of its top folder. If that is a split such as train/, or
    only wraps the rest, the person's folder below it is used, as for a set of people.
    """
    start = len(os.path.join(given, ""))
    names = [image if isinstance(image, str) else image.name for image in images]
    paths = [(name[start:] or given).replace(os.sep, "/") for name in names]
    if pattern is not None:
        return list(map(pattern.label, paths))
    if names == [given]:  # A single image is labelled by the folder that it lies in.
        return [_own_name(os.path.dirname(given))]
    own_name = _own_name(given)
    labels = [_top_folder(image, start) or own_name for image in images]
    if not _may_lie_deeper(paths, labels):
        return labels
    try:
        people = find_people(paths).labels
    except InputError:
        warnings.warn(
            f"{given}: it is unclear which folders name the images, so each is labelled by its"
            " top folder; for other labels, give `label_pattern=`",
            stacklevel=1,
        )
        return labels
    return [person or label for person, label in zip(people, labels, strict=True)]


def _own_name(folder: str) -> str:
    return composed(os.path.basename(os.path.abspath(folder)))


def _top_folder(image: str | ShardEntry, start: int) -> str | None:
    """The first folder in an image's path from `start` on, or else the name of its shard."""
    file = image if isinstance(image, str) else image.shard.name
    folder, in_folder, _ = file[start:].partition(os.sep)
    if in_folder:
        return composed(folder)
    if isinstance(image, str) or not image.inner:
        return None
    folder, in_folder, _ = image.inner.partition("/")
    if in_folder:
        return composed(folder)
    return composed(strip_shard_suffix(os.path.basename(file)))


def _may_lie_deeper(paths: Sequence[str], labels: Sequence[str]) -> bool:
    """Whether there are folders below the top ones, and no label came from a shard among those."""
    if not any(path.count("/") > 1 for path in paths):
        return False
    return all(
        composed(path.partition("/")[0]) == label
        for path, label in zip(paths, labels, strict=True)
        if "/" in path
    )
