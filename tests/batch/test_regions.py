"""`extract --regions` on volumes, whose slices are the pages of a file."""

from pathlib import Path

import numpy as np
import pytest
import tifffile

import fastgabor as fg

COMMAND = "extract", "v.tif", "--regions", "labels", "--features", "lbp", "-o", "t.parquet"


@pytest.fixture
def labels(cli, rng):
    made = rng.integers(0, 3, (2, 20, 24), np.int32)
    Path("labels").mkdir()
    tifffile.imwrite("labels/v.tif", made, photometric="minisblack")
    return made


def test_a_volume_gives_one_row_for_each_region(cli, rng, labels):
    volume = rng.integers(0, 999, labels.shape, np.uint16)
    tifffile.imwrite("v.tif", volume, photometric="minisblack")
    cli(*COMMAND)
    store = fg.load_features("t.parquet")
    assert store.regions.tolist() == [1, 2]
    _, expected = fg.LocalBinaryPatterns().regions(volume, labels)
    np.testing.assert_array_equal(store.features, expected)


def test_a_volume_s_bands_are_described_apart(cli, rng, labels):
    volume = rng.integers(0, 256, (*labels.shape, 3), np.uint8)
    tifffile.imwrite("v.tif", volume, photometric="rgb")
    cli(*COMMAND, "--bands")
    by_band = [fg.LocalBinaryPatterns().regions(volume[..., at], labels)[1] for at in range(3)]
    np.testing.assert_array_equal(fg.load_features("t.parquet").features, np.hstack(by_band))


@pytest.mark.parametrize(
    "options", [("--scaled",), ("--pages", "first"), ("--illumination", "gamma")]
)
def test_a_volume_is_only_taken_as_it_is_stored(cli, labels, options):
    tifffile.imwrite("v.tif", labels.astype(np.uint8), photometric="minisblack")
    error = cli.error(*COMMAND, *options)
    assert "a volume, which does not go with --pages, --scaled or --illumination" in error
