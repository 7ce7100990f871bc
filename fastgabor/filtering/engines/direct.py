"""The direct engine: lays out any kernel's taps for the plain convolution in csrc."""

from typing import NamedTuple

import numpy as np

from ..._runtime.arrays import Array, address_of, round_up
from ..._runtime.cache import remembered
from ..._runtime.native import core
from ..bank import GaborBank
from ..kernels import Filter, without_tiny
from ..records import DIRECT, IMAG, LANES, REAL, integers
from .costs import costs
from .offers import Coverage, Offer, Tables, loading_cost

#: fg_kernel of csrc/loops/loops.h.
KERNEL = np.dtype(integers("rows", "columns", "parts", "taps", "rank", "row_taps"))

# The C loop makes a *bundle* of up to this many rows of outputs at once.
_BUNDLE_ROWS: int = core.MAX_ROWS
# In a tile of up to this many rows, a bundle lies flat: its vectors are side by side in one row.
_FLAT_ROWS: int = core.FLAT_ROWS
# The range of a tile's width. Wide tiles read and write memory in long runs.
_LEAST_COLUMNS = 256
_TILE_COLUMNS = 2048
# A tile of this many pixels stays in cache.
_TILE_PIXELS = 2**15
# A kernel of up to _FACTORED_TAPS is written as a sum of at most _MOST_RANK outer products, if that
# loses no more than _RANK_ERROR of its norm.
_FACTORED_TAPS = 2**14
_MOST_RANK = core.MAX_RANK
_RANK_ERROR = 1e-7
# Costs in multiply-adds: of a row filter's tap, which needs its own load, and of writing an output.
_ROW_TAP_COST = 2.2
_OUTPUT_COST = 8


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
    if not rows:
        return None
    return np.array(columns), np.array(rows)


def _single(taps: Array) -> Array:
    return np.ascontiguousarray(without_tiny(taps), np.float32)


def _wanted(one: Filter, form: int) -> tuple[bool, bool]:
    """Whether to compute the real and the imaginary part."""
    if form == IMAG:
        return False, True
    if form == REAL or one.is_real:
        return True, False
    return True, True


def _work(one: Filter, parts: int, rank: int) -> float:
    """The cost of one output, in multiply-adds. A column's first loads count as two."""
    rows, columns = one.shape
    column_filters = rank or columns  # A rank of 0 means that the kernel is not factored.
    return column_filters * (parts * rows + 2) + _ROW_TAP_COST * rank * (columns + 5)


def _taps(bank: GaborBank, index: int, form: int) -> _Taps:
    one = bank.filters[index]
    kernel = one.sample()[::-1, ::-1] / bank.norms[index]
    wanted = _wanted(one, form)
    matrix = np.stack([kernel.real, kernel.imag], axis=1)[:, list(wanted)].reshape(-1, one.shape[1])
    parts = sum(wanted)
    factors = None
    if _may_factor(one):
        # Beyond this rank, the factors are more work than the whole kernel.
        most = min(_MOST_RANK, int(_work(one, parts, 0) / _work(one, parts, 1)))
        factors = _factored(matrix, most)
    down, across = factors or (matrix.T, matrix[:0])
    return _Taps(_single(down.reshape(len(down), -1, parts)), _single(across))


def _may_factor(one: Filter) -> bool:
    return one.shape[0] * one.shape[1] <= _FACTORED_TAPS


@remembered
def _tables(bank: GaborBank, indices: tuple[int, ...], form: int) -> Tables:
    taps = [_taps(bank, index, form) for index in indices]
    jobs = []
    for index, (down, across) in zip(indices, taps, strict=True):
        rows, columns = bank.filters[index].shape
        parts = down.shape[2]
        rank = len(across)
        jobs.append((rows, columns, parts, address_of(down), rank, address_of(across)))
    return Tables.of(bank, np.array(jobs, KERNEL), zip(indices), taps)


@remembered
def _rank(bank: GaborBank, index: int, form: int) -> int:
    return len(_taps(bank, index, form).across)


@remembered
def _needs(bank: GaborBank, indices: tuple[int, ...], form: int) -> tuple[float, float, int]:
    """The filters' total `_work` for one output, the row filters' part of it, and the top rank."""
    total = 0.0
    across = 0.0
    highest = 0
    for index in indices:
        one = bank.filters[index]
        rank = _rank(bank, index, form) if _may_factor(one) else 0
        total += _work(one, sum(_wanted(one, form)), rank) + _OUTPUT_COST
        across += _ROW_TAP_COST * rank * one.shape[1]
        highest = max(highest, rank)
    return total, across, highest


@remembered
def _least_work(bank: GaborBank, indices: tuple[int, ...], form: int) -> float:
    """The filters' total `_work` for one output, if each that may be factored has rank 1."""
    total = 0.0
    for index in indices:
        one = bank.filters[index]
        parts = sum(_wanted(one, form))
        work = _work(one, parts, 0)
        if _may_factor(one):
            work = min(work, _work(one, parts, 1))
        total += work + _OUTPUT_COST
    return total


def least_direct_cost(bank: GaborBank, indices: tuple[int, ...], coverage: Coverage) -> float:
    """A lower bound, in nanoseconds, on the offer for these filters. It factors no kernel."""
    outputs = coverage.lattice[0] * round_up(coverage.lattice[1], LANES)
    return _least_work(bank, indices, coverage.form) * outputs * costs().direct_tap


def offer_direct(bank: GaborBank, indices: tuple[int, ...], coverage: Coverage) -> list[Offer]:
    """How this engine would compute some of a bank's filters."""
    total, across, rank = _needs(bank, indices, coverage.form)
    pitch = coverage.pitch(0)
    rows = max(16, 8 * coverage.reach[0])
    columns = max(_LEAST_COLUMNS, min(_TILE_COLUMNS, _TILE_PIXELS // rows)) // coverage.stride
    width = coverage.even(1, round_up(max(1, columns), LANES), LANES)
    rows = max(rows, _TILE_PIXELS // (width * coverage.stride + 2 * coverage.reach[1]))
    height = coverage.even(0, round_up(max(1, rows // pitch), _BUNDLE_ROWS), _BUNDLE_ROWS)
    # A flat bundle shares no loads, so each of its rows takes as long as two in an upright one.
    bundled = 2 * height if height <= _FLAT_ROWS else round_up(height, _BUNDLE_ROWS // 2)
    # The vectors of a row filter's results. The last tile may be flat even if the others are not.
    upright = max(height, _BUNDLE_ROWS) * pitch + 2 * coverage.reach[0]
    flat = _BUNDLE_ROWS * (_FLAT_ROWS * pitch + 2 * coverage.reach[0])

    # The outputs of a bundle share their loads, but fewer of them with a stride.
    unshared = 1 + 0.1 * min(pitch - 1, 12)
    down = coverage.tiles(0, height)
    seams = 2 * coverage.reach[0] * (down - 1)  # These rows are filtered twice.
    filtered = bundled * pitch * down + seams
    work = (total - across) * unshared * bundled * down + across * filtered
    cost = work * round_up(coverage.lattice[1], LANES) * costs().direct_tap
    cost += loading_cost(coverage, (height, width))
    return [
        Offer(
            DIRECT,
            cost,
            _tables,
            (indices, coverage.form),
            filters=indices,
            slots=1,
            tile=(height, width),
            reach=coverage.reach,
            writes_output=not coverage.needs_planes,
            work_floats=max(1, rank) * max(upright, flat) * LANES,
        )
    ]
