"""The ordered map, and what the runners promise to `make_rows`."""

from contextlib import closing
from functools import partial

import numpy as np
import pytest

import fastgabor as fg
from fastgabor.batch import process_runner
from fastgabor.batch.loading import load_whole
from fastgabor.batch.process_runner import ProcessRunner, local_runner
from fastgabor.batch.runners import ThreadRunner, ordered_map
from fastgabor.batch.stacks import StackLimits, load_stacks
from fastgabor.batch.survey import stored_sizes
from fastgabor.batch.worker import Worker
from fastgabor.faces.preparation import Preparation
from fastgabor.images import label_images

from helpers import needs_workers, save


@pytest.mark.parametrize(
    ("window", "started"), [(0, [1, 2, 3, 4, 5]), (2, [3, 4, 5, 5, 5]), (9, [5] * 5)]
)
def test_the_map_keeps_its_order_and_starts_only_a_window_ahead(window, started):
    begun = []

    def start(number):
        begun.append(number)
        return lambda: -number

    seen = [(result, len(begun)) for result in ordered_map(start, range(5), lambda: window)]
    assert seen == list(zip([0, -1, -2, -3, -4], started, strict=True))


@pytest.mark.parametrize(
    ("detector", "files", "n_jobs", "kind"),
    [
        (None, 2000, 2, ProcessRunner),
        (None, 1999, 2, ThreadRunner),
        (None, 2000, 1, ThreadRunner),
        ("opencv", 2000, 2, ThreadRunner),
    ],
)
@needs_workers
def test_processes_start_only_where_they_pay(detector, files, n_jobs, kind):
    with closing(local_runner(Preparation(detector=detector), files, n_jobs)) as runner:
        assert type(runner) is kind


@needs_workers
def test_a_batch_is_cut_into_even_shares():
    with closing(ProcessRunner(cores=2, files=32)) as runner:
        assert runner.each_share("".join, "abcdefghi") == {0: "abc", 3: "def", 6: "ghi"}
        assert runner.each_share("".join, "abcd") == {0: "abcd"}


@needs_workers
def test_no_worker_is_left_when_a_later_one_cannot_start(monkeypatch):
    started = []

    def only_one():
        if started:
            raise OSError("too many processes")
        started.append(Worker())
        return started[0]

    monkeypatch.setattr(process_runner, "Worker", only_one)
    assert type(local_runner(Preparation(), 2000, 2)) is ThreadRunner
    assert started[0].process.returncode is not None


@needs_workers
def test_a_failed_callback_leaves_no_reply_for_the_next_call():
    def refuse(stack):
        raise KeyError(stack.indices)

    images = [np.zeros((4, 5))] * 3
    load = partial(load_whole, Preparation(None, None))
    with closing(Worker()) as worker:
        with pytest.raises(KeyError, match=r"\[0\]"):
            worker.call(load_stacks, images, load, False, StackLimits(0, 0), consume=refuse)
        assert worker.call(stored_sizes, images) == {(4, 5)}


def test_more_images_than_may_wait_keep_their_order_and_their_errors(rng):
    images = [rng.random((6 + at % 2, 6)) for at in range(600)]
    images[300] = "missing.png"
    images[10][0, 0] = np.nan
    errors = []
    extractor = fg.LocalGaborPatterns("lgxp", grid=(1, 1))
    ((_, rows),) = fg.extract_batches(images, extractor, batch_size=600, skip_bad=errors.append)
    assert [error.source for error in errors] == ["image 10", "missing.png"]
    del images[300], images[10]
    np.testing.assert_array_equal(rows, extractor.transform(images))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_label_image_is_searched_for_soft_edges_once(cli, rng, monkeypatch, dtype):
    searched = []
    has_soft_edges = label_images._has_soft_edges

    def noting(labels):
        searched.append(labels.dtype in (np.uint8, np.uint16))
        return has_soft_edges(labels)

    monkeypatch.setattr(label_images, "_has_soft_edges", noting)
    save("a.png", rng.integers(0, 256, (20, 20), np.uint8))
    save("labels/a.png", np.tri(20, dtype=dtype) * np.iinfo(dtype).max)
    cli("extract", "a.png", "--regions", "labels", "--features", "texture,lbp", "-o", "t.parquet")
    assert sum(searched) == 1
    assert fg.load_features("t.parquet").regions.tolist() == [np.iinfo(dtype).max]
