"""The kernels of `fastgabor.matching`, beside their slow twins."""

import numpy as np
import pytest

from fastgabor import GaborBank, LocalGaborPatterns, LocalGaborRecognizer
from fastgabor.matching.distances import weighted_distances
from fastgabor.matching.sketches import Sketcher

import naive


def layout_of(descriptor=None, **options):
    return LocalGaborRecognizer(descriptor, **options)._blank().intersection.layout


@pytest.mark.parametrize("seed", range(6))
def test_sketches_match_their_twin(variant, seed):
    rng = np.random.default_rng(seed)
    scales, grid = 1 + seed, tuple(rng.integers(2, 8, 2))
    size, blocks = tuple(rng.integers(16, 70, 2)), tuple(rng.integers(1, grid, endpoint=True))
    descriptor = LocalGaborPatterns(bank=GaborBank(scales, 4), grid=grid, neighbors=4 << seed % 2)
    layout = layout_of(descriptor, size=size, blocks=blocks)
    counts = descriptor.histograms(rng.random((3, *size)))
    sketcher = Sketcher(layout)
    found = sketcher.sketch(counts.reshape(3, -1), 2).reshape(3, len(sketcher.block_order), -1)
    found = found[:, np.argsort(sketcher.block_order)].reshape(3, -1)
    # Only rounding to a byte may lie between them.
    assert np.abs(found - [naive.sketch(one, blocks, 4) for one in counts]).max() < 0.501


@pytest.mark.parametrize("neighbors", [4, 8])
def test_mirrored_counts_match_their_twin(variant, neighbors, rng):
    layout = layout_of(LocalGaborPatterns(neighbors=neighbors, grid=(4, 5)))
    counts = rng.integers(0, 256, (2, *layout.coder.shape), np.uint8)
    found = layout.with_mirrors(counts.reshape(2, -1))[2:]
    np.testing.assert_array_equal(found, [naive.flipped(one, 1).ravel() for one in counts])


def test_upturned_counts_match_their_twin(variant, rng):
    layout = layout_of()
    counts = rng.integers(0, 256, (2, *layout.coder.shape), np.uint8)
    found = np.empty_like(counts).reshape(2, -1)
    layout.upturn(counts.reshape(2, -1), found)
    np.testing.assert_array_equal(found, [naive.flipped(one, 0).ravel() for one in counts])


def test_distances_between_wide_counts_match_their_twin(rng):
    for height, width in (1, 1), (2, 16), (5, 37), (3, 1500):
        a, b = (rng.integers(0, 2**16, (rows, 7 * width), np.uint16) for rows in (height, 5))
        runs = [[0, width, 3, 0], [width, 4 * width, 2, 0], [5 * width, 2 * width, 1, 1]]
        segments, rows = np.array(runs), np.array([4, 0, 4])
        np.testing.assert_array_equal(
            weighted_distances(a, b, rows, segments, 2, 1),
            naive.segment_distances(a, b[rows], segments),
        )
