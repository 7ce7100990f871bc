"""Dot products between rows, for embeddings.

BLAS is no use here. It copies the large matrix before it multiplies, which for one probe takes
longer than the work, and its sums depend on the batch and the threads. Here each sum has one
fixed order, so that a face gets the same score however it is asked for.
"""

from typing import Any

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.jit import inlined, kernel
from .._runtime.simd import LANES
from .._runtime.threads import parallel_for

# One thread's task covers this many values of b. It takes a in panels of this many values, which
# stay in the second-level cache.
_TASK_FLOATS = 2**21
_PANEL_FLOATS = 2**17


def dot_rows(a: Array, b: Array, n_jobs: int | None, rows: Array | None = None) -> Array:
    """a @ b[rows, :d].T as float32, for C-contiguous float32 (n, d) and int16 (m, at least d)."""
    chosen = np.arange(len(b)) if rows is None else rows
    out = np.empty((len(a), len(chosen)), np.float32)
    step = 4 * (_TASK_FLOATS // (4 * a.shape[1] or 1) + 1)
    parallel_for(
        -(-len(chosen) // step),
        lambda i: _dots(a, b, chosen, i * step, min(len(chosen), i * step + step), out),
        n_jobs,
    )
    return out


@inlined
def _floats(array: Array, at: int) -> Any:
    return simd.convert(simd.load(array, at), np.float32)


@inlined
def _add(sums: Any, left: Any, rights: Any) -> Any:
    return (
        simd.multiply_add(left, rights[0], sums[0]),
        simd.multiply_add(left, rights[1], sums[1]),
        simd.multiply_add(left, rights[2], sums[2]),
        simd.multiply_add(left, rights[3], sums[3]),
    )


@inlined
def _finish(
    sums: Any, a: Array, i: int, b: Array, rows: Array, j: int, last: int, out: Array
) -> None:
    """Write row i's four products: each vector's total, plus the columns past the last vector."""
    width = a.shape[1]
    for column in range(j, min(j + 4, last)):
        total = simd.total(sums[column - j])
        for k in range(width - width % LANES, width):
            total += a[i, k] * np.float32(b[rows[column], k])
        out[i, column] = total


@inlined
def _starts(b: Array, rows: Array, j: int, last: int) -> tuple[int, int, int, int]:
    """Where four of the rows start."""
    stride = b.shape[1]
    end = last - 1
    first = rows[min(j, end)] * stride
    second = rows[min(j + 1, end)] * stride
    return first, second, rows[min(j + 2, end)] * stride, rows[min(j + 3, end)] * stride


@kernel
def _dots(a: Array, b: Array, rows: Array, first: int, last: int, out: Array) -> None:
    """Write out[:, first:last]. Four rows of a meet four of b at a time, in 16 vector sums."""
    count, width = a.shape
    panel = 4 * (_PANEL_FLOATS // (4 * width) + 1)
    zero = simd.convert(0, np.float32)
    for top in range(0, count, panel):
        for j in range(first, last, 4):
            # Rows past the end repeat the last one, and their sums are dropped.
            b0, b1, b2, b3 = _starts(b, rows, j, last)
            next0, next1, next2, next3 = _starts(b, rows, j + 4, last)
            for i in range(top, min(top + panel, count), 4):
                a0 = i * width
                a1 = min(i + 1, count - 1) * width
                a2 = min(i + 2, count - 1) * width
                a3 = min(i + 3, count - 1) * width
                s0 = s1 = s2 = s3 = zero, zero, zero, zero
                for k in range(0, width - LANES + 1, LANES):
                    # Fetch b's next four rows early. A step reads half a cache line of each, so
                    # two rows in turn keep pace.
                    if i == top:
                        one = next2 if k & LANES else next0
                        other = next3 if k & LANES else next1
                        simd.prefetch(b, one + k)
                        simd.prefetch(b, other + k)
                    rights = (
                        _floats(b, b0 + k),
                        _floats(b, b1 + k),
                        _floats(b, b2 + k),
                        _floats(b, b3 + k),
                    )
                    s0 = _add(s0, simd.load(a, a0 + k), rights)
                    s1 = _add(s1, simd.load(a, a1 + k), rights)
                    if i + 2 < count:  # One probe and its mirror image need only the first two.
                        s2 = _add(s2, simd.load(a, a2 + k), rights)
                        s3 = _add(s3, simd.load(a, a3 + k), rights)
                for row in range(i, min(i + 4, count)):
                    _finish((s0, s1, s2, s3)[row - i], a, row, b, rows, j, last, out)
