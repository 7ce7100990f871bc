"""Chooses each filter's stride for a cell's magnitudes, and checks the result on another lattice.

With a stride of s, a filter is computed only on a *lattice*: every s-th pixel of every s-th row.
`cell_sums.py` estimates each cell's features, the magnitudes' mean and deviation, from those
points. Magnitudes that beat in step with a lattice mislead it, and every part of it. They cannot do
so on two lattices whose strides have no common factor. So each filter goes down a *ladder* of such
strides, until two in a row agree or the stride is 1.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .._runtime.jit import kernel
from .._runtime.simd import LANES
from ..filtering.bank import GaborBank
from ..filtering.scan.planner import lattice_length
from .cell_sums import mean_and_deviation

# The usual stride is a share of the standard deviation of the filter's envelope. Errors cancel in a
# large cell, so the share rises with the cell's side. _SIDES are in those standard deviations.
_SIDES = (8, 128)
_SHARES = (0.4, 0.8)
# The fewest lattice points along a cell's side.
_CELL_POINTS = 12

# The ladder starts at about _ABOVE times the usual stride. Below that, each rung is _BELOW shorter.
_ABOVE = 1.3
_BELOW = 1.6
# Two lattices agree if no feature differs by more than this share of its filter's mean. In a
# cell smaller than a square of _SMALL_SIDE they agree by chance more often, so less is allowed.
_AGREEMENT = 0.003
_SMALL_AGREEMENT = 0.002
_SMALL_SIDE = 100
# A kernel whose rim is above this share of its peak is cut short. It leaks other frequencies, so
# its magnitudes are rough, and trying strides would take longer than it saves.
_CUT_SHORT = 0.03


@remembered
def _deviations(bank: GaborBank) -> list[float]:
    """For each filter, the deviation of a Gaussian envelope as smooth as its magnitudes, or 0.

    That follows from its bandwidth, along the broader axis of the spectrum, and so also serves for
    kernels that are no Gabor functions.
    """
    deviations = np.empty(len(bank))
    is_cut_short = np.empty(len(bank), bool)
    for index, (one, norm) in enumerate(zip(bank.filters, bank.norms, strict=True)):
        kernel = np.pad(one.sample() / norm, 1)
        energy = np.vdot(kernel, kernel).real or 1.0
        # Neighbouring taps of a Gaussian of deviation s have a correlation of exp(-1 / (4 s^2)).
        alike = min(abs(np.vdot(rows[1:], rows[:-1])) for rows in (kernel, kernel.T)) / energy
        deviations[index] = 0.5 / math.sqrt(-math.log(max(alike, 1e-9)))
        sizes = np.abs(kernel)
        rim = max(sizes[[1, -2]].max(), sizes[:, [1, -2]].max())
        is_cut_short[index] = rim >= _CUT_SHORT * sizes.max()
    deviations[is_cut_short] = 0
    # Filters of one scale differ a little with their angle. Give them one deviation, and so one
    # stride, which lets them share their filtering passes.
    for frequency in set(bank.frequencies[~np.isnan(bank.frequencies)].tolist()):
        scale = bank.frequencies == frequency
        deviations[scale] = deviations[scale].min()
    return deviations.tolist()  # type: ignore[no-any-return]


def _share(ratio: float) -> float:
    """The usual stride's share for a cell of `ratio` deviations: linear in its logarithm."""
    ratio = min(max(ratio, _SIDES[0]), _SIDES[1])
    along = math.log(ratio / _SIDES[0]) / math.log(_SIDES[1] / _SIDES[0])
    return _SHARES[0] + along * (_SHARES[1] - _SHARES[0])


@remembered
def _longest_strides(bank: GaborBank, side: int) -> tuple[int, ...]:
    """For each filter, the longest usual stride for cells of this `side`."""
    deviations = _deviations(bank)
    longest = {0.0: 1}
    for deviation in set(deviations) - {0.0}:
        stride = min(_share(side / deviation) * deviation + 0.25, side // _CELL_POINTS)
        longest[deviation] = max(1, int(stride))
    return tuple(map(longest.__getitem__, deviations))


def _shortest_as_quick(longest: int, width: int) -> int:
    """A shorter stride is as quick if its rows take no more vectors."""
    vectors = -(-lattice_length(width, longest, True) // LANES)
    stride = longest
    while stride - 1 > longest * 3 // 4:
        if lattice_length(width, stride - 1, True) > vectors * LANES:
            break
        stride -= 1
    return stride


def _ladder(usual: int) -> tuple[int, ...]:
    """Strides from a little above the `usual` one down to 1. Neighbours have no common factor."""
    if usual == 1:
        return (1,)
    above = max(usual + 1, int(usual * _ABOVE))
    while math.gcd(above, usual) > 1:
        above -= 1
    strides = [above, usual]
    while strides[-1] > 1:
        below = round(strides[-1] / _BELOW)
        while math.gcd(below, strides[-1]) > 1:
            below -= 1
        strides.append(below)
    return tuple(strides)


class Sets(NamedTuple):
    """Filters that have one ladder, and go down it together since they share passes."""

    ladders: list[tuple[int, ...]]
    filters: list[tuple[int, ...]]
    #: The set of each filter, and the number of rungs in each set's ladder.
    owners: Array
    rungs: Array


@remembered
def _sets(strides: tuple[int, ...], is_checked: bool) -> Sets:
    """From each filter's usual stride."""
    used = sorted(set(strides))
    ladders: list[tuple[int, ...]] = [(one,) for one in used]
    if is_checked:
        ladders = [_ladder(one) for one in used]
    filters = [tuple(at for at, own in enumerate(strides) if own == one) for one in used]
    owners = np.array([used.index(own) for own in strides])
    return Sets(ladders, filters, owners, np.array(list(map(len, ladders))))


def sets_for(bank: GaborBank, shape: tuple[int, int], side: int, given: int | None) -> Sets:
    """The strides to try, for cells of this `side`. A `given` stride serves every filter."""
    if given:
        return _sets((min(given, max(shape)),) * len(bank), False)
    longest = _longest_strides(bank, side)
    chosen = {stride: _shortest_as_quick(stride, shape[1]) for stride in set(longest)}
    return _sets(tuple(map(chosen.__getitem__, longest)), True)


@kernel
def settle(
    sums: Array,
    least: float,
    areas: Array,
    owners: Array,
    rungs: Array,
    rung: int,
    is_open: Array,
    out: Array,
) -> int:
    """Turn one rung's `sums` into the features in `out`, and clear them for the next rung.

    Both are (images, cells, filters, 2). `is_open` (images, sets) says which have been summed. It
    stays true for those that need the next rung, and their number is returned.
    Interpolation may overshoot, so no sum is taken to be below the `least` that is possible.
    """
    count = 0
    for image in range(len(sums)):
        for one in range(len(rungs)):
            if not is_open[image, one]:
                continue
            agrees = rung > 0
            for cell in range(len(areas)):
                area = areas[cell]
                share = _AGREEMENT if area >= _SMALL_SIDE**2 else _SMALL_AGREEMENT
                for index in range(len(owners)):
                    if owners[index] != one:
                        continue
                    total = max(sums[image, cell, index, 0], least)
                    mean, deviation = mean_and_deviation(total, sums[image, cell, index, 1], area)
                    agrees &= abs(mean - out[image, cell, index, 0]) <= share * mean
                    agrees &= abs(deviation - out[image, cell, index, 1]) <= share * mean
                    out[image, cell, index, 0] = mean
                    out[image, cell, index, 1] = deviation
                    sums[image, cell, index, 0] = 0
                    sums[image, cell, index, 1] = 0
            if agrees or rung + 1 >= rungs[one]:
                is_open[image, one] = False
            else:
                count += 1
    return count
