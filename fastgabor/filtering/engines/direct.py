"""The direct engine: lays out any kernel's taps for the plain convolution in csrc."""

from typing import NamedTuple

import numpy as np

from ..._runtime import native
from ..._runtime.arrays import Array, address_of, round_up
from ..._runtime.cache import remembered
from ..._runtime.native import core
from ..bank import GaborBank
from ..kernels import Filter
from ..records import DIRECT, IMAG, LANES, REAL, integers
from .offers import Grid, Offer, Tables, loading_cost

#: fg_kernel of csrc/loops/loops.h.
KERNEL = np.dtype(integers("rows", "columns", "parts", "taps", "rank", "row_taps"))

# The C loop makes up to this many rows of outputs at once.
_BLOCK_ROWS: int = core.MAX_ROWS
# In a tile of up to this many rows, a block lies flat: its vectors are side by side in one row.
_FLAT_ROWS: int = core.FLAT_ROWS
# Wide tiles read and write memory in long runs, and tiles of few pixels stay in cache.
_LEAST_COLUMNS, _TILE_COLUMNS, _TILE_PIXELS = 256, 2048, 2**15
# A kernel of up to _FACTORED_TAPS is written as a sum of at most _MOST_RANK outer products, if that
# loses no more than _RANK_ERROR of its norm.
_FACTORED_TAPS, _MOST_RANK, _RANK_ERROR = 2**14, core.MAX_RANK, 1e-7
# Costs in multiply-adds: of a row filter's tap, which needs its own load, and of writing an output.
_ROW_TAP_COST, _OUTPUT_COST = 2.2, 8
#: Nanoseconds for one multiply-add on one pixel, for the cost rule.
TAP_COST = {"avx512": 0.0078, "avx2": 0.0145, "baseline": 0.045}


class _Taps(NamedTuple):
    """A kernel divided by its norm, and flipped along both axes for convolution."""

    #: float32 (columns or rank, rows, parts) and (rank, columns), as in fg_kernel.
    down: Array
    across: Array


def _factored(matrix: Array, most: int) -> tuple[Array, Array] | None:
    """At most `most` columns and rows whose products sum to `matrix`, by Gaussian elimination."""
    rest = matrix.copy()
    columns: list[Array] = []
    rows: list[Array] = []
    while np.abs(rest).sum() > _RANK_ERROR:
        if len(rows) == most:
            return None
        y, x = np.unravel_index(np.abs(rest).argmax(), rest.shape)
        columns.append(rest[:, x].copy())
        rows.append(rest[y] / rest[y, x])
        rest -= np.outer(columns[-1], rows[-1])
    return (np.array(columns), np.array(rows)) if rows else None


def _single(taps: Array) -> Array:
    # Products with smaller taps would be denormal, which is slow.
    return np.ascontiguousarray(taps * (np.abs(taps) > 1e-15), np.float32)


def _wanted(one: Filter, form: int) -> tuple[bool, bool]:
    """Whether to compute the real and the imaginary part."""
    return form != IMAG, form == IMAG or (form != REAL and not one.is_real)


def _work(one: Filter, parts: int, rank: int) -> float:
    """The cost of one output, in multiply-adds. A column's first loads count as two."""
    rows, columns = one.shape
    return (rank or columns) * (parts * rows + 2) + _ROW_TAP_COST * rank * (columns + 5)


def _taps(bank: GaborBank, index: int, form: int) -> _Taps:
    one = bank.filters[index]
    kernel, wanted = one.sample()[::-1, ::-1] / bank.norms[index], _wanted(one, form)
    matrix = np.stack([kernel.real, kernel.imag], axis=1)[:, list(wanted)].reshape(-1, one.shape[1])
    parts = sum(wanted)
    most = min(_MOST_RANK, int(_work(one, parts, 0) / _work(one, parts, 1)))
    down, across = _factored(matrix, most * _may_factor(one)) or (matrix.T, matrix[:0])
    return _Taps(_single(down.reshape(len(down), -1, parts)), _single(across))


def _may_factor(one: Filter) -> bool:
    return one.shape[0] * one.shape[1] <= _FACTORED_TAPS


@remembered
def _tables(bank: GaborBank, indices: tuple[int, ...], form: int) -> Tables:
    taps = [_taps(bank, index, form) for index in indices]
    jobs = [
        (
            *bank.filters[index].shape,
            down.shape[2],
            address_of(down),
            len(across),
            address_of(across),
        )
        for index, (down, across) in zip(indices, taps, strict=True)
    ]
    return Tables.of(bank, np.array(jobs, KERNEL), zip(indices), taps)


@remembered
def _rank(bank: GaborBank, index: int, form: int) -> int:
    return len(_taps(bank, index, form).across)


@remembered
def _needs(bank: GaborBank, indices: tuple[int, ...], form: int) -> tuple[float, float, int]:
    """The filters' total `_work` for one output, the row filters' part of it, and the top rank."""
    total, across, highest = 0.0, 0.0, 0
    for index in indices:
        one = bank.filters[index]
        rank = _rank(bank, index, form) if _may_factor(one) else 0
        total += _work(one, sum(_wanted(one, form)), rank) + _OUTPUT_COST
        across, highest = across + _ROW_TAP_COST * rank * one.shape[1], max(highest, rank)
    return total, across, highest


@remembered
def _least_work(bank: GaborBank, indices: tuple[int, ...], form: int) -> float:
    """The filters' total `_work` for one output, if each that may be factored has rank 1."""
    total = 0.0
    for index in indices:
        one = bank.filters[index]
        parts = sum(_wanted(one, form))
        total += min(_work(one, parts, 0), _work(one, parts, _may_factor(one))) + _OUTPUT_COST
    return total


def least_direct_cost(bank: GaborBank, indices: tuple[int, ...], grid: Grid) -> float:
    """A lower bound, in nanoseconds, on the offer for these filters. It factors no kernel."""
    outputs = grid.lattice[0] * round_up(grid.lattice[1], LANES)
    return _least_work(bank, indices, grid.form) * outputs * TAP_COST[native.variant.name]


def offer_direct(bank: GaborBank, indices: tuple[int, ...], grid: Grid) -> list[Offer]:
    """How this engine would compute some of a bank's filters."""
    (total, across, rank), pitch = _needs(bank, indices, grid.form), grid.pitch(0)
    rows = max(16, 8 * grid.reach[0])
    columns = max(_LEAST_COLUMNS, min(_TILE_COLUMNS, _TILE_PIXELS // rows)) // grid.stride
    width = grid.even(1, round_up(max(1, columns), LANES), LANES)
    rows = max(rows, _TILE_PIXELS // (width * grid.stride + 2 * grid.reach[1]))
    height = grid.even(0, round_up(max(1, rows // pitch), _BLOCK_ROWS), _BLOCK_ROWS)
    # A flat block shares no loads, so each of its rows takes as long as two in an upright one.
    blocked = 2 * height if height <= _FLAT_ROWS else round_up(height, _BLOCK_ROWS // 2)
    # The vectors of a row filter's results. The last tile may be flat even if the others are not.
    upright = max(height, _BLOCK_ROWS) * pitch + 2 * grid.reach[0]
    flat = _BLOCK_ROWS * (_FLAT_ROWS * pitch + 2 * grid.reach[0])

    # The outputs of a block share their loads, but fewer of them with a stride.
    unshared = 1 + 0.1 * min(pitch - 1, 12)
    down = grid.tiles(0, height)
    filtered = blocked * pitch * down + 2 * grid.reach[0] * (down - 1)  # Seams are filtered twice.
    work = (total - across) * unshared * blocked * down + across * filtered
    cost = work * round_up(grid.lattice[1], LANES) * TAP_COST[native.variant.name]
    cost += loading_cost(grid, (height, width))
    return [
        Offer(
            DIRECT,
            cost,
            _tables,
            (indices, grid.form),
            filters=indices,
            slots=1,
            tile=(height, width),
            reach=grid.reach,
            writes_output=not grid.needs_planes,
            work_floats=max(1, rank) * max(upright, flat) * LANES,
        )
    ]
