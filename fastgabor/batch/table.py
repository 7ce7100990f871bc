"""The Parquet table: one file that holds the rows, their index and the job's record."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError, needs_extra
from .._runtime.files import atomic_write, remove_drafts
from ..images.collection import Item, name_of
from .stores import NpyStore

# Parquet describes every column of every group of rows, and readers load all of that.
MAX_COLUMNS = 20_000
_GROUP_BYTES = 32 << 20
_RECORD_KEY = b"fastgabor"


def _arrow() -> Any:
    with needs_extra("parquet", "Writing a Parquet table"):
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
        _arrow()

    def publish(
        self,
        target: Path,
        record: dict[str, Any],
        items: Sequence[Item],
        labels: Sequence[str],
        kept: Array,
    ) -> None:
        """Write the table in place of `target`. `kept` are the items that were not skipped."""
        arrow, step = _arrow(), max(1, _GROUP_BYTES // self.row.nbytes)

        def group(start: int) -> Any:
            rows = self._read(start, min(step, record["rows"] - start))
            numbers, index = kept[start : start + len(rows)], {}
            if rows.dtype.names:
                numbers, index["region"] = rows["number"][:, 0], rows["region"][:, 0]
                rows = rows["features"][:, 0]
            present, places = np.unique(numbers, return_inverse=True)
            texts = {
                "path": [_text(name_of(items[at], at)) for at in present.tolist()],
                "label": [_text(labels[at]) for at in present.tolist()],
            }
            index = {name: arrow.array(texts[name]).take(places) for name in texts} | index
            return arrow.table(index | dict(zip(self.names, _columns(rows), strict=True)))

        remove_drafts(target)
        table = group(0)
        index = table.column_names[: -len(self.names)]
        options = {"use_dictionary": index, "write_statistics": index}
        with (
            atomic_write(target) as file,
            arrow.parquet.ParquetWriter(file, table.schema, **options) as writer,
        ):
            for start in range(0, record["rows"], step):
                writer.write_table(group(start) if start else table)
                table = None  # Only one group is held at a time.
            writer.add_key_value_metadata({_RECORD_KEY: json.dumps(record)})

    def _read(self, start: int, count: int) -> Array:
        flat = np.fromfile(
            self.path, self.row.dtype, count * len(self.row), offset=self._place(start)
        )
        return flat.reshape(count, len(self.row))


def _columns(rows: Array) -> Array:
    """The transpose, copied in blocks that stay in cache."""
    columns = np.empty(rows.shape[::-1], rows.dtype)
    for at in range(0, len(rows), 256):
        columns[:, at : at + 256] = rows[at : at + 256].T
    return columns


def _text(name: str) -> str:
    """Parquet's text is UTF-8, which a file's name need not be."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def table_record(path: Path) -> bytes:
    """The JSON that a finished table holds about its job, or nothing if the file is no such one."""
    arrow = _arrow()
    try:
        with path.open("rb") as file:
            return (arrow.parquet.read_metadata(file).metadata or {}).get(_RECORD_KEY, b"")
    except (arrow.ArrowException, OSError):
        return b""
