"""Lists and labels every image of a job's inputs."""

import sys
from collections.abc import Iterable
from typing import Any

from .label_patterns import LabelPattern
from .labels import label_input
from .pages import each_page
from .shards import find_inputs


def list_inputs(
    inputs: Iterable[str], label_pattern: str | None, all_pages: bool, skip_bad: bool
) -> tuple[list[Any], list[str]]:
    """The paths and entries in some files, shards and folders, and a label for each."""
    pattern = None if label_pattern is None else LabelPattern(label_pattern)
    sources = []
    labels = []
    for given in inputs:
        images = list(find_inputs([given], skip_bad))
        for image, label in zip(images, label_input(given, images, pattern), strict=True):
            pages = each_page(image, skip_bad) if all_pages else [image]
            for page in pages:
                sources.append(page)
                labels.append(sys.intern(label))  # Many images share each label.
    return sources, labels
