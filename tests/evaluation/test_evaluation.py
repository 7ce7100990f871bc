import bz2
import hashlib
import html
import io
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import top_k_accuracy_score

import fastgabor
from fastgabor import InputError, LocalGaborPatterns, LocalGaborRecognizer, evaluate
from fastgabor.evaluation import fetch, metrics, protocols, published
from fastgabor.evaluation.datasets import read_dataset
from fastgabor.features.coder import PatternCoder
from fastgabor.inputs.known_sets import FERET_LISTS
from fastgabor.matching.bfld import BfldMatcher

from helpers import WINDOWS, first, save, slashed

LAYOUTS = {
    "jaffe": ("{A}K.AN{i}.3{i}.tiff", "{A}K", "TIFF"),
    "essex": ("faces94/male/p{p}/p{p}.{i}.jpg", "p{p}", "JPEG"),
    "yale": ("subject0{p}.mood{i}", "subject0{p}", "GIF"),
    "extended-yale-b": ("yaleB0{p}/yaleB0{p}_P00A+00{i}E+00.pgm", "yaleB0{p}", "PPM"),
    "scrapshots": ("0000{p}a{a}.pgm", "0000{p}", "PPM"),
    "folders": ("Ann {p}/{i}.png", "Ann {p}", "PNG"),
}


def make_tree(layout, people):
    name, label, kind = LAYOUTS[layout]
    labels = []
    for p, i in np.ndindex(4, 4):
        fields = {"p": p, "i": i, "A": "ABCD"[p], "a": "abcd"[i]}
        save(Path("set", name.format(**fields)), people[0][p, i], format=kind)
        labels.append(label.format(**fields))
    Path("set/README").write_text("stray")
    return labels


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_are_recognised(cli, layout, people):
    labels = make_tree(layout, people)
    if layout == "extended-yale-b":
        for name in "yaleB01_P00_Ambient.pgm", "yaleB01_P00A+095E+00.pgm.bad":
            save(f"set/yaleB01/{name}", people[0][9, 0], format="PPM")
    dataset = read_dataset("set")
    assert (dataset.layout, dataset.labels.tolist()) == (layout, labels)
    assert cli.json("evaluate", "set", "--train-per-person", 1)["rank1"] == 1


@pytest.fixture
def feret(cli, people):
    root = Path("colorferet/dvd2")
    lists = {name: [] for name in [*FERET_LISTS, "train"]}
    for person, (image, part) in ((p, pair) for p in range(8) for pair in enumerate(FERET_LISTS)):
        stem, disc = (
            f"0000{person}fa01{image}_93083{image}",
            root / f"gray_feret_cd{1 + person % 2}/data",
        )
        top, left, tiff = 5 + 9 * image, 40 - 7 * image, io.BytesIO()
        Image.fromarray(np.pad(people[0][person, image], ((top, 9), (left, 9)), "edge")).save(
            tiff, "TIFF"
        )
        for sub in "images", "ground_truths/name_value":
            (disc / sub).mkdir(parents=True, exist_ok=True)
        (disc / f"images/{stem}.tif.bz2").write_bytes(bz2.compress(tiff.getvalue()))
        truth = f"id=x\nleft_eye_coords= {left + 59} {top + 24}\n"
        truth += f"right_eye_coords= {left + 20} {top + 24}\n"
        (disc / f"ground_truths/name_value/{stem}.gnd").write_text(truth)
        lists[part if person < 3 else "train"].append(stem)
    folder = root / "gray_feret_cd2/partitions/by_previously_reported/feret"
    folder.mkdir(parents=True)
    for name, file in FERET_LISTS.items():
        (folder / file).write_text("\r\n".join(lists[name]) + "\r\n")
    Path("train.txt").write_text("\n".join(lists["train"][::2]))
    return "colorferet"


def test_feret_goes_by_its_lists_and_eyes(cli, feret):
    found = cli.json("evaluate", feret, "--train-list", "train.txt", "--matcher", "bfld")
    assert (found["matcher"], found["images"]) == ("bfld", 28)
    assert found["rank1_by_split"] == dict.fromkeys(published.FERET_PROBES, 1)
    Path("train.txt").write_text("00099fa010_930831")
    assert "00099fa010_930831" in cli.error("evaluate", feret, "--train-list", "train.txt")


def test_reproduce_patterns_on_feret(cli, feret):
    rows = cli.json("reproduce", "patterns", feret, "--train-list", "train.txt")["rows"]
    assert len(rows) == 60 and min(min(row["paper_settings"], row["defaults"]) for row in rows) > 60
    assert [row["published"] for row in rows[-4:]] == [99, 99, 94, 93]


@pytest.mark.parametrize(("layout", "figure"), [("jaffe", "98.88"), ("folders", "-")])
def test_reproduce_dcv_shows_published_figures_only_for_the_papers_sets(
    cli, people, layout, figure
):
    make_tree(layout, people)
    lines = cli("reproduce", "dcv", "set", "--splits", 1).splitlines()
    assert lines[3].split()[:5] == ["Gabor", "+", "wavelet", "haar", figure]
    assert (
        sum(any(wavelet in line.split() for wavelet in published.WAVELETS) for line in lines) == 35
    )


def test_metrics_match_their_definitions(rng):
    truth = rng.integers(0, 6, 2000)
    scores = rng.normal(size=(2000, 6)) + 2 * np.eye(6)[truth]
    outcome = protocols.Outcome(
        protocols.Split("a", truth, truth), np.arange(6), truth, scores, "x"
    )
    found = metrics.summarize([outcome])
    assert found["cmc"][:5] == pytest.approx(
        [top_k_accuracy_score(truth, scores, k=k) for k in range(1, 6)]
    )
    assert found["eer"] == pytest.approx(0.1587, abs=0.01)  # One deviation from either mean.
    named, right = metrics.search_curve([outcome])
    assert (named[-1], right[-1]) == (1, found["rank1"])


def test_splits_are_seeded_and_disjoint():
    labels = np.repeat(["a", "b", "c"], [7, 2, 4])
    splits = protocols.random_splits(labels, 3, 5, 0)
    for split in splits:
        assert sorted([*split.gallery, *split.probes]) == list(range(13))
        assert "".join(labels[split.gallery]) == "aaabbccc"
    assert len({tuple(split.gallery) for split in splits}) > 1
    np.testing.assert_array_equal(
        splits[4].gallery, protocols.random_splits(labels, 3, 5, 0)[4].gallery
    )


@pytest.mark.parametrize("each", [1, 2])
def test_saved_scores_are_the_recognisers_and_features_come_once(cli, folder, each, monkeypatch):
    extracted, extract = [], PatternCoder.rows
    monkeypatch.setattr(
        PatternCoder, "rows", lambda *given: extracted.append(len(given[1])) or extract(*given)
    )
    cli("evaluate", folder, "--train-per-person", each, "--save-scores", "s.npz")
    assert sum(extracted) == 48 + 1
    saved = np.load("s.npz")
    paths, gallery = saved["paths"], saved["gallery_4"]
    model = LocalGaborRecognizer().fit(paths[gallery], saved["labels"][gallery])
    np.testing.assert_array_equal(model.scores(paths[saved["probes_4"]]), saved["scores_4"])


def test_gallery_and_probes_with_strangers(cli, people):
    for person in range(5):
        save(f"probes/{person}/1.png", people[0][person, 1])
        if person < 4:
            save(f"gallery/{person}/1.png", people[0][person, 0])
    for method in "patterns", "dcv":
        found = cli.json(
            "evaluate", "--gallery", "gallery", "--probes", "probes", "--method", method
        )
        assert (found["rank1"], found["probes"]) == (1, 5)


def test_open_set_learns_from_the_training_folder(cli, folder, people, monkeypatch):
    for person, image in np.ndindex(8, 2):
        save(f"{['gallery', 'probes'][image]}/{person}/1.png", people[0][20 + person, image])
    taught, fit = [], BfldMatcher.fit
    monkeypatch.setattr(
        BfldMatcher, "fit", lambda *given: taught.append(len(given[2])) or fit(*given)
    )
    found = cli.json("evaluate", folder, "--gallery", "gallery", "--probes", "probes", "--open-set")
    assert (found["matcher"], taught) == ("combined", [48, 48])
    assert found["open_set"]["matcher"] == "bfld"  # Only that keeps a projection for other people.
    assert found["open_set"]["known_searches"] == found["open_set"]["enrolled"] == 5


def test_open_set_names_its_own_matcher(cli, folder):
    lines = cli("evaluate", folder, "--train-per-person", 2, "--splits", 1, "--open-set")
    assert [line.split()[-1] for line in lines.splitlines() if "matcher" in line] == [
        "combined",
        "intersection",  # Seven of the twelve people are too few for BFLD.
    ]


@pytest.mark.parametrize("protocol", [{"leave_one_out": True}, {"train_per_person": 1}])
def test_copies_change_no_figure(people, rng, protocol):
    images, labels = first(people, 8, 3)
    images = (images + rng.normal(0, 50, images.shape)).clip(0, 255).astype(np.uint8)
    once = evaluate((images, labels), **protocol)
    twice = evaluate((images.repeat(2, axis=0), labels.repeat(2)), **protocol)
    assert (once["copies"], twice["copies"]) == (0, 24)
    assert twice["rank1"] == once["rank1"] < 1 and twice["eer"] == once["eer"]


def test_probes_that_are_in_the_gallery_are_not_scored(cli, folder, people):
    assert "all 48 probes are copies" in cli.error(
        "evaluate", "--gallery", folder, "--probes", folder
    )
    for person, image in (0, 0), (1, 0), (1, 5):
        save(f"probes/person{person + 1}/{image}.png", people[0][person, image])
    found = cli.json("evaluate", "--gallery", folder, "--probes", "probes")
    assert (found["copies"], found["probes"]) == (2, 1)
    assert "copies, not scored" in cli("evaluate", "--gallery", folder, "--probes", "probes")


def test_results_say_how_they_were_made(people, rng):
    images, labels = first(people, 8, 3)
    images = (images + rng.normal(0, 50, images.shape)).clip(0, 255).astype(np.uint8)
    model = LocalGaborRecognizer(matcher="intersection", tolerant=False)
    found = evaluate((images, labels), model, leave_one_out=True, seed=4)
    assert (found["version"], found["seed"]) == (fastgabor.__version__, 4)
    assert found["settings"]["tolerant"] is False
    scores = model.compare(images, images) - np.eye(24)
    by_person = (labels[scores.argmax(axis=1)] == labels).reshape(8, 3).mean(axis=1)
    assert 0 < found["standard_error"] == pytest.approx(by_person.std(ddof=1) / 8**0.5)


def test_the_function_gives_what_the_command_prints(cli, folder, people):
    printed = cli.json("evaluate", folder, "--train-per-person", 1, "--no-tolerant", "--seed", 3)
    model = LocalGaborRecognizer(LocalGaborPatterns(), tolerant=False)
    found = evaluate(folder, model, train_per_person=1, seed=3, n_jobs=1, save_roc="roc.csv")
    for timing in "faces_per_second", "scoring_seconds":
        assert found.pop(timing) > 0 < printed.pop(timing)
    assert (found["settings"].pop("n_jobs"), printed["settings"].pop("n_jobs")) == (1, None)
    assert found == printed and model.n_jobs is None and not hasattr(model, "classes_")
    _, false, true = np.loadtxt("roc.csv", delimiter=",", skiprows=1).T
    assert np.diff(false) @ (true[1:] + true[:-1]) / 2 == pytest.approx(found["auc"])
    assert evaluate(first(people, 3, 2), leave_one_out=True)["probes"] == 6
    with pytest.raises(InputError, match="images, labels"):
        evaluate(people[0][0])


def test_report_is_self_contained_and_labels_stay_text(cli, people):
    # No name on Windows has a quote or an angle bracket, but it may have an entity.
    tag, end = ("&lt;script&gt;", "&quot;") if WINDOWS else ("<script>", '"><i>')
    for person, image in np.ndindex(3, 3):
        save(f"set/{tag}{person}/{end}{image}.png", people[0][person, image])
    cli("evaluate", "set", "--train-per-person", 1, "--report", "r.html")
    page = Path("r.html").read_text(encoding="utf-8")
    assert "<script" not in page and "<i>" not in page and html.escape(f"{tag}1") in page
    assert (
        page.count('src="') == page.count('src="data:') == 4 + 3 * page.count('class="faces"') > 4
    )
    assert "r.html" in cli.error("evaluate", "set", "--report", "r.html")


def test_fetch_verifies_and_unpacks(cli, tmp_path, monkeypatch):
    with zipfile.ZipFile("faces.zip", "w") as archive:
        for name in "att_faces/s1/1.pgm", "s12/10.pgm", "att_faces/README", "../outside":
            archive.writestr(name, name)
    handler = type("Quiet", (SimpleHTTPRequestHandler,), {"log_message": lambda *_: None})
    with HTTPServer(("127.0.0.1", 0), partial(handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(fetch, "ORL_URL", f"http://127.0.0.1:{server.server_port}/faces.zip")
        try:
            assert "checksum" in cli.error("fetch", "orl")
            assert "404" in cli.error("fetch", "orl", "--url", f"{fetch.ORL_URL}.gone")
            assert [path.name for path in tmp_path.iterdir()] == ["faces.zip"]
            monkeypatch.setattr(
                fetch, "ORL_SHA256", hashlib.sha256(Path("faces.zip").read_bytes()).hexdigest()
            )
            assert cli("fetch", "orl") == "orl\n"
            assert "already exists" in cli.error("fetch", "orl")
        finally:
            server.shutdown()
    assert sorted(map(slashed, Path("orl").rglob("*.*"))) == ["orl/s1/1.pgm", "orl/s12/10.pgm"]
