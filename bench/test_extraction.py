"""Feature extraction against its peers. Times are per image, and results are checked equal."""

from functools import partial

import cv2
import numpy as np
import pytest
from skimage import data, feature

import fastgabor as fg

import baselines
from baselines import assert_close
from sizes import size

BANK = fg.GaborBank.for_faces()
FACES = fg.generate_faces(size(20, 1), 5)[0]
PHOTOGRAPH = data.camera()
quick = partial(pytest.param, marks=pytest.mark.quick)


@pytest.mark.parametrize(
    ("work", "method", "batch"),
    [
        quick("Default descriptor, batch of 88 x 80 faces", "auto", 100),
        ("The same, one image per call", "auto", 1),
        ("The same with method='fft'", "fft", 100),
    ],
    ids=["batch", "single", "fft"],
)
def test_descriptor(race, work, method, batch):
    recipe = baselines.Recipe(BANK.kernels, FACES.shape[1:])
    extractor = fg.LocalGaborPatterns(method=method, n_jobs=1)
    theirs, ours = recipe.histograms(FACES, ties=True), extractor.histograms(FACES)
    assert np.abs(theirs.astype(int) - ours).sum() / 2 < 0.0025 * ours.sum()
    calls = np.split(FACES, max(1, len(FACES) // batch))
    race(
        work,
        "recipe",
        lambda: [recipe.histograms(call) for call in calls],
        lambda: [extractor.histograms(call) for call in calls],
        items=len(FACES),
        rounds=8,
    )


@pytest.mark.parametrize(
    ("work", "images", "bank", "method"),
    [
        quick("window 33, faces", FACES, BANK, "auto"),
        quick("window 33, 512 x 512", PHOTOGRAPH[None], BANK, "auto"),
        (
            "aspect 0.5, window 49, 1024 x 1024 (FFT)",
            cv2.resize(PHOTOGRAPH, size((1024, 1024), (99, 99)))[None],
            fg.GaborBank(aspect=0.5, window=49),
            "fft",
        ),
    ],
    ids=["faces", "512", "1024"],
)
def test_magnitudes(race, work, images, bank, method):
    recipe = baselines.Recipe(bank.kernels, images.shape[1:], batch=len(images))

    def ours():
        return fg.gabor_filter(images, bank, output="magnitude", method=method, n_jobs=1)

    assert_close(ours(), recipe(images))
    race(
        f"40 magnitudes, {work}",
        "recipe",
        lambda: recipe(images),
        ours,
        items=len(images),
    )


def test_wavelet_features(race):
    faces = fg.generate_faces(size(10, 1), 5, (112, 92))[0]
    recipe, extractor = baselines.Recipe(BANK.kernels, (112, 92)), fg.GaborWaveletFeatures(n_jobs=1)
    jobs = lambda: recipe.wavelet_features(faces), lambda: extractor.transform(faces)
    assert_close(jobs[1](), jobs[0]())
    race(
        "Gabor + wavelet features, 112 x 92",
        "recipe + wavedec2",
        *jobs,
        items=len(faces),
        rounds=8,
    )


@pytest.mark.parametrize("circle", [(8, 1), (16, 2)], ids=str)
def test_local_binary_pattern(race, circle):
    jobs = (
        lambda: feature.local_binary_pattern(PHOTOGRAPH, *circle),
        lambda: fg.local_binary_pattern(PHOTOGRAPH, *circle, n_jobs=1),
    )
    assert np.mean(jobs[0]() == jobs[1]()) >= 0.995
    race(
        f"local_binary_pattern, {circle}, 512 x 512",
        "scikit-image",
        *jobs,
        items=1,
    )


def test_two_threads(race):
    faces = np.tile(FACES, (10, 1, 1))
    one, two = (fg.LocalGaborPatterns(n_jobs=n).histograms for n in (1, 2))
    np.testing.assert_array_equal(one(faces), two(faces))
    race(
        "Default descriptor, two threads",
        "our one thread",
        lambda: one(faces),
        lambda: two(faces),
        items=len(faces),
        rounds=8,
    )


@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern`")
def test_home_made_descriptor(race):
    kernels = [[np.float32(part[::-1, ::-1]) for part in (k.real, k.imag)] for k in BANK.kernels]
    faces, extractor = FACES[:10], fg.LocalGaborPatterns(n_jobs=1)
    theirs = list(baselines.filter2d_magnitudes(faces[0], kernels))
    assert_close(fg.gabor_filter(faces[0], BANK, output="magnitude"), theirs)
    race(
        "Default descriptor (theirs: magnitudes only)",
        "filter2D + scikit-image LBP",
        lambda: [baselines.filter2d_lbp_histograms(face, kernels) for face in faces],
        lambda: extractor.histograms(faces),
        items=len(faces),
        rounds=5,
    )


def test_scikit_image_bank(race):
    face, frequencies, thetas = (
        FACES[0] / 255,
        BANK.frequencies[:: size(8, 40)],
        BANK.orientations[:8],
    )
    bank = fg.GaborBank.from_skimage(frequencies, thetas)
    jobs = (
        lambda: baselines.skimage_responses(face, frequencies, thetas),
        lambda: fg.gabor_filter(face, bank, n_jobs=1),
    )
    assert_close(jobs[1](), jobs[0](), 1e-5)
    race("from_skimage, 40 filters, one face", "scikit-image gabor", *jobs, items=1, rounds=5)


@pytest.mark.parametrize("gamma", [1, 0.5])
def test_opencv_bank(race, gamma):
    thetas, pixels = BANK.orientations[:8], PHOTOGRAPH.astype(np.float32)
    kernels = [cv2.getGaborKernel((31, 31), 4, t, 10, gamma, 0, cv2.CV_32F) for t in thetas]
    bank = fg.GaborBank.from_opencv(31, 4, thetas, 10, gamma, 0)
    jobs = (
        lambda: [cv2.filter2D(pixels, -1, kernel) for kernel in kernels],
        lambda: fg.gabor_filter(pixels, bank, output="real", n_jobs=1),
    )
    assert_close(jobs[1](), jobs[0](), 1e-5)
    race(f"from_opencv, 8 filters, gamma {gamma}, 512 x 512", "cv2.filter2D", *jobs, items=1)
