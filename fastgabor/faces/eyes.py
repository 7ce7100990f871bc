"""Finds a face's roll (its sideways tilt) and exact eye centres, which YuNet gives only roughly.

Points are complex numbers x + iy, so that one product both turns and scales them.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .detector_base import opencv

# The rolls that are tried, and the side of the image that they are tried on.
_ROLLS = np.radians(np.arange(-50, 51, 5))
_SIDE = 40
# Eyes are looked for in a strip in which they are this many pixels apart.
_GAP = 32

# The next four are shares of the distance between the eyes, tuned on IMM and Scrapshots.
# The standard deviations of two blurs, whose difference shows dark spots.
_IRIS = 0.042
_SURROUNDINGS = 0.13
# How far (x, y) the rough guess may be off.
_DOUBT = (0.08, 0.13)
# How far the eye's centre lies below its darkest spot, which the lashes pull up.
_DROP = 0.028


class Patch(NamedTuple):
    """Pixels, and where they lie in the photograph."""

    pixels: Array
    #: In the photograph: the first pixel's position, and the offset to the next one in its row.
    origin: complex = 0
    step: complex = 1

    def outside(self, points: Any) -> Any:
        """Points of the patch, as points of the photograph."""
        return self.origin + self.step * points

    def scaled(self, zoom: float) -> Patch:
        """The whole patch, with its sides multiplied by `zoom`."""
        cv2 = opencv()
        zoom = max(zoom, 1 / min(self.pixels.shape[:2]))
        how = cv2.INTER_AREA if zoom < 0.7 else cv2.INTER_LINEAR
        pixels = cv2.resize(self.pixels, None, fx=zoom, fy=zoom, interpolation=how)
        return Patch(pixels, self.outside((0.5 / zoom - 0.5) * (1 + 1j)), self.step / zoom)

    def cut(self, centre: complex, step: complex, shape: tuple[int, int]) -> Patch:
        """Resample the patch about `centre`, a point of the photograph. Edges are repeated."""
        cv2 = opencv()
        source = self
        zoom = abs(self.step / step)
        if zoom < 0.7:  # Interpolation would skip pixels, so average them first.
            middle = (centre - self.origin) / self.step
            radius = math.hypot(*shape) / zoom / 2
            height, width = self.pixels.shape[:2]
            top = int(np.clip(middle.imag - radius, 0, height - 1))
            left = int(np.clip(middle.real - radius, 0, width - 1))
            part = self.pixels[top:, left:][: int(2 * radius) + 2, : int(2 * radius) + 2]
            source = Patch(part, self.outside(complex(left, top)), self.step).scaled(zoom)
        origin = centre - step * complex(shape[1] - 1, shape[0] - 1) / 2
        turn = step / source.step
        start = (origin - source.origin) / source.step
        matrix = np.array([[turn.real, -turn.imag, start.real], [turn.imag, turn.real, start.imag]])
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        border = cv2.BORDER_REPLICATE
        pixels = cv2.warpAffine(source.pixels, matrix, shape[::-1], None, flags, border)
        return Patch(pixels, origin, step)

    def logarithm(self) -> Array:
        """The logarithm of the grey levels, in which a shadow only adds a constant."""
        cv2 = opencv()
        return np.log(cv2.cvtColor(self.pixels, cv2.COLOR_BGR2GRAY) + np.float32(10))


@cache
def _turned_grids() -> tuple[Array, Array]:
    """Points (rolls * side, side, 2) that sample a square at each roll, and a disc of weights."""
    line = np.arange(_SIDE) - (_SIDE - 1) / 2
    middle = (_SIDE - 1) / 2 * (1 + 1j)
    square = line + 1j * line[:, None]
    grids = (middle + np.exp(1j * _ROLLS)[:, None, None] * square).astype(np.complex64)
    disc = np.exp(-((abs(square) / (0.4 * _SIDE)) ** 4)).astype(np.float32)
    return grids.view(np.float32).reshape(-1, _SIDE, 2), disc


def symmetry_roll(around: Patch, centre: complex, size: float) -> float:
    """The roll, in radians, at which the face's horizontal edges best match their mirror images."""
    cv2 = opencv()
    grids, disc = _turned_grids()
    face = around.cut(centre, size / _SIDE, (_SIDE, _SIDE)).logarithm()
    face = cv2.GaussianBlur(face, (0, 0), 0.7)
    turned = cv2.remap(face, grids, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    edges = np.gradient(turned.reshape(-1, _SIDE, _SIDE), axis=1) * disc
    # Mirroring about any column pairs up the columns on one anti-diagonal of these products.
    products = (edges.swapaxes(1, 2) @ edges)[:, ::-1]
    matches = [np.trace(products, at, 1, 2) for at in range(-_SIDE // 6, _SIDE // 6 + 1)]
    energy = np.square(edges).sum(axis=(1, 2))
    return float(_ROLLS[np.argmax(np.max(matches, axis=0) / (energy + 1e-12))])


def darkest_spots(around: Patch, eyes: Array) -> Array:
    """The eyes (2, 2), each moved from a rough guess to the dark spot nearest it."""
    cv2 = opencv()
    left, right = eyes.view(complex).ravel()
    strip = around.cut((left + right) / 2, (right - left) / _GAP, (_GAP, 2 * _GAP))
    shades = strip.logarithm()
    iris = cv2.GaussianBlur(shades, (0, 0), _IRIS * _GAP)
    surroundings = cv2.GaussianBlur(shades, (0, 0), _SURROUNDINGS * _GAP)
    points = np.arange(2 * _GAP) + 1j * np.arange(_GAP)[:, None]
    guesses = (np.array([left, right]) - strip.origin) / strip.step
    away = (points - guesses[:, None, None]) / _GAP
    near = np.exp(-((away.real / _DOUBT[0]) ** 2 + (away.imag / _DOUBT[1]) ** 2) / 2)
    # With a high power, the weighted mean finds the peak, smoothly and to a fraction of a pixel.
    weights = (np.maximum(surroundings - iris, 1e-4) * near) ** 8
    spots = (weights * points).sum(axis=(1, 2)) / weights.sum(axis=(1, 2))
    return strip.outside(spots + 1j * _DROP * _GAP).view(float).reshape(2, 2)
