"""Treats each page of a TIFF as an image of its own."""

import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from .._runtime.errors import ImageError
from ..images.entries import Entry, absolute, fetched, stamp_of
from ..images.read_image import Page, is_source, page_places

# The file that each thread last fetched, kept so that it is not unpacked again for every page.
_last = threading.local()


@dataclass(frozen=True, slots=True)
class PageEntry(Entry):
    """A page of a file, or of a shard's member. It is named by its number, from 0."""

    source: str | Entry
    number: int
    place: Any

    @property
    def name(self) -> str:
        whole = self.source.name if isinstance(self.source, Entry) else self.source
        return f"{whole}/{self.number}"

    @property
    def file(self) -> str:
        return self.source.file if isinstance(self.source, Entry) else self.source

    def fetch(self) -> Page:
        if getattr(_last, "source", None) is not self.source:
            _last.fetched = fetched(self.source)
            _last.source = self.source
        return Page(_last.fetched, self.place)

    def stamp(self) -> tuple[int, ...]:
        return stamp_of(self.source)

    def absolute(self) -> PageEntry:
        return replace(self, source=absolute(self.source))


def each_page(item: Any, skip_bad: bool) -> Iterator[Any]:
    """The pages of a path or an entry that has several, and otherwise the item itself."""
    if not isinstance(item, str | os.PathLike | Entry):
        yield item
        return
    source = item if isinstance(item, Entry) else os.fspath(item)
    try:
        content = fetched(source)
        places = page_places(content) if is_source(content) else []
    except ImageError as error:
        if not skip_bad:
            raise ImageError(error.cause, getattr(source, "name", source)) from error
        yield _Unlisted(source, 0, error.cause)
        return
    if len(places) < 2:
        yield item
        return
    for number, place in enumerate(places):
        yield PageEntry(source, number, place)


class _Unlisted(PageEntry):
    """Stands for a file whose pages cannot be listed. Its `place` is the cause."""

    __slots__ = ()

    @property
    def name(self) -> str:
        return super().name.removesuffix("/0")

    def fetch(self) -> Page:
        raise ImageError(self.place)
