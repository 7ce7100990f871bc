"""A child that is forked while another thread is at work finishes, with the right results."""

import importlib
import io
import os
import subprocess
import sys
import threading
import time
import weakref
import zipfile
from contextlib import ExitStack
from operator import attrgetter

import numba
import numpy as np
import pytest
from PIL import Image
from threadpoolctl import threadpool_info

import fastgabor as fg
from fastgabor._runtime import forks, jit, threads
from fastgabor._runtime.cache import remembered
from fastgabor._runtime.file_locks import locked

from forking import Pause, in_child, outcome_of, repeating, start_child
from helpers import ROOT, run_python, save

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")

NOISE = np.random.default_rng(0).integers(0, 256, (200, 200), np.uint8)


@pytest.fixture
def pause():
    return Pause()


def holding(lock, pause):
    """Have another thread hold `lock` at the start of the block."""

    def hold():
        with lock():
            pause()

    return pause.during(hold)


def run_program(code, *arguments, **variables):
    """What a program prints. It has a process of its own, since a fault may hang the parent too."""
    start = f"import sys; sys.path.append({str(ROOT / 'tests')!r}); from forking import *\n"
    ended = run_python(start + code, *arguments, env=os.environ | variables, timeout=400)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout.split()


@pytest.mark.parametrize(("module", "path"), forks._SHARED_LOCKS)
def test_each_shared_lock_exists_and_is_free_after_a_fork(module, path, pause):
    pytest.importorskip(module.partition(".")[0])
    lock = attrgetter(path)(importlib.import_module(module))

    def is_free_for_any_thread():
        found = []

        def take():
            found.append(lock.acquire(timeout=5))
            lock.release()

        thread = threading.Thread(target=take)
        thread.start()
        thread.join()
        return found == [True]

    with holding(lambda: lock, pause):
        assert in_child(lambda: pause.is_over and is_free_for_any_thread()) == "right"
    assert is_free_for_any_thread()


def test_a_shared_lock_that_has_gone_costs_no_other(pause, monkeypatch):
    monkeypatch.setattr(forks, "_SHARED_LOCKS", [("numba", "gone"), *forks._SHARED_LOCKS])
    with holding(lambda: threads.process_lock, pause):
        assert in_child(lambda: pause.is_over) == "right"


def thrice(value):
    return 3 * value


@pytest.mark.parametrize("step", ["compiling", "loading"])
def test_a_numba_kernel_that_another_thread_is_making(step, pause, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    if step == "loading":
        jit.kernel(thrice)(1)
    kernel = jit.kernel(thrice)
    add_overload = kernel.add_overload
    kernel.add_overload = lambda compiled: (pause(), add_overload(compiled))
    with pause.during(lambda: kernel(1)):
        assert in_child(lambda: kernel(2) == 6 and kernel(0.5) == 1.5) == "right"
    assert bool(kernel.stats.cache_hits) == (step == "loading")


@pytest.fixture
def slow_module(tmp_path, monkeypatch):
    """Call it with a function, and import `slow`, which calls that before it defines `VALUE`."""
    (tmp_path / "slow.py").write_text("import sys\nsys.while_importing()\nVALUE = 7\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda function: monkeypatch.setattr(sys, "while_importing", function, raising=False)
    sys.modules.pop("slow", None)


def import_slow():
    return importlib.import_module("slow").VALUE == 7


def test_a_module_that_another_thread_is_importing(slow_module, pause):
    slow_module(pause)
    with pause.during(import_slow):
        assert in_child(import_slow) == "right"


def test_a_module_may_fork_as_it_is_imported(slow_module):
    outcomes = []
    slow_module(lambda: outcomes.append(in_child(lambda: True)))
    assert import_slow() and outcomes == ["right"]
    assert "slow" not in forks._endless_imports


def test_an_import_that_waits_for_the_fork_delays_it_only_once(slow_module, monkeypatch):
    monkeypatch.setattr(forks, "_ENDLESS_AFTER", 0.2)
    monkeypatch.setattr(forks, "_endless_imports", set())
    outcomes = []

    def fork_twice():
        outcomes.append(in_child(lambda: True))
        forks._ENDLESS_AFTER = 1000
        outcomes.append(in_child(lambda: True))

    def program():
        thread = threading.Thread(target=fork_twice, daemon=True)
        thread.start()
        thread.join(30)

    slow_module(program)
    assert import_slow() and outcomes == ["right", "right"]


def test_a_thread_that_holds_up_a_fork_can_still_import_and_use_other_threads(slow_module, pause):
    slow_module(lambda: None)
    steps = []

    def step(index):
        with forks.unforked(), threads.process_lock:
            steps.append(index)

    def work():
        with forks.unforked():
            pause()
            import_slow()
            threads.parallel_for(4, step, 3)

    with pause.during(work):
        assert in_child(lambda: len(steps) == 4) == "right"


def test_threads_that_are_always_at_work_let_two_others_fork():
    inside = set()

    def work():
        with forks.unforked():
            inside.add(threading.get_ident())
            time.sleep(0.08)
            inside.remove(threading.get_ident())

    def fork():
        assert in_child(lambda: not inside) == "right"

    with repeating(work, work, work, fork):
        fork()
        fork()


def test_a_table_that_another_thread_is_making(pause):
    table = remembered(lambda size: (pause(), size))
    with pause.during(lambda: table(3)):
        assert in_child(lambda: pause.is_over and table(3) == (None, 3)) == "right"


def test_a_child_has_a_thread_pool_of_its_own(pause):
    def meet():
        meeting = threading.Barrier(3, timeout=10)
        return sorted(threads.parallel_map(3, lambda _: meeting.wait(), 3)) == [0, 1, 2]

    assert meet()
    with pause.during(lambda: threads.parallel_for(3, lambda _: pause(), 3)):
        assert in_child(meet) == "right"


def test_a_child_never_frees_its_parents_thread_pool():
    inherited = weakref.ref(threads._shared.executor)
    assert in_child(lambda: inherited() not in (None, threads._shared.executor)) == "right"


def test_a_recogniser_that_another_thread_is_changing(people, pause):
    model = fg.LocalGaborRecognizer().fit(people[0][0, :2], [0, 0])

    def enrol():
        return model.enroll(people[0][1, :2], 1).predict(people[0][1, 5:]) == [1]

    with holding(lambda: threads.lock_of(model), pause):
        assert in_child(enrol, 120) == "right"


def test_a_child_inherits_no_limit_on_blas(pause):
    def can_limit():
        with threads.blas_threads(1) as held:
            return held

    assert can_limit()
    before = threadpool_info()
    with holding(lambda: threads.blas_threads(3), pause):
        assert in_child(lambda: threadpool_info() == before and can_limit()) == "right"


def test_a_learner_that_keeps_blas_at_work():
    code = """if True:
        import numpy as np, fastgabor as fg
        samples = np.random.default_rng(0).random((300, 2000))
        model = fg.DCV(n_jobs=2).fit(samples, np.arange(300) // 3)
        expected = model.transform(samples)
        def check():
            return np.allclose(model.transform(samples), expected)
        with repeating(check):
            print(*(in_child(check) for _ in range(10)))"""
    assert run_program(code, OPENBLAS_NUM_THREADS="2") == ["right"] * 10


@pytest.mark.parametrize("detector", ["opencv", "yunet"])
def test_opencv_at_rest_and_at_work(detector, request):
    pytest.importorskip("cv2")
    variables = {}
    if detector == "yunet":
        variables["FASTGABOR_MODELS"] = str(request.getfixturevalue("data") / "models")
    code = """if True:
        import cv2, fastgabor as fg
        from skimage import data
        portrait = data.astronaut()[:256, 96:352]
        cv2.setNumThreads(3)
        def finds(n_jobs):
            faces = fg.find_faces(portrait, detector=sys.argv[1], n_jobs=n_jobs)
            return len(faces) == 1 and cv2.getNumThreads() == 3
        assert finds(3)
        print(in_child(lambda: finds(1)))
        with repeating(lambda: finds(2)):
            print(in_child(lambda: finds(1)), in_child(lambda: finds(3)))"""
    assert run_program(code, detector, **variables) == ["right"] * 3


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "BMP"])
@pytest.mark.parametrize("as_picture", [False, True])
def test_a_file_or_picture_that_another_thread_is_reading(kind, as_picture, pause):
    class Slow(io.BytesIO):
        is_slow = False

        def read(self, count=-1):
            content = super().read(count)
            if self.is_slow:
                pause()
            return content

    file = Slow()
    Image.fromarray(NOISE).save(file, kind)
    source = Image.open(file) if as_picture else file
    position = file.tell()
    file.is_slow = True

    def check():
        is_undisturbed = as_picture or file.tell() == position
        return pause.is_over and is_undisturbed and np.array_equal(fg.read_image(source), NOISE)

    with pause.during(lambda: fg.read_image(source)):
        assert in_child(check) == "right"


@pytest.mark.parametrize("ending", ["png", "tif", "jpg"])
@pytest.mark.parametrize("buffering", [0, 64])
def test_children_read_one_open_file_side_by_side(ending, buffering, tmp_path):
    path = save(tmp_path / f"noise.{ending}", NOISE)
    expected = fg.read_image(path)
    with open(path, "rb", buffering) as file:
        file.seek(5)

        def check():
            return all(np.array_equal(fg.read_image(file), expected) for _ in range(100))

        children = [start_child(check) for _ in range(3)]
        assert list(map(outcome_of, children)) == ["right"] * 3
        assert file.read(9) == path.read_bytes()[5:14]


def test_a_child_does_not_keep_a_file_lock_from_a_parent_that_was_killed(tmp_path):
    code = """if True:
        import os, sys, threading
        from pathlib import Path
        from fastgabor._runtime.file_locks import locked
        has_lock = threading.Event()
        def hold():
            with locked(Path(sys.argv[1])):
                has_lock.set()
                threading.Event().wait()
        threading.Thread(target=hold).start()
        has_lock.wait()
        if not os.fork():
            print("forked", flush=True)
            sys.stdin.read()
        os._exit(0)"""
    command = [sys.executable, "-c", code, tmp_path / "model"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"forked\n"
        assert parent.wait(30) == 0
        with locked(tmp_path / "model", wait=False):
            pass


def test_a_child_that_leaves_a_file_lock_leaves_it_with_its_parent(tmp_path):
    with ExitStack() as held:
        held.enter_context(locked(tmp_path / "model"))
        assert in_child(lambda: held.close() is None) == "right"
        with pytest.raises(fg.InputError, match="another process"):
            held.enter_context(locked(tmp_path / "model", wait=False))


def test_a_file_lock_imports_no_library_that_hooks_into_fork(tmp_path):
    """filelock's hook would run before ours, and stop the very import that ours waits for."""
    code = """if True:
        from pathlib import Path
        from fastgabor._runtime.file_locks import locked
        with locked(Path(sys.argv[1])):
            print("filelock" in sys.modules)"""
    assert run_program(code, tmp_path / "model") == ["False"]


def test_a_child_gets_a_file_lock_once_its_parent_lets_go(tmp_path, pause):
    def check():
        with locked(tmp_path / "model"):
            return True

    with holding(lambda: locked(tmp_path / "model"), pause):
        assert in_child(check) == "right"


# Threads make their first calls, and so import and load everything, while children are forked.
STRESS = """
import importlib.util, pickle, random
from functools import partial
from pathlib import Path
import fastgabor as fg

folder = Path(sys.argv[1])
chance = random.Random(int(sys.argv[2]))
paths = sorted(folder.glob("*.pgm"))
labels = [path.stem[0] for path in paths]
method = "fft" if importlib.util.find_spec("pyfftw") else "direct"

def filter_with(method):
    return fg.gabor_filter(fg.read_image(paths[0]), fg.GaborBank(2, 4), method=method)

def read():
    return [fg.read_image(path) for path in sorted(folder.glob("formats/*"))]

def extract():
    batches = fg.extract_batches([folder / "faces.zip"], fg.GaborTexture(n_jobs=2))
    return [row for _, rows in batches for row in rows]

def recognise(kind):
    path = folder / f"{kind}{os.getpid()}.fgm"
    getattr(fg, kind)(n_jobs=2).fit(paths, labels).save(path)
    return [match.score for match in fg.load(path).identify(paths[:2])]

works = [
    partial(filter_with, method),
    read,
    extract,
    partial(recognise, "LocalGaborRecognizer"),
    partial(recognise, "GaborDCVRecognizer"),
]

def record(index):
    (folder / f"{index}.result").write_bytes(pickle.dumps(works[index % len(works)]()))
    return True

outcomes = []
chance.shuffle(works)
with repeating(*works):
    for index in range(15):
        time.sleep(chance.uniform(0, 0.1))
        outcomes.append(in_child(partial(record, index), 120))
print(*outcomes)
assert set(outcomes) == {"right"}, outcomes

import numpy as np
expected = [work() for work in works]
for index in range(15):
    result = pickle.loads((folder / f"{index}.result").read_bytes())
    np.testing.assert_allclose(result, expected[index % len(works)], rtol=1e-5)
"""


@pytest.mark.parametrize("seed", [0, 1])
def test_children_forked_at_random_moments(people, tmp_path, seed):
    for person, image in np.ndindex(3, 2):
        save(tmp_path / f"{person}{image}.pgm", people[0][person, image])
    with zipfile.ZipFile(tmp_path / "faces.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in tmp_path.glob("*.pgm"):
            archive.write(path, path.name)
    for ending in "png", "jpg", "webp", "avif", "jp2":
        save(tmp_path / "formats" / f"noise.{ending}", NOISE)
    save(tmp_path / "formats" / "noise.tif", NOISE, compression="tiff_lzw")
    assert run_program(STRESS, tmp_path, seed, OPENBLAS_NUM_THREADS="2") == ["right"] * 15
