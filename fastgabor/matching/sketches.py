"""A small sketch of each template, by which a large gallery is narrowed down."""

import math
from functools import cached_property

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array, aligned
from .._runtime.jit import kernel
from .._runtime.pointers import aligned_floats, floats, keep, start_of
from .._runtime.simd import LANES
from .._runtime.threads import parallel_for
from .._runtime.widths import Unsigned, load_floats, unsigned
from .distances import weighted_distances, whole_rows
from .layout import Layout

_CHUNK = 64
# The nearest sketches are found in four steps. Each reads another quarter of the sketches that are
# still in the running, and keeps this many times as many as are wanted in the end.
_KEPT = (6, 3, 2, 1)


class Sketcher:
    """A sketch adds up the histograms of each block's cells, and keeps their roots as bytes.

    Adding up forgives shifts. The finest scale, which suffers from them most, is left out, and so
    is every fourth filter, since its neighbours say much the same.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout, frequencies = layout, layout.coder.bank.frequencies
        scales, every = np.unique(-frequencies, return_inverse=True)[1], np.arange(len(frequencies))
        kept = every[(scales > 0) & ((every + scales) % 4 != 1)]
        self._filters = kept if 2 * len(kept) > len(every) else every
        self._shape = (
            len(layout.coder.patterns),
            math.prod(layout.blocks),
            len(self._filters),
            layout.coder.shape[4],
        )

    @cached_property
    def _segments(self) -> Array:
        return whole_rows(math.prod(self._shape))

    @cached_property
    def _parts(self) -> list[Array]:
        """The segments that each step reads: blocks from all over the face, of each pattern."""
        length = math.prod(self._shape[2:])
        blocks = np.arange(math.prod(self._shape[:2]))
        steps = (blocks + blocks // 4 + blocks // 16) % len(_KEPT)
        segments = np.column_stack(np.broadcast_arrays(blocks * length, length, 1, 0))
        return [segments[steps == step] for step in range(len(_KEPT))]

    def nearest(
        self, sides: Array, sketches: Array, count: int, n_jobs: int | None
    ) -> tuple[Array, Array]:
        """Roughly the `count` rows of `sketches` nearest to a probe, and each one's nearer side.

        `sides` holds the probe's counts, plain and mirrored.
        """
        own, rows = self.sketch(sides, 1), np.arange(len(sketches))
        distances = np.zeros((len(sides), len(rows)), np.int64)
        for segments, times in zip(self._parts, _KEPT, strict=True):
            distances += weighted_distances(own, sketches, rows, segments, 1, n_jobs)[0]
            if times * count < len(rows):
                kept = np.sort(
                    np.argpartition(distances.min(axis=0), times * count)[: times * count]
                )
                rows, distances = rows[kept], distances[:, kept]
        return rows, distances.argmin(axis=0)

    def sketch(self, counts: Array, n_jobs: int | None) -> Array:
        """Flattened counts as sketches."""
        layout, out = self._layout, aligned((len(counts), *self._shape), np.uint8, np.empty)
        cells = counts.reshape(len(counts), *layout.coder.shape)
        scale = np.float32(255**2 / np.bincount(layout.cells.ravel(), layout.areas.ravel()).max())

        def work(part: int) -> None:
            some = slice(part * _CHUNK, (part + 1) * _CHUNK)
            counts = np.ascontiguousarray(cells[some])
            _sketch(unsigned(counts), counts.shape, layout.cells, self._filters, scale, out[some])

        parallel_for(-(-len(counts) // _CHUNK), work, n_jobs)
        return out.reshape(len(counts), math.prod(self._shape))

    def distances(self, counts: Array, sketches: Array, n_jobs: int | None) -> Array:
        """How far each row of `counts` is from each of `sketches`."""
        rows = np.arange(len(sketches))
        return weighted_distances(
            self.sketch(counts, 1), sketches, rows, self._segments, 1, n_jobs
        )[0]


@kernel
def _sketch(
    counts: Unsigned,
    shape: tuple[int, ...],
    blocks: Array,
    filters: Array,
    scale: float,
    out: Array,
) -> None:
    """Write round(sqrt(scale x a block's counts)) for the chosen `filters`.

    The `shape` of `counts` is (n, patterns, rows, cols, all filters, bins), `blocks` is each cell's
    block, and `out` is (n, patterns, blocks, filters, bins).
    """
    count, n_patterns, n_rows, n_columns, n_filters, n_bins = shape
    n_blocks, size = out.shape[2], n_filters * n_bins
    space = aligned_floats(n_blocks * size)
    pooled = floats(start_of(space))
    for index in range(count * n_patterns):
        for row in range(n_rows):
            for column in range(n_columns):
                cell = ((index * n_rows + row) * n_columns + column) * size
                block = blocks[row, column] * size
                for at in range(0, size, LANES):  # There are 16 or 256 bins.
                    sums = simd.load(pooled, block + at) + load_floats(counts, cell + at)
                    simd.store(pooled, block + at, sums)
        for block in range(n_blocks):
            for slot in range(len(filters)):
                first = block * size + filters[slot] * n_bins
                to = ((index * n_blocks + block) * len(filters) + slot) * n_bins
                for at in range(0, n_bins, LANES):
                    roots = simd.sqrt(simd.load(pooled, first + at) * scale) + 0.5
                    simd.store(out, to + at, simd.convert(simd.convert(roots, np.int32), np.uint8))
        for at in range(n_blocks * size):
            pooled[at] = 0
    keep(space)
