"""Matching by block-based Fisher discriminants (paper 1, section 3)."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._runtime.arrays import Array, aligned
from .._runtime.threads import parallel_for
from ..learning.block_fld import BlockFLD, as_cosines
from .faces import Described
from .gallery import Gallery
from .layout import Layout
from .products import dot_rows
from .strangers import usual_distance

_CHUNK = 256
_INT16 = 32767


@dataclass(frozen=True)
class FisherMatcher:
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
    #: How far from `mean` faces like the training ones usually lie.
    reach: float

    name = "bfld"

    @classmethod
    def learn(
        cls, layout: Layout, counts: Array, labels: Array, n_jobs: int | None
    ) -> "FisherMatcher":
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
            usual_distance(features, fld.mean_),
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

    def keys(self, counts: Array, n_jobs: int | None) -> Array:
        """The embeddings as int16."""
        out = aligned((len(counts), len(self.scales)), np.int16, np.empty)
        for at in range(0, len(counts), _CHUNK):
            out[at : at + _CHUNK] = np.rint(
                self.embed(counts[at : at + _CHUNK], n_jobs) * self._key_scale
            )
        return out

    def compare(
        self, probes: Described, gallery: Gallery, n_jobs: int | None, cohort: Array | None = None
    ) -> Array:
        """Scores (probes, gallery rows). The whole gallery is always searched."""
        assert probes.features is not None
        return self.compare_counts(probes.features, gallery.keys, n_jobs)

    def compare_counts(self, counts: Array, keys: Array, n_jobs: int | None) -> Array:
        """A probe scores the better of itself and its mirror image."""
        sides = self.layout.with_mirrors(counts)
        scores = dot_rows(self.embed(sides, n_jobs), keys, n_jobs)
        best = scores.reshape(len(sides) // len(counts), len(counts), len(keys)).max(axis=0)
        return np.clip(best.astype(np.float64) / self._key_scale, -1, 1)
