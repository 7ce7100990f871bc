"""Compares the names of images, which are spelt in many ways and often given only by their ends.

An eye file, a pair file or a folder of label images may call `/data/ann/1.jpg` just `ann/1`.
"""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterable

_IMAGE_SUFFIX = re.compile(
    r"\.(avif|bmp|gif|hei[cf]|jfif|jp2|jpe?g|jpe|p[bfgnp]m|png|tiff?|webp)(\.bz2)?$", re.IGNORECASE
)


def composed(name: str) -> str:
    """A name in one spelling: macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name)


def has_suffix(name: str) -> bool:
    """Whether a name has an image's extension."""
    return _IMAGE_SUFFIX.search(name) is not None


def strip_suffix(name: str) -> str:
    """A name without its image extension."""
    return _IMAGE_SUFFIX.sub("", name)


def as_path(cell: str) -> str:
    """A name from a text file, without quotes or empty cells, and as this system spells it."""
    text = cell.strip(",;\t ")
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        text = text[1:-1].strip()
    if os.sep != "\\":
        text = text.replace("\\", "/")
    if text.isascii():
        return text
    # The text and the disk may differ in how they store accents.
    spellings = text, composed(text), unicodedata.normalize("NFD", text)
    return next(filter(os.path.lexists, spellings), text)


def comparable(name: str) -> str:
    """An image's folders and stem, joined by "/", so that different spellings are equal."""
    parts = composed(strip_suffix(name)).replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", "."))


def ends_of(path: str) -> list[str]:
    """A path's ends, from the longest: "a/b/c", "b/c" and "c"."""
    rest = path.replace(os.sep, "/")
    ends = [rest]
    while "/" in rest:
        rest = rest.partition("/")[2]
        ends.append(rest)
    return ends


def paths_by_end(paths: Iterable[str]) -> dict[str, list[str]]:
    """For each `comparable` name, the paths that end with it."""
    found = defaultdict(list)
    for path in paths:
        for end in ends_of(comparable(os.path.abspath(path))):
            found[end].append(path)
    return dict(found)


class EndMatcher:
    """Gives each image the longest of some known names that its path ends with.

    A name that fits two images cannot be right for both, so the images of each are noted.
    """

    def __init__(self, known: Container[str]) -> None:
        self._known = known
        self._images: dict[str, set[str]] = defaultdict(set)

    def match(self, path: str, ends: Iterable[str] | None = None) -> str | None:
        """The known name for an image, if any. `ends` replaces its path's `comparable` ends."""
        whole = os.path.abspath(path)
        if ends is None:
            ends = ends_of(comparable(whole))
        for end in ends:
            if end in self._known:
                self._images[end].add(whole)
                return end
        return None

    def images_of(self, name: str) -> list[str]:
        """The absolute paths that have been matched with a name so far, in order."""
        return sorted(self._images[name])
