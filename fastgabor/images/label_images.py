"""Reads masks and label images as people save them, and refuses those that could mislead."""

from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import ImageError
from .lazy_arrays import is_lazy, unwrapped
from .missing import has_nan
from .pixels import CHANNELS, as_numbers
from .read_array import every_band, read_stored, without_lone_page
from .read_image import is_source
from .samples import Samples

# A soft edge is recognised by at least this many values that lie mostly on slopes.
_SOFT_VALUES = 3
# At least this share of the image must be background too. That spares superpixels, which leave no
# background and which, if they are tiny and numbered in order, look like slopes.
_BACKGROUND = 0.05


def as_labels(item: Any) -> Any:
    """Labels (H, W) or (Z, H, W), which may be lazy. Missing and transparent pixels are 0."""
    labels = _numbers(item, "the labels", may_be_colour=False)
    if len(labels.shape) not in (2, 3):
        raise ImageError(f"the labels must be one number for each pixel, not shape {labels.shape}")
    if not is_lazy(labels) and _has_soft_edges(labels):
        raise ImageError(
            "the labels have soft edges, whose shades would each be a region: save or resize them"
            " without smoothing or, if they are regions, convert them to int32"
        )
    return labels


def as_mask(item: Any) -> Any:
    """A mask (H, W), which may be lazy. Zero, black, missing and transparent pixels are false."""
    mask = _numbers(item, "the mask", may_be_colour=True)
    if len(mask.shape) != 2:
        raise ImageError(f"the mask must be one number for each pixel, not shape {mask.shape}")
    return mask if is_lazy(mask) else mask.astype(bool, copy=False)


def has_channels(shape: tuple[int, ...]) -> bool:
    """Whether the last axis of a mask or of labels holds grey, RGB or RGBA."""
    return len(shape) > 2 and shape[-1] in CHANNELS


def without_missing(values: Any, name: str) -> Array:
    """Labels or a mask in memory, with 0 where they are masked."""
    if np.ma.isMA(values):
        values = values.filled(0)
    numbers = as_numbers(values, name, error=ImageError)
    if has_nan(numbers):
        raise ImageError(f"there is NaN in {name}: if it stands for 0, pass np.nan_to_num of it")
    return numbers


def _numbers(item: Any, name: str, may_be_colour: bool) -> Any:
    """One number for each pixel of a file or an array."""
    item = unwrapped(item)
    if is_lazy(item):
        return item  # It is read with the image, piece by piece.
    if is_source(item):
        item = without_lone_page(read_stored(item, _shades, "all"))
    values = without_missing(item, name)
    if values.ndim == 3 and len(values) == 1 and not has_channels(values.shape):
        return values[0]  # The one band, as rasterio and PyTorch give it.
    if not has_channels(values.shape):
        return values
    if values.shape[-1] == 4 and values[..., 3].any():
        values = values[..., :3] * (values[..., 3:] != 0)
    colours = values[..., :3]
    if np.all(colours == colours[..., :1]):
        return colours[..., 0]
    is_marked = colours.any(axis=-1)
    if may_be_colour and not is_marked.all():  # It is drawn on black.
        return is_marked
    raise ImageError(
        f"{name} cannot be in false colour, which does not say what each pixel is:"
        " save one number for each pixel, with 0 for the background"
    )


def _shades(page: Samples) -> Array:
    """(H, W, 1, 3 or 4) of a file's page."""
    if page.is_jpeg:
        raise ImageError("a JPEG blurs masks and labels; use PNG or TIFF")
    values = every_band(page)
    shades = 3 if page.model == "rgb" else 1
    if values.shape[2] > shades + 1 or page.hidden_bands:
        raise ImageError(f"a mask or label image has one band, but this file has {values.shape[2]}")
    if page.palette is None or page.is_palette_for_display:
        return values[..., :shades]
    return _palette_labels(values[..., :1], page.palette, page.used_entries())


def _palette_labels(indices: Array, palette: Array, used: Array) -> Array:
    """The indices, unless the picture shows another background than index 0."""
    colours = palette[used]
    is_black = ~colours.any(axis=1)
    if np.array_equal(is_black, used == 0) or not palette.any():
        return indices
    if np.all(colours == colours[:, :1]):  # Grey, with its shades numbered in any order.
        greys = palette[np.asarray(indices, np.intp), 0].astype(np.uint8)
        return np.ma.array(greys, mask=np.ma.getmask(indices))
    if is_black.any():
        raise ImageError(
            "its palette shows black for another number than 0, so either may be the background:"
            " pass what read_array or read_image gives"
        )
    return indices


def _has_soft_edges(labels: Array) -> bool:
    """Whether most values lie mainly on slopes between others, as smoothing leaves them.

    A pixel is on a slope if one neighbour is lower and the opposite one is higher. Only 8 and 16
    bits are looked at, which picture editors save. Wider types come from code that numbers regions.
    """
    if labels.dtype not in (np.uint8, np.uint16):
        return False
    if np.count_nonzero(labels) > (1 - _BACKGROUND) * labels.size:
        return False
    centre = labels[..., 1:-1, 1:-1]
    is_edge = np.zeros(centre.shape, bool)
    is_slope = np.zeros(centre.shape, bool)
    above = labels[..., :-2, 1:-1]
    below = labels[..., 2:, 1:-1]
    left = labels[..., 1:-1, :-2]
    right = labels[..., 1:-1, 2:]
    for before, after in (above, below), (left, right):
        is_edge |= (before != centre) | (after != centre)
        is_slope |= (np.minimum(before, after) < centre) & (centre < np.maximum(before, after))
    edges = np.bincount(centre[is_edge])
    slopes = np.bincount(centre[is_slope], minlength=len(edges))
    soft = np.count_nonzero(2 * slopes > edges)
    return bool(soft >= _SOFT_VALUES and 2 * soft > np.count_nonzero(edges[1:]))
