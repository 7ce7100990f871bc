"""Matching against its peers."""

import cv2
import numpy as np
import pytest

import fastgabor as fg

import baselines
from sizes import size


def test_intersection(race):
    counts = fg.LocalGaborPatterns().histograms(fg.generate_faces(size(60, 3), 5)[0])
    a, b = np.split(counts.reshape(len(counts), -1), [len(counts) // 3])
    jobs = (
        lambda: baselines.norm_intersection(a, b),
        lambda: fg.histogram_intersection(a, b, n_jobs=1),
    )
    np.testing.assert_array_equal(jobs[0](), jobs[1]())
    race("Histogram intersection, 100 x 200 pairs", "cv2.norm L1", *jobs, items=1)


@pytest.fixture(scope="module")
def crowd():
    """2,000 images of 400 people to enrol, and a further image of some of them."""
    labels = np.arange(size(400, 17))
    images = fg.generate_faces(len(labels), 6)[0].reshape(-1, 6, 88, 80)
    return (
        images[:, :5].reshape(-1, 88, 80),
        labels.repeat(5),
        images[::16, 5],
        labels[::16].tolist(),
    )


@pytest.mark.parametrize("matcher", ["auto", "bfld", "intersection"])
def test_identify(race, crowd, matcher):
    gallery, labels, probes, truth = crowd
    lbph = cv2.face.LBPHFaceRecognizer_create()
    lbph.train(list(gallery), labels)
    model = fg.LocalGaborRecognizer(matcher=matcher).fit(gallery, labels).set_params(n_jobs=1)
    jobs = (
        lambda: [lbph.predict(probe)[0] for probe in probes],
        lambda: [model.identify([probe])[0].label for probe in probes],
    )
    assert jobs[1]() == truth
    work = f"identify, one image per call, 2,000 enrolled, {matcher}"
    race(work, "OpenCV LBPH", *jobs, items=len(probes), rounds=6)


@pytest.mark.parametrize("matcher", ["auto", "bfld", "intersection"])
def test_identify_strangers(race, crowd, matcher):
    """A face that matches nobody well is also tried turned."""
    gallery, labels, *_ = crowd
    probes, lbph = (
        fg.generate_faces(size(25, 2), 1, seed=1)[0],
        cv2.face.LBPHFaceRecognizer_create(),
    )
    lbph.train(list(gallery), labels)
    model = fg.LocalGaborRecognizer(matcher=matcher).fit(gallery, labels).set_params(n_jobs=1)
    jobs = (
        lambda: [lbph.predict(probe)[0] for probe in probes],
        lambda: [model.identify([probe])[0].label for probe in probes],
    )
    assert set(jobs[1]()) == {None}
    race(f"The same for strangers, {matcher}", "OpenCV LBPH", *jobs, items=len(probes), rounds=6)


def test_verify(race, crowd):
    gallery, labels, probes, _ = crowd
    enrolled = slice(size(600, 60))
    model = fg.LocalGaborRecognizer().fit(gallery[enrolled], labels[enrolled]).set_params(n_jobs=1)
    pairs = [(probes[-1], gallery[-5]), (probes[-1], gallery[-1]), (probes[0], gallery[0])]
    assert model.verify(*pairs[2]) and not model.verify(probes[0], gallery[-1])
    jobs = (
        lambda: [model.compare([a], [b]) for a, b in pairs],
        lambda: [model.verify(a, b) for a, b in pairs],
    )
    race("verify, 600 enrolled", "our compare", *jobs, items=len(pairs))
