"""Which matcher a gallery of local patterns gets, and when BFLD is learnt."""

from typing import Literal

import numpy as np

from .._runtime.arrays import Array

MATCHERS = ("auto", "bfld", "intersection")

_LEAST_PEOPLE = 10
_LEAST_IMAGES_EACH = 2


def supports_bfld(sizes: Array) -> bool:
    """Whether "auto" learns BFLD from people with these numbers of images."""
    return len(sizes) >= _LEAST_PEOPLE and bool(sizes.sum() >= _LEAST_IMAGES_EACH * len(sizes))


def choose(
    wanted: str, sizes: Array, taught: int, newcomers: int, pinned: str | None
) -> Literal["intersection", "keep", "learn"]:
    """Whether to use intersection, to keep the projection, or to learn one.

    Parameters
    ----------
    wanted : one of MATCHERS
    sizes : array (people,)
        How many different images each enrolled person has.
    taught : int
        How many people the projection learnt from, or 0 if there is none.
    newcomers : int
        How many enrolled people it did not learn from.
    pinned : "bfld", "combined", "intersection" or None
        The matcher whose scale a threshold is on, and which "auto" must therefore keep.
    """
    if "intersection" in (wanted, pinned):
        return "intersection"
    if wanted == "bfld":
        return "keep" if taught else "learn"
    # A projection that was learnt from a few dozen people matches intersection only until a fifth
    # as many new people have come. One learnt from hundreds serves thousands, as in paper 1.
    if taught and newcomers <= taught * max(0.2, (taught / 100) ** 2):
        return "keep"
    # Relearning serves the newcomers only if most have more than one image to learn from.
    would_be_worse = taught and (len(sizes) < taught or np.median(sizes) < 2)
    if supports_bfld(sizes) and not would_be_worse:
        return "learn"
    if pinned and taught:
        return "keep"
    if pinned and len(sizes) > 1 and sizes.max() > 1:
        return "learn"
    return "intersection"
