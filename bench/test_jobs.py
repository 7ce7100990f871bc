"""Whole jobs on a megapixel of bytes, with their peak memory. jobs.py has the code of each side."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from skimage import data

from fastgabor._runtime import cache

from jobs import JOBS
from sizes import size

MOSAIC = np.block([[data.brick(), data.grass()], [data.gravel(), data.camera()]])
IMAGE = MOSAIC[: size(1024, 90), : size(1024, 90)].copy()


def peak_megabytes(job):
    """Of arrays, with the result. In a new thread, our buffers are made anew and so count too."""
    with ThreadPoolExecutor(1) as thread:
        tracemalloc.start()
        thread.submit(job).result()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return peak / 1e6


@pytest.mark.parametrize("baseline", ["usual", pytest.param("careful", marks=pytest.mark.quick)])
@pytest.mark.parametrize("name", JOBS)
def test_job(race, sections, monkeypatch, name, baseline):
    job = JOBS[name]
    their_name, their_job = getattr(job, baseline)
    theirs, ours = partial(their_job, IMAGE), partial(job.ours, IMAGE)
    assert job.agrees(ours(), theirs())
    monkeypatch.setattr(cache, "_cache", cache._Cache(cache.CACHE_BYTES))  # Our tables count too.
    sections.setdefault("peak memory, MB", []).append(
        f"{job.title}: {peak_megabytes(ours):.1f}; {their_name}: {peak_megabytes(theirs):.1f}"
    )
    race(job.title, their_name, theirs, ours, items=1, rounds=3 if baseline == "usual" else 7)
