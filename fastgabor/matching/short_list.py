"""Searches a gallery with any matcher: in full, or only where the best match can be."""

import numpy as np

from .._runtime.arrays import Array
from .probe import Probe
from .protocol import Matcher, References

#: Galleries up to this size are always searched in full.
FULL_SEARCH = 512


def search(
    matcher: Matcher, probes: list[Probe], references: References, short: bool, n_jobs: int | None
) -> Array:
    """Scores (probes, rows). With `short`, rows of a large gallery that cannot win get -inf."""
    if not short or len(references) <= FULL_SEARCH:
        return matcher.score(probes, references, np.arange(len(references)), n_jobs)
    scores = np.full((len(probes), len(references)), -np.inf)
    for probe, out in zip(probes, scores, strict=True):
        rows = matcher.likeliest(probe, references, n_jobs)
        out[rows] = matcher.score([probe], references, rows, n_jobs)[0]
    return scores
