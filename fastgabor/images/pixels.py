"""Checks that arrays are grey images, and turns colour to grey."""

import math
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import ImageError, InputError

MAX_PIXELS = 2**32
LARGEST_VALUE = float(np.finfo(np.float32).max)


def as_numbers(
    value: Any, name: str, kinds: str = "buif", error: type[InputError] = InputError
) -> Array:
    """`value` as an array, without a copy, if its dtype is of one of these NumPy kinds."""
    if value is None:
        raise error(f"{name} cannot be None, which cv2.imread gives for a file that it cannot read")
    if type(value) is not np.ndarray and np.ma.is_masked(value):
        raise error(
            f"{name} cannot have masked values here, as only the texture extractors leave them"
            " out: say what they are with .filled(value)"
        )
    try:
        array = np.asarray(value)
    except ValueError:
        raise error(f"{name} must be one array, but its parts differ in size") from None
    if array.dtype.kind not in kinds:
        wanted = "numbers" if "c" in kinds else "real numbers" if "f" in kinds else "integers"
        raise error(f"{name} must hold {wanted}, not {array.dtype}")
    return array


def check_size(height: int, width: int) -> None:
    """Refuse an image with no pixels or too many."""
    if not 0 < height * width <= MAX_PIXELS:
        raise ImageError(f"an image must have 1 to {MAX_PIXELS:,} pixels, not {height} x {width}")


def could_be_bands(shape: tuple[int, ...]) -> bool:
    """Whether (..., A, B, C) is as likely to be images (A, B) of C bands as ones C pixels wide.

    Stacks of upright windows, such as 128 x 64 or 28 x 28, must not count.
    """
    bands, side = shape[-1], min(shape[-3:-1])
    return bands in (3, 4) or side > bands * (2 if bands <= 16 else 4)


def check_finite(image: Array) -> None:
    """Refuse pixels that are NaN or do not fit a float32."""
    if image.dtype.kind == "f":
        pixel_range(image)


def pixel_range(image: Array) -> tuple[float, float]:
    """The least and greatest pixel, which must be finite and fit a float32."""
    low, high = float(image.min()), float(image.max())
    if not -LARGEST_VALUE <= low <= high <= LARGEST_VALUE:
        found = "NaN" if math.isnan(low) else "infinity, or a value too large for float32"
        raise ImageError(f"the pixels contain {found}")
    return low, high


def luma(colour: Array, order: str = "rgb") -> Array:
    """float32 (...) from the first three channels of (..., channels), by ITU-R BT.601."""
    red, green, blue = (colour[..., "rgb".index(letter)] for letter in order[:3])
    # Whole-number weights keep bytes exact until the one division, so a grey pixel keeps its value.
    gray = np.multiply(red, 299, dtype=np.float32)
    gray += np.multiply(green, 587, dtype=np.float32)
    gray += np.multiply(blue, 114, dtype=np.float32)
    gray /= 1000
    return gray


def colour_to_gray(colour: Array, order: str = "rgb") -> Array:
    """float32 (..., H, W) from (..., H, W, 3 or 4)."""
    if colour.shape[-1] == 3:
        return luma(colour, order)
    opacity = opacity_of(colour[..., 3], full_scale(colour[..., 3:]))
    return on_white(luma(colour, order), opacity, full_scale(colour[..., :3]))


def opacity_of(alpha: Array, opaque: Any) -> Array:
    """Alpha (..., H, W) from 0 to 1. Where it is zero throughout, it is only padding."""
    used = alpha.any(axis=(-2, -1), keepdims=True)
    return np.where(used, alpha / np.asarray(opaque, np.float32), np.float32(1))


def on_white(gray: Array, opacity: Array, white: Any) -> Array:
    return (gray * opacity + white * (1 - opacity)).astype(np.float32, copy=False)


def full_scale(channels: Array) -> Any:
    """The value of white, or of opaque, in each image of (..., H, W, channels)."""
    if channels.dtype.kind in "ui":
        return np.float32(65535 if channels.dtype.char == "H" else 255)
    peak = channels.max(axis=(-3, -2, -1), initial=0)[..., None, None]
    return np.where(peak > 2, np.float32(255), np.float32(1))
