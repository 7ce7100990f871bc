"""Chooses the engines for a request, by a fixed rule and never by timing."""

import math
from collections import defaultdict
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

from .._runtime import native
from .._runtime.arrays import round_up
from .._runtime.cache import remembered
from .._runtime.errors import InputError
from .bank import GaborBank
from .direct import offer_direct
from .engine import Grid, Offer, Request
from .fft import least_fft_cost, offer_fft
from .separable import offer_separable
from .stages import Stage, make_stage

# For codes, the side of a tile, unless four times the kernels' reach is more.
_CODED_TILE = 128
# Nanoseconds for each stage that an image goes through.
_STAGE_COST = 1000

_Engine = Callable[[GaborBank, tuple[int, ...], Grid], list[Offer]]


class _Size(NamedTuple):
    """Filters of about one size, which need no more padding than the largest of them."""

    reach: tuple[int, int]
    separable: tuple[int, ...]
    others: tuple[int, ...]

    def joined(self, other: "_Size") -> "_Size":
        tall, wide = map(max, self.reach, other.reach)
        return _Size((tall, wide), self.separable + other.separable, self.others + other.others)


class _Choice(NamedTuple):
    size: _Size
    grid: Grid
    offers: list[Offer]


@remembered
def _sizes(bank: GaborBank, indices: tuple[int, ...] | None) -> list[_Size]:
    alike = defaultdict(list)
    for index in indices or range(len(bank)):
        alike[round(2 * math.log2(max(*bank.filters[index].shape, 16)))].append(index)
    sizes = []
    for _, some in sorted(alike.items()):
        tall, wide = map(max, zip(*(bank.filters[index].shape for index in some), strict=True))
        separable = tuple(index for index in some if bank.filters[index].axis_envelopes)
        others = tuple(index for index in some if index not in separable)
        sizes.append(_Size((tall // 2, wide // 2), separable, others))
    return sizes


def _engines(method: str, size: _Size) -> tuple[list[_Engine], list[_Engine]]:
    """The engines that `method` allows for separable filters, and for the others."""
    if method == "fft" or (method == "auto" and not native.variant):
        return [offer_fft], [offer_fft]
    if not native.variant:
        raise InputError(f"method={method!r} needs the compiled core, which is not available")
    if method == "direct":
        return [offer_direct], [offer_direct]
    if method == "separable":
        if size.others:
            raise InputError("method='separable' needs round Gabor envelopes and odd windows")
        return [offer_separable], [offer_separable]
    return [offer_separable, offer_direct, offer_fft], [offer_direct, offer_fft]


def _cost(offers: list[Offer]) -> float:
    return sum(offer.cost + _STAGE_COST for offer in offers)


def _cheapest(bank: GaborBank, size: _Size, grid: Grid, method: str) -> list[Offer]:
    known: dict[tuple[_Engine, tuple[int, ...]], list[Offer]] = {}
    options: list[list[Offer]] = []
    for first, second in product(*_engines(method, size)):
        shares = [(first, size.separable), (second, size.others)]
        if first is second:
            shares = [(first, size.separable + size.others)]
        by_fft = sum(len(some) for engine, some in shares if engine is offer_fft)
        if options and least_fft_cost(grid, by_fft) > min(map(_cost, options)):
            continue  # Finding the FFT's best tiles would take longer than it could save.
        for engine, indices in shares:
            if (engine, indices) not in known:
                known[engine, indices] = engine(bank, indices, grid) if indices else []
        options.append([offer for share in shares for offer in known[share]])
    return min(options, key=_cost)


def lattice_length(length: int, stride: int, overhang: bool) -> int:
    """The outputs along an axis of `length` pixels."""
    if overhang and stride > 1:
        return 2 * -(-(length - 1) // (2 * stride)) + 1
    return -(-length // stride)


def _rounded(length: int) -> int:
    """A length rounded up by at most an eighth, so that similar shapes share choices and tables."""
    return round_up(length, 1 << max(0, length.bit_length() - 4))


@remembered
def _choices(bank: GaborBank, whole: Grid, request: Request, variant: object) -> list[_Choice]:
    choices: list[_Choice] = []
    for size in _sizes(bank, request.filters):
        grid = whole._replace(reach=size.reach)
        if request.coded:
            # A tile and its padding must fit the longest transform.
            tall, wide = (max(_CODED_TILE, 4 * min(reach, 500)) for reach in size.reach)
            grid = grid._replace(tile=(grid.even(0, tall), grid.even(1, wide)))
        choices.append(_Choice(size, grid, _cheapest(bank, size, grid, request.method)))
        if len(choices) > 1 and not request.coded and request.method in ("auto", "fft"):
            choices[-2:] = _joined(bank, *choices[-2:])
    return choices


def _joined(bank: GaborBank, first: _Choice, second: _Choice) -> list[_Choice]:
    """Both choices or, if cheaper, one FFT for both sizes of filter, padded for the larger."""
    size, apart = first.size.joined(second.size), _cost(first.offers + second.offers)
    grid, indices = first.grid._replace(reach=size.reach), size.separable + size.others
    if least_fft_cost(grid, len(indices)) < apart:
        offers = offer_fft(bank, indices, grid)
        if _cost(offers) < apart:
            return [_Choice(size, grid, offers)]
    return [first, second]


@remembered
def plan(
    bank: GaborBank, shape: tuple[int, int], request: Request, border: str, variant: object
) -> list[Stage]:
    """The stages that together give every response to an image of `shape`."""
    stride = min(request.stride, max(shape))
    rows, columns = (lattice_length(side, stride, request.overhang) for side in shape)
    lattice, halo = (_rounded(rows), _rounded(columns)), int(request.coded)
    choices = _choices(
        bank, Grid(lattice, stride, (0, 0), request.form, None, halo), request, variant
    )
    centred = bank.zero_sum and border != "constant"
    return [
        make_stage(offer, grid._replace(lattice=(rows, columns)), border, centred)
        for _, grid, offers in choices
        for offer in offers
    ]
