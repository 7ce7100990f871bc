"""Runs the kernels of `circle_counts.py` over images, slab by slab and in parallel."""

import math
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .._runtime.errors import ImageError
from .._runtime.jit import kernel
from .._runtime.simd import LANES
from .._runtime.threads import free_threads, parallel_for
from ..images.pixels import LARGEST_VALUE
from ..patterns.circle_counts import Slab
from ..patterns.sampling import new_planes, slab_dtype
from ..patterns.slabs import cut_slabs, padded_slab
from .zones import Piece

# With fewer pixels, a second thread costs more than it saves.
_PARALLEL_PIXELS = 2**16
# Threads that share an image each add to a copy of its totals. The copies together have at most
# this many values.
_COPIED_VALUES = 2**24


class ZonedStack(NamedTuple):
    """Whole images, or a piece of one image's bands, with zones that they share."""

    #: (images, h, w)
    pixels: Array
    #: The whole image's row and column at which the stack starts.
    origin: tuple[int, int]
    #: The whole image's zone number for each of the stack's zones.
    owners: Array
    #: As in a `Slab`. Zone z here is the image's zone `owners[z - 1]`; zone 0 does not count.
    zones: Array
    zone_rows: Array


class Total(NamedTuple):
    """How to add up some values, such as counts of codes, for each zone."""

    #: The largest radius, and the most points, of any circle that `add` samples.
    reach: int
    points: int
    #: `add(slab, images, sums)` adds a slab of the stack's `images` to (images, zones, values).
    add: Callable[[Slab, slice, Array], None]


def whole_images(images: Array, grid: tuple[int, int]) -> ZonedStack:
    """The stack whose zones are the cells of each of (images, H, W)."""
    return ZonedStack(images, (0, 0), np.arange(grid[0] * grid[1]), *_cells(images.shape[1:], grid))


@remembered
def _cells(shape: tuple[int, ...], grid: tuple[int, int]) -> tuple[Array, Array]:
    """A stack's `zones` and `zone_rows`, where the rows of a cell share their zones."""
    down, across = (np.arange(n) * cells // n for n, cells in zip(shape, grid, strict=True))
    cell_rows, zone_rows = np.unique(down, return_inverse=True)
    return _from_one(cell_rows[:, None] * grid[1] + across), zone_rows


def _from_one(zones: Array) -> Array:
    """A zone map as a `Slab` takes it: numbered from 1, and padded with a vector of zeros."""
    out = np.zeros((len(zones), zones.shape[1] + LANES), np.int32)
    np.add(zones, 1, out=out[:, :-LANES])
    return out


def zoned_piece(piece: Piece) -> ZonedStack:
    """The stack of one of a `Zoning`'s pieces."""
    zones = _from_one(piece.zone_map())
    return ZonedStack(piece.pixels, piece.origin, piece.owners, zones, np.arange(len(zones)))


def add_total(stack: ZonedStack, total: Total, out: Array, n_jobs: int | None) -> None:
    """Add to `out` (images, zones, values). Not even its last bits depend on `n_jobs`."""
    (images, height, width), margin = stack.pixels.shape, total.reach + 2
    shape = images, len(stack.owners) + 1, out.shape[2]
    values = math.prod(shape)
    slabs = cut_slabs(stack.pixels.shape, margin)
    threads = free_threads(n_jobs if stack.pixels.size > _PARALLEL_PIXELS else 1)
    # A sum of floats depends on its order, so their number of copies must not depend on the
    # threads. They get as many as are cheap beside the work on the pixels.
    wanted = threads if out.dtype == np.uint32 else stack.pixels.size // (4 * values)
    copies = max(1, min(wanted, _COPIED_VALUES // values, len({rows.start for _, rows in slabs})))
    sums = np.zeros((copies, *shape), out.dtype)
    shares = groupby(slabs, lambda slab: (slab[1].start * copies // height, slab[0]))
    jobs = [(copy, list(some)) for (copy, _), some in shares]

    def work(index: int) -> None:
        copy, some = jobs[index]
        for maps, rows in some:
            near = stack.pixels[maps, max(0, rows.start - margin) : rows.stop + margin]
            peak = float(np.abs(near).max()) if near.dtype.kind == "f" else 0
            if not peak < LARGEST_VALUE:
                raise ImageError(
                    "the image has NaN, infinite or huge values;"
                    " to leave them out, pass it as a masked array"
                )
            # Each of a pixel's magnitudes may be twice the peak, and their sum must not overflow.
            fits = 4 * total.points * peak < LARGEST_VALUE
            dtype = slab_dtype(near.dtype, total.points) if fits else np.float64
            padded = padded_slab(stack.pixels, maps, rows, margin, dtype)
            origin = stack.origin[0] + rows.start, stack.origin[1]
            extent = rows.start, height - rows.stop, width
            room = new_planes(dtype, margin), new_planes(np.int32, 0), np.empty(2 * LANES)
            slab = Slab(padded, margin, stack.zones, stack.zone_rows[rows], origin, extent, *room)
            total.add(slab, maps, sums[copy, maps])

    parallel_for(len(jobs), work, threads)
    _add_to_owners(sums, stack.owners, out)


@kernel
def _add_to_owners(sums: Array, owners: Array, out: Array) -> None:
    """Add `sums` (copies, images, zones, values) to the whole images' zones, skipping zone 0."""
    for copy in range(len(sums)):
        for image in range(len(out)):
            for zone in range(len(owners)):
                for value in range(out.shape[2]):
                    out[image, owners[zone], value] += sums[copy, image, zone + 1, value]
