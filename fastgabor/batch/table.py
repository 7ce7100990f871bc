"""The Parquet table: one file that holds the rows, their index and the job's record."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError, needs_extra
from .._runtime.files import atomic_write, remove_drafts, valid_text
from ..images.collection import Item, name_of
from .stores import NpyStore

# Parquet keeps about a kilobyte for each column of each group of rows until the file is closed,
# so a group needs many rows, however wide they are. One group must fit in memory.
MAX_COLUMNS = 20_000
_GROUP_BYTES, _LEAST_GROUP_ROWS = 16 << 20, 4096
# So many rows are turned into columns at a time, which keeps them in cache.
_BLOCK_ROWS = 256
_RECORD_KEY = b"fastgabor"


def arrow() -> Any:
    """pyarrow, with its module for Parquet."""
    with needs_extra("parquet", "A Parquet table"):
        import pyarrow.parquet
    return pyarrow


class TableStore(NpyStore):
    """Parquet cannot be appended to after a kill, so the rows wait in a plain file until the end.

    They are rows of features, one for each image, or the records of a `RegionExtraction`.
    """

    copies = 2

    def __init__(self, target: Path, row: Array, batch: int, names: list[str]) -> None:
        super().__init__(target, row, batch)
        if len(names) > MAX_COLUMNS:
            raise InputError(
                f"{target}: {len(names):,} features are too many for a table, which takes"
                f" {MAX_COLUMNS:,}; write .npy or .zarr, or ask for fewer"
            )
        self.names = names
        arrow()

    def publish(
        self,
        target: Path,
        record: dict[str, Any],
        items: Sequence[Item],
        labels: Sequence[str],
        kept: Array,
    ) -> None:
        """Write the table in place of `target`. `kept` are the items that were not skipped."""
        pyarrow, step = arrow(), max(_LEAST_GROUP_ROWS, _GROUP_BYTES // self.row.nbytes)

        def group(start: int, stop: int) -> Any:
            columns, index = self._read(start, stop)
            # A region's row says which item it came from. Otherwise each kept item has one row.
            numbers = index.pop("number", kept[start:stop])
            present, places = np.unique(numbers, return_inverse=True)
            texts = {
                "path": [valid_text(name_of(items[at], at)) for at in present.tolist()],
                "label": [valid_text(labels[at]) for at in present.tolist()],
            }
            index = {name: pyarrow.array(texts[name]).take(places) for name in texts} | index
            return pyarrow.table(index | dict(zip(self.names, columns, strict=True)))

        remove_drafts(target)
        schema = group(0, 1).schema
        # Dictionaries and statistics help to search the index columns, and only slow the features.
        indexed = schema.names[: -len(self.names)]
        options = {"use_dictionary": indexed, "write_statistics": indexed}
        with (
            atomic_write(target) as file,
            pyarrow.parquet.ParquetWriter(file, schema, **options) as writer,
        ):
            for start in range(0, record["rows"], step):
                writer.write_table(group(start, min(start + step, record["rows"])))
            writer.add_key_value_metadata({_RECORD_KEY: json.dumps(record)})

    def _read(self, start: int, stop: int) -> tuple[Array, dict[str, Array]]:
        """Some rows' features as (columns, rows), and the other fields of their records."""
        kind, count = self.row.dtype, stop - start
        index = {
            name: np.empty(count, kind[name]) for name in kind.names or () if name != "features"
        }
        columns = np.empty((len(self.names), count), kind["features"].base if index else kind)
        with self.path.open("rb") as file:
            file.seek(self._place(start))
            for at in range(0, count, _BLOCK_ROWS):
                length = min(_BLOCK_ROWS, count - at)
                block = np.frombuffer(file.read(length * self.row.nbytes), kind)
                features = block["features"] if index else block
                columns[:, at : at + length] = features.reshape(length, len(columns)).T
                for name, values in index.items():
                    values[at : at + length] = block[name]
        return columns, index


def table_record(path: Path) -> bytes:
    """The JSON that a finished table holds about its job. It is empty for any other file."""
    pyarrow = arrow()
    try:
        with path.open("rb") as file:
            return (pyarrow.parquet.read_metadata(file).metadata or {}).get(_RECORD_KEY, b"")
    except pyarrow.ArrowException, OSError:
        return b""
