"""Times each job beside its baseline, and prints the table of ratios."""

import gc
import time

import cv2
import pytest
from threadpoolctl import threadpool_limits

from fastgabor._runtime import native

ROWS = []


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        yield


def seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


@pytest.fixture
def race(benchmark):
    """Run both sides in turns, so that both meet the same load, and compare their best times."""

    def run(work, baseline_name, baseline, ours, *, items, must=None, goal=None, rounds=15):
        theirs = []

        def their_turn():
            theirs.append(seconds(baseline))
            ours()  # Their turn has emptied our caches, as ours has theirs: warm both alike.

        def warm_turn():
            gc.collect()
            if not theirs or theirs[0] < 0.5:
                baseline()
            their_turn()

        benchmark.pedantic(ours, setup=warm_turn, rounds=rounds)
        times = min(theirs) / items * 1e3, benchmark.stats.stats.min / items * 1e3
        ratio = times[0] / times[1]
        benchmark.extra_info.update(baseline=baseline_name, baseline_ms=times[0], ratio=ratio)
        cells = [f"{ms:.3g}" if ms < 1000 else f"{ms:.0f}" for ms in times]
        targets = [f"{target:g}x" if target else "" for target in (must, goal)]
        verdict = " SHORT" if must and ratio < must else ""
        ROWS.append(
            [work, baseline_name, *cells, f"{ratio:.{2 if ratio < 3 else 1}f}x{verdict}", *targets]
        )

    return run


@pytest.fixture
def deadline(benchmark):
    """Time a job that has a limit in seconds and no baseline."""

    def run(work, job, limit, *, setup=None, rounds=5):
        benchmark.pedantic(job, setup=setup, rounds=rounds)
        best = benchmark.stats.stats.min
        verdict = " SHORT" if best > limit else ""
        ROWS.append([work, "", "", f"{best * 1e3:.0f}", verdict, f"{limit:g} s", ""])

    return run


def pytest_terminal_summary(terminalreporter):
    head = ["Work", "Baseline", "Theirs, ms", "Ours, ms", "Ratio", "Must reach", "Goal"]
    widths = [max(map(len, column)) for column in zip(head, *ROWS, strict=True)]
    terminalreporter.section(f"ratios ({native.variant.name if native.variant else 'no core'})")
    for row in head, ["-" * width for width in widths], *ROWS:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        terminalreporter.line(f"| {' | '.join(cells)} |")
