"""Reads files of eye positions, and finds each image's line in them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from .._runtime.errors import InputError
from .._runtime.files import PathLike, read_lines, split_line
from ..faces.alignment import Face
from .folders import as_label, strip_suffix

type Eyes = tuple[tuple[float, float], tuple[float, float]]

_REMEDY = "title the columns name, left_eye_x, left_eye_y, right_eye_x and right_eye_y"
# A comma before exactly three digits might separate thousands, so it is no decimal comma.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+|\d+,(\d{1,2}|\d{4,}))([eE][-+]?\d+)?", re.ASCII)
# These match column titles that have been lower-cased and stripped to letters and digits.
_EYE = re.compile(r"(.*points?)?((l|r|left|right)(eye)?|eye(l|r|left|right|\d))(cent(er|re))?")
_AXIS = re.compile(r"[xy](?=\d*$)|^[xy]")
_NAMES = ".*(file|path).*", "(image|img)(name|id)?", "name"
_SIDE = re.compile(r"[wh]|.*(width|height)")


def _numbers_in(fields: list[str]) -> list[int]:
    return [at for at, field in enumerate(fields) if _NUMBER.fullmatch(field)]


def _fields(line: str, delimiter: str) -> list[str]:
    if delimiter != " ":
        return split_line(line, delimiter)
    words = split_line(" ".join(line.split()), " ")
    # A name may have spaces in it, so it runs up to the first number.
    end = 1 if '"' in line else next((at for at in _numbers_in(words) if at), 1)
    return [" ".join(words[:end]), *words[end:]]


def _read_table(path: PathLike) -> tuple[list[str], dict[int, list[str]]]:
    """The column titles, and the data rows by line number. Data starts at a row with 2+ numbers."""
    lines = [(n, line) for n, line in read_lines(path) if line.strip(',;|\t" ')]
    delimiter = max(
        "\t;|, ", key=lambda mark: sum(len(_numbers_in(_fields(x, mark))) for _, x in lines[:99])
    )
    header: list[str] = []
    rows: dict[int, list[str]] = {}
    for number, line in lines:
        fields = _fields(line.lstrip("# "), delimiter)
        if line[0] != "#" and (rows or len(_numbers_in(fields)) > 1):
            rows[number] = fields
        elif not rows and len(fields) >= 4 and not _numbers_in(fields):
            titles = [re.sub(r"[\W_]", "", title.lower()) for title in fields]
            # Keep the line that names the most points, and so not a line of units below it.
            header = max(titles, header, key=lambda line: len(_points(line)))
    return header, rows


def _points(header: list[str]) -> dict[str, list[int]]:
    """The columns of x and y for each point that has both. "nosex" belongs to "nose"."""
    axes: dict[str, dict[str, int]] = defaultdict(dict)
    for at, title in enumerate(header):
        if axis := _AXIS.search(title):
            axes[_AXIS.sub("", title, count=1)].setdefault(axis[0], at)
    return {point: [at["x"], at["y"]] for point, at in axes.items() if len(at) == 2}


def _columns(header: list[str], row: list[str]) -> tuple[int, list[int], bool]:
    """The name's column, the columns of x y x y..., and whether the header calls those eyes."""
    points = _points(header)
    eyes = [at for point, both in points.items() if _EYE.fullmatch(point) for at in both]
    files = [at for at, field in enumerate(row) if strip_suffix(field) != field]
    titled = [at for name in _NAMES for at, one in enumerate(header) if re.fullmatch(name, one)]
    # pandas writes its row numbers in a first column with no title.
    indexed = header[:1] in ([""], ["unnamed0"]) and not _AXIS.search(header[1])
    name = (files or titled or [int(indexed)])[0]
    if len(eyes) == 4:
        return name, eyes, True
    if len(points) > 1:
        numbered = sorted(points, key=lambda point: (len(point), point) if point.isdigit() else ())
        places = [at for point in numbered for at in points[point]]
        return name, places + [at for at in _numbers_in(row) if at >= len(header)], False
    return name, [at for at in _numbers_in(row) if at > name], False


def _mostly_level(points: list[list[float]]) -> bool:
    """Whether in most rows of x y x y the two points lie side by side."""
    across, down = np.abs(np.diff(np.reshape(points, (-1, 2, 2)), axis=1))[:, 0].T
    return bool(2 * np.sum(down < 0.7 * across) > len(points))


def _read_eyes(path: str) -> list[tuple[int, str, list[float]]]:
    """Each line's number, name and x y x y. A line with no eye coordinates is left out."""
    header, rows = _read_table(path)
    if not rows:
        raise InputError(f"{path}: no line has a name and four numbers")
    full = max(rows.values(), key=lambda row: len(_numbers_in(row)))
    first = min(map(min, _points(header).values()), default=None)
    if first is not None and len(header) < len(full) and first not in _numbers_in(full):
        header = ["", *header]  # CelebA's names and R's row numbers have no title.
    name, columns, named = _columns(header, full)
    found, further = [], []
    for line, row in rows.items():
        cells = [row[at] if at < len(row) else "" for at in (name, *columns)]
        if set(map(str.lower, cells[1:5])) <= {"", "nan"} and len(columns) >= 4:
            continue
        values = [float(x.replace(",", ".")) for x in cells[1:] if _NUMBER.fullmatch(x)]
        # Further points, such as the nose and mouth, come in pairs too.
        untitled = sum(at >= max(len(header), name + 1) for at in _numbers_in(row))
        if len(_numbers_in(cells[1:5])) < 4 or untitled % 2 or (named and untitled):
            raise InputError(
                f"{path}, line {line}: expected a name and the eyes' x y x y, not"
                f" {' '.join(row)[:80]!r}; if there are other columns, {_REMEDY}"
            )
        found.append((line, cells[0], values[:4]))
        further += [values[at : at + 4] for at in (2, 4) if len(values) >= at + 4][-1:]
    eyes = [values for _, _, values in found]
    if not any(abs(x1 - x0) > 2 for x0, _, x1, _ in eyes):
        raise InputError(f"{path}: no line has eyes that lie apart; give them in pixels")
    # If the "left" eye is mostly on the right, the titles mean the subject's left: swap the eyes.
    if named and 2 * sum(x0 > x1 for x0, _, x1, _ in eyes) > len(eyes):
        return [(line, label, values[2:] + values[:2]) for line, label, values in found]
    boxed = any(_SIDE.fullmatch(header[at]) for at in columns[:4] if at < len(header))
    if not named and (boxed or not _mostly_level(eyes) or _mostly_level(further)):
        raise InputError(f"{path}: the first four numbers may be a box, not the eyes; {_REMEDY}")
    return found


def name_parts(name: str) -> tuple[str, ...]:
    """A path's folders and stem, normalised so that different spellings compare equal."""
    parts = as_label(strip_suffix(name)).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", "."))


class EyeFile:
    """A table with one line for each image: its name, and x and y of each eye.

    The name is as much of the end of the image's path as tells it apart, with or without the
    extension. A header decides the columns. Without one, the eyes follow the name.
    """

    def __init__(self, path: PathLike) -> None:
        self._path = os.fspath(path)
        self._eyes: dict[tuple[str, ...], Eyes] = {}
        for line, name, (x0, y0, x1, y1) in _read_eyes(self._path):
            eyes = (x0, y0), (x1, y1)
            if not abs(y1 - y0) <= 2 * (x1 - x0):
                raise InputError(
                    f"{self._path}, line {line}: {eyes} are not an upright face's eyes;"
                    " give the one on the image's left first"
                )
            if self._eyes.setdefault(name_parts(name), eyes) != eyes:
                raise InputError(
                    f"{self._path}, line {line}: a second, different entry for {name!r}"
                )

    def locate(self, paths: Iterable[str]) -> list[Face]:
        """A `Face` for each path. An unlisted image gets `eyes=None`, and fails when it is used."""
        users: dict[tuple[str, ...], str] = {}
        faces: list[Face] = []
        for path in paths:
            full = os.path.abspath(path)
            parts = name_parts(full)
            key = next((parts[at:] for at in range(len(parts)) if parts[at:] in self._eyes), None)
            if key is None:
                faces.append(Face(path, None))
            elif users.setdefault(key, full) != full:
                raise InputError(
                    f"{self._path}: {'/'.join(key)!r} could be {users[key]} or {full};"
                    " give the folder too"
                )
            else:
                faces.append(Face(path, self._eyes[key]))
        return faces
