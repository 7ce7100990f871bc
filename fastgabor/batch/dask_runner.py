"""The runner that sends each batch to a Dask cluster."""

import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from .._runtime.errors import FastGaborError, InputError, needs_extra
from .._runtime.sources import code_version
from .._runtime.threads import serially
from ..faces.alignment import Face
from ..images.collection import Item, name_of
from ..images.entries import absolute, stamp_of
from .loading import unmarked
from .regions import Segmented
from .runners import Batch, Runner, Starter, Task, ThreadRunner

# How long to wait for the scheduler to answer.
_CONNECT_SECONDS = 15
# How long to wait for a worker, whenever there is none.
_WORKER_SECONDS = 600
# While a result is awaited, how often to look whether any worker is left.
_POLL_SECONDS = 5.0
# Workers may come and go, so their threads are counted again after this many batches.
_BATCHES_PER_COUNT = 64

# Every batch of a map comes with the same pickled task, which may hold a large model.
_unpickled = lru_cache(maxsize=1)(pickle.loads)


class DaskRunner(Runner):
    """Submits a window of batches, and not one graph, so the scheduler's memory stays flat."""

    def __init__(self, scheduler: str) -> None:
        with needs_extra("dask", "A cluster"):
            from distributed import Client
        self._scheduler = scheduler
        self._submitted = 0
        self._threads = 0
        try:
            self._client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"{scheduler}: no Dask scheduler answers there ({error})") from error

    def close(self) -> None:
        self._client.close()

    def map[R](self, task: Task[R], batches: Iterable[Batch]) -> Iterator[R]:
        from distributed import KilledWorker

        try:
            self._await_worker()
            yield from super().map(task, batches)
        except (KilledWorker, CancelledError, TimeoutError, ImportError) as error:
            raise FastGaborError(
                f"{self._scheduler}: the cluster could not finish ({error})"
            ) from error

    def _starter[R](self, task: Task[R]) -> Starter[Batch, R]:
        # The task is sent once. Unlike scattered data, it is made again if its worker is lost.
        sent = self._client.submit(partial(bytes, pickle.dumps(task)), pure=False)
        checked = _with_version_check(code_version())

        def start(batch: Batch) -> Callable[[], R]:
            if self._submitted % _BATCHES_PER_COUNT == 0:
                self._threads = sum(self._client.nthreads().values())
            self._submitted += 1
            batch = batch._replace(items=list(map(_absolute, batch.items)))
            call = pickle.dumps(partial(_run_task, batch, _first_size(batch)))
            return partial(self._result, self._client.submit(checked, call, sent, pure=False))

        return start

    def _window(self) -> int:
        return 4 * max(4, self._threads)

    def _result(self, future: Any) -> Any:
        """Wait for a result. Dask itself would wait for ever once the last worker has gone."""
        while True:
            with suppress(TimeoutError):
                future.exception(timeout=_POLL_SECONDS)  # It waits until the task has ended.
            if future.done():
                return future.result()
            self._await_worker()

    def _await_worker(self) -> None:
        if self._client.nthreads():
            return
        address = self._client.scheduler.address
        warnings.warn(
            f"{address} has no workers; waiting up to {_WORKER_SECONDS} s for one", stacklevel=1
        )
        self._client.wait_for_workers(1, timeout=_WORKER_SECONDS)


def _with_version_check(wanted: str) -> Callable[[bytes, bytes], Any]:
    """A function that runs a pickled call, but only on a worker that has the `wanted` code.

    Dask sends a nested function whole, and not by name, and all else travels as bytes. So a worker
    can run it with any fastgabor or none, and say what is wrong. Every batch checks, because a
    worker may join at any time. The function must use no name from this module.
    """

    def extract_batch(call: bytes, task: bytes) -> Any:
        import pickle

        from distributed import get_worker

        try:
            from fastgabor._runtime.sources import code_version

            found = code_version()
            problem = "" if found == wanted else f"has fastgabor {found}"
        except ImportError as error:
            problem = f"has an older fastgabor or cannot import it: {error}"
        if problem:
            raise ImportError(
                f"worker {get_worker().address} {problem}; install {wanted} there and restart it"
            )
        return pickle.loads(call)(task)

    return extract_batch


def _run_task(batch: Batch, first_size: int, task: bytes) -> Any:
    """What a cluster's worker does with one batch."""
    # Without this check, a job that skips bad images would skip all that a worker cannot see.
    if _first_size(batch) != first_size:
        raise InputError(
            f"{name_of(batch.items[0], 0)}: is missing or has another size on a worker;"
            " all machines must see the same files under the same paths"
        )
    with serially():  # Dask gives each core a thread of its own.
        return _unpickled(task)(ThreadRunner(1), batch)


def _first_size(batch: Batch) -> int:
    return stamp_of(unmarked(batch.items[0]))[0]


def _absolute(item: Item) -> Item:
    """The item with absolute paths, since a cluster's workers have working folders of their own."""
    if isinstance(item, Segmented) and item.label_image is not None:
        return replace(item, image=absolute(item.image), label_image=absolute(item.label_image))
    if isinstance(item, Segmented | Face):
        return replace(item, image=absolute(item.image))
    return absolute(item)
