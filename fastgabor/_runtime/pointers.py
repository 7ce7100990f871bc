"""Memory by address, for kernels that share records with the core.

Nothing here checks a bound or keeps an array alive: whoever hands out an address holds its array.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from .arrays import Array
from .jit import helper, inlined, intrinsic


def _cast(kind: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(kind))

    return emit


@intrinsic
def pointer(typing: Any, address: Any, dtype: Any) -> Any:
    """The items of `dtype` from `address` on. Index it as in C."""
    kind = types.CPointer(dtype.dtype)
    return kind(types.int64, dtype), _cast(kind)


@intrinsic
def record(typing: Any, address: Any, dtype: Any) -> Any:
    """The record of `dtype` at `address`, whose fields can be read and set."""
    return dtype.dtype(types.int64, dtype), _cast(dtype.dtype)


@intrinsic
def call(typing: Any, function: Any, argument: Any) -> Any:
    """Call the C function at the address `function`, which takes an address and gives an int64."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(64), [ir.IntType(64)])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])

    return types.int64(types.int64, types.int64), emit


@inlined
def floats(address: int) -> Any:
    """A pointer to float32."""
    return pointer(address, np.float32)


@inlined
def start_of(array: Array) -> Any:
    """In a kernel, where an array's first item lies."""
    return np.int64(array.ctypes.data)


@inlined
def whole_vectors(count: int) -> int:
    """`count`, rounded up to a multiple of 16."""
    return (count + 15) & -16


@helper
def aligned_zeros(count: int, dtype: Any) -> Array:
    """In a kernel, zeros of a 4-byte or 8-byte type that start on a cache line."""
    spare = np.zeros(count + 16, dtype)
    start = -start_of(spare) % 64 // spare.itemsize
    return spare[start : start + count]


@inlined
def aligned_floats(count: int) -> Array:
    """`aligned_zeros` of float32."""
    return aligned_zeros(count, np.float32)


@intrinsic
def keep(typing: Any, array: Any) -> Any:
    """Do nothing. Numba frees an array after its last use, and a use by address does not count."""
    return types.void(array), lambda context, builder, signature, values: None


@intrinsic
def stepped(typing: Any, address: Any, step: Any) -> Any:
    """address + step, in a way that LLVM cannot see through.

    In a loop that reads many places, LLVM would otherwise keep a pointer for each of them, and run
    out of registers.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type])
        return builder.asm(kind, "", "=r,0", [builder.add(*values)], side_effect=False)

    return types.int64(types.int64, types.int64), emit
