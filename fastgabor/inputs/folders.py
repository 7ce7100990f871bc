"""Finds the images in folders.

Paths are plain strings here: millions of `Path` objects are slow and large.
"""

import os
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice

from .._runtime.errors import ImageError, InputError
from .._runtime.files import PathLike
from ..images.other_formats import HEAD_BYTES, other_format
from ..images.read_image import stored_shape

_SUFFIXES = re.compile(
    r"\.(avif|bmp|gif|hei[cf]|jfif|jp2|jpe?g|jpe|p[bfgnp]m|png|tiff?|webp)(\.bz2)?$", re.IGNORECASE
)
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")
_NEVER_IMAGES = (".cls", ".csv", ".gnd", ".json", ".md", ".names", ".npy", ".npz", ".txt", ".xml")
_FILES_TRIED = 20
_NUMBERS = re.compile(r"(\d+)")


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts s2 before s10, whatever the letter case."""
    parts = _NUMBERS.split(name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def as_label(name: str) -> str:
    """A person's name in one spelling: macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name)


def strip_suffix(name: str) -> str:
    """A file name without its image extension."""
    return _SUFFIXES.sub("", name)


def is_visible(name: str) -> bool:
    """Whether a file or folder is the user's own, and not hidden or the system's."""
    return name[0] != "." and name not in _SYSTEM_FOLDERS


def judge_name(name: str) -> bool | None:
    """Whether a file's name promises an image, or None if only the content can tell."""
    if _SUFFIXES.search(name):
        return True
    return False if name.lower().endswith(_NEVER_IMAGES) else None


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
    with os.scandir(folder) as entries:
        visible = (e for e in entries if is_visible(e.name))
        found = {e.name: _is_folder(e) for e in visible if _is_folder(e) or wanted(e.path)}
    for name in sorted(found, key=natural_key):
        path = os.path.join(folder, name)
        if found[name]:
            yield from walk_images(path, wanted, (*_above, real))
        else:
            yield path


def _folder_name(folder: str) -> str:
    return as_label(os.path.basename(os.path.abspath(folder)))


def find_images(
    inputs: Iterable[PathLike], wanted: Callable[[str], bool] = is_image
) -> Iterator[tuple[str, str]]:
    """(path, label) for files, and for the `wanted` files in folders.

    The label is the first subfolder of the input or, without one, the folder that holds the file.
    """
    for given in (os.fspath(name) for name in inputs):
        if not os.path.isdir(given):
            yield given, sys.intern(_folder_name(os.path.dirname(given)))
            continue
        prefix, own, empty = len(os.path.join(given, "")), _folder_name(given), True
        for path in walk_images(given, wanted):
            subfolder, inside, _ = path[prefix:].partition(os.sep)
            yield path, sys.intern(as_label(subfolder)) if inside else own
            empty = False
        if empty:
            raise InputError(f"{given}: no images in this folder{other_files(given)}")


def other_files(folder: PathLike) -> str:
    """For a message: what a folder's first files are, if that is a format which is not read."""
    for path in islice(walk_images(folder, os.path.isfile), _FILES_TRIED):
        with suppress(OSError), open(path, "rb") as file:
            if other := other_format(file.read(HEAD_BYTES)):
                return f" that can be read; {path} is {other}"
    return ""
