"""A long extraction, from files to a feature store, that survives being killed."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from .._runtime.files import check_folder, check_output, locked, remove_drafts, valid_text
from .._runtime.sources import code_version
from .._runtime.threads import thread_count
from ..images.collection import Item, name_of
from ..patterns.histograms import count_dtype
from .cluster import open_runner
from .crew import Crew
from .filling import fill
from .inputs import change_times, stamps, stored_sizes
from .journal import Journal
from .preparing import BandPreparation
from .record import describe_job, digest_of, read_same_job, write_index, write_json
from .stores import STORES, ZARR_METADATA, Store
from .stream import Extraction
from .table import TableStore, table_record
from .textures import RegionExtraction

# The most that a batch may have.
_BATCH_BYTES, _BATCH_ROWS = 16 << 20, 256
# An image may have any number of regions, so a batch of those is bounded by its pixels.
_BATCH_PIXELS = 1 << 22
# Room for each row's line in the CSV, beyond its path.
_INDEX_BYTES = 64


def extract_to_store(
    job: Extraction,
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
    if isinstance(job, RegionExtraction) and target.suffix != ".parquet":
        raise InputError(f"{target}: --regions needs a table; end the output in .parquet")
    endings = [".zarr", ".parquet"] if scheduler else [".zarr", ".npy", ".parquet"]
    if target.suffix not in endings:
        raise InputError(f"{target}: the output must end in {' or '.join(endings)}")
    if not items:
        raise InputError("there are no images to extract from")
    check_folder(target)
    if isinstance(job.preparation, BandPreparation):
        job = replace(job, preparation=job.preparation.counted(items, skip_bad))
    journal, crew = Journal(target), Crew(job, 1 if scheduler else n_jobs)
    with locked(_name_to_lock(target), wait=False), closing(crew):
        if not target.exists() and not journal.path.exists():
            # A new job will need its workers, and they can start while the kernels load.
            crew.start(len(items))
        features = _blank_features(job, crew, items, skip_bad, n_jobs)
        record = describe_job(job, crew.survey(stamps, items, labels))
        batch = min(_BATCH_ROWS, max(1, _BATCH_BYTES // features.nbytes))
        if isinstance(job, RegionExtraction):
            threads = 1 if scheduler else thread_count(n_jobs)
            batch = min(batch, threads * _images_that_fit(crew, items, threads))
        store = _new_store(job, target, features, batch)
        if resume and target.exists() and not journal.path.exists():
            return _finished(target, store, record)
        origin = f"{code_version()} {digest_of(crew.survey(change_times, items))} {features.dtype}"
        progress = journal.open(record, origin, store, afresh=force and not resume)
        progress.may_replace |= force
        _check_outputs(target, progress.may_replace)
        _check_free_space(store, items[progress.done :])
        runner = (
            nullcontext(partial(crew.run_batches, store))
            if crew.start(len(items) - progress.done)
            else open_runner((job, store), scheduler, n_jobs)
        )
        # On the way out the crew must stop writing first, since the journal may delete the store.
        with runner as run, journal, closing(crew):
            for _ in fill(run, store, items, progress, skip_bad, remote=bool(scheduler)):
                journal.checkpoint()
                report(progress.done)
        return _publish(target, store, journal, items, labels, features)


def _name_to_lock(target: Path) -> Path:
    """What two jobs must not write at once. NAME.npy and NAME.zarr have the same index."""
    return target.with_suffix(".csv") if target.suffix in STORES else Path(os.path.realpath(target))


def _images_that_fit(crew: Crew, items: Sequence[Item], threads: int) -> int:
    """How many of the largest image each thread gets in a batch."""
    areas = (h * w for sizes in crew.survey(stored_sizes, items) for h, w in sizes)
    return max(1, _BATCH_PIXELS // max(1, threads * max(areas, default=1)))


def _new_store(job: Extraction, target: Path, features: Array, batch: int) -> Store:
    if target.suffix in STORES:
        return STORES[target.suffix](target, features, batch)
    names = job.feature_names() or [f"feature{at}" for at in range(len(features))]
    return TableStore(target, job.row_of(features), batch, names)


def companions(target: Path) -> list[Path]:
    """The index and the record that stand beside an array. A table holds its own."""
    return [target.with_suffix(end) for end in (".csv", ".json") if target.suffix in STORES]


def _finished(target: Path, store: Store, record: dict[str, Any]) -> dict[str, Any]:
    """The record of the output that is there, which must be whole and this job's."""
    if isinstance(store, TableStore):
        return read_same_job(target, record, table_record)
    finished = read_same_job(target.with_suffix(".json"), record)
    indexed = "rows" in finished and target.with_suffix(".csv").exists()
    if indexed and store.is_finished(target, finished):
        return finished
    raise InputError(
        f"{target}: it or its index is incomplete; pass --force without --resume to start again"
    )


def _check_outputs(target: Path, force: bool) -> None:
    for other in map(target.with_suffix, STORES if target.suffix in STORES else ()):
        if other != target and other.exists():
            raise InputError(
                f"{target}: its index would replace that of {other}; choose another name"
            )
    # A folder is replaced only if it is Zarr's, so that a slip deletes nothing else. Zarr's own
    # test, opening it, would also rule out a damaged store, which --force must be able to replace.
    marker = target / ZARR_METADATA
    check_output(marker if target.suffix == ".zarr" and marker.is_file() else target, force=force)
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


def _blank_features(
    job: Extraction, crew: Crew, items: Sequence[Item], skip_bad: bool, n_jobs: int | None
) -> Array:
    """A blank row of the length and dtype that the job's features will have.

    At native sizes the first good image gives the length, and the largest the counts' dtype.
    """
    if names := job.feature_names():
        return np.zeros(len(names), np.float32)
    if job.preparation.size is not None:
        return job.blank_row(job.preparation.size)
    for item in items:
        row, _ = job.run([item], skip_bad, n_jobs)
        if len(row):
            break
    else:
        raise InputError("none of the images could be read")
    dtype = row.dtype
    for sizes in crew.survey(stored_sizes, items) if job.counts else ():
        for size in sizes:
            turned = (count_dtype(shape, job.extractor.grid) for shape in (size, size[::-1]))
            dtype = np.result_type(dtype, *turned)
    return np.zeros(row.shape[1], dtype)


def _publish(
    target: Path,
    store: Store,
    journal: Journal,
    items: Sequence[Item],
    labels: Sequence[str],
    features: Array,
) -> dict[str, Any]:
    """Put the finished output in place of any old one, and return its record."""
    progress = journal.progress
    _check_outputs(target, progress.may_replace)  # Again, since hours may have passed.
    progress.may_replace = True  # If killed from here on, the next run meets our own files.
    journal.save()
    skipped = [valid_text(progress.skipped[key]) for key in sorted(progress.skipped, key=int)]
    record = journal.record | {
        "rows": progress.rows,
        "columns": len(features),
        "dtype": features.dtype.name,
        "skipped": skipped,
    }
    kept = np.delete(np.arange(len(items)), list(map(int, progress.skipped)))
    if isinstance(store, TableStore):
        store.publish(target, record, items, labels, kept)
    else:
        store.finish(progress.rows, record)
        # The old store goes first and the new one comes last, so that neither ever stands beside
        # the other's index. Links are replaced and not followed, for the same reason: the files
        # that they lead to belong to the old store.
        store.clear(target)
        for path in companions(target):
            path.unlink(missing_ok=True)
            remove_drafts(path)
        entries = ((name_of(items[at], at), labels[at]) for at in map(int, kept))
        write_index(target.with_suffix(".csv"), entries)
        write_json(target.with_suffix(".json"), record)
        store.result.replace(target)
    journal.discard()
    return record
