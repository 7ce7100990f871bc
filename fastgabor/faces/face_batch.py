"""Prepared faces, as the recognisers hold them."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import ImageError, InputError
from .._runtime.forks import unforked
from .._runtime.threads import for_each_image
from ..images.collection import Images, as_items, blaming
from ..images.resizing import resize
from .alignment import FACE_SIZE, FRAMINGS, Face
from .illumination import gamma
from .preparation import NOT_ALIGNED, STRETCHED, UNTOUCHED, Preparation

# An image whose pixels correlate less than this at a fortieth of its side apart is taken for noise.
# In any portrait such pixels are alike.
_LEAST_CORRELATION = 0.3


@dataclass(frozen=True)
class FaceBatch:
    """Faces as a recogniser's `describe` gives them.

    Recognisers take these, or any selection `described[rows]`, in place of images, so that
    features are extracted once however often they are used.
    """

    #: float32 (n, H, W), at the recogniser's size and with the lighting corrected.
    pixels: Array
    #: False for blank and noise images.
    plausible: Array
    #: How each was framed; see `Framed`.
    framings: Array
    features: Array | None = None
    #: The same faces at the default size and lighting, or None if no such copy is needed.
    standard: FaceBatch | None = None
    #: The recogniser's settings when it described the faces.
    settings: object = None

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, rows: Any) -> FaceBatch:
        rows = [rows] if isinstance(rows, Integral) else rows
        parts = {name: getattr(self, name) for name in _PARTS}
        return replace(
            self, **{name: part[rows] for name, part in parts.items() if part is not None}
        )


_PARTS = "pixels", "plausible", "framings", "features", "standard"


def _joined(some: list[Any]) -> Any:
    """Several batches, or the same part of each, as one."""
    if some[0] is None:
        return None
    if isinstance(some[0], np.ndarray):
        return np.concatenate(some)
    parts = {name: _joined([getattr(one, name) for one in some]) for name in _PARTS}
    return replace(some[0], **parts)


def as_collection(images: Images) -> Any:
    """Images or described faces, as one collection that has a length and can be sliced."""
    items: Any = images if isinstance(images, FaceBatch) else as_items(images)
    if not (isinstance(items, list | tuple) and any(isinstance(one, FaceBatch) for one in items)):
        return items
    # scikit-learn's splits index a `FaceBatch` row by row, and pass on a list of single faces.
    if not all(isinstance(one, FaceBatch) and one.settings == items[0].settings for one in items):
        raise InputError("described faces cannot be mixed with images, or with other settings")
    return _joined(list(items))


def for_first_faces(preparation: Preparation, items: Any) -> Preparation:
    """A new model's preparation. If any of its faces is aligned, all must be, now and later."""
    if isinstance(items, FaceBatch):
        framing = next((name for name in FRAMINGS if name in items.framings), None)
    elif preparation.detector or has_eyes(items):
        framing = preparation.framing
    else:
        framing = None
    # Crops that come from `align_face` have the paper's framing, so aligned probes get that.
    return replace(
        preparation, aligned_only=bool(framing), framing=framing or "paper", detector=None
    )


def has_eyes(items: Any) -> bool:
    """Whether any of a collection comes with its eyes, or was aligned by them."""
    if isinstance(items, FaceBatch):
        return any(name in items.framings for name in FRAMINGS)
    return not isinstance(items, np.ndarray) and any(isinstance(item, Face) for item in items)


def check_framings(faces: FaceBatch, preparation: Preparation, first: int) -> None:
    """Refuse described faces that `preparation` would have refused, or framed otherwise."""
    if not preparation.aligned_only:
        return
    fitting = [preparation.framing]
    if preparation.framing == "paper":  # A crop of the right size may come from `align_face`.
        fitting.append(UNTOUCHED)
    for index in np.flatnonzero(~np.isin(faces.framings, fitting)):
        name = f"image {first + index}"
        if faces.framings[index] == STRETCHED:
            raise ImageError(NOT_ALIGNED, name)
        raise ImageError(
            "it was framed unlike the model's faces: describe it with the fitted model", name
        )


def prepare(
    images: Images, preparation: Preparation, standard: bool, n_jobs: int | None, first: int = 0
) -> FaceBatch:
    """Frame and correct a collection, whose first image is called number `first` in errors."""
    items = as_items(images)
    assert preparation.size is not None
    pixels = np.empty((len(items), *preparation.size), np.float32)
    copies = len(items) if standard else 0
    standard_pixels = np.empty((copies, *FACE_SIZE), np.float32)
    plausible = np.empty(len(items), bool)
    framings = np.full(len(items), STRETCHED)

    def work(index: int) -> None:
        with blaming(items[index], first + index):
            framed, framings[index] = preparation.frame(items[index], n_jobs)
        pixels[index] = preparation.correct(framed)
        plausible[index] = _has_structure(framed)
        if standard:
            standard_pixels[index] = gamma(resize(framed, FACE_SIZE))

    for_each_image(len(items), work, n_jobs)
    faces = FaceBatch(pixels, plausible, framings)
    if not standard:
        return faces
    return replace(faces, standard=replace(faces, pixels=standard_pixels))


def _has_structure(image: Array) -> bool:
    """Whether an image is neither blank nor noise."""
    step = max(1, min(image.shape) // 40)
    samples = image[::step, ::step].astype(np.float64)
    # A few hot or dead pixels would outweigh all the rest.
    ranked = np.sort(samples, axis=None)
    few = samples.size // 100
    samples.clip(ranked[few], ranked[-1 - few], out=samples)
    level = samples.mean()
    samples -= level
    with unforked():  # BLAS shares long vectors among its threads.
        energy = np.vdot(samples, samples)
    shared = np.sum(samples[1:] * samples[:-1]) + np.sum(samples[:, 1:] * samples[:, :-1])
    is_blank = energy <= samples.size * (1e-6 * level) ** 2
    is_noise = shared <= 2 * _LEAST_CORRELATION * energy
    return not (is_blank or is_noise)
