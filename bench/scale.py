"""Time and peak memory of one large job, on every core: python bench/scale.py JOB SIZE

JOB is train (images), search (images enrolled), texture (the side) or extract (files). Linux only.
"""

import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import fastgabor as fg
from fastgabor.cli.app import run


def train(count, folder):
    """BFLD on 2.5 images of each person, with the threshold's trials and the file."""
    images, labels = fg.generate_faces(count * 2 // 5, 3)
    kept = np.arange(len(images)) % 6 < 5
    return lambda: fg.LocalGaborRecognizer().fit(images[kept], labels[kept]).save(folder / "model")


def search(count, folder):
    """One call of identify, by intersection, among copies of 500 faces."""
    images, model = fg.generate_faces(500, 2)[0], fg.LocalGaborRecognizer()
    faces = model.describe(images[::2])
    for start in range(0, count, 500):
        model.enroll(faces[: count - start], range(start, min(count, start + 500)))
    model.identify(images[1:2])
    return lambda: model.identify(images[3:4])


def texture(side, folder):
    image = np.random.default_rng(0).integers(0, 256, (side, side), np.uint8)
    return lambda: fg.GaborTexture().transform([image])


def extract(count, folder):
    """From 112 x 92 PGM files to counts on disk."""
    for number, face in enumerate(fg.generate_faces(20, 5, (112, 92))[0]):
        Image.fromarray(face).save(folder / f"{number}.pgm")
    for number in range(count):
        os.makedirs(f"{folder}/in/{number // 50}", exist_ok=True)
        os.link(f"{folder}/{number % 100}.pgm", f"{folder}/in/{number // 50}/{number}.pgm")
    return lambda: run(["extract", str(folder / "in"), "-o", str(folder / "out.npy")])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        prepare = {job.__name__: job for job in (train, search, texture, extract)}[sys.argv[1]]
        job, start = prepare(int(sys.argv[2]), Path(name)), time.perf_counter()
        job()
        seconds, peak = (
            time.perf_counter() - start,
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        )
    print(f"{seconds:.3g} s, {peak * 1024 / 1e9:.2f} GB")
