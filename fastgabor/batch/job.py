"""A long extraction, from files to a feature store, that survives being killed."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._runtime.errors import InputError
from .._runtime.file_locks import locked
from .._runtime.files import check_folder, check_output, valid_text
from .._runtime.sources import code_version
from .._runtime.threads import thread_count
from ..images.collection import Item, name_of
from .columns import Columns, find_columns
from .dask_runner import DaskRunner
from .extraction import Extraction
from .journal import Journal
from .loading import BandPreparation
from .process_runner import local_runner
from .record import describe_job, digest_of
from .runners import LocalRunner, Runner, ThreadRunner
from .stores import ARRAY_STORES, ZARR_METADATA, Store, companions, remove
from .survey import change_times, stamps, stored_sizes, survey
from .table import TableStore
from .writer import write_batches

# The most that a batch may have.
_BATCH_BYTES = 16 << 20
_BATCH_ROWS = 256
# An image may have any number of regions, so a batch of those is bounded by its pixels.
_BATCH_PIXELS = 1 << 22
# Room for each row's line in the CSV, beyond its path.
_INDEX_BYTES = 64


def extract_to_store(
    extraction: Extraction,
    items: Sequence[Item],
    labels: Sequence[str],
    target: Path,
    *,
    skip_bad: bool = False,
    resume: bool = False,
    force: bool = False,
    scheduler: str | None = None,
    n_jobs: int | None = None,
    report: Callable[[int], object] = lambda done: None,
) -> dict[str, Any]:
    """Write `target`, with its index and its record, and return the record.

    An unfinished job with the same inputs and parameters is continued. `resume` also accepts
    one that has finished, and `force` alone starts again whatever is there.
    """
    _check_ending(target, extraction, scheduler)
    if not items:
        raise InputError("there are no images to extract from")
    check_folder(target)
    preparation = extraction.preparation
    if isinstance(preparation, BandPreparation):
        extraction = replace(extraction, preparation=preparation.counted(items, skip_bad))
    journal = Journal(target)

    with locked(_name_to_lock(target), wait=False), ExitStack() as cleanup:
        # A new job will need its workers, so they start now: they load while the kernels do, and
        # then help to survey the files. An earlier job may have little or nothing left to do.
        is_new = not target.exists() and not journal.path.exists()
        surveyor: LocalRunner = ThreadRunner(n_jobs)
        if is_new and not scheduler:
            surveyor = local_runner(preparation, len(items), n_jobs)
            cleanup.callback(surveyor.close)

        columns = find_columns(extraction, items, skip_bad, surveyor, n_jobs)
        record = describe_job(extraction.parameters(), survey(surveyor, stamps, items, labels))
        batch = min(_BATCH_ROWS, max(1, _BATCH_BYTES // columns.blank.nbytes))
        if extraction.by_region:
            threads = 1 if scheduler else thread_count(n_jobs)
            batch = min(batch, threads * _images_that_fit(surveyor, items, threads))
        store = _new_store(extraction, target, columns, batch)
        if resume and target.exists() and not journal.path.exists():
            return store.finished_record(target, record)

        times = digest_of(survey(surveyor, change_times, items))
        origin = f"{code_version()} {times} {columns.blank.dtype}"
        progress = journal.open(record, origin, store, afresh=force and not resume)
        progress.may_replace |= force
        _check_outputs(target, progress.may_replace)
        _check_free_space(store, items[progress.done :])

        runner: Runner = surveyor
        if scheduler:
            runner = DaskRunner(scheduler)
        elif not is_new:
            runner = local_runner(preparation, len(items) - progress.done, n_jobs)
        cleanup.callback(runner.close)
        # On the way out the runner must stop writing first, since the journal may delete the store.
        with journal, closing(runner):
            for _ in write_batches(runner, extraction, store, items, progress, skip_bad):
                journal.checkpoint()
                report(progress.done)
        return _publish(target, store, journal, items, labels, columns)


def _check_ending(target: Path, extraction: Extraction, scheduler: str | None) -> None:
    if extraction.by_region and target.suffix != ".parquet":
        raise InputError(f"{target}: `regions=` needs a table; end the output in .parquet")
    endings = [".zarr", ".parquet"] if scheduler else [".zarr", ".npy", ".parquet"]
    if target.suffix not in endings:
        raise InputError(f"{target}: the output must end in {' or '.join(endings)}")


def _name_to_lock(target: Path) -> Path:
    """What two jobs must not write at once. NAME.npy and NAME.zarr have the same index."""
    if target.suffix in ARRAY_STORES:
        return target.with_suffix(".csv")
    return Path(os.path.realpath(target))


def _images_that_fit(runner: LocalRunner, items: Sequence[Item], threads: int) -> int:
    """How many of the largest image each thread gets in a batch."""
    largest = 1
    for sizes in survey(runner, stored_sizes, items):
        for height, width in sizes:
            largest = max(largest, height * width)
    return max(1, _BATCH_PIXELS // (threads * largest))


def _new_store(extraction: Extraction, target: Path, columns: Columns, batch: int) -> Store:
    row = extraction.blank_row(columns.blank)
    if target.suffix in ARRAY_STORES:
        return ARRAY_STORES[target.suffix](target, row, batch)
    return TableStore(target, row, batch, len(columns.blank), columns.names)


def _check_outputs(target: Path, force: bool) -> None:
    if target.suffix in ARRAY_STORES:
        for other in map(target.with_suffix, ARRAY_STORES):
            if other != target and other.exists():
                raise InputError(
                    f"{target}: its index would replace that of {other}; choose another name"
                )
    # A folder is replaced only if it is Zarr's, so that a slip deletes nothing else. Zarr's own
    # test, opening it, would also rule out a damaged store, which `force` must be able to replace.
    marker = target / ZARR_METADATA
    is_zarr = target.suffix == ".zarr" and marker.is_file()
    check_output(marker if is_zarr else target, force=force)
    for path in companions(target):
        check_output(path, force=force)


def _check_free_space(store: Store, items: Sequence[Item]) -> None:
    size = store.copies * store.row.nbytes
    needed = sum(size + _INDEX_BYTES + len(name_of(item, 0)) for item in items)
    free = shutil.disk_usage(store.path.parent).free
    if needed > free:
        raise InputError(
            f"{store.path.parent}: the output needs {needed / 1e6:,.1f} MB of disk space,"
            f" but only {free / 1e6:,.1f} MB is free"
        )


def _publish(
    target: Path,
    store: Store,
    journal: Journal,
    items: Sequence[Item],
    labels: Sequence[str],
    columns: Columns,
) -> dict[str, Any]:
    """Put the finished output in place of any old one, and return its record."""
    progress = journal.progress
    _check_outputs(target, progress.may_replace)  # Again, since hours may have passed.
    progress.may_replace = True  # If killed from here on, the next run meets our own files.
    journal.save()
    skipped = sorted(map(int, progress.skipped))
    record = journal.record | {
        "rows": progress.rows,
        "columns": len(columns.blank),
        "dtype": columns.blank.dtype.name,
        "skipped": [valid_text(progress.skipped[str(index)]) for index in skipped],
    }
    kept = np.delete(np.arange(len(items)), skipped)
    try:
        store.publish(target, record, items, labels, kept)
    except PermissionError as error:
        # `force` alone would compute all the rows again.
        advice = "the rows are kept, so mend that and run the job again with `resume=True`"
        raise InputError(f"{error.filename}: {error.strerror}; {advice}") from error
    journal.discard()
    remove(store.swap)
    return record
