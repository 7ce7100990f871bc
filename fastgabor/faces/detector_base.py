"""What the detectors share: the records that they return, and access to OpenCV."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import needs_extra
from .._runtime.forks import unforked
from .._runtime.threads import free_threads, process_lock


class Sighting(NamedTuple):
    """A face, in the pixels of the photograph."""

    #: (2, 2), as ((x, y), (x, y)).
    eyes: Array
    #: (x, y, width, height), which may pass the photograph's edge.
    box: Array
    confidence: float


class Sweep(NamedTuple):
    """One pass over a photograph. Detectors make these from large faces to small."""

    #: No face of this size or more remains to be found.
    size: float
    #: The faces that it and the earlier sweeps found.
    sightings: list[Sighting]


def is_seen(box: Array, seen: list[Sighting]) -> bool:
    """Whether a box's centre lies within a face in `seen`, or such a face's centre in the box."""
    boxes = np.reshape([one.box for one in seen], (-1, 4))
    apart = np.abs(box[:2] + box[2:] / 2 - boxes[:, :2] - boxes[:, 2:] / 2)
    return bool((apart < np.maximum(box[2:], boxes[:, 2:]) / 2).all(axis=1).any())


def opencv() -> Any:
    """The `cv2` module."""
    with needs_extra("detect", "Finding faces"):
        import cv2
    return cv2


class _Searches:
    """The number of searches under way, and OpenCV's number of threads before the first began."""

    count = 0
    threads_before = 0


@contextmanager
def opencv_threads(n_jobs: int | None) -> Iterator[None]:
    """Limit OpenCV to `n_jobs` threads. The limit is process-wide: overlapping calls share it.

    A fork waits for the block to end, since OpenCV has locks of its own.
    """
    cv2 = opencv()
    threads = free_threads(n_jobs)
    with unforked():
        with process_lock:
            if not _Searches.count:
                _Searches.threads_before = cv2.getNumThreads()
                cv2.setNumThreads(threads)
            _Searches.count += 1
        try:
            yield
        finally:
            with process_lock:
                _Searches.count -= 1
                if not _Searches.count:
                    cv2.setNumThreads(_Searches.threads_before)
