"""Magnitude and phase of vectors of responses, for the kernels that consume them."""

from typing import Any

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.jit import inlined
from .._runtime.simd import LANES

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
    """The parts must be small enough to square, as the engines' are."""
    return simd.sqrt(simd.multiply_add(real, real, imag * imag))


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
