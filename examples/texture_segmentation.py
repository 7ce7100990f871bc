"""
Segmenting by texture
=====================

Find a disc that differs from its background only in texture, by clustering
`~fastgabor.gabor_energy`.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.cluster import KMeans

import fastgabor as fg

y, x = np.indices((256, 256))
disc = np.hypot(y - 128, x - 128) < 80
image = np.where(disc, np.sin(0.8 * x), np.sin(0.5 * (x + y)))
image += np.random.default_rng(0).normal(0, 1, image.shape)

energy = fg.gabor_energy(image, fg.GaborBank(4, 4, sigma=np.pi), smooth=3)
per_pixel = energy.reshape(len(energy), -1).T
regions = KMeans(2, random_state=0).fit_predict(per_pixel).reshape(image.shape)
accuracy = np.mean((regions == regions[128, 128]) == disc)
print(f"pixels in the right region: {accuracy:.0%}")
assert accuracy >= 0.95

figure, row = plt.subplots(1, 3, figsize=(9, 3.3), layout="constrained")
row[0].imshow(image, cmap="gray")
row[1].imshow(energy[8], cmap="magma")
row[2].imshow(regions, cmap="cividis")
for axes, title in zip(row, ["Image", "One of 16 energy maps", "Two clusters"], strict=True):
    axes.set(title=title, xticks=[], yticks=[])
plt.show()
