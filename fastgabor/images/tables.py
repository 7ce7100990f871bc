"""Splits a text file of names and numbers into a header and rows, whatever separates the fields."""

import csv
import re
from contextlib import suppress
from typing import NamedTuple

from .._runtime.files import PathLike, read_lines
from .folders import strip_suffix

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
# A line with fewer fields was not split by its own delimiter.
_LEAST_FIELDS = 4


class Table(NamedTuple):
    """A file's fields, as text."""

    #: Empty if there is none. It may lack the title of a first column of names or row numbers.
    header: list[str]
    #: By line number.
    rows: dict[int, list[str]]


def is_number(field: str) -> bool:
    """Whether a field is a number, with a decimal point or comma."""
    return bool(_NUMBER.fullmatch(field))


def split_line(line: str, delimiter: str) -> list[str]:
    """A line's fields, trimmed and unquoted."""
    with suppress(csv.Error):
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        return [field.strip() for field in fields]
    return [line]


def _count_numbers(fields: list[str]) -> int:
    return sum(map(is_number, fields))


def _fields(line: str, width: int = 0) -> list[str]:
    """A line's fields. `width` is how many the header has."""
    # Between spaces, a comma is likelier to be a decimal comma: "70,5 116,0".
    marks = "\t;|" if re.search(r"\d,\d+\s+\d+,\d", line) else "\t;|,"
    splits = [split_line(line, mark) for mark in marks if mark in line]
    if wide := [fields for fields in splits if len(fields) >= _LEAST_FIELDS]:
        return max(wide, key=_count_numbers)
    words = split_line(" ".join(line.split()), " ")
    if '"' in line or len(words) == width or _count_numbers(words) < _LEAST_FIELDS:
        return words
    # A name may have spaces in it. It ends with its extension, or else before the first number.
    ends = [at + 1 for at, word in enumerate(words) if strip_suffix(word) != word]
    end = ends[0] if ends else next(at for at in range(1, len(words)) if is_number(words[at]))
    return [" ".join(words[:end]), *words[end:]]


def read_table(path: PathLike) -> Table:
    """Rows start at the first line with three numbers. Titles and comments are passed over."""
    header: list[str] = []
    comment: list[str] = []
    rows: dict[int, list[str]] = {}
    for number, line in read_lines(path):
        fields = _fields(line.lstrip("# "), len(header))
        filled = [field for field in fields if field]
        # pandas numbers the columns that have no titles.
        if fields == header or filled == [str(at) for at in range(len(filled))]:
            continue
        if line[0] == "#":
            comment = comment if rows else fields
        elif rows or _count_numbers(fields) >= 3:
            rows[number] = fields
        elif len(filled) >= _LEAST_FIELDS:
            # A second row of titles, such as units, adds to the first.
            above = header if len(header) == len(fields) else [""] * len(fields)
            header = [
                f"{upper} {lower}".strip() for upper, lower in zip(above, fields, strict=True)
            ]
    # NumPy writes a header as a comment. Any other comment is unlikely to be as wide as the rows.
    if not header and max(map(len, rows.values()), default=0) - len(comment) in (0, 1):
        header = comment
    return Table(header, rows)
