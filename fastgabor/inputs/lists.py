"""Reads lists of file names."""

import os
import re
import warnings
from collections.abc import Iterator

from .._runtime.errors import InputError
from .._runtime.files import PathLike
from .delimited import DELIMITERS, Row, read_rows
from .names import as_path, has_suffix
from .shards import is_shard

# What a spreadsheet or pandas writes above a column of names.
_HEADING = re.compile(
    r"sep=.?|(file|image|img|photo)?[ _]?(file|image|name|path|filename|filepath)s?", re.IGNORECASE
)


def read_list(path: PathLike) -> Iterator[str]:
    """The names in a text file of one name a line, or of a table with one in each row."""
    started = False
    for row in read_rows(path, DELIMITERS, _fit):
        name = _name_in(row, started)
        if not name:
            continue
        if not started and _is_title(name, row):
            # It might be a folder that is missing, so it is not dropped in silence.
            warnings.warn(
                f"{os.fspath(path)}, line {row.line}: {row.quoted} names no file or folder,"
                " and is passed over as a title",
                stacklevel=1,
            )
            continue
        started = True
        yield name
    if not started:
        raise InputError(f"{os.fspath(path)}: lists no image")


def _name_in(row: Row, started: bool) -> str:
    """What a row names. That is nothing for a comment, or for a heading above the first name."""
    if row.is_comment or (not started and _is_heading(row)):
        name = ""
    else:
        name = _existing_cell(row.cells) or as_path(row.text)
    # A line that names an existing file is taken as it is, whatever odd characters it has.
    if name != row.text and os.path.lexists(row.text):
        return row.text
    return name


def _is_heading(row: Row) -> bool:
    return any(map(_HEADING.fullmatch, [as_path(row.text), *row.cells]))


def _is_title(name: str, row: Row) -> bool:
    """Whether a line above the first name is plain words. A missing file must still be reported."""
    if os.path.lexists(name) or is_shard(name) or any(map(has_suffix, [name, *row.cells])):
        return False
    # One word with a digit or a slash, such as scans/old or FERET's 00001fa010_930831, is a name.
    return " " in name or not re.search(r"[\d/\\]", name)


def _existing_cell(cells: list[str]) -> str | None:
    """The only one of several cells that names a file. An image counts before a label's folder."""
    if len(cells) < 2:
        return None
    candidates = list(filter(has_suffix, cells)) or cells
    found = set(filter(os.path.lexists, map(as_path, candidates)))
    return found.pop() if len(found) == 1 else None


def _fit(cells: list[str]) -> int:
    return 0 if _existing_cell(cells) is None else 1
