"""Start-up times, and what the command line adds to extraction."""

import os
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from PIL import Image

import fastgabor as fg
from fastgabor.cli.app import run

import released


def command(*arguments, **options):
    subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, capture_output=True, **options
    )


def test_help(deadline):
    deadline("fastgabor --help", lambda: command("-m", "fastgabor", "--help"), 0.3)


def test_identify_one_image(deadline, tmp_path):
    images, labels = fg.generate_faces(40, 10)
    fg.LocalGaborRecognizer().fit(images, labels).save(tmp_path / "m")
    Image.fromarray(images[0]).save(tmp_path / "a.png")
    arguments = "-m", "fastgabor", "identify", tmp_path / "m", tmp_path / "a.png"
    deadline("fastgabor identify, one image, 400 enrolled", lambda: command(*arguments), 2)


def test_train(race, tmp_path):
    """The whole command, on 400 people with 2.5 images each."""
    release = released.folder()
    images, labels = fg.generate_faces(400, 3)
    for row in np.flatnonzero(np.arange(len(images)) % 6 < 5):
        (tmp_path / "in" / labels[row]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[row]).save(tmp_path / "in" / labels[row] / f"{row}.pgm")
    arguments = "-m", "fastgabor", "train", "in", "-o", "m", "--force", "-j1"
    jobs = (
        partial(
            command,
            *arguments,
            cwd=tmp_path,
            env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": path},
        )
        for path in (release, "")
    )
    race("fastgabor train, 1,000 images", "release 0.1.0", *jobs, items=1, must=2, goal=5, rounds=2)


@pytest.mark.parametrize(
    ("work", "call"),
    [
        ("the descriptor", "fg.LocalGaborPatterns().transform(x)"),
        ("fit and identify", "fg.LocalGaborRecognizer().fit(x, y).identify(x)"),
    ],
    ids=["descriptor", "identify"],
)
def test_very_first_call(deadline, tmp_path, work, call):
    code = f"import fastgabor as fg; x, y = fg.generate_faces(2, 1); {call}"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    deadline(
        f"The very first call, compiling {work}",
        lambda: command("-c", code, env=environment),
        15,
        setup=lambda: shutil.rmtree(tmp_path / "cache", ignore_errors=True),
        rounds=2,
    )


@pytest.mark.parametrize(
    ("suffix", "size", "mode"),
    [("pgm", (112, 92), "L"), ("jpg", (250, 250), "RGB")],
    ids=["pgm", "jpg"],
)
def test_extract(race, tmp_path, suffix, size, mode):
    (tmp_path / "in").mkdir()
    faces = [Image.fromarray(face).convert(mode) for face in fg.generate_faces(10, 5, size)[0]]
    paths = [tmp_path / f"in/{number}.{suffix}" for number in range(3000)]
    for number, path in enumerate(paths):
        faces[number % len(faces)].save(path)
    recognizer, extractor = fg.LocalGaborRecognizer(n_jobs=1), fg.LocalGaborPatterns(n_jobs=1)
    prepared = recognizer.describe(paths).pixels

    def in_memory():
        for path in paths:
            fg.read_image(path)
        return extractor.histograms(prepared)

    def extract():
        assert (
            run(["extract", str(tmp_path / "in"), "-o", str(tmp_path / "f.npy"), "--force", "-j1"])
            == 0
        )

    extract()
    np.testing.assert_array_equal(np.load(tmp_path / "f.npy"), in_memory().reshape(len(paths), -1))
    work = f"fastgabor extract, {size[0]} x {size[1]} {suffix.upper()} files to disk"
    race(work, "decoding + histograms", in_memory, extract, items=len(paths), must=0.67, rounds=4)
