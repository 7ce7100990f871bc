"""What an evaluation refuses, and how it treats sets that are unusual."""

import re
import shutil

import numpy as np
import pytest

from fastgabor import GaborDCVRecognizer, InputError, LocalGaborRecognizer, evaluate
from fastgabor.evaluation import folds, protocols, published, reproduce
from fastgabor.evaluation.datasets import Dataset
from fastgabor.evaluation.verification import best_threshold

from helpers import first


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (lambda folder: {"data": {"a": 1, "b": 2}}, "must be a folder or"),
        (lambda folder: {"data": folder, "train_per_person": 4}, "none is left to test"),
        (lambda folder: {"data": folder, "train_list": __file__}, "goes with FERET's lists"),
        (lambda folder: {"probes": folder}, "or both `gallery=` and `probes=`"),
        (
            lambda folder: (
                dict.fromkeys(["data", "gallery", "probes"], folder)
                | {"recognizer": GaborDCVRecognizer()}
            ),
            "learns from the gallery itself",
        ),
    ],
)
def test_what_cannot_be_measured_is_refused(folder, arguments, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(**arguments(folder))


@pytest.mark.parametrize("split", ["train", "test"])
def test_a_set_with_only_one_side_is_divided_afresh(folder, tmp_path, split):
    for person in "person1", "person2":
        shutil.copytree(folder / person, tmp_path / split / person)
    found = evaluate(tmp_path, train_per_person=3, splits=2, message=print)
    assert (found["splits"], found["probes"]) == (2, 4)


def test_a_sets_own_splits_need_probes(people):
    images, labels = first(people, 2, 1)
    parts = {"gallery": np.ones(2, bool), "test": np.zeros(2, bool)}
    with pytest.raises(InputError, match="no probes"):
        protocols.prescribed_splits(Dataset("images", images, labels, parts))


def test_an_open_set_needs_known_faces_too(people):
    images, labels = first(people, 3, 1)
    model, split = LocalGaborRecognizer(), protocols.Split("all", np.arange(3), np.arange(0))
    with pytest.raises(InputError, match="too few people"):
        protocols.open_set(model, model.describe(images), labels, [split], 0)


def test_a_report_measures_the_threshold_too(people, tmp_path):
    found = evaluate(first(people, 4, 2), train_per_person=1, splits=1, report=tmp_path / "r.html")
    assert found["open_set"]["enrolled"] == 2


def test_a_threshold_needs_pairs_of_both_kinds():
    kinds = [True, True], [False, False], [True, False]
    assert [folds.has_both_kinds(np.array(same)) for same in kinds] == [False, False, True]


def test_a_pair_without_a_face_is_no_place_for_a_threshold():
    scores = np.array([0.9, 0.5, 0.4, -np.inf, -np.inf, -np.inf])
    assert best_threshold(scores, np.array([True, True, False, True, True, True])) == 0.45


@pytest.mark.parametrize(
    ("layout", "each", "words"),
    [("orl", 10, "20 people.* 50 random"), ("folders", 11, "40 people.* 3 random")],
)
def test_paper_2s_protocol(layout, each, words):
    labels = np.repeat([f"s{number}" for number in range(1, 41)], each)
    table = reproduce.dcv_table(Dataset(layout, list(labels), labels), None, None, 0)
    assert re.match(words, table.protocol)
    assert table.length == 5 * len(published.WAVELETS) + len(published.QUOTED.get(layout, {}))
