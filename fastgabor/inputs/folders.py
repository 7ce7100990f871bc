"""Finds the images in folders.

Paths are plain strings here: millions of `Path` objects are slow and large.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from .._runtime.errors import ImageError, InputError
from .._runtime.files import PathLike
from ..images.other_formats import HEAD_BYTES, other_format
from ..images.read_image import stored_shape
from .names import has_suffix

_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")
_NEVER_IMAGES = (".cls", ".csv", ".gnd", ".json", ".md", ".names", ".npy", ".npz", ".txt", ".xml")
_FILES_TRIED = 20
_NUMBERS = re.compile(r"(\d+)")


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts s2 before s10, whatever the letter case."""
    parts: list[Any] = _NUMBERS.split(name.casefold())
    parts[1::2] = map(int, parts[1::2])  # Text and numbers alternate.
    return parts, name


def is_visible(name: str) -> bool:
    """Whether a file or folder is the user's own, and not hidden or the system's."""
    return name[0] != "." and name not in _SYSTEM_FOLDERS


def judge_name(name: str) -> bool | None:
    """Whether a file's name promises an image, or None if only the content can tell."""
    if has_suffix(name):
        return True
    if name.lower().endswith(_NEVER_IMAGES):
        return False
    return None


def is_picture(source: str | bytes) -> bool:
    """Whether a file, or a file's content, starts as an image does."""
    try:
        return bool(stored_shape(source))
    except ImageError:
        return False


def is_image(path: str) -> bool:
    """A file named like an image counts unopened, so that damage is reported and not skipped."""
    promised = judge_name(path)
    return is_picture(path) if promised is None else promised


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """A link that loops or is broken is taken for a file, so that reading it reports the cause."""
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


def walk_images(
    folder: PathLike, wanted: Callable[[str], bool] = is_image, _above: tuple[str, ...] = ()
) -> Iterator[str]:
    """The images at any depth under `folder`, in natural order, without hidden or stray files."""
    real = os.path.realpath(folder)
    if real in _above:  # A symbolic link that leads back up.
        return
    names = []
    subfolders = set()
    with os.scandir(folder) as entries:
        for entry in entries:
            if not is_visible(entry.name):
                continue
            if _is_folder(entry):
                subfolders.add(entry.name)
                names.append(entry.name)
            elif wanted(entry.path):
                names.append(entry.name)
    for name in sorted(names, key=natural_key):
        path = os.path.join(folder, name)
        if name in subfolders:
            yield from walk_images(path, wanted, (*_above, real))
        else:
            yield path


def find_images(
    inputs: Iterable[PathLike], wanted: Callable[[str], bool] = is_image
) -> Iterator[str]:
    """The paths of files, and of the `wanted` files in folders. A folder must have some."""
    for given in (os.fspath(name) for name in inputs):
        if not os.path.isdir(given):
            yield given
            continue
        paths = walk_images(given, wanted)
        first = next(paths, None)
        if first is None:
            raise InputError(f"{given}: no images in this folder{other_files(given)}")
        yield first
        yield from paths


def other_files(folder: PathLike) -> str:
    """For a message: what a folder's first files are, if that is a format which is not read."""
    for path in islice(walk_images(folder, os.path.isfile), _FILES_TRIED):
        with suppress(OSError), open(path, "rb") as file:
            if other := other_format(file.read(HEAD_BYTES)):
                return f" that can be read; {path} is {other}"
    return ""
