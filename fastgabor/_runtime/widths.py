"""Unsigned integers whose width is known only at run time, for Numba kernels.

Counts and codes come in the smallest type that holds them, which depends on the image's size and
on the options. A kernel that took such an array would be compiled again for each type. So it takes
`unsigned(array)`, and these functions branch on the width. The branch always goes one way.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from . import simd
from .arrays import Array, address_of
from .jit import intrinsic

#: The address of an array's first item, and the bytes of an item.
Unsigned = tuple[int, int]

_UNSIGNED = types.UniTuple(types.int64, 2)


def unsigned(array: Array) -> Unsigned:
    """A C-contiguous array of unsigned integers, for a kernel. The caller keeps it alive."""
    return address_of(array), array.itemsize


def _resized(builder: Any, value: Any, kind: Any) -> Any:
    """An integer or a vector of them, as wider or narrower ones."""
    old, new = (getattr(one, "element", one).width for one in (value.type, kind))
    if old == new:
        return value
    if old < new:
        return builder.zext(value, kind)
    return builder.trunc(value, kind)


def _for_each_width(
    builder: Any, array: Any, index: Any, like: Any, emit: Callable[[Any, Any], Any]
) -> list[tuple[Any, Any]]:
    """Branch to `emit(pointer, type)` for as many items at `index` as the LLVM type `like` has.

    Return what each branch gave, and the block that it ended in.
    """
    start, size = (builder.extract_value(array, at) for at in range(2))
    blocks = {width: builder.append_basic_block() for width in (1, 2, 4, 8)}
    done = builder.append_basic_block()
    switch = builder.switch(size, blocks[8])
    ends = []
    for width, block in blocks.items():
        if width < 8:
            switch.add_case(width, block)
        builder.position_at_end(block)
        item = ir.IntType(8 * width)
        kind = ir.VectorType(item, like.count) if isinstance(like, ir.VectorType) else item
        place = builder.gep(builder.inttoptr(start, item.as_pointer()), [index])
        result = emit(builder.bitcast(place, kind.as_pointer()), kind)
        ends.append((result, builder.block))
        builder.branch(done)
    builder.position_at_end(done)
    return ends


def _read(builder: Any, array: Any, index: Any, like: Any, convert: Callable[..., Any]) -> Any:
    """`convert(items)` of as many items as the LLVM type `like` has. The result has that type."""
    ends = _for_each_width(
        builder, array, index, like, lambda place, _: convert(builder.load(place, align=1))
    )
    result = builder.phi(like)
    for value, block in ends:
        result.add_incoming(value, block)
    return result


@intrinsic
def item(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]`, as an int64."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # Without this empty instruction, LLVM may vectorise a loop by taking every branch under a
        # mask. The wider ones reach past the array, and a masked load there can take 100 ns.
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        kind = ir.IntType(64)
        return _read(
            builder, values[0], values[1], kind, lambda value: _resized(builder, value, kind)
        )

    return types.int64(_UNSIGNED, types.intp), emit


@intrinsic
def load_floats(typing: Any, array: Any, index: Any) -> Any:
    """A vector of the items from `index` on, as float32."""
    vector = simd.Vector(types.float32)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(vector)
        return _read(builder, values[0], values[1], kind, lambda value: builder.uitofp(value, kind))

    return vector(_UNSIGNED, types.intp), emit


@intrinsic
def add_to(typing: Any, array: Any, index: Any, amount: Any) -> Any:
    """Add an integer to `array[index]`, or a vector of unsigned ones to the items from there on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def add(pointer: Any, kind: Any) -> None:
            old = builder.load(pointer, align=1)
            builder.store(builder.add(old, _resized(builder, values[2], kind)), pointer, align=1)

        _for_each_width(builder, values[0], values[1], values[2].type, add)

    return types.void(_UNSIGNED, types.intp, types.unliteral(amount)), emit


@intrinsic
def store_first(typing: Any, array: Any, index: Any, vector: Any, count: Any) -> Any:
    """Like `simd.store_first`, for a vector of unsigned integers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def store(pointer: Any, kind: Any) -> None:
            simd.emit_store_first(builder, _resized(builder, values[2], kind), pointer, values[3])

        _for_each_width(builder, values[0], values[1], values[2].type, store)

    return types.void(_UNSIGNED, types.intp, vector, types.intp), emit
