"""Reads files of eye positions, and finds each image's line in them."""

import csv
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import TypeAlias

from .._runtime.errors import InputError
from .._runtime.files import PathLike, read_lines
from ..images.folders import as_label, strip_suffix
from .alignment import Face

Eyes: TypeAlias = tuple[tuple[float, float], tuple[float, float]]

# A comma before exactly three digits might separate thousands, so it is no decimal comma.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+|\d+,(\d{1,2}|\d{4,}))([eE][-+]?\d+)?", re.ASCII)
_AXIS = re.compile(r"(?:(?<![a-z])[lr]?|eye|left|right)([xy])(?![a-z])")
_FORM = "name x y x y, with the eye on the image's left first"


def _readings(line: str) -> Iterator[tuple[str, list[str]]]:
    """The name and the run of numbers after it, as each delimiter would have them."""
    splits = []
    for delimiter in ";\t,| ":
        with suppress(csv.Error):
            splits.append(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
    for split in *splits, line.split():
        first, *rest = (field.strip() for field in split)
        words = list(takewhile(lambda field: not _NUMBER.fullmatch(field), rest))
        yield (
            " ".join([first, *words]).strip(),
            list(takewhile(_NUMBER.fullmatch, rest[len(words) :])),
        )


def _parse(line: str) -> tuple[str, Eyes] | None:
    for name, numbers in _readings(line):
        # Further points, such as the nose and mouth, come in pairs too.
        if name and len(numbers) >= 4 and len(numbers) % 2 == 0:
            x0, y0, x1, y1 = (float(number.replace(",", ".")) for number in numbers[:4])
            return name, ((x0, y0), (x1, y1))
    return None


def _is_header(line: str) -> bool:
    """Whether a line is a title, or names columns in an order that does not contradict ours."""
    axes = "".join(_AXIS.findall(line.lower()))[:4]
    numeric = len(re.findall(r"\b\d+\b", line)) > 3 or any(run[1:] for _, run in _readings(line))
    return not numeric and (len(axes) < 4 or axes == "xyxy")


def _key(name: str) -> tuple[str, ...]:
    parts = as_label(strip_suffix(name)).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", "."))


class EyeFile:
    """A text file with one line for each image: its name, then x and y of each eye.

    The name is as much of the end of the image's path as tells it apart, with or without the
    extension. Spaces, tabs, commas or semicolons separate the fields. A header and any
    further columns are passed over.
    """

    def __init__(self, path: PathLike) -> None:
        self._path = os.fspath(path)
        self._eyes: dict[tuple[str, ...], Eyes] = {}
        for number, line in read_lines(path):
            if line.startswith("#") or not line.strip(',;|\t" '):
                continue
            parsed = _parse(line)
            if parsed is None:
                if not self._eyes and _is_header(line):
                    continue
                raise InputError(
                    f"{self._path}, line {number}: expected {_FORM}, not {line[:80]!r}"
                )
            name, eyes = parsed
            (x0, y0), (x1, y1) = eyes
            if not abs(y1 - y0) <= 2 * (x1 - x0):
                raise InputError(
                    f"{self._path}, line {number}: {eyes} are not an upright face's eyes;"
                    f" expected {_FORM}"
                )
            if self._eyes.setdefault(_key(name), eyes) != eyes:
                raise InputError(
                    f"{self._path}, line {number}: a second, different entry for {name!r}"
                )
        if not self._eyes:
            raise InputError(f"{self._path}: no line has the form {_FORM}")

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
