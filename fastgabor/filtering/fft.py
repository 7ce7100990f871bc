"""The FFT engine: overlap-save convolution with pyFFTW, for any bank.

Plans are estimated, never measured. At these lengths measuring finds nothing better, and
estimating takes no time and gives the same numbers in every thread and process.
"""

import math
import threading
from collections.abc import Iterator
from functools import lru_cache
from itertools import product

import numpy as np
from cachetools import LRUCache, cached

from .._runtime.arrays import Array, Scratch, aligned, round_up
from .._runtime.simd import LANES
from .._runtime.threads import process_lock
from .bank import GaborBank
from .butterflies import RADIX, arrange, arranged_shape, join, multiply, twiddles
from .kernels import offsets
from .responses import READY, Block
from .tiles import Span, cut, fill, tile_count

# The transform lengths in use, with FFTW's nanoseconds per point for an eighth of each.
_LENGTHS = {32: 0.14, 64: 0.17, 96: 0.19, 128: 0.21, 160: 0.24, 256: 0.25, 384: 0.6, 512: 0.43}
_LENGTHS |= {768: 0.65, 1024: 0.5, 1536: 0.7, 2048: 0.8, 3072: 0.9, 4096: 0.9}
# Nanoseconds per point for `multiply` and `join`, and of Python for each tile.
_MULTIPLY_COST, _JOIN_COST, _TILE_COST = 0.17, 0.12, 30_000
# The points whose buffers fit the second-level cache, and those to transform in one call.
_CACHE_POINTS, _BLOCK_POINTS = 2**15, 2**16
# What the cache of kernel spectra may hold. Making one again costs about ten uses of it.
_SPECTRA_BYTES, _UNCACHED_COST = 192 << 20, 10
# Rows a power of two apart fall on the same cache sets. A few spare points separate them.
_SPARE = 16
# FFTW's vectors hold this many transforms.
_SIDE_BY_SIDE = 4

_pixels, _spectrum = Scratch(np.float32), Scratch(np.float32)


class _Transform:
    """Multiplies spectra and takes their unscaled inverse transforms, of `keep` rows.

    Row y is 8 m + r, and column frequency u is 8 j + s. FFTW turns k into m and j into n.
    """

    def __init__(self, count: int, height: int, width: int, keep: int) -> None:
        import pyfftw  # Slow to import, and the default face features never need it.

        rows, stride = height // RADIX, width + _SPARE
        self._short, self._turns = width // RADIX, (twiddles(height), twiddles(width))
        # The four stages take turns in two buffers, to stay in cache.
        buffers = aligned(
            (2, count * max(height * stride, width * (height + _SPARE))), np.complex64
        )
        self.nbytes = buffers.nbytes

        def stage(buffer: int, *shape: int) -> Array:
            return buffers[buffer, : count * math.prod(shape)].reshape(count, *shape)

        split = stage(0, rows, RADIX, stride)  # k, r, u
        turned = stage(1, width, height + _SPARE)[..., :height].reshape(
            count, width, RADIX, rows
        )  # u, r, m
        terms = stage(0, keep, stride)
        by_j = turned.reshape(count, -1, RADIX, RADIX, rows)[..., : keep // RADIX]  # j, s, r, m
        by_n = terms[..., :width].reshape(count, -1, RADIX, RADIX, self._short)  # m, r, s, n
        passes = (
            (split[..., :width], turned.transpose(0, 3, 2, 1)),
            (by_j, by_n.transpose(0, 4, 3, 2, 1)),
        )
        flags = "FFTW_ESTIMATE", "FFTW_DESTROY_INPUT"
        with process_lock:
            self._plans = [pyfftw.FFTW(*pair, (1,), "FFTW_BACKWARD", flags) for pair in passes]
        self._split, self._terms = split.view(np.float32), terms.view(np.float32)
        self._result = stage(1, keep, stride).view(np.float32)

    def __call__(self, spectrum: Array, spectra: Array, height: int) -> Array:
        multiply(spectrum, spectra, self._turns[0], self._split)
        for plan in self._plans:
            plan.execute()
        join(self._terms, self._short, self._turns[1], height, self._result)
        return self._result


class _Plans(threading.local):
    """A plan owns its buffers, so each thread keeps its own."""

    def __init__(self) -> None:
        self.get = cached(LRUCache(48 << 20, lambda transform: transform.nbytes))(_Transform)


_plans = _Plans()


@cached(LRUCache(_SPECTRA_BYTES, lambda spectra: spectra.nbytes), lock=process_lock)
def _kernel_spectra(bank: GaborBank, indices: tuple[int, ...], height: int, width: int) -> Array:
    """The arranged spectra of unit-norm kernels, with 1 / N folded in.

    A Gabor kernel on an odd window has a real spectrum, and then there is half as much to read.
    """
    spectra = np.empty((len(indices), *arranged_shape(height, width)), np.float32)
    for spectrum, index in zip(spectra, indices, strict=True):
        values = bank.kernels[index] / (bank.norms[index] * height * width)
        for length in height, width:
            padded = np.zeros((values.shape[1], length), np.complex128)
            padded[:, offsets(len(values))] = values.T
            values = np.fft.fft(padded)
        arrange(values.astype(np.complex64).view(np.float32), 1.0, spectrum)
    parts = 1 if np.abs(spectra[..., 1, :]).max() * height * width < 1e-12 else 2
    kept = aligned((len(indices), *arranged_shape(height, width, parts)), np.float32)
    kept[...] = spectra[..., :parts, :]
    return kept


def _rows_made(rows: int) -> int:
    return round_up(rows, RADIX * _SIDE_BY_SIDE)


def _lengths(length: int, reach: int, halo: int) -> list[tuple[int, int]]:
    """Each transform length that can serve an axis, with the number of tiles it needs."""
    usable = (size for size in _LENGTHS if size - 2 * reach >= min(length, 8 + 2 * halo))
    counts = [(size, tile_count(length, size - 2 * reach, halo)) for size in usable]
    # Past one tile, only the next length can be quicker.
    return counts[: sum(count > 1 for _, count in counts) + 2]


@lru_cache(maxsize=256)
def _best_tile(
    shape: tuple[int, int], reach: tuple[int, int], halo: int, filters: int
) -> tuple[float, int, int]:
    """The nanoseconds, height and width of the cheapest tiling."""
    options = []
    axes = (_lengths(length, side, halo) for length, side in zip(shape, reach, strict=True))
    for (height, down), (width, across) in product(*axes):
        rows = min(shape[0], height - 2 * reach[0])
        one = width * (
            height * (_MULTIPLY_COST + _LENGTHS[height]) + _rows_made(rows) * _LENGTHS[width]
        )
        one += rows * round_up(width, RADIX * LANES) * _JOIN_COST
        out_of_cache = 1 + 0.1 * max(0, math.log2(height * width / _CACHE_POINTS))
        if 8 * filters * height * width > _SPECTRA_BYTES:
            out_of_cache *= _UNCACHED_COST
        options.append(
            (down * across * (one * (filters + 2) * out_of_cache + _TILE_COST), height, width)
        )
    return min(options)


class FFTEngine:
    """Filters images of one shape with some of a bank's filters."""

    def __init__(
        self, bank: GaborBank, indices: tuple[int, ...], shape: tuple[int, int], halo: int
    ) -> None:
        self._bank, self._shape, self._halo = bank, shape, halo
        tall, wide = map(max, zip(*(bank.filters[index].shape for index in indices), strict=True))
        self._reach = tall // 2, wide // 2
        self._cost, height, width = _best_tile(shape, self._reach, halo, len(indices))
        self._size = height, width
        step = max(1, _BLOCK_POINTS // (height * width))
        parts = [indices[at : at + step] for at in range(0, len(indices), step)]
        self._blocks = [(part, np.array(part)) for part in parts]

    def cost(self) -> float:
        """Estimated nanoseconds for one image."""
        return self._cost

    def spans(self, border: str) -> tuple[list[Span], list[Span]]:
        """The tiles' rows and columns."""
        return self._axis(0, border), self._axis(1, border)

    def _axis(self, axis: int, border: str) -> list[Span]:
        """Spans whose leading border wraps to the buffer's end, so that results start at 0."""
        size, reach = self._size[axis], self._reach[axis]
        spans = []
        for span in cut(self._shape[axis], size - 2 * reach, self._halo, reach, border):
            picks = np.pad(span.picks, (0, size - len(span.picks)), constant_values=-1)
            spans.append(span._replace(picks=np.roll(picks, -reach)))
        return spans

    def filter(
        self, image: Array, rows: Span, columns: Span, offset: float, gain: float
    ) -> Iterator[Block]:
        """Yield the responses to one tile, a cache-sized block at a time."""
        height, width = self._size
        pixels, spectrum = _pixels(height, 2 * width), _spectrum(*arranged_shape(height, width))
        fill(pixels, image, rows, columns, offset, gain, step=2)
        arrange(pixels, 1.0, spectrum)
        # The forward transform of a real image is the conjugate of its inverse transform.
        ones = np.empty((1, *arranged_shape(height, width, 0)), np.float32)
        arrange(_plans.get(1, height, width, height)(spectrum, ones, height)[0], -1.0, spectrum)
        for indices, filters in self._blocks:
            inverse = _plans.get(len(indices), height, width, _rows_made(rows.length))
            spectra = _kernel_spectra(self._bank, indices, height, width)
            yield filters, inverse(spectrum, spectra, rows.length), READY
