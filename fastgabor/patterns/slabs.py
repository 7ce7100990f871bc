"""Cuts a stack of maps into *slabs*, and hands them to Numba kernels in parallel.

A slab is a padded copy that fits in cache: some rows of one map, or several small maps whole.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._runtime.arrays import Array, round_up
from .._runtime.cache import remembered
from .._runtime.errors import InputError
from .._runtime.simd import LANES
from .._runtime.threads import parallel_for

_SLAB_PIXELS = 2**16
# Spare items after a slab, since the longest vector may be read past its last row.
_SPARE = 64
# Waking a thread costs more than coding fewer pixels than this.
_PARALLEL_PIXELS = 2**19


@remembered
def cut_slabs(shape: tuple[int, ...], margin: int) -> list[tuple[slice, slice]]:
    """The maps and the rows of slabs that cover a stack (maps, H, W)."""
    count, height, width = shape
    stride = _stride(width, margin)
    # A slab of a very wide map outgrows the cache, or else it would be mostly margin.
    fewest_rows = max(8, 4 * margin)
    n_rows = min(height, max(fewest_rows, _SLAB_PIXELS // stride))
    n_maps = max(1, _SLAB_PIXELS // ((n_rows + 2 * margin) * stride))
    return [
        (slice(first, min(first + n_maps, count)), slice(top, min(top + n_rows, height)))
        for first in range(0, count, n_maps)
        for top in range(0, height, n_rows)
    ]


def _stride(width: int, margin: int) -> int:
    # An odd number of vectors keeps the rows from competing for the same places in the cache.
    return (round_up(width + 2 * margin, LANES) + LANES) | LANES


def padded_slab(stack: Array, maps: slice, rows: slice, margin: int, dtype: Any) -> Array:
    """`stack[maps, rows]` at (margin, margin), among its neighbours or zeros beyond the stack.

    Its rows may be read in whole vectors.
    """
    above = min(margin, rows.start)
    pixels = stack[maps, rows.start - above : rows.stop + margin]
    count, height, width = pixels.shape
    padded_height = rows.stop - rows.start + 2 * margin
    stride = _stride(width, margin)
    zeros = np.zeros(count * padded_height * stride + _SPARE, dtype)
    padded = np.ndarray((count, padded_height, stride), dtype, zeros)
    top = margin - above
    padded[:, top : top + height, margin : margin + width] = pixels
    return padded


def for_each_slab(
    stack: Array,
    margin: int,
    dtype: Any,
    work: Callable[[Array, slice, slice], None],
    n_jobs: int | None,
) -> None:
    """Call `work(padded, maps, rows)` with each `padded_slab` of `stack` (maps, H, W)."""
    slabs = cut_slabs(stack.shape, margin)

    def work_on(index: int) -> None:
        maps, rows = slabs[index]
        if stack.dtype.kind == "f" and not np.isfinite(stack[maps, rows]).all():
            raise InputError("the input contains NaN or infinity")
        work(padded_slab(stack, maps, rows, margin, dtype), maps, rows)

    if stack.size <= _PARALLEL_PIXELS:
        n_jobs = 1
    parallel_for(len(slabs), work_on, n_jobs)
