import numpy as np
import pytest

from fastgabor import GaborDCVRecognizer, LocalGaborRecognizer

from helpers import first, in_oval, in_room


@pytest.mark.parametrize("make", [LocalGaborRecognizer, GaborDCVRecognizer])
@pytest.mark.parametrize(("count", "each"), [(2, 1), (3, 3), (12, 3)])
def test_a_sound_gallery_has_no_findings(people, make, count, each):
    found = make().fit(*first(people, count, each)).check()
    assert (found.messages(), found.examined) == ([], count * each)
    assert found.expected_acceptance is None if each == 1 else found.expected_acceptance > 0.85


@pytest.mark.parametrize("count", [1, 2, 12])
def test_two_names_for_one_person(people, count):
    model = LocalGaborRecognizer().fit(*first(people, count, 3)).enroll(people[0][0, 3:], "twin")
    for found in model.check(), model.check("twin"):
        assert found.messages() == ["'person1' and 'twin' look like one person"]


def test_misfiled_photographs(people):
    model = LocalGaborRecognizer().fit(*first(people, 8, 3))
    model.enroll(people[0][1, 5:], "person1").enroll(people[0][20, :1], "person4")
    found = model.check()
    assert found.odd_photographs == [("person1", 24, "person2"), ("person4", 25, None)]
    assert not found.look_alikes and found.expected_acceptance < 25 / 26


@pytest.mark.parametrize(("change", "count"), [(in_oval, 3), (in_room, 2), (in_room, 9)])
def test_uncropped_images(people, change, count):
    images, labels = first(people, count, 2)
    found = LocalGaborRecognizer().fit(change(images), labels).check()
    assert found.uncropped and not found.look_alikes and "crop" in found.messages()[-1]


def test_nothing_to_examine(people):
    model = LocalGaborRecognizer().fit(people[0][0, :1], [0])
    assert model.check().examined == model.clear().check().examined == 0
    assert np.isinf(model.identify(people[0][0, :1])[0].threshold)


def test_two_unlike_photographs_do_not_say_which_is_odd(people):
    images = [*people[0][:6, :2].reshape(-1, 88, 80), people[0][6, 0], people[0][7, 0]]
    model = LocalGaborRecognizer().fit(images, np.arange(7).repeat(2))
    assert model.check().odd_photographs == []
