"""What can be learnt about input files without decoding them. Worker processes import this."""

import os
from collections.abc import Sequence

from ..faces.alignment import Face
from ..images.collection import Item, name_of
from ..images.entries import fetched, stamp_of
from ..images.reading import is_source, stored_shape
from .preparing import attempt_each, unmarked
from .regions import Segmented


def stamps(items: Sequence[Item], labels: Sequence[str], n_jobs: int | None) -> bytes:
    """Text that changes with any input's name, label, size, modification time or marks."""
    lines = []
    for item, label in zip(items, labels, strict=True):
        path = os.path.abspath(name_of(item, 0))
        lines.append(ascii((path, label, stamp_of(unmarked(item)), _marks(item))))
    return "".join(lines).encode()


def _marks(item: Item) -> object:
    if isinstance(item, Segmented) and item.labels is not None:
        return os.path.abspath(name_of(item.labels, 0)), stamp_of(item.labels)
    return item.eyes if isinstance(item, Face) else False


def stored_sizes(items: Sequence[Item], n_jobs: int | None) -> set[tuple[int, int]]:
    """The sizes in the headers that can be read. An image may yet be turned upright."""
    return set(attempt_each(_stored_size, items, True, n_jobs)[0].values())


def _stored_size(item: Item) -> tuple[int, int]:
    source = fetched(unmarked(item))
    return stored_shape(source) if is_source(source) else source.shape[:2]
