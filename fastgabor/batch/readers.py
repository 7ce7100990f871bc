"""Reads the three kinds of finished store: their records, their indexes, and rows as stored."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import FastGaborError, InputError, needs_extra
from .index import read_index
from .table import INDEX_COLUMNS, arrow, table_record

_RECORD_FIELDS = {"fastgabor", "parameters", "inputs_sha256", "rows", "columns", "dtype"}


class Index(NamedTuple):
    """What each row describes."""

    paths: Array
    labels: Array
    regions: Array | None = None


class Reader:
    """An open store, whose array has been checked against its record."""

    record: dict[str, Any]

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        with self._blaming():
            self.path.stat()
            self.record = self._checked_record()
            shape, dtype = self._open()
        recorded = self.record["rows"], self.record["columns"]
        if shape != recorded or dtype != self.record["dtype"]:
            raise InputError(f"{path}: it holds {dtype} {shape}, which is not what its record says")

    def index(self) -> Index:
        """The paths and labels of all the rows."""
        with self._blaming():
            return self._index()

    def read(self, numbers: Array) -> Array:
        """The stored values (n, columns) of some rows, whose numbers do not fall."""
        with self._blaming():
            return self._read(numbers)

    def _open(self) -> tuple[tuple[int, ...], str]:
        """Get ready to read, and give the array's shape and the name of its dtype."""
        raise NotImplementedError

    def _read(self, numbers: Array) -> Array:
        raise NotImplementedError

    def _record_text(self) -> bytes:
        return self.path.with_suffix(".json").read_bytes()

    def _index(self) -> Index:
        return Index(*read_index(self.path.with_suffix(".csv"), self.record))

    def _checked_record(self) -> dict[str, Any]:
        try:
            record = {**json.loads(self._record_text())}
        except ValueError, TypeError:
            record = {}
        if not record.keys() >= _RECORD_FIELDS:
            raise InputError(f"{self.path}: it has no record of a finished `fastgabor extract`")
        return record

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        """Each library has errors of its own for a damaged file."""
        try:
            yield
        except FastGaborError:
            raise
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"{self.path}: cannot be read: {error}") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (type(self), self.path, self.record)


def _reopened(kind: type[Reader], path: Path, record: dict[str, Any]) -> Reader:
    reader = kind(path)
    if reader.record != record:
        raise InputError(f"{path}: it was written again after it was loaded")
    return reader


class _NpyReader(Reader):
    def _open(self) -> tuple[tuple[int, ...], str]:
        self._array = np.asarray(np.lib.format.open_memmap(self.path, "r"))
        return self._array.shape, str(self._array.dtype)

    def _read(self, numbers: Array) -> Array:
        return self._array[numbers]


class _ZarrReader(Reader):
    def _open(self) -> tuple[tuple[int, ...], str]:
        with needs_extra("dask", "Reading a Zarr store"):
            import zarr
        # By default Zarr would give zeros for a chunk that is lost.
        array = zarr.open_array(self.path, mode="r")
        self._array = array.with_config({"read_missing_chunks": False})
        return array.shape, str(array.dtype)

    def _read(self, numbers: Array) -> Array:
        return np.asarray(self._array.oindex[numbers])


class _TableReader(Reader):
    """A group of rows can only be read whole, so the last one is kept for the next call."""

    def _record_text(self) -> bytes:
        return table_record(self.path)

    def _open(self) -> tuple[tuple[int, ...], str]:
        self._file = arrow().memory_map(str(self.path))
        self._metadata = arrow().parquet.read_metadata(self._file)
        schema = self._metadata.schema.to_arrow_schema()
        self._index_names = [name for name in INDEX_COLUMNS if name in schema.names]
        self._names = schema.names[len(self._index_names) :]
        groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        self._starts = np.cumsum([0, *(group.num_rows for group in groups)])
        self._last = -1, np.empty(0)  # The number of the group that is kept, and its values.
        dtype = np.dtype(schema.types[-1].to_pandas_dtype())
        return (self._metadata.num_rows, len(self._names)), str(dtype)

    def _parquet(self) -> Any:
        """A new handle for each read. Without Arrow's threads, it is safe after a fork."""
        return arrow().parquet.ParquetFile(self._file, metadata=self._metadata, pre_buffer=False)

    def _index(self) -> Index:
        table = self._parquet().read(self._index_names, use_threads=False)
        return Index(*(column.to_numpy() for column in table.columns))

    def _group(self, number: int) -> Array:
        """The values of one group of rows, as (columns, rows)."""
        kept, values = self._last
        if kept != number:
            table = self._parquet().read_row_group(number, self._names, use_threads=False)
            values = np.array([column.to_numpy() for column in table.columns])
            self._last = number, values
        return values

    def _read(self, numbers: Array) -> Array:
        groups = self._starts.searchsorted(numbers, "right") - 1
        parts = []
        for group in np.unique(groups).tolist():
            within_group = numbers[groups == group] - self._starts[group]
            parts.append(self._group(group).T[within_group])
        return np.concatenate(parts)


READERS: dict[str, type[Reader]] = {
    ".npy": _NpyReader,
    ".zarr": _ZarrReader,
    ".parquet": _TableReader,
}
