"""From items to rows of features. Every job and stream makes its rows here, on any runner."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import ImageError, InputError
from .._runtime.threads import for_each_image
from ..images.collection import Item, name_of
from .bad_images import Skipped, attempt
from .extraction import Extraction
from .runners import LocalRunner
from .stacks import Stack, load_stacks


class Rows(NamedTuple):
    """The rows of some items."""

    #: For each row, its item's index, in rising order. An item has a row for each of its regions.
    indices: list[int]
    values: Array


def make_rows(
    extraction: Extraction, items: Sequence[Item], skip_bad: bool, runner: LocalRunner
) -> tuple[Array, Skipped]:
    """The rows of the good items in order, and by index the errors of those that were skipped."""
    shares = runner.each_share(partial(_rows_of_share, extraction, skip_bad, runner), items)
    parts = []
    skipped: Skipped = {}
    for start, (rows, errors) in shares.items():
        parts.append(Rows([start + index for index in rows.indices], rows.values))
        for index in sorted(errors):
            skipped[start + index] = errors[index]
    return _joined(parts, items).values, skipped


def _rows_of_share(
    extraction: Extraction, skip_bad: bool, runner: LocalRunner, items: Sequence[Item]
) -> tuple[Rows, Skipped]:
    parts: list[Rows] = []
    skipped: Skipped = {}

    def describe(stack: Stack) -> Rows:
        values = extraction.describe(stack, items, runner.n_jobs)
        rows_each = len(values) // len(stack.indices)
        return Rows(sorted(stack.indices * rows_each), values)

    def describe_alone(stack: Stack, at: int) -> None:
        index = stack.indices[at]
        alone = Stack([index], stack.pixels[at : at + 1], stack.label_image)
        attempt(lambda _: parts.append(describe(alone)), items[index], index, skip_bad, skipped)

    def consume(stack: Stack) -> None:
        if extraction.takes_stacks and len(stack.indices) > 1:
            # An error does not say which images are bad. Describing each alone will show that.
            with suppress(ImageError):
                parts.append(describe(stack))
                return
        for_each_image(len(stack.indices), partial(describe_alone, stack), runner.n_jobs)

    load = extraction.loader()
    unreadable = runner.call(
        load_stacks, items, load, skip_bad, runner.stack_limits, consume=consume
    )
    rows = _joined(parts, items)
    if rows.indices:
        rows = Rows(rows.indices, extraction.finish(rows.values, runner.n_jobs))
    return rows, skipped | unreadable


def _joined(parts: Sequence[Rows], items: Sequence[Item]) -> Rows:
    """All the rows in the order of their items, in the widest dtype that any has."""
    parts = sorted((part for part in parts if part.indices), key=lambda part: part.indices[0])
    if not parts:
        return Rows([], np.empty((0, 0), np.uint8))
    if len(parts) == 1:
        return parts[0]
    length = parts[0].values.shape[1]
    for part in parts:
        check_length(part.values[0], length, items[part.indices[0]])
    indices = np.sort(np.concatenate([part.indices for part in parts]))
    dtype = np.result_type(*{part.values.dtype for part in parts})
    values = np.empty((len(indices), length), dtype)
    for part in parts:
        # An item's rows all lie in one part. They keep their order, from its first place on.
        own = np.array(part.indices)
        first_places = indices.searchsorted(own)
        within_item = np.arange(len(own)) - own.searchsorted(own)
        values[first_places + within_item] = part.values
    return Rows(indices.tolist(), values)


def check_length(row: Array, length: int, item: Item) -> None:
    """Refuse a row that would not fit beside the others."""
    if len(row) != length:
        raise InputError(
            f"{name_of(item, 0)}: its size gives {len(row):,} features, not {length:,}; set a size"
        )
