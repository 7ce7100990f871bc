"""Lists the members of a zip file through `zipfile`, and reads them by their offsets.

`zipfile` does not read them, for two reasons. Every worker would read and hold the whole list of a
huge archive. And before Python 3.14.8 it unpacks a bzip2, LZMA or Zstandard member without a limit.
"""

import os
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from .._runtime.errors import ImageError
from .shard_files import Link, Member, Shard, ShardEntry, Unreadable
from .zip_methods import UNPACKERS

# What starts a member, and what starts its record in the list of members.
_MEMBER_MARK = b"PK\x03\x04"
_LIST_MARK = b"PK\x01\x02"
# Two of a member's flag bits.
_ENCRYPTED = 0x1
_UTF8_NAME = 0x800
_LONGEST_LINK = 4096
# Of a member's header: its flag bits, and the lengths of the name and the extra field that follow.
_HEADER = struct.Struct("<6xH18xHH")
_OTHER_METHODS = {9: "Deflate64", 95: "XZ", 98: "PPMd"}


@dataclass(slots=True)
class ZipMember(Member):
    """A file in a zip. Its `start` is the offset of its header.

    It keeps only what is needed of a `ZipInfo`, since a job may hold millions of members.
    """

    #: The name as the zip's list spells it, which the header must repeat.
    listed_name: str
    method: int
    checksum: int

    def _unpack(self) -> bytes:
        packed = self._packed()
        try:
            content = UNPACKERS[self.method](packed, self.size)
        except MemoryError:
            raise  # The machine has failed, and not this member.
        except Exception as error:  # Each decompressor raises its own type on damaged data.
            raise _damaged(str(error)) from None
        if len(content) > self.size:
            raise _damaged("it is larger than its stated size")
        if zlib.crc32(content) != self.checksum:
            raise _damaged("Bad CRC-32")
        return content

    def _packed(self) -> bytes:
        """The stored bytes. No file stays open, so threads and forks share no position."""
        self.shard.check_unchanged()
        with open(self.shard.path, "rb", buffering=0) as file:
            file.seek(self.start)
            header = file.read(_HEADER.size)
            if len(header) < _HEADER.size or not header.startswith(_MEMBER_MARK):
                raise _damaged("Bad magic number for its header")
            flags, name_length, extra_length = _HEADER.unpack(header)
            name = file.read(name_length + extra_length)[:name_length]
            encoding = "utf-8" if flags & _UTF8_NAME else "cp437"
            if name.decode(encoding, "replace") != self.listed_name:
                raise _damaged("its header has another name")
            return file.read(self.stored)


def _damaged(cause: str) -> ImageError:
    return ImageError(f"damaged in the archive ({cause})")


def list_zip(shard: Shard) -> Iterator[ShardEntry | Link]:
    """The files and links, in the order of the archive."""
    try:
        with zipfile.ZipFile(shard.path) as archive:
            infos = archive.infolist()
    except zipfile.BadZipFile as error:
        raise ImageError(f"cut off, damaged or not a zip file ({error})") from None
    if infos:
        _check_list(shard, infos)
    for info in infos:
        name = _name(info)
        if not name.endswith("/"):
            yield _entry(shard, name, info)


def _entry(shard: Shard, name: str, info: zipfile.ZipInfo) -> ShardEntry | Link:
    if info.flag_bits & _ENCRYPTED:
        return Unreadable(shard, name, "encrypted; unpack the archive with its password first")
    if info.compress_type not in UNPACKERS:
        method = _OTHER_METHODS.get(info.compress_type, f"method {info.compress_type}")
        cause = f"compressed with {method}, which cannot be read; unpack the archive first"
        return Unreadable(shard, name, cause)
    member = ZipMember(
        shard,
        name,
        info.header_offset,
        info.compress_size,
        info.file_size,
        info.orig_filename,
        info.compress_type,
        info.CRC,
    )
    unix_mode = info.external_attr >> 16
    if stat.S_ISLNK(unix_mode) and member.size <= _LONGEST_LINK:
        return Link(name, member.fetch().decode(errors="surrogateescape"), hard=False)
    return member


def _check_list(shard: Shard, infos: list[zipfile.ZipInfo]) -> None:
    """Refuse lists that `zipfile` accepts, though members are missing from them or made up."""
    # A wrong length in one record of the list makes that record swallow the later ones, or makes
    # its name take in binary fields.
    last = infos[-1]
    name = last.orig_filename.encode()
    if _LIST_MARK in name + last.extra + last.comment or b"\0" in name:
        raise ImageError("a damaged zip file (its list of members breaks off)")
    # In a zip that is cut off, the last list may be that of another zip stored inside it.
    first = min(info.header_offset for info in infos)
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
