"""Folders of labelled images: wrappers, splits, and labels in the files' names."""

import os
import re
import unicodedata
from pathlib import Path

import numpy as np
import pytest

from fastgabor import InputError
from fastgabor.evaluation.datasets import read_dataset
from fastgabor.inputs.folders import find_images
from fastgabor.inputs.label_patterns import LabelPattern
from fastgabor.inputs.listing import list_inputs
from fastgabor.inputs.trees import find_people, find_splits

from helpers import HAS_LINKS, save, slashed


def tree(text):
    """Paths from a shell's braces: "{a,b}/1" is a/1.png and b/1.png."""
    if not (braces := re.search(r"\{(.*?)\}", text)):
        return [f"{text}.png"]
    options = (text[: braces.start()] + one + text[braces.end() :] for one in braces[1].split(","))
    return [path for option in options for path in tree(option)]


def paths_of(text):
    return [path for some in text.split(" + ") for path in tree(some)]


@pytest.mark.parametrize(
    ("text", "people", "splits"),
    [
        ("{ann,bob}/{1,2}", "ann bob", ""),
        ("{ann,bob}/{indoors,outdoors}/1", "ann bob", ""),
        ("download/v2/lfw/{ann,bob}/1", "ann bob", ""),
        ("preview + lfw/{ann,bob}/1", "ann bob", ""),
        ("data/images/{1,2}/{1,2}", "1 2", ""),
        ("val/{ann,bob}/1", "ann bob", ""),
        ("ann/{1,2,3}", "ann", ""),
        ("Val/{1,2}", "Val", ""),
        ("backup/ann/{1,2}", "ann", ""),
        ("ann/{session1,Session 2,2020-01-31,photos}/1", "ann", ""),
        ("ann/{1,2} + ann/day2/3", "ann", ""),
        ("ann/{IMG,DSC}_{1,2}", "ann", ""),
        ("ann/IMG_{20200101,20210101}_{1,2}", "ann", ""),
        ("{ann,Val,Dev,test}/1", "ann Val Dev test", ""),
        ("{test,test_set}/1", "test test_set", ""),
        ("{test1,test2}/1", "test1 test2", ""),
        ("{a,b,c,Val_Kilmer,Al_Train}/film/1", "a b c Val_Kilmer Al_Train", ""),
        ("{train,val}/{ann,bob}/1", "ann bob", "train val"),
        ("set/{Training,VALID,Testing}/{ann,bob}/1", "ann bob", "train valid testing"),
        ("{TrainSet,lfw_test}/images/{ann,bob}/1", "ann bob", "train lfw_test"),
        ("{gallery,probes}/{ann,bob}/1", "ann bob", "gallery probes"),
        ("train/train/{ann,bob}/1 + test/test/ann/1", "ann bob", "train test"),
        ("{train,test}/{Val,test}/1", "Val test", "train test"),
        ("{train,test}/ann/1", "ann", "train test"),
        ("{ann,Val}/{train,test}/1", "ann Val", "train test"),
        ("train/{ann,bob}/1 + test/{1,2,3}", "ann bob", "train test"),
    ],
)
def test_trees(text, people, splits):
    paths = paths_of(text)
    assert list(dict.fromkeys(filter(None, find_people(paths).labels))) == people.split()
    assert list(dict.fromkeys(filter(None, find_splits(paths)))) == splits.split()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{train,test,extra}/{ann,bob}/1", "extra beside them"),
        ("{train,unsorted}/{ann,bob}/1", "train is on the people's level"),
        ("{session1,session2}/{ann,bob}/1", "session1 is on the people's level"),
        ("{val,test}/{1,2}", "one subfolder"),
        ("male/{bob,carl}/1 + female/ann/1", "female/ann may be a person"),
        ("faces/{Men,Women}/{1,2}/1", "Men/1 may be a person"),
        ("sales/{ann,bob,eve}/1 + stores/{carl,dora}/1", "sales/ann may be a person"),
        ("lfw/cover + lfw/{ann,bob}/1", "name lfw itself"),
        ("ann/{1,2} + ann/old/3", "ann holds both images and folders"),
        ("images/{1,2}", "one subfolder"),
        ("{1,2,3} + thumbs/1", "one subfolder"),
        ("mine/User.{1,2}.{1,2}", "several people.*`label_pattern="),
    ],
)
def test_ambiguous_trees_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        find_people(paths_of(text))


@pytest.mark.parametrize(
    ("text", "people"),
    [
        ("User.{1,12}.{23,24,25}", "1 12"),
        ("{0001,0002}_{0001,0002}", "0001 0002"),
        ("{001,002}_{1,2}_{1,2}", "001 002"),
        ("George_{Bush,Clooney}_{0001,0002}", "George_Bush George_Clooney"),
        ("{ann,bob}{1,2}", "ann bob"),
        ("{ann,bob} ({1,2})", "ann bob"),
        ("{ann,bob}-{happy,sad}", "ann bob"),
        ("cam1_p{7,8}_{1,2}", "7 8"),
        ("{ann,bob}", "ann bob"),
        ("{train,test}/s{1,2}_{1,2}", "s1 s2"),
        ("{day1,day2}/{ann,bob}/1", "ann bob"),
        ("ann(2)/{1,2} + ann(2)/old/3", "ann(2)"),
    ],
)
def test_a_refusal_suggests_a_pattern_that_fits(text, people):
    paths = paths_of(text)
    with pytest.raises(InputError) as refusal:
        find_people(paths)
    pattern = LabelPattern(re.search(r'`label_pattern="(.*?)"`', str(refusal.value))[1])
    assert list(dict.fromkeys(map(pattern.label, paths))) == people.split()


def test_patterns_see_the_name_unless_they_have_a_slash():
    assert LabelPattern(r"(\d+)").label("day3/17_2.png") == "17"
    assert LabelPattern(r"^day(\d+)/").label("day3/17_2.png") == "3"
    assert LabelPattern(r"(a|b)_(?P<label>\d+)").label("a_2.png") == "2"
    assert LabelPattern(r"^(\w+)_").label("Rene\u0301_1.png") == "Ren\u00e9"


def write(people, name, images=range(4)):
    for person in range(3):
        for image in images:
            save(name.format(person=person, image=image), people[0][person, image])


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("(", "not a regular expression"),
        ("", "brackets"),
        (r"\d+", "brackets"),
        (r"(\d)_(\d)", "several groups"),
        (r"^(\d+)_", "no label in User.0.0.png"),
        (r"(x*)", "no label in User.0.0.png"),
    ],
)
def test_bad_patterns(cli, people, pattern, cause):
    write(people, "set/User.{person}.{image}.png", [0])
    assert cause in cli.error("train", "set", "-o", "m", "--label-pattern", pattern, "--skip-bad")


def test_commands_take_a_pattern(cli, people):
    write(people, "set/User.{person}.{image}.png")
    option = "--label-pattern", r"User\.(\d+)"
    assert "finds 3 labels, such as '0' in User.0.0.png" in cli.error("train", "set", "-o", "m")
    assert cli.json("demo", "set", *option)["people"] == 3
    assert cli.json("evaluate", "set", "--leave-one-out", *option)["rank1"] == 1
    assert "needs a folder" in cli.error("demo", *option)
    save("set/logo.png", people[0][9, 0])
    for command in ("train", "set", "-o", "m"), ("reproduce", "dcv", "set"):
        assert "no label in logo.png" in cli.error(*command, *option)
    assert "3 people, 12 images" in cli("train", "set", "-o", "m", "--skip-bad", *option)
    assert "logo.png" in cli.stderr


@pytest.mark.parametrize("name", ["set/all/{split}/p{{person}}", "set/p{{person}}/{split}"])
def test_held_out_images_are_tested_and_never_learnt(cli, people, name):
    for split, images in {"train": [0, 1], "val": [2], "Test": [3]}.items():
        write(people, name.format(split=split) + "/{image}.png", images)
    assert "3 people, 6 images" in cli("train", "set", "-o", "m")
    assert "left out the 6 images" in cli.stderr
    found = cli.json("evaluate", "set", "--save-scores", "s.npz")
    assert found["rank1_by_split"] == {"test": 1, "val": 1}
    with np.load("s.npz") as saved:
        assert {Path(path).stem for path in saved["paths"][saved["train_0"]]} == {"0", "1"}
    assert "testing on test, val" in cli("demo", "set")
    assert cli.json("evaluate", "--gallery", "set", "--probes", "set")["probes"] == 6
    assert cli.json("evaluate", "set", "--leave-one-out")["probes"] == 12
    assert "joined" in cli.stderr


def test_a_gallery_is_apart_from_what_is_learnt(cli, people):
    for image, split in enumerate(["train", "gallery", "query"]):
        write(people, f"set/{split}/{{person}}_{image}.png", [image])
    found = read_dataset("set", label_pattern=r"(\d)_")
    assert {name: mask.sum() for name, mask in found.parts.items()} == dict.fromkeys(
        ["train", "gallery", "query"], 3
    )


def test_unlabelled_test_images_leave_random_splits(cli, people):
    write(people, "set/train/p{person}/{image}.png")
    write(people, "set/test/{person}.png", [4])
    assert cli.json("evaluate", "set", "--train-per-person", 2)["images"] == 12


def test_orl_is_known_inside_a_wrapper(tmp_path):
    for person, image in np.ndindex(40, 10):
        (path := tmp_path / f"att/s{person + 1}/{image + 1}.pgm").parent.mkdir(0o777, True, True)
        path.touch()
    assert read_dataset(tmp_path).layout == "orl"


def test_held_out_splits_alone_are_not_learnt(cli, people):
    for image, split in enumerate(["val", "test"]):
        write(people, f"set/{split}/p{{person}}/1.png", [image])
    assert "all its splits are for testing" in cli.error("train", "set", "-o", "m")
    assert "3 people, 3 images" in cli("train", "set/val", "-o", "m")


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["all/train/ann/1.png", "all/train/bob/1.png", "all/val/ann/2.png"], []),
        (["ann.1.png", "bob.1.png", "zz/ann.2.png"], ["--label-pattern", r"^(\w+)\."]),
    ],
)
def test_extract_labels_as_train_does(names, options, cli):
    for name in names:
        save(f"in/{name}", np.eye(9, dtype=np.uint8))
    cli("extract", "in", "-o", "f.npy", *options)
    rows = Path("f.csv").read_text().split()[1:]
    assert [row.split(",")[2] for row in rows] == ["ann", "bob", "ann"]


def test_extract_says_when_it_labels_an_unclear_tree_by_its_top_folders(tmp_path):
    for name in "day1/ann/1.png", "day2/bob/1.png":
        save(tmp_path / name, np.eye(9, dtype=np.uint8))
    with pytest.warns(match="labelled by its top folder.*`label_pattern=`"):
        assert list_inputs([str(tmp_path)], None, False, False)[1] == ["day1", "day2"]


def test_folder_rules(tmp_path):
    pixel = np.zeros((2, 2), np.uint8)
    names = [
        "s2/2.PNG",
        "s2/10.png",
        "S3/deep/a.png",
        "s10/subject01.happy",
        unicodedata.normalize("NFD", "Zoë/1.png"),
    ]
    for name in [*names, "s2/._2.png", ".cache/1.png", "__MACOSX/s2/2.png"]:
        save(tmp_path / name, pixel, format="PNG")
    for stray in "README", "s2/Thumbs.db", "s2/notes.txt":
        (tmp_path / stray).write_text("not a picture")
    if HAS_LINKS:
        (tmp_path / "s2/loop").symlink_to(tmp_path)
    paths, labels = list_inputs([str(tmp_path)], None, False, False)
    found = [
        (slashed(os.path.relpath(path, tmp_path)), label)
        for path, label in zip(paths, labels, strict=True)
    ]
    assert found == list(zip(names, ["s2", "s2", "S3", "s10", "Zoë"], strict=True))
    with pytest.raises(InputError, match="no images"):
        (tmp_path / "empty").mkdir()
        list(find_images([tmp_path / "empty"]))
