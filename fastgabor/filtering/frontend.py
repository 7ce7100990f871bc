"""The front end of `gabor_filter`, `gabor_energy` and `gabor_orientation`.

It checks a user's `images`, `channel_axis` and `out`, and runs an operation on the images whole or
in blocks.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._runtime.arrays import Array, aligned
from .._runtime.checks import check_integer
from .._runtime.errors import ImageError, InputError
from ..images.lazy_arrays import is_lazy, may_overlap, unwrapped
from ..images.missing import has_nan, nan_for_masked
from ..images.pixels import as_numbers, check_axes, check_size
from . import blocks
from .operations import Operation, lazy_results, write_blocks

# With fewer results, aligning them takes longer than it saves.
_ALIGNED_VALUES = 2**14
# The scratch space that filling gaps takes for each pixel.
_GAP_BYTES = 40


def apply(operation: Operation, images: Any, channel_axis: Any, out: Any) -> Any:
    """The results of an operation on a user's images: lazy, in `out`, or in a new array."""
    if type(images) is not np.ndarray:
        images = unwrapped(images)
        if is_lazy(images):
            return _apply_lazily(operation, images, channel_axis, out)
    images = _checked_array(images, channel_axis, operation)
    if operation.gap_reach:
        if has_nan(images):
            operation = replace(operation, scratch=operation.scratch + _GAP_BYTES)
        else:
            operation = replace(operation, gap_reach=0)
    shape = operation.result_shape(images.shape)
    target: Array | None
    if out is None:
        out = _new_results(shape, operation.dtype)
        target = out
    else:
        _check_out(out, shape, operation.dtype, images)
        target = None if is_lazy(out) else np.asarray(out)
    scratch = 0
    if operation.scratch:
        scratch = operation.scratch * math.prod(images.shape[-2:])
    if target is None or scratch > blocks.BLOCK_BYTES:
        write_blocks(operation, images, list(range(images.ndim)), out)
    else:
        operation.write(images, target)
    return out


def _apply_lazily(operation: Operation, images: Any, channel_axis: Any, out: Any) -> Any:
    """`apply` for an array that is read block by block."""
    is_dask = hasattr(images, "__dask_graph__")
    is_masked = np.ma.isMA(getattr(images, "_meta", None))  # That is a Dask array's empty block.
    if images.dtype.kind != "f" and not is_masked:
        operation = replace(operation, gap_reach=0)
    as_numbers(np.empty(0, images.dtype), "images", error=ImageError)
    if any(map(math.isnan, images.shape)):
        raise InputError("the images' shape is not known: call compute_chunk_sizes() first")
    order = _axis_order(images.shape, channel_axis, operation.dimensions)
    shape = operation.result_shape([images.shape[axis] for axis in order])
    if out is not None:
        _check_out(out, shape, operation.dtype, images)
    elif is_dask:
        return lazy_results(operation, images, order)
    else:
        out = _new_results(shape, operation.dtype)
    write_blocks(operation, images, order, out)
    return out


def _new_results(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    if math.prod(shape) < _ALIGNED_VALUES:
        return np.empty(shape, dtype)
    return aligned(shape, dtype, np.empty)


def _checked_array(images: Any, channel_axis: Any, operation: Operation) -> Array:
    """The images as an array, with any bands before the pixels."""
    dimensions = operation.dimensions
    if not isinstance(images, np.ndarray):
        images, channel_axis = _read(images, channel_axis)
    if operation.gap_reach:
        images = nan_for_masked(images)
    images = as_numbers(images, "images", "buif", ImageError)
    if channel_axis is None and dimensions == 2:
        check_axes(images.shape)
    else:
        images = images.transpose(_axis_order(images.shape, channel_axis, dimensions))
    check_size(*images.shape[-2:])
    return images


def _axis_order(shape: tuple[int, ...], channel_axis: Any, dimensions: int) -> list[int]:
    """The order of the axes that puts any bands before the pixels."""
    has_bands = channel_axis is not None
    order = list(range(len(shape)))
    if not has_bands and dimensions == 2:
        check_axes(shape)
    fewest_axes = dimensions + 1 if has_bands else dimensions
    if len(order) < fewest_axes:
        axes = "(H, W)" if dimensions == 2 else "a volume's (Z, H, W)"
        if has_bands:
            axes += " and the channel_axis"
        raise InputError(f"images must have the axes {axes}, not shape {shape}")
    if has_bands:
        position = check_integer("channel_axis", channel_axis, -len(order), len(order) - 1)
        axis = order.pop(position)
        order.insert(-dimensions, axis)
    if not all(shape[axis] for axis in order[-dimensions:]):
        raise ImageError(f"images of shape {shape} have no pixels")
    return order


def _read(images: Any, channel_axis: Any) -> tuple[Any, Any]:
    """The stored values of any files and pictures, and their axis of bands."""
    from ..images import collection, rasters  # Pillow is slow to import, and arrays do not need it.

    if channel_axis is None:
        return collection.read_all(images, rasters.gray_pages), None
    bands = collection.bands_of_files(images)
    if bands is None:
        return images, channel_axis
    return bands, -1


def _check_out(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any], images: Any) -> None:
    stored = is_lazy(out) and not hasattr(out, "__dask_graph__")
    if not (stored or isinstance(out, np.ndarray)) or (out.shape, out.dtype) != (shape, dtype):
        raise InputError(f"out must be a {dtype} array of shape {shape}, of NumPy or Zarr")
    is_read_only = getattr(out, "read_only", False) if stored else not out.flags.writeable
    if is_read_only:
        raise InputError("out must be writable")
    if not stored and not is_lazy(images) and may_overlap(out, images):
        raise InputError("out must be apart from the images, in memory and on disk")
