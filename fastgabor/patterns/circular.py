"""local_binary_pattern: scikit-image's circular LBP."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._runtime import simd
from .._runtime.arrays import Array, round_up
from .._runtime.cache import remembered
from .._runtime.checks import check_choice, check_integer, check_number
from .._runtime.jit import inlined, kernel
from .._runtime.simd import LANES
from ..images.collection import as_stack
from .bands import for_each_band

METHODS = ("default", "ror", "uniform", "nri_uniform", "var")
_DEFAULT, _ROR, _UNIFORM, _NRI_UNIFORM, _VAR = range(len(METHODS))
MAX_POINTS, MAX_RADIUS = 64, 1024


def local_binary_pattern(
    image: ArrayLike, P: int, R: float, method: str = "default", *, n_jobs: int | None = None
) -> Array:
    """Compare each pixel with `P` points on a circle, as `skimage.feature`'s function does.

    Points are interpolated bilinearly, with zeros outside the image. Unlike there,
    interpolation between equal pixels is exact, so flat areas have one code.

    Parameters
    ----------
    image : real array (H, W) or (..., H, W)
    P : int
        The number of points, up to 64.
    R : float
        The radius in pixels.
    method : str
        "default" has 2^P codes, and "ror" takes the least over rotations. "uniform" has P + 2
        codes and "nri_uniform" P (P - 1) + 3. "var" is the points' variance, NaN where it is 0.

    Returns
    -------
    array of the same shape: float64 for "var", else integers with room for ``max() + 1``
    """
    points = check_integer("P", P, 1, MAX_POINTS)
    radius = check_number("R", R, 0, MAX_RADIUS)
    kind = METHODS.index(
        check_choice("method", method.lower() if isinstance(method, str) else method, METHODS)
    )
    stack = as_stack(image, "image")
    maps = stack.reshape(-1, *stack.shape[-2:])
    out = np.empty(maps.shape, _code_dtype(points, kind))
    circle, margin = _circle(points, radius), int(radius) + 2
    fractions = _fractions(points, radius, maps.shape[2])
    compute = _variances if kind == _VAR else _codes

    def work(padded: Array, some: slice, rows: slice) -> None:
        compute(padded, margin, rows.start, circle, fractions, kind, out[some, rows])

    for_each_band(maps, margin, np.float64, work, n_jobs)
    return out.reshape(stack.shape)


def _code_dtype(points: int, kind: int) -> Any:
    if kind == _VAR:
        return np.float64
    count = {_UNIFORM: points + 2, _NRI_UNIFORM: points * (points - 1) + 3}.get(kind, 2**points)
    return np.min_scalar_type(count) if count < 2**32 else np.int64 if points < 63 else np.uint64


@remembered
def _circle(points: int, radius: float) -> Array:
    """Each point's (row, column) offset, rounded as scikit-image rounds it."""
    angles = 2 * np.pi * np.arange(points, dtype=np.float64) / points
    return np.round(np.stack([-radius * np.sin(angles), radius * np.cos(angles)], axis=1), 5)


@remembered
def _fractions(points: int, radius: float, width: int) -> Array:
    """How far past a whole column each point lies, for each centre.

    Its last bits vary with the centre. They decide exact ties, which 8-bit photographs are full
    of, so they are rounded here as they are in scikit-image.
    """
    columns = np.arange(round_up(width, LANES)) + _circle(points, radius)[:, 1:]
    return columns - np.floor(columns)


@inlined
def _between(first: Any, second: Any, fraction: Any) -> Any:
    return simd.where(first == second, first, (1 - fraction) * first + fraction * second)


@inlined
def _sample(
    padded: Array, at: int, on_pixel: bool, down: float, fractions: Array, place: int
) -> Any:
    """One point's value for a vector of centres. `at` is the pixel above and left of it."""
    if on_pixel:
        return simd.load(padded, at)
    across, below = simd.load(fractions, place), at + padded.shape[2]
    top = _between(simd.load(padded, at), simd.load(padded, at + 1), across)
    return _between(
        top, _between(simd.load(padded, below), simd.load(padded, below + 1), across), down
    )


@inlined
def _locate(circle: Array, point: int, y: int, stride: int) -> tuple[int, bool, float]:
    """A point's flat offset, whether it falls on a pixel, and how far past a whole row it lies."""
    row, column = circle[point, 0], circle[point, 1]
    above, left = np.floor(row), np.floor(column)
    return (
        int(above) * stride + int(left),
        row == above and column == left,
        y + row - np.floor(y + row),
    )


@kernel
def _codes(
    padded: Array, margin: int, top: int, circle: Array, fractions: Array, kind: int, out: Array
) -> None:
    count, height, width = out.shape
    stride, points = padded.shape[2], len(circle)
    bits = np.zeros(fractions.shape[1], np.uint64)
    for line in range(count * height):
        index, y = divmod(line, height)
        origin = (index * padded.shape[1] + y + margin) * stride + margin
        for point in range(points):
            offset, on_pixel, down = _locate(circle, point, top + y, stride)
            bit = np.uint64(1) << np.uint64(point)
            for x in range(0, width, LANES):
                value = _sample(
                    padded, origin + offset + x, on_pixel, down, fractions, point * len(bits) + x
                )
                code = simd.load(bits, x)
                simd.store(
                    bits, x, simd.where(value >= simd.load(padded, origin + x), code | bit, code)
                )
        for x in range(0, width, LANES):
            label = simd.convert(_label(simd.load(bits, x), points, kind), out.dtype)
            simd.store_first(out, line * width + x, label, width - x)
            simd.store(bits, x, simd.convert(0, np.uint64))


@inlined
def _label(code: Any, points: int, kind: int) -> Any:
    if kind == _DEFAULT:
        return code
    everything = simd.like(code, -1) >> (64 - points)
    if kind == _ROR:
        least = code
        for _ in range(points - 1):
            code = (code >> 1 | code << (points - 1)) & everything
            least = simd.where(code < least, code, least)
        return least
    ones = simd.count_bits(code)
    uniform = simd.count_bits((code ^ code >> 1) & everything >> 1) <= 2
    if kind == _UNIFORM:
        return simd.where(uniform, ones, points + 1)
    # The bits below the lowest one, or below the lowest zero, tell how far the run is rotated.
    first_one = simd.count_bits((code - 1) & (code ^ everything))
    first_zero = simd.count_bits(code & (code + 1 ^ everything))
    rotation = simd.where(first_one == 0, ones - first_zero, points - first_one)
    label = simd.where(ones == 0, 0, 1 + (ones - 1) * points + rotation)
    return simd.where(uniform, label, points * (points - 1) + 2)


@kernel
def _variances(
    padded: Array, margin: int, top: int, circle: Array, fractions: Array, kind: int, out: Array
) -> None:
    count, height, width = out.shape
    stride, points, length = padded.shape[2], len(circle), fractions.shape[1]
    values = np.empty((points, length))
    for line in range(count * height):
        index, y = divmod(line, height)
        origin = (index * padded.shape[1] + y + margin) * stride + margin
        for point in range(points):
            offset, on_pixel, down = _locate(circle, point, top + y, stride)
            for x in range(0, width, LANES):
                place = point * length + x
                simd.store(
                    values,
                    place,
                    _sample(padded, origin + offset + x, on_pixel, down, fractions, place),
                )
        for x in range(0, width, LANES):
            # Measuring from the first point keeps the variance of equal points exactly zero.
            first = simd.load(values, x)
            total = squares = simd.like(first, 0)
            for point in range(1, points):
                step = simd.load(values, point * length + x) - first
                total, squares = total + step, squares + step * step
            variance = (squares - total * total / points) / points
            simd.store_first(
                out, line * width + x, simd.where(variance > 0, variance, np.nan), width - x
            )
