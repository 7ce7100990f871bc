"""GaborTexture from magnitudes on a lattice."""

import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data as pictures

from fastgabor import GaborBank, GaborTexture
from fastgabor.features import strides
from fastgabor.features.cell_sums import cell_weights
from fastgabor.filtering.scan.planner import lattice_length
from fastgabor.patterns.histograms import cell_edges

import naive
import periodic

BANKS = {
    "default": GaborBank(),
    "octaves": GaborBank(4, 4, spacing=2),
    "cut short": GaborBank.for_faces(n_orientations=4),
    "elongated": GaborBank(2, 3, aspect=0.5),
}


def images():
    rng, (y, x) = np.random.default_rng(0), np.indices((200, 230))
    return {
        "camera": pictures.camera()[:300, 100:450],
        "brick": pictures.brick()[:256, :256],
        "grass": pictures.grass()[:120, :97],
        "noise": rng.random(x.shape),
        "stripes": x // 3 % 2,
        "noisy waves": np.cos(np.pi * (x + y) / 4) + rng.normal(0, 0.02, x.shape),
        "checks": (x // 12 + y // 12) % 2,
        "lines": np.isin(x, [100, 106]),
        "ramp": x,
        "dark edge": np.where(y < 198, pictures.camera()[200:400, 100:330] / 4 + 190, 0),
    }


@pytest.mark.parametrize("bank", BANKS)
@pytest.mark.parametrize("name", images())
def test_features_are_within_half_a_per_cent(name, bank):
    image, bank = images()[name], BANKS[bank]
    for grid in (1, 1), (2, 3):
        expected = GaborTexture(bank, grid=grid, stride=1).transform([image]).reshape(-1, 2)
        found = GaborTexture(bank, grid=grid).transform([image]).reshape(-1, 2)
        assert np.all(np.abs(found - expected) <= 0.005 * expected[:, :1])


@pytest.mark.parametrize("name", ["camera", "brick", "grass", "noise"])
def test_photographs_do_get_strides(name):
    image = [images()[name]]
    found, exact = (GaborTexture(stride=stride).transform(image) for stride in ("auto", 1))
    assert np.mean(np.abs(found / exact - 1) > 1e-5) > 0.5


@pytest.mark.parametrize("bank", [GaborBank(), GaborBank.for_textures()], ids=["default", "broad"])
def test_periodic_patches_are_within_one_per_cent(bank):
    pictures = [periodic.picture(seed) for seed in range(500)]
    found, exact = (
        GaborTexture(bank, stride=stride).transform(pictures).reshape(500, -1, 2)
        for stride in ("auto", 1)
    )
    assert np.all(np.abs(found - exact) <= 0.01 * exact[..., :1])


def test_neighbours_on_a_ladder_share_no_factor():
    for usual in range(2, 400):
        ladder = strides._ladder(usual)
        assert ladder[1] == usual and ladder[-1] == 1
        assert all(a > b and math.gcd(a, b) == 1 for a, b in pairwise(ladder))


def test_an_image_gets_the_same_strides_in_any_stack():
    stack = np.array([periodic.picture(seed)[:96, :96] for seed in range(30)])
    texture = GaborTexture(n_jobs=1)
    alone = np.vstack([texture.transform([image]) for image in stack])
    np.testing.assert_allclose(texture.transform(stack), alone, rtol=1e-6)


def interpolated(values, stride, length):
    """Each pixel's value on the cubic through its four nearest lattice points."""
    order, out = min(4, len(values)), []
    for pixel in range(length):
        start = np.clip(pixel // stride - 1, 0, len(values) - order)
        points = np.arange(start, start + order)
        cubic = np.polyfit(points - start, values[points], order - 1)
        out.append(np.polyval(cubic, pixel / stride - start))
    return np.array(out)


@given(st.integers(1, 90), st.integers(1, 12), st.integers(1, 9))
def test_weights_sum_the_interpolation(length, cells, stride):
    values = np.random.default_rng(length).random(lattice_length(length, stride, True))
    pixels, owners = interpolated(values, stride, length), np.arange(length) * cells // length
    firsts, starts, weights = cell_weights(
        length, tuple(cell_edges(length, cells).tolist()), stride
    )
    for cell, first in enumerate(firsts):
        some = weights[starts[cell] : starts[cell + 1]]
        assert some @ values[first : first + len(some)] == pytest.approx(
            pixels[owners == cell].sum()
        )


@pytest.mark.parametrize("grid", [(1, 1), (3, 2), (9, 14)], ids=str)
def test_a_set_stride_across_tiles(engine, grid, rng):
    image, bank = rng.random((620, 1130)), GaborBank(1, 2, max_frequency=0.125)
    found = GaborTexture(bank, grid=grid, stride=2, method=engine).transform([image])
    expected = naive.cell_moments(image, bank.kernels, grid)
    assert np.abs(found.reshape(expected.shape) - expected).max() < 0.02 * expected[..., 0].mean()
    assert np.abs(found.reshape(expected.shape) - expected).max() > 0


@given(st.integers(2, 400), st.integers(1, 300), st.integers(1, 700))
def test_any_stride_gives_the_magnitude_of_an_even_texture(stride, height, width):
    """The lattice may end far outside the image, in tiles of its own."""
    bank = GaborBank.from_kernels([np.ones((3, 3))])
    found = GaborTexture(bank, stride=stride).transform([np.full((height, width), 2.0)])
    np.testing.assert_allclose(found, [[18, 0]], atol=1e-3)


def test_cells_without_pixels_give_zeros(rng):
    image, bank = rng.random((3, 50)), GaborBank(1, 2)
    expected = naive.cell_moments(image, bank.kernels, (7, 2))
    for stride in 1, "auto":
        found = GaborTexture(bank, grid=(7, 2), stride=stride).transform([image])
        np.testing.assert_allclose(found.ravel(), expected.ravel(), rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("output", ["real", "imag", "absolute"])
def test_outputs_that_swing_with_the_wave_take_no_stride(output, rng):
    stack, bank = rng.random((1, 200, 200)), GaborBank(1, 2, max_frequency=0.1)
    expected = GaborTexture(bank, output=output, stride=1).transform(stack)
    np.testing.assert_array_equal(GaborTexture(bank, output=output).transform(stack), expected)
    assert GaborTexture(bank, output=output).checked().stride == 1
