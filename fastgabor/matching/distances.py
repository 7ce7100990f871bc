"""Histogram intersection, and the L1 distance that gives it for counts."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._runtime import native, simd
from .._runtime.arrays import Array, aligned
from .._runtime.errors import InputError
from .._runtime.jit import inlined, kernel
from .._runtime.native import core
from .._runtime.simd import LANES
from .._runtime.threads import free_threads, parallel_for
from ..images.pixels import as_numbers

# One task pairs this many rows of a, which stay in the second-level cache, with these of b.
_A_ROWS = 32
_B_ROWS = 512
_SEGMENT = 4096
# Waking a thread costs more than comparing fewer values than this.
_PARALLEL_VALUES = 2**23


def histogram_intersection(a: ArrayLike, b: ArrayLike, *, n_jobs: int | None = None) -> Array:
    """The sum of the smaller of each pair of bins, between all rows of `a` and of `b`.

    Parameters
    ----------
    a : array (n, d)
        One histogram in each row, with no negative bins.
    b : array (m, d)
        Likewise. Further axes of both are flattened, so the result of
        `LocalGaborPatterns.histograms` works as it is. Bytes are the fastest type by far.
    n_jobs : int, optional
        Threads; by default every usable core.

    Returns
    -------
    array (n, m)
        int64 and exact if both hold integers, and otherwise float64.

    References
    ----------
    .. [1] M. J. Swain and D. H. Ballard, "Color indexing", IJCV 7(1), 1991.

    Examples
    --------
    >>> import fastgabor as fg
    >>> fg.histogram_intersection([[3, 1, 0]], [[3, 1, 0], [0, 1, 3]])
    array([[4, 1]])
    """
    left = as_numbers(a, "a")
    right = as_numbers(b, "b")
    if left.ndim < 2 or left.shape[1:] != right.shape[1:]:
        raise InputError(
            f"a and b must have shapes (n, d) and (m, d), not {left.shape} and {right.shape}"
        )
    if len(left) > len(right):
        return np.ascontiguousarray(histogram_intersection(right, left, n_jobs=n_jobs).T)
    length = math.prod(left.shape[1:])
    dtype = _common_dtype(left, right)
    right = np.ascontiguousarray(right, dtype).reshape(len(right), length)
    both = aligned((len(left) + 1, length), dtype, np.empty)
    both[:-1] = left.reshape(len(left), length)
    both[-1] = 0
    rows = np.arange(len(right))
    segments = whole_rows(length)
    if right.dtype.kind == "f":
        return _in_tasks(_add_minima, both[:-1], right, rows, segments, 1, n_jobs)[0]
    # sum(min(a, b)) = (sum(a) + sum(b) - L1(a, b)) / 2, and a sum is the distance from zero.
    distances = weighted_distances(both, right, rows, segments, 1, n_jobs)[0]
    sums = weighted_distances(both[:-1], both[-1:], np.arange(1), segments, 1, 1)[0]
    twice = (sums + distances[-1] - distances[:-1]).view(np.uint64)  # It may need the top bit.
    return (twice >> 1).view(np.int64)


def _common_dtype(a: Array, b: Array) -> Any:
    """The narrowest of the kernels' types that holds both exactly."""
    dtype = np.result_type(a, b)
    if dtype.kind in "bu" and dtype.itemsize == 1:
        return np.uint8
    low = np.min([x.min(initial=0) for x in (a, b)])
    high = np.max([x.max(initial=0) for x in (a, b)])
    if not (np.isfinite(low) and np.isfinite(high)):
        raise InputError("the histograms contain NaN or infinity")
    if low < 0:
        raise InputError(f"histograms cannot be negative, but one holds {low}")
    if "f" in (a.dtype.kind, b.dtype.kind):
        return np.float32 if dtype.itemsize <= 4 else np.float64
    if int(high) * (a[:1].size or 1) >= 2**63:
        raise InputError(f"counts as large as {high} could overflow their sum")
    return np.min_scalar_type(high)


def whole_rows(length: int, first: int = 0) -> Array:
    """Segments that cover `length` columns from the `first` on, with a weight of 1, in plane 0."""
    stop = first + length
    runs = [(start, min(_SEGMENT, stop - start), 1, 0) for start in range(first, stop, _SEGMENT)]
    return np.array(runs, np.int64).reshape(-1, 4)


def weighted_distances(
    a: Array, b: Array, rows: Array, segments: Array, planes: int, n_jobs: int | None
) -> Array:
    """L1 distances from every row of counts in `a` to `b[rows]`, as (planes, len(a), len(rows)).

    Each segment, (start, length, weight, plane), is a run of columns whose distance is multiplied
    by `weight` and added to that plane of the result. For speed, sort them by plane and weight.
    """
    add = partial(core.add_distances, native.variant)
    return _in_tasks(add, a, b, rows, segments, planes, n_jobs)


def _in_tasks(
    add: Callable[..., None],
    a: Array,
    b: Array,
    rows: Array,
    segments: Array,
    planes: int,
    n_jobs: int | None,
) -> Array:
    dtype = np.float64 if a.dtype.kind == "f" else np.int64
    out = np.empty((planes, len(a), len(rows)), dtype)
    threads = free_threads(n_jobs) if len(a) * len(rows) * a.shape[1] > _PARALLEL_VALUES else 1
    step = min(_B_ROWS, 4 * (len(rows) // (4 * threads) + 1))
    across = -(-len(rows) // step)

    def work(index: int) -> None:
        top = index // across * _A_ROWS
        left = index % across * step
        part = out[:, top : top + _A_ROWS, left : left + step]
        sums = np.zeros(part.shape, out.dtype)
        add(a[top : top + _A_ROWS], b, rows[left : left + step], segments, sums)
        part[...] = sums

    parallel_for(-(-len(a) // _A_ROWS) * across, work, threads)
    return out


def _add_minima(a: Array, b: Array, rows: Array, segments: Array, out: Array) -> None:
    """For floats, whose sums would lose small bins if they went by way of a distance."""
    _add_segments(a, _read_only(b), rows, segments, out[0])


def _read_only(array: Array) -> Array:
    """A user's array may be read-only, and a kernel would be compiled again for that."""
    view = array.view()
    view.flags.writeable = False
    return view


@inlined
def _least(one: Any, other: Any) -> Any:
    return simd.convert(simd.where(one < other, one, other), np.float64)


@kernel
def _add_segments(a: Array, b: Array, rows: Array, segments: Array, out: Array) -> None:
    """Add to `out` (rows of a, `rows` of b) each segment's sum of min(a, b)."""
    width = a.shape[1]
    for segment in range(len(segments)):
        start = segments[segment, 0]
        stop = start + segments[segment, 1]
        whole = stop - (stop - start) % LANES
        for j in range(len(rows)):
            for i in range(0, len(a), 2):
                other = min(i + 1, len(a) - 1)
                upper = lower = simd.convert(0, np.float64)
                for k in range(start, whole, LANES):
                    right = simd.load(b, rows[j] * width + k)
                    upper += _least(simd.load(a, i * width + k), right)
                    lower += _least(simd.load(a, other * width + k), right)
                for row in range(i, other + 1):
                    sums = upper if row == i else lower
                    out[row, j] += simd.total(sums)
                    for k in range(whole, stop):
                        out[row, j] += min(a[row, k], b[rows[j], k])
