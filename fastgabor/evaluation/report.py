"""An evaluation as one self-contained HTML page."""

import base64
import io
import os
from importlib.resources import files
from typing import Any

import numpy as np
from PIL import Image

from .._runtime.errors import needs_extra
from .._runtime.files import PathLike, atomic_write
from ..faces.preparation import Preparation
from .identification import Identification
from .plots import draw_curves, draw_scores
from .verification import Verification

with needs_extra("plot", "A report"):
    import jinja2

_CONFUSIONS = 12


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _confusions(evaluation: Identification, recognizer: Any) -> list[dict[str, Any]]:
    """The probes with the lowest margin of their own person over the best rival, each once."""
    worst: dict[int, tuple[float, float, float, Any, Any]] = {}
    for outcome in evaluation.outcomes:
        for row, label, scores in zip(
            outcome.split.probes, outcome.truth, outcome.scores, strict=True
        ):
            mine = outcome.classes == label
            if mine.any() and not mine.all():
                rival = np.where(mine, -np.inf, scores).argmax()
                margin = scores[mine][0] - scores[rival]
                if row not in worst or margin < worst[row][0]:
                    worst[row] = (
                        margin,
                        scores[mine][0],
                        scores[rival],
                        outcome.classes[rival],
                        outcome.split,
                    )
    dataset, names, features = (
        evaluation.dataset,
        evaluation.dataset.names,
        evaluation.faces.features,
    )
    framing = Preparation(recognizer.size, None, recognizer.detector, framing=recognizer.framing)
    assert features is not None

    def picture(row: int) -> dict[str, str]:
        pixels, out = framing(dataset.items[row]), io.BytesIO()
        shades = (pixels - pixels.min()) * (255 / (np.ptp(pixels) or 1))
        Image.fromarray(shades.astype(np.uint8)).save(out, "png")
        short = os.path.basename(names[row])
        return {
            "url": _data_url("png", out.getvalue()),
            "name": short,
            "label": dataset.labels[row],
        }

    def nearest(row: int, label: Any, gallery: Any) -> dict[str, str]:
        rows = gallery[dataset.labels[gallery] == label]
        return picture(
            rows[np.abs(features[rows].astype(np.float32) - features[row]).sum(axis=1).argmin()]
        )

    return [
        {
            "probe": picture(row),
            "rival": nearest(row, rival, split.gallery) | {"score": rival_score},
            "own": nearest(row, dataset.labels[row], split.gallery) | {"score": own_score},
            "wrong": margin < 0,
        }
        for row, (margin, own_score, rival_score, rival, split) in sorted(
            worst.items(), key=lambda p: p[1][0]
        )[:_CONFUSIONS]
    ]


def write_report(
    path: PathLike, found: Identification | Verification, recognizer: Any, title: str
) -> None:
    """Write the page. For identification it includes thumbnails of some of the faces."""
    if isinstance(found, Verification):
        scores, same = found.scores, found.pairs.same
        charts = draw_scores(scores[same], scores[~same], "Same pairs", "Different pairs")
        confusions = []
    else:
        charts, confusions = draw_curves(found.outcomes), _confusions(found, recognizer)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["percent"] = lambda rate: f"{rate:.2%}"
    page = environment.from_string((files(__package__) / "report.html").read_text("utf-8")).render(
        title=title,
        settings=" ".join(repr(recognizer).split()),
        summary=found.summary,
        charts={name: _data_url("svg+xml", svg) for name, svg in charts.items()},
        confusions=confusions,
    )
    with atomic_write(path) as file:
        file.write(page.encode("utf-8", "backslashreplace"))
