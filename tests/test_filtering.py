import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import filters

from fastgabor import GaborBank, InputError, gabor_filter
from fastgabor._runtime import native

import naive

BORDERS = ["symmetric", "reflect", "edge", "wrap", "constant"]
SMALL = GaborBank(2, 4, window=9)
seeds = st.integers(0, 2**32 - 1)


def assert_matches_convolution(image, bank, border, method, oracle="direct"):
    expected = naive.convolve(image, bank.kernels, border, oracle)
    found = gabor_filter(image, bank, border=border, method=method)
    for kernel, one, other in zip(bank.kernels, expected, found, strict=True):
        floor = 1e-6 * np.abs(image).max() * np.abs(kernel).sum()
        assert np.abs(one - other).max() <= 1e-5 * np.abs(one).max() + floor


@pytest.mark.parametrize("dc", ["sampled", "analytic", None])
@pytest.mark.parametrize(("window", "aspect"), [(33, 1.0), (32, 1.0), (15, 0.5)])
def test_kernels_follow_the_formula(window, aspect, dc):
    bank = GaborBank(3, 5, window=window, aspect=aspect, sigma=3.0, dc=dc)
    for index, kernel in enumerate(bank.kernels):
        frequency, theta = 0.25 / 2 ** (index // 5 / 2), np.pi * (index % 5) / 5
        assert (bank.frequencies[index], bank.orientations[index]) == pytest.approx(
            (frequency, theta)
        )
        expected = naive.gabor_kernel(frequency, theta, window, 3.0, aspect, dc)
        np.testing.assert_allclose(kernel, expected, atol=1e-14)


def test_default_windows_span_three_deviations():
    assert [kernel.shape[0] for kernel in GaborBank().kernels[::8]] == [25, 35, 49, 69, 97]
    assert GaborBank(1, 1, aspect=0.5).kernels[0].shape == (49, 49)


def test_bank_is_a_value():
    mixed = SMALL + GaborBank.from_kernels([np.eye(3)])
    assert len(mixed) == 9
    assert pickle.loads(pickle.dumps(mixed)) == mixed == GaborBank.from_json(mixed.to_json())
    assert {GaborBank.for_faces()} == {GaborBank(window=33)} != {GaborBank()}
    with pytest.raises(AttributeError):
        mixed.border = "wrap"
    with pytest.raises(ValueError, match="read-only"):
        SMALL.kernels[0][0, 0] = 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_frequency": 0.6}, "max_frequency"),
        ({"max_frequency": 0}, "max_frequency"),
        ({"sigma": np.nan}, "sigma"),
        ({"aspect": -1}, "aspect"),
        ({"n_scales": 0}, "n_scales"),
        ({"n_scales": 40}, "limit"),
        ({"n_orientations": 10**9}, "1,024 filters"),
        ({"window": 10**6}, "window"),
        ({"window": 2049}, "limit"),
        ({"dc": "zero"}, "dc"),
    ],
)
def test_impossible_banks_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        GaborBank(**options)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (5, 2), (13, 17), (37, 31)])
def test_engines_match_direct_convolution(engine, shape, border, rng):
    assert_matches_convolution(
        rng.uniform(0, 255, shape), GaborBank(2, 4, window=15), border, engine
    )


@pytest.mark.parametrize("border", BORDERS)
def test_tiles_leave_no_seams(engine, border, rng):
    assert_matches_convolution(rng.normal(size=(701, 563)), SMALL, border, engine, "fft")


@pytest.mark.parametrize("bank", [GaborBank(), GaborBank.for_faces(), GaborBank(1, 31, dc=None)])
def test_whole_banks_on_a_face(engine, bank, rng):
    assert_matches_convolution(rng.integers(0, 256, (88, 80)), bank, "symmetric", engine, "fft")


@pytest.mark.usefixtures("variant")
@given(seeds)
def test_random_banks_match_convolution(seed):
    rng = np.random.default_rng(seed)
    bank = GaborBank(
        int(rng.integers(1, 3)),
        int(rng.integers(1, 8)),
        max_frequency=rng.uniform(0.05, 0.5),
        sigma=rng.uniform(1, 7),
        window=int(rng.integers(1, 20)) * 2 + 1,
        dc=["sampled", "analytic", None][seed % 3],
    )
    image = rng.normal(rng.choice([0, 1000]), 1, rng.integers(1, 150, 2))
    method = "separable" if native.variant else "fft"
    assert_matches_convolution(image, bank, rng.choice(BORDERS), method, "fft")


@given(seeds)
def test_arbitrary_kernels_match_convolution(seed):
    rng = np.random.default_rng(seed)
    shapes = rng.integers(1, 30, (3, 2))
    kernels = [
        rng.normal(size=(*shape, 2)) @ [1, 1j] * 10.0 ** rng.integers(-20, 20) for shape in shapes
    ]
    image = rng.normal(size=rng.integers(1, 40, 2))
    assert_matches_convolution(image, GaborBank.from_kernels(kernels), rng.choice(BORDERS), "auto")


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_outputs_are_parts_of_the_complex_response(engine, scale, rng):
    image = rng.random((20, 37)) * scale
    whole = gabor_filter(image, SMALL, method=engine).astype(np.complex128)
    found = {
        name: gabor_filter(image, SMALL, output=name, method=engine)
        for name in ("magnitude", "phase", "real", "imag")
    }
    np.testing.assert_allclose(found["magnitude"], np.abs(whole), rtol=1e-6)
    # The direct engine factors only the part that is asked for, so it rounds differently.
    rounding = 1e-6 * np.abs(whole).max() * (engine == "direct")
    np.testing.assert_allclose(found["real"] + 1j * found["imag"], whole, rtol=0, atol=rounding)
    np.testing.assert_allclose(np.exp(1j * found["phase"]), np.exp(1j * np.angle(whole)), atol=2e-6)
    assert 0 <= found["phase"].min() <= float(found["phase"].max()) < 2 * np.pi


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", ">u2", "i8", "f2", "f4", "f8"])
def test_any_dtype_and_strides(dtype, rng):
    stack = rng.integers(0, 100, (2, 3, 24, 30)).astype(dtype)[:, ::-1, ::2, ::-3]
    stack.flags.writeable = False
    expected = gabor_filter(np.array(stack, np.float64), SMALL)
    assert expected.shape == (2, 3, 8, 12, 10)
    np.testing.assert_array_equal(gabor_filter(stack, SMALL), expected)


def test_empty_batch():
    assert gabor_filter(np.zeros((0, 8, 8)), SMALL).shape == (0, 8, 8, 8)


def test_memory_maps_and_threads_change_nothing(engine, tmp_path, rng):
    image = np.memmap(tmp_path / "in", np.uint8, "w+", shape=(600, 700))
    image[:] = rng.integers(0, 256, image.shape)
    out = np.memmap(tmp_path / "out", np.float32, "w+", shape=(8, 600, 700))
    assert gabor_filter(image, SMALL, output="real", method=engine, out=out, n_jobs=3) is out
    np.testing.assert_array_equal(
        out, gabor_filter(image, SMALL, output="real", method=engine, n_jobs=1)
    )


def test_strided_out(rng):
    image, out = rng.random((9, 10)), np.zeros((8, 9, 20), np.complex64)
    gabor_filter(image, SMALL, out=out[..., ::2])
    np.testing.assert_array_equal(out[..., ::2], gabor_filter(image, SMALL))
    assert not out[..., 1::2].any()


@pytest.mark.parametrize(
    ("images", "options", "cause"),
    [
        (np.full((5, 5), np.nan), {}, "NaN"),
        (np.full((5, 5), np.inf), {}, "infinity"),
        (np.eye(5) * 3e38, {}, "overflow"),
        (np.zeros((5, 5, 3)), {}, "to_gray"),
        (np.zeros(5), {}, "shape"),
        (np.zeros((0, 5)), {}, "pixels"),
        (np.broadcast_to(0, (10**5, 10**5)), {}, "pixels"),
        (np.zeros((5, 5), complex), {}, "real"),
        (np.zeros((5, 5)), {"border": "mirror"}, "border"),
        (np.zeros((5, 5)), {"out": np.zeros(3)}, "out"),
        (np.zeros((5, 5)), {"n_jobs": 0}, "n_jobs"),
        (np.zeros((5, 5)), {"bank": GaborBank(window=32), "method": "separable"}, "separable"),
    ],
)
def test_bad_input_names_its_cause(images, options, cause):
    with pytest.raises(InputError, match=cause):
        gabor_filter(images, **options)


@given(seeds)
def test_responses_match_scikit_image(seed):
    rng = np.random.default_rng(seed)
    image, frequencies = rng.random((48, 53)), rng.uniform(0.15, 0.5, 2)
    thetas = [rng.uniform(-7, 7), np.pi / 4 * rng.integers(8)]
    options = {
        "bandwidth": rng.uniform(0.8, 2),
        "offset": rng.uniform(-3, 3),
        "n_stds": rng.uniform(2, 3),
    }
    if seed % 2:
        options |= {"sigma_x": rng.uniform(1, 4), "sigma_y": rng.uniform(1, 4)}
    found = gabor_filter(image, GaborBank.from_skimage(frequencies, thetas, **options))
    for one, (frequency, theta) in zip(
        found, [(f, t) for f in frequencies for t in thetas], strict=True
    ):
        real, imag = filters.gabor(image, frequency, theta, **options)
        assert np.abs(one - (real + 1j * imag)).max() <= 1e-5 * np.hypot(real, imag).max()


@given(seeds)
def test_responses_match_opencv(seed):
    rng = np.random.default_rng(seed)
    image, thetas = rng.random((48, 53)), [0, np.pi / 2, rng.uniform(-7, 7)]
    ksize = tuple(rng.integers(3, 32, 2).tolist()) if seed % 5 else (0, 0)
    sigma, lambd, psi = rng.uniform(1, 6), rng.uniform(3, 15), rng.uniform(-3, 3)
    gamma = 1.0 if seed % 2 else rng.uniform(0.4, 1.5)
    bank = GaborBank.from_opencv(ksize, sigma, thetas, lambd, gamma, psi)
    for one, theta in zip(gabor_filter(image, bank, output="real"), thetas, strict=True):
        expected = cv2.filter2D(
            image, -1, cv2.getGaborKernel(ksize, sigma, theta, lambd, gamma, psi)
        )
        assert np.abs(one - expected).max() <= 1e-5 * np.abs(expected).max()
