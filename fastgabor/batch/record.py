"""What a job says about itself: its parameters, and a digest of its inputs."""

import hashlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from .._runtime.errors import InputError
from .._runtime.files import atomic_write
from .._runtime.version import __version__
from ..filtering.bank import GaborBank

# `n_jobs` and `channel_axis` change no row, and the job's reading has taken over `no_data`.
_UNRECORDED = "n_jobs", "channel_axis", "no_data"
# A record leaves these out while they have these values.
_OFF = {"log": False, "output": "magnitude", "border": "skip"}
# What must be equal for a job to resume, and what to call it if it is not.
_COMPARED = {
    "parameters": "parameters",
    "inputs_sha256": "input files",
    "fastgabor": "versions of fastgabor",
}


def describe_job(parameters: dict[str, Any], stamps: Iterable[bytes]) -> dict[str, Any]:
    """Plain data that is equal for two jobs only if they give the same rows."""
    record = {
        "fastgabor": __version__,
        "parameters": parameters,
        "inputs_sha256": digest_of(stamps),
    }
    # It is compared with a record that was read from a file, in which tuples have become lists.
    return json.loads(json.dumps(record, default=GaborBank.to_json))


def digest_of(parts: Iterable[bytes]) -> str:
    """The SHA-256 of the parts, one after another."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def settings_of(extractor: Any) -> dict[str, Any]:
    """An extractor's class and parameters, as a record gives them."""
    settings = {"features": type(extractor).__name__, **extractor.get_params()}
    for name in _UNRECORDED:
        settings.pop(name, None)
    for name, off in _OFF.items():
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
        raise InputError(
            f"{path}: not the record of a job; pass `force=True` to start again"
        ) from None
    for key, words in _COMPARED.items():
        if stored.get(key) != record[key]:
            raise InputError(
                f"{path}: cannot resume that job, as the {words} have changed;"
                " pass `force=True` without `resume=True` to start again"
            )
    return stored


def write_json(path: Path, fields: dict[str, Any]) -> None:
    """Write a record or a checkpoint, whole or not at all."""
    with atomic_write(path) as file:
        file.write(json.dumps(fields, indent=1).encode() + b"\n")
