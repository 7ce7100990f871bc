"""Matching against its peers."""

import numpy as np

import fastgabor as fg

import baselines


def test_intersection(race):
    counts = fg.LocalGaborPatterns().histograms(fg.generate_faces(60, 5)[0]).reshape(300, -1)
    a, b = counts[:100], counts[100:]
    jobs = (
        lambda: baselines.norm_intersection(a, b),
        lambda: fg.histogram_intersection(a, b, n_jobs=1),
    )
    np.testing.assert_array_equal(jobs[0](), jobs[1]())
    race("Histogram intersection, 100 x 200 pairs", "cv2.norm L1", *jobs, items=1, must=3, goal=4)
