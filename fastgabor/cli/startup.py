"""Spares a command the work that its libraries do as they load.

These settings hold for the whole process, so they are for the command line and not the library.
"""

import gc
import importlib
import os
import sys
import threading
from types import ModuleType
from typing import Any

# The libraries make about 300,000 objects as they load, and no garbage.
_OBJECTS_PER_COLLECTION = 700_000


def economise() -> None:
    """Call this before NumPy is imported."""
    # Each of OpenBLAS's threads would spin for a twentieth of a second as NumPy loads, and again
    # for SciPy. This lets them sleep after 2^20 cycles.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    gc.set_threshold(_OBJECTS_PER_COLLECTION, 20, 20)
    # scikit-learn imports it at once, which takes a third of a short command's time.
    sys.modules.setdefault("scipy.stats", _Deferred("scipy.stats"))


class _Deferred(ModuleType):
    """Stands in for a module until something in it is asked for."""

    _lock = threading.Lock()

    def __getattr__(self, name: str) -> Any:
        if name == "__file__":  # `inspect` asks every module for it.
            raise AttributeError(name)
        with self._lock:
            if sys.modules.get(self.__name__) is self:
                del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)
