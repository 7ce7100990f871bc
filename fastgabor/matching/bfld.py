"""Matching by block-based Fisher discriminants (paper 1, section 3)."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._runtime.arrays import Array, aligned, take
from .._runtime.checks import check_integer
from .._runtime.threads import parallel_for
from ..learning.block_fld import BlockFLD, as_cosines
from .layout import Layout
from .probe import Probe
from .products import dot_rows
from .protocol import References

_CHUNK = 256
_INT16 = 32767


@dataclass(frozen=True, eq=False)
class BfldMatcher:
    """Scores are the weighted mean over blocks of the cosine between projections, from -1 to 1.

    One search reads every projection and every embedding, and memory sets the pace. So both are
    held as int16, which moves a score by about 1e-5.
    """

    layout: Layout
    mean: Array
    #: For each group, int16 (dimensions, features), each row scaled to fill the type.
    components: list[Array]
    #: What undoes that scaling, for all the rows in turn.
    scales: Array

    name = "bfld"

    @classmethod
    def fit(cls, layout: Layout, counts: Array, labels: Array, n_jobs: int | None) -> "BfldMatcher":
        """Learn the projections from flattened counts."""
        groups = layout.coder.feature_groups(layout.blocks, layout.fusion)
        features = layout.coder.normalize(counts)
        fld = BlockFLD(groups, n_jobs=n_jobs).fit(features, labels)
        scales = [np.abs(rows).max(axis=1, keepdims=True) / _INT16 for rows in fld.components_]
        whole = [
            np.rint(rows / scale).astype(np.int16)
            for rows, scale in zip(fld.components_, scales, strict=True)
        ]
        return cls(
            layout,
            fld.mean_,
            whole,
            np.concatenate(scales).ravel(),
        )

    @cached_property
    def _sizes(self) -> Array:
        return np.array([len(rows) for rows in self.components])

    @cached_property
    def _weights(self) -> Array:
        shares = self.layout.pattern_weights if self.layout.fusion == "score" else np.ones(1)
        return np.repeat(shares, len(self.components) // len(shares))

    @cached_property
    def _key_scale(self) -> float:
        """No entry of an embedding exceeds the root of its group's share."""
        weights = self._weights[self._sizes > 0]
        return _INT16 / math.sqrt(weights.max() / weights.sum())

    def embed(self, counts: Array, n_jobs: int | None) -> Array:
        """Unit vectors, as float32, whose dot product is the score."""
        features, parts = self.layout.coder.normalize(counts), list(self.components)
        features -= self.mean

        def work(group: int) -> None:
            parts[group] = dot_rows(
                features.take(self.layout.columns[group], axis=1), self.components[group], 1
            )

        parallel_for(len(parts), work, n_jobs)
        return as_cosines(np.concatenate(parts, axis=1) * self.scales, self._sizes, self._weights)

    def encode(self, counts: Array, n_jobs: int | None) -> Array:
        """The embeddings as int16."""
        out = aligned((len(counts), len(self.scales)), np.int16, np.empty)
        for at in range(0, len(counts), _CHUNK):
            out[at : at + _CHUNK] = np.rint(
                self.embed(counts[at : at + _CHUNK], n_jobs) * self._key_scale
            )
        return out

    def score(
        self, probes: list[Probe], references: References, rows: Array, n_jobs: int | None
    ) -> Array:
        """Scores (probes, rows)."""
        counts = np.array([probe.features for probe in probes])
        return self.score_counts(counts, references.keys, n_jobs)[:, rows]

    def score_counts(self, counts: Array, keys: Array, n_jobs: int | None) -> Array:
        """A probe scores the better of itself and its mirror image."""
        sides = self.layout.with_mirrors(counts)
        scores = dot_rows(self.embed(sides, n_jobs), keys, n_jobs)
        best = scores.reshape(len(sides) // len(counts), len(counts), len(keys)).max(axis=0)
        return np.clip(best.astype(np.float64) / self._key_scale, -1, 1)

    def likeliest(self, probe: Probe, references: References, n_jobs: int | None) -> Array:
        """The whole gallery is always searched."""
        return np.arange(len(references))

    def to_arrays(self) -> dict[str, Array]:
        """The projections."""
        parts = {f"components{index}": part for index, part in enumerate(self.components)}
        return {"mean": self.mean, "scales": self.scales, **parts}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], layout: Layout) -> "BfldMatcher":
        """Undo `to_arrays`."""
        components = [
            take(arrays, f"components{index}", np.int16, None, len(columns))
            for index, columns in enumerate(layout.columns)
        ]
        width = check_integer("dimensions", sum(map(len, components)))
        mean = take(arrays, "mean", np.float32, math.prod(layout.coder.shape))
        return cls(layout, mean, components, take(arrays, "scales", np.float32, width))
