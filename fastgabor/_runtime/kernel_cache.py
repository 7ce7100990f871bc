"""Gives Numba kernels a cache on disk, whose faults cost a compilation and never an answer.

Numba has no public way to replace its cache, so any release may break ours. Numba kernels are then
compiled in every process. They never fall back on Numba's own cache, which can be stale.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .sources import source_digest

#: These subpackages hold no Numba kernel, and `make lint` ensures that the others import nothing
#: from them. An edit to any other file, or to the core, compiles every Numba kernel again.
ABOVE_KERNELS = ("batch", "cli", "evaluation", "inputs", "recognition", "storage")

#: For `fastgabor warm`: the folders that kernels were read from or saved under, and why any kernel
#: could not be saved.
folders_used: set[str] = set()
unsaved: list[str] = []


def add_cache(compiled: Any, function: Callable[..., Any]) -> None:
    """Give a cache to `compiled`, which is Numba's dispatcher for `function` and has none."""
    # Numba's own stamp covers the kernel's file alone, yet it compiles in the helpers and
    # constants of other files. And some versions take the file's time, which a container's layers
    # do not keep.
    stamp = source_digest(ABOVE_KERNELS)
    with suppress(Exception):  # A change in Numba can raise anything.
        from .numba_cache import DiskCache

        compiled._cache = _KernelCache(DiskCache(function, stamp), compiled._cache)


class _KernelCache:
    """What the dispatcher calls. No error gets through to it, whatever arguments it passes."""

    def __init__(self, disk: Any, no_cache: Any) -> None:
        self._disk = disk
        self._no_cache = no_cache
        self.cache_path = disk.cache_path

    def __getattr__(self, name: str) -> Any:
        """A method that we do not know does what it would do without a cache."""
        return getattr(self._no_cache, name)

    def load_overload(self, *arguments: Any, **options: Any) -> Any:
        try:
            found = self._disk.load(*arguments, **options)
        except Exception:
            return None
        if found is None:
            return None
        folder, compiled = found
        folders_used.add(_parent_of(folder))
        return compiled

    def save_overload(self, *arguments: Any, **options: Any) -> None:
        try:
            self._disk.save_overload(*arguments, **options)
        except Exception as error:  # The disk may be full, and saving unpickles the index too.
            unsaved.append(str(error))
        else:
            folders_used.add(_parent_of(self.cache_path))


def _parent_of(folder: str) -> str:
    """Each subpackage has a folder of its own. This is the one that holds them all."""
    parent, name = os.path.split(folder)
    if name == "__pycache__":
        return os.path.dirname(parent)
    return parent
