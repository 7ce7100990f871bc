"""Matching by block-based Fisher discriminants (paper 1, section 3)."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._runtime.arrays import Array, aligned, take
from .._runtime.checks import check_integer
from .._runtime.threads import parallel_for
from ..learning.block_fld import BlockFLD, as_cosines
from .layout import Layout
from .probe import Probe
from .products import dot_rows
from .references import References

_BATCH = 256
_INT16 = 32767
# A large gallery is first searched by only the strongest of each group's dimensions: this share.
_LEADING = 1 / 4
# This share of the rows, the best of that search, is then scored in full.
_SHORT_LIST = 1 / 16
# It takes in more rows until it has this many people.
_LEAST_PEOPLE = 8


@dataclass(frozen=True, eq=False)
class BfldMatcher:
    """Scores are the weighted mean over blocks of the cosine between projections, from -1 to 1.

    One search reads every projection and every embedding, and is limited by the speed of memory.
    So both are held as int16, which moves a score by about 1e-5.
    """

    layout: Layout
    #: Whether the mirror images were among the training samples. A block on the right then has
    #: the mirror image of its partner's projection, so only those on the left are learnt and
    #: kept. An embedding is their projections of the face, and then of its mirror image.
    symmetric: bool
    mean: Array
    #: For each group, int16 (dimensions, features), each row scaled to fill the type.
    components: list[Array]
    #: What undoes that scaling, for all the rows in turn.
    scales: Array

    name = "bfld"

    @classmethod
    def fit(
        cls,
        layout: Layout,
        templates: Array,
        rows: Array,
        owners: Array,
        regularization: float,
        n_jobs: int | None,
    ) -> Self:
        """Learn the projections from some rows of flattened counts, and those rows' people."""
        # With one image each there is nothing to learn from, whatever the mirror shows.
        symmetric = layout.left_groups is not None and bool(np.bincount(owners).max() > 1)
        groups = [layout.columns[group] for group in _shares(layout, symmetric)]
        columns = np.concatenate(groups)
        sides = 2 if symmetric else 1
        features = np.empty((sides, len(rows), len(columns)), np.float32)

        def gather(part: int) -> None:
            some = slice(part * 32, part * 32 + 32)
            counts = templates[rows[some]]
            counts = layout.with_mirrors(counts) if symmetric else counts
            features[:, some] = _features(layout, counts, columns).reshape(sides, -1, len(columns))

        parallel_for(-(-len(rows) // 32), gather, n_jobs)
        group_of_column = np.arange(len(groups)).repeat(list(map(len, groups)))
        fld = BlockFLD(group_of_column, regularization=regularization, n_jobs=n_jobs)
        fld.fit(features.reshape(-1, len(columns)), np.tile(owners, sides))
        mean = np.zeros(templates.shape[1], np.float32)
        mean[columns] = fld.mean_
        scales = [np.abs(part).max(axis=1, keepdims=True) / _INT16 for part in fld.components_]
        whole = [
            np.rint(part / scale).astype(np.int16)
            for part, scale in zip(fld.components_, scales, strict=True)
        ]
        return cls(layout, symmetric, mean, whole, np.concatenate(scales).ravel())

    def strongest(self, count: int) -> BfldMatcher:
        """With only that many of each group's dimensions."""
        if count not in self._shortened:
            ranks = np.concatenate([np.arange(len(part)) for part in self.components])
            components = [part[:count] for part in self.components]
            scales = self.scales[ranks < count]
            self._shortened[count] = replace(self, components=components, scales=scales)
        return self._shortened[count]

    @cached_property
    def _shortened(self) -> dict[int, BfldMatcher]:
        return {}

    @property
    def _sides(self) -> int:
        """How many times each projection is used: on the face, and on its mirror image."""
        return 2 if self.symmetric else 1

    @property
    def width(self) -> int:
        """The length of an embedding."""
        return len(self.scales) * self._sides

    @cached_property
    def _sizes(self) -> Array:
        return np.array([len(rows) for rows in self.components] * self._sides)

    @cached_property
    def _weights(self) -> Array:
        return np.array([*_shares(self.layout, self.symmetric).values()] * self._sides)

    @cached_property
    def _inputs(self) -> tuple[Array, Array, Array]:
        """The columns that are read, group after group; their means; and where each group ends."""
        groups = [self.layout.columns[group] for group in _shares(self.layout, self.symmetric)]
        columns = np.concatenate(groups)
        return columns, self.mean[columns], np.cumsum([0, *map(len, groups)])

    @cached_property
    def _key_scale(self) -> float:
        """What makes embeddings fill int16. No entry exceeds the root of its group's weight."""
        weights = self._weights[self._sizes > 0]
        return _INT16 / math.sqrt(weights.max() / weights.sum())

    @cached_property
    def _key_order(self) -> Array:
        """A key is an embedding with each group's strongest dimensions first."""
        ranks = np.concatenate([np.arange(size) / max(size, 1) for size in self._sizes])
        return np.argsort(ranks >= _LEADING, kind="stable")

    def as_keys(self, embeddings: Array) -> Array:
        """Embeddings with their dimensions reordered as keys have them."""
        return embeddings.take(self._key_order, axis=1)

    def as_embeddings(self, keys: Array) -> Array:
        """Undo `as_keys`."""
        return keys.take(np.argsort(self._key_order), axis=1)

    def embed(self, counts: Array, n_jobs: int | None) -> Array:
        """Unit vectors, as float32, whose dot product is the score."""
        columns, mean, edges = self._inputs
        parts = list(self.components)
        sides = self.layout.with_mirrors(counts) if self.symmetric else counts
        features = _features(self.layout, sides, columns)

        def work(group: int) -> None:
            some = slice(edges[group], edges[group + 1])
            parts[group] = dot_rows(features[:, some] - mean[some], self.components[group], 1)

        parallel_for(len(parts), work, n_jobs)
        projected = np.hstack(parts) * self.scales
        # The mirror images' rows go beside the plain ones.
        joined = np.hstack(np.split(projected, self._sides))
        return as_cosines(joined, self._sizes, self._weights)

    def for_pairs(self) -> Self:
        """A score never depends on the rest of the gallery."""
        return self

    def encode(self, templates: Array, n_jobs: int | None) -> Array:
        """The embeddings as int16 keys."""
        out = aligned((len(templates), self.width), np.int16, np.empty)

        def work(part: int) -> None:
            some = slice(part * _BATCH, (part + 1) * _BATCH)
            out[some] = np.rint(self.as_keys(self.embed(templates[some], n_jobs)) * self._key_scale)

        parallel_for(-(-len(templates) // _BATCH), work, n_jobs)
        return out

    def embed_sides(self, counts: Array, n_jobs: int | None) -> Array:
        """Embeddings (faces, sides, width): plain and, if it can be, mirrored."""
        if self.symmetric:
            plain = self.embed(counts, n_jobs)
            return np.stack([plain, np.roll(plain, self.width // 2, axis=1)], axis=1)
        sides = self.embed(self.layout.with_mirrors(counts), n_jobs)
        return sides.reshape(-1, len(counts), self.width).swapaxes(0, 1)

    def _encoded(self, probes: list[Probe], n_jobs: int | None) -> Array:
        """`embed_sides`, in the order of keys."""
        if probes[0].encoded is None:
            embedded = self.embed_sides(np.array([probe.features for probe in probes]), n_jobs)
            for probe, sides in zip(probes, embedded, strict=True):
                probe.encoded = self.as_keys(sides)
        return np.array([probe.encoded for probe in probes])

    def score(
        self, probes: list[Probe], references: References, rows: Array, n_jobs: int | None
    ) -> Array:
        """Scores (probes, rows). A probe scores the better of itself and its mirror image."""
        best = _better_side(self._encoded(probes, n_jobs), references.keys, rows, n_jobs)
        return np.clip(best.astype(np.float64) / self._key_scale, -1, 1)

    def score_best_groups(
        self,
        probes: list[Probe],
        references: References,
        rows: Array,
        share: float,
        n_jobs: int | None,
    ) -> Array:
        """`score` over only that `share` of the groups: those in which each pair agrees best."""
        starts, firsts, order = self._key_runs
        weights = self._weights[self._sizes > 0]
        weights = weights / weights.sum()
        counted = np.flatnonzero(weights)
        kept = math.ceil(share * len(counted))
        encoded = self._encoded(probes, n_jobs)
        out = np.empty((len(probes), len(rows)))
        for at in range(0, len(rows), _BATCH):
            keys = references.keys[rows[at : at + _BATCH]]
            for sides, scores in zip(encoded, out, strict=True):
                by_run = np.add.reduceat(sides[:, None] * keys, starts, axis=2)
                products = np.add.reduceat(by_run[..., order], firsts, axis=2)[..., counted]
                cosines = products / (weights[counted] * self._key_scale)
                best = np.argsort(cosines, axis=2, kind="stable")[..., -kept:]
                shares = weights[counted][best]
                means = (np.take_along_axis(cosines, best, 2) * shares).sum(2) / shares.sum(2)
                scores[at : at + _BATCH] = means.max(axis=0)
        return out.clip(-1, 1)

    @cached_property
    def _key_runs(self) -> tuple[Array, Array, Array]:
        """A key has one or two runs of each group's dimensions.

        These are where the runs start; and, once they are put in `order` by group, where each
        group's runs start.
        """
        groups = np.arange(len(self._sizes)).repeat(self._sizes)[self._key_order]
        starts = np.flatnonzero(np.diff(groups, prepend=-1))
        order = np.argsort(groups[starts], kind="stable")
        return starts, np.flatnonzero(np.diff(groups[starts][order], prepend=-1)), order

    def likeliest(
        self, probes: list[Probe], references: References, n_jobs: int | None
    ) -> list[Array]:
        """For each probe, the rows whose strongest dimensions agree best with its own."""
        leading = self._encoded(probes, n_jobs)[..., : math.ceil(self.width * _LEADING)].copy()
        rough = _better_side(leading, references.keys, np.arange(len(references)), n_jobs)
        count = int(len(references) * _SHORT_LIST)
        return [references.best_rows(-scores, count, _LEAST_PEOPLE) for scores in rough]

    def to_arrays(self) -> dict[str, Array]:
        """The projections."""
        parts = {f"components{index}": part for index, part in enumerate(self.components)}
        symmetric = np.array([self.symmetric], np.uint8)
        return {"symmetric": symmetric, "mean": self.mean, "scales": self.scales, **parts}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], layout: Layout) -> Self:
        """Undo `to_arrays`."""
        symmetric = bool(take(arrays, "symmetric", np.uint8, 1)[0])
        components = [
            take(arrays, f"components{index}", np.int16, None, len(layout.columns[group]))
            for index, group in enumerate(_shares(layout, symmetric))
        ]
        width = check_integer("dimensions", sum(map(len, components)))
        mean = take(arrays, "mean", np.float32, math.prod(layout.coder.shape))
        return cls(layout, symmetric, mean, components, take(arrays, "scales", np.float32, width))


def _better_side(sides: Array, keys: Array, rows: Array, n_jobs: int | None) -> Array:
    """Each probe's greater dot product with each row, of its plain and its mirrored side.

    `sides` is (probes, sides, d), and only the first d dimensions of the keys are read.
    """
    products = dot_rows(sides.reshape(-1, sides.shape[2]), keys, n_jobs, rows)
    return products.reshape(*sides.shape[:2], len(rows)).max(axis=1)


def _shares(layout: Layout, symmetric: bool) -> dict[int, float]:
    """The groups that have a projection, and how much each weighs in the score."""
    patterns = layout.pattern_weights if layout.fusion == "score" else np.ones(1)
    weights = np.repeat(patterns, len(layout.columns) // len(patterns))
    groups: Any = layout.left_groups if symmetric else dict.fromkeys(range(len(weights)), 1)
    return {group: weights[group] * share for group, share in groups.items()}


def _features(layout: Layout, counts: Array, columns: Array) -> Array:
    """The normalised counts in `columns`, which are those of whole cells."""
    cell = math.prod(layout.coder.shape[3:])
    cells = counts.reshape(len(counts), counts.shape[1] // cell, cell)[:, columns[::cell] // cell]
    return layout.coder.normalize(cells).reshape(len(counts), len(columns))
