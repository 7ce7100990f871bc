"""Reads an image in pieces that fit in memory, and says which zone each pixel counts in.

A *region* is the pixels that have one label, or those of a mask, or else the whole image. A *zone*
is a region's part of one cell of the grid. Zone z is cell ``z % cells`` of region ``z // cells``.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import ImageError
from ..filtering.blocks import Block, blocks_between, even_edges, with_margins, within
from ..filtering.gaps import fill_reach, filled
from ..images.label_images import without_missing
from ..images.lazy_arrays import Window, crop_of, read_around
from ..images.missing import has_nan
from ..images.rasters import Raster
from ..patterns.histograms import cell_edges
from .zone_sums import new_zone_map, paint_runs


class Piece(NamedTuple):
    """A block of an image, with a margin of the pixels that its own pixels' features depend on.

    If no pixel is missing, the margin ends at the image's border, and the piece's border is treated
    as an image's is. Otherwise the margin is whole on every side.
    """

    #: (bands, h, w), with any missing pixels filled.
    pixels: Array
    #: (h, w), true for the pixels that were not filled. None if no pixel is missing.
    is_known: Array | None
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
        if self.zones is None:
            return cell_map(self.pixels.shape[1:], self.edges)
        return self.zones


def _lengths(edges: Any) -> Array:
    """The distances between edges. For a small image, `np.diff` is slow enough to matter."""
    return np.subtract(edges[1:], edges[:-1])


def cell_map(shape: tuple[int, ...], edges: tuple[Any, ...]) -> Array:
    """The zone map of the cells between some edges of rows and of columns."""
    rows, columns = (np.arange(len(at) - 1, dtype=np.int32).repeat(_lengths(at)) for at in edges)
    cells = new_zone_map(shape)
    inner = tuple(slice(at[0], at[-1]) for at in edges)
    np.add(rows[:, None] * np.int32(len(edges[1]) - 1), columns, out=cells[inner])
    return cells


class Surroundings(NamedTuple):
    """What a pixel's features depend on."""

    #: How many pixels away they look.
    reach: int
    #: What lies beyond the image's border, and so in its gaps.
    border: str


class _Slice(NamedTuple):
    """An image, or one slice of a volume, and its labels, mask or None."""

    raster: Raster
    labels: Any


class Zoning:
    """An image or a volume, and its zones. Iterating over it reads the pixels once, as `Piece`s.

    Parameters
    ----------
    rasters : the image alone, or a volume's slices
        Missing pixels belong to no zone, and are filled from the pixels near them.
    labels : for each raster, an array or lazy array (H, W), or None
        Pixels labelled zero belong to no zone.
    is_mask : bool
        Whether all nonzero labels are one region, outside which every pixel is missing. The image
        then ends at the box around them, though the cells remain those of the whole.
    """

    def __init__(
        self,
        rasters: Sequence[Raster],
        labels: Sequence[Any],
        is_mask: bool,
        grid: tuple[int, int],
        surroundings: Surroundings,
    ) -> None:
        self._is_mask = is_mask
        self._reach, self._border = surroundings
        self._shape = rasters[0].shape
        self.bands = rasters[0].bands
        self.cells = grid[0] * grid[1]
        self._has_labels = labels[0] is not None
        if self._has_labels and tuple(labels[0].shape) != self._shape:
            name = "mask's" if is_mask else "labels'"
            raise ImageError(f"the {name} shape {labels[0].shape} is not the image's {self._shape}")
        self._slices = list(map(_Slice, rasters, labels, strict=True))
        self._edges = list(map(cell_edges, self._shape, grid, strict=True))
        if is_mask:
            self._crop_to_mask()
        self._kept: list[Piece] | None = None

    def cut_at(self, rows: Array, columns: Array) -> Zoning:
        """The same image with the cells between these edges. No pixel outside them counts."""
        other = copy(self)
        other._edges = [rows, columns]
        other.cells = (len(rows) - 1) * (len(columns) - 1)
        other._kept = None
        return other

    def _crop_to_mask(self) -> None:
        ((raster, mask),) = self._slices
        boxes = []
        for block in self._blocks():
            box = self._labelled_box(mask, block)
            if box is not None:
                boxes.append(box)
        if not boxes:
            raise ImageError("the mask selects no pixel")
        rows, columns = (
            slice(min(part.start for part in parts), max(part.stop for part in parts))
            for parts in zip(*boxes, strict=True)
        )
        cropped = raster.cropped((rows, columns))
        self._slices = [_Slice(cropped, crop_of(mask, (rows, columns), 0))]
        self._shape = cropped.shape
        self._edges = [self._edges[0] - rows.start, self._edges[1] - columns.start]

    def _blocks(self) -> list[Block]:
        """Those that cover the cells. Each becomes a piece."""
        area = tuple(
            slice(max(0, int(edges[0])), min(length, int(edges[-1])))
            for edges, length in zip(self._edges, self._shape, strict=True)
        )
        return blocks_between(even_edges(area, self.bands, self._reach))

    @cached_property
    def ids(self) -> Array:
        """The labels of the regions, in rising order."""
        if self._is_mask or not self._has_labels:
            return np.ones(1, np.intp)
        parts = (_read(one.labels, block) for one, block in product(self._slices, self._blocks()))
        ids = _distinct(np.concatenate([_distinct(_runs(part)[0]) for part in parts]))
        if ids.dtype.kind == "f" and not np.all((ids == ids.round()) & (np.abs(ids) < 2**63)):
            raise ImageError("the labels must be whole numbers")
        if ids.dtype.kind not in "ui":
            ids = ids.astype(np.int64)
        return ids[ids != 0]

    @property
    def count(self) -> int:
        """The number of zones."""
        return len(self.ids) * self.cells

    def __iter__(self) -> Iterator[Piece]:
        if self._kept is not None:
            return iter(self._kept)
        blocks = list(product(self._slices, self._blocks()))
        pieces = filter(None, (self._piece(one, block) for one, block in blocks))
        if len(blocks) > 1:
            return pieces
        # One piece fits in memory, so it is kept for the next pass over the image.
        self._kept = list(pieces)
        return iter(self._kept)

    def _labelled_box(self, labels: Any, block: Block) -> Window | None:
        """The part of a block that holds its nonzero labels."""
        is_labelled = _read(labels, block) != 0
        rows, columns = (np.flatnonzero(is_labelled.any(axis=axis)) for axis in (1, 0))
        if not len(rows):
            return None
        return _span(block[0].start + rows), _span(block[1].start + columns)

    def _widened(self, block: Block, margin: int) -> Window:
        rows, columns = with_margins(block, (margin, margin), self._shape, self._border == "wrap")
        return rows, columns

    def _pixels(self, one: _Slice, window: Window) -> Array:
        """(bands, h, w), with NaN where a pixel is missing."""
        if not self._is_mask:
            return one.raster.read(window)
        outside = _read(one.labels, window) == 0
        if not outside.any():
            return one.raster.read(window)
        return one.raster.read(window, outside)

    def _piece(self, one: _Slice, block: Block) -> Piece | None:
        """Read a block with its margin. Return None if none of its pixels counts."""
        if self._has_labels:
            box = self._labelled_box(one.labels, block)
            if box is None:
                return None
            block = box
        window = self._widened(block, self._reach)
        pixels = self._pixels(one, window)
        labels = None
        if self._has_labels and not self._is_mask:
            labels = _read(one.labels, block)
        if not has_nan(pixels):
            piece = self._celled(pixels, None, block, (window[0].start, window[1].start))
            if labels is None:
                return piece
            return self._zoned(piece, labels)

        is_counted = ~np.isnan(pixels[0][within(block, window)])
        if not is_counted.any():
            return None
        # The margin's own gaps are filled from pixels further out, so a wider margin is read.
        wide = self._widened(block, fill_reach(self._reach))
        if wide != window:
            pixels = self._pixels(one, wide)
        pixels, is_known = filled(pixels, within(block, wide), self._reach, self._border)
        origin = block[0].start - self._reach, block[1].start - self._reach
        piece = self._celled(pixels, is_known, block, origin)
        if labels is None:
            return self._zoned(piece, is_counted)
        return self._zoned(piece, labels * is_counted)

    def _celled(
        self, pixels: Array, is_known: Array | None, block: Block, origin: tuple[int, int]
    ) -> Piece:
        """The piece whose zones are the cells' parts of `block`. Its `pixels` start at `origin`."""
        cells = []  # Along each axis, those that the block touches.
        edges = []
        for part, start, cuts in zip(block, origin, self._edges, strict=True):
            first, last = cuts.searchsorted([part.start, part.stop - 1], "right") - 1
            cells.append(np.arange(first, last + 1))
            edges.append(cuts[first : last + 2].clip(part.start, part.stop) - start)
        owners = cells[0][:, None] * (len(self._edges[1]) - 1) + cells[1]
        areas = (_lengths(edges[0])[:, None] * _lengths(edges[1])).ravel()
        return Piece(pixels, is_known, owners.ravel(), None, (edges[0], edges[1]), areas, origin)

    def _zoned(self, piece: Piece, labels: Array) -> Piece:
        """`piece`, with its cells divided into zones by the `labels` between its edges."""
        values, lengths = _runs(labels)
        present = _distinct(values[values != 0])
        cells = len(piece.owners)
        # Each run is painted with the first zone of its region, and then the cells are added.
        firsts = np.where(values != 0, present.searchsorted(values) * cells, -1).astype(np.int32)
        zones = new_zone_map(piece.pixels.shape[1:])
        rows, columns = piece.edges
        paint_runs(firsts, lengths, zones, (rows[0], columns[0], columns[-1] - columns[0]))
        if cells > 1:
            np.add(zones, piece.zone_map(), out=zones, where=zones >= 0)
            firsts, lengths = _runs(zones)
        owners = (self.ids.searchsorted(present)[:, None] * self.cells + piece.owners).ravel()
        areas = np.bincount(firsts + 1, lengths, len(owners) + 1)[1:]
        return piece._replace(owners=owners, zones=zones, areas=areas)


def _read(labels: Any, window: Block) -> Array:
    return without_missing(read_around(labels, window), "the labels")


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


def _span(places: Array) -> slice:
    return slice(int(places[0]), int(places[-1]) + 1)
