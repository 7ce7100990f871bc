"""What can be learnt about input files without decoding them. Worker processes import this."""

import os
from collections.abc import Sequence

from ..faces.alignment import Face
from ..images.collection import Item, name_of
from ..images.entries import Entry, fetched, stamp_of
from ..images.read_image import is_source, stored_shape
from .preparing import attempt_each, unmarked
from .regions import Segmented


def stamps(items: Sequence[Item], labels: Sequence[str], n_jobs: int | None) -> bytes:
    """Text that changes with any input's name, label, size, modification time, eyes or regions."""
    lines = []
    for item, label in zip(items, labels, strict=True):
        path = os.path.abspath(name_of(item, 0))
        lines.append(ascii((path, label, stamp_of(unmarked(item)), _marks(item))))
    return "".join(lines).encode()


def _marks(item: Item) -> object:
    if isinstance(item, Segmented) and item.labels is not None:
        return os.path.abspath(name_of(item.labels, 0)), stamp_of(item.labels)
    return item.eyes if isinstance(item, Face) else False


def change_times(items: Sequence[Item], n_jobs: int | None) -> bytes:
    """Text that changes when another file takes an input's place.

    `stamps` can miss that: unpacked or copied files often have equal sizes and modification times.
    The time of a file's last change of status is one that no program can set.
    """
    label_images = [item.labels for item in items if isinstance(item, Segmented) and item.labels]
    return ascii(list(map(_change_time, [*map(unmarked, items), *label_images]))).encode()


def _change_time(source: Item) -> int | None:
    try:
        return os.stat(source.file if isinstance(source, Entry) else source).st_ctime_ns
    except OSError, ValueError:  # Reading it will say why.
        return None


def stored_sizes(items: Sequence[Item], n_jobs: int | None) -> set[tuple[int, int]]:
    """The sizes in the headers that can be read. Turning an image upright may swap its sides."""
    return set(attempt_each(_stored_size, items, True, n_jobs)[0].values())


def _stored_size(item: Item) -> tuple[int, int]:
    source = fetched(unmarked(item))
    return stored_shape(source) if is_source(source) else source.shape[:2]
