"""How Numba compiles for us: Numba kernels, their helpers, and single instructions."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numba.extending
from numba.core import cgutils

from .kernel_cache import add_cache

#: Every Numba kernel whose module has been imported.
KERNELS: list[Any] = []

_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, free of the GIL and cached on disk where possible.

    It is compiled again for each new type of argument, so callers keep those the same.
    """
    options: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(error_model="numpy", **options)(function)
    add_cache(compiled, function)
    KERNELS.append(compiled)
    return compiled


def _for_any_constant(compiled: Any) -> Any:
    """Keep Numba from compiling a helper again for each constant that it is called with."""

    def template(arguments: Any, keywords: Any) -> Any:
        plain = [numba.types.unliteral(one) for one in arguments]
        return type(compiled).get_call_template(compiled, plain, keywords)

    compiled.get_call_template = template
    return compiled


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a long helper of kernels, which they call. Python itself cannot call it."""
    return _for_any_constant(numba.njit(error_model="numpy", **_NO_WRAPPERS)(function))


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper of kernels into its callers. Python itself cannot call it."""
    options = {"forceinline": True, **_NO_WRAPPERS}
    return _for_any_constant(numba.njit(error_model="numpy", **options)(function))


def specialised(choose: Callable[..., Callable[..., Any]]) -> Callable[..., Any]:
    """A long helper whose body is the function that `choose` gives for its arguments' Numba types.

    Numba drops the branches that a closure's constants rule out, before it spends time on them.
    """

    def name(*arguments: Any) -> Any:
        raise NotImplementedError("only kernels can call this")

    numba.extending.overload(name, jit_options={"error_model": "numpy"}, strict=False)(choose)
    return name


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's own, for a helper that emits LLVM. Its callers leave out the first argument."""
    return numba.extending.intrinsic(function)


def switch(helpers: Sequence[Any]) -> Callable[..., Any]:
    """Make `call(number, arguments)`, which gives `helpers[number](*arguments)`.

    Numba cannot index a list of functions, and a chain of helpers would be slow to compile. The
    helpers must all return one type.
    """

    @intrinsic
    def call(typing: Any, number: Any, arguments: Any) -> Any:
        functions = [numba.typeof(one) for one in helpers]
        signatures = [typing.resolve_function_type(one, arguments.types, {}) for one in functions]
        result = signatures[0].return_type

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            given = cgutils.unpack_tuple(builder, values[1])
            done = builder.append_basic_block()
            unknown = builder.append_basic_block()
            cases = builder.switch(values[0], unknown)
            out = cgutils.alloca_once(builder, context.get_value_type(result))
            for case, (function, signature) in enumerate(zip(functions, signatures, strict=True)):
                builder.position_at_end(builder.append_basic_block())
                cases.add_case(case, builder.block)
                value = context.get_function(function, signature)(builder, given)
                builder.store(context.cast(builder, value, signature.return_type, result), out)
                builder.branch(done)
            builder.position_at_end(unknown)
            context.call_conv.return_user_exc(builder, IndexError, ("no helper has this number",))
            builder.position_at_end(done)
            return builder.load(out)

        return result(numba.types.intp, arguments), emit

    return call
