"""What the command line adds to extraction."""

import numpy as np
import pytest
from PIL import Image

import fastgabor as fg
from fastgabor.cli.app import run

import sizes


@pytest.mark.parametrize(
    ("suffix", "size", "mode"),
    [("pgm", (112, 92), "L"), ("jpg", (250, 250), "RGB")],
    ids=["pgm", "jpg"],
)
def test_extract(race, tmp_path, suffix, size, mode):
    (tmp_path / "in").mkdir()
    faces = [Image.fromarray(face).convert(mode) for face in fg.generate_faces(10, 5, size)[0]]
    paths = [tmp_path / f"in/{number}.{suffix}" for number in range(sizes.size(3000, 9))]
    for number, path in enumerate(paths):
        faces[number % len(faces)].save(path)
    recognizer, extractor = fg.LocalGaborRecognizer(n_jobs=1), fg.LocalGaborPatterns(n_jobs=1)
    prepared = recognizer.describe(paths).pixels

    def in_memory():
        for path in paths:
            fg.read_image(path)
        return extractor.histograms(prepared)

    def extract():
        assert (
            run(["extract", str(tmp_path / "in"), "-o", str(tmp_path / "f.npy"), "--force", "-j1"])
            == 0
        )

    extract()
    np.testing.assert_array_equal(np.load(tmp_path / "f.npy"), in_memory().reshape(len(paths), -1))
    work = f"fastgabor extract, {size[0]} x {size[1]} {suffix.upper()} files to disk"
    race(work, "decoding + histograms", in_memory, extract, items=len(paths), rounds=4)
