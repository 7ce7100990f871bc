"""The filters of each convention: the papers', scikit-image's, OpenCV's and IBSI's."""

import math
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

import numpy as np

from .._runtime.checks import check_choice, check_integer, check_number
from .._runtime.errors import InputError
from .kernels import MAX_WINDOW, Gabor, Sampled, odd_window

# scikit-image's names for the borders, which are SciPy's, and ours, which are np.pad's.
_MODES = {
    "reflect": "symmetric",
    "grid-mirror": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "grid-wrap": "wrap",
    "constant": "constant",
    "grid-constant": "constant",
}
#: The border of each tool that kernels may be meant for.
KERNEL_BORDERS = {"scipy": "symmetric", "opencv": "reflect"}


def _frequency(name: str, value: Any) -> float:
    """A frequency in cycles per pixel: above zero, and no higher than sampling can show."""
    return check_number(name, value, 0, 0.5, exclude_low=True)


def _positive(name: str, value: Any) -> float:
    check_number(name, value, 0, exclude_low=True)
    return check_number(name, value, 1e-6, 1e6)


def _numbers(name: str, values: Any) -> list[float]:
    return [check_number(name, value) for value in np.ravel(values).tolist()]


def _number(name: str, value: Any) -> float:
    """One number of any type, such as an array with no axes."""
    if getattr(value, "shape", None) == ():
        value = value.item()
    return check_number(name, value)


def _divisor(name: str, value: Any) -> float:
    """A number of either sign that a formula divides by."""
    number = _number(name, value)
    if not 1e-15 <= abs(number) <= 1e15:
        raise InputError(f"{name} must be from 1e-15 to 1e15 in size, not {value!r}")
    return number


def _forward(frequency: float, theta: float) -> tuple[float, float]:
    """The same wave with no negative frequency, so that scales can be ranked by frequency."""
    half_turn = math.pi if frequency < 0 else 0.0
    return abs(frequency), theta + half_turn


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
    max_frequency = _frequency("max_frequency", max_frequency)
    spacing = check_number("spacing", spacing, 1)
    sigma = _positive("sigma", sigma)
    aspect = _positive("aspect", aspect)
    if window is not None:
        check_integer("window", window, 1, MAX_WINDOW)
    terms: dict[str | None, float | str]
    terms = {"sampled": "sampled", "analytic": math.exp(-(sigma**2) / 2), None: 0.0}
    term = terms[check_choice("dc", dc, terms)]
    for scale in range(n_scales):
        frequency = _frequency("the lowest frequency", max_frequency * spacing**-scale)
        inverse = 2 * math.pi * frequency / sigma  # One over the deviation in pixels.
        # Three deviations of the envelope's longer axis. The small allowance keeps rounding from
        # adding a pixel to a whole number.
        reach = 3 * sigma / (2 * math.pi * frequency) / min(1, aspect) - 1e-9
        side = window or odd_window(reach)
        along = inverse**2
        across = (inverse * aspect) ** 2
        gain = aspect * inverse**2
        for index in range(n_orientations):
            theta = math.pi * index / n_orientations
            yield Gabor(frequency, theta, along, across, gain, (side, side), dc=term)


def given_filters(kernels: Any, like: str, orientations: Any) -> Iterator[Sampled]:
    """The kernels that convolve as a user's would in SciPy or in OpenCV."""
    if not isinstance(kernels, Iterable):
        raise InputError(f"kernels must be a sequence of 2-D arrays, not {kernels!r}")
    given = [] if orientations is None else _numbers("an orientation", orientations)
    angles = iter(given)
    for kernel in kernels:
        one = Sampled.of(kernel, next(angles, None))
        if orientations is not None and one.angle is None:
            raise InputError("there are more kernels than orientations")
        if like == "opencv":
            one = one.correlating()
        yield one
    if next(angles, None) is not None:
        raise InputError("there are more orientations than kernels")


def skimage_border(mode: str, cval: float) -> str:
    """The border that scikit-image's `mode` stands for."""
    border = _MODES[check_choice("mode", mode, _MODES)]
    if border == "constant" and _number("cval", cval):
        raise InputError(f"cval must be 0, not {cval!r}: pad the image with np.pad instead")
    return border


def _skimage_sigma(name: str, given: float | None, frequency: float, bandwidth: float) -> float:
    """A deviation that is not given follows from the bandwidth, and has the frequency's sign."""
    if given is not None:
        return _divisor(name, given)
    octaves = 2.0 ** check_number("bandwidth", _divisor("bandwidth", bandwidth), high=1023)
    periods = 1.0 / math.pi * math.sqrt(math.log(2) / 2.0) * (octaves + 1) / (octaves - 1)
    return periods / _divisor(f"without {name}, the frequency", frequency)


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
    n_stds = _number("n_stds", n_stds)
    offset = _number("offset", offset)
    for frequency, theta in product(_numbers("frequency", frequencies), _numbers("theta", thetas)):
        sx = _skimage_sigma("sigma_x", sigma_x, frequency, bandwidth)
        sy = _skimage_sigma("sigma_y", sigma_y, frequency, bandwidth)
        cos = math.cos(theta)
        sin = math.sin(theta)
        width = odd_window(max(abs(n_stds * sx * cos), abs(n_stds * sy * sin), 1))
        height = odd_window(max(abs(n_stds * sy * cos), abs(n_stds * sx * sin), 1))
        gain = 1 / (2 * math.pi * sx * sy)
        yield Gabor(*_forward(frequency, theta), sx**-2, sy**-2, gain, (height, width), offset)


def opencv_filters(
    ksize: Any, sigmas: Any, thetas: Any, lambd: Any, gammas: Any, psis: Any
) -> Iterator[Gabor]:
    """The kernels that `cv2.filter2D` convolves with when given `cv2.getGaborKernel`'s.

    OpenCV 4 takes either sign of each number and a `gamma` of 0, though OpenCV 5 does not.
    """
    sides = [0] if ksize is None else np.ravel(ksize).tolist()
    if len(sides) not in (1, 2):
        raise InputError(f"ksize must be one integer or (width, height), not {ksize!r}")
    width, height = (check_integer("ksize", s, -(2**31), MAX_WINDOW) for s in (sides[0], sides[-1]))
    combinations = product(
        _numbers("sigma", sigmas),
        _numbers("lambd", lambd),
        _numbers("gamma", gammas),
        _numbers("psi", psis),
        _numbers("theta", thetas),
    )
    for sigma, wavelength, gamma, psi, theta in combinations:
        along = _divisor("sigma", sigma) ** -2
        across = (check_number("gamma", gamma, -1e15, 1e15) / sigma) ** 2
        shape = []
        cos = math.cos(theta)
        sin = math.sin(theta)
        for side, forward, sideways in (height, sin, cos), (width, cos, sin):
            if side > 0:
                shape.append(side // 2 * 2 + 1)
            else:
                sy = sigma / _divisor("without a ksize, gamma", gamma)
                reach = max(abs(3 * sigma * forward), abs(3 * sy * sideways))
                shape.append(odd_window(round(reach)))
        wave = _forward(1 / _divisor("lambd", wavelength), theta)
        yield Gabor(*wave, along, across, 1.0, (shape[0], shape[1]), psi)


def ibsi_filters(
    sigma: float, wavelength: float, gamma: float, thetas: Any, spacing: float
) -> Iterator[Gabor]:
    """The kernels of the Image Biomarker Standardisation Initiative, with lengths in pixels."""
    spacing = _positive("spacing", spacing)
    gamma = _positive("gamma", gamma)
    sigma = _positive("sigma", sigma) / spacing
    frequency = spacing / _positive("wavelength", wavelength)
    if frequency > 0.5:
        raise InputError(
            f"wavelength must be at least two pixels, which is {2 * spacing:g} at a spacing of"
            f" {spacing:g}, not {wavelength!r}"
        )
    # Four deviations of the envelope's longer axis, so that every angle has the same window.
    side = odd_window(4 * sigma / min(1, gamma) - 1e-9)
    for theta in _numbers("theta", thetas):
        yield Gabor(frequency, theta, sigma**-2, (gamma / sigma) ** 2, 1.0, (side, side))
