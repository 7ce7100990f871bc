"""Tells whether this core runs at its full speed just now.

A virtual machine may be idle while its host gives the other half of a core to someone else. That
comes in bursts of seconds. It slows arithmetic more than waiting on memory, and so moves a ratio.
"""

import math
import statistics
import time
import timeit

#: The core is calm while a fixed loop takes at most this many times its best.
LEEWAY = 1.2

_best = math.inf


def is_calm():
    """It takes about a millisecond."""
    global _best
    seconds = statistics.median(timeit.repeat("sum(range(100))", number=200, repeat=5))
    _best = min(_best, seconds)
    return seconds <= LEEWAY * _best


def wait_for_calm(deadline):
    """Return once the core is calm, or `time.perf_counter()` has reached the deadline."""
    while time.perf_counter() < deadline and not is_calm():
        pass
