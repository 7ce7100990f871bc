"""Pair files, as people and their tools save them."""

import os
from pathlib import Path

import pytest

from fastgabor import InputError
from fastgabor.inputs.pair_files import read_pairs

IMAGES = ["set/P0/P0_0001.png", "set/P0/P0_0002.png", "set/P1/P1_0003.png"]


@pytest.fixture(autouse=True)
def _images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in map(Path, IMAGES):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def read(text, **options):
    Path("list").write_text(text, "utf-8")
    return read_pairs("list", "set", **options)


@pytest.mark.parametrize(
    "text",
    [
        "1\nP0 1 2\nP0 1 P1 3",
        "P0,1,2,\r\nP0,1,P1,3\r\n",
        "name,imagenum1,imagenum2,\nP0,1,2,\nP0,1,P1,3.0",
        "P0/P0_0001.png  P0/P0_0002.png\tsame\nP0/P0_0001.png P1/P1_0003.png different",
        '\ufeffMine;;\na;b;Same?\n"P0\\P0_0001.png";P0_0002.png;TRUE\n;;\nP0_0001;P1_0003;FALSE',
        "# note\n1 P0_0001.png P0_0002.png\n-1 P0_0001.png P1_0003.png",
        ",a,b,fold,label\n7,P0_0001.png,P0_0002.png,1,1\n8,P0_0001.png,P1_0003.png,1,0.0e+00",
        "a,b,male,same\nP0_0001.png,P0_0002.png,0,1\nP0_0001.png,P1_0003.png,1,0",
        "P0_0001.png\t\tP0_0002.png\tsame\nP0_0001.png\tP1_0003.png\t\t\tdifferent",
        "P0_0001.png|P0_0002.png|same|1\nP0_0001.png|P1_0003.png|different|0",
    ],
)
def test_pair_files_as_people_save_them(text):
    pairs = read(text)
    assert pairs.paths == list(map(os.path.abspath, IMAGES))
    assert (pairs.rows.tolist(), pairs.same.tolist()) == ([[0, 1], [0, 2]], [True, False])


def test_lfws_header_gives_the_folds():
    fold = "P0 1 2\nP0 1 P1 3\n"
    pairs = read("2 1\n" + 2 * fold)
    assert (pairs.folds.tolist(), pairs.names.tolist()) == ([0, 0, 1, 1], ["P0", "P0", "P1"])
    assert read("2\n" + 2 * fold).folds is None


def test_lfws_header_must_give_the_right_count():
    with pytest.raises(InputError, match="line 1: it promises 4 pairs, but 2 follow"):
        read("2 1\nP0 1 2\nP0 1 P1 3")


def test_a_path_beside_numbers_is_not_in_lfws_format():
    pairs = read("P0/P0_0001 1 P0/P0_0002 7\nP0/P0_0001 0 P1/P1_0003 8")
    assert (pairs.layout, pairs.same.tolist()) == ("list", [True, False])


def test_a_slip_in_the_answers_does_not_hand_their_place_to_another_column():
    cells = "same,0", "different,1", "smae,1"
    with pytest.raises(InputError, match=r"two columns.*the right one 'same'"):
        read("".join(f"P0_0001.png,P0_0002.png,{some}\n" for some in cells))


def test_a_name_must_fit_one_image():
    Path("set/P1/P0_0001.png").touch()
    with pytest.raises(
        InputError, match=r"line 1: 'P0_0001.png' could be set.P0.P0.* or set.P1.P0"
    ):
        read("P0_0001.png,P0_0002.png,same")


def test_a_missing_image_may_fail_later():
    text = "P0_0001.png,gone.png,same\nP0_0001.png,P1_0003.png,different"
    assert read(text, skip_missing=True).paths[1] == os.path.abspath("set/gone.png")
    with pytest.raises(InputError, match=r"line 1: there is no image 'gone\.png'"):
        read(text)
