"""Pictures with patches of periodic texture, whose magnitudes may beat in step with a lattice."""

import numpy as np
from scipy import ndimage
from skimage import data

PHOTOGRAPHS = data.camera(), data.brick(), data.grass(), data.gravel(), data.moon()


def _background(rng, shape):
    kind = rng.integers(3)
    if kind == 0:
        whole = PHOTOGRAPHS[rng.integers(len(PHOTOGRAPHS))]
        top, left = rng.integers(0, np.subtract(whole.shape, shape) + 1)
        return whole[top : top + shape[0], left : left + shape[1]] * rng.uniform(0.05, 1)
    noise = rng.normal(size=shape)
    if kind == 1:
        noise = ndimage.gaussian_filter(noise, rng.uniform(0.5, 4))
    return 128 + noise / noise.std() * np.exp(rng.uniform(-1, 3))


def _pattern(rng, shape):
    """Waves, bars, checks or dots, from -1 to 1. Whole periods along an axis are the likeliest."""
    y, x = np.indices(shape)
    period = rng.integers(2, 17) if rng.random() < 0.7 else rng.uniform(2, 16)
    angle = rng.choice([0, np.pi / 2, np.pi / 4, rng.uniform(0, np.pi)], p=[0.35, 0.35, 0.1, 0.2])
    along = x * np.cos(angle) + y * np.sin(angle) + rng.integers(16) + 0.25
    across = y * np.cos(angle) - x * np.sin(angle) + 0.25
    wave, other = np.sin(2 * np.pi * along / period), np.sin(2 * np.pi * across / period)
    forms = wave, np.sign(wave), np.sign(wave), np.sign(wave * other), (wave > 0.5) & (other > 0.5)
    return forms[rng.integers(len(forms))]


def picture(seed):
    """Bytes of 96 to 512 pixels a side."""
    rng = np.random.default_rng(seed)
    shape = tuple(np.exp(rng.uniform(np.log(96), np.log(512), 2)).astype(int))
    pixels = _background(rng, shape)
    for _ in range(rng.integers(1, 3)):
        height, width = (rng.uniform(0.08, 0.7, 2) * shape).astype(int)
        top, left = rng.integers(0, (shape[0] - height, shape[1] - width))
        patch = pixels[top : top + height, left : left + width]
        patch += rng.uniform(10, 120) * _pattern(rng, patch.shape)
    return pixels.round().clip(0, 255).astype(np.uint8)
