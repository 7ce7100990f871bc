"""gabor_orientation: the strongest filter at each pixel, and how clearly it stands out."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._runtime import native
from .._runtime.arrays import Array, aligned
from .._runtime.checks import check_choice
from .._runtime.errors import InputError
from .._runtime.native import core
from .._runtime.threads import parallel_for
from .bank import GaborBank
from .engines.offers import Request
from .frontend import apply
from .maps import checked_request, write_in_batches, write_maps
from .operations import Operation
from .pools import Pool, angles_of
from .records import STRENGTHS

_STRONGEST = Pool("strongest")
# Small images are pooled in batches of this many pixels. Threads finish as many at a time.
_BATCH_PIXELS = 2**17


class Orientation(NamedTuple):
    """What `gabor_orientation` finds at each pixel. Every field has the shape (..., H, W).

    Attributes
    ----------
    index : int32 array
        The position in the bank of the filter with the highest value; the first, on a tie.
    angle : float32 array
        That filter's orientation in radians. It is the direction of the wave, from the x axis
        toward the y axis, which points down. Stripes and fibres lie at right angles to it.
    strength : float32 array
        That filter's value.
    coherence : float32 array
        abs(sum(v exp(2i angle))) / sum(v) over the filters' absolute values v. It is 1 if only
        one orientation responds, and 0 if all do equally, or none does.

    Examples
    --------
    >>> import numpy as np
    >>> import fastgabor as fg
    >>> index, angle, strength, coherence = fg.gabor_orientation(np.eye(9), fg.GaborBank(1, 4))
    >>> angle.shape
    (9, 9)
    """

    index: Array  # type: ignore[assignment]
    angle: Array
    strength: Array
    coherence: Array


def gabor_orientation(
    images: Any,
    bank: GaborBank,
    *,
    output: str = "magnitude",
    border: str | None = None,
    stride: int = 1,
    method: str = "auto",
    channel_axis: int | None = None,
    n_jobs: int | None = None,
) -> Orientation:
    """Find the filter that responds most at each pixel. No stack of responses is kept.

    Parameters
    ----------
    images : real array (H, W) or (..., H, W)
        A Zarr or Dask array is treated as by `gabor_filter`.
    bank : GaborBank
        Kernels that were given as arrays, without `orientations`, are taken to divide 0..pi evenly.
    output : "magnitude", "real", "imag" or "absolute"
        The value that is compared, as in `gabor_filter`.
    border, stride, method, channel_axis, n_jobs : optional
        As in `gabor_filter`.

    Returns
    -------
    Orientation
        The arrays `index`, `angle`, `strength` and `coherence`, each (..., H, W).

    See Also
    --------
    gabor_filter : With `pool="max"`, the strength alone.

    Examples
    --------
    >>> import numpy as np
    >>> import fastgabor as fg
    >>> level_stripes = np.tile([1, 0, -1, 0], (64, 16)).T
    >>> found = fg.gabor_orientation(level_stripes, fg.GaborBank(1, 36))
    >>> int(found.index[32, 32]), round(np.degrees(found.angle[32, 32]))
    (18, 90)
    """
    if not isinstance(bank, GaborBank):
        raise InputError(f"bank must be a GaborBank, not {type(bank).__name__}")
    form = STRENGTHS[check_choice("output", output, STRENGTHS)]
    request = checked_request(bank, method, form, stride, border)
    angles = angles_of(bank).astype(np.float32)
    operation = Operation(
        write=partial(_write, bank, request, angles, n_jobs),
        maps=(len(Orientation._fields),),
        dtype=np.dtype(np.float32),
        stride=request.stride,
        reach=bank.reach,
        wraps=request.border == "wrap",
        scratch=4 * core.STRONGEST_MAPS,
    )
    maps = apply(operation, images, channel_axis, None)
    index, *others = (maps[..., at, :, :] for at in range(len(Orientation._fields)))
    return Orientation(index.view(np.int32), *others)


def _write(
    bank: GaborBank, request: Request, angles: Array, n_jobs: int | None, images: Array, out: Array
) -> None:
    """Write (..., 4, h, w). The first map holds the bits of integers."""

    def write_batch(stack: Array, results: Array) -> None:
        shape = len(stack), core.STRONGEST_MAPS, *results.shape[2:]
        pooled = aligned(shape, np.float32, np.empty)
        write_maps(bank, request, _STRONGEST, n_jobs, stack, pooled)
        _finish(pooled, angles, results, n_jobs)

    write_in_batches(
        write_batch, images, out, _BATCH_PIXELS // math.prod(images.shape[-2:]), n_jobs
    )


def _finish(pooled: Array, angles: Array, out: Array, n_jobs: int | None) -> None:
    """Turn the pool's maps (n, 5, h, w) into those of an `Orientation`."""
    pooled = pooled.reshape(*pooled.shape[:2], -1)
    out = out.reshape(*out.shape[:2], -1)

    def work(part: int) -> None:
        first = part * _BATCH_PIXELS
        last = min(first + _BATCH_PIXELS, out.shape[2])
        core.finish_strongest(native.variant, pooled, angles, first, last, out)

    parallel_for(math.ceil(out.shape[2] / _BATCH_PIXELS), work, n_jobs)
