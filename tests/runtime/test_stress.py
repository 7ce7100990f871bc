import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import fastgabor
from fastgabor import GaborDCVRecognizer, LocalGaborPatterns, LocalGaborRecognizer
from fastgabor._runtime.threads import blas_threads, parallel_for, thread_count

from helpers import GENERAL_ENGINE, needs_fft, needs_fork, run_python


def test_thread_count_obeys_its_limits(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(5)) == (1, 5)
    monkeypatch.setenv("OMP_NUM_THREADS", "9999")
    assert thread_count(None) == thread_count(-1) <= os.cpu_count()


def test_loops_really_run_side_by_side_and_raise_the_first_failure():
    meeting = threading.Barrier(3, timeout=20)

    def work(index):
        meeting.wait()
        raise KeyError(index)

    with pytest.raises(KeyError, match="0"):
        parallel_for(100, work, 3)


@pytest.mark.parametrize(
    "model",
    [
        LocalGaborRecognizer(),
        LocalGaborRecognizer(LocalGaborPatterns(method=GENERAL_ENGINE), matcher="intersection"),
        GaborDCVRecognizer(),
    ],
)
def test_eight_threads_on_one_estimator(model, people):
    model.fit(people[0][:10, :2].reshape(-1, 88, 80), np.repeat(range(10), 2))
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(model.identify, people[0][:16]))
    assert found == [model.identify(images) for images in people[0][:16]]


def test_threads_enrol_while_others_search(people):
    model = LocalGaborRecognizer().fit(people[0][0, :2], [0, 0])

    def work(person):
        model.enroll(people[0][person, :2], person)
        return model.predict(people[0][person, 5:])[0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(1, 17))) == list(range(1, 17))
    assert model.counts_.tolist() == [2] * 17


FORK = """
import multiprocessing, threading, numpy as np, fastgabor as fg
images = fg.generate_faces(4, 4)[0]
def extract(method):
    return fg.LocalGaborPatterns(method=method, n_jobs=3).histograms(images)
expected, done = [extract("auto"), extract("fft")], threading.Event()
def busy():
    while not done.is_set():
        extract("fft")
threading.Thread(target=busy).start()
try:
    for _ in range(5):
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert np.array_equal(pool.map_async(extract, ["auto", "fft"]).get(30), expected)
finally:
    done.set()
"""


@needs_fft
@needs_fork
def test_fork_after_and_during_use():
    ended = run_python(FORK)
    assert ended.returncode == 0, ended.stderr


INTERRUPT = """
import os, signal, sys, threading, time, numpy as np, fastgabor as fg
extractor = fg.GaborTexture(n_jobs=2)
small = np.random.default_rng(0).random((2, 64, 64))
expected = extractor.transform(small)
count, side = map(int, sys.argv[1:])
endless = np.broadcast_to(np.arange(side).astype(np.uint8), (count, side, side))
def press_ctrl_c():
    if sys.platform == "win32":  # Its console also raises the signal on a thread of its own.
        signal.raise_signal(signal.SIGINT)
    else:
        os.kill(os.getpid(), signal.SIGINT)
threading.Timer(1.5, press_ctrl_c).start()
signal.signal(signal.SIGINT, signal.default_int_handler)
start = time.monotonic()
try:
    extractor.transform(endless)
except KeyboardInterrupt:
    print(time.monotonic() - start < 6, np.array_equal(extractor.transform(small), expected))
"""


@pytest.mark.parametrize(("count", "side"), [(200_000, 200), (1, 20_000), (4, 20_000)])
def test_ctrl_c_stops_a_batch(count, side):
    ended = run_python(INTERRUPT, count, side)
    assert ended.stdout == "True True\n", ended.stderr


def test_no_cache_folder(tmp_path):
    package = shutil.copytree(
        fastgabor.__path__[0],
        tmp_path / "fastgabor",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    # A file in the folder's place stops even root from writing there.
    for folder in [package, *(path for path in package.iterdir() if path.is_dir())]:
        (folder / "__pycache__").touch()
    nowhere = str(package / "__pycache__")
    environment = os.environ | {
        "HOME": nowhere,
        "XDG_CACHE_HOME": nowhere,
        "NUMBA_CACHE_DIR": "",
        "PYTHONPATH": str(tmp_path),
    }
    code = "import numpy as np, fastgabor as fg\nprint(fg.__file__, fg.lbp(np.eye(5)).shape)"
    ended = run_python(code, cwd=tmp_path, env=environment)
    assert ended.stdout == f"{package / '__init__.py'} (5, 5)\n", ended.stderr
    assert not list(tmp_path.rglob("*.nbi"))


def test_a_cut_cache_of_kernels_costs_only_time(tmp_path):
    code = "import fastgabor as fg; print(fg.lbp([[1, 2]], 4).tolist())"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert run_python(code, env=environment).stdout == "[[15, 11]]\n"
    files = list(tmp_path.rglob("*.nb[ic]"))
    assert files
    for file in files:
        file.write_bytes(file.read_bytes()[:40])
    assert run_python(code, env=environment).stdout == "[[15, 11]]\n"
    assert min(file.stat().st_size for file in files) > 40


LIMITS = """
import resource, time, numpy as np, fastgabor as fg
face = np.zeros((88, 80))
fg.LocalGaborRecognizer().fit([face], [0]), fg.GaborDCVRecognizer, fg.GaborTexture
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
huge, many = np.broadcast_to(np.uint8(0), (10**5, 10**5)), np.broadcast_to(face, (100_001, 88, 80))
for call in [
    lambda: fg.gabor_filter(huge),
    lambda: fg.local_binary_pattern(huge, 8, 1),
    lambda: fg.GaborTexture().transform([huge]),
    lambda: fg.align_face(huge, ((1, 1), (9, 1))),
    lambda: fg.GaborBank(10**9, 10**9),
    lambda: fg.GaborBank(window=10**6),
    lambda: fg.GaborBank(sigma=10**5),
    lambda: fg.GaborBank.from_skimage(1e-5),
    lambda: fg.GaborBank.from_opencv(10**6, 4, 0, 10, 1),
    lambda: fg.GaborBank.from_kernels([huge]),
    lambda: fg.GaborBank.from_kernels(np.broadcast_to(1.0, (1000, 2049, 2049))),
    lambda: fg.LocalGaborPatterns(grid=(10**5, 10**5)).transform([face]),
    lambda: fg.LocalGaborRecognizer(size=(10**5, 10**5)).fit([face], [0]),
    lambda: fg.LocalGaborRecognizer().fit(many, range(100_001)),
    lambda: fg.GaborDCVRecognizer().fit(many, range(100_001)),
]:
    start = time.monotonic()
    try:
        call()
    except fg.InputError:
        print(time.monotonic() - start < 3)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory limits")
def test_input_past_each_limit_is_refused_under_a_memory_cap():
    ended = run_python(LIMITS)
    assert ended.stdout.split() == ["True"] * 15, ended.stderr


def test_help_imports_nothing_heavy():
    code = (
        "import sys, fastgabor.cli.app as a; a.run(['--help']); assert 'numpy' not in sys.modules"
    )
    assert run_python(code).returncode == 0


@pytest.mark.parametrize(
    ("module", "extra", "arguments"),
    [
        ("matplotlib", "plot", ["show", "{}/person1/1.pgm", "-o", "a.png"]),
        ("cv2", "detect", ["train", "{}", "-o", "m", "--detect"]),
        ("zarr", "dask", ["extract", "{}", "-o", "a.zarr"]),
    ],
)
def test_a_missing_extra_says_what_to_install(module, extra, arguments, folder, tmp_path):
    code = (
        f"import sys; sys.modules[{module!r}] = None; from fastgabor.__main__ import main; main()"
    )
    ended = run_python(code, *(argument.format(folder) for argument in arguments), cwd=tmp_path)
    assert (ended.returncode, ended.stderr.count("\n")) == (1, 1)
    assert f'pip install ".[{extra}]"' in ended.stderr


def test_any_thread_can_limit_blas_and_leaves_it_as_it_was():
    def limit():
        with blas_threads(1) as held:
            return held

    assert limit()
    before = threadpool_info()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limit).result() and limit()
        with blas_threads(1):
            assert not pool.submit(limit).result()
    assert threadpool_info() == before
