"""Filters with a few kernels, a *basis*, whose responses are mixed into those of a large bank.

Many orientations of one kernel are nearly linear combinations of a few dozen. A multiply-add for
each of those costs much less than filtering does.
"""

from bisect import bisect_left
from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Array, round_up
from .._runtime.cache import remembered
from .._runtime.native import core
from .bank import GaborBank
from .kernels import Filter, parity
from .pools import frequency_groups
from .records import ABSOLUTE, IMAG, REAL

# Fewer filters than this are nearly always independent. More values take too much memory.
_LEAST_FILTERS, _MOST_VALUES = 24, 2**21
# A kernel's taps may be off by this share of its norm, in all. That bounds the error of a response
# to any image. In a photograph the taps' errors mostly cancel, and leave less than float32's own.
_ERROR = 1e-6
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
    if len(bank) < _LEAST_FILTERS or len(frequency_groups(bank)) > 1:
        return np.inf
    values = len(bank) * (2 * bank.reach + 1) ** 2
    if values > _MOST_VALUES:
        return np.inf
    return _SEARCH_COST * len(bank) * values


@remembered
def basis_for(bank: GaborBank, form: int) -> Basis | None:
    """The basis for one form of a bank's responses, if it has fewer kernels than they need."""
    kernels = _stacked(bank.filters) / bank.norms[:, None, None]
    nothing = np.zeros_like(kernels.real)
    if form == IMAG:  # The imaginary part is mixed as if it were the real one.
        parts, form = [kernels.imag, nothing], REAL
    elif form in (REAL, ABSOLUTE):
        parts = [kernels.real, nothing]
    else:
        parts = [kernels.real, kernels.imag]

    largest = bank.norms.max()
    found, weights = [], []
    for part in parts:
        shares, own = _factored(part)
        found += list(own)
        weights.append(_in_blocks(shares * bank.norms[:, None] / largest))
    if not 0 < len(found) < min(len(bank) * sum(part.any() for part in parts), 1024):
        return None
    if bank.zero_sum:  # Then the basis must be so too, or the tiles would not be centred.
        found = [kernel - kernel.mean() for kernel in found]
    mixing = core.Mixing(*weights, np.arange(len(bank)), largest, form)
    return Basis(GaborBank.from_kernels(found), mixing, sum(one.size for one in weights))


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


def _factored(kernels: Array) -> tuple[Array, Array]:
    """The `shares` (kernels, rank) of a basis (rank, h, w) that give each of some real kernels."""
    # A symmetry that holds but for rounding is made exact, so that the basis has it too.
    signs = {parity(kernel) for kernel in kernels}
    if signs in ({1}, {-1}):
        kernels = (kernels + signs.pop() * kernels[:, ::-1, ::-1]) / 2

    rows = kernels.reshape(len(kernels), -1)
    shares = np.linalg.eigh(rows @ rows.T).eigenvectors[:, ::-1]  # The strongest come first.
    basis = shares.T @ rows

    def is_enough(rank: int) -> bool:
        errors = np.abs(rows - shares[:, :rank] @ basis[:rank]).sum(axis=1)
        return bool(errors.max() <= _ERROR)

    rank = bisect_left(range(len(rows)), True, key=is_enough)
    return shares[:, :rank], basis[:rank].reshape(rank, *kernels.shape[1:])


def _in_blocks(shares: Array) -> Array:
    """(filters, rank) as float32 (blocks, rank, filters of a block)."""
    count = round_up(len(shares), core.MIXED_FILTERS)
    padded = np.zeros((count, shares.shape[1]), np.float32)
    padded[: len(shares)] = shares * (np.abs(shares) > 1e-15)  # Denormal products are slow.
    blocks = padded.reshape(count // core.MIXED_FILTERS, core.MIXED_FILTERS, shares.shape[1])
    return np.ascontiguousarray(blocks.swapaxes(1, 2))
