"""gabor_energy, against our magnitude maps pooled by NumPy and smoothed in place by OpenCV."""

from functools import partial

import cv2
import numpy as np
import pytest
from skimage import data

import fastgabor as fg

from sizes import size

BANKS = {
    "default": fg.GaborBank(),
    "face": fg.GaborBank.for_faces(),
    "texture": fg.GaborBank.for_textures(),
}
TARGET = {"bank": "default", "side": 512, "smooth": 3, "pool": None, "stride": 1}
CHANGES = [
    {},
    *({"bank": bank} for bank in ("face", "texture")),
    *({"smooth": smooth} for smooth in (1, 2, 8, 30)),
    *({"side": side} for side in (128, 2048)),
    *({"pool": pool, "smooth": smooth} for pool in ("mean", "max") for smooth in (0, 3)),
    *({"stride": stride} for stride in (2, 4)),
    {"pool": "mean", "smooth": 8, "stride": 8},
]


def by_hand(image, bank, smooth, pool, stride):
    maps = fg.gabor_filter(image, bank, output="magnitude", n_jobs=1)
    if pool:
        maps = getattr(np, pool)(maps.reshape(len(set(bank.frequencies)), -1, *image.shape), 1)
    for one in maps if smooth else ():
        cv2.GaussianBlur(one, (0, 0), smooth, dst=one, borderType=cv2.BORDER_REFLECT)
    return maps[:, ::stride, ::stride]


@pytest.mark.parametrize("changes", CHANGES, ids=str)
def test_energy(race, changes):
    options = TARGET | changes
    name, side = options.pop("bank"), options.pop("side")
    image = np.tile(data.camera(), (4, 4))[: size(side, 130), : size(side, 130)].copy()
    theirs = partial(by_hand, image, BANKS[name], **options)
    ours = partial(fg.gabor_energy, image, BANKS[name], n_jobs=1, **options)
    for found, expected in zip(ours(), theirs(), strict=True):
        np.testing.assert_allclose(found, expected, rtol=0, atol=2e-4 * expected.max())
    settings = ", ".join(f"{key}={value!r}" for key, value in options.items())
    work = f"gabor_energy({settings}), {name} bank, {side} x {side}"
    baseline, rounds = "our maps + cv2.GaussianBlur", 15 if not changes else 2 if side > 512 else 5
    race(work, baseline, theirs, ours, items=1, rounds=rounds)
