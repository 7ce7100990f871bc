"""Times each job beside its baseline, and prints the table of ratios, and fails rows that miss."""

import gc
import time

import cv2
import pytest
from threadpoolctl import threadpool_limits

from fastgabor._runtime import native

ROWS = []
SECTIONS = {}


def pytest_addoption(parser):
    parser.addoption("--sweep-seed", type=int, default=0, help="the seed of the sweep's cases")
    parser.addoption("--sweep-cases", type=int, default=150, help="how many cases the sweep runs")


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: part of the daily subset, `make bench-quick`")


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    cv2.setNumThreads(1)
    gc.freeze()  # Each round starts with a collection, which need not search the libraries.
    with threadpool_limits(1):
        yield


def seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def add_row(work, baseline="", theirs="", ours="", result="", must="", goal="", *, short):
    """Put a row in the table, and then fail its test if it is short of its mark."""
    ROWS.append([work, baseline, theirs, ours, result + " SHORT" * short, must, goal])
    if short:
        pytest.fail(f"{work}: {result or ours + ' ms'} misses the mark of {must}", pytrace=False)


@pytest.fixture
def row():
    """For a figure that is neither a race nor a deadline."""
    return add_row


@pytest.fixture
def sections():
    """Lines to print below the table, by title."""
    return SECTIONS


@pytest.fixture
def race(benchmark):
    """Run both sides in turns, so that both meet the same load, and compare their best times.

    A baseline that is `self_timed` returns the seconds that it took.
    """

    def run(
        work,
        baseline_name,
        baseline,
        ours,
        *,
        items,
        must=None,
        goal=None,
        rounds=15,
        self_timed=False,
    ):
        theirs = []

        def their_turn():
            theirs.append(baseline() if self_timed else seconds(baseline))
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
        result = f"{ratio:.{2 if ratio < 3 else 1}f}x"
        add_row(work, baseline_name, *cells, result, *targets, short=ratio < (must or 0))

    return run


@pytest.fixture
def deadline(benchmark):
    """Time a job that has a limit in seconds and no baseline."""

    def run(work, job, limit, *, setup=None, rounds=5):
        benchmark.pedantic(job, setup=setup, rounds=rounds)
        best = benchmark.stats.stats.min
        add_row(work, ours=f"{best * 1e3:.0f}", must=f"{limit:g} s", short=best > limit)

    return run


def pytest_terminal_summary(terminalreporter):
    head = ["Work", "Baseline", "Theirs, ms", "Ours, ms", "Ratio", "Must reach", "Goal"]
    widths = [max(map(len, column)) for column in zip(head, *ROWS, strict=True)]
    terminalreporter.section(f"ratios ({native.variant.name if native.variant else 'no core'})")
    for row in head, ["-" * width for width in widths], *ROWS:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        terminalreporter.line(f"| {' | '.join(cells)} |")
    for title, lines in SECTIONS.items():
        terminalreporter.section(title)
        terminalreporter.line("\n".join(lines))
