"""Feeds the pattern kernels, in parallel, with *slabs*: padded, cache-sized runs of rows."""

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
    tall = min(height, max(8, 4 * margin, _SLAB_PIXELS // stride))
    group = max(1, _SLAB_PIXELS // ((tall + 2 * margin) * stride))
    return [
        (slice(first, min(first + group, count)), slice(top, min(top + tall, height)))
        for first in range(0, count, group)
        for top in range(0, height, tall)
    ]


def _stride(width: int, margin: int) -> int:
    # An odd number of vectors keeps the rows from competing for the same places in the cache.
    return round_up(width + 2 * margin, LANES) + LANES | LANES


def padded_slab(stack: Array, maps: slice, rows: slice, margin: int, dtype: Any) -> Array:
    """`stack[maps, rows]` at (margin, margin), among its neighbours or zeros beyond the stack.

    Its rows may be read in whole vectors.
    """
    above, width = min(margin, rows.start), stack.shape[2]
    pixels = stack[maps, rows.start - above : rows.stop + margin]
    count, height, _ = pixels.shape
    tall, stride = rows.stop - rows.start + 2 * margin, _stride(width, margin)
    zeros = np.zeros(count * tall * stride + _SPARE, dtype)
    padded = np.ndarray((count, tall, stride), dtype, zeros)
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

    def one(index: int) -> None:
        maps, rows = slabs[index]
        if stack.dtype.kind == "f" and not np.isfinite(stack[maps, rows]).all():
            raise InputError("the input contains NaN or infinity")
        work(padded_slab(stack, maps, rows, margin, dtype), maps, rows)

    parallel_for(len(slabs), one, n_jobs if stack.size > _PARALLEL_PIXELS else 1)
