"""Faces with known eyes, and their alignment."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime import native
from .._runtime.arrays import Array
from .._runtime.checks import check_pair
from .._runtime.errors import ImageError
from .._runtime.native import core
from ..images.collection import Item, Marked, load_pixels
from ..images.pixels import check_finite, gray_part
from ..images.read_image import AS_VIEWED, Reading
from ..images.resizing import resize

FACE_SIZE = (88, 80)
MAX_SIDE = 8192

#: Where the eyes (x, y) land in a face of FACE_SIZE. The wide framing takes in the face's outline.
FRAMINGS = {"paper": ((20, 24), (59, 24)), "wide": ((23.5, 32), (55.5, 32))}


@dataclass(frozen=True, eq=False)
class Face(Marked):
    """An image and where its eyes are. Recognisers align such a face, and stretch a plain image.

    Parameters
    ----------
    image : array (H, W) or (H, W, channels), or whatever `read_image` takes
        The whole photograph.
    eyes : ((x, y), (x, y))
        The eye centres in pixels, the one on the image's left first.
    box : (x, y, width, height), optional
        In whole pixels, within the image. The built-in detectors give it; recognisers ignore it.
    confidence : float, optional
        From 0 to 1, also from the built-in detectors. Their scales are not comparable.

    Examples
    --------
    >>> import fastgabor as fg
    >>> from skimage import data
    >>> face = fg.Face(data.astronaut(), ((203, 101), (247, 103)))
    >>> fg.LocalGaborRecognizer().fit([face], ["Eileen"]).aligned_
    True
    """

    eyes: Any
    box: tuple[int, int, int, int] | None = None
    confidence: float | None = None
    misuse = "a Face is for recognisers; for an extractor, use align_face first"


def _check_eyes(eyes: Any, shape: tuple[int, ...]) -> tuple[complex, complex]:
    """The eyes as points x + iy."""
    if eyes is None:
        raise ImageError("no eye positions are listed for this image")
    try:
        points = np.asarray(eyes, np.float64).tolist()
        (x0, y0), (x1, y1) = points
        left = complex(x0, y0)
        right = complex(x1, y1)
    except TypeError, ValueError:
        raise ImageError(f"eyes must be ((x, y), (x, y)), not {eyes!r}") from None
    if not all(-0.5 <= x <= shape[1] and -0.5 <= y <= shape[0] for x, y in points):
        raise ImageError(
            f"the eyes {points} lie outside the image, {shape[1]} wide and {shape[0]} high"
        )
    if x1 < x0 or abs(right - left) < 1:
        raise ImageError(f"the eyes {points} must be apart, the one on the image's left first")
    return left, right


def align_face(image: Item, eyes: Any, size: tuple[int, int] = FACE_SIZE) -> Array:
    """Rotate, scale and crop a face so that its eyes land on fixed points.

    Parameters
    ----------
    image : array (H, W) or (H, W, channels), or whatever `read_image` takes
        The whole photograph.
    eyes : ((x, y), (x, y))
        The eye centres in pixels, the one on the image's left first.
    size : (height, width)
        In 88 x 80 the eyes land on (20, 24) and (59, 24), and in proportion in other sizes.

    Returns
    -------
    float32 array (height, width)
        In grey. Beyond the image, its edge is repeated.

    Raises
    ------
    ImageError
        If the eyes lie outside the image, coincide or are in the wrong order.

    See Also
    --------
    find_faces : Finds the eyes.

    Examples
    --------
    >>> import fastgabor as fg
    >>> from skimage import data
    >>> fg.align_face(data.astronaut(), eyes=((203, 101), (247, 103))).shape
    (88, 80)
    """
    return align(image, eyes, size, "paper")


def eyes_in(size: tuple[int, int], framing: str) -> list[tuple[float, float]]:
    """Where the eyes land in a face of any size."""
    down = size[0] / FACE_SIZE[0]
    across = size[1] / FACE_SIZE[1]
    return [((x + 0.5) * across - 0.5, (y + 0.5) * down - 0.5) for x, y in FRAMINGS[framing]]


def align(
    image: Item, eyes: Any, size: tuple[int, int], framing: str, reading: Reading = AS_VIEWED
) -> Array:
    """`align_face`, to any of the FRAMINGS."""
    height, width = check_pair("size", size, MAX_SIDE)
    pixels = load_pixels(image, reading)
    left, right = _check_eyes(eyes, pixels.shape)

    # Points are complex and measured from the image's corner, so that scaling needs no offset.
    (x0, y0), (x1, y1) = eyes_in((height, width), framing)
    first = complex(x0 + 0.5, y0 + 0.5)
    second = complex(x1 + 0.5, y1 + 0.5)
    step = (right - left) / (second - first)
    origin = left + 0.5 + 0.5j - step * first

    corners = [origin + step * corner for corner in (0, width, height * 1j, width + height * 1j)]
    margin = 2 + math.ceil(2 * abs(step))
    down = _span([corner.imag for corner in corners], margin)
    across = _span([corner.real for corner in corners], margin)
    crop = gray_part(pixels, (down, across))
    check_finite(crop)
    origin -= complex(across.start, down.start)

    # Interpolation skips pixels when it shrinks. So shrink to twice the wanted resolution by
    # averaging, turn there, and halve by averaging again.
    fine = 2 if abs(step) > 1 else 1
    step /= fine
    reduction = max(1, abs(step))
    rows = math.ceil(crop.shape[0] / reduction)
    columns = math.ceil(crop.shape[1] / reduction)
    shrunk = resize(crop, (rows, columns), sharp=True)
    centre = origin + step * (0.5 + 0.5j)
    tall = rows / crop.shape[0]
    wide = columns / crop.shape[1]
    source_rows = tall * step.real, tall * step.imag, tall * centre.imag - 0.5
    source_columns = -wide * step.imag, wide * step.real, wide * centre.real - 0.5
    turned = np.empty((height * fine, width * fine), np.float32)
    core.warp(native.variant, shrunk, source_rows, source_columns, turned)
    return resize(turned, (height, width))


def _span(places: list[float], margin: int) -> slice:
    """The pixels along one axis that hold some places, with a margin."""
    return slice(max(0, int(min(places)) - margin), int(max(places)) + margin)
