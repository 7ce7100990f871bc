"""What scikit-learn expects of transformers and classifiers."""

import io
import os
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

import fastgabor as fg
from fastgabor.storage.container import version_of

from helpers import first, save

BANK = fg.GaborBank(1, 2)
PATTERNS = fg.LocalGaborPatterns(bank=BANK, grid=(2, 2))
WAVELETS = fg.GaborWaveletFeatures(level=3, bank=BANK)
TEXTURES = [fg.GaborTexture(BANK, grid=(1, 2)), fg.LocalBinaryPatterns([(4, 1)])]
EXTRACTORS = [PATTERNS, WAVELETS, *TEXTURES]
RECOGNIZERS = [fg.LocalGaborRecognizer(), fg.GaborDCVRecognizer(bank=BANK)]
IMAGES = np.random.default_rng(0).integers(0, 256, (6, 24, 20), np.uint8)
CLASSES, INDEX = [0, 0, 1, 1, 2, 2], [9, 7, 5, 3, 1, 0]


def each(estimators):
    return pytest.mark.parametrize("estimator", estimators, ids=lambda one: type(one).__name__)


def framed(estimator):
    return clone(estimator).set_output(transform="pandas")


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    return [str(save(root / f"{at}.png", image)) for at, image in enumerate(IMAGES)]


@pytest.fixture(params=["array", "paths", "series of paths", "series of arrays"])
def given(request, paths):
    """The images in one form, and the index that a frame of them should have."""
    images = {"array": IMAGES, "arrays": list(IMAGES), "paths": paths}[request.param.split()[-1]]
    return (pd.Series(images, INDEX), INDEX) if "series" in request.param else (images, range(6))


@each(EXTRACTORS)
def test_frames_have_the_rows_names_and_index(estimator, given):
    (images, index), fitted = given, clone(framed(estimator)).fit(given[0])
    names, expected = fitted.get_feature_names_out(), estimator.transform(IMAGES)
    assert names.dtype == object and len(set(names)) == expected.shape[1]
    for frame in (
        framed(estimator).transform(images),
        framed(estimator).fit_transform(images),
        pickle.loads(pickle.dumps(fitted)).transform(images),
    ):
        assert (list(frame), list(frame.index)) == (list(names), list(index))
        np.testing.assert_allclose(frame, expected, rtol=1e-5)
        assert set(frame.dtypes) == {np.dtype("float32")}


@pytest.mark.parametrize("last", [StandardScaler(), fg.BlockFLD(), fg.DCV()], ids=repr)
def test_unions_and_pipelines_give_frames(last, given):
    images, index = given
    plain = clone(make_pipeline(make_union(*EXTRACTORS), last))
    pipeline = framed(plain)
    expected = plain.fit_transform(images, CLASSES)
    for frame in pipeline.fit_transform(images, CLASSES), pipeline.transform(images):
        assert (list(frame), list(frame.index)) == (list(plain.get_feature_names_out()), [*index])
        np.testing.assert_allclose(frame, expected, atol=1e-3)
    assert "gaborwaveletfeatures__gabor1_ll8" in pipeline[0].get_feature_names_out()


def test_a_column_of_paths_is_described_beside_other_columns(paths):
    table = pd.DataFrame({"path": paths, "age": range(6)}, INDEX)
    frame = framed(make_column_transformer((WAVELETS, "path"), remainder="passthrough"))
    frame = frame.fit_transform(table)
    assert (frame.shape, list(frame.index)) == ((6, 19), INDEX)


def test_names_say_what_their_columns_hold():
    frame = framed(PATTERNS).set_params(norm=None).transform(IMAGES)
    counts = PATTERNS.histograms(IMAGES)
    np.testing.assert_array_equal(frame["lgxp_cell1_0_gabor1_code3"], counts[:, 1, 1, 0, 1, 3])
    for source in "averaged", "pixels":
        frame = framed(WAVELETS).set_params(source=source).transform(IMAGES)
        assert list(frame) == [f"{source}_ll{at}" for at in range(9)]


def test_fit_learns_the_size_and_transform_does_not_need_it(paths):
    extractor = framed(WAVELETS)
    with pytest.raises(NotFittedError, match="depends on the images"):
        extractor.get_feature_names_out()
    assert len(extractor.fit([paths[0], "unread.png"]).get_feature_names_out()) == 18
    assert extractor.transform(IMAGES[:, :16, :16]).shape == (6, 8)
    assert len(extractor.get_feature_names_out()) == 18
    assert len(extractor.fit(da.zeros((5, 80, 80))).get_feature_names_out()) == 200
    with pytest.raises(fg.InputError, match=r"pass \[image\]"):
        extractor.fit(IMAGES[0])


@each(TEXTURES)
def test_fit_learns_the_bands_and_transform_does_not_need_them(estimator):
    extractor = framed(estimator).set_params(channel_axis=-1)
    cubes = np.stack([IMAGES, IMAGES[::-1]], axis=-1)
    with pytest.raises(NotFittedError, match="depends on the images"):
        extractor.get_feature_names_out()
    for images in cubes, pd.Series(list(cubes), INDEX):
        frame = clone(extractor).transform(images)
        assert list(frame) == list(clone(extractor).fit(images).get_feature_names_out())
        second = frame[[f"band1_{name}" for name in estimator.get_feature_names_out()]]
        np.testing.assert_allclose(second, estimator.transform(IMAGES[::-1]), rtol=1e-5)
    assert extractor.fit(da.from_array(cubes)).n_bands_ == 2


def test_fit_uses_up_no_iterator_or_open_file(paths):
    expected, images = WAVELETS.transform(IMAGES), iter(IMAGES)
    np.testing.assert_array_equal(clone(WAVELETS).fit(images).transform(images), expected)
    extractor = clone(WAVELETS)
    np.testing.assert_array_equal(extractor.fit_transform(iter(IMAGES)), expected)
    assert extractor.image_size_ == (24, 20)
    with open(paths[0], "rb") as file:
        for source in io.BytesIO(file.read()), file:
            file.seek(0)
            np.testing.assert_allclose(extractor.fit_transform([source]), expected[:1], rtol=1e-5)
        reading, writing = os.pipe()
        os.write(writing, file.read())
        os.close(writing)
    with open(reading, "rb") as pipe:
        np.testing.assert_allclose(extractor.fit_transform([pipe]), expected[:1], rtol=1e-5)


@each(TEXTURES)
def test_masks_reach_the_extractor(estimator, given, tmp_path):
    (images, index), masks = given, np.array([np.tri(24, 20, at, bool) for at in range(6)])
    expected = estimator.transform(IMAGES, masks)
    files = [str(save(tmp_path / f"{at}.png", mask)) for at, mask in enumerate(masks)]
    key = f"{type(estimator).__name__.lower()}__mask"
    frames = [
        framed(estimator).transform(images, mask=masks),
        framed(estimator).fit_transform(images, mask=pd.Series(files, INDEX)),
        framed(make_pipeline(estimator)).fit_transform(images, **{key: masks}),
        framed(make_union(estimator)).fit_transform(images, mask=pd.Series(list(masks), INDEX)),
    ]
    make_pipeline(clone(estimator)).fit(images, **{key: masks})
    with config_context(enable_metadata_routing=True):
        asking = clone(estimator).set_transform_request(mask=True)
        pipeline = framed(make_pipeline(make_union(asking), "passthrough"))
        frames += [
            pipeline.fit_transform(images, mask=masks),
            pipeline.transform(images, mask=masks),
        ]
    for frame in frames:
        assert list(frame.index) == list(index)
        np.testing.assert_allclose(frame, expected, rtol=1e-5)


@each(EXTRACTORS)
def test_frames_leave_streams_and_dask_as_they_are(estimator, paths):
    expected = estimator.transform(IMAGES)
    with config_context(transform_output="pandas"):
        assert isinstance(estimator.transform(IMAGES), pd.DataFrame)
        assert (
            type(clone(estimator).set_output(transform="default").transform(IMAGES)) is np.ndarray
        )
        for extractor in estimator, framed(estimator):
            ((_, rows),) = fg.extract_batches(paths, extractor)
            lazy = extractor.transform(da.from_array(IMAGES, (4, 24, 20)))
            for found in rows, lazy.compute(scheduler="synchronous"):
                assert type(found) is np.ndarray
                np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.filterwarnings("error")
@each([fg.LocalGaborRecognizer(framed(PATTERNS), blocks=(2, 2), matcher="bfld"), RECOGNIZERS[1]])
def test_frames_leave_recognisers_as_they_are(estimator, people):
    images, labels = first(people, 3, 2)
    outside = clone(estimator).fit(images, labels)
    expected = outside.scores(images)
    with config_context(transform_output="pandas"):
        inside = clone(estimator).fit(pd.Series(list(images), INDEX), pd.Series(labels, INDEX))
        np.testing.assert_array_equal(outside.scores(images), expected)
    np.testing.assert_array_equal(inside.scores(images), expected)


@pytest.mark.parametrize(
    ("estimator", "key", "expected"),
    [
        (fg.LocalGaborPatterns(), "bank", fg.GaborBank.for_faces(n_scales=2)),
        (fg.GaborWaveletFeatures(), "bank", fg.GaborBank.for_faces(n_scales=2)),
        (fg.GaborTexture(), "bank", fg.GaborBank(2)),
        (
            fg.GaborTexture(fg.GaborBank.for_textures()),
            "bank",
            fg.GaborBank.for_textures(n_scales=2),
        ),
        (fg.GaborDCVRecognizer(), "bank", fg.GaborBank.for_faces(n_scales=2)),
        (fg.LocalGaborRecognizer(), "descriptor__bank", fg.GaborBank.for_faces(n_scales=2)),
        (
            fg.LocalGaborRecognizer.from_paper(),
            "descriptor__bank",
            fg.GaborBank(2, window=32, dc="analytic"),
        ),
    ],
)
def test_a_bank_parameter_changes_that_alone(estimator, key, expected):
    changed = pickle.loads(pickle.dumps(estimator)).set_params(**{f"{key}__n_scales": 2})
    bank = clone(changed).get_params()[key]
    assert bank == expected and hash(bank) == hash(expected)


def test_banks_are_searched_and_never_changed(people):
    pipeline = make_pipeline(fg.GaborTexture(BANK), fg.RBFNetwork())
    grid = {"gabortexture__bank__n_scales": np.arange(2, 4), "gabortexture__bank__dc": [None]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(*first(people, 3, 2))
    scales = search.best_params_["gabortexture__bank__n_scales"]
    assert search.best_estimator_[0].bank == fg.GaborBank(scales, 2, dc=None)
    assert pipeline[0].bank is BANK and len(BANK) == 2
    both = fg.GaborTexture().set_params(bank__n_scales=3, bank=BANK)
    assert both.bank == fg.GaborBank(3, 2)


@pytest.mark.parametrize(
    "bank", [BANK + BANK, fg.GaborBank.from_kernels([[[1, -1]]]), fg.GaborBank.from_skimage(0.1)]
)
def test_a_bank_without_parameters_says_so(bank):
    with pytest.raises(fg.InputError, match=r"bank__n_scales cannot be set.*whole banks"):
        fg.GaborTexture(bank).set_params(bank__n_scales=2)


def test_a_wrong_bank_parameter_is_named():
    with pytest.raises(fg.InputError, match=r"'n_scales'.*not 'scales'"):
        fg.GaborTexture().set_params(bank__scales=2)
    with pytest.raises(fg.InputError, match="n_scales must be"):
        fg.GaborTexture().set_params(bank__n_scales=0)
    with pytest.raises(ValueError, match="Invalid parameter 'bank'"):
        fg.LocalBinaryPatterns().set_params(bank__n_scales=2)


def test_regularization_is_searched_used_and_saved(people, tmp_path):
    images, labels = first(people, 3, 4)
    model = fg.LocalGaborRecognizer(
        clone(PATTERNS), blocks=(2, 2), matcher="bfld", illumination=None, mirror=False
    )
    grid = {"regularization": [5.0], "descriptor__bank__n_scales": [1, 2]}
    best = GridSearchCV(model, grid, cv=2, error_score="raise").fit(images, labels).best_estimator_
    fld = fg.BlockFLD(best.descriptor.feature_groups((2, 2)), regularization=5)
    expected = make_pipeline(best.descriptor, fld).fit_transform(images, labels)
    best.save(tmp_path / "m")
    loaded = fg.load(tmp_path / "m")
    assert (loaded.regularization, version_of(tmp_path / "m")) == (5, 4)
    for found in best.embed(images), loaded.fit(images, labels).embed(images):
        np.testing.assert_allclose(found, expected, atol=1e-3)
    model.fit(images, labels).save(tmp_path / "m")
    assert version_of(tmp_path / "m") == 4  # One format, whatever the parameters.
    with pytest.raises(fg.InputError, match="regularization must be"):
        model.set_params(regularization=-1, matcher="intersection").fit(images, labels)


@pytest.mark.parametrize("names", [("X", "y"), ("images", "labels")], ids="-".join)
@each([*EXTRACTORS, *RECOGNIZERS])
def test_both_spellings_of_the_keywords_work(estimator, names, people):
    images, labels = first(people, 2, 1)
    one, both = {names[0]: images}, {names[0]: images, names[1]: labels}
    fitted = clone(estimator).fit(**both)
    if hasattr(fitted, "transform"):
        np.testing.assert_array_equal(fitted.transform(**one), fitted.fit_transform(**both))
    else:
        assert fitted.score(**both) == 1 and fitted.predict(**one).tolist() == labels.tolist()
        assert fitted.decision_function(**one).shape == (2,)
    with pytest.raises(TypeError, match="multiple values"):
        fitted.fit(X=images, images=images)


@each([*EXTRACTORS, *RECOGNIZERS])
def test_only_masks_and_weights_are_metadata(estimator):
    routing = estimator.get_metadata_routing()
    methods = "fit", "transform", "fit_transform", "predict", "decision_function", "score"
    found = {name for method in methods for name in getattr(routing, method).requests}
    expected = {"mask"} if estimator in TEXTURES else {"sample_weight"}
    assert found == (set() if estimator in (PATTERNS, WAVELETS) else expected)


CLASSIFIERS = [
    fg.LocalGaborRecognizer(),
    fg.GaborDCVRecognizer(),
    make_pipeline(fg.GaborWaveletFeatures(), fg.RBFNetwork()),
]


@each(CLASSIFIERS)
def test_two_people_can_be_ranked_and_calibrated(estimator, people):
    (images, labels), probes = first(people, 2, 4), people[0][:2, 5]
    with config_context(enable_metadata_routing=True):
        assert cross_val_score(estimator, images, labels, cv=2, scoring="roc_auc").min() == 1
    chances = CalibratedClassifierCV(estimator, cv=2).fit(images, labels).predict_proba(probes)
    assert chances.argmax(axis=1).tolist() == [0, 1]


@each(CLASSIFIERS)
def test_one_against_the_rest(estimator, people):
    model = OneVsRestClassifier(estimator).fit(*first(people, 3, 2))
    assert model.predict(people[0][:3, 5]).tolist() == people[1][:3, 5].tolist()


@each(RECOGNIZERS)
@pytest.mark.parametrize("count", [2, 3])
def test_scores_always_have_a_column_for_each_person(estimator, count, people):
    model, probes = clone(estimator).fit(*first(people, count, 1)), people[0][:4, 5]
    scores = model.scores(probes)
    assert (scores.shape, model.scores([]).shape) == ((4, count), (0, count))
    expected = scores @ [-1, 1] if count == 2 else scores
    np.testing.assert_array_equal(model.decision_function(probes), expected)
