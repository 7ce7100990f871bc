"""A small sketch of each template, by which a large gallery is narrowed down."""

import math
from functools import cached_property

import numpy as np

from .._runtime import native
from .._runtime.arrays import Array, aligned
from .._runtime.native import core
from .._runtime.threads import parallel_for
from .distances import weighted_distances, whole_rows
from .layout import Layout

_BATCH = 64
# The nearest sketches are found in four steps. Each reads another quarter of the sketches that are
# still in the running, and keeps this many times as many as are wanted in the end.
_KEPT = (6, 3, 2, 1)


class Sketcher:
    """A sketch adds up the histograms of each block's cells, and keeps their roots as bytes.

    Adding up forgives shifts. The finest scale, which suffers from them most, is left out, and so
    is every fourth filter, since its neighbours say much the same.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        frequencies = layout.coder.bank.frequencies
        scales = np.unique(-frequencies, return_inverse=True)[1]
        every = np.arange(len(frequencies))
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
    def _steps(self) -> Array:
        """The step that reads each block. Each step gets blocks from all over each pattern."""
        blocks = np.arange(math.prod(self._shape[:2]))
        return (blocks + blocks // 4 + blocks // 16) % len(_KEPT)

    @cached_property
    def block_order(self) -> Array:
        """The blocks as a sketch holds them: step by step, so that a step reads one run."""
        return np.argsort(self._steps, kind="stable")

    @cached_property
    def _parts(self) -> list[Array]:
        """The segments that each step reads."""
        lengths = np.bincount(self._steps, minlength=len(_KEPT)) * math.prod(self._shape[2:])
        starts = np.cumsum(lengths) - lengths
        return list(map(whole_rows, lengths.tolist(), starts.tolist(), strict=True))

    def nearest(
        self, sides: Array, sketches: Array, count: int, n_jobs: int | None
    ) -> tuple[Array, Array]:
        """Roughly the `count` rows of `sketches` nearest to a probe, and each one's nearer side.

        `sides` holds the probe's counts, plain and mirrored.
        """
        own = self.sketch(sides, 1)
        rows = np.arange(len(sketches))
        distances = np.zeros((len(sides), len(rows)), np.int64)
        for segments, times in zip(self._parts, _KEPT, strict=True):
            distances += weighted_distances(own, sketches, rows, segments, 1, n_jobs)[0]
            running = times * count
            if running < len(rows):
                kept = np.sort(np.argpartition(distances.min(axis=0), running)[:running])
                rows = rows[kept]
                distances = distances[:, kept]
        return rows, distances.argmin(axis=0)

    def sketch(self, counts: Array, n_jobs: int | None) -> Array:
        """Flattened counts as sketches."""
        layout = self._layout
        out = aligned((len(counts), len(self._steps), *self._shape[2:]), np.uint8, np.empty)
        blocks = layout.cells.ravel()
        scale = 255**2 / np.bincount(blocks, layout.areas.ravel()).max()

        def work(part: int) -> None:
            some = slice(part * _BATCH, (part + 1) * _BATCH)
            # Each pattern is sketched alone.
            cells = np.ascontiguousarray(counts[some]).reshape(
                -1, len(blocks), *layout.coder.shape[3:]
            )
            sketches = out[some].reshape(-1, *self._shape[1:])
            core.sketch(native.variant, cells, blocks, self._filters, scale, sketches)
            out[some] = out[some][:, self.block_order]

        parallel_for(-(-len(counts) // _BATCH), work, n_jobs)
        return out.reshape(len(counts), math.prod(self._shape))

    def distances(self, counts: Array, sketches: Array, n_jobs: int | None) -> Array:
        """How far each row of `counts` is from each of `sketches`."""
        rows = np.arange(len(sketches))
        return weighted_distances(
            self.sketch(counts, 1), sketches, rows, self._segments, 1, n_jobs
        )[0]
