"""Numba's cache on disk, made safe to share, and usable where it is read-only."""

import inspect
import os
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from .sources import source_digest

#: These subpackages hold no Numba kernel, and `make lint` ensures that the others import nothing
#: from them. An edit to any other file, or to the core, compiles every Numba kernel again.
ABOVE_KERNELS = ("batch", "cli", "evaluation", "inputs", "recognition", "storage")

#: For `fastgabor warm`: the folders that kernels were read from or saved under, and why any kernel
#: could not be saved.
folders_used: set[str] = set()
unsaved: list[str] = []

# Numba takes the first of its folders that it can write to: the one in NUMBA_CACHE_DIR, the
# package's __pycache__, and then the user's own.
_LOCATORS: Any = CompileResultCacheImpl._locator_classes
_NAMED, _IN_PACKAGE = _LOCATORS[:2]


class _Nowhere(_IN_PACKAGE):  # type: ignore[valid-type, misc]
    """For when no folder is writable. Saving then fails, but loading need not."""

    def ensure_cache_path(self) -> None:
        pass


class _Locating(CompileResultCacheImpl):
    _locator_classes = (*_LOCATORS, _Nowhere)  # type: ignore[assignment]


class _CheckedFiles(IndexDataCacheFile):
    """One Numba kernel's cache: an index, and a numbered file of machine code for each signature.

    Numba trusts the index. But two processes can give one number to different signatures, and
    one that is killed can leave old code under a new index. So here each file also says what it
    was compiled for, and has a checksum.
    """

    def _identity(self, key: Any) -> tuple[Any, ...]:
        return key, self._source_stamp, numba.__version__

    def save(self, key: Any, data: Any) -> None:
        content = dumps((self._identity(key), data))
        super().save(key, (zlib.crc32(content), content))

    def load(self, key: Any) -> Any:
        checksum, content = super().load(key) or (None, b"")
        if checksum != zlib.crc32(content):
            return None
        identity, data = pickle.loads(content)
        return data if identity == self._identity(key) else None


class KernelCache(FunctionCache):
    """One Numba kernel's cache, whose faults cost a compilation and not an answer."""

    _impl_class = _Locating

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba's own stamp covers the kernel's file alone, yet it compiles in the helpers and
        # constants of other files. And some versions take the file's time, which a container's
        # layers do not keep.
        name = self._impl.filename_base
        stamp = source_digest(ABOVE_KERNELS)
        self._cache_file = _CheckedFiles(self.cache_path, name, stamp)
        # A container's first folder may have been filled by root, and be read-only now.
        locator = _NAMED if numba.config.CACHE_DIR else _IN_PACKAGE  # type: ignore[attr-defined]
        first = locator(function, inspect.getfile(function)).get_cache_path()
        self._readable = {
            first: _CheckedFiles(first, name, stamp),
            self.cache_path: self._cache_file,
        }

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's own method first imports all that it can compile, and SciPy's linear algebra.
        # Machine code needs only the run time.
        rtsys.initialize(target_context)
        for folder, files in self._readable.items():
            try:
                data = files.load(self._index_key(sig, target_context.codegen()))
                if data is not None:
                    folders_used.add(_parent_of(folder))
                    return self._impl.rebuild(target_context, data)
            except Exception:  # Unpickling a damaged file can raise almost anything.
                with suppress(OSError):
                    files.flush()  # It empties the index.
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception as error:  # The disk may be full, and saving unpickles the index too.
            unsaved.append(str(error))
        else:
            folders_used.add(_parent_of(self.cache_path))


def _parent_of(folder: str) -> str:
    """Each subpackage has a folder of its own. This is the one that holds them all."""
    parent, name = os.path.split(folder)
    return os.path.dirname(parent) if name == "__pycache__" else parent
