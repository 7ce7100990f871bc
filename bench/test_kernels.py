"""Small, large and elongated kernels against their peers. Times are per image."""

from functools import partial

import cv2
import numpy as np
import pytest
from skimage import data

import fastgabor as fg

import baselines
from sizes import shrunk

PHOTOGRAPH = np.pad(data.camera(), (0, 512), "symmetric")
STACKS = {
    "512 x 512": PHOTOGRAPH[None, :512, :512].copy(),
    "1024 x 1024": PHOTOGRAPH[None],
    "16 x 4096": PHOTOGRAPH[200:264].reshape(1, 4, 16, 1024).swapaxes(1, 2).reshape(1, 16, -1),
    "32 of 28 x 28": np.stack(np.hsplit(PHOTOGRAPH[200:228, : 32 * 28], 32)),
}
BANKS = {
    "deviation 32": fg.GaborBank(1, 8, max_frequency=1 / 32),
    "deviation 64": fg.GaborBank(1, 8, max_frequency=1 / 64),
    "aspect 0.5, no window": fg.GaborBank(aspect=0.5),
}
quick = partial(pytest.param, marks=pytest.mark.quick)


def real_bank(source, side, count):
    if source == "from_kernels":
        return fg.GaborBank.from_kernels(np.random.default_rng(0).normal(size=(count, side, side)))
    # Oblique and elongated, so that no kernel is a row filter times a column filter.
    thetas = np.pi * (np.arange(count) + 0.3) / count
    return fg.GaborBank.from_opencv(side, side / 5, thetas, max(3, side / 2), 0.5, 0)


@pytest.mark.parametrize("source", ["from_kernels", "from_opencv"])
@pytest.mark.parametrize(
    ("count", "side"),
    [
        quick(1, 3),
        (1, 5),
        quick(1, 7),
        (4, 3),
        quick(4, 5),
        (4, 7),
        (1, 9),
        (1, 11),
        quick(1, 15),
        (1, 31),
    ],
)
def test_real_kernels(race, count, side, source):
    bank, images = real_bank(source, side, count), shrunk(PHOTOGRAPH[None]).astype(np.float32)
    border = {"symmetric": cv2.BORDER_REFLECT, "reflect": cv2.BORDER_REFLECT_101}[bank.border]
    theirs = partial(baselines.Filter2D(bank.kernels, "real", border), images)
    ours = partial(fg.gabor_filter, images, bank, output="real", n_jobs=1)
    baselines.assert_close(ours(), theirs(), 1e-5)
    work = f"{count} real {side} x {side}, {source}, 1024 x 1024"
    race(work, "cv2.filter2D", theirs, ours, items=1, rounds=10)


@pytest.mark.parametrize("name", BANKS)
@pytest.mark.parametrize("size", [quick("512 x 512"), *list(STACKS)[1:]])
def test_large_kernels(race, size, name):
    bank, images = BANKS[name], shrunk(STACKS[size])
    theirs = partial(baselines.Recipe(bank.kernels, images.shape[1:], batch=len(images)), images)
    ours = partial(fg.gabor_filter, images, bank, output="magnitude", n_jobs=1)
    baselines.assert_close(ours(), theirs())
    work = f"{len(bank)} magnitudes, {name}, {size}"
    race(work, "recipe", theirs, ours, items=len(images), rounds=4)
