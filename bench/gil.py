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

#: `_PyRuntime` starts with a table of offsets for debuggers, `_Py_DebugOffsets`. This entry of 8
#: bytes is `interpreter_state.gil_runtime_state_locked` in the versions named below.
_LOCKED_ENTRY = 18
AVAILABLE = sys.version_info[:2] in [(3, 14), (3, 15)] and os.name == "posix"

_STOP, _POLLS, _HELD = range(3)


class Seconds(NamedTuple):
    #: With the GIL held, by any thread of this process.
    held: float
    wall: float
    #: Of this process and its descendants, less the sampler's.
    cpu: float


def _gil_is_locked():
    """The interpreter's own flag, as an array of one number."""
    offsets = (ctypes.c_uint64 * (_LOCKED_ENTRY + 1)).in_dll(ctypes.pythonapi, "_PyRuntime")
    interpreter = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyInterpreterState_Get", ctypes.pythonapi))
    flag = (ctypes.c_int * 1).from_address(interpreter() + offsets[_LOCKED_ENTRY])
    return np.frombuffer(flag, np.intc)


@numba.njit(nogil=True)
def _poll(locked, usleep, counters):
    while not counters[_STOP]:
        counters[_HELD] += locked[0]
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
    locked = _gil_is_locked()
    usleep = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint)(("usleep", ctypes.CDLL(None)))
    usleep.argtypes = usleep._argtypes_  # Numba reads the signature from here.
    _poll(locked, usleep, np.ones(3, np.int64))  # Compiles it, and returns at once.
    counters, own_cpu = np.zeros(3, np.int64), []

    def sample():
        _poll(locked, usleep, counters)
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
    return Seconds(float(wall * counts[_HELD] / max(1, counts[_POLLS])), wall, cpu)
