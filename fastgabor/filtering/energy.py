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
from .maps import checked_request, write_in_batches, write_maps
from .operations import Operation
from .pools import POOLS, Pool, filters_by_frequency
from .records import MAGNITUDE
from .smoothing import gaussian, new_maps, smooth_maps

MAX_SMOOTH = 10_000

# Small images are smoothed in batches of this many pixels, so that magnitudes stay in cache.
_BATCH_PIXELS = 2**17
# A volume's other slices are filtered in batches whose results have this many values.
_BATCH_VALUES = 2**23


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
    smooth = check_number("smooth", smooth, 0, MAX_SMOOTH)
    pool = check_choice("pool", pool, POOLS)
    if not isinstance(orthogonal, bool | np.bool_):
        raise InputError(f"orthogonal must be True or False, not {orthogonal!r}")
    if pool is None:
        energy = _Energy(bank, request, smooth, None, n_jobs)
        n_maps = len(bank)
    else:
        energy = _Energy(bank, request, smooth, Pool(pool, True), n_jobs)
        n_maps = len(filters_by_frequency(bank))
    if orthogonal:
        write = energy.write_volumes
        dimensions = 3
    else:
        write = energy.write
        dimensions = 2
    smoothing_reach = 0
    scratch = 0
    if smooth:
        smoothing_reach = gaussian(smooth, 1).reach
        scratch = 4 * energy.most_held
    operation = Operation(
        write=write,
        maps=(n_maps,),
        dtype=np.dtype(np.float32),
        stride=request.stride,
        reach=bank.reach + smoothing_reach,
        gap_reach=fill_reach(bank.reach) + smoothing_reach,
        wraps=request.border == "wrap",
        dimensions=dimensions,
        scratch=scratch,
    )
    return apply(operation, images, channel_axis, out)


class _Subbank(NamedTuple):
    """Filters that are computed together, and then smoothed."""

    #: Their positions in the whole bank.
    indices: Array
    bank: GaborBank


@remembered
def _subbanks(bank: GaborBank, is_pooled: bool) -> list[_Subbank]:
    """One for each frequency. Kernels without one share no work, so only a pool joins them."""
    together: list[Array] = []
    for indices in filters_by_frequency(bank):
        if is_pooled or not math.isnan(bank.frequencies[indices[0]]):
            together.append(indices)
        else:
            together += list(indices[:, None])
    return [_Subbank(indices, bank[indices]) for indices in together]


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
        if self.pool:
            return 1
        return max(len(one.indices) for one in _subbanks(self.bank, False))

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
            reach = self.bank.reach
            request = self.request
            whole = slice(0, image.shape[0]), slice(0, image.shape[1])
            dtype = np.float32 if image.itemsize <= 4 else np.float64
            floats = image.astype(dtype, copy=False)
            padded, _ = filled(floats[None], whole, reach, request.border or self.bank.border)
            with_margin = self._replace(request=request._replace(margin=reach))
            with_margin._write_known(padded[0], out, is_known)
        np.copyto(out, np.nan, where=~is_known[:: self.request.stride, :: self.request.stride])

    def _write_known(self, images: Array, out: Array, is_known: Array | None) -> None:
        """`write` for images without NaN. Only the magnitudes that are known are smoothed."""
        if self.smooth:
            longest = _BATCH_PIXELS // math.prod(images.shape[-2:])
            write = partial(self._write_smoothed, is_known)
            write_in_batches(write, images, out, longest, self.n_jobs)
        else:
            write_maps(self.bank, self.request, self.pool, self.n_jobs, images, out)

    def write_volumes(self, images: Array, out: Array) -> None:
        """The results (..., Z, maps, h, w) of volumes (..., Z, H, W)."""
        self.write(images, out)
        for at in np.ndindex(images.shape[:-3]):
            self._add_slices(images[at], -2, out[at])
            self._add_slices(images[at], -1, out[at])
        out /= 3

    def _add_slices(self, volume: Array, axis: int, out: Array) -> None:
        """Add the results of the volume's slices across one axis of its images."""
        # The stride does not apply along Z, so each slice is filtered whole and then thinned out.
        stride = self.request.stride
        unstrided = self._replace(request=self._unstrided)
        slices = np.moveaxis(volume, axis, 0)[::stride]
        sums = np.moveaxis(out, (axis, 1), (0, 1))
        shape = sums.shape[1], *slices.shape[1:]
        count = max(1, _BATCH_VALUES // math.prod(shape))
        for first in range(0, len(slices), count):
            batch = np.ascontiguousarray(slices[first : first + count])
            results = np.empty((len(batch), *shape), np.float32)
            unstrided.write(batch, results)
            sums[first : first + count] += results[..., ::stride]

    @property
    def _unstrided(self) -> Request:
        return self.request._replace(stride=1)

    def _write_smoothed(self, is_known: Array | None, stack: Array, out: Array) -> None:
        shape = stack.shape[1:] if is_known is None else is_known.shape
        # Any stride as long as the image leaves one result, so a longer one is cut down to that.
        passes = gaussian(self.smooth, min(self.request.stride, max(shape)))
        pixels = len(stack) * math.prod(shape)
        wraps = self.request.border == "wrap"
        space = new_maps(self.most_held * pixels)
        for number, (indices, bank) in enumerate(_subbanks(self.bank, bool(self.pool))):
            targets = np.array([number]) if self.pool else indices  # The maps of `out` to write.
            maps = space[: len(targets) * pixels].reshape(len(stack), -1, *shape)
            write_maps(bank, self._unstrided, self.pool, self.n_jobs, stack, maps)
            if is_known is not None:
                maps *= is_known
            smooth_maps(maps, passes, wraps, out, targets, self.n_jobs)
        if is_known is not None:  # Divide by the share of the Gaussian that lies on known pixels.
            maps = space[:pixels].reshape(1, 1, *shape)
            maps[...] = is_known
            shares = np.empty((1, 1, *out.shape[2:]), np.float32)
            smooth_maps(maps, passes, wraps, shares, np.array([0]), self.n_jobs)
            np.divide(out, shares, out=out, where=shares > 0)
