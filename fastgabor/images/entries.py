"""Images that lie inside a file with others."""

import os
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # A script that only reads an image need not import how files are written.
    from .._runtime.files import PathLike


class Entry(ABC):
    """One image of many in a file. It is read when needed, and can be pickled for workers."""

    __slots__ = ()

    @property
    @abstractmethod
    def name(self) -> str:
        """What to call it in messages and in an index."""

    @property
    @abstractmethod
    def file(self) -> str:
        """The path of the file that it lies in, which no output may replace."""

    @abstractmethod
    def fetch(self) -> Any:
        """Its pixels, or something that `read_image` takes.

        An `ImageError` is about this image alone. Any other error is about the whole file, and
        must end a job even if that skips bad images.
        """

    @abstractmethod
    def stamp(self) -> tuple[int, ...]:
        """Numbers that change whenever the image might, so that a job is not wrongly resumed."""

    @abstractmethod
    def absolute(self) -> Entry:
        """The same entry, for a process with another working folder."""


def fetched(source: Any) -> Any:
    """The content of an `Entry`. Any other source is returned as it is."""
    return source.fetch() if isinstance(source, Entry) else source


def stamp_of(source: PathLike | Entry) -> tuple[int, ...]:
    """An entry's stamp, or a file's size and modification time."""
    if isinstance(source, Entry):
        return source.stamp()
    try:
        status = os.stat(source)
    except OSError, ValueError:  # Reading it will say why.
        return -1, -1
    return status.st_size, status.st_mtime_ns


def absolute(source: PathLike | Entry) -> str | Entry:
    """A path or an entry, for a process with another working folder."""
    return source.absolute() if isinstance(source, Entry) else os.path.abspath(source)
