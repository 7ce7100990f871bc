"""Runs a bank over one image and hands the responses, still in cache, to a consumer."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from .._runtime import native
from .._runtime.arrays import Array
from .._runtime.errors import ImageError, InputError
from .._runtime.threads import free_threads, parallel_for, parallel_map
from ..images.pixels import LARGEST_VALUE, pixel_range
from .bank import GaborBank
from .fft import FFTEngine
from .responses import Responses
from .separable import DIRECT_PIXELS, SeparableEngine
from .tiles import Span

METHODS = ("auto", "fft", "separable")

# An image is shared among threads in at most this many parts, each at least this much work.
_MAX_PARTS = 128
_PART_RESPONSES = 2**20

Engine: TypeAlias = FFTEngine | SeparableEngine


Consumer: TypeAlias = Callable[[Responses, Array], None]


@lru_cache(maxsize=32)
def _stages(bank: GaborBank) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    """The separable and the other filters of each size, so that small ones need less padding."""
    stages: dict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for index, one in enumerate(bank.filters):
        stages[round(2 * math.log2(max(*one.shape, 16)))][not one.axis_envelopes].append(index)
    return [(tuple(separable), tuple(others)) for separable, others in stages.values()]


def _engines(
    bank: GaborBank, shape: tuple[int, int], method: str, halo: int, large: bool
) -> list[Engine]:
    """The cheapest engines that `method` allows, by a fixed rule and never by timing."""
    if method == "separable":
        if native.variant is None:
            raise InputError("method='separable' needs the compiled core, which is not available")
        if not all(one.axis_envelopes for one in bank.filters):
            raise InputError("method='separable' needs round Gabor envelopes and odd windows")
    engines: list[Engine] = []
    for separable, others in _stages(bank):
        options: list[list[Engine]] = []
        if method != "separable":
            options.append([FFTEngine(bank, separable + others, shape, halo)])
        # A second engine has the tile to prepare again, which a few filters do not repay.
        if method != "fft" and native.variant and len(separable) > len(others):
            options.append([SeparableEngine(bank, separable, shape, halo, large)])
            options[-1] += [FFTEngine(bank, others, shape, halo)] if others else []
        engines += min(options, key=lambda option: sum(engine.cost() for engine in option))
    return engines


@lru_cache(maxsize=512)
def _plan(
    bank: GaborBank,
    shape: tuple[int, int],
    border: str,
    method: str,
    halo: int,
    large: bool,
    variant: object,
) -> list[tuple[Engine, list[Span], list[Span]]]:
    return [
        (engine, *engine.spans(border)) for engine in _engines(bank, shape, method, halo, large)
    ]


def scan(
    image: Array,
    bank: GaborBank,
    consume: Consumer,
    out: Array,
    *,
    accumulates: bool,
    border: str | None = None,
    method: str = "auto",
    halo: int = 0,
    magnitudes: bool = False,
    n_jobs: int | None = None,
) -> Array:
    """Call `consume(responses, out)` until every filter has covered `image`, and return `out`.

    A consumer either writes a part of `out` that belongs to its tile alone, or `accumulates`
    into it. Then each thread gets a zeroed `out` of its own, and these are added in an order
    that does not depend on the thread count. Tiles overlap by `halo` pixels on each side.
    `magnitudes` says that the consumer only writes them, which the separable engine does itself.
    """
    border = border or bank.border
    low, high = pixel_range(image)
    # Centring spends float32's digits on the contrast, and makes a flat image exactly zero.
    centred = bank.zero_sum and border != "constant"
    offset, extent = ((low + high) / 2, high - low) if centred else (0.0, max(-low, high))
    gain = 1 / extent if extent > 1e-300 else 0.0
    units = bank.norms * extent
    if bank.largest_norm * extent > LARGEST_VALUE:
        raise ImageError("the pixels are so large that responses could overflow float32")

    magnitudes = bool(
        magnitudes and native.variant and image.size <= DIRECT_PIXELS[native.variant.name]
    )
    # Separable results do not depend on the tiles, so one thread may take larger ones.
    large = magnitudes and free_threads(n_jobs) == 1
    plan = _plan(bank, image.shape, border, method, halo, large, native.variant)
    tiles = [
        (engine, row, column)
        for engine, rows, columns in plan
        for row in rows
        for column in columns
    ]
    work = image.size * len(bank)
    parts = min(len(tiles), _MAX_PARTS, work // max(_PART_RESPONSES, 16 * accumulates * out.nbytes))

    def run(some: list[tuple[Engine, Span, Span]], target: Array) -> Array:
        for engine, rows, columns in some:
            if magnitudes and isinstance(engine, SeparableEngine):
                engine.write_magnitudes(image, rows, columns, offset, gain, units, target)
                continue
            for block in engine.filter(image, rows, columns, offset, gain):
                consume(Responses(*block, rows, columns, units), target)
        return target

    if parts <= 1:
        run(tiles, out)
    elif accumulates:
        edges = [len(tiles) * part // parts for part in range(parts + 1)]

        def sum_part(part: int) -> Array:
            return run(tiles[edges[part] : edges[part + 1]], np.zeros_like(out))

        for partial in parallel_map(parts, sum_part, n_jobs):
            np.add(out, partial, out=out)
    else:
        parallel_for(len(tiles), lambda index: run([tiles[index]], out), n_jobs)
    return out
