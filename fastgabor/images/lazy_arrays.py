"""Arrays that lie on disk or in a cluster, and are read a part at a time."""

import os
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from .._runtime.arrays import Array, address_of
from .._runtime.file_identity import file_identity

#: Some rows and some columns.
type Window = tuple[slice, slice]


def is_lazy(value: Any) -> bool:
    """Whether `value` is a chunked array, as of Zarr, Dask or h5py, that is not in memory."""
    return not isinstance(value, np.ndarray) and getattr(value, "chunks", None) is not None


def unwrapped(value: Any) -> Any:
    """The NumPy or Dask array in an xarray `DataArray`. Anything else passes through."""
    if hasattr(type(value), "dims") and hasattr(type(value), "data"):
        return value.data
    return value


class _Part:
    """Some of a lazy array, which is read when it is sliced.

    For each of the array's axes, `picks` has the slice that is kept, or an index that drops it.
    """

    chunks = ()  # For `is_lazy`.

    def __init__(self, array: Any, picks: list[slice | int]) -> None:
        self._array = array
        self._picks = picks
        self.shape = tuple(pick.stop - pick.start for pick in picks if isinstance(pick, slice))
        self.dtype = array.dtype

    def __getitem__(self, where: tuple[slice, ...]) -> Any:
        wanted = iter(where)
        picks = list(self._picks)
        for axis, pick in enumerate(picks):
            if isinstance(pick, slice):
                part = next(wanted)
                picks[axis] = slice(pick.start + part.start, pick.start + part.stop)
        return self._array[tuple(picks)]


def _view(array: Any, picks: dict[int, slice | int]) -> Any:
    """`array`, indexed along some axes and not read."""
    every = [picks.get(axis, slice(0, length)) for axis, length in enumerate(array.shape)]
    return _Part(array, every) if is_lazy(array) else array[tuple(every)]


def plane_of(array: Any, axis: int, index: int) -> Any:
    """`array[..., index, ...]` along one axis. It is lazy if the array is."""
    return _view(array, {axis: index})


def crop_of(array: Any, window: Window, row_axis: int) -> Any:
    """A window of the axis of rows and the next. It is lazy if the array is."""
    return _view(array, {row_axis: window[0], row_axis + 1: window[1]})


def slice_within(inner: slice, outer: slice) -> slice:
    """`inner`, counted from the start of `outer`."""
    return slice(inner.start - outer.start, inner.stop - outer.start)


def read_part(array: Any, where: tuple[Any, ...]) -> Array:
    """`array[where]`, read into memory. A masked array keeps its mask."""
    part = array[where]
    if hasattr(part, "__dask_graph__"):
        part = part.compute()
    return np.asanyarray(part)


def read_around(array: Any, where: tuple[slice, ...]) -> Array:
    """Like `read_part`, but a slice that passes the end of its axis goes on from the other end."""
    for axis, (part, length) in enumerate(zip(where, array.shape, strict=True)):
        if part.start < 0 or part.stop > length:
            # Think of the axis as repeated end to end, and read each copy that the slice meets.
            parts = []
            for origin in range(part.start // length * length, part.stop, length):
                span = slice(max(part.start - origin, 0), min(part.stop - origin, length))
                parts.append(read_around(array, (*where[:axis], span, *where[axis + 1 :])))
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
    first_file, first_bytes = _place_in_file(first)
    second_file, second_bytes = _place_in_file(second)
    if max(first_bytes.start, second_bytes.start) >= min(first_bytes.stop, second_bytes.stop):
        return False
    return file_identity(first_file) == file_identity(second_file)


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
