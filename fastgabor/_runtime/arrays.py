"""Array types and buffers that the layers share."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .errors import InputError
from .native import core

type Array = NDArray[Any]

_CACHE_LINE = 64
_HUGE_PAGE = 2**21
_BYTE = np.dtype(np.uint8)

#: Where an array's first item lies.
address_of: Callable[[Array], int] = core.address_of


def aligned(shape: tuple[int, ...], dtype: DTypeLike, allocate: Any = np.zeros) -> Array:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    boundary = _CACHE_LINE
    # A large one fills whole huge pages: the small pages at ragged ends are slow to fault in.
    if size >= 16 * _HUGE_PAGE:
        boundary = _HUGE_PAGE
        size = round_up(size, boundary)
    raw = allocate(size + boundary, _BYTE)
    return np.ndarray(shape, dtype, raw, -address_of(raw) % boundary)


def round_up(value: int, multiple: int) -> int:
    """The least multiple of `multiple` that is at least `value`."""
    return -(-value // multiple) * multiple


def take(arrays: dict[str, Array], name: str, dtype: DTypeLike, *shape: int | None) -> Array:
    """A stored array, if it is of the expected kind. Numba kernels check no bounds themselves."""
    array = arrays[name]
    fits = all(wanted in (None, side) for wanted, side in zip(shape, array.shape, strict=True))
    if array.dtype != dtype or not fits:
        raise InputError(f"{name} is {array.dtype} {array.shape}")
    return array
