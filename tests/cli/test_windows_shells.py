"""What the shells of Windows leave to each program: wildcards, and the encoding of output."""

import os
import subprocess
import sys

import pytest

from fastgabor import load, load_features
from fastgabor.cli import annotations, wildcards

from helpers import WINDOWS, save, windows_only

NAME = "Zoë 李"


@pytest.fixture
def photos(cli, people, monkeypatch):
    """Some files, and a shell that expands nothing."""
    monkeypatch.setattr(wildcards, "_SHELL_EXPANDS", False)
    for number, name in enumerate(["2.png", "10.png", "[1].png", "1.png", ".hidden.png"]):
        save(f"set[1]/{name}", people[0][0, number])


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.png", ["1.png", "2.png", "10.png", "[1].png"]),
        ("?.png", ["1.png", "2.png"]),
        ("[1].*", ["[1].png"]),
        ("[1].png", ["[1].png"]),
    ],
)
def test_wildcards_expand_in_natural_order_and_brackets_do_not(cli, photos, pattern, expected):
    cli("extract", os.path.join("set[1]", pattern), "-o", "f.npy", "--features", "lbp")
    assert list(load_features("f.npy").paths) == [os.path.join("set[1]", name) for name in expected]


def test_only_lists_of_images_are_expanded(cli, photos):
    cli("enroll", "m.fgm", "*", "*/?.png")
    model = load("m.fgm")
    assert (model.classes_.tolist(), model.counts_.tolist()) == (["*"], [2])
    assert len(cli.json("identify", "m.fgm", "*/*.png")) == 4
    assert "*.jpg: no file or folder matches" in cli.error("calibrate", "m.fgm", "*.jpg")


def test_the_start_of_a_long_path_is_no_wildcard(photos):
    assert wildcards.expanded([r"\\?\C:\missing.png"]) == [r"\\?\C:\missing.png"]


@pytest.mark.skipif(WINDOWS, reason="no name on Windows has a star")
def test_what_a_posix_shell_passes_on_is_not_expanded_again(cli, people):
    for name in "*.png", "1.png":
        save(name, people[0][0, 0])
    cli("extract", "*.png", "-o", "f.npy", "--features", "lbp")
    assert list(load_features("f.npy").paths) == ["*.png"]


def test_redirected_names_are_utf8(cli, people):
    save(f"{NAME}.png", people[0][0, 0])
    cli("enroll", "m.fgm", NAME, f"{NAME}.png")
    command = [sys.executable, "-m", "fastgabor", "identify", "m.fgm", "--skip-bad"]
    ended = subprocess.run([*command, f"{NAME}.png", f"{NAME}.jpg"], capture_output=True)
    assert ended.stdout.decode().startswith(f"{NAME}.png\t")
    assert f"skipped {NAME}.jpg" in ended.stderr.decode()


def test_an_encoding_that_the_user_chose_is_kept():
    command = [sys.executable, "-m", "fastgabor", "info", NAME]
    environment = os.environ | {"PYTHONIOENCODING": "latin-1"}
    ended = subprocess.run(command, capture_output=True, env=environment)
    assert rb"Zo%b \u674e" % "ë".encode("latin-1") in ended.stderr


@windows_only
def test_photographs_on_two_drives_are_not_annotated(tmp_path):
    with pytest.raises(ValueError, match="on one drive"):
        annotations.plan_copies(["C:/a.png", "D:/b.png"], tmp_path, force=False)
