"""
An orientation map
==================

`gabor_orientation <fastgabor.gabor_orientation>` finds the strongest of many filters at each pixel,
without keeping their responses. Here hue is the direction of each blade of grass, and brightness is
how clearly that direction stands out.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import hsv_to_rgb
from skimage import data

import fastgabor as fg

image = data.grass()[:320, :320]
bank = fg.GaborBank(1, 72, max_frequency=0.15, sigma=2.0, aspect=0.5)
found = fg.gabor_orientation(image, bank)

# The angle is the wave's, so a fibre lies at right angles to it.
directions = (found.angle + np.pi / 2) % np.pi
clarity = found.coherence * found.strength
brightness = np.minimum(clarity / np.percentile(clarity, 97), 1)
colours = hsv_to_rgb(np.dstack([directions / np.pi, np.ones(image.shape), brightness]))

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(10, 3.6), layout="constrained")
left.imshow(image, cmap="gray")
left.set(title="Grass", xticks=[], yticks=[])
middle.imshow(colours)
middle.set(title="Direction and clarity", xticks=[], yticks=[])
counts, edges = np.histogram(np.degrees(directions) + 0.01, 36, (0, 180), weights=clarity)
shares = 100 * counts / counts.sum()
right.bar(edges[:-1], shares, 5, align="edge", color=plt.cm.hsv(edges[:-1] / 180))
right.set(title="Share of each direction, %", xlabel="degrees, clockwise from level")
plt.show()
