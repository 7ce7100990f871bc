"""Lists the images in a .npy file, and reads one through a memory map."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.lib import format as npy

from .._runtime.arrays import Array
from .._runtime.errors import ImageError
from ..images.pixels import CHANNELS
from .shard_files import Shard, ShardEntry

# Each map holds a file open. A job goes through its stacks in order, so a few are enough.
_MOST_MAPS = 8
# A map ends with the last of its shard's entries, since Windows cannot replace a mapped file.
_maps: WeakKeyDictionary[Shard, Array] = WeakKeyDictionary()


def _mapped(shard: Shard) -> Array:
    stack = _maps.get(shard)
    if stack is None:
        if len(_maps) >= _MOST_MAPS:
            _maps.clear()
        stack = np.asarray(npy.open_memmap(shard.path, "r"))
        _maps[shard] = stack
    return stack


@dataclass(slots=True)
class StackImage(ShardEntry):
    """An image in a stack, named by its index; or a two-dimensional array as a whole."""

    def fetch(self) -> Array:
        self.shard.check_unchanged()
        stack = _mapped(self.shard)
        image = stack[int(self.inner)] if self.inner else stack
        # A copy, because a view would keep the file open for as long as the image waits.
        return np.array(image, image.dtype.newbyteorder("="), order="C")


def _read_header(path: str) -> tuple[tuple[int, ...], np.dtype[Any], int]:
    """The shape, the dtype and the number of bytes that follow. Nothing is unpickled."""
    with open(path, "rb") as file:
        try:
            if npy.read_magic(file) == (1, 0):
                shape, _, dtype = npy.read_array_header_1_0(file)
            else:
                shape, _, dtype = npy.read_array_header_2_0(file)
        except Exception:  # The header is Python source, and its parser raises many types.
            raise ImageError("damaged, or not a .npy file") from None
        return shape, dtype, os.fstat(file.fileno()).st_size - file.tell()


def may_be_stack(path: str) -> bool:
    """False for labels and tables of features. True for a damaged file, so that it is reported."""
    try:
        return not os.path.isfile(path) or len(_read_header(path)[0]) > 2
    except ImageError, OSError:
        return True


def list_stack(shard: Shard) -> Iterator[ShardEntry]:
    """The images in order. The file is checked at once, and the entries are made as needed."""
    shape, dtype, stored = _read_header(shard.path)
    if dtype.kind not in "buif":
        raise ImageError(f"an array of images must hold real numbers, not {dtype}")
    if len(shape) == 3 and shape[2] in CHANNELS:
        raise ImageError(
            f"shape {shape} could be one image with channels or a stack of slivers;"
            " save array[None] for the first, or array[..., None] for the second"
        )
    has_channels = len(shape) == 4 and (shape[3] in CHANNELS or shape[1] == 1)
    if len(shape) not in (2, 3) and not has_channels:
        raise ImageError(
            f"expected shape (H, W), (n, H, W) or (n, H, W, 1, 3 or 4), not {shape};"
            " channels go last"
        )
    if min(shape) < 1:
        raise ImageError(f"no images in an array of shape {shape}")
    needed = math.prod(shape) * dtype.itemsize
    if stored < needed:
        raise ImageError(f"cut off: shape {shape} needs {needed:,} bytes, and it has {stored:,}")
    if stored > needed:
        raise ImageError(f"data follows its array of shape {shape}; save one array in each file")
    if len(shape) == 2:
        return iter([StackImage(shard, "")])
    return (StackImage(shard, str(index)) for index in range(shape[0]))
