"""Strangers named and known faces named rightly, over the whole matrix.

python bench/strangers.py DATA

Every figure comes from `identify` or `verify` with default settings, on random galleries. See
bench/photographs.py for DATA.
It fails if a cell names over 3% of strangers, or the mean is over 1%.
"""

import argparse
import sys
from collections import defaultdict

import numpy as np
from sklearn.base import clone

import fastgabor as fg

from galleries import IMAGES, PEOPLE, Cell, cells_of, describe, for_each_kind, trials
from photographs import HELD_OUT, KINDS, read_kinds

MODELS = {"patterns": fg.LocalGaborRecognizer(n_jobs=1), "dcv": fg.GaborDCVRecognizer(n_jobs=1)}
MOST, MOST_ON_AVERAGE = 0.03, 0.01
_CALIBRATION = 100


def searches(model, trial, calibrate):
    """Whether each stranger is named, and whether each known face is named rightly."""
    strangers = np.flatnonzero(~trial.truth.astype(bool))
    used = np.arange(len(trial.truth))
    if calibrate:  # On whole people, so that those tested are new to it.
        taken = strangers[np.argsort(trial.order[strangers], kind="stable")[:_CALIBRATION]]
        model.calibrate(trial.probes[taken])
        used = used[~np.isin(trial.order, trial.order[taken])]
    truth = trial.truth[used]
    found = np.array([match.label for match in model.identify(trial.probes[used])], object)
    known = truth.astype(bool)
    return found[~known].astype(bool), (found == truth)[known]


def pairs(model, trial, rng):
    """Whether pairs of two people pass, and pairs of one. Either may be enrolled."""
    a, b = rng.integers(len(trial.order), size=(2, 1000))
    same = trial.order[a] == trial.order[b]
    chosen = np.flatnonzero(~same)[:60], np.flatnonzero(same & (a != b))[:15]
    return [
        [bool(model.verify(trial.probes[a[i]], trial.probes[b[i]])) for i in some]
        for some in chosen
    ]


def table(title, rates, columns):
    """Rows of kinds, with "strangers / known" in per cent."""
    rows = defaultdict(dict)
    for cell, (strangers, known) in rates.items():
        rows[cell.kind][cell.people, cell.images] = f"{100 * strangers:.1f} / {100 * known:.0f}"
    print(f"\n| {title} |", *(f"{n} x {k} |" for n, k in columns))
    print("|---" * (1 + len(columns)) + "|")
    for kind, row in rows.items():
        print(f"| {kind} |", *(f"{row.get(column, '')} |" for column in columns))


def report(rates):
    """Print the tables, and say whether the limits hold."""
    pure = {cell: found for cell, found in rates.items() if not cell.host}
    for images in sorted({cell.images for cell in pure}):
        columns = sorted({(cell.people, images) for cell in pure if cell.images == images})
        table("Strangers / known, %", pure, columns)
    worst = {}
    for cell in sorted(rates.keys() - pure.keys(), key=lambda cell: rates[cell][0]):
        worst[cell._replace(host=None)] = rates[cell]
    if worst:
        table(
            "Mixed, worst host", dict(sorted(worst.items())), sorted({cell[1:3] for cell in worst})
        )
    print()
    for cell in sorted(rates, key=lambda cell: -rates[cell][0])[:5]:
        print(f"{rates[cell][0]:.1%} of strangers: {cell}")
    mean, known = np.nanmean(list(pure.values()), axis=0)
    print(f"{len(rates)} cells; unmixed means: {mean:.2%} of strangers, {known:.1%} of known faces")
    return mean <= MOST_ON_AVERAGE and max(strangers for strangers, _ in rates.values()) <= MOST


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--galleries", type=int, default=30, help="for each cell")
    parser.add_argument("--method", choices=MODELS, default="patterns")
    parser.add_argument("--verify", action="store_true", help="pairs, in place of searches")
    parser.add_argument("--calibrate", action="store_true", help="on 100 images of other strangers")
    parser.add_argument("--kinds", nargs="+", choices=KINDS | HELD_OUT, default=KINDS | HELD_OUT)
    parser.add_argument("--people", nargs="+", type=int, help=f"only these, of {PEOPLE}")
    parser.add_argument("--images", nargs="+", type=int, default=IMAGES)
    parser.add_argument("--unmixed", action="store_true")
    options = parser.parse_args()
    kinds = read_kinds(options.data, {name: (KINDS | HELD_OUT)[name] for name in options.kinds})
    blank = MODELS[options.method]
    faces = describe(blank, kinds)

    def wanted(cell: Cell):
        sized = cell.people in (options.people or [cell.people]) and cell.images in options.images
        return (
            sized
            and not (options.unmixed and cell.host)
            and (cell.people > 1 or options.method != "dcv")
        )

    def work(name):
        rates, rng = {}, np.random.default_rng(0)
        for cell in filter(wanted, cells_of(name, kinds)):
            found, most = [], 2 * _CALIBRATION if options.calibrate else 60
            for trial in trials(cell, kinds, faces, options.galleries, strangers=most):
                if options.calibrate and np.sum(~trial.truth.astype(bool)) < 1.2 * _CALIBRATION:
                    continue
                model = clone(blank).fit(trial.gallery, trial.labels)
                found.append(
                    pairs(model, trial, rng)
                    if options.verify
                    else searches(model, trial, options.calibrate)
                )
            if found:
                joined = (np.concatenate(some) for some in zip(*found, strict=True))
                rates[cell] = [some.mean() if len(some) else np.nan for some in joined]
        return rates

    return report(
        {cell: rates for found in for_each_kind(work, kinds) for cell, rates in found.items()}
    )


if __name__ == "__main__":
    sys.exit(not main())
