"""Searches a gallery with any matcher: in full, or only where the best match can be."""

import numpy as np

from .._runtime.arrays import Array
from .probe import Probe
from .protocol import Matcher
from .references import References


def search(
    matcher: Matcher, probes: list[Probe], references: References, short: bool, n_jobs: int | None
) -> Array:
    """Scores (probes, rows). With `short`, rows of a large gallery that cannot win get -inf."""
    if not short or not references.large:
        return matcher.score(probes, references, np.arange(len(references)), n_jobs)
    scores = np.full((len(probes), len(references)), -np.inf)
    for probe, rows, out in zip(
        probes, matcher.likeliest(probes, references, n_jobs), scores, strict=True
    ):
        out[rows] = matcher.score([probe], references, rows, n_jobs)[0]
    return scores
