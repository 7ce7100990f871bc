"""GaborTexture: the mean and deviation of each filter's magnitude."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array, round_up
from .._runtime.checks import check_choice, check_pair
from .._runtime.errors import ImageError, InputError
from .._runtime.jit import kernel
from .._runtime.simd import LANES
from ..filtering.bank import DEFAULT_BANK, GaborBank, check_bank
from ..filtering.polar import load_parts, magnitude
from ..filtering.responses import Feed, Responses, fetch
from ..filtering.scanning import METHODS, scan
from ..images.collection import USUAL_SIZE, Images, Item, as_items, load_gray, map_images
from ..images.pixels import as_numbers
from ..patterns.histograms import block_histograms, cell_areas, cell_edges, check_count
from .base import Extractor


class _Settings(NamedTuple):
    bank: GaborBank
    grid: tuple[int, int]
    #: For rotation invariance, the filters as (scales, rising orientations).
    rings: Array | None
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
    method : "auto", "fft" or "separable"
    n_jobs : int, optional
        Threads; by default every usable core.
    """

    def __init__(
        self,
        bank: GaborBank | None = None,
        *,
        grid: tuple[int, int] = (1, 1),
        rotation_invariant: bool = False,
        method: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.bank = bank
        self.grid = grid
        self.rotation_invariant = rotation_invariant
        self.method = method
        self.n_jobs = n_jobs

    def checked(self) -> _Settings:
        bank, grid = check_bank(self.bank, DEFAULT_BANK), check_pair("grid", self.grid)
        check_count(grid[0] * grid[1] * len(bank) * 2)
        rings = _rings(bank) if self.rotation_invariant else None
        return _Settings(
            bank, grid, rings, check_choice("method", self.method, METHODS), self.n_jobs
        )

    def transform(self, images: Images, mask: Any = None) -> Array:
        """The features, as float32 (n, features), which reshape to (n, rows, cols, filters, 2).

        The last axis is the mean, then the deviation. `mask` is one (H, W) array for all the
        images, or a sequence of one for each. Only its non-zero pixels count, though filters
        see the whole image. A cell without such pixels gives zeros.
        """
        describe = partial(_describe, self.checked())
        if mask is None or not len(mask) or np.ndim(mask[0]) < 2:
            return map_images(
                partial(describe, mask=mask), images, self.n_jobs, np.shape(mask) or USUAL_SIZE
            )
        items = as_items(images)
        if len(mask) != len(items):
            raise InputError(f"there are {len(items)} images but {len(mask)} masks")
        return map_images(lambda i: describe(items[i], mask[i]), range(len(items)), self.n_jobs)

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


def _describe(settings: _Settings, item: Item, mask: Any) -> Array:
    bank, grid, rings, method, n_jobs = settings
    image = load_gray(item)
    edges = cell_edges(image.shape[0], grid[0]), cell_edges(image.shape[1], grid[1])
    areas = cell_areas(image.shape, grid)
    if mask is not None:
        mask = as_numbers(mask, "mask").astype(bool, copy=False)
        if mask.shape != image.shape:
            raise ImageError(f"the mask's shape {mask.shape} is not the image's {image.shape}")
        areas = block_histograms(mask, grid, 2, n_jobs=n_jobs)[..., 1]
        if not areas.any():
            raise ImageError("the mask selects no pixel")

    def add(tile: Responses, out: Array) -> None:
        rows, columns = tile.rows, tile.columns
        height, width = rows.length, columns.length
        chosen = np.zeros((0 if mask is None else height, round_up(width, LANES)), np.uint8)
        if mask is not None:
            chosen[:, :width] = mask[rows.start : rows.stop, columns.start : columns.stop]
        box = rows.start, rows.stop, columns.start, columns.stop
        _add_moments(tile.values, tile.feed, tile.filters, tile.units, chosen, *edges, box, out)

    moments = np.zeros((*grid, len(bank), 2))
    scan(image, bank, add, moments, accumulates=True, method=method, n_jobs=n_jobs)
    moments /= np.maximum(areas, 1)[..., None, None]
    moments[..., 1] = np.sqrt(np.maximum(moments[..., 1] - moments[..., 0] ** 2, 0))
    if rings is not None:
        cells = moments.reshape(-1, len(bank), 2)
        strongest = cells[:, rings, 0].sum(axis=1).argmax(axis=1)
        turn = (strongest[:, None] + np.arange(rings.shape[1])) % rings.shape[1]
        cells[:, rings] = cells[np.arange(len(cells))[:, None, None], rings[:, turn].swapaxes(0, 1)]
    return moments.astype(np.float32).ravel()


@kernel
def _add_moments(
    values: Array,
    feed: Feed,
    filters: Array,
    units: Array,
    mask: Array,
    row_edges: Array,
    column_edges: Array,
    box: tuple[int, int, int, int],
    out: Array,
) -> None:
    """Add each cell's sum of magnitudes and of their squares, in float64 since they will cancel."""
    top, bottom, left, right = box
    sums = np.empty((2, right - left + LANES))
    first_row = np.searchsorted(row_edges, top, "right") - 1
    first_column = np.searchsorted(column_edges, left, "right") - 1
    for slot in range(len(filters)):
        start = fetch(values, feed, slot)
        index, unit = filters[slot], units[filters[slot]]
        for row in range(first_row, len(row_edges) - 1):
            if row_edges[row] >= bottom:
                break
            for x in range(0, right - left, LANES):
                plain = squares = simd.convert(0, np.float64)
                for y in range(
                    max(row_edges[row], top) - top, min(row_edges[row + 1], bottom) - top
                ):
                    real, imag = load_parts(values, start + y * values.shape[2] + 2 * x)
                    size = magnitude(real, imag)
                    if len(mask):
                        size = simd.where(simd.load(mask, y * mask.shape[1] + x) != 0, size, 0)
                    wide = simd.convert(size, np.float64)
                    plain, squares = plain + wide, simd.multiply_add(wide, wide, squares)
                simd.store(sums, x, plain * unit)
                simd.store(sums, sums.shape[1] + x, squares * unit**2)
            for column in range(first_column, len(column_edges) - 1):
                if column_edges[column] >= right:
                    break
                total = total_squares = 0.0
                for x in range(
                    max(column_edges[column], left), min(column_edges[column + 1], right)
                ):
                    total += sums[0, np.uint64(x - left)]
                    total_squares += sums[1, np.uint64(x - left)]
                out[row, column, index, 0] += total
                out[row, column, index, 1] += total_squares
