"""Lays out the buffers for an engine's offer, as a stage of a scan."""

import math
import struct
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Array, address_of, round_up
from .._runtime.simd import LANES
from .bank import BORDERS
from .engine import Grid, Offer
from .records import COMPLEX, SCAN, SIZES, Layout
from .tiles import SPARE_PIXELS

# Nanoseconds to consume one response.
_RESPONSE_COST = 0.2
# The rows that a plane of responses has beyond the tile's: the rest of a block, and margins.
_SPARE_ROWS = 6


class Stage(NamedTuple):
    """One engine's share of a scan."""

    offer: Offer
    layout: Layout
    #: The layout as it lies in a scan's record.
    packed: bytes
    #: The bytes of the record and its buffers.
    space: int
    #: Estimated nanoseconds for one image, with the consumer's.
    cost: float
    #: What the layout points to.
    held: Any


class _Pixels(NamedTuple):
    """The buffer of a tile's pixels. See `Layout`."""

    rows: int
    row_step: int
    pitch: int
    phase_step: int
    offsets: Array


def _odd_vectors(floats: int) -> int:
    """Rows an odd number of cache lines apart do not fall on the same cache sets."""
    return (round_up(floats, LANES) // LANES | 1) * LANES


def _pixels(offer: Offer, grid: Grid) -> _Pixels:
    stride, offsets = grid.stride, np.arange(2 * grid.reach[1] + 1)
    if offer.dense:
        return _Pixels(offer.dense[0], _odd_vectors(offer.dense[1]), stride, 0, offsets)
    rows = (offer.tile[0] - 1) * grid.pitch(0) + 2 * grid.reach[0] + 1
    run = round_up(offer.tile[1], LANES) + round_up(2 * grid.reach[1] // stride, LANES)
    if stride == 1:
        return _Pixels(rows, _odd_vectors(run), 1, 0, offsets)
    row_step = _odd_vectors(grid.pitch(1) * run + LANES)
    return _Pixels(rows, row_step, grid.pitch(0), run, offsets % stride * run + offsets // stride)


def make_stage(offer: Offer, grid: Grid, border: str, centred: bool) -> Stage:
    """The stage for images whose outputs are `grid`, which may be smaller than the offer's own."""
    (height, width), pixels, is_sizes = offer.tile, _pixels(offer, grid), offer.form == SIZES
    place_step, part_step = grid.lattice[1] * (2 if offer.form == COMPLEX else 1), 0
    if offer.form <= SIZES:
        # Sizes have a margin of one on each side, for the codes' neighbours.
        place_step = _odd_vectors(offer.row_floats or width + 2 * is_sizes)
        part_step = _odd_vectors((height + _SPARE_ROWS) * place_step)
    slot_step = part_step * (1 if is_sizes else 2)

    columns = (width - 1) * grid.stride + 2 * grid.reach[1] + 1
    floats = (
        SCAN.itemsize // 4,
        pixels.rows * pixels.row_step,
        offer.slots * slot_step,
        offer.work_floats,
        columns + SPARE_PIXELS,
        2 * (2 * pixels.rows + columns),  # The twins and the other tables of tiles.py, as int64.
    )
    pixels_at, values_at, work_at, line_at, twins_at, end = accumulate(
        4 * round_up(size, LANES) for size in floats
    )
    settings = offer.settings() if offer.settings else None
    layout = Layout(
        form=offer.form,
        place_step=place_step,
        part_step=part_step,
        row_step=pixels.row_step,
        pitch=pixels.pitch,
        reach_y=grid.reach[0],
        offsets=address_of(pixels.offsets[grid.reach[1] :]),
        reach_x=grid.reach[1],
        slot_step=slot_step,
        stride=grid.stride,
        phase_step=pixels.phase_step,
        buffer_rows=pixels.rows,
        dense=bool(offer.dense),
        follows_twins=offer.follows_twins,
        rows=grid.lattice[0],
        columns=grid.lattice[1],
        tile_rows=height,
        tile_columns=width,
        down=grid.tiles(0, height),
        across=grid.tiles(1, width),
        halo=grid.halo,
        border=BORDERS.index(border),
        centred=centred,
        engine=address_of(settings[0]) if settings else 0,
        pixels_at=pixels_at,
        values_at=values_at + 4 * (place_step + LANES) * is_sizes,
        work_at=work_at,
        line_at=line_at,
        twins_at=twins_at,
    )
    cost = offer.cost + _RESPONSE_COST * math.prod(grid.lattice) * offer.filters
    packed = struct.pack(f"{len(layout)}q", *layout)
    return Stage(offer, layout, packed, end, cost, (pixels.offsets, settings))
