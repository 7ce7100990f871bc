"""Strangers named after calibrating on many images of few people: python bench/calibration.py DATA

It fails if that is over 1.2% on average, or over 5% in any case. See bench/photographs.py for DATA.
"""

import sys
import warnings
from itertools import product

import numpy as np

import fastgabor as fg

from galleries import describe, for_each_kind
from photographs import HELD_OUT, KINDS, read_kinds

NAMES = "ORL", "ORL, close", "Yale B, any", "IMM, tight", "LFW A-M", "LFW N-Z", "UMIST"
#: People to calibrate on, people enrolled with 3 images each, and random galleries of each size.
CALIBRATING, ENROLLED, GALLERIES = (3, 6, 20), (1, 5), 5
MOST, MOST_ON_AVERAGE = 0.05, 0.012


def trial(kind, faces, calibrating, enrolled, rng):
    """The shares of other strangers and of known faces that are named, or NaN if there are none.

    That is where calibrating is refused, or no other strangers are left.
    """
    rows = [np.flatnonzero(kind.labels == name) for name in rng.permutation(np.unique(kind.labels))]
    own, given, others = (
        rows[:enrolled],
        rows[enrolled:][:calibrating],
        rows[enrolled + calibrating :],
    )
    if not others:
        return np.nan, np.nan
    gallery = np.concatenate([some[:3] for some in own])
    model = fg.LocalGaborRecognizer(n_jobs=1).fit(faces[gallery], kind.labels[gallery])
    try:
        model.calibrate(faces[np.concatenate(given)])
    except fg.InputError:
        return np.nan, np.nan
    tested = np.concatenate(others), np.concatenate([some[3:] for some in own])
    return [np.mean([m.label is not None for m in model.identify(faces[some])]) for some in tested]


def main(folder):
    warnings.filterwarnings("ignore", "left out")
    kinds = read_kinds(folder, {name: (KINDS | HELD_OUT)[name] for name in NAMES})
    faces = describe(fg.LocalGaborRecognizer(), kinds)

    def work(name):
        rng, cases = np.random.default_rng(0), product(CALIBRATING, ENROLLED, range(GALLERIES))
        return [trial(kinds[name], faces[name], count, size, rng) for count, size, _ in cases]

    rates = np.reshape(list(for_each_kind(work, kinds)), (len(kinds), len(CALIBRATING), -1, 2))
    holds = True
    for at, count in enumerate(CALIBRATING):
        strangers, known = rates[:, at][~np.isnan(rates[:, at, :, 0])].T
        print(f"{count} people: {len(strangers)} of {rates[:, at, :, 0].size} calibrated")
        if len(strangers):
            print(f"  strangers {strangers.mean():.2%}, at worst {strangers.max():.1%}")
            print(f"  known faces {known.mean():.0%}")
            holds &= strangers.mean() <= MOST_ON_AVERAGE and strangers.max() <= MOST
    return holds


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1]))
