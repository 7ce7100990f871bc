"""Lists and labels every image of a job's inputs."""

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from .._runtime.errors import InputError
from ..images.collection import name_of
from .folders import as_label
from .labels import LabelPattern, label_tree
from .pages import each_page
from .shards import find_inputs


def list_inputs(
    inputs: Iterable[str], label_pattern: str | None, all_pages: bool, skip_bad: bool
) -> tuple[list[Any], list[str]]:
    """The paths and entries in some files, shards and folders, and a label for each."""
    pattern = None if label_pattern is None else LabelPattern(label_pattern)
    sources, labels = [], []
    for given in inputs:
        found = list(find_inputs([given], skip_bad))
        for (item, _), label in zip(found, _labels(given, found, pattern), strict=True):
            for source in each_page(item, skip_bad) if all_pages else [item]:
                sources.append(source)
                labels.append(sys.intern(label))
    return sources, labels


def _labels(
    given: str, found: Sequence[tuple[Any, str]], pattern: LabelPattern | None
) -> list[str]:
    """The labels of the images found in one input.

    A pattern decides if there is one. Otherwise each keeps the label that it was found with, unless
    that names a folder such as train/, or one that only wraps the rest: then a deeper one is used.
    """
    start = len(os.path.join(given, ""))
    paths = [(name_of(item, 0)[start:] or given).replace(os.sep, "/") for item, _ in found]
    if pattern:
        return list(map(pattern.label, paths))
    labels = [label for _, label in found]
    # Look deeper only if the labels are the top folders' names, and not those of shards.
    if any(path.count("/") > 1 for path in paths) and all(
        as_label(path.split("/")[0]) == label
        for path, label in zip(paths, labels, strict=True)
        if "/" in path
    ):
        with suppress(InputError):  # Features need no labels, so an unclear tree is no error.
            deeper = label_tree(paths).labels
            return [new or old for new, old in zip(deeper, labels, strict=True)]
    return labels
