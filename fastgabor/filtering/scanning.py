"""Runs a bank over a stack of images, and has a consumer read the responses while in cache."""

import math
import os
import struct
import threading
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from .._runtime import native
from .._runtime.arrays import Array, address_of, aligned
from .._runtime.errors import ImageError
from .._runtime.threads import free_threads, parallel_for, parallel_map
from ..images.pixels import pixel_range
from .bank import GaborBank
from .engine import Request, Tables
from .planning import plan
from .records import SCAN, SETTINGS_AT, Call, Layout
from .stages import Stage
from .stepping import READABLE, stepper
from .tiles import folded

#: `consume(address, out)` runs a kernel over the scan at `address`. Image i goes to `out[i]`.
Consumer: TypeAlias = Callable[[int, Array], None]

# An image is shared among threads in at most this many parts, each of at least these nanoseconds.
_MAX_PARTS, _PART_COST = 128, 400_000
# Even one thread returns to Python about this often, so that Ctrl-C gets through.
_LONGEST_COST = 50_000_000
# An image whose dtype or layout kernels cannot read is converted whole up to this many pixels, and
# tile by tile if it is larger.
_CONVERTED_PIXELS = 2**21
# What each thread keeps of its buffers between calls.
_KEPT_BYTES = max(8 << 20, (64 << 20) // (os.cpu_count() or 1))

_SETTINGS = struct.Struct(f"{8 * len(Layout._fields)}s{len(Call._fields)}q")
_FAILED, _IMAGE = (SCAN.fields[name][1] // 8 for name in ("failed", "image"))  # type: ignore[index]


class _Space:
    """A scan's record, followed by its buffers."""

    def __init__(self, size: int) -> None:
        self.memory = aligned((size,), np.uint8, np.empty)
        self.address, self.fields = address_of(self.memory), self.memory.data.cast("q")


class _Spaces(threading.local):
    kept: _Space | None = None

    def take(self, size: int) -> _Space:
        if self.kept and size <= len(self.kept.memory):
            return self.kept
        space = _Space(size)
        if size <= _KEPT_BYTES:
            self.kept = space
        return space


_spaces = _Spaces()


class _Work(NamedTuple):
    """One stage of a scan."""

    stage: Stage
    tables: Tables
    consume: Consumer
    pooled: bool

    def run(
        self, source: Array, corner: tuple[int, int], steps: range, out: Array, clear: bool = False
    ) -> None:
        """Take some steps. The first pixel of `source` lies at `corner` in the image."""
        stage, tables, consume, _ = self
        space = _spaces.take(stage.space)
        call = Call(
            stepper(source.dtype).address,
            tables.address,
            tables.groups,
            steps.start,
            steps.stop,
            address_of(source),
            source.strides[0],
            source.strides[1],
            source.shape[1],
            source.shape[2],
            *corner,
            address_of(out),
            out.shape[1],
            out.nbytes // len(out) * clear,
        )
        _SETTINGS.pack_into(space.fields, SETTINGS_AT, stage.packed, *call)
        consume(space.address, out)
        if space.fields[_FAILED]:
            pixel_range(source[space.fields[_IMAGE]])
            raise ImageError("the pixels are so large that responses could overflow float32")

    def run_on(self, image: Array, steps: range, out: Array) -> Array:
        """Take some steps on one image of any size and type."""
        if _is_readable(image):
            self.run(image[None], (0, 0), steps, out)
            return out
        groups = self.tables.groups
        for tile in range(steps.start // groups, -(-steps.stop // groups)):
            some = range(max(steps.start, tile * groups), min(steps.stop, (tile + 1) * groups))
            self.run(*_padded_tile(image, self.stage.layout, tile), some, out)
        return out

    def cover(
        self, stack: Array, out: Array, accumulates: bool, clear: bool, n_jobs: int | None
    ) -> None:
        """Take every step: for small images all at once, and for large ones in parts."""
        layout, cost, threads = self.stage.layout, self.stage.cost, free_threads(n_jobs)
        tiles, groups = layout.down * layout.across, self.tables.groups
        if accumulates:
            most = cost // max(_PART_COST, 16 * out.nbytes // len(out))
        else:  # Then parts are only for the threads, and for Ctrl-C to get through.
            most = min(cost // _PART_COST, max(8 * (threads - 1), cost // _LONGEST_COST))
        if most <= 1 and _is_readable(stack):
            self.run(stack, (0, 0), range(len(stack) * tiles * groups), out, clear)
            return
        most = min(max(1, most), _MAX_PARTS, tiles if self.pooled else _MAX_PARTS)
        parts = _parts(tiles, groups, int(most), threads)
        for at, image in enumerate(stack):
            if clear:
                out[at] = 0
            self._share(image, parts, out[at : at + 1], accumulates, n_jobs)

    def _share(
        self, image: Array, parts: list[range], out: Array, accumulates: bool, n_jobs: int | None
    ) -> None:
        if not accumulates:
            parallel_for(len(parts), lambda at: self.run_on(image, parts[at], out), n_jobs)
            return
        sums = parallel_map(
            len(parts), lambda at: self.run_on(image, parts[at], np.full_like(out, 0)), n_jobs
        )
        for part in sums:
            np.add(out, part, out=out)


def scan(
    stack: Array,
    bank: GaborBank,
    request: Request,
    consume: Consumer,
    out: Array,
    n_jobs: int | None,
    accumulates: bool = False,
    clear: bool = False,
) -> None:
    """Have `consume` read every requested response to the images (n, H, W) of `stack`.

    Small images all go in one call, and a large one is shared among threads. A consumer either
    writes a part of `out` that belongs to its tile alone, or `accumulates` into it. Then each part
    gets a zeroed `out` of its own, and these are added in an order that no thread count changes.
    With `clear`, `out` starts from zero.
    """
    shape = stack.shape[1:]
    if not _is_readable(stack) and math.prod(shape) <= _CONVERTED_PIXELS:
        stack = _readable(stack)
    stages = plan(bank, shape, request, request.border or bank.border, native.variant)

    def run(index: int) -> None:
        stage = stages[index]
        tables = stage.offer.tables(bank, *stage.offer.arguments)
        work = _Work(stage, tables, consume, request.pooled)
        work.cover(stack, out, accumulates, clear and index == 0, n_jobs)

    # A stage of one tile may be too small to share. Then each thread takes stages of its own.
    apart = not (accumulates or request.pooled)
    if len(stages) > 1 and apart and all(map(_is_one_piece, stages)):
        parallel_for(len(stages), run, n_jobs)
        return
    for index in range(len(stages)):
        run(index)


def _is_one_piece(stage: Stage) -> bool:
    layout = stage.layout
    return layout.down * layout.across == 1 and not layout.dense and stage.cost > _PART_COST / 2


def _parts(tiles: int, groups: int, most: int, threads: int) -> list[range]:
    """Runs of steps. Each loads its tiles, so a tile is divided only to keep the threads busy.

    Groups write to different results, so dividing a tile changes no sum.
    """
    count = min(tiles, most)
    edges = [tiles * part // count * groups for part in range(count + 1)]
    if count == tiles < 2 * threads:
        each = min(groups, most // tiles, threads // math.gcd(tiles, threads))
        edges = [groups * part // each for part in range(tiles * each + 1)]
    return list(map(range, edges, edges[1:]))


def _is_readable(pixels: Array) -> bool:
    """Whether kernels can read these pixels in place, with no copy."""
    in_rows = pixels.strides[-1] == pixels.itemsize or pixels.shape[-1] == 1
    return pixels.dtype in READABLE and in_rows and pixels.flags.aligned


def _readable(pixels: Array) -> Array:
    exact = (dtype for dtype in READABLE if np.can_cast(pixels.dtype, dtype))
    return np.array(pixels, next(exact, np.float64), order="C")


def _padded_tile(image: Array, layout: Layout, tile: int) -> tuple[Array, tuple[int, int]]:
    """A readable copy of all that a tile reads, as a stack of one, and its corner in the image."""
    places, sides = divmod(tile, layout.across), (layout.tile_rows, layout.tile_columns)
    reaches, corner, picks = (layout.reach_y, layout.reach_x), [], []
    for place, side, reach, length in zip(places, sides, reaches, image.shape, strict=True):
        start = place * (side - 2 * layout.halo) * layout.stride - reach
        stop = start + (side - 1) * layout.stride + 2 * reach + 1
        corner.append(start)
        picks.append(folded(start, stop, length, layout.border))
    rows, columns = picks
    if all(np.all(np.diff(some) == 1) and some[0] >= 0 for some in picks):
        pixels = _readable(image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1])
    else:
        pixels = _readable(image[np.ix_(rows, columns)])
        pixels[rows < 0], pixels[:, columns < 0] = 0, 0
    return pixels[None], (corner[0], corner[1])
