"""Reads a folder of labelled faces into a data set, with its splits and its eyes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import ImageError, InputError
from .._runtime.files import PathLike
from ..batch.bad_images import attempt_each
from ..faces.alignment import Face
from ..faces.detection import Detector, only_face
from ..faces.preparation import Preparation
from ..images.collection import Item, name_of
from ..inputs import known_sets
from ..inputs.eye_files import EyeFile
from ..inputs.folders import find_images
from ..inputs.label_patterns import LabelPattern
from ..inputs.labels import label_people
from ..inputs.trees import LEARNT, find_splits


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
        items = [self.items[row] for row in rows]
        parts = {name: mask[rows] for name, mask in self.parts.items()}
        return replace(self, items=items, labels=self.labels[rows], parts=parts)

    @property
    def names(self) -> list[str]:
        """Each image's path."""
        return [name_of(item, index) for index, item in enumerate(self.items)]

    def side(self, learnt: bool) -> Dataset:
        """The parts that may be learnt from, or the others. A set with none is returned whole."""
        masks = [mask for name, mask in self.parts.items() if (name in LEARNT) == learnt]
        if not masks:
            return self
        return replace(self[_rows_in_any(masks)], parts={})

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
        usable = self[np.array(list(kept), int)]
        return replace(usable, items=list(kept.values())), list(skipped.values())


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
    dataset = _labelled(root, pattern, skip_unmatched)
    if dataset.layout == "feret":
        dataset = _with_feret_parts(root, dataset, train_list)
    if train_list is not None and (dataset.layout != "feret" or "train" not in dataset.parts):
        raise InputError(f"{root}: a training list goes with FERET's lists, which are not here")
    faces = None
    if eyes is not None:
        faces = EyeFile(eyes).locate(dataset.names)
    elif own_eyes:
        faces = known_sets.own_eyes(root, dataset.layout, dataset.names)
    return replace(dataset, items=faces or dataset.items)


def _labelled(root: Path, pattern: LabelPattern | None, skip_unmatched: bool) -> Dataset:
    paths = list(find_images([root]))
    inner = [Path(path).relative_to(root).as_posix() for path in paths]
    try:
        people = label_people(root.absolute().name, inner, pattern, skip_unmatched)
        splits = find_splits(inner)
    except InputError as error:
        raise InputError(f"{root}: {error}") from None
    rows = [row for row, label in enumerate(people.labels) if label]
    items = [paths[row] for row in rows]
    labels = np.array([people.labels[row] for row in rows])
    parts = _parts([splits[row] for row in rows])
    strays = sorted(set(paths) - set(items))
    if people.layout == "extended-yale-b":  # Its unusable images are expected, and need no mention.
        strays = []
    return Dataset(people.layout, items, labels, parts, strays, people.wrappers)


def _parts(splits: list[str | None]) -> dict[str, Array]:
    """A mask for each split. The training images are the gallery, unless there is another."""
    if not any(splits):
        return {}
    names = [split or "train" for split in splits]
    if "gallery" not in names:
        names = ["gallery" if name == "train" else name for name in names]
    return {name: np.array(names) == name for name in dict.fromkeys(names)}


def _with_feret_parts(root: Path, dataset: Dataset, train_list: PathLike | None) -> Dataset:
    """Keep the listed images. The lists alone say what an image is for, never its name."""
    listed = known_sets.feret_lists(root, dataset.names, train_list)
    if not listed:
        return dataset
    every_row = np.arange(len(dataset.labels))
    parts = {name: np.isin(every_row, rows) for name, rows in listed.items()}
    return replace(dataset, parts=parts)[_rows_in_any(list(parts.values()))]


def _rows_in_any(masks: list[Array]) -> Array:
    return np.flatnonzero(np.any(masks, axis=0))


def gallery_and_probes(gallery: Dataset, probes: Dataset, train: Dataset | None = None) -> Dataset:
    """Join separate folders into one set with those parts."""
    sets = {"gallery": gallery, "probes": probes}
    if train is not None:
        sets["train"] = train
    source = np.repeat(list(sets), [len(one.labels) for one in sets.values()])
    items = [item for one in sets.values() for item in one.items]
    labels = np.concatenate([one.labels for one in sets.values()])
    return Dataset("folders", items, labels, {name: source == name for name in sets})
