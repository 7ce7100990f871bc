"""Accuracy of texture features on KTH-TIPS: python bench/kth_tips.py FOLDER

The folder has a subfolder for each material. A linear SVM learns from the standardised features
of 40 images of each, and is tested on the rest, in 20 random splits. The script fails if Gabor
and LBP features together score under 98%.

The last row leaves completed LBP as it is: standardising magnifies its many near-empty bins.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import fastgabor as fg
from fastgabor.inputs.folders import find_images

TRAINING, SPLITS, MARK = 40, 20, 98


def accuracies(features, labels, model):
    """Of each split, in per cent."""
    splits = StratifiedShuffleSplit(SPLITS, train_size=TRAINING * len(set(labels)), random_state=0)
    return 100 * cross_val_score(model, features, labels, cv=splits)


if __name__ == "__main__":
    paths = list(find_images(sys.argv[1:]))
    images, labels = list(map(fg.read_image, paths)), [Path(path).parent.name for path in paths]
    gabor = fg.GaborTexture(fg.GaborBank.for_textures(), log=True).transform(images)
    patterns = fg.LocalBinaryPatterns().transform(images)
    completed = fg.LocalBinaryPatterns(completed=True).transform(images)
    table = {
        "GaborTexture()": fg.GaborTexture().transform(images),
        "GaborTexture(log=True)": fg.GaborTexture(log=True).transform(images),
        "GaborTexture(GaborBank.for_textures(), log=True)": gabor,
        "LocalBinaryPatterns()": patterns,
        "Those two joined": np.hstack([gabor, patterns]),
        "LocalBinaryPatterns(completed=True)": completed,
    }
    print(f"{len(images)} images of {len(set(labels))} materials. Mean and deviation, in %.")
    model = make_pipeline(StandardScaler(), SVC(kernel="linear"))
    scores = {name: accuracies(features, labels, model) for name, features in table.items()}
    unscaled = SVC(kernel="linear", C=100)
    scores["The same, not standardised, C = 100"] = accuracies(completed, labels, unscaled)
    for name, found in scores.items():
        print(f"| {name} | {found.mean():.1f} | {found.std():.1f} |")
    if scores["Those two joined"].mean() < MARK:
        sys.exit(f"The joined features miss the mark of {MARK}%.")
