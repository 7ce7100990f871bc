"""What can be learnt about input files without decoding them. Worker processes import this."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..faces.alignment import Face
from ..images.collection import Item, name_of
from ..images.entries import Entry, fetched, stamp_of
from ..images.read_image import is_source, stored_shape
from .bad_images import attempt_each
from .loading import unmarked
from .regions import Segmented
from .runners import Batch, LocalRunner

# A look at a file is quick, so a survey's batches are long.
_BATCH_FILES = 1024


def survey[R](
    runner: LocalRunner, look: Callable[..., R], items: Sequence[Item], *columns: Sequence[Any]
) -> Iterator[R]:
    """`look(items, *columns, n_jobs)` for one batch after another. A column runs beside `items`."""

    def task(runner: LocalRunner, batch: Batch) -> R:
        start = batch.indices[0]
        cells = [column[start : start + _BATCH_FILES] for column in columns]
        return runner.call(look, batch.items, *cells)

    def batches() -> Iterator[Batch]:
        for start in range(0, len(items), _BATCH_FILES):
            some = slice(start, start + _BATCH_FILES)
            yield Batch(items[some], range(len(items))[some])

    return runner.map(task, batches())


def stamps(items: Sequence[Item], labels: Sequence[str], n_jobs: int | None) -> bytes:
    """Text that changes with any input's name, label, size, modification time, eyes or regions."""
    lines = []
    for item, label in zip(items, labels, strict=True):
        path = os.path.abspath(name_of(item, 0))
        lines.append(ascii((path, label, stamp_of(unmarked(item)), _marks(item))))
    return "".join(lines).encode()


def _marks(item: Item) -> object:
    if isinstance(item, Face):
        return item.eyes
    label_image = _label_image(item)
    if label_image is None:
        return False
    return os.path.abspath(name_of(label_image, 0)), stamp_of(label_image)


def _label_image(item: Item) -> Item | None:
    return item.label_image if isinstance(item, Segmented) else None


def change_times(items: Sequence[Item], n_jobs: int | None) -> bytes:
    """Text that changes when another file takes an input's place.

    `stamps` can miss that: unpacked or copied files often have equal sizes and modification times.
    The time of a file's last change of status is one that no program can set.
    """
    sources = [*map(unmarked, items), *filter(None, map(_label_image, items))]
    return ascii(list(map(_change_time, sources))).encode()


def _change_time(source: Item) -> int | None:
    path = source.file if isinstance(source, Entry) else source
    try:
        return os.stat(path).st_ctime_ns
    except OSError, ValueError:  # Reading it will say why.
        return None


def stored_sizes(items: Sequence[Item], n_jobs: int | None) -> set[tuple[int, int]]:
    """The sizes in the headers that can be read. Turning an image upright may swap its sides."""
    sizes, _ = attempt_each(_stored_size, items, True, n_jobs)
    return set(sizes.values())


def _stored_size(item: Item) -> tuple[int, int]:
    source = fetched(unmarked(item))
    return stored_shape(source) if is_source(source) else source.shape[:2]
