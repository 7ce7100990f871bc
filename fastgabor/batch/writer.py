"""Has a job's remaining batches made into rows, and written to its store."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from ..faces.preparation import Preparation
from ..images.collection import Item, name_of
from .bad_images import Skipped, find_bad
from .extraction import Extraction
from .journal import JobProgress
from .rows import check_length, make_rows
from .runners import Batch, LocalRunner, Runner, ordered_map
from .stores import Store


class _Tally(NamedTuple):
    """What became of a batch."""

    last_index: int
    rows: int
    #: By their places among the job's inputs.
    skipped: Skipped


def write_batches(
    runner: Runner,
    extraction: Extraction,
    store: Store,
    items: Sequence[Item],
    progress: JobProgress,
    skip_bad: bool,
) -> Iterator[None]:
    """Advance `progress` to the end, pausing after each batch. Only written rows are counted."""
    if not progress.rows:
        store.create(len(items))
    remaining = partial(_remaining_batches, items, progress, store.batch)
    if store.chunked:
        # Whoever makes a chunk writes it, and must know where. So bad images are found first.
        if skip_bad:
            for skipped in runner.map(partial(_find_bad, extraction.preparation), remaining()):
                progress.skip(skipped)
        tallies = runner.map(partial(_write_chunk, extraction, store), remaining())
    else:
        made = runner.map(partial(_checked_rows, extraction, store, skip_bad), remaining())
        tallies = _append(made, store, progress.rows)
    for tally in tallies:
        progress.skip(tally.skipped)
        progress.advance(tally.last_index + 1, tally.rows)
        yield
    if progress.rows:
        return
    if len(progress.skipped) < len(items):
        raise InputError("the label images hold no regions: all their pixels are 0")
    first_error = next(iter(progress.skipped.values()))
    raise InputError(f"none of the images could be used ({first_error})")


def _remaining_batches(items: Sequence[Item], progress: JobProgress, size: int) -> Iterator[Batch]:
    """The inputs that are neither done nor known to be bad."""
    first_row = progress.rows
    wanted = (at for at in range(progress.done, len(items)) if str(at) not in progress.skipped)
    for indices in batched(wanted, size, strict=False):
        yield Batch([items[at] for at in indices], indices, first_row)
        first_row += size


def _append(made: Iterator[tuple[Array, _Tally]], store: Store, row: int) -> Iterator[_Tally]:
    """Write the batches one after another from `row` on, each while the next is made."""

    def write(first_row: int, rows: Array, tally: _Tally) -> _Tally:
        store.write(first_row, rows)
        return tally

    def start(batch: tuple[Array, _Tally]) -> Callable[[], _Tally]:
        nonlocal row
        rows, tally = batch
        written = thread.submit(write, row, rows, tally)
        row += len(rows)
        return written.result

    with ThreadPoolExecutor(1) as thread:
        yield from ordered_map(start, made, window=lambda: 1)


# The tasks follow. A runner may call them on any thread or machine.


def _find_bad(preparation: Preparation, runner: LocalRunner, batch: Batch) -> Skipped:
    shares = runner.each_share(lambda share: runner.call(find_bad, share, preparation), batch.items)
    skipped = {}
    for start, errors in shares.items():
        for at, error in errors.items():
            skipped[batch.indices[start + at]] = error
    return skipped


def _checked_rows(
    extraction: Extraction, store: Store, skip_bad: bool, runner: LocalRunner, batch: Batch
) -> tuple[Array, _Tally]:
    """A batch's rows, if they fit the store."""
    rows, errors = make_rows(extraction, batch.items, skip_bad, runner)
    if len(rows):
        first = next(item for at, item in enumerate(batch.items) if at not in errors)
        check_length(rows[0], len(store.row), first)
        if not np.can_cast(rows.dtype, store.row.dtype):  # Large counts would wrap around.
            raise InputError(
                f"an image at or after {name_of(first, 0)} has grown since the job began;"
                " pass `force=True` to start again"
            )
    skipped = {batch.indices[at]: error for at, error in errors.items()}
    return rows, _Tally(batch.indices[-1], len(rows), skipped)


def _write_chunk(extraction: Extraction, store: Store, runner: LocalRunner, batch: Batch) -> _Tally:
    rows, tally = _checked_rows(extraction, store, False, runner, batch)
    store.write(batch.first_row, rows)
    return tally
