"""The share of a batch's time under the GIL. A share of 2% leaves work for at most 50 cores."""

import hashlib
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest
from PIL import Image

import fastgabor as fg
from fastgabor.cli.app import run

import gil
import sizes

pytestmark = pytest.mark.skipif(not gil.AVAILABLE, reason="needs Python 3.14 or 3.15 on POSIX")
timed = pytest.mark.skipif(sizes.tiny, reason="it needs an idle machine")

FACES = fg.generate_faces(sizes.size(40, 1), 5)[0]
BANK = fg.GaborBank.for_faces()
JOBS = {
    "histograms": lambda **options: fg.LocalGaborPatterns(**options).histograms(FACES),
    "transform": lambda **options: fg.LocalGaborPatterns(**options).transform(FACES),
    "GaborTexture": lambda **options: fg.GaborTexture(**options).transform(FACES),
    "GaborWaveletFeatures": lambda **options: fg.GaborWaveletFeatures(**options).transform(FACES),
    "gabor_filter": partial(fg.gabor_filter, FACES, BANK),
    "gabor_filter, magnitudes": partial(fg.gabor_filter, FACES, BANK, output="magnitude"),
}


def add_share(row, work, share):
    """The ratio is the number of cores that the job could keep busy."""
    row(f"Under the GIL, {share:.2%}: {work}", "the time under the GIL", 1 / max(share, 1e-4))


@timed
@pytest.mark.quick
@pytest.mark.parametrize("held", [0.00005, 0.0005])
def test_the_sampler_finds_a_known_share(held):
    spins, block = [], bytes(2**19)

    def job():
        for _ in range(600):
            start = time.perf_counter()
            while (spun := time.perf_counter() - start) < held:
                pass
            spins.append(spun)
            hashlib.sha256(block)  # Frees the GIL. A sleep would wake in step with the sampler.

    assert gil.measure(job).held == pytest.approx(sum(spins), rel=0.3)


@timed
def test_the_sampler_counts_children():
    code = "import time\nwhile time.process_time() < 0.3: pass"
    seconds = gil.measure(lambda: subprocess.run([sys.executable, "-c", code], check=True))
    assert seconds.cpu == pytest.approx(0.3, abs=0.05)
    assert seconds.held < 0.03


@pytest.mark.parametrize("method", [pytest.param("separable", marks=pytest.mark.quick), "fft"])
@pytest.mark.parametrize("name", JOBS)
def test_arrays(row, name, method):
    job, held, wall = partial(JOBS[name], method=method, n_jobs=1), 0, 0
    job()
    while wall < sizes.size(5, 1e-9):  # A share of 1% then rests on some hundreds of polls.
        seconds = gil.measure(job)
        held, wall = held + seconds.held, wall + seconds.wall
    add_share(row, f"{name}, {method}", held / wall)


@pytest.mark.parametrize(
    ("suffix", "size", "mode"),
    [("pgm", (112, 92), "L"), ("jpg", (250, 250), "RGB")],
    ids=["pgm", "jpg"],
)
def test_files(row, tmp_path, suffix, size, mode):
    """Decoding may be in other processes, so the whole is the CPU time of them all."""
    (tmp_path / "in").mkdir()
    faces = [Image.fromarray(face).convert(mode) for face in fg.generate_faces(10, 5, size)[0]]
    count = sizes.size(4000, 9)
    for number in range(count):
        faces[number % len(faces)].save(tmp_path / f"in/{number:04}.{suffix}")

    def extract():
        assert (
            run(["extract", str(tmp_path / "in"), "-o", str(tmp_path / "f.npy"), "--force", "-j2"])
            == 0
        )

    extract()
    share = min(seconds.held / seconds.cpu for seconds in map(gil.measure, [extract] * 2))
    assert len(np.load(tmp_path / "f.npy", mmap_mode="r")) == count
    add_share(row, f"fastgabor extract, {count:,} {suffix.upper()} files", share)
