"""Computing only what is kept: strided responses, and textures. Times are per image."""

from functools import partial

import numpy as np
import pytest
from skimage import data

import fastgabor as fg

import baselines
from sizes import size

# It starts past the empty sky, so that the smallest crop has texture too.
PHOTOGRAPH = np.pad(data.camera(), (0, 700), "symmetric")[150:, 150:]
BANKS = {
    "default bank": fg.GaborBank(),
    "4 x 6 octaves": fg.GaborBank(4, 6, spacing=2),
    "5 x 6 broad octaves": fg.GaborBank(5, 6, max_frequency=0.4, spacing=2, sigma=0.8 * np.pi),
}


@pytest.mark.quick
@pytest.mark.parametrize("method", ["fft", "separable"])
def test_stride(race, method):
    image = PHOTOGRAPH[:512, :512].copy()
    call = partial(fg.gabor_filter, image, output="magnitude", method=method, n_jobs=1)
    full, strided = partial(call, stride=1), partial(call, stride=4)
    baselines.assert_close(strided(), full()[..., ::4, ::4], 1e-5)
    work = f"40 magnitudes, stride=4, {method}, 512 x 512"
    race(work, "our stride=1", full, strided, items=1, rounds=8)


def errors(moments, exact):
    """The errors of each filter's mean and deviation, as shares of its exact mean."""
    exact = exact.reshape(-1, 2)
    return np.abs(moments.reshape(-1, 2) - exact) / exact[:, :1]


@pytest.mark.parametrize("name", BANKS)
@pytest.mark.parametrize("side", [200, pytest.param(512, marks=pytest.mark.quick), 1024])
def test_texture(race, side, name):
    bank, image = BANKS[name], PHOTOGRAPH[: size(side, 200), : size(side, 200)].copy()
    theirs = partial(baselines.CroppedSpectrum(bank, image.shape), image)
    ours = partial(fg.GaborTexture(bank, n_jobs=1).transform, image[None])
    exact = fg.GaborTexture(bank, stride=1, n_jobs=1).transform(image[None])
    assert errors(ours(), exact).max() <= 0.005
    # The baseline's borders are periodic, so it is close only to responses that wrap round too.
    assert np.median(errors(theirs(), exact)) <= 0.2
    maps = fg.gabor_filter(image, bank, output="magnitude", border="wrap", n_jobs=1)
    assert errors(theirs(), np.array([(one.mean(), one.std()) for one in maps])).max() <= 0.03
    work = f"GaborTexture, {name}, {side} x {side}"
    race(work, "cropped-spectrum SciPy", theirs, ours, items=1, rounds=8)
