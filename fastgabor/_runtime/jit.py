"""How Numba compiles for us: kernels, their helpers, and single instructions."""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numba.extending
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps

from .sources import source_digest

#: These subpackages hold no kernel, and `make lint` ensures that the others import nothing from
#: them. An edit to any other file compiles every kernel again.
ABOVE_KERNELS = ("batch", "cli", "evaluation", "recognition", "storage")


class _CheckedFiles(IndexDataCacheFile):
    """One kernel's cache: an index, and a numbered file of machine code for each signature.

    Numba trusts the index. But two processes can give one number to different signatures, and
    one that is killed can leave old code under a new index. So here each file also says what it
    was compiled for, and has a checksum.
    """

    def _label(self, key: Any) -> tuple[Any, ...]:
        return key, self._source_stamp, numba.__version__

    def save(self, key: Any, data: Any) -> None:
        content = dumps((self._label(key), data))
        super().save(key, (zlib.crc32(content), content))

    def load(self, key: Any) -> Any:
        checksum, content = super().load(key) or (None, b"")
        if checksum != zlib.crc32(content):
            return None
        label, data = pickle.loads(content)
        return data if label == self._label(key) else None


class _Cache(FunctionCache):
    """Numba's cache on disk, whose faults cost a compilation and not an answer."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba notices edits to the kernel's own file alone, yet it compiles in the helpers and
        # constants of other files.
        stamp = self._impl.locator.get_source_stamp(), source_digest(ABOVE_KERNELS)
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file can raise almost anything.
            with suppress(OSError):
                self.flush()  # It empties the index.
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # The disk may be full, and saving unpickles the index too.
            super().save_overload(sig, data)


def _cached(compiled: Any, function: Callable[..., Any]) -> Any:
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        compiled._cache = _Cache(function)
    return compiled


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, free of the GIL and cached on disk where possible."""
    compiled: Any = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    return _cached(compiled, function)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a long helper of kernels, which they call. Python itself cannot call it."""
    return numba.extending.register_jitable(error_model="numpy")(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper of kernels into its callers. Python itself cannot call it."""
    return numba.extending.register_jitable(error_model="numpy", forceinline=True)(function)


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's own, for a helper that emits LLVM. Its callers leave out the first argument."""
    return numba.extending.intrinsic(function)
