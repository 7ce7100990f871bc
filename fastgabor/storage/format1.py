"""Reads model format 1, by turning what it stores into format 2.

Such a model keeps its framing, scores and embeddings. Unless its own templates are the standard
ones it has none, and so no automatic threshold.
"""

from typing import Any

import numpy as np

from .._runtime.arrays import Array, take
from .._runtime.errors import InputError

_MOST_IMAGES = 100_000


def upgrade(fields: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Change the fields and arrays in place."""
    fields["parameters"]["framing"] = "paper"
    fields["parameters"]["mirror"] = True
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
    fields["searches"] = [None, None]
    fields["pairs"] = [None, None]
