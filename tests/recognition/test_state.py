"""Enrolling and removing, also from copies and threads, never spoils a model."""

import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

from fastgabor import (
    Face,
    GaborDCVRecognizer,
    ImageError,
    InputError,
    LocalGaborPatterns,
    LocalGaborRecognizer,
    load,
)
from fastgabor.matching import references
from fastgabor.matching.bfld import BfldMatcher
from fastgabor.matching.layout import Layout

from helpers import first, names, take


@pytest.mark.parametrize("each", [1, 2])
def test_a_removed_person_leaves_no_trace(people, each, tmp_path):
    model = LocalGaborRecognizer().fit(*first(people, 12, each))
    template = model.describe(people[0][11, :1]).features.tobytes()
    stored = pickle.dumps(model.remove("person12"))
    assert not any(
        part in stored for part in (template, b"person12", "person12".encode("utf-32-le"))
    )
    model.save(tmp_path / "removed")
    LocalGaborRecognizer().fit(*first(people, 11, each)).save(tmp_path / "never")
    assert (tmp_path / "removed").read_bytes() == (tmp_path / "never").read_bytes()
    with pytest.raises(InputError, match="not enrolled"):
        model.remove("person12")


def test_removals_learn_once_and_only_under_auto(people, monkeypatch):
    auto, fixed = (
        LocalGaborRecognizer(matcher=m).fit(*first(people, 14, 2)) for m in ("auto", "bfld")
    )
    before, fits, fit = fixed.embed(people[0][0]), [], BfldMatcher.fit
    monkeypatch.setattr(BfldMatcher, "fit", lambda *given: fits.append(1) or fit(*given))
    for model in auto, fixed:
        model.remove("person1").remove("person2").remove("person3")
    np.testing.assert_array_equal(fixed.embed(people[0][0]), before)
    assert (auto.embed(people[0][0]).shape[1], len(fits)) == (32 * 10, 1)
    with pytest.raises(InputError, match="not learnt"):
        auto.remove("person4").remove("person5").embed(people[0][0])


def test_a_numeric_threshold_never_meets_another_scale(people):
    model = LocalGaborRecognizer(threshold=0.25).fit(*first(people, 10, 2))
    assert model.enroll(*take(people, slice(10, 25), slice(1))).matcher_ == "combined"
    assert names(model.identify(people[0][25:, 0])) == [None] * 5
    for person in range(1, 9):
        model.remove(f"person{person}")
    assert (model.matcher_, model.threshold) == ("combined", 0.25)
    with pytest.warns(UserWarning, match="automatic again"):
        found = model.remove("person9").remove("person10").identify(people[0][25:, 0])
    assert (names(found), model.matcher_, model.threshold) == ([None] * 5, "intersection", "auto")


def test_a_numeric_threshold_outlasts_an_empty_gallery(people):
    model = LocalGaborRecognizer(threshold=0.75).fit(*first(people, 1, 1)).remove("person1")
    assert model.enroll(*first(people, 12, 2)).matcher_ == "intersection"


def test_copies_go_their_own_ways(people):
    model = LocalGaborRecognizer().enroll(people[0][:4, 0], range(4)).enroll(people[0][4, :1], 4)
    other = copy.copy(model)
    # Both have the same spare rows, and only the first to enrol may use them.
    model.enroll(people[0][5, :1], 5)
    other.enroll(people[0][6, :1], 6)
    assert names(model.identify(people[0][:7, 1])) == [0, 1, 2, 3, 4, 5, None]
    model.remove(0)
    assert names(model.identify(people[0][:7, 1])) == [None, 1, 2, 3, 4, 5, None]
    assert names(other.identify(people[0][:7, 1])) == [0, 1, 2, 3, 4, None, 6]


def test_saves_during_removals_are_whole(people, tmp_path):
    model = LocalGaborRecognizer().fit(people[0][:, 0], range(30))

    def save(number):
        model.save(tmp_path / str(number % 3))
        saved = load(tmp_path / str(number % 3))
        return (
            names(saved.identify(people[0][saved.classes_[:3], 0])) == saved.classes_[:3].tolist()
        )

    with ThreadPoolExecutor(4) as pool:
        jobs = [(pool.submit(save, n), pool.submit(model.remove, n)) for n in range(20)]
    assert all(saved.result() and removed.result() for saved, removed in jobs)


def test_one_models_work_does_not_hold_up_another(people):
    started, done = threading.Event(), threading.Event()

    def slow_detector(_):
        started.set()
        assert done.wait(30)
        return (20, 24), (59, 24)

    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(LocalGaborRecognizer(detector=slow_detector).enroll, people[0][0, :1], 0)
        assert started.wait(30)
        LocalGaborRecognizer().enroll(people[0][1, :1], 1).remove(1)
        done.set()
    assert slow.result().classes_.tolist() == [0]


@pytest.mark.parametrize("make", [LocalGaborRecognizer, GaborDCVRecognizer])
def test_described_faces_are_held_to_the_models_alignment(people, make):
    faces = [Face(image, ((20, 24), (59, 24))) for image in people[0][:2, 0]]
    model, stretched = make().fit(faces, [0, 1]), [people[0][0, 1, 5:]]
    other = "wide" if model.framing == "paper" else "paper"
    for call in (
        lambda: model.describe(stretched),
        lambda: model.identify(make().describe(stretched)),
        lambda: make().fit([make().describe(faces), make().describe(stretched)], [0, 1, 2]),
    ):
        with pytest.raises(ImageError, match="aligned by their eyes"):
            call()
    with pytest.raises(ImageError, match="framed unlike"):
        model.identify(make(framing=other).describe(faces))
    assert names(model.identify(make().describe(faces))) == [0, 1]


def test_only_faces_are_enrolled(people, rng):
    model, dot = LocalGaborRecognizer().enroll(people[0][0, :1], "Ann"), np.zeros((88, 80))
    dot[9, 9] = 255
    for image in np.zeros((50, 50)), dot, rng.random((88, 80)):
        with pytest.raises(ImageError, match="image 1: it is blank or noise"):
            model.enroll([people[0][1, 0], image], "Bob")
    assert model.classes_.tolist() == ["Ann"]


@pytest.mark.parametrize("make", [LocalGaborRecognizer, GaborDCVRecognizer])
def test_names_have_one_spelling(people, make):
    images, labels = first(people, 2, 2)[0], ["Zoe\u0308", " Zo\xeb\n", "Ann", "Ann "]
    model = make().fit(images, labels)
    assert (model.classes_.tolist(), model.score(images, labels)) == (["Ann", "Zoe\u0308"], 1)


@pytest.mark.parametrize("make", [LocalGaborRecognizer, GaborDCVRecognizer])
def test_names_come_back_as_they_were_given(people, make):
    images, labels = first(people, 2, 4)[0], np.repeat(["Zoe\u0308", "Ann "], 4)
    assert cross_val_score(make(), images, labels, cv=2, scoring="accuracy").tolist() == [1, 1]


def test_a_threshold_that_strangers_pass_is_pointed_out(people, recwarn):
    model, probes = LocalGaborRecognizer().fit(*first(people, 3, 2)), people[0][20, :2]
    model.identify(probes, threshold=0.75)
    assert not recwarn
    with pytest.warns(UserWarning, match="0.5 would let in most strangers"):
        model.identify(probes, threshold=0.5)
    with pytest.warns(UserWarning, match="0.5 would let in most strangers"):
        model.verify(*probes, threshold=0.5)


def test_no_images_change_nothing(people):
    model = LocalGaborRecognizer(matcher="bfld").fit(*first(people, 2, 2))
    assert model.embed([]).shape == (0, 32)
    emptied = LocalGaborRecognizer(matcher="bfld").enroll([], [])
    assert emptied.enroll([], []).classes_.tolist() == []


def test_a_weight_is_for_two_patterns(people):
    descriptor = LocalGaborPatterns(("lgbp_mag", "lgbp_pha", "lgxp"))
    assert LocalGaborRecognizer(descriptor).fit(*first(people, 1, 1)).matcher_ == "intersection"
    with pytest.raises(InputError, match="weight is for two"):
        LocalGaborRecognizer(descriptor, weight=0.7).fit(*first(people, 1, 1))


@pytest.mark.parametrize("illumination", ["gamma", None])
def test_scores_that_carry_over_are_those_of_a_fresh_model(people, illumination, monkeypatch):
    monkeypatch.setattr(references, "_COHORT_ROWS", 6)
    options = {"matcher": "intersection", "illumination": illumination}
    images, probes = people[0][:, 0], people[0][:2, 1]
    model = LocalGaborRecognizer(**options).fit(images[:8], range(8))
    for count in range(9, 20):
        older = copy.copy(model)
        model.enroll(images[count - 1 : count], count - 1)
        for one, size in (model, count), (older, count - 1):
            fresh = LocalGaborRecognizer(**options).fit(images[:size], range(size))
            found, expected = one.identify(probes, top=20), fresh.identify(probes, top=20)
            assert found == expected
            assert [match.threshold for match in found] == [match.threshold for match in expected]


def test_enrolling_scores_few_templates_again(people, monkeypatch):
    model = LocalGaborRecognizer().fit(people[0][:20, 0], range(20))
    model.enroll(people[0][20, :1], 20).scores(people[0][0, 1:2])
    pairs, unshifted = [], Layout.unshifted

    def counted(layout, sides, templates, rows):
        pairs.append(len(sides) // 2 * len(rows))
        return unshifted(layout, sides, templates, rows)

    monkeypatch.setattr(Layout, "unshifted", counted)
    model.enroll(people[0][21, :1], 21).scores(people[0][0, 1:2])
    assert sum(pairs) == 22 * 22 - 21 * 21
