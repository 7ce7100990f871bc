"""A job never ends in success with wrong rows."""

import csv
import errno
import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import zarr
from distributed import Client, LocalCluster

from fastgabor import GaborTexture, load_features
from fastgabor.batch import dask_runner, job, stores, writer
from fastgabor.batch.journal import Journal
from fastgabor.batch.stores import NpyStore, ZarrStore

from helpers import WINDOWS, WINE, needs_links, run_python, save, windows_only

TEXTURE = "--features", "texture"
EVERY_STORE = pytest.mark.parametrize("output", ["f.npy", "f.zarr", "f.parquet"])
ON_A_CLUSTER = pytest.mark.parametrize("output", ["f.zarr", "f.parquet"])
ARRAYS = pytest.mark.parametrize("suffix", [".npy", ".zarr"])


@pytest.fixture(autouse=True)
def images(cli, rng, monkeypatch):
    """Two folders of six files, all of one size and time. Each folder is three batches."""
    monkeypatch.setattr(job, "_BATCH_ROWS", 2)
    for name in "ab":
        for number in range(6):
            path = save(f"{name}/{number}.pgm", rng.integers(0, 256, (16, 16), np.uint8))
            os.utime(path, (0, 0))


def stored(output):
    """The paths in a store's index, and its rows."""
    output = Path(output)
    if output.suffix == ".parquet":
        table = pq.read_table(output)
        return table["path"].to_pylist(), np.column_stack(table.columns[2:])
    with output.with_suffix(".csv").open(newline="", encoding="utf-8") as file:
        paths = [row["path"] for row in csv.DictReader(file)]
    is_zarr = output.suffix == ".zarr"
    return paths, zarr.open_array(output, mode="r")[:] if is_zarr else np.load(output)


def check(output, folder):
    paths, rows = stored(output)
    assert paths == [os.path.join(folder, f"{number}.pgm") for number in range(6)]
    np.testing.assert_array_equal(rows, GaborTexture().transform(paths))


def interrupted(cli, *command):
    """Stop a job once its first batch is written."""

    def interrupt(journal):
        raise OSError("the disk is full")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Journal, "checkpoint", interrupt)
        assert "disk is full" in cli.error(*command)


@pytest.fixture
def cluster():
    """A scheduler and a worker of two threads, in this process and on loopback."""
    local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1"}
    with LocalCluster(
        n_workers=1, threads_per_worker=2, dashboard_address="127.0.0.1:0", **local
    ) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def outsider(tmp_path_factory):
    """A cluster whose one worker is a process that cannot import this fastgabor."""
    local = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    code = "import sys; sys.modules['fastgabor'] = None\n"
    code += "from distributed.cli.dask_worker import main; main()"
    options = [
        "--no-nanny",
        "--no-dashboard",
        "--host",
        "127.0.0.1",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    with LocalCluster(n_workers=0, processes=False, **local) as cluster, Client(cluster) as client:
        command = [sys.executable, "-c", code, cluster.scheduler_address, *options]
        process = subprocess.Popen(command, cwd="/", stderr=subprocess.DEVNULL)
        try:
            client.wait_for_workers(1, timeout=90)
            yield client
        finally:
            process.kill()
            process.wait()


@ON_A_CLUSTER
def test_a_worker_without_the_package_is_named_and_survives(cli, outsider, output):
    (worker,) = outsider.nthreads()
    command = "extract", "a", "-o", output, *TEXTURE, "--scheduler", outsider.scheduler.address
    error = cli.error(*command)
    assert worker in error and "cannot import" in error
    assert list(outsider.nthreads()) == [worker] and sorted(os.listdir()) == ["a", "b"]


def test_a_worker_with_other_code_of_the_same_version_is_refused(cli, outsider, tmp_path):
    installed = Path(job.__file__).parents[1]
    shutil.copytree(installed, "other/fastgabor", ignore=shutil.ignore_patterns("__pycache__"))
    with open("other/fastgabor/images/pixels.py", "a") as file:
        file.write("# Changed.\n")
    other = str(tmp_path / "other")
    install = f"import sys; del sys.modules['fastgabor']; sys.path.insert(0, {other!r})"
    remove = "import sys; sys.modules |= dict.fromkeys(m for m in sys.modules if 'fastgabor' in m)"
    outsider.run(exec, install, {})
    command = "extract", "a", "-o", "f.zarr", *TEXTURE, "--scheduler", outsider.scheduler.address
    error = cli.error(*command)
    outsider.run(exec, remove, {})
    assert "has fastgabor" in error and not os.path.exists("f.zarr")


@ON_A_CLUSTER
def test_another_version_that_joins_later_gives_no_row(cli, cluster, output, monkeypatch):
    command = "extract", "a", "-o", output, *TEXTURE, "--scheduler", cluster.scheduler_address
    answers = iter([dask_runner.code_version()] * 2)
    with monkeypatch.context() as patch:
        patch.setattr("fastgabor._runtime.sources.code_version", lambda: next(answers, "0.1.0"))
        assert "has fastgabor 0.1.0" in cli.error(*command)
    assert not os.path.exists(output)
    cli(*command)
    check(output, "a")


def test_a_cluster_that_loses_all_its_workers_is_not_awaited_for_ever(cli, cluster, monkeypatch):
    def lose_them(store, count):
        cluster.scale(0)
        cluster.sync(cluster._correct_state)
        create(store, count)

    create = ZarrStore.create
    monkeypatch.setattr(ZarrStore, "create", lose_them)
    monkeypatch.setattr(dask_runner, "_POLL_SECONDS", 0.05)
    monkeypatch.setattr(dask_runner, "_WORKER_SECONDS", 0.2)
    command = "extract", "a", "-o", "f.zarr", *TEXTURE, "--scheduler", cluster.scheduler_address
    with pytest.warns(match="has no workers"):
        assert "could not finish" in cli.error(*command)


def test_a_worker_that_sees_other_files_skips_none(cli, cluster, monkeypatch):
    def elsewhere(source):
        on_worker = threading.current_thread() is not threading.main_thread()
        return (-1, -1) if on_worker else stamp_of(source)

    stamp_of = dask_runner.stamp_of
    monkeypatch.setattr(dask_runner, "stamp_of", elsewhere)
    command = "extract", "a", "-o", "f.parquet", *TEXTURE, "--skip-bad"
    assert "same files" in cli.error(*command, "--scheduler", cluster.scheduler_address)


@ON_A_CLUSTER
def test_a_stopped_jobs_tasks_cannot_reach_the_next_output(cli, cluster, output, monkeypatch):
    begun, go_on = threading.Event(), threading.Event()
    run, checkpoint = writer.make_rows, Journal.checkpoint
    (worker,) = cluster.workers.values()

    def slow(extraction, items, *rest):
        if Path(items[0]).match("a/0.pgm") and os.path.isabs(items[0]):
            assert begun.wait(60)
        if Path(items[0]).match("a/4.pgm"):
            begun.set()
            assert go_on.wait(60)
        return run(extraction, items, *rest)

    def let_them_finish(journal):
        if journal.progress.done == 6:
            go_on.set()
            worker.executor.shutdown()
        checkpoint(journal)

    monkeypatch.setattr(writer, "make_rows", slow)
    options = "-o", output, *TEXTURE
    interrupted(cli, "extract", "a", *options, "--scheduler", cluster.scheduler_address)
    monkeypatch.setattr(Journal, "checkpoint", let_them_finish)
    cli("extract", "b", *options, "--force")
    check(output, "b")
    assert not os.path.exists(f"{output}.partial")


def test_an_earlier_runs_writers_cannot_reach_a_resumed_store(cli, monkeypatch):
    earlier, finish = [], ZarrStore.finish
    command = "extract", "a", "-o", "f.zarr", *TEXTURE
    with monkeypatch.context() as patch:
        patch.setattr(ZarrStore, "sync", lambda store, *_: earlier.append(pickle.dumps(store)))
        interrupted(cli, *command)

    def finish_late(store, *arguments):
        with pytest.raises(ValueError, match="share this file system"):
            pickle.loads(earlier[0]).write(2, np.ones((2, 80)))
        finish(store, *arguments)

    monkeypatch.setattr(ZarrStore, "finish", finish_late)
    cli(*command)
    check("f.zarr", "a")


@ARRAYS
@pytest.mark.parametrize("linked", ["store index record", "store", "index record"])
@needs_links
def test_force_replaces_links_and_spares_what_they_lead_to(cli, suffix, linked):
    os.mkdir("old")
    cli("extract", "a", "-o", f"old/f{suffix}", *TEXTURE)
    for name in map(
        {"store": f"f{suffix}", "index": "f.csv", "record": "f.json"}.get, linked.split()
    ):
        os.symlink(f"old/{name}", name)
    record = Path("old/f.json").read_text()
    cli("extract", "b", "-o", f"f{suffix}", *TEXTURE, "--force")
    check(f"f{suffix}", "b")
    check(f"old/f{suffix}", "a")
    assert Path("old/f.json").read_text() == record


@needs_links
def test_a_table_is_replaced_whole_through_a_link(cli):
    cli("extract", "a", "-o", "old.parquet", *TEXTURE)
    os.symlink("old.parquet", "f.parquet")
    cli("extract", "b", "-o", "f.parquet", *TEXTURE, "--force")
    check("old.parquet", "b")


@pytest.mark.parametrize(("first", "second"), [("f.npy", "f.zarr"), ("f.zarr", "f.npy")])
def test_two_arrays_never_share_an_index(cli, first, second, monkeypatch):
    def meanwhile(journal):
        patch.undo()
        assert "another process" in cli.error("extract", "b", "-o", second, *TEXTURE, "--force")

    interrupted(cli, "extract", "b", "-o", second, *TEXTURE, "--force")
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "checkpoint", meanwhile)
        cli("extract", "a", "-o", first, *TEXTURE, "--force")
    assert first in cli.error("extract", "b", "-o", second, *TEXTURE, "--resume")
    os.remove("f.json")
    assert first in cli.error("extract", "b", "-o", second, *TEXTURE, "--force")
    cli("extract", "b", "-o", "f.parquet", *TEXTURE)
    check(first, "a")


def test_a_kill_while_an_old_zarr_store_is_deleted_leaves_no_holes(cli, monkeypatch):
    def killed(path, **options):
        for chunk in Path(path).rglob("c/0/0"):
            chunk.unlink()
            raise OSError("killed")
        rmtree(path, **options)

    rmtree = shutil.rmtree

    cli("extract", "a", "-o", "f.zarr", *TEXTURE)
    monkeypatch.setattr(shutil, "rmtree", killed)
    cli.error("extract", "b", "-o", "f.zarr", *TEXTURE, "--force")
    check("f.zarr", "b")


@ARRAYS
@pytest.mark.parametrize("failing", range(6))
def test_the_old_output_is_whole_after_any_rename_fails(cli, suffix, failing, monkeypatch):
    """Three files leave and three arrive."""

    def rename(source, target):
        if os.fspath(source) in names or os.fspath(target) in names:
            moves.append(source)
            if len(moves) == failing + 1:
                raise PermissionError(errno.EACCES, "in use", os.fspath(source))
        replace(source, target)

    output = f"f{suffix}"
    names = [output, "f.csv", "f.json"]
    moves = []
    replace = os.replace
    cli("extract", "a", "-o", output, *TEXTURE)
    record = Path("f.json").read_text()
    monkeypatch.setattr(os, "replace", rename)
    command = "extract", "b", "-o", output, *TEXTURE, "--force"
    assert "in use; the rows are kept" in cli.error(*command)
    check(output, "a")
    assert Path("f.json").read_text() == record
    assert not os.path.exists(f"{output}.swap")

    monkeypatch.setattr(writer, "make_rows", None)  # No row is computed again.
    cli(*command, "--resume")
    check(output, "b")
    assert sorted(os.listdir()) == sorted(["a", "b", *names])


@ARRAYS
def test_a_disk_that_fills_up_with_the_index_leaves_the_old_output(cli, suffix, monkeypatch):
    def full(*_):
        raise OSError("the disk is full")

    cli("extract", "a", "-o", f"f{suffix}", *TEXTURE)
    monkeypatch.setattr(stores, "write_index", full)
    assert "disk is full" in cli.error("extract", "b", "-o", f"f{suffix}", *TEXTURE, "--force")
    check(f"f{suffix}", "a")


def test_a_kill_between_two_renames_loses_neither_output(cli):
    code = """if True:
        import os
        from fastgabor.__main__ import main
        def rename(source, target, replace=os.replace):
            if os.fspath(target) == "f.json":
                os._exit(9)
            replace(source, target)
        os.replace = rename
        main()"""
    cli("extract", "a", "-o", "f.npy", *TEXTURE)
    command = "extract", "b", "-o", "f.npy", *TEXTURE
    assert run_python(code, *command, "--force").returncode == 9
    assert not os.path.exists("f.npy")
    check("f.npy.swap/old/f.npy", "a")
    cli(*command)
    check("f.npy", "b")
    assert sorted(os.listdir()) == ["a", "b", "f.csv", "f.json", "f.npy"]


@windows_only
@pytest.mark.parametrize(
    ("output", "held"), [("f.npy", "f.csv"), ("f.zarr", "f.json"), ("f.parquet", "f.parquet")]
)
def test_force_loses_nothing_while_a_spreadsheet_has_a_file_open(cli, output, held):
    cli("extract", "a", "-o", output, *TEXTURE)
    command = "extract", "b", "-o", output, *TEXTURE, "--force"
    with open(held, "rb"):
        assert f"{held}: cannot be replaced, as a program has it open" in cli.error(*command)
    check(output, "a")
    cli(*command, "--resume")
    check(output, "b")


@EVERY_STORE
def test_a_store_can_be_replaced_once_its_reader_is_dropped(cli, output):
    cli("extract", "a", "-o", output, *TEXTURE)
    assert len(load_features(output).features[:]) == 6
    cli("extract", "b", "-o", output, *TEXTURE, "--force")
    check(output, "b")


def test_force_replaces_a_read_only_index(cli):
    cli("extract", "a", "-o", "f.npy", *TEXTURE)
    os.chmod("f.csv", 0o444)
    cli("extract", "b", "-o", "f.npy", *TEXTURE, "--force")
    check("f.npy", "b")
    assert not os.path.exists("f.npy.swap")


@EVERY_STORE
@needs_links
def test_a_looping_link_is_one_bad_image(cli, output):
    for name in "a/loop.png", "a/loop", "loop.zip", "loop.npy":
        os.symlink(os.path.basename(name), name)
    os.symlink(".", "a/here")
    assert "a/loop.png" in cli.error("extract", "a", "-o", output, *TEXTURE)
    inputs = "a", "loop.zip", "loop.npy"
    record = cli.json("extract", *inputs, "-o", output, *TEXTURE, "--skip-bad", "--force")
    assert len(record["skipped"]) == 3
    check(output, "a")


@EVERY_STORE
@pytest.mark.skipif(WINE, reason="Wine cannot store half of a surrogate pair in a name")
def test_the_index_and_the_record_are_utf8_for_any_name(cli, output):
    # A name on Windows is UTF-16, so what UTF-8 cannot hold there is half of a surrogate pair.
    folder = "caf\udce9"
    escaped = r"caf\xed\xb3\xa9" if WINDOWS else r"caf\xe9"
    os.rename("a", folder)
    Path(folder, "bad.png").touch()
    record = cli.json("extract", folder, "-o", output, *TEXTURE, "--skip-bad")
    assert stored(output)[0] == [os.path.join(escaped, f"{n}.pgm") for n in range(6)]
    assert record["skipped"][0].startswith(os.path.join(escaped, "bad.png"))


@EVERY_STORE
@pytest.mark.skipif(WINE, reason="Wine gives the modification time for that of creation")
def test_inputs_swapped_for_others_of_their_size_and_time_are_read_again(cli, output):
    command = "extract", "a", "-o", output, *TEXTURE, "--resume"
    interrupted(cli, *command)
    os.utime("b/0.pgm", (0, 0))  # All twelve files may have been made within one tick of the clock.
    os.rename("a", "gone")
    os.rename("b", "a")
    with pytest.warns(match="starts again"):
        cli(*command)
    check(output, "a")


@EVERY_STORE
def test_a_job_goes_on_only_with_the_same_code(cli, output, monkeypatch):
    def noting(extraction, items, *rest):
        seen.extend(items)
        return run(extraction, items, *rest)

    command, seen, run = ("extract", "a", "-o", output, *TEXTURE), [], writer.make_rows
    for version, remaining in (job.code_version(), 4), ("edited", 6):
        interrupted(cli, *command, "--force")
        seen.clear()
        with monkeypatch.context() as patch:
            patch.setattr(writer, "make_rows", noting)
            patch.setattr(job, "code_version", lambda version=version: version)
            with pytest.warns(match="starts again") if remaining == 6 else nullcontext():
                cli(*command)
        assert len(seen) == remaining
        check(output, "a")


def test_counts_of_an_image_that_grew_do_not_wrap_around(cli, monkeypatch):
    def grow(store, count):
        save("a/5.pgm", np.zeros((300, 300), np.uint8))
        create(store, count)

    create = NpyStore.create
    monkeypatch.setattr(NpyStore, "create", grow)
    assert os.path.join("a", "4.pgm") in cli.error(
        "extract", "a", "-o", "f.npy", "--size", "native"
    )


@ARRAYS
def test_resume_does_not_take_another_array_for_the_finished_one(cli, suffix):
    cli("extract", "a", "-o", f"f{suffix}", *TEXTURE)
    cli("extract", "a", "b", "-o", f"other{suffix}", *TEXTURE)
    os.rename(f"f{suffix}", "gone")
    os.rename(f"other{suffix}", f"f{suffix}")
    assert "incomplete" in cli.error("extract", "a", "-o", f"f{suffix}", *TEXTURE, "--resume")


def test_a_checkpoint_counts_only_chunks_that_have_reached_the_disk(cli, monkeypatch):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda file: synced.add(os.fstat(file).st_ino))
    interrupted(cli, "extract", "a", "-o", "f.zarr", *TEXTURE)
    assert json.loads(Path("f.zarr.progress").read_text())["progress"]["rows"] == 2
    assert next(Path("f.zarr.partial").glob("*/c/0/0")).stat().st_ino in synced
