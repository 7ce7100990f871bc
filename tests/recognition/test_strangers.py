"""The decision rule. test_accuracy.py holds it to real faces too."""

import copy
import pickle

import numpy as np
import pytest
from scipy import ndimage

from fastgabor import (
    GaborDCVRecognizer,
    InputError,
    LocalGaborPatterns,
    LocalGaborRecognizer,
    generate_faces,
    load,
)
from fastgabor.recognition.calibration import Tail
from fastgabor.recognition.evidence import standard_layout, with_decoys

import naive
from helpers import first, in_oval, in_room, later, names, take

BOTH = [LocalGaborRecognizer, GaborDCVRecognizer]


@pytest.fixture(scope="module")
def strangers():
    return generate_faces(60, 1, seed=11)[0]


def named(model, images):
    return np.mean([label is not None for label in names(model.identify(images))])


def margins(model, images):
    return np.array([match.score - match.threshold for match in model.identify(images)])


@pytest.mark.parametrize("change", [in_oval, in_room])
@pytest.mark.parametrize(
    ("make", "count"),
    [(BOTH[0], 1), (BOTH[0], 2), (BOTH[0], 3), (BOTH[0], 10), (BOTH[1], 2), (BOTH[1], 10)],
)
def test_a_shared_background_names_no_strangers(people, strangers, make, count, change):
    images, labels = first(people, count, 3)
    model = make().fit(change(images), labels)
    assert named(model, change(strangers)) <= 0.02
    assert names(model.identify(change(np.full((1, 88, 80), 120)))) == [None]
    if count == 10 and change is in_oval:
        model.calibrate(change(strangers))  # Drawn faces differ too little to get in without.
        assert model.identify(change(people[0][0, 4:5]))[0].label == "person1"


@pytest.mark.parametrize("change", [in_oval, in_room])
@pytest.mark.parametrize("count", [0, 1, 5])
def test_nor_does_it_verify_them(people, strangers, change, count):
    model, faces = LocalGaborRecognizer(), change(strangers[:30])
    if count:
        model.fit(change(people[0][:count, 0]), range(count))
    assert not any(model.verify(a, b) for a, b in zip(faces[::2], faces[1::2], strict=True))


@pytest.mark.parametrize("make", BOTH)
@pytest.mark.parametrize("change", [in_oval, in_room, np.invert, lambda images: images[:, ::-1]])
def test_one_person_from_another_camera_draws_no_strangers(people, strangers, make, change):
    images, labels = first(people, 11, 3)
    model = make().fit([*images, *change(people[0][20, :3])], [*labels, *["odd"] * 3])
    assert named(model, change(strangers)) <= 0.02


def test_a_gallery_from_two_cameras_does_not_lower_the_floor(people):
    weights = np.linspace(0.3, 0.8, 20)[:, None, None]
    blends = weights * people[0][0, 5] + (1 - weights) * people[0][20, 5]
    alone = LocalGaborRecognizer().fit(people[0][:1, 0], [0])
    same = LocalGaborRecognizer().fit(people[0][:8, 0], range(8))
    mixed = LocalGaborRecognizer().fit([*people[0][:4, 0], *people[0][4:8, 0, ::-1]], range(8))
    assert named(mixed, blends) <= named(alone, blends) < named(same, blends)


def relatives(count, likeness):
    """People who all take this much after one face, and so are harder to tell apart."""
    faces = generate_faces(count + 1, 1, seed=13)[0]
    return (1 - likeness) * faces[1:] + likeness * faces[0]


@pytest.mark.parametrize(
    ("count", "likeness", "share"), [(1, 0.5, 0.695), (10, 0.7, 0.195)], ids=["floor", "standing"]
)
def test_each_test_draws_its_line_where_it_was_measured(count, likeness, share):
    """Faces that shade from a stranger into an enrolled one. A looser rule names more of them."""
    crowd = relatives(210, likeness)
    weights = np.linspace(0, 0.5, 200)[:, None, None]
    model = LocalGaborRecognizer().fit(crowd[:count], range(count))
    assert named(model, weights * crowd[0] + (1 - weights) * crowd[10:]) == pytest.approx(
        share, abs=0.02
    )


@pytest.mark.parametrize(("count", "each"), [(3, 2), (12, 4), (30, 1)])
def test_labels_and_order_change_nothing(people, strangers, count, each, rng):
    (images, labels), probes = first(people, count, each), [*people[0][:6, 5], *strangers[:6]]
    order = rng.permutation(len(labels))
    renamed = np.array([name[::-1] for name in labels])[order]
    one, other = (
        LocalGaborRecognizer().fit(images, labels),
        LocalGaborRecognizer().fit(images[order], renamed),
    )
    np.testing.assert_allclose(margins(one, probes), margins(other, probes), atol=1e-6)
    assert one.verify(*probes[:2]).threshold == pytest.approx(other.verify(*probes[:2]).threshold)


@pytest.mark.parametrize("count", [5, 12])
def test_a_second_name_and_misfiled_photographs_cost_nobody_their_name(people, strangers, count):
    (images, labels), (probes, truth) = first(people, count, 4), later(people, count)
    labels = labels.copy()
    labels[:2], labels[8] = "twin", "person2"
    model = LocalGaborRecognizer().fit(images, labels)
    found = np.array(names(model.identify(probes)))
    assert None not in found and np.all((found == truth)[6:])
    assert named(model, strangers) == 0


def test_there_is_no_cliff_where_the_matcher_changes(people):
    weights = np.linspace(0.3, 0.8, 11)[:, None, None, None]
    blends = (weights * people[0][:9, 5] + (1 - weights) * people[0][20:29, 5]).reshape(-1, 88, 80)
    nine, ten = (LocalGaborRecognizer().fit(*first(people, count, 3)) for count in (9, 10))
    assert (nine.matcher_, ten.matcher_) == ("intersection", "combined")
    assert 0.2 < named(nine, blends) < 0.8
    assert named(nine, blends) == pytest.approx(named(ten, blends), abs=0.04)


@pytest.mark.parametrize(
    "model",
    [
        LocalGaborRecognizer(size=(64, 64)),
        LocalGaborRecognizer.from_paper(),
        LocalGaborRecognizer(LocalGaborPatterns("lgxp"), illumination="tan-triggs"),
        LocalGaborRecognizer(tolerant=False, blocks=(2, 2)),
    ],
)
def test_other_settings_get_thresholds_from_one_person_up(people, strangers, model):
    assert model.verify(*people[0][0, :2]) and not model.verify(*people[0][:2, 0])
    model.fit(*first(people, 1, 2))
    assert (named(model, people[0][0, 2:]), named(model, strangers)) == (1, 0)


@pytest.mark.parametrize("make", BOTH)
def test_a_match_says_what_its_score_needed(people, strangers, make):
    model = make().fit(*first(people, 10, 2))
    for image in people[0][0, 0], people[0][0, 5], strangers[0]:
        (match,) = model.identify([image])
        label, score, _ = match
        assert (label is not None) == (score >= match.threshold)
        assert model.identify([image], threshold=match.threshold) == [match]
        assert (
            pickle.loads(pickle.dumps(match)).threshold
            == copy.copy(match).threshold
            == match.threshold
        )


def test_a_hot_pixel_does_not_make_a_face_noise(people):
    model, probe = (
        LocalGaborRecognizer().fit(*first(people, 3, 2)),
        people[0][0, 5].astype(np.uint16),
    )
    probe[40, 40] = 65535
    assert names(model.identify([probe])) == ["person1"]


def test_decoys_are_the_face_upside_down_and_with_crossed_filters(people):
    image = people[0][0, 0]
    plain, upturned = LocalGaborPatterns().histograms([image, image[::-1]])
    found = with_decoys(standard_layout(True), plain.ravel())
    assert naive.moved_share(upturned.ravel(), found[1]) < 1e-3
    crossed = [8 * scale + (angle + 4) % 8 for scale in range(5) for angle in range(8)]
    np.testing.assert_array_equal(found[[0, 2]], [plain.ravel(), plain[:, :, :, crossed].ravel()])


@pytest.mark.parametrize("make", BOTH)
@pytest.mark.parametrize("count", [2, 12])
def test_calibration_meets_the_rate_and_is_saved(people, make, count, tmp_path):
    crowd = generate_faces(300, 1, seed=12)[0]
    model = make(threshold=2, false_match_rate=0.1).fit(*first(people, count, 1))
    model.calibrate(crowd[:150]).save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert loaded.calibrated_ and 0.02 < named(loaded, crowd[150:]) < 0.16
    assert named(loaded.set_params(false_match_rate=0.001), crowd[150:]) <= 0.01
    assert not loaded.fit(*first(people, count, 1)).calibrated_


def test_calibration_raises_thresholds_that_are_too_low():
    crowd = relatives(601, 0.6)
    model = LocalGaborRecognizer().fit(crowd[:1], ["Ann"])
    assert named(model, crowd[301:]) > 0.3
    assert named(model.calibrate(crowd[1:301]), crowd[301:]) <= 0.03
    assert (
        np.mean([bool(model.verify(*pair)) for pair in crowd[301:].reshape(150, 2, 88, 80)]) <= 0.1
    )


def test_calibration_does_not_vouch_for_another_camera(people, strangers):
    model = LocalGaborRecognizer().fit(*first(people, 9, 3))
    before = copy.copy(model).enroll(in_oval(people[0][20, :3]), "odd")
    after = model.calibrate(strangers).enroll(in_oval(people[0][20, :3]), "odd")
    probes = in_oval(take(people, slice(21, None), slice(1))[0])
    np.testing.assert_allclose(margins(after, probes), margins(before, probes))


def test_calibration_needs_enough_different_faces(people, strangers):
    model = LocalGaborRecognizer().fit(*first(people, 2, 1))
    with pytest.raises(InputError, match=r"at least 20 .* not 10"):
        model.calibrate([*strangers[:10], *strangers[:10], *np.zeros((20, 88, 80))])


def frames(faces, each):
    """A video of each face: small moves, and a camera's noise."""
    rng = np.random.default_rng(0)
    moved = [np.roll(face, rng.integers(-2, 3, 2), (0, 1)) for face in faces.repeat(each, axis=0)]
    return moved + rng.normal(0, 3, np.shape(moved))


@pytest.mark.parametrize("count", [1, 3, 6])
def test_many_frames_of_few_people_calibrate_nothing(people, strangers, count):
    model = LocalGaborRecognizer().fit(*first(people, 3, 2))
    with pytest.raises(InputError, match=r"only \d different"):
        model.calibrate(frames(strangers[:count], 36 // count))
    assert not model.calibrated_


def test_fewer_people_make_a_longer_tail(rng):
    seen = rng.normal(size=200)
    assert Tail.of(seen, 10).at(0.01) > Tail.of(seen, 200).at(0.01) > np.quantile(seen, 0.95)


@pytest.mark.parametrize("count", [1, 5])
def test_enrolled_people_among_the_strangers_are_left_out(people, strangers, count):
    model, probes = LocalGaborRecognizer().fit(*first(people, count, 2)), people[0][:3, 5]
    expected = margins(model.calibrate(strangers), probes)
    with pytest.warns(UserWarning, match="left out 5 of the strangers' images"):
        model.calibrate([*frames(people[0][:1, 4], 5), *strangers])
    np.testing.assert_allclose(margins(model, probes), expected, atol=1e-6)


@pytest.mark.parametrize("count", [1, 4, 12])
def test_enrolling_a_photograph_again_changes_no_decision(people, strangers, count):
    (images, labels), probes = first(people, count, 1), [*people[0][:4, 5], *strangers[:4]]
    once = LocalGaborRecognizer().fit(images, labels)
    thrice = LocalGaborRecognizer().fit(images.repeat(3, axis=0), labels.repeat(3))
    assert thrice.matcher_ == "intersection"
    np.testing.assert_allclose(margins(thrice, probes), margins(once, probes), atol=1e-3)


def test_a_tail_finds_the_quantiles_of_an_exponential_law(rng):
    tail = Tail.of(3 + rng.exponential(2, 100_000), 100_000)
    assert tail == pytest.approx((3, 2), abs=0.15)


def test_blurs_and_gradients_match_no_one(people, rng):
    blurs = ndimage.gaussian_filter(rng.random((40, 88, 80)), (0, 6, 6))
    ramps = [
        np.add.outer(a * np.arange(88), b * np.arange(80)) for a, b in rng.normal(size=(10, 2))
    ]
    for make in BOTH:
        assert named(make().fit(*first(people, 4, 2)), [*blurs, *ramps]) == 0
