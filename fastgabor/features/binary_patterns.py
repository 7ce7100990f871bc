"""LocalBinaryPatterns: histograms of circular patterns at several scales."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .._runtime.checks import check_choice, check_integer, check_number, check_pair
from .._runtime.errors import InputError
from ..patterns.circle_counts import add_counts, add_sums
from ..patterns.histograms import check_count
from ..patterns.labels import METHODS, label_count, label_ranks, possible_labels
from ..patterns.sampling import MAX_POINTS, MAX_RADIUS, circle
from .coder import NORMS, normalize_cells
from .pattern_totals import Patch, Total, whole_images, zone_totals, zoned_piece
from .texture_base import TextureExtractor
from .zones import Zoning

#: Of one scale's histogram.
MAX_BINS = 2**18
# Means are lowered by this share, so that rounding cannot lift one above values that equal it.
_SLACK = 1e-12
_NO_POINTS = np.empty((0, 3))


class LocalBinaryPatterns(TextureExtractor):
    """Histograms of `local_binary_pattern`'s codes at several scales. No map of codes is kept.

    A cell's features are one histogram for each scale in turn. Pixels within ceil(R) of the
    image's border are not counted, and a histogram of no pixels is zeros.

    Parameters
    ----------
    scales : sequence of (P, R)
        For each histogram, the number of points on the circle and its radius in pixels.
    method : "uniform", "nri_uniform", "ror" or "default"
        As in `local_binary_pattern`. There is a bin for each code that can occur, in rising
        order: P + 2 for "uniform", P (P - 1) + 3 for "nri_uniform", about 2^P / P for "ror" and
        2^P for "default". The last two take up to 18 points.
    completed : bool
        Count jointly the usual code, the code of |point - centre| >= its mean, and whether the
        centre is at least the mean pixel. A histogram then reshapes to (codes, codes, 2), and may
        have up to 262,144 bins. The means are those of the image, mask or region, in each band.
    grid : (rows, cols)
        The cells that are described apart. Images may differ in size.
    norm : None, "l1" or "sqrt"
        Plain counts, each histogram over its sum, or the root of that.
    channel_axis : 0, -1 or None
        Where each image has its bands, which are described apart. None turns colour to grey.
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
        grid: tuple[int, int] = (1, 1),
        norm: str | None = "sqrt",
        channel_axis: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.scales = scales
        self.method = method
        self.completed = completed
        self.grid = grid
        self.norm = norm
        self.channel_axis = channel_axis
        self.n_jobs = n_jobs

    def checked(self) -> "_Histograms":
        """The parameters, validated.

        :meta private:
        """
        kind = METHODS.index(check_choice("method", self.method, METHODS))
        scales = tuple(_Scale(*pair, kind, bool(self.completed)) for pair in _pairs(self.scales))
        for scale in scales:
            if label_count(scale.points, kind) > MAX_BINS or scale.bins > MAX_BINS:
                raise InputError(
                    f"{'completed ' * scale.completed}{self.method!r} patterns of {scale.points}"
                    f" points have over {MAX_BINS:,} codes: use fewer points, or method='uniform'"
                )
        grid = check_pair("grid", self.grid)
        check_count(grid[0] * grid[1] * sum(scale.bins for scale in scales))
        return _Histograms(scales, grid, check_choice("norm", self.norm, NORMS), self.n_jobs)


def _pairs(scales: Any) -> list[tuple[int, float]]:
    try:
        given = [(points, radius) for points, radius in scales]
    except (TypeError, ValueError):
        given = []
    if not given:
        raise InputError(f"scales must be pairs (P, R), such as [(8, 1)], not {scales!r}")
    pairs = [
        (
            check_integer("a scale's P", points, 1, MAX_POINTS),
            check_number("a scale's R", radius, 0, MAX_RADIUS, exclude_low=True),
        )
        for points, radius in given
    ]
    if len(set(pairs)) < len(pairs):
        raise InputError(f"scales must differ from one another, unlike {scales!r}")
    return pairs


@dataclass(frozen=True)
class _Scale:
    """What one histogram counts."""

    points: int
    radius: float
    kind: int
    completed: bool

    @property
    def border(self) -> int:
        return math.ceil(self.radius)

    @cached_property
    def bins(self) -> int:
        labels = len(possible_labels(self.points, self.kind))
        return 2 * labels**2 if self.completed else labels

    def magnitudes(self) -> Total:
        """The sum of |point - centre|, and the number of its terms."""
        points = circle(self.points, self.radius)
        return Total(self.border, 2, np.float64, lambda band, _, out: add_sums(band, points, out))

    def histogram(self, thresholds: Array) -> Total:
        """The counts, given `add_counts`' thresholds for every image."""
        fixed = circle(self.points, self.radius), self.kind, label_ranks(self.points, self.kind)
        return Total(
            self.border,
            self.bins,
            np.uint32,
            lambda band, images, out: add_counts(band, *fixed, thresholds[images], out),
        )


#: The sum of the pixels, and their number.
_PIXELS = Total(0, 2, np.float64, lambda band, _, out: add_sums(band, _NO_POINTS, out))


@dataclass(frozen=True)
class _Histograms:
    """The `Measure`."""

    scales: tuple[_Scale, ...]
    grid: tuple[int, int]
    norm: str | None
    n_jobs: int | None
    wraps = False

    @property
    def names(self) -> list[str]:
        return _names(self.scales)

    @property
    def reach(self) -> int:
        return max(scale.border for scale in self.scales)

    def of_stack(self, stack: Array, out: Array) -> None:
        patch = whole_images(stack, self.grid)
        self._describe(lambda: [patch], out)

    def of_zones(self, zoning: Zoning) -> Array:
        out = np.empty((zoning.bands, zoning.count, len(self.names)), np.float32)
        self._describe(lambda: map(zoned_piece, zoning), out)
        return out

    def _describe(self, patches: Callable[[], Iterable[Patch]], out: Array) -> None:
        """Write (images, zones, features). Completed patterns go through the patches twice."""
        shape = out.shape[:2]
        thresholds = self._thresholds(patches(), shape) if self.scales[0].completed else None

        def histograms(patch: Patch) -> list[Total]:
            if thresholds is None:
                return [scale.histogram(np.empty((0, 0, 2))) for scale in self.scales]
            own = thresholds.take(np.append(0, patch.owners), axis=2)  # Any will do for zone 0.
            return list(map(_Scale.histogram, self.scales, own))

        sums = [np.zeros((*shape, scale.bins), np.uint32) for scale in self.scales]
        self._add_up(patches(), histograms, sums)
        columns = out.reshape(-1, out.shape[2])
        for counts in sums:
            bins = counts.shape[2]
            normalize_cells(counts.reshape(-1, bins), bins, self.norm, columns[:, :bins])
            columns = columns[:, bins:]

    def _thresholds(self, patches: Iterable[Patch], shape: tuple[int, ...]) -> Array:
        """(scales, images, zones, 2): the mean magnitude and the mean pixel of a zone's region."""
        totals = [_PIXELS, *(scale.magnitudes() for scale in self.scales)]
        sums, cells = np.zeros((len(totals), *shape, 2)), self.grid[0] * self.grid[1]
        self._add_up(patches, lambda _: totals, list(sums))
        sums = sums.reshape(len(totals), shape[0], shape[1] // cells, cells, 2).sum(axis=3)
        means = (sums[..., 0] / np.maximum(sums[..., 1], 1)).repeat(cells, axis=2)
        means -= _SLACK * np.abs(means)
        return np.stack(np.broadcast_arrays(means[1:], means[0]), axis=-1)

    def _add_up(
        self, patches: Iterable[Patch], totals: Callable[[Patch], list[Total]], sums: list[Array]
    ) -> None:
        for patch in patches:
            found = zone_totals(patch, totals(patch), self.n_jobs)
            for whole, part in zip(sums, found, strict=True):
                whole[:, patch.owners] += part


@remembered
def _names(scales: tuple[_Scale, ...]) -> list[str]:
    """Such as lbp_p8_r1_code3, or clbp_p8_r1_s3_m0_c1 for the sign, magnitude and centre codes."""
    names = []
    for scale in scales:
        start = f"lbp_p{scale.points}_r{np.format_float_positional(scale.radius, trim='-')}"
        labels = possible_labels(scale.points, scale.kind).tolist()
        if scale.completed:
            names += [f"c{start}_s{s}_m{m}_c{c}" for s, m, c in product(labels, labels, (0, 1))]
        else:
            names += [f"{start}_code{label}" for label in labels]
    return names
