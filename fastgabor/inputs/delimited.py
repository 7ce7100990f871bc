"""Reads delimited text, as editors, spreadsheets and shells save it.

Eye files, lists, pair files and a feature store's index all come through here. Each says which
cells it expects, and the delimiter that gives the most of those is used.
"""

import csv
import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

from .._runtime.errors import InputError
from .._runtime.files import PathLike

#: In order of preference, if several fit equally well.
DELIMITERS = "\t;|,"
#: For files whose cells may also be set apart by spaces alone.
DELIMITERS_AND_SPACE = DELIMITERS + " "

#: Scores how much a line's cells look like what the file should hold.
type Fit = Callable[[list[str]], int]

# The delimiter is chosen by this many lines.
_SAMPLE_LINES = 99
# A spreadsheet saves an empty row as a line of these.
_EMPTY_ROW = DELIMITERS_AND_SPACE + '"'
_WHITESPACE = re.compile(r"\s")


class Row(NamedTuple):
    """A line of a delimited file."""

    #: The line's number, from 1.
    line: int
    #: The line as it was written, without the spaces around it.
    text: str
    #: Trimmed and unquoted. A comment has cells too, as it may hold the columns' titles.
    cells: list[str]
    delimiter: str

    @property
    def is_comment(self) -> bool:
        return self.text.startswith("#")

    @property
    def quoted(self) -> str:
        """The start of the row, for a message."""
        return repr(self.text[:80])


def line_error(path: PathLike, line: int, cause: str) -> InputError:
    """An error that names the file and the line."""
    return InputError(f"{os.fspath(path)}, line {line}: {cause}")


def read_lines(path: PathLike) -> Iterator[tuple[int, str]]:
    """The number and stripped text of each line of a UTF-8 file that is not empty."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if "\0" in line:  # UTF-16 without its mark passes for UTF-8 with many zeros.
                    raise _not_utf8(path)
                text = line.strip()
                if text.strip(_EMPTY_ROW):
                    yield number, text
    except UnicodeDecodeError:
        raise _not_utf8(path) from None


def read_rows(path: PathLike, delimiters: str, fit: Fit) -> Iterator[Row]:
    """The rows of a file that a person made, split by whichever of `delimiters` fits best."""
    lines = read_lines(path)
    # The file may be a pipe, so the lines of the sample are kept and not read again.
    seen = []
    sample = []
    for number, text in lines:
        seen.append((number, text))
        if not text.startswith("#"):
            sample.append(text)
        if len(sample) == _SAMPLE_LINES:
            break
    delimiter = _best_delimiter(sample, delimiters, fit)
    for number, text in chain(seen, lines):
        yield Row(number, text, _split(text.lstrip("# "), delimiter), delimiter)


def read_columns(
    path: PathLike, titles: Sequence[str], errors: str = "strict"
) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Each row's line number and its cells under two or more `titles`, in a CSV file that we wrote.

    A spreadsheet may have saved it again, with another delimiter or other columns. Unlike in
    `read_rows`, cells keep their spaces and line breaks, since a file's name may have those.
    `errors` is that of `open`.
    """

    def fit(cells: list[str]) -> int:
        return sum(cell.lower() in titles for cell in cells)

    try:
        with open(path, encoding="utf-8-sig", errors=errors, newline="") as file:
            header = file.readline()
            delimiter = _best_delimiter([header], DELIMITERS, fit)
            found = [title.lower() for title in _split(header, delimiter)]
            if not set(titles) <= set(found):
                raise InputError(
                    f"{os.fspath(path)}: its first line must name the columns {', '.join(titles)}"
                )
            wanted = itemgetter(*map(found.index, titles))
            # Spaces after the delimiters are padding only if the titles have them too.
            is_padded = f"{delimiter} " in header
            rows = csv.reader(file, delimiter=delimiter, skipinitialspace=is_padded, strict=True)
            for cells in rows:
                if not "".join(cells).strip():
                    continue
                line = rows.line_num + 1  # The reader has not seen the header.
                if len(cells) != len(found):
                    raise line_error(path, line, f"it needs {len(found)} cells")
                yield line, wanted(cells)
    except UnicodeDecodeError:
        raise _not_utf8(path) from None
    except csv.Error as error:
        raise line_error(path, rows.line_num + 1, str(error)) from None


def _best_delimiter(lines: list[str], delimiters: str, fit: Fit) -> str:
    def total_fit(delimiter: str) -> int:
        return sum(fit(_split(line, delimiter)) for line in lines)

    return max(delimiters, key=total_fit)


def _split(line: str, delimiter: str) -> list[str]:
    """A line's cells, trimmed and unquoted."""
    if delimiter == " ":
        line = _WHITESPACE.sub(" ", line)
    if delimiter not in line and '"' not in line:  # Long lists have millions of such lines.
        return [line.strip()]
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # A cell is longer than any name or number, so the caller will refuse it.
        return [line]
    return [cell.strip() for cell in cells]


def _not_utf8(path: PathLike) -> InputError:
    return InputError(f"{os.fspath(path)}: not UTF-8 text; save it as UTF-8")
