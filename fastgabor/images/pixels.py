"""Checks that arrays are grey images, and turns colour to grey."""

import math
from typing import Any

import numpy as np

from .._runtime import native
from .._runtime.arrays import Array
from .._runtime.errors import ImageError, InputError
from .._runtime.native import core
from .lazy_arrays import Window
from .missing import is_masked

MAX_PIXELS = 2**32
LARGEST_VALUE = float(np.finfo(np.float32).max)
#: How many values a pixel has in grey, RGB and RGBA.
CHANNELS = (1, 3, 4)
#: The dtypes that the core reads in place, narrowest first. Others are converted.
READABLE = dict.fromkeys(map(np.dtype, (np.uint8, np.uint16, np.float32, np.float64)))

_WHOLE = slice(None), slice(None)


def as_numbers(
    value: Any, name: str, kinds: str = "buif", error: type[InputError] = InputError
) -> Array:
    """`value` as an array, without a copy, if its dtype is of one of these NumPy kinds."""
    if value is None:
        raise error(f"{name} cannot be None, which cv2.imread gives for a file that it cannot read")
    if is_masked(value):
        raise error(
            f"{name} cannot have masked values here, as only the texture extractors and"
            " gabor_energy leave them out: say what they are with .filled(value) of the array,"
            " which read_array gives for a file"
        )
    try:
        array = np.asarray(value)
    except ValueError:
        raise error(f"{name} must be one array, but its parts differ in size") from None
    if array.dtype.kind not in kinds:
        raise error(f"{name} must hold {_name_of_kinds(kinds)}, not {array.dtype}")
    return array


def _name_of_kinds(kinds: str) -> str:
    if "c" in kinds:
        return "numbers"
    if "f" in kinds:
        return "real numbers"
    return "integers"


def check_image_shape(shape: tuple[int, ...], band_axis: int | None = None) -> int | None:
    """Refuse a shape that is not one image's, and return the axis of its bands, if it has one.

    Unless a `band_axis` of 0 or 2 is given, the bands must be grey, RGB or RGBA. Those come last,
    but a lone band may come first, as rasterio and PyTorch give it.
    """
    if len(shape) == 2:
        axis = None
    elif len(shape) == 3 and band_axis is not None:
        axis = band_axis
    elif len(shape) == 3 and shape[2] in CHANNELS:
        axis = 2
    elif len(shape) == 3 and shape[0] == 1:
        axis = 0
    else:
        raise ImageError(
            f"an image has shape (H, W) or (H, W, 1, 3 or 4), not {shape};"
            " for other bands, filters and texture extractors take `channel_axis=`"
        )
    if axis == 0:
        check_size(*shape[1:])
    else:
        check_size(*shape[:2])
    return axis


def check_size(height: int, width: int) -> None:
    """Refuse an image with no pixels or too many."""
    if not 0 < height * width <= MAX_PIXELS:
        raise ImageError(f"an image must have 1 to {MAX_PIXELS:,} pixels, not {height} x {width}")


def could_be_bands(shape: tuple[int, ...]) -> bool:
    """Whether (..., A, B, C) is as likely to be images (A, B) of C bands as ones C pixels wide.

    Stacks of upright windows, such as 128 x 64 or 28 x 28, must not count.
    """
    bands = shape[-1]
    if bands in (3, 4):
        return True
    # The more bands there would be, the larger the image must be to make that likely.
    ratio = 2 if bands <= 16 else 4
    return min(shape[-3:-1]) > ratio * bands


def check_axes(shape: tuple[int, ...], name: str = "images") -> None:
    """Refuse a shape that is not, or may not be, (..., H, W)."""
    if len(shape) < 2:
        raise InputError(f"{name} must have shape (H, W) or (..., H, W), not {shape}")
    if len(shape) > 2 and shape[-1] in (3, 4):
        raise InputError(
            f"{name} of shape {shape} looks like colour: convert with fastgabor.to_gray or, if"
            " they are bands, give channel_axis"
        )
    if len(shape) > 2 and could_be_bands(shape):
        raise InputError(
            f"{name} of shape {shape} looks like bands: give channel_axis, or move them first;"
            f" pass {name}[..., None, :, :] if they are that narrow"
        )


def check_finite(image: Array) -> None:
    """Refuse pixels that are NaN or do not fit a float32."""
    if image.dtype.kind == "f":
        pixel_range(image)


def pixel_range(image: Array) -> tuple[float, float]:
    """The least and greatest pixel, which must be finite and fit a float32."""
    low = float(image.min())
    high = float(image.max())
    if not -LARGEST_VALUE <= low <= high <= LARGEST_VALUE:
        found = "NaN" if math.isnan(low) else "infinity, or a value too large for float32"
        raise ImageError(f"the pixels contain {found}")
    return low, high


def readable_copy(pixels: Array) -> Array:
    """A C-contiguous copy, in the first of the core's types that holds the pixels exactly."""
    exact = (dtype for dtype in READABLE if np.can_cast(pixels.dtype, dtype))
    return np.array(pixels, next(exact, np.float64), order="C")


def luma(colour: Array, order: str = "rgb") -> Array:
    """float32 (..., H, W) from the first three channels of (..., H, W, channels), by BT.601."""
    return _gray(colour, order, None, None)


def colour_to_gray(colour: Array, order: str = "rgb", window: Window = _WHOLE) -> Array:
    """float32 (..., H, W) from (..., H, W, 3 or 4), or just the rows and columns of a `window`.

    A fourth channel is the opacity, on white. Where it is zero throughout, it is only padding.
    """
    part = colour[..., window[0], window[1], :]
    if colour.shape[-1] == 3:
        return luma(part, order)
    alpha = colour[..., 3]
    # The first pixel usually shows that the opacity is in use, and spares a look at the rest.
    is_used = alpha[..., :1, :1] != 0
    if not is_used.all():
        is_used = alpha.any(axis=(-2, -1), keepdims=True)
    opaque = np.where(is_used, full_scale(colour[..., 3:]), np.float32(0))
    white = np.full_like(opaque, full_scale(colour[..., :3]))
    return _gray(part, order, opaque.ravel(), white.ravel())


def gray_part(image: Array, window: Window = _WHOLE) -> Array:
    """A window of (H, W) or (H, W, 1, 3 or 4), in grey. Grey pixels are not copied."""
    if image.ndim == 2:
        return image[window]
    if image.shape[2] == 1:
        return image[..., 0][window]
    return colour_to_gray(image, window=window)


def _gray(colour: Array, order: str, opaque: Array | None, white: Array | None) -> Array:
    out = np.empty(colour.shape[:-1], np.float32)
    if colour.dtype not in READABLE or not colour.flags.aligned:
        colour = colour.astype(np.float32)
    if out.size:
        stack = colour.reshape(-1, *colour.shape[-3:])
        core.gray(native.variant, stack, order[0] == "b", opaque, white, out)
    return out


def opacity_of(alpha: Array, opaque: Any) -> Array:
    """Alpha (..., H, W) from 0 to 1. Where it is zero throughout, it is only padding."""
    used = alpha.any(axis=(-2, -1), keepdims=True)
    return np.where(used, alpha / np.asarray(opaque, np.float32), np.float32(1))


def is_on_or_off(values: Array) -> bool:
    """Whether there is at most one value besides zero."""
    return bool(np.all((values == 0) | (values == values.max())))


def on_white(gray: Array, opacity: Array, white: Any) -> Array:
    """float32 grey, as it looks on a white page."""
    return (gray * opacity + white * (1 - opacity)).astype(np.float32, copy=False)


def full_scale(channels: Array) -> Any:
    """The value of white, or of opaque, in each image of (..., H, W, channels)."""
    if channels.dtype.kind in "ui":
        white = 65535 if channels.dtype.char == "H" else 255
        return np.float32(white)
    # Floats run to 1 or to 255. Resizing may leave the former a little above 1.
    peak = channels.max(axis=(-3, -2, -1), initial=0)[..., None, None]
    return np.where(peak > 2, np.float32(255), np.float32(1))
