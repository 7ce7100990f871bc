"""Derives the decision rule's constants: python bench/constants.py DATA

It gathers the evidence for every cell of the matrix, on other galleries than bench/strangers.py
draws. Then it searches for the constants that name the most known faces while no cell names more
than about 2.3% of strangers. See bench/photographs.py for DATA; the held-out kinds take no part.
"""

import argparse
from dataclasses import fields, is_dataclass

import numpy as np

import fastgabor as fg
from fastgabor.recognition.decision import CONSTANTS, Odds, weigh
from fastgabor.recognition.evidence import measure
from fastgabor.recognition.open_set import score_people

from galleries import Cell, cells_of, describe, for_each_kind, trials
from photographs import KINDS, read_kinds

#: The range in which each constant is sought. The rest are left as they are: the two for scenes,
#: which would be fitted to these three rooms and no others, and the one for blurred images.
RANGES = {
    "deviation": (0.005, 0.009),
    "prior_weight": (1, 4),
    "tail": (1.25, 1.6),
    "upturned": (0.15, 0.6),
    "crossed": (0.7, 1.1),
    "floor": (0.675, 0.69),
    "floor_deviation": (0.01, 0.015),
    "relief": (0.09, 0.15),
    "plain_share": (0.3, 0.55),
    "odd": (0.012, 0.025),
    "hard": (0.665, 0.68),
    "easy": (0.69, 0.7),
    "one_camera": (0.0115, 0.013),
    "mixed": (0.0145, 0.017),
}
#: The most strangers that a cell may name. One person alone has only the floor, and gets less.
LIMIT, LIMIT_ALONE = 0.023, 0.014
#: Known faces that must be named, with some room above the project's targets.
WANTED = {
    Cell("LFW A-M", 9, 5): 0.345,
    Cell("ORL", 25, 1): 0.635,
    Cell("ORL", 25, 5): 0.91,
    Cell("Yale B, hard", 30, 1): 0.565,
}


def apply(change, *records):
    """`change` on the arrays of records, field by field."""
    first = records[0]
    if is_dataclass(first):
        return type(first)(
            *(apply(change, *(getattr(r, f.name) for r in records)) for f in fields(first))
        )
    if isinstance(first, tuple):
        return getattr(first, "_make", tuple)(
            apply(change, *parts) for parts in zip(*records, strict=True)
        )
    return change(*records)


def join(records):
    return apply(lambda *parts: np.concatenate(parts), *records)


def observe(trial):
    """For each probe: the evidence, the odds, whether it is known, and whether it ranks rightly."""
    model = fg.LocalGaborRecognizer(matcher="intersection", n_jobs=1)
    state = model.fit(trial.gallery, trial.labels).fitted_state()
    probes, gallery = state.probes(trial.probes), state.gallery
    candidates = score_people(state, probes, True, 1).argmax(axis=1)
    evidence = measure(state.standard, gallery.standard_references, probes, candidates, 1)
    odds = Odds.of_search(0.01, gallery.sizes, candidates)
    return evidence, odds, trial.truth.astype(bool), gallery.classes[candidates] == trial.truth


def gather(folder, count):
    """Each cell's observations."""
    kinds = read_kinds(folder, KINDS)
    faces = describe(fg.LocalGaborRecognizer(), kinds)

    def work(name):
        found = {}
        for cell in cells_of(name, kinds):
            more = 2 if cell in WANTED or (cell.people <= 3 and not cell.host) else 1
            found[cell] = [observe(one) for one in trials(cell, kinds, faces, more * count, seed=1)]
        return {cell: join(some) for cell, some in found.items() if some}

    return {cell: some for found in for_each_kind(work, kinds) for cell, some in found.items()}


class Matrix:
    """The rates that any constants give."""

    def __init__(self, observed):
        self.cells = list(observed)
        place = np.repeat(range(len(observed)), [len(some[2]) for some in observed.values()])
        evidence, odds, known, right = join(observed.values())
        self.pure = np.array([not cell.host for cell in self.cells])
        self.totals = np.maximum(1, np.bincount(2 * place + known, minlength=2 * len(observed)))
        # No constants worth trying name the rest.
        loose = CONSTANTS._replace(scene_cost=1, deviation=0.004)
        kept = (weigh(evidence, odds, loose).least > -0.016) & (~known | right & self.pure[place])
        self.evidence, self.odds, self.slots = apply(
            lambda part: part[kept], (evidence, odds, 2 * place + known)
        )
        self.limits = np.array([LIMIT_ALONE if cell.people == 1 else LIMIT for cell in self.cells])

    def rates(self, constants, softness=1e-12):
        """Strangers named and known faces named rightly, in each cell."""
        named = (0.5 + weigh(self.evidence, self.odds, constants).least / softness).clip(0, 1)
        return (np.bincount(self.slots, named, len(self.totals)) / self.totals).reshape(-1, 2).T

    def loss(self, constants):
        strangers, known = self.rates(constants, 0.002)
        over = np.maximum(strangers - self.limits, 0)
        short = sum(
            max(0, share - known[self.cells.index(cell)])
            for cell, share in WANTED.items()
            if cell in self.cells
        )
        return 9 * over.max() + over.sum() + 1.5 * short - known[self.pure].mean()

    def report(self, title, constants):
        strangers, known = self.rates(constants)
        print(
            f"{title}:",
            ", ".join(f"{name}={value:.4g}" for name, value in constants._asdict().items()),
        )
        print(f"  known {known[self.pure].mean():.1%}, strangers {strangers[self.pure].mean():.2%}")
        for at in np.argsort(-strangers)[:5]:
            print(f"  {strangers[at]:.1%} of strangers: {self.cells[at]}")
        for cell in set(WANTED) & set(self.cells):
            print(f"  {known[self.cells.index(cell)]:.1%} of known faces: {cell}")


def search(matrix, rounds, seed=0):
    """A seeded evolution strategy: each round's best third sets where and how widely to look."""
    rng, (low, high) = np.random.default_rng(seed), np.transpose(list(RANGES.values()))

    def constants(point):
        values = low + (high - low) * point.clip(0, 1)
        rounded = (float(f"{value:.4g}") for value in values)
        return CONSTANTS._replace(**dict(zip(RANGES, rounded, strict=True)))

    middle, covariance = np.full(len(RANGES), 0.5), 0.2**2 * np.eye(len(RANGES))
    for _ in range(rounds):
        points = rng.multivariate_normal(middle, covariance, 30)
        losses = [matrix.loss(constants(point)) for point in points]
        steps = points[np.argsort(losses)[:10]] - middle
        middle = middle + steps.mean(axis=0)
        covariance = 0.9 * covariance + 0.1 * steps.T @ steps / len(steps)
    return constants(middle)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--galleries", type=int, default=30)
    parser.add_argument("--rounds", type=int, default=150)
    options = parser.parse_args()
    matrix = Matrix(gather(options.data, options.galleries))
    seen = matrix.evidence
    usual = np.median([seen.upturned, seen.crossed, seen.standing.level], axis=1)
    print("usual scores: upturned {:.3f}, crossed {:.3f}, other people {:.3f}".format(*usual))
    mixed = np.array([cell.guests > 1 for cell in matrix.cells])[matrix.slots // 2]
    spreads = np.median(seen.spread[matrix.pure[matrix.slots // 2]]), np.median(seen.spread[mixed])
    print("usual spreads: one kind {:.4f}, two kinds {:.4f}".format(*spreads))
    matrix.report("in use", CONSTANTS)
    matrix.report("derived", search(matrix, options.rounds))
