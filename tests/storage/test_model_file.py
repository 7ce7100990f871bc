import json
import os
import signal
import stat
from dataclasses import replace

import numpy as np
import pytest

from fastgabor import (
    Face,
    GaborBank,
    GaborDCVRecognizer,
    InputError,
    LocalGaborPatterns,
    LocalGaborRecognizer,
    ModelFileError,
    generate_faces,
    load,
)
from fastgabor.recognition.calibration import Calibration, Tail
from fastgabor.recognition.decision import Odds, weigh
from fastgabor.recognition.evidence import measure
from fastgabor.recognition.open_set import score_people
from fastgabor.storage import container

from helpers import ROOT, WINDOWS, first, run_python, start

ODD = LocalGaborPatterns(
    "lgbp_pha", bank=GaborBank(2, 3) + GaborBank.from_kernels([[[1, -1j]]]), grid=(4, 4)
)


@pytest.mark.parametrize(
    ("model", "each"),
    [
        (LocalGaborRecognizer(), 1),
        (LocalGaborRecognizer(false_match_rate=0.1), 2),
        (LocalGaborRecognizer(ODD, size=(100, 90), illumination="tan-triggs", blocks=(2, 1)), 2),
        (GaborDCVRecognizer("db4", threshold=0.5), 2),
        (GaborDCVRecognizer.from_paper(source="averaged"), 2),
    ],
)
@pytest.mark.parametrize(
    "labels", [np.arange(10), [f"Zoë <{n}>\n" for n in range(10)]], ids=["int", "str"]
)
def test_a_loaded_model_gives_the_same_scores(people, model, each, labels, tmp_path):
    model.fit(people[0][:10, :each].reshape(-1, 88, 80), np.repeat(labels, each)).save(
        tmp_path / "m"
    )
    loaded, probes = load(tmp_path / "m"), people[0][5:15, 5]
    np.testing.assert_array_equal(loaded.scores(probes), model.scores(probes))
    assert loaded.identify(probes) == model.identify(probes)
    assert [m.threshold for m in loaded.identify(probes)] == [
        m.threshold for m in model.identify(probes)
    ]
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "m").read_bytes()
    if not WINDOWS:  # There a file has its folder's permissions.
        assert stat.S_IMODE((tmp_path / "m").stat().st_mode) == 0o600
    assert sorted(os.listdir(tmp_path)) == ["again", "m"]


def test_cleared_and_switched_models_keep_their_projection(people, tmp_path):
    model = LocalGaborRecognizer().fit(
        people[0][:10, :2].reshape(-1, 88, 80), np.repeat(range(10), 2)
    )
    expected = model.embed(people[0][0])
    model.clear().save(tmp_path / "m")
    load(tmp_path / "m").enroll(people[0][20:, 0], people[1][20:, 0]).save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert (loaded.matcher_, loaded.score(people[0][20:, 1], people[1][20:, 1])) == (
        "intersection",
        1,
    )
    np.testing.assert_array_equal(loaded.embed(people[0][0]), expected)


@pytest.mark.parametrize("name", ["intersection", "bfld", "dcv"])
def test_version_1_files_still_open(name, tmp_path):
    """Made from generated faces, and never to be made again: later releases must read these."""
    stored = np.load(ROOT / "tests/data/version1.npz")
    model = load(ROOT / f"tests/data/version1-{name}.fgm")
    np.testing.assert_allclose(model.scores(stored["probes"]), stored[name], atol=5e-3)
    ranked = model.predict(stored["probes"]).tolist()
    assert ranked == model.classes_[stored[name].argmax(axis=1)].tolist()
    model.save(tmp_path / "m")
    assert np.array_equal(
        load(tmp_path / "m").scores(stored["probes"]), model.scores(stored["probes"])
    )


@pytest.mark.parametrize(
    ("name", "scores", "thresholds"),
    [
        ("bfld", [[0.5, -0.5], [-1, 1]], [0.326, 0.942]),
        ("dcv", [[0.9136, 0.1618], [0.1164, 0.9423]], [0.872, 0.877]),
    ],
)
def test_version_2_files_still_open(name, scores, thresholds):
    """Calibrated models of generated faces, and likewise never to be made again."""
    model, probes = (
        load(ROOT / f"tests/data/version2-{name}.fgm"),
        generate_faces(2, 3, seed=7)[0][2::3],
    )
    np.testing.assert_allclose(model.scores(probes), scores, atol=5e-3)
    assert [match.threshold for match in model.identify(probes)] == pytest.approx(
        thresholds, abs=0.01
    )


def test_an_earlier_calibration_is_moved_once(tmp_path):
    path = ROOT / "tests/data/version2-bfld.fgm"
    whole = path.read_bytes().decode("latin1")
    stored = json.JSONDecoder().raw_decode(whole, whole.index('{"'))[0]["searches"]
    moved = load(path).fitted_state().searches
    assert moved.standing.scale > stored[0][1]
    np.testing.assert_allclose(np.subtract(moved.floor, stored[1]), [0.006, 0], atol=1e-12)
    load(path).save(tmp_path / "m")
    assert load(tmp_path / "m").fitted_state().searches == moved


@pytest.mark.parametrize("room", [0, 60])
@pytest.mark.parametrize("enrolled", [2, 5])
def test_an_earlier_calibration_is_no_looser(people, tmp_path, monkeypatch, room, enrolled):
    """Format 3's first test is written out here. It allowed for a background that all share."""
    scene = np.random.default_rng(0).integers(0, 256, (88 + 2 * room, 80 + 2 * room), np.uint8)
    images = np.tile(scene, (30, 3, 1, 1))
    images[..., room : room + 88, room : room + 80] = people[0][:, :3]
    model = LocalGaborRecognizer().fit(images[:enrolled, 0], np.arange(enrolled))
    state = model.fitted_state()
    probes = state.probes(model.describe(images[5:].reshape(-1, *scene.shape)))
    candidates = score_people(state, probes, False, 1).argmax(axis=1)
    evidence = measure(state.standard, state.gallery.references, probes, candidates, 1)
    odds = Odds.of_search(0.01, model.counts_, candidates)

    standing, own = evidence.standing, enrolled - 2
    prior = 0.0079 * (1 + 5.4 * np.maximum(standing.level - 0.68, 0))
    variance = (3.9 * prior**2 + own * standing.variance) / (3.9 + own) * (1 + 1 / (enrolled - 1))
    earlier = (standing.score - standing.level) / np.sqrt(variance) - 1.37 * odds.anyone
    model._state = replace(state, searches=Calibration(Tail.of(earlier, 25)))
    with monkeypatch.context() as patch:
        patch.setattr(container, "LATEST_VERSION", 3)
        model.save(tmp_path / "m")

    wanted = Tail.of(weigh(evidence, odds).standing, 25).at(0.01)
    found = load(tmp_path / "m").fitted_state().searches.standing.at(0.01)
    assert wanted - 0.3 < found < wanted + 1


def test_a_version_3_file_still_opens():
    """Of generated faces too."""
    model, probes = load(ROOT / "tests/data/version3-bfld.fgm"), generate_faces(2, 3, seed=7)[0]
    assert (model.regularization, model.counts_.tolist()) == (0.1, [2, 2])
    np.testing.assert_allclose(model.scores(probes[2::3]), [[1, -1], [-1, 1]], atol=5e-3)
    np.testing.assert_allclose(model.embed(probes[2:3])[0, :2], [0.25, -0.25], atol=1e-4)


def test_a_model_from_before_the_combined_matcher_keeps_its_scores(people, tmp_path, monkeypatch):
    (images, labels), probes = first(people, 10, 2), people[0][:3, 5]
    bfld = LocalGaborRecognizer(matcher="bfld").fit(images, labels)
    bfld.save(tmp_path / "m")
    with container.reading(tmp_path / "m") as (fields, arrays):
        fields["parameters"]["matcher"] = "auto"
        del fields["share"]
    monkeypatch.setattr(container, "LATEST_VERSION", 2)
    container.write(tmp_path / "m", fields, arrays)
    model = load(tmp_path / "m")
    assert (model.matcher, model.matcher_) == ("auto", "bfld")
    np.testing.assert_allclose(model.scores(probes), bfld.scores(probes), atol=1e-6)
    assert model.fit(images, labels).matcher_ == "combined"


def test_a_version_1_model_keeps_its_framing_and_scores_and_gets_the_whole_rule(tmp_path):
    images = np.pad(generate_faces(3, 2, seed=7)[0], ((0, 0), (20, 20), (20, 20)), "edge")
    faces = [Face(image, ((40, 44), (79, 44))) for image in images]
    load(ROOT / "tests/data/version1-default.fgm").save(tmp_path / "m")
    model = load(tmp_path / "m")
    expected = [[0.7717, 0.68798], [0.68643, 0.78338], [0.68853, 0.68743]]
    np.testing.assert_allclose(model.scores(faces[1::2]), expected, atol=5e-4)
    new = LocalGaborRecognizer(framing="paper").fit(faces[:4:2], [0, 1])
    for old, match in zip(model.identify(faces[1:4:2]), new.identify(faces[1:4:2]), strict=True):
        assert old.score - old.threshold == pytest.approx(match.score - match.threshold, abs=1e-3)
    # Its names were stored with a space, and with the accent apart.
    model.enroll(faces[1:4:2], ["Ann", "Zo\xeb"])
    assert (model.classes_.tolist(), model.counts_.tolist()) == (["Ann ", "Zoe\u0308"], [2, 2])
    assert model.score(faces[:4], ["Ann", "Ann ", "Zo\xeb", "Zoe\u0308"]) == 1
    assert model.remove("Zo\xeb").classes_.tolist() == ["Ann "]


@pytest.mark.parametrize("name", ["intersection", "bfld", "dcv"])
def test_a_version_1_model_without_standard_templates_needs_a_threshold(name):
    model = load(ROOT / f"tests/data/version1-{name}.fgm")
    probe = np.load(ROOT / "tests/data/version1.npz")["probes"][:1]
    with pytest.raises(InputError, match="train it again, or give a threshold"):
        model.identify(probe)
    with pytest.raises(InputError, match="train it again"):
        model.calibrate(generate_faces(20, 1, (44, 40))[0])
    assert model.identify(probe, threshold=model.scores(probe).max() - 1e-3)[0].label == "person1"
    assert model.check().examined == 0
    if name == "bfld":
        assert np.linalg.norm(model.embed(probe)) == pytest.approx(1)


def test_saving_respects_a_read_only_file(people, tmp_path):
    model, path = LocalGaborRecognizer().fit(people[0][:2, 0], [0, 1]), tmp_path / "m"
    model.save(path)
    before = path.read_bytes()
    path.chmod(0o400)
    with pytest.raises(PermissionError, match="read-only"):
        model.remove(0).save(path)
    assert path.read_bytes() == before


@pytest.mark.skipif(WINDOWS, reason="on Windows a file has its folder's permissions")
def test_saving_keeps_the_files_owner(people, tmp_path):
    model, path = LocalGaborRecognizer().fit(people[0][:2, 0], [0, 1]), tmp_path / "m"
    model.save(path)
    owner = (12345, 54321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(path, *owner)
    model.remove(0).save(path)
    assert (path.stat().st_uid, path.stat().st_gid, load(path).classes_.tolist()) == (*owner, [1])


def test_a_killed_save_leaves_no_draft_past_the_next(people, tmp_path):
    LocalGaborRecognizer().fit(people[0][:2, 0], [0, 1]).save(tmp_path / "m")
    code = "import os, fastgabor as fg; os.fsync = lambda _: os._exit(9); fg.load('m').save('m')"
    assert run_python(code, cwd=tmp_path).returncode == 9 and list(tmp_path.glob("*.tmp"))
    load(tmp_path / "m").save(tmp_path / "m")
    assert os.listdir(tmp_path) == ["m"]


def test_any_damage_is_a_clear_error(tmp_path, rng):
    whole, path = (ROOT / "tests/data/version1-bfld.fgm").read_bytes(), tmp_path / "broken.fgm"
    places = [*range(40), *rng.integers(40, len(whole), 60)]
    cut = [whole[:at] for at in places]
    flipped = [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in places]
    for content in *cut, *flipped, whole + b"\0":
        path.write_bytes(content)
        with pytest.raises(ModelFileError, match=r"broken\.fgm"):
            load(path)
    path.write_bytes(whole[:8] + b"\5" + whole[9:])
    with pytest.raises(ModelFileError, match=r"version 5.*newer"):
        load(path)


ENROLL_WITH_A_FAULT = """
import os, signal, sys
from fastgabor.cli.app import run

fault, limit, *arguments = sys.argv[1:]
if fault.startswith("rename"):
    replace = os.replace
    def die(*paths):
        if fault == "rename done":
            replace(*paths)
        os._exit(9)
    os.replace = die
else:
    import resource
    # Past the limit a write fails as on a full disk, or the signal kills the process in mid-write.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL if fault == "kill" else signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(limit), int(limit)))
sys.exit(run(arguments))
"""
needs_size_limit = pytest.mark.skipif(WINDOWS, reason="Windows has no limit on a file's size")


@pytest.mark.parametrize(
    ("fault", "limit", "status"),
    [
        pytest.param("full", 100, 1, marks=needs_size_limit),
        pytest.param("full", 200_000, 1, marks=needs_size_limit),
        pytest.param("kill", 200_000, -getattr(signal, "SIGXFSZ", 0), marks=needs_size_limit),
        ("rename due", 0, 9),
        ("rename done", 0, 9),
    ],
)
def test_a_kill_or_a_full_disk_leaves_the_old_model_or_the_new(
    cli, folder, fault, limit, status, tmp_path
):
    cli("enroll", "m.fgm", "old", folder / "person1")
    ended = run_python(
        ENROLL_WITH_A_FAULT, fault, limit, "enroll", "m.fgm", "new", folder / "person2"
    )
    assert ended.returncode == status, ended.stderr
    assert fault != "full" or ended.stderr == "fastgabor: error: m.fgm: File too large\n"
    assert load("m.fgm").classes_.tolist() == (
        ["new", "old"] if fault == "rename done" else ["old"]
    )
    cli("remove", "m.fgm", "old")
    assert not list(tmp_path.glob("*.tmp"))


def test_concurrent_enrolments_lose_nothing(cli, folder):
    names = [f"person{n}" for n in range(1, 7)]
    cli("enroll", "warm.fgm", "a", folder / "person1")  # Or each would compile the kernels.
    processes = [start("enroll", "m.fgm", name, folder / name) for name in names]
    assert [process.communicate()[1] for process in processes] == [""] * 6
    model = load("m.fgm")
    assert (model.classes_.tolist(), model.counts_.tolist()) == (names, [4] * 6)


def test_an_array_of_another_kind_is_refused(tmp_path):
    container.write(tmp_path / "m", {}, {"templates": np.zeros(3, np.complex64)})
    with pytest.raises(ModelFileError, match="unknown kind"):
        load(tmp_path / "m")


def test_an_earlier_calibration_is_moved_with_nobody_enrolled(people, tmp_path, monkeypatch):
    model = LocalGaborRecognizer().fit(*first(people, 2, 1)).clear()
    model._state = replace(model.fitted_state(), searches=Calibration(Tail(-1, 0.5)))
    with monkeypatch.context() as patch:
        patch.setattr(container, "LATEST_VERSION", 3)
        model.save(tmp_path / "m")
    stretch, odds = 0.0079 / 0.007141, 2.4573
    expected = stretch * (-1 + 1.37 * odds) - 1.416 * odds, stretch * 0.5
    assert load(tmp_path / "m").fitted_state().searches.standing == pytest.approx(expected, 1e-3)
