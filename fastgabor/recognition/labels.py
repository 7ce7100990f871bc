"""The names of people."""

import unicodedata
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError

type Label = str | int


def as_labels(labels: Any, count: int) -> Array:
    """`count` labels, all strings or all integers. A single one stands for all."""
    if isinstance(labels, str | bytes | Integral):
        labels = [labels] * count
    elif isinstance(labels, Iterable):
        labels = list(labels)
    values = np.asarray(labels, object)
    if values.shape != (count,):
        raise InputError(f"expected one label for each of {count} images, not shape {values.shape}")
    if all(isinstance(value, str) for value in values):
        array = values.astype(str)
        if array.tolist() != values.tolist():
            raise InputError("a label cannot end in a NUL character")
        return array
    if all(isinstance(value, Integral) and -(2**63) <= int(value) < 2**63 for value in values):
        return values.astype(np.int64)
    kinds = " and ".join(sorted({type(value).__name__ for value in values}))
    raise InputError(f"labels must be all strings or all integers within +-2^63, not {kinds}")


def clean_name(name: str) -> str:
    """A name in one spelling: trimmed, and with each accent joined to its letter."""
    return unicodedata.normalize("NFC", name).strip()


def as_enrolled(labels: Array, enrolled: Array | None = None) -> Array:
    """Labels as a model holds them: each name in the spelling in which it was first given."""
    if labels.dtype.kind != "U":
        return labels
    held = enrolled.tolist() if enrolled is not None and enrolled.dtype.kind == "U" else []
    spellings = {clean_name(name): name for name in held}
    exact = set(held)  # Format 1 may hold one name in two spellings, as two people.
    names = []
    for name in labels.tolist():
        if name in exact:
            names.append(name)
        elif clean_name(name):
            names.append(spellings.setdefault(clean_name(name), name))
        else:
            raise InputError("a name cannot be empty")
    return np.array(names, str)
