"""The FFT engine: overlap-save convolution with pyFFTW, for any bank.

A two-dimensional transform runs as two passes of our own choosing. The first goes along rows.
The second reads columns and writes rows, which FFTW does faster than columns in place, and it
skips the padding that nobody will read. Spectra are therefore stored transposed.
"""

import math
import threading
from collections.abc import Iterator
from functools import lru_cache
from itertools import product

import numpy as np
from cachetools import LRUCache, cached

from .._runtime import simd
from .._runtime.arrays import Array, aligned_zeros, round_up
from .._runtime.jit import kernel
from .._runtime.simd import LANES
from .._runtime.threads import process_lock
from .bank import GaborBank
from .kernels import offsets
from .polar import load_parts
from .tiles import Span, cut, fill, tile_count

# Lengths that FFTW is good at, with nanoseconds per point along rows and from columns to rows.
_LENGTH_COSTS = {
    16: (0.35, 0.30),
    32: (0.35, 0.30),
    48: (0.55, 0.65),
    64: (0.43, 0.31),
    80: (0.52, 0.66),
    96: (0.48, 0.64),
    128: (0.48, 0.48),
    160: (0.51, 0.65),
    192: (0.50, 0.66),
    256: (0.54, 0.75),
    320: (0.55, 0.81),
    384: (0.58, 0.85),
    512: (0.61, 0.88),
    640: (0.70, 1.00),
    768: (0.70, 1.00),
    1024: (0.70, 1.10),
    1536: (0.90, 1.50),
    2048: (0.90, 1.50),
    3072: (1.10, 2.00),
    4096: (1.10, 2.00),
}
_MULTIPLY_COST, _CALL_COST = 0.12, 8000
# Rows a power of two apart fall on the same cache sets. A spare cache line separates them.
_SPARE = 8
_BLOCK_POINTS = 2**16
_FLAGS = ("FFTW_ESTIMATE", "FFTW_DESTROY_INPUT")


class _Transform:
    """Unscaled inverse transforms from `source` (count, a, b) to `result` (count, keep, a)."""

    def __init__(self, count: int, a: int, b: int, keep: int) -> None:
        import pyfftw  # Slow to import, and the default face features never need it.

        source = aligned_zeros((count, a, b + _SPARE), np.complex64)
        # The result overwrites the source, so that a block occupies two buffers of cache.
        middle = aligned_zeros((count, a, b + _SPARE), np.complex64)
        result = aligned_zeros((count, keep, a + _SPARE), np.complex64)
        passes = [
            (source[..., :b], middle[..., :b]),
            (middle[..., :keep].transpose(0, 2, 1), result[..., :a]),
        ]
        with process_lock:
            self._plans = [
                pyfftw.FFTW(start, end, (2,), "FFTW_BACKWARD", _FLAGS) for start, end in passes
            ]
        self.source, self.result = source.view(np.float32), result.view(np.float32)
        self.nbytes = source.nbytes + middle.nbytes + result.nbytes

    def run(self) -> Array:
        for plan in self._plans:
            plan.execute()
        return self.result


class _Plans(threading.local):
    """A plan owns its buffers, so each thread keeps its own."""

    def __init__(self) -> None:
        self.get = cached(LRUCache(48 << 20, lambda transform: transform.nbytes))(_Transform)


_plans = _Plans()


@cached(LRUCache(192 << 20, lambda spectra: spectra.nbytes), lock=process_lock)
def _spectra(bank: GaborBank, indices: tuple[int, ...], height: int, width: int) -> Array:
    """Transposed spectra of unit-norm kernels over N, as float32 (filters, width, parts, height).

    A Gabor kernel on an odd window has a real spectrum. Then there is one part and not two,
    which halves what each product reads from memory.
    """
    spectra = np.empty((len(indices), width, 2, height), np.float32)
    for spectrum, index in zip(spectra, indices, strict=True):
        values = bank.kernels[index] / (bank.norms[index] * height * width)
        for length in height, width:
            padded = np.zeros((values.shape[1], length), np.complex128)
            padded[:, offsets(len(values))] = values.T
            values = np.fft.fft(padded)
        spectrum[:, 0], spectrum[:, 1] = values.real.T, values.imag.T
    parts = 1 if np.abs(spectra[:, :, 1]).max() * height * width < 1e-12 else 2
    aligned = aligned_zeros((len(indices), width, parts, height), np.float32)
    aligned[...] = spectra[:, :, :parts]
    return aligned


@kernel
def _multiply(conjugate: Array, spectra: Array, out: Array) -> None:
    """out = conj(conjugate) x spectra. The inverse transform of a real image is the conjugate."""
    count, rows, parts, length = spectra.shape
    stride = out.shape[2]
    for slot in range(count):
        for row in range(rows):
            line = slot * rows + row
            for x in range(0, length, LANES):
                a, b = load_parts(conjugate, row * stride + 2 * x)
                c = simd.load(spectra, line * parts * length + x)
                real, imag = a * c, 0 - b * c
                if parts == 2:
                    d = simd.load(spectra, (line * parts + 1) * length + x)
                    real, imag = real + b * d, imag + a * d
                at = line * stride + 2 * x
                simd.store(out, at, simd.zip_low(real, imag))
                simd.store(out, at + LANES, simd.zip_high(real, imag))


def _lengths(length: int, reach: int, halo: int) -> Iterator[tuple[int, int]]:
    """Each transform length worth trying on an axis, with the number of tiles it needs."""
    for size in _LENGTH_COSTS:
        if size - 2 * reach >= min(length, 8 + 2 * halo):
            yield size, tile_count(length, size - 2 * reach, halo)
            if size - 2 * reach >= length and size >= 128:
                return


@lru_cache(maxsize=256)
def _best_tile(
    shape: tuple[int, int], reach: tuple[int, int], halo: int
) -> tuple[float, int, int, int]:
    """The cost per filter, height, width and tile count of the cheapest tiling."""
    options = []
    axes = (_lengths(length, side, halo) for length, side in zip(shape, reach, strict=True))
    for (height, down), (width, across) in product(*axes):
        along_rows = down * height * (_LENGTH_COSTS[height][0] + _MULTIPLY_COST)
        cost = across * width * (along_rows + shape[0] * _LENGTH_COSTS[width][1])
        out_of_cache = 1 + 0.15 * max(0, math.log2(height * width / _BLOCK_POINTS))
        options.append((cost * out_of_cache + 1000 * down * across, height, width, down * across))
    return min(options)


class FFTEngine:
    """Filters images of one shape with some of a bank's filters."""

    def __init__(
        self, bank: GaborBank, indices: tuple[int, ...], shape: tuple[int, int], halo: int
    ) -> None:
        self._bank, self._shape, self._halo = bank, shape, halo
        tall, wide = np.max([bank.filters[index].shape for index in indices], axis=0).tolist()
        self._reach = tall // 2, wide // 2
        cost, height, width, tiles = _best_tile(shape, self._reach, halo)
        self._size = height, width
        self._cost = cost * (len(indices) + 2) + tiles * _CALL_COST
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
    ) -> Iterator[tuple[Array, Array]]:
        """Yield filter indices and their responses to one tile, a cache-sized block at a time."""
        height, width = self._size
        forward = _plans.get(1, height, width, width)
        forward.source.fill(0)
        fill(forward.source[0], 2, image, rows, columns, offset, gain)
        conjugate = forward.run()
        keep = min(round_up(rows.stop - rows.start, 8), height - 2)
        for indices, filters in self._blocks:
            inverse = _plans.get(len(indices), width, height, keep)
            _multiply(conjugate, _spectra(self._bank, indices, height, width), inverse.source)
            yield filters, inverse.run()
