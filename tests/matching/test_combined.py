"""The combined matcher, against its definition in docs/methods.md."""

import numpy as np
import pytest

from fastgabor import LocalGaborRecognizer, generate_faces, load
from fastgabor.matching import pairs, references

from helpers import names


def views(count, each, reach):
    """(people, images, H, W): each one face under other light, moved by up to `reach` pixels."""
    rng, faces = np.random.default_rng(0), generate_faces(count, 1, seed=3)[0].repeat(each, axis=0)
    moved = [np.roll(face, rng.integers(-reach, reach + 1, 2), (0, 1)) for face in faces]
    light = 1 + rng.uniform(-0.5, 0.5, (len(faces), 1, 1)) * np.linspace(-1, 1, 80)
    noisy = 0.6 * light * moved + rng.normal(0, 4, faces.shape)
    return noisy.clip(0, 255).astype(np.uint8).reshape(count, each, 88, 80)


def fitted(faces, **options):
    labels = np.arange(len(faces)).repeat(faces.shape[1])
    return LocalGaborRecognizer(**options).fit(faces.reshape(-1, 88, 80), labels)


@pytest.fixture(scope="module")
def aligned():
    return views(16, 4, 0)


def test_bfld_gets_a_share_only_where_faces_are_in_register(aligned):
    assert fitted(aligned[:12, :3]).fitted_state().share == 0.42
    loose = views(12, 4, 7)
    model, alone = fitted(loose[:, :3]), fitted(loose[:, :3], matcher="intersection")
    assert (model.matcher_, model.fitted_state().share) == ("combined", 0)
    expected = 1 - (1 - alone.scores(loose[:, 3])) / 0.35
    np.testing.assert_allclose(model.scores(loose[:, 3]), expected, atol=1e-6)


def test_one_persons_frames_give_bfld_no_share():
    faces = views(10, 30, 0)
    model = LocalGaborRecognizer().fit([*faces[0], *faces[1:, 0]], [0] * 30 + [*range(1, 10)])
    assert not model.fitted_state().share


def test_a_score_is_the_mix_of_intersection_and_the_best_groups(aligned):
    model, probes, others = fitted(aligned[:12, :3], mirror=False), aligned[:3, 3], aligned[:, 0]
    shared = 1 - (1 - LocalGaborRecognizer(mirror=False).compare(probes, others)) / 0.35
    # Each of the 32 groups has a 32nd of an embedding's squared length.
    first, second = (model.embed(some).reshape(len(some), 32, -1) for some in (probes, others))
    cosines = np.sort(32 * np.einsum("pgd,rgd->prg", first, second))[..., 8:].mean(axis=2)
    expected = 0.58 * shared + 0.42 * cosines
    np.testing.assert_allclose(model.compare(probes, others), expected, atol=1e-3)


def test_a_pairs_score_is_its_lead_over_the_gallery_and_its_cosine(aligned, monkeypatch):
    monkeypatch.setattr(pairs, "_DIMENSIONS", 200)
    gallery, pair, plain = aligned[:12, :3], aligned[14, :2], LocalGaborRecognizer()
    model, shared, leads = fitted(gallery), plain.verify(*pair).score, []
    for scores in plain.compare(pair, gallery.reshape(-1, 88, 80)):
        others = np.delete(scores.reshape(12, 3), scores.argmax() // 3, axis=0)
        leads.append((shared - others.mean()) / others.std())
    sums = np.add(*np.split(model.embed(pair), 2, axis=1))
    cosine, weight = sums[0] @ sums[1] / np.linalg.norm(sums, axis=1).prod(), 50 * 12 / 112
    expected = (np.mean(leads) + weight * cosine) / (0.35 / 0.008 + weight)
    assert model.verify(*pair).score == pytest.approx(expected, abs=1e-4)
    assert model.verify(*pair) and not model.verify(aligned[14, 0], aligned[15, 0])


@pytest.mark.parametrize("reach", [0, 7])
def test_a_large_gallery_is_searched_by_a_short_list(reach, monkeypatch):
    monkeypatch.setattr(references, "LARGE", 20)
    faces = views(30, 3, reach)
    model = fitted(faces[:, :2])
    assert bool(model.fitted_state().share) == (reach == 0)
    scores, matches = model.scores(faces[:, 2]), model.identify(faces[:, 2], threshold=0.9)
    assert [match.candidates[0][0] for match in matches] == scores.argmax(axis=1).tolist()
    np.testing.assert_allclose([match.score for match in matches], scores.max(axis=1), atol=1e-6)


@pytest.mark.parametrize("reach", [0, 7])
def test_it_is_saved_whole(reach, tmp_path):
    faces = views(12, 3, reach)
    model = fitted(faces[:10, :2])
    model.save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert loaded.identify(faces[:, 2]) == model.identify(faces[:, 2])
    assert loaded.verify(*faces[11, :2]) == model.verify(*faces[11, :2])
    assert np.array_equal(loaded.embed(faces[0]), model.embed(faces[0]))
    assert names(loaded.enroll(faces[11, :1], 11).identify(faces[11, :1])) == [11]


@pytest.mark.parametrize("axis", [1, 2])
def test_a_shift_along_either_axis_is_out_of_register(aligned, axis):
    faces = aligned[:12, :2].copy()
    faces[:, 1] = np.roll(faces[:, 1], 7, axis)
    assert fitted(faces).fitted_state().share == 0


def test_bflds_short_list_is_short(aligned):
    state = fitted(aligned[:, :3], matcher="bfld").fitted_state()
    probes = state.probes(LocalGaborRecognizer().describe(aligned[:1, 3]))
    (rows,) = state.matcher.likeliest(probes, state.gallery.references, 1)
    assert {0, 1, 2} < set(rows) and len(rows) <= 24
