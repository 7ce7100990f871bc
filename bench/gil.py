"""How long a job holds the GIL, found by polling from a thread that never takes it."""

import ctypes
import os
import sys
import threading
import time
from typing import NamedTuple

import numba
import numpy as np
import psutil

#: Up to Python 3.11 the current thread state is process-wide, and NULL while the GIL is free.
#: Later it is thread-local, and tells a sampler nothing.
AVAILABLE = sys.version_info < (3, 12) and os.name == "posix"

_STOP, _POLLS, _HELD = range(3)


class Seconds(NamedTuple):
    #: With the GIL held, by any thread of this process.
    held: float
    wall: float
    #: Of this process and its descendants, less the sampler's.
    cpu: float


@numba.njit(nogil=True)
def _poll(thread_state, usleep, counters):
    while not counters[_STOP]:
        counters[_HELD] += thread_state() != 0
        counters[_POLLS] += 1
        # Sleeping leaves the core to the job. Uneven sleeps cannot fall into step with it.
        usleep(20 + counters[_POLLS] * 37 % 61)


def _children_cpu():
    """The CPU seconds of descendants, both those that have ended and those still running."""
    total = os.times().children_user + os.times().children_system
    for child in psutil.Process().children(recursive=True):
        try:
            total += sum(child.cpu_times()[:4])  # Its own two, and those of its ended children.
        except psutil.NoSuchProcess:
            continue
    return total


def measure(job):
    """Run `job` once. Its result is freed afterwards, since that is the caller's work."""
    thread_state = ctypes.CFUNCTYPE(ctypes.c_size_t)(
        ("_PyThreadState_UncheckedGet", ctypes.pythonapi)
    )
    usleep = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint)(("usleep", ctypes.CDLL(None)))
    for function in thread_state, usleep:
        function.argtypes = function._argtypes_  # Numba reads the signature from here.
    _poll(thread_state, usleep, np.ones(3, np.int64))  # Compiles it, and returns at once.
    counters, own_cpu = np.zeros(3, np.int64), []

    def sample():
        _poll(thread_state, usleep, counters)
        own_cpu.append(time.thread_time())

    sampler = threading.Thread(target=sample)
    children, cpu = _children_cpu(), time.process_time()
    sampler.start()
    try:
        while not counters[_POLLS] and sampler.is_alive():
            time.sleep(1e-4)
        before, start = counters.copy(), time.perf_counter()
        _result = job()
        wall, counts = time.perf_counter() - start, counters - before
    finally:
        counters[_STOP] = 1
        sampler.join()
    cpu = time.process_time() - cpu - own_cpu[0] + _children_cpu() - children
    return Seconds(float(wall * counts[_HELD] / counts[_POLLS]), wall, cpu)
