import shutil
from collections import Counter
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from fastgabor import InputError, LocalGaborPatterns, LocalGaborRecognizer, evaluate, generate_faces
from fastgabor.evaluation import folds, verification
from fastgabor.features.coder import PatternCoder
from fastgabor.inputs.pair_files import Pairs, read_pairs

from helpers import save

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore::DeprecationWarning")

# Small, so that BFLD is quick to learn.
SMALL = {"descriptor": LocalGaborPatterns("lgxp", grid=(4, 4))}


def image(person, number):
    return f"P{person}/P{person}_{number:04d}.png"


@pytest.fixture(scope="module")
def lfw(tmp_path_factory):
    """Four folds, each of 8 people with 3 images. They are noisy, so that some calls are wrong."""
    root, rng = tmp_path_factory.mktemp("lfw"), np.random.default_rng(0)
    for row, face in enumerate(generate_faces(32, 3)[0]):
        noisy = (face + rng.normal(0, 14, face.shape)).clip(0, 255).astype(np.uint8)
        save(root / image(row // 3, row % 3 + 1), noisy)
    lines = ["4\t8"]
    for some in np.arange(32).reshape(4, 8):
        lines += [f"P{one}\t1\t2" for one in some]
        lines += [f"P{a}\t3\tP{b}\t1" for a, b in zip(some, np.roll(some, 1), strict=True)]
    (root / "pairs.txt").write_text("\n".join(lines))
    return root


def run(root, tmp_path, listing="pairs.txt", **options):
    scores = tmp_path / "scores.npz"
    found = evaluate(root, pairs=root / listing, save_scores=scores, force=True, **SMALL | options)
    return found, dict(np.load(scores))


@pytest.mark.parametrize("matcher", ["auto", "bfld", "intersection"])
def test_nothing_is_learnt_from_the_test_fold(lfw, tmp_path, matcher):
    found, before = run(lfw, tmp_path, matcher=matcher)
    assert found["matcher"] == {"auto": "combined"}.get(matcher, matcher)
    # Every image of the first fold changes, but for those of its first pair.
    changed = shutil.copytree(lfw, tmp_path / "changed")
    for row, face in enumerate(generate_faces(24, 1, seed=9)[0][2:], 2):
        save(changed / image(row // 3, row % 3 + 1), face)
    after = run(changed, tmp_path, matcher=matcher)[1]
    assert after["thresholds"][0] == before["thresholds"][0]
    assert after["scores"][0] == before["scores"][0]
    assert np.all(after["scores"][1:16] != before["scores"][1:16])
    assert after["thresholds"][1] != before["thresholds"][1]  # Other folds do learn from it.


def test_figures_match_their_definitions(lfw, tmp_path):
    found, saved = run(lfw, tmp_path, matcher="intersection", save_roc=tmp_path / "roc.csv")
    scores, same, fold = saved["scores"], saved["same"], saved["folds"]
    right = (scores > saved["thresholds"][fold]) == same
    by_fold = right.reshape(4, 16).mean(axis=1)
    assert 0.6 < found["accuracy"] == by_fold.mean() < 1
    assert found["standard_error"] == pytest.approx(by_fold.std(ddof=1) / 2)
    assert found["auc"] == pytest.approx(roc_auc_score(same, scores))
    assert found["true_accepts"]["0.01"] == np.mean(scores[same] > scores[~same].max())
    for threshold, false, true in np.loadtxt(tmp_path / "roc.csv", delimiter=",", skiprows=1):
        assert [false, true] == [np.mean(scores[kind] >= threshold) for kind in (~same, same)]


@given(st.lists(st.tuples(st.sampled_from([-np.inf, 0, 1, 2, 3.5]), st.booleans())))
def test_no_threshold_beats_the_chosen_one(some):
    scores, same = map(np.array, zip(*some, (-np.inf, True), (1.0, False), strict=True))
    right = [
        np.sum((scores > at) == same) for at in (verification.best_threshold(scores, same), *scores)
    ]
    assert right[0] == max(right)


@pytest.mark.parametrize("matcher", ["auto", "bfld", "intersection"])
def test_pairs_are_scored_as_verify_does(lfw, tmp_path, matcher):
    saved = run(lfw, tmp_path, matcher=matcher)[1]
    others = np.array(sorted({*saved["paths"][saved["pairs"][32:]].ravel()}))
    model = LocalGaborRecognizer(matcher=matcher, **SMALL)
    model.fit(others, [Path(path).parent.name for path in others])
    for row in 0, 9, 20:
        score = model.verify(*saved["paths"][saved["pairs"][row]]).score
        assert saved["scores"][row] == pytest.approx(score, abs=2e-3 * (matcher == "bfld") + 1e-12)


def test_the_rates_of_verify_are_reported(lfw, tmp_path, monkeypatch):
    verdicts, verify = {}, LocalGaborRecognizer.verify

    def noted(model, a, b, **options):
        verdict = verify(model, a, b, **options)
        if not options:
            verdicts[verdict.score] = verdict.same
        return verdict

    monkeypatch.setattr(LocalGaborRecognizer, "verify", noted)
    found, saved = run(lfw, tmp_path)
    passed, same = np.array([verdicts[score] for score in saved["scores"]]), saved["same"]
    expected = {"true_accepts": passed[same].mean(), "false_accepts": passed[~same].mean()}
    assert found["verify"] == expected and passed.any()


def test_each_image_is_described_once(lfw, tmp_path, monkeypatch):
    counts, rows = Counter(), PatternCoder.rows

    def counted(coder, faces, n_jobs):
        counts[coder.patterns] += len(faces)
        return rows(coder, faces, n_jobs)

    monkeypatch.setattr(PatternCoder, "rows", counted)
    assert run(lfw, tmp_path)[0]["images"] == 96 == counts["lgxp",] - 1  # One more, to warm up.


def test_a_pair_without_a_face_counts_as_different(lfw, tmp_path):
    root, said = shutil.copytree(lfw, tmp_path / "lfw"), []
    save(root / image(0, 1), np.zeros((88, 81), np.uint8))

    def detector(gray):  # A larger face stands beside the central one.
        return [((20, 24), (59, 24)), ((0, 2), (70, 2))] if gray.shape[1] == 80 else None

    options = {"detector": detector, "matcher": "intersection", "message": said.append}
    found, saved = run(root, tmp_path, report=tmp_path / "r.html", **options)
    assert (found["pairs"], found["pairs_without_face"], found["images_without_face"]) == (64, 2, 1)
    assert np.flatnonzero(np.isneginf(saved["scores"])).tolist() == [0, 9]
    assert 0.7 < found["accuracy"] < 1 and "no face found" in said[0] and "P0_0001" in said[0]
    assert f"{found['accuracy']:.2%}" in (tmp_path / "r.html").read_text(encoding="utf-8")

    (root / image(5, 2)).write_text("damaged")
    with pytest.raises(InputError, match="P5_0002"):
        run(root, tmp_path, **options)
    (root / image(6, 2)).unlink()
    assert (
        run(root, tmp_path, skip_bad=True, **options | {"detector": None})[0]["pairs_without_face"]
        == 4
    )


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("dense", [True, False])
def test_made_folds_keep_people_apart(named, dense):
    people = np.arange(120) // 3
    rows = np.array([p for p in combinations(range(120), 2) if dense or p[0] // 6 == p[1] // 6])
    pairs = Pairs([""] * 120, rows, np.equal(*people[rows].T), people if named else None)
    made = folds.make_folds(pairs, 0)
    assert made.max() + 1 == (15 if dense else 10)
    for rounds, learns in (
        (folds.rounds(pairs, made), False),
        (folds.partnered_rounds(pairs, made), True),
    ):
        assert np.all(sum(one.tested for one in rounds) == 1)
        for one in rounds:
            tested, tuning = ({*people[rows[mask]].ravel()} for mask in one[:2])
            learnable = {*people[one.learnable]}
            assert len(learnable) >= 12 and not tested & (tuning | learnable)
            assert not (learns and tuning & learnable)
            assert folds.has_both_kinds(pairs.same[one.tested])


def test_a_list_has_names_only_if_its_folders_agree(cli, lfw):
    pairs = read_pairs(lfw / "pairs.txt", lfw)
    for wrong, people, count in (0, 32, 15), (1, None, 10):
        same = pairs.same ^ (np.arange(64) < wrong)
        lines = (
            f"{pairs.paths[a]} {pairs.paths[b]} {s}"
            for (a, b), s in zip(pairs.rows, same, strict=True)
        )
        Path("list.txt").write_text("\n".join(lines))
        found = cli.json("evaluate", lfw, "--pairs", "list.txt", "--no-tolerant")
        assert (found["people"], found["folds"]) == (people, count)
    assert "BFLD needs names" in cli.error("evaluate", "--pairs", "list.txt", "--matcher", "bfld")
    lines = cli("evaluate", "--pairs", "list.txt", "--no-tolerant").splitlines()
    assert lines[2].startswith("accuracy") and "too few different pairs" in lines[5]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no line has two images"),
        ("2 1\nP0 1 2\nP0 1 P1 3", "line 1: it promises 4 pairs, but 2"),
        ("P0 1 2\nP0 1 P1", "line 2: expected 'name 1 2'"),
        ("P0 1 9", "line 1: there is no image 'P0/P0_0009'"),
        ("P0 1 2", "both same and different"),
        ("P0 1 2\nP0 1 P1 3", "too few pairs"),
        ("P0_0001.png,P0_0002.png,maybe", "line 1: expected 'same' or 'different'"),
        ("P0_0001.png,,same\nP0_0001.png,P0_0002.png,same", "line 1: expected two images"),
        ("a,b,is_different\nP0_0001.png,P0_0002.png,0", "is unclear"),
        ("0,P0_0001.png,P0_0002.png,1\n1,P0_0001.png,P1_0002.png,0", "two columns"),
    ],
)
def test_a_bad_pair_file_names_its_cause(cli, lfw, text, cause):
    Path("list").write_text(text)
    assert cause in cli.error("evaluate", lfw, "--pairs", "list")


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--open-set", "does not apply"),
        ("--method=dcv", "dcv"),
        ("--save-roc=list", "also an input"),
    ],
)
def test_options_that_do_not_go_with_pairs(cli, lfw, option, cause):
    shutil.copy(lfw / "pairs.txt", "list")
    assert cause in cli.error("evaluate", lfw, "--pairs", "list", option, "--force")


def test_bfld_is_refused_where_it_has_nobody_to_learn_from(lfw, tmp_path):
    lines = (lfw / "pairs.txt").read_text().splitlines()
    (tmp_path / "two.txt").write_text("\n".join(["2\t8", *lines[1:33]]))
    with pytest.raises(InputError, match="BFLD needs names"):
        run(lfw, tmp_path, tmp_path / "two.txt", matcher="bfld")


def test_an_image_without_a_face_is_not_learnt_from(lfw, tmp_path, monkeypatch):
    sizes, fit = [], LocalGaborRecognizer.fit

    def counted(model, faces, labels):
        sizes.append(len(labels))
        return fit(model, faces, labels)

    monkeypatch.setattr(LocalGaborRecognizer, "fit", counted)
    changed = shutil.copytree(lfw, tmp_path / "changed")
    for number in 1, 2:  # That leaves this person one image, which teaches nothing.
        save(changed / image(0, number), np.zeros((88, 80), np.uint8))
    found = run(changed, tmp_path, matcher="bfld", message=print)[0]
    assert (sorted(sizes), found["people"]) == ([45, 48], 32)
