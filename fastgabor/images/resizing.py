"""Stretches an image to a size."""

import numpy as np

from .._runtime import native
from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .._runtime.native import core

#: A JPEG that is about to be shrunk is decoded at no less than this many times the final size.
#: The decoder rounds to bytes, and this many pixels are needed to average that away in flat areas.
MARGIN = 8

#: Left, top, right and bottom, from the image's corner.
type Box = tuple[float, float, float, float]


@remembered
def _weights(length: int, start: float, stop: float, count: int, sharp: bool) -> tuple[Array, ...]:
    """For each of `count` results, its first pixel and the weights from there on, as in Pillow."""
    step = (stop - start) / count
    centres = start + (np.arange(count) + 0.5) * step
    # When shrinking, the filter widens to cover all the pixels of a result.
    scale = max(step, 1.0)
    lobes = 3 if sharp else 1
    reach = scale * lobes
    taps = min(length, int(2 * reach) + 1)
    firsts = (centres - reach + 0.5).astype(np.int64).clip(0, length - taps)
    apart = np.abs(firsts[:, None] + np.arange(taps) + 0.5 - centres[:, None]) / scale
    if sharp:  # Lanczos's filter.
        weights = np.where(apart < lobes, np.sinc(apart) * np.sinc(apart / lobes), 0)
    else:  # A triangle.
        weights = (1 - apart).clip(0)
    return firsts, weights / weights.sum(axis=1, keepdims=True)


def resize(
    image: Array, size: tuple[int, int], sharp: bool = False, box: Box | None = None
) -> Array:
    """Stretch an image, or the `box` of it, to `size` as float32.

    Each result averages all the pixels that it covers. A `sharp` filter lets less fine detail
    through as false patterns, but rings at edges.
    """
    height, width = image.shape
    if (height, width) == size and box is None:
        return np.ascontiguousarray(image, np.float32)
    if image.dtype.char not in "Bf" or not image.dtype.isnative or not _in_rows(image):
        image = np.array(image, np.float32, order="C")
    left, top, right, bottom = box or (0, 0, width, height)
    down = _weights(height, top, bottom, size[0], sharp)
    across = _weights(width, left, right, size[1], sharp)
    between = np.empty((width, size[0]), np.float32)
    out = np.empty(size, np.float32)
    is_bytes = image.itemsize == 1
    core.resize(native.variant, image.view(np.uint8), is_bytes, *down, between, *across, out)
    return out


def _in_rows(image: Array) -> bool:
    return image.strides[1] == image.itemsize and image.flags.aligned
