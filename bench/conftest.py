"""Times each job beside its baseline, prints the ratios, and fails those below their floors."""

import gc
import os
import sys
import time

import cv2
import pytest
from threadpoolctl import threadpool_limits

from fastgabor._runtime import native

import floors
import sizes
from calm import is_calm, wait_for_calm

#: A race goes on until each side has this many times from a calm core, or for this much longer.
CALM_TIMES = 3
EXTRA_SECONDS = 12

ROWS = []
RATIOS = {}
SECTIONS = {}


def pytest_addoption(parser):
    parser.addoption("--tiny", action="store_true", help="run each once, small and untimed")
    parser.addoption("--released", help="a Python that has the last release installed")
    parser.addoption("--plain", default=sys.executable, help="a Python with only this checkout")
    parser.addoption("--sweep-cases", type=int, default=150, help="the cases of each sweep")
    parser.addoption(
        "--floors",
        choices=["check", "set", "lower"],
        default="check",
        help="set the floors from this run, or lower those that it is too near to",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: part of the daily subset, `make bench-quick`")
    sizes.tiny = config.getoption("--tiny")


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    cv2.setNumThreads(1)
    gc.freeze()  # Each round starts with a collection, which need not search the libraries.
    with threadpool_limits(1):
        yield


@pytest.fixture
def plain_python(pytestconfig):
    """For whole processes. The tools for development would slow down some of its imports."""
    return os.path.abspath(pytestconfig.getoption("--plain"))


@pytest.fixture
def released_python(pytestconfig):
    """A tiny run needs no release, and races this checkout against itself."""
    if pytestconfig.getoption("--released"):
        return os.path.abspath(pytestconfig.getoption("--released"))
    if not sizes.tiny:
        pytest.skip("--released does not name a Python that has the last release")
    return sys.executable


def seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


@pytest.fixture
def row(request):
    """Put the test's ratio in the table, and then fail it if that is below its floor."""
    test = f"{request.path.stem}::{request.node.name}"
    own, mode = floors.read().get(test, {}), request.config.getoption("--floors")

    def add(work, baseline, ratio, theirs=None, ours=None):
        if sizes.tiny:
            assert own, f"{test} has no floor: see docs/contributing.md"
            return
        floor = own.get(native.variant.name, 0) if mode == "check" else 0
        times = [
            "" if ms is None else f"{ms:.3g}" if ms < 1000 else f"{ms:.0f}" for ms in (theirs, ours)
        ]
        result = f"{ratio:.{2 if ratio < 3 else 1}f}x" + " SLOWER" * (ratio < floor)
        ROWS.append([work, baseline, *times, result, f"{floor:g}x" if floor else ""])
        RATIOS[test] = ratio
        if ratio < floor:
            pytest.fail(f"{work}: {ratio:.3g}x is below its floor of {floor:g}x", pytrace=False)

    return add


@pytest.fixture
def sections():
    """Lines to print below the table, by title."""
    return SECTIONS


class Side:
    """One side of a race, and its times."""

    def __init__(self, job, self_timed):
        self.job = job
        self.self_timed = self_timed
        self.times = []
        #: How many of the times began and ended on a calm core.
        self.calm_times = 0

    def take_turn(self):
        # The other side has emptied the caches. That matters only to a short job.
        if not sizes.tiny and min(self.times, default=0) < 0.5:
            self.job()
        began_calm = is_calm()
        self.times.append(self.job() if self.self_timed else seconds(self.job))
        self.calm_times += began_calm and is_calm()


def run_round(sides, deadline=0):
    """Each side takes a turn. Until the deadline, it first waits for a calm core."""
    gc.collect()
    for side in sides:
        wait_for_calm(deadline)
        side.take_turn()


def add_calm_rounds(sides):
    """Go on until both sides have been timed on a calm core. Their ratio has no say in that."""
    deadline = time.perf_counter() + EXTRA_SECONDS
    one_round = sum(min(side.times) for side in sides)
    while time.perf_counter() + one_round < deadline:
        if all(side.calm_times >= CALM_TIMES for side in sides):
            return
        run_round(sides, deadline)


@pytest.fixture
def race(benchmark, row):
    """Run both sides in turns, so that both meet the same load, and compare their best times.

    If the sides are `self_timed`, each returns the seconds that it took.
    """

    def run(work, baseline_name, baseline, ours, *, items, rounds=15, self_timed=False):
        sides = [Side(baseline, self_timed), Side(ours, self_timed)]
        benchmark.pedantic(run_round, args=(sides,), rounds=sizes.size(rounds, 1))
        if not sizes.tiny:
            add_calm_rounds(sides)
        theirs, our = (min(side.times) / items * 1e3 for side in sides)
        benchmark.extra_info.update(baseline=baseline_name, baseline_ms=theirs, ms=our)
        row(work, baseline_name, theirs / our, theirs, our)

    return run


def pytest_terminal_summary(terminalreporter, config):
    if sizes.tiny:
        return
    head = ["Work", "Baseline", "Theirs, ms", "Ours, ms", "Ratio", "Floor"]
    widths = [max(map(len, column)) for column in zip(head, *ROWS, strict=True)]
    terminalreporter.section(f"ratios ({native.variant.name})")
    for row in head, ["-" * width for width in widths], *ROWS:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        terminalreporter.line(f"| {' | '.join(cells)} |")
    for title, lines in SECTIONS.items():
        terminalreporter.section(title)
        terminalreporter.line("\n".join(lines))
    if config.getoption("--floors") != "check":
        floors.record(RATIOS, native.variant.name, config.getoption("--floors") == "lower")
    elif unjudged := sum(not row[-1] for row in ROWS):
        terminalreporter.line(
            f"{unjudged} rows have no floor on {native.variant.name}, and so cannot fail:"
            " see docs/contributing.md",
            yellow=True,
        )
