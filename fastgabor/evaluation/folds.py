"""Divides pairs into folds, and says what may be learnt from when each is tested."""

import heapq
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._runtime.arrays import Array
from ..inputs.pair_files import Pairs

_FOLDS = 10
# If the pairs link most people together, `make_folds` divides the people into this many groups.
_GROUPS = 6


class Round(NamedTuple):
    """Masks for the test of one fold."""

    #: The pairs to test, and the pairs that set the threshold for them.
    tested: Array
    tuning: Array
    #: The images that a cohort or projection may come from. None shows a person who is tested.
    learnable: Array


def _linked(count: int, links: Array) -> Array:
    """For each of `count` nodes, its connected component in the graph of `links` (n, 2)."""
    graph = sparse.coo_array((np.ones(len(links)), tuple(links.T)), (count, count))
    return connected_components(graph, directed=False)[1]


def owners_of(pairs: Pairs) -> Array:
    """Each image's person, as a number. Without names, "same" pairs say who is one person."""
    if pairs.names is None:
        return _linked(len(pairs.paths), pairs.rows[pairs.same])
    return np.unique(pairs.names, return_inverse=True)[1]


def _deal(sizes: Array, count: int, rng: np.random.Generator) -> Array:
    """Assign items of these `sizes` to `count` groups, whose totals come out about equal."""
    groups = np.empty(len(sizes), int)
    loads = [(0, group) for group in range(count)]
    for thing in np.lexsort((rng.random(len(sizes)), -sizes)):
        load, groups[thing] = loads[0]
        heapq.heapreplace(loads, (load + sizes[thing], loads[0][1]))
    return groups


def make_folds(pairs: Pairs, seed: int) -> Array:
    """Each pair's fold, such that many pairs of other folds have none of a fold's people."""
    rng = np.random.default_rng(seed)
    people = owners_of(pairs)[pairs.rows]
    sets = _linked(people.max() + 1, people)[people[:, 0]]
    if np.bincount(sets).max() <= 1.5 * len(sets) / _FOLDS:
        folds = _deal(np.bincount(sets), _FOLDS, rng)[sets]
    else:
        # Each two groups make a fold. It has the pairs between those groups and a share of the
        # pairs within each, and so none of the other groups' people.
        one, other = _deal(np.bincount(people.ravel()), _GROUPS, rng)[people].T
        within = np.flatnonzero(one == other)
        within = within[np.lexsort((rng.random(len(within)), pairs.same[within], one[within]))]
        other[within] = (one[within] + 1 + np.arange(len(within)) % (_GROUPS - 1)) % _GROUPS
        folds = np.minimum(one, other) * _GROUPS + np.maximum(one, other)
    return np.unique(folds, return_inverse=True)[1]


def has_both_kinds(same: Array) -> bool:
    """Whether some pairs are same and some different, as a threshold needs."""
    return bool(same.any() and not same.all())


def _unseen(pairs: Pairs, owners: Array, some: Array) -> Array:
    """A mask of the images whose people are in none of `some` pairs."""
    return ~np.isin(owners, owners[pairs.rows[some]])


def shares_people(pairs: Pairs, some: list[Round]) -> bool:
    """Whether in any round the pairs that set the threshold show a person who is tested."""
    owners = owners_of(pairs)
    return not all(_unseen(pairs, owners, one.tested)[pairs.rows[one.tuning]].all() for one in some)


def rounds(pairs: Pairs, folds: Array) -> list[Round]:
    """One round for each fold, for scores that learn nothing from labels.

    The threshold is set by the pairs that show none of the tested people. If those are all "same"
    or all "different", it is set by all the pairs of the other folds.
    """
    owners = owners_of(pairs)
    found = []
    for fold in range(folds.max() + 1):
        tested = folds == fold
        learnable = _unseen(pairs, owners, tested)
        tuning = learnable[pairs.rows[:, 0]] & learnable[pairs.rows[:, 1]]
        if not has_both_kinds(pairs.same[tuning]):
            tuning = ~tested
        found.append(Round(tested, tuning, learnable))
    return found


def partnered_rounds(pairs: Pairs, folds: Array) -> list[Round]:
    """One round for each fold, for BFLD, which scores the people that it learnt from too well.

    So each fold gets its threshold from a partner fold with other people, and the people of both
    are kept from learning. Partners mostly choose each other, so one projection serves two folds.
    The list is empty if some fold has no partner.
    """
    owners = owners_of(pairs)
    masks = [folds == fold for fold in range(folds.max() + 1)]
    unseen = [_unseen(pairs, owners, mask) for mask in masks]
    apart = [
        (one, other)
        for one, other in combinations(range(len(masks)), 2)
        if unseen[one][pairs.rows[masks[other]]].all()
        and all(has_both_kinds(pairs.same[masks[fold]]) for fold in (one, other))
    ]
    partners: dict[int, int] = {}
    for one, other in apart:
        if one not in partners and other not in partners:
            partners |= {one: other, other: one}
    for one, other in apart:
        partners.setdefault(one, other)
        partners.setdefault(other, one)
    if len(partners) < len(masks):
        return []
    return [
        Round(masks[fold], masks[other], unseen[fold] & unseen[other])
        for fold, other in partners.items()
    ]
