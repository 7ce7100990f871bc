"""The layouts of the well-known sets, and the lists and eyes that come with them."""

import pytest

from fastgabor import InputError
from fastgabor.inputs.known_sets import feret_lists, own_eyes
from fastgabor.inputs.labels import label_people

STEMS = ["00001fa010_930831", "00002fb010_930831"]
PATHS = [f"images/{stem}.tif.bz2" for stem in STEMS]


@pytest.mark.parametrize(
    ("paths", "layout", "labels"),
    [
        (PATHS, "feret", ["00001", "00002"]),
        (["subject01.sad", "subject02.sad"], "yale", ["subject01", "subject02"]),
        (["ann/subject01.sad", "bob/subject02.sad"], "folders", ["ann", "bob"]),
        (["yaleB01_P00A.pgm", "yaleB01_P00_Ambient.pgm"], "extended-yale-b", ["yaleB01", None]),
    ],
)
def test_layouts(paths, layout, labels):
    assert label_people("set", paths, None, False)[:2] == (layout, labels)


def test_ferets_lists_name_the_full_size_images(tmp_path):
    paths = [f"half/{STEMS[0]}.tif", *PATHS, f"quarter/{STEMS[0]}.tif"]
    assert feret_lists(tmp_path, paths, None) == {}
    (tmp_path / "gallery.names").write_text(STEMS[0])
    (tmp_path / "mine").write_text("\n".join(reversed(STEMS)))
    assert feret_lists(tmp_path, paths, tmp_path / "mine") == {"gallery": [1], "train": [2, 1]}
    with pytest.raises(InputError, match=f"lists '{STEMS[0]}', but there is no such image"):
        feret_lists(tmp_path, PATHS[1:], None)


def test_ground_truth_comes_before_the_eye_file(tmp_path):
    def eyes(layout="feret"):
        faces = own_eyes(tmp_path, layout, PATHS)
        return faces and [face.eyes for face in faces]

    assert eyes() is None
    (tmp_path / "coords.3368").write_text(f"{STEMS[1]} 10 20 30 21")
    assert eyes() == [None, ((10, 20), (30, 21))]
    assert eyes("folders") is None
    truth = tmp_path / f"{STEMS[0]}.gnd"
    truth.write_text("left_eye_coords=60 41\nright_eye_coords=20 40")
    assert eyes() == [[[20, 40], [60, 41]], None]
    truth.write_text("left_eye_coords=60 41\nright_eye_coords=")
    assert eyes() == [None, None]
    truth.write_text("left_eye_coords=60 41\nright_eye_coords=20")
    with pytest.raises(InputError, match="two numbers"):
        eyes()
