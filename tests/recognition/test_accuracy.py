"""Accuracy on real faces, which the project does not ship."""

import numpy as np
import pytest

from fastgabor import LocalGaborRecognizer, read_image
from fastgabor.evaluation.datasets import read_dataset

from helpers import in_oval, names


@pytest.mark.parametrize(
    ("method", "each", "splits", "least"),
    [("patterns", 5, 20, 0.995), ("dcv", 5, 20, 0.995), ("patterns", 1, 50, 0.91)],
)
def test_orl(cli, data, method, each, splits, least):
    options = "--method", method, "--train-per-person", each, "--splits", splits
    assert cli.json("evaluate", data / "orl", *options)["rank1"] >= least


@pytest.mark.parametrize(
    ("method", "each", "least"), [("patterns", 5, 0.88), ("dcv", 5, 0.88), ("patterns", 1, 0.55)]
)
def test_orl_with_strangers(cli, data, method, each, least):
    options = "--method", method, "--train-per-person", each, "--splits", 10, "--open-set"
    found = cli.json("evaluate", data / "orl", *options)["open_set"]
    assert found["enrolled"] == 25
    assert found["strangers_named"] <= 0.01 and found["known_named_rightly"] >= least


@pytest.mark.parametrize("count", [1, 3])
def test_orl_with_few_people_enrolled(cli, data, count):
    for person in range(1, count + 1):
        cli(
            "enroll", "m.fgm", f"s{person}", *(data / f"orl/s{person}/{n}.pgm" for n in range(1, 6))
        )
    found = cli.json("identify", "m.fgm", *(data / f"orl/s{person}" for person in range(4, 41)))
    assert sum(match["label"] is not None for match in found) <= 0.01 * len(found)


@pytest.mark.parametrize(("matcher", "least"), [("intersection", 0.7), ("bfld", 0.83)])
def test_scrapshots_leaving_one_out(cli, data, matcher, least):
    assert (
        cli.json("evaluate", data / "scrapshots", "--leave-one-out", "--matcher", matcher)["rank1"]
        >= least
    )


@pytest.mark.parametrize(("count", "each"), [(1, 3), (3, 1), (9, 3), (20, 3)])
@pytest.mark.parametrize("kind", ["oval", "scrapshots"])
def test_few_strangers_are_named(data, kind, count, each, rng):
    found = read_dataset(data / ("orl" if kind == "oval" else kind))
    items = (
        [in_oval(read_image(path)[12:100, 6:86]) for path in found.items]
        if kind == "oval"
        else found.items
    )
    faces, labels, named = LocalGaborRecognizer().describe(items), found.labels, []
    for _ in range(6):
        chosen = rng.permutation(np.unique(labels))[:count]
        rows = np.concatenate(
            [rng.permutation(np.flatnonzero(labels == one))[:each] for one in chosen]
        )
        model = LocalGaborRecognizer(matcher="intersection").fit(faces[rows], labels[rows])
        named += names(
            model.identify(faces[rng.permutation(np.flatnonzero(~np.isin(labels, chosen)))[:60]])
        )
    assert named.count(None) >= 0.97 * len(named)
