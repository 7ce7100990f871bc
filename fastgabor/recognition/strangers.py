"""Calibrates on a user's strangers: leaves out who is enrolled, and counts the people."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from ..faces.face_batch import FaceBatch, as_collection
from ..images.collection import name_of
from ..matching.layout import Layout
from . import open_set
from .calibration import LEAST_PEOPLE, LEAST_STRANGERS, Calibration, Tail
from .state import State

#: Some faces, and their margins (faces, tests) in a search.
type _Batch = tuple[FaceBatch, Array]

# The people are counted in a sample of this many images, which are also paired up for `verify`.
_MOST_SAMPLED = 500
# A face is taken for an enrolled person's if it passes the test, and also lies this many robust
# deviations above the others. Where strangers pass too, as on a poor camera, they do not stand out.
_OUTLYING = 3
# Images are of one person if on average they score this much above what they do for other people,
# or if they score over _ALIKE, as only frames of one scene do.
_LEAD = 0.025
_ALIKE = 0.9
# An image's score for other people is this quantile of its scores. The median would not do if it
# shows one of only two people.
_OTHERS = 0.25


def calibrations_from(
    state: State, items: Any, batches: Iterable[_Batch], n_jobs: int | None
) -> tuple[Calibration, Calibration]:
    """For searches and for pairs. The `batches` are the `items`, in order."""
    margins, sampled = _gathered(batches, len(items))

    # Copies of one image have equal margins, and count once.
    rows = np.unique(margins[:, 1], return_index=True)[1]
    rows = rows[~np.isnan(margins[rows, 1])]
    if len(rows) >= LEAST_STRANGERS:
        is_enrolled = are_enrolled(margins[rows])
        _warn_of_enrolled(items, np.sort(rows[is_enrolled]))
        rows = rows[~is_enrolled]
    sample = [face for row, face in sampled.items() if row in rows]
    if len(sample) < LEAST_STRANGERS:
        raise InputError(
            f"calibrating needs at least {LEAST_STRANGERS} different images of strangers,"
            f" not {len(sample)}"
        )

    faces = as_collection(sample)
    templates = np.array([probe.features for probe in state.standard_probes(faces)])
    people = count_people(open_set.standard_of(state), templates)
    if people < LEAST_PEOPLE:
        noun = "person" if people == 1 else "people"
        raise InputError(
            f"these {len(rows):,} images seem to show only {people} different {noun}:"
            f" calibrating needs {LEAST_PEOPLE} or more, and better 50"
        )
    searches = Calibration(*(Tail.of(test, people) for test in margins[rows].T))
    pair_margins = open_set.pair_margins(state, faces, n_jobs)
    return searches, Calibration(*map(Tail.of_pairs, pair_margins.T))


def _gathered(batches: Iterable[_Batch], count: int) -> tuple[Array, dict[int, FaceBatch]]:
    """All `count` faces' margins, with NaN for blank ones, and an even sample of them by row.

    A stream can be read only once, so both come from one pass.
    """
    wanted = np.linspace(0, count - 1, min(count, _MOST_SAMPLED), dtype=int)
    parts = [np.empty((0, 2))]
    done = 0
    sampled: dict[int, FaceBatch] = {}
    for faces, margins in batches:
        parts.append(np.where(faces.plausible[:, None], margins, np.nan))
        is_here = (wanted >= done) & (wanted < done + len(faces))
        for row in wanted[is_here].tolist():
            sampled[row] = faces[row - done]
        done += len(faces)
    return np.concatenate(parts), sampled


def _warn_of_enrolled(items: Any, rows: Array) -> None:
    if len(rows):
        first = int(rows[0])
        name = f"image {first}" if isinstance(items, FaceBatch) else name_of(items[first], first)
        warnings.warn(
            f"left out {len(rows):,} of the strangers' images, such as {name}: they look like"
            " people who are enrolled",
            stacklevel=4,
        )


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
