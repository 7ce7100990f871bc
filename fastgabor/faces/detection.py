"""Finds faces in photographs, with OpenCV's Haar cascades or the user's own detector."""

import math
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import ImageError, InputError, needs_extra
from ..images.collection import Item, load_gray
from ..images.pixels import pixel_range
from ..images.resizing import resize
from .alignment import Face

#: Takes a grey float32 image. Gives one face's ((x, y), (x, y)), a list of those, or None.
Detector: TypeAlias = Callable[[Array], Any]

# Larger photographs are searched at this size.
_SEARCH_PIXELS = 1280 * 960
# Eyes are looked for in a face box of this side, near where they usually are in it.
_BOX = 160
_USUAL_EYES = np.array([[0.315, 0.39], [0.685, 0.39]]) * _BOX
_EYE_CASCADES = ("eye", "lefteye_2splits", "righteye_2splits")
# A face needs this many agreeing windows; and this many more where no eye shows.
_VOTES, _VOTES_WITHOUT_EYES = 3, 12


def as_detector(detector: Any) -> Detector:
    """The callable that a `detector` parameter stands for."""
    if callable(detector):
        return detector  # type: ignore[no-any-return]
    if not (isinstance(detector, str) and detector == "opencv"):
        raise InputError(f"detector must be None, 'opencv' or a callable, not {detector!r}")
    return opencv_eyes


def find_faces(image: Item, detector: Detector | str = "opencv") -> list[Face]:
    """Every face in an image, from left to right, ready for a recogniser.

    Parameters
    ----------
    image : array, Pillow image or path
    detector : "opencv" or a callable
        "opencv" needs the `detect` extra. A callable gets a grey float32 array, and returns
        ((x, y), (x, y)) for one face, a list of those, or None.
    """
    gray = load_gray(image).astype(np.float32, copy=False)
    pixel_range(gray)
    found = as_detector(detector)(gray)
    try:
        eyes = np.asarray([] if found is None else found, np.float64).reshape(-1, 2, 2)
    except (TypeError, ValueError):
        raise InputError(f"a detector must return eyes ((x, y), (x, y)), not {found!r}") from None
    return [Face(gray, pair) for pair in sorted(eyes.tolist())]


def some_faces(image: Item, detector: Detector | str) -> list[Face]:
    """The faces in an image that must show at least one."""
    faces = find_faces(image, detector)
    if not faces:
        raise ImageError("no face found")
    return faces


def only_face(image: Item, detector: Detector | str) -> Face:
    """The face in an image that must show exactly one."""
    faces = some_faces(image, detector)
    if len(faces) > 1:
        raise ImageError(f"{len(faces)} faces found where one is needed; crop the picture")
    return faces[0]


class _Cascades(threading.local):
    """A cascade keeps state while it searches, so each thread loads its own."""

    def __init__(self) -> None:
        self._loaded: dict[str, Any] = {}

    def search(
        self, name: str, image: Array, smallest: int, largest: int = 0
    ) -> tuple[Array, Array]:
        """Boxes (x, y, width, height), and the number of windows that voted for each."""
        if name not in self._loaded:
            with needs_extra("detect", "Finding faces"):
                from cv2 import CascadeClassifier, data

                path = Path(data.haarcascades, f"haarcascade_{name}.xml")
                if not path.exists():
                    raise ImportError("this OpenCV has no cascade files")
            self._loaded[name] = CascadeClassifier(str(path))
        limits = {"minSize": (smallest, smallest), "maxSize": (largest, largest)}
        boxes, votes = self._loaded[name].detectMultiScale2(image, 1.1, _VOTES - 1, **limits)
        return np.reshape(boxes, (-1, 4)), np.ravel(votes)


_cascades = _Cascades()


def _as_bytes(image: Array) -> Array:
    low, high = pixel_range(image)
    return ((image - low) * (255 / (high - low) if high > low else 0)).round().astype(np.uint8)


def opencv_eyes(image: Array) -> list[Array]:
    """The eyes of each upright, frontal face."""
    zoom = min(1.0, math.sqrt(_SEARCH_PIXELS / image.size))
    small = resize(image, (math.ceil(len(image) * zoom), math.ceil(image.shape[1] * zoom)))
    # The cascade wants some room around a face, which a tight portrait lacks.
    margin = min(small.shape) // 8
    padded = np.pad(_as_bytes(small), margin, "edge")
    boxes, votes = _cascades.search("frontalface_alt2", padded, max(24, min(small.shape) // 25))
    faces: list[Array] = []
    taken: list[Array] = []
    for index in np.lexsort((*boxes.T, -votes)):
        x, y, side, _ = box = boxes[index]
        if any(_overlap(box, other) for other in taken):
            continue
        eyes, seen = _eyes_in(_as_bytes(resize(padded[y : y + side, x : x + side], (_BOX, _BOX))))
        if votes[index] >= (_VOTES_WITHOUT_EYES, 2 * _VOTES, _VOTES)[seen]:
            points = (eyes * side / _BOX + (x, y) - margin) / zoom - 0.5
            faces.append(points.clip(0, np.array(image.shape[::-1]) - 1))
            taken.append(box)
    return faces


def _overlap(one: Array, other: Array) -> bool:
    """Whether the centre of the smaller box lies within the larger."""
    apart = np.abs(one[:2] + one[2:] / 2 - other[:2] - other[2:] / 2)
    return bool(apart.max() < max(one[2], other[2]) / 2)


def _eyes_in(face: Array) -> tuple[Array, int]:
    """The eyes in a face box, and how many were seen. An unseen one is put where it usually is."""
    top = _BOX // 8
    found = []
    for name in _EYE_CASCADES:
        boxes, votes = _cascades.search(name, face[top : _BOX * 5 // 8], _BOX // 8, _BOX // 3)
        # The two-split cascades frame the brow too, so the eye lies below their middle.
        centres = boxes[:, :2] + boxes[:, 2:] * (0.5, 0.5 if name == "eye" else 0.6) + (0, top)
        found.append(np.column_stack([centres, votes]))
    candidates = np.concatenate(found)
    eyes, seen = _USUAL_EYES.copy(), 0
    for eye in eyes:
        near = candidates[np.hypot(*(candidates[:, :2] - eye).T) < 0.13 * _BOX]
        if len(near):
            eye[:] = np.average(near[:, :2], axis=0, weights=near[:, 2])
            seen += 1
    return eyes, seen
