"""The two kinds of array store, while they are being filled."""

import io
import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError, needs_extra


class Store:
    """An unfinished output beside its target. It holds no open file, so it pickles for workers."""

    #: Whether rows must arrive in whole chunks at known places, so that none can be left out.
    chunked: bool
    #: How many times over the rows are on the disk, at most.
    copies = 1

    def __init__(self, target: Path, row: Array, batch: int) -> None:
        self.path = target.absolute().with_name(f"{target.name}.partial")
        #: What is renamed to the target in the end.
        self.result = self.path
        self.row, self.batch = row, batch

    def create(self, count: int) -> None:
        """Start afresh, for at most `count` rows."""
        raise NotImplementedError

    def write(self, start: int, rows: Array) -> None:
        raise NotImplementedError

    def is_whole(self, place: Path, count: int) -> bool:
        """Whether the first `count` rows are there, in `result` or in a finished store."""
        raise NotImplementedError

    def sync(self) -> None:
        """Have what was written reach the disk."""

    def finish(self, count: int, record: dict[str, Any]) -> None:
        """Make it a whole store of `count` rows."""
        raise NotImplementedError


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
        return len(self._header(0)) + row * self.row.nbytes

    def create(self, count: int) -> None:
        self.path.write_bytes(bytes(self._place(0)))

    def write(self, start: int, rows: Array) -> None:
        with self.path.open("r+b") as file:
            file.seek(self._place(start))
            file.write(np.ascontiguousarray(rows, self.row.dtype).data)

    def is_whole(self, place: Path, count: int) -> bool:
        return place.is_file() and place.stat().st_size >= self._place(count)

    def sync(self) -> None:
        with self.path.open("r+b") as file:
            os.fsync(file.fileno())

    def finish(self, count: int, record: dict[str, Any]) -> None:
        with self.path.open("r+b") as file:
            file.truncate(self._place(count))
            file.write(self._header(count))
        self.sync()


class ZarrStore(Store):
    """One uncompressed chunk for each batch, which whoever computed it writes.

    The array lies in a subfolder until it is whole, so Zarr cannot open the partial store.
    """

    chunked = True

    def __init__(self, target: Path, row: Array, batch: int) -> None:
        super().__init__(target, row, batch)
        self.result = self.path / "unfinished"
        self._zarr()

    @staticmethod
    def _zarr() -> Any:
        with needs_extra("dask", "Writing a Zarr store"):
            import zarr
        return zarr

    def create(self, count: int) -> None:
        remove(self.path)
        shape, chunks = (count, len(self.row)), (self.batch, len(self.row))
        self._zarr().create_array(
            self.result, shape=shape, chunks=chunks, dtype=self.row.dtype, compressors=None
        )

    def _open(self) -> Any:
        return (
            self._zarr()
            .open_array(self.result, mode="r+")
            .with_config({"write_empty_chunks": True})
        )

    def write(self, start: int, rows: Array) -> None:
        self._open()[start : start + len(rows)] = rows

    def is_whole(self, place: Path, count: int) -> bool:
        chunks = (place / "c" / str(chunk) / "0" for chunk in range(-(-count // self.batch)))
        size = self.batch * self.row.nbytes
        return place.is_dir() and all(c.is_file() and c.stat().st_size == size for c in chunks)

    def finish(self, count: int, record: dict[str, Any]) -> None:
        if not self.is_whole(self.result, count):
            raise InputError(
                f"{self.path}: chunks are missing; do all workers share this file system?"
            )
        for stray in self.result.glob("c/*/*.partial"):  # From workers that died while writing.
            stray.unlink(missing_ok=True)
        array = self._open()
        array.resize((count, len(self.row)))
        array.update_attributes(record)


STORES: dict[str, type[Store]] = {".npy": NpyStore, ".zarr": ZarrStore}


def remove(path: Path) -> None:
    """Delete a store, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
