"""What a job says about itself: its parameters, its inputs, and which row is which image."""

import csv
import hashlib
import io
import json
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from .._runtime.files import atomic_write, valid_text
from .._runtime.version import __version__
from ..filtering.bank import GaborBank
from ..inputs.delimited import read_columns
from ..matching.bfld import BfldMatcher
from .stream import Extraction
from .textures import Joined, RegionExtraction

# A spreadsheet would take a cell that starts with one of these for a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_INDEX_TITLES = "row", "path", "label"
# In these releases' indexes, the bytes of a name that are not UTF-8 stand as they are.
_RAW_NAME_VERSIONS = "0.1.0", "0.2.0", "0.3.0"


def describe_job(job: Extraction, stamps: Iterable[bytes]) -> dict[str, Any]:
    """Plain data that is equal for two jobs only if they give the same rows."""
    parameters: dict[str, Any]
    if isinstance(job.extractor, BfldMatcher):
        matcher = job.extractor
        layout = repr((matcher.layout, job.preparation.framing)).encode()
        arrays = (part.tobytes() for part in (matcher.mean, matcher.scales, *matcher.components))
        parameters = {"features": "embedding", "projection_sha256": digest_of([layout, *arrays])}
    else:
        parameters = _settings(job.extractor) | {"counts": job.counts}
    parameters |= {
        name: getattr(job.preparation, name) for name in ("size", "illumination", "detector")
    }
    options = {
        "raw": job.preparation.reading.raw,
        "bands": job.bands,
        "regions": isinstance(job, RegionExtraction),
    }
    parameters |= {name: value for name, value in options.items() if value}
    if job.feature_names() and job.preparation.reading.no_data is not None:
        parameters["no_data"] = job.preparation.reading.no_data
    record = {
        "fastgabor": __version__,
        "parameters": parameters,
        "inputs_sha256": digest_of(stamps),
    }
    return json.loads(json.dumps(record, default=GaborBank.to_json))


def digest_of(parts: Iterable[bytes]) -> str:
    """The SHA-256 of the parts, one after another."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def _settings(extractor: Any) -> dict[str, Any]:
    if isinstance(extractor, Joined):
        return {"features": list(map(_settings, extractor.parts))}
    settings = {"features": type(extractor).__name__, **extractor.get_params()}
    # `n_jobs` and `channel_axis` change no row, and the job's reading has taken over `no_data`.
    for name in "n_jobs", "channel_axis", "no_data":
        settings.pop(name, None)
    # These, like the options above, are named only if they are on.
    for name, off in {"log": False, "output": "magnitude", "border": "skip"}.items():
        if settings.get(name) == off:
            del settings[name]
    return settings


def read_same_job(
    path: Path, record: dict[str, Any], read: Callable[[Path], bytes] = Path.read_bytes
) -> dict[str, Any]:
    """The JSON that a file holds about a job, which must be the one that `record` describes."""
    try:
        stored = {**json.loads(read(path))}
    except ValueError, TypeError:
        raise InputError(f"{path}: not the record of a job; pass --force to start again") from None
    names = {
        "parameters": "parameters",
        "inputs_sha256": "input files",
        "fastgabor": "versions of fastgabor",
    }
    for key, words in names.items():
        if stored.get(key) != record[key]:
            raise InputError(
                f"{path}: cannot resume that job, as the {words} have changed;"
                " pass --force without --resume to start again"
            )
    return stored


def write_json(path: Path, fields: dict[str, Any]) -> None:
    """Write a record or a checkpoint, whole or not at all."""
    with atomic_write(path) as file:
        file.write(json.dumps(fields, indent=1).encode() + b"\n")


def write_index(path: Path, entries: Iterable[tuple[str, str]]) -> None:
    """The CSV of row, path and label. Text that looks like a formula is kept as text."""
    with atomic_write(path) as file:
        text = io.TextIOWrapper(file, "utf-8", newline="")
        writer = csv.writer(text)
        writer.writerow(_INDEX_TITLES)
        for row, (name, label) in enumerate(entries):
            name = f".{os.sep}{name}" if name.startswith(_FORMULA_STARTS) else name
            label = f"'{label}" if label.startswith(_FORMULA_STARTS) else label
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
    if lacking := np.count_nonzero(np.equal(paths, None)):  # type: ignore[call-overload]
        raise InputError(f"{path}: it lacks {lacking:,} of the store's {len(paths):,} rows")
    return paths, labels
