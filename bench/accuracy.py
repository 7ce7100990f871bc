"""Accuracy beside OpenCV's LBPH, on the same splits: python bench/accuracy.py DATA

DATA holds the folders orl and scrapshots.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from sklearn.base import clone

import fastgabor as fg
from fastgabor.evaluation import metrics, protocols
from fastgabor.evaluation.datasets import read_dataset
from fastgabor.images.preparation import Preparation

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
