"""Arrays that lie on disk or in a cluster, and are read a part at a time."""

from typing import Any

import numpy as np

from .._runtime.arrays import Array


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
