"""Time and peak memory of one large job, on every core: python bench/scale.py JOB SIZE

JOB is train (images), search (images enrolled), texture or slide (the side), or extract (files).
Linux only.
"""

import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import fastgabor as fg
from fastgabor.cli.app import run


def peak_gigabytes():
    """Of this process. Unlike `ru_maxrss`, it leaves out what a parent held."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9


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


def slide(side, folder):
    """Describe a Zarr image, and then filter it into another on a cluster of this machine."""
    import dask.array as da  # Here, so that the other jobs' memory does not count these.
    import zarr
    from distributed import Client

    image = zarr.create_array(folder / "in", shape=(side, side), dtype="u1", chunks=(2000, 2000))
    rng = np.random.default_rng(0)
    for top in range(0, side, 2000):
        image[top : top + 2000] = rng.integers(0, 256, (min(2000, side - top), side), np.uint8)
    energy = partial(fg.gabor_energy, bank=fg.GaborBank(2, 4), pool="mean", smooth=8, stride=8)

    def job():
        start = time.perf_counter()
        fg.GaborTexture().transform([image])
        print(f"described: {time.perf_counter() - start:.3g} s, {peak_gigabytes():.2f} GB")
        assert peak_gigabytes() < 1
        with Client(host="127.0.0.1", dashboard_address=None, threads_per_worker=1) as client:
            start = time.perf_counter()
            energy(da.from_zarr(image)).to_zarr(folder / "out")
            seconds, peaks = time.perf_counter() - start, client.run(peak_gigabytes).values()
        print(f"filtered: {seconds:.3g} s, {len(peaks)} workers of up to {max(peaks):.2f} GB")
        # The first four chunks meet within this corner.
        whole = energy(image[:2400, :2400])[:, :280, :280]
        np.testing.assert_allclose(zarr.open_array(folder / "out")[:, :280, :280], whole, 1e-3)

    return job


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
        jobs = {job.__name__: job for job in (train, search, texture, slide, extract)}
        prepare = jobs[sys.argv[1]]
        job, start = prepare(int(sys.argv[2]), Path(name)), time.perf_counter()
        job()
        seconds = time.perf_counter() - start
    print(f"{seconds:.3g} s, {peak_gigabytes():.2f} GB")
