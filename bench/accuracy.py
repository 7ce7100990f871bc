"""Accuracy beside OpenCV's LBPH, on the same splits: python bench/accuracy.py DATA

DATA holds the folders orl and scrapshots, and may hold CroppedYale and lfw.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

import fastgabor as fg
from fastgabor.evaluation import metrics, protocols
from fastgabor.evaluation.datasets import read_dataset
from fastgabor.faces.preparation import Preparation

MODELS = {
    "default": fg.LocalGaborRecognizer(),
    "intersection": fg.LocalGaborRecognizer(matcher="intersection"),
    "dcv": fg.GaborDCVRecognizer(),
}


def lbph_rank1(dataset, splits):
    """With its default settings, on crops as they are and on Scrapshots aligned by `align_face`."""
    frame = Preparation((88, 80) if dataset.layout == "scrapshots" else None, None)
    images = [frame(item).round().clip(0, 255).astype(np.uint8) for item in dataset.items]
    owners, lbph = (
        np.unique(dataset.labels, return_inverse=True)[1],
        cv2.face.LBPHFaceRecognizer_create(),
    )
    lbph.train(images, owners)
    rows = lbph.getHistograms()
    far = np.zeros((len(rows), len(rows)))
    for column in np.unique(np.concatenate([split.gallery for split in splits])):
        far[:, column] = [
            cv2.compareHist(rows[column], row, cv2.HISTCMP_CHISQR_ALT) for row in rows
        ]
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


def large_gallery(folder):
    """LFW's names from N to Z, framed by where its eyes usually are, with one image enrolled."""
    people = [sorted(person.glob("*.jpg")) for person in sorted(folder.glob("[N-Z]*"))]
    faces = [[fg.Face(path, ((103, 113), (147, 113))) for path in paths[:2]] for paths in people]
    enrolled, strangers = faces[:-500], [some[0] for some in faces[-500:]]
    model = fg.LocalGaborRecognizer().fit([some[0] for some in enrolled], range(len(enrolled)))
    truth = [at for at, some in enumerate(enrolled) if len(some) > 1]
    probes = model.describe([enrolled[at][1] for at in truth])
    full = np.mean(model.scores(probes).argmax(axis=1) == truth)
    named = np.mean([match.label is not None for match in model.identify(strangers)])
    figures = f"full search {full:.1%}, short list {model.score(probes, truth):.1%}"
    print(f"LFW, {len(enrolled)} people: {figures}, strangers named {named:.1%}")


if __name__ == "__main__":
    root = Path(sys.argv[1])
    orl, scrapshots = (read_dataset(root / name) for name in ("orl", "scrapshots"))
    rank1("ORL, 5 images, 20 splits", orl, protocols.random_splits(orl.labels, 5, 20, 0))
    rank1("ORL, 1 image, 50 splits", orl, protocols.random_splits(orl.labels, 1, 50, 0))
    rank1("Scrapshots, leave one out", scrapshots, protocols.leave_one_out(scrapshots.labels))
    if (root / "CroppedYale").is_dir():
        yale = read_dataset(root / "CroppedYale")
        even = np.array(["A+000E+00" in name for name in yale.names])
        split = protocols.Split("", np.flatnonzero(even), np.flatnonzero(~even))
        rank1("Extended Yale B, 1 evenly lit image", yale, [split])
    for dataset in orl, scrapshots:
        for case in (10, 20, 1), (10, 20, 5):
            newcomers(dataset, *case)
    if (root / "lfw").is_dir():
        large_gallery(root / "lfw")
