"""The one cache of tables that can be made again, bounded in bytes."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from cachetools import LRUCache

from .threads import process_lock

P = ParamSpec("P")
T = TypeVar("T")

CACHE_BYTES = 224 << 20
# What Python spends on an entry and its key, and on each object in it.
_ENTRY_BYTES, _OBJECT_BYTES = 4096, 128


def _bytes_of(value: Any) -> int:
    if isinstance(value, tuple | list):
        return 40 * len(value) + sum(_bytes_of(item) for item in value if type(item) is not int)
    return _OBJECT_BYTES + getattr(value, "nbytes", 0)


_cache: LRUCache[Any, Any] = LRUCache(CACHE_BYTES, lambda value: _ENTRY_BYTES + _bytes_of(value))


def remembered(function: Callable[P, T]) -> Callable[P, T]:
    """Keep a function's results: arrays, or tuples and lists of them. Pass arguments by position.

    If the first argument has a `cache_key`, that stands for it, so that it is not kept alive.
    """

    @wraps(function)
    def remember(first: Any, *rest: Any) -> T:
        key = function, getattr(first, "cache_key", first), rest
        try:
            with process_lock:
                return _cache[key]
        except KeyError:
            pass
        result = function(first, *rest)  # type: ignore[arg-type, call-arg]
        with process_lock, suppress(ValueError):  # It alone is larger than the cache.
            _cache[key] = result
        return result

    return remember  # type: ignore[return-value]
