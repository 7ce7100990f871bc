"""A long extraction, from files to a feature store, that survives being killed."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from .._runtime.files import check_folder, check_output, locked
from ..images.collection import Item, name_of
from ..patterns.histograms import count_dtype
from .cluster import open_runner
from .crew import Crew
from .filling import fill
from .inputs import stamps, stored_sizes
from .journal import Journal
from .record import describe_job, read_same_job, write_index, write_json
from .stores import STORES, Store, remove
from .stream import Extraction

_BATCH_BYTES, _BATCH_ROWS = 16 << 20, 256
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
    """Write `target`, its .csv index and its .json record, and return the record.

    An unfinished job with the same inputs and parameters is continued. `resume` also accepts
    one that has finished, and `force` alone starts again whatever is there.
    """
    if target.suffix not in STORES or (scheduler and target.suffix != ".zarr"):
        raise InputError(f"{target}: the output must end in .zarr{'' if scheduler else ' or .npy'}")
    if not items:
        raise InputError("there are no images to extract from")
    check_folder(target)
    journal, crew = Journal(target), Crew(job, 1 if scheduler else n_jobs)
    with locked(target, wait=False), closing(crew):
        if not target.exists() and not journal.path.exists():
            crew.start(len(items))  # All remain, so workers can start up while the kernels load.
        row = _blank_row(job, crew, items, skip_bad, n_jobs)
        record = describe_job(job, crew.survey(stamps, items, labels))
        _check_sibling(target, record)
        store = STORES[target.suffix](
            target, row, min(_BATCH_ROWS, max(1, _BATCH_BYTES // row.nbytes))
        )
        if resume and target.exists() and not journal.path.exists():
            finished = read_same_job(target.with_suffix(".json"), record)
            if (
                store.is_whole(target, finished.get("rows", 0))
                and target.with_suffix(".csv").exists()
            ):
                return finished
            raise InputError(
                f"{target}: it or its index is incomplete;"
                " pass --force without --resume to start again"
            )
        progress = journal.open(record, store, afresh=force and not resume)
        progress.may_replace |= force
        _check_outputs(target, progress.may_replace)
        _check_free_space(store, items[progress.done :])
        runner = (
            nullcontext(partial(crew.run_batches, store))
            if crew.start(len(items) - progress.done)
            else open_runner((job, store), scheduler, n_jobs)
        )
        # The crew stops first, since a journal may delete the store that it writes to.
        with runner as run, journal, closing(crew):
            for _ in fill(run, store, items, progress, skip_bad, remote=bool(scheduler)):
                journal.checkpoint()
                report(progress.done)
        return _publish(target, store, journal, items, labels)


def _check_sibling(target: Path, record: dict[str, Any]) -> None:
    """NAME.npy and NAME.zarr share one index, which must not be taken from the other."""
    for other in (target.with_suffix(suffix) for suffix in STORES if suffix != target.suffix):
        if other.exists() and target.with_suffix(".json").exists():
            try:
                read_same_job(target.with_suffix(".json"), record)
            except InputError:
                raise InputError(
                    f"{target}: its index would replace that of {other}; choose another name"
                ) from None


def _check_outputs(target: Path, force: bool) -> None:
    # A folder is replaced only if it is a Zarr array, so that a slip deletes nothing else.
    marker = target / "zarr.json"
    check_output(marker if target.suffix == ".zarr" and marker.is_file() else target, force=force)
    for suffix in ".csv", ".json":
        check_output(target.with_suffix(suffix), force=force)


def _check_free_space(store: Store, items: Sequence[Item]) -> None:
    needed = sum(store.row.nbytes + _INDEX_BYTES + len(name_of(item, 0)) for item in items)
    free = shutil.disk_usage(store.path.parent).free
    if needed > free:
        raise InputError(
            f"{store.path.parent}: the output needs {needed / 1e6:,.1f} MB of disk space,"
            f" but only {free / 1e6:,.1f} MB is free"
        )


def _blank_row(
    job: Extraction, crew: Crew, items: Sequence[Item], skip_bad: bool, n_jobs: int | None
) -> Array:
    """A row of the store. At native sizes, that takes the images' headers."""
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
    target: Path, store: Store, journal: Journal, items: Sequence[Item], labels: Sequence[str]
) -> dict[str, Any]:
    progress = journal.progress
    _check_outputs(target, progress.may_replace)  # Hours may have passed.
    progress.may_replace = True
    journal.save()
    skipped = [progress.skipped[key] for key in sorted(progress.skipped, key=int)]
    record = journal.record | {
        "rows": progress.rows,
        "columns": len(store.row),
        "dtype": store.row.dtype.name,
        "skipped": skipped,
    }
    store.finish(progress.rows, record)
    # The store goes first and comes last, so that it never stands beside another job's index.
    remove(target)
    kept = (at for at in range(len(items)) if str(at) not in progress.skipped)
    write_index(target.with_suffix(".csv"), ((name_of(items[at], at), labels[at]) for at in kept))
    write_json(target.with_suffix(".json"), record)
    store.result.replace(target)
    journal.discard()
    return record
