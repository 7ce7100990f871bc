"""Brings any image to the size and lighting that a recogniser works with."""

from dataclasses import dataclass
from typing import NamedTuple

from .._runtime.arrays import Array
from .._runtime.checks import check_choice, check_pair
from .._runtime.errors import ImageError, InputError
from ..images.collection import Item, load_gray, load_reduced
from ..images.pixels import check_finite
from ..images.read_image import AS_VIEWED, Reading
from ..images.resizing import MARGIN, resize
from .alignment import FACE_SIZE, FRAMINGS, MAX_SIDE, Face, align, eyes_in
from .detection import Detector, check_detector, only_face
from .illumination import ILLUMINATIONS

#: How an image without eyes was framed: it already had the size, or was stretched to it.
UNTOUCHED = "untouched"
STRETCHED = "stretched"
NOT_ALIGNED = (
    "the model's faces were aligned by their eyes, so this one must be too:"
    " give its `eyes=` (in Python, in a Face), or find them with `detector=`"
)


class Framed(NamedTuple):
    """A face at its final size."""

    pixels: Array
    #: One of the FRAMINGS, UNTOUCHED or STRETCHED.
    framing: str


@dataclass(frozen=True)
class Preparation:
    """Call it on an image, a path or a `Face` to get the pixels that features are taken from.

    Parameters
    ----------
    size : (height, width) or None
        None keeps each image's own size.
    illumination : "gamma", "tan-triggs" or None
    detector : None, "opencv", "yunet" or a callable
        Finds the eyes in images that come without them.
    aligned_only : bool
        Refuse to stretch an image, as it would not be comparable with aligned ones. One that
        already has the size is taken to come from `align_face`.
    framing : "paper" or "wide"
        Where the eyes are aligned to.
    reading : Reading
    """

    size: tuple[int, int] | None = FACE_SIZE
    illumination: str | None = "gamma"
    detector: Detector | str | None = None
    aligned_only: bool = False
    framing: str = "paper"
    reading: Reading = AS_VIEWED

    def __post_init__(self) -> None:
        if self.size is not None:
            object.__setattr__(self, "size", check_pair("size", self.size, MAX_SIDE))
        check_choice("illumination", self.illumination, ILLUMINATIONS)
        check_choice("framing", self.framing, FRAMINGS)
        if self.detector is not None:
            check_detector(self.detector)

    def __call__(self, item: Item) -> Array:
        return self.correct(self.frame(item).pixels)

    def frame(self, item: Item, n_jobs: int | None = 1) -> Framed:
        """Decode, then align where the eyes are given or can be found, and stretch otherwise."""
        if self.detector is not None and not isinstance(item, Face):
            item = only_face(item, self.detector, self.reading, n_jobs)
        if isinstance(item, Face):
            if self.size is None:
                raise InputError("aligning by the eyes needs a size to align to")
            aligned = align(item.image, item.eyes, self.size, self.framing, self.reading)
            return Framed(aligned, self.framing)
        shape, framed = self._stretched(item)
        if not self.aligned_only:
            framing = UNTOUCHED if shape == self.size else STRETCHED
            return Framed(framed, framing)
        if shape != self.size:
            raise ImageError(NOT_ALIGNED)
        if self.framing != "paper":
            framed = align(framed, eyes_in(self.size, "paper"), self.size, self.framing)
        return Framed(framed, self.framing)

    def _stretched(self, item: Item) -> tuple[tuple[int, ...], Array]:
        """An image's own shape, and its pixels at our size."""
        size = self.size
        if size is None:
            gray = load_gray(item, self.reading)
            check_finite(gray)
            return gray.shape, resize(gray, (gray.shape[0], gray.shape[1]))

        def spare(shape: tuple[int, int]) -> float:
            return min(shape[0] / size[0], shape[1] / size[1]) / MARGIN

        image, (height, width), reduction, (left, top) = load_reduced(item, spare, self.reading)
        check_finite(image)
        box = None
        if reduction > 1:  # The reduced image is rounded up to whole pixels.
            box = left, top, left + width / reduction, top + height / reduction
        return (height, width), resize(image, size, box=box)

    def correct(self, framed: Array) -> Array:
        """Correct the lighting of a framed image."""
        return ILLUMINATIONS[self.illumination](framed)
