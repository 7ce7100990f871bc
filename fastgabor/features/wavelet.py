"""GaborWaveletFeatures: the features of paper 2.

The LL subband of a wavelet transform is linear and separable: LL = A M B', where A and B are
sparse. So each tile of each magnitude map M adds its share, and no map is ever kept.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import pywt
from scipy import sparse

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .._runtime.checks import check_choice, check_integer
from .._runtime.errors import InputError
from .._runtime.jit import helper, kernel
from .._runtime.keywords import images_and_labels
from .._runtime.pointers import aligned_zeros, floats, keep, record, start_of, whole_vectors
from .._runtime.simd import LANES
from ..filtering.bank import FACE_BANK, GaborBank, check_bank
from ..filtering.engines.offers import METHODS, Request
from ..filtering.records import RESPONSES
from ..filtering.scan.consumers import advance
from ..filtering.scan.driver import Sink, scan
from ..images.batches import Place, map_images
from ..images.collection import Images, as_items, blaming, check_collection, load_gray
from ..images.pixels import pixel_range
from .base import Extractor

SOURCES = ("gabor", "averaged", "pixels")
WAVELET_FACE_SIZE = (112, 92)
MAX_LEVEL = 32


class WaveletSettings(NamedTuple):
    """The validated parameters of `GaborWaveletFeatures`, and its work on grey images."""

    wavelet: str
    taps: tuple[float, ...]
    level: int
    bank: GaborBank
    source: str
    method: str
    n_jobs: int | None

    def feature_count(self, size: tuple[int, int]) -> int:
        rows = math.ceil(size[0] / 2**self.level)
        columns = math.ceil(size[1] / 2**self.level)
        if self.source == "gabor":
            return len(self.bank) * rows * columns
        return rows * columns

    def names(self, count: int) -> list[str]:
        """The names of the columns, for images that give `count` features."""
        if self.source == "gabor":
            maps = [f"gabor{at}" for at in range(len(self.bank))]
        else:
            maps = [self.source]
        return [f"{name}_ll{at}" for name in maps for at in range(count // len(maps))]

    def describe(self, stack: Array, _: int, place: Place) -> None:
        """The `Describer` of the features."""
        count, height, width = stack.shape
        out = place((self.feature_count((height, width)),), np.float32)
        down = _lowpass(self.taps, self.level, height)
        across = _lowpass(self.taps, self.level, width)
        if self.source == "pixels":
            for image, row in zip(stack, out, strict=True):
                pixel_range(image)  # This refuses NaN and infinity, as a scan does.
                shortened = down.matrix @ image.astype(np.float64)
                row[:] = (across.matrix @ shortened.T).T.ravel()
            return

        def reduce(address: int, out: Array) -> None:
            _reduce(address, down.columns, across.columns, out)

        shape = count, len(self.bank), down.matrix.shape[0], across.matrix.shape[0]
        subbands = out.reshape(shape) if self.source == "gabor" else np.empty(shape, np.float32)
        sink = Sink(reduce, accumulates=True, clears=True)
        scan(self.bank, Request(self.method), sink, self.n_jobs, stack, subbands)
        if self.source == "averaged":
            out[:] = subbands.mean(axis=1).reshape(out.shape)


class GaborWaveletFeatures(Extractor):
    """Gabor magnitudes, each reduced to the LL subband of a periodized wavelet transform.

    Parameters
    ----------
    wavelet : str
        Any discrete wavelet of PyWavelets.
    level : int
        Each level halves both sides, rounding up.
    bank : GaborBank, default GaborBank.for_faces()
    source : "gabor", "averaged" or "pixels"
        What is transformed: every magnitude map, their mean, or the image itself.
    method : "auto", "fft", "separable" or "direct"
        The engine, as in `gabor_filter`.
    n_jobs : int, optional
        Threads; by default every usable core.

    Attributes
    ----------
    image_size_ : (height, width)
        Of the first image that `fit` saw. Only `get_feature_names_out` needs it.

    References
    ----------
    .. [1] Thangairulappan and Jeyasingh, "Face Representation Using Combined Method of Gabor
       Filters, Wavelet Transformation and DCV and Recognition Using RBF", 2012.

    Examples
    --------
    >>> import fastgabor as fg
    >>> images, _ = fg.generate_faces(2, 1, (112, 92))
    >>> fg.GaborWaveletFeatures().transform(images).shape
    (2, 25760)
    """

    _default_bank = FACE_BANK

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
        """The parameters, validated.

        :meta private:
        """
        wavelet = _check_wavelet(self.wavelet)
        return WaveletSettings(
            wavelet.name,
            tuple(wavelet.dec_lo),
            check_integer("level", self.level, 0, MAX_LEVEL),
            check_bank(self.bank, FACE_BANK),
            check_choice("source", self.source, SOURCES),
            check_choice("method", self.method, METHODS),
            self.n_jobs,
        )

    def _learn_shape(self, images: Images) -> None:
        shape = tuple(getattr(images, "shape", ()))
        if len(shape) > 2:  # A lazy array need not be read.
            check_collection(shape)
            self.image_size_ = shape[1], shape[2]
            return
        items = as_items(images)
        if len(items):
            with blaming(items[0], 0):
                self.image_size_ = load_gray(items[0]).shape

    @images_and_labels
    def transform(self, X: Images) -> Array:
        """Describe each image by its LL subbands, filter after filter.

        Parameters
        ----------
        X : array (n, H, W), or a sequence of images
            All of one size. It may also be called `images`.

        Returns
        -------
        float32 array (n, features)
            It reshapes to (n, maps, ceil(H / 2^level), ceil(W / 2^level)).

        Examples
        --------
        >>> import numpy as np
        >>> import fastgabor as fg
        >>> fg.GaborWaveletFeatures(level=1, source="pixels").transform([np.ones((2, 4))])
        array([[2., 2.]], dtype=float32)
        """
        settings = self.checked()
        rows = map_images(settings.describe, X, self.n_jobs, WAVELET_FACE_SIZE)
        return self._as_output(rows, X, lambda: settings.names(rows.shape[1]))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The name of each column: its map, and its place in the flattened subband.

        It needs `fit`, which notes the images' size.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        object array (features,) of str

        Examples
        --------
        >>> import numpy as np
        >>> import fastgabor as fg
        >>> fg.GaborWaveletFeatures().fit([np.zeros((8, 8))]).get_feature_names_out()[3:5]
        array(['gabor0_ll3', 'gabor1_ll0'], dtype=object)
        """
        settings = self.checked()
        count = settings.feature_count(self._learnt("image_size_"))
        return np.array(settings.names(count), object)


def _check_wavelet(wavelet: Any) -> pywt.Wavelet:
    if isinstance(wavelet, pywt.Wavelet):
        return wavelet
    try:
        return pywt.Wavelet(wavelet)
    except TypeError, ValueError, AttributeError:
        raise InputError(
            f"wavelet must be one of pywt.wavelist(kind='discrete'), not {wavelet!r}"
        ) from None


class _Lowpass(NamedTuple):
    """From the samples along one side of a map to the outputs along that side of its subband."""

    #: A sparse array (outputs, samples).
    matrix: Any
    #: The same as (starts, outputs, weights): sample i has the entries starts[i]..starts[i + 1]-1.
    columns: tuple[Array, Array, Array]


@remembered
def _lowpass(taps: tuple[float, ...], level: int, length: int) -> _Lowpass:
    """The sparse matrix of `level` periodized low-pass steps on a signal of `length`."""
    matrix = sparse.eye_array(length, format="csr")
    for _ in range(level):
        half = (length + 1) // 2
        row, tap = np.divmod(np.arange(half * len(taps)), len(taps))
        # An odd signal first repeats its last sample.
        column = np.minimum((2 * row + len(taps) // 2 - tap) % (2 * half), length - 1)
        matrix = sparse.csr_array((np.array(taps)[tap], (row, column)), (half, length)) @ matrix
        length = half
    matrix = matrix.tocsc()
    starts = matrix.indptr.astype(np.intp)
    outputs = matrix.indices.astype(np.intp)
    weights = matrix.data.astype(np.float32)
    return _Lowpass(matrix, (starts, outputs, weights))


@helper
def _share(columns: Any, count: int, start: int, length: int) -> tuple[Array, Array, Array, Array]:
    """The part of a `_Lowpass` matrix that reads a tile's `length` samples from `start` on.

    It is (outputs, starts, samples, weights): which of the `count` outputs those samples add to,
    and then those outputs' rows in compressed sparse row form.
    """
    starts, outputs, weights = columns
    first = starts[start]
    last = starts[start + length]
    # The entries are sorted by output with a counting sort. First count each output's entries.
    places = aligned_zeros(count + 1, np.intp)
    for entry in range(first, last):
        places[outputs[entry] + 1] += 1

    # List the outputs that have any, and turn the counts into where each output's entries go.
    reached = aligned_zeros(count, np.intp)
    ends = aligned_zeros(count + 1, np.intp)
    n_reached = 0
    for output in range(count):
        if places[output + 1]:
            reached[n_reached] = output
            ends[n_reached + 1] = ends[n_reached] + places[output + 1]
            n_reached += 1
        places[output + 1] += places[output]

    # Move each entry to its place.
    samples = aligned_zeros(last - first, np.intp)
    factors = aligned_zeros(last - first, np.float32)
    for sample in range(length):
        for entry in range(starts[start + sample], starts[start + sample + 1]):
            at = places[outputs[entry]]
            samples[at] = sample
            factors[at] = weights[entry]
            places[outputs[entry]] += 1
    return reached[:n_reached], ends[: n_reached + 1], samples, factors


@helper
def _combine_rows(matrix: tuple[Array, ...], plane: Any, step: int, stride: int, out: Any) -> None:
    """out = matrix @ plane. The plane's rows lie `step` apart, and out's are `stride` long."""
    _, starts, rows, weights = matrix
    for index in range(len(starts) - 1):
        for x in range(0, stride, 2 * LANES):
            # Two vectors at once share each weight. The second is dropped if past the row's end.
            second = min(x + LANES, stride - LANES)
            left = simd.convert(0, np.float32)
            right = simd.convert(0, np.float32)
            for entry in range(np.uint64(starts[index]), np.uint64(starts[index + 1])):
                at = rows[entry] * step
                left = simd.multiply_add(simd.load(plane, at + x), weights[entry], left)
                right = simd.multiply_add(simd.load(plane, at + second), weights[entry], right)
            simd.store(out, index * stride + x, left)
            simd.store(out, index * stride + second, right)


@kernel
def _reduce(address: int, down: Any, across: Any, out: Array) -> None:
    """Consume a scan: add each map's subband to `out` (images, filters, rows, columns)."""
    now = record(address, RESPONSES)
    # These are replaced at the first tile. Until then they only give Numba their types.
    rows = _share(down, 0, 0, 0)
    columns = _share(across, 0, 0, 0)
    space = aligned_zeros(0, np.float32)
    while advance(address):
        if now.is_new_tile:
            rows = _share(down, out.shape[2], now.top, now.height)
            columns = _share(across, out.shape[3], now.left, now.width)
        out_rows = rows[0]
        out_columns = columns[0]
        stride = whole_vectors(now.width)
        transposed_stride = whole_vectors(len(out_rows))
        size = transposed_stride * max(stride, len(out_columns))
        if 2 * size > len(space):
            space = aligned_zeros(2 * size, np.float32)
        combined = floats(start_of(space))
        transposed = floats(start_of(space) + 4 * size)

        # Only whole rows are combined as vectors, so the columns are transposed into rows.
        _combine_rows(rows, floats(now.values), now.row_step, stride, combined)
        for x in range(now.width):
            for y in range(len(out_rows)):
                transposed[x * transposed_stride + y] = combined[y * stride + x]
        _combine_rows(columns, transposed, transposed_stride, transposed_stride, combined)

        subband = out[now.image, now.filter]
        unit = np.float32(now.unit)
        for y in range(len(out_rows)):
            row = np.uint64(out_rows[y])
            for x in range(len(out_columns)):
                column = np.uint64(out_columns[x])
                subband[row, column] += combined[x * transposed_stride + y] * unit
        keep(space)
