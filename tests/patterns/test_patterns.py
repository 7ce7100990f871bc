import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data as pictures
from skimage import feature

from fastgabor import (
    InputError,
    block_histograms,
    histogram_intersection,
    lbp,
    local_binary_pattern,
    lxp,
    quantize_phase,
)
from fastgabor.patterns.circle_points import STRIP_ROWS

import naive

seeds = st.integers(0, 2**32 - 1)
LBP_METHODS = ["default", "ror", "uniform", "nri_uniform"]


def test_bits_start_east_and_turn_counter_clockwise():
    tiny = np.array([[0, 9, 9], [0, 5, 5], [0, 0, 0]])
    assert lbp(tiny)[1, 1] == 0b00000111
    assert lbp(tiny, 4)[1, 1] == 0b0011
    assert lxp(tiny, 4)[1, 1] == 0b1110


@given(seeds, st.sampled_from(["?", "u1", "i4", "i8", "u8", "f4", "f8"]), st.sampled_from([4, 8]))
def test_square_codes_match_their_twins(seed, dtype, neighbors):
    rng = np.random.default_rng(seed)
    shape = (2, rng.integers(1, 40), rng.choice([1, 2, 15, 16, 17, 33])) if seed % 8 else (300, 401)
    maps = rng.integers(0, 4, shape).astype(dtype)
    if dtype in ("i4", "i8", "u8"):  # Steps that a float could not tell apart.
        maps = np.iinfo(dtype).max - maps
    np.testing.assert_array_equal(lbp(maps, neighbors), naive.lbp(maps, neighbors))
    np.testing.assert_array_equal(lxp(maps, neighbors), naive.lxp(maps, neighbors))


@given(seeds, st.sampled_from([1, 2, 3, 4, 6, 8, 300]), st.sampled_from(["c8", "c16"]))
def test_phase_levels_match_their_twin(seed, ranges, dtype):
    rng = np.random.default_rng(seed)
    responses = (rng.normal(size=(rng.integers(1, 90), 77, 2)) @ [1, 1j]).astype(dtype)
    np.testing.assert_array_equal(
        quantize_phase(responses, ranges), naive.quantize(responses, ranges)
    )


@pytest.mark.parametrize(("ranges", "dtype"), [(256, "u1"), (257, "u2")])
def test_phase_levels_come_in_the_smallest_type(ranges, dtype):
    levels = quantize_phase([1 - 1e-3j], ranges)
    assert (levels.dtype, levels.tolist()) == (dtype, [ranges - 1])


def test_phase_levels_on_the_axes():
    compass = np.array([[1, 1 + 1j, 1j, -1 + 1j, -1, -1 - 1j, -1j, 1 - 1j, 0, 1 - 1e-30j]])
    assert quantize_phase(compass, 8).tolist() == [[0, 1, 2, 3, 4, 5, 6, 7, 0, 7]]
    assert quantize_phase(compass, 4).tolist() == [[0, 0, 0, 1, 1, 2, 3, 3, 0, 3]]


@given(seeds, st.sampled_from([2, 16, 59, 256, 1000]))
def test_histograms_match_their_twin(seed, bins):
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, bins, (2, rng.integers(1, 300), rng.integers(5, 300)))
    grid = tuple(rng.integers(1, 12, 2).tolist())
    np.testing.assert_array_equal(
        block_histograms(codes, grid, bins), naive.histograms(codes, grid, bins)
    )


@pytest.mark.parametrize("bins", [16, 256])
@pytest.mark.parametrize(
    ("shape", "dtype"), [((15, 17), "u1"), ((16, 16), "u2"), ((256, 256), "u4")]
)
def test_counts_never_overflow(shape, dtype, bins):
    counts = block_histograms(np.full(shape, 15), (1, 1), bins)
    assert (counts.dtype, counts[0, 0, 15]) == (dtype, shape[0] * shape[1])


@pytest.mark.usefixtures("variant")
@given(seeds, st.sampled_from(["u1", "u1", "u2", "i8", "f4", "f8"]))
def test_intersection_matches_its_twin(seed, dtype):
    rng = np.random.default_rng(seed)
    length = rng.choice([0, 1, 15, 64, 100, 8192, 20_001])
    high = {"u1": 256, "u2": 65536}.get(dtype, 10**6)
    a, b = (rng.uniform(0, high, (rng.integers(0, 40), length)).astype(dtype) for _ in range(2))
    np.testing.assert_allclose(
        histogram_intersection(a, b, n_jobs=3), naive.intersection(a, b), rtol=1e-13
    )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: lbp(np.full((5, 5), np.nan)), "NaN"),
        (lambda: lbp(np.zeros((5, 5)), 6), "neighbors"),
        (lambda: quantize_phase(np.full((5, 5), np.inf + 0j)), "infinity"),
        (lambda: quantize_phase(np.ones((5, 5)), 0), "n_ranges"),
        (lambda: block_histograms(np.full((5, 5), 16), (1, 1), 16), "0 to 15"),
        (lambda: block_histograms(np.full((5, 5), -1), (1, 1), 16), "0 to 15"),
        (lambda: block_histograms(np.zeros((5, 5)), (1, 1), 16), "integers"),
        (lambda: block_histograms(np.zeros((5, 5), int), (10**6, 10**6), 16), "limit"),
        (lambda: histogram_intersection(np.ones((2, 3)), np.ones((2, 4))), "shapes"),
        (lambda: histogram_intersection(np.ones((2, 3)), np.full((2, 3), np.nan)), "NaN"),
        (lambda: histogram_intersection([[1, np.inf]], [[1, 2]]), "infinity"),
        (lambda: histogram_intersection(-np.ones((2, 3)), np.ones((2, 3))), "negative"),
        (lambda: local_binary_pattern(np.zeros((5, 5)), 100, 1), "P"),
        (lambda: local_binary_pattern(np.zeros((5, 5)), 8, -1), "R"),
        (lambda: local_binary_pattern(np.zeros((5, 5)), 8, 1, "other"), "method"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern`")
@given(seeds, st.sampled_from([*LBP_METHODS, "var"]))
def test_circular_codes_match_scikit_image_without_ties(seed, method):
    rng = np.random.default_rng(seed)
    stack = rng.uniform(1, 2, (2, rng.integers(8, 40), rng.integers(8, 40)))
    points, radius = int(rng.choice([3, 4, 8, 12, 16, 24])), rng.choice([1, 1.5, 2, 3])
    expected = [feature.local_binary_pattern(image, points, radius, method) for image in stack]
    np.testing.assert_allclose(
        local_binary_pattern(stack, points, radius, method), expected, rtol=1e-8
    )


@pytest.mark.parametrize("method", LBP_METHODS)
@pytest.mark.parametrize(("points", "radius"), [(8, 1), (16, 2), (24, 3)])
def test_circular_codes_match_scikit_image_on_a_photograph(points, radius, method):
    photograph = pictures.camera()
    found = local_binary_pattern(photograph, points, radius, method)
    assert (
        np.mean(found == feature.local_binary_pattern(photograph, points, radius, method)) >= 0.995
    )
    assert found.max() + 1 == int(found.max()) + 1


def slow_circular_codes(image, points, radius):
    """scikit-image's arithmetic in float64, but exact between equal pixels."""

    def between(first, second, place):
        share = place - np.floor(place)
        return np.where(first == second, first, (1 - share) * first + share * second)

    padded, (y, x) = np.pad(image.astype(float), 9), np.indices(image.shape)
    codes, angles = np.zeros(image.shape, np.uint64), 2 * np.pi * np.arange(points) / points
    offsets = np.round([-radius * np.sin(angles), radius * np.cos(angles)], 5)
    for bit, (dy, dx) in enumerate(offsets.T):
        top, left = y + 9 + int(np.floor(dy)), x + 9 + int(np.floor(dx))
        rows = [between(padded[at, left], padded[at, left + 1], x + dx) for at in (top, top + 1)]
        codes[between(*rows, y + dy) >= image] |= np.uint64(1 << bit)
    return codes


@pytest.mark.parametrize(
    ("dtype", "unit", "offset"),
    [
        ("u1", 1, 0),
        ("u2", 1, 65530),
        ("i8", 1, 2**52),
        ("f4", 0.1, 0),
        ("f4", 1e-45, 0),
        ("f4", 1e38, -3e38),
        ("f8", 2**-52, 1),
        ("f8", 5e-324, 0),
        ("f8", 5e307, -1.5e308),
    ],
)
@pytest.mark.parametrize(("points", "radius"), [(16, 2), (20, 1.5), (31, 0.5), (40, 3)])
def test_circular_ties_fall_as_in_float64(points, radius, dtype, unit, offset):
    levels = np.random.default_rng(points).choice([0, 1, 1, 1, 2, 3], (150, 45))
    image = (levels * unit + offset).astype(dtype)
    if offset < 0:  # Differences overflow.
        image[::3] *= -1
    np.testing.assert_array_equal(
        local_binary_pattern(image, points, radius), slow_circular_codes(image, points, radius)
    )


def test_circular_ties_are_settled_in_a_strip_of_one_row(rng):
    image = rng.choice([0, 1, 1, 1, 2, 3], (STRIP_ROWS + 1, 3000)).astype("u1")
    np.testing.assert_array_equal(
        local_binary_pattern(image, 16, 2), slow_circular_codes(image, 16, 2)
    )


def test_a_circle_may_be_wider_than_a_vector(rng):
    image = rng.integers(0, 2**16, (90, 100))
    np.testing.assert_array_equal(
        local_binary_pattern(image, 8, 40), feature.local_binary_pattern(image, 8, 40)
    )


@pytest.mark.parametrize("points", [8, 24, 64])
def test_interpolation_between_equal_pixels_is_exact(points):
    flats = np.linspace(0.1, 255, 50)[:, None, None] * np.ones((20, 20))
    assert np.all(local_binary_pattern(flats, points, 2.3)[:, 3:-3, 3:-3] == 2**points - 1)
    assert np.isnan(local_binary_pattern(flats, points, 2.3, "var")[:, 3:-3, 3:-3]).all()


@pytest.mark.parametrize(
    ("points", "method", "dtype"),
    [(8, "uniform", "i4"), (8, "default", "i4"), (23, "ror", "i4"), (24, "default", "i8")],
)
def test_circular_codes_survive_arithmetic(points, method, dtype, rng):
    codes = local_binary_pattern(rng.integers(0, 256, (30, 40)), points, 2, method)
    assert codes.dtype == dtype
    np.testing.assert_array_equal(codes * 255 / codes.max(), codes * 255.0 / codes.max())
    assert (codes[1:] - codes[:-1]).min() < 0


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i8", "f4", "f8"])
def test_circular_codes_come_in_any_type_that_holds_them(dtype, rng):
    image = rng.integers(0, 256, (30, 40))
    codes = local_binary_pattern(image, 8, 1, dtype=dtype)
    expected = local_binary_pattern(image, 8, 1).astype(dtype)
    np.testing.assert_array_equal(codes, expected, strict=True)


@pytest.mark.parametrize(
    ("points", "method", "dtype"),
    [(8, "default", "i1"), (17, "nri_uniform", "u1"), (25, "ror", "f4"), (8, "var", "i8")],
)
def test_a_type_that_would_lose_codes_is_refused(points, method, dtype):
    with pytest.raises(InputError, match="dtype must be one of"):
        local_binary_pattern(np.zeros((9, 9)), points, 1, method, dtype=dtype)
