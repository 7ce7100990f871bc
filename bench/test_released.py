"""The descriptor against release 0.1.0. Times are per image."""

import numpy as np
import pytest
from skimage import data, util

import fastgabor as fg
from fastgabor._runtime import native

import released

FACES = fg.generate_faces(20, 5)[0]
PATCHES = util.view_as_windows(data.camera(), 28, step=24).reshape(-1, 28, 28)
AVX512 = native.variant is not None and native.variant.name == "avx512"


@pytest.mark.quick
@pytest.mark.parametrize(
    ("work", "images", "options", "must", "goal"),
    [
        ("Default descriptor, 88 x 80 faces", FACES, {}, 1.35 if AVX512 else 1.3, 1.8),
        ("Descriptor with 8 neighbours", FACES, {"neighbors": 8}, 1.3, 2),
        ("Default descriptor, 28 x 28 patches", PATCHES, {}, 1.7, 3),
    ],
    ids=["default", "neighbours", "patches"],
)
def test_descriptor(race, work, images, options, must, goal):
    extractor = fg.LocalGaborPatterns(**options, n_jobs=1)
    with released.running("descriptor", images, **options) as (theirs, their_seconds):
        ours = extractor.histograms(images)
        assert ours.shape == theirs.shape
        moved = (np.maximum(ours, theirs) - np.minimum(ours, theirs)).sum() / 2
        assert moved <= 0.0025 * theirs.sum()
        race(
            work,
            "release 0.1.0",
            their_seconds,
            lambda: extractor.histograms(images),
            items=len(images),
            must=must,
            goal=goal,
            rounds=8,
            self_timed=True,
        )
