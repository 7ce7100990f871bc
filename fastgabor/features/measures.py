"""A kind of texture feature, and the rows that it gives for stacks, images and regions."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any, Protocol

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import ImageError
from ..images.batches import Place
from ..images.missing import has_nan
from ..images.rasters import Raster
from ..patterns.histograms import check_count
from .zones import Surroundings, Zoning


class Measure(Protocol):
    """One kind of texture feature, with its parameters checked."""

    @property
    def grid(self) -> tuple[int, int]: ...

    @property
    def names(self) -> list[str]:
        """The names of one cell's features in one band."""

    @property
    def width(self) -> int:
        """How many features one cell has in one band."""

    @property
    def surroundings(self) -> Surroundings: ...

    def of_stack(self, stack: Array, out: Array) -> None:
        """Write float32 (n, cells, features) for the whole images (n, H, W)."""

    def totals(self, zoning: Zoning) -> Array:
        """(bands, zones, totals). Those of several zones add up to those of their union."""

    def write_features(self, totals: Array, out: Array) -> None:
        """Turn (..., totals) into float32 (..., features). Both are C-contiguous."""

    def for_windows(self, whole: Zoning) -> Measure:
        """The measure whose totals are the same however the `whole` image is cut."""


def column_names(measures: Sequence[Measure], bands: int | None) -> list[str]:
    """The names of the columns where, within each of the `bands`, the measures follow in turn."""
    names: list[str] = []
    for measure in measures:
        cells = [f"cell{y}_{x}_" for y, x in np.ndindex(measure.grid)]
        if len(cells) == 1:
            cells = [""]
        names += map("".join, product(cells, measure.names))
    starts = [""] if bands is None else [f"band{band}_" for band in range(bands)]
    return [start + name for start in starts for name in names]


def describe_stack(
    measure: Measure, width: int, mask: Any, stack: Array, first: int, place: Place
) -> None:
    """Describe images (n, H, W) or (n, bands, H, W), in which NaN stands for missing pixels.

    `width` is the number of features in one band.
    """
    if stack.ndim == 3:
        out = place((width,), np.float32)
        planes = stack
    else:
        check_count(stack.shape[1] * width)
        out = place((stack.shape[1] * width,), np.float32)
        planes = stack.reshape(-1, *stack.shape[2:])
    if has_nan(stack):
        for at, image in enumerate(stack):
            raster = Raster(image.reshape(-1, *stack.shape[-2:]), 0, False, no_data=False)
            out[at] = describe_image(measure, raster, mask)
    elif mask is None:
        measure.of_stack(planes, out.reshape(len(planes), measure.grid[0] * measure.grid[1], -1))
    else:  # The images share their zones, so they are described as the bands of one image.
        row = describe_image(measure, Raster(planes, 0, False, no_data=False), mask)
        out[:] = row.reshape(out.shape)


def describe_image(measure: Measure, raster: Raster, mask: Any) -> Array:
    """The row of one image."""
    if mask is None and raster.is_plain:
        shape = raster.bands, measure.grid[0] * measure.grid[1], measure.width
        check_count(math.prod(shape))
        out = np.empty(shape, np.float32)
        measure.of_stack(raster.read(), out)
        return out.ravel()
    zoning = Zoning([raster], [mask], mask is not None, measure.grid, measure.surroundings)
    if next(iter(zoning), None) is None:
        cause = "no pixel holds data" if mask is None else "the mask selects no pixel"
        raise ImageError(cause)
    return describe_zones(measure, zoning)[0]


def describe_zones(measure: Measure, zoning: Zoning) -> Array:
    """A row for each region."""
    regions = len(zoning.ids)
    width = zoning.cells * measure.width
    check_count(regions * zoning.bands * width)
    by_band = np.empty((zoning.bands, regions, width), np.float32)
    measure.write_features(measure.totals(zoning), by_band)
    return by_band.swapaxes(0, 1).reshape(regions, zoning.bands * width)
