"""Finds out, before a job starts, what the columns of its rows will be."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from ..images.collection import USUAL_SIZE, Item
from ..patterns.histograms import count_dtype
from .extraction import Extraction
from .rows import make_rows
from .runners import LocalRunner, ThreadRunner
from .stacks import Stack
from .survey import stored_sizes, survey


class Columns(NamedTuple):
    """The features of a job."""

    #: An array of their number and dtype.
    blank: Array
    #: Gives their names. Only a table needs those, and a descriptor has 81,920.
    names: Callable[[], list[str]]


def find_columns(
    extraction: Extraction,
    items: Sequence[Item],
    skip_bad: bool,
    runner: LocalRunner,
    n_jobs: int | None,
) -> Columns:
    """At native sizes the first good image gives the length, and the largest the counts' dtype."""
    if extraction.has_fixed_length:
        names = extraction.column_names(USUAL_SIZE)
        return Columns(np.zeros(len(names), np.float32), lambda: names)

    size = extraction.preparation.size
    if size is not None:
        black = np.zeros((1, extraction.bands or 1, *size), np.uint8)
        rows = extraction.finish(extraction.describe(Stack([0], black), items, 1), 1)
        return Columns(rows[0], lambda: extraction.column_names(size))

    first, row = _first_row(extraction, items, skip_bad, n_jobs)
    dtype = row.dtype
    if extraction.counts:
        dtype = np.result_type(dtype, *_count_dtypes(extraction.extractor.grid, items, runner))

    def names_at_native_size() -> list[str]:
        pixels, _ = extraction.loader()(first)
        return extraction.column_names(pixels.shape[-2:])

    return Columns(np.zeros(len(row), dtype), names_at_native_size)


def _first_row(
    extraction: Extraction, items: Sequence[Item], skip_bad: bool, n_jobs: int | None
) -> tuple[Item, Array]:
    """The first good item and its row. This process reads it, while any workers still start."""
    for item in items:
        rows, _ = make_rows(extraction, [item], skip_bad, ThreadRunner(n_jobs))
        if len(rows):
            return item, rows[0]
    raise InputError("none of the images could be read")


def _count_dtypes(
    grid: tuple[int, int], items: Sequence[Item], runner: LocalRunner
) -> set[np.dtype]:
    """The dtypes that the images' counts need, whichever way up each image turns out to be."""
    dtypes = set()
    for sizes in survey(runner, stored_sizes, items):
        for height, width in sizes:
            dtypes.add(count_dtype((height, width), grid))
            dtypes.add(count_dtype((width, height), grid))
    return dtypes
