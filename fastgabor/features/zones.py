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
from ..images.large import read_part
from ..images.pixels import LARGEST_VALUE, as_numbers
from ..patterns.histograms import cell_edges
from .no_data import filled

# A block has about this many pixels in all its bands, and is at least this many reaches wide.
_BLOCK_VALUES, _BLOCK_REACHES = 2**22, 8
# An unlabelled extreme marks no data if all other values keep this share of their span from it.
_NO_DATA_GAP = 0.25

_Window = tuple[slice, slice]


class Piece(NamedTuple):
    """A part of an image, with a margin of the pixels that its own pixels' features depend on.

    The margin ends at the image's border, so a piece's border is treated as an image's is.
    """

    #: (bands, h, w), with no-data filled.
    pixels: Array
    #: For each zone of the piece, which it is of the image's.
    owners: Array
    #: int32 (h, w): an index into `owners`, or -1 for the margin and whatever else does not count.
    #: None if every pixel between the `edges` counts.
    zones: Array | None
    #: Where the rows, and the columns, of the cells start and end within the piece.
    edges: tuple[Array, Array]

    def zone_map(self) -> Array:
        """`zones`, also where that is None."""
        return _cell_map(self.pixels.shape[1:], self.edges) if self.zones is None else self.zones


def _cell_map(shape: tuple[int, ...], edges: tuple[Array, Array]) -> Array:
    rows, columns = (np.repeat(np.arange(len(at) - 1, dtype=np.int32), np.diff(at)) for at in edges)
    cells = np.full(shape, -1, np.int32)
    inner = tuple(slice(at[0], at[-1]) for at in edges)
    np.add(rows[:, None] * np.int32(len(edges[1]) - 1), columns, out=cells[inner])
    return cells


def _runs(labels: Array) -> tuple[Array, Array]:
    """The values of the runs of equal labels, and their lengths. They are quicker to sort."""
    flat = labels.ravel()
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
    return flat[starts], np.diff(starts, append=flat.size)


class Zoning:
    """An image and its zones. Iterating over it reads the image once, as `Piece`s.

    Parameters
    ----------
    image : array or lazy array, (H, W) or with bands
        Its masked pixels count nowhere, and are filled.
    band_axis : 0, 2 or None
    labels : array or lazy array (H, W), or None
        Zero counts nowhere.
    is_mask : bool
        Whether all other labels are one region, outside which every pixel is filled.
    reach : int
        How far from a pixel its features look.
    wraps : bool
        Whether they look round the border to the other side.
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
        self._kept: list[Piece] | None = None

    @cached_property
    def ids(self) -> Array:
        """The labels of the regions, in rising order."""
        if self._labels is None or self._is_mask:
            return np.ones(1, np.intp)
        found = [np.unique(_runs(self._read_labels(block))[0]) for block in self._blocks]
        ids = np.unique(np.concatenate(found))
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

    def _read(self, array: Any, window: _Window, band_axis: int | None) -> Array:
        """(bands, h, w). A window that passes the border goes on from the other side."""
        spans = []
        for part, length in zip(window, self.shape, strict=True):
            turns = range(part.start // length * length, part.stop, length)
            spans.append([slice(max(part.start - at, 0), part.stop - at) for at in turns])

        def read(rows: slice, columns: slice) -> Array:
            if band_axis is None:
                return read_part(array, (rows, columns))[None]
            where = (rows, columns, slice(None)) if band_axis else (slice(None), rows, columns)
            return read_part(array, where).transpose((2, 0, 1) if band_axis else (0, 1, 2))

        if len(spans[0]) == len(spans[1]) == 1:
            return read(spans[0][0], spans[1][0])
        rows = [np.ma.concatenate([read(y, x) for x in spans[1]], 2) for y in spans[0]]
        return np.ma.concatenate(rows, 1)  # type: ignore[no-any-return]

    def _read_labels(self, window: _Window) -> Array:
        labels = np.ma.filled(self._read(self._labels, window, None)[0], 0)
        return as_numbers(labels, "the labels", error=ImageError)

    def _read_pixels(self, window: _Window) -> tuple[Array, Any]:
        """The pixels, and where any band is masked, or False."""
        pixels = self._read(self._image, window, self._band_axis)
        masked = np.ma.getmaskarray(pixels).any(axis=0) if np.ma.is_masked(pixels) else False
        return as_numbers(np.ma.getdata(pixels), "an image", error=ImageError), masked

    @cached_property
    def _no_data(self) -> list[Any]:
        """The values such as -9999 that only unlabelled pixels have, far from all others."""
        extremes, labelled = [], set()
        for block in self._blocks:
            pixels, masked = self._read_pixels(block)
            usable = _is_usable(pixels) & ~np.asarray(masked)
            values = pixels.ravel() if np.all(usable) else pixels[:, usable].ravel()
            if values.size:
                low, high = values.min(), values.max()
                inner = values[(values != low) & (values != high)]
                extremes += [low, high, *([inner.min(), inner.max()] if inner.size else [])]
                counted = usable & (self._read_labels(block) != 0)
                labelled |= {end for end in (low, high) if np.any((pixels == end) & counted)}
        ranked = np.unique(extremes)
        if len(ranked) < 4:
            return []
        span = float(ranked[-2]) - float(ranked[1])
        gaps = (
            (ranked[end], float(ranked[end]) - float(ranked[to])) for end, to in ((0, 1), (-1, -2))
        )
        return [end for end, gap in gaps if abs(gap) > _NO_DATA_GAP * span and end not in labelled]

    def _widened(self, window: _Window, margin: int) -> _Window:
        rows, columns = (
            slice(part.start - margin, part.stop + margin)
            if self._wraps and part != slice(0, length)
            else slice(max(0, part.start - margin), min(length, part.stop + margin))
            for part, length in zip(window, self.shape, strict=True)
        )
        return rows, columns

    def _piece(self, block: _Window) -> Piece | None:
        if self._labels is not None:
            counted = self._read_labels(block) != 0
            rows, columns = (np.flatnonzero(counted.any(axis=axis)) for axis in (1, 0))
            if not len(rows):
                return None
            top, left = block[0].start, block[1].start
            block = _span(top + rows), _span(left + columns)
        # A pixel of the margin may be filled from as far again.
        window, wide = (self._widened(block, n * self._reach) for n in (1, 2))
        pixels, masked = self._read_pixels(wide)
        labels = None if self._labels is None else self._read_labels(wide)
        missing = masked if labels is None else masked | self._missing(pixels, masked, labels)
        if np.all(missing):
            return None
        inner = _within(window, wide)
        pixels = (filled(pixels, ~missing) if np.any(missing) else pixels)[:, *inner]

        starts, edges = [], []
        for part, outer, length, cells in zip(block, window, self.shape, self._grid, strict=True):
            first, last = part.start * cells // length, (part.stop - 1) * cells // length
            starts.append(np.arange(first, last + 1))
            cuts = cell_edges(length, cells)[first : last + 2]
            edges.append(cuts.clip(part.start, part.stop) - outer.start)
        owners = (starts[0][:, None] * self._grid[1] + starts[1]).ravel()
        piece = Piece(pixels, owners, None, (edges[0], edges[1]))
        if labels is None and masked is False:
            return piece
        counted = np.ones(missing.shape, bool) if labels is None else labels != 0
        return self._zoned(piece, (counted & ~np.asarray(masked))[inner], labels, inner)

    def _missing(self, pixels: Array, masked: Any, labels: Array) -> Any:
        """Where there is no data, apart from masked pixels."""
        unlabelled, usable = labels == 0, _is_usable(pixels)
        if not np.all(unlabelled | masked | usable):
            raise ImageError(
                "pixels that are to be described are NaN or infinite;"
                " to leave them out, pass np.ma.masked_invalid(image)"
            )
        if self._is_mask or not unlabelled.any():
            return unlabelled
        missing = unlabelled & ~usable
        for value in self._no_data:
            missing |= (pixels == value).any(axis=0)
        return missing

    def _zoned(self, piece: Piece, counted: Array, labels: Any, inner: _Window) -> Piece:
        """With a map of its zones."""
        zones = piece.zone_map()
        counted &= zones >= 0
        if labels is None or self._is_mask:
            return piece._replace(zones=np.where(counted, zones, np.int32(-1)))
        values, lengths = _runs(labels[inner])
        present, regions = np.unique(values, return_inverse=True)
        zones += np.repeat(regions.astype(np.int32) * len(piece.owners), lengths).reshape(
            zones.shape
        )
        zones[~counted] = -1
        # Label 0 gets zones too, which stay empty.
        rows = self.ids.searchsorted(present).clip(max=len(self.ids) - 1)
        return piece._replace(
            owners=(rows[:, None] * self.cells + piece.owners).ravel(), zones=zones
        )


def _is_usable(pixels: Array) -> Any:
    """Where all bands are finite. The largest float32 is a usual mark for no data."""
    return (np.abs(pixels) < LARGEST_VALUE).all(axis=0) if pixels.dtype.kind == "f" else np.True_


def _span(places: Array) -> slice:
    return slice(int(places[0]), int(places[-1]) + 1)


def _within(inner: _Window, outer: _Window) -> _Window:
    rows, columns = (
        slice(part.start - whole.start, part.stop - whole.start)
        for part, whole in zip(inner, outer, strict=True)
    )
    return rows, columns
