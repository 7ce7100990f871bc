"""The FFT engine: chooses the tiles of overlap-save convolution, and makes the kernels' spectra."""

import math
from functools import lru_cache, partial
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from ..._runtime import native
from ..._runtime.arrays import Array, address_of, aligned, round_up
from ..._runtime.cache import CACHE_BYTES, remembered
from ..._runtime.native import core
from ..bank import GaborBank
from ..kernels import offsets, parity
from ..records import FFT, IMAG, LANES, REAL, SIZES, SPECTRUM
from .costs import costs
from .offers import Coverage, Offer, Tables
from .transforms import HEIGHTS, RADIX, WIDTHS, has_pyfftw, transform

# Nanoseconds per point with AVX-512: of FFTW for each short length, of a radix-8 step, and of
# multiplying the spectra.
_FFTW_COST = {4: 0.17, 6: 0.19, 8: 0.19, 10: 0.23, 12: 0.21, 14: 0.27, 16: 0.23, 20: 0.28}
_FFTW_COST |= {32: 0.29, 64: 0.33}
_STEP_COST = 0.11
_PRODUCT_COST = 0.04
# Nanoseconds to read a byte of stored spectra.
_BYTE_COST = 0.025
# How many transform lengths for each axis have their cost worked out in full.
_OPTIONS = 3
# With a stride, a spectrum is *reduced*: its aliases are added up, for a shorter inverse transform.
# Every factor that a transform can be reduced by divides this.
_REDUCTIONS = math.lcm(*HEIGHTS, *WIDTHS)
# Nanoseconds per point that no forward or inverse transform is expected to beat.
_LEAST_FORWARD_COST = 0.6
_LEAST_INVERSE_COST = 0.55
_SHORTEST = min(*HEIGHTS, *WIDTHS)
# The points whose buffers fit the second-level cache.
_CACHE_POINTS = 2**15
# A bank's spectra are cached if they fit in _SPECTRA_BYTES. Otherwise they are made again on each
# call, which costs about as much as using them _MAKING_COST times.
_SPECTRA_BYTES = CACHE_BYTES * 7 // 8
_MAKING_COST = 3
# Larger sets of spectra are made and used in parts of this size, so that few are held at once.
_PART_BYTES = 64 << 20


type Size = tuple[int, int]


class _Lengths(NamedTuple):
    """The lengths of the transforms and the tiles along one axis."""

    #: The forward transform's length, and the inverse's.
    length: int
    reduced: int
    #: A tile's outputs, how far apart they lie among the inverse's results, and how many tiles.
    side: int
    pick: int
    tiles: int
    #: Whether a tile is two halves, which share a complex transform as its two parts.
    paired: bool = False

    @property
    def half(self) -> int:
        """The outputs that one part of the transform gives."""
        return -(-self.side // 2) if self.paired else self.side

    @property
    def kept(self) -> int:
        """How many of the inverse's results reach up to the last output."""
        return (self.half - 1) * self.pick + 1


@lru_cache(maxsize=64)
def _reductions(axis: int, stride: int) -> list[tuple[int, int]]:
    """Each transform length for an axis, and the shortest that a stride reduces it to."""
    known = HEIGHTS if axis == 0 else WIDTHS
    lengths = sorted(length for length in known if length <= max(WIDTHS))
    pairs = []
    for length in lengths:
        divisors = (short for short in lengths if length % short == 0)
        pairs.append((length, min(short for short in divisors if stride % (length // short) == 0)))
    return pairs


def _promising(coverage: Coverage, axis: int, paired: bool = False) -> list[_Lengths]:
    """The few most promising ways to cover an axis."""
    options = []
    least = coverage.tile[axis] if coverage.tile else 1
    for length, reduced in _reductions(axis, math.gcd(coverage.stride, _REDUCTIONS)):
        # The most outputs that a transform of this length gives.
        most = (length - 2 * coverage.reach[axis] - 1) // coverage.stride + 1
        if paired:
            most *= 2
        if most < least:
            continue
        side = least if coverage.tile else most
        rough_cost = coverage.tiles(axis, side) * (length + 3 * reduced) * (math.log2(length) + 4)
        options.append((rough_cost, length, reduced, most))
        shortest = options[0][1]
        if length > 2 * shortest and most >= 2 * coverage.lattice[axis]:
            break  # Longer transforms would only add padding.
    axes = []
    for _, length, reduced, most in sorted(options)[:_OPTIONS]:
        side = coverage.even(axis, most)
        pick = coverage.stride * reduced // length
        axes.append(_Lengths(length, reduced, side, pick, coverage.tiles(axis, side), paired))
    return axes


@lru_cache(maxsize=4096)
def _transform_cost(rows: int, columns: int, kept: int) -> float:
    """Nanoseconds for one transform, of which the first `kept` rows are wanted."""
    combs = HEIGHTS[rows]
    parts = WIDTHS[columns]
    short = columns // parts
    steps = round_up(short, LANES) / short  # The first step takes whole vectors.
    if parts > RADIX:
        steps += 1
    joins = _STEP_COST * steps
    down = rows * math.log(rows, RADIX) * _STEP_COST
    made = min(combs, kept) * -(-kept // combs)
    return columns * (down + made * _FFTW_COST[short] + kept * joins) + 15 * kept


def _cost(down: _Lengths, across: _Lengths, filters: int) -> float:
    """Nanoseconds for all the tiles of an image. Transforms that leave the cache cost more."""
    points = down.length * across.length
    product = points * _PRODUCT_COST * (1 + 0.25 * max(0, math.log2(points / _CACHE_POINTS)))
    inverse = _transform_cost(down.reduced, across.reduced, down.kept)
    inverse *= 1 + 0.05 * max(0, math.log2(down.reduced * across.reduced / _CACHE_POINTS))
    if down.paired:
        forward = _transform_cost(down.length, across.length, down.length) + 8 * product
    else:  # Half the spectrum of real pixels follows from the other half.
        forward = _transform_cost(down.length, across.length, down.length // 2 + 1) + 5 * product
    each = forward + filters * (product + inverse)
    return down.tiles * across.tiles * each * costs().fft_factor


def _job(down: _Lengths, across: _Lengths, real: bool = True) -> Any:
    """The `core.FftJob` for tiles of `real` pixels, or for a complex kernel."""
    made = down.length // 2 + 1 if real and not down.paired else down.length
    forward = transform(down.length, across.length, made)
    inverse = transform(down.reduced, across.reduced, down.kept)
    paired_rows = down.half if down.paired else 0
    return core.FftJob(forward, inverse, down.pick, across.pick, paired_rows)


@remembered
def _parities(bank: GaborBank, part: int) -> Array:
    """The `parity` of each kernel's REAL or IMAG part."""
    found = []
    for one, norm in zip(bank.filters, bank.norms, strict=True):
        if one.is_hermitian:
            sign = -1 if part == IMAG else 1
        else:
            kernel = one.sample() / norm
            wanted = kernel.imag if part == IMAG else kernel.real
            sign = parity(wanted)
        found.append(sign)
    return np.array(found)


def _is_odd(bank: GaborBank, index: int, part: int | None) -> bool:
    return part is not None and _parities(bank, part)[index] < 0


def _parts(bank: GaborBank, index: int, part: int | None) -> int:
    """How many parts of the spectrum are stored, for a filter or for its REAL or IMAG `part`.

    An even real kernel has a real spectrum, and an odd one an imaginary spectrum. With 0 parts,
    only the spectrum's `_factors` are stored.
    """
    if part is not None:
        return 1 if _parities(bank, part)[index] else 2
    one = bank.filters[index]
    if not one.is_hermitian:
        return 2
    return 0 if one.axis_envelopes else 1


def _factors(one: Any, scale: float, size: Size, reduced: Size) -> tuple[Array, Array]:
    """The factors of a separable filter's spectrum x `scale`, across and down."""
    spectra = []
    inverses = one.axis_envelopes[::-1]
    speeds = one.wave_vector[::-1]
    for side, inverse, speed, length in zip(one.shape, inverses, speeds, size, strict=True):
        x = offsets(side)
        taps = np.zeros((2, length), np.complex128)
        taps[:, x] = np.exp(-inverse * x**2 / 2 + 1j * np.outer([speed, 0], x))
        # Row 0 is the envelope times the wave, and row 1 the bare envelope, for the DC term.
        spectra.append(np.fft.fft(taps).real)
    down, across = spectra
    dc = one.dc_term(down[0, 0] * across[0, 0] / (down[1, 0] * across[1, 0]))
    down *= one.gain * scale * np.array([[1], [-dc]])
    for factor in spectra:
        factor[np.abs(factor) < 1e-12 * np.abs(factor).max()] = 0  # Denormal products are slow.
    by_column = across.reshape(2, -1, reduced[1] // LANES, LANES).transpose(2, 1, 0, 3)
    by_row = down.reshape(2, -1, RADIX, reduced[0] // RADIX).transpose(3, 2, 1, 0)
    return np.ascontiguousarray(by_column, np.float32), np.ascontiguousarray(by_row, np.float32)


@remembered
def _taps(bank: GaborBank, index: int) -> Array:
    """A kernel divided by its norm, as float32 (2, H, W). Cached, as each tile size needs it."""
    kernel = bank.filters[index].sample() / bank.norms[index]
    kernel[np.abs(kernel) < 1e-20] = 0  # Denormal numbers are slow.
    return np.stack([kernel.real, kernel.imag], dtype=np.float32)


def _stored(
    bank: GaborBank, indices: list[int], part: int | None, size: Size, reduced: Size
) -> list[Array]:
    """The whole spectra of some filters, as (parts, points)."""
    down, across = (_Lengths(n, short, short, 1, 1) for n, short in zip(size, reduced, strict=True))
    job = _job(down, across, real=False)
    points = math.prod(size)
    # A vector may be read from before a row's start and past its end.
    padded = np.zeros((2, size[0] + 2, size[1]), np.float32)
    ends = np.cumsum([_parts(bank, index, part) for index in indices])
    # One array gets huge pages, which matters to data that is streamed.
    spectra = np.split(aligned((ends[-1], points), np.float32, np.empty), ends[:-1])
    for index, spectrum in zip(indices, spectra, strict=True):
        one = bank.filters[index]
        window = padded[:, 1 : one.shape[0] + 1, : one.shape[1]]
        taps = _taps(bank, index)
        if part == REAL:
            taps = taps[:1]
        elif part == IMAG:
            taps = taps[1:]
        if _is_odd(bank, index, part):  # Divided by i, it has a real spectrum.
            np.multiply(taps, np.float32(-1 / points), out=window[1:])
        else:
            np.multiply(taps, np.float32(1 / points), out=window[: len(taps)])
        job.make_spectrum(native.variant, padded, one.shape[0] // 2, one.shape[1] // 2, spectrum)
        window[...] = 0
    return spectra


@remembered
def _tables(
    bank: GaborBank, indices: tuple[int, ...], part: int | None, size: Size, reduced: Size
) -> Tables:
    """The spectra of unit-norm kernels, divided by the number of points."""
    whole = [index for index in indices if _parts(bank, index, part)]
    stored = _stored(bank, whole, part, size, reduced) if whole else []
    records = [
        (address_of(values), len(values), 0, _is_odd(bank, index, part))
        for index, values in zip(whole, stored, strict=True)
    ]
    factored = [index for index in indices if not _parts(bank, index, part)]
    scales = 1 / (bank.norms * math.prod(size))
    factors = [_factors(bank.filters[index], scales[index], size, reduced) for index in factored]
    records += [(address_of(across), 1, address_of(down), False) for across, down in factors]
    jobs = np.array(records, SPECTRUM)
    held = (stored, factors)
    return Tables.of(bank, jobs, zip(whole + factored), held)


@remembered
def _point_bytes(bank: GaborBank, indices: tuple[int, ...], part: int | None) -> int:
    return 4 * sum(_parts(bank, index, part) for index in indices)


@remembered
def _are_real(bank: GaborBank, indices: tuple[int, ...]) -> bool:
    return all(bank.filters[index].is_real for index in indices)


def _offers(
    bank: GaborBank, indices: tuple[int, ...], coverage: Coverage, part: int | None
) -> list[Offer]:
    """The cheapest tiling for the filters or, with paired tiles, for one real `part` of each."""
    # The bytes for each point of a tile. The bank's other filters are taken to need as many.
    point_bytes = _point_bytes(bank, indices, part)
    most_points = _SPECTRA_BYTES * len(indices) / len(bank) / max(point_bytes, 1e-9)

    def cost(axes: tuple[_Lengths, ...]) -> float:
        down, across = axes
        points = down.length * across.length
        tiles = down.tiles * across.tiles
        total = _cost(down, across, len(indices)) + tiles * points * point_bytes * _BYTE_COST
        if points > most_points:  # The spectra will not stay in the cache.
            total *= 1 + _MAKING_COST / tiles
        return total

    options = product(_promising(coverage, 0, paired=part is not None), _promising(coverage, 1))
    down, across = min(options, key=cost)
    size = (down.length, across.length)
    reduced = (down.reduced, across.reduced)
    count = 1
    if math.prod(size) > most_points:
        count = min(len(indices), -(-point_bytes * math.prod(size) // _PART_BYTES))
    offer = partial(
        Offer,
        FFT,
        cost=cost((down, across)) / count,
        tables=_tables,
        slots=1,
        tile=(down.side, across.side),
        reach=coverage.reach,
        writes_output=not coverage.needs_planes,
        fft_job=partial(_job, down, across),
    )
    edges = [len(indices) * at // count for at in range(count + 1)]
    shares = (indices[first:last] for first, last in pairwise(edges))
    return [offer(arguments=(some, part, size, reduced), filters=some) for some in shares]


def _may_pair(bank: GaborBank, indices: tuple[int, ...], coverage: Coverage) -> bool:
    """Whether the wanted responses are real, so that tiles can be paired."""
    # Paired tiles load the rows between their halves too, so they do not pay with a long stride.
    if coverage.form >= SIZES or coverage.stride > 2 * coverage.reach[0]:
        return False
    return coverage.form in (REAL, IMAG) or _are_real(bank, indices)


def offer_fft(bank: GaborBank, indices: tuple[int, ...], coverage: Coverage) -> list[Offer]:
    """How this engine would compute some of a bank's filters."""
    offers = _offers(bank, indices, coverage, None)
    if _may_pair(bank, indices, coverage):
        part = IMAG if coverage.form == IMAG else REAL
        paired = _offers(bank, indices, coverage, part)
        # Unpaired tiles share their cached spectra among all forms, which is worth more than a
        # small saving.
        if paired[0].cost * len(paired) < 0.85 * offers[0].cost * len(offers):
            return paired
    return offers


def least_fft_cost(bank: GaborBank, indices: tuple[int, ...], coverage: Coverage) -> float:
    """A quick estimate, in nanoseconds, that is lower than any FFT offer for these filters."""
    if not has_pyfftw():
        return math.inf
    rows, columns = coverage.lattice
    stride = coverage.stride
    points = rows * columns
    if stride <= 2 * min(coverage.reach):  # Then the transforms cover every pixel, and the margins.
        height = (rows - 1) * stride + 1 + 2 * coverage.reach[0]
        width = (columns - 1) * stride + 1 + 2 * coverage.reach[1]
        points = height * width
    if _may_pair(bank, indices, coverage):
        points //= 2
    inverse = max(points / stride**2, _SHORTEST**2)
    each = points * _PRODUCT_COST + _LEAST_INVERSE_COST * inverse
    return (_LEAST_FORWARD_COST * points + len(indices) * each) * costs().fft_factor
