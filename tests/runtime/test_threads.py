"""How work is divided among threads."""

import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np
import pytest

from fastgabor._runtime import threads


@pytest.mark.parametrize(
    ("count", "longest", "n_jobs", "lengths"),
    [
        (1, 4, 2, [1]),
        (10, 4, 1, [3, 3, 4]),
        (10, 4, 2, [2, 3, 2, 3]),
        (3, 9, 4, [1, 1, 1]),
        (3, 0, 1, [1, 1, 1]),
        (0, 4, 2, []),
    ],
)
def test_batches_cover_the_images_and_give_each_thread_as_many(count, longest, n_jobs, lengths):
    batches = []
    threads.for_each_batch(count, longest, batches.append, n_jobs)
    images = [range(count)[batch] for batch in sorted(batches)]
    assert list(map(len, images)) == lengths
    assert [image for batch in images for image in batch] == list(range(count))


@pytest.mark.parametrize(("count", "inside"), [(2, 4), (3, 1)])
def test_few_images_each_get_every_thread(count, inside):
    seen = []
    threads.for_each_image(count, lambda _: seen.append(threads.free_threads(4)), 4)
    assert seen == [inside] * count


def test_serially_keeps_loops_on_the_calling_thread():
    with threads.serially():
        assert threads.free_threads(4) == 1
        assert set(threads.parallel_map(8, lambda _: threading.get_ident(), 4)) == {
            threading.get_ident()
        }
    assert threads.free_threads(4) == 4


@pytest.mark.parametrize(
    ("limit", "n_jobs", "expected"),
    [
        ("3,1", None, 3),
        ("99", None, 8),
        ("0", None, 8),
        ("many", None, 8),
        ("3", -2, 7),
        ("3", -99, 1),
        ("3", 10**6, threads.MAX_THREADS),
    ],
)
def test_the_environment_lowers_only_the_default(limit, n_jobs, expected, monkeypatch):
    monkeypatch.setattr(threads, "_allowed_cores", lambda: 8)
    monkeypatch.setattr(threads, "_quota", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert threads.thread_count(n_jobs) == expected


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_failure_or_an_interrupt_stops_the_other_threads(error):
    caller = threading.current_thread()
    has_helper = threading.Event()
    done = []
    failed = []

    def work(index):
        if threading.current_thread() is caller:
            assert has_helper.wait(30)
            failed.append(index)
            raise error
        has_helper.set()
        done.append(index)
        time.sleep(0.002)

    with pytest.raises(error):
        threads.parallel_for(2000, work, 2)
    assert 0 < len(done) < 1000 and len(failed) == 1


@pytest.mark.parametrize("length", [2, 1], ids=["passes", "fails"])
def test_a_loop_lets_go_of_its_arrays_though_a_helper_is_late(length, monkeypatch, request):
    """An array may map a file, which Windows cannot replace until it is freed."""
    gc.disable()
    request.addfinalizer(gc.enable)
    array = np.zeros(length)
    watched = weakref.ref(array)
    has_looked = threading.Event()
    with ThreadPoolExecutor(1) as busy:
        busy.submit(has_looked.wait, 30)
        monkeypatch.setattr(threads._shared, "executor", busy)
        with suppress(IndexError):
            threads.parallel_for(2, partial(np.take, array), 2)
        del array
        is_freed = watched() is None
        has_looked.set()
    assert is_freed


def test_threads_that_race_for_indices_take_each_once():
    """Only a Python without the GIL can fail this."""
    taken = []
    threads.parallel_for(200_000, taken.append, 4)
    assert sorted(taken) == list(range(200_000))
