"""Banks that give the same responses on thin images: with shorter kernels, or transposed."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._runtime.arrays import Array
from ..._runtime.cache import remembered
from ..bank import GaborBank
from ..engines.offers import Offer, Tables
from ..kernels import Filter, Sampled, offsets

# Kernels are folded along a side of up to this many pixels: taps that always read the same pixel
# are added together. Each length needs a bank of its own.
_THIN = 8


class Fold(NamedTuple):
    """The images that a folded bank is for. A side that is not thin counts as 0."""

    height: int
    width: int
    border: str


def fold_for(shape: tuple[int, int], border: str) -> Fold | None:
    """The fold for images of `shape`, if they are thin."""
    if min(shape) > _THIN:
        return None
    height, width = (side if side <= _THIN else 0 for side in shape)
    return Fold(height, width, border)


def _fold_rows(kernel: Array, length: int, border: str) -> Array:
    """A kernel that gives the same responses on an image of `length` rows."""
    rows = offsets(len(kernel))
    if length == 0 or len(kernel) <= 2 * length + 1 - 2 * (length == 1):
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
def folded(bank: GaborBank, fold: Fold) -> GaborBank:
    """A bank of shorter kernels, with the same responses on the images of `fold`."""
    kernels = []
    for one, norm in zip(bank.filters, bank.norms, strict=True):
        kernel = _fold_rows(one.sample(), fold.height, fold.border)
        kernel = _fold_rows(kernel.T, fold.width, fold.border).T
        kernels.append(kernel * (np.abs(kernel).sum() > 1e-9 * norm))  # Taps may cancel whole.
    return GaborBank.from_kernels(kernels)


def _folded_tables(bank: GaborBank, fold: Fold, tables: Any, *arguments: Any) -> Tables:
    return tables(folded(bank, fold), *arguments)


def for_unfolded(offer: Offer, fold: Fold) -> Offer:
    """An offer that was made for a folded bank, as an offer for the bank itself."""
    return offer._replace(tables=_folded_tables, arguments=(fold, offer.tables, *offer.arguments))


def _transposed(one: Filter) -> Filter:
    if isinstance(one, Sampled):
        return Sampled.of(one.sample().T)
    return replace(one, orientation=math.pi / 2 - one.orientation, shape=one.shape[::-1])


@remembered
def transposed(bank: GaborBank) -> GaborBank:
    """A bank whose responses to an image's transpose are the transposes of this one's."""
    return bank._of(map(_transposed, bank.filters), "symmetric")
