"""Radix-8 steps, by which the FFT engine splits a long transform as Cooley and Tukey do.

Down the columns, `split` comes before the short transforms. Along the rows, `join` comes after
them. Complex vectors are (real, imaginary) pairs here, and `turns` are tables of `twiddles`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array, aligned, round_up
from .._runtime.jit import helper, inlined
from .._runtime.pointers import floats, stepped, whole_vectors
from .._runtime.simd import LANES
from .codelets import transformed
from .polar import load_parts

RADIX = 8
#: The bytes of one complex vector.
ROW_BYTES = 8 * LANES


def twiddles(length: int, lanes: int) -> Array:
    """The cosine and sine of 2 pi r k / length for r from 1 on, as (k // lanes, r, 2, lanes)."""
    terms = np.arange(round_up(length // RADIX, lanes)).reshape(-1, 1, lanes)
    angles = 2 * np.pi * terms * np.arange(1, RADIX)[:, None] / length
    table = aligned((len(terms), RADIX - 1, 2, lanes), np.float32)
    table[:, :, 0], table[:, :, 1] = np.cos(angles), np.sin(angles)
    return table


@inlined
def times(p: Any, real: Any, imag: Any) -> Any:
    """The complex product."""
    return (
        simd.multiply_add(p[0], real, simd.negated(p[1] * imag)),
        simd.multiply_add(p[0], imag, p[1] * real),
    )


def _eight(read: Callable[..., Any]) -> Callable[..., Any]:
    """Make the helper that gives `read(source, place, index)` for 8 places, a step apart."""

    @inlined
    def four(source: Any, at: int, step: int, index: int) -> Any:
        second = stepped(at, step)
        third = stepped(second, step)
        last = stepped(third, step)
        terms = read(source, at, index), read(source, second, index + 1)
        return (*terms, read(source, third, index + 2), read(source, last, index + 3)), last

    @inlined
    def eight(source: Any, at: int, step: int) -> Any:
        first, last = four(source, at, step, 0)
        return first + four(source, stepped(last, step), step, 4)[0]

    return eight


def splitter(read: Callable[..., Any], streams: bool) -> Callable[..., None]:
    """Make the step that splits the columns of 8 x `short` rows, each one complex vector.

    `read(source, place, _)` gives a row, where `place` counts bytes from the first. Row
    r x short + k at the address `to` gets term k of the short transform that gives rows r, 8 + r,
    16 + r... It may be the source itself. A source that `streams` has its rows in the order that
    they are read: row q x short + k lies at 8 k + q.
    """
    eight = _eight(read)

    @helper
    def split(source: Any, to: int, short: int, turns_at: int) -> None:
        step = ROW_BYTES * short
        for k in range(short):
            first, apart = (RADIX * ROW_BYTES * k, ROW_BYTES) if streams else (ROW_BYTES * k, step)
            results = transformed(eight(source, first, apart))
            turns, at = floats(turns_at + 8 * (RADIX - 1) * k), to + ROW_BYTES * k
            for r in range(RADIX):
                real, imag = results[r]
                if r:
                    real, imag = times(results[r], turns[2 * r - 2], turns[2 * r - 1])
                simd.store(floats(at), 0, real)
                simd.store(floats(at), LANES, imag)
                at = stepped(at, step)

    return split


@inlined
def complex_vector(address: int, place: int, _: int) -> Any:
    """A vector of real parts, and the imaginary ones that follow it."""
    return simd.load(floats(address + place), 0), simd.load(floats(address + place), LANES)


#: The splitting step for rows that are already in memory.
split = splitter(complex_vector, streams=False)


def _joiner(read: Callable[[int, int], Any], size: int) -> Callable[..., None]:
    """Make the step that joins eight transforms of length `short`, which lie end to end.

    It does so `count` times, for runs that also lie end to end. Source and target are (address,
    gap), where imaginary parts lie `gap` floats after the real ones. `read(address, gap)` gives a
    vector, whose numbers are `size` bytes apart. Both rows need a spare vector. Where `short` is
    not whole vectors, each store spills into a place that a later one fills, which is why the last
    vector goes first.
    """

    @inlined
    def term(source: Any, at: int, s: int) -> Any:
        gap, turns = source
        if s == 0:
            return read(at, gap)
        cos, sin = complex_vector(turns, ROW_BYTES * (s - 1), 0)
        return times(read(at, gap), cos, sin)

    eight = _eight(term)

    @helper
    def join(source: Any, target: Any, short: int, turns_at: int, count: int) -> None:
        vectors = whole_vectors(short) // LANES
        start, vector = 0, vectors
        for _ in range(count * vectors):
            if not vector:
                start, vector = start + RADIX * short, vectors
            vector -= 1
            n, turns = start + vector * LANES, turns_at + vector * (RADIX - 1) * ROW_BYTES
            results = transformed(eight((source[1], turns), source[0] + size * n, size * short))
            at = target[0] + 4 * n
            for q in range(RADIX):
                simd.store(floats(at), 0, results[q][0])
                simd.store(floats(at), target[1], results[q][1])
                at = stepped(at, 4 * short)

    return join


join_from_fftw = _joiner(inlined(lambda at, gap: load_parts(floats(at), 0)), 8)
join = _joiner(inlined(lambda at, gap: (simd.load(floats(at), 0), simd.load(floats(at), gap))), 4)
