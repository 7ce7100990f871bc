"""Lists and reads the members of a zip file, through `zipfile`."""

import os
import stat
import threading
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from .._runtime.errors import ImageError
from .shard_files import Link, Member, Shard, ShardEntry, Unreadable

# What starts a member, and what starts its record in the list of members.
_MEMBER_MARK = b"PK\x03\x04"
_LIST_MARK = b"PK\x01\x02"
# Two of a member's flag bits.
_ENCRYPTED = 0x1
_UTF8_NAME = 0x800
_LONGEST_LINK = 4096
_READ_METHODS = (
    zipfile.ZIP_STORED,
    zipfile.ZIP_DEFLATED,
    zipfile.ZIP_BZIP2,
    zipfile.ZIP_LZMA,
    zipfile.ZIP_ZSTANDARD,
)
_OTHER_METHODS = {9: "Deflate64", 95: "XZ", 98: "PPMd"}


class _UnlistedZip(zipfile.ZipFile):
    """A zip that is opened without reading its list. Members are asked for by their `ZipInfo`.

    Otherwise every worker would read and hold the list of a huge archive. `zipfile` has no option
    for this, so the method that reads the list is replaced.
    """

    def _RealGetContents(self) -> None:
        pass


class _LastZip(threading.local):
    """The zip that each thread last read, kept open because its next image is usually there too."""

    shard: Shard | None = None
    process = 0

    def opened(self, shard: Shard) -> zipfile.ZipFile:
        # A forked child opens the file again, or it would share a read position with its parent.
        if self.shard is not shard or self.process != os.getpid():
            self.archive = _UnlistedZip(shard.path)
            self.shard = shard
            self.process = os.getpid()
        return self.archive


_last_zip = _LastZip()


@dataclass(slots=True)
class ZipMember(Member):
    """A file in a zip. Its `start` is the offset of its header.

    It keeps only what `zipfile` needs of a `ZipInfo`, since a job may hold millions of members.
    """

    #: The name as the zip spells it, which `zipfile` checks against the header.
    listed_name: str
    method: int
    checksum: int

    def _unpack(self) -> bytes:
        self.shard.check_unchanged()
        archive = _last_zip.opened(self.shard)
        try:
            with archive.open(self._info()) as member:
                # Without a count, all the data would be unpacked, whatever size the list states.
                # The extra byte makes `zipfile` test the checksum of an empty member too.
                return member.read(self.size + 1)
        except Exception as error:  # Each decompressor raises its own type on damaged data.
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise  # The machine or the disk has failed, and not this member.
            cause = str(error) or "it is cut off"
            raise ImageError(f"damaged in the archive ({cause})") from None

    def _info(self) -> zipfile.ZipInfo:
        info = zipfile.ZipInfo(self.listed_name)
        info.header_offset = self.start
        info.compress_size = self.stored
        info.file_size = self.size
        info.compress_type = self.method
        info.CRC = self.checksum
        return info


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
    if info.compress_type not in _READ_METHODS:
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
