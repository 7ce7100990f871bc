"""Fills one machine, with a thread and a worker process for each core.

Decoding a small file is mostly Python, so threads alone would queue for the GIL. Here a batch is
cut into *shares*. A thread has a worker process decode one share, then filters the images itself.
Shares do not wait for one another, so no core stands idle at the end of a batch.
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

#: For fewer files than this, starting the workers takes longer than they save.
MIN_FILES = 2000
# A share is a whole batch if it can be, which saves copying the rows together. But each worker
# gets at least a few shares of a job, so that all end at about the same time.
_LONGEST_SHARE, _SHARES_EACH = 256, 4
# The length of a share in a survey, which looks at every file but decodes none.
_SURVEY_SHARE = 1024


class Crew:
    """Stands in for an `Extraction`, and gives the same rows and errors."""

    def __init__(self, job: Extraction, n_jobs: int | None) -> None:
        self._job, self._n_jobs = job, n_jobs
        self._size = min(thread_count(n_jobs), max(2, thread_count(-1)))
        self.workers: list[Worker] = []
        self._idle: SimpleQueue[Worker] = SimpleQueue()
        self._share_length = 1
        # A batch's thread waits for its shares, so in one pool batches could take every thread.
        self._shares = ThreadPoolExecutor(self._size)
        self._batches = ThreadPoolExecutor(self._size + 1)

    def start(self, files: int) -> bool:
        """Start the workers if that pays for so many files, and say whether there are any."""
        # With a detector, threads are enough: its search frees the GIL and takes most of the time.
        pays = self._size > 1 and files >= MIN_FILES and self._job.preparation.detector is None
        if pays and os.name == "posix" and not self.workers:
            self._share_length = min(_LONGEST_SHARE, max(1, files // (_SHARES_EACH * self._size)))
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
        for pool in self._shares, self._batches:
            pool.shutdown(cancel_futures=True)
        self._dismiss()

    def _dismiss(self) -> None:
        self._idle = SimpleQueue()
        while self.workers:
            self.workers.pop().close()

    def survey(self, function: Callable[..., Any], *columns: Sequence[Any]) -> Iterator[Any]:
        """Cut lists of one length into shares, and yield `function(*shares, n_jobs)` for each.

        The workers make the calls, if there are any.
        """
        starts = range(0, len(columns[0]), _SURVEY_SHARE)
        tasks = ([column[at : at + _SURVEY_SHARE] for column in columns] for at in starts)
        if not self.workers:
            return (function(*task, self._n_jobs) for task in tasks)
        calls = (self._shares.submit(self._call, function, *task, 1) for task in tasks)
        return _in_order(calls, 2 * self._size)

    def run_batches(
        self, store: Store, function: Callable[..., Any], tasks: Iterable[tuple[Any, ...]]
    ) -> Iterator[Any]:
        """With `store` bound, a `Runner`. It keeps just enough batches going to use all workers."""
        window = 1 + math.ceil(self._size / math.ceil(store.batch / self._share_length))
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
        shares = self._share(partial(self._call, find_bad), items, self._job.preparation, 1)
        return {start + at: error for start, errors in shares for at, error in errors.items()}

    def _share(
        self, work: Callable[..., Any], items: Sequence[Item], *arguments: Any
    ) -> list[tuple[int, Any]]:
        """Cut a batch into even shares, and give each one's start and `work(share, *arguments)`."""
        length = math.ceil(len(items) / math.ceil(len(items) / self._share_length))
        shares = {
            start: self._shares.submit(work, items[start : start + length], *arguments)
            for start in range(0, len(items), length)
        }
        return [(start, share.result()) for start, share in shares.items()]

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
            # Replies that an error left unread must not reach the worker's next user.
            with suppress(Exception):
                deque(stream, maxlen=0)
            self._idle.put(worker)


def _in_order(calls: Iterable[Future[Any]], window: int) -> Iterator[Any]:
    """The calls' results. Taking a call from `calls` starts it, and `window` are started early."""
    pending: deque[Future[Any]] = deque()
    for call in calls:
        pending.append(call)
        if len(pending) > window:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
