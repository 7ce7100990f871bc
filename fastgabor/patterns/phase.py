"""Phase quantisation: the levels that LXP compares."""

import math

import numpy as np
from numpy.typing import ArrayLike

from .._runtime import native
from .._runtime.arrays import Array, round_up
from .._runtime.checks import check_integer
from .._runtime.errors import InputError
from .._runtime.native import core
from .._runtime.threads import parallel_for
from ..images.pixels import as_numbers

MAX_RANGES = 65536
# Responses are taken this many at a time, so that they stay in cache.
_SPAN = 2**15
# With this many spans or fewer, waking a thread costs more than it saves.
_SERIAL_SPANS = 8


def quantize_phase(responses: ArrayLike, n_ranges: int = 4, *, n_jobs: int | None = None) -> Array:
    """Say which of some equal ranges each response's phase falls in: the levels for `lxp`.

    Parameters
    ----------
    responses : complex array of any shape
        Usually from `gabor_filter`.
    n_ranges : int
        From 1 to 65,536. A phase in [0, 2 pi) has the level floor(n_ranges x phase / 2 pi). Four
        ranges go by the signs of the parts, also on the axes, where zero counts as positive.
    n_jobs : int, optional
        Threads; by default every usable core.

    Returns
    -------
    uint8 array of the same shape
        It is uint16 for more than 256 ranges.

    References
    ----------
    .. [1] S. Randive and A. Gonde, "A Novel Approach for Face Recognition Using Fusion of Local
       Gabor Patterns", IJECE 2(3), 2012.

    Examples
    --------
    >>> import fastgabor as fg
    >>> fg.quantize_phase([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
    array([0, 1, 2, 3], dtype=uint8)
    """
    n_ranges = check_integer("n_ranges", n_ranges, 1, MAX_RANGES)
    values = as_numbers(responses, "responses", "buifc")
    flat = values.reshape(-1)
    out = np.empty(flat.size, np.min_scalar_type(n_ranges - 1))
    exact = np.complex64 if flat.dtype == np.complex64 else np.complex128

    def work(index: int) -> None:
        span = slice(index * _SPAN, (index + 1) * _SPAN)
        parts = np.ascontiguousarray(flat[span], exact).view(np.finfo(exact).dtype)
        if not np.isfinite(parts).all():
            raise InputError("the input contains NaN or infinity")
        if n_ranges == 4:
            out[span] = _quadrants(parts)
        else:
            out[span] = _ranges(parts, n_ranges)

    spans = math.ceil(flat.size / _SPAN)
    if spans <= _SERIAL_SPANS:
        n_jobs = 1
    parallel_for(spans, work, n_jobs)
    return out.reshape(values.shape)


def _quadrants(parts: Array) -> Array:
    """The levels of four ranges. `parts` has each response's real and then its imaginary part."""
    # Each response's two signs are read as one number, with the real part's as the low byte.
    signs = (parts < 0).view("<u2")
    is_below = signs >> 8
    # Above the real axis the level is 0, or 1 on the left. Below it, those become 3 and 2.
    return (signs ^ (3 * is_below)) & 3


def _ranges(parts: Array, n_ranges: int) -> Array:
    """The same for any number of ranges, as floats that are still to be rounded down."""
    count = len(parts) // 2
    padded = np.zeros(2 * round_up(count, core.LANES))
    padded[: len(parts)] = parts
    levels = np.empty(len(padded) // 2)
    core.turns(native.variant, padded, levels)
    levels *= n_ranges
    return np.minimum(levels, n_ranges - 1, out=levels)[:count]
