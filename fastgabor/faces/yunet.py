"""Finds faces with the YuNet network, through OpenCV.

The network proposes boxes at a few sizes of the photograph, one *sweep* for each size. Each box is
then turned upright, scaled to a fixed size and shown to the network again. This second *look*
decides whether it is a face, and roughly where the eyes are.
"""

import cmath
import math
import threading
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.threads import process_lock
from .detector_base import Sighting, Sweep, is_seen, opencv
from .eyes import Patch, darkest_spots, symmetry_roll
from .yunet_weights import yunet_file

#: Whether `search` wants the image in colour.
COLOUR = True

# A sweep shrinks the photograph until the smallest face that it looks for is this many pixels.
_SMALLEST = 30
# Each sweep looks for faces this many times as small as the last.
_STEP = 4
# Large images are searched in tiles, to bound memory. The overlap holds a sweep's largest face.
_TILE = 1024
_OVERLAP = 192
# If no face is found, the photograph is turned by each of _TURNS and searched again, at _TURNED
# pixels a side.
_TURNS = np.radians([-30, 30])
_TURNED = 256
# The confidence of a box that is worth a second look, and that of a face.
_PROPOSED = 0.25
_CONFIRMED = 0.7
# A second look is this many pixels square. A face's box has about `_FACE` a side in it.
_LOOK = 96
_FACE = 78
# The network reports every face as nearly upright, so rolls that differ by this much or more each
# need their own look.
_SAME_ROLL = math.radians(5)


class _Network(threading.local):
    """A network keeps state while it runs, so each thread loads its own."""

    _loaded: Any = None

    def load(self) -> None:
        if self._loaded is None:
            self._loaded = _load()

    def __call__(self, image: Array) -> Array:
        """Rows of a box (4), five landmarks (10) and a confidence, the most confident first."""
        self._loaded.setInputSize(image.shape[1::-1])
        found = self._loaded.detect(image)[1]
        if found is None:
            return np.empty((0, 15))
        return found.astype(np.float64)


def _load() -> Any:
    cv2 = opencv()
    weights = np.frombuffer(yunet_file(), np.uint8)
    with process_lock:  # OpenCV 5 logs a warning about its own default settings.
        level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        try:
            return cv2.FaceDetectorYN.create("onnx", weights, weights[:0], (32, 32), _PROPOSED)
        finally:
            cv2.utils.logging.setLogLevel(level)


_network = _Network()


def search(image: Array, least: float) -> Iterator[Sweep]:
    """Look for faces of `least` pixels or more in a grey or RGB image."""
    _network.load()  # It may download. Forks wait for a sweep, and must not wait for that.
    return _sweeps(image, least)


def _sweeps(image: Array, least: float) -> Iterator[Sweep]:
    cv2 = opencv()
    dtype = np.uint8 if image.dtype == np.uint8 else np.float32
    image = np.ascontiguousarray(image, dtype)
    image = cv2.normalize(image, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    to_bgr = cv2.COLOR_GRAY2BGR if image.ndim == 2 else cv2.COLOR_RGB2BGR
    photograph = Patch(cv2.cvtColor(image, to_bgr))
    levels = [(least, photograph.scaled(_SMALLEST / least))]
    while levels[-1][0] * _STEP <= min(image.shape[:2]):
        size, level = levels[-1]
        levels.append((size * _STEP, level.scaled(1 / _STEP)))

    seen: list[Sighting] = []
    for size, level in reversed(levels):
        seen = _sweep(photograph, level, seen)
        yield Sweep(size, seen)
    if not seen:  # The network overlooks faint faces that are rolled far.
        height, width = image.shape[:2]
        centre = complex(width, height) / 2
        step = max(height, width, 4 * least) / _TURNED
        for roll in _TURNS:
            level = photograph.cut(centre, cmath.rect(step, roll), (_TURNED, _TURNED))
            seen = _sweep(photograph, level, seen)
            yield Sweep(least, seen)


def _sweep(photograph: Patch, level: Patch, seen: list[Sighting]) -> list[Sighting]:
    """The faces in `seen`, and any others that show in one copy of the photograph."""
    for box, roll in _proposals(level):
        if is_seen(box, seen):
            continue
        face = _confirmed(photograph, box, roll)
        if face and not is_seen(face.box, seen):
            seen = [*seen, face]
    return seen


def _proposals(level: Patch) -> Iterator[tuple[Array, float]]:
    """Boxes in the photograph's pixels, and their rolls, the most confident first."""
    starts = (
        range(0, max(1, side - _OVERLAP), _TILE - _OVERLAP) for side in level.pixels.shape[:2]
    )
    tiles = []
    for top, left in product(*starts):
        tiles.append(_network(level.pixels[top : top + _TILE, left : left + _TILE]))
        tiles[-1][:, :2] += left, top
    rows = np.concatenate(tiles)
    for row in rows[np.argsort(-rows[:, 14], kind="stable")]:
        left, right = row[4:8].view(complex)
        yield _box(level, row), cmath.phase((right - left) * level.step)


def _box(patch: Patch, row: Array) -> Array:
    """The network's box in a patch, as an upright one in the photograph."""
    centre = patch.outside(complex(*row[:2] + row[2:4] / 2))
    size = row[2:4] * abs(patch.step)
    return np.append((centre.real, centre.imag) - size / 2, size)


def _confirmed(photograph: Patch, box: Array, roll: float) -> Sighting | None:
    """The face in a proposed box, if it is one."""
    centre = complex(*box[:2] + box[2:] / 2)
    step = math.sqrt(box[2] * box[3]) / _FACE
    if not step * _FACE >= 4:
        return None
    around = photograph.cut(centre, step, (_LOOK * 3 // 2,) * 2)  # With room to turn in.

    def look(roll: float) -> Sighting | None:
        face = _look(around.cut(centre, cmath.rect(step, roll), (_LOOK, _LOOK)))
        if face is None or face.confidence < _CONFIRMED:
            return None
        return face._replace(eyes=darkest_spots(around, face.eyes))

    axis = symmetry_roll(around, centre, step * _FACE)
    rolls = [axis] if abs(axis - roll) < _SAME_ROLL else [axis, roll]
    tried = [(look(one), one) for one in rolls]
    looks = [(face, one) for face, one in tried if face is not None]
    if not looks:
        return None
    face, roll = max(looks, key=lambda pair: pair[0].confidence)
    for _ in range(3):  # Turn to the line of the eyes and look again, until the roll settles.
        before = roll
        roll = cmath.phase(complex(*face.eyes[1] - face.eyes[0]))
        if abs(roll - before) < _SAME_ROLL:
            break
        face = look(roll) or face
    return face


def _look(patch: Patch) -> Sighting | None:
    """The mean of what the network sees in a patch and in its mirror image, whose errors differ."""
    plain = _network(np.ascontiguousarray(patch.pixels))
    mirrored = _network(np.ascontiguousarray(patch.pixels[:, ::-1]))
    if not (len(plain) and len(mirrored)):
        return None
    x, y, width, height, x0, y0, x1, y1 = mirrored[0, :8]
    last = _LOOK - 1
    row = (plain[0, :8] + (last - x - width, y, width, height, last - x1, y1, last - x0, y0)) / 2
    if not (row[2] > _FACE / 2 and row[6] - row[4] > _FACE / 8):  # Another face, or a profile.
        return None
    eyes = patch.outside(row[4:].view(complex)).view(float).reshape(2, 2)
    return Sighting(eyes, _box(patch, row), (plain[0, 14] + mirrored[0, 14]) / 2)
