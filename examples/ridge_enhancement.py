"""
Ridge enhancement
=================

A fingerprint's ridges, or a retina's vessels, stand out in the highest response of a few oriented
kernels. `gabor_filter <fastgabor.gabor_filter>` gives that maximum directly, as bytes. The print
here is drawn, and the kernels are edited as OpenCV's users often edit theirs.
"""

import matplotlib.pyplot as plt
import numpy as np

import fastgabor as fg

# A whorl of ridges 9 pixels apart, in uneven light and heavy noise.
y, x = np.mgrid[-160:160, -140:140]
radius = np.hypot(x + 12 * np.sin(y / 60), 0.8 * y)
ridges = np.cos(2 * np.pi * radius / 9 + np.arctan2(y, x))
noise = np.random.default_rng(0).normal(0, 36, ridges.shape)
image = np.clip(128 + 22 * ridges + 0.3 * x + noise, 0, 255).astype(np.uint8)

thetas = np.arange(16) * np.pi / 16
kernels = [one.real for one in fg.GaborBank.from_opencv(27, 4.0, thetas, 9.0, 0.8, psi=0).kernels]
kernels = [one - one.mean() for one in kernels]  # So that the light has no effect.
bank = fg.GaborBank.from_kernels([12 * one / np.abs(one).sum() for one in kernels], like="opencv")
enhanced = fg.gabor_filter(image, bank, output="real", pool="max", dtype=np.uint8)

before, after = (np.corrcoef(one.ravel(), ridges.ravel())[0, 1] for one in (image, enhanced))
print(f"correlation with the true ridges: {before:.2f} before, and {after:.2f} after")
assert after > 2 * before

figure, (left, right) = plt.subplots(1, 2, figsize=(7, 4.3), layout="constrained")
left.imshow(image, cmap="gray")
left.set(title="A poor print", xticks=[], yticks=[])
right.imshow(enhanced, cmap="gray")
right.set(title="The highest of 16 responses", xticks=[], yticks=[])
plt.show()
