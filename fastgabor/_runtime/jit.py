"""How Numba compiles for us: kernels, their helpers, and single instructions."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numba
import numba.extending
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc

_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


@cache
def _source_digest() -> str:
    """A digest of every file that holds or feeds a kernel."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    compiled = (text for text in sources if b"jit import" in text or b"pointers import" in text)
    return hashlib.sha256(b"".join(compiled)).hexdigest()[:8]


def _renamed(function: Callable[..., Any]) -> Callable[..., Any]:
    # Numba names its cache files after the function and notices edits to that file alone.
    # The digest makes it notice edits to callees too, as after an upgrade.
    function.__qualname__ = f"{function.__name__}_{_source_digest()}"
    return function


class _Cache(FunctionCache):
    """Numba's cache on disk, whose faults cost a compilation and not an answer."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling a cut file can raise almost anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().save_overload(sig, data)


def _cached(compiled: Any, function: Callable[..., Any]) -> Any:
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        compiled._cache = _Cache(function)
    return compiled


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, free of the GIL and cached on disk where possible."""
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(_renamed(function))
    return _cached(compiled, function)


def callback(function: Callable[..., None]) -> Any:
    """Compile `function` of addresses now, as a C function. Kernels call it by its `.address`.

    They then need not be compiled again for each function that they may be given.
    """
    signature = numba.void(*[numba.int64] * function.__code__.co_argcount)
    compiled = CFunc(_renamed(function), (signature.args, numba.void), {}, {"error_model": "numpy"})
    _cached(compiled, function).compile()
    return compiled


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a long helper of kernels, which they call. Python itself cannot call it."""
    return numba.njit(error_model="numpy", **_NO_WRAPPERS)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper of kernels into its callers. Python itself cannot call it."""
    return numba.njit(error_model="numpy", forceinline=True, **_NO_WRAPPERS)(function)


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's own, for a helper that emits LLVM. Its callers leave out the first argument."""
    return numba.extending.intrinsic(function)
