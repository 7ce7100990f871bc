"""No shape of work may be slower than its best peer."""

import statistics

import pytest

import sweep


@pytest.mark.quick
def test_sweep(pytestconfig, row, sections):
    seed, count = pytestconfig.getoption("--sweep-seed"), pytestconfig.getoption("--sweep-cases")
    timings = sorted(map(sweep.time_case, sweep.cases(seed, count)), key=lambda one: one.ratio)
    ratios = [timing.ratio for timing in timings]
    sections["the sweep's ten worst cases"] = [
        *map(str, timings[:10]),
        f"Under 1x: {sum(ratio < 1 for ratio in ratios)} of {count}."
        f" The median is {statistics.median(ratios):.2f}x.",
        "To time a case again: python bench/sweep.py SEED NUMBER",
    ]
    work = f"The worst of {count} random cases, seed {seed}"
    row(work, "the best peer", result=f"{ratios[0]:.2f}x", must="1x", short=ratios[0] < 1)
