"""Matching against its peers."""

import cv2
import numpy as np
import pytest

import fastgabor as fg

import baselines


def test_intersection(race):
    counts = fg.LocalGaborPatterns().histograms(fg.generate_faces(60, 5)[0]).reshape(300, -1)
    a, b = counts[:100], counts[100:]
    jobs = (
        lambda: baselines.norm_intersection(a, b),
        lambda: fg.histogram_intersection(a, b, n_jobs=1),
    )
    np.testing.assert_array_equal(jobs[0](), jobs[1]())
    race("Histogram intersection, 100 x 200 pairs", "cv2.norm L1", *jobs, items=1, must=3, goal=4)


@pytest.fixture(scope="module")
def crowd():
    """2,000 images of 400 people to enrol, and a further image of some of them."""
    images, labels = fg.generate_faces(400, 6)[0].reshape(400, 6, 88, 80), np.arange(400)
    return (
        images[:, :5].reshape(-1, 88, 80),
        labels.repeat(5),
        images[::16, 5],
        labels[::16].tolist(),
    )


@pytest.mark.parametrize("matcher", ["bfld", "intersection"])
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
    race(work, "OpenCV LBPH", *jobs, items=len(probes), must=5, goal=15, rounds=6)


@pytest.mark.parametrize("matcher", ["bfld", "intersection"])
def test_identify_strangers(race, crowd, matcher):
    """A face that matches nobody well is also tried turned."""
    gallery, labels, *_ = crowd
    probes, lbph = fg.generate_faces(25, 1, seed=1)[0], cv2.face.LBPHFaceRecognizer_create()
    lbph.train(list(gallery), labels)
    model = fg.LocalGaborRecognizer(matcher=matcher).fit(gallery, labels).set_params(n_jobs=1)
    jobs = (
        lambda: [lbph.predict(probe)[0] for probe in probes],
        lambda: [model.identify([probe])[0].label for probe in probes],
    )
    assert set(jobs[1]()) == {None}
    race(f"The same for strangers, {matcher}", "OpenCV LBPH", *jobs, items=len(probes), rounds=6)


def test_enrol_one_at_a_time(deadline):
    images, labels = (part.reshape(300, 4, *part.shape[1:]) for part in fg.generate_faces(300, 4))

    def job():
        model = fg.LocalGaborRecognizer()
        for faces, names in zip(images, labels, strict=True):
            assert (
                model.enroll(faces[:3], names[0]).identify(faces[3:])[0].candidates[0][0]
                == names[0]
            )

    deadline("Enrolling 300 people of 3 images, with an identify after each", job, 60, rounds=1)
