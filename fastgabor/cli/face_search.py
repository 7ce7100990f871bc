"""Finds and describes every face in some images, for the commands that take photographs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from . import terminal

# Photographs are searched this many at a time.
_BATCH = 128


class Seen(NamedTuple):
    """One face of an image."""

    path: str
    #: A `Face` without its pixels. Its eyes are None if they are not known.
    face: Any
    #: None for an image in which no face was found.
    described: Any


def each_face(
    recognizer: Any, items: Sequence[Any], skip_bad: bool, min_size: float | None = None
) -> Iterator[list[Seen]]:
    """Every face in the images, in batches."""
    from ..batch.bad_images import attempt_each
    from ..faces.alignment import Face
    from ..faces.detection import find_faces
    from ..images.collection import name_of

    def describe(item: Any) -> list[Seen]:
        path = name_of(item, 0)
        faces = [item]
        if recognizer.detector is not None and not isinstance(item, Face):
            detector = recognizer.detector
            faces = find_faces(item, detector, min_size=min_size, n_jobs=recognizer.n_jobs)
            if not faces:
                return [Seen(path, Face(path, None), None)]
        return [Seen(path, place_of(face, path), recognizer.describe([face])) for face in faces]

    def place_of(face: Any, path: str) -> Face:
        return replace(face, image=path) if isinstance(face, Face) else Face(path, None)

    for at in range(0, len(items), _BATCH):
        found, skipped = attempt_each(
            describe, items[at : at + _BATCH], skip_bad, recognizer.n_jobs
        )
        terminal.list_skipped(skipped.values())
        yield [face for faces in found.values() for face in faces]
