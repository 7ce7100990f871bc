"""Real machines: damaged caches, CPU quotas, and file systems without flock."""

import errno
import os
import re
import subprocess
import sys
import time
import tomllib
import warnings
from concurrent.futures import ThreadPoolExecutor

import numba
import pytest

from fastgabor._runtime import jit, kernel_cache, numba_cache, sources, threads
from fastgabor._runtime.file_locks import locked

from helpers import ROOT

STEP = 1


def plus(value):
    return value + STEP


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    """An empty cache. Each `jit.kernel(plus)` then stands for a new process."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "kernels"))
    return tmp_path / "kernels"


def compiles(value, expected):
    """Whether a new process must compile to give the right answer."""
    kernel = jit.kernel(plus)
    assert kernel(value) == expected
    return not kernel.stats.cache_hits


def zeros_inside(content):
    start = content.index(b"\x7fELF") + 64 if b"\x7fELF" in content else len(content) // 4
    return content[:start] + bytes(64) + content[start + 64 :]


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_damaged_cache_is_compiled_again_and_mended(kernels, ending):
    assert compiles(1, 2)
    (file,) = kernels.rglob(f"*.{ending}")
    for damage in lambda _: b"", lambda content: content[:-20], zeros_inside:
        file.write_bytes(damage(file.read_bytes()))
        assert compiles(1, 2) and not compiles(1, 2)


def test_a_damaged_cache_that_cannot_be_written_costs_only_time(kernels, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "no space left")

    assert compiles(1, 2)
    next(kernels.rglob("*.nbi")).write_bytes(b"cnothing\nthere\n.")
    monkeypatch.setattr(numba_cache._CheckedFiles, "_open_for_write", full)
    assert compiles(1, 2) and compiles(1, 2)


def test_two_writers_cannot_give_one_signature_the_code_of_another(kernels):
    assert compiles(0.5, 1.5)
    (index,) = kernels.rglob("*.nbi")
    first = index.read_bytes()
    index.unlink()  # The second writer looked before the first had written,
    assert compiles(1, 2)
    index.write_bytes(first)  # and the first one's index was the last to land.
    assert compiles(0.5, 1.5) and not compiles(0.5, 1.5)


def test_an_edit_to_a_file_without_kernels_is_noticed(kernels, tmp_path, monkeypatch):
    constants = tmp_path / "package" / "filtering" / "constants.py"
    constants.parent.mkdir(parents=True)
    monkeypatch.setattr(sources, "_PACKAGE", tmp_path / "package")
    monkeypatch.setattr(sources, "_digest_of", sources._digest_of.__wrapped__)
    monkeypatch.setattr(kernel_cache, "source_digest", sources.source_digest.__wrapped__)
    constants.write_text("STEP = 1")
    assert compiles(1, 2) and not compiles(1, 2)
    (code,) = kernels.rglob("*.nbc")
    old = code.read_bytes()
    constants.write_text("STEP = 5")
    monkeypatch.setitem(globals(), "STEP", 5)
    assert compiles(1, 6)
    code.write_bytes(old)  # As if the writer was killed between the index and the code.
    assert compiles(1, 6) and len(list(kernels.rglob("*.nb?"))) == 2


def test_the_files_that_the_cache_ignores_hold_no_kernel_and_feed_none():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    assert set(kernel_cache.ABOVE_KERNELS) == set(layers[: len(kernel_cache.ABOVE_KERNELS)])
    for name in kernel_cache.ABOVE_KERNELS:
        for path in (ROOT / "fastgabor" / name).rglob("*.py"):
            assert not re.search(
                r"import.*\b(jit|numba)\b|\b(jit|numba)\b.*import", path.read_text()
            )


@pytest.fixture(params=["version 1", "version 2"])
def quota(request, monkeypatch, tmp_path):
    """A machine of 64 cores. Call it with a number of cores, or None, to put a quota on that."""
    both, alone, period = tmp_path / "cpu.max", tmp_path / "quota", tmp_path / "period"

    def limit(cores):
        if request.param == "version 2":
            both.write_text(f"{int(cores * 100_000) if cores else 'max'} 100000\n")
        else:
            alone.write_text(f"{int(cores * 50_000) if cores else -1}\n")
            period.write_text("50000\n")

    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(threads, "_QUOTA_FILES", ([both], [alone, period]))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    threads._quota.cache_clear()
    yield limit
    threads._quota.cache_clear()


def test_without_a_quota_every_core_is_used(quota):
    quota(None)
    assert threads.thread_count() == 64


def test_threads_follow_a_quota_that_is_read_once_and_an_affinity_that_changes(quota, monkeypatch):
    quota(2.5)
    assert [threads.thread_count(n) for n in (None, -1, -2, 8)] == [3, 3, 2, 8]
    quota(9)
    assert threads.thread_count() == 3
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    assert threads.thread_count() == 2


@pytest.mark.parametrize(("own", "expected"), [(4, 2), (1, 1)])
def test_blas_is_lowered_to_a_quota_and_never_raised(quota, own, expected):
    quota(2)
    blas = threads._blas()
    with blas.limit(limits=own), threads.blas_threads(None):
        assert max(library["num_threads"] for library in blas.info()) == expected


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def no_flock(request, monkeypatch):
    def refuse(*_):
        raise OSError(request.param, os.strerror(request.param))

    fcntl = pytest.importorskip("fcntl", reason="Windows has no flock to lack")
    monkeypatch.setattr(fcntl, "flock", refuse)


def test_locks_exclude_without_flock(no_flock, tmp_path):
    def count(_):
        with locked(path):
            number = int(path.read_text())
            time.sleep(0.002)
            path.write_text(str(number + 1))

    path = tmp_path / "count"
    path.write_text("0")
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(3) as pool:
        list(pool.map(count, range(9)))
    assert path.read_text() == "9" and os.listdir(tmp_path) == ["count"]


@pytest.mark.parametrize("no_flock", [errno.ENOLCK], indirect=True)
def test_without_flock_a_killed_holders_lock_is_taken_over(no_flock, cli, folder):
    code = """if True:
        import errno, fcntl, pathlib
        from fastgabor._runtime.file_locks import locked
        def refuse(*_):
            raise OSError(errno.ENOLCK, "no locks available")
        fcntl.flock = refuse
        with locked(pathlib.Path("f.csv")):
            print(flush=True)
            input()"""
    command = "extract", folder / "person1", "-o", "f.npy", "--features", "texture"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as holder:
        holder.stdout.readline()
        (marker,) = os.listdir()
        assert f"delete {marker}" in cli.error(*command)
        holder.kill()
    cli(*command)
    assert sorted(os.listdir()) == ["f.csv", "f.json", "f.npy"]
