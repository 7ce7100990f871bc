"""Gaussian smoothing of maps, at a cost that does not grow with the Gaussian's width.

There are three passes: down the columns, along the rows, and down the columns again. The two
column passes each take half the variance. The first leaves so little detail that only every few
rows of its result are needed, the *kept rows*, and the last pass fills in those between. A narrow
Gaussian is applied whole in the first pass, and then the kept rows are the result's own.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime import native
from .._runtime.arrays import Array, aligned
from .._runtime.cache import remembered
from .._runtime.native import core
from .._runtime.threads import free_threads, parallel_for
from .bank import BORDERS

# A Gaussian is cut off at this many standard deviations, as in SciPy and OpenCV.
_DEVIATIONS = 4
# If the standard deviation is at least this many steps between kept rows, aliasing is below 3e-5.
_DEVIATIONS_PER_STEP = 1.5
# The least work that is worth a thread, in pixels.
_PART_PIXELS = 2**17


class Gaussian(NamedTuple):
    """The float32 taps of the three passes.

    A column pass makes two rows at a time, which share their reads, so it has two rows of taps.
    """

    #: (2, rows read), and where those rows lie, counted from the first of the two kept rows.
    down: Array
    offsets: Array
    across: Array
    #: The last pass, as (step, 2, kept rows read). The first index is how many pixels the first
    #: kept row lies past the start of that pass's reach.
    between: Array
    between_reach: int
    #: The pixels from one kept row to the next, and from one result to the next.
    step: int
    stride: int

    @property
    def reach(self) -> int:
        """How many pixels away a result's inputs lie."""
        return max(len(self.across) // 2, self.between_reach - int(self.offsets[0]))


def _taps(deviation: float) -> Array:
    reach = int(_DEVIATIONS * deviation + 0.5)
    taps = np.exp(-((np.arange(-reach, reach + 1) / deviation) ** 2) / 2)
    return (taps / taps.sum()).astype(np.float32)


def _paired(taps: Array, gap: int) -> Array:
    """The taps of two results that lie `gap` apart."""
    return np.stack([np.pad(taps, (0, gap)), np.pad(taps, (gap, 0))])


@remembered
def gaussian(deviation: float, stride: int) -> Gaussian:
    """The passes that smooth a map and take every `stride`-th row and column."""
    step = int(deviation / _DEVIATIONS_PER_STEP)
    across = _taps(deviation)
    if step > stride:
        first = _taps(deviation / math.sqrt(2))
        last = first
    else:
        first = across
        last = np.ones(1, np.float32)
        step = stride
    down = _paired(first, step)
    # With a long step, some rows between the two kept ones have no weight in either.
    read = np.flatnonzero(down.any(axis=0))
    # The last pass reads only kept rows. So it takes every step-th tap, from each possible start,
    # and those taps are made to sum to 1 again.
    between = np.pad(_paired(last, stride), [(0, 0), (0, -(len(last) + stride) % step)])
    between = between.reshape(2, -1, step).transpose(2, 0, 1)[: len(last)].copy()
    between /= between.sum(axis=2, keepdims=True)
    offsets = read - len(first) // 2
    return Gaussian(down[:, read].copy(), offsets, across, between, len(last) // 2, step, stride)


def new_maps(count: int) -> Array:
    """Space for `count` floats of maps. `smooth_maps` reads a little past their end."""
    return aligned((count + core.SMOOTHING_SPARE,), np.float32, np.empty)[:count]


def smooth_maps(
    maps: Array, passes: Gaussian, wraps: bool, out: Array, targets: Array, n_jobs: int | None
) -> None:
    """Smooth `maps` (n, m, H, W), which lie in `new_maps`, into `out[:, targets]`.

    Beyond its edge a map is mirrored, unless it `wraps`.
    """
    name = "wrap" if wraps else "symmetric"
    border = BORDERS.index(name)
    parts = max(1, min(free_threads(n_jobs), maps.size // _PART_PIXELS))

    def work(part: int) -> None:
        core.Smoother(native.variant, passes, border, maps, out, targets).write(part, parts)

    parallel_for(parts, work, n_jobs)
