"""Lists the members of a tar file through `tarfile`, and reads each at the place that it gives."""

import io
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

from .._runtime.errors import ImageError
from .shard_files import Link, Member, Shard

# A tar ends with zeros up to a whole record, which is 10 KB unless it was meant for a tape.
_MOST_PADDING = 4 << 20
# How a compressed file starts, and the command that makes a plain tar of it.
_DECOMPRESSORS = {
    b"\x1f\x8b": "gzip -dk",
    b"BZh": "bzip2 -dk",
    b"\xfd7zXZ": "xz -dk",
    b"\x28\xb5\x2f\xfd": "zstd -d",
}


@dataclass(slots=True)
class TarMember(Member):
    """A file in a tar. Its `start` is the offset of its data."""

    #: For a sparse file, the (place, length) of each stretch that is stored. The rest is zeros.
    stretches: list[tuple[int, int]] | None

    def _unpack(self) -> bytes:
        data = self.shard.read(self.start, self.stored)
        if self.stretches is None:
            return data
        stored = io.BytesIO(data)
        content = bytearray(self.size)
        for place, length in self.stretches:
            content[place : place + length] = stored.read(length)
        return bytes(content)


def list_tar(shard: Shard) -> Iterator[Member | Link]:
    """The files and links, in the order of the archive."""
    with open(shard.path, "rb") as file:
        end = 0
        # `_check_end` says why the list stopped. A sparse header that is cut off is an IndexError.
        with suppress(tarfile.ReadError, IndexError):
            archive = tarfile.TarFile(fileobj=file, encoding="utf-8", stream=True)
            for info in archive:
                end = archive.offset
                if info.islnk() or info.issym():
                    yield Link(info.name, info.linkname, hard=info.islnk())
                elif info.isreg():
                    yield _member(shard, info, end)
        _check_end(file, end)


def _member(shard: Shard, info: Any, end: int) -> TarMember:
    """A sparse file stores less than its size: at most what lies before its `end`."""
    stored = min(info.size, end - info.offset_data)
    return TarMember(shard, info.name, info.offset_data, stored, info.size, info.sparse)


def _check_end(file: BinaryIO, end: int) -> None:
    """Refuse a tar that does not end after its last member. `tarfile` would stop in silence."""
    file.seek(end)
    rest = file.read(_MOST_PADDING + 1)
    if end == 0:
        for mark, command in _DECOMPRESSORS.items():
            if rest.startswith(mark):
                raise ImageError(
                    "a compressed tar can only be read from its start;"
                    f" make it a plain .tar with {command}"
                )
    if len(rest) < tarfile.BLOCKSIZE:
        raise ImageError("cut off, or not a tar file")
    if any(rest[: tarfile.BLOCKSIZE]):
        raise ImageError(f"cut off, damaged or not a tar file (no header at byte {end:,})")
    if rest.count(0) < len(rest):
        raise ImageError(f"damaged, or several tars joined (data follows its end, byte {end:,})")
    if len(rest) > _MOST_PADDING:
        raise ImageError(f"only zeros from byte {end:,} on; did its download finish?")
