"""local_binary_pattern: scikit-image's circular LBP."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.checks import check_choice, check_dtype, check_integer, check_number
from .._runtime.jit import inlined, kernel
from .._runtime.simd import LANES
from .._runtime.widths import Unsigned, store_first, unsigned
from ..images.collection import as_stack
from .circle_codes import METHODS, SIGNS, code_count, take_code, walk_signs
from .circle_points import (
    MAX_POINTS,
    MAX_RADIUS,
    PLANE,
    STRIP_ROWS,
    circle,
    copy_centres,
    error_bounds,
    new_planes,
    slab_dtype,
    strip_at,
    walker,
)
from .slabs import for_each_slab

_METHODS = (*METHODS, "var")
_VAR = _METHODS.index("var")
# Each type holds every whole number up to this one.
_HIGHEST_CODES: dict[np.dtype[Any], int] = {
    **{np.dtype(name): np.iinfo(name).max for name in ("u1", "u2", "u4", "u8")},
    **{np.dtype(name): np.iinfo(name).max for name in ("i1", "i2", "i4", "i8")},
    np.dtype(np.float32): 2**24,
    np.dtype(np.float64): 2**53,
}


def local_binary_pattern(
    image: ArrayLike,
    P: int,
    R: float,
    method: str = "default",
    *,
    dtype: DTypeLike | None = None,
    n_jobs: int | None = None,
) -> Array:
    """Compare each pixel with `P` points on a circle, as `skimage.feature`'s function does.

    Points are interpolated bilinearly, with zeros outside the image. Unlike in scikit-image,
    interpolation between equal pixels is exact, so flat areas have one code.

    Parameters
    ----------
    image : real array (H, W) or (..., H, W)
        One grey image, or a stack.
    P : int
        The number of points, up to 64.
    R : float
        The radius in pixels.
    method : str
        "default" has 2^P codes, and "ror" takes the least over rotations. "uniform" has P + 2
        codes and "nri_uniform" P (P - 1) + 3. "var" is the points' variance, NaN where it is 0.
    dtype : optional
        Any integer type, float32 or float64, if it holds every code exactly: `np.uint8` gives
        compact maps. For "var", float32 or float64.
    n_jobs : int, optional
        Threads; by default every usable core.

    Returns
    -------
    array of the same shape
        By default float64 for "var". Codes are int32, or int64 if ``codes * 255`` needs that.
        From 56 points on, "default" and "ror" leave no room for it, and from 63 they are uint64.

    See Also
    --------
    LocalBinaryPatterns : Histograms of these codes, for images or regions.

    References
    ----------
    .. [1] T. Ojala, M. Pietikäinen and T. Mäenpää, "Multiresolution gray-scale and rotation
       invariant texture classification with local binary patterns", IEEE TPAMI 24(7), 2002.

    Examples
    --------
    Of the four points around the centre, two neighbouring ones are at least as bright:

    >>> import fastgabor as fg
    >>> image = [[0, 9, 0], [1, 5, 9], [0, 1, 0]]
    >>> fg.local_binary_pattern(image, P=4, R=1, method="uniform")[1, 1]
    np.int32(2)
    """
    points = check_integer("P", P, 1, MAX_POINTS)
    radius = check_number("R", R, 0, MAX_RADIUS)
    if isinstance(method, str):
        method = method.lower()
    number = _METHODS.index(check_choice("method", method, _METHODS))
    stack = as_stack(image, "image")
    maps = stack.reshape(-1, *stack.shape[-2:])
    if dtype is None:
        wanted = _default_dtype(points, number)
    else:
        wanted = _checked_dtype(dtype, points, number)
    # The Numba kernels write codes as integers of any width, and variances as float64.
    written = wanted if wanted.kind in "iu" else _default_dtype(points, number)
    out = np.empty(maps.shape, written)
    offsets = circle(points, radius)
    margin = int(radius) + 2

    # A slab is whole maps, or rows of one map, so `out[some, rows]` is contiguous.
    def write_variances(padded: Array, some: slice, rows: slice) -> None:
        _variances(padded, margin, rows.start, offsets, out[some, rows])

    def write_codes(padded: Array, some: slice, rows: slice) -> None:
        codes = out[some, rows]
        errors = error_bounds(padded)
        _codes(padded, margin, rows.start, offsets, number, errors, unsigned(codes), codes.shape)

    if number == _VAR:
        for_each_slab(maps, margin, np.float64, write_variances, n_jobs)
    else:
        for_each_slab(maps, margin, slab_dtype(maps.dtype, points), write_codes, n_jobs)
    return out.reshape(stack.shape).astype(wanted, copy=False)


def _default_dtype(points: int, method: int) -> np.dtype[Any]:
    """A type with room for what scripts do to codes: multiply them by 255, or add 1."""
    if method == _VAR:
        return np.dtype(np.float64)
    count = code_count(points, method)
    if count * 255 < 2**31:
        return np.dtype(np.int32)
    if count < 2**63:
        return np.dtype(np.int64)
    return np.dtype(np.uint64)


def _checked_dtype(dtype: Any, points: int, method: int) -> np.dtype[Any]:
    """`dtype`, if it holds every code. Otherwise the error lists the types that do."""
    if method == _VAR:
        return check_dtype(dtype, [np.dtype(np.float32), np.dtype(np.float64)])
    highest = code_count(points, method) - 1
    return check_dtype(dtype, [one for one, most in _HIGHEST_CODES.items() if highest <= most])


@kernel
def _codes(
    padded: Array,
    margin: int,
    first: int,
    circle: Array,
    method: int,
    errors: Array | None,
    out: Unsigned,
    shape: tuple[int, int, int],
) -> None:
    """Write the codes of a slab that starts at its maps' row `first`. `out` has `shape`."""
    count, height, width = shape
    planes = new_planes(padded, margin)
    for image in range(count):
        for top in range(0, height, STRIP_ROWS):
            rows = min(STRIP_ROWS, height - top)
            for x in range(0, width, LANES):
                strip = strip_at(padded, margin, (image, top, x), rows, (first, 0))
                copy_centres(padded, strip, planes)
                walk_signs(padded, circle, strip, planes, errors)
                for y in range(rows):
                    code = take_code(planes, SIGNS + y * LANES, len(circle), method)
                    at = (image * height + top + y) * width + x
                    store_first(out, at, code, width - x)


@inlined
def _add_moments(values: Any, point: int, at: int, sums: Array) -> None:
    """Add one point to the sums that give the variance.

    The four planes hold zeros in place of centres, the first point, the sum of each point's
    difference from the first, and the sum of those differences' squares. Measuring from the first
    point keeps the variance of equal points exactly zero.
    """
    if point == 0:
        simd.store(sums, PLANE + at, values)
    change = values - simd.load(sums, PLANE + at)
    simd.store(sums, 2 * PLANE + at, simd.load(sums, 2 * PLANE + at) + change)
    simd.store(sums, 3 * PLANE + at, simd.load(sums, 3 * PLANE + at) + change * change)


_walk_moments = walker(_add_moments)


@kernel
def _variances(padded: Array, margin: int, first: int, circle: Array, out: Array) -> None:
    count, height, width = out.shape
    sums = new_planes(padded, margin)
    points = len(circle)
    for image in range(count):
        for top in range(0, height, STRIP_ROWS):
            rows = min(STRIP_ROWS, height - top)
            for x in range(0, width, LANES):
                strip = strip_at(padded, margin, (image, top, x), rows, (first, 0))
                _walk_moments(padded, circle, strip, sums, None)
                for y in range(rows):
                    total_at = 2 * PLANE + y * LANES
                    squares_at = 3 * PLANE + y * LANES
                    total = simd.load(sums, total_at)
                    variance = (simd.load(sums, squares_at) - total * total / points) / points
                    variance = simd.where(variance > 0, variance, np.nan)
                    # The next strip starts from zero.
                    simd.store(sums, total_at, simd.like(total, 0))
                    simd.store(sums, squares_at, simd.like(total, 0))
                    at = (image * height + top + y) * width + x
                    simd.store_first(out, at, variance, width - x)
