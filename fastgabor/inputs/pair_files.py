"""Reads lists of pairs of images: in LFW's format, or as two paths and same or different."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from .._runtime.files import PathLike
from .delimited import DELIMITERS_AND_SPACE, Row, line_error, read_rows
from .folders import walk_images
from .names import as_path, comparable, composed, has_suffix, paths_by_end

_SAME = "same", "1", "+1", "true", "yes", "y", "match", "genuine"
_DIFFERENT = "different", "diff", "0", "-1", "false", "no", "n", "mismatch", "impostor"
_ANSWERS = dict.fromkeys(_SAME, True) | dict.fromkeys(_DIFFERENT, False)
_ANSWER_TITLE = re.compile(r"(is)?[ _]?same\??", re.IGNORECASE)
# Under such a title, 1 or "yes" would mean two people.
_OPPOSITE_TITLE = re.compile(r"(is)?[ _]?(diff(erent)?|mismatch|impost[eo]r|not[ _]?same)", re.I)
_NUMBER = re.compile(r"\d{1,9}(\.0)?", re.ASCII)
# What spreadsheets and NumPy add to a whole number, as in 1.0 or 1.000e+00.
_ZEROS = re.compile(r"(?<=\d)([.,]0+)?(e[-+]?0+)?$")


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


class _ListedImages:
    """Finds the images that a pair file names, and numbers them."""

    def __init__(self, folder: Path, listing: PathLike, skip_missing: bool) -> None:
        self._folder = folder
        self._listing = listing
        self._skip_missing = skip_missing
        #: The number of each image that has been asked for, by its absolute path.
        self.numbers: dict[str, int] = {}

    @cached_property
    def _by_end(self) -> dict[str, list[str]]:
        return paths_by_end(walk_images(self._folder))

    def matches(self, name: str) -> list[str]:
        """The file of that path or, failing that, the images whose paths end so."""
        for start in self._folder, Path(self._listing).parent, Path():
            if os.path.isfile(start / name):
                return [os.fspath(start / name)]
        return self._by_end.get(comparable(name), [])

    def number(self, name: str, row: Row) -> int:
        """The number of the one image that `name` stands for."""
        found = self.matches(name)
        if len(found) > 1:
            raise self.error(row, f"{name!r} could be {found[0]} or {found[1]}")
        if not found and not self._skip_missing:
            raise self.error(row, f"there is no image {name!r} in {self._folder}")
        path = found[0] if found else self._folder / name
        return self.numbers.setdefault(os.path.abspath(path), len(self.numbers))

    def columns(self, row: Row) -> list[int]:
        """The cells with an image's extension and, if under two have one, those of a file."""
        with_suffix = [at for at, cell in enumerate(row.cells) if has_suffix(cell)]
        if len(with_suffix) > 1:
            return with_suffix
        return [
            at
            for at, cell in enumerate(row.cells)
            if at in with_suffix or (cell and not _is_answer(cell) and self.matches(cell))
        ]

    def error(self, row: Row, cause: str) -> InputError:
        return line_error(self._listing, row.line, cause)


def read_pairs(path: PathLike, folder: PathLike, skip_missing: bool = False) -> Pairs:
    """The pairs in a file, whose images are in `folder`.

    With `skip_missing`, an image that is not there fails only when it is used.
    """
    if not Path(folder).is_dir():
        raise InputError(f"{os.fspath(folder)}: not a folder")
    images = _ListedImages(Path(folder), path, skip_missing)
    rows = [
        row._replace(cells=list(map(as_path, row.cells)))
        for row in read_rows(path, DELIMITERS_AND_SPACE, _fit)
        if not row.is_comment
    ]
    # The first pair decides the form. The rows above it are titles.
    for at, row in enumerate(rows):
        if _lfw_images(row.cells):
            pairs = _lfw_pairs(rows[:at], rows[at:], images)
            break
        if len(images.columns(row)) > 1:
            pairs = _listed_pairs(rows[:at], rows[at:], images)
            break
    else:
        raise InputError(
            f"{os.fspath(path)}: no line has two images and 'same' or 'different',"
            " or is in LFW's format"
        )
    if pairs.same.all() or not pairs.same.any():
        raise InputError(f"{os.fspath(path)}: it needs both same and different pairs")
    return pairs


def _fit(cells: list[str]) -> int:
    """2 if the cells look like a pair, and 1 if there are at least enough of them."""
    filled = list(filter(None, map(as_path, cells)))
    if len(filled) < 3:
        return 0
    if _lfw_images(filled) or any(map(_is_answer, filled)):
        return 2
    return 1


def _lfw_images(cells: list[str]) -> list[tuple[str, int]]:
    """Two (name, number), from `name 1 2` or `name 1 other 2`. Empty for any other line."""
    match list(filter(None, cells)):
        case [name, first, second]:
            images = [(name, first), (name, second)]
        case [name, first, other, second]:
            images = [(name, first), (other, second)]
        case _:
            return []
    for name, number in images:
        if not _NUMBER.fullmatch(number) or "/" in name or has_suffix(name):
            return []
    return [(composed(name), int(float(number))) for name, number in images]


def _lfw_pairs(above: list[Row], rows: list[Row], images: _ListedImages) -> Pairs:
    numbers = []
    names = {}
    for row in rows:
        both = _lfw_images(row.cells)
        if not both:
            raise images.error(row, f"expected 'name 1 2' or 'name 1 other 2', not {row.quoted}")
        for name, photograph in both:
            number = images.number(f"{name}/{name}_{photograph:04d}", row)
            numbers.append(number)
            names[number] = name
    people = np.array(list(names.values()))
    pairs = np.reshape(numbers, (-1, 2))
    same = people[pairs[:, 0]] == people[pairs[:, 1]]
    folds = _lfw_folds(above, len(pairs), images)
    return Pairs(list(images.numbers), pairs, same, people, folds, "lfw")


def _lfw_folds(above: list[Row], count: int, images: _ListedImages) -> Array | None:
    """Each pair's fold, from a header such as `10 300`: folds, and pairs of each kind in one."""
    for row in above:
        words = " ".join(row.cells).split()
        if len(words) not in (1, 2) or not all(map(_NUMBER.fullmatch, words)):
            continue
        folds = int(float(words[0])) if len(words) == 2 else 1
        fold_size = 2 * int(float(words[-1]))
        if folds * fold_size != count:
            raise images.error(
                row, f"it promises {folds * fold_size:,} pairs, but {count:,} follow"
            )
        if folds == 1:
            return None
        return np.arange(count) // fold_size
    return None


def _listed_pairs(above: list[Row], rows: list[Row], images: _ListedImages) -> Pairs:
    for row in above:  # A damaged pair must not pass for a title.
        if images.columns(row) and any(map(_is_answer, row.cells)):
            raise images.error(row, f"expected two images, not {row.quoted}")
    numbers = []
    others = []
    for row in rows:
        both = images.columns(row)
        if len(both) != 2:
            raise images.error(
                row, f"expected two images and 'same' or 'different', not {row.quoted}"
            )
        numbers.append([images.number(row.cells[at], row) for at in both])
        others.append([_word(cell) for at, cell in enumerate(row.cells) if cell and at not in both])

    titles = above[-1].cells if above else []
    answers = _titled_answers(titles, rows) or _only_answers(others, rows, images)
    for row, answer in zip(rows, answers, strict=True):
        if answer not in _ANSWERS:
            raise images.error(row, f"expected 'same' or 'different', or 1 or 0, not {answer!r}")
    if not {"same", "different"} & set(answers):
        for title in filter(_OPPOSITE_TITLE.fullmatch, titles):
            raise images.error(
                above[-1], f"under {title!r}, {answers[0]!r} is unclear: write same or different"
            )
    same = np.array([_ANSWERS[answer] for answer in answers])
    return Pairs(list(images.numbers), np.array(numbers), same)


def _titled_answers(titles: list[str], rows: list[Row]) -> list[str] | None:
    """The column that is titled "same", if there is one and every cell has a title."""
    if all(len(row.cells) == len(titles) for row in rows):
        for at, title in enumerate(titles):
            if _ANSWER_TITLE.fullmatch(title):
                return [_word(row.cells[at]) for row in rows]
    return None


def _only_answers(others: list[list[str]], rows: list[Row], images: _ListedImages) -> list[str]:
    """Of the columns beside the images, the one that mostly says same or different, and both.

    A column with a few bad cells counts too, so that a slip cannot hand its place to another.
    """
    columns = [list(column) for column in zip_longest(*others, fillvalue="")]
    # Columns that agree with each other count once.
    candidates = {}
    for column in columns:
        meanings = tuple(map(_ANSWERS.get, column))
        if True in meanings and False in meanings and 2 * meanings.count(None) < len(meanings):
            candidates[meanings] = column
    if len(candidates) > 1:
        raise images.error(
            rows[0],
            "two columns could say same or different; title every column, and the right one 'same'",
        )
    if candidates:
        return candidates.popitem()[1]
    # No column will do. The caller's message is about the one that comes nearest.
    return max(columns, key=lambda column: sum(map(_is_answer, column)), default=[""] * len(rows))


def _word(cell: str) -> str:
    """A cell in lower case, with a whole number written plainly."""
    return _ZEROS.sub("", cell.lower())


def _is_answer(cell: str) -> bool:
    return _word(cell) in _ANSWERS
