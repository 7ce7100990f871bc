"""Reads files of eye positions, and finds each image's line in them."""

import math
import os
import re
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from .._runtime.files import PathLike
from ..images.folders import as_label, strip_suffix
from ..images.tables import is_number, read_table
from .alignment import Face
from .eye_columns import REMEDY, Columns, find_columns, number_run

Eyes: TypeAlias = tuple[tuple[float, float], tuple[float, float]]

_FORM = "name x y x y, with the eye on the image's left first"
_MISSING = ("", "nan", "na", "n/a", "#n/a", "null", "none")
# 1,070 and 1.070 may each be a thousand and seventy.
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def _cell(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def _numbers(path: str, rows: dict[int, list[str]], columns: list[int]) -> Array:
    """(rows, columns). A row that has none of them, as when a detector found no face, is NaN."""
    cells = {line: [_cell(row, at) for at in columns] for line, row in rows.items()}
    sure = (cell for some in cells.values() for cell in some if not _THOUSANDS.fullmatch(cell))
    separator = "." if any("," in cell for cell in sure) else ","
    values = np.full((len(rows), len(columns)), np.nan)
    for (line, some), out in zip(cells.items(), values, strict=True):
        if all(cell.lower() in _MISSING for cell in some):
            continue
        for cell in some:
            if not is_number(cell) or (separator in cell and _THOUSANDS.fullmatch(cell)):
                raise InputError(
                    f"{path}, line {line}: expected a number such as 1070.5, not {cell[:40]!r}"
                )
        out[:] = [float(cell.replace(",", ".")) for cell in some]
    return values.clip(-1e9, 1e9)  # 1e999 is infinite, and differences of that are NaN.


def _mostly_level(points: Array, slope: float) -> bool:
    """Whether in most rows of x y x y the points lie apart, and no steeper than `slope`."""
    across, down = np.abs(points[:, 2:4] - points[:, :2]).T
    return bool(2 * np.sum((across > 2) & (down < slope * across)) > len(points))


def _positions(path: str, rows: dict[int, list[str]], columns: Columns) -> Array:
    """Each row's x y x y, with the eye on the image's left first."""
    for line, row in rows.items():
        # Further points, such as the nose and mouth, come in pairs too.
        if len(number_run(row, columns.untitled)) % 2:
            raise InputError(f"{path}, line {line}: a number is missing or spare; if not, {REMEDY}")
    values = _numbers(path, rows, [at for some in columns.eyes for at in some])
    values = values.reshape(len(rows), 4, -1).mean(axis=2)
    found = values[np.hypot(*(values[:, 2:] - values[:, :2]).T) > 2]
    if not len(found):
        raise InputError(f"{path}: no line has eyes that lie apart; give them in pixels")
    if columns.named:
        # Some tools mean the subject's left eye, which is on the image's right.
        return np.roll(values, 2 * (np.mean(found[:, 0] > found[:, 2]) > 0.5), axis=1)
    # A face's box goes down about as far as across, and the eyes after it are level.
    later = [*columns.eyes[2], *columns.eyes[3], *columns.further[:4]]
    full = {n: row for n, row in rows.items() if all(is_number(_cell(row, at)) for at in later)}
    pairs = (_numbers(path, full, later[at : at + 4]) for at in range(0, len(later) - 3, 2))
    if not _mostly_level(found, 0.9) or any(_mostly_level(pair, 0.4) for pair in pairs):
        raise InputError(f"{path}: the first four numbers may be a box, not the eyes; {REMEDY}")
    return values


def _key(name: str) -> tuple[str, ...]:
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
        header, rows = read_table(path)
        if not rows:
            raise InputError(f"{self._path}: no line has the form {_FORM}")
        fullest = max(rows, key=lambda line: sum(map(is_number, rows[line])))
        try:
            columns = find_columns(header, rows[fullest])
        except InputError as error:
            raise InputError(f"{self._path}, line {fullest}: {error}") from None
        positions = _positions(self._path, rows, columns).tolist()
        for (line, row), (x0, y0, x1, y1) in zip(rows.items(), positions, strict=True):
            name, eyes = _cell(row, columns.name), ((x0, y0), (x1, y1))
            if math.isnan(x0):
                continue
            if not abs(y1 - y0) <= 2 * (x1 - x0):
                raise InputError(
                    f"{self._path}, line {line}: {eyes} are not an upright face's eyes;"
                    f" expected {_FORM}, or {REMEDY}"
                )
            if self._eyes.setdefault(_key(name), eyes) != eyes:
                raise InputError(
                    f"{self._path}, line {line}: a second, different entry for {name!r}"
                )

    def locate(self, paths: Iterable[str]) -> list[Face]:
        """Each image with its eyes. One that is not listed gets None, and fails when it is used."""
        users: dict[tuple[str, ...], str] = {}
        faces: list[Face] = []
        for path in paths:
            full = os.path.abspath(path)
            parts = _key(full)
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
