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
from .offers import Grid, Offer, Tables
from .transforms import HEIGHTS, RADIX, WIDTHS, transform

# Nanoseconds per point: of FFTW for each short length, of a radix-8 step, and of multiplying the
# spectra.
_FFTW_COST = {4: 0.17, 6: 0.19, 8: 0.19, 10: 0.23, 12: 0.21, 14: 0.27, 16: 0.23, 20: 0.28}
_FFTW_COST |= {32: 0.29, 64: 0.33}
_STEP_COST, _PRODUCT_COST = 0.11, 0.04
# What those costs are multiplied by, for each instruction set.
_SLOWER = {"avx512": 1, "avx2": 1.6, "baseline": 2.5}
# Nanoseconds to read a byte of stored spectra.
_BYTE_COST = 0.025
# How many transform lengths for each axis have their cost worked out in full.
_OPTIONS = 3
# With a stride, a spectrum *folds*: its aliases are added up, for a shorter inverse transform.
# Every factor that a transform can fold by divides this.
_FOLDS = math.lcm(*HEIGHTS, *WIDTHS)
# Nanoseconds per point that no forward or inverse transform is expected to beat.
_LEAST_FORWARD_COST, _LEAST_INVERSE_COST = 0.6, 0.55
_SHORTEST = min(*HEIGHTS, *WIDTHS)
# The points whose buffers fit the second-level cache.
_CACHE_POINTS = 2**15
# A bank's spectra are cached if they fit in _SPECTRA_BYTES. Otherwise they are made again on each
# call, which costs about as much as using them _MAKING_COST times.
_SPECTRA_BYTES, _MAKING_COST = CACHE_BYTES * 7 // 8, 3
# Larger sets of spectra are made and used in parts of this size, so that few are held at once.
_PART_BYTES = 64 << 20


type Size = tuple[int, int]


class _Axis(NamedTuple):
    """The transforms along one axis."""

    #: The forward transform's length, and the inverse's.
    length: int
    folded: int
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
        return (self.half - 1) * self.pick + 1


@lru_cache(maxsize=64)
def _lengths(axis: int, stride: int) -> list[tuple[int, int]]:
    """Each transform length for an axis, and the shortest that it folds to under a stride."""
    lengths = sorted(n for n in (WIDTHS if axis else HEIGHTS) if n <= max(WIDTHS))
    return [(n, min(m for m in lengths if n % m == 0 and stride % (n // m) == 0)) for n in lengths]


def _axes(grid: Grid, axis: int, paired: bool = False) -> list[_Axis]:
    """The few most promising ways to cover an axis."""
    options, least = [], grid.tile[axis] if grid.tile else 1
    for length, folded in _lengths(axis, math.gcd(grid.stride, _FOLDS)):
        most = ((length - 2 * grid.reach[axis] - 1) // grid.stride + 1) * (1 + paired)
        if most >= least:
            count = grid.tiles(axis, least if grid.tile else most)
            promise = count * (length + 3 * folded) * (math.log2(length) + 4)
            options.append((promise, length, folded, most))
            if length > 2 * options[0][1] and most >= 2 * grid.lattice[axis]:
                break
    axes = []
    for _, length, folded, most in sorted(options)[:_OPTIONS]:
        side, pick = grid.even(axis, most), grid.stride * folded // length
        axes.append(_Axis(length, folded, side, pick, grid.tiles(axis, side), paired))
    return axes


@lru_cache(maxsize=4096)
def _transform_cost(rows: int, columns: int, kept: int) -> float:
    bands, parts = HEIGHTS[rows], WIDTHS[columns]
    short = columns // parts
    joins = _STEP_COST * (round_up(short, LANES) / short + (parts > RADIX))
    down = rows * math.log(rows, RADIX) * _STEP_COST
    made = min(bands, kept) * -(-kept // bands)
    return columns * (down + made * _FFTW_COST[short] + kept * joins) + 15 * kept


def _cost(down: _Axis, across: _Axis, filters: int) -> float:
    points = down.length * across.length
    product = points * _PRODUCT_COST * (1 + 0.25 * max(0, math.log2(points / _CACHE_POINTS)))
    inverse = _transform_cost(down.folded, across.folded, down.kept)
    inverse *= 1 + 0.05 * max(0, math.log2(down.folded * across.folded / _CACHE_POINTS))
    made = down.length if down.paired else down.length // 2 + 1
    forward = _transform_cost(down.length, across.length, made) + (5 + 3 * down.paired) * product
    each = forward + filters * (product + inverse)
    return down.tiles * across.tiles * each * _SLOWER[native.variant.name]


def _job(down: _Axis, across: _Axis, real: bool = True) -> Any:
    """The `core.FftJob` for tiles of `real` pixels, or for a complex kernel."""
    made = down.length // 2 + 1 if real and not down.paired else down.length
    forward = transform(down.length, across.length, made)
    inverse = transform(down.folded, across.folded, down.kept)
    return core.FftJob(forward, inverse, down.pick, across.pick, down.half * down.paired)


@remembered
def _parities(bank: GaborBank, part: int) -> Array:
    """The `parity` of each kernel's REAL or IMAG part."""
    found = []
    for one, norm in zip(bank.filters, bank.norms, strict=True):
        if one.is_hermitian:
            found.append(-1 if part == IMAG else 1)
        else:
            kernel = one.sample() / norm
            found.append(parity(kernel.imag if part == IMAG else kernel.real))
    return np.array(found)


def _is_odd(bank: GaborBank, index: int, part: int | None) -> bool:
    return part is not None and _parities(bank, part)[index] < 0


def _parts(bank: GaborBank, index: int, part: int | None) -> int:
    """How many parts of the spectrum are stored, for a filter or for its REAL or IMAG `part`.

    An even real kernel has a real spectrum, and an odd one an imaginary spectrum.
    """
    if part is not None:
        return 1 if _parities(bank, part)[index] else 2
    one = bank.filters[index]
    if not one.is_hermitian:
        return 2
    return 0 if one.axis_envelopes else 1


def _factors(one: Any, scale: float, size: Size, folded: Size) -> tuple[Array, Array]:
    """The factors of a separable filter's spectrum x `scale`, across and down."""
    spectra, inverses, speeds = [], one.axis_envelopes[::-1], one.wave_vector[::-1]
    for side, inverse, speed, length in zip(one.shape, inverses, speeds, size, strict=True):
        x, taps = offsets(side), np.zeros((2, length), np.complex128)
        taps[:, x] = np.exp(-inverse * x**2 / 2 + 1j * np.outer([speed, 0], x))
        spectra.append(np.fft.fft(taps).real)
    down, across = spectra
    dc = one.dc_term(down[0, 0] * across[0, 0] / (down[1, 0] * across[1, 0]))
    down *= one.gain * scale * np.array([[1], [-dc]])
    for factor in spectra:
        factor[np.abs(factor) < 1e-12 * np.abs(factor).max()] = 0  # Denormal products are slow.
    by_column = across.reshape(2, -1, folded[1] // LANES, LANES).transpose(2, 1, 0, 3)
    by_row = down.reshape(2, -1, RADIX, folded[0] // RADIX).transpose(3, 2, 1, 0)
    return np.ascontiguousarray(by_column, np.float32), np.ascontiguousarray(by_row, np.float32)


@remembered
def _taps(bank: GaborBank, index: int) -> Array:
    """A kernel divided by its norm, as float32 (2, H, W). Cached, as each tile size needs it."""
    kernel = bank.filters[index].sample() / bank.norms[index]
    kernel[np.abs(kernel) < 1e-20] = 0  # Denormal numbers are slow.
    return np.stack([kernel.real, kernel.imag], dtype=np.float32)


def _stored(
    bank: GaborBank, indices: list[int], part: int | None, size: Size, folded: Size
) -> list[Array]:
    """The whole spectra of some filters, as (parts, points)."""
    down, across = (_Axis(n, short, short, 1, 1) for n, short in zip(size, folded, strict=True))
    job, points = _job(down, across, real=False), math.prod(size)
    # A vector may be read from before a row's start and past its end.
    padded = np.zeros((2, size[0] + 2, size[1]), np.float32)
    ends = np.cumsum([_parts(bank, index, part) for index in indices])
    # One array gets huge pages, which matters to data that is streamed.
    spectra = np.split(aligned((ends[-1], points), np.float32, np.empty), ends[:-1])
    for index, spectrum in zip(indices, spectra, strict=True):
        one = bank.filters[index]
        window = padded[:, 1 : one.shape[0] + 1, : one.shape[1]]
        taps = _taps(bank, index)[slice(None) if part is None else [int(part == IMAG)]]
        if _is_odd(bank, index, part):  # Divided by i, it has a real spectrum.
            np.multiply(taps, np.float32(-1 / points), out=window[1:])
        else:
            np.multiply(taps, np.float32(1 / points), out=window[: len(taps)])
        job.make_spectrum(native.variant, padded, one.shape[0] // 2, one.shape[1] // 2, spectrum)
        window[...] = 0
    return spectra


@remembered
def _tables(
    bank: GaborBank, indices: tuple[int, ...], part: int | None, size: Size, folded: Size
) -> Tables:
    """The spectra of unit-norm kernels, with 1 / N folded in."""
    whole = [index for index in indices if _parts(bank, index, part)]
    stored = _stored(bank, whole, part, size, folded) if whole else []
    records = [
        (address_of(values), len(values), 0, _is_odd(bank, index, part))
        for index, values in zip(whole, stored, strict=True)
    ]
    factored = [index for index in indices if not _parts(bank, index, part)]
    scales = 1 / (bank.norms * math.prod(size))
    factors = [_factors(bank.filters[index], scales[index], size, folded) for index in factored]
    records += [(address_of(across), 1, address_of(down), False) for across, down in factors]
    jobs, held = np.array(records, SPECTRUM), (stored, factors)
    return Tables.of(bank, jobs, zip(whole + factored), held)


@remembered
def _point_bytes(bank: GaborBank, indices: tuple[int, ...], part: int | None) -> int:
    return 4 * sum(_parts(bank, index, part) for index in indices)


@remembered
def _are_real(bank: GaborBank, indices: tuple[int, ...]) -> bool:
    return all(bank.filters[index].is_real for index in indices)


def _offers(bank: GaborBank, indices: tuple[int, ...], grid: Grid, part: int | None) -> list[Offer]:
    """The cheapest tiling for the filters or, with paired tiles, for one real `part` of each."""
    # The bytes for each point of a tile. The bank's other filters are taken to need as many.
    point_bytes = _point_bytes(bank, indices, part)
    most_points = _SPECTRA_BYTES * len(indices) / len(bank) / max(point_bytes, 1e-9)

    def cost(axes: tuple[_Axis, ...]) -> float:
        down, across = axes
        points, tiles = down.length * across.length, down.tiles * across.tiles
        total = _cost(down, across, len(indices)) + tiles * points * point_bytes * _BYTE_COST
        return total * (1 + _MAKING_COST / tiles * (points > most_points))

    down, across = min(product(_axes(grid, 0, part is not None), _axes(grid, 1)), key=cost)
    size, folded = (down.length, across.length), (down.folded, across.folded)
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
        reach=grid.reach,
        writes_output=not grid.needs_planes,
        fft_job=partial(_job, down, across),
    )
    edges = [len(indices) * at // count for at in range(count + 1)]
    shares = (indices[first:last] for first, last in pairwise(edges))
    return [offer(arguments=(some, part, size, folded), filters=some) for some in shares]


def _may_pair(bank: GaborBank, indices: tuple[int, ...], grid: Grid) -> bool:
    """Whether the wanted responses are real, so that tiles can be paired."""
    # Paired tiles load the rows between their halves too, so they do not pay with a long stride.
    if grid.form >= SIZES or grid.stride > 2 * grid.reach[0]:
        return False
    return grid.form in (REAL, IMAG) or _are_real(bank, indices)


def offer_fft(bank: GaborBank, indices: tuple[int, ...], grid: Grid) -> list[Offer]:
    """How this engine would compute some of a bank's filters."""
    offers = _offers(bank, indices, grid, None)
    if _may_pair(bank, indices, grid):
        paired = _offers(bank, indices, grid, IMAG if grid.form == IMAG else REAL)
        # Unpaired tiles share their cached spectra among all forms, which is worth more than a
        # small saving.
        if paired[0].cost * len(paired) < 0.85 * offers[0].cost * len(offers):
            return paired
    return offers


def least_fft_cost(bank: GaborBank, indices: tuple[int, ...], grid: Grid) -> float:
    """A quick estimate, in nanoseconds, that is lower than any FFT offer for these filters."""
    (rows, columns), stride = grid.lattice, grid.stride
    points = rows * columns
    if stride <= 2 * min(grid.reach):  # Then the transforms cover every pixel, and the margins.
        height = (rows - 1) * stride + 1 + 2 * grid.reach[0]
        width = (columns - 1) * stride + 1 + 2 * grid.reach[1]
        points = height * width
    if _may_pair(bank, indices, grid):
        points //= 2
    inverse = max(points / stride**2, _SHORTEST**2)
    each = points * _PRODUCT_COST + _LEAST_INVERSE_COST * inverse
    return (_LEAST_FORWARD_COST * points + len(indices) * each) * _SLOWER[native.variant.name]
