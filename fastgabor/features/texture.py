"""GaborTexture: the mean and deviation of each filter's response."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np

from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .._runtime.checks import check_choice, check_integer, check_pair
from .._runtime.errors import InputError
from ..filtering.bank import DEFAULT_BANK, GaborBank, check_bank
from ..filtering.engines.offers import METHODS, Request
from ..filtering.records import STRENGTHS
from ..filtering.scan.driver import Sink, scan
from ..patterns.histograms import cell_edges, check_count
from .cell_sums import add_moments, cell_weights, write_moments
from .strides import sets_for, settle
from .texture_base import TextureExtractor
from .zone_sums import add_zone_sums, new_zone_map
from .zones import Piece, Surroundings, Zoning, cell_map

# What `log` takes in place of zero.
_LEAST = np.float32(1e-30)
# Rounding leaves less than this share of the largest response that an image could give.
_ROUNDING = 1e-6
# The outputs that may be negative.
_SIGNED = "real", "imag"

#: Where the rows, and the columns, of some cells start and end.
type _Edges = tuple[tuple[int, ...], ...]


class GaborTexture(TextureExtractor):
    """The mean and standard deviation of each filter's response. No response is kept.

    A cell's features reshape to (filters, 2): the mean, then the deviation.

    Parameters
    ----------
    bank : GaborBank, default GaborBank()
        `GaborBank.for_textures()` tells most textures apart better.
    output : "magnitude", "real", "imag" or "absolute"
        The value that is described, as in `gabor_filter`.
    grid : (rows, cols)
        The cells that are described apart. Images may differ in size.
    rotation_invariant : bool
        Turn each cell's orientations so that the one with the highest mean comes first; for
        "real" and "imag", the highest deviation. Every frequency of the bank must have the same,
        evenly spaced orientations.
    stride : "auto" or int
        Compute the values only at every so many pixels, and interpolate. "auto" suits that
        to each filter and to the cells' size, and shortens it until two unrelated strides agree
        to 0.3% of the filter's mean. 1 is exact, as regions and images with gaps always are.
        Other outputs than magnitudes swing with the wave, so for them "auto" is 1, and a longer
        stride only samples them.
    log : bool
        Give natural logarithms, which suit linear models better. Zero, as in a blank cell, counts
        as 1e-30. Not for "real" and "imag", whose means may be negative.
    channel_axis : 0, -1 or None
        Where each image has its bands, which are described apart. None turns colour to grey.
        A file knows where its own bands are.
    no_data : number, None or False
        The value that marks missing pixels, besides NaN, a mask and a file's own tags. With None,
        -9999, -32768 and float32's extremes are refused. False says that they are data.
    method : "auto", "fft", "separable" or "direct"
        The engine, as in `gabor_filter`.
    n_jobs : int, optional
        Threads; by default every usable core.

    Attributes
    ----------
    n_bands_ : int
        With `channel_axis`, those of the first image that `fit` saw. Only
        `get_feature_names_out` needs it.

    Examples
    --------
    >>> import numpy as np
    >>> import fastgabor as fg
    >>> stripes = np.tile([0, 0, 9, 9], (32, 8))
    >>> extractor = fg.GaborTexture(fg.GaborBank(2, 4))
    >>> extractor.get_feature_names_out()[extractor.transform([stripes]).argmax()]
    'gabor0_f0.25_a0_mean'
    """

    _default_bank = DEFAULT_BANK

    def __init__(
        self,
        bank: GaborBank | None = None,
        *,
        output: str = "magnitude",
        grid: tuple[int, int] = (1, 1),
        rotation_invariant: bool = False,
        stride: int | str = "auto",
        log: bool = False,
        channel_axis: int | None = None,
        no_data: float | bool | None = None,
        method: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.bank = bank
        self.output = output
        self.grid = grid
        self.rotation_invariant = rotation_invariant
        self.stride = stride
        self.log = log
        self.channel_axis = channel_axis
        self.no_data = no_data
        self.method = method
        self.n_jobs = n_jobs

    def checked(self) -> _Moments:
        """The parameters, validated.

        :meta private:
        """
        bank = check_bank(self.bank, DEFAULT_BANK)
        grid = check_pair("grid", self.grid)
        check_count(grid[0] * grid[1] * len(bank) * 2)
        rings = _rings(bank) if self.rotation_invariant else None
        if isinstance(self.stride, str):
            check_choice("stride", self.stride, ["auto"])
            stride = None
        else:
            stride = check_integer("stride", self.stride)
        method = check_choice("method", self.method, METHODS)
        output = check_choice("output", self.output, STRENGTHS)
        if stride is None and output != "magnitude":
            stride = 1
        if self.log and output in _SIGNED:
            raise InputError(f"output={output!r} may have a negative mean, which has no log")
        return _Moments(bank, output, grid, rings, stride, bool(self.log), method, self.n_jobs)


@dataclass(eq=False)
class _Moments:
    """The validated parameters of `GaborTexture`, and its work: a `Measure`."""

    bank: GaborBank
    output: str
    grid: tuple[int, int]
    #: For rotation invariance, the filters as (scales, rising orientations).
    rings: Array | None
    #: None for "auto".
    stride: int | None
    log: bool
    method: str
    n_jobs: int | None

    @property
    def names(self) -> list[str]:
        return _names(self.bank, self.output, self.log)

    @property
    def width(self) -> int:
        return 2 * len(self.bank)

    @property
    def surroundings(self) -> Surroundings:
        return Surroundings(self.bank.reach, self.bank.border)

    def of_stack(self, stack: Array, out: Array) -> None:
        rows = cell_edges(stack.shape[1], self.grid[0]).tolist()
        columns = cell_edges(stack.shape[2], self.grid[1]).tolist()
        edges = tuple(rows), tuple(columns)
        moments = out.reshape(*out.shape[:2], -1, 2)
        self._write_cells(stack, edges, moments)
        if self.log:
            self._clear_blank(moments, 1, stack, partial(cell_map, stack.shape[1:], edges))
        self._finish(out)

    def totals(self, zoning: Zoning) -> Array:
        """Each filter's sums of values and of their squares, and then the zone's area and a 0."""
        totals = np.zeros((zoning.bands, zoning.count, len(self.bank) + 1, 2))
        for piece in zoning:
            if len(piece.owners) == zoning.count and not self.log:  # Then no copy is needed.
                self._add_piece(piece, totals)
            else:
                own = np.zeros((zoning.bands, len(piece.owners), *totals.shape[2:]))
                self._add_piece(piece, own)
                if self.log:
                    areas = piece.areas[:, None]
                    self._clear_blank(own[:, :, :-1], areas, piece.pixels, piece.zone_map)
                totals[:, piece.owners] += own
        return totals.reshape(zoning.bands, zoning.count, self.width + 2)

    def _add_piece(self, piece: Piece, totals: Array) -> None:
        """Add to the totals (bands, the piece's zones, filters + 1, 2)."""
        edges = tuple(tuple(at.tolist()) for at in piece.edges)
        if piece.zones is not None:
            totals[:, :, :-1] += self._zone_sums(piece)
        elif self.stride == 1:
            self._add(piece.pixels, edges, 1, None, totals)
        else:
            totals[:, :, :-1] += self._strided_sums(piece, edges)
        totals[:, :, -1, 0] += piece.areas

    def write_features(self, totals: Array, out: Array) -> None:
        write_moments(totals.reshape(-1, self.width + 2), out.reshape(-1, self.width))
        self._finish(out)

    def for_windows(self, whole: Zoning) -> _Moments:
        return replace(self, stride=1)

    def _clear_blank(
        self, sums: Array, areas: Array | int, stack: Array, zone_map: Callable[[], Array]
    ) -> None:
        """Zero the sums (images, zones, filters, 2) that are only rounding, in zones of one value.

        A logarithm would turn that rounding into large differences between equally blank zones.
        """
        lows = stack.min(axis=(1, 2)).astype(float)
        highs = stack.max(axis=(1, 2)).astype(float)
        noise = _ROUNDING * np.maximum(highs, -lows)[:, None, None] * self.bank.norms
        is_faint = sums[..., 0] <= noise * areas
        if not np.any(is_faint & (sums[..., 0] != 0)):
            return
        zones = zone_map()
        for at in np.flatnonzero(is_faint.any(axis=(1, 2))):
            is_blank = _is_blank(stack[at], zones, sums.shape[1])
            sums[at][is_faint[at] & is_blank[:, None]] = 0

    def _finish(self, out: Array) -> None:
        if self.rings is not None:
            moment = 1 if self.output in _SIGNED else 0
            _rotate(out.reshape(-1, len(self.bank), 2), self.rings, moment)
        if self.log:
            np.log(np.maximum(out, _LEAST, out=out), out=out)

    def _zone_sums(self, piece: Piece) -> Array:
        """Each zone's sums (bands, zones, filters, 2) of values and of their squares."""
        zones = piece.zone_map()
        margin = 0 if piece.is_known is None else self.bank.reach
        if margin:  # A whole margin needs no responses of its own.
            inner = zones[margin:-margin, margin:-margin]
            zones = new_zone_map(inner.shape)
            zones[:] = inner
        sums = np.zeros((len(piece.pixels), len(self.bank), len(piece.owners), 2))

        def add(address: int, out: Array) -> None:
            add_zone_sums(address, zones, out)

        request = Request(self.method, STRENGTHS[self.output], margin=margin)
        scan(self.bank, request, Sink(add, accumulates=True), self.n_jobs, piece.pixels, sums)
        return sums.swapaxes(1, 2)

    def _strided_sums(self, piece: Piece, edges: _Edges) -> Array:
        """The same where the zones are whole cells, so that strides can be used."""
        found = np.empty((len(piece.pixels), len(piece.areas), len(self.bank), 2), np.float32)
        self._write_cells(piece.pixels, edges, found)
        sums = found.astype(np.float64)
        # The mean of the squares is the mean squared plus the deviation squared.
        sums[..., 1] = np.square(sums).sum(axis=-1)
        return sums * piece.areas[:, None, None]

    def _write_cells(self, stack: Array, edges: _Edges, out: Array) -> None:
        """Write the means and deviations (images, cells, filters, 2), as `strides.py` describes."""
        heights, least_height = _cell_sides(edges[0])
        widths, least_width = _cell_sides(edges[1])
        areas = heights[:, None] * widths
        side = min(least_height, least_width)
        sums = np.zeros(out.shape)
        sets = sets_for(self.bank, stack.shape[1:], side, self.stride)
        is_open = np.ones((len(stack), len(sets.ladders)), bool)
        least = -np.inf if self.output in _SIGNED else 0.0
        for rung in count():
            for ladder, filters, needed in zip(sets.ladders, sets.filters, is_open.T, strict=True):
                (chosen,) = needed.nonzero()
                if len(chosen) == len(stack):
                    self._add(stack, edges, ladder[rung], filters, sums)
                elif len(chosen):  # `take` holds the GIL for less time than indexing does.
                    some = sums.take(chosen, axis=0)
                    self._add(stack.take(chosen, axis=0), edges, ladder[rung], filters, some)
                    sums[chosen] = some
            if not settle(sums, least, areas.ravel(), sets.owners, sets.rungs, rung, is_open, out):
                return

    def _add(
        self, stack: Array, edges: _Edges, stride: int, filters: tuple[int, ...] | None, out: Array
    ) -> None:
        """Add one lattice's sums to (images, cells, filters, 2)."""
        down = cell_weights(stack.shape[1], edges[0], stride)
        across = cell_weights(stack.shape[2], edges[1], stride)
        request = Request(
            self.method, STRENGTHS[self.output], stride, overhang=True, filters=filters
        )
        add = partial(add_moments, down, across)
        scan(self.bank, request, Sink(add, accumulates=True), self.n_jobs, stack, out)


def _is_blank(image: Array, zones: Array, count: int) -> Array:
    """For each zone, whether all its pixels are equal."""
    is_counted = zones >= 0
    owners = zones[is_counted]
    values = image[is_counted]
    examples = np.zeros(count, image.dtype)
    examples[owners] = values
    return np.bincount(owners[values != examples[owners]], minlength=count) == 0


@remembered
def _cell_sides(edges: tuple[int, ...]) -> tuple[Array, int]:
    """The cells' sides along one axis, and the least of them."""
    sides = np.diff(edges)
    return sides, int(sides.min())


@remembered
def _names(bank: GaborBank, output: str, log: bool) -> list[str]:
    """Such as gabor3_f0.25_a67.5_mean: the filter's index, frequency and angle in degrees."""
    names = []
    for index, one in enumerate(bank.filters):
        start = f"gabor{index}"
        if not np.isnan(one.frequency):
            start += f"_f{one.frequency:.3g}_a{np.degrees(one.orientation):.4g}"
        if output != "magnitude":
            start += f"_{output}"
        if log:
            start += "_log"
        names += [f"{start}_mean", f"{start}_std"]
    return names


def _rings(bank: GaborBank) -> Array:
    """The filters' indices as (scales, rising orientations)."""
    angles = np.round(bank.orientations / np.pi, 9) % 1
    count = len(np.unique(angles))
    if len(bank) % count == 0:
        frequencies = np.nan_to_num(bank.frequencies, nan=-1)  # Given kernels are one scale.
        rings = np.lexsort((angles, -frequencies)).reshape(-1, count)
        even = np.allclose(angles[rings], angles.min() + np.arange(count) / count, atol=1e-6)
        if even and np.all(frequencies[rings] == frequencies[rings[:, :1]]):
            return rings
    raise InputError(
        "rotation_invariant needs a bank with the same orientations at every frequency,"
        " evenly spaced over half a turn"
    )


def _rotate(cells: Array, rings: Array, moment: int) -> None:
    """Bring first each cell's orientation with the most of one moment: mean 0, or deviation 1."""
    strongest = cells[:, rings, moment].sum(axis=1).argmax(axis=1)
    orientations = (strongest[:, None] + np.arange(rings.shape[1])) % rings.shape[1]
    filters = rings[:, orientations].swapaxes(0, 1)  # (cells, scales, orientations)
    cells[:, rings] = cells[np.arange(len(cells))[:, None, None], filters]
