"""The separable engine: factors each kernel into row and column taps for the loops in csrc.

With a round envelope, a Gabor kernel is a complex row filter times a complex column filter, less
a multiple of the plain Gaussian. The angles t and pi - t differ only in the sign of the row
filter's sine, so one pass yields both.
"""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from ..._runtime import native
from ..._runtime.arrays import Array, address_of, round_up
from ..._runtime.cache import remembered
from ..bank import GaborBank
from ..kernels import Gabor
from ..records import COMPLEX, IMAG, LANES, REAL, SEPARABLE, integers
from .offers import Grid, Offer, Tables, loading_cost

#: fg_pass and fg_family of csrc/loops/loops.h.
PASS = np.dtype(
    [
        ("plane", "i4"),
        ("products", "i4"),
        ("slots", "i4", 2),
        ("dc", "f4"),
        ("is_turned", "i4"),
        ("turn", "f4", 2),
    ]
)
FAMILY = np.dtype(
    integers("half_x", "half_y", "n_planes", "row_taps", "n_passes", "passes")
    + integers("column_taps", "dc_taps")
)
# The bits for the four real products: a row filter's cosine or sine, then a column filter's.
_CC, _CS, _SC, _SS = 1, 2, 4, 8
_BLOCK_ROWS = 4

# A family's responses to one tile should stay in the second-level cache.
_FAMILY_PASSES = 6
_TILE_ROWS, _TILE_OUTPUTS = 128, 128 * 96
# For maps of up to this many floats, the engine writes the output itself. It writes in vertical
# strips, which for larger maps revisit pages that have left the cache, and cost more than a copy.
# That happens sooner where a strip is narrower than a cache line.
_WRITTEN_FLOATS = {"avx512": 768 * 768, "avx2": 160 * 160, "baseline": 160 * 160}
# When the engine writes the output, tiles can be this large. Fewer row passes then repeat, and
# fresh pages are filled while they are in cache.
_LARGE_TILE = 512
# Beyond this many standard deviations an envelope is below 1e-9 of its peak.
_TAIL = 6.5
# What a column pass costs beyond its taps, in multiply-adds, and the nanoseconds to copy a float.
_PASS_COST, _COPY_COST = 15, 0.2
# Past this many floats of output in all, writing it directly costs as much as a copy.
_CACHE_FLOATS = 2**21
# Nanoseconds for one multiply-add on one pixel, for the cost rule.
_TAP_COST = {"avx512": 0.0080, "avx2": 0.0160, "baseline": 0.048}


class _Family(NamedTuple):
    """Filters that share an envelope and a window. Taps run from the centre outward."""

    filters: list[int]
    #: float32 (taps, planes).
    row_taps: Array
    passes: Array
    #: complex (passes, taps), and after them the bare envelope if a DC term needs it.
    column_taps: Array
    #: How many real column filters are applied.
    products: int


def _envelope(inverse_variance: float, side: int) -> Array:
    """A Gaussian from its centre outward."""
    x = np.arange(side // 2 + 1)
    return np.exp(-inverse_variance * x[inverse_variance * x**2 <= _TAIL**2] ** 2 / 2)


def _wave(envelope: Array, k: float) -> Array:
    return envelope * np.exp(1j * k * np.arange(len(envelope)))


def _mean_wave(envelope: Array, k: float) -> float:
    return (2 * _wave(envelope, k).real.sum() - 1) / (2 * envelope.sum() - 1)


def _products(kx: float, ky: float, turn: tuple[float, float], form: int) -> int:
    """Which products of a row and a column filter `form` needs, of those that do not vanish."""
    # The phase offset mixes the plain filter's two parts into each part of the result.
    real, imag = {REAL: turn, IMAG: turn[::-1]}.get(form, (1, 1))
    wanted = (_CC | _SS if real else 0) | (_CS | _SC if imag else 0)
    return wanted & (_CC | (_SC if kx else 0) | (_CS if ky else 0) | (_SS if kx and ky else 0))


def _factor(
    bank: GaborBank, pairs: list[list[int]], across: Array, down: Array, form: int
) -> _Family:
    """The taps for `pairs` of filters (+kx, -kx), either of which may be -1 for absent."""
    filters = [index for pair in pairs for index in pair if index >= 0]
    leaders: list[Any] = [bank.filters[max(pair)] for pair in pairs]
    has_dc = any(one.dc for one in leaders)
    speeds = [round(abs(one.wave_vector[0]), 13) for one in leaders]
    waves = sorted(set(speeds) - {0.0})
    plain = has_dc or 0.0 in speeds
    rows = [across] * plain + [
        part(_wave(across, kx)) for kx in waves for part in (np.real, np.imag)
    ]

    passes, columns = np.zeros(len(pairs), PASS), []
    for at, (pair, one, kx) in enumerate(zip(pairs, leaders, speeds, strict=True)):
        ky, gain = one.wave_vector[1], one.gain / bank.norms[max(pair)]
        turn = round(math.cos(one.phase), 13), round(math.sin(one.phase), 13)
        columns.append(gain * _wave(down, ky))
        passes[at] = (
            plain + 2 * waves.index(kx) if kx else 0,
            _products(kx, ky, turn, form),
            [filters.index(index) if index >= 0 else -1 for index in pair],
            gain * one.dc_term(_mean_wave(across, kx) * _mean_wave(down, ky)),
            turn != (1, 0),
            turn,
        )
    products = sum(int(bits).bit_count() for bits in passes["products"]) + has_dc
    row_taps = np.stack(rows, 1, dtype=np.float32)
    return _Family(filters, row_taps, passes, np.array(columns + [down] * has_dc), products)


@remembered
def _families(bank: GaborBank, indices: tuple[int, ...], form: int) -> list[_Family]:
    """Group filters by envelope and window, and pair each with its mirror image."""
    groups: dict[Any, list[list[int]]] = defaultdict(list)
    waiting: dict[Any, list[int]] = {}
    for index in indices:
        one = bank.filters[index]
        assert isinstance(one, Gabor)
        kx, ky = one.wave_vector
        envelope = one.axis_envelopes, one.shape
        key = envelope, round(abs(kx), 11), round(ky, 11), one.gain, one.phase, one.dc
        if key not in waiting or waiting[key][kx < 0] >= 0:
            waiting[key] = [-1, -1]
            groups[envelope].append(waiting[key])
        waiting[key][kx < 0] = index
    return [
        _factor(bank, part.tolist(), _envelope(x, width), _envelope(y, height), form)
        for ((x, y), (height, width)), pairs in groups.items()
        for part in np.array_split(pairs, -(-len(pairs) // _FAMILY_PASSES))
    ]


def _block_taps(waves: Array, pitch: int) -> Array:
    """The taps of `convolve_columns` in separable.h, as (waves, pairs of rows, 2, 2, 2)."""
    whole = np.concatenate([waves[:, :0:-1].conj(), waves], axis=1)[:, ::-1]
    span = whole.shape[1] + (_BLOCK_ROWS - 1) * pitch
    weights = np.zeros((len(waves), span, 2), np.complex128)  # Of each row in the upper outputs.
    weights[:, : whole.shape[1], 0] = weights[:, pitch : pitch + whole.shape[1], 1] = whole
    pairs = np.stack([weights + weights[:, ::-1], weights - weights[:, ::-1]], axis=2) / 2
    if span % 2:
        pairs[:, span // 2] /= 2  # The middle row is its own partner.
    kept = pairs[:, : (span + 1) // 2]
    return np.ascontiguousarray(np.stack([kept.real, kept.imag], axis=2), np.float32)


@remembered
def _tables(bank: GaborBank, indices: tuple[int, ...], form: int, pitch: int) -> Tables:
    families = _families(bank, indices, form)
    blocks, jobs = [_block_taps(family.column_taps, pitch) for family in families], []
    for (_, rows, passes, columns, _), taps in zip(families, blocks, strict=True):
        halves = len(rows) - 1, columns.shape[1] - 1
        dc_taps = address_of(taps[-1]) if len(taps) > len(passes) else 0
        passing = len(passes), address_of(passes), address_of(taps), dc_taps
        jobs.append((*halves, rows.shape[1], address_of(rows), *passing))
    filters = (family.filters for family in families)
    return Tables.of(bank, np.array(jobs, FAMILY), filters, (families, blocks))


def offer_separable(bank: GaborBank, indices: tuple[int, ...], grid: Grid) -> list[Offer]:
    """How this engine would compute some of a bank's filters, all of which are separable."""
    families, name = _families(bank, indices, grid.form), native.variant.name
    pitch, stride = grid.pitch(0), grid.stride
    floats = math.prod(grid.lattice) * (2 if grid.form == COMPLEX else 1)
    writes = not grid.needs_planes and floats <= _WRITTEN_FLOATS[name]
    rows = max(_LARGE_TILE if writes else _TILE_ROWS * min(pitch, 2), 8 * grid.reach[0])
    height = grid.even(0, max(_BLOCK_ROWS, rows // pitch), _BLOCK_ROWS)
    widest = _LARGE_TILE // stride if writes else min(_TILE_OUTPUTS // height, 1024 // stride)
    tile = height, grid.even(1, max(2 * LANES, widest // LANES * LANES), LANES)

    blocked, down = round_up(height, _BLOCK_ROWS), grid.tiles(0, height)
    taps = work = 0
    for family in families:
        (across, planes), half = family.row_taps.shape, family.column_taps.shape[1] - 1
        # Border rows repeat image rows, but rows at the seams between tiles are filtered twice.
        taps += ((max(planes, 5) + 1) * across + 30) * (
            grid.lattice[0] * pitch + 2 * half * (down - 1)
        )
        columns = (family.products + 1) * (half + 1.5 * pitch + 4)
        taps += (columns + _PASS_COST * len(family.passes)) * blocked * down
        work = max(work, (planes + 1) * (blocked * pitch + 2 * half + 2) * LANES)
    cost = taps * round_up(grid.lattice[1], LANES) * _TAP_COST[name] + loading_cost(grid, tile)
    if not grid.needs_planes and (not writes or floats * len(indices) > _CACHE_FLOATS):
        cost += _COPY_COST * floats * len(indices)
    return [
        Offer(
            SEPARABLE,
            cost,
            _tables,
            (indices, grid.form, pitch),
            filters=indices,
            slots=max(len(family.filters) for family in families),
            tile=tile,
            reach=grid.reach,
            writes_output=writes,
            work_floats=work,
        )
    ]
