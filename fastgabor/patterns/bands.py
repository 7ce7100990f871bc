"""Feeds the public pattern functions: a stack in padded, cache-sized pieces, in parallel."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._runtime.arrays import Array, round_up
from .._runtime.errors import InputError
from .._runtime.simd import LANES
from .._runtime.threads import parallel_for

_PIECE_PIXELS = 2**16
# The longest vector, which may be read past the last row.
_SPARE = 64
# Waking a thread costs more than coding fewer pixels than this.
_PARALLEL_PIXELS = 2**19


def for_each_band(
    stack: Array,
    margin: int,
    dtype: Any,
    work: Callable[[Array, slice, slice], None],
    n_jobs: int | None,
) -> None:
    """Call `work(padded, maps, rows)` on pieces that cover `stack` (maps, H, W).

    `padded` holds `stack[maps, rows]` at (margin, margin), among its neighbours in the stack
    or zeros beyond it. Its rows may be read in whole vectors.
    """
    count, height, width = stack.shape
    stride = round_up(width + 2 * margin, LANES) + LANES
    band = min(height, max(8, 4 * margin, _PIECE_PIXELS // stride))
    group = max(1, _PIECE_PIXELS // ((band + 2 * margin) * stride))
    bands = -(-height // band)

    def piece(index: int) -> None:
        first, top = index // bands * group, index % bands * band
        maps, rows = slice(first, min(first + group, count)), slice(top, min(top + band, height))
        above = min(margin, top)
        pixels = stack[maps, top - above : rows.stop + margin]
        if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
            raise InputError("the input contains NaN or infinity")
        shape = len(pixels), rows.stop - top + 2 * margin, stride
        padded = np.zeros(math.prod(shape) + _SPARE, dtype)[:-_SPARE].reshape(shape)
        padded[:, margin - above :][:, : pixels.shape[1], margin : margin + width] = pixels
        work(padded, maps, rows)

    parallel_for(-(-count // group) * bands, piece, n_jobs if stack.size > _PARALLEL_PIXELS else 1)
