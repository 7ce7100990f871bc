"""Opens whatever holds an encoded image: a path, bytes or a binary file."""

import bz2
import errno
import io
import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from .._runtime.errors import ImageError
from .._runtime.forks import unforked

#: The largest page that is decoded.
MAX_FILE_PIXELS = 170_000_000
#: The most that is held in memory from a .bz2 file, or from a stream that cannot seek.
MAX_HELD_BYTES = 4 * MAX_FILE_PIXELS
_SMALL_FILE = 2**20

# Objects share these locks by their addresses. A prime number of them spreads those evenly.
_locks = [threading.RLock() for _ in range(61)]


@contextmanager
def position_lock(shared: object) -> Iterator[None]:
    """The lock for reading a user's file or picture, whose read position all threads share.

    A fork waits for it, or the child would find the picture half loaded, or the file locked.
    """
    with unforked(), _locks[id(shared) % len(_locks)]:
        yield


class _OwnPosition(io.RawIOBase):
    """Reads an open file without moving its position, which a forked child shares."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_CUR:
            offset += self._position
        elif whence == os.SEEK_END:
            offset += os.fstat(self._descriptor).st_size
        if offset < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        count = os.preadv(self._descriptor, [buffer], self._position)
        self._position += count
        return count

    def readall(self) -> bytes:
        """The inherited method would read in small pieces."""
        left = os.fstat(self._descriptor).st_size - self._position
        content = os.pread(self._descriptor, max(0, left), self._position)
        self._position += len(content)
        return content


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
    elif _is_plain_file(source):
        yield _unpacked(io.BufferedReader(_OwnPosition(source.fileno())))
    else:
        with position_lock(source):
            position = source.tell()
            try:
                source.seek(0)
                yield _unpacked(source)
            finally:
                source.seek(position)


def _is_plain_file(file: Any) -> bool:
    """Whether `file` gives just the bytes of its descriptor, which `_OwnPosition` can read."""
    if type(file) is io.BufferedReader:
        file = file.raw
    # Windows has no `preadv`, and no fork either.
    return type(file) is io.FileIO and hasattr(os, "preadv")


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
