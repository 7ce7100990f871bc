"""
From pixels to codes
====================

The steps that `~fastgabor.LocalGaborPatterns` takes for each filter, shown for one.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data

import fastgabor as fg

face = fg.align_face(data.astronaut(), eyes=((203, 101), (247, 103)))
response = fg.gabor_filter(face, fg.GaborBank.for_faces())[12]
magnitude_codes = fg.lbp(abs(response), neighbors=4)
levels = fg.quantize_phase(response)
phase_codes = fg.lxp(levels, neighbors=4)

panels = {
    "Face": (face, "gray"),
    "Magnitude": (abs(response), "magma"),
    "Its codes, from lbp": (magnitude_codes, "viridis"),
    "Phase": (np.angle(response) % (2 * np.pi), "twilight"),
    "In four ranges": (levels, "cividis"),
    "Their codes, from lxp": (phase_codes, "viridis"),
}
figure, grid = plt.subplots(2, 3, figsize=(7, 5.4), layout="constrained")
for axes, (title, (picture, colours)) in zip(grid.flat, panels.items(), strict=True):
    axes.imshow(picture, cmap=colours, interpolation="nearest")
    axes.set(title=title, xticks=[], yticks=[])

# %%
# The descriptor is the count of each code in each cell of a grid.

counts = fg.block_histograms(magnitude_codes, grid=(2, 4), n_bins=16)
figure, grid = plt.subplots(2, 4, figsize=(7, 3), sharex=True, sharey=True, layout="constrained")
for cell in np.ndindex(2, 4):
    grid[cell].bar(range(16), counts[cell])
figure.supxlabel("code of the magnitude")
figure.supylabel("pixels")
plt.show()
