"""Chooses the engines for a request, by a fixed rule and never by timing."""

import math
from collections import defaultdict
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

from .._runtime.arrays import round_up
from .._runtime.cache import remembered
from .._runtime.errors import InputError
from .._runtime.native import core
from .bank import BORDERS, GaborBank
from .direct import offer_direct
from .engine import Grid, Offer, Request
from .fft import least_fft_cost, offer_fft
from .folding import Fold, fold_for, folded, for_unfolded
from .separable import offer_separable

# For codes, the side of a tile, unless four times the kernels' reach is more.
_CODED_TILE = 128
# Nanoseconds for each stage that an image goes through, and to consume one response.
_STAGE_COST, _RESPONSE_COST = 1000, 0.2

_Engine = Callable[[GaborBank, tuple[int, ...], Grid], list[Offer]]


class Stage(NamedTuple):
    """One engine's share of a scan."""

    offer: Offer
    #: A `core.Layout`.
    layout: Any
    border: str
    #: Estimated nanoseconds for one image, with the consumer's.
    cost: float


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
    if method == "fft":
        return [offer_fft], [offer_fft]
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
        if request.is_coded:
            # A tile and its padding must fit the longest transform.
            tall, wide = (max(_CODED_TILE, 4 * min(reach, 500)) for reach in size.reach)
            grid = grid._replace(tile=(grid.even(0, tall), grid.even(1, wide)))
        choices.append(_Choice(size, grid, _cheapest(bank, size, grid, request.method)))
        if len(choices) > 1 and not request.is_coded and request.method in ("auto", "fft"):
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


def _with_folding(
    bank: GaborBank, choice: _Choice, fold: Fold, request: Request, variant: object
) -> list[_Choice]:
    """A choice or, if cheaper, those for the same filters with their kernels folded."""
    request = request._replace(filters=choice.size.separable + choice.size.others)
    others = _choices(folded(bank, fold), choice.grid._replace(reach=(0, 0)), request, variant)
    if sum(_cost(other.offers) for other in others) >= _cost(choice.offers):
        return [choice]
    return [
        other._replace(offers=[for_unfolded(offer, fold) for offer in other.offers])
        for other in others
    ]


@remembered
def plan(
    bank: GaborBank,
    shape: tuple[int, int],
    request: Request,
    needs_planes: bool,
    bank_border: str,
    variant: object,
) -> list[Stage]:
    """The stages that together give every response to an image of `shape`."""
    stride, border = min(request.stride, max(shape)), request.border or bank_border
    rows, columns = (lattice_length(side, stride, request.overhang) for side in shape)
    halo = int(request.is_coded)
    rounded = _rounded(rows), _rounded(columns)
    whole = Grid(rounded, stride, (0, 0), request.form, needs_planes, None, halo)
    choices = _choices(bank, whole, request, variant)

    # Folded kernels hold only within the image, and their norms would change the codes' ties.
    fold = fold_for(shape, border)
    if fold and request.method == "auto" and not (request.overhang or request.is_coded):
        choices = [
            best for one in choices for best in _with_folding(bank, one, fold, request, variant)
        ]

    stages = []
    for _, grid, offers in choices:
        for offer in offers:
            layout = core.Layout(
                variant,
                offer.engine,
                lattice=(rows, columns),
                tile=offer.tile,
                reach=grid.reach,
                stride=stride,
                halo=halo,
                border=BORDERS.index(border),
                is_centred=bank.zero_sum and border != "constant",
                form=request.form,
                writes_output=offer.writes_output,
                slots=offer.slots,
                work_floats=offer.work_floats,
                fft=offer.fft_job() if offer.fft_job else None,
            )
            cost = offer.cost + _RESPONSE_COST * rows * columns * offer.filters
            stages.append(Stage(offer, layout, border, cost))
    return stages
