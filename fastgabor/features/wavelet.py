"""GaborWaveletFeatures: the features of paper 2.

The LL band of a wavelet transform is linear and separable: LL = A M B', where A and B are
sparse. So each tile of each magnitude map M adds its share, and no map is ever kept.
"""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pywt
from scipy import sparse

from .._runtime import simd
from .._runtime.arrays import Array, Scratch, round_up
from .._runtime.checks import check_choice, check_integer
from .._runtime.errors import InputError
from .._runtime.jit import inlined, kernel
from .._runtime.simd import LANES
from ..filtering.bank import FACE_BANK, GaborBank, check_bank
from ..filtering.polar import load_parts, magnitude
from ..filtering.responses import Feed, Responses, fetch
from ..filtering.scanning import METHODS, scan
from ..images.collection import Images, Item, load_gray, map_images
from ..images.pixels import pixel_range
from .base import Extractor

SOURCES = ("gabor", "averaged", "pixels")
WAVELET_FACE_SIZE = (112, 92)
MAX_LEVEL = 32

_work = Scratch(np.float32)


class WaveletSettings(NamedTuple):
    wavelet: str
    taps: tuple[float, ...]
    level: int
    bank: GaborBank
    source: str
    method: str
    n_jobs: int | None

    def feature_count(self, size: tuple[int, int]) -> int:
        rows, columns = (-(-side >> self.level) for side in size)
        return rows * columns * (len(self.bank) if self.source == "gabor" else 1)


class GaborWaveletFeatures(Extractor):
    """Gabor magnitudes, each reduced to the LL band of a periodized wavelet transform.

    Parameters
    ----------
    wavelet : str
        Any discrete wavelet of PyWavelets.
    level : int
        Each level halves both sides, rounding up.
    bank : GaborBank, default GaborBank.for_faces()
    source : "gabor", "averaged" or "pixels"
        What is transformed: every magnitude map, their mean, or the image itself.
    method : "auto", "fft" or "separable"
    n_jobs : int, optional
        Threads; by default every usable core.
    """

    def __init__(
        self,
        wavelet: str = "haar",
        level: int = 2,
        *,
        bank: GaborBank | None = None,
        source: str = "gabor",
        method: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.wavelet = wavelet
        self.level = level
        self.bank = bank
        self.source = source
        self.method = method
        self.n_jobs = n_jobs

    def checked(self) -> WaveletSettings:
        try:
            wavelet = (
                self.wavelet
                if isinstance(self.wavelet, pywt.Wavelet)
                else pywt.Wavelet(self.wavelet)
            )
        except (TypeError, ValueError, AttributeError):
            raise InputError(
                f"wavelet must be one of pywt.wavelist(kind='discrete'), not {self.wavelet!r}"
            ) from None
        return WaveletSettings(
            wavelet.name,
            tuple(wavelet.dec_lo),
            check_integer("level", self.level, 0, MAX_LEVEL),
            check_bank(self.bank, FACE_BANK),
            check_choice("source", self.source, SOURCES),
            check_choice("method", self.method, METHODS),
            self.n_jobs,
        )

    def transform(self, images: Images) -> Array:
        """The LL bands, filter after filter, as float32 (n, features). Images must be one size."""
        features = partial(wavelet_features, self.checked())
        return map_images(features, images, self.n_jobs, WAVELET_FACE_SIZE)


@lru_cache(maxsize=64)
def _lowpass(taps: tuple[float, ...], level: int, length: int) -> Any:
    """The sparse matrix of `level` periodized low-pass steps on a signal of `length`."""
    matrix = sparse.eye_array(length, format="csr")
    for _ in range(level):
        half = (length + 1) // 2
        row, tap = np.divmod(np.arange(half * len(taps)), len(taps))
        # An odd signal first repeats its last sample.
        column = np.minimum((2 * row + len(taps) // 2 - tap) % (2 * half), length - 1)
        matrix = sparse.csr_array((np.array(taps)[tap], (row, column)), (half, length)) @ matrix
        length = half
    return matrix.tocsc()


@lru_cache(maxsize=1024)
def _share(
    taps: tuple[float, ...], level: int, length: int, start: int, stop: int
) -> tuple[Array, ...]:
    """The outputs that samples start..stop-1 reach, and their rows of the matrix, as CSR arrays."""
    part = _lowpass(taps, level, length)[:, start:stop].tocsr()
    outputs = np.flatnonzero(np.diff(part.indptr))
    part = part[outputs]
    return (
        outputs,
        part.indptr.astype(np.intp),
        part.indices.astype(np.intp),
        part.data.astype(np.float32),
    )


def wavelet_features(settings: WaveletSettings, item: Item) -> Array:
    """One image's features."""
    _, taps, level, bank, source, method, n_jobs = settings
    image = load_gray(item)
    height, width = image.shape
    down, across = _lowpass(taps, level, height), _lowpass(taps, level, width)
    if source == "pixels":
        pixel_range(image)
        return (across @ (down @ image.astype(np.float64)).T).T.astype(np.float32).ravel()

    def reduce(tile: Responses, out: Array) -> None:
        rows = _share(taps, level, height, tile.rows.start, tile.rows.stop)
        columns = _share(taps, level, width, tile.columns.start, tile.columns.stop)
        tall, wide = tile.rows.length, tile.columns.length
        size = round_up(max(tall, len(rows[0])), LANES) * round_up(
            max(wide, len(columns[0])), LANES
        )
        _reduce(
            tile.values,
            tile.feed,
            tile.filters,
            tile.units,
            tall,
            wide,
            rows,
            columns,
            _work(2, size),
            out,
        )

    out = np.zeros((len(bank), down.shape[0], across.shape[0]), np.float32)
    scan(image, bank, reduce, out, accumulates=True, method=method, n_jobs=n_jobs)
    return (out.mean(axis=0) if source == "averaged" else out).ravel()


@inlined
def _combine_rows(matrix: tuple[Array, ...], plane: Array, stride: int, out: Array) -> None:
    """out = matrix @ plane, for flat planes whose rows are `stride` long."""
    _, starts, rows, weights = matrix
    for index in range(len(starts) - 1):
        for x in range(0, stride, 2 * LANES):
            # Two vectors at once share each weight. The second is dropped if past the row's end.
            second = min(x + LANES, stride - LANES)
            left = right = simd.convert(0, np.float32)
            for entry in range(np.uint64(starts[index]), np.uint64(starts[index + 1])):
                at = rows[entry] * stride
                left = simd.multiply_add(simd.load(plane, at + x), weights[entry], left)
                right = simd.multiply_add(simd.load(plane, at + second), weights[entry], right)
            simd.store(out, index * stride + x, left)
            simd.store(out, index * stride + second, right)


@kernel
def _reduce(
    values: Array,
    feed: Feed,
    filters: Array,
    units: Array,
    height: int,
    width: int,
    rows: tuple[Array, ...],
    columns: tuple[Array, ...],
    work: Array,
    out: Array,
) -> None:
    first, second = work[0], work[1]
    out_rows, out_columns = rows[0], columns[0]
    stride, turned = -(-width // LANES) * LANES, -(-len(out_rows) // LANES) * LANES
    for slot in range(len(filters)):
        start = fetch(values, feed, slot)
        for y in range(height):
            at = start + y * values.shape[2]
            for x in range(0, width, LANES):
                real, imag = load_parts(values, at + 2 * x)
                simd.store(first, y * stride + x, magnitude(real, imag))
        _combine_rows(rows, first, stride, second)
        for x in range(width):
            for y in range(len(out_rows)):
                first[np.uint64(x * turned + y)] = second[np.uint64(y * stride + x)]
        _combine_rows(columns, first, turned, second)
        band, unit = out[filters[slot]], np.float32(units[filters[slot]])
        for y in range(len(out_rows)):
            row = np.uint64(out_rows[y])
            for x in range(len(out_columns)):
                band[row, np.uint64(out_columns[x])] += second[np.uint64(x * turned + y)] * unit
