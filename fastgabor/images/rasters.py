"""Images as they are measured: stored values, in grey or in bands, with NaN for missing pixels."""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import ImageError
from .lazy_arrays import Window, crop_of, is_lazy, plane_of, read_window, unwrapped
from .missing import NoData, is_masked, is_plain, nan_for_missing
from .pixels import as_numbers, check_image_shape, is_on_or_off, luma
from .read_array import Pages, grey_or_colour, measured_bands, read_stored
from .read_image import Reading, is_source

_FOURTH_REMEDY = "to describe each band, give `channel_axis=`, or pass [..., :3] of the array"


class Raster(NamedTuple):
    """One image, whose values may be lazy or masked."""

    values: Any
    #: The axis of `values` that holds bands or colours: 0, 2 or None.
    band_axis: int | None
    #: Whether the bands are red, green and blue, which are measured as one grey.
    is_colour: bool
    no_data: NoData

    @property
    def shape(self) -> tuple[int, int]:
        shape = self.values.shape
        if self.band_axis == 0:
            return shape[1], shape[2]
        return shape[0], shape[1]

    @property
    def bands(self) -> int:
        """How many bands `read` gives."""
        if self.band_axis is None or self.is_colour:
            return 1
        return int(self.values.shape[self.band_axis])

    @property
    def is_plain(self) -> bool:
        """Whether it is in memory, and surely has no missing pixel."""
        return not is_lazy(self.values) and is_plain(self.values, self.no_data)

    def cropped(self, window: Window) -> Raster:
        row_axis = 1 if self.band_axis == 0 else 0
        return self._replace(values=crop_of(self.values, window, row_axis))

    def read(self, window: Window | None = None, outside: Array | None = None) -> Array:
        """(bands, h, w) of a window or of the whole; see `nan_for_missing`."""
        window = window or (slice(0, self.shape[0]), slice(0, self.shape[1]))
        values = read_window(self.values, window, self.band_axis)
        bands = nan_for_missing(values, self.no_data, outside)
        if self.is_colour:
            return luma(bands.transpose(1, 2, 0))[None]
        return bands


def as_raster(image: Any, band_axis: int | None, reading: Reading) -> Raster:
    """A file or an array. With a `band_axis` of 0 or 2, its bands stay apart."""
    if is_source(image):
        pages: Pages = "only" if reading.one_page else "first"
        return _of_file(image, band_axis, reading, pages)[0]
    return _of_array(_as_values(image), band_axis, reading.no_data)


def as_slices(
    volume: Any, band_axis: int | None, reading: Reading, has_bands_first: bool = False
) -> list[Raster]:
    """The pages of a file, or the slices of an array, each as `as_raster` takes it.

    An array has its slices first, unless it has four axes and `has_bands_first`.
    """
    if is_source(volume):
        return _of_file(volume, band_axis, reading, "all")
    values = _as_values(volume)
    if len(values.shape) not in (3, 4):
        raise ImageError(f"labels of three axes need a volume (Z, H, W), not shape {values.shape}")
    slice_axis = 1 if has_bands_first and len(values.shape) == 4 else 0
    planes = (plane_of(values, slice_axis, at) for at in range(values.shape[slice_axis]))
    return [_of_array(plane, band_axis, reading.no_data) for plane in planes]


def _of_file(source: Any, band_axis: int | None, reading: Reading, pages: Pages) -> list[Raster]:
    """A file knows where its bands are, so `band_axis` says only whether they stay apart."""
    if band_axis is None:
        stack = read_stored(source, grey_or_colour, pages)
    else:
        stack = read_stored(source, measured_bands, pages)
        band_axis = 2
    return [_of_array(_as_values(page), band_axis, reading.no_data) for page in stack]


def _as_values(image: Any) -> Any:
    """An array of real numbers, which stays lazy or masked if it is."""
    image = unwrapped(image)
    if not is_lazy(image) and not is_masked(image):
        return as_numbers(image, "an image", error=ImageError)
    as_numbers(np.empty(0, image.dtype), "an image", error=ImageError)
    return image


def _of_array(values: Any, band_axis: int | None, no_data: NoData) -> Raster:
    shape = tuple(values.shape)
    axis = check_image_shape(shape, band_axis)
    is_colour = band_axis is None and axis == 2 and shape[2] > 1
    if is_colour and shape[2] == 4:
        values = _without_opacity(values)
    return Raster(values, axis, is_colour, no_data)


def _without_opacity(colour: Array) -> Array:
    """RGB of (H, W, 4), masked where the fourth band is off. If it is all off, it is padding."""
    if is_lazy(colour):  # All of it would have to be read to see what the fourth band holds.
        raise ImageError(f"the fourth band of a lazy array may be a measurement: {_FOURTH_REMEDY}")
    fourth = np.asarray(colour)[..., 3:]
    if not is_on_or_off(fourth):
        raise ImageError(
            f"the fourth band is more than on and off, so it may be a measurement: {_FOURTH_REMEDY}"
        )
    if fourth.all() or not fourth.any():
        return colour[..., :3]
    return np.ma.array(colour[..., :3], mask=np.repeat(fourth == 0, 3, axis=2))


def measured_gray(image: Any, reading: Reading) -> Array:
    """(H, W) of a file or an array. An array that is plain and grey is not copied."""
    is_gray = type(image) is np.ndarray and image.ndim == 2 and image.dtype.kind in "buif"
    if is_gray and is_plain(image, reading.no_data):
        return image  # type: ignore[no-any-return]
    return as_raster(image, None, reading).read()[0]  # type: ignore[no-any-return]


def gray_pages(source: Any) -> Array:
    """A file's grey, (H, W) or (pages, H, W). Its declared missing pixels are masked."""
    slices = _of_file(source, None, Reading(raw=True, no_data=False), "all")
    planes = [one.read()[0] for one in slices]
    gray = planes[0] if len(planes) == 1 else np.stack(planes)
    if any(is_masked(one.values) for one in slices):
        return np.ma.masked_where(np.isnan(gray), gray, copy=False)  # type: ignore[no-any-return]
    return gray  # type: ignore[no-any-return]
