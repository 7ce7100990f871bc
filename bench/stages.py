"""Cycles for each stage of the hot path on one thread: python bench/stages.py GHZ

The unit is one filter's response at one pixel of an 88 x 80 face.
"""

import sys
import timeit

import numpy as np

import fastgabor as fg
from fastgabor._runtime.arrays import aligned
from fastgabor.filtering import butterflies, fft
from fastgabor.filtering.bank import FACE_BANK
from fastgabor.filtering.responses import READY
from fastgabor.patterns.gabor_codes import code_responses
from fastgabor.patterns.histograms import UNSHIFTED, cell_edges, count_cells


def cycles(job, responses):
    return (
        min(timeit.repeat(job, number=10, repeat=200)) / 10 * float(sys.argv[1]) * 1e9 / responses
    )


def stages():
    face, pixels = fg.generate_faces(1, 1)[0], 88 * 80
    out = aligned((1, 40, 88, 80), np.float32)
    options = {"output": "magnitude", "method": "separable", "out": out, "n_jobs": 1}
    yield (
        "separable magnitudes, whole call",
        lambda: fg.gabor_filter(face, FACE_BANK, **options),
        40 * pixels,
    )

    values, planes = aligned((8, 88, 160), np.float32), aligned((4, 91 * 96), np.float32)
    values[...] = fg.gabor_filter(face[0] / 255, FACE_BANK)[:8].view(np.float32)
    codes, patterns = aligned((2, 8, 88, 96), np.uint8), np.array([0, 4])
    yield (
        "codes, both patterns",
        lambda: code_responses(values, READY, 80, patterns, 4, 4, planes, codes),
        8 * pixels,
    )
    counts, edges = np.zeros((1, 2, 8, 8, 8, 16), np.uint8), (cell_edges(88, 8), cell_edges(80, 8))
    box, filters = (0, 88, 0, 80, 0, 0), np.arange(8)
    yield (
        "histograms, both patterns",
        lambda: count_cells(codes, filters, *edges, box, UNSHIFTED, counts),
        8 * pixels,
    )

    plan, spectra = (
        fft._Transform(4, 128, 128, 96),
        fft._kernel_spectra(FACE_BANK, (0, 1, 2, 3), 128, 128),
    )
    spectrum = aligned(butterflies.arranged_shape(128, 128), np.float32)
    yield (
        "FFT: product and split",
        lambda: butterflies.multiply(spectrum, spectra, plan._turns[0], plan._split),
        4 * pixels,
    )
    yield "FFT: FFTW, both axes", lambda: [one.execute() for one in plan._plans], 4 * pixels
    yield (
        "FFT: join",
        lambda: butterflies.join(plan._terms, 16, plan._turns[1], 88, plan._result),
        4 * pixels,
    )

    extractor = fg.LocalGaborPatterns(n_jobs=1)
    yield "the descriptor, whole call", lambda: extractor.histograms(face), 40 * pixels
    rows = extractor.histograms(fg.generate_faces(32, 3)[0])
    yield (
        "intersection, per 64 bins",
        lambda: fg.histogram_intersection(rows[:31], rows, n_jobs=1),
        31 * 96 * 1280,
    )


if __name__ == "__main__":
    for name, job, responses in stages():
        print(f"{name:34}{cycles(job, responses):6.2f}")
