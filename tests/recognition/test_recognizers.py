import pickle
from itertools import pairwise

import numpy as np
import pytest
from scipy import ndimage
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from fastgabor import (
    DCV,
    BlockFLD,
    Face,
    GaborBank,
    GaborDCVRecognizer,
    GaborWaveletFeatures,
    InputError,
    LocalGaborPatterns,
    LocalGaborRecognizer,
    RBFNetwork,
    align_face,
    generate_faces,
)
from fastgabor.matching import products, references
from fastgabor.recognition import gallery

import naive
from helpers import first, later, names, take

PATTERNS = ["lgbp_mag", "lgbp_pha", "re_lgpp", "im_lgpp", "lgxp"]
BOTH = [LocalGaborRecognizer, GaborDCVRecognizer]


@pytest.mark.parametrize(("each", "matcher"), [(1, "intersection"), (3, "combined")])
def test_known_faces_are_named_and_strangers_are_not(people, engine, each, matcher):
    model = LocalGaborRecognizer(LocalGaborPatterns(method=engine)).fit(*first(people, 16, each))
    images, labels = later(people, 16)
    scores = model.scores(images)
    assert (model.matcher_, scores.shape) == (matcher, (32, 16))
    assert (
        model.predict(images).tolist()
        == model.classes_[scores.argmax(axis=1)].tolist()
        == labels.tolist()
    )
    assert names(model.identify(images)) == labels.tolist()
    assert names(model.identify(take(people, slice(16, None), slice(2))[0])).count(None) >= 27
    assert model.verify(people[0][20, 0], people[0][20, 1]) and not model.verify(
        people[0][20, 0], people[0][21, 0]
    )


@pytest.mark.parametrize("make", [GaborDCVRecognizer, GaborDCVRecognizer.from_paper])
def test_dcv_names_known_faces_and_refuses_strangers(people, make):
    model = make().fit(*first(people, 20, 4))
    images, labels = later(people, 20)
    assert model.score(images, labels) == 1
    assert np.mean(np.array(names(model.identify(images))) == labels) > 0.8
    assert names(model.identify(take(people, slice(20, None), slice(None))[0])).count(None) >= 57


@pytest.mark.parametrize(
    ("make", "count", "each"),
    [(BOTH[0], 1, 1), (BOTH[0], 12, 1), (BOTH[0], 12, 3), (BOTH[1], 12, 3)],
)
def test_blank_and_noise_match_no_one(people, make, count, each, rng):
    noise = rng.uniform(0, 255, (8, 88, 80))
    junk = [
        np.zeros((88, 80)),
        np.full((50, 50), 200),
        *noise,
        *ndimage.gaussian_filter(noise, (0, 3, 3)),
    ]
    model = make().fit(*first(people, count, each))
    assert set(names(model.identify(junk))) == {None}
    assert not LocalGaborRecognizer().verify(
        junk[0], junk[0]
    ) and not LocalGaborRecognizer().verify(junk[2], junk[2])


@pytest.mark.parametrize("each", [1, 2])
def test_false_match_rate_holds_as_the_gallery_grows(each):
    images, labels = generate_faces(420, each, seed=5)
    model = LocalGaborRecognizer().fit(images[: 12 * each], labels[: 12 * each])
    for start, stop in (12, 14), (14, 60), (60, 270):
        model.enroll(images[start * each : stop * each], labels[start * each : stop * each])
        assert names(model.identify(images[270 * each :: each])).count(None) >= 0.96 * 150


def test_thresholds_and_rates_can_be_chosen(people):
    model, strangers = LocalGaborRecognizer().fit(*first(people, 12, 3)), people[0][20:, 0]
    assert None not in names(model.identify(strangers, threshold=-1))
    assert set(names(model.set_params(threshold=2).identify(people[0][0]))) == {None}
    strict, loose = (model.identify(strangers, false_match_rate=rate) for rate in (1e-4, 0.5))
    assert all(a.threshold > b.threshold + 0.05 for a, b in zip(strict, loose, strict=True))


def test_tolerant_intersection_matches_its_twin(people, engine):
    extractor = LocalGaborPatterns(method=engine)
    images = np.array([people[0][0, 0], people[0][1, 0], people[0][0, 1, :, ::-1]])
    model = LocalGaborRecognizer(extractor, illumination=None).fit(images[:2], [0, 1])
    maps, counts = (
        extractor.pattern_maps([images[2], images[2, :, ::-1]]),
        extractor.histograms(images[:2]),
    )
    expected = [max(naive.tolerant_score(side, template) for side in maps) for template in counts]
    np.testing.assert_allclose(model.compare(images[2:], images[:2])[0], expected, atol=2e-4)


@pytest.mark.parametrize("neighbors", [4, 8])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_mirror_only_permutes_the_counts(pattern, neighbors, rng):
    image, extractor = rng.random((88, 80)), LocalGaborPatterns(pattern, neighbors=neighbors)
    plain, mirrored = extractor.histograms([image, image[:, ::-1]]).reshape(2, 1, -1)
    found = LocalGaborRecognizer(extractor)._blank().intersection.layout.with_mirrors(plain)[1]
    # Phases tie along the edges, where turning a comparison round is not its opposite.
    assert naive.moved_share(mirrored[0], found) < (0.01 if pattern == "lgbp_pha" else 1e-4)


@pytest.mark.parametrize("size", [(88, 80), (150, 141)])
def test_plain_intersection_weighs_the_patterns(people, size, variant):
    extractor, images = LocalGaborPatterns(), generate_faces(3, 1, size)[0]
    model = LocalGaborRecognizer(size=size, illumination=None, tolerant=False, weight=0.25).fit(
        images, [0, 1, 2]
    )
    counts = extractor.histograms(images).reshape(3, 2, -1)
    shares = [
        naive.intersection(counts[:, p], counts[:, p]) / (size[0] * size[1] * 40) for p in (0, 1)
    ]
    np.testing.assert_allclose(model.scores(images), 0.25 * shares[0] + 0.75 * shares[1])


@pytest.mark.parametrize("fusion", ["score", "feature"])
def test_embedding_is_the_pipeline_and_gives_the_score(people, fusion):
    images, labels = first(people, 10, 3)
    probes, extractor = later(people, 4)[0], LocalGaborPatterns()
    model = LocalGaborRecognizer(matcher="bfld", illumination=None, fusion=fusion, mirror=False)
    model.fit(images, labels)
    pipeline = make_pipeline(extractor, BlockFLD(extractor.feature_groups(fusion=fusion))).fit(
        images, labels
    )
    np.testing.assert_allclose(model.embed(probes), pipeline.transform(probes), atol=2e-5)
    model.set_params(mirror=True).fit(images, labels)
    best = np.maximum(
        *(model.embed(side) @ model.embed(images).T for side in (probes, probes[..., ::-1]))
    )
    np.testing.assert_allclose(model.compare(probes, images), best, atol=2e-3)
    model.set_params(tolerant=False).fit(images, labels)
    np.testing.assert_allclose(
        model.compare(probes, images), model.embed(probes) @ model.embed(images).T, atol=2e-5
    )


@pytest.mark.parametrize(
    ("blocks", "fusion"), [((4, 4), "score"), ((2, 1), "feature"), ((1, 3), "score")]
)
def test_bfld_learns_from_mirror_images_where_the_blocks_are_symmetric(people, blocks, fusion):
    (images, labels), probes, extractor = (
        first(people, 5, 2),
        later(people, 4)[0],
        LocalGaborPatterns(),
    )
    model = LocalGaborRecognizer(illumination=None, matcher="bfld", blocks=blocks, fusion=fusion)
    found = model.fit(images, labels).embed(probes)
    if blocks != (1, 3):
        images, labels = np.concatenate([images, images[..., ::-1]]), np.tile(labels, 2)
    pipeline = make_pipeline(extractor, BlockFLD(extractor.feature_groups(blocks, fusion)))
    expected = pipeline.fit(images, labels).transform(probes)
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-3)


def test_a_probe_that_matches_nobody_well_is_turned(people):
    (images, labels), upright = first(people, 3, 1), people[0][:3, 1]
    model = LocalGaborRecognizer(illumination=None, normalize=False).fit(images, labels)
    rolled = ndimage.rotate(upright, 16, (1, 2), reshape=False, mode="nearest").astype(np.float32)
    angles = [
        ndimage.rotate(rolled, a, (1, 2), reshape=False, order=1, mode="nearest")
        for a in (0, 10, -10)
    ]
    expected = np.max([model.compare(some, images) for some in angles], axis=0)
    np.testing.assert_allclose(model.scores(rolled), expected, atol=1e-4)
    assert np.all(np.diag(expected - model.compare(rolled, images)) > 0.03)
    np.testing.assert_array_equal(model.scores(upright), model.compare(upright, images))


@pytest.mark.parametrize(("count", "each"), [(1, 2), (2, 3), (12, 1), (8, 4)])
def test_normalised_scores_match_their_twin(people, count, each):
    (images, labels), probes = first(people, count, each), people[0][:14, 5]
    model = LocalGaborRecognizer(illumination=None, matcher="intersection", turn=False).fit(
        images, labels
    )
    counts, mirrors = (
        LocalGaborPatterns().histograms(some) for some in (images, images[..., ::-1])
    )
    table = [
        [max(naive.unshifted_score(side, b) for side in a) for b in counts]
        for a in zip(counts, mirrors, strict=True)
    ]
    scores = naive.normalized(model.compare(probes, images), np.array(table), labels)
    expected = [scores[:, labels == label].max(axis=1) for label in model.classes_]
    np.testing.assert_allclose(model.scores(probes).T, expected, atol=1e-5)
    np.testing.assert_allclose(model.scores(images).max(axis=1), 1)


@pytest.mark.parametrize("make", BOTH)
def test_a_left_palm_is_not_a_right_one(make, rng):
    palms = ndimage.gaussian_filter(rng.normal(size=(4, 88, 80)), (0, 1.5, 1.5)) + 1
    model = make(mirror=False).fit(palms, range(4))
    assert names(model.identify(np.roll(palms, 2, axis=1))) == [0, 1, 2, 3]
    assert names(model.identify(palms[..., ::-1])) == [None] * 4
    assert (
        None not in names(make().fit(palms, range(4)).identify(palms[..., ::-1])) or make is BOTH[1]
    )


def test_aligned_models_are_framed_widely_unless_told_otherwise(people):
    photograph, eyes = np.pad(people[0][0, 0], 40, "edge"), ((60, 64), (99, 64))
    faces, blank = [Face(photograph, eyes)], LocalGaborRecognizer(illumination=None)
    paper = clone(blank).set_params(framing="paper").describe(faces).pixels[0]
    np.testing.assert_array_equal(paper, align_face(photograph, eyes))
    y, x = np.mgrid[:88, :80]
    place = [(y - 32) * 39 / 32 + 64, (x - 23.5) * 39 / 32 + 60]
    wide = ndimage.map_coordinates(photograph.astype(float), place, order=1)
    assert np.abs(blank.describe(faces).pixels[0] - wide).mean() < 2
    assert LocalGaborRecognizer.from_paper().framing == GaborDCVRecognizer().framing == "paper"


def test_score_fusion_is_the_weighted_sum(people):
    images, labels = first(people, 6, 2)

    def scores(patterns, **options):
        model = LocalGaborRecognizer(
            LocalGaborPatterns(patterns), matcher="bfld", tolerant=False, **options
        )
        return model.fit(images, labels).compare(people[0][:3, 5], images)

    expected = 0.3 * scores("lgbp_pha") + 0.7 * scores("re_lgpp")
    np.testing.assert_allclose(scores(("lgbp_pha", "re_lgpp"), weight=0.3), expected, atol=2e-5)


@pytest.mark.parametrize("shape", [(1, 1, 5), (7, 9, 100), (70, 1100, 2049)])
def test_dot_rows_matches_numpy(shape, rng):
    a, b = (
        rng.normal(size=shape[::2]).astype(np.float32),
        rng.integers(-99, 99, shape[1:], np.int16),
    )
    found = products.dot_rows(a, b, 3)
    np.testing.assert_allclose(found, a.astype(float) @ b.T, atol=0.01)
    np.testing.assert_array_equal(products.dot_rows(a[-1:], b, 1)[0], found[-1])
    rows, some = rng.integers(len(b), size=7), a[:, : shape[2] // 2].copy()
    expected = some.astype(float) @ b[rows, : shape[2] // 2].T
    np.testing.assert_allclose(products.dot_rows(some, b, 1, rows), expected, atol=0.01)


def test_short_list_changes_no_answer(monkeypatch):
    images, labels = generate_faces(150, 2, seed=3)
    model = LocalGaborRecognizer().fit(images[::2], labels[::2])
    probes = np.concatenate([images[1:40:2, :, ::-1], generate_faces(10, 1, seed=4)[0]])
    full = model.identify(probes)
    monkeypatch.setattr(references, "LARGE", 100)
    short = model.identify(probes)
    assert names(short) == names(full) == [*labels[1:40:2], *[None] * 10]
    assert [match.score for match in short[:20]] == [match.score for match in full[:20]]
    assert np.isfinite(model.scores(probes[:1])).all()


@pytest.mark.parametrize("matcher", ["bfld", "intersection"])
def test_a_short_list_has_enough_people_however_many_images_each_has(matcher, monkeypatch):
    images, labels = generate_faces(12, 17, seed=3)
    monkeypatch.setattr(references, "LARGE", 100)
    model = LocalGaborRecognizer(matcher=matcher).fit(images[1:], labels[1:])
    (match,) = model.identify(images[:1], top=8)
    assert (match.label, len(match.candidates)) == ("person1", 8)
    assert match.score == model.scores(images[:1]).max()


def test_enrolling_relearns_or_switches_when_the_projection_is_outgrown(people):
    model = LocalGaborRecognizer().fit(*first(people, 10, 2))
    probe, before = people[0][0, 5:], model.embed(people[0][0, 5:])
    model.enroll(*take(people, slice(10, 12), slice(1)))
    assert model.matcher_ == "combined" and np.all(model.embed(probe) == before)
    model.enroll(*take(people, slice(12, 20), slice(1)))
    assert model.matcher_ == "intersection" and np.all(model.embed(probe) == before)
    model.enroll(*take(people, slice(10, 20), slice(1, 3)))
    assert model.matcher_ == "combined" and model.embed(probe).shape == (1, 32 * 19)
    assert model.score(*later(people, 20)) == 1


def test_learn_on_some_people_and_recognise_others(people):
    model = LocalGaborRecognizer(matcher="bfld").fit(*first(people, 20, 3)).clear()
    assert names(model.identify(people[0][0, :1])) == [None]
    with pytest.raises(InputError, match="nobody"):
        model.predict(people[0][0])
    model.enroll(people[0][20:, 0], range(10))
    assert (model.matcher_, model.predict(people[0][20:, 1]).tolist()) == ("bfld", list(range(10)))


@pytest.mark.parametrize("make", BOTH)
@pytest.mark.parametrize("labels", [["b", "b", "b", "a"], [7, 7, 7, -1]], ids=str)
def test_two_uneven_classes_with_duplicates(people, make, labels):
    model = make().fit(people[0][[0, 0, 0, 1], [0, 0, 1, 0]], labels)
    copy = pickle.loads(pickle.dumps(model))
    assert copy.predict(people[0][:2, 5]).tolist() == labels[2:]
    assert copy.scores(people[0][:2, 5]).shape == (2, 2)
    assert [type(match.label) for match in copy.identify(people[0][:1, 0], threshold=0)] == [
        type(labels[0])
    ]
    assert copy.predict([]).shape == (0,)


@pytest.mark.parametrize("make", BOTH)
def test_size_scale_and_threads_change_nothing(people, make):
    images, labels = first(people, 10, 2)
    one, many = (make(n_jobs=n).fit(images, labels) for n in (1, 3))
    probes = people[0][:4, 5]
    expected = one.scores(probes)
    np.testing.assert_allclose(many.scores(probes), expected, atol=1e-5)
    np.testing.assert_allclose(one.scores(probes / 255), expected, atol=2e-3)
    assert (
        one.predict([np.kron(probe, np.ones((3, 2))) for probe in probes]).tolist()
        == labels[:8:2].tolist()
    )


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (LocalGaborRecognizer(LocalGaborPatterns()), {"descriptor__bank": [GaborBank(2, 4), None]}),
        (LocalGaborRecognizer.from_paper("lgxp"), {"matcher": ["bfld", "intersection"]}),
        (GaborDCVRecognizer(), {"source": ["gabor", "pixels"]}),
        (
            make_pipeline(GaborWaveletFeatures(), DCV(), RBFNetwork()),
            {"rbfnetwork__solver": ["direct", "delta"]},
        ),
    ],
)
def test_grid_search(people, estimator, grid):
    search = GridSearchCV(clone(estimator), grid, cv=2, error_score="raise").fit(
        *first(people, 4, 4)
    )
    assert search.best_score_ == 1


def test_an_aligned_model_refuses_to_stretch(people):
    photographs = np.pad(people[0][:3, :2], ((0, 0), (0, 0), (30, 9), (7, 50)), "edge")
    eyes = ((27, 54), (66, 54))
    model = LocalGaborRecognizer().fit(
        [Face(image, eyes) for image in photographs[:, 0]], [0, 1, 2]
    )
    assert model.predict(people[0][:3, 1]).tolist() == [0, 1, 2]
    with pytest.raises(InputError, match=r"image 0: .*aligned"):
        model.predict(photographs[:, 1])
    assert model.set_params(detector=lambda _: eyes).predict(photographs[:, 1]).tolist() == [
        0,
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("model", "labels", "cause"),
    [
        (GaborDCVRecognizer(), "aaaa", "2 people"),
        (LocalGaborRecognizer(matcher="bfld"), "aaaa", "2 classes"),
        (LocalGaborRecognizer(matcher="bfld"), "abcd", "two or more"),
        (LocalGaborRecognizer(), "abc", "one label for each"),
        (LocalGaborRecognizer(), ["a", 1, 2, 3], "all strings or all"),
        (LocalGaborRecognizer(), [0.5, 1, 2, 3], "all strings or all"),
        (LocalGaborRecognizer(blocks=(9, 9)), "abcd", "blocks"),
        (LocalGaborRecognizer(size=(0, 9)), "abcd", "size"),
        (LocalGaborRecognizer(illumination="bright"), "abcd", "illumination"),
        (LocalGaborRecognizer(threshold="high"), "abcd", "threshold"),
    ],
)
def test_bad_training_names_its_cause(people, model, labels, cause):
    with pytest.raises(InputError, match=cause):
        model.fit(people[0][:4, 0], list(labels))
    with pytest.raises(NotFittedError):
        model.predict(people[0][0])


def test_a_failed_enrolment_changes_nothing(people, monkeypatch):
    model = LocalGaborRecognizer().fit(*first(people, 2, 1))
    monkeypatch.setattr(gallery, "MAX_GALLERY", 4)
    for images, label, cause in [
        ([people[0][3, 0], np.full((9, 9), np.nan)], "new", "NaN"),
        (people[0][3, :1], 5, "strings"),
        (people[0][3], "new", "at most 4 images.*embed"),
    ]:
        with pytest.raises(InputError, match=cause):
            model.enroll(images, label)
    assert model.counts_.tolist() == [1, 1]


@pytest.mark.parametrize("each", [1, 3])
def test_verify_refuses_pairs_that_share_only_being_unlike_the_gallery(people, each, rng):
    model = LocalGaborRecognizer().fit(*first(people, 12, each))
    blurs = ndimage.gaussian_filter(rng.random((20, 88, 80)), (0, 3, 3))
    upside_down = people[0][12:, :2, ::-1]
    for unlike in blurs, upside_down[:, 0]:
        assert not any(model.verify(a, b) for a, b in pairwise(unlike))
    assert all(model.verify(a, b) for a, b in upside_down)


def test_copies_of_one_image_do_not_call_for_bfld(people):
    images, labels = first(people, 12, 1)
    assert (
        LocalGaborRecognizer().fit([*images, *images], [*labels, *labels]).matcher_
        == "intersection"
    )


def test_aligned_and_stretched_faces_never_share_a_model(people):
    face, other = Face(people[0][0, 0], ((20, 24), (59, 24))), people[0][1, 0, 5:]
    with pytest.raises(InputError, match="not aligned"):
        LocalGaborRecognizer().fit([other], [0]).enroll([face], 1)
    for make in BOTH:
        with pytest.raises(InputError, match=r"image 1: .*aligned"):
            make().fit([face, other], [0, 1])


@pytest.mark.parametrize(
    ("make", "grid"), [(BOTH[0], {"matcher": ["bfld"]}), (BOTH[1], {"network__solver": ["delta"]})]
)
def test_described_faces_stand_in_for_images(people, make, grid):
    images, labels = first(people, 4, 4)
    faces = make().describe(images)
    search = GridSearchCV(make(), grid, cv=2, error_score="raise").fit(faces, labels)
    assert (search.best_score_, search.predict(faces[5]).tolist()) == (1, ["person2"])
    with pytest.raises(InputError, match="other settings"):
        make(size=(40, 40)).fit(faces, labels)


def test_a_crowd_of_single_images_gets_intersection(people):
    model = LocalGaborRecognizer().fit(*first(people, 10, 5))
    assert model.enroll(*take(people, slice(10, None), slice(1))).matcher_ == "intersection"
