"""Features of overlapping windows, from totals that count each pixel once.

The edges of all the windows, and of their grid's cells, cut the image into *tesserae*. The measure
totals each tessera, and a window adds up those that it covers.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched, pairwise
from typing import NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .._runtime.errors import ImageError
from .._runtime.jit import kernel
from .._runtime.pointers import aligned_zeros
from .._runtime.threads import free_threads, parallel_map
from ..images.rasters import Raster
from ..patterns.histograms import MAX_COUNTS, cell_edges
from .measures import Measure
from .zones import Zoning

# The image is totalled in *slabs* of whole rows, with about this many values. A slab is also at
# least as high as a window, and as this many margins, so that little is done twice.
_SLAB_VALUES = 2**21
_SLAB_REACHES = 8


class _Windows(NamedTuple):
    """The windows along one axis."""

    #: The pixels at which the tesserae start, and the last one ends.
    edges: Array
    #: (windows, cells + 1): the tessera at which each cell starts, and the last one ends.
    cuts: Array
    #: The most tesserae in a cell.
    longest: int


@remembered
def _windows_along(length: int, size: int, step: int, cells: int) -> _Windows:
    pixels = np.arange(0, length - size + 1, step)[:, None] + cell_edges(size, cells)
    is_edge = np.zeros(length + 1, bool)
    is_edge[pixels] = True
    edges = np.flatnonzero(is_edge)
    cuts = edges.searchsorted(pixels)
    return _Windows(edges, cuts, int(np.diff(cuts).max()))


def describe_windows(
    measure: Measure,
    raster: Raster,
    size: tuple[int, int],
    step: tuple[int, int],
    n_jobs: int | None,
) -> Array:
    """float32 (rows, columns, features) of the windows that lie wholly within the image."""
    if size[0] > raster.shape[0] or size[1] > raster.shape[1]:
        raise ImageError(f"a window of {size} does not fit in an image of {raster.shape}")
    down, across = map(_windows_along, raster.shape, size, step, measure.grid, strict=True)
    shape = len(down.cuts), len(across.cuts), raster.bands, *measure.grid, measure.width
    count = math.prod(shape)
    if count > MAX_COUNTS:
        raise ImageError(
            f"the windows have {count:,} features in all, past the limit of {MAX_COUNTS:,}:"
            " take a longer step, or a part of the image"
        )
    out = np.empty(shape, np.float32)

    whole = Zoning([raster], [None], False, (1, 1), measure.surroundings)
    measure = measure.for_windows(whole)
    # `kept` holds the rows of tesserae, from `top` on, that windows from row `done` on still need.
    kept = None
    top = 0
    done = 0
    for rows in _totals_across(measure, whole, down.edges, across, size[0], n_jobs):
        kept = rows if kept is None else np.concatenate([kept, rows], axis=1)
        # The windows of the rows before `ready` lie wholly within what is kept.
        ready = int(down.cuts[:, -1].searchsorted(top + kept.shape[1], "right"))
        totals = _span_totals(kept, down.cuts[done:ready] - top, down.longest)
        # The totals' axes are bands, windows and cells down, and windows and cells across.
        target = out[done:ready].transpose(2, 0, 3, 1, 4, 5)
        features = np.ascontiguousarray(target)  # With one band and one cell, it is no copy.
        measure.write_features(totals, features)
        target[...] = features
        done = ready
        if done < len(out):
            spent = min(down.cuts[done, 0] - top, kept.shape[1])
            kept = kept[:, spent:]
            top += spent
    return out.reshape(*shape[:2], -1)


def _totals_across(
    measure: Measure, whole: Zoning, rows: Array, across: _Windows, height: int, n_jobs: int | None
) -> Iterator[Array]:
    """For each slab, (bands, rows of tesserae, the totals of each window's cells in that row)."""
    row_values = whole.bands * len(across.edges) * measure.width
    least = max(height, _SLAB_REACHES * measure.surroundings.reach)
    slabs = _slabs(rows, _SLAB_VALUES // row_values, least)

    def work(some: Sequence[tuple[int, int]], index: int) -> Array:
        first, last = some[index]
        totals = measure.totals(whole.cut_at(rows[first : last + 1], across.edges))
        by_row = totals.reshape(whole.bands * (last - first), -1, totals.shape[2])
        spans = _span_totals(by_row, across.cuts, across.longest)
        return spans.reshape(whole.bands, last - first, -1)

    # Only as many slabs as there are threads are held at once.
    for some in batched(slabs, free_threads(n_jobs), strict=False):
        yield from parallel_map(len(some), partial(work, some), n_jobs)


def _slabs(edges: Array, rows: int, least_pixels: int) -> list[tuple[int, int]]:
    """Runs of at least so many `rows` of tesserae and so many pixels, but for the last."""
    ends = [0]
    while ends[-1] < len(edges) - 1:
        end = max(ends[-1] + rows, int(edges.searchsorted(edges[ends[-1]] + least_pixels)))
        ends.append(min(end, len(edges) - 1))
    return list(pairwise(ends))


def _span_totals(values: Array, cuts: Array, longest: int) -> Array:
    """(lines, windows, cells, totals) of the `values` (lines, tesserae, totals) between `cuts`."""
    out = np.empty((len(values), len(cuts), cuts.shape[1] - 1, values.shape[2]), values.dtype)
    _add_spans(np.ascontiguousarray(values), cuts, longest, out)
    return out


@kernel
def _add_spans(values: Array, cuts: Array, longest: int, out: Array) -> None:
    """A cell's span is a *tail* that ends at a pivot, plus a *head* that starts there.

    That takes three additions for each value, however long the spans are. Unlike differences of
    running sums, it lets no large value spoil the spans that it is not in.
    """
    width = values.shape[2]
    tails = aligned_zeros((longest + 1) * width, values.dtype)  # By their lengths.
    head = aligned_zeros(width, values.dtype)
    for line in range(len(values)):
        for cell in range(out.shape[2]):
            pivot = 0
            reached = 0
            for window in range(len(cuts)):
                first = cuts[window, cell]
                last = cuts[window, cell + 1]
                if first >= pivot:
                    pivot = last
                    reached = last
                    for at in range(width):
                        head[at] = 0
                    for length in range(last - first):
                        shorter = tails[length * width :]
                        for at in range(width):
                            shorter[width + at] = shorter[at] + values[line, last - 1 - length, at]
                for tessera in range(reached, last):
                    for at in range(width):
                        head[at] += values[line, tessera, at]
                reached = last
                tail = tails[(pivot - first) * width :]
                for at in range(width):
                    out[line, window, cell, at] = tail[at] + head[at]
