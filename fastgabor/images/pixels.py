"""Checks that arrays are grey images, and turns colour to grey."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from .._runtime.arrays import Array
from .._runtime.checks import check_choice
from .._runtime.errors import ImageError, InputError

MAX_PIXELS = 2**32
_PLAIN_MODES = ("1", "L", "I", "I;16", "I;16B", "F", "RGB", "RGBA")
LARGEST_VALUE = float(np.finfo(np.float32).max)


def as_numbers(value: Any, name: str, kinds: str = "buif") -> Array:
    """`value` as an array, without a copy, if its dtype is of one of these NumPy kinds."""
    if isinstance(value, Image.Image) and value.mode not in _PLAIN_MODES:
        value = value.convert("RGBA")  # A palette's indices, say, are not shades.
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"{name} must be one array, but its parts differ in size") from None
    if array.dtype.kind not in kinds:
        wanted = "numbers" if "c" in kinds else "real numbers" if "f" in kinds else "integers"
        raise InputError(f"{name} must hold {wanted}, not {array.dtype}")
    return array


def check_size(height: int, width: int) -> None:
    """Refuse an image with no pixels or too many."""
    if not 0 < height * width <= MAX_PIXELS:
        raise ImageError(f"an image must have 1 to {MAX_PIXELS:,} pixels, not {height} x {width}")


def as_stack(images: ArrayLike, name: str = "images", kinds: str = "buif") -> Array:
    """One (H, W) image or a stack (..., H, W) of them, as an array."""
    stack = as_numbers(images, name, kinds)
    if stack.ndim < 2:
        raise InputError(f"{name} must have shape (H, W) or (..., H, W), not {stack.shape}")
    if stack.ndim > 2 and stack.shape[-1] in (3, 4):
        raise InputError(
            f"{name} of shape {stack.shape} looks like colour: convert with fastgabor.to_gray"
        )
    check_size(*stack.shape[-2:])
    return stack


def pixel_range(image: Array) -> tuple[float, float]:
    """The least and greatest pixel, which must be finite and fit a float32."""
    low, high = float(image.min()), float(image.max())
    if not -LARGEST_VALUE <= low <= high <= LARGEST_VALUE:
        found = "NaN" if math.isnan(low) else "infinity, or a value too large for float32"
        raise ImageError(f"the pixels contain {found}")
    return low, high


def to_gray(images: ArrayLike, order: str = "rgb") -> Array:
    """Convert colour to grey, by the luma weights of ITU-R BT.601.

    Parameters
    ----------
    images : array (..., H, W, 3 or 4)
        A fourth channel is alpha, and lies on white. Grey images pass through.
    order : "rgb" or "bgr"
        OpenCV reads and captures "bgr".

    Returns
    -------
    float32 array (..., H, W), on the scale of the input.
    """
    check_choice("order", order, ("rgb", "bgr", "rgba", "bgra"))
    colour = as_numbers(images, "images")
    if colour.ndim < 3 or colour.shape[-1] not in (3, 4):
        return as_stack(colour).astype(np.float32)
    red, green, blue = (colour[..., "rgb".index(letter)] for letter in order[:3])
    # Whole weights keep bytes exact until the one division, so grey stays itself.
    gray = np.multiply(red, 299, dtype=np.float32)
    gray += np.multiply(green, 587, dtype=np.float32)
    gray += np.multiply(blue, 114, dtype=np.float32)
    gray /= 1000
    if colour.shape[-1] == 3:
        return gray
    opacity = colour[..., 3] / _full_scale(colour[..., 3:])
    return (gray * opacity + _full_scale(colour[..., :3]) * (1 - opacity)).astype(np.float32)


def _full_scale(channels: Array) -> Any:
    """The value of white, or of opaque, in each image."""
    if channels.dtype.kind in "ui":
        return np.float32(65535 if channels.dtype == np.uint16 else 255)
    peak = channels.max(axis=(-3, -2, -1), initial=0)[..., None, None]
    return np.where(peak > 2, np.float32(255), np.float32(1))
