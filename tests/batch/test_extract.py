import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import dask.array as da
import numpy as np
import psutil
import pytest
import zarr
from distributed import Client

from fastgabor import (
    Face,
    GaborDCVRecognizer,
    GaborTexture,
    ImageError,
    InputError,
    LocalGaborPatterns,
    LocalGaborRecognizer,
    extract_batches,
    load,
    read_image,
)

from helpers import KILL, WINDOWS, save, slashed, start

SMALL = "--grid", "2x2"


def index(name):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def paths_of(name):
    return [row["path"] for row in index(name)]


def read(name):
    return zarr.open_array(name, mode="r")[:] if name.endswith("zarr") else np.load(name)


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def rows_saved(journal):
    try:
        return json.loads(Path(journal).read_text())["progress"]["rows"]
    except FileNotFoundError, PermissionError:  # Windows refuses while it is being replaced.
        return 0


@pytest.fixture
def long_list(folder, tmp_path):
    """A job of a few seconds, in an order that repeats nowhere, with one bad file."""
    (tmp_path / "bad.png").write_text("no")
    paths = np.random.default_rng(0).choice(sorted(map(str, folder.rglob("*.pgm"))), 8000).tolist()
    paths[100] = str(tmp_path / "bad.png")
    (tmp_path / "list.txt").write_text("\n".join(paths))
    return ["extract", "--files-from", "list.txt", "--skip-bad", *SMALL]


def check_long_job(output, cli):
    """The rows are those of the list's files, each of which is described once here."""
    listed = [path for path in Path("list.txt").read_text().split("\n") if "bad.png" not in path]
    cli("extract", *sorted(set(listed)), "-o", "each.npy", "--force", *SMALL)
    rows = {row["path"]: row for row in index("each.csv")}
    places = [int(rows[path]["row"]) for path in listed]
    np.testing.assert_array_equal(read(output), read("each.npy")[places])
    assert index("f.csv") == [rows[path] | {"row": str(at)} for at, path in enumerate(listed)]


def test_each_kind_of_features_equals_the_library(cli, folder):
    cli("extract", folder, "-o", "p.npy")
    paths = paths_of("p.csv")
    assert [(row["row"], row["label"]) for row in index("p.csv")] == [
        (str(n), f"person{n // 4 + 1}") for n in range(48)
    ]
    assert read("p.npy").dtype == np.uint8
    np.testing.assert_array_equal(read("p.npy"), LocalGaborRecognizer().describe(paths).features)
    cli("extract", folder, "-o", "w.zarr", "--features", "wavelet")
    np.testing.assert_array_equal(
        read("w.zarr"), GaborDCVRecognizer(sqrt=False).describe(paths).features
    )
    cli("extract", folder, "-o", "t.npy", "--features", "texture")
    np.testing.assert_array_equal(read("t.npy"), GaborTexture().transform(paths))
    cli("extract", folder, "-o", "s.npy", "--features", "texture", "--stride", 1)
    np.testing.assert_array_equal(read("s.npy"), GaborTexture(stride=1).transform(paths))
    cli("train", folder, "-o", "m.fgm")
    record = cli.json("extract", folder, "-o", "e.npy", "--model", "m.fgm")
    np.testing.assert_array_equal(read("e.npy"), load("m.fgm").embed(paths))
    assert record == json.loads(Path("e.json").read_text())
    assert (record["rows"], record["parameters"]["size"]) == (48, [88, 80])


def test_native_sizes_never_overflow(cli, rng):
    images = [rng.integers(0, 256, (20, 30), np.uint8), np.zeros((300, 200), np.uint8)]
    names = [save(f"{n}.png", image) for n, image in enumerate(images)]
    cli("extract", *names, "-o", "f.npy", "--size", "native", "--illumination", "none")
    np.testing.assert_array_equal(
        read("f.npy"), LocalGaborPatterns().histograms(images).reshape(2, -1)
    )
    assert "1.png" in cli.error(
        "extract", *names, "-o", "w.npy", "--size", "native", "--features", "wavelet"
    )


@pytest.mark.parametrize("output", ["f.npy", "f.zarr"])
def test_skip_bad_keeps_rows_and_index_in_step(cli, folder, output):
    shutil.copytree(folder, "faces")
    Path("faces/person2/2.pgm").write_bytes(b"P5 80 88 255 cut")
    assert "person2/2.pgm" in slashed(cli.error("extract", "faces", "-o", output))
    assert os.listdir() == ["faces"]
    cli("extract", "faces", "missing.png", "-o", output, "--skip-bad")
    assert "person2/2.pgm" in slashed(cli.stderr) and "missing.png" in cli.stderr
    assert len(paths_of("f.csv")) == 47
    np.testing.assert_array_equal(
        read(output), LocalGaborRecognizer().describe(paths_of("f.csv")).features
    )


@pytest.mark.parametrize("existing", ["f.npy", "f.csv", "f.json"])
def test_nothing_is_overwritten_without_force(cli, folder, existing):
    Path(existing).write_text("mine")
    assert existing in cli.error("extract", folder, "-o", "f.npy")
    assert Path(existing).read_text() == "mine"
    cli("extract", folder, "-o", "f.npy", "--force")
    assert sorted(os.listdir()) == ["f.csv", "f.json", "f.npy"]


def test_force_replaces_only_a_folder_that_is_a_store(cli, folder):
    cli("extract", folder, "-o", "a.zarr")
    cli("extract", folder / "person1", "-o", "a.zarr", "--force")
    assert len(read("a.zarr")) == 4
    Path("b.zarr/mine").mkdir(parents=True)
    assert "b.zarr" in cli.error("extract", folder, "-o", "b.zarr", "--force")
    assert Path("b.zarr/mine").exists()


def test_free_space_is_checked_first(cli, folder, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=10**6)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "needs 3.9 MB" in cli.error("extract", folder, "-o", "f.npy")
    assert os.listdir() == []


def test_names_stay_text_in_the_index(cli, people):
    odd = "a,b" if WINDOWS else 'a,"b"\nc'  # No name on Windows has a quote or a line break.
    for name in "=1+1", odd:
        save(f"{name}/1.png", people[0][0, 0])
    cli("extract", "=1+1", odd, "-o", "f.npy")
    assert [(slashed(row["path"]), row["label"]) for row in index("f.csv")] == [
        ("./=1+1/1.png", "'=1+1"),
        (f"{odd}/1.png", odd),
    ]


needs_sigint = pytest.mark.skipif(WINDOWS, reason="Windows cannot send Ctrl-C to one process")


def heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize(
    ("output", "how"),
    [("f.npy", KILL), ("f.zarr", KILL), pytest.param("f.npy", signal.SIGINT, marks=needs_sigint)],
)
def test_a_killed_job_resumes_to_the_same_rows(cli, long_list, output, how):
    process = start(
        *long_list,
        "-o",
        output,
        "-j",
        1,
        preexec_fn=heed_ctrl_c if how == signal.SIGINT else None,
    )
    wait_for(lambda: rows_saved(f"{output}.progress") > 300)
    psutil.Process(process.pid).suspend()  # It might otherwise end before the second job starts.
    try:
        assert "another process" in cli.error(*long_list, "-o", output, "--resume")
    finally:
        psutil.Process(process.pid).resume()
    process.send_signal(how)
    process.communicate()
    assert process.returncode != 0 and not os.path.exists(output) and not os.path.exists("f.csv")
    with pytest.raises((ValueError, FileNotFoundError)):
        zarr.open_array("f.zarr.partial", mode="r") if output == "f.zarr" else np.load(
            "f.npy.partial"
        )
    assert "parameters have changed" in cli.error(
        *long_list, "-o", output, "--resume", "--neighbors", 8
    )
    assert "input files have changed" in cli.error(*long_list, "bad.png", "-o", output, "--resume")
    for _ in range(2):
        cli(*long_list, "-o", output, "--resume")
        check_long_job(output, cli)
    assert not [name for name in os.listdir() if "partial" in name or "progress" in name]


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two worker processes, on loopback."""
    common = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--scheduler-file",
        str(tmp_path / "scheduler"),
    ]
    worker = ["distributed.cli.dask_worker", "--nthreads", "1", "--no-nanny"]
    commands = [["distributed.cli.dask_scheduler", "--port", "0"], worker, worker]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", *command, *common, "--dashboard-address", "127.0.0.1:0"],
            cwd="/",
            stderr=subprocess.DEVNULL,
        )
        for command in commands
    ]
    try:
        with Client(scheduler_file=str(tmp_path / "scheduler"), timeout=90) as client:
            client.wait_for_workers(2, timeout=90)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_every_row(cli, long_list, cluster, people):
    client, workers = cluster
    process = start(*long_list, "-o", "f.zarr", "--scheduler", client.scheduler.address)
    wait_for(
        lambda: process.poll() is not None or len(list(Path().glob("f.zarr.partial/*/c/*"))) > 2
    )
    assert process.poll() is None, process.communicate()
    workers[0].kill()
    messages = process.communicate(timeout=120)[1]  # Dask may mention the loss too.
    assert process.returncode == 0 and "bad.png" in messages
    check_long_job("f.zarr", cli)

    extractor = LocalGaborPatterns()
    lazy = extractor.histograms(da.from_array(people[0][0], (2, 44, 80)))
    np.testing.assert_array_equal(client.compute(lazy).result(), extractor.histograms(people[0][0]))


def test_dask_arrays_stay_lazy(people):
    images = people[0][:10, :2].reshape(-1, 88, 80)
    model = LocalGaborRecognizer().fit(images, np.repeat(range(10), 2))
    for function in GaborTexture().transform, LocalGaborPatterns().pattern_maps, model.embed:
        for stack in images[:7], np.stack([images[:7]] * 3, axis=-1):
            lazy, expected = function(da.from_array(stack, 3)), function(stack)
            assert isinstance(lazy, da.Array) and (lazy.shape, lazy.dtype) == (
                expected.shape,
                expected.dtype,
            )
            np.testing.assert_array_equal(lazy.compute(), expected)


def test_extract_batches_is_a_stream(folder):
    paths, extractor = sorted(folder.rglob("*.pgm")), LocalGaborPatterns()
    source = iter(paths)
    names, features = next(extract_batches(source, extractor, batch_size=5))
    assert names == paths[:5] and next(source) == paths[5]
    np.testing.assert_array_equal(
        features, extractor.transform([read_image(path) for path in names])
    )
    with pytest.raises(ImageError, match="missing"):
        list(extract_batches([paths[0], "missing"], extractor))
    with pytest.warns(match="skipped missing"):
        ((names, counts),) = extract_batches(
            ["missing", paths[0]], extractor, illumination="gamma", counts=True, skip_bad=True
        )
    assert names == paths[:1] and np.all(counts == LocalGaborRecognizer().describe(names).features)


@pytest.mark.parametrize(
    ("output", "part"), [("f.npy", "f.npy"), ("f.zarr", "f.zarr/c/0/0"), ("f.npy", None)]
)
def test_resume_does_not_call_a_damaged_output_finished(cli, folder, output, part):
    cli("extract", folder, "-o", output)
    os.truncate(part, 1000) if part else os.remove("f.csv")
    assert "incomplete" in cli.error("extract", folder, "-o", output, "--resume")


def test_force_spares_inputs_and_another_stores_index(cli, folder):
    Path("list.csv").write_text(str(folder))
    assert "list.csv" in cli.error(
        "extract", "--files-from", "list.csv", "-o", "list.npy", "--force"
    )
    cli("extract", folder, "-o", "f.npy")
    assert "f.npy" in cli.error("extract", folder / "person1", "-o", "f.zarr", "--force")
    assert len(index("f.csv")) == 48


def test_extract_batches_measures_stored_values_for_textures(cli, rng):
    pixels = rng.integers(0, 4000, (20, 20), np.uint16)
    path = save("a.png", pixels)
    ((_, stored),) = extract_batches([path], GaborTexture())
    ((_, shown),) = extract_batches([path], GaborTexture(), raw=False)
    np.testing.assert_array_equal(stored, GaborTexture().transform([pixels]))
    np.testing.assert_array_equal(shown, GaborTexture().transform([read_image(path)]))


def test_eyes_need_a_size_to_align_to(people):
    face = Face(people[0][0, 0], ((20, 30), (60, 30)))
    with pytest.raises(InputError, match="needs a size"):
        list(extract_batches([face], GaborTexture()))


@pytest.mark.parametrize("option", [("--eyes", "eyes.txt"), ("--model", "m.fgm"), ("--detect",)])
def test_bands_do_not_go_with_faces(cli, folder, option):
    assert "do not go with" in cli.error("extract", folder, "-o", "f.npy", "--bands", *option)
