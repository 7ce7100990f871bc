import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data as pictures

import fastgabor
from fastgabor import GaborDCVRecognizer, LocalGaborRecognizer, load
from fastgabor.cli import app

from helpers import NOT_FOUND, ROOT, save, slashed


def test_demo_says_that_its_faces_are_generated(cli, folder):
    text = cli("demo")
    assert "generated" in text and "100.00%" in text and "faces per second" in text
    assert "compiles" in cli.stderr
    assert cli.json("demo")["layout"] == "generated"
    assert "generated" not in cli("demo", folder)
    assert "needs a folder" in cli.error("demo", "--label-pattern", "(.)")


@pytest.mark.parametrize("method", ["patterns", "dcv"])
def test_train_identify_and_info(cli, folder, people, method):
    cli("train", folder, "-o", "m.fgm", "--method", method)
    probes = save("known.png", people[0][2, 5]), save("stranger.png", people[0][25, 0])
    found = cli.json("identify", "m.fgm", *probes)
    assert [(match["path"], match["label"]) for match in found] == [
        ("known.png", "person3"),
        ("stranger.png", None),
    ]
    assert [match["score"] for match in found] == pytest.approx(
        load("m.fgm").scores(probes).max(axis=1)
    )
    assert cli("identify", "m.fgm", "stranger.png").startswith("stranger.png\t(unknown)\t")
    assert cli.stderr == ""
    info = cli.json("info", "m.fgm")
    assert (info["method"], info["people"], info["images"]) == (method, 12, 48)
    assert "--force" in cli.error("train", folder, "-o", "m.fgm")
    assert method == "patterns" or "dcv model" in cli.error("enroll", "m.fgm", "new", "known.png")


def test_enroll_verify_and_remove(cli, folder):
    cli("enroll", "m.fgm", "Ann", folder / "person1/1.pgm")
    cli("enroll", "m.fgm", "Bob", folder / "person2")
    assert cli.json("identify", "m.fgm", folder / "person1/2.pgm")[0]["label"] == "Ann"
    assert (
        cli.json("verify", "m.fgm", folder / "person5/1.pgm", folder / "person5/2.pgm")["same"]
        is True
    )
    assert cli("verify", "m.fgm", folder / "person5/1.pgm", folder / "person6/2.pgm").startswith(
        "different"
    )
    cli("remove", "m.fgm", "Ann")
    assert b"Ann" not in Path("m.fgm").read_bytes()
    assert "m.fgm: 'Ann' is not enrolled" in cli.error("remove", "m.fgm", "Ann")
    cli("remove", "m.fgm", "Bob")
    assert cli.json("identify", "m.fgm", folder / "person2/2.pgm")[0]["label"] is None


def test_integer_labels_from_python(cli, folder, people):
    LocalGaborRecognizer().fit(people[0][:2, 0], [1, 2]).save("m.fgm")
    cli("enroll", "m.fgm", 3, folder / "person3")
    cli("remove", "m.fgm", 1)
    assert cli.json("info", "m.fgm")["labels"] == [2, 3]


def test_a_name_of_digits_stays_text_among_names(cli, folder):
    cli("enroll", "m.fgm", "Ann", folder / "person1")
    cli("enroll", "m.fgm", "007", folder / "person2")
    assert cli.json("info", "m.fgm")["labels"] == ["007", "Ann"]


def test_enrolling_names_the_new_file_that_looks_misfiled(cli, folder):
    cli("train", folder, "-o", "m.fgm")
    shutil.copy(folder / "person2/1.pgm", "slip.pgm")
    cli("enroll", "m.fgm", "person3", "slip.pgm")
    assert "slip.pgm may be misfiled" in cli.stderr


def test_a_name_may_be_that_of_a_file_that_is_no_image(cli, folder):
    Path("Ann").write_text("notes")
    assert "enrolled Ann" in cli("enroll", "m.fgm", "Ann", folder / "person1")


def test_a_first_projection_is_not_called_a_change(cli, folder):
    shutil.copytree(folder, "faces", ignore=shutil.ignore_patterns("person1?"))
    assert "intersection" in cli("train", "faces", "-o", "m.fgm")
    assert "intersection" not in cli("enroll", "m.fgm", "new", folder / "person10")
    assert "projection" not in cli.stderr


def test_identify_annotates_copies(cli, folder):
    cli("enroll", "m.fgm", "Ann", folder / "person1")
    cli("identify", "m.fgm", folder / "person1/1.pgm", "--annotate", "out")
    with Image.open("out/1.pgm.png") as copy:
        assert copy.getpixel((0, 0)) == (0x00, 0xE0, 0x60)


def test_eyes_are_shown_only_where_a_detector_found_them(cli, folder):
    cli("enroll", "crops.fgm", "Ann", folder / "person1")
    shutil.copy(folder / "person1/1.pgm", "a.pgm")
    Path("eyes.txt").write_text("a.pgm 20 24 59 24")
    assert cli("identify", "crops.fgm", "a.pgm", "--eyes", "eyes.txt").count("\t") == 2
    assert "its faces were not aligned" in cli.stderr
    photograph = save("one.jpg", pictures.astronaut())
    left, right = cli.json("identify", "crops.fgm", photograph, "--detect")[0]["eyes"]
    assert cli("identify", "crops.fgm", photograph, "--detect").endswith(
        "\teyes at ({:.0f}, {:.0f}) and ({:.0f}, {:.0f})\n".format(*left, *right)
    )
    assert "its faces were not aligned" in cli.stderr


def test_labels_cannot_command_the_terminal(cli, folder):
    name = "[red]\x1b[2J\u202e\nx"
    text = (
        cli("enroll", "m.fgm", name, folder / "person1")
        + cli("info", "m.fgm")
        + cli("identify", "m.fgm", folder / "person1/1.pgm")
    )
    assert "\x1b" not in text and text.count(r"[red]\x1b[2J\u202e\nx") == 3
    assert cli.json("info", "m.fgm")["labels"] == [name]


def test_the_model_remembers_to_detect(cli):
    photograph = pictures.astronaut()
    save("one.jpg", photograph)
    save("two.jpg", np.hstack([photograph, photograph[:, ::-1]]))
    save("none.jpg", pictures.brick())
    cli("enroll", "m.fgm", "astronaut", "one.jpg", "--detect")
    found = cli.json("identify", "m.fgm", "two.jpg")
    assert [match["label"] for match in found] == ["astronaut"] * 2
    assert found[0]["eyes"][0][0] < 512 < found[1]["eyes"][0][0]
    assert "two.jpg: 2 faces" in cli.error("enroll", "m.fgm", "pair", "two.jpg")
    nobody, somebody = cli.json("identify", "m.fgm", "none.jpg", "one.jpg")
    assert (nobody["face_found"], nobody["label"], nobody["score"]) == (False, None, None)
    assert (somebody["face_found"], somebody["label"]) == (True, "astronaut")
    lines = cli("identify", "m.fgm", "none.jpg", "one.jpg").splitlines()
    assert lines[0].split(maxsplit=1) == ["none.jpg", "(no face)"] and "astronaut" in lines[1]


def test_enrolling_a_whole_photograph_as_a_crop_is_pointed_out_at_once(cli, folder):
    with pytest.warns(UserWarning, match=r"one\.jpg is taken for a crop") as warned:
        cli("enroll", "m.fgm", "astronaut", save("one.jpg", pictures.astronaut()))
        cli("enroll", "crops.fgm", "Ann", folder / "person1/1.pgm")
    (warning,) = warned
    shown = app._format_warning(warning.message)
    assert shown.startswith("fastgabor: warning: one.jpg") and shown.endswith(" --detect\n")


@pytest.mark.parametrize(
    ("method", "make"), [("patterns", LocalGaborRecognizer), ("dcv", GaborDCVRecognizer)]
)
def test_the_papers_settings(cli, folder, method, make):
    cli("train", folder, "-o", "m.fgm", "--paper", "--method", method)
    paths = [folder / f"person{who + 1}/{which + 1}.pgm" for who, which in np.ndindex(12, 4)]
    expected = make.from_paper().fit(paths, [path.parent.name for path in paths])
    np.testing.assert_allclose(
        load("m.fgm").scores(paths[:3]), expected.scores(paths[:3]), atol=1e-3
    )
    options = "--train-per-person", 2, "--splits", 1, "--method", method
    settings = cli.json("evaluate", folder, "--paper", *options)["settings"]
    assert settings != cli.json("evaluate", folder, *options)["settings"]
    assert settings["illumination"] == expected.illumination


def test_the_version_is_the_same_everywhere(cli):
    assert cli("--version").split() == ["fastgabor", fastgabor.__version__]
    assert f"\nversion: {fastgabor.__version__}\n" in (ROOT / "CITATION.cff").read_text()


def test_the_model_remembers_that_it_was_aligned(cli, people):
    for person, image in np.ndindex(3, 2):
        save(
            f"set/p{person}/{image}.png", np.pad(people[0][person, image], 10 + 30 * image, "edge")
        )
    lines = [
        f"p{p}/{i}.png {30 + 30 * i} {34 + 30 * i} {69 + 30 * i} {34 + 30 * i}"
        for p, i in np.ndindex(3, 2)
    ]
    Path("eyes.txt").write_text("\n".join(lines))
    assert cli.json("evaluate", "set", "--eyes", "eyes.txt", "--leave-one-out")["eer"] == 0
    cli("train", "set", "-o", "m.fgm", "--eyes", "eyes.txt")
    assert cli.json("identify", "m.fgm", "set/p1/1.png", "--eyes", "eyes.txt")[0]["score"] == 1
    assert "--eyes" in cli.error("identify", "m.fgm", "set/p1/1.png")
    shutil.copy("set/p1/1.png", "unlisted.png")
    assert "unlisted.png: no eye" in cli.error(
        "identify", "m.fgm", "unlisted.png", "--eyes", "eyes.txt"
    )


def test_training_names_or_skips_a_damaged_image(cli, folder):
    shutil.copytree(folder, "faces")
    Path("faces/person2/2.pgm").write_text("")
    assert "person2/2.pgm" in slashed(cli.error("train", "faces", "-o", "m.fgm"))
    assert "47 images" in cli(
        "train", "faces", "-o", "m.fgm", "--skip-bad"
    ) and "person2/2.pgm" in slashed(cli.stderr)


def test_show_draws_a_sheet(cli, folder):
    cli("show", folder / "person1/1.pgm", "-o", "out.png")
    with Image.open("out.png") as sheet:
        assert sheet.width > 1000 and np.asarray(sheet).std() > 30


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("evaluate nowhere", "nowhere: not a folder"),
        ("evaluate {}", "none is left to test"),
        ("evaluate {} --splits 0 --train-per-person 1", "splits"),
        ("evaluate {}/person1", "one subfolder"),
        ("evaluate {} --wavelet db4", "--wavelet does not apply"),
        ("evaluate {} --train-per-person 1 --size big", "--size"),
        ("evaluate {} --train-per-person 1 --patterns lbp", "patterns must be"),
        ("evaluate {} --splits many", "--splits"),
        ("extract {} -o f.txt", ".npy"),
        ("extract {} -o nowhere/f.npy", "does not exist"),
        ("extract {} -o f.npy --scheduler tcp://127.0.0.1:1", ".zarr"),
        ("extract -o f.npy --files-from nowhere", "nowhere: No such file"),
        ("identify nowhere {}", "nowhere: No such file"),
        ("info {}/person1/1.pgm", "not a fastgabor model"),
        ("remove nowhere Ann", f"nowhere: {NOT_FOUND}"),
        ("enroll m.fgm Ann nowhere.png", f"nowhere.png: {NOT_FOUND}"),
        ("evaluate {} --report a --save-scores a", "another output"),
        ("reproduce dcv {} --splits 0", "splits"),
        ("fetch feret", "orl"),
    ],
)
def test_an_error_is_one_line_that_names_its_cause(cli, folder, arguments, cause):
    assert cause in cli.error(*(word.format(folder) for word in arguments.split()))
    assert not list(Path().glob("[!.]*"))


def test_an_image_of_nobody_is_mentioned(cli, folder):
    shutil.copytree(folder, "faces")
    shutil.copy("faces/person1/1.pgm", "faces/loose.pgm")
    assert "48 images" in cli("train", "faces", "-o", "m.fgm") and "loose.pgm" in cli.stderr


def test_a_stored_threshold_keeps_its_matcher(cli, folder):
    shutil.copytree(folder, "faces", ignore=shutil.ignore_patterns("person1?"))
    cli("train", "faces", "-o", "m.fgm", "--threshold", 0.75)
    for person in 10, 11:
        assert "intersection" in cli("enroll", "m.fgm", f"new{person}", folder / f"person{person}")
    found = cli.json("identify", "m.fgm", folder / "person11/1.pgm", folder / "person12/1.pgm")
    assert [(match["label"], match["threshold"]) for match in found] == [
        ("new11", 0.75),
        (None, 0.75),
    ]


def test_calibrate_moves_the_thresholds_that_identify_shows(cli, folder, people):
    for person, image in np.ndindex(15, 2):
        save(f"strangers/{person}-{image}.png", people[0][15 + person, image])
    cli("enroll", "m.fgm", "Ann", folder / "person1/1.pgm")
    probe = folder / "person1/2.pgm"
    before = cli.json("identify", "m.fgm", probe)[0]["threshold"]
    assert cli("identify", "m.fgm", probe, "--show-threshold").endswith(
        f"\tthreshold {before:.3f}\n"
    )
    assert "at least 20" in cli.error("calibrate", "m.fgm", folder / "person2")
    assert "30 faces" in cli("calibrate", "m.fgm", "strangers")
    assert cli.json("info", "m.fgm")["calibrated"] is True
    assert cli.json("identify", "m.fgm", probe)[0]["threshold"] < before
    blank = save("blank.png", np.zeros((88, 80), np.uint8))
    assert cli.json("identify", "m.fgm", blank)[0]["threshold"] is None


def test_commands_mention_what_is_wrong_with_a_gallery(cli, folder):
    cli("train", folder, "-o", "m.fgm")
    assert cli.stderr == "" and "no problems" in cli("check", "m.fgm")
    shutil.copytree(folder, "faces")
    shutil.move("faces/person2/4.pgm", "faces/person3/9.pgm")
    shutil.move("faces/person5/4.pgm", "other.pgm")
    cli("train", "faces", "-o", "m.fgm", "--force")
    assert (
        "person3/9.pgm may be misfiled: it looks unlike 'person3', and like 'person2'"
        in slashed(cli.stderr)
    )
    for arguments in ("enroll", "m.fgm", "twin", "other.pgm"), ("info", "m.fgm"):
        cli(*arguments)
        assert "'person5' and 'twin' look like one person" in cli.stderr
    assert "no problems" not in cli("check", "m.fgm")
    found = cli.json("check", "m.fgm")
    assert found["look_alikes"] == [["person5", "twin"]]
    assert found["odd_photographs"] == [{"label": "person3", "place": 11, "resembles": "person2"}]


def test_enroll_refuses_slips_and_joins_spellings(cli, folder):
    one, two = folder / "person1/1.pgm", folder / "person1/2.pgm"
    blank = save("blank.png", np.full((88, 80), 9, np.uint8))
    assert "not a name" in cli.error("enroll", "m.fgm", one, two)
    assert "blank.png: it is blank" in cli.error("enroll", "m.fgm", "Ann", one, blank)
    assert "empty" in cli.error("enroll", "m.fgm", " ", one)
    assert not Path("m.fgm").exists()
    cli("enroll", "m.fgm", " Zoe\u0308 ", one), cli("enroll", "m.fgm", "Zo\xeb", two)
    assert cli.json("info", "m.fgm")["labels"] == [" Zoe\u0308 "]
    Path("m.fgm").chmod(0o444)
    for arguments in ("remove", "m.fgm", "Zo\xeb"), ("train", folder, "-o", "m.fgm", "--force"):
        assert "m.fgm: the file is read-only" in cli.error(*arguments)
