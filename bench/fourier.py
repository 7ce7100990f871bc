"""The recipe's convolution: cached spectra, through whichever tool and size is fastest."""

import math
import timeit
from itertools import groupby

import cv2
import numpy as np
import scipy.fft

# Small transforms are stacked up to this many values to a call, which stay in cache.
STACKED = 2**16


def _least_size(kernels, shape):
    """The smallest transform in which no kernel wraps round."""
    return [side + max(k.shape[axis] for k in kernels) - 1 for axis, side in enumerate(shape)]


def size_groups(kernels, shape):
    """Slices of `kernels`, split where less padding repays another transform of the image."""

    def cost(start, stop):
        return (stop - start + 1) * math.prod(_least_size(kernels[start:stop], shape))

    groups, stop = [], 0
    for _, run in groupby(kernels, np.shape):
        start, stop = stop, stop + len(list(run))
        first = groups[-1].start if groups else None
        if groups and cost(first, stop) <= cost(first, start) + cost(start, stop):
            start = groups.pop().start
        groups.append(slice(start, stop))
    return groups


class Convolver:
    """Convolves with kernels that are all real or all complex, at one transform size.

    `responses(images)` yields (place, response), where place indexes an (images, kernels) array.
    A response is real if the kernels are, and is overwritten by the next.
    """

    def __init__(self, kernels, shape, batch):
        self.shape, self.real = shape, np.isrealobj(kernels[0])
        self.origin = [max(k.shape[axis] // 2 for k in kernels) for axis in (0, 1)]
        self.before = [max((k.shape[axis] - 1) // 2 for k in kernels) for axis in (0, 1)]
        firsts = np.add(self.origin, self.before).tolist()
        self.valid = tuple(slice(a, a + side) for a, side in zip(firsts, shape, strict=True))
        least = [span.stop for span in self.valid]
        sizes = {
            tuple(cv2.getOptimalDFTSize(-(-side // unit) * unit) for side in least)
            for unit in (1, 16, 64)
        } | {tuple(scipy.fft.next_fast_len(side) for side in least)}
        # The trial fills a few stacked calls, or takes four kernels if transforms are large.
        room = max(1, STACKED // math.prod(least))
        count = min(len(kernels), 4 * room)
        trial = np.random.default_rng(0).random((min(batch, room), *shape), np.float32)

        def seconds(choice):
            self._prepare(*choice, kernels[:1])
            self.spectra = np.repeat(self.spectra, count, axis=0)
            timer = timeit.Timer(lambda: [np.abs(one) for _, one in self.responses(trial)])
            return min(timer.repeat(2, 1))

        choices = [(size, tool) for size in sizes for tool in (self._scipy, self._opencv)]
        times = {choice: seconds(choice) for choice in choices}
        # The leaders run again in turns, so that a passing load cannot pick a slow one.
        for _ in range(int(np.clip(0.02 / min(times.values()), 1, 8))):
            for choice in sorted(times, key=times.get)[:4]:
                times[choice] = min(times[choice], seconds(choice))
        self._prepare(*min(times, key=times.get), kernels)

    def _prepare(self, size, tool, kernels):
        self.size, self.responses = size, tool
        planes = np.zeros((len(kernels), *size), np.float32 if self.real else np.complex64)
        for kernel, plane in zip(kernels, planes, strict=True):
            height, width = kernel.shape
            top, left = self.origin[0] - height // 2, self.origin[1] - width // 2
            plane[top : top + height, left : left + width] = kernel / math.prod(size)
        if not self.real:
            self.spectra = scipy.fft.fft2(planes, overwrite_x=True)
        elif tool == self._scipy:
            self.spectra = scipy.fft.rfft2(planes)
        else:
            self.spectra = np.stack([cv2.dft(plane) for plane in planes])
        self.product, self.result = np.empty((2, *size), planes.dtype)

    def _padded(self, image):
        (top, left), (height, width) = self.before, self.shape
        margins = top, self.size[0] - height - top, left, self.size[1] - width - left
        pixels = image.astype(np.float32, copy=False)
        return cv2.copyMakeBorder(pixels, *margins, cv2.BORDER_REFLECT)

    def _scipy(self, images):
        room = max(1, STACKED // math.prod(self.size))
        n_kernels = min(room, len(self.spectra))
        n_images = min(room // n_kernels, len(images))
        products = np.empty((n_images, *self.spectra[:n_kernels].shape), np.complex64)
        forward = scipy.fft.rfft2 if self.real else scipy.fft.fft2
        inverse = scipy.fft.irfft if self.real else scipy.fft.ifft
        options = {"norm": "forward", "overwrite_x": True}
        for i in range(0, len(images), n_images):
            padded = [self._padded(image) for image in images[i : i + n_images]]
            spectra = forward(np.stack(padded) if n_images > 1 else padded[0][None])[:, None]
            for k in range(0, len(self.spectra), n_kernels):
                kernels = self.spectra[k : k + n_kernels]
                product = np.multiply(
                    spectra, kernels, out=products[: len(spectra), : len(kernels)]
                )
                # The margin's rows are dropped between the two passes.
                rows = scipy.fft.ifft(product, axis=-2, **options)[..., self.valid[0], :]
                response = inverse(rows, self.size[1], **options)[..., self.valid[1]]
                yield np.s_[i : i + n_images, k : k + n_kernels], response

    def _opencv(self, images):
        source, target, response = self.product, self.result, self.result[self.valid]
        if not self.real:
            source, target = source[..., None].view(np.float32), target[..., None].view(np.float32)
        for i, image in enumerate(images):
            if self.real:
                spectrum = cv2.dft(self._padded(image))
            else:
                spectrum = cv2.dft(self._padded(image), flags=cv2.DFT_COMPLEX_OUTPUT)
                spectrum = spectrum.view(np.complex64)[..., 0]
            for k, kernel in enumerate(self.spectra):
                if self.real:
                    cv2.mulSpectrums(spectrum, kernel, 0, self.product)
                else:
                    np.multiply(spectrum, kernel, out=self.product)
                cv2.dft(source, target, cv2.DFT_INVERSE | cv2.DFT_REAL_OUTPUT * self.real)
                yield (i, k), response
