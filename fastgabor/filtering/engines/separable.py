"""The separable engine: factors each kernel into row and column taps for the loops in csrc.

With a round envelope, a Gabor kernel is a complex row filter times a complex column filter, less
a multiple of the plain Gaussian. The angles t and pi - t differ only in the sign of the row
filter's sine, so one pass yields both.
"""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from ..._runtime.arrays import Array, address_of, round_up
from ..._runtime.cache import remembered
from ..bank import GaborBank
from ..kernels import Gabor
from ..records import COMPLEX, IMAG, LANES, REAL, SEPARABLE, integers
from .costs import costs
from .offers import Coverage, Offer, Tables, loading_cost

#: fg_pass and fg_family of csrc/loops/loops.h.
PASS = np.dtype(
    [
        ("plane", "i4"),
        ("products", "i4"),
        ("slots", "i4", 2),
        ("dc", "f4"),
        ("is_rotated", "i4"),
        ("rotation", "f4", 2),
    ]
)
FAMILY = np.dtype(
    integers("half_x", "half_y", "n_planes", "row_taps", "n_passes", "passes")
    + integers("column_taps", "dc_taps")
)
# The bits for the four real products: a row filter's cosine or sine, then a column filter's.
_CC = 1
_CS = 2
_SC = 4
_SS = 8
# A column pass makes a *bundle* of this many rows of outputs at once.
_BUNDLE_ROWS = 4

# A family's responses to one tile should stay in the second-level cache.
_FAMILY_PASSES = 6
_TILE_ROWS = 128
_TILE_OUTPUTS = 128 * 96
# When the engine writes the output, tiles can be this large. Fewer row passes then repeat, and
# fresh pages are filled while they are in cache.
_LARGE_TILE = 512
# Beyond this many standard deviations an envelope is below 1e-9 of its peak.
_TAIL = 6.5
# What a column pass costs beyond its taps, in multiply-adds, and the nanoseconds to copy a float.
_PASS_COST = 15
_COPY_COST = 0.2
# Past this many floats of output in all, writing it directly costs as much as a copy.
_CACHE_FLOATS = 2**21


class _Family(NamedTuple):
    """Filters that share an envelope and a window. Taps run from the centre outward."""

    filters: list[int]
    #: float32 (taps, planes).
    row_taps: Array
    passes: Array
    #: complex (passes, taps), and after them the bare envelope if a DC term needs it.
    column_taps: Array
    #: How many real column filters are applied.
    products: int


def _envelope(inverse_variance: float, side: int) -> Array:
    """A Gaussian from its centre outward."""
    x = np.arange(side // 2 + 1)
    return np.exp(-inverse_variance * x[inverse_variance * x**2 <= _TAIL**2] ** 2 / 2)


def _wave(envelope: Array, k: float) -> Array:
    return envelope * np.exp(1j * k * np.arange(len(envelope)))


def _mean_wave(envelope: Array, k: float) -> float:
    return (2 * _wave(envelope, k).real.sum() - 1) / (2 * envelope.sum() - 1)


def _products(kx: float, ky: float, rotation: tuple[float, float], form: int) -> int:
    """Which products of a row and a column filter `form` needs, of those that do not vanish."""
    # The phase offset mixes the plain filter's two parts into each part of the result.
    cos, sin = rotation
    real_weight, imag_weight = {REAL: (cos, sin), IMAG: (sin, cos)}.get(form, (1, 1))
    products = 0
    if real_weight:
        products |= _CC | _SS
    if imag_weight:
        products |= _CS | _SC
    if kx == 0:  # The row filter's sine is zero.
        products &= ~(_SC | _SS)
    if ky == 0:
        products &= ~(_CS | _SS)
    return products


def _family(
    bank: GaborBank, pairs: list[list[int]], across: Array, down: Array, form: int
) -> _Family:
    """The taps for `pairs` of filters (+kx, -kx), either of which may be -1 for absent.

    `across` and `down` are their envelope along each axis.
    """
    filters = [index for pair in pairs for index in pair if index >= 0]
    slots = {index: slot for slot, index in enumerate(filters)}
    # Either filter of a pair can stand for both.
    leaders: list[Any] = [bank.filters[max(pair)] for pair in pairs]
    has_dc = any(one.dc for one in leaders)
    speeds = [round(abs(one.wave_vector[0]), 13) for one in leaders]

    # Each row filter gives a plane: the bare envelope if needed, then a cosine and a sine per kx.
    rows = []
    planes = {0.0: 0}
    if has_dc or 0.0 in speeds:
        rows.append(across)
    for kx in sorted(set(speeds) - {0.0}):
        planes[kx] = len(rows)
        wave = _wave(across, kx)
        rows += [wave.real, wave.imag]

    passes = np.zeros(len(pairs), PASS)
    columns = []
    for at, (pair, one, kx) in enumerate(zip(pairs, leaders, speeds, strict=True)):
        ky = one.wave_vector[1]
        gain = one.gain / bank.norms[max(pair)]
        rotation = round(math.cos(one.phase), 13), round(math.sin(one.phase), 13)
        columns.append(gain * _wave(down, ky))
        passes[at] = (
            planes[kx],
            _products(kx, ky, rotation, form),
            [slots.get(index, -1) for index in pair],
            gain * one.dc_term(_mean_wave(across, kx) * _mean_wave(down, ky)),
            rotation != (1, 0),
            rotation,
        )
    products = sum(int(bits).bit_count() for bits in passes["products"])
    if has_dc:
        columns.append(down)
        products += 1
    return _Family(
        filters, np.stack(rows, 1, dtype=np.float32), passes, np.array(columns), products
    )


@remembered
def _families(bank: GaborBank, indices: tuple[int, ...], form: int) -> list[_Family]:
    """Group filters by envelope and window, and pair each with its mirror image."""
    pairs_by_envelope: dict[Any, list[list[int]]] = defaultdict(list)
    latest_pairs: dict[Any, list[int]] = {}
    for index in indices:
        one = bank.filters[index]
        assert isinstance(one, Gabor)
        kx, ky = one.wave_vector
        envelope = one.axis_envelopes, one.shape
        # A filter and its mirror image have the same key.
        key = envelope, round(abs(kx), 11), round(ky, 11), one.gain, one.phase, one.dc
        side = 1 if kx < 0 else 0
        pair = latest_pairs.get(key)
        if pair is None or pair[side] >= 0:
            pair = [-1, -1]
            latest_pairs[key] = pair
            pairs_by_envelope[envelope].append(pair)
        pair[side] = index

    families = []
    for ((along_x, along_y), (height, width)), pairs in pairs_by_envelope.items():
        across = _envelope(along_x, width)
        down = _envelope(along_y, height)
        for some in np.array_split(pairs, math.ceil(len(pairs) / _FAMILY_PASSES)):
            families.append(_family(bank, some.tolist(), across, down, form))
    return families


def _bundle_taps(waves: Array, pitch: int) -> Array:
    """The taps of `convolve_columns` in separable.h, as (waves, pairs of rows, 2, 2, 2)."""
    whole = np.concatenate([waves[:, :0:-1].conj(), waves], axis=1)[:, ::-1]
    span = whole.shape[1] + (_BUNDLE_ROWS - 1) * pitch
    weights = np.zeros((len(waves), span, 2), np.complex128)  # Of each row in the upper outputs.
    weights[:, : whole.shape[1], 0] = whole
    weights[:, pitch : pitch + whole.shape[1], 1] = whole
    # Rows at the same distance from the middle come in pairs: their sum, and their difference.
    pairs = np.stack([weights + weights[:, ::-1], weights - weights[:, ::-1]], axis=2) / 2
    if span % 2:
        pairs[:, span // 2] /= 2  # The middle row is its own partner.
    kept = pairs[:, : (span + 1) // 2]
    return np.ascontiguousarray(np.stack([kept.real, kept.imag], axis=2), np.float32)


@remembered
def _tables(bank: GaborBank, indices: tuple[int, ...], form: int, pitch: int) -> Tables:
    families = _families(bank, indices, form)
    column_taps = [_bundle_taps(family.column_taps, pitch) for family in families]
    jobs = []
    for family, taps in zip(families, column_taps, strict=True):
        half_x = len(family.row_taps) - 1
        half_y = family.column_taps.shape[1] - 1
        n_passes = len(family.passes)
        dc_taps = address_of(taps[-1]) if len(taps) > n_passes else 0
        for_rows = family.row_taps.shape[1], address_of(family.row_taps)
        for_columns = n_passes, address_of(family.passes), address_of(taps), dc_taps
        jobs.append((half_x, half_y, *for_rows, *for_columns))
    filters = (family.filters for family in families)
    return Tables.of(bank, np.array(jobs, FAMILY), filters, (families, column_taps))


def offer_separable(bank: GaborBank, indices: tuple[int, ...], coverage: Coverage) -> list[Offer]:
    """How this engine would compute some of a bank's filters, all of which are separable."""
    families = _families(bank, indices, coverage.form)
    pitch = coverage.pitch(0)
    stride = coverage.stride
    floats = math.prod(coverage.lattice)
    if coverage.form == COMPLEX:
        floats *= 2
    writes = not coverage.needs_planes and floats <= costs().written_floats
    rows = _LARGE_TILE if writes else _TILE_ROWS * min(pitch, 2)
    rows = max(rows, 8 * coverage.reach[0])
    height = coverage.even(0, max(_BUNDLE_ROWS, rows // pitch), _BUNDLE_ROWS)
    widest = _LARGE_TILE // stride if writes else min(_TILE_OUTPUTS // height, 1024 // stride)
    tile = height, coverage.even(1, max(2 * LANES, widest // LANES * LANES), LANES)

    bundled = round_up(height, _BUNDLE_ROWS)
    down = coverage.tiles(0, height)
    taps = 0
    work = 0
    for family in families:
        across, planes = family.row_taps.shape
        half = family.column_taps.shape[1] - 1
        # Border rows repeat image rows, but rows at the seams between tiles are filtered twice.
        filtered_rows = coverage.lattice[0] * pitch + 2 * half * (down - 1)
        taps += ((max(planes, 5) + 1) * across + 30) * filtered_rows
        columns = (family.products + 1) * (half + 1.5 * pitch + 4)
        taps += (columns + _PASS_COST * len(family.passes)) * bundled * down
        work = max(work, (planes + 1) * (bundled * pitch + 2 * half + 2) * LANES)
    cost = taps * round_up(coverage.lattice[1], LANES) * costs().separable_tap
    cost += loading_cost(coverage, tile)
    if not coverage.needs_planes and (not writes or floats * len(indices) > _CACHE_FLOATS):
        cost += _COPY_COST * floats * len(indices)
    return [
        Offer(
            SEPARABLE,
            cost,
            _tables,
            (indices, coverage.form, pitch),
            filters=indices,
            slots=max(len(family.filters) for family in families),
            tile=tile,
            reach=coverage.reach,
            writes_output=writes,
            work_floats=work,
        )
    ]
