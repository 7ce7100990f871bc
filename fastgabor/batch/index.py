"""The CSV file beside an array, which says which row is which image."""

import csv
import io
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from .._runtime.files import atomic_write, valid_text
from ..inputs.delimited import read_columns

# A spreadsheet would take a cell that starts with one of these for a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_INDEX_TITLES = "row", "path", "label"
# In these releases' indexes, the bytes of a name that are not UTF-8 stand as they are.
_RAW_NAME_VERSIONS = "0.1.0", "0.2.0", "0.3.0"


def write_index(path: Path, entries: Iterable[tuple[str, str]]) -> None:
    """The CSV of row, path and label. Text that looks like a formula is kept as text."""
    with atomic_write(path) as file:
        text = io.TextIOWrapper(file, "utf-8", newline="")
        writer = csv.writer(text)
        writer.writerow(_INDEX_TITLES)
        for row, (name, label) in enumerate(entries):
            if name.startswith(_FORMULA_STARTS):
                name = f".{os.sep}{name}"
            if label.startswith(_FORMULA_STARTS):
                label = f"'{label}"
            writer.writerow([row, valid_text(name), valid_text(label)])
        text.detach()


def read_index(path: Path, record: dict[str, Any]) -> tuple[Array, Array]:
    """The paths and the labels that `write_index` was given, in the order of their rows."""
    paths = np.empty(record["rows"], object)
    labels = np.empty(record["rows"], object)
    errors = "surrogateescape" if record["fastgabor"] in _RAW_NAME_VERSIONS else "strict"
    for line, (row, name, label) in read_columns(path, _INDEX_TITLES, errors):
        if not row.isdecimal() or int(row) >= len(paths) or paths[int(row)] is not None:
            raise InputError(
                f"{path}, line {line}: row {row!r} is repeated, or is no row of the store"
            )
        if name[:2] in ("./", ".\\") and name[2:].startswith(_FORMULA_STARTS):
            name = name[2:]
        # A label may start with a quote of its own. Then the path that it came from has it too.
        if label[:1] == "'" and label[1:].startswith(_FORMULA_STARTS) and label not in name:
            label = label[1:]
        paths[int(row)] = name
        labels[int(row)] = sys.intern(label)
    lacking = np.count_nonzero(np.equal(paths, None))  # type: ignore[call-overload]
    if lacking:
        raise InputError(f"{path}: it lacks {lacking:,} of the store's {len(paths):,} rows")
    return paths, labels
