"""Vectors of LANES numbers for Numba kernels.

Image rows are short, and there LLVM's loop vectoriser spends as long on its alias checks and
remainders as on the work. These vectors are plain LLVM ones, so they compile to whatever the
CPU has: one AVX-512 register, or several narrower ones. They support arithmetic, bit operations
and comparisons with one another and with scalars, which take the vector's type.

Loads and stores take a flat index into a C-contiguous array or from a pointer, and check no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model, type_callable

from .jit import intrinsic

LANES = 16
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]
#: For loops that would run out of registers if each vector took two or more.
NATIVE_LANES = LANES if "+avx512f" in _FEATURES else LANES // 2

_INT32 = ir.IntType(32)


class Vector(types.Type):
    """The Numba type of `lanes` numbers, or of `lanes` truth values."""

    def __init__(self, element: Any, lanes: int = LANES) -> None:
        self.element = element
        self.lanes = lanes
        super().__init__(f"{element}x{lanes}")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INT32, len(order)), order)
    return builder.shuffle_vector(first, second, mask)


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    """`value` as a `vector`: itself, or a scalar in every lane."""
    if isinstance(kind, Vector):
        return value
    blank = ir.Constant(context.get_value_type(vector), ir.Undefined)
    scalar = context.cast(builder, value, kind, vector.element)
    return _shuffle(
        builder, builder.insert_element(blank, scalar, _INT32(0)), blank, [0] * vector.lanes
    )


def _common(*kinds: Any) -> Vector | None:
    """The one vector type among operands that are otherwise scalars."""
    vectors = {kind for kind in kinds if isinstance(kind, Vector)}
    known = all(isinstance(kind, Vector | types.Number) for kind in kinds)
    return vectors.pop() if known and len(vectors) == 1 else None


def _call(builder: Any, name: str, kind: Any, result: Any, arguments: list[Any]) -> Any:
    """Call the LLVM intrinsic `name`, overloaded for the LLVM vector type `kind`."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    full_name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, full_name), arguments
    )


def _operator(function: Any, emit: Callable[..., Any], compares: bool = False) -> None:
    @type_callable(function)
    def infer(context: Any) -> Callable[..., Any]:
        def result(left: Any, right: Any) -> Vector | None:
            vector = _common(left, right)
            return Vector(types.boolean, vector.lanes) if vector and compares else vector

        return result

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector: Any = _common(*signature.args)
        pairs = zip(values, signature.args, strict=True)
        operands = [_spread(context, builder, value, kind, vector) for value, kind in pairs]
        return emit(builder, vector.element, *operands)

    for pair in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(function, *pair)(lower)


def _arithmetic(name: str, on_floats: str, on_integers: str) -> None:
    def emit(builder: Any, element: Any, left: Any, right: Any) -> Any:
        instruction = on_floats if element in types.real_domain else on_integers
        return getattr(builder, instruction)(left, right)

    _operator(getattr(operator, name), emit)
    _operator(getattr(operator, "i" + name.rstrip("_")), emit)


def _comparison(function: Any, symbol: str) -> None:
    def emit(builder: Any, element: Any, left: Any, right: Any) -> Any:
        if element in types.real_domain:
            return builder.fcmp_ordered(symbol, left, right)
        if element.signed:
            return builder.icmp_signed(symbol, left, right)
        return builder.icmp_unsigned(symbol, left, right)

    _operator(function, emit, compares=True)


_arithmetic("add", "fadd", "add")
_arithmetic("sub", "fsub", "sub")
_arithmetic("mul", "fmul", "mul")
_arithmetic("truediv", "fdiv", "")
_arithmetic("and_", "", "and_")
_arithmetic("or_", "", "or_")
_arithmetic("xor", "", "xor")
_arithmetic("lshift", "", "shl")
_arithmetic("rshift", "", "lshr")
_comparison(operator.lt, "<")
_comparison(operator.le, "<=")
_comparison(operator.eq, "==")
_comparison(operator.ne, "!=")
_comparison(operator.ge, ">=")
_comparison(operator.gt, ">")


def _lanewise(name: str) -> Any:
    @intrinsic
    def apply(typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _call(builder, name, values[0].type, values[0].type, list(values))

        return vector(vector), emit

    return apply


absolute = _lanewise("fabs")
floor = _lanewise("floor")
sqrt = _lanewise("sqrt")
count_bits = _lanewise("ctpop")


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the CPU can."""
    vector: Any = _common(a, b, c)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        operands = [_spread(context, builder, value, kind, vector) for value, kind in pairs]
        return _call(builder, "fmuladd", operands[0].type, operands[0].type, operands)

    return vector(a, b, c), emit


@intrinsic
def where(typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    """Lanes of `yes` where `mask` holds, and of `no` elsewhere. One of them may be a scalar."""
    vector: Any = _common(yes, no)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values[1:], signature.args[1:], strict=True)
        operands = [_spread(context, builder, value, kind, vector) for value, kind in pairs]
        return builder.select(values[0], *operands)

    return vector(mask, yes, no), emit


def _conversion(source: Any, target: Any) -> str:
    """The LLVM instruction that turns one Numba type of number into another."""
    is_wider = target.bitwidth > source.bitwidth
    if source in types.real_domain:
        if target in types.real_domain:
            return "fpext" if is_wider else "fptrunc"
        return "fptosi"
    if target in types.real_domain:
        return "sitofp" if source.signed else "uitofp"
    if is_wider:
        return "sext" if source.signed else "zext"
    return "trunc"


@intrinsic
def convert(typing: Any, value: Any, dtype: Any) -> Any:
    """A vector of `dtype`, from another vector or from a scalar."""
    target = dtype.dtype
    vector = Vector(target, getattr(value, "lanes", LANES))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not isinstance(value, Vector) or value == vector:
            return _spread(context, builder, values[0], signature.args[0], vector)
        name = _conversion(value.element, target)
        return getattr(builder, name)(values[0], context.get_value_type(vector))

    return vector(value, dtype), emit


@intrinsic
def reinterpret(typing: Any, value: Any, dtype: Any) -> Any:
    """The same bits as more or fewer lanes of `dtype`."""
    vector = Vector(dtype.dtype, value.lanes * value.element.bitwidth // dtype.dtype.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(vector))

    return vector(value, dtype), emit


def shuffler(source: Callable[[int, int], int]) -> Any:
    """Make a function of two vectors, laid end to end, whose lane i is their `source(i, lanes)`."""

    @intrinsic
    def pick(typing: Any, low: Any, high: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            order = [source(lane, low.lanes) for lane in range(low.lanes)]
            return _shuffle(builder, values[0], values[1], order)

        return low(low, high), emit

    return pick


#: The first and the second half of a0, b0, a1, b1...
zip_low = shuffler(lambda lane, lanes: lane // 2 + lane % 2 * lanes)
zip_high = shuffler(lambda lane, lanes: (lanes + lane) // 2 + lane % 2 * lanes)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        add = builder.fadd if vector.element in types.real_domain else builder.add
        value = values[0]
        lanes = vector.lanes
        while lanes > 1:
            lanes //= 2
            halves = [list(range(start, start + lanes)) for start in (0, lanes)]
            value = add(*(_shuffle(builder, value, value, half) for half in halves))
        return builder.extract_element(value, _INT32(0))

    return vector.element(vector), emit


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """0, 1, 2... as int32."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return ir.Constant(ir.VectorType(_INT32, LANES), list(range(LANES)))

    return Vector(types.int32)(), emit


def _flat(array: Any, writable: bool = False) -> bool:
    if isinstance(array, types.Array):
        return array.layout == "C" and (array.mutable or not writable)
    return isinstance(array, types.CPointer)


def _address(context: Any, builder: Any, signature: Any, values: Any, vector: Vector) -> Any:
    kind = signature.args[0]
    data = values[0]
    if isinstance(kind, types.Array):
        data = context.make_array(kind)(context, builder, data).data
    pointer = builder.gep(data, [values[1]])
    return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())


def _loader(lanes: Callable[[Any], int]) -> Any:
    @intrinsic
    def read(typing: Any, array: Any, index: Any) -> Any:
        vector = Vector(array.dtype, lanes(array.dtype))

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.load(_address(context, builder, signature, values, vector), align=1)

        return (vector(array, types.intp), emit) if _flat(array) else None

    return read


#: `load(array, index)` gives LANES items from a flat position on. The others give NATIVE_LANES
#: items, and 64 bytes of them.
load = _loader(lambda dtype: LANES)
load_native = _loader(lambda dtype: NATIVE_LANES)
load_line = _loader(lambda dtype: 512 // dtype.bitwidth)


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write every lane of `vector` from flat position `index` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, vector), align=1)

    fits = _flat(array, writable=True) and array.dtype == vector.element
    return (types.void(array, types.intp, vector), emit) if fits else None


def emit_store_first(builder: Any, value: Any, address: Any, count: Any) -> None:
    """Emit the code that writes at most `count` of an LLVM vector's LANES lanes."""
    whole = builder.icmp_signed(">=", count, count.type(LANES))
    with builder.if_else(whole, likely=True) as (all_lanes, some_lanes):
        with all_lanes:
            builder.store(value, address, align=1)
        with some_lanes:
            numbers = ir.Constant(ir.VectorType(_INT32, LANES), list(range(LANES)))
            limit = builder.insert_element(numbers, builder.trunc(count, _INT32), _INT32(0))
            mask = builder.icmp_signed("<", numbers, _shuffle(builder, limit, limit, [0] * LANES))
            arguments = [value, address, _INT32(1), mask]
            _call(builder, "masked.store", value.type, ir.VoidType(), arguments)


@intrinsic
def store_first(typing: Any, array: Any, index: Any, vector: Any, count: Any) -> Any:
    """Like `store`, but write at most `count` lanes: for the ends of unpadded rows."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, vector)
        emit_store_first(builder, values[2], address, values[3])

    fits = _flat(array, writable=True) and Vector(array.dtype) == vector
    return (types.void(array, types.intp, vector, types.intp), emit) if fits else None


@intrinsic
def like(typing: Any, vector: Any, scalar: Any) -> Any:
    """`scalar` in every lane of a vector of the same type as `vector`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(context, builder, values[1], signature.args[1], vector)

    return vector(vector, scalar), emit


def _prefetcher(writing: bool) -> Any:
    @intrinsic
    def fetch(typing: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            address = _address(context, builder, signature, values, Vector(types.uint8))
            kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
            function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            builder.call(function, [address, _INT32(int(writing)), _INT32(3), _INT32(1)])

        return types.void(array, types.intp), emit

    return fetch


#: Start fetching the cache line at a flat position, which may lie outside the array: to read it,
#: or to write it.
prefetch = _prefetcher(False)
prefetch_to_write = _prefetcher(True)


@intrinsic
def unsigned(typing: Any, value: Any) -> Any:
    """The same bits as unsigned integers, lane for lane."""
    vector = Vector(types.Integer.from_bitwidth(value.element.bitwidth, False), value.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(vector))

    return vector(value), emit


@intrinsic
def every(typing: Any, mask: Any) -> Any:
    """Whether `mask` holds in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, "vector.reduce.and", values[0].type, ir.IntType(1), list(values))

    return types.boolean(mask), emit


@intrinsic
def lowest_bit(typing: Any, integer: Any) -> Any:
    """The number of a scalar's lowest bit that is set."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.false_bit)

    return integer(integer), emit
