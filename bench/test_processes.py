"""Whole processes, in CPU time: the first ever, and later ones whose kernels are on disk."""

import os
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

import fastgabor as fg

import sizes
from sizes import size

OPENCV = """
import cv2, numpy as np
image = cv2.imread("a.png", cv2.IMREAD_GRAYSCALE)
thetas = np.arange({count}) * np.pi / {count}
size = {side}, {side}
kernels = [cv2.getGaborKernel(size, {side} / 6, t, {side} / 2, {gamma}, 0) for t in thetas]
maps = [cv2.filter2D(image, cv2.CV_32F, kernel) for kernel in kernels]
print(*(float(one[200, 300]) for one in maps))
"""
OURS = """
import fastgabor as fg, numpy as np
thetas = np.arange({count}) * np.pi / {count}
bank = fg.GaborBank.from_opencv({side}, {side} / 6, thetas, {side} / 2, {gamma}, 0)
maps = fg.gabor_filter("a.png", bank, output="real", method="{method}")
print(*(float(one[200, 300]) for one in maps))
"""
DESCRIPTOR = """
import fastgabor as fg, numpy as np
face = np.random.default_rng(0).integers(0, 256, (88, 80), np.uint8)
print(fg.LocalGaborPatterns().transform([face]).sum())
"""
TOUR = """
import fastgabor as fg, numpy as np
images = np.random.default_rng(0).integers(0, 256, (2, 88, 80), np.uint8)
mask, labels = np.tri(88, 80), np.arange(88 * 80).reshape(88, 80) // 1000
textures = fg.GaborTexture(), fg.LocalBinaryPatterns()
for dtype in np.uint8, np.uint16, np.float32, np.float64:
    stack = images.astype(dtype)
    for extractor in fg.LocalGaborPatterns(), fg.GaborWaveletFeatures(), *textures:
        print(extractor.transform(stack).sum())
    for extractor in textures:
        print(extractor.transform(stack, mask=mask).sum())
        print(extractor.regions(stack[0], labels)[1].sum())
"""
RECOGNITION = """
import fastgabor as fg
images, labels = fg.generate_faces(2, 1)
print(fg.LocalGaborRecognizer().fit(images, labels).scores(images).sum())
"""


class Process:
    """A command on one thread. Call it for the CPU seconds of one run."""

    def __init__(self, command, folder, is_first_ever=False):
        self.command, self.folder = [*map(str, command)], folder
        self.environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)  # pip compiles what it installs.
        self.kernels = folder / "kernels" if is_first_ever and not sizes.tiny else None
        if self.kernels:
            self.environment["NUMBA_CACHE_DIR"] = str(self.kernels)

    def __call__(self):
        if self.kernels:
            shutil.rmtree(self.kernels, ignore_errors=True)
        before = _children_seconds()
        self.output = subprocess.run(
            self.command, cwd=self.folder, env=self.environment, check=True, capture_output=True
        ).stdout
        return _children_seconds() - before


def _children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def assert_same_numbers(theirs, ours):
    expected, found = (np.array(one.output.split(), float) for one in (theirs, ours))
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.quick
@pytest.mark.parametrize(
    ("method", "count", "side", "gamma"),
    [("direct", 1, 7, 0.5), ("separable", 4, 21, 1), ("fft", 4, 31, 0.5)],
)
def test_first_filter(race, plain_python, tmp_path, method, count, side, gamma):
    Image.fromarray(data.camera()).save(tmp_path / "a.png")
    settings = {"method": method, "count": count, "side": side, "gamma": gamma}
    theirs, ours = (
        Process([plain_python, "-c", script.format(**settings)], tmp_path, is_first_ever=True)
        for script in (OPENCV, OURS)
    )
    work = f"First ever gabor_filter of a PNG, {count} of {side} x {side}, {method}"
    race(work, "the same script on OpenCV", theirs, ours, items=1, rounds=10, self_timed=True)
    assert_same_numbers(theirs, ours)


@pytest.mark.parametrize("is_first_ever", [True, False], ids=["first", "warm"])
@pytest.mark.parametrize(
    ("work", "script"),
    [("descriptor", DESCRIPTOR), ("tour of all extractors", TOUR), ("fit and scores", RECOGNITION)],
    ids=["descriptor", "tour", "recognition"],
)
def test_script(race, released_python, plain_python, tmp_path, work, script, is_first_ever):
    theirs, ours = (
        Process([python, "-c", script], tmp_path, is_first_ever)
        for python in (released_python, plain_python)
    )
    work = f"{'First ever' if is_first_ever else 'Warm'} {work}"
    race(
        work,
        "the release",
        theirs,
        ours,
        items=1,
        rounds=2 if is_first_ever else 6,
        self_timed=True,
    )
    assert_same_numbers(theirs, ours)


@pytest.fixture
def race_command(race, released_python, plain_python, tmp_path):
    def run(work, *arguments, rounds=6):
        theirs, ours = (
            Process([Path(python).with_name("fastgabor"), *arguments], tmp_path)
            for python in (released_python, plain_python)
        )
        race(work, "the release", theirs, ours, items=1, rounds=rounds, self_timed=True)
        return theirs.output, ours.output

    return run


def test_help(race_command):
    race_command("fastgabor --help", "--help", rounds=15)


@pytest.mark.parametrize(
    "arguments", [("identify", "m", "a.png"), ("info", "m")], ids=lambda a: a[0]
)
def test_model(race_command, released_python, tmp_path, arguments):
    """The release makes the model, so that both sides can open it."""
    faces = f"fg.generate_faces({size(40, 2)}, 10)"
    code = f"import fastgabor as fg; fg.LocalGaborRecognizer().fit(*{faces}).save('m')"
    subprocess.run([released_python, "-c", code], cwd=tmp_path, check=True)
    Image.fromarray(fg.generate_faces(size(40, 2), 10)[0][0]).save(tmp_path / "a.png")
    theirs, ours = race_command(f"fastgabor {arguments[0]}, 400 enrolled", *arguments)
    assert ours == theirs


def test_train(race_command, tmp_path):
    """On 400 people with 2.5 images each."""
    images, labels = fg.generate_faces(size(400, 4), 3)
    for row in np.flatnonzero(np.arange(len(images)) % 6 < 5):
        (tmp_path / "in" / labels[row]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[row]).save(tmp_path / "in" / labels[row] / f"{row}.pgm")
    race_command(
        "fastgabor train, 1,000 images", "train", "in", "-o", "m", "--force", "-j1", rounds=3
    )
