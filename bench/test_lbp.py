"""LocalBinaryPatterns, against scikit-image and against completed patterns in NumPy."""

import math
from functools import partial

import numpy as np
import pytest
from skimage import data, feature

import fastgabor as fg

from sizes import shrunk

pytestmark = pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern`")

SCALES = (8, 1), (16, 2), (24, 3)
MOSAIC = np.block([[data.brick(), data.grass()], [data.gravel(), data.camera()]])
STACKS = {
    "64 of 64 x 64": MOSAIC.reshape(16, 64, 16, 64).swapaxes(1, 2)[::2, ::2].reshape(-1, 64, 64),
    "200 x 200": MOSAIC[None, 412:612, 412:612],
    "1024 x 1024": MOSAIC[None],
}
DTYPES = {
    "uint8": np.ascontiguousarray,
    "uint16": lambda stack: stack.astype(np.uint16) * 257,
    "float32": lambda stack: stack.astype(np.float32) / 255,
}


def scikit_image(image):
    for points, radius in SCALES:
        codes = feature.local_binary_pattern(image, points, radius, "uniform")
        inner = codes[radius:-radius, radius:-radius]
        yield np.bincount(inner.astype(np.intp).ravel(), minlength=points + 2)


def uniform(bits):
    ones = bits.sum(axis=0, dtype=np.uint8)
    changes = (bits[1:] != bits[:-1]).sum(axis=0, dtype=np.uint8)
    return np.where(changes <= 2, ones, len(bits) + 1).astype(np.intp)


def differences(image, points, radius):
    """Point minus centre, as (points, h, w), from shifted views of the image."""
    height, width = (side - 2 * radius for side in image.shape)
    out = np.empty((points, height, width))
    for point, angle in enumerate(2 * np.pi * np.arange(points) / points):
        y, x = np.round([-radius * np.sin(angle), radius * np.cos(angle)], 5) + radius
        (down, top), (across, left) = math.modf(y), math.modf(x)
        values = image[int(top) :, int(left) :][: height + (down > 0), : width + (across > 0)]
        if across:
            values = values[:, :-1] + across * (values[:, 1:] - values[:, :-1])
        if down:
            values = values[:-1] + down * (values[1:] - values[:-1])
        np.subtract(values, image[radius:-radius, radius:-radius], out=out[point])
    return out


def completed_numpy(image):
    image = image.astype(np.float64)
    for points, radius in SCALES:
        steps = differences(image, points, radius)
        signs, sizes = uniform(steps >= 0), np.abs(steps, out=steps)
        bright = image[radius:-radius, radius:-radius] >= image.mean()
        joint = (signs * (points + 2) + uniform(sizes >= sizes.mean())) * 2 + bright
        yield np.bincount(joint.ravel(), minlength=2 * (points + 2) ** 2)


def rows(histograms, stack):
    return np.array([np.concatenate(list(histograms(image))) for image in stack])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", STACKS)
@pytest.mark.parametrize("completed", [False, True], ids=["plain", "completed"])
def test_histograms(race, completed, size, dtype):
    stack = DTYPES[dtype](shrunk(STACKS[size]))
    theirs = partial(rows, completed_numpy if completed else scikit_image, stack)
    extractor = fg.LocalBinaryPatterns(completed=completed, norm=None, n_jobs=1)
    ours = partial(extractor.transform, stack)
    expected, found = theirs(), ours()
    # The baselines break some exact ties by their rounding.
    assert np.abs(found - expected).sum() / 2 <= 0.005 * expected.sum()
    np.testing.assert_array_equal(found.sum(axis=1), expected.sum(axis=1))
    work = f"LocalBinaryPatterns{', completed' * completed}, {size}, {dtype}"
    name = "NumPy" if completed else "scikit-image + bincount"
    race(work, name, theirs, ours, items=len(stack), rounds=3 if stack.size > 1e6 else 7)


@pytest.mark.parametrize("side", [64, 8])
def test_regions(race, side):
    y, x = np.indices(MOSAIC.shape) // side
    labels, extractor = y * 1024 + x + 1, fg.LocalBinaryPatterns(norm=None, n_jobs=1)
    whole, ours = partial(extractor.transform, [MOSAIC]), partial(extractor.regions, MOSAIC, labels)
    ids, found = ours()
    np.testing.assert_array_equal(found.sum(axis=0), whole()[0])
    work = f"LocalBinaryPatterns.regions, {len(ids):,} squares, 1024 x 1024"
    race(work, "our whole image", whole, ours, items=1)
