"""Phase quantisation: the levels that LXP compares."""

import numpy as np
from numpy.typing import ArrayLike

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.checks import check_integer
from .._runtime.jit import kernel
from .._runtime.simd import LANES
from ..filtering.polar import load_parts, turns
from ..images.pixels import as_numbers
from .slabs import for_each_slab

MAX_RANGES = 65536
_ROW = 4096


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
    exact = np.complex64 if values.dtype == np.complex64 else np.complex128
    parts = np.ascontiguousarray(values, exact).reshape(-1).view(np.finfo(exact).dtype)
    out = np.empty(values.size, np.min_scalar_type(n_ranges - 1))
    whole = values.size // _ROW * _ROW
    for start, stop, row in (0, whole, _ROW), (whole, values.size, values.size - whole):
        if stop > start:
            _quantize_rows(
                parts[2 * start : 2 * stop], n_ranges, out[start:stop].reshape(-1, row), n_jobs
            )
    return out.reshape(values.shape)


def _quantize_rows(parts: Array, n_ranges: int, out: Array, n_jobs: int | None) -> None:
    def work(padded: Array, _: slice, rows: slice) -> None:
        _quantize(padded[0], n_ranges, out[rows])

    for_each_slab(parts.reshape(1, len(out), -1), 0, np.float64, work, n_jobs)


@kernel
def _quantize(parts: Array, n_ranges: int, out: Array) -> None:
    height, width = out.shape
    for y in range(height):
        for x in range(0, width, LANES):
            real, imag = load_parts(parts, y * parts.shape[1] + 2 * x)
            if n_ranges == 4:
                left = simd.where(real < 0, simd.like(real, 1), 0)
                level = simd.where(imag < 0, 3 - left, left)
            else:
                level = simd.floor(turns(real, imag) * n_ranges)
                level = simd.where(level < n_ranges, level, n_ranges - 1)
            level_bits = simd.convert(simd.convert(level, np.int32), out.dtype)
            simd.store_first(out, y * width + x, level_bits, width - x)
