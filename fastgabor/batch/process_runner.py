"""The runner that fills one machine, with a thread and a worker process for each core.

Decoding a small file is mostly Python, so threads alone would queue for the GIL. Here a batch is
cut into *shares*. A thread has a worker process decode one share, and filters the images itself,
so the workers need neither Numba nor a model. Batches overlap, so no core stands idle at the end
of one.
"""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

from .._runtime.threads import serially, thread_count
from ..faces.preparation import Preparation
from ..images.collection import Item
from .runners import Batch, LocalRunner, Starter, Task, ThreadRunner
from .stacks import IN_A_WORKER
from .worker import Worker

#: For fewer files than this, starting the workers takes longer than they save.
MIN_FILES = 2000
# A share is a whole batch if it can be, which saves copying the rows together. But each worker
# gets at least this many shares of a job, so that all end at about the same time.
_SHARES_EACH = 4


def local_runner(preparation: Preparation, files: int, n_jobs: int | None) -> LocalRunner:
    """Worker processes if they pay for so many files, and otherwise threads."""
    cores = min(thread_count(n_jobs), max(2, thread_count(-1)))
    # A detector's search frees the GIL and takes most of the time, so threads are enough for it.
    pays = cores > 1 and files >= MIN_FILES and preparation.detector is None
    if not pays or os.name != "posix":
        return ThreadRunner(n_jobs)
    try:
        return ProcessRunner(cores, files)
    except OSError:  # There is a limit on processes or open files. Threads can still do the job.
        return ThreadRunner(n_jobs)


class ProcessRunner(LocalRunner):
    """Runs tasks on threads of its own, and reads files in worker processes."""

    n_jobs = 1
    stack_limits = IN_A_WORKER

    def __init__(self, cores: int, files: int) -> None:
        self._cores = cores
        self._longest_share = max(1, files // (_SHARES_EACH * cores))
        # A batch's thread waits for its shares. In a single thread pool, batches could take every
        # thread and wait for ever.
        self._batch_threads = ThreadPoolExecutor(cores + 1)
        self._share_threads = ThreadPoolExecutor(cores)
        self._workers: list[Worker] = []
        self._idle: SimpleQueue[Worker] = SimpleQueue()
        try:
            for _ in range(cores):
                worker = Worker()
                self._workers.append(worker)
                self._idle.put(worker)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Drop the work in hand. Nothing runs, or writes, afterwards."""
        # Killing the workers wakes the threads that wait for them.
        for worker in self._workers:
            worker.process.kill()
        self._share_threads.shutdown(cancel_futures=True)
        self._batch_threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.close()

    def _starter[R](self, task: Task[R]) -> Starter[Batch, R]:
        return lambda batch: self._batch_threads.submit(task, self, batch).result

    def _window(self) -> int:
        return self._cores + 1

    def each_share[R](
        self, function: Callable[[Sequence[Item]], R], items: Sequence[Item]
    ) -> dict[int, R]:
        def work(share: Sequence[Item]) -> R:
            with serially():  # Every core has a thread already.
                return function(share)

        count = math.ceil(len(items) / self._longest_share)
        length = math.ceil(len(items) / count)
        shares = {}
        for start in range(0, len(items), length):
            shares[start] = self._share_threads.submit(work, items[start : start + length])
        return {start: share.result() for start, share in shares.items()}

    def call[R](
        self, function: Callable[..., R], items: Sequence[Item], *arguments: Any, **callbacks: Any
    ) -> R:
        worker = self._idle.get()
        try:
            return worker.call(function, items, *arguments, **callbacks)
        finally:
            self._idle.put(worker)
