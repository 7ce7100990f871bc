"""What the two texture extractors share: masks, regions, bands and images larger than memory."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from sklearn.utils.metadata_routing import UNUSED

from .._runtime.arrays import Array
from .._runtime.checks import check_choice
from .._runtime.errors import ImageError, InputError
from .._runtime.keywords import images_and_labels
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
# The axis of bands within one image, for each `channel_axis`: in a list, and in one array.
_BAND_AXES = {None: None, 0: 0, -3: 0, -1: 2, 2: 2}
_STACKED_BAND_AXES = _BAND_AXES | {1: 0, 3: 2}


class Measure(Protocol):
    """One kind of texture feature, with its parameters checked."""

    @property
    def grid(self) -> tuple[int, int]: ...

    @property
    def names(self) -> list[str]:
        """Those of the features of one cell in one band."""

    @property
    def width(self) -> int:
        """How many features one cell has in one band."""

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
    """An extractor whose `checked` gives a `Measure`."""

    channel_axis: int | None = None
    n_jobs: int | None

    # Asking for the mask in `transform` is then enough for `fit_transform` too.
    __metadata_request__fit: ClassVar = {"mask": UNUSED}

    @images_and_labels
    def fit(self, X: Images = None, y: Any = None, mask: Any = None) -> Self:
        """Check the parameters. `transform` works without this.

        With `channel_axis`, the number of bands is learnt from the first image, for
        `get_feature_names_out`.

        Parameters
        ----------
        X : array (n, H, W), or a sequence of images, optional
            It may also be called `images`. An iterator, or a stream that cannot seek, is not read.
        y, mask : ignored

        Returns
        -------
        self

        Examples
        --------
        >>> import numpy as np
        >>> import fastgabor as fg
        >>> fg.GaborTexture(channel_axis=-1).fit([np.zeros((24, 20, 5))]).n_bands_
        5
        """
        return super().fit(X)

    def _learn_shape(self, images: Images) -> None:
        if self.channel_axis is None:
            return
        items, axis = self._items(images)
        if len(items):
            with blaming(items[0], 0):
                image, axis = _load(items[0], axis)
            self.n_bands_ = 1 if axis is None else image.shape[axis]

    @images_and_labels
    def transform(self, X: Images, mask: Any = None) -> Array:
        """Describe each image.

        Parameters
        ----------
        X : array (n, H, W), or a sequence of images
            With `channel_axis`, each has an axis of bands. A Zarr image is read piece by piece.
            A masked array's masked pixels are treated as those outside `mask` are. It may also be
            called `images`.
        mask : image (H, W), or one for each image
            Only its non-zero pixels count, and the others have no effect: they are replaced by
            their mirror images in the mask's edge. A cell without any such pixel gives zeros.

        Returns
        -------
        float32 array (n, features), which reshapes to (n, bands, rows, cols, features of a cell)

        Examples
        --------
        >>> import numpy as np
        >>> import fastgabor as fg
        >>> image = np.arange(400).reshape(20, 20) % 7
        >>> fg.GaborTexture(fg.GaborBank(1, 4)).transform([image], mask=np.tri(20)).shape
        (1, 8)
        """
        rows = self._rows(X, mask)

        def names() -> list[str]:
            measures = [self.checked()]
            bands = rows.shape[1] // len(column_names(measures, None))
            return column_names(measures, None if self.channel_axis is None else bands)

        return self._as_output(rows, X, names)

    def _rows(self, images: Images, mask: Any) -> Array:
        """`transform`, always as an array."""
        measure, each = self.checked(), _is_one_for_each(mask)
        masks = as_items(mask) if each and len(getattr(mask, "shape", ())) < 2 else mask
        if mask is not None and not each:
            masks = load_mask(mask)
        if hasattr(images, "__dask_graph__") and not each:
            self._items(images)
            return map_lazily(partial(self._rows, mask=masks), images)
        items, axis = self._items(images)
        if each and len(masks) != len(items):
            raise InputError(f"there are {len(items)} images but {len(masks)} masks")
        width = measure.grid[0] * measure.grid[1] * measure.width
        if mask is None and axis is None and not _need_zones(items):
            describe = partial(_describe_stack, measure, width)
            return map_items(describe, items, self.n_jobs, USUAL_SIZE, _LONGER)

        rows: list[Any] = [None] * len(items)
        lengths: list[int] = []  # In the order in which the threads finish.

        def work(at: int) -> None:
            with blaming(items[at], at):
                chosen = load_mask(masks[at]) if each else masks
                rows[at] = _describe(measure, items[at], axis, chosen, True)[1][0]
                lengths.append(len(rows[at]))
                if len(rows[at]) != lengths[0]:
                    raise ImageError("the images differ in their number of bands")

        for_each_image(len(items), work, self.n_jobs)
        shape = getattr(images, "shape", ())
        bands = shape[axis + 1] if axis is not None and len(shape) == 4 else 1
        return np.array(rows, np.float32) if rows else np.empty((0, bands * width), np.float32)

    @images_and_labels
    def fit_transform(self, X: Images, y: Any = None, mask: Any = None) -> Array:  # type: ignore[override]
        """`fit`, and then `transform`.

        Parameters
        ----------
        X : array (n, H, W), or a sequence of images
            It may also be called `images`.
        y : ignored
        mask : image (H, W), or one for each image
            As in `transform`.

        Returns
        -------
        float32 array (n, features)

        Examples
        --------
        >>> import numpy as np
        >>> import fastgabor as fg
        >>> fg.LocalBinaryPatterns().fit_transform(np.zeros((2, 20, 20)), mask=np.tri(20)).shape
        (2, 54)
        """
        return super().fit_transform(X, mask=mask)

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

        Examples
        --------
        >>> import numpy as np
        >>> import fastgabor as fg
        >>> image = np.arange(400).reshape(20, 20) % 7
        >>> labels = np.tile([3] * 10 + [8] * 10, (20, 1))
        >>> ids, features = fg.LocalBinaryPatterns().regions(image, labels)
        >>> ids.tolist(), features.shape
        ([3, 8], (2, 54))
        """
        return _describe(self.checked(), image, self._band_axis(False), load_labels(labels), False)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The name of each column of `transform` and `regions`.

        With `channel_axis` it needs `fit`, which counts the bands.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        object array (features,) of str

        Examples
        --------
        >>> import numpy as np
        >>> import fastgabor as fg
        >>> extractor = fg.GaborTexture(grid=(2, 2), channel_axis=0).fit([np.zeros((3, 20, 20))])
        >>> extractor.get_feature_names_out()[-1]
        'band2_cell1_1_gabor39_f0.0625_a157.5_std'
        """
        bands = None if self.channel_axis is None else self._learnt("n_bands_")
        return np.array(column_names([self.checked()], bands), object)

    def _band_axis(self, stacked: bool) -> int | None:
        """The axis of bands within one image: 0, 2 or None.

        Where the images are `stacked` in one array, `channel_axis` may count that array's axes.
        """
        axes = _STACKED_BAND_AXES if stacked else _BAND_AXES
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


def column_names(measures: Sequence[Measure], bands: int | None) -> list[str]:
    """The names of the columns where, within each of the `bands`, the measures follow in turn."""
    names: list[str] = []
    for measure in measures:
        cells = [f"cell{y}_{x}_" for y, x in np.ndindex(measure.grid)]
        names += map("".join, product(cells if len(cells) > 1 else [""], measure.names))
    starts = [""] if bands is None else [f"band{band}_" for band in range(bands)]
    return [start + name for start in starts for name in names]


def _is_one_for_each(mask: Any) -> bool:
    """Whether `mask` is a collection of masks."""
    if mask is None or is_source(mask):
        return False
    if hasattr(mask, "shape"):
        return len(mask.shape) > 2 or mask.dtype.kind in "OSU"
    return not isinstance(mask, Sequence) or (
        len(mask) > 0 and (is_source(mask[0]) or mask[0] is None or np.ndim(mask[0]) > 1)
    )


def _need_zones(items: Sequence[Item]) -> bool:
    if isinstance(items, np.ndarray):
        return type(items) is not np.ndarray and bool(np.ma.is_masked(items))
    for item in items:
        if type(item) is not np.ndarray and (is_lazy(item) or np.ma.is_masked(item)):
            return True
    return False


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
    width = zoning.bands * zoning.cells * measure.width
    check_count(len(zoning.ids) * width)
    if labels is None and not _need_zones([image]):
        stack = image[None] if axis is None else np.moveaxis(image, axis, 0)
        out = np.empty((len(stack), zoning.cells, measure.width), np.float32)
        measure.of_stack(as_numbers(stack, "an image", error=ImageError), out)
        return zoning.ids, out.reshape(1, width)
    if is_mask and next(iter(zoning), None) is None:
        raise ImageError("the mask selects no pixel")
    features = measure.of_zones(zoning)
    by_region = features.reshape(zoning.bands, len(zoning.ids), width // zoning.bands)
    return zoning.ids, by_region.swapaxes(0, 1).reshape(len(zoning.ids), width)
