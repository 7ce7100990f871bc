"""Chooses each filter's stride for pooled magnitudes, and refines it where a result is in doubt."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .._runtime.jit import inlined, kernel
from .._runtime.simd import LANES
from ..filtering.bank import GaborBank
from ..filtering.planning import lattice_length
from .pooling import SUMS

# The first stride is a share of the envelope's deviation. Errors cancel in a large cell, so the
# share rises with the cell's side, which is given here in deviations.
_SIDES, _SHARES = (8, 32, 128), (0.4, 0.6, 0.8)
# The fewest lattice points along a cell's side.
_CELL_POINTS = 12

# A stride is halved if doubling it would move a cell's features by more than this share of their
# means, as a root mean square over the filters. One filter alone may move _OUTLIER times as much.
_DOUBT, _OUTLIER = 0.007, 2.0
# The share for a kernel that ends above _CUT_SHORT of its peak, whose errors fall more slowly.
_CUT_DOUBT, _CUT_SHORT = 0.001, 0.03
# With fewer points along a side, the test is less sure, and the share falls in proportion.
_FEW_POINTS = 32
# Where a few peaks make the features, both sums may be wrong alike at a cell's edge. So a stride,
# in deviations of the envelope, is also halved while it exceeds _PEAKED x the magnitudes' mean over
# their deviation. Past _PEAKED_POINTS along a side, the edge matters less and the limit rises.
_PEAKED, _PEAKED_POINTS = 1.5, 100

# A filter that gives less than this share of its response to noise as rough as the image may pass
# only what leaks in from other frequencies, which its envelope does not smooth. It gets no stride.
_FAINT = 0.1
# Nor does an image that repeats, since its magnitudes may beat in step with a lattice. It does if
# on these lines the mean step between pixels falls to this share as they move further apart.
_LINES, _LINE_PIXELS, _REPEAT = 8, 144, 0.55
# Nor does a drawing, in which under this share of the pixels make the steps: errors do not cancel.
_SPARSE = 0.04


class _Envelopes(NamedTuple):
    #: The deviation of a Gaussian envelope with the same bandwidth, along the broader axis of the
    #: spectrum. That also serves for kernels that are cut short or are no Gabor functions.
    deviations: Array
    #: The mean below which a filter is faint on an image of roughness 1.
    faint: Array
    #: The share of the mean past which it is in doubt.
    doubt: Array


@remembered
def envelopes(bank: GaborBank) -> _Envelopes:
    """What the choice needs to know of each filter."""
    deviations, faint, doubt = np.empty((3, len(bank)))
    for index, (one, norm) in enumerate(zip(bank.filters, bank.norms, strict=True)):
        kernel = np.pad(one.sample() / norm, 1)
        energy = np.vdot(kernel, kernel).real or 1.0
        alike = min(abs(np.vdot(rows[1:], rows[:-1])) for rows in (kernel, kernel.T)) / energy
        deviations[index] = 0.5 / math.sqrt(-math.log(max(alike, 1e-9)))
        faint[index], sizes = _FAINT * norm * math.sqrt(energy), np.abs(kernel)
        rim = max(sizes[[1, -2]].max(), sizes[:, [1, -2]].max())
        doubt[index] = _DOUBT if rim < _CUT_SHORT * sizes.max() else _CUT_DOUBT
    # Filters of one scale differ a little with their angle. They share their passes if they agree.
    for frequency in set(bank.frequencies[~np.isnan(bank.frequencies)].tolist()):
        scale = bank.frequencies == frequency
        deviations[scale] = deviations[scale].min()
    return _Envelopes(deviations, faint, doubt)


def _first_stride(deviation: float, side: int, width: int) -> int:
    share = np.interp(math.log(max(side, 1) / deviation), np.log(_SIDES), _SHARES)
    longest = max(1, int(min(share * deviation + 0.25, side // _CELL_POINTS)))
    # A shorter stride is as quick if its rows take no more vectors.
    strides = range(longest, longest * 3 // 4, -1)
    vectors = [-(-lattice_length(width, stride, True) // LANES) for stride in strides]
    return strides[vectors.count(vectors[0]) - 1]


class Sets(NamedTuple):
    """Filters that start from one stride, and are refined together since they share passes."""

    strides: Array
    filters: list[tuple[int, ...]]
    #: The set of each filter.
    owners: Array

    @classmethod
    def of(cls, strides: list[int]) -> "Sets":
        """From each filter's stride."""
        used = sorted(set(strides))
        filters = [tuple(at for at, own in enumerate(strides) if own == one) for one in used]
        return cls(np.array(used), filters, np.array([used.index(own) for own in strides]))


@remembered
def first_strides(bank: GaborBank, shape: tuple[int, int], side: int, given: int | None) -> Sets:
    """The strides to start from, for cells of this `side`: all the `given` one if there is one."""
    if given:
        return Sets.of([min(given, max(shape))] * len(bank))
    deviations = envelopes(bank).deviations.tolist()
    chosen = {deviation: _first_stride(deviation, side, shape[1]) for deviation in set(deviations)}
    return Sets.of([chosen[deviation] for deviation in deviations])


@remembered
def _line_places(shape: tuple[int, int]) -> list[tuple[int, int, Any, Any]]:
    """Evenly spread lines across and down an image, as (axis, number, rows, columns)."""
    places: list[tuple[int, int, Any, Any]] = []
    for line in range(_LINES):
        shares = line * 0.754878 % 1, line * 0.569840 % 1
        y, x = (int(share * side) for share, side in zip(shares, shape, strict=True))
        top, left = (
            int(s * max(0, side - _LINE_PIXELS)) for s, side in zip(shares, shape, strict=True)
        )
        places.append((0, line, y, slice(left, left + _LINE_PIXELS)))
        places.append((1, line, slice(top, top + _LINE_PIXELS), x))
    return places


def survey(stack: Array) -> Array:
    """For each image, the mean step from pixel to pixel, or infinity if no stride is safe."""
    lines = np.empty((len(stack), 2, _LINES, _LINE_PIXELS))
    lengths = min(stack.shape[2], _LINE_PIXELS), min(stack.shape[1], _LINE_PIXELS)
    for axis, line, rows, columns in _line_places(stack.shape[1:]):
        lines[:, axis, line, : lengths[axis]] = stack[:, rows, columns]
    return _survey(lines, lengths)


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
    roughness = np.zeros(len(lines))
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

    That is the larger and the mean square of two shares of the mean: for rows, and for columns.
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
    doubtful, levels = False, np.zeros(len(some))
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
) -> Array:
    """Write the features of `sums`, and return the strides to try instead, or 0.

    `sums` is (images, cells, filters, SUMS, 2), and `out` (images, cells, filters, 2). Each filter
    is in one of the `sets` that share a stride, and the strides are (images, sets).
    """
    finer = np.zeros_like(strides)
    for one in range(strides.shape[1]):
        some = np.nonzero(sets == one)[0]
        for at in range(len(sums)):
            stride = strides[at, one]
            needed = _refined(stride, sums[at], areas, roughness[at], known, some, out[at])
            finer[at, one] = needed * (needed < stride)
    return finer
