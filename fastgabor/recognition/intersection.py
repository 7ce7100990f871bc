"""Histogram intersection: SIMD on bytes, Numba on everything else."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._runtime import native, simd
from .._runtime.arrays import Array
from .._runtime.errors import InputError
from .._runtime.jit import kernel
from .._runtime.simd import LANES
from .._runtime.threads import parallel_for, thread_count
from ..images.pixels import as_numbers

# One task pairs this many rows of a, which stay in the second-level cache, with these of b.
_A_ROWS, _B_ROWS = 32, 256
_SEGMENT = 8192
# Waking a thread costs more than comparing fewer values than this.
_PARALLEL_VALUES = 2**23


def histogram_intersection(a: ArrayLike, b: ArrayLike, *, n_jobs: int | None = None) -> Array:
    """The sum of the smaller of each pair of bins, between all rows of `a` and of `b`.

    Parameters
    ----------
    a : array (n, d)
    b : array (m, d)
        Further axes are flattened, so the result of `histograms` works as it is. Bytes are
        the fastest type by far.

    Returns
    -------
    array (n, m): int64, exact, if both are integers; else float64
    """
    left, right = as_numbers(a, "a"), as_numbers(b, "b")
    if left.ndim < 2 or left.shape[1:] != right.shape[1:]:
        raise InputError(
            f"a and b must have shapes (n, d) and (m, d), not {left.shape} and {right.shape}"
        )
    if len(left) > len(right):
        return np.ascontiguousarray(histogram_intersection(right, left, n_jobs=n_jobs).T)
    length = int(np.prod(left.shape[1:]))
    dtype = _common_dtype(left, right)
    left, right = (np.ascontiguousarray(x, dtype).reshape(len(x), length) for x in (left, right))
    starts = np.arange(0, length, _SEGMENT)
    segments = np.zeros((len(starts), 4), np.int64)
    segments[:, 0], segments[:, 1], segments[:, 2] = (
        starts,
        np.minimum(_SEGMENT, length - starts),
        1,
    )
    return weighted_intersections(left, right, np.arange(len(right)), segments, 1, n_jobs)[0]


def _common_dtype(a: Array, b: Array) -> Any:
    """The narrowest of the kernels' types that holds both exactly."""
    dtype = np.result_type(a, b)
    if dtype.kind in "bu" and dtype.itemsize == 1:
        return np.uint8
    low, high = (
        np.min([x.min(initial=0) for x in (a, b)]),
        np.max([x.max(initial=0) for x in (a, b)]),
    )
    if not (np.isfinite(low) and np.isfinite(high)):
        raise InputError("the histograms contain NaN or infinity")
    if low < 0:
        raise InputError(f"histograms cannot be negative, but one holds {low}")
    if "f" in (a.dtype.kind, b.dtype.kind):
        return np.float32 if dtype.itemsize <= 4 else np.float64
    if int(high) * (a[:1].size or 1) >= 2**63:
        raise InputError(f"counts as large as {high} could overflow their sum")
    return np.uint8 if high < 2**8 else np.uint16 if high < 2**16 else np.int64


def weighted_intersections(
    a: Array, b: Array, rows: Array, segments: Array, planes: int, n_jobs: int | None
) -> Array:
    """Intersect every row of `a` with `b[rows]`, segment by segment: (planes, len(a), len(rows)).

    Each segment is (start, length, weight, plane). Those of one plane should be adjacent, and
    among them those of one weight.
    """
    out = np.empty((planes, len(a), len(rows)), np.float64 if a.dtype.kind == "f" else np.int64)
    if len(a) * len(rows) * a.shape[1] < _PARALLEL_VALUES:
        n_jobs = 1
    step = min(_B_ROWS, 4 * (len(rows) // (4 * thread_count(n_jobs)) + 1))
    across = -(-len(rows) // step)
    intersect = _by_distances if a.dtype == np.uint8 and native.variant else _by_minima

    def work(index: int) -> None:
        top, left = index // across * _A_ROWS, index % across * step
        part = out[:, top : top + _A_ROWS, left : left + step]
        part[...] = intersect(a[top : top + _A_ROWS], b, rows[left : left + step], segments, planes)

    parallel_for(-(-len(a) // _A_ROWS) * across, work, n_jobs)
    return out


def _by_distances(a: Array, b: Array, rows: Array, segments: Array, planes: int) -> Array:
    """sum(min(a, b)) = (sum(a) + sum(b) - L1(a, b)) / 2, and a sum is the distance from zero."""
    zero, first = np.zeros((1, a.shape[1]), np.uint8), np.zeros(1, np.int64)
    sums = np.zeros((planes, len(a), 1), np.int64)
    native.variant.distances(a, zero, first, segments, sums)
    distances = np.zeros((planes, len(a) + 1, len(rows)), np.int64)
    native.variant.distances(np.concatenate([a, zero]), b, rows, segments, distances)
    return (sums + distances[:, -1:] - distances[:, :-1]) >> 1


def _by_minima(a: Array, b: Array, rows: Array, segments: Array, planes: int) -> Array:
    out = np.zeros((planes, len(a), len(rows)), np.float64 if a.dtype.kind == "f" else np.int64)
    # A lane adds up at most _SEGMENT / LANES values, which 32 bits hold for the narrow types.
    lane = np.zeros(0, np.uint32 if a.itemsize <= 2 else out.dtype)
    _add_minima(a, b, rows, segments, lane, out)
    return out


@kernel
def _add_minima(a: Array, b: Array, rows: Array, segments: Array, lane: Array, out: Array) -> None:
    width = a.shape[1]
    for segment in segments:
        first, end, weight, plane = segment[0], segment[0] + segment[1], segment[2], segment[3]
        for start in range(first, end, _SEGMENT):
            stop = min(start + _SEGMENT, end)
            whole = stop - (stop - start) % LANES
            for j in range(len(rows)):
                for i in range(0, len(a), 2):
                    other = min(i + 1, len(a) - 1)
                    upper = lower = simd.convert(0, lane.dtype)
                    for k in range(start, whole, LANES):
                        right = simd.load(b, rows[j] * width + k)
                        one, two = simd.load(a, i * width + k), simd.load(a, other * width + k)
                        upper += simd.convert(simd.where(one < right, one, right), lane.dtype)
                        lower += simd.convert(simd.where(two < right, two, right), lane.dtype)
                    for row in range(i, other + 1):
                        out[plane, row, j] += weight * simd.total(upper if row == i else lower)
                        for k in range(whole, stop):
                            out[plane, row, j] += weight * min(a[row, k], b[rows[j], k])
