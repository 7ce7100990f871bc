"""Walks a scan from inside a consumer's kernel, which never returns to Python between images.

A consumer is a kernel of the form::

    scan = record(address, SCAN)
    while advance(address):
        ...  # Read filter `scan.filter` on the current tile of `scan.image`, with `parts_at`.
"""

from functools import cache
from typing import Any

import numpy as np

from .._runtime import simd
from .._runtime.jit import callback, helper, inlined
from .._runtime.pointers import call, floats, pointer, record
from ..images.pixels import LARGEST_VALUE
from .records import COMPLEX, GROUP, SCAN, SIZES
from .tiles import loader

#: The dtypes that kernels read in place. Others are converted first.
READABLE = tuple(map(np.dtype, (np.uint8, np.uint16, np.float32, np.float64)))

#: Responses tie if they differ by less than this times the range of the tile's pixels times the
#: kernel's norm.
TOLERANCE = 1e-6

_GROUP_BYTES = GROUP.itemsize


@inlined
def advance(address: int) -> bool:
    """Move on to the next filter's responses, if any. Those in a final form are not visited."""
    scan = record(address, SCAN)
    scan.slot += 1
    while scan.slot >= scan.slots:
        if scan.next_step >= scan.last_step or scan.failed:
            return False
        call(scan.take_step, (address,))
    group = record(scan.group, GROUP)
    scan.filter, scan.values = group.filters[scan.slot], scan.places[scan.slot]
    scan.unit = group.norms[scan.slot] * scan.pixel_unit
    return True


@inlined
def is_new_tile(scan: Any) -> bool:
    """Whether these are the first responses that the consumer has of this tile."""
    return scan.fresh != 0 and scan.slot == 0


@inlined
def parts_at(values: Any, at: int, part_step: int) -> tuple[Any, Any]:
    """A vector of real parts and one of imaginary parts. Rows may be read in whole vectors."""
    return simd.load(values, at), simd.load(values, at + part_step)


@inlined
def responses(scan: Any) -> tuple[Any, int, int]:
    """The current responses, with the steps to the next row and to the imaginary parts."""
    return floats(scan.values), scan.place_step, scan.part_step


@inlined
def final_place(scan: Any, filter: int, form: int) -> int:
    """The address of the tile's corner in a filter's map of the output."""
    row = (scan.image * scan.n_filters + filter) * scan.rows + scan.top
    return scan.out + (row * scan.columns + scan.left) * (8 if form == COMPLEX else 4)


@helper
def _place_tile(address: int, tile: int) -> None:
    scan = record(address, SCAN)
    scan.image, place = divmod(tile, scan.down * scan.across)
    row, column = divmod(place, scan.across)
    scan.top = row * (scan.tile_rows - 2 * scan.halo)
    scan.left = column * (scan.tile_columns - 2 * scan.halo)
    scan.height = min(scan.tile_rows, scan.rows - scan.top)
    scan.width = min(scan.tile_columns, scan.columns - scan.left)
    scan.first_row, scan.first_column = scan.halo * (row > 0), scan.halo * (column > 0)
    scan.last_row = scan.height - scan.halo * (row < scan.down - 1)
    scan.last_column = scan.width - scan.halo * (column < scan.across - 1)
    scan.pixels, scan.twins = address + scan.pixels_at, address + scan.twins_at
    scan.work, scan.loaded = address + scan.work_at, tile
    # Clearing an image's output now, and not with the whole batch's, leaves it in cache.
    out = pointer(scan.out + scan.image * scan.cleared, np.uint8)
    for at in range(scan.cleared * (place == 0)):
        out[at] = 0


@helper
def _run_group(address: int) -> None:
    scan = record(address, SCAN)
    group = record(scan.group, GROUP)
    for slot in range(group.count):
        if group.norms[slot] * scan.extent * scan.pixel_unit > LARGEST_VALUE:
            scan.failed = 1
            return
        scan.scales[slot] = group.norms[slot] * scan.pixel_unit
        if scan.form <= SIZES:
            scan.places[slot] = address + scan.values_at + 4 * slot * scan.slot_step
        else:
            scan.places[slot] = final_place(scan, group.filters[slot], scan.form)
    call(group.run, (group.job, address))
    scan.slots = group.count if scan.form <= SIZES else 0


def _stepper(load: Any) -> Any:
    @inlined
    def step(address: int) -> None:
        scan = record(address, SCAN)
        tile, group = divmod(scan.next_step, scan.n_groups)
        scan.next_step += 1
        scan.group, scan.slot, scan.slots = scan.groups + group * _GROUP_BYTES, 0, 0
        scan.fresh = tile != scan.loaded
        if scan.fresh:
            _place_tile(address, tile)
            if not load(scan, scan.source + scan.image * scan.source_image_step):
                scan.failed = 1
                return
            scan.tolerance = TOLERANCE * scan.extent
        _run_group(address)

    return step


_BYTES, _WORDS, _FLOATS, _DOUBLES = (_stepper(loader(dtype.type)) for dtype in READABLE)


# Numba caches by function, so each type of pixel needs one with a name of its own.
def _step_bytes(address: int) -> None:
    _BYTES(address)


def _step_words(address: int) -> None:
    _WORDS(address)


def _step_floats(address: int) -> None:
    _FLOATS(address)


def _step_doubles(address: int) -> None:
    _DOUBLES(address)


@cache
def stepper(dtype: np.dtype[Any]) -> Any:
    """The compiled function that takes one step, for one of the READABLE types of pixel."""
    return callback((_step_bytes, _step_words, _step_floats, _step_doubles)[READABLE.index(dtype)])
