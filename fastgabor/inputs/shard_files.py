"""What zips, tars and .npy stacks have in common: a file, and entries at places in it."""

import os
from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, NoReturn, Self

from .._runtime.errors import ImageError, InputError
from ..images.entries import Entry, stamp_of

#: The largest member of an archive. It holds the most pixels that a file may have, in 16-bit RGB.
MAX_MEMBER_BYTES = 1 << 30
#: A member may unpack to FREE_BYTES whatever its stored size, or to MAX_GROWTH times that size.
FREE_BYTES = 128 << 20
MAX_GROWTH = 100


@dataclass(frozen=True)
class Shard:
    """A file of many images, as it was when they were listed. All its entries share this."""

    #: The path as it was given, and as an absolute path.
    name: str
    path: str
    stamp: tuple[int, ...]

    @classmethod
    def at(cls, name: str) -> Shard:
        return cls(name, os.fspath(Path(name).absolute()), stamp_of(name))

    def check_unchanged(self) -> None:
        """Raise if the file has changed, since an entry's offset might now hold another image."""
        if stamp_of(self.path) != self.stamp:
            raise InputError(f"{self.name}: changed or went missing after its images were listed")

    def read(self, start: int, count: int) -> bytes:
        """Up to `count` bytes. No file stays open, so threads and forks share no position."""
        self.check_unchanged()
        with open(self.path, "rb", buffering=0) as file:
            file.seek(start)
            return file.read(count)


@dataclass(slots=True)
class ShardEntry(Entry):
    """An image in a shard."""

    shard: Shard
    #: Its path inside the shard, with forward slashes. It is empty for the shard as a whole.
    inner: str

    @property
    def name(self) -> str:
        if not self.inner:
            return self.shard.name
        return f"{self.shard.name}/{self.inner}"

    @property
    def file(self) -> str:
        return self.shard.path

    def stamp(self) -> tuple[int, ...]:
        return self.shard.stamp

    def absolute(self) -> Self:
        return self


@dataclass(slots=True)
class Unreadable(ShardEntry):
    """A placeholder for images that cannot be read, so that a job reports them as bad images."""

    cause: str

    def fetch(self) -> NoReturn:
        raise ImageError(self.cause)


@dataclass(slots=True)
class Member(ShardEntry):
    """A file in an archive. It knows its place, so the archive's list is read only once."""

    start: int
    #: The bytes that it takes in the archive, and once unpacked.
    stored: int
    size: int

    @property
    def too_large(self) -> bool:
        return self.size > min(MAX_MEMBER_BYTES, max(FREE_BYTES, MAX_GROWTH * self.stored))

    def fetch(self) -> bytes:
        if self.too_large:
            raise ImageError(
                f"it unpacks from {self.stored:,} to {self.size:,} bytes, past the limit of"
                f" {MAX_MEMBER_BYTES >> 20:,} MB, or {FREE_BYTES >> 20} MB if it grows more than"
                f" {MAX_GROWTH} times; unpack it first if you trust it"
            )
        return self._unpack()

    @abstractmethod
    def _unpack(self) -> bytes:
        """The content, of no more than `size` bytes."""


class Link(NamedTuple):
    """A member of an archive that stands for another."""

    inner: str
    target: str
    #: A hard link names an earlier member in full. A symbolic one starts from its own folder.
    hard: bool
