"""Fills one machine, with a thread and a worker process for each core.

Decoding a small file is mostly Python, so threads alone would queue for the GIL. Here a thread
has a worker prepare a run of files, then filters the run by itself. Runs do not wait for one
another, so there is no moment at which all the cores must meet.
"""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from .._runtime.arrays import Array
from .._runtime.threads import serially, thread_count
from ..images.collection import Item
from .preparing import Skipped, Stack, find_bad
from .stores import Store
from .stream import Extraction, join_rows
from .worker import Worker

#: Fewer files than this do not repay the workers' start.
MIN_FILES = 2000
# A run is a whole batch if it can be, which saves copying the rows together. But each worker
# gets several, so that all end at about the same time.
_LONGEST_RUN, _RUNS_EACH = 256, 4
# For work that decodes nothing.
_SURVEY_RUN = 1024


class Crew:
    """Stands in for an `Extraction`, and gives the same rows and errors."""

    def __init__(self, job: Extraction, n_jobs: int | None) -> None:
        self._job, self._n_jobs = job, n_jobs
        self._size = min(thread_count(n_jobs), max(2, thread_count(-1)))
        self.workers: list[Worker] = []
        self._idle: SimpleQueue[Worker] = SimpleQueue()
        self._run_length = 1
        # A batch waits for its runs, so the two cannot share a pool.
        self._runs, self._batches = (ThreadPoolExecutor(self._size + more) for more in (0, 1))

    def start(self, files: int) -> bool:
        """Start the workers if that pays for so many files, and say whether there are any."""
        # A detector's search frees the GIL, and takes far longer than the decoding.
        pays = self._size > 1 and files >= MIN_FILES and self._job.preparation.detector is None
        if pays and os.name == "posix" and not self.workers:
            self._run_length = min(_LONGEST_RUN, max(1, files // (_RUNS_EACH * self._size)))
            try:
                for _ in range(self._size):
                    self.workers.append(Worker())
                    self._idle.put(self.workers[-1])
            except OSError:  # A limit on processes or open files. Threads can still do the job.
                self._dismiss()
        return bool(self.workers)

    def close(self) -> None:
        """Drop the work in hand. Nothing runs, or writes, afterwards."""
        for worker in self.workers:
            worker.process.kill()
        for pool in self._runs, self._batches:
            pool.shutdown(cancel_futures=True)
        self._dismiss()

    def _dismiss(self) -> None:
        self._idle = SimpleQueue()
        while self.workers:
            self.workers.pop().close()

    def survey(self, function: Callable[..., Any], *columns: Sequence[Any]) -> Iterator[Any]:
        """`function(*parts, n_jobs)` for each stretch of the columns, on the workers if any."""
        starts = range(0, len(columns[0]), _SURVEY_RUN)
        tasks = ([column[at : at + _SURVEY_RUN] for column in columns] for at in starts)
        if not self.workers:
            return (function(*task, self._n_jobs) for task in tasks)
        calls = (self._runs.submit(self._call, function, *task, 1) for task in tasks)
        return _in_order(calls, 2 * self._size)

    def run_batches(
        self, store: Store, function: Callable[..., Any], tasks: Iterable[tuple[Any, ...]]
    ) -> Iterator[Any]:
        """Given the store, a `Runner`. It keeps just enough batches going to occupy everyone."""
        window = 1 + math.ceil(self._size / math.ceil(store.batch / self._run_length))
        calls = (self._batches.submit(function, (self, store), *task, 1) for task in tasks)
        return _in_order(calls, window)

    def run(
        self, items: Sequence[Item], skip_bad: bool, n_jobs: int | None
    ) -> tuple[Array, Skipped]:
        """See `Extraction.run`."""
        parts: list[Stack] = []
        skipped: Skipped = {}
        for start, ((indices, rows), errors) in self._share(self._extract, items, skip_bad):
            parts.append(Stack([start + at for at in indices], rows))
            skipped |= {start + at: errors[at] for at in sorted(errors)}
        return join_rows(parts, items).values, skipped

    def find_bad(self, items: Sequence[Item], n_jobs: int | None) -> Skipped:
        """See `Extraction.find_bad`."""
        runs = self._share(partial(self._call, find_bad), items, self._job.preparation, 1)
        return {start + at: error for start, errors in runs for at, error in errors.items()}

    def _share(
        self, work: Callable[..., Any], items: Sequence[Item], *arguments: Any
    ) -> list[tuple[int, Any]]:
        """Split a batch into even runs, and give each one's start and `work(run, *arguments)`."""
        length = math.ceil(len(items) / math.ceil(len(items) / self._run_length))
        runs = {
            start: self._runs.submit(work, items[start : start + length], *arguments)
            for start in range(0, len(items), length)
        }
        return [(start, run.result()) for start, run in runs.items()]

    def _extract(self, items: Sequence[Item], skip_bad: bool) -> tuple[Stack, Skipped]:
        arguments = items, self._job.preparation, skip_bad
        with self._ask(self._job.prepared, *arguments) as stream, serially():
            return self._job.run_prepared(stream, items, skip_bad)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with self._ask(function, *arguments) as stream:
            (result,) = stream
            return result

    @contextmanager
    def _ask(self, function: Callable[..., Any], *arguments: Any) -> Iterator[Iterator[Any]]:
        """Borrow a worker for one `Worker.stream`."""
        worker = self._idle.get()
        stream = worker.stream(function, *arguments)
        try:
            yield stream
        finally:
            with suppress(Exception):  # What an error left unread must not reach the next run.
                deque(stream, maxlen=0)
            self._idle.put(worker)


def _in_order(calls: Iterable[Future[Any]], window: int) -> Iterator[Any]:
    """The results of calls that start as they are drawn, with `window` more under way."""
    pending: deque[Future[Any]] = deque()
    for call in calls:
        pending.append(call)
        if len(pending) > window:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
