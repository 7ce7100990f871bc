"""The separable engine: factors each kernel into row and column taps for the loops in csrc.

With a round envelope, a Gabor kernel is a complex row filter times a complex column filter, less
a multiple of the plain Gaussian. The angles t and pi - t differ only in the sign of the row
filter's sine, so one pass yields both.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._runtime import native
from .._runtime.arrays import Array, Scratch, round_up
from .bank import GaborBank
from .kernels import Gabor
from .responses import Block
from .tiles import Span, cut, fill, tile_count

# These mirror FG_MAX_LANES, FG_MAX_FAMILIES and fg_pass in csrc/core.h. The binding checks them.
_LANES, _JOB_FAMILIES = 16, 8
_PASS = np.dtype(
    [
        ("cosine_plane", "i4"),
        ("sine_plane", "i4"),
        ("has_sine", "i4"),
        ("slots", "i4", 2),
        ("dc", "f4"),
        ("turn", "f4", 2),
    ]
)

# A family's responses to one tile should stay in the second-level cache.
_FAMILY_PASSES = 6
_TILE_ROWS, _TILE_PIXELS = 128, 128 * 112
#: Up to this many pixels, magnitudes go straight to the output. Past it, writing strips down pages
#: that have left the cache costs more than a copy: sooner where a strip is under a cache line wide.
DIRECT_PIXELS = {"avx512": 768 * 768, "avx2": 160 * 160, "baseline": 160 * 160}
# Then tiles can be large, so that fewer row passes repeat and fresh pages are filled while warm.
_LARGE_TILE = 512
# Beyond this many standard deviations an envelope is below 1e-9 of its peak.
_TAIL = 6.5
# Nanoseconds for one multiply-add on one pixel, for the cost rule.
_TAP_COST = {"avx512": 0.0088, "avx2": 0.0165, "baseline": 0.048}

_padded, _work, _responses = (Scratch(np.float32) for _ in range(3))


class _Family(NamedTuple):
    filters: Array
    compiled: Any
    reach: tuple[int, int]
    row_taps: int
    column_taps: int


def _envelope(inverse_variance: float, side: int) -> Array:
    """A Gaussian from its centre outward."""
    x = np.arange(side // 2 + 1)
    return np.exp(-inverse_variance * x[inverse_variance * x**2 <= _TAIL**2] ** 2 / 2)


def _wave(envelope: Array, k: float) -> Array:
    return envelope * np.exp(1j * k * np.arange(len(envelope)))


def _mean_wave(envelope: Array, k: float) -> float:
    return (2 * _wave(envelope, k).real.sum() - 1) / (2 * envelope.sum() - 1)


def _factor(bank: GaborBank, pairs: list[list[int]], across: Array, down: Array) -> _Family:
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

    passes = np.zeros(len(pairs), _PASS)
    columns = np.zeros((len(pairs), 2, len(down)), np.float32)
    for at, (pair, one, kx) in enumerate(zip(pairs, leaders, speeds, strict=True)):
        ky, gain = one.wave_vector[1], one.gain / bank.norms[max(pair)]
        wave = gain * _wave(down, ky)
        columns[at] = wave.real, wave.imag
        cosine = plain + 2 * waves.index(kx) if kx else 0
        passes[at] = (
            cosine,
            cosine + 1 if kx else -1,
            ky != 0,
            [filters.index(index) if index >= 0 else -1 for index in pair],
            gain * one.dc_term(_mean_wave(across, kx) * _mean_wave(down, ky)),
            (math.cos(one.phase), math.sin(one.phase)),
        )
    dc_taps = down.astype(np.float32) if has_dc else None
    compiled = native.core.Family(np.stack(rows, 1, dtype=np.float32), passes, columns, dc_taps)
    products = np.sum((1 + (passes["sine_plane"] >= 0)) * (1 + passes["has_sine"])) + has_dc
    return _Family(
        np.array(filters),
        compiled,
        (len(down) - 1, len(across) - 1),
        (len(rows) + 2) * len(across),
        int(products) * (len(down) + 4),
    )


@lru_cache(maxsize=64)
def _families(bank: GaborBank, indices: tuple[int, ...]) -> list[_Family]:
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
        _factor(bank, part.tolist(), _envelope(x, width), _envelope(y, height))
        for ((x, y), (height, width)), pairs in groups.items()
        for part in np.array_split(pairs, -(-len(pairs) // _FAMILY_PASSES))
    ]


def _even_tile(length: int, most: int, halo: int, multiple: int) -> int:
    """The least tile that needs no more tiles than `most` does."""
    count = tile_count(length, most, halo)
    return round_up(-(-(length - 2 * halo) // count) + 2 * halo, multiple)


class SeparableEngine:
    """Filters images of one shape with some of a bank's filters."""

    def __init__(
        self,
        bank: GaborBank,
        indices: tuple[int, ...],
        shape: tuple[int, int],
        halo: int,
        large: bool,
    ) -> None:
        self._families = _families(bank, indices)
        self._shape, self._halo = shape, halo
        some = (
            self._families[at : at + _JOB_FAMILIES]
            for at in range(0, len(self._families), _JOB_FAMILIES)
        )
        self._batches = [
            (np.concatenate([f.filters for f in part]), tuple(f.compiled for f in part))
            for part in some
        ]
        self._slots = max(len(family.filters) for family in self._families)
        self._reach = np.max([family.reach for family in self._families], axis=0).tolist()
        rows, pixels = (_LARGE_TILE, _LARGE_TILE**2) if large else (_TILE_ROWS, _TILE_PIXELS)
        tallest = max(rows, round_up(4 * self._reach[0], 8))
        height = _even_tile(shape[0], tallest, halo, 8)
        widest = max(2 * _LANES, pixels // height // _LANES * _LANES)
        self._tile = height, _even_tile(shape[1], widest, halo, _LANES)
        self._work_floats = max(family.compiled.work_floats(height) for family in self._families)

    def cost(self) -> float:
        """Estimated nanoseconds for one image. It ignores large tiles, which vary with threads."""
        (height, width), halo = self._shape, self._halo
        seams = tile_count(height, max(_TILE_ROWS, 4 * self._reach[0]), halo) - 1
        taps = sum(
            family.row_taps * (height + 2 * family.reach[0] * seams)
            + family.column_taps * round_up(height, 8)
            for family in self._families
        )
        return taps * round_up(width, _LANES) * _TAP_COST[native.variant.name]

    def spans(self, border: str) -> tuple[list[Span], list[Span]]:
        """The tiles' rows and columns."""
        rows, columns = (
            cut(length, most, self._halo, reach, border)
            for length, most, reach in zip(self._shape, self._tile, self._reach, strict=True)
        )
        self._twins = {span.start: self._twin_rows(span) for span in rows}
        return rows, [self._widen(span) for span in columns]

    def _widen(self, span: Span) -> Span:
        """Add zeros up to a whole number of vectors."""
        spare = -span.length % _LANES
        return span._replace(picks=np.pad(span.picks, (0, spare), constant_values=-1))

    def _twin_rows(self, span: Span) -> Array:
        """For each padded row, a row of the tile itself with the same pixels, or else itself."""
        reach = self._reach[0]
        own = np.arange(len(span.picks), dtype=np.int32) - reach
        twin = span.picks - span.picks[reach]
        inside = (span.picks >= 0) & (twin >= 0) & (twin < span.length)
        return np.where(inside, twin, own)

    def _jobs(
        self, image: Array, rows: Span, columns: Span, offset: float, gain: float
    ) -> Iterator[tuple[Array, Any]]:
        padded, work = _padded(len(rows.picks), len(columns.picks)), _work(self._work_floats)
        fill(padded, image, rows, columns, offset, gain)
        tile = padded, self._twins[rows.start], *self._reach, rows.length, columns.length
        for filters, families in self._batches:
            yield filters, native.core.Job(native.variant, families, *tile, work)

    def filter(
        self, image: Array, rows: Span, columns: Span, offset: float, gain: float
    ) -> Iterator[Block]:
        """Yield the responses to one tile. Each family is computed when its consumer asks."""
        values = _responses(self._slots, rows.length, 2 * round_up(columns.length, _LANES))
        for filters, job in self._jobs(image, rows, columns, offset, gain):
            yield filters, values, job.feed(values)

    def write_magnitudes(
        self,
        image: Array,
        rows: Span,
        columns: Span,
        offset: float,
        gain: float,
        units: Array,
        out: Array,
    ) -> None:
        """Write one tile of `out` (filters, H, W) straight from the registers."""
        for filters, job in self._jobs(image, rows, columns, offset, gain):
            job.write_magnitudes(out, filters, units, rows.start, columns.start)
