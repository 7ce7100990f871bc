"""Numba's cache on disk, made safe to share, and usable where it is read-only.

It is built on Numba's private classes. Only kernel_cache.py uses it, and is ready for it to fail.
"""

import inspect
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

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

    def __init__(self, folder: str, name: str, stamp: str) -> None:
        super().__init__(folder, name, stamp)
        # A copy of our own, so that no change in Numba can make stale code pass for fresh.
        self._own_stamp = stamp

    def _identity(self, key: Any) -> tuple[Any, ...]:
        return key, self._own_stamp, numba.__version__

    def save(self, key: Any, data: Any) -> None:
        content = dumps((self._identity(key), data))
        super().save(key, (zlib.crc32(content), content))

    def load(self, key: Any) -> Any:
        checksum, content = super().load(key) or (None, b"")
        if checksum != zlib.crc32(content):
            return None
        identity, data = pickle.loads(content)
        if identity != self._identity(key):
            return None
        return data


class DiskCache(FunctionCache):
    """One Numba kernel's files. Only those that were saved under the same `stamp` are loaded."""

    _impl_class = _Locating

    def __init__(self, function: Callable[..., Any], stamp: str) -> None:
        super().__init__(function)
        name = self._impl.filename_base
        self._cache_file = _CheckedFiles(self.cache_path, name, stamp)
        # A container's first folder may have been filled by root, and be read-only now.
        locator = _NAMED if numba.config.CACHE_DIR else _IN_PACKAGE  # type: ignore[attr-defined]
        first = locator(function, inspect.getfile(function)).get_cache_path()
        self._readable = {
            first: _CheckedFiles(first, name, stamp),
            self.cache_path: self._cache_file,
        }

    def load(self, signature: Any, target_context: Any) -> tuple[str, Any] | None:
        """The folder that has the compiled Numba kernel, and that kernel."""
        # Numba's own method first imports all that it can compile, and SciPy's linear algebra.
        # Machine code needs only the run time.
        rtsys.initialize(target_context)
        key = self._index_key(signature, target_context.codegen())
        for folder, files in self._readable.items():
            try:
                data = files.load(key)
                if data is not None:
                    return folder, self._impl.rebuild(target_context, data)
            except Exception:  # Unpickling a damaged file can raise almost anything.
                with suppress(OSError):
                    files.flush()  # It empties the index.
        return None
