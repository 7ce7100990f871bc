"""Pairs each image with its label image, and loads the two. Worker processes import this."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import ImageError
from ..faces.preparation import Preparation
from ..images.collection import Item, Marked, fetched_image, name_of
from ..images.label_images import as_labels
from ..images.rasters import as_slices
from ..inputs.label_image_files import find_label_images
from .loading import BandPreparation, Loaded, prepare


@dataclass(frozen=True, eq=False)
class Segmented(Marked):
    """An image with its label image."""

    #: Its place among the job's inputs, which its rows carry.
    number: int
    label_image: Item | None
    #: Why it has no label image, if it has none.
    problem: str = ""
    misuse: ClassVar[str] = "only texture features describe regions"


def with_regions(
    sources: Sequence[Item],
    inputs: Sequence[str],
    folder: Path | None,
    suffix: str,
    all_pages: bool,
    skip_bad: bool,
) -> list[Segmented]:
    """The images, each with the label image that `find_label_images` gives it."""
    matches = find_label_images(sources, inputs, folder, suffix, all_pages, skip_bad)
    items = []
    for number, (source, match) in enumerate(zip(sources, matches, strict=True)):
        if match.problem and not skip_bad:  # Now, and not hours into the job.
            raise ImageError(match.problem, name_of(source, 0))
        items.append(Segmented(source, number, match.labels, match.problem))
    return items


def load_segmented(preparation: Preparation, item: Segmented) -> Loaded:
    """An item's prepared pixels, and the numbers in its label image."""
    if item.label_image is None:
        raise ImageError(item.problem)
    try:
        label_image = as_labels(fetched_image(item.label_image))
    except ImageError as error:
        name = name_of(item.label_image, 0)
        raise ImageError(f"its label image {name}: {error.cause}") from error
    # It has just been checked for soft edges, perhaps in a worker process. An extractor would
    # check it again if it kept a picture editor's dtype.
    if label_image.dtype in (np.uint8, np.uint16):
        label_image = label_image.astype(np.promote_types(label_image.dtype, np.int8))
    if label_image.ndim == 3:
        return _volume(preparation, item.image), label_image
    return prepare(preparation, item.image), label_image


def _volume(preparation: Preparation, item: Item) -> Array:
    """All the pages of a file: (Z, H, W), or (bands, Z, H, W)."""
    reading = preparation.reading
    if not (reading.raw and reading.one_page) or preparation.illumination:
        raise ImageError(
            "its labels are a volume, which does not go with `pages=`, `raw=False`"
            " or `illumination=`"
        )
    if not isinstance(preparation, BandPreparation):
        return np.concatenate([one.read() for one in as_slices(fetched_image(item), None, reading)])
    slices = as_slices(fetched_image(item), 2, reading)
    return preparation.checked_bands(np.stack([one.read() for one in slices], axis=1))
