"""gabor_filter: the responses themselves, or their pool."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._runtime.arrays import Array
from .._runtime.checks import check_choice, check_dtype
from .._runtime.errors import InputError
from .bank import DEFAULT_BANK, GaborBank, check_bank
from .engines.offers import Request
from .frontend import apply
from .maps import checked_request, write_maps
from .operations import Operation
from .pools import POOLS, Pool
from .records import COMPLEX, OUTPUTS

# The dtypes of complex results, and of the others. The default comes first.
_COMPLEX_TYPES = (np.dtype(np.complex64),)
_REAL_TYPES = tuple(map(np.dtype, (np.float32, np.uint8, np.uint16, np.int16)))


def gabor_filter(
    images: Any,
    bank: GaborBank | None = None,
    *,
    output: str = "complex",
    pool: str | None = None,
    dtype: DTypeLike | None = None,
    border: str | None = None,
    method: str = "auto",
    stride: int = 1,
    channel_axis: int | None = None,
    out: Any = None,
    n_jobs: int | None = None,
) -> Array:
    """Convolve images with every filter of a bank.

    Parameters
    ----------
    images : real array (H, W) or (..., H, W)
        An `np.memmap` or a Zarr array is read part by part, so it may be larger than memory.
        A Dask array gives a lazy Dask array, unless there is an `out`.
    bank : GaborBank, default GaborBank()
    output : "complex", "magnitude", "phase", "real", "imag" or "absolute"
        Phase lies in [0, 2 pi). "absolute" is the absolute value of the real part.
    pool : None, "max", "min", "sum" or "mean"
        Combine all the filters' values into one map, without storing theirs. Not for "complex".
    dtype : np.uint8, np.uint16 or np.int16, optional
        Round the result, after any pooling, and clip it to this type, as OpenCV does.
        Not for "complex".
    border : "symmetric", "reflect", "edge", "wrap" or "constant"
        What lies beyond the image, as in `np.pad`. The default is the bank's own.
    method : "auto", "fft", "separable" or "direct"
        The engine. They agree to float32 precision, and "auto" takes the quickest.
    stride : int
        Give ``result[..., ::stride, ::stride]``, without computing the rest.
    channel_axis : int, optional
        The axis of `images` that holds bands, each of which is filtered alone.
    out : array, optional
        Where to write the result, part by part: for example an `np.memmap` or a Zarr array.
        It must have the result's shape and dtype.
    n_jobs : int, optional
        Threads; by default every usable core. Each task of a lazy result takes one.

    Returns
    -------
    array (..., filters, H, W), or (..., H, W) with a `pool`
        It is complex64, float32 or of `dtype`. H and W are those of the images over the stride,
        rounded up. Any bands come before these axes.

    See Also
    --------
    gabor_energy : Magnitudes that are pooled by frequency, and smoothed.
    gabor_orientation : Which filter is the strongest.

    Examples
    --------
    >>> import numpy as np
    >>> import fastgabor as fg
    >>> stripes = np.tile([1, 0, -1, 0], (64, 16))
    >>> sizes = fg.gabor_filter(stripes, output="magnitude")
    >>> sizes.shape, int(sizes[:, 32, 32].argmax())
    ((40, 64, 64), 0)
    >>> fg.gabor_filter(np.zeros((64, 48, 3)), stride=4, channel_axis=-1).shape
    (3, 40, 16, 12)
    >>> fg.gabor_filter(stripes, output="real", pool="max", dtype=np.uint8).shape
    (64, 64)
    """
    bank = check_bank(bank, DEFAULT_BANK)
    form = OUTPUTS[check_choice("output", output, OUTPUTS)]
    request = checked_request(bank, method, form, stride, border)
    result_type = _result_type(form, pool, dtype)
    if pool is None:
        write = partial(write_maps, bank, request, None, n_jobs)
        maps: tuple[int, ...] = (len(bank.filters),)
        scratch = 0
    else:
        check_choice("pool", pool, POOLS)
        write = partial(_write_pooled, bank, request, Pool(pool), n_jobs)
        maps = ()
        scratch = 0 if result_type == np.float32 else 4  # Integers are pooled as floats.
    wraps = request.border == "wrap"
    dimensions = 2
    operation = Operation(
        write, maps, result_type, request.stride, bank.reach, wraps, dimensions, scratch
    )
    return apply(operation, images, channel_axis, out)


def _result_type(form: int, pool: Any, dtype: Any) -> np.dtype[Any]:
    if form != COMPLEX:
        return _REAL_TYPES[0] if dtype is None else check_dtype(dtype, _REAL_TYPES)
    if pool is None and dtype is None:
        return _COMPLEX_TYPES[0]
    if pool is not None or check_dtype(dtype, _COMPLEX_TYPES + _REAL_TYPES) in _REAL_TYPES:
        raise InputError(
            "complex responses cannot be pooled or given a real dtype: choose an output, such as"
            " 'real' or 'magnitude'"
        )
    return _COMPLEX_TYPES[0]


def _write_pooled(
    bank: GaborBank, request: Request, pool: Pool, n_jobs: int | None, images: Array, out: Array
) -> None:
    """The result has no axis of maps."""
    write_maps(bank, request, pool, n_jobs, images, out[..., None, :, :])
