"""load_features: what `fastgabor extract` wrote, ready for a model."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from ..features.coder import normalize_cells
from .readers import READERS, Reader

# About this many values are read at a time, so that only the result takes memory.
_PART_VALUES = 2**22


class FeatureRows:
    """A store's features, as float32 (rows, features). Only the rows that are indexed are read.

    Index it as an array, or give it to NumPy or scikit-learn, which read all of it.
    """

    dtype = np.dtype(np.float32)
    ndim = 2

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.shape: tuple[int, int] = reader.record["rows"], reader.record["columns"]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, tuple) or not key:
            key = (key,)
        rows, *columns = key
        if rows is Ellipsis:
            rows = slice(None)
        numbers = self._numbers(rows)
        found = self._read(numbers.ravel()).reshape(*numbers.shape, self.shape[1])
        if not columns:
            return found
        # Index the rows that were read in the same way, so that NumPy's rules for pairs hold.
        if isinstance(rows, slice):
            return found[:, *columns]
        places = np.arange(numbers.size).reshape(numbers.shape)
        return found.reshape(-1, self.shape[1])[places, *columns]

    def _numbers(self, rows: Any) -> Array:
        """The rows that an index stands for. Its cost does not grow with the store."""
        if isinstance(rows, slice):
            return np.arange(*rows.indices(len(self)))
        np.broadcast_to(False, len(self))[rows]  # NumPy refuses most bad indices.
        numbers = np.asarray(rows)
        if numbers.ndim == 0 and numbers.dtype.kind not in "iu":
            raise IndexError(f"{rows!r} stands for no rows")
        if numbers.dtype == bool:
            return np.flatnonzero(numbers)
        return numbers.astype(np.intp) % len(self)

    def _read(self, numbers: Array) -> Array:
        out = np.empty((len(numbers), self.shape[1]), np.float32)
        order = np.argsort(numbers, kind="stable")  # Every store is read quickest from the start.
        count = max(1, _PART_VALUES // self.shape[1])
        for first in range(0, len(order), count):
            places = order[first : first + count]
            stored = self._reader.read(numbers[places])
            out[places] = _as_features(stored, self._reader.record["parameters"])
        return out

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a store's features must be read, which makes a copy")
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        return f"<{self.shape[0]:,} x {self.shape[1]:,} float32 features in {self._reader.path}>"


def _as_features(stored: Array, parameters: dict[str, Any]) -> Array:
    """Counts become what `LocalGaborPatterns.transform` gives. All else is stored that way."""
    if not parameters.get("counts"):
        return stored
    patterns = np.size(parameters["patterns"])
    cells_in_a_row = patterns * math.prod(parameters["grid"])
    cells = np.ascontiguousarray(stored).reshape(len(stored) * cells_in_a_row, -1)
    bins = 2 ** parameters["neighbors"]
    out = np.empty(cells.shape, np.float32)
    normalize_cells(cells, (0, cells.shape[1]), bins, parameters["norm"], out)
    return out.reshape(stored.shape)


@dataclass(frozen=True, eq=False)
class FeatureStore:
    """What `load_features` gives."""

    features: FeatureRows
    paths: Array
    labels: Array
    regions: Array | None
    parameters: dict[str, Any]


def load_features(path: str | os.PathLike[str]) -> FeatureStore:
    """Open the output of ``fastgabor extract``, of this or any earlier release.

    Parameters
    ----------
    path : path
        A .npy file or a .zarr store, with its .csv and .json beside it, or a .parquet table.
        It may be larger than memory.

    Returns
    -------
    features : lazy float32 array (rows, features)
        What the extractor's `transform` gives, so stored counts are normalised. Indexing reads
        just those rows. NumPy and scikit-learn take it whole, and it pickles by its path.
    paths, labels : object arrays (rows,) of str
    regions : int64 array (rows,) or None
        Each row's region, in a table that was written with ``--regions``.
    parameters : dict
        The settings of the job. All five are attributes of the result.

    Examples
    --------
    >>> import subprocess, sys
    >>> import numpy as np
    >>> import fastgabor as fg
    >>> np.save("faces.npy", fg.generate_faces(2, 3)[0])
    >>> command = "-m fastgabor extract faces.npy -o counts.npy".split()
    >>> _ = subprocess.run([sys.executable, *command], capture_output=True)
    >>> store = fg.load_features("counts.npy")
    >>> store.features[:2].shape, store.features.dtype, store.paths[1]
    ((2, 81920), dtype('float32'), 'faces.npy/1')
    """
    path = Path(path)
    if path.suffix not in READERS:
        raise InputError(f"{path}: a feature store ends in {' or '.join(READERS)}")
    reader = READERS[path.suffix](path)
    paths, labels, regions = reader.index()
    return FeatureStore(FeatureRows(reader), paths, labels, regions, reader.record["parameters"])
