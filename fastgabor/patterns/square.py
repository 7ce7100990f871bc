"""Codes over the square 3 x 3 neighbourhood: LBP and LXP."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.checks import check_choice
from .._runtime.jit import inlined, kernel
from .._runtime.simd import LANES
from ..images.pixels import as_stack
from .bands import for_each_band

NEIGHBORS = (4, 8)


def lbp(maps: ArrayLike, neighbors: int = 8, *, n_jobs: int | None = None) -> Array:
    """Local binary patterns: a bit is set where the neighbour is at least the centre.

    Parameters
    ----------
    maps : real array (H, W) or (..., H, W)
        Compared exactly. Outside a map, the nearest edge value stands in.
    neighbors : 4 or 8
        Bit 0 is the east neighbour, and bits go counter-clockwise on screen.

    Returns
    -------
    uint8 array of the same shape
    """
    return _square_codes(as_stack(maps, "maps"), neighbors, False, n_jobs)


def lxp(levels: ArrayLike, neighbors: int = 8, *, n_jobs: int | None = None) -> Array:
    """Local XOR patterns: like `lbp`, but a bit is set where the neighbour's level differs."""
    return _square_codes(as_stack(levels, "levels"), neighbors, True, n_jobs)


def _square_codes(stack: Array, neighbors: int, differs: bool, n_jobs: int | None) -> Array:
    neighbors = int(check_choice("neighbors", neighbors, NEIGHBORS))
    maps = stack.reshape(-1, *stack.shape[-2:])
    out = np.empty(maps.shape, np.uint8)
    wide_integers = stack.dtype.kind in "iu" and stack.itemsize == 8
    exact = stack.dtype.type if wide_integers else np.result_type(stack.dtype, np.float32)

    def work(padded: Array, some: slice, rows: slice) -> None:
        ends = rows.start == 0, rows.stop == maps.shape[1]
        _code_band(padded, *ends, neighbors, differs, out[some, rows])

    for_each_band(maps, 1, np.float64 if exact == np.longdouble else exact, work, n_jobs)
    return out.reshape(stack.shape)


@kernel
def _code_band(
    padded: Array, top: bool, bottom: bool, neighbors: int, differs: bool, out: Array
) -> None:
    count, height, width = out.shape
    stride = padded.shape[2]
    flat = padded.reshape(-1)
    for index in range(count):
        origin = (index * (height + 2) + 1) * stride + 1
        repeat_edges(flat, origin, stride, height, width, top, bottom)
        box = origin, stride, height, width
        code_map(flat, flat, 0, box, neighbors, differs, out, index * height * width, width)


@inlined
def repeat_edges(
    plane: Array, origin: int, stride: int, height: int, width: int, top: bool, bottom: bool
) -> None:
    """Surround a map with its nearest values: at the sides, and above and below if asked."""
    for x in range(0, width, LANES):
        if top:
            simd.store(plane, origin - stride + x, simd.load(plane, origin + x))
        if bottom:
            last = origin + (height - 1) * stride + x
            simd.store(plane, last + stride, simd.load(plane, last))
    for y in range(-1, height + 1):
        start = origin + y * stride
        plane[np.uint64(start - 1)] = plane[np.uint64(start)]
        plane[np.uint64(start + width)] = plane[np.uint64(start + width - 1)]


@inlined
def _bit(plane: Array, at: int, centre: Any, differs: bool, value: int) -> Any:
    neighbour = simd.load(plane, at)
    holds = neighbour != centre if differs else neighbour >= centre
    return simd.where(holds, simd.convert(value, np.int32), 0)


@inlined
def code_map(
    upper: Array,
    lower: Array,
    slack: float,
    box: tuple[int, int, int, int],
    neighbors: int,
    differs: bool,
    out: Array,
    start: int,
    out_stride: int,
) -> None:
    """Compare each neighbour in `upper` with the centre in `lower`, less `slack`.

    `box` is the map's (origin, stride, height, width) in both flat planes.
    """
    origin, stride, height, width = box
    for y in range(height):
        for x in range(0, width, LANES):
            at = origin + y * stride + x
            centre = simd.load(lower, at) - slack
            if neighbors == 4:
                code = _bit(upper, at + 1, centre, differs, 1)
                code |= _bit(upper, at - stride, centre, differs, 2)
                code |= _bit(upper, at - 1, centre, differs, 4)
                code |= _bit(upper, at + stride, centre, differs, 8)
            else:
                code = _bit(upper, at + 1, centre, differs, 1)
                code |= _bit(upper, at - stride + 1, centre, differs, 2)
                code |= _bit(upper, at - stride, centre, differs, 4)
                code |= _bit(upper, at - stride - 1, centre, differs, 8)
                code |= _bit(upper, at - 1, centre, differs, 16)
                code |= _bit(upper, at + stride - 1, centre, differs, 32)
                code |= _bit(upper, at + stride, centre, differs, 64)
                code |= _bit(upper, at + stride + 1, centre, differs, 128)
            place = start + y * out_stride + x
            simd.store_first(out, place, simd.convert(code, np.uint8), out_stride - x)
