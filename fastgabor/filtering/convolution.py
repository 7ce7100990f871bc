"""gabor_filter: the responses themselves."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from .._runtime import native
from .._runtime.arrays import Array
from .._runtime.checks import check_choice, check_integer
from .._runtime.threads import for_each_run
from .applying import apply
from .bank import BORDERS, DEFAULT_BANK, GaborBank, check_bank
from .blocks import Operation
from .engine import METHODS, Request
from .folding import transposed
from .planning import plan
from .records import COMPLEX, IMAG, LANES, MAGNITUDE, PHASE, REAL
from .scanning import MAPS, Sink, scan

# Each output's form and type.
_OUTPUTS = {
    "complex": (COMPLEX, np.dtype(np.complex64)),
    "magnitude": (MAGNITUDE, np.dtype(np.float32)),
    "phase": (PHASE, np.dtype(np.float32)),
    "real": (REAL, np.dtype(np.float32)),
    "imag": (IMAG, np.dtype(np.float32)),
}

# The responses that one thread computes between two returns to Python.
_RUN_RESPONSES = 2**24
# Nanoseconds to transpose one pixel or result.
_TRANSPOSING_COST = 1.0


def gabor_filter(
    images: Any,
    bank: GaborBank | None = None,
    *,
    output: str = "complex",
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
    output : "complex", "magnitude", "phase", "real" or "imag"
        Phase lies in [0, 2 pi).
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
    complex64 or float32 array (..., filters, H, W), or (..., bands, filters, H, W)
        H and W are those of the images over the stride, rounded up.

    See Also
    --------
    gabor_energy : Magnitudes that are pooled and smoothed.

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
    """
    bank = check_bank(bank, DEFAULT_BANK)
    form, dtype = _OUTPUTS[check_choice("output", output, _OUTPUTS)]
    request = checked_request(bank, method, form, stride, border)
    write = partial(write_responses, bank, request, MAPS, n_jobs)
    wraps = request.border == "wrap"
    operation = Operation(write, len(bank.filters), dtype, request.stride, bank.reach, wraps)
    return apply(operation, images, channel_axis, out)


def checked_request(bank: GaborBank, method: Any, form: int, stride: Any, border: Any) -> Request:
    """The request for a user's parameters."""
    border = bank.border if border is None else check_choice("border", border, BORDERS)
    method = check_choice("method", method, METHODS)
    return Request(method, form, check_integer("stride", stride), border)


def write_responses(
    bank: GaborBank, request: Request, sink: Sink, n_jobs: int | None, images: Array, out: Array
) -> None:
    """Scan images (..., H, W) into (..., maps, h, w)."""
    height, width = images.shape[-2:]
    if width < LANES and _is_quicker_transposed(bank, request, sink, height, width, out.shape[-3]):
        bank = transposed(bank)
        images = images.swapaxes(-1, -2)
        out = out.swapaxes(-1, -2)
    write = partial(scan, bank, request, sink, n_jobs)
    responses = max(len(bank.filters) * out.shape[-2] * out.shape[-1], height * width)
    write_in_runs(write, images, out, _RUN_RESPONSES // responses, n_jobs)


def _is_quicker_transposed(
    bank: GaborBank, request: Request, sink: Sink, height: int, width: int, maps: int
) -> bool:
    """Vectors run along the rows, so an image of a few columns may be quicker on its side."""
    if request.method != "auto" or request.margin or height <= 2 * width:
        return False

    def cost(bank: GaborBank, shape: tuple[int, int]) -> float:
        stages = plan(bank, shape, request, sink is not MAPS, bank.border, native.variant)
        return sum(stage.cost for stage in stages)

    copies = _TRANSPOSING_COST * height * width * (1 + maps / request.stride**2)
    return cost(transposed(bank), (width, height)) + copies < cost(bank, (height, width))


def write_in_runs(
    write: Callable[[Array, Array], None],
    images: Array,
    out: Array,
    longest: int,
    n_jobs: int | None,
) -> None:
    """Call `write` with stacks of at most `longest` images, and a C-contiguous place for each."""
    if images.ndim == 2:
        _write_run(write, images, out, None)  # As an index, None adds the axis of images.
        return
    for stack, results in _stacks(images, out):
        for_each_run(len(stack), longest, partial(_write_run, write, stack, results), n_jobs)


def _write_run(
    write: Callable[[Array, Array], None], stack: Array, out: Array, run: slice | None
) -> None:
    wanted = out[run]
    if wanted.flags.carray:  # Contiguous, aligned and writable.
        write(stack[run], wanted)
        return
    target = np.empty(wanted.shape, wanted.dtype)
    write(stack[run], target)
    wanted[...] = target


def _stacks(images: Array, out: Array) -> Iterator[tuple[Array, Array]]:
    """Views of both with one leading axis."""
    if images.flags.c_contiguous and out.flags.c_contiguous:
        yield images.reshape(-1, *images.shape[-2:]), out.reshape(-1, *out.shape[-3:])
    else:
        yield from ((images[place], out[place]) for place in np.ndindex(images.shape[:-3]))
