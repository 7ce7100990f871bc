"""Accuracy beside OpenCV's LBPH, on the same splits: python bench/accuracy.py DATA

DATA holds the folders orl and scrapshots.
"""

import sys
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
from sklearn.base import clone

import fastgabor as fg
from fastgabor.evaluation import metrics, protocols
from fastgabor.evaluation.datasets import read_dataset
from fastgabor.faces.preparation import Preparation
from fastgabor.matching import intersection
from fastgabor.matching import short_list as searching

MODELS = {
    "default": fg.LocalGaborRecognizer(),
    "intersection": fg.LocalGaborRecognizer(matcher="intersection"),
    "dcv": fg.GaborDCVRecognizer(),
}


def lbph_rank1(dataset, splits):
    """With its default settings, on ORL as it is and on Scrapshots aligned as we align it."""
    frame = Preparation(None if dataset.layout == "orl" else (88, 80), None)
    images = [frame(item).round().clip(0, 255).astype(np.uint8) for item in dataset.items]
    owners, lbph = (
        np.unique(dataset.labels, return_inverse=True)[1],
        cv2.face.LBPHFaceRecognizer_create(),
    )
    lbph.train(images, owners)
    rows = lbph.getHistograms()
    far = np.array([[cv2.compareHist(a, b, cv2.HISTCMP_CHISQR_ALT) for a in rows] for b in rows])
    nearest = [
        split.gallery[far[np.ix_(split.probes, split.gallery)].argmin(axis=1)] for split in splits
    ]
    return np.mean(
        owners[np.concatenate(nearest)] == owners[np.concatenate([s.probes for s in splits])]
    )


def rank1(name, dataset, splits):
    cells = [f"LBPH {lbph_rank1(dataset, splits):.1%}"]
    for label, model in MODELS.items():
        outcomes = protocols.score_splits(
            model, model.describe(dataset.items), dataset.labels, splits
        )
        cells.append(f"{label} {metrics.cmc(outcomes)[0]:.2%}")
    print(f"{name}:", ", ".join(cells), flush=True)


def strangers(dataset, label, people, each):
    """Ten random choices of who is enrolled. Pairs for `verify` are all of strangers."""
    rng, labels, rates = np.random.default_rng(0), dataset.labels, []
    faces = MODELS[label].describe(dataset.items)
    for split in protocols.random_splits(labels, each, 10, 0):
        known = np.isin(labels, rng.permutation(np.unique(labels))[:people])
        gallery, probes = split.gallery[known[split.gallery]], split.probes[known[split.probes]]
        model = clone(MODELS[label]).fit(faces[gallery], labels[gallery])
        named = [match.label is not None for match in model.identify(faces[~known])]
        right = [match.label for match in model.identify(faces[probes])] == labels[probes]
        rates.append([np.mean(named), np.mean(right)])
        if label != "dcv":
            pairs = rng.choice(np.flatnonzero(~known), (3000, 2))
            pairs, same = (
                pairs[pairs[:, 0] != pairs[:, 1]],
                np.equal(*labels[pairs[pairs[:, 0] != pairs[:, 1]].T]),
            )
            for some in pairs[~same][:200], pairs[same][:60]:
                rates[-1].append(
                    np.mean(
                        [bool(model.verify(dataset.items[a], dataset.items[b])) for a, b in some]
                    )
                )
    names = "strangers named", "known named rightly", "different pairs passed", "same pairs passed"
    cells = (
        f"{name} {rate:.1%}" for name, rate in zip(names, np.mean(rates, axis=0), strict=False)
    )
    print(f"{dataset.layout}, {label}, {people} people x {each}:", ", ".join(cells), flush=True)


def newcomers(dataset, learnt, new, each):
    """Learn from 5 images of some people, enrol others, and test only the others."""
    rng, labels, rates = np.random.default_rng(0), dataset.labels, []
    faces = MODELS["default"].describe(dataset.items)
    for _ in range(10):
        people = rng.permutation(np.unique(labels))
        rows = [rng.permutation(np.flatnonzero(labels == person)) for person in people]
        first = np.concatenate([some[:5] for some in rows[:learnt]])
        later = np.concatenate([some[:-1][:each] for some in rows[learnt:][:new]])
        probes = np.setdiff1d(np.concatenate(rows[learnt:][:new]), later)
        for matcher in "bfld", "intersection", "auto":
            model = fg.LocalGaborRecognizer(matcher=matcher).fit(faces[first], labels[first])
            rates.append(
                model.enroll(faces[later], labels[later]).score(faces[probes], labels[probes])
            )
    kept, plain, auto = np.reshape(rates, (-1, 3)).mean(axis=0)
    figures = f"kept {kept:.1%}, intersection {plain:.1%}, auto {auto:.1%}"
    print(f"{dataset.layout}, {learnt} + {new} people x {each}: {figures}")


def short_list(orl, scrapshots):
    """Both sets in one gallery, with one image each of 15 people, who are then tested."""
    rng, labels, rates = np.random.default_rng(0), np.append(orl.labels, scrapshots.labels), []
    faces = MODELS["intersection"].describe([*orl.items, *scrapshots.items])
    for _ in range(10):
        chosen = rng.permutation(np.unique(labels))[:15]
        probes = np.concatenate(
            [rng.permutation(np.flatnonzero(labels == one))[1:] for one in chosen]
        )
        gallery = np.delete(np.arange(len(labels)), probes)
        model = clone(MODELS["intersection"]).fit(faces[gallery], labels[gallery])
        full = model.classes_[model.decision_function(faces[probes]).argmax(axis=1)]
        # The list is then the sixteenth that it is in a large gallery.
        with (
            mock.patch.object(searching, "FULL_SEARCH", 0),
            mock.patch.object(intersection, "_LEAST_SHORT_LIST", 0),
        ):
            rates.append(
                [np.mean(full == labels[probes]), model.score(faces[probes], labels[probes])]
            )
    print("full search {:.1%}, short list {:.1%}".format(*np.mean(rates, axis=0)))


if __name__ == "__main__":
    orl, scrapshots = (read_dataset(Path(sys.argv[1], name)) for name in ("orl", "scrapshots"))
    rank1("ORL, 5 images, 20 splits", orl, protocols.random_splits(orl.labels, 5, 20, 0))
    rank1("ORL, 1 image, 50 splits", orl, protocols.random_splits(orl.labels, 1, 50, 0))
    rank1("Scrapshots, leave one out", scrapshots, protocols.leave_one_out(scrapshots.labels))
    for case in (
        ("default", 25, 5),
        ("default", 25, 1),
        ("default", 10, 2),
        ("default", 3, 5),
        ("default", 1, 5),
        ("dcv", 25, 5),
    ):
        strangers(orl, *case)
    strangers(scrapshots, "default", 18, 3)
    for dataset in orl, scrapshots:
        for case in (10, 20, 1), (10, 20, 5):
            newcomers(dataset, *case)
    short_list(orl, scrapshots)
