"""
Describing regions
==================

`GaborTexture.regions <fastgabor.GaborTexture.regions>` gives a row of features for every region
of a label image. Here the regions are the fields of a patchwork, and are grouped by those rows.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial import KDTree
from skimage import color, data, segmentation
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import fastgabor as fg

# Each pixel belongs to the nearest of 25 points, and each field is of one material.
rng = np.random.default_rng(0)
points = 102 * (np.argwhere(np.ones((5, 5))) + rng.uniform(0.1, 0.9, (25, 2)))
field = KDTree(points).query(np.dstack(np.indices((512, 512))))[1]
materials = rng.integers(3, size=25)
image = np.choose(materials[field], [data.brick(), data.grass(), data.gravel()])
labels = field + 1  # A label of 0 would mean no region.

bank = fg.GaborBank.for_textures(n_scales=3)  # Coarser filters would see far into the next field.
ids, features = fg.GaborTexture(bank, log=True).regions(image, labels)
print(f"{len(ids)} regions with {features.shape[1]} features each")
groups = KMeans(3, n_init=10, random_state=0).fit_predict(features)
assert adjusted_rand_score(materials, groups) == 1

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 4.3), layout="constrained")
left.imshow(segmentation.mark_boundaries(image, labels, mode="thick"))
left.set(title="Regions", xticks=[], yticks=[])
right.imshow(color.label2rgb(groups[field], image, bg_label=-1))
right.set(title="Three groups of like texture", xticks=[], yticks=[])
plt.show()
