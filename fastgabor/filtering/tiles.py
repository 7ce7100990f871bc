"""Cuts an image into tiles, and copies each one out with its border."""

from typing import NamedTuple

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.jit import kernel
from .._runtime.simd import LANES


class Span(NamedTuple):
    """A tile's extent on one axis, and where its padded pixels come from."""

    #: Responses are computed for start..stop-1.
    start: int
    stop: int
    #: Of these, first..last-1 belong to this tile, and the rest are halo.
    first: int
    last: int
    #: The image's rows or columns that the tile reads.
    source: slice | Array
    #: For each position in the engine's buffer, an index into `source`, or -1 for zero.
    picks: Array

    @property
    def length(self) -> int:
        """How many responses are computed."""
        return self.stop - self.start

    @property
    def own_in_tile(self) -> slice:
        """first..last-1, counted from `start`."""
        return slice(self.first - self.start, self.last - self.start)


def tile_count(length: int, most: int, halo: int) -> int:
    """How many tiles of at most `most` pixels cover `length`, if they overlap by two halos."""
    return 1 if length <= most else -(-(length - 2 * halo) // (most - 2 * halo))


def cut(length: int, most: int, halo: int, reach: int, border: str) -> list[Span]:
    """The spans along an axis. `picks` covers `reach` pixels before and after each."""
    count = tile_count(length, most, halo)
    spans = []
    for index in range(count):
        start = index * (most - 2 * halo)
        stop = min(start + most, length)
        first, last = start + halo * (index > 0), stop - halo * (index < count - 1)
        wanted = _fold(np.arange(start - reach, stop + reach), length, border)
        used = np.unique(wanted[wanted >= 0])
        picks = np.where(wanted < 0, -1, np.searchsorted(used, wanted)).astype(np.int32)
        source = slice(used[0], used[-1] + 1) if used[-1] - used[0] < len(used) else used
        spans.append(Span(start, stop, first, last, source, picks))
    return spans


def _fold(positions: Array, length: int, border: str) -> Array:
    """The pixel that `np.pad` would put at each position, or -1 for zero."""
    if border == "constant":
        return np.where((positions >= 0) & (positions < length), positions, -1)
    if border == "edge":
        return positions.clip(0, length - 1)
    if border == "wrap":
        return positions % length
    repeated = border == "symmetric"
    period = max(1, 2 * length - 2 + 2 * repeated)
    positions = positions % period
    return np.where(positions < length, positions, period - repeated - positions)


def fill(
    buffer: Array,
    image: Array,
    rows: Span,
    columns: Span,
    offset: float,
    gain: float,
    step: int = 1,
) -> None:
    """Write (pixel - offset) x gain to `buffer`: as reals, or with `step` 2 as complex numbers."""
    pixels = np.array(image[rows.source][:, columns.source], np.float64, order="C")
    _gather(pixels, rows.picks, columns.picks, offset, gain, buffer, step)


@kernel
def _gather(
    pixels: Array, rows: Array, columns: Array, offset: float, gain: float, out: Array, step: int
) -> None:
    # Whole vectors serve wherever the columns run on one by one, which is all but the borders.
    straight = np.zeros(len(columns) // LANES, np.bool_)
    for index in range(len(straight)):
        start = columns[index * LANES]
        straight[index] = start >= 0
        for lane in range(LANES):
            straight[index] &= columns[index * LANES + lane] == start + lane
    for y in range(len(rows)):
        for x in range(0, len(columns), LANES):
            to = y * out.shape[1] + x * step
            if rows[y] >= 0 and x // LANES < len(straight) and straight[x // LANES]:
                wide = (simd.load(pixels, rows[y] * pixels.shape[1] + columns[x]) - offset) * gain
                values = simd.convert(wide, np.float32)
                if step == 1:
                    simd.store(out, to, values)
                else:
                    simd.store(out, to, simd.zip_low(values, simd.like(values, 0)))
                    simd.store(out, to + LANES, simd.zip_high(values, simd.like(values, 0)))
                continue
            for at in range(np.uint64(x), np.uint64(min(x + LANES, len(columns)))):
                row, column = rows[y], columns[at]
                value = (
                    pixels[np.uint64(row), np.uint64(column)] if min(row, column) >= 0 else offset
                )
                # The imaginary zero goes first, so that with a step of 1 the value replaces it.
                out[y, at * np.uint64(step) + np.uint64(step - 1)] = 0
                out[y, at * np.uint64(step)] = (value - offset) * gain
