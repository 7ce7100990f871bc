"""Lists the members of a zip file, and reads one without the list.

`zipfile` reads the list. To read a member it would need the whole list again in every worker,
and it sets no bound on what bzip2 and LZMA unpack to, so members are read here.
"""

import bz2
import lzma
import os
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from .._runtime.errors import ImageError
from .shard_files import MAX_MEMBER_BYTES, Link, Member, Shard, Unreadable

# What starts a member, and what starts its line in the list.
_MEMBER_MARK, _LIST_MARK = b"PK\x03\x04", b"PK\x01\x02"
# A member's header ends with the lengths of the name and the extra fields that follow it.
_HEADER = struct.Struct("<4s22xHH")
# A header with its name and extra fields is seldom longer, so one read usually gets the data too.
_USUAL_HEADER = 512
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_LONGEST_LINK = 4096


def _unpack_lzma(data: bytes, size: int) -> bytes:
    """Unpack as an .lzma file: drop zip's first 4 bytes, and add 8 for an unknown length."""
    decoder = lzma.LZMADecompressor(lzma.FORMAT_ALONE, memlimit=2 * MAX_MEMBER_BYTES)
    return decoder.decompress(data[4:9] + b"\xff" * 8 + data[9:], size)


# Each decoder stops at the size in the list, whatever the data holds. To zlib, 0 is no limit.
_METHODS: dict[int, Callable[[bytes, int], bytes]] = {
    zipfile.ZIP_STORED: lambda data, size: data,
    zipfile.ZIP_DEFLATED: lambda data, size: zlib.decompressobj(-15).decompress(data, size or 1),
    zipfile.ZIP_BZIP2: lambda data, size: bz2.BZ2Decompressor().decompress(data, size),
    zipfile.ZIP_LZMA: _unpack_lzma,
}
_OTHER_METHODS = {9: "Deflate64", 93: "Zstandard", 95: "XZ", 98: "PPMd"}


@dataclass(slots=True)
class ZipMember(Member):
    """A file in a zip. Its `start` is the offset of its header."""

    method: int
    checksum: int

    def _unpack(self) -> bytes:
        block = self.shard.read(self.start, _USUAL_HEADER + self.stored)
        if not block.startswith(_MEMBER_MARK) or len(block) < _HEADER.size:
            raise ImageError("damaged in the archive (it is not where the list says)")
        skip = _HEADER.size + sum(_HEADER.unpack_from(block)[1:])
        data = block[skip : skip + self.stored]
        if len(data) < self.stored:
            data = self.shard.read(self.start + skip, self.stored)
        try:
            content = _METHODS[self.method](data, self.size)
        except (OSError, lzma.LZMAError, zlib.error) as error:
            raise ImageError(f"damaged in the archive ({error})") from None
        if len(content) != self.size or zlib.crc32(content) != self.checksum:
            raise ImageError("damaged in the archive (its checksum is wrong)")
        return content


def list_zip(shard: Shard) -> Iterator[Member | Unreadable | Link]:
    """The files and links, in the order of the archive."""
    try:
        with zipfile.ZipFile(shard.path) as archive:
            infos = archive.infolist()
    except zipfile.BadZipFile as error:
        raise ImageError(f"cut off, damaged or not a zip file ({error})") from None
    if infos:
        _check_list(shard, infos)
    for info in infos:
        name, method = _name(info), info.compress_type
        if name.endswith("/"):
            continue
        if info.flag_bits & _ENCRYPTED:
            yield Unreadable(shard, name, "encrypted; unpack the archive with its password first")
        elif method not in _METHODS:
            kind = _OTHER_METHODS.get(method, f"method {method}")
            cause = f"compressed with {kind}, which cannot be read; unpack the archive first"
            yield Unreadable(shard, name, cause)
        else:
            place = info.header_offset, info.compress_size, info.file_size
            member = ZipMember(shard, name, *place, method, info.CRC)
            if stat.S_ISLNK(info.external_attr >> 16) and member.size <= _LONGEST_LINK:
                yield Link(name, member.fetch().decode(errors="surrogateescape"), hard=False)
            else:
                yield member


def _check_list(shard: Shard, infos: list[zipfile.ZipInfo]) -> None:
    """Refuse lists that `zipfile` accepts, though members are missing from them or made up."""
    last, first = infos[-1], min(info.header_offset for info in infos)
    # A wrong length in one record of the list makes that record swallow the later ones, or makes
    # its name take in binary fields.
    name = last.orig_filename.encode()
    if _LIST_MARK in name + last.extra + last.comment or b"\0" in name:
        raise ImageError("a damaged zip file (its list of members breaks off)")
    # In a zip that is cut off, the last list may be that of another zip stored inside it.
    if first < 0 or (first > 0 and shard.read(0, len(_MEMBER_MARK)) == _MEMBER_MARK):
        raise ImageError("cut off, damaged or one part of a split zip file")
    if sum(info.compress_size for info in infos) > os.path.getsize(shard.path):
        raise ImageError("its members overlap: it is damaged, split into parts or a zip bomb")


def _name(info: zipfile.ZipInfo) -> str:
    """A name that is not marked as UTF-8 should be cp437, but macOS and Linux leave no mark."""
    name = info.filename
    if not info.flag_bits & _UTF8_NAME and not name.isascii():
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")
