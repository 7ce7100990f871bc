"""What each step and constant of scoring is worth: python bench/scoring.py DATA

It prints rank-1 accuracy with one thing changed at a time. See bench/photographs.py for DATA.
"""

import sys
from contextlib import nullcontext
from unittest import mock

import numpy as np

import fastgabor as fg
from fastgabor.evaluation import metrics, protocols
from fastgabor.matching import cohort, probe, references

from galleries import for_each_kind
from photographs import KINDS, read_kinds

NAMES = "ORL", "Scrapshots", "Yale A", "Yale A, aligned", "Yale B, any", "IMM, aligned", "LFW A-M"
#: Images each, and the parameters.
STEPS = [
    (1, {}),
    (1, {"turn": False}),
    (1, {"normalize": False}),
    (1, {"framing": "paper"}),
    (3, {}),
    (3, {"matcher": "intersection"}),
    (3, {"mirror": False}),
    (3, {"framing": "paper"}),
]
#: Other values to try, with one image each.
CONSTANTS = [
    (cohort, "_PROBE_LIMIT", [0.015, 0.06]),
    (cohort, "_TEMPLATE_LIMIT", [0.02, 0.08]),
    (cohort, "_BIAS_SLOPE", [(0.3, 1e-4, 1), (0.6, 1, 1)]),
    (cohort, "_PROFILE_SLOPE", [(0, 1, 0), (4, 1e-5, 16)]),
    (probe, "GOOD_SCORE", [0.7, 1]),
    (references, "_COHORT_ROWS", [24]),
]


def rank1(kind, each, parameters):
    model = fg.LocalGaborRecognizer(n_jobs=1, **parameters)
    splits = protocols.random_splits(kind.labels, each, 10 if each == 1 else 4, 0)
    outcomes = protocols.score_splits(model, model.describe(kind.items), kind.labels, splits)
    return 100 * metrics.cmc(outcomes)[0]


if __name__ == "__main__":
    kinds = read_kinds(sys.argv[1], {name: KINDS[name] for name in NAMES})
    cases = {
        f"{each} each, {changed or 'defaults'}": (each, changed, nullcontext())
        for each, changed in STEPS
    }
    for module, name, values in CONSTANTS:
        cases |= {
            f"{name} = {value}": (1, {}, mock.patch.object(module, name, value)) for value in values
        }

    def column(name):
        found = []
        for each, changed, patch in cases.values():
            with patch:
                found.append(rank1(kinds[name], each, changed))
        return found

    print("| Rank-1, % |", *(f"{name} |" for name in kinds), "Mean |")
    for case, row in zip(cases, np.transpose(list(for_each_kind(column, kinds))), strict=True):
        print(f"| {case} |", *(f"{rate:.1f} |" for rate in [*row, row.mean()]))
