"""gabor_filter: the responses themselves."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.arrays import Array, aligned
from .._runtime.checks import check_choice, check_integer
from .._runtime.errors import InputError
from .._runtime.jit import kernel
from .._runtime.pointers import record
from .._runtime.threads import for_each_run
from ..images.collection import as_stack
from .bank import BORDERS, DEFAULT_BANK, GaborBank, check_bank
from .engine import METHODS, Request
from .folding import thin_bank
from .polar import write_row
from .records import COMPLEX, FORMS, SCAN
from .scanning import scan
from .stepping import advance, final_place

OUTPUTS = ("complex", "magnitude", "phase", "real", "imag")

# The responses that one thread computes between two returns to Python.
_RUN_RESPONSES = 2**24


def gabor_filter(
    images: ArrayLike,
    bank: GaborBank | None = None,
    *,
    output: str = "complex",
    border: str | None = None,
    method: str = "auto",
    stride: int = 1,
    out: Array | None = None,
    n_jobs: int | None = None,
) -> Array:
    """Convolve grey images with every filter of a bank.

    Parameters
    ----------
    images : real array (H, W) or (..., H, W)
        Read tile by tile, so an `np.memmap` may be larger than memory.
    bank : GaborBank, default GaborBank()
    output : "complex", "magnitude", "phase", "real" or "imag"
        Phase lies in [0, 2 pi).
    border : "symmetric", "reflect", "edge", "wrap" or "constant"
        What lies beyond the image, as in `np.pad`. The default is the bank's own.
    method : "auto", "fft", "separable" or "direct"
    stride : int
        Give ``result[..., ::stride, ::stride]``, without computing the rest.
    out : array, optional
        Where to write the result, for example an `np.memmap`.
    n_jobs : int, optional
        Threads; by default every usable core.

    Returns
    -------
    complex64 or float32 array (..., filters, H, W), with H and W over the stride, rounded up
    """
    bank = check_bank(bank, DEFAULT_BANK)
    form = FORMS.index(check_choice("output", output, OUTPUTS))
    check_choice("border", border, (*BORDERS, None))
    check_choice("method", method, METHODS)
    stride, stack = check_integer("stride", stride), as_stack(images)
    height, width = stack.shape[-2:]
    maps = len(bank), -(-height // stride), -(-width // stride)
    shape, dtype = stack.shape[:-2] + maps, np.complex64 if form == COMPLEX else np.float32
    if out is None:
        out = aligned(shape, dtype, np.empty)
    elif not isinstance(out, np.ndarray) or (out.shape, out.dtype) != (shape, dtype):
        raise InputError(f"out must be a {np.dtype(dtype)} array of shape {shape}")
    elif not out.flags.writeable or np.may_share_memory(out, stack):
        raise InputError("out must be writable, and apart from the images")
    border = border or bank.border
    results = np.asarray(out)
    if method == "auto":
        bank, turned = thin_bank(bank, height, width, border)
        if turned:
            stack, results = stack.swapaxes(-1, -2), results.swapaxes(-1, -2)
    request = Request(method, form, stride, border=border)
    longest = _RUN_RESPONSES // max(math.prod(maps), height * width)

    for some, theirs in _stacks(stack, results):
        work = partial(_filter_run, some, bank, request, theirs, n_jobs)
        for_each_run(len(some), longest, work, n_jobs)
    return out


def _filter_run(
    stack: Array, bank: GaborBank, request: Request, out: Array, n_jobs: int | None, run: slice
) -> None:
    wanted = out[run]
    plain = wanted.flags.c_contiguous and wanted.flags.aligned
    target = wanted if plain else np.empty(wanted.shape, wanted.dtype)
    scan(stack[run], bank, request, lambda at, _: _write(at, request.form), target, n_jobs)
    if not plain:
        wanted[...] = target


def _stacks(images: Array, out: Array) -> Iterator[tuple[Array, Array]]:
    """Views of both with one leading axis."""
    if images.ndim == 2:
        yield images[None], out[None]
    elif images.flags.c_contiguous and out.flags.c_contiguous:
        yield images.reshape(-1, *images.shape[-2:]), out.reshape(-1, *out.shape[-3:])
    else:
        yield from ((images[place], out[place]) for place in np.ndindex(images.shape[:-3]))


@kernel
def _write(address: int, form: int) -> None:
    """Write out the responses that the engine has not written itself."""
    scan, floats = record(address, SCAN), 2 if form == COMPLEX else 1
    step = floats * scan.columns
    while advance(address):
        corner = final_place(scan, scan.filter, form)
        for y in range(scan.height):
            row, scale = scan.values + 4 * y * scan.place_step, scan.scales[scan.slot]
            write_row(form, row, scan.part_step, scan.width, scale, corner + 4 * y * step, 4 * step)
