"""The compiled core checks every buffer before C touches it."""

import numpy as np
import pytest

from fastgabor import GaborBank
from fastgabor._runtime import native
from fastgabor._runtime.arrays import aligned
from fastgabor.filtering.separable import _families

import naive

pytestmark = pytest.mark.skipif(native.core is None, reason="csrc was not compiled")


def job_arguments(variant, height=5, width=19):
    """Buffers of exactly the least size, so that a sanitizer sees any step past them."""
    (family,) = _families(GaborBank(1, 4, window=7), (0, 1, 2, 3))
    return {
        "variant": variant,
        "families": (family.compiled,),
        "padded": np.ones((height + 6, -(-width // 16) * 16 + 6), np.float32),
        "twin": np.arange(-3, height + 3, dtype=np.int32),
        "top": 3,
        "left": 3,
        "height": height,
        "width": width,
        "work": aligned((family.compiled.work_floats(height),), np.float32),
    }


@pytest.mark.parametrize("name", [name for name in native.VARIANTS if name != "none"])
def test_exact_buffers_suffice(name, rng):
    variant = native.VARIANTS[name]
    for height, width in rng.integers(1, 40, (60, 2)).tolist():
        out = np.full((4, height, width), np.nan, np.float32)
        native.core.Job(**job_arguments(variant, height, width)).write_magnitudes(
            out, np.arange(4), np.ones(4), 0, 0
        )
        assert out.max() < 1e-6  # Zero-sum filters on a constant image.

        a, b = (rng.integers(0, 256, (rows, 7 * width), np.uint8) for rows in (height, 5))
        segments = np.array(
            [[0, width, 3, 0], [width, 4 * width, 2, 0], [5 * width, 2 * width, 1, 1]]
        )
        found, rows = np.zeros((2, height, 3), np.int64), np.array([4, 0, 4])
        variant.distances(a, b, rows, segments, found)
        np.testing.assert_array_equal(found, naive.segment_distances(a, b[rows], segments))


@pytest.mark.parametrize(
    "change",
    [
        {"top": 2},
        {"left": 4},
        {"height": 6},
        {"width": 33},
        {"work": np.zeros(16, np.float32)},
        {"twin": np.full(11, 9, np.int32)},
        {"families": ()},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_job_refuses_buffers_that_do_not_fit(change):
    with pytest.raises(ValueError, match="bad"):
        native.core.Job(**job_arguments(native.VARIANTS["baseline"]) | change)


@pytest.mark.parametrize(
    ("row", "segment"),
    [(2, [0, 8, 1, 0]), (-1, [0, 8, 1, 0]), (0, [1, 8, 1, 0]), (0, [0, 8, 1, 1])],
)
def test_distances_refuse_places_outside_the_arrays(row, segment):
    rows, out = np.zeros((2, 8), np.uint8), np.zeros((1, 2, 1), np.int64)
    with pytest.raises(ValueError, match="bad"):
        native.VARIANTS["baseline"].distances(rows, rows, np.array([row]), np.array([segment]), out)
