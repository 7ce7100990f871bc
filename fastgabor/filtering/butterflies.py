"""The FFT engine's Numba steps, before and after FFTW.

FFTW is more than twice as quick per point where one straight-line routine does a whole transform
and transposes it, which it has up to a length of 64. So each axis is split once by 8, as Cooley
and Tukey do. Down the columns that step comes first, in the same pass as the product of the
spectra. Along the rows it comes last. Complex vectors are (real, imaginary) pairs here.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array, round_up
from .._runtime.jit import inlined, kernel
from .._runtime.simd import LANES
from .polar import load_parts

RADIX = 8
_HALF_ROOT = math.sqrt(0.5)
# How many floats ahead to fetch spectra, which stream in from beyond the second-level cache.
_AHEAD = 1024


def arranged_shape(height: int, width: int, parts: int = 2) -> tuple[int, int, int, int, int]:
    """A spectrum in the order that `multiply` reads it: (k, vector, q, part, lane).

    That is row k + q x height / 8. A real spectrum has one part, and a spectrum of ones none.
    """
    return height // RADIX, width // LANES, RADIX, parts, LANES


@lru_cache(maxsize=64)
def twiddles(length: int) -> Array:
    """The cosine and sine of 2 pi r k / length, as float32 (r, 2, k)."""
    angles = 2 * np.pi * np.outer(range(RADIX), range(round_up(length // RADIX, LANES))) / length
    return np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)


@kernel
def arrange(values: Array, sign: float, out: Array) -> None:
    """Copy complex rows to `out` of `arranged_shape`, with the imaginary parts x `sign`."""
    short, vectors = out.shape[:2]
    for q in range(RADIX):
        for k in range(short):
            for x in range(vectors):
                real, imag = load_parts(values, (q * short + k) * values.shape[1] + 2 * LANES * x)
                at = ((k * vectors + x) * RADIX + q) * 2 * LANES
                simd.store(out, at, real)
                simd.store(out, at + LANES, imag * sign)


@inlined
def _times(p: Any, real: Any, imag: Any) -> Any:
    return simd.multiply_add(p[0], real, 0 - p[1] * imag), simd.multiply_add(
        p[0], imag, p[1] * real
    )


@inlined
def _two_point(p: Any, q: Any) -> Any:
    return (p[0] + q[0], p[1] + q[1]), (p[0] - q[0], p[1] - q[1])


@inlined
def _four_point(p0: Any, p1: Any, p2: Any, p3: Any) -> Any:
    even_sum, even_difference = _two_point(p0, p2)
    odd_sum, (real, imag) = _two_point(p1, p3)
    z0, z2 = _two_point(even_sum, odd_sum)
    z1, z3 = _two_point(even_difference, (0 - imag, real))
    return z0, z1, z2, z3


@inlined
def _eight_point(even: Any, odd: Any) -> Any:
    """The inverse transform of eight terms, from those of the four even and four odd ones."""
    (a1, b1), (a2, b2), (a3, b3) = odd[1], odd[2], odd[3]
    z0, z4 = _two_point(even[0], odd[0])
    z1, z5 = _two_point(even[1], ((a1 - b1) * _HALF_ROOT, (a1 + b1) * _HALF_ROOT))
    z2, z6 = _two_point(even[2], (0 - b2, a2))
    z3, z7 = _two_point(even[3], ((a3 + b3) * -_HALF_ROOT, (a3 - b3) * _HALF_ROOT))
    return z0, z1, z2, z3, z4, z5, z6, z7


@inlined
def _store(out: Array, at: int, value: Any) -> None:
    simd.store(out, at, simd.zip_low(value[0], value[1]))
    simd.store(out, at + LANES, simd.zip_high(value[0], value[1]))


@inlined
def _product(image: Array, spectra: Array, term: int, skip: int) -> Any:
    parts = spectra.shape[4]
    at, place = term * 2 * LANES, (skip + term) * parts * LANES
    value = simd.load(image, at), simd.load(image, at + LANES)
    simd.prefetch(image, at + _AHEAD)
    simd.prefetch(image, at + _AHEAD + LANES)
    simd.prefetch(spectra, place + _AHEAD)
    if parts == 0:
        return value
    real = simd.load(spectra, place)
    if parts == 1:
        return value[0] * real, value[1] * real
    return _times(value, real, simd.load(spectra, place + LANES))


@inlined
def _four_products(image: Array, spectra: Array, term: int, skip: int) -> Any:
    p0, p1 = _product(image, spectra, term, skip), _product(image, spectra, term + 2, skip)
    p2, p3 = _product(image, spectra, term + 4, skip), _product(image, spectra, term + 6, skip)
    return _four_point(p0, p1, p2, p3)


@kernel
def multiply(image: Array, spectra: Array, turns: Array, out: Array) -> None:
    """Multiply the arranged `image` by each of `spectra`, and split the columns.

    `out[slot, k, r]` gets term k of the short transforms that give rows r, 8 + r, 16 + r...
    """
    count, short, vectors = spectra.shape[:3]
    stride = out.shape[3]
    for slot in range(count):
        skip = slot * short * vectors * RADIX
        for k in range(short):
            for x in range(vectors):
                term = (k * vectors + x) * RADIX
                even = _four_products(image, spectra, term, skip)
                results = _eight_point(even, _four_products(image, spectra, term + 1, skip))
                at = (slot * short + k) * RADIX * stride + 2 * LANES * x
                for r in range(RADIX):
                    _store(out, at + r * stride, _times(results[r], turns[r, 0, k], turns[r, 1, k]))


@inlined
def _turned(terms: Array, at: int, short: int, turns: Array, n: int, s: int) -> Any:
    place = 2 * s * turns.shape[2] + n
    cos, sin = simd.load(turns, place), simd.load(turns, place + turns.shape[2])
    return _times(load_parts(terms, at + 2 * (s * short + n)), cos, sin)


@inlined
def _four_turned(terms: Array, at: int, short: int, turns: Array, n: int, s: int) -> Any:
    p0, p1 = _turned(terms, at, short, turns, n, s), _turned(terms, at, short, turns, n, s + 2)
    p2, p3 = _turned(terms, at, short, turns, n, s + 4), _turned(terms, at, short, turns, n, s + 6)
    return _four_point(p0, p1, p2, p3)


@kernel
def join(terms: Array, short: int, turns: Array, height: int, out: Array) -> None:
    """Finish the first `height` rows of `out`, each from its eight short transforms in `terms`.

    Rows of both need a spare vector. Where `short` is not whole vectors, each store spills
    into a place that a later one fills, which is why the last vector goes first.
    """
    for slot in range(len(out)):
        for y in range(height):
            at = (slot * terms.shape[1] + y) * terms.shape[2]
            to = (slot * out.shape[1] + y) * out.shape[2]
            for n in range(turns.shape[2] - LANES, -1, -LANES):
                even = _four_turned(terms, at, short, turns, n, 0)
                results = _eight_point(even, _four_turned(terms, at, short, turns, n, 1))
                for q in range(RADIX):
                    _store(out, to + 2 * (q * short + n), results[q])
