"""What the two texture extractors share: masks, regions, bands and images larger than memory."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any, Protocol

import numpy as np

from .._runtime.arrays import Array
from .._runtime.checks import check_choice
from .._runtime.errors import ImageError, InputError
from .._runtime.threads import for_each_image
from ..images.collection import (
    USUAL_SIZE,
    Images,
    Item,
    as_items,
    blaming,
    check_collection,
    load_bands,
    load_gray,
    load_labels,
    load_mask,
)
from ..images.large import Part, is_lazy
from ..images.mapping import Place, map_items, map_lazily
from ..images.pixels import as_numbers, check_size
from ..images.reading import is_source
from ..patterns.histograms import check_count
from .base import Extractor
from .zones import Zoning

# Images are quick to describe here, so a thread takes more of them between returns to Python.
_LONGER = 4


class Measure(Protocol):
    """One kind of texture feature, with its parameters checked."""

    @property
    def grid(self) -> tuple[int, int]: ...

    @property
    def names(self) -> list[str]:
        """Those of the features of one cell in one band."""

    @property
    def reach(self) -> int:
        """How many pixels away a pixel's features look."""

    @property
    def wraps(self) -> bool:
        """Whether they look round the border to the other side."""

    def of_stack(self, stack: Array, out: Array) -> None:
        """Write float32 (n, cells, features) for the whole images (n, H, W)."""

    def of_zones(self, zoning: Zoning) -> Array:
        """float32 (bands, zones, features)."""


class TextureExtractor(Extractor):
    """Its `checked` gives a `Measure`."""

    channel_axis: int | None = None
    n_jobs: int | None

    def transform(self, images: Images, mask: Any = None) -> Array:
        """Describe each image.

        Parameters
        ----------
        images : array (n, H, W), or a sequence of images
            With `channel_axis`, each has an axis of bands. A Zarr image is read piece by piece.
            A masked array's masked pixels are treated as those outside `mask` are.
        mask : image (H, W), or one for each image
            Only its non-zero pixels count, and the others have no effect: they are replaced by
            their mirror images in the mask's edge. A cell without any such pixel gives zeros.

        Returns
        -------
        float32 array (n, features), which reshapes to (n, bands, rows, cols, features of a cell)
        """
        measure, each = self.checked(), _is_one_for_each(mask)
        masks = as_items(mask) if each and not hasattr(mask, "shape") else mask
        if mask is not None and not each:
            masks = load_mask(mask)
        if hasattr(images, "__dask_graph__") and not each:
            self._items(images)
            return map_lazily(partial(self.transform, mask=masks), images)
        items, axis = self._items(images)
        if each and len(masks) != len(items):
            raise InputError(f"there are {len(items)} images but {len(masks)} masks")
        width = measure.grid[0] * measure.grid[1] * len(measure.names)
        if mask is None and axis is None and not _need_zones(items):
            describe = partial(_describe_stack, measure, width)
            return map_items(describe, items, self.n_jobs, USUAL_SIZE, _LONGER)

        rows: list[Any] = [None] * len(items)
        lengths: set[int] = set()

        def work(at: int) -> None:
            with blaming(items[at], at):
                chosen = load_mask(masks[at]) if each else masks
                rows[at] = _describe(measure, items[at], axis, chosen, True)[1][0]
                lengths.add(len(rows[at]))
                if len(lengths) > 1:
                    raise ImageError("the images differ in their number of bands")

        for_each_image(len(items), work, self.n_jobs)
        bands = 1 if axis is None or not hasattr(images, "shape") else images.shape[axis + 1]
        return np.array(rows, np.float32) if rows else np.empty((0, bands * width), np.float32)

    def fit_transform(self, images: Images, y: Any = None, mask: Any = None) -> Array:
        """The same as `transform`."""
        return self.transform(images, mask)

    def regions(self, image: Item, labels: Item) -> tuple[Array, Array]:
        """Describe every region of one image, in one pass.

        Parameters
        ----------
        image : one image
            A region's features see the pixels around it, unless those hold no data: they are
            masked, or are unlabelled and NaN, infinite or one value far from all others, such as
            -9999. Such pixels are replaced by their mirror images in the edge of the data.
        labels : integer image (H, W)
            Each value other than 0 is a region.

        Returns
        -------
        ids : array (regions,), in rising order
        features : float32 array (regions, features), with the columns of `transform`
        """
        return _describe(self.checked(), image, self._band_axis(False), load_labels(labels), False)

    def feature_names(self, bands: int | None = None) -> list[str]:
        """The name of each column, for images with so many `bands` or with none."""
        measure = self.checked()
        cells = [f"cell{y}_{x}_" for y, x in np.ndindex(measure.grid)]
        starts = [""] if bands is None else [f"band{band}_" for band in range(bands)]
        return list(map("".join, product(starts, cells if cells[1:] else [""], measure.names)))

    def _band_axis(self, stacked: bool) -> int | None:
        """0 or 2, in one image. For one array of all the images, 1 and 3 mean those."""
        axes = {None: None, 0: 0, -3: 0, -1: 2, 2: 2} | ({1: 0, 3: 2} if stacked else {})
        return axes[check_choice("channel_axis", self.channel_axis, axes)]

    def _items(self, images: Images) -> tuple[Sequence[Item], int | None]:
        shape = tuple(getattr(images, "shape", ()))
        axis = self._band_axis(len(shape) == 4)
        if axis is not None and len(shape) not in (0, 1, 4):
            raise InputError(
                f"with channel_axis, an array of images has four axes, not shape {shape}:"
                " pass [image]"
            )
        if not is_lazy(images):
            return as_items(images), axis
        check_collection(shape)
        return [Part(images, 0, at) for at in range(shape[0])], axis


def _is_one_for_each(mask: Any) -> bool:
    """Whether `mask` is a collection of masks."""
    if mask is None or is_source(mask):
        return False
    if hasattr(mask, "shape"):
        return len(mask.shape) > 2 or mask.dtype == object
    return not isinstance(mask, Sequence) or (
        len(mask) > 0 and (is_source(mask[0]) or mask[0] is None or np.ndim(mask[0]) > 1)
    )


def _need_zones(items: Sequence[Item]) -> bool:
    if isinstance(items, np.ndarray):
        return bool(np.ma.is_masked(items))
    return any(is_lazy(item) or np.ma.is_masked(item) for item in items)


def _describe_stack(measure: Measure, width: int, stack: Array, first: int, place: Place) -> None:
    out = place((width,), np.float32)
    measure.of_stack(stack, out.reshape(len(stack), measure.grid[0] * measure.grid[1], -1))


def _load(item: Item, axis: int | None) -> tuple[Any, int | None]:
    """An image that may be lazy or masked, and its axis of bands."""
    if axis is not None and not hasattr(item, "shape"):
        return load_bands(item, axis), 0
    if axis is not None or is_lazy(item):
        if len(item.shape) != 2 and (axis is None or len(item.shape) != 3):
            raise ImageError(f"shape {item.shape} is not (H, W), or bands with a channel_axis")
        return item, axis if len(item.shape) == 3 else None
    if not np.ma.is_masked(item):
        return load_gray(item), None
    masked = np.ma.getmaskarray(item).reshape(*item.shape[:2], -1).any(axis=2)
    return np.ma.array(load_gray(item.filled(0)), mask=masked), None


def _describe(
    measure: Measure, item: Item, axis: int | None, labels: Any, is_mask: bool
) -> tuple[Array, Array]:
    """The ids of one image's regions, and their rows."""
    image, axis = _load(item, axis)
    check_size(*(side for at, side in enumerate(image.shape) if at != axis))
    zoning = Zoning(image, axis, labels, is_mask, measure.grid, measure.reach, measure.wraps)
    width = zoning.bands * zoning.cells * len(measure.names)
    check_count(len(zoning.ids) * width)
    if labels is None and not _need_zones([image]):
        stack = image[None] if axis is None else np.moveaxis(image, axis, 0)
        out = np.empty((len(stack), zoning.cells, len(measure.names)), np.float32)
        measure.of_stack(as_numbers(stack, "an image", error=ImageError), out)
        return zoning.ids, out.reshape(1, width)
    if is_mask and next(iter(zoning), None) is None:
        raise ImageError("the mask selects no pixel")
    features = measure.of_zones(zoning)
    by_region = features.reshape(zoning.bands, len(zoning.ids), width // zoning.bands)
    return zoning.ids, by_region.swapaxes(0, 1).reshape(len(zoning.ids), width)
