"""Runs the Numba kernels of `circle_counts.py` over images, slab by slab and in parallel."""

import math
from collections.abc import Callable
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .._runtime.errors import ImageError
from .._runtime.jit import kernel
from .._runtime.simd import LANES
from .._runtime.threads import free_threads, parallel_for
from ..images.pixels import LARGEST_VALUE
from ..patterns.circle_counts import Slab
from ..patterns.circle_points import slab_dtype
from ..patterns.histograms import cell_edges
from ..patterns.slabs import cut_slabs, padded_slab
from .zones import Piece, cell_map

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


#: `add(slab, images, sums)` adds a slab of a stack's `images` to (images, zones, values).
type Adder = Callable[[Slab, slice, Array], None]


def whole_images(images: Array, grid: tuple[int, int]) -> ZonedStack:
    """The stack whose zones are the cells of each of (images, H, W)."""
    return ZonedStack(images, (0, 0), *_cells(images.shape[1:], grid))


@remembered
def _cells(shape: tuple[int, ...], grid: tuple[int, int]) -> tuple[Array, Array, Array]:
    """A stack's `owners`, `zones` and `zone_rows`."""
    edges = cell_edges(shape[0], grid[0]), cell_edges(shape[1], grid[1])
    return np.arange(grid[0] * grid[1]), *_cell_zones(shape, edges)


def _cell_zones(shape: tuple[int, ...], edges: tuple[Array, ...]) -> tuple[Array, Array]:
    """`zones` and `zone_rows` for the cells between some edges. A cell's rows share their zones."""
    rows, columns = edges
    # One row of zones for each row of cells, between two for the pixels above and below them all.
    zones = cell_map((len(rows) + 1, shape[1]), (np.arange(1, len(rows) + 1), columns))
    zone_rows = rows.searchsorted(np.arange(shape[0]), "right")
    return _from_one(zones), zone_rows


def _from_one(zones: Array) -> Array:
    """A zone map as a `Slab` takes it: numbered from 1, and padded with a vector of zeros."""
    out = np.zeros((len(zones), zones.shape[1] + LANES), np.int32)
    np.add(zones, 1, out=out[:, :-LANES])
    return out


def zoned_piece(piece: Piece, is_counted: Array | None) -> ZonedStack:
    """The stack of one of a `Zoning`'s pieces, perhaps with only some of its zones' pixels."""
    if piece.zones is None and is_counted is None:
        zones, zone_rows = _cell_zones(piece.pixels.shape[1:], piece.edges)
    else:
        zones = _from_one(piece.zone_map())
        zone_rows = np.arange(len(zones))
        if is_counted is not None:
            zones[:, :-LANES] *= is_counted  # The other pixels go to zone 0.
    return ZonedStack(piece.pixels, piece.origin, piece.owners, zones, zone_rows)


def add_total(
    stack: ZonedStack, add: Adder, reach: int, points: int, out: Array, n_jobs: int | None
) -> None:
    """Add some values, such as counts of codes, to `out` (images, zones, values).

    `reach` and `points` are the largest radius, and the most points, of any circle that `add`
    samples. Not even the last bits of the results depend on `n_jobs`.
    """
    pixels = stack.pixels
    margin = reach + 2
    shape = len(pixels), len(stack.owners) + 1, out.shape[2]
    values = math.prod(shape)
    threads = free_threads(n_jobs) if pixels.size > _PARALLEL_PIXELS else 1
    wanted = threads
    if out.dtype.kind == "f":
        # A sum of floats depends on its order, so the number of copies must not depend on the
        # threads. There are as many as are cheap beside the work on the pixels.
        wanted = pixels.size // (4 * values)
    copies, jobs = _jobs(pixels.shape, margin, min(wanted, _COPIED_VALUES // values))
    sums = np.zeros((copies, *shape), out.dtype)

    def work(index: int) -> None:
        copy, slabs = jobs[index]
        for maps, rows in slabs:
            add(_slab(stack, maps, rows, margin, points), maps, sums[copy, maps])

    parallel_for(len(jobs), work, threads)
    _add_to_owners(sums, stack.owners, out)


@remembered
def _jobs(shape: tuple[int, ...], margin: int, most: int) -> tuple[int, list[Any]]:
    """How many copies of the totals to keep, and for each job its copy and its slabs."""
    slabs = cut_slabs(shape, margin)
    slabs_in_image = len({rows.start for _, rows in slabs})
    copies = max(1, min(most, slabs_in_image))

    def destination(slab: tuple[slice, slice]) -> tuple[int, slice]:
        """The copy and the images that a slab adds to. Slabs that share these must share a job."""
        maps, rows = slab
        return rows.start * copies // shape[1], maps

    return copies, [(copy, list(some)) for (copy, _), some in groupby(slabs, destination)]


def _slab(stack: ZonedStack, maps: slice, rows: slice, margin: int, points: int) -> Slab:
    pixels = stack.pixels
    dtype = slab_dtype(pixels.dtype, points)
    if pixels.dtype.kind == "f":
        read = pixels[maps, max(0, rows.start - margin) : rows.stop + margin]
        peak = max(-float(read.min()), float(read.max()))
        if not peak < LARGEST_VALUE:
            raise ImageError("the pixels contain infinity, or a value too large for float32")
        # Each of a pixel's magnitudes may be twice the peak, and their sum must not overflow.
        if 4 * points * peak >= LARGEST_VALUE:
            dtype = np.float64
    padded = padded_slab(pixels, maps, rows, margin, dtype)
    origin = stack.origin[0] + rows.start, stack.origin[1]
    extent = rows.start, pixels.shape[1] - rows.stop, pixels.shape[2]
    return Slab(padded, margin, stack.zones, stack.zone_rows[rows], origin, extent)


@kernel
def _add_to_owners(sums: Array, owners: Array, out: Array) -> None:
    """Add `sums` (copies, images, zones, values) to the whole images' zones, skipping zone 0."""
    for copy in range(len(sums)):
        for image in range(len(out)):
            for zone in range(len(owners)):
                for value in range(out.shape[2]):
                    out[image, owners[zone], value] += sums[copy, image, zone + 1, value]
