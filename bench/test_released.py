"""Warm calls against the last release."""

import os

import numpy as np
import pytest
from PIL import Image
from skimage import data, util

import fastgabor as fg

import released
from baselines import assert_close
from sizes import size

FACES = fg.generate_faces(size(20, 1), 5)[0]
PATCHES = util.view_as_windows(data.camera(), 28, step=size(24, 240)).reshape(-1, 28, 28)
FRAME = np.asarray(Image.fromarray(data.astronaut()[:384]).resize((640, 480)))


@pytest.fixture
def race_release(race, released_python, plain_python):
    """Race one of the jobs in released.py, after `check(ours, theirs)` on its results."""

    def run(work, job, images, check, items=1, rounds=8, **options):
        with (
            released.running(released_python, job, images, **options) as (theirs, their_seconds),
            released.running(plain_python, job, images, **options) as (ours, our_seconds),
        ):
            check(ours, theirs)
            sides = their_seconds, our_seconds
            race(work, "the release", *sides, items=items, rounds=rounds, self_timed=True)

    return run


@pytest.fixture
def yunet(monkeypatch):
    """YuNet's file comes from FASTGABOR_MODELS or FASTGABOR_DATA. It is not downloaded."""
    if "FASTGABOR_MODELS" not in os.environ:
        if "FASTGABOR_DATA" not in os.environ:
            pytest.skip("neither FASTGABOR_MODELS nor FASTGABOR_DATA leads to YuNet's file")
        monkeypatch.setenv("FASTGABOR_MODELS", f"{os.environ['FASTGABOR_DATA']}/models")


def assert_few_counts_moved(ours, theirs):
    assert ours.shape == theirs.shape
    moved = (np.maximum(ours, theirs) - np.minimum(ours, theirs)).sum() / 2
    assert moved <= 0.0025 * theirs.sum()


@pytest.mark.quick
@pytest.mark.parametrize(
    ("work", "images", "options"),
    [
        ("Default descriptor, 88 x 80 faces", FACES, {}),
        ("Descriptor with 8 neighbours", FACES, {"neighbors": 8}),
        ("Default descriptor, 28 x 28 patches", PATCHES, {}),
    ],
    ids=["default", "neighbours", "patches"],
)
def test_descriptor(race_release, work, images, options):
    race_release(work, "descriptor", images, assert_few_counts_moved, len(images), **options)


@pytest.mark.parametrize("shape", [(4, 2000), (2000, 8)], ids=str)
def test_thin_image(race_release, shape):
    image = np.resize(data.camera(), shape)
    race_release(
        f"40 magnitudes, default bank, {shape[0]} x {shape[1]}", "filtered", image, assert_close
    )


@pytest.mark.quick
def test_face_aligned(race_release, yunet):
    race_release(
        "A face found and aligned in a 640 x 480 frame, YuNet", "aligned", FRAME, assert_close
    )


@pytest.mark.quick
def test_face_named(race_release, yunet):
    race_release("The same, and named among 20 people", "named", FRAME, np.testing.assert_equal)


def test_group(race_release, yunet):
    sides = size([200, 250, 300, 400, 600, 1200], [200, 250])
    group = Image.new("RGB", size((4000, 3000), (800, 600)), "grey")
    for place, side in enumerate(sides):
        portrait = Image.fromarray(data.astronaut()).resize((side, side))
        group.paste(portrait, (500 * place, 300 * place))

    def check(ours, theirs):
        assert len(ours) == len(sides)
        assert_close(ours, theirs)

    race_release("Six faces in 12 megapixels, YuNet", "aligned", np.asarray(group), check, rounds=4)


def test_enrol_one_at_a_time(race_release):
    people = size(300, 3)
    images = fg.generate_faces(people, 4)[0].reshape(people, 4, 88, 80)

    def check(ours, theirs):
        assert ours == theirs == list(range(people))

    work = "Enrolling 300 people of 3 images, with an identify after each"
    race_release(work, "enrolled", images, check, rounds=2)
