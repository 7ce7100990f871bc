"""Cuts an image into pieces that fit in memory, and says which zone each pixel counts in.

A *region* is the pixels that have one label, or those of a mask, or else the whole image. A *zone*
is a region's part of one cell of the grid. Zone z is cell ``z % cells`` of region ``z // cells``.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import ImageError
from ..images.large import Window, read_window
from ..images.pixels import as_numbers
from ..patterns.histograms import cell_edges
from .no_data import filled, is_usable, no_data_values
from .zone_sums import new_zone_map, paint_runs

# The image is cut into blocks, each of which becomes a piece. A block has about _BLOCK_VALUES
# pixels in all its bands, but may be _BLOCK_REACHES margins wide, so that margins stay a small
# part.
_BLOCK_VALUES, _BLOCK_REACHES = 2**22, 8


class Piece(NamedTuple):
    """A part of an image, with a margin of the pixels that its own pixels' features depend on.

    The margin ends at the image's border, so a piece's border is treated as an image's is.
    """

    #: (bands, h, w), with no-data filled.
    pixels: Array
    #: The image's zone number for each of the piece's zones.
    owners: Array
    #: int32 (h, w): an index into `owners`, or -1 for the margin and whatever else does not count.
    #: None if every pixel between the `edges` counts.
    zones: Array | None
    #: Where the rows, and the columns, of the cells start and end within the piece.
    edges: tuple[Array, Array]
    #: How many pixels each zone has here.
    areas: Array
    #: The image's row and column at which `pixels` start.
    origin: tuple[int, int]

    def zone_map(self) -> Array:
        """`zones`, or the map of the cells if `zones` is None."""
        return _cell_map(self.pixels.shape[1:], self.edges) if self.zones is None else self.zones


def _cell_map(shape: tuple[int, ...], edges: tuple[Array, Array]) -> Array:
    rows, columns = (np.repeat(np.arange(len(at) - 1, dtype=np.int32), np.diff(at)) for at in edges)
    cells = new_zone_map(shape)
    inner = tuple(slice(at[0], at[-1]) for at in edges)
    np.add(rows[:, None] * np.int32(len(edges[1]) - 1), columns, out=cells[inner])
    return cells


def _runs(labels: Array) -> tuple[Array, Array]:
    """The value and length of each run of equal labels. Runs are quicker to sort than pixels."""
    flat = labels.ravel()
    changes = np.ones(flat.size + 1, bool)
    np.not_equal(flat[1:], flat[:-1], out=changes[1:-1])
    starts = changes.nonzero()[0]
    return flat[starts[:-1]], starts[1:] - starts[:-1]


def _distinct(values: Array) -> Array:
    """The sorted distinct values. `np.unique` takes several times as long."""
    return _runs(np.sort(values))[0]


class Zoning:
    """An image and its zones. Iterating over it reads the image once, as `Piece`s.

    Parameters
    ----------
    image : array or lazy array, (H, W) or with bands
        Its masked pixels belong to no zone, and are filled from the pixels near them.
    band_axis : 0, 2 or None
    labels : array or lazy array (H, W), or None
        Pixels labelled zero belong to no zone.
    is_mask : bool
        Whether all nonzero labels are one region, outside which every pixel is filled.
    reach : int
        The distance, in pixels, up to which a pixel's features depend on other pixels.
    wraps : bool
        Whether features at one border depend on the pixels at the opposite border.
    """

    def __init__(
        self,
        image: Any,
        band_axis: int | None,
        labels: Any,
        is_mask: bool,
        grid: tuple[int, int],
        reach: int,
        wraps: bool = False,
    ) -> None:
        self._image, self._band_axis, self._labels = image, band_axis, labels
        self._is_mask, self._grid, self._reach, self._wraps = is_mask, grid, reach, wraps
        self.shape = tuple(side for at, side in enumerate(image.shape) if at != band_axis)
        self.bands = 1 if band_axis is None else image.shape[band_axis]
        self.cells = grid[0] * grid[1]
        if labels is not None and tuple(labels.shape) != self.shape:
            name = "mask's" if is_mask else "labels'"
            raise ImageError(f"the {name} shape {labels.shape} is not the image's {self.shape}")
        side = max(int((_BLOCK_VALUES / self.bands) ** 0.5), _BLOCK_REACHES * reach)
        cuts = (pairwise(cell_edges(n, -(-n // side)).tolist()) for n in self.shape)
        self._blocks = [(slice(*rows), slice(*columns)) for rows, columns in product(*cuts)]
        if len(self._blocks) == 1 and labels is not None:  # Keep the labels, as they are reused.
            self._labels = np.ascontiguousarray(self._read_labels(self._blocks[0]))
        self._kept: list[Piece] | None = None

    @cached_property
    def ids(self) -> Array:
        """The labels of the regions, in rising order."""
        if self._labels is None or self._is_mask:
            return np.ones(1, np.intp)
        found = [_distinct(_runs(self._read_labels(block))[0]) for block in self._blocks]
        ids = _distinct(np.concatenate(found))
        if ids.dtype.kind == "f" and not np.all((ids == ids.round()) & (np.abs(ids) < 2**63)):
            raise ImageError("the labels must be whole numbers")
        return ids[ids != 0].astype(ids.dtype if ids.dtype.kind in "ui" else np.int64)

    @property
    def count(self) -> int:
        """The number of zones."""
        return len(self.ids) * self.cells

    def __iter__(self) -> Iterator[Piece]:
        pieces = filter(None, map(self._piece, self._blocks))
        if len(self._blocks) > 1:
            return pieces
        self._kept = list(pieces) if self._kept is None else self._kept
        return iter(self._kept)

    def _read_labels(self, window: Window) -> Array:
        labels = np.ma.filled(read_window(self._labels, window, None)[0], 0)
        labels = as_numbers(labels, "the labels", error=ImageError)
        return labels != 0 if self._is_mask and labels.dtype != bool else labels

    def _read_pixels(self, window: Window) -> tuple[Array, Any]:
        """The pixels, and where any band is masked, or False."""
        pixels = read_window(self._image, window, self._band_axis)
        masked = np.ma.getmaskarray(pixels).any(axis=0) if np.ma.is_masked(pixels) else False
        return as_numbers(np.ma.getdata(pixels), "an image", error=ImageError), masked

    @cached_property
    def _no_data(self) -> list[Any]:
        blocks = ((*self._read_pixels(at), self._read_labels(at) != 0) for at in self._blocks)
        return no_data_values(blocks)

    def _widened(self, window: Window, margin: int) -> Window:
        rows, columns = (
            slice(part.start - margin, part.stop + margin)
            if self._wraps and part != slice(0, length)
            else slice(max(0, part.start - margin), min(length, part.stop + margin))
            for part, length in zip(window, self.shape, strict=True)
        )
        return rows, columns

    def _piece(self, block: Window) -> Piece | None:
        if self._labels is not None:
            counted = self._read_labels(block) != 0
            rows, columns = (np.flatnonzero(counted.any(axis=axis)) for axis in (1, 0))
            if not len(rows):
                return None
            top, left = block[0].start, block[1].start
            block = _span(top + rows), _span(left + columns)
        # `window` is the block with its margin. A missing pixel in that margin may be filled from
        # one reach further out, so the `wide` window is read.
        window, wide = (self._widened(block, n * self._reach) for n in (1, 2))
        pixels, masked = self._read_pixels(wide)
        labels = None if self._labels is None else self._read_labels(wide)
        missing = masked if labels is None else self._missing(pixels, masked, labels)
        if np.all(missing):
            return None
        inner = _within(window, wide)
        pixels = (filled(pixels, ~missing) if np.any(missing) else pixels)[:, *inner]

        piece = self._celled(pixels, block, window)
        if labels is None and masked is False:
            return piece
        core = _within(block, wide)
        labels = np.ones(missing.shape, bool) if labels is None else labels
        return self._zoned(piece, (labels if masked is False else labels * ~masked)[core])

    def _celled(self, pixels: Array, block: Window, window: Window) -> Piece:
        """The piece whose zones are the cells' parts of `block`. Its `pixels` fill `window`."""
        places, edges = [], []
        for part, outer, length, cells in zip(block, window, self.shape, self._grid, strict=True):
            first, last = part.start * cells // length, (part.stop - 1) * cells // length
            places.append(np.arange(first, last + 1))
            cuts = cell_edges(length, cells)[first : last + 2]
            edges.append(cuts.clip(part.start, part.stop) - outer.start)
        owners, areas = (
            places[0][:, None] * self._grid[1] + places[1],
            np.outer(*map(np.diff, edges)),
        )
        origin = window[0].start, window[1].start
        return Piece(pixels, owners.ravel(), None, (edges[0], edges[1]), areas.ravel(), origin)

    def _missing(self, pixels: Array, masked: Any, labels: Array) -> Any:
        """Where there is no data."""
        unlabelled, usable = labels == 0, is_usable(pixels)
        if not usable.all() and not np.all(unlabelled | masked | usable):
            raise ImageError(
                "pixels that are to be described are NaN or infinite;"
                " to leave them out, pass np.ma.masked_invalid(image)"
            )
        if self._is_mask or not unlabelled.any():
            return unlabelled if masked is False else unlabelled | masked
        missing = np.zeros_like(unlabelled) if usable.all() else unlabelled & ~usable
        for value in self._no_data:
            missing |= (pixels == value).any(axis=0)
        return missing if masked is False else missing | masked

    def _zoned(self, piece: Piece, labels: Array) -> Piece:
        """`piece`, with its cells divided into zones by the `labels` between its edges."""
        values, lengths = _runs(labels)
        present, cells = _distinct(values[values != 0]), len(piece.owners)
        firsts = np.where(values != 0, present.searchsorted(values) * cells, -1).astype(np.int32)
        zones, (rows, columns) = new_zone_map(piece.pixels.shape[1:]), piece.edges
        paint_runs(firsts, lengths, zones, (rows[0], columns[0], columns[-1] - columns[0]))
        if cells > 1:
            np.add(zones, piece.zone_map(), out=zones, where=zones >= 0)
            firsts, lengths = _runs(zones)
        owners = (self.ids.searchsorted(present)[:, None] * self.cells + piece.owners).ravel()
        areas = np.bincount(firsts + 1, lengths, len(owners) + 1)[1:]
        return piece._replace(owners=owners, zones=zones, areas=areas)


def _span(places: Array) -> slice:
    return slice(int(places[0]), int(places[-1]) + 1)


def _within(inner: Window, outer: Window) -> Window:
    rows, columns = (
        slice(part.start - whole.start, part.stop - whole.start)
        for part, whole in zip(inner, outer, strict=True)
    )
    return rows, columns
