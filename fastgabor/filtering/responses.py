"""What the engines hand to a consumer, and how a kernel reads it."""

from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir
from numba import types

from .._runtime.arrays import Array
from .._runtime.jit import inlined, intrinsic
from .tiles import Span

Feed: TypeAlias = tuple[int, int]
#: The first three fields of `Responses`.
Block: TypeAlias = tuple[Array, Array, Feed]

#: The feed of responses that have all been computed.
READY: Feed = (0, 0)


class Responses(NamedTuple):
    """Some filters' responses to one tile. They are overwritten once the consumer returns."""

    #: The filters' positions in the bank.
    filters: Array
    #: float32 (slots, rows, 2 x stride): real and imaginary parts in turn, from the tile's corner
    #: on. Rows may be read in whole vectors. No response exceeds 1 in magnitude.
    values: Array
    #: For `fetch`. The separable engine computes a few filters at a time, when the kernel asks,
    #: so that they are consumed in cache without a return to Python, where threads would queue.
    feed: Feed
    rows: Span
    columns: Span
    #: For each filter of the bank, what a value of 1 stands for: the range of the pixels (for
    #: banks with a DC response, the largest) x the kernel's norm.
    units: Array


@intrinsic
def _call(typing: Any, function: Any, job: Any, index: Any) -> Any:
    """Call the C function `int64_t function(void *job, int64_t index)` by its address."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(64)
        pointer = ir.IntType(8).as_pointer()
        target = builder.inttoptr(values[0], ir.FunctionType(word, [pointer, word]).as_pointer())
        return builder.call(target, [builder.inttoptr(values[1], pointer), values[2]])

    return types.int64(types.int64, types.int64, types.int64), emit


@inlined
def fetch(values: Array, feed: Feed, index: int) -> int:
    """The flat position in `values` of the responses of `filters[index]`. Ask in rising order."""
    slot = _call(feed[0], feed[1], index) if feed[0] else index
    return slot * values.shape[1] * values.shape[2]
