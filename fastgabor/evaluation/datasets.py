"""Reads a folder of labelled faces, and recognises the layouts of the well-known sets."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import ImageError, InputError
from .._runtime.files import PathLike, read_lines
from ..batch.preparing import attempt_each
from ..faces.alignment import Face
from ..faces.detection import only_face
from ..faces.eye_files import EyeFile
from ..faces.preparation import Preparation
from ..images.collection import Item, name_of
from ..images.folders import read_list, strip_suffix, walk_images
from ..recognition.labels import clean_name

# The end of every image's path in each set, which captures the person.
_LAYOUTS = {
    "feret": r"/(\d{5})[a-z]{2}\d{3}[a-z_]?_\d{6}\.[^/]+",
    "jaffe": r"/([A-Z]{2})\.[A-Z]{2}\d+\.\d+\.[^/]+",
    "essex": r"/(?:female|male|malestaff)/([^/]+)/[^/]+\.\d+\.[^/]+",
    "yale": r"/(subject\d\d)\.[^/]+",
    "extended-yale-b": r"/(yaleB\d\d)_P\d\d[^/]+",
    "scrapshots": r"/(\d{5})[a-z]{2}\.pgm",
}
_UNUSABLE_IN_YALE_B = re.compile(r"(Ambient\.pgm|\.bad)$", re.IGNORECASE)
_ORL = {f"s{person}/{image}.pgm" for person in range(1, 41) for image in range(1, 11)}

FERET_LISTS = {
    "gallery": "gallery.names",
    "fb": "probe_fafb_expression.names",
    "fc": "probe_fafc_diffcamera_diffillum.names",
    "dup1": "probe_dup1_temporal_zero_to_34_months.names",
    "dup2": "probe_dup2_at_least_18_months.names",
}


@dataclass(frozen=True)
class Dataset:
    """Labelled images."""

    #: The name of a known set, or "folders".
    layout: str
    #: Paths, or `Face`s where the eyes are known.
    items: Sequence[Item]
    labels: Array
    #: Masks for the parts that the set prescribes: "train", "gallery" and sets of probes.
    parts: dict[str, Array] = field(default_factory=dict)
    #: Images that the layout gives to nobody.
    strays: Sequence[str] = ()

    def __getitem__(self, rows: Array) -> "Dataset":
        parts = {name: mask[rows] for name, mask in self.parts.items()}
        return replace(
            self, items=[self.items[row] for row in rows], labels=self.labels[rows], parts=parts
        )

    @property
    def names(self) -> list[str]:
        """Each image's path."""
        return [name_of(item, index) for index, item in enumerate(self.items)]

    def checked(
        self, detector: str | None, skip_bad: bool, n_jobs: int | None
    ) -> tuple["Dataset", list[ImageError]]:
        """With eyes from `detector`. With `skip_bad`, unusable images become errors apart."""

        def check(item: Item) -> Item:
            if detector is not None:
                return Face(item, only_face(item, detector).eyes)
            Preparation().frame(item)
            return item

        kept, skipped = attempt_each(check, self.items, skip_bad, n_jobs)
        return replace(self[np.array(list(kept), int)], items=list(kept.values())), list(
            skipped.values()
        )


def read_dataset(
    folder: PathLike,
    *,
    eyes: PathLike | None = None,
    own_eyes: bool = True,
    train_list: PathLike | None = None,
) -> Dataset:
    """Read one subfolder for each person, or a set whose layout is known.

    Parameters
    ----------
    eyes : path, optional
        An eye file. Without one, FERET's and Scrapshots' own are used if `own_eyes`.
    train_list : path, optional
        For FERET, the stems of the training images.
    """
    root = Path(folder)
    if not root.is_dir():
        raise InputError(f"{root}: not a folder")
    paths = list(walk_images(root))
    dataset = _labelled(root, paths)
    if dataset.layout != "extended-yale-b":
        dataset = replace(dataset, strays=sorted(set(paths) - set(dataset.items)))
    if dataset.layout == "feret":
        dataset = _feret_parts(root, dataset, train_list)
    if train_list is not None and "train" not in dataset.parts:
        raise InputError(f"{root}: a training list goes with FERET's lists, which are not here")
    if eyes is not None:
        return replace(dataset, items=EyeFile(eyes).locate(dataset.names))
    return replace(dataset, items=_own_eyes(root, dataset)) if own_eyes else dataset


def _labelled(root: Path, paths: list[str]) -> Dataset:
    if not paths:
        raise InputError(f"{root}: no images in this folder")
    inner = [Path(path).relative_to(root).as_posix() for path in paths]
    for layout, pattern in _LAYOUTS.items():
        found = [re.search(f"{pattern}$", f"/{root.absolute().name}/{name}") for name in inner]
        people = {path: match[1] for path, match in zip(paths, found, strict=True) if match}
        if len(people) > 0.9 * len(paths) and not _sorted_by_user(layout, people):
            if layout == "extended-yale-b":
                people = {
                    path: name
                    for path, name in people.items()
                    if not _UNUSABLE_IN_YALE_B.search(path)
                }
            return Dataset(layout, list(people), np.array(list(people.values())))
    people = {
        path: clean_name(name.partition("/")[0])
        for path, name in zip(paths, inner, strict=True)
        if "/" in name
    }
    if not people:
        raise InputError(f"{root}: expected one subfolder of images for each person")
    return Dataset(
        "orl" if set(inner) == _ORL else "folders", list(people), np.array(list(people.values()))
    )


def _sorted_by_user(layout: str, people: dict[str, str]) -> bool:
    """Whether a flat set's files were put in a folder for each person, which then names them."""
    folders = {(os.path.dirname(path), person) for path, person in people.items()}
    count = len({folder for folder, _ in folders})
    return layout in ("jaffe", "yale", "scrapshots", "feret") and 1 < count == len(folders)


def _stem(path: str) -> str:
    return strip_suffix(os.path.basename(path))


def _feret_parts(root: Path, dataset: Dataset, train_list: PathLike | None) -> Dataset:
    """Keep the listed images. The lists alone say what an image is for, never its name."""
    gallery = min(root.rglob(FERET_LISTS["gallery"]), default=None)
    if gallery is None:
        return dataset
    lists = {
        name: gallery.with_name(file)
        for name, file in FERET_LISTS.items()
        if gallery.with_name(file).exists()
    }
    if train_list is not None:
        lists["train"] = Path(train_list)
    rows: dict[str, int] = {}
    for row, path in enumerate(dataset.names):
        # The discs hold smaller copies too.
        if _stem(path) not in rows or Path(path).parent.name == "images":
            rows[_stem(path)] = row
    parts = {}
    for name, file in lists.items():
        parts[name] = np.zeros(len(dataset.labels), bool)
        for stem in map(_stem, read_list(file)):
            if stem not in rows:
                raise InputError(f"{file}: lists {stem!r}, but there is no such image in {root}")
            parts[name][rows[stem]] = True
        if not parts[name].any():
            raise InputError(f"{file}: lists no image")
    return replace(dataset, parts=parts)[np.flatnonzero(np.any(list(parts.values()), axis=0))]


def _own_eyes(root: Path, dataset: Dataset) -> Sequence[Item]:
    if dataset.layout == "scrapshots" and (root / "coords.txt").exists():
        return EyeFile(root / "coords.txt").locate(dataset.names)
    if dataset.layout != "feret":
        return dataset.items
    if truths := {path.stem: path for path in root.rglob("*.gnd")}:
        return [Face(path, _ground_truth(truths.get(_stem(path)))) for path in dataset.names]
    listed = min(root.rglob("coords.3368"), default=None)
    return EyeFile(listed).locate(dataset.names) if listed else dataset.items


def _ground_truth(path: Path | None) -> list[list[float]] | None:
    """The eyes in a .gnd file. Its left is the subject's, and so the image's right."""
    pairs = (line.partition("=") for _, line in (read_lines(path) if path else ()))
    values = {name.strip(): value.split() for name, _, value in pairs}
    eyes = [values.get(f"{side}_eye_coords") for side in ("right", "left")]
    try:
        return [[float(x), float(y)] for x, y in eyes] if all(eyes) else None  # type: ignore[misc]
    except ValueError:
        raise InputError(f"{path}: an eye's position must be two numbers") from None


def gallery_and_probes(gallery: Dataset, probes: Dataset, train: Dataset | None = None) -> Dataset:
    """Join separate folders into one set with those parts."""
    sets = {"gallery": gallery, "probes": probes} | ({"train": train} if train else {})
    source = np.repeat(list(sets), [len(one.labels) for one in sets.values()])
    items = [item for one in sets.values() for item in one.items]
    labels = np.concatenate([one.labels for one in sets.values()])
    return Dataset("folders", items, labels, {name: source == name for name in sets})
