"""Arrays that lie on disk or in a cluster, and are read a part at a time."""

from typing import Any, TypeAlias

import numpy as np

from .._runtime.arrays import Array

#: Some rows and some columns.
Window: TypeAlias = tuple[slice, slice]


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
    """Those items in memory. A mask stays on them."""
    part = array[where]
    return np.asanyarray(part.compute() if hasattr(part, "__dask_graph__") else part)


def read_window(image: Any, window: Window, band_axis: int | None) -> Array:
    """(bands, h, w) of an image whose bands are on axis 0, 2 or none.

    A window that passes the border goes on from the other side.
    """
    spans, shape = [], (side for at, side in enumerate(image.shape) if at != band_axis)
    for part, length in zip(window, shape, strict=True):
        turns = range(part.start // length * length, part.stop, length)
        spans.append([slice(max(part.start - at, 0), part.stop - at) for at in turns])

    def read(rows: slice, columns: slice) -> Array:
        if band_axis is None:
            return read_part(image, (rows, columns))[None]
        where = (rows, columns, slice(None)) if band_axis else (slice(None), rows, columns)
        return read_part(image, where).transpose((2, 0, 1) if band_axis else (0, 1, 2))

    if len(spans[0]) == len(spans[1]) == 1:
        return read(spans[0][0], spans[1][0])
    rows = [np.ma.concatenate([read(y, x) for x in spans[1]], 2) for y in spans[0]]
    return np.ma.concatenate(rows, 1)  # type: ignore[no-any-return]
