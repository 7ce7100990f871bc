"""Random shapes of work, each against its best peer."""

import statistics

import pytest

import sizes
import sweep


@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.quick), 1, 2])
def test_sweep(pytestconfig, row, sections, seed):
    cases = sweep.cases(seed, pytestconfig.getoption("--sweep-cases"))
    if sizes.tiny:
        cases = [case.shrunk() for case in cases[:25]]
    timings = [sweep.time_case(case, sizes.size(15, 1)) for case in cases]
    timings.sort(key=lambda one: one.ratio)
    ratios = [timing.ratio for timing in timings]
    sections[f"the five worst cases of seed {seed}"] = [
        *map(str, timings[:5]),
        f"Under 1x: {sum(ratio < 1 for ratio in ratios)} of {len(cases)}."
        f" The median is {statistics.median(ratios):.2f}x.",
        "To time a case again: python bench/sweep.py SEED NUMBER",
    ]
    row(f"The worst of {len(cases)} random cases, seed {seed}", "the best peer", ratios[0])
