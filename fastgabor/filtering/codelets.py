"""Inverse Fourier transforms of a few complex vectors, written out as straight-line LLVM code.

`_transform` is an ordinary recursive FFT. It runs while a kernel is compiled, on numbers whose
arithmetic emits instructions.
"""

import cmath
import math
from typing import Any

from llvmlite import ir
from numba import types

from .._runtime.jit import intrinsic
from .._runtime.simd import LANES

#: The lengths that `finish_columns` can transform.
SHORT_LENGTHS = (4, 5, 6, 7, 8, 9, 10, 11, 12, 14, 16, 20, 24)

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
# LLVM may fuse a multiplication with the addition that follows it.
_FUSED = ("contract",)


class _Number:
    """A complex vector in the kernel that is being built."""

    def __init__(self, builder: Any, real: Any, imag: Any) -> None:
        self.builder, self.real, self.imag = builder, real, imag

    def _both(self, operation: Any, real: Any, imag: Any) -> "_Number":
        parts = operation(self.real, real, flags=_FUSED), operation(self.imag, imag, flags=_FUSED)
        return _Number(self.builder, *parts)

    def __add__(self, other: "_Number") -> "_Number":
        return self._both(self.builder.fadd, other.real, other.imag)

    def __sub__(self, other: "_Number") -> "_Number":
        return self._both(self.builder.fsub, other.real, other.imag)

    def __mul__(self, scale: float) -> "_Number":
        factor = ir.Constant(_VECTOR, [scale] * LANES)
        return self._both(self.builder.fmul, factor, factor)

    def times_i(self) -> "_Number":
        return _Number(self.builder, self.builder.fneg(self.imag), self.real)

    def turned(self, steps: int, length: int) -> "_Number":
        """This number times exp(2 pi i steps / length)."""
        if 4 * steps >= length:
            return self.times_i().turned(4 * steps - length, 4 * length)
        if not steps:
            return self
        turn = cmath.exp(2j * math.pi * steps / length)
        if 8 * steps == length:
            return (self + self.times_i()) * turn.real
        return self * turn.real + self.times_i() * turn.imag


def _transform(terms: list[_Number]) -> list[_Number]:
    length = len(terms)
    if length == 2:
        return [terms[0] + terms[1], terms[0] - terms[1]]
    first = next(factor for factor in (4, 2, 3, 5, length) if length % factor == 0)
    if first == length:
        return _transform_prime(terms) if length % 2 else _transform_product(terms, 2, 2)
    return _transform_product(terms, first, length // first)


def _transform_prime(terms: list[_Number]) -> list[_Number]:
    """The transform of an odd prime length, by the definition, with terms j and -j paired."""
    length, half = len(terms), range(1, (len(terms) + 1) // 2)
    sums, differences = [terms[j] + terms[-j] for j in half], [terms[j] - terms[-j] for j in half]
    results = [sum(sums, terms[0])] * length
    for k in half:
        turns = [cmath.exp(2j * math.pi * j * k / length) for j in half]
        even = sum((term * turn.real for term, turn in zip(sums, turns, strict=True)), terms[0])
        first, *rest = (term * turn.imag for term, turn in zip(differences, turns, strict=True))
        odd = sum(rest, first).times_i()
        results[k], results[-k] = even + odd, even - odd
    return results


def _transform_product(terms: list[_Number], a: int, b: int) -> list[_Number]:
    """A transform of length a x b: Good-Thomas if those are coprime, or else Cooley-Tukey."""
    length = a * b
    if math.gcd(a, b) == 1:
        rows = [_transform([terms[(b * i + a * j) % length] for i in range(a)]) for j in range(b)]
        columns = [_transform([row[k] for row in rows]) for k in range(a)]
        return [columns[k % a][k % b] for k in range(length)]
    rows = [_transform(terms[j::b]) for j in range(b)]
    columns = [_transform([rows[j][k].turned(j * k, length) for j in range(b)]) for k in range(a)]
    return [columns[k % a][k // a] for k in range(length)]


@intrinsic
def transformed(typing: Any, terms: Any) -> Any:
    """The inverse transform of a tuple of (real, imaginary) vectors."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        numbers = [
            _Number(builder, *(builder.extract_value(values[0], [at, part]) for part in (0, 1)))
            for at in range(len(terms))
        ]
        pairs = [
            context.make_tuple(builder, terms[0], [z.real, z.imag]) for z in _transform(numbers)
        ]
        return context.make_tuple(builder, terms, pairs)

    return terms(terms), emit


@intrinsic
def finish_columns(typing: Any, length: Any, source: Any, target: Any, step: Any, kept: Any) -> Any:
    """Transform `length` complex vectors that lie one after another at the address `source`.

    The first `kept` results are written for FFTW, which takes each number's two parts in turn:
    the lower lanes one after another at `target`, and the upper ones likewise `step` bytes on.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        length, source, target, step, kept = values
        halves = target, builder.add(target, step)

        def place(address: Any, index: int) -> Any:
            return builder.gep(builder.inttoptr(address, _VECTOR.as_pointer()), [step.type(index)])

        done = builder.append_basic_block()
        switch = builder.switch(length, done)
        for count in SHORT_LENGTHS:
            builder.position_at_end(builder.append_basic_block())
            switch.add_case(count, builder.block)
            parts = [builder.load(place(source, index), align=4) for index in range(2 * count)]
            terms = [_Number(builder, *parts[at : at + 2]) for at in range(0, 2 * count, 2)]
            for index, result in enumerate(_transform(terms)):
                for half, first in zip(halves, (0, LANES // 2), strict=True):
                    order = [first + lane // 2 + lane % 2 * LANES for lane in range(LANES)]
                    mask = ir.Constant(ir.VectorType(ir.IntType(32), LANES), order)
                    zipped = builder.shuffle_vector(result.real, result.imag, mask)
                    builder.store(zipped, place(half, index), align=4)
                more = builder.append_basic_block()
                builder.cbranch(builder.icmp_signed(">", kept, kept.type(index + 1)), more, done)
                builder.position_at_end(more)
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(*[types.int64] * 5), emit
