"""Loads the pixels of one item, as an extractor is to get them.

Worker processes import this, so it must bring in neither Numba nor scikit-learn.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import ImageError, InputError
from ..faces.alignment import Face
from ..faces.preparation import Framed, Preparation
from ..images.collection import Item, Marked, load_bands, load_gray
from .bad_images import attempt_each

#: An item's prepared pixels, and its label image if its regions are to be described.
type Loaded = tuple[Array, Array | None]


@dataclass(frozen=True)
class BandPreparation(Preparation):
    """Prepares each band of an image apart, and gives (bands, H, W)."""

    #: How many every image must have. None until `counted`.
    bands: int | None = None

    def counted(self, items: Sequence[Item], skip_bad: bool) -> BandPreparation:
        """A copy that expects as many bands as the first readable image has."""
        first_page = replace(self, reading=self.reading._replace(one_page=False))
        for item in items:
            found, _ = attempt_each(first_page.load, [unmarked(item)], skip_bad, 1)
            if found:
                return replace(self, bands=len(found[0]))
        raise InputError("none of the images could be read")

    def load(self, item: Item) -> Array:
        """The bands as they are."""
        return self.checked_bands(load_bands(item, self.reading))

    def checked_bands(self, image: Array) -> Array:
        """(bands, ...), if there are as many as expected."""
        if self.bands not in (None, len(image)):
            raise ImageError(f"its bands number {len(image)}, but the first image's {self.bands}")
        return image

    def frame(self, item: Item, n_jobs: int | None = 1) -> Framed:
        plain = Preparation(self.size, self.illumination)  # The bands have been read already.
        bands = [plain.frame(band) for band in self.load(item)]
        return Framed(np.stack([band.pixels for band in bands]), bands[0].framing)

    def correct(self, framed: Array) -> Array:
        return np.stack(list(map(super().correct, framed)))


def unmarked(item: Item) -> Item:
    """An item without its eyes or its label image."""
    return item.image if isinstance(item, Marked) else item


def prepare(preparation: Preparation, item: Item) -> Array:
    """The pixels that an extractor gets. Where nothing is asked for, an array keeps its dtype."""
    steps = preparation.size, preparation.illumination, preparation.detector
    if steps != (None, None, None) or isinstance(item, Face):
        return preparation(item)
    if isinstance(preparation, BandPreparation):
        return preparation.load(item)
    return load_gray(item, preparation.reading)


def load_whole(preparation: Preparation, item: Item) -> Loaded:
    """An item that is described as a whole, and so has no label image."""
    return prepare(preparation, item), None
