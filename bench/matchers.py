"""Rank-1 of the default matcher beside each single one: python bench/matchers.py DATA

It fails if the default is over 2 points behind the better one. See bench/photographs.py for DATA.
"""

import sys

import numpy as np

import fastgabor as fg

from galleries import describe, for_each_kind
from photographs import HELD_OUT, KINDS, read_kinds

NAMES = "UMIST", "ORL", "Scrapshots", "IMM", "IMM, aligned", "Yale B, any", "LFW A-M", "LFW N-Z"
MATCHERS = "intersection", "bfld", "auto"
#: The people enrolled, at most, and how many random galleries there are of each size.
GALLERIES = {10: 12, 60: 6}
MOST_BEHIND = 2


def rank1(kind, faces, people, images):
    """Each matcher's, in per cent, and BFLD's mean share in the default."""
    rng, rates = np.random.default_rng(people + images), []
    names, sizes = np.unique(kind.labels, return_counts=True)
    for _ in range(GALLERIES[people]):
        chosen = rng.permutation(names[sizes > images])[:people]
        rows = [rng.permutation(np.flatnonzero(kind.labels == name)) for name in chosen]
        enrolled = np.concatenate([some[:images] for some in rows])
        probes = np.concatenate([some[images:] for some in rows])
        for matcher in MATCHERS:
            model = fg.LocalGaborRecognizer(matcher=matcher, n_jobs=1)
            model.fit(faces[enrolled], kind.labels[enrolled])
            rates.append(100 * model.score(faces[probes], kind.labels[probes]))
        rates.append(model.fitted_state().share)
    return np.reshape(rates, (-1, 4)).mean(axis=0)


def main(folder):
    kinds = read_kinds(folder, {name: (KINDS | HELD_OUT)[name] for name in NAMES})
    faces = describe(fg.LocalGaborRecognizer(), kinds)
    cases = [(people, images) for people in GALLERIES for images in (2, 5)]

    def work(name):
        return [rank1(kinds[name], faces[name], *case) for case in cases]

    print("intersection / BFLD / default (BFLD's share), for people x images:", *cases)
    leads = []
    for name, found in zip(kinds, for_each_kind(work, kinds), strict=True):
        print(f"| {name} |", *("{:.1f} / {:.1f} / {:.1f} ({:.2f}) |".format(*one) for one in found))
        leads += [auto - max(one, other) for one, other, auto, _ in found]
    return min(leads) >= -MOST_BEHIND


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1]))
