"""Cycles for each stage of the hot path on one thread: python bench/stages.py

The unit is one filter's response at one pixel of an 88 x 80 face, unless a row says otherwise.
"""

import timeit
from functools import partial

import numba
import numpy as np

import fastgabor as fg
from fastgabor.filtering.bank import FACE_BANK
from fastgabor.filtering.engines.offers import Request
from fastgabor.filtering.records import SIZES
from fastgabor.filtering.scan.consumers import advance
from fastgabor.filtering.scan.driver import Sink, scan

from sizes import size

FACES = fg.generate_faces(4, 5)[0]


@numba.njit
def chain(count):
    """Each turn waits two cycles for the one before, on an addition and an exclusive or."""
    value = count
    for turn in range(count):
        value = (value + count) ^ turn
    return value


@numba.njit
def ignore(address):
    while advance(address):
        pass


def seconds(job):
    job()
    return min(timeit.repeat(job, number=1, repeat=size(100, 1)))


def stages():
    responses, nowhere = len(FACE_BANK) * FACES.size, np.empty((len(FACES), 1))
    for method in "separable", "fft":
        request = Request(method, SIZES)
        sink = Sink(lambda at, _: ignore(at))
        filtering = seconds(partial(scan, FACE_BANK, request, sink, 1, FACES, nowhere))
        whole = seconds(partial(fg.LocalGaborPatterns(method=method, n_jobs=1).histograms, FACES))
        yield f"{method}: loading and filtering", filtering / responses
        yield f"{method}: codes and counts", (whole - filtering) / responses
        yield f"{method}: the whole descriptor", whole / responses

    image = np.random.default_rng(0).random((1024, 1024), np.float32)
    for side in 3, 7:
        bank = fg.GaborBank.from_kernels([image[:side, :side]])
        job = partial(fg.gabor_filter, image, bank, output="real", method="direct", n_jobs=1)
        yield f"direct: {side} x {side}, per pixel of a megapixel", seconds(job) / image.size

    rows = fg.LocalGaborPatterns().histograms(fg.generate_faces(32, 3)[0])
    job = partial(fg.histogram_intersection, rows[:31], rows, n_jobs=1)
    yield "intersection, per 64 bins", seconds(job) / (31 * 96 * 1280)


if __name__ == "__main__":
    hertz = 2 * 10**6 / seconds(partial(chain, 10**6))
    print(f"{hertz / 1e9:.2f} GHz")
    for name, time in stages():
        print(f"{name:44}{time * hertz:6.2f}")
