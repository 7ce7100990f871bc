"""What the decision rule weighs, from the scores that `compare` gives."""

import numpy as np
import pytest

from fastgabor import LocalGaborPatterns, LocalGaborRecognizer
from fastgabor.recognition.evidence import measure_pair

from helpers import first


def test_a_pair_is_measured_without_the_person_whom_it_may_show(people):
    images, labels = first(people, 4, 3)
    model = LocalGaborRecognizer().fit(images, labels)
    state = model.fitted_state()
    probe, other = state.probes(model.describe(people[0][0, 3:5]))
    found = measure_pair(state.standard, state.gallery.references, probe, other.features, 1)
    assert (found.standing.images[0], found.standing.people[0]) == (9, 3)
    level = np.mean(model.compare(people[0][0, 3:4], images[3:]))
    assert found.standing.level[0] == pytest.approx(level, abs=0.003)


def test_another_descriptor_keeps_standard_templates_beside_its_own(people):
    images, labels = first(people, 2, 1)
    model = LocalGaborRecognizer(LocalGaborPatterns(("re_lgpp", "lgxp"))).fit(images, labels)
    expected = LocalGaborRecognizer().describe(images).features
    np.testing.assert_array_equal(model.fitted_state().gallery.standard, expected)
