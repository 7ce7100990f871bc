"""Accuracy on real faces, which the project does not ship."""

import pytest


@pytest.mark.parametrize("method", ["patterns", "dcv"])
def test_orl_from_five_images(cli, data, method):
    found = cli.json("evaluate", data / "orl", "--splits", 20, "--method", method, "--open-set")
    assert found["rank1"] >= 0.992
    assert found["open_set"]["enrolled"] == 25
    assert found["open_set"]["strangers_named"] <= 0.03
    assert found["open_set"]["known_named_rightly"] >= 0.8


def test_orl_from_one_image(cli, data):
    found = cli.json(
        "evaluate", data / "orl", "--train-per-person", 1, "--splits", 50, "--open-set"
    )
    assert found["rank1"] >= 0.87
    assert found["open_set"]["strangers_named"] <= 0.05


@pytest.mark.parametrize("count", [1, 3])
def test_orl_with_few_people_enrolled(cli, data, count):
    for person in range(1, count + 1):
        cli(
            "enroll", "m.fgm", f"s{person}", *(data / f"orl/s{person}/{n}.pgm" for n in range(1, 6))
        )
    found = cli.json("identify", "m.fgm", *(data / f"orl/s{person}" for person in range(4, 41)))
    assert sum(match["label"] is not None for match in found) <= 0.05 * len(found)


@pytest.mark.parametrize(("matcher", "least"), [("intersection", 0.66), ("bfld", 0.78)])
def test_scrapshots_leaving_one_out(cli, data, matcher, least):
    assert (
        cli.json("evaluate", data / "scrapshots", "--leave-one-out", "--matcher", matcher)["rank1"]
        >= least
    )
