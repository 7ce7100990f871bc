"""The decision rule and its calibration, against the formulas of docs/methods.md."""

from math import inf, log, sqrt

import numpy as np
import pytest
from scipy import stats

from fastgabor.recognition.calibration import Calibration, Tail
from fastgabor.recognition.decision import Margins, Odds, weigh
from fastgabor.recognition.evidence import Evidence, Standing
from fastgabor.recognition.strangers import are_enrolled

RANGES = {
    "s": (0.6, 0.9),
    "level": (0.62, 0.72),
    "variance": (1e-5, 3e-4),
    "raw": (0.6, 0.9),
    "upturned": (0.59, 0.68),
    "crossed": (0.3, 0.4),
    "scene": (0, 0.1),
    "oddness": (0, 0.025),
    "typical": (0.66, 0.71),
    "spread": (0.011, 0.017),
}


def clip(value, low, high):
    return min(max(value, low), high)


def margins_by_hand(t, images, others, sizes, rate):
    """For the first person as the candidate."""
    h = sqrt(others * images) - 1
    deviation = sqrt((2.358 * 0.007141**2 + h * t["variance"]) / (2.358 + h) * (1 + 1 / others))
    chances = sum(map(sqrt, sizes))
    first = (t["s"] - t["level"]) / deviation - 1.416 * stats.t.isf(rate / chances, 30)

    z = stats.t.isf(rate / (sizes[0] * len(sizes) ** 0.25), 30)
    upturned = max(t["upturned"] - 0.636, -0.02)
    crossed = max(t["crossed"] - 0.352, -0.02)
    fit = max(0, 1 - t["oddness"] / 0.01957)
    unmixed = clip((0.01603 - t["spread"]) / (0.01603 - 0.01231), 0, 1)
    trust = fit * unmixed * (others / (others + 2.358)) ** 2
    hardness = clip((0.6956 - t["typical"]) / (0.6956 - 0.6739), 0, 1)
    relief = 0.1256 * (0.4229 + 0.5771 * hardness) - z * deviation - min(upturned, 0.02)
    scene = max(0, t["scene"] - 0.035 - max(0, t["level"] - 0.66))
    floor = 0.6833 + 0.01285 * z + 0.4305 * upturned + 0.9332 * crossed
    floor += 4 * scene * (1 - trust**2) - trust * relief
    return first, min(t["s"], t["raw"]) - floor, deviation


def test_the_margins_and_the_threshold_follow_their_formulas(rng):
    for _ in range(100):
        terms = {name: rng.uniform(*ends) for name, ends in RANGES.items()}
        sizes = rng.integers(1, 6, rng.integers(2, 12))
        images, others, rate = sizes[1:].sum(), len(sizes) - 1, 10 ** rng.uniform(-4, -1)
        s, level, variance, *rest = np.array([*terms.values()])[:, None]
        standing = Standing(s, level, variance, np.array([images]), np.array([others]))
        odds = Odds.of_search(rate, sizes, np.array([0]))
        found = weigh(Evidence(standing, np.array([0]), *rest), odds)

        first, second, deviation = margins_by_hand(terms, images, others, sizes, rate)
        assert [*found.standing, *found.floor] == pytest.approx([first, second])
        score = rng.uniform(-0.5, 1)
        stretch = clip((1 - score) / (1 - terms["s"]), 1, 4)
        threshold = score - stretch * min(deviation * first, second)
        assert found.threshold(np.array([score]))[0] == pytest.approx(threshold)


def calibrated(calibration, standing=1.0, fit=1.0):
    """Margins at a rate of 0.001, which uncalibrated are 0.5 and 0.01 lower than at 0.01."""

    def uncalibrated(rate):
        decades = -2 - np.log10(rate)
        terms = standing - 0.5 * decades, 0.01, 0.05 - 0.01 * decades, fit, 0.8
        return Margins(*np.array(terms)[:, None])

    found = calibration.margins(uncalibrated, 0.001)
    return pytest.approx([*found.standing, *found.floor])


def test_the_floor_is_a_backstop_only_where_the_first_test_is_calibrated_and_applies():
    first, floor = Tail(-1, 0.5), Tail(-0.02, 0.01)
    alone = 0.05 + 0.02 + 0.01 * log(0.001)
    backstop = 0.05 + 0.02 + 0.01 * log(0.02)
    assert calibrated(Calibration(first, floor)) == [2 + 0.5 * log(0.001), backstop]
    assert calibrated(Calibration(None, floor)) == [0.5, alone]
    assert calibrated(Calibration(first, floor), standing=inf) == [inf, alone]


@pytest.mark.parametrize(("fit", "share"), [(0, 0), (0.2, 0.4), (0.5, 1), (1, 1)])
def test_strangers_ease_a_test_only_for_a_candidate_who_fits_in(fit, share):
    assert calibrated(Calibration(Tail(-3, 0)), fit=fit) == [0.5 + share * 3.5, 0.04]
    assert calibrated(Calibration(Tail(3, 0)), fit=fit) == [-2, 0.04]


def test_a_tail_takes_twenty_finite_margins():
    margins = np.arange(20.0)
    scale = 4.5 * (1 + 2 / sqrt(16))
    assert Tail.of(margins, 16) == pytest.approx((11 + scale * log(9 / 21), scale))
    assert Tail.of(np.append(margins[1:], inf), 16) is None


def test_only_a_face_that_passes_and_stands_out_is_taken_for_an_enrolled_one():
    margins = np.column_stack([[*np.linspace(-6, -5, 20), -1, 2], np.zeros(22)])
    assert np.flatnonzero(are_enrolled(margins)).tolist() == [21]
    assert not are_enrolled(margins[:20] + 10).any()


def test_pairs_get_the_tail_of_a_wider_normal_law():
    tail = Tail.of_pairs(stats.norm.ppf((np.arange(1000) + 0.5) / 1000, -3, 2))
    for rate in 0.01, 0.001:
        assert tail.at(rate) == pytest.approx(stats.norm.isf(rate, -3, 1.5 * 2), abs=0.25)
