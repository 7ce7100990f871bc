"""What `gabor_filter` and `gabor_energy` share: images and outputs of every kind, and bands."""

import math
from typing import Any

import numpy as np

from .._runtime.arrays import aligned
from .._runtime.checks import check_integer
from .._runtime.errors import ImageError, InputError
from ..images.collection import as_stack, blaming, check_axes, load_bands
from ..images.large import is_lazy, may_overlap
from ..images.pixels import as_numbers, check_size
from ..images.reading import is_source
from . import blocks
from .blocks import Operation


def apply(operation: Operation, images: Any, channel_axis: Any, out: Any) -> Any:
    """The results of an operation on a user's images: lazy, in `out`, or in a new array."""
    images, order = _checked_images(images, channel_axis, operation.dimensions)
    sides = [images.shape[axis] for axis in order]
    shape = operation.result_shape(sides)
    if out is not None:
        _check_out(out, shape, operation.dtype, images)
    elif hasattr(images, "__dask_graph__"):
        return blocks.lazy_results(operation, images, order)
    else:
        out = aligned(shape, operation.dtype, np.empty)
    too_large = operation.scratch * sides[-2] * sides[-1] > blocks.BLOCK_BYTES
    if too_large or is_lazy(images) or is_lazy(out):
        blocks.write_blocks(operation, images, order, out)
    else:
        operation.write(images.transpose(order), np.asarray(out))
    return out


def _checked_images(images: Any, channel_axis: Any, dimensions: int) -> tuple[Any, list[int]]:
    """An array, perhaps lazy, and the order of its axes that puts any bands before the pixels."""
    has_bands, lazy = channel_axis is not None, is_lazy(images)
    if not (lazy or has_bands or dimensions > 2):
        images = as_stack(images)
        return images, list(range(images.ndim))
    if lazy:
        if hasattr(images, "__dask_graph__"):
            import dask.array as da

            images = da.asarray(images)  # It may be wrapped, as by xarray.
        as_numbers(np.empty(0, images.dtype), "images", error=ImageError)
        if any(map(math.isnan, images.shape)):
            raise InputError("the images' shape is not known: call compute_chunk_sizes() first")
        if not has_bands and dimensions == 2:
            check_axes(images.shape)
    elif has_bands and (bands := _bands_of_files(images)) is not None:
        images, channel_axis = bands, -3
    else:
        images = as_numbers(images, "images", error=ImageError)

    order = list(range(len(images.shape)))
    if len(order) < dimensions + has_bands:
        axes = "(H, W)" if dimensions == 2 else "a volume's (Z, H, W)"
        bands = " and the channel_axis" * has_bands
        raise InputError(f"images must have the axes {axes}{bands}, not shape {images.shape}")
    if has_bands:
        axis = order.pop(check_integer("channel_axis", channel_axis, -len(order), len(order) - 1))
        order.insert(-dimensions, axis)
    if not all(images.shape[axis] for axis in order[-dimensions:]):
        raise ImageError(f"images of shape {images.shape} have no pixels")
    if not lazy:
        check_size(*(images.shape[axis] for axis in order[-2:]))
    return images, order


def _bands_of_files(images: Any) -> Any:
    """(bands, H, W) of a file or picture, (n, bands, H, W) of a list of them, or else None."""
    if not isinstance(images, list | tuple):
        return load_bands(images, 0) if is_source(images) else None
    if not images or not all(map(is_source, images)):
        return None
    parts = []
    for index, item in enumerate(images):
        with blaming(item, index):
            parts.append(load_bands(item, 0))
    return as_numbers(parts, "images", error=ImageError)


def _check_out(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any], images: Any) -> None:
    stored = is_lazy(out) and not hasattr(out, "__dask_graph__")
    if not (stored or isinstance(out, np.ndarray)) or (out.shape, out.dtype) != (shape, dtype):
        raise InputError(f"out must be a {dtype} array of shape {shape}, of NumPy or Zarr")
    if getattr(out, "read_only", False) if stored else not out.flags.writeable:
        raise InputError("out must be writable")
    if not stored and not is_lazy(images) and may_overlap(out, images):
        raise InputError("out must be apart from the images, in memory and on disk")
