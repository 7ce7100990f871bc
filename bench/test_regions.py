"""Features of many regions, against the magnitude maps that one would otherwise average."""

from functools import partial

import numpy as np
import pytest
from scipy import ndimage
from skimage import data, segmentation

import fastgabor as fg

PHOTOGRAPH = data.camera()


def squares(side):
    y, x = np.indices(PHOTOGRAPH.shape) // side
    return y * 512 + x + 1


LABELS = {
    "250 superpixels": lambda: segmentation.slic(PHOTOGRAPH, 250, 0.1, channel_axis=None),
    "256 squares": lambda: squares(32),
    "16,384 squares": lambda: squares(4),
}


@pytest.mark.parametrize("name", LABELS)
def test_regions(race, name):
    labels = LABELS[name]()
    maps = partial(fg.gabor_filter, PHOTOGRAPH, output="magnitude", n_jobs=1)
    ours = partial(fg.GaborTexture(n_jobs=1).regions, PHOTOGRAPH, labels)
    ids, rows = ours()
    expected = [ndimage.mean(one, labels, ids) for one in maps()]
    np.testing.assert_allclose(rows[:, ::2].T, expected, rtol=1e-3, atol=1e-3)
    work = f"GaborTexture.regions, {name}, 512 x 512"
    race(work, "our full magnitude maps", maps, ours, items=1)
