"""The compiled core agrees with Python about its records, and checks what Python hands it."""

import sysconfig

import numpy as np
import pytest

from fastgabor._runtime import native
from fastgabor.filtering.engines import direct, separable

import naive
from helpers import run_python


def test_records_have_the_sizes_of_their_structs():
    assert {
        "pass": separable.PASS.itemsize,
        "family": separable.FAMILY.itemsize,
        "kernel": direct.KERNEL.itemsize,
    } == native.core.SIZES


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
def test_distances_match_their_twin(variant, dtype, rng):
    high = min(np.iinfo(dtype).max, 2**48)
    for height, width in rng.integers(1, 40, (60, 2)).tolist():
        a, b = (rng.integers(0, high, (n, 7 * width), dtype, endpoint=True) for n in (height, 5))
        segments = np.array(
            [[0, width, 3, 0], [width, 4 * width, 2, 0], [5 * width, 2 * width, 1, 1]]
        )
        found, rows = np.zeros((2, height, 3), np.int64), np.array([4, 0, 4])
        native.core.add_distances(native.variant, a, b, rows, segments, found)
        np.testing.assert_array_equal(found, naive.segment_distances(a, b[rows], segments))


@pytest.mark.parametrize(
    ("row", "segment"),
    [(2, [0, 8, 1, 0]), (-1, [0, 8, 1, 0]), (0, [1, 8, 1, 0]), (0, [0, 8, 1, 1])],
)
def test_distances_refuse_places_outside_the_arrays(row, segment):
    rows, out = np.zeros((2, 8), np.uint8), np.zeros((1, 2, 1), np.int64)
    with pytest.raises(ValueError, match="bad"):
        native.core.add_distances(
            native.variant, rows, rows, np.array([row]), np.array([segment]), out
        )


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_using_the_package_leaves_the_gil_off():
    code = """if True:
        import sys, fastgabor as fg
        images, labels = fg.generate_faces(2, 2)
        for kind in fg.LocalGaborRecognizer, fg.GaborDCVRecognizer:
            kind().fit(images, labels).identify(images)
        print(sys._is_gil_enabled())"""
    ended = run_python(code)
    assert ended.stdout == "False\n", ended.stderr
