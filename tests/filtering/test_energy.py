"""gabor_energy against SciPy, the IBSI's filters and maps, and bands."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from fastgabor import GaborBank, InputError, gabor_energy, gabor_filter
from fastgabor.filtering.bank import BORDERS

import naive
from helpers import save

BANK = GaborBank(2, 3, spacing=2, sigma=2.0)
POOLS = {None: None, "mean": np.mean, "max": np.max, "min": np.min, "sum": np.sum}


def slow_energy(image, bank=BANK, smooth=0, pool=None, stride=1, border="symmetric"):
    maps = np.abs(naive.convolve(image, bank.kernels, border, "fft"))
    if pool:
        frequencies = dict.fromkeys(bank.frequencies)
        maps = np.array([POOLS[pool](maps[bank.frequencies == one], 0) for one in frequencies])
    mode = "wrap" if border == "wrap" else "reflect"
    return ndimage.gaussian_filter(maps, (0, smooth, smooth), mode=mode)[:, ::stride, ::stride]


def assert_close(found, expected, tolerance=2e-4):
    assert found.shape == expected.shape and found.dtype == np.float32
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * expected.max() + 1e-6)


@given(
    shape=st.tuples(st.integers(1, 70), st.integers(1, 150)),
    smooth=st.sampled_from([0, 1e-300, 0.7, 2.9, 3, 5.2, 40]),
    pool=st.sampled_from(list(POOLS)),
    stride=st.sampled_from([1, 1, 2, 3, 7, 1000]),
    border=st.sampled_from(BORDERS),
)
def test_energy_is_the_smoothed_pooled_magnitude(variant, shape, smooth, pool, stride, border):
    images = np.random.default_rng(shape).random((2, 1, *shape))
    options = {"smooth": smooth, "pool": pool, "border": border}
    expected = np.array([slow_energy(image, **options) for image in images[:, 0]])
    found = gabor_energy(images[:, 0], BANK, stride=stride, channel_axis=0, **options)
    wanted = expected[..., ::stride, ::stride]
    np.testing.assert_allclose(found, wanted, rtol=0, atol=2e-4 * expected.max() + 1e-6)


@pytest.mark.parametrize("pool", ["mean", "max"])
def test_pooling_joins_filters_wherever_they_lie_in_the_bank(engine, pool, rng):
    bank, image = BANK + GaborBank(1, 2, sigma=6.0), rng.random((150, 170))
    assert_close(
        gabor_energy(image, bank, pool=pool, method=engine), slow_energy(image, bank, pool=pool)
    )


@pytest.mark.parametrize("side", [120, 600])
@pytest.mark.parametrize("smooth", [0, 4])
def test_threads_change_nothing(side, smooth, rng):
    bank, image = GaborBank(2, 24) + GaborBank(2, 8, sigma=3.0), rng.random((side, side))
    one, many = (gabor_energy(image, bank, pool="mean", smooth=smooth, n_jobs=n) for n in (1, 5))
    assert np.array_equal(one, many)


@pytest.mark.parametrize("options", [{"pool": "max"}, {"smooth": 3, "stride": 4}])
def test_the_whole_bank_is_never_held(options):
    image, bank = np.zeros((400, 400), np.uint8), GaborBank(8, 4, spacing=1.1, window=9)
    gabor_energy(image, bank, n_jobs=1, **options)
    tracemalloc.start()
    gabor_energy(image, bank, n_jobs=1, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * image.size * len(bank) / 3


def test_out_is_overwritten_whatever_it_held_and_however_it_lies(rng):
    image = rng.random((40, 50))
    for smooth in 0, 3:
        for out in np.full((2, 40, 50), np.nan, "f"), np.full((50, 40, 2), 9, "f").T:
            assert gabor_energy(image, BANK, pool="max", smooth=smooth, out=out) is out
            assert_close(out, slow_energy(image, pool="max", smooth=smooth))


@pytest.mark.parametrize("options", [{}, {"pool": "max", "smooth": 1.5}])
def test_orthogonal_is_the_mean_over_three_families_of_planes(options, rng):
    volume = rng.random((9, 14, 11))
    first = np.array([slow_energy(volume[z], **options) for z in range(9)])
    second = np.stack([slow_energy(volume[:, y], **options) for y in range(14)], 2)
    third = np.stack([slow_energy(volume[:, :, x], **options) for x in range(11)], 3)
    expected = (first + (second + third).swapaxes(0, 1)) / 3
    assert_close(gabor_energy(volume, BANK, orthogonal=True, **options), expected)
    bands = np.stack([volume, 2 * volume], -1)
    found = gabor_energy(bands, BANK, orthogonal=True, stride=3, channel_axis=-1, **options)
    assert_close(found, np.array([expected, 2 * expected])[..., ::3, ::3])


@pytest.mark.parametrize("function", [gabor_filter, gabor_energy])
@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_each_band_is_filtered_alone(function, axis, rng):
    images = rng.random((2, 3, 20, 24))
    expected = [[function(band, BANK) for band in image] for image in images]
    found = function(np.moveaxis(images, 1, axis), BANK, channel_axis=axis)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_file_knows_its_own_bands(rng, tmp_path):
    colour, path = rng.integers(0, 256, (20, 24, 3), np.uint8), tmp_path / "colour.png"
    save(path, colour)
    expected = gabor_energy(colour, BANK, channel_axis=-1)
    assert_close(gabor_energy(path, BANK, channel_axis=-1), expected)
    assert_close(gabor_energy([path, path], BANK, channel_axis=0), np.array([expected] * 2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"smooth": -1}, "smooth"),
        ({"smooth": np.nan}, "smooth"),
        ({"pool": "median"}, "pool"),
        ({"orthogonal": "no"}, "orthogonal"),
        ({"orthogonal": True}, "volume"),
        ({"channel_axis": 0}, "channel_axis"),
        ({"images": np.zeros((3, 9, 9)), "channel_axis": 3}, "channel_axis"),
        ({"images": np.zeros((3, 0, 9)), "channel_axis": 0}, "no pixels"),
        ({"images": np.full((9, 9), np.inf), "smooth": 1}, "infinity"),
        ({"out": np.zeros((6, 9, 9))}, "float32"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        gabor_energy(**{"images": np.zeros((9, 9)), "bank": BANK, **options})


def test_the_texture_bank():
    assert GaborBank.for_textures() == GaborBank(
        5, 6, max_frequency=0.4, spacing=2, sigma=0.8 * np.pi
    )
    assert len(GaborBank.for_textures(n_scales=2, n_orientations=4)) == 8


@pytest.mark.parametrize(("gamma", "theta"), [(0.5, np.pi / 3), (2.5, 5 * np.pi / 4), (1, 2)])
def test_ibsi_impulse_response_is_the_formula(gamma, theta):
    y, x = 2.0 * (np.indices((91, 91)) - 45)
    along, across = x * np.cos(theta) + y * np.sin(theta), y * np.cos(theta) - x * np.sin(theta)
    expected = np.exp(-(along**2 + gamma**2 * across**2) / (2 * 10**2) + 2j * np.pi * along / 7)
    bank = GaborBank.from_ibsi(10, 7, gamma, theta, spacing=2)
    found = gabor_filter((x == 0) & (y == 0), bank, border="constant")[0]
    np.testing.assert_allclose(found, expected, atol=np.exp(-(4**2) / 2))


@pytest.mark.parametrize(
    ("name", "phantom", "border", "settings", "thetas"),
    [
        ("4_a_1", "impulse", "constant", (10, 4, 0.5), [np.pi / 3]),
        ("4_a_2", "impulse", "constant", (10, 4, 0.5), np.arange(4) * np.pi / 4),
        ("4_b_1", "sphere", "symmetric", (20, 8, 2.5), [5 * np.pi / 4]),
        ("4_b_2", "sphere", "symmetric", (20, 8, 2.5), np.arange(8) * np.pi / 8),
    ],
)
def test_ibsi_reference_maps(data, name, phantom, border, settings, thetas):
    with np.load(data / "ibsi" / "gabor.npz") as arrays:
        volume, expected = arrays[phantom], arrays[f"map_{name}"]
    bank = GaborBank.from_ibsi(*settings, thetas, spacing=2)
    found = gabor_energy(volume, bank, pool="mean", orthogonal=len(bank) > 1, border=border)
    error = np.abs(found[:, 0] - expected).max() / np.ptp(expected)
    print(f"{name}: {error:.4%} of the range")
    assert error < 0.01
