import io
import pickle

import numpy as np
import pytest
import pywt
from PIL import Image
from sklearn.base import clone

from fastgabor import (
    GaborBank,
    GaborTexture,
    GaborWaveletFeatures,
    InputError,
    LocalGaborPatterns,
    gabor_filter,
)
from fastgabor.patterns import gabor_table

import naive
from helpers import GENERAL_ENGINE

PATTERNS = list(gabor_table.PATTERNS)
SMALL = GaborBank(2, 4, window=9)
EXTRACTORS = [LocalGaborPatterns(bank=SMALL), GaborWaveletFeatures(bank=SMALL), GaborTexture(SMALL)]


def hard_images():
    y, x = np.indices((88, 80))
    noise = np.random.default_rng(1).integers(0, 256, (88, 80))
    return {
        "noise": noise,
        "half flat": np.where(x < 40, 77, noise),
        "upright stripes": x // 4 % 2 * 255,
        "level stripes": y // 3 % 2 * 200 + 20,
        "slanted stripes": (x + y) // 4 % 2 * 255,
        "waves": np.cos(np.pi * x / 4),
        "edge": (y > 30) * 255,
        "constant": np.full((88, 80), 0.1),
    }


@pytest.mark.parametrize(("neighbors", "ranges"), [(4, 4), (8, 4), (4, 6)])
@pytest.mark.parametrize("shape", [(1, 1), (23, 37), (290, 301)])
def test_codes_and_counts_match_their_twins(engine, shape, neighbors, ranges, rng):
    image, grid = rng.random(shape), (3, 5)
    extractor = LocalGaborPatterns(
        PATTERNS, bank=SMALL, neighbors=neighbors, phase_ranges=ranges, grid=grid, method=engine
    )
    maps = extractor.pattern_maps([image])[0]
    assert (
        np.mean(maps != naive.pattern_maps(image, SMALL.kernels, PATTERNS, neighbors, ranges))
        < 5e-4
    )
    np.testing.assert_array_equal(
        extractor.histograms([image])[0], naive.descriptor(maps, grid, 2**neighbors)
    )


@pytest.mark.parametrize("dc", ["sampled", "analytic"])
@pytest.mark.parametrize("name", hard_images())
def test_ties_do_not_depend_on_rounding(engine, name, dc):
    image, bank = hard_images()[name], GaborBank.for_faces(dc=dc)
    expected = naive.descriptor(naive.pattern_maps(image, bank.kernels, PATTERNS))
    found = LocalGaborPatterns(PATTERNS, bank=bank, method=engine).histograms([image])[0]
    assert max(map(naive.moved_share, expected, found, strict=True)) <= 0.0025


@pytest.mark.parametrize("ranges", [3, 4, 8, 16])
@pytest.mark.parametrize("name", hard_images())
def test_engine_gain_and_offset_move_few_counts(engine, name, ranges):
    image = hard_images()[name]
    extractor = LocalGaborPatterns(PATTERNS, phase_ranges=ranges, method=GENERAL_ENGINE)
    expected = extractor.histograms([image])[0]
    for found in extractor.set_params(method=engine).histograms(
        [image, image / 255 + 3, image * 1e20]
    ):
        assert max(map(naive.moved_share, expected, found, strict=True)) <= 0.0025


def test_lgxp_joins_the_two_lgpps(rng):
    extractor = LocalGaborPatterns(["re_lgpp", "im_lgpp", "lgxp"])
    real, imag, both = extractor.pattern_maps(rng.random((1, 30, 30)))[0]
    np.testing.assert_array_equal(both, real | imag)


def test_norms_and_groups(rng):
    images, extractor = rng.random((2, 88, 80)), LocalGaborPatterns()
    counts = extractor.histograms(images)
    assert (counts.shape, counts.dtype) == ((2, 2, 8, 8, 40, 16), np.uint8)
    flat = counts.reshape(2, -1)
    for norm, expected in (None, flat), ("l1", flat / 110), ("sqrt", np.sqrt(flat / 110)):
        features = extractor.set_params(norm=norm).transform(images)
        assert features.dtype == np.float32
        np.testing.assert_allclose(features, expected, rtol=1e-6)
    groups = extractor.feature_groups().reshape(counts.shape[1:])
    assert (groups[0, 1, 1].max(), groups[0, 2, 7].min(), groups[1, 0, 0].min()) == (0, 7, 16)
    assert np.bincount(extractor.feature_groups(fusion="feature")).tolist() == [5120] * 16


def test_blocks_may_be_as_fine_as_the_grid_but_no_finer():
    extractor = LocalGaborPatterns("lgxp", bank=SMALL, grid=(2, 3))
    assert extractor.feature_groups((2, 3))[:: 8 * 16].tolist() == [0, 1, 2, 3, 4, 5]
    for blocks in (3, 3), (2, 4):
        with pytest.raises(InputError, match="no finer"):
            extractor.feature_groups(blocks)


@pytest.mark.parametrize("patterns", [[], ["lgxp", "lgbp_mag", "lgxp"]])
def test_patterns_are_named_once_each(patterns):
    with pytest.raises(InputError, match="each once"):
        LocalGaborPatterns(patterns).fit()


@pytest.mark.parametrize("neighbors", [4, 8])
def test_shifted_counts_are_those_of_shifted_maps(neighbors, rng):
    image = rng.random((37, 41))
    extractor = LocalGaborPatterns(bank=SMALL, neighbors=neighbors, grid=(2, 2))
    maps = np.pad(extractor.pattern_maps([image])[0], [(0, 0), (0, 0), (20, 20), (20, 20)], "edge")
    down = [-3, 0, 2]
    across = [-1, 0, 19]
    found = extractor.checked().shifted_counts(image, down, across)
    for row, column in np.ndindex(3, 3):
        shifted = maps[..., 20 + down[row] :, 20 + across[column] :][..., :37, :41]
        expected = naive.descriptor(shifted, (2, 2), 2**neighbors)
        np.testing.assert_array_equal(found[row, column], expected)


def test_counts_can_be_normalised_later(rng):
    images = rng.random((2, 20, 24))
    extractor = LocalGaborPatterns(bank=SMALL)
    counts = extractor.histograms(images).reshape(2, -1)
    np.testing.assert_array_equal(
        extractor.checked().normalize(counts), extractor.transform(images)
    )


def test_fit_leaves_alone_what_can_be_read_only_once(rng):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    image = rng.integers(0, 256, (20, 24), np.uint8)
    file = io.BytesIO()
    Image.fromarray(image).save(file, "PNG")
    extractor = GaborWaveletFeatures(bank=SMALL)
    expected = extractor.transform([image])
    for images in iter([image]), [Pipe(file.getvalue())]:
        assert not hasattr(extractor.fit(images), "image_size_")
        np.testing.assert_array_equal(extractor.transform(images), expected)
    assert not hasattr(extractor.fit(), "image_size_")
    assert extractor.fit(np.array([image, image])).image_size_ == (20, 24)


def test_counts_widen_for_the_largest_image(rng):
    images = [rng.random((8, 8)), np.zeros((300, 300)), rng.random((20, 20))]
    counts = LocalGaborPatterns("lgxp", bank=SMALL, grid=(1, 1)).histograms(images)
    assert counts.sum(axis=-1)[..., 0].ravel().tolist() == [64, 90_000, 400]


@pytest.mark.parametrize("extractor", EXTRACTORS, ids=type)
@pytest.mark.parametrize("shape", [(7, 30, 31), (1, 900, 800)])
def test_thread_count_changes_nothing(extractor, shape, engine, rng):
    images = rng.random(shape)
    one, many = (
        clone(extractor).set_params(method=engine, n_jobs=n).transform(images) for n in (1, 5)
    )
    np.testing.assert_array_equal(one, many)


@pytest.mark.parametrize("extractor", EXTRACTORS, ids=type)
def test_every_kind_of_collection(extractor, tmp_path, rng):
    image = rng.integers(0, 256, (20, 24), np.uint8)
    Image.fromarray(image).save(tmp_path / "a.png")
    colour = np.dstack([image] * 3)
    kinds = [image, colour, Image.fromarray(colour), tmp_path / "a.png", str(tmp_path / "a.png")]
    features = pickle.loads(pickle.dumps(extractor)).fit_transform(kinds)
    assert np.all(features == extractor.transform(colour[None]))
    assert extractor.transform(np.zeros((0, 20, 24))).shape == (0, features.shape[1])
    for bare in image, colour, tmp_path / "a.png":
        with pytest.raises(InputError, match="collection"):
            extractor.transform(bare)
    with pytest.raises(InputError, match=r"image 1: .*(NaN|no pixel holds data)"):
        extractor.transform([image, image * np.nan])


def test_ll_bands_equal_pywavelets_for_every_wavelet(rng):
    image = rng.random((45, 38))
    sizes = gabor_filter(image, SMALL, output="magnitude").astype(np.float64)
    for wavelet in pywt.wavelist(kind="discrete"):
        for source, maps in ("gabor", sizes), ("averaged", sizes.mean(axis=0)), ("pixels", image):
            expected = maps
            for _ in range(2):
                expected = pywt.dwt2(expected, wavelet, "periodization")[0]
            found = GaborWaveletFeatures(wavelet, bank=SMALL, source=source).transform([image])
            np.testing.assert_allclose(
                found[0], expected.ravel(), atol=1e-5 * np.abs(expected).max()
            )


@pytest.mark.filterwarnings("ignore:Level value")
@pytest.mark.parametrize(
    ("shape", "level"), [((112, 92), 2), ((301, 277), 3), ((1, 5), 1), ((9, 9), 0)]
)
def test_ll_bands_across_tiles(engine, shape, level, rng):
    image = rng.random(shape)
    sizes = np.abs(naive.convolve(image, SMALL.kernels, method="fft"))
    expected = pywt.wavedec2(sizes, "db6", "periodization", level)[0].ravel()
    found = GaborWaveletFeatures("db6", level, bank=SMALL, method=engine).transform([image])[0]
    np.testing.assert_allclose(found, expected, atol=1e-5 * expected.max())


def test_wavelet_features_refuse_mixed_sizes_and_continuous_wavelets(rng):
    with pytest.raises(InputError, match="differ in size"):
        GaborWaveletFeatures().transform([rng.random((20, 20)), rng.random((40, 40))])
    with pytest.raises(InputError, match="discrete"):
        GaborWaveletFeatures("morl").fit()


def test_texture_moments_match_numpy(engine, rng):
    images = [rng.random((40, 30)), rng.random((290, 333))]
    found = GaborTexture(SMALL, grid=(2, 3), stride=1, method=engine).transform(images)
    for image, features in zip(images, found.reshape(2, 2, 3, 8, 2), strict=True):
        expected = naive.cell_moments(image, SMALL.kernels, (2, 3))
        np.testing.assert_allclose(features, expected, rtol=1e-5)


def test_texture_can_ignore_rotation(rng):
    image = np.cos(np.arange(64) * 0.8) + rng.normal(0, 0.3, (64, 64))
    plain, turned = GaborTexture(rotation_invariant=True, stride=1).transform(
        [image, np.rot90(image)]
    )
    np.testing.assert_allclose(plain, turned, rtol=1e-4)
    assert not np.allclose(*GaborTexture().transform([image, np.rot90(image)]), rtol=0.1)
    with pytest.raises(InputError, match="evenly spaced"):
        GaborTexture(GaborBank.from_skimage(0.2, [0, 1]), rotation_invariant=True).fit()
