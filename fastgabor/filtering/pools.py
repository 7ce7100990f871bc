"""The ways in which several filters share a map, and their tables for the core.

A pool is a row of `_USERS_RULES`. If none of the core's loops suits it, it also needs a loop in
csrc/loops/pooling.h.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .._runtime.errors import InputError
from .._runtime.native import core
from .bank import GaborBank

# As many as the core can pool at once.
_WAITING_PLANES = 16


def _ones(bank: GaborBank, maps: Array) -> list[Array]:
    return [np.ones(len(bank))]


def _equal_shares(bank: GaborBank, maps: Array) -> list[Array]:
    """The weights of the filters that share a map sum to 1."""
    return [1 / np.bincount(maps)[maps]]


def _index_and_direction(bank: GaborBank, maps: Array) -> list[Array]:
    """Angles are doubled, since an orientation and its opposite are the same."""
    doubled = 2 * angles_of(bank)
    return [np.arange(len(bank)), np.cos(doubled), np.sin(doubled)]


class _PoolRule(NamedTuple):
    """How a pool is computed."""

    #: The name of its loop, in the table of csrc/loops/pooling.h.
    loop: str
    #: What each of its maps holds before any filter has joined it.
    starts: list[float]
    #: From the bank and each filter's map, it gives the weights that the loop reads. Each of them
    #: is an array with a value for each filter.
    weights: Callable[[GaborBank, Array], list[Array]] = _ones


_USERS_RULES = {
    "max": _PoolRule("max", [-np.inf]),
    "min": _PoolRule("min", [np.inf]),
    "sum": _PoolRule("add", [0]),
    "mean": _PoolRule("add", [0], _equal_shares),
}
# `gabor_orientation` has a pool of its own, whose five maps are listed in csrc/loops/loops.h.
_RULES = _USERS_RULES | {
    "strongest": _PoolRule("strongest", [0, -np.inf, 0, 0, 0], _index_and_direction)
}

#: What users may give as `pool`.
POOLS = (None, *_USERS_RULES)


class Pool(NamedTuple):
    """What is asked for. It is plain data, so that it can be sent to a Dask worker."""

    name: str
    #: Whether each frequency has a map of its own. Otherwise all the filters share one.
    by_frequency: bool = False


class PoolTables(NamedTuple):
    """A pool, as it applies to one bank."""

    #: A `core.Pooling`.
    pooling: Any
    #: float32 (1 or maps, 1, 1): what the maps start from.
    starts: Array
    #: How many planes to pool at once.
    planes: int


@remembered
def filters_by_frequency(bank: GaborBank) -> list[Array]:
    """The filters of each frequency, in order of appearance. Those without one count as alike."""
    alike = defaultdict(list)
    for index, frequency in enumerate(bank.frequencies.tolist()):
        alike[f"{frequency:.9g}"].append(index)
    return [np.array(some) for some in alike.values()]


def angles_of(bank: GaborBank) -> Array:
    """Each filter's orientation. Kernels that were given none divide half a turn evenly."""
    is_unknown = np.isnan(bank.orientations)
    if is_unknown.all():
        return np.arange(len(bank)) * math.pi / len(bank)
    if is_unknown.any():
        raise InputError(
            "only some of the bank's filters have an orientation: give orientations= to"
            " GaborBank.from_kernels"
        )
    return bank.orientations


@remembered
def pool_tables(bank: GaborBank, pool: Pool) -> PoolTables:
    """Each filter's map and weights."""
    rule = _RULES[pool.name]
    maps = np.zeros(len(bank), np.int64)
    if pool.by_frequency:
        for number, indices in enumerate(filters_by_frequency(bank)):
            maps[indices] = number

    weights = np.zeros((len(bank), core.WEIGHTS), np.float32)
    for column, values in enumerate(rule.weights(bank, maps)):
        weights[:, column] = values
    # Planes that wait must be written and read again. That pays only if there are several maps.
    planes = _WAITING_PLANES if len(rule.starts) > 1 else 1
    starts = np.array(rule.starts, np.float32)[:, None, None]
    return PoolTables(core.Pooling(rule.loop, maps, weights), starts, planes)
