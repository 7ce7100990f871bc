"""Chooses the engines for a request, by a fixed rule and never by timing."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from ..._runtime.arrays import round_up
from ..._runtime.cache import remembered
from ..._runtime.errors import InputError
from ..._runtime.native import core
from ..bank import BORDERS, GaborBank
from ..engines.direct import least_direct_cost, offer_direct
from ..engines.fft import least_fft_cost, offer_fft
from ..engines.offers import Coverage, Offer, Request
from ..engines.separable import offer_separable
from ..records import ABSOLUTE, FFT, REAL
from .thin_images import THIN, ThinShape, for_whole_kernels, shortened, thin_shape

# For codes, the side of a tile, unless four times the kernels' reach is more.
_CODED_TILE = 128
# Engines are chosen for a lattice whose sides are rounded up to a multiple of this, so that small
# images of many sizes share the choice.
_SIDE_MULTIPLE = 16
# Nanoseconds for each stage that an image goes through, and to consume one response.
_STAGE_COST = 1000
_RESPONSE_COST = 0.2


class _Engine(NamedTuple):
    #: How it would compute some of a bank's filters, and a quick lower bound on what that costs.
    offer: Callable[[GaborBank, tuple[int, ...], Coverage], list[Offer]]
    least_cost: Callable[[GaborBank, tuple[int, ...], Coverage], float]


_ENGINES = {
    "separable": _Engine(offer_separable, lambda bank, filters, coverage: 0),
    "direct": _Engine(offer_direct, least_direct_cost),
    "fft": _Engine(offer_fft, least_fft_cost),
}
#: Which engine takes which filters.
_Shares = list[tuple[_Engine, tuple[int, ...]]]


@dataclass(slots=True)
class Stage:
    """One engine's share of a scan."""

    offer: Offer
    #: A `core.Tiling`.
    tiling: Any
    border: str
    #: Where the first of the pixels that are given lies in the image.
    corner: tuple[int, int]
    #: Estimated nanoseconds for one image, with the consumer's.
    cost: float

    @property
    def nbytes(self) -> int:
        """For the cache. A tiling has a table with an entry for each of the kernels' columns."""
        return 16 * self.offer.reach[1]


class _SizeClass(NamedTuple):
    """Filters of about one size, which need no more padding than the largest of them."""

    reach: tuple[int, int]
    separable: tuple[int, ...]
    others: tuple[int, ...]

    @property
    def filters(self) -> tuple[int, ...]:
        return self.separable + self.others

    def joined(self, other: _SizeClass) -> _SizeClass:
        tall, wide = map(max, self.reach, other.reach, strict=True)
        return _SizeClass(
            (tall, wide), self.separable + other.separable, self.others + other.others
        )


@dataclass(slots=True)
class _Choice:
    """The offers that were taken for filters of one size."""

    size: _SizeClass
    coverage: Coverage
    offers: list[Offer]

    @property
    def cost(self) -> float:
        return _cost(self.offers)

    @property
    def nbytes(self) -> int:
        return 512 + sum(offer.nbytes for offer in self.offers)


@remembered
def _size_classes(bank: GaborBank, indices: tuple[int, ...] | None) -> list[_SizeClass]:
    alike = defaultdict(list)
    for index in indices or range(len(bank)):
        side = max(*bank.filters[index].shape, 16)
        half_octaves = round(2 * math.log2(side))
        alike[half_octaves].append(index)
    sizes = []
    for _, some in sorted(alike.items()):
        tall = max(bank.filters[index].shape[0] for index in some)
        wide = max(bank.filters[index].shape[1] for index in some)
        separable = tuple(index for index in some if bank.filters[index].axis_envelopes)
        others = tuple(index for index in some if index not in separable)
        sizes.append(_SizeClass((tall // 2, wide // 2), separable, others))
    return sizes


def _ways(size: _SizeClass, method: str) -> list[_Shares]:
    """The ways to share some filters among the engines that `method` allows."""
    if method == "separable" and size.others:
        raise InputError("method='separable' needs round Gabor envelopes and odd windows")
    if method != "auto":
        return [[(_ENGINES[method], size.filters)]]
    if not size.others:
        return [[(engine, size.filters)] for engine in _ENGINES.values()]
    general = _ENGINES["direct"], _ENGINES["fft"]
    ways = [[(engine, size.filters)] for engine in general]
    if size.separable:
        for first, second in product(_ENGINES.values(), general):
            if first is not second:
                ways.append([(first, size.separable), (second, size.others)])
    return ways


def _cost(offers: list[Offer]) -> float:
    return sum(offer.cost + _STAGE_COST for offer in offers)


def _least_cost(bank: GaborBank, coverage: Coverage, shares: _Shares) -> float:
    return sum(engine.least_cost(bank, filters, coverage) for engine, filters in shares)


def _cheapest(bank: GaborBank, size: _SizeClass, coverage: Coverage, method: str) -> list[Offer]:
    ways = _ways(size, method)
    bounds = [_least_cost(bank, coverage, shares) for shares in ways]
    known: dict[tuple[_Engine, tuple[int, ...]], list[Offer]] = {}
    best: list[Offer] = []
    least = math.inf
    for index in sorted(range(len(ways)), key=bounds.__getitem__):
        if bounds[index] > least:
            break  # Working out an offer can take longer than the filtering.
        offers = []
        for engine, filters in ways[index]:
            if (engine, filters) not in known:
                known[engine, filters] = engine.offer(bank, filters, coverage)
            offers += known[engine, filters]
        cost = _cost(offers)
        if cost < least:
            best = offers
            least = cost
    return best


def lattice_length(length: int, stride: int, overhang: bool) -> int:
    """The outputs along an axis of `length` pixels."""
    if overhang:
        return -(-(length - 1) // stride) + 1
    return -(-length // stride)


def _rounded(length: int, multiple: int = 1) -> int:
    """A length rounded up, so that similar shapes share choices and tables.

    It grows by at most an eighth, or to the next `multiple`. A thin side stays as it is.
    """
    if length <= THIN:
        return length
    return round_up(length, max(multiple, 1 << (length.bit_length() - 4)))


@remembered
def _choices(bank: GaborBank, whole: Coverage, request: Request, variant: object) -> list[_Choice]:
    choices: list[_Choice] = []
    for size in _size_classes(bank, request.filters):
        coverage = whole._replace(reach=size.reach)
        if request.is_coded:
            # A tile and its padding must fit the longest transform.
            tall, wide = (max(_CODED_TILE, 4 * min(reach, 500)) for reach in size.reach)
            coverage = coverage._replace(tile=(coverage.even(0, tall), coverage.even(1, wide)))
        choices.append(_Choice(size, coverage, _cheapest(bank, size, coverage, request.method)))
        if len(choices) > 1 and not request.is_coded and request.method in ("auto", "fft"):
            choices[-2:] = _joined(bank, *choices[-2:])
    return choices


def _joined(bank: GaborBank, first: _Choice, second: _Choice) -> list[_Choice]:
    """Both choices or, if cheaper, one FFT for both sizes of filter, padded for the larger."""
    size = first.size.joined(second.size)
    apart = first.cost + second.cost
    coverage = first.coverage._replace(reach=size.reach)
    if least_fft_cost(bank, size.filters, coverage) < apart:
        offers = offer_fft(bank, size.filters, coverage)
        if _cost(offers) < apart:
            return [_Choice(size, coverage, offers)]
    return [first, second]


@remembered
def _fft(
    bank: GaborBank, filters: tuple[int, ...], coverage: Coverage, variant: object
) -> list[Offer]:
    return offer_fft(bank, filters, coverage)


def _fitted(
    bank: GaborBank, choice: _Choice, lattice: tuple[int, int], variant: object
) -> list[Offer]:
    """A choice's offers, with any transforms cut down to fit a smaller `lattice`."""
    offers = []
    for offer in choice.offers:
        if offer.engine != FFT:
            offers.append(offer)
            continue
        coverage = choice.coverage.within((_rounded(lattice[0]), _rounded(lattice[1])))
        if coverage == choice.coverage:
            offers.append(offer)
        else:
            offers += _fft(bank, offer.filters, coverage, variant)
    return offers


def _shortened_offers(
    bank: GaborBank,
    choice: _Choice,
    thin: ThinShape,
    lattice: tuple[int, int],
    request: Request,
    variant: object,
) -> list[Offer]:
    """The offers for a choice's filters with their kernels shortened."""
    short = shortened(bank, thin)
    request = request._replace(filters=choice.size.filters)
    others = _choices(short, choice.coverage._replace(reach=(0, 0)), request, variant)
    offers = (offer for other in others for offer in _fitted(short, other, lattice, variant))
    return [for_whole_kernels(offer, thin) for offer in offers]


@remembered
def plan(
    bank: GaborBank,
    shape: tuple[int, int],
    request: Request,
    planes: int,
    bank_border: str,
    variant: object,
) -> list[Stage]:
    """The stages that together give every response to an image of `shape`.

    They keep at least so many `planes` at once. With 0 they may write to the output itself.
    `bank_border` is `bank.border`, which the bank's key in the cache leaves out.
    """
    shape = shape[0] - 2 * request.margin, shape[1] - 2 * request.margin
    stride = min(request.stride, max(shape))
    border = request.border or bank_border
    rows = lattice_length(shape[0], stride, request.overhang)
    columns = lattice_length(shape[1], stride, request.overhang)
    lattice = rows, columns
    rounded = _rounded(rows, _SIDE_MULTIPLE), _rounded(columns, _SIDE_MULTIPLE)
    halo = 1 if request.is_coded else 0
    computed = REAL if request.form == ABSOLUTE else request.form
    whole = Coverage(rounded, stride, (0, 0), computed, planes > 0, None, halo)
    # Shortened kernels hold only within the image, and their norms would change the codes' ties.
    is_within = not request.overhang and not request.margin
    may_shorten = request.method == "auto" and is_within and not request.is_coded
    thin = thin_shape(shape, border) if may_shorten else None

    offers = []
    for choice in _choices(bank, whole, request, variant):
        best = _fitted(bank, choice, lattice, variant)
        if thin:
            shorter = _shortened_offers(bank, choice, thin, lattice, request, variant)
            best = min(best, shorter, key=_cost)
        offers += best

    stages = []
    is_centred = bank.zero_sum and border != "constant"
    for offer in offers:
        fft = offer.fft_job() if offer.fft_job else None
        tiling = core.Tiling(
            variant,
            offer.engine,
            lattice=lattice,
            tile=offer.tile,
            reach=offer.reach,
            stride=stride,
            halo=halo,
            border=BORDERS.index(border),
            is_centred=is_centred,
            form=request.form,
            writes_output=offer.writes_output,
            slots=max(offer.slots, planes),
            work_floats=offer.work_floats,
            fft=fft,
        )
        cost = offer.cost + _RESPONSE_COST * rows * columns * len(offer.filters)
        stages.append(Stage(offer, tiling, border, (-request.margin, -request.margin), cost))
    return stages
