"""A job's record changes with whatever changes its rows."""

from dataclasses import replace

import numpy as np
import pytest

import fastgabor as fg
from fastgabor.batch.extraction import choose_extraction
from fastgabor.faces.preparation import Preparation

from helpers import save


@pytest.fixture(scope="module")
def embedding(people):
    images, labels = people
    descriptor = fg.LocalGaborPatterns("lgxp", grid=(4, 4))
    model = fg.LocalGaborRecognizer(descriptor=descriptor, matcher="bfld")
    model.fit(images[:6, :2].reshape(-1, 88, 80), labels[:6, :2].ravel())
    return choose_extraction(model, Preparation(), False, None)


def changed_last(array):
    array = array.copy()
    array.flat[-1] += 1
    return array


def test_every_part_of_a_projection_is_in_the_record(embedding):
    matcher = embedding.extractor
    *components, last = matcher.components
    others = [
        replace(matcher, mean=changed_last(matcher.mean)),
        replace(matcher, scales=changed_last(matcher.scales)),
        replace(matcher, components=[*components, changed_last(last)]),
    ]
    extractions = [embedding, *(replace(embedding, extractor=other) for other in others)]
    for framing in {"wide", "paper"} - {embedding.preparation.framing}:
        preparation = replace(embedding.preparation, framing=framing)
        extractions.append(replace(embedding, preparation=preparation))
    assert len({one.parameters()["projection_sha256"] for one in extractions}) == 5


NATIVE = {"size": None, "illumination": None, "detector": None}
LBP = {
    "features": "LocalBinaryPatterns",
    "completed": False,
    "grid": [1, 1],
    "method": "uniform",
    "norm": "sqrt",
    "scales": [[8, 1], [16, 2], [24, 3]],
    "counts": False,
    **NATIVE,
}


@pytest.mark.parametrize(
    ("options", "more"),
    [
        (("--scaled",), {}),
        ((), {"raw": True}),
        (("--no-data", "7"), {"raw": True, "no_data": 7}),
        (("--scaled", "--no-data", "false"), {"no_data": False}),
        (("--scaled", "--bands"), {"bands": 3}),
        (("--scaled", "--border", "zero"), {"border": "zero"}),
        (("--scaled", "--regions", "labels"), {"regions": True}),
        (
            ("--scaled", "--size", "9x8", "--illumination", "gamma"),
            {"size": [9, 8], "illumination": "gamma"},
        ),
    ],
)
def test_each_option_that_changes_the_rows_is_recorded(cli, rng, options, more):
    save("a.png", rng.integers(0, 256, (20, 20, 3), np.uint8))
    save("labels/a.png", np.ones((20, 20), np.uint8))
    record = cli.json("extract", "a.png", "-o", "t.parquet", "--features", "lbp", *options)
    assert record["parameters"] == LBP | more


def test_raw_and_scaled_jobs_do_not_resume_each_other(cli, rng):
    command = "extract", save("a.png", rng.integers(0, 999, (20, 20), np.uint16)), "-o", "f.npy"
    cli(*command, "--grid", "1", "--scaled")
    assert "parameters have changed" in cli.error(*command, "--grid", "1", "--raw", "--resume")


def test_joined_textures_are_recorded_in_their_order(cli, rng):
    image = save("a.png", rng.integers(0, 256, (20, 20), np.uint8))
    record = cli.json("extract", image, "-o", "f.npy", "--features", "lbp, texture", "--grid", "2")
    parts = record["parameters"]["features"]
    assert [part["features"] for part in parts] == ["LocalBinaryPatterns", "GaborTexture"]
    assert [part["grid"] for part in parts] == [[2, 2], [2, 2]]
