"""LocalBinaryPatterns: histograms of circular patterns at several scales."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, product
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .._runtime.checks import check_choice, check_integer, check_number, check_pair
from .._runtime.errors import InputError
from ..patterns.circle_codes import METHODS, code_count, possible_codes
from ..patterns.circle_counts import Scale, Slab, add_counts, add_sums
from ..patterns.circle_points import MAX_POINTS, MAX_RADIUS, circle, error_bounds
from ..patterns.histograms import check_count
from .coder import NORMS, normalize_cells
from .pattern_totals import ZonedStack, add_total, whole_images, zoned_piece
from .texture_base import TextureExtractor
from .zones import Piece, Surroundings, Zoning

BORDERS = "skip", "zero"
#: The most bins that one scale's histogram may have.
MAX_BINS = 2**18
# Completed patterns compare values with their mean. The mean is lowered by this share, so that
# rounding cannot lift it above values that equal it.
_SLACK = 1e-12
_NO_POINTS = np.empty((0, 2))

type _Pairs = tuple[tuple[int, float], ...]
#: A stack, and what its zones are for, given as columns of the means: column 0 is the pixels
#: themselves, and the scales follow from 1 on.
type _Pass = tuple[ZonedStack, Sequence[int]]


class LocalBinaryPatterns(TextureExtractor):
    """Histograms of `local_binary_pattern`'s codes at several scales. No map of codes is kept.

    A cell's features are one histogram for each scale in turn. A histogram of no pixels is zeros.

    Parameters
    ----------
    scales : sequence of (P, R)
        For each histogram, the number of points on the circle and its radius in pixels.
    method : "uniform", "nri_uniform", "ror" or "default"
        As in `local_binary_pattern`. There is a bin for each code that can occur, in rising
        order: P + 2 for "uniform", P (P - 1) + 3 for "nri_uniform", about 2^P / P for "ror" and
        2^P for "default". The last two take up to 18 points.
    completed : bool
        Count jointly the usual code, the code of abs(point - centre) >= its mean, and whether the
        centre is at least the mean pixel. A histogram then reshapes to (codes, codes, 2), and may
        have up to 262,144 bins. The means are those of the image, mask or region, in each band.
        Points are interpolated in float32 for magnitudes, if that type holds the pixels exactly.
    border : "skip" or "zero"
        "skip" does not count the pixels within ceil(R) of the image's border, or of a missing
        pixel. "zero" counts every pixel, with zeros beyond the border and in the gaps. That gives
        the histogram of `local_binary_pattern`'s codes.
    grid : (rows, cols)
        The cells that are described apart. Images may differ in size.
    norm : None, "l1" or "sqrt"
        Plain counts, each histogram over its sum, or the root of that.
    channel_axis : 0, -1 or None
        Where each image has its bands, which are described apart. None turns colour to grey.
        A file knows where its own bands are.
    no_data : number, None or False
        The value that marks missing pixels, besides NaN, a mask and a file's own tags. With None,
        -9999, -32768 and float32's extremes are refused. False says that they are data.
    n_jobs : int, optional
        Threads; by default every usable core.

    References
    ----------
    .. [1] T. Ojala, M. Pietikäinen and T. Mäenpää, "Multiresolution gray-scale and rotation
       invariant texture classification with local binary patterns", IEEE TPAMI 24(7), 2002.
    .. [2] Z. Guo, L. Zhang and D. Zhang, "A completed modeling of local binary pattern operator
       for texture classification", IEEE Transactions on Image Processing 19(6), 2010.

    Examples
    --------
    >>> import numpy as np
    >>> import fastgabor as fg
    >>> stripes = np.tile([0, 9], (10, 5))
    >>> fg.LocalBinaryPatterns().transform([stripes]).shape
    (1, 54)
    >>> fg.LocalBinaryPatterns([(4, 1)], norm=None).transform([stripes])
    array([[ 0.,  0.,  0.,  0., 32., 32.]], dtype=float32)
    """

    def __init__(
        self,
        scales: Sequence[tuple[int, float]] = ((8, 1), (16, 2), (24, 3)),
        *,
        method: str = "uniform",
        completed: bool = False,
        border: str = "skip",
        grid: tuple[int, int] = (1, 1),
        norm: str | None = "sqrt",
        channel_axis: int | None = None,
        no_data: float | bool | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.scales = scales
        self.method = method
        self.completed = completed
        self.border = border
        self.grid = grid
        self.norm = norm
        self.channel_axis = channel_axis
        self.no_data = no_data
        self.n_jobs = n_jobs

    def checked(self) -> _Histograms:
        """The parameters, validated.

        :meta private:
        """
        method = METHODS.index(check_choice("method", self.method, METHODS))
        pairs = _pairs(self.scales)
        completed = bool(self.completed)
        border = check_choice("border", self.border, BORDERS)
        scales, reach, points = _scales(pairs, method, completed, border)
        grid = check_pair("grid", self.grid)
        width = scales[-1].bins[1]
        check_count(grid[0] * grid[1] * width)
        norm = check_choice("norm", self.norm, NORMS)
        return _Histograms(pairs, scales, reach, points, width, completed, grid, norm, self.n_jobs)


def _pairs(scales: Any) -> _Pairs:
    try:
        given = [(points, radius) for points, radius in scales]
    except TypeError, ValueError:
        given = []
    if not given:
        raise InputError(f"scales must be pairs (P, R), such as [(8, 1)], not {scales!r}")
    pairs = []
    for points, radius in given:
        points = check_integer("a scale's P", points, 1, MAX_POINTS)
        radius = check_number("a scale's R", radius, 0, MAX_RADIUS, exclude_low=True)
        if (points, radius) in pairs:
            raise InputError(f"scales must differ from one another, unlike {scales!r}")
        pairs.append((points, radius))
    return tuple(pairs)


@remembered
def _scales(
    pairs: _Pairs, method: int, completed: bool, border: str
) -> tuple[list[Scale], int, int]:
    """The scales, and the largest reach and the most points among them."""
    scales = []
    first_bin = 0
    for points, radius in pairs:
        last_bin = first_bin + _bin_count(points, method, completed)
        ranks = possible_codes(points, method).searchsorted(np.arange(code_count(points, method)))
        rim = math.ceil(radius) if border == "skip" else 0
        scales.append(Scale(circle(points, radius), rim, method, ranks, (first_bin, last_bin)))
        first_bin = last_bin
    reach = math.ceil(max(radius for _, radius in pairs))
    return scales, reach, max(points for points, _ in pairs)


def _bin_count(points: int, method: int, completed: bool) -> int:
    """The bins of one scale's histogram. Too many are refused."""
    bins = code_count(points, method)
    # Finding the codes that can occur means trying them all, so their number is checked first.
    if bins <= MAX_BINS:
        bins = len(possible_codes(points, method))
    name = repr(METHODS[method])
    if completed:
        bins = 2 * bins**2
        name = f"completed {name}"
    if bins > MAX_BINS:
        raise InputError(
            f"{name} patterns of {points} points have over {MAX_BINS:,} codes:"
            " use fewer points, or method='uniform'"
        )
    return bins


@dataclass
class _Histograms:
    """The `Measure` of `LocalBinaryPatterns`: its validated parameters, and the counting."""

    pairs: _Pairs
    scales: list[Scale]
    reach: int
    #: The most points on a circle.
    points: int
    width: int
    completed: bool
    grid: tuple[int, int]
    norm: str | None
    n_jobs: int | None
    #: For completed patterns, (bands, 1, columns) to use in place of each region's own means.
    means: Array | None = None

    @property
    def names(self) -> list[str]:
        return _names(self.pairs, self.scales[0].method, self.completed)

    @property
    def surroundings(self) -> Surroundings:
        """Gaps hold zeros, as the border does."""
        return Surroundings(self.reach, "constant")

    def of_stack(self, stack: Array, out: Array) -> None:
        passes = [(whole_images(stack, self.grid), range(1 + len(self.scales)))]
        self.write_features(self._counts(lambda: passes, out.shape), out)

    def totals(self, zoning: Zoning) -> Array:
        """The histograms' counts."""
        shape = zoning.bands, zoning.count, self.width
        return self._counts(partial(self._all_passes, zoning), shape)

    def write_features(self, totals: Array, out: Array) -> None:
        rows = totals.reshape(-1, self.width)
        features = out.reshape(-1, self.width)
        for scale in self.scales:
            first, last = scale.bins
            normalize_cells(rows, scale.bins, last - first, self.norm, features)

    def for_windows(self, whole: Zoning) -> _Histograms:
        if not self.completed:
            return self
        means = self._means(self._all_passes(whole), whole.bands, zones=1, cells=1)
        return replace(self, means=means)

    def _all_passes(self, zoning: Zoning) -> Iterator[_Pass]:
        return chain.from_iterable(map(self._passes, zoning))

    def _passes(self, piece: Piece) -> Iterator[_Pass]:
        """Beside missing pixels, each scale leaves out a rim of its own width."""
        if piece.is_known is None:
            yield zoned_piece(piece, None), range(1 + len(self.scales))
            return
        if self.completed:
            yield zoned_piece(piece, None), [0]
        for column, scale in enumerate(self.scales, 1):
            yield zoned_piece(piece, _eroded(piece.is_known, scale.rim)), [column]

    def _counts(self, passes: Callable[[], Iterable[_Pass]], shape: tuple[int, ...]) -> Array:
        """uint32 (images, zones, bins). Completed patterns go through the passes twice."""
        images, zones, _ = shape
        means = None
        if self.means is not None:
            means = self.means.repeat(zones, axis=1)
        elif self.completed:
            means = self._means(passes(), images, zones, math.prod(self.grid))
        counts = np.zeros(shape, np.uint32)
        for stack, columns in passes():
            stack_means = None
            if means is not None:
                # A stack's zone 0 holds the pixels that do not count, so any means will do for it.
                stack_means = means.take(np.append(0, stack.owners), axis=1)
            add = partial(self._add_counts, columns, stack_means)
            add_total(stack, add, self.reach, self.points, counts, self.n_jobs)
        return counts

    def _add_counts(
        self, columns: Sequence[int], means: Array | None, slab: Slab, images: slice, counts: Array
    ) -> None:
        errors = error_bounds(slab.padded)
        if means is not None:
            means = means[images]
        for column, scale in enumerate(self.scales, 1):
            if column in columns:
                add_counts(tuple(slab), errors, tuple(scale), means, column, counts)

    def _means(self, passes: Iterable[_Pass], images: int, zones: int, cells: int) -> Array:
        """For each image and zone, its region's mean pixel and then each scale's mean magnitude."""
        # Each mean has two columns here: its total, and the number of its terms.
        sums = np.zeros((images, zones, 2 + 2 * len(self.scales)))
        for stack, columns in passes:
            add = partial(self._add_sums, columns)
            add_total(stack, add, self.reach, self.points, sums, self.n_jobs)
        # The zones are the cells of each region in turn, and a region's cells share its means.
        sums = sums.reshape(images, zones // cells, cells, sums.shape[2]).sum(axis=2)
        totals = sums[..., ::2]
        terms = sums[..., 1::2]
        means = (totals / np.maximum(terms, 1)).repeat(cells, axis=1)
        return means - _SLACK * np.abs(means)

    def _add_sums(self, columns: Sequence[int], slab: Slab, images: slice, sums: Array) -> None:
        if 0 in columns:
            add_sums(slab, _NO_POINTS, 0, sums, 0)
        for column, scale in enumerate(self.scales, 1):
            if column in columns:
                add_sums(slab, scale.circle, scale.rim, sums, 2 * column)


def _eroded(is_known: Array, reach: int) -> Array:
    """Where every pixel within `reach` along both axes is known."""
    eroded = is_known.copy()
    for lines in eroded, eroded.T:
        for _ in range(reach):
            lines[1:] &= lines[:-1]  # NumPy reads the values from before this step.
            lines[:-1] &= lines[1:]
    return eroded


@remembered
def _names(pairs: _Pairs, method: int, completed: bool) -> list[str]:
    """Such as lbp_p8_r1_code3, or clbp_p8_r1_s3_m0_c1 for the sign, magnitude and centre codes."""
    names = []
    for points, radius in pairs:
        start = f"lbp_p{points}_r{np.format_float_positional(radius, trim='-')}"
        codes = possible_codes(points, method).tolist()
        if completed:
            names += [f"c{start}_s{s}_m{m}_c{c}" for s, m, c in product(codes, codes, (0, 1))]
        else:
            names += [f"{start}_code{code}" for code in codes]
    return names
