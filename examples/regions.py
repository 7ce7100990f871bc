"""
Describing regions
==================

`GaborTexture.regions <fastgabor.GaborTexture.regions>` gives a row of features for every region
of a label image. Here the regions are superpixels, and they are grouped by those rows.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import color, data, segmentation
from sklearn.cluster import KMeans

import fastgabor as fg

image = data.camera()
labels = segmentation.slic(image, n_segments=300, compactness=0.1, channel_axis=None)

ids, features = fg.GaborTexture(fg.GaborBank.for_textures(), log=True).regions(image, labels)
print(f"{len(ids)} regions with {features.shape[1]} features each")

group_of = np.zeros(ids.max() + 1, int)
group_of[ids] = KMeans(3, n_init=5, random_state=0).fit_predict(features)

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 4.3), layout="constrained")
left.imshow(segmentation.mark_boundaries(image, labels))
left.set(title="Regions", xticks=[], yticks=[])
right.imshow(color.label2rgb(group_of[labels], image, bg_label=-1))
right.set(title="Three groups of like texture", xticks=[], yticks=[])
plt.show()
