"""An evaluation as one self-contained HTML page."""

import base64
import io
import os
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from .._runtime.arrays import Array
from .._runtime.errors import needs_extra
from .._runtime.files import PathLike, atomic_write
from ..faces.preparation import Preparation
from .identification import Identification
from .plots import draw_curves, draw_scores
from .protocols import Outcome
from .verification import Verification

with needs_extra("plot", "A report"):
    import jinja2

_CONFUSIONS = 12


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


class _Confusion(NamedTuple):
    """A probe's scores in one split: for its own person, and for the best rival."""

    own_score: float
    rival_score: float
    rival: Any
    gallery: Array

    @property
    def margin(self) -> float:
        return self.own_score - self.rival_score


def _worst_splits(outcomes: list[Outcome]) -> dict[int, _Confusion]:
    """By row, each probe's result in the split where its margin was lowest."""
    worst: dict[int, _Confusion] = {}
    for outcome in outcomes:
        split = outcome.split
        for row, label, scores in zip(split.probes, outcome.truth, outcome.scores, strict=True):
            is_own = outcome.classes == label
            if is_own.all() or not is_own.any():
                continue
            rival = np.where(is_own, -np.inf, scores).argmax()
            found = _Confusion(
                scores[is_own][0], scores[rival], outcome.classes[rival], split.gallery
            )
            if row not in worst or found.margin < worst[row].margin:
                worst[row] = found
    return worst


def _confusions(evaluation: Identification, recognizer: Any) -> list[dict[str, Any]]:
    """The probes with the lowest margin of their own person over the best rival, each once."""
    worst = _worst_splits(evaluation.outcomes)
    dataset = evaluation.dataset
    names = dataset.names
    features = evaluation.faces.features
    framing = Preparation(recognizer.size, None, recognizer.detector, framing=recognizer.framing)
    assert features is not None

    def picture(row: int) -> dict[str, str]:
        pixels = framing(dataset.items[row])
        out = io.BytesIO()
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
        distances = np.abs(features[rows].astype(np.float32) - features[row]).sum(axis=1)
        return picture(rows[distances.argmin()])

    def shown(row: int) -> dict[str, Any]:
        found = worst[row]
        return {
            "probe": picture(row),
            "rival": nearest(row, found.rival, found.gallery) | {"score": found.rival_score},
            "own": nearest(row, dataset.labels[row], found.gallery) | {"score": found.own_score},
            "wrong": found.margin < 0,
        }

    ranked = sorted(worst, key=lambda row: worst[row].margin)
    return [shown(row) for row in ranked[:_CONFUSIONS]]


def write_report(
    path: PathLike, found: Identification | Verification, recognizer: Any, title: str
) -> None:
    """Write the page. For identification it includes thumbnails of some of the faces."""
    if isinstance(found, Verification):
        scores = found.scores
        same = found.pairs.same
        charts = draw_scores(scores[same], scores[~same], "Same pairs", "Different pairs")
        confusions = []
    else:
        charts = draw_curves(found.outcomes)
        confusions = _confusions(found, recognizer)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["percent"] = lambda rate: f"{rate:.2%}"
    template = (files(__package__) / "report.html").read_text("utf-8")
    page = environment.from_string(template).render(
        title=title,
        settings=" ".join(repr(recognizer).split()),
        summary=found.summary,
        charts={name: _data_url("svg+xml", svg) for name, svg in charts.items()},
        confusions=confusions,
    )
    with atomic_write(path) as file:
        file.write(page.encode("utf-8", "backslashreplace"))
