"""What the two texture extractors share: masks, regions, windows, bands and very large images."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.metadata_routing import UNUSED

from .._runtime.arrays import Array
from .._runtime.checks import check_choice, check_integer, check_pair
from .._runtime.errors import ImageError, InputError
from .._runtime.keywords import images_and_labels
from .._runtime.threads import for_each_image
from ..images.batches import map_items, map_lazily
from ..images.collection import (
    USUAL_SIZE,
    Images,
    Item,
    as_collection,
    as_items,
    blaming,
    check_collection,
    fetched_image,
)
from ..images.label_images import as_labels, as_mask, has_channels
from ..images.lazy_arrays import is_lazy, plane_of
from ..images.missing import NoData, check_no_data, is_plain
from ..images.rasters import as_raster, as_slices
from ..images.read_image import Reading, is_source
from .base import Extractor
from .measures import column_names, describe_image, describe_stack, describe_zones
from .windows import describe_windows
from .zones import Zoning

# Images are quick to describe here, so a thread takes more of them between returns to Python.
_LONGER = 4
_AS_STORED = Reading(raw=True, one_page=True, no_data=None)
# The axis of bands within one image, for each `channel_axis`: in a list, and in one array.
_BAND_AXES = {None: None, 0: 0, -3: 0, -1: 2, 2: 2}
_STACKED_BAND_AXES = _BAND_AXES | {1: 0, 3: 2}


class TextureExtractor(Extractor):
    """An extractor whose `checked` gives a `Measure`."""

    channel_axis: int | None
    no_data: NoData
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
        check_no_data(self.no_data)
        return super().fit(X)

    def _learn_shape(self, images: Images) -> None:
        if self.channel_axis is None:
            return
        items, axis = self._items(as_collection(images))
        if len(items):
            first_page = self._reading()._replace(one_page=False)
            with blaming(items[0], 0):
                self.n_bands_ = as_raster(fetched_image(items[0]), axis, first_page).bands

    @images_and_labels
    def transform(self, X: Images, mask: Any = None) -> Array:
        """Describe each image.

        Parameters
        ----------
        X : array (n, H, W), or a sequence of images
            A file gives its stored values, as from `read_array`. With `channel_axis`, each image
            has an axis of bands. A Zarr image is read piece by piece. Missing pixels, which are
            NaN, masked or `no_data`, are treated as those outside `mask` are. It may also be
            called `images`.
        mask : image (H, W), or one for each image
            Only its non-zero pixels count, and the others have no effect. Its edge is treated as
            an image's border is, so a rectangle gives the features of the crop. A cell without
            any such pixel gives zeros.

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
            of_one_band = column_names(measures, None)
            if self.channel_axis is None:
                return of_one_band
            return column_names(measures, rows.shape[1] // len(of_one_band))

        return self._as_output(rows, X, names)

    def _rows(self, images: Images, mask: Any) -> Array:
        """`transform`, always as an array."""
        measure = self.checked()
        reading = self._reading()
        images = as_collection(images)
        masks, is_one_for_each = _masks(mask)
        if hasattr(images, "__dask_graph__") and not is_one_for_each:
            self._items(images)  # Refuse a wrong shape now, and not when the rows are computed.
            return map_lazily(partial(self._rows, mask=masks), images)
        items, axis = self._items(images)
        if is_one_for_each and len(masks) != len(items):
            raise InputError(f"there are {len(items)} images but {len(masks)} masks")
        width = measure.grid[0] * measure.grid[1] * measure.width
        if not is_one_for_each and _can_be_stacked(items, masks, reading.no_data):
            describe = partial(describe_stack, measure, width, masks)
            return map_items(describe, items, self.n_jobs, USUAL_SIZE, _LONGER, reading, axis)

        rows: list[Any] = [None] * len(items)
        lengths: list[int] = []  # In the order in which the threads finish.

        def work(at: int) -> None:
            with blaming(items[at], at):
                chosen = as_mask(fetched_image(masks[at])) if is_one_for_each else masks
                raster = as_raster(fetched_image(items[at]), axis, reading)
                rows[at] = describe_image(measure, raster, chosen)
                lengths.append(len(rows[at]))
                if len(rows[at]) != lengths[0]:
                    raise ImageError("the images differ in their number of bands")

        for_each_image(len(items), work, self.n_jobs)
        if rows:
            return np.array(rows, np.float32)
        # With no image, only an array's shape can say how many bands there would be.
        shape = getattr(images, "shape", ())
        bands = shape[axis + 1] if axis is not None and len(shape) == 4 else 1
        return np.empty((0, bands * width), np.float32)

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
        image : one image or, for labels (Z, H, W), a volume or a file of Z pages
            A region's features see the pixels around it, unless those are missing: NaN, masked
            or `no_data`. A volume's slices are filtered alone. Its bands, if any, are on its
            `channel_axis`.
        labels : integer image (H, W) or (Z, H, W)
            Each value other than 0 is a region, which has its pixels in all the slices.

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
        measure = self.checked()
        image = fetched_image(image)
        labels = as_labels(fetched_image(labels))
        if len(labels.shape) == 2:
            rasters = [as_raster(image, self._band_axis([image]), self._reading())]
            planes = [labels]
        else:
            axis = self._band_axis([image], are_stacked=True)
            has_bands_first = self.channel_axis == 0
            rasters = as_slices(image, axis, self._reading(), has_bands_first)
            planes = [plane_of(labels, 0, at) for at in range(labels.shape[0])]
            if len(planes) != len(rasters) or not planes:
                raise ImageError(f"there are {len(rasters)} slices, but labels for {len(planes)}")
        zoning = Zoning(rasters, planes, False, measure.grid, measure.surroundings)
        return zoning.ids, describe_zones(measure, zoning)

    def windows(
        self, image: Item, size: int | tuple[int, int], step: int | tuple[int, int]
    ) -> Array:
        """Describe overlapping windows of one image, at a cost that hardly depends on their size.

        Parameters
        ----------
        image : one image
            As in `regions`, a window's features see the pixels around it, missing pixels do not
            count, and no stride is used. Completed patterns take their means from the whole image.
        size, step : int or (rows, columns)
            In pixels. Window (i, j) starts at row i x step and column j x step. Only those that
            lie wholly within the image are described. The `grid` divides each window.

        Returns
        -------
        float32 array (rows, columns, features), with the features of `transform`

        Examples
        --------
        >>> import numpy as np
        >>> import fastgabor as fg
        >>> image = np.arange(64 * 48).reshape(64, 48) % 7
        >>> fg.LocalBinaryPatterns().windows(image, 32, 4).shape
        (9, 5, 54)
        """
        measure = self.checked()
        sides = _along_both_axes("size", size)
        steps = _along_both_axes("step", step)
        image = fetched_image(image)
        raster = as_raster(image, self._band_axis([image]), self._reading())
        return describe_windows(measure, raster, sides, steps, self.n_jobs)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The name of each column of `transform`, `regions` and `windows`.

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

    def _reading(self) -> Reading:
        if self.no_data is None:
            return _AS_STORED
        return _AS_STORED._replace(no_data=check_no_data(self.no_data))

    def _band_axis(self, images: Iterable[Item], are_stacked: bool = False) -> int | None:
        """The axis of bands within one image: 0, 2 or None.

        Where the images are stacked in one array, `channel_axis` may count that array's axes. The
        same values are allowed for files, where it says only that they have bands.
        """
        if self.channel_axis is None:
            return None
        axes = _STACKED_BAND_AXES if are_stacked or all(map(is_source, images)) else _BAND_AXES
        return axes[check_choice("channel_axis", self.channel_axis, axes)]

    def _items(self, images: Images) -> tuple[Sequence[Item], int | None]:
        shape = tuple(getattr(images, "shape", ()))
        if self.channel_axis is not None and len(shape) not in (0, 1, 4):
            raise InputError(
                f"with channel_axis, an array of images has four axes, not shape {shape}:"
                " pass [image]"
            )
        items: Sequence[Item]
        if is_lazy(images):
            check_collection(shape)
            items = [plane_of(images, 0, at) for at in range(shape[0])]
        else:
            items = as_items(images)
        return items, self._band_axis(items, len(shape) == 4)


def _along_both_axes(name: str, value: Any) -> tuple[int, int]:
    if np.iterable(value):
        return check_pair(name, value)
    return check_integer(name, value), check_integer(name, value)


def _masks(mask: Any) -> tuple[Any, bool]:
    """Either (one mask for all the images or None, False), or (a mask for each image, True)."""
    if mask is None:
        return None, False
    mask = as_collection(mask)
    if not _is_one_for_each(mask):
        return as_mask(fetched_image(mask)), False
    if len(getattr(mask, "shape", ())) < 2:
        return as_items(mask), True
    return [plane_of(mask, 0, at) for at in range(mask.shape[0])], True


def _is_one_for_each(mask: Any) -> bool:
    """Whether `mask` is a collection with a mask for each image, and not one for them all."""
    if is_source(mask):
        return False
    if hasattr(mask, "shape"):
        axes_of_one = 3 if has_channels(mask.shape) else 2
        is_array_of_objects = len(mask.shape) == 1
        return is_array_of_objects or len(mask.shape) > axes_of_one
    if not isinstance(mask, Sequence):
        return True
    if len(mask) == 0:
        return False
    # A nested list whose first item is a row of numbers is one mask.
    first = mask[0]
    return is_source(first) or first is None or np.ndim(first) > 1


def _can_be_stacked(items: Sequence[Item], mask: Any, no_data: NoData) -> bool:
    """Whether whole images can be loaded, and described many at a time.

    An image that may be larger than memory cannot. With a mask, nor can one that may hold a value
    for missing pixels, since such a value must be ignored outside the mask.
    """
    if mask is not None and not len(items):
        return False
    if isinstance(items, np.ndarray):
        return mask is None or is_plain(items, no_data)
    if mask is not None:
        return all(type(item) is np.ndarray and is_plain(item, no_data) for item in items)
    for item in items:
        if type(item) is not np.ndarray and (is_lazy(item) or isinstance(item, np.memmap)):
            return False
    return True
