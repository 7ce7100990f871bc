"""The container of a saved model: a JSON header and raw arrays, with every byte checksummed."""

import json
import math
import os
import struct
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .._runtime.arrays import Array, aligned
from .._runtime.errors import ModelFileError
from .._runtime.file_locks import locked
from .._runtime.files import PathLike, atomic_write, check_writable, remove_drafts
from . import format1

LATEST_VERSION = 4
_MAGIC = b"\x89FGABOR\n"
# The magic, the version, and the header's length and CRC-32.
_PREFIX = struct.Struct("<8sIQI")
_DTYPES = ("|u1", "<u2", "<u4", "<i2", "<i8", "<f4", "<f8")


def _bytes_of(array: Array) -> Any:
    return array.reshape(-1).view(np.uint8).data


def write(path: PathLike, fields: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Replace `path` in one step, or not at all."""
    arrays = {
        name: np.ascontiguousarray(a, a.dtype.newbyteorder("<")) for name, a in arrays.items()
    }
    table = [
        {
            "name": name,
            "dtype": array.dtype.str,
            "shape": array.shape,
            "crc32": zlib.crc32(_bytes_of(array)),
        }
        for name, array in arrays.items()
    ]
    header = json.dumps({**fields, "arrays": table}, default=lambda number: number.item()).encode()
    with editing(path), atomic_write(path, private=True) as file:
        file.write(_PREFIX.pack(_MAGIC, LATEST_VERSION, len(header), zlib.crc32(header)) + header)
        for array in arrays.values():
            file.write(_bytes_of(array))


@contextmanager
def reading(path: PathLike) -> Iterator[tuple[dict[str, Any], dict[str, Array]]]:
    """A file's fields and arrays in the latest format. If the block fails, it is damaged.

    The field `version` is the format that it was written in, which its calibration depends on.
    """
    with Path(path).open("rb") as file:
        try:
            yield _parse(file, os.fstat(file.fileno()).st_size)
        except ModelFileError as error:
            raise ModelFileError(f"{os.fspath(path)}: {error}") from None
        except (
            ArithmeticError,
            AttributeError,
            LookupError,
            RecursionError,
            TypeError,
            ValueError,
        ) as error:
            raise ModelFileError(f"{os.fspath(path)}: the model is damaged ({error!r})") from error


def version_of(path: PathLike) -> int:
    """The format of a model file that is known to be whole."""
    with Path(path).open("rb") as file:
        return _PREFIX.unpack(file.read(_PREFIX.size))[1]


def _parse(file: BinaryIO, size: int) -> tuple[dict[str, Any], dict[str, Array]]:
    prefix = file.read(_PREFIX.size)
    if not prefix or not _MAGIC.startswith(prefix[: len(_MAGIC)]):
        raise ModelFileError("not a fastgabor model file")
    truncated = ModelFileError("the model file is truncated or damaged")
    if len(prefix) < _PREFIX.size:
        raise truncated
    _, version, length, checksum = _PREFIX.unpack(prefix)
    if not 1 <= version <= LATEST_VERSION:
        raise ModelFileError(
            f"the model has format version {version}, and this release reads up to"
            f" {LATEST_VERSION}: it is from a newer fastgabor, or damaged"
        )
    if length > size - _PREFIX.size:
        raise truncated
    header = file.read(length)
    if zlib.crc32(header) != checksum:
        raise ModelFileError("the model is damaged (wrong checksum in the header)")
    fields = json.loads(header)
    table = fields.pop("arrays")
    if any(entry["dtype"] not in _DTYPES or min(entry["shape"]) < 0 for entry in table):
        raise ModelFileError("the model is damaged (an array of unknown kind)")
    sizes = [math.prod(entry["shape"]) * np.dtype(entry["dtype"]).itemsize for entry in table]
    if file.tell() + sum(sizes) != size:
        raise truncated
    arrays = {}
    for entry in table:
        array = aligned(tuple(entry["shape"]), entry["dtype"], np.empty)
        arrays[entry["name"]] = array
        file.readinto(_bytes_of(array))  # type: ignore[attr-defined]
        if zlib.crc32(_bytes_of(array)) != entry["crc32"]:
            raise ModelFileError(f"the model is damaged (wrong checksum in {entry['name']!r})")
    if version == 1:
        format1.upgrade(fields, arrays)
    fields["version"] = version
    return fields, arrays


class _Editing(threading.local):
    def __init__(self) -> None:
        self.paths: set[str] = set()


_editing = _Editing()


@contextmanager
def editing(path: PathLike) -> Iterator[None]:
    """Keep other writers of a model file waiting, as from loading it until it is saved again.

    Drafts that a killed writer left behind are deleted, since they hold templates too.
    """
    real = os.path.realpath(path)
    if real in _editing.paths:
        yield
        return
    check_writable(path)
    with locked(Path(real)):
        _editing.paths.add(real)
        try:
            remove_drafts(path)
            yield
        finally:
            _editing.paths.discard(real)
