"""Codes over the square 3 x 3 neighbourhood: LBP and LXP."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.checks import check_choice
from .._runtime.jit import inlined, kernel
from ..images.collection import as_stack
from .slabs import for_each_slab

NEIGHBORS = (4, 8)
# Maps are compared in the first of these types that holds their values. Each type has its own
# compiled code, because a narrower type fits more pixels in a vector.
COMPARED_AS = np.uint8, np.uint16, np.float32, np.float64

#: Where a map lies in a flat plane: (origin, stride, height, width).
type Box = tuple[int, int, int, int]


def lbp(maps: ArrayLike, neighbors: int = 8, *, n_jobs: int | None = None) -> Array:
    """Local binary patterns: a bit is set where the neighbour is at least the centre.

    Parameters
    ----------
    maps : real array (H, W) or (..., H, W)
        Compared exactly. Outside a map, the nearest edge value stands in.
    neighbors : 4 or 8
        Bit 0 is the east neighbour, and bits go counter-clockwise on screen.
    n_jobs : int, optional
        Threads; by default every usable core.

    Returns
    -------
    uint8 array (H, W) or (..., H, W)
        Codes from 0 to ``2**neighbors - 1``.

    See Also
    --------
    local_binary_pattern : Codes over a circle of any radius.

    References
    ----------
    .. [1] S. Randive and A. Gonde, "A Novel Approach for Face Recognition Using Fusion of Local
       Gabor Patterns", IJECE 2(3), 2012.

    Examples
    --------
    Only the neighbours to the east (bit 0) and the south (bit 3) are at least the centre's 5:

    >>> import fastgabor as fg
    >>> fg.lbp([[0, 1, 0], [2, 5, 9], [0, 5, 0]], neighbors=4)[1, 1]
    np.uint8(9)
    """
    return _square_codes(as_stack(maps, "maps"), neighbors, differs=False, n_jobs=n_jobs)


def lxp(levels: ArrayLike, neighbors: int = 8, *, n_jobs: int | None = None) -> Array:
    """Local XOR patterns: a bit is set where the neighbour's level differs from the centre's.

    Parameters
    ----------
    levels : real array (H, W) or (..., H, W)
        Usually from `quantize_phase`. Outside a map, the nearest edge value stands in.
    neighbors : 4 or 8
        Bit 0 is the east neighbour, and bits go counter-clockwise on screen.
    n_jobs : int, optional
        Threads; by default every usable core.

    Returns
    -------
    uint8 array (H, W) or (..., H, W)
        Codes from 0 to ``2**neighbors - 1``.

    References
    ----------
    .. [1] S. Randive and A. Gonde, "A Novel Approach for Face Recognition Using Fusion of Local
       Gabor Patterns", IJECE 2(3), 2012.

    Examples
    --------
    Only the neighbour to the north (bit 1) differs from the centre:

    >>> import fastgabor as fg
    >>> fg.lxp([[0, 3, 0], [1, 1, 1], [0, 1, 0]], neighbors=4)[1, 1]
    np.uint8(2)
    """
    return _square_codes(as_stack(levels, "levels"), neighbors, differs=True, n_jobs=n_jobs)


def _square_codes(stack: Array, neighbors: int, differs: bool, n_jobs: int | None) -> Array:
    neighbors = int(check_choice("neighbors", neighbors, NEIGHBORS))
    maps = stack.reshape(-1, *stack.shape[-2:])
    out = np.empty(maps.shape, np.uint8)
    _, height, width = maps.shape
    maps, exact = _comparable(maps)

    def work(padded: Array, some: slice, rows: slice) -> None:
        codes = np.empty(padded.shape, np.uint8)
        is_top = rows.start == 0
        is_bottom = rows.stop == height
        _code_slab(padded, width, is_top, is_bottom, neighbors, differs, codes)
        out[some, rows] = codes[:, :-2, :width]

    for_each_slab(maps, 1, exact, work, n_jobs)
    return out.reshape(stack.shape)


def _comparable(maps: Array) -> tuple[Array, Any]:
    """Maps whose values compare as these do, and one of COMPARED_AS that holds them exactly."""
    needed = maps.dtype
    if needed.kind in "iu" and needed.itemsize > 2:
        # Arrays of wide integers mostly hold small values, which a narrower type compares faster.
        low = int(maps.min(initial=0))
        high = int(maps.max(initial=0))
        if max(-low, high) > 2**53:
            # Even float64 would round these, but their ranks are in the same order.
            ranks = np.unique(maps, return_inverse=True)[1]
            return ranks.reshape(maps.shape), np.float64
        needed = np.result_type(np.min_scalar_type(low), np.min_scalar_type(high))
    for dtype in COMPARED_AS:
        if np.can_cast(needed, dtype):
            return maps, dtype
    return maps, np.float64


@inlined
def repeat_edges(plane: Array, box: Box, top: bool, bottom: bool) -> None:
    """Surround a map with its nearest values: at the sides, and above and below if asked."""
    origin, stride, height, width = box
    # An unsigned index spares Numba the test for a negative one.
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


class Neighbourhood(NamedTuple):
    """Two helpers of Numba kernels, which compare a vector of centres with their neighbours."""

    #: `sides(plane, at, stride, centre, parameter)` gives the answers to the east, north, west and
    #: south.
    sides: Any
    #: `code(plane, at, stride, centre, parameter, neighbors, zero)` gives the answers of 4 or 8
    #: neighbours as bits, in a vector of the same type as `zero`.
    code: Any


def neighbourhood(holds: Callable[..., Any], load: Any = simd.load) -> Neighbourhood:
    """Make the helpers that ask whether `holds(neighbour, centre, parameter)`."""

    @inlined
    def around(plane: Any, at: int, first: int, second: int, centre: Any, parameter: Any) -> Any:
        """The answers at two offsets from the centres, and then at the two opposite ones."""
        return (
            holds(load(plane, at + first), centre, parameter),
            holds(load(plane, at + second), centre, parameter),
            holds(load(plane, at - first), centre, parameter),
            holds(load(plane, at - second), centre, parameter),
        )

    @inlined
    def sides(plane: Any, at: int, stride: int, centre: Any, parameter: Any) -> Any:
        return around(plane, at, 1, -stride, centre, parameter)

    @inlined
    def code(
        plane: Any, at: int, stride: int, centre: Any, parameter: Any, neighbors: int, zero: Any
    ) -> Any:
        straight = sides(plane, at, stride, centre, parameter)
        if neighbors == 4:
            return _with_bits(zero, straight, 0, 1)
        corners = around(plane, at, 1 - stride, -1 - stride, centre, parameter)
        even_bits = _with_bits(zero, straight, 0, 2)
        return _with_bits(even_bits, corners, 1, 2)

    return Neighbourhood(sides, code)


@inlined
def _with_bits(code: Any, answers: Any, first: int, step: int) -> Any:
    """`code` with four answers as its bits, from bit `first` on and `step` apart."""
    code = simd.where(answers[0], code | (1 << first), code)
    code = simd.where(answers[1], code | (1 << (first + step)), code)
    code = simd.where(answers[2], code | (1 << (first + 2 * step)), code)
    return simd.where(answers[3], code | (1 << (first + 3 * step)), code)


@inlined
def _at_least(neighbour: Any, centre: Any, _: int) -> Any:
    return neighbour >= centre


@inlined
def _differs(neighbour: Any, centre: Any, _: int) -> Any:
    return neighbour != centre


_code_at_least = neighbourhood(_at_least, simd.load_line).code
_code_differing = neighbourhood(_differs, simd.load_line).code


@kernel
def _code_slab(
    padded: Array, width: int, top: bool, bottom: bool, neighbors: int, differs: bool, out: Array
) -> None:
    """Code each map of a slab as if it were one long row, padding included.

    So `out` has the shape of `padded`, though a map's codes start at its top left corner. `top`
    and `bottom` say whether the slab has the maps' first and last rows.
    """
    count, rows, stride = padded.shape
    for index in range(count):
        plane = padded[index].reshape(-1)
        codes = out[index]
        repeat_edges(plane, (stride + 1, stride, rows - 2, width), top, bottom)
        for place in range(0, (rows - 3) * stride + width, 64 // padded.itemsize):
            at = place + stride + 1
            centre = simd.load_line(plane, at)
            zero = simd.like(simd.convert(centre, np.uint8), 0)
            if differs:
                code = _code_differing(plane, at, stride, centre, 0, neighbors, zero)
            else:
                code = _code_at_least(plane, at, stride, centre, 0, neighbors, zero)
            simd.store(codes, place, code)
