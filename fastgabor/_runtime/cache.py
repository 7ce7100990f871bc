"""The one cache of tables that can be made again, bounded in bytes."""

from collections import OrderedDict
from collections.abc import Callable
from functools import wraps
from typing import Any

from .forks import unforked
from .threads import process_lock

CACHE_BYTES = 224 << 20
# What Python spends on an entry and its key, and on each item of a sequence.
_ENTRY_BYTES = 4096
_ITEM_BYTES = 128


def _bytes_of(value: Any) -> int:
    size = getattr(value, "nbytes", None)
    if size is not None:
        return size
    size = 0
    if isinstance(value, (tuple, list)):
        for item in value:
            size += _ITEM_BYTES
            if type(item) is not int:  # Integers are common, and asking them takes time.
                size += _bytes_of(item)
    return size


class _Entry:
    __slots__ = ("size", "value", "was_used")

    def __init__(self, value: Any) -> None:
        self.value = value
        self.size = _ENTRY_BYTES + _bytes_of(value)
        self.was_used = False


class _Cache:
    """A queue of entries. The oldest is dropped, or sent to the back if it was used meanwhile.

    So a look-up only sets a flag, and needs no lock. That matters, as a small call makes several.
    """

    def __init__(self, limit: int) -> None:
        self.entries: OrderedDict[Any, _Entry] = OrderedDict()
        self._limit = limit
        self.room = limit

    def add(self, key: Any, value: Any) -> None:
        entry = _Entry(value)
        with process_lock:
            if entry.size > self._limit or key in self.entries:
                return
            while entry.size > self.room:
                self._pass_oldest()
            self.entries[key] = entry
            self.room -= entry.size

    def _pass_oldest(self) -> None:
        key, oldest = next(iter(self.entries.items()))
        if oldest.was_used:
            oldest.was_used = False
            self.entries.move_to_end(key)
        else:
            del self.entries[key]
            self.room += oldest.size


_cache = _Cache(CACHE_BYTES)


def remembered[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Keep a function's results. Pass arguments by position.

    A result's size is its `nbytes` or, for a tuple or list, that of its items. If the first
    argument has a `cache_key`, that stands for it, so that it is not kept alive.
    """

    @wraps(function)
    def remember(first: Any, *rest: Any) -> T:
        key = function, getattr(first, "cache_key", first), rest
        entry = _cache.entries.get(key)
        if entry is not None:
            entry.was_used = True
            return entry.value
        with unforked():  # Some tables are made with BLAS.
            result = function(first, *rest)  # type: ignore[arg-type, call-arg]
        _cache.add(key, result)
        return result

    return remember  # type: ignore[return-value]
