"""Reads lists of file names, as editors, spreadsheets and shells save them."""

import os
import re
import unicodedata
from collections.abc import Iterator

from .._runtime.errors import InputError
from .._runtime.files import PathLike, read_lines, split_line
from .folders import strip_suffix

# What a spreadsheet or pandas writes above a column of names.
_HEADING = re.compile(
    r"sep=.?|(file|image|img|photo)?[ _]?(file|image|name|path|filename|filepath)s?", re.IGNORECASE
)


def read_list(path: PathLike) -> Iterator[str]:
    """The names in a text file of one name a line.

    A line that names an existing file is taken as it is, whatever odd characters it has.
    """
    started = False
    for _, line in read_lines(path):
        cells = [cell for mark in "\t;," if mark in line for cell in split_line(line, mark)]
        heading = not started and any(map(_HEADING.fullmatch, [plain_name(line), *cells]))
        name = "" if heading or line[0] == "#" else _name_among(cells) or plain_name(line)
        if name != line and os.path.lexists(line):
            name = line
        if name:
            started = True
            yield name
    if not started:
        raise InputError(f"{os.fspath(path)}: lists no image")


def plain_name(text: str) -> str:
    """A listed name without quotes or empty columns, and with this system's path separators."""
    text = text.strip(",;\t ")
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        text = text[1:-1].strip()
    text = text if os.sep == "\\" else text.replace("\\", "/")
    if text.isascii():
        return text
    # macOS stores accents apart from their letters, so a list and a disk may differ.
    spellings = text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)
    return next(filter(os.path.lexists, spellings), text)


def _name_among(cells: list[str]) -> str | None:
    """The only cell of a row that names a file. An image counts before a label that is a folder."""
    images = [cell for cell in cells if strip_suffix(cell) != cell]
    found = set(filter(os.path.lexists, map(plain_name, images or cells)))
    return found.pop() if len(found) == 1 else None
