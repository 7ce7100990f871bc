"""Examines the images that a user calibrates on: who is enrolled, and how many people there are."""

import numpy as np

from .._runtime.arrays import Array
from ..matching.layout import Layout

# A face is taken for an enrolled person's if it passes the test, and also lies this many robust
# deviations above the others. Where strangers pass too, as on a poor camera, they do not stand out.
_OUTLYING = 3
# Images are of one person if on average they score this much above what they do for other people,
# or if they score over _ALIKE, as only frames of one scene do.
_LEAD, _ALIKE = 0.025, 0.9
# An image's score for other people is this quantile of its scores. The median would not do if it
# shows one of only two people.
_OTHERS = 0.25


def are_enrolled(margins: Array) -> Array:
    """Which faces are not strangers at all, from their margins (faces, tests)."""
    standing, floor = margins.T
    # The first test says more, but does not apply where one person is enrolled alone.
    margin = standing if np.isfinite(standing).all() else floor
    middle = np.median(margin)
    deviation = 1.4826 * np.median(np.abs(margin - middle))
    return (margin >= 0) & (margin > middle + _OUTLYING * deviation)


def count_people(layout: Layout, templates: Array) -> int:
    """About how many different people some standard templates show."""
    from scipy.cluster import hierarchy  # Slow to import, and only calibrating needs it.

    count = len(templates)
    scores = layout.unshifted(layout.with_mirrors(templates), templates, np.arange(count))
    scores = (scores + scores.T) / 2
    others = scores[~np.eye(count, dtype=bool)].reshape(count, -1)
    levels = np.quantile(others, _OTHERS, axis=1)
    needed = np.minimum((levels[:, None] + levels) / 2 + _LEAD, _ALIKE)
    # Two groups are one person while their mean distance is at most 1.
    distances = (1 + needed - scores)[np.triu_indices(count, 1)]
    return int(hierarchy.fcluster(hierarchy.linkage(distances, "average"), 1, "distance").max())
