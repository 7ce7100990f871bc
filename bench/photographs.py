"""The kinds of photograph that recognition is measured on.

A data folder holds the public sets as they are published: orl, scrapshots, yalefaces (Yale A, in
one folder), CroppedYale (Extended Yale B), imm, lfw and UMIST.mat. Kinds whose set is missing are
left out.
"""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import io, ndimage
from skimage import data

import fastgabor as fg
from fastgabor.evaluation.datasets import read_dataset


class Kind(NamedTuple):
    """Labelled photographs from one source."""

    items: list
    labels: np.ndarray
    #: Which may be enrolled, if not all. The others are then the probes.
    enrolled: np.ndarray | None = None


def _read(folder):
    found = read_dataset(folder)
    return Kind(list(found.items), found.labels)


def _only(kind, kept):
    return Kind([kind.items[row] for row in np.flatnonzero(kept)], kind.labels[kept])


def _aligned(kind):
    """By the eyes of the face nearest the middle. Photographs with no face found are left out."""

    def central(path):
        faces = fg.find_faces(path)
        gaps = [np.hypot(*np.mean(f.eyes, 0) - np.divide(f.image.shape[::-1], 2)) for f in faces]
        return faces[np.argmin(gaps)] if faces else None

    faces = [central(path) for path in kind.items]
    return _only(Kind(faces, kind.labels), np.array([face is not None for face in faces]))


def _changed(kind, change):
    return Kind([change(fg.read_image(path)) for path in kind.items], kind.labels)


def in_oval(image):
    """With black corners."""
    y, x = np.ogrid[-1 : 1 : len(image) * 1j, -1 : 1 : image.shape[1] * 1j]
    return image * (x**2 + y**2 < 0.9)


def furniture():
    """A drawn room."""
    room, rng = np.full((180, 240), 140.0), np.random.default_rng(0)
    for y, x, height, width, shade in rng.integers(4, (170, 230, 70, 70, 250), (60, 5)):
        room[y : y + height, x : x + width] = shade
    return room


def _webcam(folder, room, zoom, shake):
    """Each face at about the middle of one camera's frame, which moves by `shake` pixels."""
    rng = np.random.default_rng(0)

    def frame(face):
        face = ndimage.zoom(face, zoom, order=1)
        scene = ndimage.shift(room.astype(float), rng.normal(0, shake, 2), order=1, mode="nearest")
        top, left = (np.subtract(room.shape, face.shape) / 2 + rng.normal(0, 3, 2)).astype(int)
        place = scene[top : top + len(face), left : left + face.shape[1]]
        place[...] = np.where(in_oval(np.ones(face.shape)), face, place)
        return ndimage.gaussian_filter(scene, 0.6) + rng.normal(0, 2, room.shape)

    return _changed(_read(folder), frame)


def _video(folder):
    """Five slightly shifted frames of each person's first photograph, to enrol."""
    kind, rng = _read(folder), np.random.default_rng(0)
    people, firsts = np.unique(kind.labels, return_index=True)
    frames = [
        ndimage.shift(image, rng.normal(0, 1, 2), order=1, mode="nearest")
        + rng.normal(0, 2, image.shape)
        for image in (fg.read_image(kind.items[row]) for row in firsts.repeat(5))
    ]
    rest = _only(kind, ~np.isin(np.arange(len(kind.labels)), firsts))
    labels = np.append(people.repeat(5), rest.labels)
    return Kind(frames + rest.items, labels, np.arange(len(labels)) < len(frames))


def _yale_a(folder):
    kind = _read(folder)
    return _only(kind, np.array([not path.endswith("glasses.gif") for path in kind.items]))


def light_angles(kind):
    """How far from the camera's axis each light of Extended Yale B stood, in degrees."""
    angles = [re.search(r"A([+-]\d+)E([+-]\d+)", path).groups() for path in kind.items]
    return np.degrees(np.arccos(np.cos(np.radians(np.array(angles, float))).prod(axis=1)))


def _yale_b_even(folder):
    kind = _read(folder)
    return _only(kind, light_angles(kind) < 21)


def _yale_b_any(folder):
    kind = _read(folder)
    return _only(kind, np.random.default_rng(0).random(len(kind.labels)) < 0.16)


def _yale_b_hard(folder):
    """Each person's most even photograph to enrol, and a quarter of those in all other lights."""
    kind = _read(folder)
    angles = light_angles(kind)
    kept = (angles == 0) | (np.random.default_rng(0).random(len(angles)) < 0.25)
    return _only(kind, kept)._replace(enrolled=angles[kept] == 0)


def _umist(file):
    stored = io.loadmat(file)
    labels = np.char.mod("%d", stored["label"].ravel())
    return Kind(list(np.moveaxis(stored["x"], 2, 0)), labels)


def _imm(folder):
    paths = sorted(folder.glob("*.jpg"))
    return Kind(paths, np.array([path.name[:2] for path in paths]))


def _imm_aligned(folder):
    def eyes(path):
        lines = [line.split() for line in path.with_suffix(".asf").read_text().splitlines()]
        points = np.array([line[:4] for line in lines if len(line) > 6 and line[0] != "#"], float)
        return [points[points[:, 0] == eye, 2:].mean(axis=0) * (640, 480) for eye in (2, 1)]

    kind = _imm(folder)
    return Kind([fg.Face(path, eyes(path)) for path in kind.items], kind.labels)


def _lfw(folder, initials):
    """Eight photographs each of 60 people."""
    people = [sorted(person.glob("*.jpg"))[:8] for person in sorted(folder.glob(f"{initials}*"))]
    people = [paths for paths in people if len(paths) == 8]
    paths = [people[at] for at in np.linspace(0, len(people) - 1, 60).astype(int)]
    paths = [path for some in paths for path in some]
    return _aligned(Kind(paths, np.array([path.parent.name for path in paths])))


def _tight(kind):
    """As plain crops from `align_face`."""
    return Kind([fg.align_face(face.image, face.eyes) for face in kind.items], kind.labels)


#: Each kind's folder and reader. The defaults were chosen on these.
KINDS = {
    "ORL": ("orl", _read),
    "ORL, oval": ("orl", lambda folder: _changed(_read(folder), in_oval)),
    "ORL, room": ("orl", lambda folder: _webcam(folder, furniture(), 1.0, 0)),
    "ORL, shaky": ("orl", lambda folder: _webcam(folder, data.coins()[:180, :240], 1.25, 2)),
    "ORL, close": ("orl", lambda folder: _webcam(folder, data.brick()[:360:2, :480:2], 1.45, 0.3)),
    "ORL, video": ("orl", _video),
    "Scrapshots": ("scrapshots", _read),
    "Yale A": ("yalefaces", _yale_a),
    "Yale A, aligned": ("yalefaces", lambda folder: _aligned(_yale_a(folder))),
    "Yale B, even": ("CroppedYale", _yale_b_even),
    "Yale B, any": ("CroppedYale", _yale_b_any),
    "Yale B, hard": ("CroppedYale", _yale_b_hard),
    "UMIST": ("UMIST.mat", _umist),
    "IMM": ("imm", _imm),
    "IMM, aligned": ("imm", _imm_aligned),
    "IMM, tight": ("imm", lambda folder: _tight(_imm_aligned(folder))),
    "LFW A-M": ("lfw", lambda folder: _lfw(folder, "[A-M]")),
}
#: These chose nothing.
HELD_OUT = {
    "LFW N-Z": ("lfw", lambda folder: _lfw(folder, "[N-Z]")),
    "LFW N-Z, tight": ("lfw", lambda folder: _tight(_lfw(folder, "[N-Z]"))),
}


def read_kinds(root, kinds=KINDS | HELD_OUT):
    """Each kind whose set is in the folder, by name."""
    found = ((name, Path(root, folder), read) for name, (folder, read) in kinds.items())
    return {name: read(folder) for name, folder, read in found if folder.exists()}
