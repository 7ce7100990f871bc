"""Magnitude and phase of vectors of responses, and rows of responses in their final forms."""

import math
from typing import Any

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.jit import helper, inlined
from .._runtime.pointers import floats
from .._runtime.simd import LANES
from .records import COMPLEX, MAGNITUDE, PHASE, REAL

# The largest float32 below 2 pi. The nearest one lies above it, outside [0, 2 pi).
_LAST_PHASE = np.nextafter(np.float32(2 * math.pi), np.float32(0))

# arctan(r) / (2 pi r) in falling powers of r^2: a least-squares fit at Chebyshev points of [0, 1].
_ARCTAN = (
    0.000381675678032,
    -0.00225241614619,
    0.00626201699027,
    -0.0114502186242,
    0.016675521549,
    -0.0225280735007,
    0.0318069318483,
    -0.0530503596075,
    0.159154922587,
)


@inlined
def load_parts(values: Array, at: int) -> tuple[Any, Any]:
    """The real and imaginary parts of LANES responses, from flat float position `at` on."""
    low, high = simd.load(values, at), simd.load(values, at + LANES)
    return simd.evens(low, high), simd.odds(low, high)


@inlined
def magnitude(real: Any, imag: Any) -> Any:
    """sqrt(real^2 + imag^2). The squares must not overflow; the engines' scaled parts do not."""
    return simd.sqrt(simd.multiply_add(real, real, imag * imag))


@inlined
def snapped(part: Any, tolerance: Any) -> Any:
    """A real or imaginary part, or zero if it is within `tolerance` of zero."""
    return simd.where(simd.absolute(part) > tolerance, part, 0)


@inlined
def signed_size(real: Any, imag: Any, tolerance: Any) -> Any:
    """The bits of the magnitude of the `snapped` parts, with their signs in place of the last two.

    Bit 0 is set for a negative real part, and bit 1 for a negative imaginary one. That moves a
    magnitude by far less than the tolerance.
    """
    real, imag = snapped(real, tolerance), snapped(imag, tolerance)
    size = simd.reinterpret(magnitude(real, imag), np.int32) & ~3
    size = simd.where(real < 0, size | 1, size)
    return simd.where(imag < 0, size | 2, size)


@inlined
def turns(real: Any, imag: Any) -> Any:
    """The phase over 2 pi, in [0, 1]: within 2e-9 before rounding, and exact at eighths."""
    x, y = simd.absolute(real), simd.absolute(imag)
    steep = y > x
    small, large = simd.where(steep, x, y), simd.where(steep, y, x)
    ratio = simd.where(large > 0, small / large, 0)
    square = ratio * ratio
    series = simd.multiply_add(square, _ARCTAN[0], _ARCTAN[1])
    for coefficient in _ARCTAN[2:]:
        series = simd.multiply_add(series, square, coefficient)
    turn = simd.where(ratio < 1, series * ratio, 0.125)
    turn = simd.where(steep, 0.25 - turn, turn)
    turn = simd.where(real < 0, 0.5 - turn, turn)
    return simd.where(imag < 0, 1 - turn, turn)


@helper
def write_row(
    form: int, source: int, gap: int, width: int, scale: Any, to: int, ahead: int
) -> None:
    """Write `width` responses, whose imaginary parts lie `gap` floats after the real ones.

    A tile's rows are too short for the CPU to prefetch by itself, so this prefetches the output
    that lies `ahead` floats further on.
    """
    values, out = floats(source), floats(to)
    for x in range(0, width, LANES):
        real, imag = simd.load(values, x), simd.load(values, x + gap)
        if form == COMPLEX:
            real, imag, at = real * scale, imag * scale, 2 * x
            simd.prefetch_to_write(out, at + ahead)
            simd.prefetch_to_write(out, at + ahead + LANES)
            simd.store_first(out, at, simd.zip_low(real, imag), 2 * width - at)
            simd.store_first(out, at + LANES, simd.zip_high(real, imag), 2 * width - at - LANES)
            continue
        if form == MAGNITUDE:
            result = magnitude(real, imag) * scale
        elif form == PHASE:
            result = turns(real, imag) * (2 * math.pi)
            result = simd.where(result < _LAST_PHASE, result, _LAST_PHASE)
        else:
            result = (real if form == REAL else imag) * scale
        simd.prefetch_to_write(out, x + ahead)
        simd.store_first(out, x, result, width - x)
