"""Which pixels hold no data. Masks and `no_data` declare it, and from here on NaN stands for it."""

import math
from numbers import Integral, Real
from typing import Any, TypeGuard

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import ImageError, InputError

#: A value that marks missing pixels, None if nothing is said, or False if every value is data.
type NoData = float | bool | None

# Values that files often use for missing pixels, from the highest down.
_USUAL_MARKS = -9999, -32768
# Tools round float32's extremes in several ways, all of which are at least this large.
_EXTREME = np.float32(3.4e38)


def check_no_data(value: Any) -> NoData:
    """A user's `no_data`, as a plain number, None or False."""
    if value is None or value is False:
        return value
    if not isinstance(value, Real) or isinstance(value, bool):
        raise InputError(f"no_data must be a number, None or False, not {value!r}")
    if isinstance(value, Integral):
        return int(value)
    if math.isnan(value):  # NaN is always missing, so it needs no declaring.
        return None
    return float(value)


def is_mark(no_data: NoData) -> TypeGuard[float]:
    """Whether `no_data` names a value. 0 does, though it equals False."""
    return no_data is not None and no_data is not False


def where_equal(values: Array, mark: float) -> Array:
    """Where `values` hold the mark, as their own dtype would store it."""
    if math.isnan(mark):
        return np.isnan(values)  # type: ignore[no-any-return]
    with np.errstate(over="ignore"):
        return values == mark  # type: ignore[no-any-return]


def is_masked(value: Any) -> bool:
    """`np.ma.is_masked`, without importing that module for a plain array."""
    return type(value) is not np.ndarray and bool(np.ma.is_masked(value))


def has_nan(pixels: Array) -> bool:
    return pixels.dtype.kind == "f" and math.isnan(np.asarray(pixels).min(initial=0))


def is_plain(pixels: Array, no_data: NoData) -> bool:
    """A quick test: true only if no pixel is missing or looks like a mark. False proves nothing."""
    if is_masked(pixels):
        return False
    if is_mark(no_data) and where_equal(pixels, no_data).any():
        return False
    if pixels.dtype.kind not in "if":
        return True
    pixels = np.asarray(pixels)
    return float(pixels.min(initial=0)) > _USUAL_MARKS[0] and bool(pixels.max(initial=0) < _EXTREME)


def nan_for_masked(pixels: Any) -> Any:
    """A masked array as floats, with NaN where it is masked. Anything else passes through."""
    if not is_masked(pixels):
        return pixels
    return _with_nan(pixels.data, pixels.mask)


def nan_for_missing(bands: Array, no_data: NoData, outside: Array | None = None) -> Array:
    """(bands, h, w), with NaN in every band wherever any band has no data.

    The pixels that are true in `outside` (h, w) count as missing too. A usual mark that remains is
    refused, since it would swamp the features of all pixels near it.
    """
    values = np.asarray(bands)
    if outside is None and is_plain(bands, no_data):
        return values
    missing = np.ma.getmaskarray(bands) | np.isnan(values)
    if is_mark(no_data):
        missing |= where_equal(values, no_data)
    missing = missing.any(axis=0)
    if outside is not None:
        missing |= outside
    if no_data is None:
        _refuse_marks(values, missing, _USUAL_MARKS)
    elif no_data is not False:  # The user has named the mark, so only extremes are still suspect.
        _refuse_marks(values, missing, ())
    return _with_nan(values, missing) if missing.any() else values


def _with_nan(values: Array, missing: Array) -> Array:
    floats = np.array(values, np.promote_types(values.dtype, np.float32), order="C")
    np.copyto(floats, np.nan, where=missing)
    return floats


def _refuse_marks(values: Array, missing: Array, marks: tuple[int, ...]) -> None:
    if values.dtype.kind not in "if":
        return
    is_suspect = np.abs(values) >= _EXTREME
    for mark in marks:
        is_suspect |= values == np.int32(mark)  # A Python integer would be rounded beside float16.
    found = values[is_suspect & ~missing]
    if len(found):
        mark = found[0].item()
        raise ImageError(
            f"some pixels are {mark!r}, which usually marks missing data: to leave them out, give"
            f" `no_data={mark!r}`, or `no_data=False` if they are measurements"
        )
