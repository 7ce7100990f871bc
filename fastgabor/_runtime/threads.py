"""The thread pool that all of fastgabor shares.

The core and the Numba kernels are serial and release the GIL, and this thread pool runs them side
by side. Numba's own `parallel=True` is no option: its OpenMP layer kills forked children, and its
fallback layer aborts the process on concurrent calls.
"""

import ctypes
import math
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from .errors import InputError
from .forks import unforked

MAX_THREADS = 1024

# Where Linux gives a CPU quota and its period, in version 2 of its control groups and in version 1.
_QUOTA_FILES = (
    ["/sys/fs/cgroup/cpu.max"],
    ["/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us"],
)


class _Context(threading.local):
    # None, unless this thread is working for a parallel loop. The event is set if that loop is
    # interrupted, so that the loops nested in it stop too.
    abandoned: threading.Event | None = None


class _Abandoned(BaseException):
    """Unwinds a nested loop whose outer loop has been interrupted."""


class _Shared:
    """Process-wide state that a forked child must not inherit."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.executor = ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="fastgabor")
        self.blas_owner = threading.Lock()
        self.locks: WeakKeyDictionary[object, Any] = WeakKeyDictionary()

    def reset_in_child(self) -> None:
        # The parent's thread pool must never be freed here, even at exit. That would write to its
        # queue, which on a Python without the GIL may be locked by a thread that the child lacks.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.executor))
        self.reset()


#: Guards small tables that all threads share. Hold it only briefly. A fork waits for it.
process_lock = threading.RLock()

_context = _Context()
_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.reset_in_child)


def lock_of(owner: object) -> Any:
    """An object's own re-entrant lock, kept here so that the object still pickles and copies."""
    with process_lock:
        return _shared.locks.setdefault(owner, threading.RLock())


def _allowed_cores() -> int:
    """The cores that this process may run on, which can change while it runs."""
    return os.process_cpu_count() or 1


@cache
def _quota() -> float:
    """The cores that a container's CPU quota keeps busy, or infinity.

    `joblib.cpu_count` reads the same files, but importing it takes as long as a short script.
    """
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # There is no such file, or the quota is "max".
            text = " ".join(Path(name).read_text() for name in names)
            quota, period = map(int, text.split())
            if quota > 0:
                return math.ceil(quota / period)
    return math.inf


def check_jobs(n_jobs: Any) -> None:
    """Refuse an `n_jobs` that stands for no number of threads."""
    if n_jobs is not None and (not isinstance(n_jobs, (int, Integral)) or n_jobs == 0):
        raise InputError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}")


def thread_count(n_jobs: int | None = None) -> int:
    """The threads that `n_jobs` stands for.

    `None` is every usable core, lowered by `OMP_NUM_THREADS`. As in joblib, -1 is every core
    and -2 all but one.
    """
    check_jobs(n_jobs)
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), MAX_THREADS)
    cores = int(min(_allowed_cores(), _quota()))
    if n_jobs is not None:
        return max(1, cores + 1 + int(n_jobs))
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        return min(cores, int(limit))
    return cores


def free_threads(n_jobs: int | None) -> int:
    """The threads that a loop started here would get: one, inside another parallel loop."""
    return 1 if _context.abandoned else thread_count(n_jobs)


def parallel_for(count: int, work: Callable[[int], object], n_jobs: int | None = None) -> None:
    """Call `work(index)` for each index below `count`, on this thread and the thread pool.

    A loop inside another parallel loop runs serially. The first failure in index order is
    raised, and no work is left running afterwards, also after Ctrl-C.
    """
    check_jobs(n_jobs)
    outer = _context.abandoned
    threads = 1
    if count > 1:
        threads = min(free_threads(n_jobs), count)
    if threads <= 1:
        for index in range(count):
            if outer and outer.is_set():
                raise _Abandoned
            work(index)
    else:
        _run_on_threads(count, work, threads)


def _run_on_threads(count: int, work: Callable[[int], object], threads: int) -> None:
    indices = iter(range(count))
    # Without the GIL, two threads could get the same index from an iterator.
    indices_lock = threading.Lock()
    failures: dict[int, Exception] = {}
    abandoned = threading.Event()

    def next_index() -> int | None:
        with indices_lock:
            return next(indices, None)

    def drain() -> None:
        _context.abandoned = abandoned
        try:
            for index in iter(next_index, None):
                try:
                    work(index)  # noqa: F821  (it is deleted only when the loop is over)
                except Exception as error:
                    failures[index] = error
                if failures or abandoned.is_set():
                    return
        finally:
            _context.abandoned = None

    helpers = []
    try:
        for _ in range(threads - 1):
            helpers.append(_shared.executor.submit(drain))
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        if failures:
            raise failures[min(failures)]
    except BaseException:
        abandoned.set()
        wait([helper for helper in helpers if not helper.cancel()])
        raise
    finally:
        # The thread pool keeps `drain`, even a cancelled one, until a thread gets round to it.
        # It must not keep the work's arrays and mapped files too.
        del work
        failures.clear()


@contextmanager
def serially() -> Iterator[None]:
    """Keep our loops on the calling thread, where another scheduler owns the cores."""
    outer = _context.abandoned
    _context.abandoned = outer or threading.Event()
    try:
        yield
    finally:
        _context.abandoned = outer


def for_each_image(count: int, work: Callable[[int], object], n_jobs: int | None) -> None:
    """Run images side by side or, if that leaves half the threads idle, one after another.

    In the second case the loops inside `work` have the threads to themselves.
    """
    if 2 * count <= thread_count(n_jobs):
        n_jobs = 1
    parallel_for(count, work, n_jobs)


def for_each_batch(
    count: int, longest: int, work: Callable[[slice], object], n_jobs: int | None
) -> None:
    """Like `for_each_image`, for batches of at most `longest` images."""
    if count == 1:
        check_jobs(n_jobs)
        work(slice(0, 1))
        return
    threads = free_threads(n_jobs)
    # Every thread gets as many batches, so that they all finish together.
    each = -(-count // (max(1, longest) * threads))
    batches = min(count, each * threads)

    def run(index: int) -> None:
        work(slice(count * index // batches, count * (index + 1) // batches))

    for_each_image(batches, run, n_jobs)


def parallel_map[T](count: int, work: Callable[[int], T], n_jobs: int | None = None) -> list[T]:
    """`[work(index) for index in range(count)]`, in parallel."""
    results: dict[int, T] = {}

    def run(index: int) -> None:
        results[index] = work(index)

    parallel_for(count, run, n_jobs)
    return [results[index] for index in range(count)]


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _blas_limit(n_jobs: int | None) -> int | None:
    if n_jobs is not None:
        return thread_count(n_jobs)
    usable = thread_count(-1)  # BLAS itself counts the allowed cores, and knows of no quota.
    if usable < _allowed_cores() and any(one["num_threads"] > usable for one in _blas().info()):
        return usable
    return None


@contextmanager
def blas_threads(n_jobs: int | None) -> Iterator[bool]:
    """Hold BLAS to `n_jobs` threads in the block, and yield whether that took effect.

    `None` leaves BLAS as it is, unless it has more threads than a CPU quota allows. The setting
    is process-wide and only one thread may own it, so a block that overlaps another thread's
    changes nothing.

    A fork waits for the block to end. OpenBLAS stops its threads before a fork, and if they are at
    work, even the parent hangs.
    """
    with unforked():
        limit = _blas_limit(n_jobs)
        owner = _shared.blas_owner
        if limit is None or not owner.acquire(blocking=False):
            yield False
            return
        try:
            with _blas().limit(limits=limit):
                yield all(library["num_threads"] <= limit for library in _blas().info())
        finally:
            owner.release()
