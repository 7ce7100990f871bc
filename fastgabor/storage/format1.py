"""Reads model format 1, by turning what it stores into format 2.

Such a model keeps its framing, scores and embeddings. Unless its own templates are the standard
ones it has none, and the score that its strangers reached in trials becomes its floor.
"""

import math
from typing import Any

import numpy as np

from .._runtime.arrays import Array, take
from .._runtime.errors import InputError

_MOST_IMAGES = 100_000


def upgrade(fields: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Change the fields and arrays in place."""
    fields["parameters"]["framing"], fields["parameters"]["mirror"] = "paper", True
    if fields["kind"] == "dcv":
        sizes = take(arrays, "sizes", np.int64, len(fields["labels"]))
        if not 0 < sizes.min() <= sizes.sum(dtype=float) <= _MOST_IMAGES:
            raise InputError(f"the people have {sizes.min()} to {sizes.max()} images")
        fields["labels"] = np.repeat(np.array(fields["labels"], object), sizes).tolist()
        arrays |= {
            "width": np.array([fields["width"]], float),
            "epochs": np.array([fields["epochs"]]),
        }
    else:
        fields["parameters"] |= {"turn": False, "normalize": False}
        fields |= {"taught": fields["learnt"], "teachers": fields["seen"]}
        arrays["symmetric"] = np.zeros(1, np.uint8)
    fields["trials"] = _as_floors(fields)
    fields["searches"] = fields["pairs"] = None, None


def _as_floors(fields: dict[str, Any]) -> Any:
    """Calibrations for searches and for pairs, from the trials of the matcher in use."""
    trials = fields["calibration"]
    if trials is None or fields.get("matcher") == "intersection" or not fields["labels"]:
        return None
    # The best score is stored as a Gumbel law for one chance, and a pair's by mean and deviation.
    people, sizes = np.unique(fields["labels"], return_counts=True)
    laws = ["seen"] + ["unseen"] * (len(fields.get("seen", people)) < len(people))
    location, scale = max(trials[law] for law in laws)
    mean, deviation = trials["pair"]
    # Between rates of 1 in 10 and 1 in 10,000, this line follows the normal law's quantiles.
    pair = mean + 0.75 * deviation, 0.4 * deviation
    return (None, (location + scale * math.log(np.sqrt(sizes).sum()), scale)), (None, pair)
