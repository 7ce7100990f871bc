"""What is asked of an engine, and what an engine offers in return."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._runtime.arrays import Array, address_of, round_up
from ..bank import GaborBank
from ..records import GROUP, MAGNITUDE, SIZES

METHODS = ("auto", "fft", "separable", "direct")


class Request(NamedTuple):
    """The responses that are wanted of each image."""

    method: str = "auto"
    #: One of the forms in records.py.
    form: int = MAGNITUDE
    stride: int = 1
    #: By default the bank's own border, and all its filters.
    border: str | None = None
    filters: tuple[int, ...] | None = None
    #: Extend the lattice until it reaches the image's last pixel.
    overhang: bool = False
    #: The images come with this many pixels on each side, which stand for the border and get no
    #: responses. They must be contiguous floats.
    margin: int = 0

    @property
    def is_coded(self) -> bool:
        """For codes, tiles overlap by one output, and are the same for every engine."""
        return self.form >= SIZES


class Coverage(NamedTuple):
    """The outputs that filters of about one size are to cover."""

    lattice: tuple[int, int]
    stride: int
    reach: tuple[int, int]
    form: int
    #: Whether the responses must go to planes, for a consumer or a pool.
    needs_planes: bool
    #: The size of a tile, if the engine may not choose it.
    tile: tuple[int, int] | None
    halo: int

    def within(self, lattice: tuple[int, int]) -> Coverage:
        """The same coverage for a smaller lattice."""
        if self.tile is None:
            return self._replace(lattice=lattice)
        tile = min(self.tile[0], lattice[0]), min(self.tile[1], lattice[1])
        return self._replace(lattice=lattice, tile=tile)

    def pitch(self, axis: int) -> int:
        """The stride, less any pixels between two outputs that no kernel reads."""
        return min(self.stride, 2 * self.reach[axis] + 1)

    def tiles(self, axis: int, side: int) -> int:
        """How many tiles of `side` outputs cover an axis."""
        length = self.lattice[axis]
        if length <= side:
            return 1
        overlap = 2 * self.halo
        return -(-(length - overlap) // (side - overlap))

    def even(self, axis: int, most: int, multiple: int = 1) -> int:
        """The smallest side of a tile that covers an axis in as few tiles as a side of `most`."""
        if self.tile:
            return self.tile[axis]
        length = self.lattice[axis]
        if length <= most:
            return length
        overlap = 2 * self.halo
        side = -(-(length - overlap) // self.tiles(axis, most)) + overlap
        return min(length, round_up(side, multiple))


class Tables(NamedTuple):
    """An engine's groups, and the arrays that their records point into."""

    groups: Array
    held: Sequence[Any]

    @classmethod
    def of(
        cls, bank: GaborBank, jobs: Array, filters: Iterable[Sequence[int]], held: Any
    ) -> Tables:
        """One group for each record of `jobs`. Group i computes the filters `filters[i]`."""
        groups = np.zeros(len(jobs), GROUP)
        groups["job"] = address_of(jobs) + np.arange(len(jobs)) * jobs.itemsize
        counts = groups["count"]
        members = groups["filters"]
        for at, some in enumerate(filters):
            counts[at] = len(some)
            members[at, : len(some)] = some
        groups["norms"] = bank.norms[members]
        return cls(groups, (jobs, held))


class Offer(NamedTuple):
    """One way for an engine to compute some filters."""

    #: One of the ENGINES in records.py.
    engine: int
    #: Estimated nanoseconds for one image.
    cost: float
    #: `tables(bank, *arguments)` makes the engine's tables, or finds them in the cache.
    tables: Callable[..., Tables]
    arguments: tuple[Any, ...]
    #: The filters' positions in the bank, and the most in a group.
    filters: tuple[int, ...]
    slots: int
    #: The outputs of a tile, and the pixels by which it is padded.
    tile: tuple[int, int]
    reach: tuple[int, int]
    #: Whether the engine writes to the output itself, and not to planes.
    writes_output: bool
    #: The work space of the direct or the separable engine.
    work_floats: int = 0
    #: Makes the FFT engine's transforms.
    fft_job: Callable[[], Any] | None = None

    @property
    def nbytes(self) -> int:
        """For the cache, which would otherwise look at every field."""
        return 512 + 8 * len(self.filters)


def loading_cost(coverage: Coverage, tile: tuple[int, int]) -> float:
    """Estimated nanoseconds to load one image's tiles for the direct or the separable engine."""
    rows = tile[0] * coverage.pitch(0) + 2 * coverage.reach[0]
    columns = tile[1] * coverage.stride + 2 * coverage.reach[1]
    pixel_cost = 0.1 if coverage.stride <= 2 else 0.25
    each = 150 + rows * (10 + columns * pixel_cost)
    return coverage.tiles(0, tile[0]) * coverage.tiles(1, tile[1]) * each
