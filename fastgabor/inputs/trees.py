"""Works out what the levels of a tree of folders stand for: wrappers, splits and people.

Paths here are relative to the folder that the user named, with "/" between their parts.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import filterfalse
from typing import NamedTuple

from .._runtime.errors import InputError
from .label_patterns import as_option, suggestion, usual_pattern
from .names import composed

#: The splits that may be learnt from. All others are held out.
LEARNT = ("train", "gallery")

type _Folders = tuple[str, ...]

# Words for what a folder holds, as in "train_images".
_CONTENTS = "data|dataset|db|dir|faces?|images?|imgs?|photos?|pics|pictures?|set"
# In order of precedence, since "test_gallery" is a gallery.
_ROLES = {
    "gallery": "gallery|enroll?(ment)?",
    "train": "train(ing|val)?",
    "validation": "val|valid|validate|validation|dev",
    "test": "test(ing)?|eval|evaluation|probe|query|holdout",
}
_ANY_ROLE = "|".join(_ROLES.values())
# Folder names that say what is inside or when it was taken, not who is shown.
_NAMELESS = re.compile(
    r"(?!(val|dev)$)"  # A plain "Val" or "Dev" may be a person's name.
    rf"(({_ANY_ROLE})s? ?)?(({_CONTENTS}) ?){{0,2}}"  # Such as "train face images",
    r"(?<=.)\d*"  # with a number after it, but not a number alone.
    r"|(session|sess|day|visit|take|cam|camera|fold|part|batch) \d+"
    r"|(19|20)\d\d \d\d \d\d"
)
# Folder names that stand for many people.
_GROUP = re.compile(
    r"((fe)?male|(wo)?m[ae]n|boy|girl|adult|child(ren)?|kid|student|staff|m|f)s?( ?staff)?"
)
# The patterns that messages suggest.
_TOP_FOLDER = as_option("^([^/]+)/")
_TOP_TWO_FOLDERS = as_option("^([^/]+/[^/]+)/")
_LAST_FOLDER = as_option(r"([^/]+)/[^/]+\Z")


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
    return [_split_of(some, depth) for some in folders]


def find_people(paths: Sequence[str]) -> Tree:
    """Find each image's person's folder, below any wrappers and splits.

    Raises `InputError`, with the remedy, if the folders name nobody or can be read in two ways.
    """
    folders = [_folders(path) for path in paths]
    depth = _split_depth(set(folders))
    # For each folder that holds images, the levels that are not yet accounted for.
    rest = {some: _without_split(some, depth) for some in dict.fromkeys(folders)}
    wrappers = []
    while wrapper := _wrapper(rest.values()):
        wrappers.append(wrapper)
        rest = {whole: some[1:] for whole, some in rest.items()}

    people = {whole: some[0] for whole, some in rest.items() if some}
    _refuse_people_below_sessions(rest)
    _refuse_groups_of_people(rest.values())
    in_folders = sum(some in people for some in folders)
    _refuse_people_in_file_names(paths, set(people.values()), in_folders)
    labels = {whole: composed(name).strip() for whole, name in people.items()}
    return Tree([labels.get(some) for some in folders], wrappers)


def _refuse_people_below_sessions(rest: dict[_Folders, _Folders]) -> None:
    """Refuse day1/ann, whose top folder says nothing of who is shown."""
    for whole, some in rest.items():
        if some and _is_nameless(some[0]) and not all(map(_is_nameless, some[1:])):
            raise InputError(
                f"{'/'.join(whole)} may be a person's folder, but {some[0]} is on the people's"
                f" level: name a folder that holds only people, or give {_LAST_FOLDER} to label"
                " each image by the folder that it lies in"
            )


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
    are_many = len(counts) >= len(below) ** 2
    # A person's subfolders, such as "left" and "right", recur under other people.
    seldom_recur = len(counts) > 0.75 * counts.total()
    are_called_groups = all(_GROUP.fullmatch(_words(top)) for top in below)
    if (are_many and seldom_recur) or are_called_groups:
        top = min(below)
        raise InputError(
            f"{top}/{min(below[top])} may be a person, or some images of the person {top}: give"
            f" {_TOP_TWO_FOLDERS} for the first, or {_TOP_FOLDER} for the second"
        )


def _refuse_people_in_file_names(paths: Sequence[str], names: set[str], in_folders: int) -> None:
    """Refuse a tree whose folders do not tell people apart, so that only its files' names can.

    `names` are the people's folders, and `in_folders` counts the images that lie in those.
    """
    # "test1" and "test2" are likelier to be people than "day1" and "day2" are.
    names_nobody = all(_is_nameless(name) and not _role(name) for name in names)
    is_lone = len(names) == 1
    if names_nobody or (is_lone and 2 * in_folders < len(paths)):
        raise InputError(f"expected one subfolder of images for each person; {suggestion(paths)}")
    if is_lone and usual_pattern(paths):
        raise InputError(
            f"the files in {min(names)} are named as if they showed several people. If they show"
            f" one, use enroll; {suggestion(paths)}"
        )


def _folders(path: str) -> _Folders:
    return tuple(path.split("/")[:-1])


@lru_cache(1024)
def _words(name: str) -> str:
    """A name's words and numbers, in lower case: "train set 01" for "TrainSet_01"."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+|\d+", spaced)).lower()


@lru_cache(1024)
def _role(name: str) -> str | None:
    """What a folder would be for, if it were a split."""
    for role, words in _ROLES.items():
        if re.search(rf"\b({words})s?({_CONTENTS})?\b", _words(name)):
            return role
    return None


def _is_nameless(name: str) -> bool:
    return bool(_NAMELESS.fullmatch(_words(name)))


def _split_depth(folders: Collection[_Folders]) -> int | None:
    """The first level whose folders are all splits, and not all for one purpose."""
    for depth in range(max(map(len, folders), default=0)):
        names = sorted({some[depth] for some in folders if depth < len(some)})
        splits = list(filter(_role, names))
        others = list(filterfalse(_role, names))
        roles = set(map(_role, splits))
        if len(roles) < 2:
            continue
        if not others:
            return depth
        # Among many people's folders, "Mr Train" and "Val Kilmer" are people and not splits.
        if roles & set(LEARNT) and len(splits) >= len(others):
            raise InputError(
                f"{' and '.join(splits[:2])} look like splits, but {others[0]} beside them does"
                " not: name one of those folders, or move it away"
            )
    return None


def _split_of(folders: _Folders, depth: int | None) -> str | None:
    if depth is None or depth >= len(folders):
        return None
    role = _role(folders[depth])
    return role if role in LEARNT else folders[depth].casefold()


def _without_split(folders: _Folders, depth: int | None) -> _Folders:
    if depth is None or depth >= len(folders):
        return folders
    below = folders[depth + 1 :]
    if below and below[0] == folders[depth]:  # Unpacking train.zip often gives train/train.
        below = below[1:]
    return folders[:depth] + below


def _wrapper(folders: Collection[_Folders]) -> str | None:
    """The top folder, if it is the only one and holds the people, and is not itself one person."""
    tops = {some[0] for some in folders if some}
    if len(tops) != 1:
        return None
    (top,) = tops
    if _is_nameless(top):
        return top
    if all(_is_nameless(name) for some in folders for name in some[1:]):
        return None  # It has no subfolders, or only a person's sessions.
    if (top,) in folders:
        raise InputError(
            f"{top} holds both images and folders. If those folders are the people, name {top}"
            f" itself; if it is one person, give {as_option(f'({re.escape(top)})/')}"
        )
    return top
