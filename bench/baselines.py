"""What users write today. Each baseline is made as fast as its tools allow."""

from functools import cached_property
from itertools import groupby

import cv2
import numpy as np
import pywt
import scipy.fft
from skimage import feature, filters

from fourier import Convolver, size_groups


def assert_close(ours, theirs, share=1e-4):
    """Equal to within a share of the baseline's largest value."""
    assert np.shape(ours) == np.shape(theirs)
    error, largest = np.abs(np.subtract(ours, theirs)).max(), np.abs(theirs).max()
    assert error <= share * largest, f"off by {error:.3g}, in values up to {largest:.3g}"


def _needed(kernels, output):
    """As much of the kernels as `output` depends on, in real arrays if that is enough."""
    if output in ("real", "imag"):
        return [getattr(kernel, output) for kernel in kernels]
    return kernels if any(k.imag.any() for k in kernels) else [k.real for k in kernels]


def _results(images, kernels, output):
    shape = len(images), len(kernels), *images[0].shape
    return np.empty(shape, np.complex64 if output == "complex" else np.float32)


def _write(output, response, out):
    """Turn the response to `_needed` kernels, real or complex, into `output`."""
    if output == "magnitude":
        np.abs(response, out=out)
    elif output != "phase":
        out[...] = response
    elif np.isrealobj(response):
        np.multiply(response < 0, np.float32(np.pi), out=out)
    else:
        parts = (part.ravel()[None] for part in (response.real, response.imag))
        out[...] = cv2.phase(*parts).reshape(out.shape)


class Recipe:
    """Cached complex64 spectra, vectorised NumPy codes and one bincount.

    Calling it gives what `gabor_filter` gives for a stack, with a symmetric border. It is tuned
    for calls of `batch` images.
    """

    def __init__(self, kernels, shape, output="magnitude", batch=1):
        self.kernels, self.shape, self.output = _needed(kernels, output), shape, output
        self.groups = [
            (group, Convolver(self.kernels[group], shape, batch))
            for group in size_groups(self.kernels, shape)
        ]

    def __call__(self, images):
        out = _results(images, self.kernels, self.output)
        for group, convolver in self.groups:
            maps = out[:, group]
            for place, response in convolver.responses(images):
                _write(self.output, response, maps[place])
        return out

    @cached_property
    def first_bins(self):
        (y, x), count = np.indices(self.shape), len(self.kernels)
        cells = (y * 8 // self.shape[0] * 8 + x * 8 // self.shape[1]) * count
        firsts = (cells + np.arange(count)[:, None, None]) * 16
        return np.stack([firsts, firsts + 64 * count * 16])

    def histograms(self, images, ties=False):
        """The tie rule would slow the recipe, so it is applied only to check the results."""
        out = np.empty((len(images), 2, 8, 8, len(self.kernels), 16), np.uint8)
        padded = np.empty((len(self.kernels), self.shape[0] + 2, self.shape[1] + 2), np.complex64)
        for image, counts in zip(images, out, strict=True):
            for group, convolver in self.groups:
                inner = padded[None, group, 1:-1, 1:-1]
                for place, response in convolver.responses(image[None]):
                    inner[place] = response
            padded[:, 0], padded[:, -1] = padded[:, 1], padded[:, -2]
            padded[:, :, 0], padded[:, :, -1] = padded[:, :, 1], padded[:, :, -2]
            tol = 0
            if ties:
                tol = 1e-6 * np.ptp(image) * np.array([[[np.abs(k).sum()]] for k in self.kernels])
                padded.view(np.float32)[np.abs(padded.view(np.float32)) <= tol] = 0
                tol = np.broadcast_to(tol, padded.shape).ravel()[padded.shape[2] : -padded.shape[2]]
            at_least = (lambda a, b, tol=tol: a >= b - tol) if ties else np.greater_equal
            # A response's two sign bytes, read as one number, name its quadrant.
            quadrants = (padded.view(np.float32) < 0).view(np.uint16)
            codes = np.stack([_codes(np.abs(padded), at_least), _codes(quadrants, np.not_equal)])
            counts.ravel()[:] = np.bincount(
                (self.first_bins + codes).ravel(), minlength=counts.size
            )
        return out

    def wavelet_features(self, images):
        bands = [pywt.wavedec2(self(i[None])[0], "haar", "periodization", 2)[0] for i in images]
        return np.reshape(bands, (len(images), -1))


def _codes(padded, holds):
    """Four-neighbour codes. Flat slices are faster than two-dimensional ones."""
    flat, width = padded.ravel(), padded.shape[2]
    codes = np.zeros(flat.size, np.uint8)
    inner, centre = codes[width:-width], flat[width:-width]
    for step in width, -1, -width, 1:
        inner += inner
        inner += holds(flat[width + step : flat.size - width + step], centre).view(np.uint8)
    return codes.reshape(padded.shape)[:, 1:-1, 1:-1]


class Filter2D:
    """`gabor_filter` on a stack, by one `cv2.filter2D` for each part that the output needs."""

    def __init__(self, kernels, output, border=cv2.BORDER_REFLECT):
        self.output, self.border = output, border
        # OpenCV correlates, so each kernel is turned over, and its origin with it.
        turned = [kernel[::-1, ::-1] for kernel in _needed(kernels, output)]
        self.anchors = [((k.shape[1] - 1) // 2, (k.shape[0] - 1) // 2) for k in turned]
        self.parts = [
            [self._prepare(part) for part in ((k.real, k.imag) if np.iscomplexobj(k) else (k,))]
            for k in turned
        ]

    def _prepare(self, part):
        return np.ascontiguousarray(part, np.float32)

    def _filter(self, pixels, part, anchor, out):
        cv2.filter2D(pixels, -1, part, out, anchor, 0, self.border)

    def __call__(self, images):
        out = _results(images, self.parts, self.output)
        real, imag = np.empty((2, *images[0].shape), np.float32)
        for image, maps in zip(images, out, strict=True):
            pixels = image.astype(np.float32, copy=False)
            for parts, anchor, one in zip(self.parts, self.anchors, maps, strict=True):
                if self.output in ("real", "imag"):
                    self._filter(pixels, parts[0], anchor, one)
                    continue
                self._filter(pixels, parts[0], anchor, real)
                if len(parts) == 1:
                    _write(self.output, real, one)
                    continue
                self._filter(pixels, parts[1], anchor, imag)
                if self.output == "complex":
                    cv2.merge((real, imag), one[..., None].view(np.float32))
                else:
                    (cv2.phase if self.output == "phase" else cv2.magnitude)(real, imag, one)
        return out


class HighRankError(ValueError):
    """A kernel is no short sum of separable ones."""


class SepFilter2D(Filter2D):
    """The same by `cv2.sepFilter2D`, for parts that are sums of a few separable terms."""

    def _prepare(self, part):
        noise = 1e-7 * np.abs(part).max() + 1e-15
        # OpenCV is quicker with even and odd factors, so those win a tie.
        halves = [(part + sign * part[::-1]) / 2 for sign in (1, -1)]
        quarters = [(half + sign * half[:, ::-1]) / 2 for half in halves for sign in (1, -1)]
        symmetric = [term for quarter in quarters for term in _terms(quarter, noise, 5)]
        terms = min(symmetric, _terms(part, noise, 5), key=len)
        if len(terms) == 5:
            raise HighRankError
        return terms

    def _filter(self, pixels, part, anchor, out):
        if not part:
            out.fill(0)
            return
        cv2.sepFilter2D(pixels, -1, *part[0], out, anchor, 0, self.border)
        for term in part[1:]:
            out += cv2.sepFilter2D(pixels, -1, *term, None, anchor, 0, self.border)


def _terms(matrix, noise, most):
    """Up to `most` (row, column) pairs whose outer products sum to `matrix`, by elimination."""
    terms = []
    while len(terms) < most:
        y, x = np.unravel_index(np.abs(matrix).argmax(), matrix.shape)
        if abs(matrix[y, x]) <= noise:
            break
        row, column = matrix[y], matrix[:, x] / matrix[y, x]
        terms.append((row.astype(np.float32), column.astype(np.float32)))
        matrix = matrix - np.outer(column, row)
    return terms


class CroppedSpectrum:
    """`GaborTexture` for round envelopes, with periodic borders.

    The image's spectrum is cropped to four deviations about each filter's peak, and the small
    inverse transform gives the magnitude on a lattice.
    """

    def __init__(self, bank, shape):
        def crop_size(index):
            deviation = bank.filters[index].along ** 0.5 / (2 * np.pi)  # In cycles per pixel.
            return [min(n, scipy.fft.next_fast_len(int(8 * deviation * n) + 1)) for n in shape]

        self.chunks = []
        for size, indices in groupby(range(len(bank)), crop_size):
            crops = [self._crop(bank, index, shape, size) for index in indices]
            step = max(1, 2**16 // (size[0] * size[1]))  # As many to a call as stay in cache.
            for first in range(0, len(crops), step):
                chunk = zip(*crops[first : first + step], strict=True)
                self.chunks.append([np.stack(arrays) for arrays in chunk])

    @staticmethod
    def _crop(bank, index, shape, size):
        """The crop's flat positions in the image's spectrum, and the kernel's spectrum there."""
        kernel, angle = bank.kernels[index], bank.orientations[index]
        peak = bank.frequencies[index] * np.array([np.sin(angle), np.cos(angle)])
        bins, waves = [], []
        for n, kept, centre, side in zip(shape, size, peak, kernel.shape, strict=True):
            bins.append((round(centre * n) + np.arange(kept) - kept // 2) % n)
            waves.append(np.exp(-2j * np.pi / n * np.outer(bins[-1], np.arange(side) - side // 2)))
        spectrum = waves[0] @ kernel @ waves[1].T / np.prod(shape)
        return bins[0][:, None] * shape[1] + bins[1], spectrum.astype(np.complex64)

    def __call__(self, image):
        """Each filter's mean and deviation, as (filters, 2)."""
        spectrum, moments = scipy.fft.fft2(image.astype(np.float32)).ravel(), []
        for positions, kernels in self.chunks:
            product = spectrum.take(positions, mode="wrap")
            product *= kernels
            sizes = np.abs(scipy.fft.ifft2(product, norm="forward", overwrite_x=True))
            moments += [cv2.meanStdDev(one) for one in sizes]
        return np.reshape(moments, (-1, 2))


def filter2d_magnitudes(image, kernels):
    pixels = image.astype(np.float32)
    for real, imag in kernels:
        parts = (cv2.filter2D(pixels, -1, k, borderType=cv2.BORDER_REFLECT) for k in (real, imag))
        yield cv2.magnitude(*parts)


def filter2d_lbp_histograms(image, kernels):
    """The usual home-made LGBP: magnitudes only, so half the work of our descriptor."""
    y, x = np.indices(image.shape)
    first_bins = (y * 8 // image.shape[0] * 8 + x * 8 // image.shape[1]) * 16
    codes = (
        feature.local_binary_pattern(size, 4, 1) for size in filter2d_magnitudes(image, kernels)
    )
    return [np.bincount((first_bins + one.astype(int)).ravel(), minlength=1024) for one in codes]


def skimage_responses(image, frequencies, thetas):
    parts = np.array([filters.gabor(image, f, theta) for f in frequencies for theta in thetas])
    return parts[:, 0] + 1j * parts[:, 1]


def norm_intersection(a, b):
    distances = np.array([[cv2.norm(x, y, cv2.NORM_L1) for y in b] for x in a])
    sums = [np.array([cv2.norm(row, cv2.NORM_L1) for row in rows]) for rows in (a, b)]
    return (sums[0][:, None] + sums[1] - distances) / 2
