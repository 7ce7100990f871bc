"""Finds the pixels that hold no data, and replaces them so that filters can run over them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.native import core
from ..images.pixels import LARGEST_VALUE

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


def mirror_sources(known: Array) -> Array:
    """For each pixel that is not `known`, in order, the flat index of the one to take its place.

    That is its mirror image in the nearest edge of the known pixels, by city-block distance, or
    the nearest known one on the way there. Around a rectangle, this is `np.pad`'s "symmetric".
    """
    sources = np.empty(known.size - np.count_nonzero(known), np.int64)
    core.find_mirrors(known.view(np.uint8), np.empty(known.shape, np.int32), sources)
    return sources


def filled(bands: Array, known: Array) -> Array:
    """A copy of (bands, H, W) whose unknown pixels mirror `known` ones, of which one is needed."""
    sources, out = mirror_sources(np.ascontiguousarray(known)), np.array(bands, order="C")
    for band in out:
        band[~known] = band.ravel()[sources]
    return out
