"""Runs a bank over a stack of images: into maps, or past a consumer while they are in cache."""

import math
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ..._runtime import native
from ..._runtime.arrays import Array, aligned
from ..._runtime.errors import ImageError
from ..._runtime.native import core
from ..._runtime.threads import check_jobs, free_threads, parallel_for, parallel_map
from ...images.pixels import READABLE, pixel_range, readable_copy
from ..bank import BORDERS, GaborBank
from ..engines.offers import Request
from ..records import FFT
from .planner import Stage, plan

#: `consume(address, out)` runs a Numba kernel over the scan at `address`. Image i goes to `out[i]`.
type Consumer = Callable[[int, Array], None]

# An image's steps are shared among threads in at most this many parts.
_MAX_PARTS = 128
# A part takes at least this many nanoseconds.
_PART_COST = 400_000
# Even one thread returns to Python about this often, so that Ctrl-C gets through.
_LONGEST_COST = 50_000_000
# An image whose dtype or layout the core cannot read is converted whole up to this many pixels, and
# tile by tile if it is larger.
_CONVERTED_PIXELS = 2**21
# What each thread keeps of its buffers between calls.
_KEPT_BYTES = max(8 << 20, (64 << 20) // (os.cpu_count() or 1))


class _Spaces(threading.local):
    """Each thread's space for a scan's buffers."""

    kept = np.empty(0, np.uint8)


_spaces = _Spaces()


def _space(size: int) -> Array:
    space = _spaces.kept
    if size > len(space):
        space = aligned((size,), np.uint8, np.empty)
        if size <= _KEPT_BYTES:
            _spaces.kept = space
    return space


@dataclass(slots=True)
class Sink:
    """Where responses go. By default each filter has a map of its own in the output.

    A consumer either writes a part of the output that belongs to its tile alone, or `accumulates`
    into it. Then each part of an image gets a zeroed output of its own, and these are added in an
    order that no thread count changes.
    """

    consume: Consumer | None = None
    accumulates: bool = False
    #: A `core.Pooling`, by which several filters share a map.
    pool: Any = None
    #: A `core.Mixing`, if the bank is a basis for the pool's filters.
    mixing: Any = None
    #: Whether the output starts from zero.
    clears: bool = False
    #: The fewest planes to keep at once. With 0, an engine may write to the maps itself.
    planes: int = 1


def scan(
    bank: GaborBank, request: Request, sink: Sink, n_jobs: int | None, stack: Array, out: Array
) -> None:
    """Send every requested response to the images (n, H, W) of `stack` through `sink` to `out`.

    Small images all go in one call, and a large one is shared among threads.
    """
    check_jobs(n_jobs)
    stages = plan(bank, stack.shape[1:], request, sink.planes, bank.border, native.variant)
    if not _is_readable(stack) and math.prod(stack.shape[1:]) <= _CONVERTED_PIXELS:
        stack = readable_copy(stack)
    # A stage of one tile may be too small to share. Then each thread takes stages of its own.
    shares_results = sink.accumulates or sink.pool
    if len(stages) > 1 and not shares_results and all(map(_is_one_tile, stages)):
        parallel_for(len(stages), partial(_run, bank, stages, sink, n_jobs, stack, out), n_jobs)
        return
    for index in range(len(stages)):
        _run(bank, stages, sink, n_jobs, stack, out, index)


def _run(
    bank: GaborBank,
    stages: list[Stage],
    sink: Sink,
    n_jobs: int | None,
    stack: Array,
    out: Array,
    index: int,
) -> None:
    """Take every step of one stage."""
    stage = stages[index]
    # The groups point into other arrays, which stay alive for as long as `tables` is held.
    tables = stage.offer.tables(bank, *stage.offer.arguments)
    clears = sink.clears and index == 0
    if _most_parts(stage, sink, out, n_jobs) == 1 and _is_readable(stack):
        steps = len(stack) * stage.tiling.tiles * len(tables.groups)
        _take_steps(stage, tables.groups, stack, stage.corner, 0, steps, sink, out, clears)
        return
    for at, image in enumerate(stack):
        if clears:
            out[at] = 0
        _share(stage, tables.groups, image, sink, out[at : at + 1], n_jobs)


def _take_steps(
    stage: Stage,
    groups: Array,
    stack: Array,
    corner: tuple[int, int],
    first: int,
    last: int,
    sink: Sink,
    out: Array,
    clears: bool = False,
) -> None:
    """Take the steps first..last-1. The first pixel of `stack` lies at `corner` in its image."""
    tiling = stage.tiling
    size = tiling.space
    if sink.mixing:
        size += sink.mixing.space
    space = _space(size)
    failed = core.run_scan(
        tiling,
        groups,
        stack,
        corner,
        first,
        last,
        space,
        out,
        clears,
        sink.pool,
        sink.mixing,
        sink.consume,
    )
    if failed is not None:
        pixel_range(stack[failed])  # This raises for NaN and infinity, and names the cause.
        raise ImageError("the pixels are so large that responses could overflow float32")


def _most_parts(stage: Stage, sink: Sink, out: Array, n_jobs: int | None) -> int:
    """Into how many parts it pays to cut the work on one image."""
    if stage.cost < 2 * _PART_COST:
        return 1
    most = stage.cost // _PART_COST
    if sink.accumulates:  # Each part needs an output of its own.
        most = min(most, stage.cost // (16 * out.nbytes // len(out)))
    else:  # Then parts are only for the threads, and for Ctrl-C to get through.
        for_threads = 8 * (free_threads(n_jobs) - 1)
        for_interrupts = stage.cost // _LONGEST_COST
        most = min(most, max(for_threads, for_interrupts))
    if sink.pool:  # Filters share a map, so one thread must take all the filters of a tile.
        most = min(most, stage.tiling.tiles)
    return int(min(max(most, 1), _MAX_PARTS))


def _share(
    stage: Stage, groups: Array, image: Array, sink: Sink, out: Array, n_jobs: int | None
) -> None:
    """Take every step on one image of any size and type, in parts."""
    most = _most_parts(stage, sink, out, n_jobs)
    parts = _parts(stage.tiling.tiles, len(groups), most, free_threads(n_jobs))

    def take(index: int, target: Array) -> Array:
        first = parts[index].start
        last = parts[index].stop
        if _is_readable(image):
            _take_steps(stage, groups, image[None], stage.corner, first, last, sink, target)
            return target
        for tile in range(first // len(groups), -(-last // len(groups))):
            pixels, corner = _padded_tile(image, stage, tile)
            steps = max(first, tile * len(groups)), min(last, (tile + 1) * len(groups))
            _take_steps(stage, groups, pixels[None], corner, *steps, sink, target)
        return target

    if not sink.accumulates:
        parallel_for(len(parts), lambda index: take(index, out), n_jobs)
        return
    for sums in parallel_map(len(parts), lambda index: take(index, np.full_like(out, 0)), n_jobs):
        np.add(out, sums, out=out)


def _is_one_tile(stage: Stage) -> bool:
    """Whether a stage is worth a thread, but is not well divided among several."""
    return stage.cost > _PART_COST / 2 and stage.tiling.tiles == 1 and stage.offer.engine != FFT


def _parts(tiles: int, groups: int, most: int, threads: int) -> list[range]:
    """Runs of steps. Each loads its tiles, so a tile is divided only to keep the threads busy.

    Groups write to different results, so dividing a tile changes no sum.
    """
    count = min(tiles, most)
    edges = [tiles * part // count * groups for part in range(count + 1)]
    if count == tiles and tiles < 2 * threads:
        # Divide each tile so that the number of parts is a multiple of the number of threads.
        each = min(groups, most // tiles, threads // math.gcd(tiles, threads))
        edges = [groups * part // each for part in range(tiles * each + 1)]
    return [range(start, stop) for start, stop in pairwise(edges)]


def _is_readable(pixels: Array) -> bool:
    """Whether the core can read these pixels in place, with no copy."""
    in_rows = pixels.strides[-1] == pixels.itemsize or pixels.shape[-1] == 1
    return in_rows and pixels.dtype in READABLE and pixels.flags.aligned


def _padded_tile(image: Array, stage: Stage, tile: int) -> tuple[Array, tuple[int, int]]:
    """A readable copy of all that a tile reads, and its corner in the image."""
    window = stage.tiling.window(tile)
    rows, columns = (np.empty(len(positions), np.int64) for positions in window)
    for positions, length, picks in zip(window, image.shape, (rows, columns), strict=True):
        core.pixels_at(positions.start, length, BORDERS.index(stage.border), picks)
    is_inside = all(picks[0] >= 0 and np.all(np.diff(picks) == 1) for picks in (rows, columns))
    if is_inside:
        pixels = readable_copy(image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1])
    else:
        pixels = readable_copy(image[np.ix_(rows, columns)])
        pixels[rows < 0] = 0  # A pick of -1 stands for the constant border.
        pixels[:, columns < 0] = 0
    return pixels, (window[0].start, window[1].start)
