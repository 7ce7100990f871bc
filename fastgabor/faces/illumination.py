"""Corrections for lighting. Each ignores the scale of the pixels, and gives float32."""

from collections.abc import Callable

import numpy as np

from .._runtime.arrays import Array


def gamma(image: Array) -> Array:
    """(100 x pixel / mean + 1) ** 0.2, after shifting negative pixels up to zero."""
    low = image.min()
    shifted = image - low if low < 0 else image
    mean = float(np.add.reduce(shifted, None, np.float64)) / image.size
    unit = mean / 100 if mean > 1e-40 else 1
    relative = shifted / np.float32(unit)
    relative += 1
    return np.power(relative, np.float32(0.2), out=relative)


def tan_triggs(image: Array) -> Array:
    """Gamma, a difference of Gaussians and contrast equalisation (Tan and Triggs, 2010)."""
    from scipy.ndimage import gaussian_filter  # Slow to import, and not on the default path.

    alpha = 0.1
    tau = 10.0
    compressed = gamma(image).astype(np.float64)
    detail = gaussian_filter(compressed, 1.0) - gaussian_filter(compressed, 2.0)
    detail[np.abs(detail) < 1e-9] = 0  # Equalising would blow rounding errors up to a picture.
    if not detail.any():
        return detail.astype(np.float32)
    detail /= np.mean(np.abs(detail) ** alpha) ** (1 / alpha)
    detail /= np.mean(np.minimum(tau, np.abs(detail)) ** alpha) ** (1 / alpha)
    return (tau * np.tanh(detail / tau)).astype(np.float32)


def _unchanged(image: Array) -> Array:
    return image


ILLUMINATIONS: dict[str | None, Callable[[Array], Array]] = {
    "gamma": gamma,
    "tan-triggs": tan_triggs,
    "tan_triggs": tan_triggs,
    "none": _unchanged,
    None: _unchanged,
}
