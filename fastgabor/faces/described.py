"""Prepared faces, as the recognisers hold them."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from .._runtime.threads import for_each_image
from ..images.collection import Images, as_items, blaming
from .alignment import Face
from .preparation import Preparation

# Pixels a fortieth of a face apart are alike in any portrait, and unrelated in noise.
_LEAST_CORRELATION = 0.3


@dataclass(frozen=True)
class Described:
    """Faces as a recogniser's `describe` gives them.

    Recognisers take these, or any selection `described[rows]`, in place of images, so that
    features are extracted once however often they are used.
    """

    #: float32 (n, H, W), at the recogniser's size and with the lighting corrected.
    pixels: Array
    #: False for blank and noise images.
    plausible: Array
    #: Whether each was aligned by its eyes.
    aligned: Array
    features: Array | None = None
    #: The settings that they were made with.
    settings: object = None

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, rows: Any) -> "Described":
        rows = [rows] if isinstance(rows, Integral) else rows
        features = None if self.features is None else self.features[rows]
        return Described(
            self.pixels[rows], self.plausible[rows], self.aligned[rows], features, self.settings
        )


def as_collection(images: Images) -> Any:
    """Images or described faces, as something with a length to slice."""
    items: Any = images if isinstance(images, Described) else as_items(images)
    if not (isinstance(items, list | tuple) and any(isinstance(one, Described) for one in items)):
        return items
    # scikit-learn's splits take rows one at a time.
    if not all(isinstance(one, Described) and one.settings == items[0].settings for one in items):
        raise InputError("described faces cannot be mixed with images, or with other settings")
    names = "pixels", "plausible", "aligned", "features"
    return replace(
        items[0], **{name: np.concatenate([getattr(one, name) for one in items]) for name in names}
    )


def all_alike(preparation: Preparation, items: Any) -> Preparation:
    """For enrolling: if some faces come with their eyes, the others must not be stretched."""
    by_eyes = isinstance(items, list | tuple) and any(isinstance(item, Face) for item in items)
    return replace(preparation, aligned_only=True) if by_eyes else preparation


def prepare(
    images: Images, preparation: Preparation, n_jobs: int | None, first: int = 0
) -> Described:
    """Frame and correct a collection, whose first image is called number `first` in errors."""
    items = as_items(images)
    assert preparation.size is not None
    pixels = np.empty((len(items), *preparation.size), np.float32)
    plausible, aligned = np.empty((2, len(items)), bool)

    def work(index: int) -> None:
        with blaming(items[index], first + index):
            framed = preparation.frame(items[index])
        pixels[index], plausible[index] = preparation.correct(framed), _has_structure(framed)
        aligned[index] = preparation.detector is not None or isinstance(items[index], Face)

    for_each_image(len(items), work, n_jobs)
    return Described(pixels, plausible, aligned)


def _has_structure(image: Array) -> bool:
    """Whether an image is neither blank nor noise."""
    step = max(1, min(image.shape) // 40)
    samples = image[::step, ::step].astype(np.float64)
    level = samples.mean()
    samples -= level
    energy = np.vdot(samples, samples)
    shared = np.sum(samples[1:] * samples[:-1]) + np.sum(samples[:, 1:] * samples[:, :-1])
    return bool(
        energy > samples.size * (1e-6 * level) ** 2 and shared > 2 * _LEAST_CORRELATION * energy
    )
