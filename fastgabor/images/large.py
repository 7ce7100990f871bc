"""Arrays that lie on disk or in a cluster, and are read a part at a time."""

import os
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from .._runtime.arrays import Array, address_of

#: Some rows and some columns.
type Window = tuple[slice, slice]


def is_lazy(value: Any) -> bool:
    """Whether `value` is a chunked array, as of Zarr, Dask or h5py, that is not in memory."""
    return not isinstance(value, np.ndarray) and getattr(value, "chunks", None) is not None


class Part:
    """`array[..., index, ...]` along one axis of a lazy array. It is read when it is sliced."""

    chunks = ()

    def __init__(self, array: Any, axis: int, index: int) -> None:
        self._array, self._axis, self._index = array, axis, index
        self.shape, self.dtype = array.shape[:axis] + array.shape[axis + 1 :], array.dtype

    def __getitem__(self, where: tuple[Any, ...]) -> Any:
        return self._array[*where[: self._axis], self._index, *where[self._axis :]]


def read_part(array: Any, where: tuple[Any, ...]) -> Array:
    """`array[where]`, read into memory. A masked array keeps its mask."""
    part = array[where]
    return np.asanyarray(part.compute() if hasattr(part, "__dask_graph__") else part)


def read_around(array: Any, where: tuple[slice, ...]) -> Array:
    """Like `read_part`, but a slice that passes the end of its axis goes on from the other end."""
    for axis, (part, length) in enumerate(zip(where, array.shape, strict=True)):
        if part.start < 0 or part.stop > length:
            turns = range(part.start // length * length, part.stop, length)
            spans = (slice(max(part.start - at, 0), min(part.stop - at, length)) for at in turns)
            parts = [read_around(array, (*where[:axis], one, *where[axis + 1 :])) for one in spans]
            return np.ma.concatenate(parts, axis)  # type: ignore[no-any-return]
    return read_part(array, where)


def read_window(image: Any, window: Window, band_axis: int | None) -> Array:
    """(bands, h, w) of an image whose bands are on axis 0, 2 or none, by `read_around`."""
    if band_axis is None:
        return read_around(image, window)[None]
    bands = slice(0, image.shape[band_axis])
    if band_axis == 0:
        return read_around(image, (bands, *window))
    return read_around(image, (*window, bands)).transpose(2, 0, 1)


def may_overlap(first: Array, second: Array) -> bool:
    """Whether two arrays may share bytes: in memory, or in a file that each maps for itself."""
    if np.may_share_memory(first, second):
        return True
    (one, its), (other, theirs) = _place_in_file(first), _place_in_file(second)
    if max(its.start, theirs.start) >= min(its.stop, theirs.stop):
        return False
    try:
        return os.path.samefile(one, other)
    except OSError:  # A mapped file may since have been deleted or renamed.
        return one == other


def _place_in_file(array: Array) -> tuple[str, range]:
    """The file behind an `np.memmap` or its view, and the bytes spanned. Empty for other arrays."""
    whole = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    if not isinstance(whole, np.memmap) or whole.filename is None:
        return "", range(0)
    low, high = byte_bounds(array)
    shift = whole.offset - address_of(whole)
    return os.fspath(whole.filename), range(low + shift, high + shift)
