"""Overlapping windows against box filters, and each kind of patch against a plain grey stack."""

from functools import partial

import cv2
import numpy as np
import pytest
from skimage import data, util

import fastgabor as fg

import baselines
from sizes import size

IMAGE = data.camera()[128:, 128:][: size(256, 64), : size(256, 64)].copy()
SIDE, STEP = 32, 4
PATCHES = util.view_as_blocks(data.astronaut(), (32, 32, 3)).reshape(-1, 32, 32, 3)[: size(256, 4)]
DISC = np.hypot(*np.ogrid[-15.5:16, -15.5:16]) < 16


def window_means(values):
    means = cv2.boxFilter(values, cv2.CV_32F, (SIDE, SIDE), anchor=(0, 0))
    return means[: 1 - SIDE : STEP, : 1 - SIDE : STEP]


def boxed_moments(bank):
    features = []
    for sizes in fg.gabor_filter(IMAGE, bank, output="magnitude", n_jobs=1):
        mean = window_means(sizes)
        features += [mean, np.sqrt(np.maximum(window_means(sizes * sizes) - mean * mean, 0))]
    return np.stack(features, axis=-1)


def boxed_histograms(scales):
    features = []
    for points, radius in scales:
        codes = fg.local_binary_pattern(IMAGE, points, radius, "uniform", dtype=np.uint8, n_jobs=1)
        features += [window_means((codes == code).view(np.uint8)) for code in range(points + 2)]
    return np.stack(features, axis=-1)


def gabor(bank):
    return partial(boxed_moments, bank), fg.GaborTexture(bank, n_jobs=1)


def lbp(*scales):
    extractor = fg.LocalBinaryPatterns(scales, border="zero", norm="l1", n_jobs=1)
    return partial(boxed_histograms, scales), extractor


WINDOWS = {
    "GaborTexture": gabor(fg.GaborBank()),
    "GaborTexture, texture bank": gabor(fg.GaborBank.for_textures()),
    "LocalBinaryPatterns": lbp((8, 1), (16, 2), (24, 3)),
    "LocalBinaryPatterns, one scale": lbp((8, 1)),
}


@pytest.mark.parametrize("name", WINDOWS)
def test_windows(race, name):
    theirs, extractor = WINDOWS[name]
    ours = partial(extractor.windows, IMAGE, SIDE, STEP)
    baselines.assert_close(ours(), theirs())
    race(f"windows(32, 4), 256 x 256: {name}", "our maps + cv2.boxFilter", theirs, ours, items=1)


@pytest.mark.parametrize("kind", ["one mask", "RGB", "three bands"])
@pytest.mark.parametrize("make", [fg.GaborTexture, fg.LocalBinaryPatterns])
def test_patches(race, make, kind):
    extractor, grey = make(n_jobs=1), fg.to_gray(PATCHES).astype(np.uint8)
    if kind == "one mask":
        ours = partial(extractor.transform, grey, mask=DISC)
        expected = extractor.transform(grey, mask=[DISC] * len(grey))
    elif kind == "RGB":
        ours = partial(extractor.transform, PATCHES)
        expected = extractor.transform(fg.to_gray(PATCHES))
    else:  # The grey stack has each band as an image.
        grey = np.moveaxis(PATCHES, -1, 1).reshape(-1, 32, 32)
        ours = partial(make(channel_axis=-1, n_jobs=1).transform, PATCHES)
        expected = extractor.transform(grey).reshape(len(PATCHES), -1)
    baselines.assert_close(ours(), expected)
    work = f"{make.__name__}, patches of 32 x 32, {kind}"
    race(work, "our grey stack", partial(extractor.transform, grey), ours, items=len(PATCHES))
