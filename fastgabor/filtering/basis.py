"""Filters with some of a bank's kernels, a *basis*, and mixes the other responses from theirs.

Many orientations of one kernel are nearly linear combinations of a few dozen of them. A
multiply-add for each of those costs much less than filtering does.
"""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Array, round_up
from .._runtime.cache import remembered
from .._runtime.native import core
from .bank import GaborBank
from .kernels import Filter, without_tiny
from .pools import filters_by_frequency
from .records import ABSOLUTE, IMAG, MAGNITUDE, REAL

# Fewer filters than this are nearly always independent.
_LEAST_FILTERS = 24
# Searching kernels with more values in all would take too much memory.
_MOST_VALUES = 2**21
# A kernel's taps may be off by this share of its norm, in all. That bounds the error of a response
# to any image. In a photograph the taps' errors mostly cancel, and leave less than float32's own.
_ERROR = 1e-6
# Mixing must not magnify the rounding of the basis's responses more than this many times.
_MOST_GAIN = 4
# A basis has at most this share of the filters, and this many. Mixing more would cost too much.
_MOST_SHARE = 0.9
_MOST_RANK = 128
# What is left of a kernel's sum of squares is only rounding if it is below this.
_ROUNDING = 1e-17
# The kernels share one scale, so their norms may differ by at most this factor.
_MOST_SPREAD = 1e6
# Nanoseconds to look for a basis, for each pair of filters and each tap.
_SEARCH_COST = 0.5


class Basis(NamedTuple):
    """Real kernels, and how their responses give a bank's values."""

    bank: GaborBank
    #: A `core.Mixing`.
    mixing: Any
    #: The multiply-adds that mixing takes for one pixel.
    products: int

    @property
    def nbytes(self) -> int:
        """For the cache."""
        return self.bank.nbytes + 4 * self.products


def search_cost(bank: GaborBank) -> float:
    """Estimated nanoseconds for `basis_for`, or infinity if the bank is unlikely to have one."""
    if len(bank) < _LEAST_FILTERS or len(filters_by_frequency(bank)) > 1:
        return np.inf
    if bank.norms.max() > _MOST_SPREAD * bank.norms.min():
        return np.inf
    values = len(bank) * (2 * bank.reach + 1) ** 2
    if values > _MOST_VALUES:
        return np.inf
    return _SEARCH_COST * len(bank) * values


@remembered
def basis_for(bank: GaborBank, form: int) -> Basis | None:
    """The basis for one form of a bank's responses, if it has one."""
    kernels = _stacked(bank.filters) / bank.norms[:, None, None]
    if form == IMAG:  # The imaginary part is mixed as if it were the real one.
        parts = kernels.imag[None]
        form = REAL
    elif form in (REAL, ABSOLUTE):
        parts = kernels.real[None]
    elif form == MAGNITUDE and not kernels.imag.any():
        parts = kernels.real[None]
        form = ABSOLUTE
    else:
        parts = np.stack([kernels.real, kernels.imag])
    found = _spanning(parts.reshape(*parts.shape[:2], -1))
    if found is None:
        return None

    # From here on the kernels are as large as the bank's, over the largest norm.
    chosen, shares = found
    others = np.delete(np.arange(len(bank)), chosen)
    largest = bank.norms.max()
    sizes = bank.norms / largest
    basis = parts[:, chosen] * sizes[chosen, None, None]
    weights = _in_panels(shares[:, others] * sizes[others, None] / sizes[chosen])
    mixing = core.Mixing(weights, np.concatenate([chosen, others]), largest, form)
    return Basis(GaborBank.from_kernels(np.concatenate(basis)), mixing, weights.size)


def _stacked(filters: tuple[Filter, ...]) -> Array:
    """The kernels in one odd window, with their origins at its centre."""
    tall = max(one.shape[0] for one in filters) // 2
    wide = max(one.shape[1] for one in filters) // 2
    stack = np.zeros((len(filters), 2 * tall + 1, 2 * wide + 1), np.complex128)
    for window, one in zip(stack, filters, strict=True):
        rows, columns = one.shape
        top = tall - rows // 2
        left = wide - columns // 2
        window[top : top + rows, left : left + columns] = one.sample()
    return stack


def _spanning(parts: Array) -> tuple[Array, Array] | None:
    """Some of the kernels (parts, kernels, taps), and their `shares` (parts, kernels, rank) in all.

    Each next one is the kernel that is furthest from the span of those before it.
    """
    # The products of what is left of the kernels. This is Cholesky's method with pivots.
    products = parts @ parts.swapaxes(1, 2)
    # What is left cannot be within _ERROR while its sum of squares is much above this.
    near = 8 * _ERROR**2 / parts.shape[2]
    chosen: list[int] = []
    while len(chosen) < min(_MOST_SHARE * parts.shape[1], _MOST_RANK):
        left = np.einsum("pii->i", products)
        furthest = int(left.argmax())
        if chosen and left[furthest] <= near:
            shares = np.array([np.linalg.lstsq(part[chosen].T, part.T)[0].T for part in parts])
            errors = np.abs(parts - shares @ parts[:, chosen]).sum(axis=2)
            if errors.max() <= _ERROR:
                is_stable = np.linalg.norm(shares, axis=2).max() <= _MOST_GAIN
                if not is_stable:
                    return None
                return np.array(chosen), shares
        if left[furthest] <= _ROUNDING:
            return None
        chosen.append(furthest)
        for part in products:
            if part[furthest, furthest] > _ROUNDING:
                part -= np.outer(part[furthest], part[furthest] / part[furthest, furthest])
    return None


def _in_panels(weights: Array) -> Array:
    """(parts, filters, rank) as float32 (parts, panels, rank, filters of a panel)."""
    parts, filters, rank = weights.shape
    padded = np.zeros((parts, round_up(filters, core.MIXED_FILTERS), rank), np.float32)
    padded[:, :filters] = without_tiny(weights)
    panels = padded.reshape(parts, -1, core.MIXED_FILTERS, rank)
    return np.ascontiguousarray(panels.swapaxes(2, 3))
