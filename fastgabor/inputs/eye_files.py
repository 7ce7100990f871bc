"""Reads files of eye positions, and finds each image's line in them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from .._runtime.errors import InputError
from .._runtime.files import PathLike
from ..faces.alignment import Face
from .delimited import DELIMITERS_AND_SPACE, Row, line_error, read_rows
from .names import EndMatcher, comparable, has_suffix

type Point = tuple[float, float]
type Eyes = tuple[Point, Point]

_REMEDY = "title the columns name, left_eye_x, left_eye_y, right_eye_x and right_eye_y"
# A comma before exactly three digits might separate thousands, so it is no decimal comma.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+|\d+,(\d{1,2}|\d{4,}))([eE][-+]?\d+)?", re.ASCII)

# These match column titles that have been lower-cased and stripped to letters and digits.
_EYE = re.compile(r"(.*points?)?((l|r|left|right)(eye)?|eye(l|r|left|right|\d))(cent(er|re))?")
_AXIS = re.compile(r"[xy](?=\d*$)|^[xy]")
_SIDE_OF_BOX = re.compile(r"[wh]|.*(width|height)")
# In order of precedence, since "name" may be the person's.
_NAME_TITLES = ".*(file|path).*", "(image|img)(name|id)?", "name"
# What pandas writes above its row numbers.
_INDEX_TITLES = "", "unnamed0"

# The titles of well-known files that have no header.
_KNOWN_HEADERS = {"coords.3368": ["name", "lx", "ly", "rx", "ry", "nx", "ny", "mx", "my"]}


class _Columns(NamedTuple):
    """Where a row has its name and its eyes."""

    name: int
    #: The columns of x, y, x and y.
    eyes: list[int]
    #: Whether the header calls those eyes. Otherwise they might be the corners of a box.
    are_called_eyes: bool
    #: From this column on, the header does not say what a number is.
    first_untitled: int


class _Listed(NamedTuple):
    """An image that has a line."""

    line: int
    name: str
    eyes: Eyes


class EyeFile:
    """A table with one line for each image: its name, and x and y of each eye.

    The name is as much of the end of the image's path as tells it apart, with or without the
    extension. A header decides the columns. Without one, just four numbers follow the name.
    """

    def __init__(self, path: PathLike) -> None:
        self._path = os.fspath(path)
        self._eyes: dict[str, Eyes] = {}
        for line, name, eyes in _read_eyes(self._path):
            across, down = _offset(eyes)
            if not abs(down) <= 2 * across:
                remedy = "give the one on the image's left first"
                raise line_error(path, line, f"{eyes} are not an upright face's eyes; {remedy}")
            if self._eyes.setdefault(comparable(name), eyes) != eyes:
                raise line_error(path, line, f"a second, different entry for {name!r}")

    def locate(self, paths: Iterable[str]) -> list[Face]:
        """A `Face` for each path. An unlisted image gets `eyes=None`, and fails when it is used."""
        matcher = EndMatcher(self._eyes)
        faces = []
        for path in paths:
            name = matcher.match(path)
            if name is None:
                faces.append(Face(path, None))
                continue
            images = matcher.images_of(name)
            if len(images) > 1:
                raise InputError(
                    f"{self._path}: {name!r} could be {images[0]} or {images[1]};"
                    " give the folder too"
                )
            faces.append(Face(path, self._eyes[name]))
        return faces


def _read_eyes(path: str) -> list[_Listed]:
    """The lines that have eyes, each with the eye on the image's left first."""
    header, rows = _read_table(path)
    if not rows:
        raise InputError(f"{path}: no line has a name and four numbers")
    fullest = max((row.cells for row in rows), key=_count_numbers)
    header = _aligned(header, fullest)
    columns = _find_columns(path, header, fullest)
    found = [_parse(path, row, columns) for row in rows if not _lists_no_eyes(row, columns)]

    offsets = [_offset(one.eyes) for one in found]
    if not any(abs(across) > 2 for across, _ in offsets):
        raise InputError(f"{path}: no line has eyes that lie apart; give them in pixels")
    if columns.are_called_eyes:
        # If the "left" eye is mostly on the right, the titles mean the subject's left.
        if _mostly([across < 0 for across, _ in offsets]):
            return [one._replace(eyes=(one.eyes[1], one.eyes[0])) for one in found]
        return found
    titles = [title for at, title in enumerate(header) if at in columns.eyes]
    are_level = _mostly([abs(down) < 0.7 * abs(across) for across, down in offsets])
    if any(map(_SIDE_OF_BOX.fullmatch, titles)) or not are_level:
        raise InputError(f"{path}: the four numbers may be a box, not the eyes; {_REMEDY}")
    return found


def _read_table(path: str) -> tuple[list[str], list[Row]]:
    """The column titles, and the rows of data. Those start at a row with two or more numbers."""
    header: list[str] = []
    rows: list[Row] = []
    for row in map(_with_whole_name, read_rows(path, DELIMITERS_AND_SPACE, _count_numbers)):
        numbers = _count_numbers(row.cells)
        if not row.is_comment and (rows or numbers > 1):
            rows.append(row)
        elif not rows and len(row.cells) >= 4 and numbers == 0:
            titles = [re.sub(r"[\W_]", "", cell.lower()) for cell in row.cells]
            # Keep the line that names the most points, and so not a line of units below it.
            if len(_points(titles)) >= len(_points(header)):
                header = titles
    if not _points(header):
        header = _KNOWN_HEADERS.get(os.path.basename(path), header)
    return header, rows


def _with_whole_name(row: Row) -> Row:
    """Between spaces, a name without quotes may have spaces too. It runs up to the first number."""
    if row.delimiter != " " or '"' in row.text:
        return row
    end = next((at for at in _numbers_in(row.cells) if at > 0), 1)
    return row._replace(cells=[" ".join(row.cells[:end]), *row.cells[end:]])


def _aligned(header: list[str], cells: list[str]) -> list[str]:
    """The header with a title for the first column: CelebA's names and R's row numbers lack one."""
    columns = [at for both in _points(header).values() for at in both]
    if columns and len(header) < len(cells) and min(columns) not in _numbers_in(cells):
        return ["", *header]
    return header


def _find_columns(path: str, header: list[str], cells: list[str]) -> _Columns:
    """The columns, by the header and by the `cells` of one full row."""
    name = _name_column(header, cells)
    points = _points(header)
    eyes = [both for point, both in points.items() if _EYE.fullmatch(point)]
    if len(eyes) == 2:
        return _Columns(name, eyes[0] + eyes[1], True, len(header))
    if len(points) > 2:
        raise InputError(f"{path}: it has {len(points)} points, and any may be the eyes; {_REMEDY}")
    if len(points) == 2:
        order = list(points)
        # The point x1, y1 comes first, wherever its columns are.
        if all(map(str.isdecimal, order)):
            order.sort(key=int)
        return _Columns(name, points[order[0]] + points[order[1]], False, len(header))
    numbers = [at for at in _numbers_in(cells) if at > name]
    return _Columns(name, numbers[:4], False, 0)


def _name_column(header: list[str], cells: list[str]) -> int:
    """The column with an image's extension, or else with a title such as "file", or the first."""
    for at, cell in enumerate(cells):
        if has_suffix(cell):
            return at
    for pattern in _NAME_TITLES:
        for at, title in enumerate(header):
            if re.fullmatch(pattern, title):
                return at
    has_row_numbers = header and header[0] in _INDEX_TITLES and not _AXIS.search(header[1])
    return 1 if has_row_numbers else 0


def _points(header: list[str]) -> dict[str, list[int]]:
    """The columns of x and y for each point that has both. "nosex" belongs to "nose"."""
    axes: dict[str, dict[str, int]] = defaultdict(dict)
    for at, title in enumerate(header):
        if axis := _AXIS.search(title):
            point = _AXIS.sub("", title, count=1)
            axes[point].setdefault(axis[0], at)
    return {point: [at["x"], at["y"]] for point, at in axes.items() if len(at) == 2}


def _lists_no_eyes(row: Row, columns: _Columns) -> bool:
    """Whether all four positions are empty, as a detector leaves them where it found no face."""
    return len(columns.eyes) == 4 and all(
        _cell(row, at).lower() in ("", "nan") for at in columns.eyes
    )


def _parse(path: str, row: Row, columns: _Columns) -> _Listed:
    positions = [_cell(row, at) for at in columns.eyes]
    # With any further number, it would be a guess which four are the eyes.
    first_further = max(columns.first_untitled, columns.name + 1)
    others = set(_numbers_in(row.cells)) - set(columns.eyes)
    if _count_numbers(positions) < 4 or any(at >= first_further for at in others):
        raise line_error(
            path,
            row.line,
            f"expected a name and the eyes' x y x y, not {row.quoted};"
            f" if there are other columns, {_REMEDY}, and give the others titles too",
        )
    x0, y0, x1, y1 = (float(cell.replace(",", ".")) for cell in positions)
    return _Listed(row.line, _cell(row, columns.name), ((x0, y0), (x1, y1)))


def _cell(row: Row, at: int) -> str:
    """Empty cells at the end of a row may have been left off."""
    return row.cells[at] if at < len(row.cells) else ""


def _numbers_in(cells: list[str]) -> list[int]:
    return [at for at, cell in enumerate(cells) if _NUMBER.fullmatch(cell)]


def _count_numbers(cells: list[str]) -> int:
    return len(_numbers_in(cells))


def _offset(eyes: Eyes) -> Point:
    """How far the second eye lies to the right of the first, and below it."""
    (x0, y0), (x1, y1) = eyes
    return x1 - x0, y1 - y0


def _mostly(answers: list[bool]) -> bool:
    return 2 * sum(answers) > len(answers)
