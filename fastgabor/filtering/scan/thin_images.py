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

# Kernels are *shortened* along a side of up to this many pixels: taps that always read the same
# pixel are added together. Each length needs a bank of its own.
THIN = 8


class ThinShape(NamedTuple):
    """The images that a shortened bank is for. A side that is not thin counts as 0."""

    height: int
    width: int
    border: str


def thin_shape(shape: tuple[int, int], border: str) -> ThinShape | None:
    """That of images of `shape`, or None if they are not thin."""
    if min(shape) > THIN:
        return None
    height = shape[0] if shape[0] <= THIN else 0
    width = shape[1] if shape[1] <= THIN else 0
    return ThinShape(height, width, border)


def _with_fewer_rows(kernel: Array, length: int, border: str) -> Array:
    """A kernel that gives the same responses on an image of `length` rows."""
    short_enough = 1 if length == 1 else 2 * length + 1
    if length == 0 or len(kernel) <= short_enough:
        return kernel
    rows = offsets(len(kernel))
    if border == "constant":
        return kernel[np.abs(rows) < length]
    # For each of the kernel's rows, find the one nearest its centre that reads the same pixels.
    if border == "edge" or length == 1:
        nearest = rows.clip(1 - length, length - 1)
    else:
        period = {"symmetric": 2 * length, "reflect": 2 * length - 2, "wrap": length}[border]
        nearest = (rows + period // 2) % period - period // 2
    reach = -nearest.min()
    shorter = np.zeros((2 * reach + 1, kernel.shape[1]), kernel.dtype)
    np.add.at(shorter, nearest + reach, kernel)
    return shorter


@remembered
def shortened(bank: GaborBank, thin: ThinShape) -> GaborBank:
    """A bank of shorter kernels, with the same responses on images of a `thin` shape."""
    kernels = []
    for one, norm in zip(bank.filters, bank.norms, strict=True):
        kernel = _with_fewer_rows(one.sample(), thin.height, thin.border)
        kernel = _with_fewer_rows(kernel.T, thin.width, thin.border).T
        if np.abs(kernel).sum() <= 1e-9 * norm:  # The taps cancelled, and only rounding is left.
            kernel = np.zeros_like(kernel)
        kernels.append(kernel)
    return GaborBank.from_kernels(kernels)


def _shortened_tables(bank: GaborBank, thin: ThinShape, tables: Any, *arguments: Any) -> Tables:
    return tables(shortened(bank, thin), *arguments)


def for_whole_kernels(offer: Offer, thin: ThinShape) -> Offer:
    """An offer that was made for a shortened bank, as an offer for the bank itself."""
    arguments = thin, offer.tables, *offer.arguments
    return offer._replace(tables=_shortened_tables, arguments=arguments)


def _transposed(one: Filter) -> Filter:
    if isinstance(one, Sampled):
        return Sampled.of(one.sample().T)
    return replace(one, orientation=math.pi / 2 - one.orientation, shape=one.shape[::-1])


@remembered
def transposed(bank: GaborBank) -> GaborBank:
    """A bank whose responses to an image's transpose are the transposes of this one's."""
    return bank._of(map(_transposed, bank.filters), "symmetric")
