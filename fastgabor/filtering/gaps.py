"""Fills the missing pixels of an image, so that filters can run over them.

The data's edge is treated as an image's border is: a missing pixel takes what `np.pad` would put
there, seen from the nearest known pixel. What lies beyond the image counts as missing too. So a
rectangle of data gives the responses of its crop.
"""

import numpy as np

from .._runtime.arrays import Array
from .._runtime.native import core
from .bank import BORDERS
from .blocks import Block


def fill_reach(reach: int) -> int:
    """How far away the pixels lie that decide a known pixel's response, once gaps are filled.

    A filter sees a missing pixel one reach away along each axis. That pixel's nearest known one is
    at most two reaches further, and the mirror image as far again.
    """
    return 5 * reach + 2


def filled(bands: Array, block: Block, reach: int, border: str) -> tuple[Array, Array]:
    """A `block` of (bands, h, w) with a whole margin of `reach` and no NaN, and where it had data.

    Every band has NaN in the same places, and some pixel is known.
    """
    margin = fill_reach(reach) if border == "wrap" else reach
    # How much of the margin lies beyond `bands`, before and after the block on each axis.
    lacking = [
        (max(0, margin - part.start), max(0, part.stop + margin - length))
        for part, length in zip(block, bands.shape[1:], strict=True)
    ]
    if border == "wrap":  # The image wraps, but a gap in it has no opposite side.
        padded = np.pad(bands, [(0, 0), *lacking], "wrap")
        border = "symmetric"
    else:
        padded = np.pad(bands, [(0, 0), *lacking], constant_values=np.nan)
    (above, _), (to_the_left, _) = lacking
    rows = slice(above + block[0].start - reach, above + block[0].stop + reach)
    columns = slice(to_the_left + block[1].start - reach, to_the_left + block[1].stop + reach)
    is_known = ~np.isnan(padded[0], order="C")
    kept = is_known[rows, columns]
    if border == "constant":
        pixels = np.ascontiguousarray(padded[:, rows, columns])
        np.copyto(pixels, 0, where=~kept)
        return pixels, kept
    sources = np.empty(kept.shape, np.int64)
    space = np.empty((3, *is_known.shape), np.int32)
    corner = rows.start, columns.start
    core.find_sources(is_known.view(np.uint8), BORDERS.index(border), *corner, space, sources)
    return padded.reshape(len(padded), -1).take(sources, axis=1), kept
