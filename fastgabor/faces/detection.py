"""Finds the faces in a photograph, and picks its subject."""

import math
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.checks import check_number
from .._runtime.errors import ImageError, InputError
from ..images.collection import Item, load_colour, load_gray
from ..images.pixels import check_finite
from ..images.read_image import AS_VIEWED, Reading
from . import cascades, yunet
from .alignment import Face
from .detector_base import Sighting, opencv_threads

#: Takes a grey float32 image. Gives one face's ((x, y), (x, y)), a list of those, or None.
type Detector = Callable[[Array], Any]

DETECTORS = {"opencv": cascades, "yunet": yunet}
#: Faces of this many pixels are found, unless the caller gives another size.
MIN_SIZE = 40
# A photograph's subject is a face at least this many times as large as any other, along a side.
_SUBJECT = 1.5


def check_detector(detector: Any) -> None:
    if not (callable(detector) or (isinstance(detector, str) and detector in DETECTORS)):
        raise InputError(f"detector must be 'opencv', 'yunet' or a callable, not {detector!r}")


def find_faces(
    image: Item,
    detector: Detector | str = "opencv",
    *,
    min_size: float | None = None,
    n_jobs: int | None = None,
) -> list[Face]:
    """Find every face in an image, ready for a recogniser.

    Parameters
    ----------
    image : array (H, W) or (H, W, 3 or 4), or whatever `read_image` takes
        Colour is RGB.
    detector : "opencv", "yunet" or a callable
        Both names need the `detect` extra. "opencv" is Haar cascades, for upright faces. "yunet"
        is quicker and finds more, and downloads a file of 230 KB on first use. A callable gets a
        grey float32 array, and returns ((x, y), (x, y)) for one face, a list of those, or None.
    min_size : float, optional
        Leave out faces whose boxes are shorter than this many pixels. A search takes time in
        proportion to the image's area over the square of this. By default every face of 40 pixels
        is looked for, and smaller ones are given if they are seen. It does not apply to a callable.
    n_jobs : int, optional
        Threads; by default every usable core.

    Returns
    -------
    list of Face
        From left to right, each with `eyes`, `box` and `confidence`.

    References
    ----------
    W. Wu, H. Peng and S. Yu, "YuNet: A Tiny Millisecond-level Face Detector", Machine
    Intelligence Research 20, 2023.

    Examples
    --------
    >>> import fastgabor as fg
    >>> from skimage import data
    >>> (face,) = fg.find_faces(data.astronaut())
    >>> x, y, width, height = face.box
    >>> all(x < eye[0] < x + width for eye in face.eyes)
    True
    """
    least = MIN_SIZE if min_size is None else check_number("min_size", min_size, 10, math.inf)
    sweeps = list(_search(image, detector, least, AS_VIEWED, n_jobs))
    _, faces = sweeps[-1]
    if min_size is not None:
        faces = [face for face in faces if face.box is None or max(face.box[2:]) >= least]
    return sorted(faces, key=lambda face: face.eyes)


def only_face(
    image: Item, detector: Detector | str, reading: Reading = AS_VIEWED, n_jobs: int | None = 1
) -> Face:
    """The only face in an image, or the one that is much the largest."""
    faces: list[Face] = []
    with closing(_search(image, detector, MIN_SIZE, reading, n_jobs)) as search:
        for size, faces in search:
            if faces and _size(max(faces, key=_size)) >= _SUBJECT * size:
                break  # The faces that remain to be found are too small to be rivals.
    if not faces:
        raise ImageError("no face found")
    subject = max(faces, key=_size)
    rivals = [face for face in faces if _SUBJECT * _size(face) > _size(subject)]
    if len(rivals) > 1:
        raise ImageError(
            f"{len(rivals)} faces of about one size found where one is needed; crop the picture"
        )
    return subject


def _size(face: Face) -> float:
    return math.dist(*face.eyes) if face.box is None else math.sqrt(face.box[2] * face.box[3])


def _search(
    image: Item, detector: Detector | str, least: float, reading: Reading, n_jobs: int | None
) -> Generator[tuple[float, list[Face]]]:
    """After each sweep, yield the size that has been searched down to, and all faces so far."""
    check_detector(detector)
    if callable(detector):
        gray = _checked(load_gray(image, reading))
        yield 0, [Face(gray, eyes) for eyes in _as_eyes(detector(gray))]
        return
    module = DETECTORS[detector]
    if module.COLOUR:
        gray, shown = load_colour(image, reading)
        gray = _checked(gray)
    else:
        gray = shown = _checked(load_gray(image, reading))
    sweeps = module.search(shown, least)
    while True:
        # The block ends before each yield, because the caller may never ask for the next sweep.
        with opencv_threads(n_jobs):
            sweep = next(sweeps, None)
        if sweep is None:
            return
        yield sweep.size, [_as_face(gray, one) for one in sweep.sightings]


def _checked(gray: Array) -> Array:
    check_finite(gray)
    return gray.astype(np.float32, copy=False)


def _as_eyes(found: Any) -> Any:
    if found is None:
        return []
    try:
        return np.asarray(found, np.float64).reshape(-1, 2, 2).tolist()
    except TypeError, ValueError:
        raise InputError(f"a detector must return eyes ((x, y), (x, y)), not {found!r}") from None


def _as_face(gray: Array, one: Sighting) -> Face:
    """A sighting as a `Face`, with its eyes and box clipped to the image."""
    size = np.array(gray.shape[::-1])
    corners = np.array([one.box[:2], one.box[:2] + one.box[2:]]).clip(0, size)
    (left, top), (right, bottom) = corners.round().astype(int).tolist()
    box = left, top, right - left, bottom - top
    return Face(gray, one.eyes.clip(0, size - 1).tolist(), box, float(one.confidence))
