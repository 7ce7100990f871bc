"""Where pyFFTW has no wheel, fastgabor is installed without it."""

import numpy as np
import pytest

import fastgabor as fg
from fastgabor._runtime import cache
from fastgabor.filtering.engines import transforms

import naive
from helpers import first, later, needs_fft


@pytest.fixture
def remove_pyfftw(monkeypatch):
    def remove():
        monkeypatch.setattr(transforms, "_pyfftw_spec", lambda: None)
        monkeypatch.setattr(transforms, "_pyfftw", transforms._pyfftw.__wrapped__)
        monkeypatch.setattr(cache, "_cache", cache._Cache(cache.CACHE_BYTES))

    return remove


@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.parametrize(
    "bank",
    [
        fg.GaborBank(3, 4, aspect=0.5),
        fg.GaborBank.from_kernels([np.random.default_rng(0).normal(size=(140, 131))]),
    ],
    ids=["elongated", "large"],
)
def test_the_other_engines_serve_every_bank(remove_pyfftw, bank, stride, rng):
    remove_pyfftw()
    image = rng.random((90, 120))
    expected = naive.convolve(image, bank.kernels, bank.border, "fft")[:, ::stride, ::stride]
    found = fg.gabor_filter(image, bank, stride=stride)
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


def test_a_huge_kernel_rounds_within_the_tie_rules_tolerance(remove_pyfftw, rng):
    remove_pyfftw()
    image = rng.random((200, 300))
    bank = fg.GaborBank(1, 3, max_frequency=1 / 32, aspect=0.5)
    expected = naive.convolve(image, bank.kernels, method="fft")[:, ::4, ::4]
    found = fg.gabor_filter(image, bank, stride=4)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6 * bank.norms.max())


def test_asking_for_the_fft_engine_says_what_to_add(remove_pyfftw, cli, folder, tmp_path):
    remove_pyfftw()
    with pytest.raises(fg.MissingExtraError, match="pip install pyfftw"):
        fg.gabor_filter(np.eye(9), method="fft")
    message = cli.error("extract", folder, "-o", "out.npy", "--engine", "fft", "--jobs", 1)
    assert '--engine "fft" needs pyFFTW' in message
    assert not list(tmp_path.iterdir())


@needs_fft
@pytest.mark.parametrize(
    "model",
    [
        fg.LocalGaborRecognizer(fg.LocalGaborPatterns(method="fft")),
        fg.GaborDCVRecognizer(method="fft"),
    ],
    ids=type,
)
def test_a_model_of_the_fft_engine_still_works(remove_pyfftw, model, people, tmp_path):
    probes, _ = later(people, 6)
    model.fit(*first(people, 6, 3)).save(tmp_path / "people.fgm")
    expected = model.decision_function(probes)
    remove_pyfftw()
    found = fg.load(tmp_path / "people.fgm").decision_function(probes)
    np.testing.assert_allclose(found, expected, atol=2e-3)
