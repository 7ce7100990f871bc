"""gabor_filter: the responses themselves."""

import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .._runtime import simd
from .._runtime.arrays import Array, aligned
from .._runtime.checks import check_choice
from .._runtime.errors import InputError
from .._runtime.jit import kernel
from .._runtime.simd import LANES
from .._runtime.threads import for_each_image
from ..images.pixels import as_stack
from .bank import BORDERS, DEFAULT_BANK, GaborBank, check_bank
from .polar import load_parts, magnitude, turns
from .responses import Feed, Responses, fetch
from .scanning import METHODS, scan

OUTPUTS = ("complex", "magnitude", "phase", "real", "imag")
_COMPLEX, _MAGNITUDE, _PHASE, _REAL, _IMAG = range(len(OUTPUTS))

# The float32 nearest to 2 pi lies above it.
_LAST_PHASE = np.nextafter(np.float32(2 * math.pi), np.float32(0))


def gabor_filter(
    images: ArrayLike,
    bank: GaborBank | None = None,
    *,
    output: str = "complex",
    border: str | None = None,
    method: str = "auto",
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
    method : "auto", "fft" or "separable"
    out : array, optional
        Where to write the result, for example an `np.memmap`.
    n_jobs : int, optional
        Threads; by default every usable core.

    Returns
    -------
    complex64 or float32 array (..., filters, H, W)
    """
    bank = check_bank(bank, DEFAULT_BANK)
    write = partial(_write_tile, OUTPUTS.index(check_choice("output", output, OUTPUTS)))
    check_choice("border", border, (*BORDERS, None))
    check_choice("method", method, METHODS)
    stack = as_stack(images)
    shape = (*stack.shape[:-2], len(bank), *stack.shape[-2:])
    dtype = np.dtype(np.complex64 if output == "complex" else np.float32)
    if out is None:
        out = aligned(shape, dtype, np.empty)
    elif not isinstance(out, np.ndarray) or (out.shape, out.dtype) != (shape, dtype):
        raise InputError(f"out must be a {dtype} array of shape {shape}")
    elif not out.flags.writeable or np.may_share_memory(out, stack):
        raise InputError("out must be writable, and apart from the images")
    results = np.asarray(out)

    def work(index: int) -> None:
        place = np.unravel_index(index, stack.shape[:-2])
        direct = results[place].flags.c_contiguous and results.flags.aligned
        target = results[place] if direct else np.empty(shape[-3:], dtype)
        floats = target.view(np.float32)
        scan(
            stack[place],
            bank,
            write,
            floats,
            accumulates=False,
            border=border,
            method=method,
            magnitudes=output == "magnitude",
            n_jobs=n_jobs,
        )
        if not direct:
            results[place] = target

    for_each_image(math.prod(stack.shape[:-2]), work, n_jobs)
    return out


def _write_tile(output: int, tile: Responses, out: Array) -> None:
    rows, columns = tile.rows, tile.columns
    box = rows.start, columns.start, rows.length, columns.length
    _write(tile.values, tile.feed, tile.filters, tile.units, output, *box, out)


@kernel
def _write(
    values: Array,
    feed: Feed,
    filters: Array,
    units: Array,
    output: int,
    top: int,
    left: int,
    height: int,
    width: int,
    out: Array,
) -> None:
    ahead = 4 * out.shape[2]  # A tile's rows are too short for the hardware to see them coming.
    for slot in range(len(filters)):
        first, unit = fetch(values, feed, slot), np.float32(units[filters[slot]])
        for y in range(height):
            start = first + y * values.shape[2]
            at = (filters[slot] * out.shape[1] + top + y) * out.shape[2] + left
            if output == _COMPLEX:
                for x in range(0, 2 * width, LANES):
                    result = simd.load(values, start + x) * unit
                    simd.prefetch(out, at + left + x + ahead)
                    simd.store_first(out, at + left + x, result, 2 * width - x)
                continue
            for x in range(0, width, LANES):
                real, imag = load_parts(values, start + 2 * x)
                if output == _MAGNITUDE:
                    result = magnitude(real, imag) * unit
                elif output == _PHASE:
                    result = turns(real, imag) * (2 * math.pi)
                    result = simd.where(result < _LAST_PHASE, result, _LAST_PHASE)
                else:
                    result = (real if output == _REAL else imag) * unit
                simd.prefetch(out, at + x + ahead)
                simd.store_first(out, at + x, result, width - x)
