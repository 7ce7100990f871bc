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
from ..faces.detection import Detector, only_face
from ..faces.preparation import Preparation
from ..images.collection import Item, name_of
from ..inputs.eye_files import EyeFile
from ..inputs.folders import other_files, strip_suffix, walk_images
from ..inputs.labels import LEARNT, LabelPattern, find_splits, label_tree
from ..inputs.lists import read_list

# For each known set, a pattern for the end of an image's path. Its group captures the person.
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
    #: Images that the layout assigns to no person.
    strays: Sequence[str] = ()
    #: Any folders, each the only one at its level, between the folder given and the people's.
    wrappers: Sequence[str] = ()

    def __getitem__(self, rows: Array) -> Dataset:
        parts = {name: mask[rows] for name, mask in self.parts.items()}
        return replace(
            self, items=[self.items[row] for row in rows], labels=self.labels[rows], parts=parts
        )

    @property
    def names(self) -> list[str]:
        """Each image's path."""
        return [name_of(item, index) for index, item in enumerate(self.items)]

    def side(self, learnt: bool) -> Dataset:
        """The parts that may be learnt from, or the others. A set with none is returned whole."""
        masks = [mask for name, mask in self.parts.items() if (name in LEARNT) == learnt]
        return replace(self[np.flatnonzero(np.any(masks, axis=0))], parts={}) if masks else self

    def checked(
        self, detector: Detector | str | None, skip_bad: bool, n_jobs: int | None
    ) -> tuple[Dataset, list[ImageError]]:
        """The usable images, with eyes from `detector`, and the errors that `skip_bad` skipped."""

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
    label_pattern: str | None = None,
    skip_unmatched: bool = False,
) -> Dataset:
    """Read one subfolder for each person, or a set whose layout is known.

    Levels such as train/ and test/ become the set's `parts`.

    Parameters
    ----------
    eyes : path, optional
        An eye file. Without one, FERET's and Scrapshots' own are used if `own_eyes`.
    train_list : path, optional
        For FERET, the stems of the training images.
    label_pattern : str, optional
        A regular expression that captures each image's label, in place of folders and layouts.
    skip_unmatched : bool
        Whether an image that the pattern does not match is left out, and not an error.
    """
    root = Path(folder)
    pattern = None if label_pattern is None else LabelPattern(label_pattern)
    if not root.is_dir():
        raise InputError(f"{root}: not a folder")
    paths = list(walk_images(root))
    try:
        dataset = _labelled(root, paths, pattern, skip_unmatched)
    except InputError as error:
        raise InputError(f"{root}: {error}") from None
    if dataset.layout != "extended-yale-b":
        dataset = replace(dataset, strays=sorted(set(paths) - set(dataset.items)))
    if dataset.layout == "feret":
        dataset = _feret_parts(root, dataset, train_list)
    if train_list is not None and (dataset.layout != "feret" or "train" not in dataset.parts):
        raise InputError(f"{root}: a training list goes with FERET's lists, which are not here")
    if eyes is not None:
        return replace(dataset, items=EyeFile(eyes).locate(dataset.names))
    return replace(dataset, items=_own_eyes(root, dataset)) if own_eyes else dataset


def _labelled(
    root: Path, paths: list[str], pattern: LabelPattern | None, skip_unmatched: bool
) -> Dataset:
    if not paths:
        raise InputError(f"no images in this folder{other_files(root)}")
    inner = [Path(path).relative_to(root).as_posix() for path in paths]
    layout = "folders"
    wrappers: list[str] = []
    labels: list[str | None]
    if pattern is not None:
        # A pattern that fits no file at all is a mistake, whatever may be skipped.
        lenient = skip_unmatched and any(map(pattern.find, inner))
        labels = list(map(pattern.find if lenient else pattern.label, inner))
    elif known := _known_layout(root, inner):
        layout, labels = known
    else:
        labels, wrappers = label_tree(inner)
        if sorted(inner) == sorted("/".join([*wrappers, name]) for name in _ORL):
            layout = "orl"
    rows = [row for row, label in enumerate(labels) if label]
    splits = find_splits(inner)
    items, people = [paths[row] for row in rows], np.array([labels[row] for row in rows])
    parts = _parts([splits[row] for row in rows])
    return Dataset(layout, items, people, parts, wrappers=wrappers)


def _known_layout(root: Path, inner: list[str]) -> tuple[str, list[str | None]] | None:
    """The known set whose naming the paths follow, and each path's label, or None if unusable."""
    for layout, pattern in _LAYOUTS.items():
        found = [re.search(f"{pattern}$", f"/{root.absolute().name}/{name}") for name in inner]
        people = {name: match[1] for name, match in zip(inner, found, strict=True) if match}
        if len(people) > 0.9 * len(inner) and not _sorted_by_user(layout, people):
            unusable = filter(_UNUSABLE_IN_YALE_B.search, inner)
            people |= dict.fromkeys(unusable if layout == "extended-yale-b" else ())
            return layout, [people.get(name) for name in inner]
    return None


def _parts(splits: list[str | None]) -> dict[str, Array]:
    """A mask for each split. The training images are the gallery, unless there is another."""
    if not any(splits):
        return {}
    names = [split or "train" for split in splits]
    if "gallery" not in names:
        names = ["gallery" if name == "train" else name for name in names]
    return {name: np.array(names) == name for name in dict.fromkeys(names)}


def _sorted_by_user(layout: str, people: dict[str, str]) -> bool:
    """Whether the user sorted a flat set into a folder for each person, which then labels it."""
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
        # FERET's discs also hold smaller copies. Prefer the full-size one, in an "images" folder.
        if _stem(path) not in rows or Path(path).parent.name == "images":
            rows[_stem(path)] = row
    parts = {}
    for name, file in lists.items():
        parts[name] = np.zeros(len(dataset.labels), bool)
        for stem in map(_stem, read_list(file)):
            if stem not in rows:
                raise InputError(f"{file}: lists {stem!r}, but there is no such image in {root}")
            parts[name][rows[stem]] = True
    return replace(dataset, parts=parts)[np.flatnonzero(np.any(list(parts.values()), axis=0))]


def _own_eyes(root: Path, dataset: Dataset) -> Sequence[Item]:
    if dataset.layout == "scrapshots" and (listed := min(root.rglob("coords.txt"), default=None)):
        return EyeFile(listed).locate(dataset.names)
    if dataset.layout != "feret":
        return dataset.items
    if truths := {path.stem: path for path in root.rglob("*.gnd")}:
        return [Face(path, _ground_truth(truths.get(_stem(path)))) for path in dataset.names]
    listed = min(root.rglob("coords.3368"), default=None)
    return EyeFile(listed).locate(dataset.names) if listed else dataset.items


def _ground_truth(path: Path | None) -> list[list[float]] | None:
    """The eyes in a .gnd file, whose "left" is the subject's, and so the image's right."""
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
