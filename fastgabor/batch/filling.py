"""Computes a job's remaining batches, and has them written to its store."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import batched, count, tee
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import ImageError, InputError
from ..faces.alignment import Face
from ..images.collection import Item, name_of
from ..images.entries import absolute
from .cluster import Runner
from .crew import Crew
from .journal import Progress
from .regions import Segmented
from .stores import Store
from .stream import Extraction, check_length

#: What every batch needs: something that makes rows, and the store.
type _Shared = tuple[Extraction | Crew, Store]
#: Gives the items at some indices, with absolute paths if they are for a cluster.
type _Locator = Callable[[list[int]], list[Item]]


def fill(
    run: Runner,
    store: Store,
    items: Sequence[Item],
    progress: Progress,
    skip_bad: bool,
    remote: bool,
) -> Iterator[None]:
    """Advance `progress` to the end, pausing after each batch. A `remote` runner is a cluster."""
    if not progress.rows:
        store.create(len(items))

    def located(batch: list[int]) -> list[Item]:
        return [_absolute(items[at]) if remote else items[at] for at in batch]

    filler = _fill_chunks if store.chunked else _fill_file
    yield from filler(run, store, len(items), located, progress, skip_bad)
    if not progress.rows and len(progress.skipped) < len(items):
        raise InputError("the label images hold no regions: all their pixels are 0")
    if not progress.rows:
        raise InputError(
            f"none of the images could be used ({next(iter(progress.skipped.values()))})"
        )


def _batches(total: int, progress: Progress, size: int) -> tuple[Iterator[list[int]], ...]:
    """The remaining inputs' indices, twice: for the tasks, and for their results."""
    remaining = (at for at in range(progress.done, total) if str(at) not in progress.skipped)
    return tee(map(list, batched(remaining, size, strict=False)))


def _fill_file(
    run: Runner, store: Store, total: int, located: _Locator, progress: Progress, skip_bad: bool
) -> Iterator[None]:
    """This process writes each batch while the next is computed. Only written rows count."""
    to_send, sent = _batches(total, progress, store.batch)
    results = run(_compute, ((located(batch), skip_bad) for batch in to_send))
    start, pending = progress.rows, deque[Any]()

    def settle(leave: int) -> Iterator[None]:
        """Wait for the oldest writes, and count them, until only `leave` are under way."""
        while len(pending) > leave:
            written, *finished = pending.popleft()
            written.result()
            progress.advance(*finished)
            yield

    with ThreadPoolExecutor(1) as writer:
        for (rows, skipped), batch in zip(results, sent, strict=True):
            pending.append((writer.submit(store.write, start, rows), batch, skipped, len(rows)))
            start += len(rows)
            yield from settle(1)
        yield from settle(0)


def _fill_chunks(
    run: Runner, store: Store, total: int, located: _Locator, progress: Progress, skip_bad: bool
) -> Iterator[None]:
    """Whoever computes a chunk writes it, and must know where. So bad images are found first."""
    if skip_bad:
        to_send, sent = _batches(total, progress, store.batch)
        for skipped, batch in zip(run(_find_bad, zip(map(located, to_send))), sent, strict=True):
            progress.skip(batch, skipped)
    to_send, sent = _batches(total, progress, store.batch)
    tasks = zip(map(located, to_send), count(progress.rows, store.batch))
    for _, batch in zip(run(_write_chunk, tasks), sent, strict=True):
        progress.advance(batch, {}, len(batch))
        yield


def _absolute(item: Item) -> Item:
    """A cluster's workers have working folders of their own."""
    if isinstance(item, Segmented):
        labels = None if item.labels is None else absolute(item.labels)
        return replace(item, image=absolute(item.image), labels=labels)
    return Face(absolute(item.image), item.eyes) if isinstance(item, Face) else absolute(item)


def _find_bad(shared: _Shared, items: list[Item], n_jobs: int | None) -> dict[int, ImageError]:
    return shared[0].find_bad(items, n_jobs)


def _compute(
    shared: _Shared, items: list[Item], skip_bad: bool, n_jobs: int | None
) -> tuple[Array, dict[int, ImageError]]:
    job, store = shared
    rows, skipped = job.run(items, skip_bad, n_jobs)
    if len(rows):
        first = next(item for at, item in enumerate(items) if at not in skipped)
        check_length(rows[0], len(store.row), first)
        if not np.can_cast(rows.dtype, store.row.dtype):  # Large counts would wrap around.
            raise InputError(
                f"an image at or after {name_of(first, 0)} has grown since the job began;"
                " pass --force to start again"
            )
    return rows, skipped


def _write_chunk(shared: _Shared, items: list[Item], start: int, n_jobs: int | None) -> None:
    shared[1].write(start, _compute(shared, items, False, n_jobs)[0])
