"""Stretches an image to a size."""

import numpy as np
from PIL import Image

from .._runtime.arrays import Array


def resize(image: Array | Image.Image, size: tuple[int, int], sharp: bool = False) -> Array:
    """Stretch an array, or a picture of mode F, to `size` as float32.

    Each result averages all the pixels that it covers. A `sharp` filter lets less fine detail
    through as false patterns, but rings at edges.
    """
    if isinstance(image, np.ndarray):
        pixels = np.ascontiguousarray(image, np.float32)
        if pixels.shape == size:
            return pixels
        image = Image.fromarray(pixels)
    kind = Image.Resampling.LANCZOS if sharp else Image.Resampling.BILINEAR
    return np.asarray(image.resize(size[::-1], kind))
