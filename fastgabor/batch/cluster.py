"""Runs a job's batches in order: on this machine's threads, or on a Dask cluster."""

import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import Any

from .._runtime.errors import FastGaborError, InputError, needs_extra
from .._runtime.sources import code_version
from .._runtime.threads import serially
from ..images.collection import Item, name_of
from ..images.entries import stamp_of
from .preparing import unmarked

#: Takes a function and some tasks, and yields `function(shared, *task, n_jobs)` for each in turn.
#: A task is a tuple of arguments, of which the first is a batch of items.
type Runner = Callable[[Callable[..., Any], Iterable[tuple[Any, ...]]], Iterator[Any]]

# How long to wait for the scheduler; for a worker, whenever there is none; and between looks.
_CONNECT_SECONDS, _WORKER_SECONDS, _POLL_SECONDS = 15, 600, 5.0

# Every task of a job gets the same bytes, which may hold a large model.
_unpickled = lru_cache(maxsize=1)(pickle.loads)


@contextmanager
def open_runner(shared: Any, scheduler: str | None, n_jobs: int | None) -> Iterator[Runner]:
    """A runner whose functions all get `shared`, which a cluster is sent only once."""
    if scheduler is None:
        yield lambda function, tasks: (function(shared, *task, n_jobs) for task in tasks)
        return
    with needs_extra("dask", "A cluster"):
        import distributed
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{scheduler}: no Dask scheduler answers there ({error})") from error
    with client:
        try:
            _await_worker(client)
            # Unlike scattered data, a task's result is made again when its worker is lost.
            sent = client.submit(partial(bytes, pickle.dumps(shared)), pure=False)
            yield partial(_run_on_cluster, client, sent)
        except (distributed.KilledWorker, CancelledError, TimeoutError, ImportError) as error:
            raise FastGaborError(f"{scheduler}: the cluster could not finish ({error})") from error


def _run_on_cluster(
    client: Any, sent: Any, function: Callable[..., Any], tasks: Iterable[tuple[Any, ...]]
) -> Iterator[Any]:
    # A window of tasks, not one graph: the scheduler's memory stays flat for any job.
    pending: deque[Any] = deque()
    checked = _checker(code_version())
    for number, task in enumerate(tasks):
        if number % 64 == 0:  # Workers may come and go.
            window = 4 * max(4, sum(client.nthreads().values()))
        call = pickle.dumps(partial(_run_task, function, task, _first_size(task[0])))
        pending.append(client.submit(checked, call, sent, pure=False))
        while len(pending) > window:
            yield _result(client, pending.popleft())
    while pending:
        yield _result(client, pending.popleft())


def _checker(wanted: str) -> Callable[[bytes, bytes], Any]:
    """A function that runs a pickled call, but only on a worker that has the `wanted` code.

    Dask sends a nested function whole, and not by name, and all else travels as bytes. So a worker
    can run it with any fastgabor or none, and say what is wrong. Every task checks, because a
    worker may join at any time. The function must use no name from this module.
    """

    def extract_batch(call: bytes, shared: bytes) -> Any:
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
        return pickle.loads(call)(shared)

    return extract_batch


def _first_size(items: Sequence[Item]) -> int:
    return stamp_of(unmarked(items[0]))[0]


def _run_task(function: Callable[..., Any], task: tuple[Any, ...], size: int, shared: bytes) -> Any:
    """What a worker does. Without the check, --skip-bad would skip all that it cannot see."""
    if _first_size(task[0]) != size:
        raise InputError(
            f"{name_of(task[0][0], 0)}: is missing or has another size on a worker;"
            " all machines must see the same files under the same paths"
        )
    with serially():  # Dask gives each core a thread of its own.
        return function(_unpickled(shared), *task, 1)


def _result(client: Any, future: Any) -> Any:
    """A task's result. Dask itself would wait for ever once the last worker has gone."""
    while True:
        with suppress(TimeoutError):
            future.exception(timeout=_POLL_SECONDS)  # It waits until the task has ended.
        if future.done():
            return future.result()
        _await_worker(client)


def _await_worker(client: Any) -> None:
    if not client.nthreads():
        warnings.warn(
            f"{client.scheduler.address} has no workers; waiting up to {_WORKER_SECONDS} s for one",
            stacklevel=1,
        )
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
