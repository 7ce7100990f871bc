"""However the work is shared between splits, each scores as a model of its own would."""

import numpy as np
import pytest

from fastgabor import LocalGaborRecognizer
from fastgabor.evaluation import protocols
from fastgabor.matching.probe import Probe

from helpers import first


@pytest.mark.parametrize(
    "options", [{}, {"matcher": "intersection"}, {"matcher": "intersection", "tolerant": False}]
)
def test_each_split_scores_as_its_own_model(people, options):
    images, labels = first(people, 10, 3)
    model = LocalGaborRecognizer(**options)
    faces = model.describe(images)
    splits = protocols.random_splits(labels, 2, 6, 0)
    outcome = protocols.score_splits(model, faces, labels, splits)[-1]
    gallery, probes = outcome.split.gallery, outcome.split.probes
    model.fit(images[gallery], labels[gallery])
    assert outcome.matcher == model.matcher_
    np.testing.assert_array_equal(outcome.scores, model.scores(images[probes]))


def test_no_pair_is_scored_twice(people, monkeypatch):
    images, labels = first(people, 10, 3)
    model = LocalGaborRecognizer(turn=False)
    pairs, blocks = [], Probe.blocks

    def counted(probe, layout, templates, rows, *rest):
        pairs.append(len(rows))
        return blocks(probe, layout, templates, rows, *rest)

    monkeypatch.setattr(Probe, "blocks", counted)
    splits = protocols.random_splits(labels, 2, 8, 0)
    protocols.score_splits(model, model.describe(images), labels, splits)
    assert 0 < sum(pairs) <= 30 * 30


def test_too_few_training_images_are_not_made_up_from_the_gallery(people):
    images, labels = first(people, 12, 3)
    rows = np.arange(36).reshape(12, 3)
    split = protocols.Split("probes", rows[2:, :2].ravel(), rows[2:, 2], rows[:2].ravel())
    model = LocalGaborRecognizer()
    (outcome,) = protocols.score_splits(model, model.describe(images), labels, [split])
    assert outcome.matcher == "intersection"
