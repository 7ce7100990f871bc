"""
Banks of filters
================

The kernels of a `~fastgabor.GaborBank`, and the frequencies that three banks cover.
"""

# %%
# Each row is a scale and each column an orientation. These are the real parts.

import matplotlib.pyplot as plt
import numpy as np

import fastgabor as fg

bank = fg.GaborBank.for_faces()
figure, grid = plt.subplots(5, 8, figsize=(8, 5), layout="constrained")
for axes, kernel in zip(grid.flat, bank.kernels, strict=True):
    axes.imshow(kernel.real / abs(kernel).max(), cmap="RdBu_r", vmin=-1, vmax=1)
    axes.set(xticks=[], yticks=[])

# %%
# A filter passes one patch of frequencies. Each outline is where its gain falls to a half.
# Frequencies wrap around at 0.5, so an outline that leaves one edge comes back at the other.
# The bank for faces has narrow filters, and the one for textures broad ones that leave few gaps.

banks = {
    "GaborBank.for_faces()": bank,
    "GaborBank.for_textures()": fg.GaborBank.for_textures(),
    "GaborBank(3, 4, spacing=2)": fg.GaborBank(3, 4, spacing=2),
}
frequencies = np.fft.fftshift(np.fft.fftfreq(256))
figure, row = plt.subplots(1, 3, figsize=(9, 3.4), sharey=True, layout="constrained")
for axes, (title, bank) in zip(row, banks.items(), strict=True):
    for kernel in bank.kernels:
        gain = abs(np.fft.fftshift(np.fft.fft2(kernel, (256, 256))))
        axes.contour(frequencies, frequencies, gain / gain.max(), [0.5], colors="C0", linewidths=1)
    axes.set(title=title, xlabel="cycles per pixel, in x", aspect="equal")
row[0].set(ylabel="cycles per pixel, in y", ylim=(0.5, -0.5))
plt.show()
