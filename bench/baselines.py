"""What users write today. Each baseline is made as fast as its tools allow."""

import timeit

import cv2
import numpy as np
import pywt
import scipy.fft
from skimage import feature, filters


class Recipe:
    """Cached complex64 spectra, vectorised NumPy codes and one bincount.

    It tries SciPy and OpenCV at several transform sizes, and keeps whichever is fastest.
    """

    def __init__(self, kernels, shape):
        self.kernels, self.shape, self.reach = kernels, shape, len(kernels[0]) // 2
        least = [side + 2 * self.reach for side in shape]
        sizes = {
            tuple(cv2.getOptimalDFTSize(side) for side in least),
            tuple(scipy.fft.next_fast_len(side) for side in least),
            tuple(cv2.getOptimalDFTSize(-(-side // 16) * 16) for side in least),
            tuple(cv2.getOptimalDFTSize(-(-side // 64) * 64) for side in least),
        }
        trial = np.random.default_rng(0).random(shape, np.float32)

        def seconds(choice):
            self._prepare(*choice, kernels[:4])
            return min(timeit.repeat(lambda: self.magnitudes([trial]), number=1, repeat=7))

        choices = [(size, tool) for size in sizes for tool in (self._scipy, self._opencv)]
        self._prepare(*min(choices, key=seconds), kernels)
        y, x = np.indices(shape)
        cells = (y * 8 // shape[0] * 8 + x * 8 // shape[1]) * len(kernels)
        firsts = (cells + np.arange(len(kernels))[:, None, None]) * 16
        self.first_bins = np.stack([firsts, firsts + 64 * len(kernels) * 16])

    def _prepare(self, size, tool, kernels):
        self.size, self.responses = size, tool
        self.spectra = [
            (scipy.fft.fft2(k, size) / np.prod(size)).astype(np.complex64) for k in kernels
        ]
        self.product, self.result = np.empty((2, *size), np.complex64)
        self.valid = tuple(slice(2 * self.reach, 2 * self.reach + side) for side in self.shape)

    def _padded(self, image):
        below, right = (
            n - side - self.reach for n, side in zip(self.size, self.shape, strict=True)
        )
        pixels = image.astype(np.float32)
        return cv2.copyMakeBorder(pixels, self.reach, below, self.reach, right, cv2.BORDER_REFLECT)

    def _scipy(self, image):
        spectrum = scipy.fft.fft2(self._padded(image))
        for kernel in self.spectra:
            np.multiply(spectrum, kernel, out=self.product)
            yield scipy.fft.ifft2(self.product, norm="forward", overwrite_x=True)[self.valid]

    def _opencv(self, image):
        spectrum = cv2.dft(self._padded(image), flags=cv2.DFT_COMPLEX_OUTPUT).view(np.complex64)[
            ..., 0
        ]
        source, target = (
            a.view(np.float32).reshape(*self.size, 2) for a in (self.product, self.result)
        )
        for kernel in self.spectra:
            np.multiply(spectrum, kernel, out=self.product)
            cv2.dft(source, target, cv2.DFT_INVERSE)
            yield self.result[self.valid]

    def magnitudes(self, images):
        out = np.empty((len(images), len(self.spectra), *self.shape), np.float32)
        for image, maps in zip(images, out, strict=True):
            for response, one in zip(self.responses(image), maps, strict=True):
                np.abs(response, out=one)
        return out

    def histograms(self, images, ties=False):
        """The tie rule would slow the recipe, so it is applied only to check the results."""
        out = np.empty((len(images), 2, 8, 8, len(self.spectra), 16), np.uint8)
        padded = np.empty((len(self.spectra), self.shape[0] + 2, self.shape[1] + 2), np.complex64)
        for image, counts in zip(images, out, strict=True):
            for response, one in zip(self.responses(image), padded, strict=True):
                one[1:-1, 1:-1] = response
            padded[:, 0], padded[:, -1] = padded[:, 1], padded[:, -2]
            padded[:, :, 0], padded[:, :, -1] = padded[:, :, 1], padded[:, :, -2]
            tol = 0
            if ties:
                tol = 1e-6 * np.ptp(image) * np.abs(self.kernels).sum(axis=(1, 2), keepdims=True)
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
        bands = [
            pywt.wavedec2(self.magnitudes([i])[0], "haar", "periodization", 2)[0] for i in images
        ]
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
