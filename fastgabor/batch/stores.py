"""The two kinds of array store, while they are being filled."""

import io
import math
import os
import secrets
import shutil
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError, needs_extra
from .._runtime.files import rename, rename_all
from ..images.collection import Item, name_of
from .index import write_index
from .record import read_same_job, write_json

#: The file that makes a folder a Zarr array or group.
ZARR_METADATA = "zarr.json"
_NOT_SHARED = "parts of it are missing; do all workers share this file system?"


class Store:
    """An unfinished output beside its target. It holds no open file, so it pickles for workers."""

    #: Whether rows must arrive in whole chunks at known places, so that none can be left out.
    chunked: bool
    #: How many copies of the rows may be on the disk at once.
    copies = 1

    def __init__(self, target: Path, row: Array, batch: int) -> None:
        self.path = target.absolute().with_name(f"{target.name}.partial")
        #: What is renamed to the target in the end.
        self.result = self.path
        #: The folder through which the new output and the old one change places.
        self.swap = self.path.with_suffix(".swap")
        #: A blank row of the right length and dtype.
        self.row = row
        #: How many images make a batch.
        self.batch = batch

    def create(self, count: int) -> None:
        """Start afresh, for at most `count` rows."""
        raise NotImplementedError

    def take_over(self) -> None:
        """Prepare to go on with what an earlier run wrote."""

    def write(self, start: int, rows: Array) -> None:
        """Put `rows` in place, from row `start` on."""
        raise NotImplementedError

    def has_rows(self, count: int) -> bool:
        """Whether the first `count` rows have been written."""
        raise NotImplementedError

    def is_finished(self, target: Path, record: dict[str, Any]) -> bool:
        """Whether `target` is whole, and the store that a finished job's `record` describes."""
        raise NotImplementedError

    def sync(self, count: int) -> None:
        """Have the first `count` rows reach the disk, so that they survive a power cut."""
        raise NotImplementedError

    def finish(self, count: int, record: dict[str, Any]) -> None:
        """Make it a whole store of `count` rows."""
        raise NotImplementedError

    def publish(
        self,
        target: Path,
        record: dict[str, Any],
        items: Sequence[Item],
        labels: Sequence[str],
        kept: Array,
    ) -> None:
        """Put the whole output in place of `target`. `kept` are the items that were not skipped.

        The old output is left in `swap`. After an error, it is back where it was.
        """
        self.finish(record["rows"], record)
        new = self.swap / "new" / target.name
        old = self.swap / "old" / target.name
        try:
            new.parent.mkdir(parents=True, exist_ok=True)
            old.parent.mkdir(exist_ok=True)
            entries = ((name_of(items[at], at), labels[at]) for at in map(int, kept))
            write_index(new.with_suffix(".csv"), entries)
            write_json(new.with_suffix(".json"), record)
            rename_all(self._moves(target, new, old))
        except BaseException:
            remove(new.parent)
            with suppress(OSError):  # They stay if they hold any of the old output.
                old.parent.rmdir()
                self.swap.rmdir()
            raise

    def _moves(self, target: Path, new: Path, old: Path) -> Iterator[tuple[Path, Path]]:
        """The renames that take the output at `target` to `old`, and bring the new one in."""
        # The old array goes first and the new one comes last, so that neither ever stands beside
        # the other's index. Links are replaced and not followed, for the same reason: the files
        # that they lead to belong to the old store.
        for path in target, *companions(target):
            if os.path.lexists(path):
                aside = old.with_name(path.name)
                remove(aside)  # A run that was killed may have left an even older one.
                yield path, aside
        yield from zip(companions(new), companions(target), strict=True)
        yield self.result, target

    def finished_record(self, target: Path, record: dict[str, Any]) -> dict[str, Any]:
        """The record of the output at `target`, which must be whole and of the job in `record`."""
        finished = read_same_job(target.with_suffix(".json"), record)
        is_indexed = "rows" in finished and target.with_suffix(".csv").exists()
        if is_indexed and self.is_finished(target, finished):
            return finished
        raise InputError(
            f"{target}: it or its index is incomplete;"
            " pass `force=True` without `resume=True` to start again"
        )


class NpyStore(Store):
    """The header is written last, so NumPy cannot open the file until it is whole."""

    chunked = False

    def _header(self, count: int) -> bytes:
        header = io.BytesIO()
        fields = {
            "descr": self.row.dtype.str,
            "fortran_order": False,
            "shape": (count, len(self.row)),
        }
        np.lib.format.write_array_header_1_0(header, fields)  # It pads to one length for any count.
        return header.getvalue()

    def _place(self, row: int) -> int:
        """Where a row starts in the file."""
        return len(self._header(0)) + row * self.row.nbytes

    def create(self, count: int) -> None:
        self.path.write_bytes(bytes(self._place(0)))

    def write(self, start: int, rows: Array) -> None:
        with self.path.open("r+b") as file:
            file.seek(self._place(start))
            file.write(np.ascontiguousarray(rows, self.row.dtype).data)

    def has_rows(self, count: int) -> bool:
        return self.path.is_file() and self.path.stat().st_size >= self._place(count)

    def is_finished(self, target: Path, record: dict[str, Any]) -> bool:
        header = self._header(record["rows"])
        with target.open("rb") as file:
            same = file.read(len(header)) == header
        return same and target.stat().st_size == self._place(record["rows"])

    def sync(self, count: int) -> None:
        with self.path.open("r+b") as file:
            os.fsync(file.fileno())

    def finish(self, count: int, record: dict[str, Any]) -> None:
        with self.path.open("r+b") as file:
            file.truncate(self._place(count))
            file.write(self._header(count))
        self.sync(count)


class ZarrStore(Store):
    """One uncompressed chunk for each batch, which whoever computed it writes.

    The array lies in a subfolder until it is whole, so Zarr cannot open the partial store. Each
    run gives that folder a new name. A cluster's workers go on with their tasks for a while after
    a run is killed, and they know only the old name.
    """

    chunked = True

    def __init__(self, target: Path, row: Array, batch: int) -> None:
        super().__init__(target, row, batch)
        self.result = self.path / secrets.token_hex(8)
        self._synced_chunks = 0
        self._zarr()

    @staticmethod
    def _zarr() -> Any:
        with needs_extra("dask", "Writing a Zarr store"):
            import zarr
        return zarr

    def create(self, count: int) -> None:
        remove(self.path)
        shape = count, len(self.row)
        chunks = self.batch, len(self.row)
        self._zarr().create_array(
            self.result, shape=shape, chunks=chunks, dtype=self.row.dtype, compressors=None
        )

    def take_over(self) -> None:
        # An old worker may have made its folder again, but that one holds no array.
        for metadata in list(self.path.glob(f"*/{ZARR_METADATA}")):
            rename(metadata.parent, self.result)

    def _open(self) -> Any:
        if not self.result.is_dir():  # Zarr would create it.
            raise InputError(f"{self.path}: {_NOT_SHARED}")
        # Zarr would leave out a chunk of zeros, which could not be told from a lost one.
        array = self._zarr().open_array(self.result, mode="r+")
        return array.with_config({"write_empty_chunks": True})

    def write(self, start: int, rows: Array) -> None:
        self._open()[start : start + len(rows)] = rows

    def _chunk_files(self, place: Path, count: int, first: int = 0) -> Iterator[Path]:
        """The files of the first `count` rows, from chunk `first` on.

        Zarr's API reads a missing chunk as zeros, finds a cut one only by reading it, and never
        flushes to the disk. So we must look at the files. Their names are in Zarr's specification.
        """
        return (place / "c" / str(at) / "0" for at in range(first, math.ceil(count / self.batch)))

    def _has_chunks(self, place: Path, count: int) -> bool:
        size = self.batch * self.row.nbytes
        files = self._chunk_files(place, count)
        return place.is_dir() and all(f.is_file() and f.stat().st_size == size for f in files)

    def has_rows(self, count: int) -> bool:
        return self._has_chunks(self.result, count)

    def is_finished(self, target: Path, record: dict[str, Any]) -> bool:
        try:
            attributes = self._zarr().open_array(target, mode="r").attrs.asdict()
        except OSError, ValueError:
            return False
        return record.items() <= attributes.items() and self._has_chunks(target, record["rows"])

    def sync(self, count: int) -> None:
        for path in self._chunk_files(self.result, count, self._synced_chunks):
            # Another machine's file may not show here yet. `finish` checks that all have come.
            with suppress(FileNotFoundError), path.open("r+b") as file:
                os.fsync(file.fileno())
            self._synced_chunks += 1

    def finish(self, count: int, record: dict[str, Any]) -> None:
        if not self.has_rows(count):
            raise InputError(f"{self.path}: {_NOT_SHARED}")
        # A writer that dies leaves Zarr's temporary file, which Zarr has no call to delete.
        for stray in self.result.rglob("*.partial"):
            stray.unlink(missing_ok=True)
        array = self._open()
        array.resize((count, len(self.row)))
        array.update_attributes(record)


ARRAY_STORES: dict[str, type[Store]] = {".npy": NpyStore, ".zarr": ZarrStore}


def companions(target: Path) -> list[Path]:
    """The index and the record that stand beside an array. A table holds its own."""
    if target.suffix not in ARRAY_STORES:
        return []
    return [target.with_suffix(".csv"), target.with_suffix(".json")]


def remove(path: Path) -> None:
    """Delete a file or a folder, if it exists. A link is not followed."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, onexc=_remove_read_only)
    else:
        path.unlink(missing_ok=True)


def _remove_read_only(delete: Callable[..., object], path: str, error: BaseException) -> None:
    """Windows deletes a read-only file only once it has been made writable."""
    if sys.platform != "win32":
        raise error
    os.chmod(path, stat.S_IWRITE)
    delete(path)
