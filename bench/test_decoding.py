"""From a JPEG file to a face's descriptor, against OpenCV's decoding and our own extractor."""

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

import fastgabor as fg
from fastgabor.faces.illumination import gamma

import sizes


def photograph(size):
    """With a sensor's noise, which is most of a large photograph's bytes."""
    pixels = np.asarray(Image.fromarray(data.astronaut()).resize(size, Image.Resampling.BICUBIC))
    noise = np.random.default_rng(0).normal(0, 2 * (size[0] > 512), (*size[::-1], 1))
    return Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8))


# At 250 x 250, OpenCV's half-size decoding is quicker still, but its features are not the file's:
# they score about 0.97 against them.
@pytest.mark.parametrize(
    ("size", "flag", "count"),
    [
        pytest.param((250, 250), "GRAYSCALE", 128, marks=pytest.mark.quick),
        ((250, 250), "REDUCED_GRAYSCALE_2", 128),
        ((1600, 1200), "REDUCED_GRAYSCALE_8", 16),
        ((4000, 3000), "REDUCED_GRAYSCALE_8", 4),
    ],
    ids=str,
)
def test_jpeg_to_descriptor(race, tmp_path, size, flag, count):
    size, count = sizes.size((size, count), ((min(size[0], 1600), min(size[1], 1200)), 1))
    paths = [str(tmp_path / "photograph.jpg")] * count
    photograph(size).save(paths[0], quality=90)
    extractor, flags = fg.LocalGaborPatterns(n_jobs=1), getattr(cv2, f"IMREAD_{flag}")

    def theirs():
        decoded = (cv2.imread(path, flags) for path in paths)
        faces = [cv2.resize(image, (80, 88), interpolation=cv2.INTER_AREA) for image in decoded]
        return extractor.histograms(np.array([gamma(face) for face in faces]))

    def ours():
        options = {"size": (88, 80), "illumination": "gamma", "counts": True, "n_jobs": 1}
        return next(fg.extract_batches(paths, extractor, **options))[1]

    assert fg.LocalGaborRecognizer().compare(paths[:1], [fg.read_image(paths[0])]) >= 0.99
    assert np.minimum(theirs().reshape(count, -1), ours()).sum() > 0.85 * ours().sum()
    work = f"A JPEG file of {size[0]} x {size[1]} to a descriptor"
    race(work, f"cv2.IMREAD_{flag}", theirs, ours, items=count)
