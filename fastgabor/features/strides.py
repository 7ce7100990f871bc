"""Chooses each filter's stride for pooled magnitudes, and refines it where a result is in doubt.

With a stride of s, a filter is computed only on a *lattice*: every s-th pixel of every s-th row.
`pooling.py` estimates each cell's features, the magnitudes' mean and standard deviation, from those
points. A result is *in doubt* if its error may be too large; the stride is then halved.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .._runtime.jit import inlined, kernel
from .._runtime.pointers import aligned_zeros
from .._runtime.simd import LANES
from ..filtering.bank import GaborBank
from ..filtering.planning import lattice_length
from .pooling import SUMS

# The first stride is a share of the standard deviation of the filter's envelope. Errors cancel in a
# large cell, so the share rises with the cell's side. _SIDES are in those standard deviations.
_SIDES, _SHARES = (8, 128), (0.4, 0.8)
# The fewest lattice points along a cell's side.
_CELL_POINTS = 12

# A stride is halved if doubling it would move a cell's features by more than this share of their
# means, as a root mean square over the filters. One filter alone may move _OUTLIER times as much.
_DOUBT, _OUTLIER = 0.007, 2.0
# A kernel whose rim is above _CUT_SHORT of its peak is cut short, and its errors fall more slowly
# with the stride. For such a kernel, _CUT_DOUBT replaces _DOUBT.
_CUT_DOUBT, _CUT_SHORT = 0.001, 0.03
# With fewer lattice points along a cell's side, doubling the stride is a less reliable test, so the
# change that is allowed falls in proportion.
_FEW_POINTS = 32
# Where a few peaks dominate the features, a stride and its double may err alike at a cell's edge.
# So a stride, in standard deviations of the envelope, is also halved while it exceeds _PEAKED times
# the magnitudes' mean over their standard deviation. With more than _PEAKED_POINTS along a side,
# the edge matters less and the limit rises.
_PEAKED, _PEAKED_POINTS = 1.5, 100

# An image's roughness is the mean absolute difference, or step, between adjacent pixels. A filter
# is faint if it responds less than this share of what it would to noise of that roughness. It may
# then pass only leakage from other frequencies, which its envelope does not smooth, so its stride
# is 1.
_FAINT = 0.1
# A periodic image gets stride 1, since its magnitudes may beat in step with a lattice. The test
# samples _LINES lines of _LINE_PIXELS along each axis. The image is periodic if the mean step
# between pixels at some distance is under _REPEAT of that at a shorter distance.
_LINES, _LINE_PIXELS, _REPEAT = 8, 144, 0.55
# Where the lines lie, in shares of the image. Multiples of 1 / p and 1 / p^2, for the plastic
# number p, cover a square evenly.
_LINE_PLACES = [(line * 0.754878 % 1, line * 0.569840 % 1) for line in range(_LINES)]
# A drawing gets stride 1 too, since its errors do not cancel. An image is taken for a drawing if
# less than this share of its pixels account for the steps.
_SPARSE = 0.04


class _Envelopes(NamedTuple):
    #: The deviation of a Gaussian envelope with the same bandwidth, along the broader axis of the
    #: spectrum. That also serves for kernels that are cut short or are no Gabor functions.
    deviations: Array
    #: The mean magnitude below which a filter is faint on an image of roughness 1.
    faint: Array
    #: The change in a feature, as a share of the mean, past which the result is in doubt.
    doubt: Array


@remembered
def envelopes(bank: GaborBank) -> _Envelopes:
    """What the choice of strides needs to know of each filter."""
    deviations, faint, doubt = np.empty((3, len(bank)))
    for index, (one, norm) in enumerate(zip(bank.filters, bank.norms, strict=True)):
        kernel = np.pad(one.sample() / norm, 1)
        energy = np.vdot(kernel, kernel).real or 1.0
        alike = min(abs(np.vdot(rows[1:], rows[:-1])) for rows in (kernel, kernel.T)) / energy
        deviations[index] = 0.5 / math.sqrt(-math.log(max(alike, 1e-9)))
        faint[index], sizes = _FAINT * norm * math.sqrt(energy), np.abs(kernel)
        rim = max(sizes[[1, -2]].max(), sizes[:, [1, -2]].max())
        doubt[index] = _DOUBT if rim < _CUT_SHORT * sizes.max() else _CUT_DOUBT
    # Filters of one scale differ a little with their angle. Give them one deviation, and so one
    # stride, which lets them share their filtering passes.
    for frequency in set(bank.frequencies[~np.isnan(bank.frequencies)].tolist()):
        scale = bank.frequencies == frequency
        deviations[scale] = deviations[scale].min()
    return _Envelopes(deviations, faint, doubt)


def _share(ratio: float) -> float:
    """The first stride's share for a cell of `ratio` deviations: linear in its logarithm."""
    ratio = min(max(ratio, _SIDES[0]), _SIDES[1])
    along = math.log(ratio / _SIDES[0]) / math.log(_SIDES[1] / _SIDES[0])
    return _SHARES[0] + along * (_SHARES[1] - _SHARES[0])


@remembered
def _longest_strides(bank: GaborBank, side: int) -> tuple[int, ...]:
    """For each filter, the longest first stride for cells of this `side`."""
    deviations = envelopes(bank).deviations.tolist()
    longest = {}
    for deviation in set(deviations):
        stride = min(_share(side / deviation) * deviation + 0.25, side // _CELL_POINTS)
        longest[deviation] = max(1, int(stride))
    return tuple(map(longest.__getitem__, deviations))


def _shortened(longest: int, width: int) -> int:
    """A shorter stride is as quick if its rows take no more vectors."""
    vectors, stride = -(-lattice_length(width, longest, True) // LANES), longest
    while stride - 1 > longest * 3 // 4:
        if lattice_length(width, stride - 1, True) > vectors * LANES:
            break
        stride -= 1
    return stride


class Sets(NamedTuple):
    """Filters that start from one stride, and are refined together since they share passes."""

    strides: Array
    filters: list[tuple[int, ...]]
    #: The set of each filter.
    owners: Array


@remembered
def _sets(strides: tuple[int, ...]) -> Sets:
    """From each filter's stride."""
    used = sorted(set(strides))
    filters = [tuple(at for at, own in enumerate(strides) if own == one) for one in used]
    return Sets(np.array(used), filters, np.array([used.index(own) for own in strides]))


def first_strides(bank: GaborBank, shape: tuple[int, int], side: int, given: int | None) -> Sets:
    """The strides to start from, for cells of this `side`. A `given` stride serves every filter."""
    if given:
        return _sets((min(given, max(shape)),) * len(bank))
    longest = _longest_strides(bank, side)
    chosen = {stride: _shortened(stride, shape[1]) for stride in set(longest)}
    return _sets(tuple(map(chosen.__getitem__, longest)))


def survey(stack: Array) -> Array:
    """Each image's roughness (see _FAINT), or infinity if only a stride of 1 is safe."""
    count, height, width = stack.shape
    across, down = min(width, _LINE_PIXELS), min(height, _LINE_PIXELS)
    lines = np.empty((count, 2, _LINES, _LINE_PIXELS))
    for line, (y, x) in enumerate(_LINE_PLACES):
        top, left = int(y * (height - down)), int(x * (width - across))
        lines[:, 0, line, :across] = stack[:, int(y * height), left : left + across]
        lines[:, 1, line, :down] = stack[:, top : top + down, int(x * width)]
    return _survey(lines, (across, down))


@inlined
def _steps(lines: Array, length: int, lag: int) -> tuple[float, float]:
    """The mean step between pixels that are `lag` apart, and its mean square."""
    plain = squares = simd.convert(0, np.float64)
    count = (length - lag) // LANES * LANES
    for start in range(0, _LINES * _LINE_PIXELS, _LINE_PIXELS):
        for at in range(start, start + count, LANES):
            step = simd.load(lines, at + lag) - simd.load(lines, at)
            plain, squares = plain + simd.absolute(step), simd.multiply_add(step, step, squares)
    return simd.total(plain) / (_LINES * count), simd.total(squares) / (_LINES * count)


@kernel
def _survey(lines: Array, lengths: tuple[int, int]) -> Array:
    roughness = aligned_zeros(len(lines), np.float64)
    for image in range(len(lines)):
        for axis in range(2):
            some, length = lines[image, axis], lengths[axis]
            if length <= LANES:
                continue  # Such an image gets no stride anyway.
            highest, squares = _steps(some, length, 1)
            roughness[image] += highest / 2 if highest**2 > _SPARSE * squares else np.inf
            for lag in range(2, min(length // 2, length - LANES) + 1):
                step = _steps(some, length, lag)[0]
                roughness[image] += np.inf if step < _REPEAT * highest else 0
                highest = max(highest, step)
    return roughness


@inlined
def _features(total: float, squares: float, area: float) -> Any:
    mean = max(total / area, 0.0)
    return mean, math.sqrt(max(squares / area - mean**2, 0.0))


@inlined
def _doubts(sums: Array, area: float, out: Array) -> tuple[float, float]:
    """Write one filter's features in one cell, and say how far half the points would move them.

    Leaving out every second row moves them by some share of the mean, and leaving out every second
    column by another. Returns the larger of the two shares, and their mean square.
    """
    mean, deviation = out[0], out[1] = _features(sums[0, 0], sums[0, 1], max(area, 1))
    largest = squares = 0.0
    for other in range(1, SUMS):
        coarse = _features(sums[0, 0] - sums[other, 0], sums[0, 1] - sums[other, 1], max(area, 1))
        moved = max(abs(coarse[0] - mean), abs(coarse[1] - deviation)) / max(mean, 1e-300)
        largest, squares = max(largest, moved), squares + moved**2 / (SUMS - 1)
    return largest, squares


@inlined
def _refined(
    stride: int, sums: Array, areas: Array, roughness: float, known: Any, some: Array, out: Array
) -> int:
    """Write `some` filters' features for one image, and return the stride that they need."""
    doubtful, levels = False, aligned_zeros(len(some), np.float64)
    for cell in range(len(areas)):
        total, points = 0.0, math.sqrt(areas[cell]) / stride
        peaked = _PEAKED * math.sqrt(max(1.0, points / _PEAKED_POINTS))
        for at, index in enumerate(some):
            largest, squares = _doubts(sums[cell, index], areas[cell], out[cell, index])
            mean, deviation = out[cell, index, 0], out[cell, index, 1]
            doubt = known.doubt[index] * min(1.0, max(points, _CELL_POINTS) / _FEW_POINTS)
            doubtful |= largest > _OUTLIER * doubt
            doubtful |= stride * deviation > peaked * known.deviations[index] * mean
            total += squares / doubt**2
            levels[at] += mean / len(areas)
        doubtful |= total > len(some)
    for at, index in enumerate(some):
        if levels[at] < known.faint[index] * roughness:
            return 1
    return (stride + 1) // 2 if doubtful else stride


@kernel
def conclude(
    sums: Array,
    areas: Array,
    roughness: Array,
    known: Any,
    sets: Array,
    strides: Array,
    out: Array,
    finer: Array,
) -> None:
    """Write the features of `sums`, and the `finer` strides to try, with 0 where none is needed.

    `sums` is (images, cells, filters, SUMS, 2), and `out` (images, cells, filters, 2). Each filter
    is in one of the `sets` that share a stride, and the strides are (images, sets).
    """
    members = aligned_zeros(len(sets), np.intp)
    for one in range(strides.shape[1]):
        count = 0
        for index in range(len(sets)):
            members[count] = index
            count += sets[index] == one
        some = members[:count]
        for at in range(len(sums)):
            stride = strides[at, one]
            needed = _refined(stride, sums[at], areas, roughness[at], known, some, out[at])
            finer[at, one] = needed * (needed < stride)
