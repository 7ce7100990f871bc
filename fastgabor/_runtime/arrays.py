"""Array types and buffers that the layers share."""

import math
import threading
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .errors import InputError

Array: TypeAlias = NDArray[Any]

_CACHE_LINE, _HUGE_PAGE = 64, 2**21


def aligned(shape: tuple[int, ...], dtype: DTypeLike, allocate: Any = np.zeros) -> Array:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    # A large one fills whole huge pages: the small pages at ragged ends are slow to fault in.
    boundary = _HUGE_PAGE if size >= 16 * _HUGE_PAGE else _CACHE_LINE
    raw = allocate(round_up(size, boundary) + boundary, np.uint8)
    start = -raw.ctypes.data % boundary
    return raw[start : start + size].view(dtype).reshape(shape)


def round_up(value: int, multiple: int) -> int:
    """The least multiple of `multiple` that is at least `value`."""
    return -(-value // multiple) * multiple


def take(arrays: dict[str, Array], name: str, dtype: DTypeLike, *shape: int | None) -> Array:
    """A stored array of the expected kind. Kernels check no bounds, so only this guards them."""
    array = arrays[name]
    fits = all(wanted in (None, side) for wanted, side in zip(shape, array.shape, strict=True))
    if array.dtype != dtype or not fits:
        raise InputError(f"{name} is {array.dtype} {array.shape}")
    return array


class Scratch(threading.local):
    """One aligned work buffer for each thread, which grows to the largest request."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._dtype = dtype
        self._buffer = self._view = aligned((0,), dtype)

    def __call__(self, *shape: int) -> Array:
        """This thread's buffer in the given shape. It holds whatever its last user left."""
        if self._view.shape != shape:
            size = math.prod(shape)
            if size > len(self._buffer):
                self._buffer = aligned((size,), self._dtype)
            self._view = self._buffer[:size].reshape(shape)
        return self._view
