"""Runs a job's batches in order: on this machine's threads, or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

from .._runtime.errors import FastGaborError, InputError, needs_extra
from .._runtime.threads import serially

#: Takes a function and its argument tuples, and yields `function(shared, *arguments, n_jobs)`.
Runner: TypeAlias = Callable[[Callable[..., Any], Iterable[tuple[Any, ...]]], Iterator[Any]]

_CONNECT_SECONDS, _WORKER_SECONDS = 15, 600


def _on_worker(function: Callable[..., Any], shared: Any, arguments: tuple[Any, ...]) -> Any:
    with serially():  # Dask gives each core a thread of its own.
        return function(shared, *arguments, 1)


def _identity(value: Any) -> Any:
    return value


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

    def run(function: Callable[..., Any], tasks: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        # A window of tasks, not one graph: the scheduler's memory stays flat for any job.
        pending: deque[Any] = deque()
        for number, task in enumerate(tasks):
            if number % 64 == 0:
                window = 4 * max(4, sum(client.nthreads().values()))
            pending.append(
                client.submit(partial(_on_worker, function, arguments=task), sent, pure=False)
            )
            while len(pending) > window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
            # Unlike scattered data, a task's result is made again when its worker is lost.
            sent = client.submit(partial(_identity, shared), pure=False)
            yield run
        except (distributed.KilledWorker, CancelledError, TimeoutError) as error:
            raise FastGaborError(f"{scheduler}: the cluster could not finish ({error})") from error
