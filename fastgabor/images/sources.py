"""Opens whatever holds an encoded image: a path, bytes or a binary file."""

import bz2
import io
import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from .._runtime.errors import ImageError

#: The largest page that is decoded.
MAX_FILE_PIXELS = 170_000_000
#: The most that is held in memory from a .bz2 file, or from a stream that cannot seek.
MAX_HELD_BYTES = 4 * MAX_FILE_PIXELS
_SMALL_FILE = 2**20

# Objects share these locks by their addresses. A prime number of them spreads those evenly.
_LOCKS = 61
_locks: list[Any] = []


def _new_locks() -> None:
    _locks[:] = [threading.RLock() for _ in range(_LOCKS)]


_new_locks()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_locks)


def position_lock(shared: object) -> Any:
    """The lock for reading a user's file or picture, whose read position all threads share."""
    return _locks[id(shared) % len(_locks)]


def is_encoded(item: Any) -> bool:
    """Whether `item` is a path, bytes or an open file."""
    if isinstance(item, memoryview):  # A view with several axes holds pixels, not a file.
        return item.ndim == 1
    return isinstance(item, str | os.PathLike | bytes | bytearray) or hasattr(item, "read")


def check_file_size(height: int, width: int, samples: int = 1) -> None:
    """Refuse, before it is decoded, a page that is too large."""
    if height * width > MAX_FILE_PIXELS or height * width * samples > 8 * MAX_FILE_PIXELS:
        raise ImageError(
            f"more than the limit of {MAX_FILE_PIXELS:,} pixels, or 8 times as many values,"
            " in a file; pass it as a memory map or a Zarr array"
        )


@contextmanager
def opened(source: Any) -> Iterator[BinaryIO]:
    """A file that can seek, at its start. A user's own file is left open, where it was."""
    if isinstance(source, str | os.PathLike):
        status = os.stat(source)
        if not stat.S_ISREG(status.st_mode):
            raise ImageError("not a regular file")
        if status.st_size < _SMALL_FILE:
            # Every system call lets go of the GIL, so a small file is read in one.
            with open(source, "rb", buffering=0) as small:
                content = small.read()
            yield _unpacked(io.BytesIO(content))
        else:
            with open(source, "rb") as file:
                yield _unpacked(file)
    elif not hasattr(source, "read"):
        yield _unpacked(io.BytesIO(source))
    elif isinstance(source, io.TextIOBase):
        raise ImageError("the file is open as text; open it with 'rb'")
    elif getattr(source, "closed", False):
        raise ImageError("the file is closed")
    elif not _can_seek(source):
        yield _unpacked(_held(source))
    else:
        with position_lock(source):
            position = source.tell()
            try:
                source.seek(0)
                yield _unpacked(source)
            finally:
                source.seek(position)


def _can_seek(file: Any) -> bool:
    if hasattr(file, "seekable"):
        return bool(file.seekable())
    return hasattr(file, "seek")


def _held(stream: Any) -> BinaryIO:
    """The rest of a stream, in memory."""
    held = io.BytesIO()
    while piece := stream.read(_SMALL_FILE):
        held.write(piece)
        if held.tell() > MAX_HELD_BYTES:
            raise ImageError(f"more than the limit of {MAX_HELD_BYTES:,} bytes in a stream")
    held.seek(0)
    return held


def _unpacked(file: BinaryIO) -> BinaryIO:
    """Decompress a bzip2 file, as the grey FERET images are. Other files pass through."""
    packed = file.read(3) == b"BZh"
    file.seek(0)
    return _held(bz2.BZ2File(file)) if packed else file
