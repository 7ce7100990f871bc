"""The filters of each convention: the papers', scikit-image's and OpenCV's."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from .._runtime.checks import check_choice, check_integer, check_number
from .._runtime.errors import InputError
from .kernels import MAX_WINDOW, Gabor, check_frequency, odd_window


def _positive(name: str, value: Any) -> float:
    check_number(name, value, 0, exclude_low=True)
    return check_number(name, value, 1e-6, 1e6)


def _numbers(name: str, values: Any) -> list[float]:
    return [check_number(name, value) for value in np.ravel(values).tolist()]


def paper_filters(
    n_scales: int,
    n_orientations: int,
    max_frequency: float,
    spacing: float,
    sigma: float,
    aspect: float,
    window: int | None,
    dc: str | None,
) -> Iterator[Gabor]:
    """Equation 1 of both papers, finest scale first."""
    n_scales = check_integer("n_scales", n_scales)
    n_orientations = check_integer("n_orientations", n_orientations)
    max_frequency = check_frequency("max_frequency", max_frequency)
    spacing = check_number("spacing", spacing, 1)
    sigma, aspect = _positive("sigma", sigma), _positive("aspect", aspect)
    if window is not None:
        check_integer("window", window, 1, MAX_WINDOW)
    terms: dict[str | None, float | str]
    terms = {"sampled": "sampled", "analytic": math.exp(-(sigma**2) / 2), None: 0.0}
    term = terms[check_choice("dc", dc, terms)]
    for scale in range(n_scales):
        frequency = check_frequency("the lowest frequency", max_frequency * spacing**-scale)
        inverse = 2 * math.pi * frequency / sigma
        # The small allowance keeps rounding from adding a pixel to a whole number.
        side = window or odd_window(3 * sigma / (2 * math.pi * frequency) / min(1, aspect) - 1e-9)
        along, across, gain = inverse**2, (inverse * aspect) ** 2, aspect * inverse**2
        for turn in range(n_orientations):
            theta = math.pi * turn / n_orientations
            yield Gabor(frequency, theta, along, across, gain, (side, side), dc=term)


def skimage_filters(
    frequencies: Any,
    thetas: Any,
    bandwidth: float,
    sigma_x: float | None,
    sigma_y: float | None,
    n_stds: float,
    offset: float,
) -> Iterator[Gabor]:
    """The kernels of `skimage.filters.gabor_kernel`, whose box shrinks on the diagonals."""
    octaves = 2.0 ** check_number("bandwidth", bandwidth, 1e-6, 100)
    periods = 1.0 / math.pi * math.sqrt(math.log(2) / 2.0) * (octaves + 1) / (octaves - 1)
    n_stds, offset = _positive("n_stds", n_stds), check_number("offset", offset)
    for frequency, theta in product(_numbers("frequency", frequencies), _numbers("theta", thetas)):
        check_frequency("frequency", frequency)
        sx = _positive("sigma_x", periods / frequency if sigma_x is None else sigma_x)
        sy = _positive("sigma_y", periods / frequency if sigma_y is None else sigma_y)
        cos, sin = abs(math.cos(theta)), abs(math.sin(theta))
        width = odd_window(max(n_stds * sx * cos, n_stds * sy * sin, 1))
        height = odd_window(max(n_stds * sy * cos, n_stds * sx * sin, 1))
        gain = 1 / (2 * math.pi * sx * sy)
        yield Gabor(frequency, theta, sx**-2, sy**-2, gain, (height, width), offset)


def opencv_filters(
    ksize: Any, sigma: float, thetas: Any, lambd: Any, gamma: float, psi: float
) -> Iterator[Gabor]:
    """The kernels that `cv2.filter2D` convolves with when given `cv2.getGaborKernel`'s."""
    sides = np.ravel(ksize).tolist()
    if len(sides) not in (1, 2):
        raise InputError(f"ksize must be one integer or (width, height), not {ksize!r}")
    width, height = (check_integer("ksize", s, -1, MAX_WINDOW) for s in (sides[0], sides[-1]))
    sigma, psi = _positive("sigma", sigma), check_number("psi", psi)
    gamma = check_number("gamma", gamma, 0, 1e6)
    for wavelength, theta in product(_numbers("lambd", lambd), _numbers("theta", thetas)):
        check_number("lambd, a wavelength in pixels,", wavelength, 2)
        shape = []
        cos, sin = abs(math.cos(theta)), abs(math.sin(theta))
        for side, forward, sideways in (height, sin, cos), (width, cos, sin):
            if side > 0:
                shape.append(side // 2 * 2 + 1)
            else:
                reach = 3 * sigma * max(forward, sideways / _positive("gamma", gamma))
                shape.append(odd_window(round(reach)))
        along, across = sigma**-2, (gamma / sigma) ** 2
        yield Gabor(1 / wavelength, theta, along, across, 1.0, (shape[0], shape[1]), psi)
