"""Tell four textures apart, however they are turned, in a scikit-learn pipeline."""

import numpy as np
from scipy import ndimage
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastgabor import GaborBank, GaborTexture

rng = np.random.default_rng(0)
grains = {"fine": (1, 1), "coarse": (2, 2), "brushed": (1, 4), "wood": (2, 8)}


def sample(grain):
    """Blurred noise of any size, at any angle."""
    texture = ndimage.gaussian_filter(rng.normal(size=(140, 140)), grain)
    side = rng.integers(64, 96)
    patch = ndimage.rotate(texture, rng.uniform(0, 180), reshape=False)[22:, 22:][:side, :side]
    return patch / patch.std()


labels = np.repeat(list(grains), 25)
images = [sample(grains[label]) for label in labels]
features = GaborTexture(GaborBank(4, 6, sigma=np.pi), rotation_invariant=True)
pipeline = make_pipeline(features, StandardScaler(), LogisticRegression())
accuracy = cross_val_score(pipeline, images, labels).mean()
print(f"accuracy: {accuracy:.0%}")
