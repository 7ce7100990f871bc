"""gabor_energy: magnitudes that are pooled over orientations and smoothed."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .._runtime.checks import check_choice, check_number
from .._runtime.errors import InputError
from .._runtime.threads import for_each_image
from ..images.missing import has_nan
from .bank import DEFAULT_BANK, GaborBank, check_bank
from .engines.offers import Request
from .frontend import apply
from .gaps import fill_reach, filled
from .maps import checked_request, write_in_runs, write_maps
from .operations import Operation
from .pools import POOLS, Pool, frequency_groups
from .records import MAGNITUDE
from .smoothing import gaussian, new_maps, smooth_maps

MAX_SMOOTH = 10_000

# Small images are smoothed in runs of this many pixels, so that their magnitudes stay in cache.
_RUN_PIXELS = 2**17
# The results of a volume's other planes are added in slabs of this many values.
_SLAB_VALUES = 2**23


def gabor_energy(
    images: Any,
    bank: GaborBank | None = None,
    *,
    smooth: float = 0.0,
    pool: str | None = None,
    orthogonal: bool = False,
    stride: int = 1,
    border: str | None = None,
    method: str = "auto",
    channel_axis: int | None = None,
    out: Any = None,
    n_jobs: int | None = None,
) -> Array:
    """Texture features for each pixel: the magnitudes of a bank's responses, pooled and smoothed.

    Besides the result, it holds no more than the magnitudes of one frequency.

    Parameters
    ----------
    images : real array (H, W) or (..., H, W)
        A Zarr or Dask array is treated as by `gabor_filter`. Pixels that are NaN or masked hold
        no data: they have no effect on the others, and their own results are NaN.
    bank : GaborBank, default GaborBank()
    smooth : float
        The standard deviation, in pixels, of a Gaussian that smooths each map after any pooling.
        Beyond its edge a map is mirrored, or wraps round if the border is "wrap".
    pool : None, "max", "min", "sum" or "mean"
        Combine the filters of each frequency into one map, in the order of `bank.frequencies`.
        Kernels that were given as arrays have no frequency, and all share one map.
    orthogonal : bool
        Take the last three axes as a volume (Z, H, W), and give the mean of the results in its
        three families of planes: (H, W), (Z, W) and (Z, H).
    stride : int
        Give ``result[..., ::stride, ::stride]``.
    border, method, channel_axis, out, n_jobs : optional
        As in `gabor_filter`.

    Returns
    -------
    float32 array (..., maps, H, W), with a map for each filter or, if pooled, each frequency
        H and W are those of the images over the stride, rounded up. A volume gives
        (Z, maps, H, W), and any bands come before those axes.

    References
    ----------
    .. [1] A. Depeursinge et al., "Standardised convolutional filtering for radiomics",
       arXiv:2006.05470.

    Examples
    --------
    >>> import numpy as np
    >>> import fastgabor as fg
    >>> stripes = np.tile(np.sin(2 * np.pi * 0.1 * np.arange(100)), (80, 1))
    >>> bank = fg.GaborBank.for_textures()
    >>> energy = fg.gabor_energy(stripes, bank, pool="max", smooth=3, stride=2)
    >>> energy.shape, float(bank.frequencies[::6][energy[:, 20, 25].argmax()])
    ((5, 40, 50), 0.1)
    """
    bank = check_bank(bank, DEFAULT_BANK)
    request = checked_request(bank, method, MAGNITUDE, stride, border)
    smooth, pool = check_number("smooth", smooth, 0, MAX_SMOOTH), check_choice("pool", pool, POOLS)
    if not isinstance(orthogonal, bool | np.bool_):
        raise InputError(f"orthogonal must be True or False, not {orthogonal!r}")
    energy = _Energy(bank, request, smooth, Pool(pool, True) if pool else None, n_jobs)
    smoothing_reach = gaussian(smooth, 1).reach if smooth else 0
    operation = Operation(
        write=energy.write_volumes if orthogonal else energy.write,
        maps=(len(frequency_groups(bank)) if pool else len(bank),),
        dtype=np.dtype(np.float32),
        stride=request.stride,
        reach=bank.reach + smoothing_reach,
        gap_reach=fill_reach(bank.reach) + smoothing_reach,
        wraps=request.border == "wrap",
        dimensions=3 if orthogonal else 2,
        scratch=4 * energy.most_held if smooth else 0,
    )
    return apply(operation, images, channel_axis, out)


class _Batch(NamedTuple):
    """Filters that are computed together, and then smoothed: their positions, and their bank."""

    places: Array
    bank: GaborBank


@remembered
def _batches(bank: GaborBank, is_pooled: bool) -> list[_Batch]:
    """One for each frequency. Kernels without one share no work, so only a pool joins them."""
    batches: list[Array] = []
    for places in frequency_groups(bank):
        if is_pooled or not math.isnan(bank.frequencies[places[0]]):
            batches.append(places)
        else:
            batches += list(places[:, None])
    return [_Batch(places, bank[places]) for places in batches]


class _Energy(NamedTuple):
    """The checked parameters of one call."""

    bank: GaborBank
    request: Request
    smooth: float
    pool: Pool | None
    n_jobs: int | None

    @property
    def most_held(self) -> int:
        """The most maps that are held at once, waiting to be smoothed."""
        return 1 if self.pool else max(len(one.places) for one in _batches(self.bank, False))

    def write(self, images: Array, out: Array) -> None:
        """The results (..., maps, h, w) of images (..., H, W)."""
        if not has_nan(images):
            self._write_known(images, out, None)
        elif images.ndim == 2:
            self._write_with_gaps(images, out)
        else:
            for_each_image(len(images), lambda at: self.write(images[at], out[at]), self.n_jobs)

    def _write_with_gaps(self, image: Array, out: Array) -> None:
        is_known = ~np.isnan(image)
        if is_known.any():
            reach, request = self.bank.reach, self.request
            whole = slice(0, image.shape[0]), slice(0, image.shape[1])
            floats = image.astype(np.float32 if image.itemsize <= 4 else np.float64, copy=False)
            padded, _ = filled(floats[None], whole, reach, request.border or self.bank.border)
            within = self._replace(request=request._replace(margin=reach))
            within._write_known(padded[0], out, is_known)
        np.copyto(out, np.nan, where=~is_known[:: self.request.stride, :: self.request.stride])

    def _write_known(self, images: Array, out: Array, is_known: Array | None) -> None:
        """`write` for images without NaN. Only the magnitudes that are known are smoothed."""
        if self.smooth:
            longest = _RUN_PIXELS // math.prod(images.shape[-2:])
            write = partial(self._write_smoothed, is_known)
            write_in_runs(write, images, out, longest, self.n_jobs)
        else:
            write_maps(self.bank, self.request, self.pool, self.n_jobs, images, out)

    def write_volumes(self, volumes: Array, out: Array) -> None:
        """The results (..., Z, maps, h, w) of volumes (..., Z, H, W)."""
        self.write(volumes, out)
        stride, unstrided = self.request.stride, self._replace(request=self._unstrided)
        for at in np.ndindex(volumes.shape[:-3]):
            for axis in -2, -1:
                planes = np.moveaxis(volumes[at], axis, 0)[::stride]
                sums = np.moveaxis(out[at], (axis, 1), (0, 1))
                shape = sums.shape[1], *planes.shape[1:]
                count = max(1, _SLAB_VALUES // math.prod(shape))
                for first in range(0, len(planes), count):
                    slab = np.ascontiguousarray(planes[first : first + count])
                    results = np.empty((len(slab), *shape), np.float32)
                    unstrided.write(slab, results)
                    sums[first : first + count] += results[..., ::stride]
        out /= 3

    @property
    def _unstrided(self) -> Request:
        return self.request._replace(stride=1)

    def _write_smoothed(self, is_known: Array | None, stack: Array, out: Array) -> None:
        shape = stack.shape[1:] if is_known is None else is_known.shape
        # Any stride as long as the image leaves one result, so a longer one is cut down to that.
        passes = gaussian(self.smooth, min(self.request.stride, max(shape)))
        pixels, wraps = len(stack) * math.prod(shape), self.request.border == "wrap"
        space = new_maps(self.most_held * pixels)
        for number, (places, bank) in enumerate(_batches(self.bank, bool(self.pool))):
            places = np.array([number]) if self.pool else places
            maps = space[: len(places) * pixels].reshape(len(stack), -1, *shape)
            write_maps(bank, self._unstrided, self.pool, self.n_jobs, stack, maps)
            if is_known is not None:
                maps *= is_known
            smooth_maps(maps, passes, wraps, out, places, self.n_jobs)
        if is_known is not None:  # Divide by the share of the Gaussian that lies on known pixels.
            maps = space[:pixels].reshape(1, 1, *shape)
            maps[...] = is_known
            shares = np.empty((1, 1, *out.shape[2:]), np.float32)
            smooth_maps(maps, passes, wraps, shares, np.array([0]), self.n_jobs)
            np.divide(out, shares, out=out, where=shares > 0)
