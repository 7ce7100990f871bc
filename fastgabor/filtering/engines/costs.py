"""The planner's costs that depend on the instruction set."""

from typing import NamedTuple

from ..._runtime import native


class Costs(NamedTuple):
    #: Nanoseconds for one multiply-add on one pixel, in the direct and the separable engine.
    direct_tap: float
    separable_tap: float
    #: How many times as long the FFT engine takes as with AVX-512.
    fft_factor: float
    #: For maps of up to this many floats, the separable engine writes the output itself. It writes
    #: in vertical strips, which for larger maps revisit pages that have left the cache, and cost
    #: more than a copy. That happens sooner where a strip is narrower than a cache line.
    written_floats: int


COSTS = {
    "avx512": Costs(0.0078, 0.0080, 1, 768 * 768),
    "avx2": Costs(0.0145, 0.0160, 1.6, 160 * 160),
    "baseline": Costs(0.045, 0.048, 2.5, 160 * 160),
    # These are untimed. They are SSE2's, above, times the ratios of instructions that
    # platforms/instructions.py counts: 0.55, 0.57 and 1.12.
    "neon": Costs(0.025, 0.027, 2.8, 160 * 160),
}


def costs() -> Costs:
    """Those of the variant in use."""
    return COSTS[native.variant.name]
