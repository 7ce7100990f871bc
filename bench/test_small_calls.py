"""Calls in which the work is small beside its set-up, and colour frames."""

import cv2
import numpy as np
import pytest
from skimage import data, feature

import fastgabor as fg

from baselines import assert_close
from sizes import size

pytestmark = pytest.mark.quick

FRAME = np.ascontiguousarray(np.tile(data.astronaut(), (3, 4, 1))[:1080, :1920])
CALLS = size(200, 2)


def repeated(job):
    def run():
        for _ in range(CALLS):
            job()

    return run


@pytest.mark.parametrize(("side", "width"), [(7, 64), (3, 32)])
def test_filter(race, side, width):
    image = data.camera()[200:, 200:][:width, :width].astype(np.float32)
    kernel = np.random.default_rng(0).normal(size=(side, side)).astype(np.float32)
    bank = fg.GaborBank.from_kernels([kernel[::-1, ::-1]])
    jobs = (
        lambda: cv2.filter2D(image, -1, kernel, borderType=cv2.BORDER_REFLECT),
        lambda: fg.gabor_filter(image, bank, output="real"),
    )
    assert_close(jobs[1]()[0], jobs[0](), 1e-5)
    work = f"One call: a {side} x {side} kernel on {width} x {width}"
    race(work, "cv2.filter2D", *map(repeated, jobs), items=CALLS)


def test_histogram(race):
    patch, extractor = data.camera()[200:216, 200:216].copy(), fg.LocalBinaryPatterns([(8, 1)])

    def theirs():
        codes = feature.local_binary_pattern(patch, 8, 1, "uniform")
        return np.bincount(codes[1:-1, 1:-1].astype(np.intp).ravel(), minlength=10)

    def ours():
        return extractor.transform([patch])

    np.testing.assert_allclose(ours()[0] ** 2 * 14**2, theirs(), atol=1.01)  # But for one tie.
    work = "One call: LocalBinaryPatterns([(8, 1)]) on 16 x 16"
    race(work, "scikit-image + bincount", repeated(theirs), repeated(ours), items=CALLS)


def test_new_sizes(race):
    """No size comes twice. The baseline's crops have the mean size, and share their calls."""
    random, picture = np.random.default_rng(0), data.gravel()
    shapes = iter(30 + np.stack(np.divmod(random.permutation(91 * 91), 91), axis=1))
    extractor = fg.GaborTexture(n_jobs=1)

    def crop(height, width):
        top, left = random.integers(0, 512 - 120, 2)
        return picture[top : top + height, left : left + width].copy()

    same = [crop(75, 75) for _ in range(CALLS)]
    lists = iter([[crop(*next(shapes)) for _ in range(CALLS)] for _ in range(10)])
    race(
        "GaborTexture on crops of 30 to 120 pixels, each of a new size",
        "ours on crops of one size",
        lambda: extractor.transform(same),
        lambda: extractor.transform(next(lists)),
        items=CALLS,
        rounds=3,
    )


def test_gray(race):
    jobs = (
        lambda: cv2.cvtColor(FRAME, cv2.COLOR_RGB2GRAY).astype(np.float32),
        lambda: fg.to_gray(FRAME),
    )
    np.testing.assert_allclose(jobs[1](), jobs[0](), atol=0.51)  # OpenCV rounds to bytes.
    race("to_gray, 1080p bytes", "cvtColor + astype", *jobs, items=1)


def test_align(race):
    eyes = np.array([(203, 101), (247, 103)])
    crop = fg.to_gray(FRAME[:260, 100:360])
    jobs = lambda: fg.align_face(crop, eyes - (100, 0)), lambda: fg.align_face(FRAME, eyes)
    assert_close(jobs[1](), jobs[0](), 1e-6)
    work = "align_face on a 1080p colour frame"
    race(work, "ours on a grey crop", *map(repeated, jobs), items=CALLS, rounds=5)
