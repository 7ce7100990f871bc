from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fastgabor import Face, InputError
from fastgabor.cli.annotations import draw, plan_copies
from fastgabor.cli.face_search import Seen

from helpers import save

GREEN = 0x00, 0xE0, 0x60
AMBER = 0xFF, 0xB0, 0x00


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def annotated(face, label, pixels=None):
    if pixels is None:
        pixels = np.full((200, 300), 90, np.uint8)
    Image.fromarray(pixels).save("in.tif")
    draw([Seen("in.tif", face, None)], [label], {"in.tif": Path("out.png")}, 1)
    with Image.open("out.png") as picture:
        return np.asarray(picture)


def outline(picture, colour):
    """(left, top, right, bottom) of the box, whose sides are the only long lines of its colour."""
    painted = (picture == colour).all(axis=2)
    columns = np.flatnonzero(painted.sum(axis=0) > 30)
    rows = np.flatnonzero(painted[:, columns[0] : columns[-1] + 1].all(axis=1))
    return columns[0], rows[0], columns[-1], rows[-1]


@pytest.mark.parametrize(
    ("face", "expected"),
    [
        (Face("", ((90, 60), (110, 60)), box=(20, 30, 50, 60)), (20, 30, 70, 90)),
        (Face("", ((90, 60), (110, 60))), (78, 38, 122, 96)),
        (Face("", None), (0, 0, 299, 199)),
    ],
)
def test_the_box_is_the_detectors_or_about_the_eyes_or_the_whole_picture(face, expected):
    assert outline(annotated(face, "Ann"), GREEN) == pytest.approx(expected, abs=0.5)


def test_an_unknown_face_has_its_own_colour():
    picture = annotated(Face("", None, box=(20, 30, 50, 60)), None)
    assert outline(picture, AMBER) == (20, 30, 70, 90)


def test_a_name_in_a_corner_is_moved_into_the_picture():
    def letters(box):
        return (annotated(Face("", None, box=box), "Annabelle") < 60).all(axis=2).sum()

    assert letters((270, 170, 29, 29)) == pytest.approx(letters((20, 30, 29, 29)), rel=0.15)


@pytest.mark.parametrize(
    ("low", "high", "dtype", "expected"),
    [
        (50, 100, "u1", [50, 100]),
        (1000, 5000, "f4", [51, 255]),
        (0.1, 0.5, "f4", [51, 255]),
        (-1, 1, "f4", [0, 255]),
        (0, 0, "u1", [0, 0]),
    ],
)
def test_only_pixels_that_are_not_bytes_are_stretched(low, high, dtype, expected):
    pixels = np.full((200, 300), low, dtype)
    pixels[:, 200:] = high
    picture = annotated(Face("", None, box=(0, 0, 20, 20)), "A", pixels)
    assert picture[150, [150, 250], 0].tolist() == expected


def test_copies_keep_their_subfolders_and_the_formats_that_can_be_written():
    names = ["in/a/one.JPG", "in/a/two.png", "in/b/one.pgm"]
    copies = plan_copies(names, Path("out"), force=False)
    assert [copies[name].as_posix() for name in names] == [
        "out/a/one.JPG",
        "out/a/two.png",
        "out/b/one.pgm.png",
    ]


@pytest.mark.parametrize(
    ("names", "folder"), [(["in/a.png"], "in"), (["in/a.pgm", "in/a.pgm.png"], "out")]
)
def test_a_copy_replaces_neither_a_photograph_nor_another_copy(names, folder):
    for name in names:
        save(name, np.zeros((4, 4), np.uint8))
    with pytest.raises(InputError, match="would replace a photograph"):
        plan_copies(names, Path(folder), force=True)
