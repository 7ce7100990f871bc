"""Checks of parameters, each with a message that names the parameter."""

import math
from collections.abc import Collection
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import numpy as np

from .errors import InputError

# The built-in types come first, since asking an abstract class takes ten times as long.
_WHOLE = (int, Integral)
_REAL = (float, int, Real)
_CHOOSABLE = (str, type(None), *_REAL)


def check_choice[T](name: str, value: T, choices: Collection[Any]) -> T:
    """Return `value` if it is one of `choices`."""
    if not isinstance(value, _CHOOSABLE) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def check_dtype(value: Any, choices: Collection[np.dtype[Any]]) -> np.dtype[Any]:
    """Return `value` as a dtype if it names one of `choices`."""
    with suppress(TypeError, ValueError):
        if np.dtype(value) in choices:
            return np.dtype(value)
    raise InputError(f"dtype must be one of {', '.join(map(str, choices))}, not {value!r}")


def check_integer(name: str, value: Any, low: int = 1, high: int | None = None) -> int:
    """Return `value` as an int if it is a whole number from `low` to `high`."""
    whole = isinstance(value, _WHOLE) and type(value) is not bool
    if not whole or value < low or (high is not None and value > high):
        span = f"of at least {low}" if high is None else f"from {low} to {high:,}"
        raise InputError(f"{name} must be an integer {span}, not {value!r}")
    return int(value)


def check_number(
    name: str,
    value: Any,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    exclude_low: bool = False,
) -> float:
    """Return `value` as a float if it is finite and lies from `low` to `high`."""
    number = float(value) if isinstance(value, _REAL) else math.nan
    is_in_range = math.isfinite(number) and low <= number <= high
    if not is_in_range or (exclude_low and number == low):
        opening = "(" if exclude_low or low == -math.inf else "["
        closing = ")" if high == math.inf else "]"
        span = f"{opening}{low:g}, {high:g}{closing}"
        raise InputError(f"{name} must be a finite number in {span}, not {value!r}")
    return number


def check_pair(name: str, value: Any, high: int | None = None) -> tuple[int, int]:
    """Return `value` as two positive integers, such as a size or a grid."""
    try:
        first, second = value
    except TypeError, ValueError:
        raise InputError(f"{name} must be two integers, rows first, not {value!r}") from None
    return check_integer(name + "[0]", first, 1, high), check_integer(name + "[1]", second, 1, high)
