"""What `gabor_filter` and `gabor_energy` share: images and outputs of every kind, and bands."""

import math
from typing import Any

import numpy as np

from .._runtime.arrays import aligned
from .._runtime.checks import check_integer
from .._runtime.errors import ImageError, InputError
from ..images.large import is_lazy, may_overlap
from ..images.pixels import as_numbers, check_axes, check_size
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
    if lazy:
        if hasattr(images, "__dask_graph__"):
            import dask.array as da

            images = da.asarray(images)  # It may be wrapped, as by xarray.
        as_numbers(np.empty(0, images.dtype), "images", error=ImageError)
        if any(map(math.isnan, images.shape)):
            raise InputError("the images' shape is not known: call compute_chunk_sizes() first")
    else:
        if not isinstance(images, np.ndarray):
            images, channel_axis = _read(images, channel_axis, dimensions)
        images = as_numbers(images, "images", error=ImageError)
    if not has_bands and dimensions == 2:
        check_axes(images.shape)

    order = list(range(len(images.shape)))
    if len(order) < dimensions + has_bands:
        axes = "(H, W)" if dimensions == 2 else "a volume's (Z, H, W)"
        bands = " and the channel_axis" * has_bands
        raise InputError(f"images must have the axes {axes}{bands}, not shape {images.shape}")
    if has_bands:
        axis = order.pop(check_integer("channel_axis", channel_axis, -len(order), len(order) - 1))
        order.insert(-dimensions, axis)
    if 0 in images.shape and not all(images.shape[axis] for axis in order[-dimensions:]):
        raise ImageError(f"images of shape {images.shape} have no pixels")
    if not lazy:
        check_size(images.shape[order[-2]], images.shape[order[-1]])
    return images, order


def _read(images: Any, channel_axis: Any, dimensions: int) -> tuple[Any, Any]:
    """The pixels of any files and pictures, and their axis of bands."""
    from ..images import collection  # Pillow is slow to import, and arrays do not need it.

    if channel_axis is not None:
        bands = collection.bands_of_files(images)
        return (images, channel_axis) if bands is None else (bands, -3)
    return (collection.as_stack(images) if dimensions == 2 else images), None


def _check_out(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any], images: Any) -> None:
    stored = is_lazy(out) and not hasattr(out, "__dask_graph__")
    if not (stored or isinstance(out, np.ndarray)) or (out.shape, out.dtype) != (shape, dtype):
        raise InputError(f"out must be a {dtype} array of shape {shape}, of NumPy or Zarr")
    if getattr(out, "read_only", False) if stored else not out.flags.writeable:
        raise InputError("out must be writable")
    if not stored and not is_lazy(images) and may_overlap(out, images):
        raise InputError("out must be apart from the images, in memory and on disk")
