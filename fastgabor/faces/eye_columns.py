"""Decides which columns of an eye file hold the names and the eyes."""

import re
from collections import defaultdict
from itertools import dropwhile, takewhile
from typing import NamedTuple

from .._runtime.errors import InputError
from ..images.folders import natural_key, strip_suffix
from ..images.labelling import words_of
from ..images.tables import is_number

REMEDY = "title every column, with left_eye_x, left_eye_y, right_eye_x and right_eye_y for the eyes"

_FILLER = re.compile(r"\b(cent(er|re)|coord|key|keypoint|landmark|part|pixel|point|pos|px)s?\b")
_EYE = re.compile(r"(eye|pupil)?(l|r|left|right)(eye|e|pupil)?|eye[012]")
_NO_EYE = re.compile(r"\b[wh]\b|box|rect|face|width|height|min\b|max\b|top|nose|mouth|brow")
# What the images' column may be called, the surest first.
_NAMES = (r".*(file|path)(name)?|stem", r"(image|img|photo|picture)(name|id)?", "name", "id")


class Columns(NamedTuple):
    """Where things are in each row."""

    name: int
    #: For x and y of one eye and then of the other, the columns to average.
    eyes: list[list[int]]
    #: Whether the header calls them eyes. If not, the `further` numbers might be the real ones.
    named: bool
    further: list[int]
    #: The first column whose meaning the header does not give.
    untitled: int


def number_run(row: list[str], start: int) -> list[int]:
    """The first unbroken run of columns from `start` on that hold numbers."""
    rest = dropwhile(lambda at: not is_number(row[at]), range(start, len(row)))
    return list(takewhile(lambda at: is_number(row[at]), rest))


def find_columns(header: list[str], row: list[str]) -> Columns:
    """The points that the header calls eyes, or else the first two. `row` is a full one."""
    titles = _aligned([" ".join(_FILLER.sub("", words_of(one)).split()) for one in header], row)
    points = _points(titles)
    titled = [at for _, places in points for at in places] if len(points) > 1 else []
    name = _name_column(titles, row, titled)
    untitled = len(titles) if titled else name + 1
    spare = number_run(row, untitled)

    eyes = [[at] for point, places in points if _EYE.fullmatch(point) for at in places]
    marks = [places for point, places in points if point.isdecimal()]
    if len(marks) == 68:  # dlib's landmarks, of which six go round each eye.
        eyes = [[at[axis] for at in marks[n : n + 6]] for n in (36, 42) for axis in (0, 1)]
    if len(eyes) == 4:
        return Columns(name, eyes, not spare, spare, untitled)
    places = titled + spare
    if len(eyes) > 4 or any(_NO_EYE.search(titles[at]) for at in places[:4] if at < len(titles)):
        raise InputError(f"the header does not say which columns are the eyes; {REMEDY}")
    if len(places) < 4:
        raise InputError(f"expected a name and four numbers, not {len(places)}")
    return Columns(name, [[at] for at in places[:4]], False, places[4:], untitled)


def _aligned(titles: list[str], row: list[str]) -> list[str]:
    """With a title for the first column, which CelebA's names and R's row numbers lack."""
    if not 0 < len(titles) < len(row):
        return titles
    at = _titled_name(titles)
    if at is None:
        lacking = any(0 in places for _, places in _points(titles))
    else:
        lacking = is_number(row[at]) and not is_number(row[at + 1])
    return [""] * lacking + titles


def _points(titles: list[str]) -> list[tuple[str, tuple[int, int]]]:
    """Each point's name and columns, by number if all have one. "nose x" belongs to "nose"."""
    axes: dict[str, dict[str, list[int]]] = defaultdict(lambda: {"x": [], "y": []})
    for column, title in enumerate(titles):
        if axis := re.search(r"\b[xy]\b", title) or re.search(r"\b[xy]|[xy]\b", title):
            point = title[: axis.start()] + title[axis.end() :]
            axes[point.replace(" ", "")][axis[0]].append(column)
    points = [(name, xy) for name, at in axes.items() for xy in zip(at["x"], at["y"], strict=False)]
    numbered = all(re.search(r"\d", name) for name, _ in points)
    return sorted(points, key=lambda point: natural_key(point[0])) if numbered else points


def _titled_name(titles: list[str]) -> int | None:
    joined = list(enumerate(title.replace(" ", "") for title in titles))
    return next((at for name in _NAMES for at, one in joined if re.fullmatch(name, one)), None)


def _name_column(titles: list[str], row: list[str], points: list[int]) -> int:
    """The column of image files, or the one so titled, or the first that is not pandas' index."""
    files = (at for at, field in enumerate(row) if strip_suffix(field) != field)
    if (found := next(files, _titled_name(titles))) is not None:
        return found
    indexed = titles[:1] in ([""], ["unnamed 0"], ["index"]) and row[0].isdecimal()
    return int(indexed and (1 not in points if points else not is_number(row[1])))
