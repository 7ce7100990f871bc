"""Lists and labels every image of a job's inputs."""

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from .._runtime.errors import InputError
from .collection import name_of
from .folders import as_label
from .labelling import LabelPattern, label_tree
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
    """By the pattern, or by the folders below any splits and wrappers, or else as found."""
    start = len(os.path.join(given, ""))
    paths = [(name_of(item, 0)[start:] or given).replace(os.sep, "/") for item, _ in found]
    if pattern:
        return list(map(pattern.label, paths))
    labels = [label for _, label in found]
    # Features need no labels, so a tree that names nobody is no error. Nor is a shard a person.
    if any(path.count("/") > 1 for path in paths) and all(
        as_label(path.split("/")[0]) == label
        for path, label in zip(paths, labels, strict=True)
        if "/" in path
    ):
        with suppress(InputError):
            deeper = label_tree(paths).labels
            return [new or old for new, old in zip(deeper, labels, strict=True)]
    return labels
