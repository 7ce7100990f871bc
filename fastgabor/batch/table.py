"""The Parquet table: one file that holds the rows, their index and the job's record."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError, needs_extra
from .._runtime.files import atomic_write, remove_drafts, valid_text
from ..images.collection import Item, name_of
from .record import read_same_job
from .stores import NpyStore

# Parquet keeps about a kilobyte for each column of each group of rows until the file is closed,
# so a group needs many rows, however wide they are. One group must fit in memory.
MAX_COLUMNS = 20_000
_GROUP_BYTES = 16 << 20
_LEAST_GROUP_ROWS = 4096
# So many rows are turned into columns at a time, which keeps them in cache.
_TRANSPOSED_ROWS = 256
_RECORD_KEY = b"fastgabor"
#: The columns that come before the features. Only a table of regions has the last.
INDEX_COLUMNS = "path", "label", "region"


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

    def __init__(
        self, target: Path, row: Array, batch: int, length: int, names: Callable[[], list[str]]
    ) -> None:
        """`names` gives those of the `length` features, and is called only if they fit a table."""
        super().__init__(target, row, batch)
        if length > MAX_COLUMNS:
            raise InputError(
                f"{target}: {length:,} features are too many for a table, which takes"
                f" {MAX_COLUMNS:,}; write .npy or .zarr, or ask for fewer"
            )
        self.names = names()
        # Say so now, and not once all the rows have been made.
        if len(self.names) != length or len(set(self.names) - set(INDEX_COLUMNS)) != length:
            raise InputError(
                f"{target}: the extractor must give each of its {length:,} features a name of its"
                f" own, other than {', '.join(INDEX_COLUMNS)}"
            )
        arrow()

    def finished_record(self, target: Path, record: dict[str, Any]) -> dict[str, Any]:
        return read_same_job(target, record, table_record)

    def publish(
        self,
        target: Path,
        record: dict[str, Any],
        items: Sequence[Item],
        labels: Sequence[str],
        kept: Array,
    ) -> None:
        pyarrow = arrow()

        def group(start: int, stop: int) -> Any:
            """Some of the rows, as an Arrow table."""
            features, fields = self._read(start, stop)
            # A region's row says which item it came from. Otherwise each kept item has one row.
            numbers = fields.pop("number", kept[start:stop])
            present, places = np.unique(numbers, return_inverse=True)
            path_texts = [valid_text(name_of(items[at], at)) for at in present.tolist()]
            label_texts = [valid_text(labels[at]) for at in present.tolist()]
            index = {
                "path": pyarrow.array(path_texts).take(places),
                "label": pyarrow.array(label_texts).take(places),
            }
            return pyarrow.table(index | fields | dict(zip(self.names, features, strict=True)))

        remove_drafts(target)
        schema = group(0, 1).schema
        # Dictionaries and statistics help to search the index columns, and only slow the features.
        indexed = schema.names[: -len(self.names)]
        options = {"use_dictionary": indexed, "write_statistics": indexed}
        group_rows = max(_LEAST_GROUP_ROWS, _GROUP_BYTES // self.row.nbytes)
        with (
            atomic_write(target) as file,
            pyarrow.parquet.ParquetWriter(file, schema, **options) as writer,
        ):
            for start in range(0, record["rows"], group_rows):
                writer.write_table(group(start, min(start + group_rows, record["rows"])))
            writer.add_key_value_metadata({_RECORD_KEY: json.dumps(record)})

    def _read(self, start: int, stop: int) -> tuple[Array, dict[str, Array]]:
        """Some rows' features as (columns, rows), and the other fields of their records."""
        # A row of plain features is read as a record that has no other field.
        record = self.row.dtype
        if record.names is None:
            record = np.dtype([("features", record, self.row.shape)])
        count = stop - start
        features = np.empty((len(self.names), count), record["features"].base)
        fields = {
            name: np.empty(count, record[name]) for name in record.names or () if name != "features"
        }
        with self.path.open("rb") as file:
            file.seek(self._place(start))
            for at in range(0, count, _TRANSPOSED_ROWS):
                length = min(_TRANSPOSED_ROWS, count - at)
                rows = np.frombuffer(file.read(length * record.itemsize), record)
                features[:, at : at + length] = rows["features"].T
                for name, values in fields.items():
                    values[at : at + length] = rows[name]
        return features, fields


def table_record(path: Path) -> bytes:
    """The JSON that a finished table holds about its job. It is empty for any other file."""
    pyarrow = arrow()
    try:
        with path.open("rb") as file:
            return (pyarrow.parquet.read_metadata(file).metadata or {}).get(_RECORD_KEY, b"")
    except pyarrow.ArrowException, OSError:
        return b""
