"""Cuts an image into tiles, and copies each one out with its border."""

from typing import NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.jit import kernel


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
    buffer: Array, step: int, image: Array, rows: Span, columns: Span, offset: float, gain: float
) -> None:
    """Write (pixel - offset) x gain to every `step`-th float of `buffer`'s rows."""
    pixels = np.array(image[rows.source][:, columns.source], np.float64, order="C")
    _gather(pixels, rows.picks, columns.picks, offset, gain, buffer, step)


@kernel
def _gather(
    pixels: Array, rows: Array, columns: Array, offset: float, gain: float, out: Array, step: int
) -> None:
    for y in range(len(rows)):
        row = np.uint64(max(rows[y], 0))
        for x in range(len(columns)):
            value = (pixels[row, np.uint64(max(columns[x], 0))] - offset) * gain
            out[y, np.uint64(x * step)] = value if min(rows[y], columns[x]) >= 0 else 0.0
