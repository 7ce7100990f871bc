"""The table of what `extract --features` can name, and the names of each kind's columns."""

import os

import numpy as np
import pyarrow.parquet as pq
import pytest

import fastgabor as fg
from fastgabor.cli.feature_kinds import FEATURE_KINDS, FeatureKind
from fastgabor.features.base import Extractor

from helpers import save

TEXTURE = "--features", "texture"


class Extremes(Extractor):
    def __init__(self, names=("least", "most"), n_jobs=None):
        self.names = names
        self.n_jobs = n_jobs

    def checked(self):
        return self.names

    def transform(self, X):
        return np.float32([[image.min(), image.max()] for image in X])

    def get_feature_names_out(self, input_features=None):
        return np.array(self.names, object)


@pytest.fixture
def image(cli, rng):
    return save("a.png", rng.integers(3, 200, (20, 28, 3), np.uint8))


def columns(cli, image, *options):
    cli("extract", image, "-o", "t.parquet", "--force", *options)
    return pq.read_schema("t.parquet").names[2:]


def test_one_row_of_the_table_makes_a_kind(cli, image, monkeypatch):
    monkeypatch.setitem(FEATURE_KINDS, "extremes", FeatureKind(lambda settings: Extremes()))
    names = columns(cli, image, "--features", "extremes", "--bands")
    assert names == [f"band{band}_{name}" for band in range(3) for name in ("least", "most")]
    pixels = fg.read_array(image)
    expected = np.column_stack([pixels.min(axis=(0, 1)), pixels.max(axis=(0, 1))]).reshape(1, 6)
    np.testing.assert_array_equal(fg.load_features("t.parquet").features, expected)
    command = "extract", image, "-o", "f.npy", "--features", "extremes"
    assert "--grid does not apply to --features extremes" in cli.error(*command, "--grid", "2")


@pytest.mark.parametrize("names", [("a", "a"), ("a",), ("a", "b", "a"), ("a", "region")])
def test_names_that_would_lose_a_column_are_refused(cli, image, monkeypatch, names):
    monkeypatch.setitem(FEATURE_KINDS, "extremes", FeatureKind(lambda settings: Extremes(names)))
    error = cli.error("extract", image, "-o", "t.parquet", "--features", "extremes")
    assert "a name of its own" in error and os.listdir() == ["a.png"]


@pytest.mark.parametrize(("size", "count"), [("native", 5 * 7), ("8x12", 2 * 3)])
def test_wavelet_columns_are_named_for_the_prepared_size(cli, image, size, count):
    names = columns(cli, image, "--features", "wavelet", "--source", "pixels", "--size", size)
    assert names == [f"pixels_ll{at}" for at in range(count)]


def test_an_embedding_s_columns_are_numbered(cli, folder, image):
    cli("train", folder, "-o", "m.fgm", "--grid", "4x4", "--matcher", "bfld")
    length = fg.load("m.fgm").embed([image]).shape[1]
    assert columns(cli, image, "--model", "m.fgm") == [f"embedding{at}" for at in range(length)]


@pytest.mark.parametrize(
    ("name", "bank"), [("default", fg.GaborBank()), ("textures", fg.GaborBank.for_textures())]
)
def test_banks_have_the_names_that_python_gives_them(cli, image, name, bank):
    cli("extract", image, "-o", "f.npy", *TEXTURE, "--bank", name)
    np.testing.assert_array_equal(np.load("f.npy"), fg.GaborTexture(bank).transform([image]))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((*TEXTURE, "--bank", "faces"), "--bank must be one of 'default', 'textures'"),
        (("--features", "wavelet,lbp"), "patterns, wavelet, texture, lbp or texture,lbp"),
        (("--features", "gabor"), "not 'gabor'"),
        (("--bank", "textures"), "--bank does not apply to --features patterns"),
        ((*TEXTURE, "--model", "m.fgm"), "not both"),
        (("--model", "m.fgm", "--size", "9"), "--size does not apply to --model"),
        (("--pages", "some"), "--pages must be one of"),
    ],
)
def test_what_the_table_does_not_offer_is_refused(cli, image, options, words):
    assert words in cli.error("extract", image, "-o", "f.npy", *options)


def test_help_gives_each_kind_s_defaults(cli):
    text = " ".join(cli("extract", "--help").split())
    assert "88x80 for patterns; 112x92 for wavelet; native for texture, lbp" in text
    assert "gamma for patterns, wavelet; none for texture, lbp" in text
