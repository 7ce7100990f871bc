"""Finds upright faces and their eyes with OpenCV's Haar cascades, which need no download."""

import math
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import needs_extra
from ..images.pixels import pixel_range
from ..images.resizing import resize
from .detector_base import Sighting, Sweep, is_seen

#: Whether `search` wants the image in colour.
COLOUR = False

# The first sweep shrinks a larger photograph to this many pixels.
_SEARCH_PIXELS = 1280 * 960
# The side of the smallest face that a sweep looks for, in its own pixels.
_SMALLEST = 24
# Eyes are looked for in a face box of this side, near where they usually are in it.
_BOX = 160
_USUAL_EYES = np.array([[0.315, 0.39], [0.685, 0.39]]) * _BOX
_EYE_CASCADES = ("eye", "lefteye_2splits", "righteye_2splits")
# How many overlapping detections a face needs, by the number of eyes that are found in it.
_VOTES = 3
_VOTES_NEEDED = {2: _VOTES, 1: 6, 0: 12}


def _load(name: str) -> Any:
    """One of the cascades that come with OpenCV."""
    with needs_extra("detect", "Finding faces"):
        from cv2 import FILE_STORAGE_MEMORY, CascadeClassifier, FileStorage, data

        path = Path(data.haarcascades, f"haarcascade_{name}.xml")
        if not path.exists():
            raise ImportError("this OpenCV has no cascade files")
    # Python reads the file, since OpenCV on Windows cannot open a path with an accent.
    storage = FileStorage(path.read_text(encoding="utf-8"), FILE_STORAGE_MEMORY)
    cascade = CascadeClassifier()
    cascade.read(storage.getFirstTopLevelNode())
    return cascade


class _Cascades(threading.local):
    """A cascade keeps state while it searches, so each thread loads its own."""

    def __init__(self) -> None:
        self._loaded: dict[str, Any] = {}

    def search(
        self, name: str, image: Array, smallest: int, largest: int = 0
    ) -> tuple[Array, Array]:
        """Boxes (x, y, width, height), and the number of windows that voted for each."""
        if name not in self._loaded:
            self._loaded[name] = _load(name)
        limits = {"minSize": (smallest, smallest), "maxSize": (largest, largest)}
        boxes, votes = self._loaded[name].detectMultiScale2(image, 1.1, _VOTES - 1, **limits)
        return np.reshape(boxes, (-1, 4)), np.ravel(votes)


_cascades = _Cascades()


def _as_bytes(image: Array) -> Array:
    low, high = pixel_range(image)
    scale = 255 / (high - low) if high > low else 0
    return ((image - low) * scale).round().astype(np.uint8)


def search(image: Array, least: float) -> Iterator[Sweep]:
    """Look for faces of `least` pixels or more in a grey float32 image."""
    zoom = min(1.0, math.sqrt(_SEARCH_PIXELS / image.size))
    # A face's box may come out a few steps smaller than the face.
    wanted = 0.6 * least
    size = max(_SMALLEST / zoom, min(image.shape) / 25, wanted)
    seen = _sweep(image, zoom, size, 0, [])
    yield Sweep(size / 0.6, seen)
    if size > least:
        zoom = _SMALLEST / (0.8 * least)
        yield Sweep(least, _sweep(image, zoom, _SMALLEST / zoom, 2 * size, seen))


def _sweep(
    image: Array, zoom: float, least: float, most: float, seen: list[Sighting]
) -> list[Sighting]:
    """The faces in `seen`, and any others between two sizes. A `most` of 0 is no limit."""
    small = resize(image, (math.ceil(len(image) * zoom), math.ceil(image.shape[1] * zoom)))
    # The cascade wants some room around a face, which a tight portrait lacks.
    largest = most * zoom or math.inf
    margin = int(min(*small.shape, largest)) // 8
    padded = np.pad(_as_bytes(small), margin, "edge")
    sizes = int(least * zoom + 1e-6), int(most * zoom)
    boxes, votes = _cascades.search("frontalface_alt2", padded, *sizes)
    for index in np.lexsort((*boxes.T, -votes)):
        x, y, side, _ = boxes[index]
        box = np.array([x - margin, y - margin, side, side]) / zoom
        if is_seen(box, seen):
            continue
        face = resize(padded[y : y + side, x : x + side], (_BOX, _BOX))
        eyes, shown = _eyes_in(_as_bytes(face))
        if votes[index] >= _VOTES_NEEDED[shown]:
            confidence = votes[index] / (votes[index] + _VOTES)
            seen = [*seen, Sighting(eyes * box[2] / _BOX + box[:2] - 0.5, box, confidence)]
    return seen


def _eyes_in(face: Array) -> tuple[Array, int]:
    """The eyes in a face box, and how many were seen. An unseen one is put where it usually is."""
    top = _BOX // 8
    found = []
    for name in _EYE_CASCADES:
        boxes, votes = _cascades.search(name, face[top : _BOX * 5 // 8], _BOX // 8, _BOX // 3)
        # The "2splits" cascades frame the brow too, so the eye lies below their boxes' middle.
        depth = 0.5 if name == "eye" else 0.6
        centres = boxes[:, :2] + boxes[:, 2:] * (0.5, depth) + (0, top)
        found.append(np.column_stack([centres, votes]))
    candidates = np.concatenate(found)
    eyes = _USUAL_EYES.copy()
    seen = 0
    for eye in eyes:
        near = candidates[np.hypot(*(candidates[:, :2] - eye).T) < 0.13 * _BOX]
        if len(near):
            eye[:] = np.average(near[:, :2], axis=0, weights=near[:, 2])
            seen += 1
    return eyes, seen
