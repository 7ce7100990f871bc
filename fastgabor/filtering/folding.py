"""Shortens kernels for thin images, where most of their taps fall on the same few pixels."""

import math

import numpy as np

from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .bank import GaborBank
from .kernels import offsets

# Kernels are folded along a side of up to this many pixels: taps that always read the same pixel
# are added together. Each length needs a bank of its own.
_THIN = 8
# Images of up to this many columns are transposed.
_NARROW = 5


def _fold_rows(kernel: Array, length: int, border: str) -> Array:
    """A kernel that gives the same responses on an image of `length` rows."""
    rows = offsets(len(kernel))
    if length > _THIN or len(kernel) <= 2 * length + 1 - 2 * (length == 1):
        return kernel
    if border == "constant":
        return kernel[np.abs(rows) < length]
    if border == "edge" or length == 1:
        places = rows.clip(1 - length, length - 1)
    else:
        period = {"symmetric": 2 * length, "reflect": 2 * length - 2, "wrap": length}[border]
        places = (rows + period // 2) % period - period // 2
    reach = -places.min()
    folded = np.zeros((2 * reach + 1, kernel.shape[1]), kernel.dtype)
    np.add.at(folded, places + reach, kernel)
    return folded


@remembered
def _folded(
    bank: GaborBank, height: int, width: int, border: str, turned: bool
) -> GaborBank | None:
    kernels = []
    for one, norm in zip(bank.filters, bank.norms, strict=True):
        kernel = _fold_rows(_fold_rows(one.sample(), height, border).T, width, border)
        kernel = kernel * (np.abs(kernel).sum() > 1e-9 * norm)  # Taps may cancel whole.
        kernels.append(kernel if turned else kernel.T)
    # Folded kernels are arrays, which lose the separable engine, so the saving must be large.
    taps = sum(math.prod(one.shape) for one in bank.filters)
    pays = turned or 2 * sum(kernel.size for kernel in kernels) < taps
    return GaborBank.from_kernels(kernels) if pays else None


def thin_bank(bank: GaborBank, height: int, width: int, border: str) -> tuple[GaborBank, bool]:
    """A bank with the same responses on images of that size, and whether it is for their transpose.

    Vectors run along the rows, so an image of a few columns is quicker on its side.
    """
    if min(height, width) > _THIN:
        return bank, False
    turned = width <= _NARROW and height > _THIN * width
    folded = _folded(bank, min(height, _THIN + 1), min(width, _THIN + 1), border, turned)
    return folded or bank, turned
