import itertools
import json
import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data as pictures
from skimage import filters

from fastgabor import (
    GaborBank,
    GaborTexture,
    InputError,
    LocalGaborPatterns,
    LocalGaborRecognizer,
    gabor_filter,
    load,
)

import naive
from helpers import first, later, usable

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
    assert_matches_convolution(image, bank, rng.choice(BORDERS), "separable", "fft")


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


def assert_every_route_gives(expected, image, bank, output):
    """In each engine, with and without a stride, and after the bank was stored."""
    assert pickle.loads(pickle.dumps(bank)) == bank
    assert GaborBank.from_json(json.loads(json.dumps(bank.to_json()))) == bank
    methods = usable("auto", "fft", "direct") + ["separable"] * bool(bank.filters[0].axis_envelopes)
    for method, stride in itertools.product(methods, (1, 3)):
        found = gabor_filter(image, bank, output=output, method=method, stride=stride)[0]
        error = np.abs(found - expected[::stride, ::stride]).max()
        assert error <= 1e-5 * np.abs(expected).max(), (method, stride)


@pytest.mark.parametrize("theta", [0, 0.7, np.pi / 2])
@pytest.mark.parametrize(
    "options",
    [
        {"frequency": 0.6},
        {"frequency": 1, "offset": 1},
        {"frequency": 7.3, "sigma_x": 2, "sigma_y": 2},
        {"frequency": -0.2, "offset": 0.5},
        {"frequency": -0.2, "sigma_x": 2},
        {"frequency": 0, "sigma_x": 1, "sigma_y": 3},
        {"frequency": 0.2, "sigma_x": -2, "sigma_y": 2},
        {"frequency": 0.2, "bandwidth": -1, "n_stds": -2},
        {"frequency": 0.2, "bandwidth": 500, "n_stds": 0},
        {"frequency": 0.2, "bandwidth": None, "sigma_x": 1e-7, "sigma_y": 1},
        {"frequency": np.float32(0.75), "sigma_x": np.array(2.0), "n_stds": np.uint8(2)},
        *({"frequency": 0.3, "mode": mode} for mode in ("mirror", "nearest", "wrap", "constant")),
    ],
    ids=str,
)
def test_whatever_scikit_image_takes(options, theta, rng):
    image = rng.random((40, 45))
    real, imag = filters.gabor(image, theta=theta, **options)
    bank = GaborBank.from_skimage(theta=theta, **options)
    assert_every_route_gives(real + 1j * imag, image, bank, "complex")


@pytest.mark.parametrize("theta", [0, 0.7, np.pi / 2])
@pytest.mark.parametrize(
    ("ksize", "sigma", "lambd", "gamma"),
    [
        ((9, 9), 3, np.pi / 4, 0.5),
        ((9, 9), 3, 1, 1),
        ((-5, -7), 2.5, 1.5, 1),
        ((0, 4), 1.5, 4, 0.6),
        (None, 2, 4, 1),
        ((0, 0), 0.1, 4, 1),
        ((5, 5), 1e9, 4, 1),
        ((5, 5), 1e-9, 4, 1),
        (np.array([7, 5]), np.float32(2), np.int64(3), np.float32(0.5)),
        ((0, 0), -2, -4, -0.5),
        ((9, 9), 2, -1.3, 1),
    ],
    ids=str,
)
def test_whatever_opencv_takes(ksize, sigma, lambd, gamma, theta, rng):
    # OpenCV 5 refuses the signs that OpenCV 4 takes. Only that of lambd counts: it turns psi round.
    image, psi = rng.random((40, 45)), 0.4 * np.sign(lambd)
    kernel = cv2.getGaborKernel(ksize, abs(sigma), theta, abs(lambd), abs(gamma), psi)
    bank = GaborBank.from_opencv(ksize, sigma, theta, lambd, gamma, 0.4, ktype=cv2.CV_32F)
    assert_every_route_gives(cv2.filter2D(image, -1, kernel), image, bank, "real")


def test_scikit_images_arguments_by_position():
    named = GaborBank.from_skimage(frequency=0.6, theta=1, bandwidth=2, sigma_y=3, dtype=complex)
    assert GaborBank.from_skimage(0.6, 1, 2, None, 3) == named


@pytest.mark.parametrize(("stride", "error"), [(1, 1e-4), ("auto", 0.01)])
def test_textures_of_aliased_filters(stride, error):
    image, frequencies, thetas = pictures.gravel()[:160, :160] / 255, [0.6, 1.1, -0.2], [0, 1]
    options = {"sigma_x": 4, "sigma_y": 4}
    sizes = np.array(
        [np.hypot(*filters.gabor(image, f, t, **options)) for f in frequencies for t in thetas]
    )
    bank = GaborBank.from_skimage(frequencies, thetas, **options)
    found = GaborTexture(bank, stride=stride).transform([image]).reshape(-1, 2)
    expected = np.stack([sizes.mean((1, 2)), sizes.std((1, 2))], 1)
    assert np.all(np.abs(found - expected) <= error * expected[:, :1])


def test_aliased_filters_survive_a_model_file(people, tmp_path):
    bank = GaborBank.from_skimage([0.6, -0.2, 0], [0, np.pi / 2], sigma_x=-2, sigma_y=2)
    model = LocalGaborRecognizer(LocalGaborPatterns(bank=bank)).fit(*first(people, 3, 2))
    model.save(tmp_path / "model")
    loaded, (images, labels) = load(tmp_path / "model"), later(people, 3)
    assert loaded.descriptor.bank == bank
    np.testing.assert_array_equal(loaded.scores(images), model.scores(images))
    np.testing.assert_array_equal(loaded.predict(images), labels)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: GaborBank.from_skimage(0), "without sigma_x, the frequency"),
        (lambda: GaborBank.from_skimage(0.2, bandwidth=0), "bandwidth"),
        (lambda: GaborBank.from_skimage(0.2, sigma_y=0), "sigma_y"),
        (lambda: GaborBank.from_skimage(0.2, mode="constant", cval=1), "cval"),
        (lambda: GaborBank.from_skimage(0.0016), "limit"),
        (lambda: GaborBank.from_opencv(5, 2, 0, 0, 1), "lambd"),
        (lambda: GaborBank.from_opencv(0, 2, 0, 4, 0), "without a ksize, gamma"),
    ],
)
def test_other_tools_impossible_filters_are_refused(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
