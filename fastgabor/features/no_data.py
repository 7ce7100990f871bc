"""Finds the pixels that hold no data, and replaces them so that filters can run over them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.jit import kernel
from ..images.pixels import LARGEST_VALUE

_FAR = 2**29
# An image's lowest or highest value marks no data if no labelled pixel has it, and its gap to the
# next value is more than this share of the range of the values in between.
_GAP = 0.25


def is_usable(pixels: Array) -> Any:
    """Where all of (bands, H, W) are finite. The largest float32 is a usual mark for no data."""
    largest = np.float32(LARGEST_VALUE)  # A Python float would overflow beside float16 pixels.
    return (np.abs(pixels) < largest).all(axis=0) if pixels.dtype.kind == "f" else np.True_


def no_data_values(blocks: Iterable[tuple[Array, Any, Array]]) -> list[Any]:
    """The values such as -9999 that only unlabelled pixels have, far from all the others.

    Each block is its pixels (bands, h, w), a map of the masked ones and a map of the labelled ones.
    """
    extremes, taken = [], set()
    for pixels, masked, labelled in blocks:
        usable = is_usable(pixels) & ~np.asarray(masked)
        values = pixels.ravel() if np.all(usable) else pixels[:, usable].ravel()
        if values.size:
            low, high = values.min(), values.max()
            inner = values[(values != low) & (values != high)]
            extremes += [low, high, *([inner.min(), inner.max()] if inner.size else [])]
            taken |= {end for end in (low, high) if np.any((pixels == end) & usable & labelled)}
    ranked = np.unique(extremes)
    if len(ranked) < 4:
        return []
    low, above, below, high = ranked[[0, 1, -2, -1]].tolist()
    gaps = {ranked[0]: above - low, ranked[-1]: high - below}
    return [end for end, gap in gaps.items() if gap > _GAP * (below - above) and end not in taken]


@kernel
def mirror_sources(known: Array) -> Array:
    """For each pixel that is not `known`, in order, the flat index of the one to take its place.

    That is its mirror image in the nearest edge of the known pixels, by city-block distance, or
    the nearest known one on the way there. Around a rectangle, this is `np.pad`'s "symmetric".
    """
    height, width = known.shape
    # First, the signed number of rows down to the nearest known pixel in the same column.
    down = np.empty((height, width), np.int32)
    for y in range(height):
        for x in range(width):
            down[y, x] = 0 if known[y, x] else down[y - 1, x] - 1 if y else -_FAR
    for y in range(height - 2, -1, -1):
        for x in range(width):
            below = down[y + 1, x] + 1
            down[y, x] = below if 0 < below < -down[y, x] else down[y, x]

    sources, count = np.empty(known.size - np.count_nonzero(known), np.intp), 0
    distances, nearest = np.empty(width, np.int32), np.empty(width, np.int32)
    for y in range(height):
        if known[y].all():
            continue
        # A sweep to the right and one back find the column that has the nearest known pixel.
        for sweep in range(2):
            distance, column = 2 * _FAR, 0
            for step in range(width):
                x = width - 1 - step if sweep else step
                own, at = (distances[x], nearest[x]) if sweep else (abs(down[y, x]), x)
                distance, column = (own, at) if own <= distance + 1 else (distance + 1, column)
                distances[x], nearest[x] = distance, column
        for x in range(width):
            if not known[y, x]:
                column = nearest[x]
                row = y + down[y, column]
                dy, dx = row - y - np.sign(row - y), column - x - np.sign(column - x)
                while not (
                    0 <= row + dy < height
                    and 0 <= column + dx < width
                    and known[row + dy, column + dx]
                ):
                    dy, dx = np.sign(dy) * (abs(dy) // 2), np.sign(dx) * (abs(dx) // 2)
                sources[count] = (row + dy) * width + column + dx
                count += 1
    return sources


def filled(bands: Array, known: Array) -> Array:
    """A copy of (bands, H, W) whose unknown pixels mirror `known` ones, of which one is needed."""
    sources, out = mirror_sources(np.ascontiguousarray(known)), np.array(bands, order="C")
    for band in out:
        band[~known] = band.ravel()[sources]
    return out
