"""
Classifying textures
====================

Tell three materials apart, however they are turned, with `~fastgabor.GaborTexture` and
`~fastgabor.LocalBinaryPatterns` in a scikit-learn pipeline.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage
from skimage import data
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

import fastgabor as fg

rng = np.random.default_rng(0)
photographs = {"brick": data.brick(), "grass": data.grass(), "gravel": data.gravel()}


def sample(photograph):
    """A patch from anywhere in it, at any angle."""
    y, x = rng.integers(np.subtract(photograph.shape, 96))
    around = photograph[y : y + 96, x : x + 96].astype(float)
    return ndimage.rotate(around, rng.uniform(0, 180), reshape=False)[16:80, 16:80]


# Learn from the top half of each photograph, and test on the bottom half.
labels = np.repeat(list(photographs), 24)
training = [sample(photographs[label][:256]) for label in labels]
testing = [sample(photographs[label][256:]) for label in labels]

gabor = fg.GaborTexture(fg.GaborBank.for_textures(), log=True, rotation_invariant=True)
features = make_union(gabor, fg.LocalBinaryPatterns())
model = make_pipeline(features, StandardScaler(), LogisticRegression()).fit(training, labels)
predicted = model.predict(testing)
accuracy = np.mean(predicted == labels)
print(f"accuracy: {accuracy:.0%}")
assert accuracy >= 0.95

figure, grid = plt.subplots(3, 6, figsize=(8, 4.8), layout="constrained")
figure.suptitle("Test patches, and what each was taken for")
for axes, patch, label in zip(grid.flat, testing[::4], predicted[::4], strict=True):
    axes.imshow(patch, cmap="gray")
    axes.set(title=label, xticks=[], yticks=[])
plt.show()
