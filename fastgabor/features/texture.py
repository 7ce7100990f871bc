"""GaborTexture: the mean and deviation of each filter's magnitude."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Array, address_of
from .._runtime.checks import check_choice, check_integer, check_pair
from .._runtime.errors import ImageError, InputError
from ..filtering.bank import DEFAULT_BANK, GaborBank, check_bank
from ..filtering.engine import METHODS, Request
from ..filtering.scanning import scan
from ..images.collection import USUAL_SIZE, Images, as_items
from ..images.mapping import Place, map_images
from ..images.pixels import as_numbers
from ..patterns.histograms import block_histograms, cell_areas, check_count
from .base import Extractor
from .pooling import SUMS, add_moments, cell_weights
from .strides import conclude, envelopes, first_strides, survey

_NO_MASK = 0, 0, 0, 0
# A run of images takes a scan for each stride, each with its own Python, so runs are longer.
_LONGER = 4


class _Settings(NamedTuple):
    bank: GaborBank
    grid: tuple[int, int]
    #: For rotation invariance, the filters as (scales, rising orientations).
    rings: Array | None
    #: None for "auto".
    stride: int | None
    method: str
    n_jobs: int | None


class GaborTexture(Extractor):
    """The mean and standard deviation of each filter's magnitude. No response is kept.

    Parameters
    ----------
    bank : GaborBank, default GaborBank()
    grid : (rows, cols)
        The cells that are described apart. Images may differ in size.
    rotation_invariant : bool
        Turn each cell's orientations so that the one with the most energy comes first. Every
        frequency of the bank must have the same, evenly spaced orientations.
    stride : "auto" or int
        Compute the magnitudes only at every so many pixels, and interpolate. "auto" suits that
        to each filter and to the cells' size, and refines it until its estimate of the error is
        well within 0.5% of the filter's mean. 1 is exact, and so is any call with a mask.
    method : "auto", "fft", "separable" or "direct"
    n_jobs : int, optional
        Threads; by default every usable core.
    """

    # For pickles that were made without this parameter, and so with exact features.
    stride: int | str = 1

    def __init__(
        self,
        bank: GaborBank | None = None,
        *,
        grid: tuple[int, int] = (1, 1),
        rotation_invariant: bool = False,
        stride: int | str = "auto",
        method: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.bank = bank
        self.grid = grid
        self.rotation_invariant = rotation_invariant
        self.stride = stride
        self.method = method
        self.n_jobs = n_jobs

    def checked(self) -> _Settings:
        bank, grid = check_bank(self.bank, DEFAULT_BANK), check_pair("grid", self.grid)
        check_count(grid[0] * grid[1] * len(bank) * 2)
        rings = _rings(bank) if self.rotation_invariant else None
        automatic = isinstance(self.stride, str) and check_choice("stride", self.stride, ["auto"])
        stride = None if automatic else check_integer("stride", self.stride)
        method = check_choice("method", self.method, METHODS)
        return _Settings(bank, grid, rings, stride, method, self.n_jobs)

    def transform(self, images: Images, mask: Any = None) -> Array:
        """The features, as float32 (n, features), which reshape to (n, rows, cols, filters, 2).

        The last axis is the mean, then the deviation. `mask` is one (H, W) array for all the
        images, or a sequence of one for each. Only its non-zero pixels count, though filters
        see the whole image. A cell without such pixels gives zeros.
        """
        settings = self.checked()
        if mask is None or not len(mask) or np.ndim(mask[0]) < 2:
            describe = partial(_describe, settings, mask, False)
            return map_images(describe, images, self.n_jobs, np.shape(mask) or USUAL_SIZE, _LONGER)
        items = as_items(images)
        if len(mask) != len(items):
            raise InputError(f"there are {len(items)} images but {len(mask)} masks")
        return map_images(partial(_describe, settings, mask, True), items, self.n_jobs)

    def fit_transform(self, images: Images, y: Any = None, mask: Any = None) -> Array:
        """The same as `transform`."""
        return self.transform(images, mask)


def _rings(bank: GaborBank) -> Array:
    angles = np.round(bank.orientations / np.pi, 9) % 1
    count = len(np.unique(angles))
    if len(bank) % count == 0:
        rings = np.lexsort((angles, -bank.frequencies)).reshape(-1, count)
        even = np.allclose(angles[rings], angles.min() + np.arange(count) / count, atol=1e-6)
        if even and np.all(bank.frequencies[rings] == bank.frequencies[rings[:, :1]]):
            return rings
    raise InputError(
        "rotation_invariant needs a bank with the same orientations at every frequency,"
        " evenly spaced over half a turn"
    )


def _describe(
    settings: _Settings, masks: Any, each: bool, stack: Array, first: int, place: Place
) -> None:
    """The `Describer`. `masks` is one for `each` image of the collection, one for all, or None."""
    bank, grid, rings = settings[:3]
    out = place((grid[0] * grid[1] * len(bank) * 2,), np.float32)
    cells = out.reshape(len(stack), -1, len(bank), 2)
    if masks is None:
        _pool(settings, stack, None, cells)
    elif not each:
        _pool(settings, stack, masks, cells)
    else:
        for at in range(len(stack)):
            _pool(settings, stack[at, None], masks[first + at], cells[at, None])
    if rings is not None:
        _turn(out.reshape(-1, len(bank), 2), rings)


def _turn(cells: Array, rings: Array) -> None:
    """Bring each cell's strongest orientation first."""
    strongest = cells[:, rings, 0].sum(axis=1).argmax(axis=1)
    turn = (strongest[:, None] + np.arange(rings.shape[1])) % rings.shape[1]
    cells[:, rings] = cells[np.arange(len(cells))[:, None, None], rings[:, turn].swapaxes(0, 1)]


def _sum(
    settings: _Settings,
    stack: Array,
    stride: int,
    filters: tuple[int, ...],
    out: Array,
    mask: Array | None,
) -> None:
    """Add some filters' moments to `out`."""
    sides = zip(stack.shape[1:], settings.grid, strict=True)
    down, across = (cell_weights(length, cells, stride) for length, cells in sides)
    request = Request(settings.method, stride=stride, overhang=True, filters=filters)
    chosen = _NO_MASK if mask is None else (address_of(mask), *mask.strides)

    def add(at: int, out: Array) -> None:
        add_moments(at, down, across, chosen, out)

    scan(stack, settings.bank, request, add, out, settings.n_jobs, accumulates=True)


def _pool(settings: _Settings, stack: Array, mask: Any, out: Array) -> None:
    """Write the features (images, cells, filters, 2)."""
    bank, grid, shape, stride = settings.bank, settings.grid, stack.shape[1:], settings.stride
    areas = cell_areas(shape, grid)
    if mask is not None:
        mask, stride = as_numbers(mask, "mask").astype(bool, copy=False), 1
        if mask.shape != shape:
            raise ImageError(f"the mask's shape {mask.shape} is not the image's {shape}")
        areas = block_histograms(mask, grid, 2, n_jobs=settings.n_jobs)[..., 1].astype(areas.dtype)
        if not areas.any():
            raise ImageError("the mask selects no pixel")
        mask = np.broadcast_to(mask, stack.shape)

    sums = np.full((len(stack), *grid, len(bank), SUMS, 2), 0.0)
    sets = first_strides(bank, shape, grid, stride)
    roughness = np.zeros(len(stack)) if stride else survey(stack)
    strides = np.where(np.isinf(roughness)[:, None], 1, sets.strides)
    known = sums.reshape(*out.shape[:3], SUMS, 2), areas.ravel(), roughness, envelopes(bank)
    wanted, fresh = strides, True
    while True:
        for filters, some in zip(sets.filters, wanted.T.tolist(), strict=True):
            _sum_set(settings, stack, some, filters, sums, mask, fresh)
        wanted, fresh = conclude(*known, sets.owners, strides, out), False
        if stride or not wanted.any():  # A stride that the user set is not refined.
            return
        np.copyto(strides, wanted, where=wanted > 0)


def _sum_set(
    settings: _Settings,
    stack: Array,
    strides: list[int],
    filters: tuple[int, ...],
    sums: Array,
    mask: Array | None,
    fresh: bool,
) -> None:
    """Set some filters' sums for each image whose stride is not 0. `fresh` sums are still zero."""
    for stride in set(strides) - {0}:
        whole = strides.count(stride) == len(strides)
        images = slice(None) if whole else np.flatnonzero(np.array(strides) == stride)
        some = sums[images]
        if not fresh:
            some[:, :, :, filters] = 0
        _sum(settings, stack[images], stride, filters, some, mask)
        if not whole:
            sums[images] = some
