"""Codes over the square 3 x 3 neighbourhood: LBP and LXP."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.arrays import Array
from .._runtime.checks import check_choice
from .._runtime.jit import inlined, kernel
from ..images.pixels import as_stack
from .bands import for_each_band

NEIGHBORS = (4, 8)

#: Where a map lies in a flat plane: (origin, stride, height, width).
Box: TypeAlias = tuple[int, int, int, int]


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
    exact = np.float32 if stack.dtype == np.float16 else stack.dtype.newbyteorder("=")

    def work(padded: Array, some: slice, rows: slice) -> None:
        codes = np.empty((len(padded), padded.shape[1] - 2, padded.shape[2]), np.uint8)
        ends = rows.start == 0, rows.stop == maps.shape[1]
        _code_band(padded, maps.shape[2], *ends, neighbors, differs, codes)
        out[some, rows] = codes[..., : maps.shape[2]]

    for_each_band(maps, 1, np.float64 if exact == np.longdouble else exact, work, n_jobs)
    return out.reshape(stack.shape)


@inlined
def repeat_edges(plane: Array, box: Box, top: bool, bottom: bool) -> None:
    """Surround a map with its nearest values: at the sides, and above and below if asked."""
    origin, stride, height, width = box
    last = origin + (height - 1) * stride
    if top:
        for x in range(width):
            plane[np.uint64(origin - stride + x)] = plane[np.uint64(origin + x)]
    if bottom:
        for x in range(width):
            plane[np.uint64(last + stride + x)] = plane[np.uint64(last + x)]
    for y in range(-1, height + 1):
        start = origin + y * stride
        plane[np.uint64(start - 1)] = plane[np.uint64(start)]
        plane[np.uint64(start + width)] = plane[np.uint64(start + width - 1)]


def _coder(holds: Callable[..., Any]) -> Callable[..., None]:
    """Make the loop that sets a bit where `holds(neighbour, centre, parameter)`.

    It runs over the whole flat plane, spare columns included: one long loop vectorises well.
    """

    @inlined
    def bit(plane: Array, at: int, centre: Any, parameter: Any, value: int) -> Any:
        return np.uint8(value if holds(plane[np.uint64(at)], centre, parameter) else 0)

    @inlined
    def code_map(
        plane: Array, centres: Array, parameter: Any, box: Box, neighbors: int, out: Array
    ) -> None:
        origin, stride, height, width = box
        count = (height - 1) * stride + width
        if neighbors == 4:
            for index in range(count):
                at = origin + index
                centre = centres[np.uint64(at)]
                out[index] = (
                    bit(plane, at + 1, centre, parameter, 1)
                    | bit(plane, at - stride, centre, parameter, 2)
                    | bit(plane, at - 1, centre, parameter, 4)
                    | bit(plane, at + stride, centre, parameter, 8)
                )
        else:
            for index in range(count):
                at = origin + index
                centre = centres[np.uint64(at)]
                out[index] = (
                    bit(plane, at + 1, centre, parameter, 1)
                    | bit(plane, at - stride + 1, centre, parameter, 2)
                    | bit(plane, at - stride, centre, parameter, 4)
                    | bit(plane, at - stride - 1, centre, parameter, 8)
                    | bit(plane, at - 1, centre, parameter, 16)
                    | bit(plane, at + stride - 1, centre, parameter, 32)
                    | bit(plane, at + stride, centre, parameter, 64)
                    | bit(plane, at + stride + 1, centre, parameter, 128)
                )

    return code_map


code_at_least = _coder(inlined(lambda neighbour, centre, _: neighbour >= centre))
code_nearly_at_least = _coder(inlined(lambda neighbour, centre, slack: neighbour >= centre - slack))
code_differing = _coder(inlined(lambda neighbour, centre, _: neighbour != centre))
code_differing_bits = _coder(
    inlined(lambda neighbour, centre, mask: np.uint8((neighbour ^ centre) & mask) != 0)
)


@kernel
def _code_band(
    padded: Array, width: int, top: bool, bottom: bool, neighbors: int, differs: bool, out: Array
) -> None:
    count, height, stride = out.shape
    box = stride + 1, stride, height, width
    for index in range(count):
        plane, codes = padded[index].reshape(-1), out[index].reshape(-1)
        repeat_edges(plane, box, top, bottom)
        if differs:
            code_differing(plane, plane, 0, box, neighbors, codes)
        else:
            code_at_least(plane, plane, 0, box, neighbors, codes)
