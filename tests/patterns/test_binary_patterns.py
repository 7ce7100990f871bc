import math
import pickle

import numpy as np
import pytest
from scipy import ndimage
from skimage import data
from sklearn.base import clone

import fastgabor as fg
from fastgabor.filtering import blocks
from fastgabor.patterns import slabs

SCALES = {
    "uniform": [(8, 1), (12, 1.5), (40, 3)],
    "nri_uniform": [(8, 2.3), (5, 1)],
    "ror": [(8, 1), (6, 2)],
    "default": [(4, 1), (6, 0.7)],
}


def slow_labels(bits, method):
    """The label of each row of bits (pixels, points), and all the labels that there are."""
    points = bits.shape[1]
    weights, ones = 2 ** np.arange(points), bits.sum(axis=1)
    if method == "default":
        return bits @ weights, np.arange(2**points)
    if method == "ror":
        every = np.arange(2**points)[:, None] // weights % 2
        least = np.min([np.roll(every, turn, axis=1) @ weights for turn in range(points)], axis=0)
        return least[bits @ weights], np.unique(least)
    uniform = (bits != np.roll(bits, 1, axis=1)).sum(axis=1) <= 2
    if method == "uniform":
        return np.where(uniform, ones, points + 1), np.arange(points + 2)
    start = (bits & ~np.roll(bits, 1, axis=1)).argmax(axis=1)
    label = np.where(ones == 0, 0, 1 + (ones - 1) * points + -start % points)
    return np.where(uniform, label, points * (points - 1) + 2), np.arange(points * (points - 1) + 3)


def slow_row(image, region, scales, method, completed, grid):
    """The counts of one region, for an image without ties."""
    histograms = []
    for points, radius in scales:
        border, counted = math.ceil(radius), np.zeros_like(region)
        counted[border:-border, border:-border] = True
        y, x = np.nonzero(counted & region)
        angles = 2 * np.pi * np.arange(points) / points
        dy, dx = np.round([-radius * np.sin(angles), radius * np.cos(angles)], 5)
        steps = ndimage.map_coordinates(image, [y[:, None] + dy, x[:, None] + dx], order=1)
        steps -= image[y, x, None]
        signs, labels = slow_labels(steps >= 0, method)
        cell = y * grid[0] // image.shape[0] * grid[1] + x * grid[1] // image.shape[1]
        index, shape = [cell, labels.searchsorted(signs)], [grid[0] * grid[1], len(labels)]
        if completed:
            sizes = slow_labels(abs(steps) >= abs(steps).sum() / max(1, steps.size), method)[0]
            index += [labels.searchsorted(sizes), 1 * (image[y, x] >= image[region].mean())]
            shape += [len(labels), 2]
        counts = np.zeros(shape)
        np.add.at(counts, tuple(index), 1)
        histograms.append(counts.reshape(len(counts), -1))
    return np.hstack(histograms).ravel()


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(blocks, "_EVEN_VALUES", 40**2)
    monkeypatch.setattr(slabs, "_SLAB_PIXELS", 2**10)


@pytest.mark.parametrize("completed", [False, True])
@pytest.mark.parametrize("method", SCALES)
@pytest.mark.parametrize("seed", range(3))
def test_images_match_the_slow_twin(seed, method, completed):
    rng = np.random.default_rng(seed)
    stack, grid = rng.normal(size=(3, *rng.integers(7, 100, 2))), tuple(rng.integers(1, 4, 2))
    options = {"method": method, "completed": completed, "grid": grid}
    extractor = fg.LocalBinaryPatterns(SCALES[method], norm=None, **options)
    whole = np.ones(stack.shape[1:], bool)
    expected = [slow_row(image, whole, SCALES[method], **options) for image in stack]
    np.testing.assert_array_equal(extractor.transform(stack), expected)
    assert len(set(extractor.get_feature_names_out())) == len(expected[0])


@pytest.mark.parametrize("completed", [False, True])
@pytest.mark.parametrize("patch", [1, 11])
@pytest.mark.parametrize("grid", [(1, 1), (2, 3)])
def test_regions_of_bands_match_the_slow_twin(small_pieces, grid, patch, completed):
    rng = np.random.default_rng(patch)
    image = rng.normal(size=(2, 61, 83))
    labels = 7 * rng.integers(0, 5, (61, 83)).repeat(patch, 0).repeat(patch, 1)[:61, :83]
    labels[0, 0] = 99  # None of this region is counted.
    options = {"method": "uniform", "completed": completed, "grid": grid}
    extractor = fg.LocalBinaryPatterns(norm=None, channel_axis=0, **options)
    ids, rows = extractor.regions(image, labels)
    assert ids.tolist() == [7, 14, 21, 28, 99]
    for one, row in zip(ids, rows, strict=True):
        expected = [slow_row(band, labels == one, extractor.scales, **options) for band in image]
        np.testing.assert_array_equal(row, np.concatenate(expected))
    assert extractor.regions(image, 0 * labels)[1].shape == (0, rows.shape[1])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float16, np.float32, bool])
def test_ties_fall_as_in_the_map_of_codes(small_pieces, dtype):
    image = (data.camera()[100:230, 150:300] // 32).astype(dtype)
    extractor, expected = fg.LocalBinaryPatterns(norm=None), []
    for points, radius in extractor.scales:
        codes = fg.local_binary_pattern(image, points, radius, "uniform")
        inner = codes[radius:-radius, radius:-radius]
        expected.extend(np.bincount(inner.ravel(), minlength=points + 2))
    np.testing.assert_array_equal(extractor.transform([image])[0], expected)
    np.testing.assert_array_equal(extractor.regions(image, np.ones(image.shape))[1][0], expected)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("dtype", "unit", "offset"), [("u2", 50, 65000), ("f4", 1, 0), ("f4", 5e37, 0), ("f8", 1, 1e7)]
)
def test_rounding_moves_hardly_any_magnitude_across_its_mean(dtype, unit, offset, seed):
    image = (np.random.default_rng(seed).normal(size=(70, 90)) * unit + offset).astype(dtype)
    options = {"method": "uniform", "completed": True, "grid": (1, 1)}
    extractor = fg.LocalBinaryPatterns(norm=None, **options)
    expected = slow_row(
        image - np.float64(offset), np.ones((70, 90), bool), extractor.scales, **options
    )
    # Whole numbers also have a few ties of sign, which the twin breaks otherwise.
    moved = np.abs(extractor.transform([image])[0] - expected).sum() / 2
    assert moved <= (10 if dtype == "u2" else 1)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_magnitudes_that_equal_their_mean_reach_it(dtype):
    boards = np.linspace(0.1, 9, 40)[:, None, None] * (np.indices((20, 20)).sum(axis=0) % 2)
    extractor = fg.LocalBinaryPatterns([(4, 1)], completed=True, norm=None)
    counts = extractor.transform(boards.astype(dtype)).reshape(40, 6, 6, 2)
    assert np.all(counts[:, :, 4].sum(axis=(1, 2)) == 18 * 18)


def test_many_equal_magnitudes_reach_their_mean_though_their_sum_rounds():
    dots = np.zeros((40, 7, 7), np.float32)
    dots[:, 3, 3] = np.linspace(0.1, 9, 40)
    extractor = fg.LocalBinaryPatterns([(24, 3)], completed=True, norm=None)
    counts = extractor.transform(dots).reshape(40, 26, 26, 2)
    assert np.all(counts[:, 0, 24, 1] == 1)


def test_a_centre_just_below_the_mean_is_dark():
    image = np.full((99, 99), 60000, np.uint16)
    image[50, 50] += 1
    extractor = fg.LocalBinaryPatterns([(4, 1)], completed=True, norm=None)
    assert extractor.transform([image])[0, 1::2].sum() == 1


@pytest.mark.parametrize("completed", [False, True])
def test_lazy_images_and_threads_change_nothing(monkeypatch, completed):
    zarr = pytest.importorskip("zarr")
    image = data.camera()
    one, two = (fg.LocalBinaryPatterns(completed=completed, grid=(2, 3), n_jobs=n) for n in (1, 2))
    expected = one.transform([image])
    np.testing.assert_array_equal(two.transform([image]), expected)
    monkeypatch.setattr(blocks, "_EVEN_VALUES", 200**2)
    np.testing.assert_array_equal(two.transform([zarr.array(image, chunks=(128, 128))]), expected)


def test_distant_and_masked_pixels_do_not_change_a_row():
    image, labels = data.grass()[:80, :80].astype(float), np.zeros((80, 80), int)
    labels[5:30, 5:40], labels[50:] = 1, 2
    extractor, changed = fg.LocalBinaryPatterns(completed=True), image.copy()
    changed[40:] *= 9
    rows = [extractor.regions(one, labels)[1][0] for one in (image, changed)]
    np.testing.assert_array_equal(*rows)
    rows = extractor.transform([image, np.where(labels == 1, image, np.nan)], mask=labels == 1)
    np.testing.assert_array_equal(*rows)


def test_sums_of_huge_magnitudes_do_not_overflow():
    board = np.indices((20, 20)).sum(axis=0) % 2 * 2 - 1
    extractor = fg.LocalBinaryPatterns([(4, 1)], completed=True)
    plain, huge = (extractor.transform([np.float32(board * unit)]) for unit in (1, 2.0**125 * 1.9))
    np.testing.assert_array_equal(huge, plain)


@pytest.mark.parametrize("side", [-1, 0])
def test_huge_pixels_just_outside_a_slab_do_not_overflow_it(side):
    image = np.zeros((300, 300), np.float32)
    _, (_, second_rows) = slabs.cut_slabs((1, 300, 300), 3)
    image[second_rows.start + side] = 3e38
    extractor = fg.LocalBinaryPatterns([(8, 1)], completed=True)
    np.testing.assert_array_equal(
        extractor.transform([image]), extractor.transform([np.float64(image)])
    )


def test_a_histogram_may_have_exactly_the_most_bins():
    extractor = fg.LocalBinaryPatterns([(18, 2)], method="default")
    assert extractor.transform(np.zeros((1, 9, 9))).shape == (1, 262_144)


@pytest.mark.parametrize("unit", [1, 1e9])
def test_a_flat_image_reaches_its_own_means(unit):
    extractor = fg.LocalBinaryPatterns([(8, 1.5)], completed=True, norm=None)
    levels = np.linspace(-0.7, 9.1, 20) * unit
    rows = extractor.transform(levels[:, None, None] * np.ones((90, 70)))
    assert np.all(
        rows[:, extractor.get_feature_names_out().tolist().index("clbp_p8_r1.5_s8_m8_c1")]
        == 86 * 66
    )


def test_each_histogram_is_normalised_alone():
    images = [data.brick()[:40, :50], data.brick()[:5, :5]]
    counts, shares, roots = (
        fg.LocalBinaryPatterns(norm=norm).transform(images) for norm in (None, "l1", "sqrt")
    )
    areas = np.repeat([[38 * 48, 36 * 46, 34 * 44], [9, 1, 1]], [10, 18, 26], axis=1)
    np.testing.assert_allclose(shares, counts / areas, rtol=1e-6)
    np.testing.assert_allclose(roots**2, shares, rtol=1e-6)
    assert not roots[1, 28:].any()


def test_it_is_an_estimator():
    extractor = pickle.loads(pickle.dumps(clone(fg.LocalBinaryPatterns([(4, 1)], method="ror"))))
    assert extractor.fit_transform([]).shape == (0, 6)
    assert extractor.get_feature_names_out().tolist() == [
        f"lbp_p4_r1_code{code}" for code in (0, 1, 3, 5, 7, 15)
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scales": (8, 1)}, "pairs"),
        ({"scales": []}, "pairs"),
        ({"scales": [(65, 1)]}, "P must"),
        ({"scales": [(8, 0)]}, "R must"),
        ({"scales": [(8, 1), (8, 1.0)]}, "differ"),
        ({"method": "var"}, "method"),
        ({"method": "default"}, "24 points"),
        ({"method": "ror", "scales": [(64, 1)]}, "64 points"),
        ({"method": "nri_uniform", "completed": True}, "24 points"),
        ({"grid": (10**4, 10**4)}, "grid"),
        ({"norm": "l2"}, "norm"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(fg.InputError, match=message):
        fg.LocalBinaryPatterns(**options).fit()


@pytest.mark.parametrize("value", [np.inf, -1e300])
def test_unusable_pixels_are_blamed_on_their_image(value):
    stack = np.ones((3, 20, 20))
    stack[2, 0, 0] = value
    with pytest.raises(fg.ImageError, match=r"image 2.*no_data"):
        fg.LocalBinaryPatterns().transform(stack)


@pytest.mark.parametrize("value", [np.inf, -1e300])
def test_unusable_pixels_are_refused_even_if_they_are_called_data(value):
    stack = np.ones((3, 20, 20))
    stack[2, 0, 0] = value
    with pytest.raises(fg.ImageError, match="infinity, or a value too large"):
        fg.LocalBinaryPatterns(no_data=False).transform(stack)
