"""Copies a tile's pixels out of an image: padded, centred and scaled.

Centre and scale come from the padded tile alone, so a distant pixel changes nothing.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from .._runtime import simd
from .._runtime.jit import helper, inlined, intrinsic, kernel
from .._runtime.pointers import floats, pointer
from .._runtime.simd import LANES
from ..images.pixels import LARGEST_VALUE
from .bank import BORDERS

_SYMMETRIC, _REFLECT, _EDGE, _WRAP, _CONSTANT = range(len(BORDERS))
# A tile's brightness is the mean of _SAMPLES pixels. They lie irrational shares of the tile's sides
# apart (here in 65,536ths), which spreads them evenly and keeps them out of step with stripes.
_SAMPLES, _DOWN, _ACROSS = 32, 49471, 37345
# The longest stride that `_deal` handles, and the zeros that it may read after a line's end.
_MOST_DEALT = 14
SPARE_PIXELS = _MOST_DEALT * LANES


@inlined
def _fold(position: int, length: int, border: int) -> int:
    """The pixel that `np.pad` would put at a position, or -1 for zero."""
    if 0 <= position < length:
        return position
    if border == _CONSTANT:
        return -1
    if border == _EDGE:
        return 0 if position < 0 else length - 1
    if border == _WRAP:
        return position % length
    repeated = int(border == _SYMMETRIC)
    period = max(1, 2 * length - 2 + 2 * repeated)
    position %= period
    return position if position < length else period - repeated - position


@kernel
def folded(start: int, stop: int, length: int, border: int) -> Any:
    """`_fold` of the positions start..stop-1."""
    return np.array([_fold(position, length, border) for position in range(start, stop)])


@inlined
def _tables(scan: Any) -> Any:
    """The source row of each padded row, and the source column of each column past the image."""
    rows = scan.twins + 8 * scan.buffer_rows
    return pointer(rows, np.int64), pointer(rows + 8 * scan.buffer_rows, np.int64)


class _Extents(NamedTuple):
    """The size of a padded tile in pixels, and how its columns lie in the source."""

    rows: int
    columns: int
    #: The source column of its column 0. Its columns first..last-1 lie within the source.
    left: int
    first: int
    last: int


@inlined
def _extents(scan: Any) -> _Extents:
    rows = (scan.height - 1) * scan.pitch + 2 * scan.reach_y + 1
    columns = (scan.width - 1) * scan.stride + 2 * scan.reach_x + 1
    left = scan.left * scan.stride - scan.reach_x - scan.source_left
    first = min(max(0, -left), columns)
    return _Extents(
        rows, columns, left, first, max(first, min(columns, scan.source_columns - left))
    )


@helper
def _locate(scan: Any) -> None:
    """Fill the `_tables`, and find each row's twin (see records.py)."""
    rows, columns, left, first, last = _extents(scan)
    sources, picks = _tables(scan)
    twins = pointer(scan.twins, np.int64)
    top = position = scan.top * scan.stride - scan.reach_y - scan.source_top
    phase = 0
    for row in range(rows):
        source = sources[row] = _fold(position + phase, scan.source_rows, scan.border)
        present = source >= 0 and scan.pitch == scan.stride and 0 <= source - top < rows
        twins[row] = source - top if present else row
        phase += 1
        if phase == scan.pitch:
            position, phase = position + scan.stride, 0
    for index in range(columns - (last - first)):
        x = index if index < first else index + last - first
        picks[index] = _fold(left + x, scan.source_columns, scan.border)


@intrinsic
def _deal(typing: Any, stride: Any, source: Any, target: Any, step: Any) -> Any:
    """Deal `stride` vectors at `source` out to as many at `target`, `step` bytes apart."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        stride, source, target, step = values
        done, vector = builder.append_basic_block(), ir.VectorType(ir.FloatType(), LANES)
        switch = builder.switch(stride, done)
        for count in range(2, _MOST_DEALT + 1):  # A shuffle's order must be a constant.
            builder.position_at_end(builder.append_basic_block())
            switch.add_case(count, builder.block)
            wide = ir.VectorType(ir.FloatType(), count * LANES).as_pointer()
            pixels = builder.load(builder.inttoptr(source, wide), align=4)
            for phase in range(count):
                order = list(range(phase, count * LANES, count))
                mask = ir.Constant(ir.VectorType(ir.IntType(32), LANES), order)
                place = builder.add(target, builder.mul(step, step.type(phase)))
                dealt = builder.shuffle_vector(pixels, pixels, mask)
                builder.store(dealt, builder.inttoptr(place, vector.as_pointer()), align=4)
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(*[types.int64] * 4), emit


@helper
def _split(scan: Any, line: int, row: int) -> None:
    """Deal a line of pixels out by column modulo the stride."""
    source, stride = floats(line), scan.stride
    count, last_phase = scan.width + 2 * scan.reach_x // stride, 2 * scan.reach_x % stride
    if stride <= min(_MOST_DEALT, 2 * scan.reach_x + 1):
        for x in range(0, count, LANES):
            _deal(stride, line + 4 * x * stride, row + 4 * x, 4 * scan.phase_step)
        return
    for phase in range(min(stride, 2 * scan.reach_x + 1)):
        target = floats(row + 4 * phase * scan.phase_step)
        # The spare lanes must not hold denormal numbers, which are slow.
        simd.store(target, count - 1, simd.convert(0, np.float32))
        for x in range(count - (phase > last_phase)):
            target[x] = source[x * stride + phase]


@inlined
def _clear(address: int, start: int, stop: int) -> None:
    target = floats(address)
    for x in range(start, stop, LANES):
        simd.store_first(target, x, simd.convert(0, np.float32), stop - x)


def loader(dtype: Any) -> Callable[[Any, int], bool]:
    """Make `load(scan, image)` for pixels of `dtype` at the address `image`. False if they are bad.

    The centre is a float32 wherever it can be and the gain a power of two, so that the same
    numbers give the same tile in every dtype.
    """
    exact = np.float64 if dtype == np.float64 else np.float32
    most_shift = 1000 if dtype == np.float64 else 126

    @inlined
    def line_of(scan: Any, image: int, row: int) -> Any:
        return pointer(image + row * scan.source_row_step, dtype)

    @inlined
    def measure(scan: Any, image: int) -> tuple[float, float]:
        """The least and the greatest pixel, or NaN if any is not finite."""
        rows, columns, left, first, last = _extents(scan)
        sources, picks = _tables(scan)
        twins = pointer(scan.twins, np.int64)
        low, high, spoilt = math.inf, -math.inf, 0.0
        lows, highs = simd.convert(low, exact), simd.convert(high, exact)
        spoils = simd.convert(0, exact)  # Zero, until it meets NaN or infinity.
        # The border's columns mostly repeat the tile's own, and then need no measuring. They do
        # need it if the border wraps, or is at least as wide as the part inside the image.
        overhangs = columns - last >= last - first and left > 0 and scan.border != _CONSTANT
        outside = (columns - (last - first)) * (scan.border == _WRAP or overhangs)
        short = (last - first) * (last - first < LANES)
        for row in range(rows):
            if sources[row] < 0 or twins[row] != row:
                continue
            line = line_of(scan, image, sources[row])
            for x in range(first, last - short, 2 * LANES):
                a = simd.convert(simd.load(line, left + min(x, last - LANES)), exact)
                b = simd.convert(simd.load(line, left + min(x + LANES, last - LANES)), exact)
                less, more = simd.where(a < b, a, b), simd.where(a > b, a, b)
                lows = simd.where(less < lows, less, lows)
                highs = simd.where(more > highs, more, highs)
                spoils += simd.multiply_add(a, 0, b * 0)
            for index in range(short + outside):
                value = float(line[left + first + index if index < short else picks[index - short]])
                low, high, spoilt = min(low, value), max(high, value), spoilt + value * 0
        spoilt += simd.total(spoils)
        return min(low, -simd.greatest(0 - lows)) + spoilt, max(high, simd.greatest(highs)) + spoilt

    @inlined
    def brightness(scan: Any, image: int, low: float, high: float) -> float:
        """The mean of a sample. Unlike the middle of the range, it barely follows one hot pixel."""
        total = 0.0
        for index in range(_SAMPLES):
            y = (scan.top + (index * _DOWN % 2**16 * scan.height >> 16)) * scan.stride
            x = (scan.left + (index * _ACROSS % 2**16 * scan.width >> 16)) * scan.stride
            line = line_of(scan, image, _fold(y - scan.source_top, scan.source_rows, scan.border))
            total += line[_fold(x - scan.source_left, scan.source_columns, scan.border)]
        mean = min(max(total / _SAMPLES, low), high)
        return float(np.float32(mean)) if low <= np.float32(mean) <= high else mean

    @inlined
    def scaled(pixels: Any, gain: Any, shift: Any) -> Any:
        return simd.convert(simd.convert(pixels, exact) * gain - shift, np.float32)

    @inlined
    def border(
        line: Any, picks: Any, x: int, stop: int, target: Any, gain: Any, shift: Any
    ) -> None:
        """Write the pixels `picks[x:stop]` of a line to `target[x:stop]`."""
        start = x
        while x < stop:
            at = min(x, stop - LANES)  # The last vector overlaps the one before.
            # A mirrored run falls by one at each step, which a wrapped one never does.
            falls = at >= start and picks[at + 1] == picks[at] - 1
            if falls and picks[at] - picks[at + LANES - 1] == LANES - 1:
                pixels = scaled(simd.load(line, picks[at + LANES - 1]), gain, shift)
                simd.store(target, at, simd.backward(pixels, pixels))
                x += LANES
            else:
                target[x] = exact(line[picks[x]]) * gain - shift if picks[x] >= 0 else exact(0)
                x += 1

    @inlined
    def copy(scan: Any, image: int, gain: Any, shift: Any) -> None:
        """Fill the buffer with pixel x `gain` - `shift`."""
        rows, columns, left, first, last = _extents(scan)
        sources, picks = _tables(scan)
        twins, row_step = pointer(scan.twins, np.int64), scan.row_step
        spare, inside = scan.pixels - scan.pixels_at + scan.line_at, last - first
        short = inside * (inside < LANES)
        _clear(spare, columns, columns + SPARE_PIXELS)
        for row in range(rows):
            start = scan.pixels + 4 * row * row_step
            if twins[row] != row:
                continue
            if sources[row] < 0:
                _clear(start, 0, row_step)
                continue
            line = line_of(scan, image, sources[row])
            to = spare if scan.phase_step else start
            target = floats(to)
            _clear(to, columns, columns if scan.phase_step else row_step)
            for x in range(first, last - short, LANES):
                at = min(x, last - LANES)
                simd.store(target, at, scaled(simd.load(line, left + at), gain, shift))
            for x in range(first, first + short):
                target[x] = exact(line[left + x]) * gain - shift
            border(line, picks, 0, first, target, gain, shift)
            border(line, picks, first, columns - inside, floats(to + 4 * inside), gain, shift)
            if scan.phase_step:
                _split(scan, spare, start)
        pixels = floats(scan.pixels)
        for row in range(0 if scan.follows_twins else rows):
            for x in range(0, row_step * (twins[row] != row), LANES):
                simd.store(pixels, row * row_step + x, simd.load(pixels, twins[row] * row_step + x))
        _clear(scan.pixels, rows * row_step, scan.dense * scan.buffer_rows * row_step)

    @inlined
    def load(scan: Any, image: int) -> bool:
        _locate(scan)
        low, high = measure(scan, image)
        if not -LARGEST_VALUE <= low <= high <= LARGEST_VALUE:
            return False
        # Centring spends float32's digits on the contrast, and makes a flat tile exactly zero.
        centre = brightness(scan, image, low, high) if scan.centred else 0.0
        extent = high - low if scan.centred else max(-low, high)
        power = min(max(1 - math.frexp(extent)[1], -most_shift), most_shift) if extent else 0
        gain = math.ldexp(1.0, power)
        scan.extent, scan.pixel_unit = extent * gain, 1 / gain if extent else 0.0
        copy(scan, image, exact(gain), exact(centre * gain))
        return True

    return load
