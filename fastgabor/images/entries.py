"""Images that lie inside a file with others."""

from abc import ABC, abstractmethod

from .._runtime.arrays import Array


class Entry(ABC):
    """One image of many in a file. It is read when it is needed, and pickles for workers."""

    __slots__ = ()

    @property
    @abstractmethod
    def name(self) -> str:
        """What to call it in messages and in an index."""

    @abstractmethod
    def fetch(self) -> bytes | Array:
        """The encoded image, or its pixels."""
