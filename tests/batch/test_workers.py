import json
import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import zarr

from fastgabor import GaborTexture, ImageError, LocalGaborPatterns, extract_batches
from fastgabor.batch import job, process_runner, stacks, survey
from fastgabor.batch.journal import Journal

from helpers import needs_workers, run_python, save

SMALL = "--grid", "2x2"


@pytest.fixture
def workers(monkeypatch):
    """The processes that get started, now that any job of several batches is worth them."""
    started = []

    class Noted(process_runner.Worker):
        def __init__(self):
            super().__init__()
            started.append(self.process)

    monkeypatch.setattr(process_runner, "Worker", Noted)
    monkeypatch.setattr(process_runner, "MIN_FILES", 10)
    monkeypatch.setattr(survey, "_BATCH_FILES", 20)
    monkeypatch.setattr(job, "_BATCH_ROWS", 7)
    yield started
    assert all(process.returncode is not None for process in started)


@pytest.fixture
def mixed(cli, folder, rng):
    """Faces, among which are other sizes, a damaged file and one that only its pixels spoil."""
    shutil.copytree(folder, "faces")
    Path("faces/person2/2.pgm").write_bytes(b"P5 80 88 255 cut")
    save("faces/person3/nan.tif", np.full((88, 80), np.nan, np.float32))
    for name, shape in {"1a": (30, 4), "2a": (300, 260), "3a": (30, 4)}.items():
        save(f"faces/person5/{name}.png", rng.integers(0, 256, shape, np.uint8))
    return "faces"


def outputs(name):
    path = Path(name)
    rows = zarr.open_array(name, mode="r")[:] if path.suffix == ".zarr" else np.load(name)
    return rows.dtype, rows.tobytes(), *(path.with_suffix(s).read_text() for s in (".csv", ".json"))


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        (".npy", ()),
        (".zarr", ("--features", "wavelet")),
        (".npy", ("--size", "native", "--illumination", "none")),
    ],
)
@needs_workers
def test_workers_give_the_rows_and_errors_of_threads(cli, mixed, workers, suffix, options):
    for jobs in 1, 2:
        cli("extract", mixed, "-o", f"{jobs}{suffix}", "--skip-bad", "-j", jobs, *options)
        assert "person2/2.pgm" in cli.stderr and "nan.tif" in cli.stderr
        assert cli.stderr.count("skipped") == 2 and len(workers) == 2 * (jobs - 1)
    assert outputs(f"1{suffix}") == outputs(f"2{suffix}")


@needs_workers
def test_workers_name_the_first_bad_file(cli, mixed, workers):
    assert "person2/2.pgm" in cli.error("extract", mixed, "-o", "f.zarr", "-j", 2)
    assert workers and os.listdir() == ["faces"]


def test_threads_do_the_job_where_no_process_can_start(cli, folder, workers, monkeypatch):
    monkeypatch.setattr(sys, "executable", "missing")
    assert cli.json("extract", folder, "-o", "f.npy", "-j", 2, *SMALL)["rows"] == 48


@needs_workers
def test_a_killed_worker_leaves_a_job_that_resumes(cli, folder, workers, monkeypatch):
    command = "extract", folder, folder, *SMALL
    cli(*command, "-o", "whole.npy", "-j", 1)
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "checkpoint", lambda _: workers[0].kill())
        assert "worker process ended with signal 9" in cli.error(*command, "-o", "f.npy", "-j", 2)
    assert 0 < json.loads(Path("f.npy.progress").read_text())["progress"]["rows"] < 96
    cli(*command, "-o", "f.npy", "-j", 2)
    assert outputs("f.npy") == outputs("whole.npy")


@needs_workers
def test_a_busy_worker_ignores_ctrl_c_and_ends_with_a_killed_parent():
    code = """if True:
        import os, signal, time
        from fastgabor.batch.channel import send
        from fastgabor.batch.survey import stored_sizes
        from fastgabor.batch.worker import Worker, _Call
        from functools import partial
        worker = Worker()
        assert worker.call(stored_sizes, ["missing"]) == set()
        worker.process.send_signal(signal.SIGINT)
        assert worker.call(stored_sizes, ["missing"]) == set()
        send(worker._channel, _Call(partial(time.sleep, 30), []))
        time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGKILL)
    """
    # The worker shares the parent's standard error, which closes only when both have gone.
    result = run_python(code, timeout=20)
    assert (result.returncode, result.stderr) == (-signal.SIGKILL, "")


def test_workers_import_nothing_slow():
    code = "import sys, fastgabor.batch.worker, fastgabor.batch.survey; print(*sys.modules)"
    modules = set(run_python(code).stdout.split())
    assert "PIL" in modules and not modules & {"numba", "scipy", "sklearn"}


def test_small_images_share_a_call_and_large_ones_do_not(rng, monkeypatch):
    shapes, transform = [], GaborTexture.transform
    images = [rng.random(shape) for shape in [(20, 20), (300, 300)] * 3]
    expected = GaborTexture().transform(images)

    def noting(self, images):
        shapes.append(np.shape(images))
        return transform(self, images)

    monkeypatch.setattr(GaborTexture, "transform", noting)
    ((_, rows),) = extract_batches(images, GaborTexture())
    assert sorted(shapes) == [(1, 300, 300)] * 3 + [(3, 20, 20)]
    np.testing.assert_array_equal(rows, expected)


def test_a_worker_hands_its_images_over_once_they_take_eight_megabytes():
    images = [np.zeros((1024, 1024), np.float32), np.zeros((8, 8))] * 3
    handed = []
    limits = stacks.IN_A_WORKER
    stacks.load_stacks(images, lambda x: (x, None), False, limits, consume=handed.append, n_jobs=1)
    assert [stack.indices for stack in handed] == [[0, 2], [1], [3, 5], [4]]


def test_a_bad_image_in_a_shared_call_is_named(rng):
    images = list(rng.random((4, 20, 20)))
    images[2][0, 0] = np.nan
    with pytest.raises(ImageError, match=r"image 3: .*NaN"):
        list(extract_batches([np.zeros((9, 9)), *images], LocalGaborPatterns()))


def test_another_transformer_gets_one_image_at_a_time(rng):
    class Mean:
        def transform(self, images):
            (image,) = images
            return np.array([[image.mean()]])

    images = rng.random((5, 8, 8))
    ((_, rows),) = extract_batches(images, Mean())
    np.testing.assert_allclose(rows[:, 0], images.mean(axis=(1, 2)))
