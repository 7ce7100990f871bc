"""Find a disc that differs from its background only in texture, by clustering Gabor energy."""

import numpy as np
from sklearn.cluster import KMeans

from fastgabor import GaborBank, gabor_energy

y, x = np.indices((256, 256))
disc = np.hypot(y - 128, x - 128) < 80
image = np.where(disc, np.sin(0.8 * x), np.sin(0.5 * (x + y)))
image += np.random.default_rng(0).normal(0, 1, image.shape)

energy = gabor_energy(image, GaborBank(4, 4, sigma=np.pi), smooth=3)
per_pixel = energy.reshape(len(energy), -1).T
regions = KMeans(2, random_state=0).fit_predict(per_pixel).reshape(image.shape)
accuracy = np.mean((regions == regions[128, 128]) == disc)
print(f"pixels in the right region: {accuracy:.0%}")
