"""Reads lists of pairs of images: in LFW's format, or as two paths and same or different."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from .._runtime.files import PathLike, read_lines, split_line
from .eye_files import name_parts
from .folders import as_label, strip_suffix, walk_images
from .lists import plain_name

_SAME = "same", "1", "+1", "true", "yes", "y", "match", "genuine"
_DIFFERENT = "different", "diff", "0", "-1", "false", "no", "n", "mismatch", "impostor"
_ANSWERS = dict.fromkeys(_SAME, True) | dict.fromkeys(_DIFFERENT, False)
# Under such a title, 1 or "yes" would mean two people.
_OPPOSITE_TITLE = re.compile(r"(is)?[ _]?(diff(erent)?|mismatch|impost[eo]r|not[ _]?same)", re.I)
_NUMBER = re.compile(r"\d{1,9}(\.0)?", re.ASCII)


@dataclass(frozen=True)
class Pairs:
    """Pairs of images, each image listed once."""

    paths: list[str]
    #: (pairs, 2), into `paths`.
    rows: Array
    #: Whether each pair shows one person.
    same: Array
    #: The person in each image, if known.
    names: Array | None = None
    #: Each pair's fold, from 0, if the file has folds.
    folds: Array | None = None
    #: "lfw" or "list".
    layout: str = "list"


class _Line(NamedTuple):
    number: int
    cells: list[str]


class _Finder:
    """Finds the files that a list names, and numbers them."""

    def __init__(self, root: Path, listing: PathLike, skip_missing: bool) -> None:
        self._root, self._listing, self._skip_missing = root, os.fspath(listing), skip_missing
        #: The row of each file that has been asked for.
        self.rows: dict[str, int] = {}

    @cached_property
    def _endings(self) -> dict[tuple[str, ...], list[str]]:
        found = defaultdict(list)
        for path in walk_images(self._root):
            parts = name_parts(os.path.abspath(path))
            for at in range(len(parts)):
                found[parts[at:]].append(path)
        return found

    def matches(self, name: str) -> list[str]:
        """The file of that path or, failing that, the images whose paths end so."""
        for folder in self._root, Path(self._listing).parent, Path():
            if os.path.isfile(folder / name):
                return [os.fspath(folder / name)]
        return self._endings.get(name_parts(name), [])

    def row(self, name: str, line: _Line) -> int:
        """The number of the one file that `name` stands for."""
        found = self.matches(name)
        if len(found) > 1:
            raise self.error(line, f"{name!r} could be {found[0]} or {found[1]}")
        if not found and not self._skip_missing:
            raise self.error(line, f"there is no image {name!r} in {self._root}")
        path = os.path.abspath(found[0] if found else self._root / name)
        return self.rows.setdefault(path, len(self.rows))

    def error(self, line: _Line, cause: str) -> InputError:
        """An error that names the file and the line."""
        return InputError(f"{self._listing}, line {line.number}: {cause}")


def read_pairs(path: PathLike, folder: PathLike, skip_missing: bool = False) -> Pairs:
    """The pairs in a file, whose images are in `folder`.

    With `skip_missing`, an image that is not there fails only when it is used.
    """
    if not Path(folder).is_dir():
        raise InputError(f"{os.fspath(folder)}: not a folder")
    lines, finder = _read_table(path), _Finder(Path(folder), path, skip_missing)
    first = next((at for at, line in enumerate(lines) if _is_pair(line.cells, finder)), None)
    if first is None:
        raise InputError(
            f"{os.fspath(path)}: no line has two images and 'same' or 'different',"
            " or is in LFW's format"
        )
    read = _lfw_pairs if _lfw_images(lines[first].cells) else _listed_pairs
    pairs = read(lines[:first], lines[first:], finder)
    if pairs.same.all() or not pairs.same.any():
        raise InputError(f"{os.fspath(path)}: it needs both same and different pairs")
    return pairs


def _read_table(path: PathLike) -> list[_Line]:
    """The lines that are not comments, without their empty cells."""
    lines = [(number, text) for number, text in read_lines(path) if text[0] != "#"]

    def cells(text: str, mark: str) -> list[str]:
        fields = split_line(text.replace("\t", " ") if mark == " " else text, mark)
        return list(filter(None, map(plain_name, fields)))

    mark = max("\t;|, ", key=lambda mark: sum(_fit(cells(text, mark)) for _, text in lines[:99]))
    return [_Line(number, found) for number, text in lines if (found := cells(text, mark))]


def _fit(cells: list[str]) -> int:
    """A score for how much these cells look like a pair, by which the delimiter is chosen."""
    return (len(cells) > 2) + bool(_lfw_images(cells) or (len(cells) > 2 and _answers(cells)))


def _word(cell: str) -> str:
    """A cell in lower case, with a whole number such as 1.0 or 1e+00 written plainly."""
    return re.sub(r"(?<=\d)([.,]0+)?(e[-+]?0+)?$", "", cell.lower())


def _answers(cells: list[str]) -> list[int]:
    """The cells that say same or different."""
    return [at for at, cell in enumerate(cells) if _word(cell) in _ANSWERS]


def _images(cells: list[str], finder: _Finder) -> list[int]:
    """The cells with an image's extension. If under two have one, also those that match a file."""
    found = [at for at, cell in enumerate(cells) if strip_suffix(cell) != cell]
    if len(found) > 1:
        return found
    others = (at for at, cell in enumerate(cells) if _word(cell) not in _ANSWERS)
    return [at for at in others if at in found or finder.matches(cells[at])]


def _is_pair(cells: list[str], finder: _Finder) -> bool:
    return bool(_lfw_images(cells)) or len(_images(cells, finder)) > 1


def _lfw_images(cells: list[str]) -> list[tuple[str, int]]:
    """Two (name, number), from `name 1 2` or `name 1 other 2`. Empty for any other line."""
    if len(cells) == 3:
        cells = [*cells[:2], cells[0], cells[2]]
    if len(cells) != 4 or not all(map(_NUMBER.fullmatch, cells[1::2])):
        return []
    if any("/" in name or strip_suffix(name) != name for name in cells[::2]):
        return []
    return [(as_label(cells[at]), int(float(cells[at + 1]))) for at in (0, 2)]


def _lfw_pairs(above: list[_Line], lines: list[_Line], finder: _Finder) -> Pairs:
    rows, names = [], {}
    for line in lines:
        if not (images := _lfw_images(line.cells)):
            raise finder.error(
                line, f"expected 'name 1 2' or 'name 1 other 2', not {_quoted(line)}"
            )
        for name, number in images:
            rows.append(finder.row(f"{name}/{name}_{number:04d}", line))
            names[rows[-1]] = name
    people, both = np.array(list(names.values())), np.reshape(rows, (-1, 2))
    same = people[both[:, 0]] == people[both[:, 1]]
    return Pairs(list(finder.rows), both, same, people, _lfw_folds(above, len(both), finder), "lfw")


def _lfw_folds(above: list[_Line], count: int, finder: _Finder) -> Array | None:
    """Each pair's fold, from a header such as `10 300`: folds, and pairs of each kind in one."""
    for line in above:
        numbers = " ".join(line.cells).split()
        if len(numbers) < 3 and all(map(_NUMBER.fullmatch, numbers)):
            *_, folds, each = 1, *(int(float(number)) for number in numbers)
            if (promised := 2 * folds * each) != count:
                raise finder.error(line, f"it promises {promised:,} pairs, but {count:,} follow")
            return np.arange(count) // (2 * each) if folds > 1 else None
    return None


def _listed_pairs(above: list[_Line], lines: list[_Line], finder: _Finder) -> Pairs:
    for line in above:  # Titles may precede the pairs, but a damaged pair must not pass for one.
        if _images(line.cells, finder) and _answers(line.cells):
            raise finder.error(line, f"expected two images, not {_quoted(line)}")
    rows, others = [], []
    for line in lines:
        images = _images(line.cells, finder)
        if len(images) != 2:
            raise finder.error(
                line, f"expected two images and 'same' or 'different', not {_quoted(line)}"
            )
        rows.append([finder.row(line.cells[at], line) for at in images])
        others.append([_word(cell) for at, cell in enumerate(line.cells) if at not in images])
    answers = _answer_column(lines, others, finder)
    if above and not {"same", "different"} & set(answers):
        for title in filter(_OPPOSITE_TITLE.fullmatch, above[-1].cells):
            raise finder.error(
                above[-1], f"under {title!r}, {answers[0]!r} is unclear: write same or different"
            )
    return Pairs(list(finder.rows), np.array(rows), np.array([_ANSWERS[one] for one in answers]))


def _answer_column(lines: list[_Line], others: list[list[str]], finder: _Finder) -> list[str]:
    """Of the cells beside the images, the column that says same or different."""

    def columns() -> Iterator[list[str]]:
        for at in range(max(1, *map(len, others))):
            yield [cells[at] if at < len(cells) else "" for cells in others]

    def merit(column: list[str]) -> tuple[int, int]:
        meanings = [_ANSWERS[cell] for cell in column if cell in _ANSWERS]
        return len(set(meanings)), len(meanings)

    best, *rest = sorted(columns(), key=merit, reverse=True)
    for line, cell in zip(lines, best, strict=True):
        if cell not in _ANSWERS:
            raise finder.error(line, f"expected 'same' or 'different', or 1 or 0, not {cell!r}")
    for rival in rest:
        if merit(rival) == merit(best) and [*map(_ANSWERS.get, rival)] != [
            *map(_ANSWERS.get, best)
        ]:
            raise finder.error(lines[0], "two columns could say same or different; keep one")
    return best


def _quoted(line: _Line) -> str:
    return repr(" ".join(line.cells)[:80])
