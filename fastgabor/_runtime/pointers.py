"""Memory by address, for Numba kernels that share records with the core.

Nothing here checks a bound or keeps an array alive: whoever hands out an address holds its array.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .jit import inlined, intrinsic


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


@intrinsic
def floats(typing: Any, address: Any) -> Any:
    """A pointer to float32."""
    kind = types.CPointer(types.float32)
    return kind(types.int64), _cast(kind)


@intrinsic
def start_of(typing: Any, array: Any) -> Any:
    """In a kernel, where an array's first item lies."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.ptrtoint(data, ir.IntType(64))

    return types.int64(array), emit


@inlined
def whole_vectors(count: int) -> int:
    """`count`, rounded up to a multiple of 16."""
    return (count + 15) & -16


@intrinsic
def aligned_zeros(typing: Any, count: Any, dtype: Any) -> Any:
    """In a kernel, a flat array of zeros that starts on a cache line.

    `np.zeros` would do, but Numba takes a tenth of a second to compile it for each type.
    """
    kind = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        itemsize = context.get_constant(types.intp, kind.dtype.bitwidth // 8)
        size = builder.mul(values[0], itemsize)
        memory = context.nrt.meminfo_alloc_aligned(builder, size, 64)
        data = context.nrt.meminfo_data(builder, memory)
        cgutils.memset(builder, data, size, 0)
        array = context.make_array(kind)(context, builder)
        data = builder.bitcast(data, array.data.type)
        context.populate_array(
            array,
            data=data,
            shape=[values[0]],
            strides=[itemsize],
            itemsize=itemsize,
            meminfo=memory,
        )
        return array._getvalue()

    return kind(types.intp, dtype), emit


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
