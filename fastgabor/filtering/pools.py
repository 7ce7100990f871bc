"""The ways in which several filters share a map, and their tables for the core."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .._runtime.errors import InputError
from .._runtime.native import core
from .bank import GaborBank
from .records import ADD, MAXIMUM, MINIMUM, STRONGEST

#: What users may give as `pool`.
POOLS = (None, "max", "min", "sum", "mean")

# For each pool, how the core joins values, and what its maps hold before any has come.
# The maps of "strongest" are listed in csrc/loops/loops.h.
_RULES: dict[str, tuple[int, list[float]]] = {
    "max": (MAXIMUM, [-np.inf]),
    "min": (MINIMUM, [np.inf]),
    "sum": (ADD, [0]),
    "mean": (ADD, [0]),
    "strongest": (STRONGEST, [0, -np.inf, 0, 0, 0]),
}
# As many as the core can pool at once.
_WAITING_PLANES = 16


class Pool(NamedTuple):
    """What is asked for. It is plain data, so that it can be sent to a Dask worker."""

    name: str
    #: Whether each frequency has a map of its own. Otherwise all the filters share one.
    by_frequency: bool = False


class PoolTables(NamedTuple):
    """A pool, as it applies to one bank."""

    #: A `core.Pool`.
    joining: Any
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
    how, starts = _RULES[pool.name]
    maps = np.zeros(len(bank), np.int64)
    if pool.by_frequency:
        for number, indices in enumerate(filters_by_frequency(bank)):
            maps[indices] = number

    weights = np.ones((len(bank), core.WEIGHTS), np.float32)
    if pool.name == "mean":
        weights[:, 0] = 1 / np.bincount(maps)[maps]
    elif pool.name == "strongest":
        doubled = 2 * angles_of(bank)
        weights[:, 0] = np.arange(len(bank))
        weights[:, 1] = np.cos(doubled)
        weights[:, 2] = np.sin(doubled)
    # Planes that wait must be written and read again. That pays only if there are several maps.
    planes = _WAITING_PLANES if len(starts) > 1 else 1
    first_values = np.array(starts, np.float32)[:, None, None]
    return PoolTables(core.Pool(how, maps, weights), first_values, planes)
