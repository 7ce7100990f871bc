"""Which matcher a gallery gets, and what a layout or a search leaves out."""

import numpy as np
import pytest

from fastgabor import GaborBank, GaborDCVRecognizer, LocalGaborPatterns, LocalGaborRecognizer
from fastgabor.matching import references
from fastgabor.matching.choice import choose
from fastgabor.matching.sketches import Sketcher

from helpers import first


@pytest.mark.parametrize(
    ("wanted", "sizes", "taught", "newcomers", "pinned", "step"),
    [
        ("auto", [2] * 10, 0, 10, None, "learn"),
        ("auto", [2] * 9, 0, 9, None, "intersection"),
        ("auto", [2] * 9 + [1], 0, 10, None, "intersection"),
        ("auto", [2] * 12, 10, 2, None, "keep"),
        ("auto", [2] * 13, 10, 3, None, "learn"),
        ("auto", [1] * 600, 200, 400, None, "keep"),
        ("auto", [9] * 10 + [1] * 11, 10, 11, None, "intersection"),
        ("auto", [2] * 12, 20, 12, None, "intersection"),
        ("auto", [2] * 12, 20, 12, "combined", "keep"),
        ("auto", [2, 1], 0, 2, "combined", "learn"),
        ("auto", [2], 0, 1, "combined", "intersection"),
        ("auto", [1, 1], 0, 2, "combined", "intersection"),
        ("auto", [2] * 10, 0, 10, "intersection", "intersection"),
        ("bfld", [2] * 99, 2, 97, None, "keep"),
        ("bfld", [2] * 2, 0, 2, None, "learn"),
    ],
)
def test_the_choice_of_matcher(wanted, sizes, taught, newcomers, pinned, step):
    assert choose(wanted, np.array(sizes), taught, newcomers, pinned) == step


@pytest.mark.parametrize(("filters", "sides"), [([1, 2], 1), ([1, 7], 2)])
def test_only_a_bank_that_holds_its_mirror_image_is_mirrored(people, filters, sides):
    descriptor = LocalGaborPatterns(bank=GaborBank(2, 8)[filters])
    state = LocalGaborRecognizer(descriptor).fit(*first(people, 1, 1)).fitted_state()
    assert len(state.intersection.layout.with_mirrors(state.gallery.templates)) == sides


def test_mirror_images_are_no_second_image_to_learn_from(people):
    with pytest.raises(ValueError, match="two or more"):
        LocalGaborRecognizer(matcher="bfld").fit(*first(people, 3, 1))


def test_sketches_narrow_a_gallery_down_to_the_count(people):
    state = LocalGaborRecognizer().fit(*first(people, 30, 1)).fitted_state()
    layout, gallery = state.intersection.layout, state.gallery
    sides = layout.with_mirrors(gallery.templates[7:8])
    for nearer in 0, 1:
        rows, found = Sketcher(layout).nearest(np.roll(sides, nearer, 0), gallery.keys, 3, 1)
        assert len(rows) == 3
        assert found[rows == 7].tolist() == [nearer]


def test_fused_features_have_no_weight(people):
    images = first(people, 2, 1)[0]
    even = LocalGaborRecognizer(fusion="feature").compare(images, images)
    uneven = LocalGaborRecognizer(fusion="feature", weight=0.9).compare(images, images)
    np.testing.assert_array_equal(even, uneven)


def test_a_large_dcv_model_answers_for_each_probe(people, monkeypatch):
    monkeypatch.setattr(references, "LARGE", 2)
    model = GaborDCVRecognizer(n_jobs=1).fit(*first(people, 3, 2))
    assert model.predict(people[0][:3, 0]).tolist() == ["person1", "person2", "person3"]
