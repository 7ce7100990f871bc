"""Says whom each image of a folder shows, and which split it is in, from the paths alone.

Paths here are relative to the folder that the user named, with "/" between their parts.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import filterfalse
from typing import NamedTuple

from .._runtime.errors import InputError
from .folders import as_label

#: The splits that may be learnt from. All others are held out.
LEARNT = ("train", "gallery")

type _Folders = tuple[str, ...]

_CONTENTS = "data|dataset|db|dir|faces?|images?|imgs?|photos?|pics|pictures?|set"
# In order of precedence, since "test_gallery" is a gallery.
_ROLES = {
    "gallery": "gallery|enroll?(ment)?",
    "train": "train(ing|val)?",
    "validation": "val|valid|validate|validation|dev",
    "test": "test(ing)?|eval|evaluation|probe|query|holdout",
}
# Folder names that say what is inside or when it was taken, not who is shown. A plain "Val" or
# "Dev" is left out, since it may be a person's name.
_NAMELESS = re.compile(
    rf"(?!(val|dev)$)(({'|'.join(_ROLES.values())})s? ?)?(({_CONTENTS}) ?){{0,2}}(?<=.)\d*"
    r"|(session|sess|day|visit|take|cam|camera|fold|part|batch) \d+"
    r"|(19|20)\d\d \d\d \d\d"
)
# Folder names that stand for many people.
_GROUP = re.compile(
    r"((fe)?male|(wo)?m[ae]n|boy|girl|adult|child(ren)?|kid|student|staff|m|f)s?( ?staff)?"
)
# How cameras and phones begin their files' names, which then say nothing of who is shown.
_CAMERA = re.compile(r"IMG|DSC|PXL|WIN_|WhatsApp|Screenshot|(photo_)?(19|20)\d\d-?\d\d-?\d\d")
# Where file names usually have the label: before the first digit, in the first word, in the first
# number, or in the second number.
_USUAL_PATTERNS = (
    r"^(\D+?)[ ._(-]*\d",
    r"^([^ ._-]+)[ ._-].*\.",
    r"(\d+)",
    r"\d+\D+(\d+)",
)
_WHOLE_STEM = r"(.+)\."


class LabelPattern:
    """A regular expression whose group captures the label.

    It is searched for in the file's name or, if it contains "/", in the whole path.
    """

    def __init__(self, regex: str) -> None:
        self._name = f'--label-pattern "{regex}"'
        try:
            self._regex = re.compile(as_label(regex))
        except (re.error, OverflowError) as error:
            raise InputError(f"{self._name} is not a regular expression: {error}") from None
        self._group = self._regex.groupindex.get("label", 1)
        if not self._regex.groups:
            raise InputError(f'{self._name} needs brackets round the label, as in "^(\\d+)_"')
        if self._regex.groups > 1 and "label" not in self._regex.groupindex:
            raise InputError(f"{self._name} has several groups: write the label's (?P<label>...)")

    def find(self, path: str) -> str | None:
        """The label in `path`, if there is one."""
        text = path if "/" in self._regex.pattern else path.rpartition("/")[2]
        match = self._regex.search(as_label(text))
        return (match and (match[self._group] or "").strip()) or None

    def label(self, path: str) -> str:
        """The label in `path`, which must have one."""
        if (found := self.find(path)) is None:
            raise InputError(f"{self._name} finds no label in {path}")
        return found


class Tree(NamedTuple):
    """What the folders say of each image."""

    #: None for an image that lies beside the people's folders.
    labels: list[str | None]
    #: The lone folders that were passed through on the way to the people.
    wrappers: list[str]


def find_splits(paths: Sequence[str]) -> list[str | None]:
    """Each image's split: "train", "gallery", a held-out folder's name in lower case, or None.

    The splits are the highest level that has folders for different purposes, such as train and val.
    """
    folders = [_folders(path) for path in paths]
    depth = _split_depth(set(folders))
    names = (some[depth] if depth is not None and depth < len(some) else None for some in folders)
    return [name and (_role(name) if _role(name) in LEARNT else name.casefold()) for name in names]


def label_tree(paths: Sequence[str]) -> Tree:
    """Label each image by its person's folder, below any wrappers and splits.

    Raises `InputError`, with the remedy, if the folders name nobody or can be read in two ways.
    """
    folders = [_folders(path) for path in paths]
    depth = _split_depth(set(folders))
    # For each folder that holds images, the levels that are not yet accounted for.
    rest = {some: _without_split(some, depth) for some in dict.fromkeys(folders)}
    wrappers: list[str] = []
    while len(tops := {some[0] for some in rest.values() if some}) == 1:
        (top,) = tops
        if not _is_wrapper(top, rest.values()):
            break
        wrappers.append(top)
        rest = {whole: some[1:] for whole, some in rest.items()}

    labels = [rest[some][0] if rest[some] else None for some in folders]
    for whole, some in rest.items():
        if some and _is_nameless(some[0]) and not all(map(_is_nameless, some[1:])):
            raise InputError(
                f"{'/'.join(whole)} may be a person's folder, but {some[0]} is on the people's"
                ' level: name a folder that holds only people, or give --label-pattern "([^/]+)/'
                '[^/]+\\Z" to label each image by the folder that it lies in'
            )
    _refuse_groups_of_people(rest.values())
    # "test1" and "test2" are likelier to be people than "day1" and "day2" are.
    nobody = all(_is_nameless(top) and not _role(top) for top in tops)
    if nobody or (len(tops) == 1 and 2 * labels.count(None) > len(labels)):
        raise InputError(f"expected one subfolder of images for each person; {_advice(paths)}")
    if len(tops) == 1 and _usual_pattern(paths):
        raise InputError(
            f"the files in {min(tops)} are named as if they showed several people. If they show"
            f" one, use enroll; {_advice(paths)}"
        )
    return Tree([label and as_label(label).strip() for label in labels], wrappers)


def _refuse_groups_of_people(folders: Collection[_Folders]) -> None:
    """Refuse male/ann and female/bob, and whatever else has a few folders of many named ones."""
    below: dict[str, set[str]] = defaultdict(set)
    for some in filter(None, folders):
        if len(some) == 1:
            return  # Its images lie in the top folder itself, which is therefore a person's.
        if not _is_nameless(some[1]):
            below[some[0]].add(some[1])
    if len(below) < 2:
        return
    counts = Counter(name for names in below.values() for name in names)
    # A person's subfolders, such as "left" and "right", recur under other people.
    are_many = len(counts) >= len(below) ** 2 and 2 * len(counts) > 1.5 * counts.total()
    if are_many or all(_GROUP.fullmatch(words_of(top)) for top in below):
        top = min(below)
        raise InputError(
            f"{top}/{min(below[top])} may be a person, or some images of the person {top}: give"
            ' --label-pattern "^([^/]+/[^/]+)/" for the first, or "^([^/]+)/" for the second'
        )


def _folders(path: str) -> _Folders:
    return tuple(path.split("/")[:-1])


@lru_cache(1024)
def words_of(name: str) -> str:
    """A name's words and numbers, in lower case: "train set 01" for "TrainSet_01"."""
    return " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).lower()


@lru_cache(1024)
def _role(name: str) -> str | None:
    """What a folder would be for, if it were a split."""
    for role, words in _ROLES.items():
        if re.search(rf"\b({words})s?({_CONTENTS})?\b", words_of(name)):
            return role
    return None


def _is_nameless(name: str) -> bool:
    return bool(_NAMELESS.fullmatch(words_of(name)))


def _split_depth(folders: Collection[_Folders]) -> int | None:
    for depth in range(max(map(len, folders), default=0)):
        names = sorted({some[depth] for some in folders if depth < len(some)})
        splits, others = list(filter(_role, names)), list(filterfalse(_role, names))
        roles = set(map(_role, splits))
        if len(roles) > 1 and not others:
            return depth
        # Among many people's folders, "Mr Train" and "Val Kilmer" are people and not splits.
        if len(roles) > 1 and roles & set(LEARNT) and len(splits) >= len(others):
            raise InputError(
                f"{' and '.join(splits[:2])} look like splits, but {others[0]} beside them does"
                " not: name one of those folders, or move it away"
            )
    return None


def _without_split(folders: _Folders, depth: int | None) -> _Folders:
    if depth is None or depth >= len(folders):
        return folders
    # Unpacking train.zip often gives train/train.
    doubled = folders[depth + 1 : depth + 2] == (folders[depth],)
    return folders[:depth] + folders[depth + 1 + doubled :]


def _is_wrapper(top: str, folders: Collection[_Folders]) -> bool:
    """Whether a lone folder holds the people, and is not itself one person."""
    named = {some[1] for some in folders if not all(map(_is_nameless, some[1:]))}
    if _is_nameless(top) or (top,) not in folders:
        return _is_nameless(top) or bool(named)
    if len(named) > 1:
        raise InputError(
            f"{top} holds both images and folders. If those folders are the people, name {top}"
            " itself; if it is one person, use enroll"
        )
    return False


def _usual_pattern(paths: Sequence[str]) -> str | None:
    """A pattern that sorts the files into several people, most of them with several images."""
    named = [path for path in paths if not _CAMERA.match(path.rpartition("/")[2])]
    for regex in _USUAL_PATTERNS:
        counts = Counter(filter(None, map(LabelPattern(regex).find, named)))
        repeated = sum(count for count in counts.values() if count > 1)
        # A few files, such as a preview, may be named otherwise.
        if len(counts) > 1 and counts.total() >= 0.9 * len(paths) and 2 * repeated > len(paths):
            return regex
    return None


def _advice(paths: Sequence[str]) -> str:
    regex = _usual_pattern(paths) or _WHOLE_STEM
    pattern = LabelPattern(regex)
    found = {path: label for path in paths if (label := pattern.find(path))}
    advice = f'to take the labels from the files\' names, try --label-pattern "{regex}"'
    if not found:
        return advice
    path, count = next(iter(found)), len(set(found.values()))
    return f"{advice}, which finds {count:,} labels, such as {found[path]!r} in {path}"
