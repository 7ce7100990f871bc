"""What must hold of every row of the table of patterns, including rows that are added later."""

from itertools import combinations, permutations

import numpy as np
import pytest

from fastgabor import GaborBank, LocalGaborPatterns
from fastgabor.patterns.gabor_table import PATTERNS

import naive

BANK = GaborBank(2, 4, window=9)
IMAGE = np.random.default_rng(0).random((37, 41))


def codes(patterns, bank=BANK, **options):
    return LocalGaborPatterns(patterns, bank=bank, **options).pattern_maps([IMAGE])[0]


@pytest.mark.parametrize("ranges", [4, 6])
@pytest.mark.parametrize("name", PATTERNS)
def test_each_pattern_alone_matches_its_twin(name, ranges):
    expected = naive.pattern_maps(IMAGE, BANK.kernels, [name], 4, ranges)
    assert np.mean(codes(name, phase_ranges=ranges) != expected) < 5e-4


@pytest.mark.parametrize(("first", "second"), list(combinations(PATTERNS, 2)))
def test_no_pattern_behaves_as_another(first, second):
    assert np.mean(codes(first) != codes(second)) > 0.05


@pytest.mark.parametrize("ranges", [4, 6])
@pytest.mark.parametrize("neighbors", [4, 8])
def test_a_pattern_is_counted_alike_beside_any_other(neighbors, ranges):
    def counts(patterns):
        options = {"bank": BANK, "neighbors": neighbors, "phase_ranges": ranges, "grid": (2, 3)}
        return LocalGaborPatterns(patterns, **options).histograms([IMAGE])[0]

    alone = {name: counts(name)[0] for name in PATTERNS}
    for names in permutations(PATTERNS, 3):
        np.testing.assert_array_equal(counts(names), [alone[name] for name in names], str(names))


@pytest.mark.parametrize("ranges", [4, 5])
@pytest.mark.parametrize("name", PATTERNS)
def test_a_conjugate_filter_does_what_the_row_says(name, ranges):
    kernels = np.array(BANK.kernels)
    expected = codes(name, GaborBank.from_kernels(kernels), phase_ranges=ranges)
    if PATTERNS[name].conjugate_inverts:
        expected = 15 - expected
    found = codes(name, GaborBank.from_kernels(kernels.conj()), phase_ranges=ranges)
    # At the border a pixel ties with its own copy, whichever way the comparison goes.
    assert np.mean((found != expected)[..., 1:-1, 1:-1]) < 1e-3


def test_a_row_that_forgets_to_ask_for_phases_is_an_error(monkeypatch):
    forgetful = PATTERNS["lgbp_pha"]._replace(needs_phases=lambda ranges: False)
    monkeypatch.setitem(PATTERNS, "lgbp_pha", forgetful)
    with pytest.raises(AssertionError, match="does not ask for them"):
        codes("lgbp_pha")


@pytest.mark.parametrize("command", ["train", "evaluate", "extract"])
def test_the_help_lists_every_pattern(cli, command):
    assert ", ".join(PATTERNS) in " ".join(cli(command, "--help").split())
