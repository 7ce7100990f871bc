"""Reads the files that come with FERET and Scrapshots: FERET's lists, and the eyes of both."""

import os
from collections.abc import Sequence
from pathlib import Path

from .._runtime.errors import InputError
from .._runtime.files import PathLike
from ..faces.alignment import Face
from .delimited import read_lines
from .eye_files import EyeFile
from .lists import read_list
from .names import strip_suffix

FERET_LISTS = {
    "gallery": "gallery.names",
    "fb": "probe_fafb_expression.names",
    "fc": "probe_fafc_diffcamera_diffillum.names",
    "dup1": "probe_dup1_temporal_zero_to_34_months.names",
    "dup2": "probe_dup2_at_least_18_months.names",
}
_EYE_FILES = {"scrapshots": "coords.txt", "feret": "coords.3368"}


def feret_lists(
    root: Path, paths: Sequence[str], train_list: PathLike | None
) -> dict[str, list[int]]:
    """For each of FERET's lists under `root`, which of the `paths` it names.

    There are none without the gallery's list. The `train_list` is called "train".
    """
    gallery = _find(root, FERET_LISTS["gallery"])
    if gallery is None:
        return {}
    files = {name: gallery.with_name(file) for name, file in FERET_LISTS.items()}
    files = {name: file for name, file in files.items() if file.exists()}
    if train_list is not None:
        files["train"] = Path(train_list)

    rows: dict[str, int] = {}
    for row, path in enumerate(paths):
        # FERET's discs also hold smaller copies. Prefer the full-size one, in an "images" folder.
        if _stem(path) not in rows or Path(path).parent.name == "images":
            rows[_stem(path)] = row
    listed: dict[str, list[int]] = {}
    for name, file in files.items():
        listed[name] = []
        for stem in map(_stem, read_list(file)):
            if stem not in rows:
                raise InputError(f"{file}: lists {stem!r}, but there is no such image in {root}")
            listed[name].append(rows[stem])
    return listed


def own_eyes(root: Path, layout: str, paths: Sequence[str]) -> list[Face] | None:
    """The images as faces, if a known set's own eye positions lie under `root`."""
    if layout == "feret":
        truths = {file.stem: file for file in root.rglob("*.gnd")}
        if truths:
            return [Face(path, _ground_truth(truths.get(_stem(path)))) for path in paths]
    if layout not in _EYE_FILES:
        return None
    file = _find(root, _EYE_FILES[layout])
    if file is None:
        return None
    return EyeFile(file).locate(paths)


def _ground_truth(file: Path | None) -> list[list[float]] | None:
    """The eyes in a .gnd file, whose "left" is the subject's, and so the image's right."""
    if file is None:
        return None
    values = {}
    for _, line in read_lines(file):
        name, _, value = line.partition("=")
        values[name.strip()] = value.split()
    eyes = [values.get("right_eye_coords", []), values.get("left_eye_coords", [])]
    if not all(eyes):
        return None
    try:
        return [[float(x), float(y)] for x, y in eyes]
    except ValueError:
        raise InputError(f"{file}: an eye's position must be two numbers") from None


def _find(root: Path, name: str) -> Path | None:
    """The first file of a name, at any depth."""
    return min(root.rglob(name), default=None)


def _stem(path: str) -> str:
    return strip_suffix(os.path.basename(path))
