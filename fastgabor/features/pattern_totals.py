"""Runs the kernels of `circle_counts.py` over images, band by band and in parallel."""

from collections.abc import Callable
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import ImageError
from .._runtime.simd import LANES
from .._runtime.threads import parallel_for
from ..patterns.bands import cut_bands, padded_band
from ..patterns.circle_counts import Band
from .no_data import is_usable
from .zones import Piece

# With fewer pixels, a second thread costs more than it saves.
_PARALLEL_PIXELS = 2**16
# Threads that share an image each add to a copy of its totals. The copies together have no more
# values than this, nor than the image has pixels.
_COPIED_VALUES = 2**24


class Patch(NamedTuple):
    """Whole images, or a piece of one image's channels, with zones that they share."""

    #: (images, h, w)
    pixels: Array
    #: The whole image's row and column at which the patch starts.
    origin: tuple[int, int]
    #: For each zone of the patch, which it is of the whole image's.
    owners: Array
    #: For some rows, each pixel's index into `owners`, or -1.
    zones: Callable[[slice], Array]


class Total(NamedTuple):
    """Some values that are added up for each zone."""

    #: Pixels this near to the border are left out. Nothing looks further than this from a pixel.
    border: int
    values: int
    dtype: Any
    #: Adds a band of these images of the patch to their (images, zones, values).
    add: Callable[[Band, slice, Array], None]


def whole_images(stack: Array, grid: tuple[int, int]) -> Patch:
    """The patch whose zones are the cells of each of (images, H, W)."""
    sides = zip(stack.shape[1:], grid, strict=True)
    down, across = ((np.arange(side) * cells // side).astype(np.int32) for side, cells in sides)
    owners = np.arange(grid[0] * grid[1])
    return Patch(stack, (0, 0), owners, lambda rows: down[rows, None] * grid[1] + across)


def zoned_piece(piece: Piece) -> Patch:
    """The patch of one of a `Zoning`'s pieces."""
    return Patch(piece.pixels, piece.origin, piece.owners, piece.zone_map().__getitem__)


def zone_totals(patch: Patch, totals: list[Total], n_jobs: int | None) -> list[Array]:
    """Each total as (images, zones, values). The order of adding does not depend on `n_jobs`."""
    (images, height, width), zones = patch.pixels.shape, len(patch.owners) + 1
    margin = max(total.border for total in totals) + 2
    bands = cut_bands(patch.pixels.shape, margin)
    values = images * zones * sum(total.values for total in totals)
    room = min(patch.pixels.size, _COPIED_VALUES) // max(1, values)
    copies = max(1, min(room, len({rows.start for _, rows in bands})))
    sums = [np.zeros((copies, images, zones, total.values), total.dtype) for total in totals]
    shares = groupby(bands, lambda band: (band[1].start * copies // height, band[0]))
    jobs = [(copy, list(some)) for (copy, _), some in shares]

    def work(index: int) -> None:
        copy, some = jobs[index]
        for maps, rows in some:
            padded = padded_band(patch.pixels, maps, rows, margin, np.float64)
            if patch.pixels.dtype.kind == "f" and not is_usable(padded.ravel()):
                raise ImageError(
                    "the image has NaN, infinite or huge values;"
                    " to leave them out, pass it as a masked array"
                )
            numbers = np.zeros((rows.stop - rows.start, width + LANES), np.int32)
            np.add(patch.zones(rows), 1, out=numbers[:, :width])
            origin = patch.origin[0] + rows.start, patch.origin[1]
            for total, out in zip(totals, sums, strict=True):
                top, bottom = max(rows.start, total.border), min(rows.stop, height - total.border)
                box = top - rows.start, bottom - rows.start, total.border, width - total.border
                total.add(Band(padded, margin, numbers, origin, box), maps, out[copy, maps])

    parallel_for(len(jobs), work, n_jobs if patch.pixels.size > _PARALLEL_PIXELS else 1)
    return [one[:, :, 1:].sum(axis=0, dtype=one.dtype) for one in sums]
