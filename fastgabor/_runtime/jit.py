"""How Numba compiles for us: kernels, their helpers, and single instructions."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numba.extending


@cache
def _source_digest() -> str:
    """A digest of every file that holds or feeds a kernel."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    compiled = (text for text in sources if b"jit import" in text)
    return hashlib.sha256(b"".join(compiled)).hexdigest()[:8]


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, free of the GIL and cached on disk where possible."""
    # Numba names its cache files after the function and notices edits to that file alone.
    # The digest makes it notice edits to callees too, as after an upgrade.
    function.__qualname__ += f"_{_source_digest()}"
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        compiled.enable_caching()
    return compiled


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper of kernels into its callers. Python itself cannot call it."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(error_model="numpy", forceinline=True, **options)(function)


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's own, for a helper that emits LLVM. Its callers leave out the first argument."""
    return numba.extending.intrinsic(function)
