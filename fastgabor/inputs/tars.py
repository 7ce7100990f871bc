"""Lists the members of a tar file, and reads one by its place."""

import io
import re
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from .._runtime.errors import ImageError
from .shard_files import Link, Member, Shard

_BLOCK = tarfile.BLOCKSIZE
# A tar ends with zeros up to a whole record, which is 10 KB unless it was meant for a tape.
_MOST_PADDING = 4 << 20
_DECOMPRESSORS = {
    b"\x1f\x8b": "gzip -dk",
    b"BZh": "bzip2 -dk",
    b"\xfd7zXZ": "xz -dk",
    b"\x28\xb5\x2f\xfd": "zstd -d",
}
# An extended header that changes neither the name nor the size. Python writes one for each file.
_ONLY_TIMES = re.compile(rb"(\d+ [acm]time=[-\d.]+\n)+\0*")


@dataclass(slots=True)
class TarMember(Member):
    """A file in a tar. Its `start` is the offset of its data."""

    #: For a sparse file, the (place, length) of each stretch that is stored. The rest is zeros.
    stretches: list[tuple[int, int]] | None = None

    def _unpack(self) -> bytes:
        data = self.shard.read(self.start, min(self.stored, self.size))
        if self.stretches is None:
            return data
        stored, content = io.BytesIO(data), bytearray(self.size)
        for place, length in self.stretches:
            content[place : place + length] = stored.read(length)
        return bytes(content)


def list_tar(shard: Shard) -> Iterator[Member | Link]:
    """The files and links, in the order of the archive."""
    with open(shard.path, "rb") as file:
        offset = 0
        while found := _read_plain(shard, file, offset) or _read_any(shard, file, offset):
            member, following = found
            if following <= offset:
                raise ImageError("a damaged tar file (a member has a negative size)")
            offset = following
            if member:
                yield member
        _check_end(file, offset)


def _read_plain(shard: Shard, file: BinaryIO, offset: int) -> tuple[Member, int] | None:
    """An ordinary file with a short name, and the next member's offset; None for anything else.

    `tarfile` converts every field of every header, which for an image and the text files beside
    it takes about as long as decoding the image.
    """
    file.seek(offset)
    header = file.read(_BLOCK)
    if 0 < _plain_size(header, tarfile.XHDTYPE) <= _BLOCK:
        if not _ONLY_TIMES.fullmatch(file.read(_BLOCK)):
            return None
        header, offset = file.read(_BLOCK), offset + 2 * _BLOCK
    size = _plain_size(header, tarfile.REGTYPE)
    if size < 0 or header[345]:  # Byte 345 starts the prefix field, which long names use.
        return None
    name = header[:100].partition(b"\0")[0].decode(errors="surrogateescape")
    start = offset + _BLOCK
    return TarMember(shard, name, start, size, size), start + size + -size % _BLOCK


def _plain_size(header: bytes, kind: bytes) -> int:
    """The size in a sound header of this kind, or else -1."""
    if len(header) < _BLOCK or header[156:157] != kind:
        return -1
    size, checksum = header[124:136], header[148:156]
    try:  # The checksum adds up the header's bytes, with spaces in place of its own.
        sound = int(checksum.strip(b"\0 "), 8) == sum(header) - sum(checksum) + 8 * ord(" ")
        return int(size.strip(b"\0 "), 8) if sound else -1
    except ValueError:
        return -1


def _read_any(shard: Shard, file: BinaryIO, offset: int) -> tuple[Member | Link | None, int] | None:
    """Like `_read_plain`, for a member of any kind; None where there is no valid header."""
    file.seek(offset)
    try:
        archive = tarfile.TarFile(fileobj=file, encoding="utf-8")
        info = archive.next()
    except tarfile.ReadError, IndexError:  # The second is from a sparse header that is cut off.
        return None
    if info is None:
        return None
    member: Member | Link | None = None
    if info.islnk() or info.issym():
        member = Link(info.name, info.linkname, hard=info.islnk())
    elif info.isreg():
        stored = min(info.size, archive.offset - info.offset_data)
        member = TarMember(shard, info.name, info.offset_data, stored, info.size, info.sparse)  # type: ignore[arg-type]
    return member, archive.offset


def _check_end(file: BinaryIO, offset: int) -> None:
    """Refuse a tar that does not end after its last member. `tarfile` would stop in silence."""
    file.seek(offset)
    rest = file.read(_MOST_PADDING + 1)
    if not offset:
        for mark, command in _DECOMPRESSORS.items():
            if rest.startswith(mark):
                raise ImageError(
                    "a compressed tar can only be read from its start;"
                    f" make it a plain .tar with {command}"
                )
    if len(rest) < _BLOCK:
        raise ImageError("cut off, or not a tar file")
    if any(rest[:_BLOCK]):
        raise ImageError(f"cut off, damaged or not a tar file (no header at byte {offset:,})")
    if rest.count(0) < len(rest):
        raise ImageError(f"damaged, or several tars joined (data follows its end, byte {offset:,})")
    if len(rest) > _MOST_PADDING:
        raise ImageError(f"only zeros from byte {offset:,} on; did its download finish?")
