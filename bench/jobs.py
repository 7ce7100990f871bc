"""The jobs that public scripts do most: as usually written, written with care, and with fastgabor.

Each side is the whole job on one image of bytes, from making the kernels to the last line of NumPy.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from skimage import feature, filters

import fastgabor as fg


class Job(NamedTuple):
    title: str
    #: The name and the function of each baseline.
    usual: tuple[str, Callable]
    careful: tuple[str, Callable]
    ours: Callable
    #: Whether our result, the first argument, equals a baseline's.
    agrees: Callable


def kernels(count, side, sigma, wavelength):
    """OpenCV's kernels, edited as its own sample edits them."""
    made = []
    for theta in np.arange(count) * np.pi / count:
        kernel = cv2.getGaborKernel((side, side), sigma, theta, wavelength, 0.5, 0, cv2.CV_32F)
        made.append(kernel / (1.5 * kernel.sum()))
    return made


def bank(*arguments):
    return fg.GaborBank.from_kernels(kernels(*arguments), like="opencv")


def within_a_level(ours, theirs):
    return ours.dtype == theirs.dtype and np.abs(ours.astype(int) - theirs).max() <= 1


def close(ours, theirs):
    return np.allclose(ours, theirs, rtol=5e-3, atol=1e-4)


def same_histogram(ours, theirs):
    """scikit-image breaks the ties in flat areas by its rounding."""
    return np.abs(ours - theirs).sum() / 2 <= 0.005 * theirs.sum()


# ---- The histogram of LBP codes


def lbp_usual(image):
    return np.histogram(feature.local_binary_pattern(image, 8, 1, "uniform"), np.arange(11))[0]


def lbp_careful(image):
    codes = feature.local_binary_pattern(image, 8, 1, "uniform")
    return np.bincount(codes.astype(np.intp).ravel(), minlength=10)


def lbp_swapped(image):
    return np.histogram(fg.local_binary_pattern(image, 8, 1, "uniform", n_jobs=1), np.arange(11))[0]


def lbp_ours(image):
    extractor = fg.LocalBinaryPatterns([(8, 1)], border="zero", norm=None, n_jobs=1)
    return extractor.transform([image])[0]


# ---- The mean and deviation of real responses

FOURTEEN = 14, 27, 4.0, 10.0


def moments_usual(image):
    responses = (cv2.filter2D(image, cv2.CV_64F, kernel) for kernel in kernels(*FOURTEEN))
    return np.ravel([(one.mean(), one.std()) for one in responses])


def moments_careful(image):
    response = np.empty(image.shape, np.float32)
    responses = (cv2.filter2D(image, cv2.CV_32F, one, response) for one in kernels(*FOURTEEN))
    return np.ravel([cv2.meanStdDev(one) for one in responses])


def moments_ours(image):
    return fg.GaborTexture(bank(*FOURTEEN), output="real", n_jobs=1).transform([image])[0]


# ---- The maximum over filters


def maximum_usual(image):
    return np.max([cv2.filter2D(image, cv2.CV_8U, kernel) for kernel in kernels(*FOURTEEN)], axis=0)


def maximum_careful(image):
    highest, response = np.zeros_like(image), np.empty_like(image)
    for kernel in kernels(*FOURTEEN):
        np.maximum(highest, cv2.filter2D(image, cv2.CV_8U, kernel, response), out=highest)
    return highest


def maximum_ours(image):
    options = {"output": "real", "pool": "max", "dtype": np.uint8, "n_jobs": 1}
    return fg.gabor_filter(image, bank(*FOURTEEN), **options)


# ---- One filter

ONE = (21, 21), 4.0, np.pi / 4, 10.0, 0.5, 0


def one_usual(image):
    return cv2.filter2D(image, cv2.CV_8U, cv2.getGaborKernel(*ONE))


def one_careful(image):
    return cv2.filter2D(image, cv2.CV_8U, cv2.getGaborKernel(*ONE, cv2.CV_32F))


def one_ours(image):
    one = fg.GaborBank.from_opencv(*ONE)
    return fg.gabor_filter(image, one, output="real", dtype=np.uint8, n_jobs=1)[0]


# ---- The mean and deviation of magnitudes

FREQUENCIES, THETAS = (0.15, 0.3), np.arange(4) * np.pi / 4


def magnitudes_usual(image):
    image = image.astype(np.float64)
    sizes = (np.hypot(*filters.gabor(image, f, theta)) for f in FREQUENCIES for theta in THETAS)
    return np.ravel([(one.mean(), one.std()) for one in sizes])


def magnitudes_careful(image):
    moments = []
    for kernel in (filters.gabor_kernel(f, theta) for f in FREQUENCIES for theta in THETAS):
        parts = (
            cv2.filter2D(image, cv2.CV_32F, part.astype(np.float32), borderType=cv2.BORDER_REFLECT)
            for part in (kernel.real, kernel.imag)
        )
        moments.append(cv2.meanStdDev(cv2.magnitude(*parts)))
    return np.ravel(moments)


def magnitudes_ours(image):
    extractor = fg.GaborTexture(fg.GaborBank.from_skimage(FREQUENCIES, THETAS), n_jobs=1)
    return extractor.transform([image])[0]


# ---- A stack of bytes for a pixel classifier

TWENTY_FOUR = 24, 9, 2.0, 7.0


def stack_usual(image):
    return np.array([cv2.filter2D(image, cv2.CV_8U, kernel) for kernel in kernels(*TWENTY_FOUR)])


def stack_careful(image):
    stack = np.empty((24, *image.shape), np.uint8)
    for kernel, response in zip(kernels(*TWENTY_FOUR), stack, strict=True):
        cv2.filter2D(image, cv2.CV_8U, kernel, response)
    return stack


def stack_ours(image):
    return fg.gabor_filter(image, bank(*TWENTY_FOUR), output="real", dtype=np.uint8, n_jobs=1)


# ---- The strongest orientation

SEVENTY_TWO = 72, 17, 2.0, 5.0


def strongest_usual(image):
    stack = np.array([cv2.filter2D(image, cv2.CV_32F, one) for one in kernels(*SEVENTY_TWO)])
    return stack.argmax(axis=0), stack.max(axis=0)


def strongest_careful(image):
    index = np.zeros(image.shape, np.uint8)
    highest = np.full(image.shape, -np.inf, np.float32)
    response = np.empty(image.shape, np.float32)
    for number, kernel in enumerate(kernels(*SEVENTY_TWO)):
        cv2.filter2D(image, cv2.CV_32F, kernel, response)
        is_higher = cv2.compare(response, highest, cv2.CMP_GT)  # 255 or 0
        np.maximum(index, is_higher & number, out=index)
        np.maximum(highest, response, out=highest)
    return index, highest


def strongest_ours(image):
    found = fg.gabor_orientation(image, bank(*SEVENTY_TWO), output="real", n_jobs=1)
    return found.index, found.strength


def same_orientations(ours, theirs):
    """Where filters nearly tie, rounding decides."""
    return np.mean(ours[0] == theirs[0]) > 0.98 and np.allclose(ours[1], theirs[1], atol=0.01)


LBP_BASELINES = ("scikit-image + np.histogram", lbp_usual), ("scikit-image + bincount", lbp_careful)
JOBS = {
    "lbp swapped": Job("np.histogram of LBP codes", *LBP_BASELINES, lbp_swapped, same_histogram),
    "lbp": Job("LBP histogram, by the extractor", *LBP_BASELINES, lbp_ours, same_histogram),
    "moments": Job(
        "Mean and deviation of 14 real responses",
        ("filter2D + NumPy", moments_usual),
        ("filter2D + meanStdDev", moments_careful),
        moments_ours,
        close,
    ),
    "maximum": Job(
        "Maximum over 14 kernels of 27 pixels, in bytes",
        ("filter2D + np.max", maximum_usual),
        ("the filter2D loop", maximum_careful),
        maximum_ours,
        within_a_level,
    ),
    "one": Job(
        "One kernel of 21 pixels, to bytes",
        ("filter2D", one_usual),
        ("filter2D, float32 kernel", one_careful),
        one_ours,
        within_a_level,
    ),
    "magnitudes": Job(
        "Mean and deviation of 8 magnitudes",
        ("scikit-image + NumPy", magnitudes_usual),
        ("filter2D + meanStdDev", magnitudes_careful),
        magnitudes_ours,
        close,
    ),
    "stack": Job(
        "24 kernels of 9 pixels, to bytes",
        ("filter2D + np.array", stack_usual),
        ("the filter2D loop", stack_careful),
        stack_ours,
        within_a_level,
    ),
    "strongest": Job(
        "The strongest of 72 orientations",
        ("filter2D + argmax", strongest_usual),
        ("filter2D with a running maximum", strongest_careful),
        strongest_ours,
        same_orientations,
    ),
}
