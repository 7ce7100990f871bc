"""Pictures: what the descriptor sees in an image, and an evaluation's curves."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import needs_extra
from ..features.local_patterns import LocalGaborPatterns
from ..filtering.bank import FACE_BANK
from ..filtering.convolution import gabor_filter
from . import metrics
from .protocols import Outcome

with needs_extra("plot", "Drawing"):
    from matplotlib.figure import Figure

_OWN = "#1769aa"
_OTHER = "#d9730d"
_GRID = "#e3e6ea"


def _rendered(figure: Figure, kind: str) -> bytes:
    out = io.BytesIO()
    metadata = {"Date": None} if kind == "svg" else None
    figure.savefig(out, format=kind, dpi=130, metadata=metadata)
    return out.getvalue()


def _mosaic(maps: Array, columns: int) -> Array:
    """Maps side by side, with gaps that are not drawn."""
    gap = max(2, maps.shape[2] // 24)
    padded = np.pad(maps.astype(np.float32), ((0, 0), (0, gap), (0, gap)), constant_values=np.nan)
    rows = padded.reshape(-1, columns, *padded.shape[1:]).swapaxes(1, 2)
    return rows.reshape(-1, columns * padded.shape[2])[:-gap, :-gap]


def draw_features(framed: Array, corrected: Array, kind: str) -> bytes:
    """One sheet: the image, the bank, its responses and the two default patterns."""
    responses = gabor_filter(corrected, FACE_BANK)
    sizes = np.abs(responses).reshape(5, -1)
    brightest = np.maximum(np.percentile(sizes, 97, axis=1, keepdims=True), 1e-30)
    sizes = (sizes / brightest).reshape(responses.shape)
    kernels = np.array([kernel.real / np.abs(kernel).max() for kernel in FACE_BANK.kernels])
    descriptor = LocalGaborPatterns(("lgbp_mag", "lgxp"))
    magnitude_codes, phase_codes = descriptor.pattern_maps([corrected])[0]
    panels = [
        ("Kernels, real part", kernels, "RdBu_r", (-1, 1)),
        ("Magnitude, scaled for each row", sizes, "magma", (0, 1)),
        ("Phase", np.angle(responses), "twilight", (-np.pi, np.pi)),
        ("LGBP codes of the magnitude", magnitude_codes, "viridis", (0, 15)),
        ("LGXP codes of the phase", phase_codes, "viridis", (0, 15)),
    ]
    tall = float(np.clip(len(framed) / framed.shape[1], 0.5, 1.6))
    figure = Figure((15, 1.2 + 5.5 * tall), layout="constrained")
    first, *others = figure.subplots(2, 3).ravel()
    first.imshow(framed, cmap="gray")
    first.set_title(f"Input, {len(framed)} x {framed.shape[1]}")
    first.set_axis_off()
    first.set(anchor="N")
    for axes, (title, maps, colours, (low, high)) in zip(others, panels, strict=True):
        mosaic = _mosaic(maps, 8)
        axes.imshow(mosaic, cmap=colours, vmin=low, vmax=high, interpolation_stage="rgba")
        axes.set(title=title, anchor="N")
        angles = [f"{angle:g}°" for angle in np.degrees(FACE_BANK.orientations[:8]).round(1)]
        wavelengths = [f"{1 / frequency:.3g} px" for frequency in FACE_BANK.frequencies[::8]]
        axes.set_xticks((np.arange(8) + 0.5) * mosaic.shape[1] / 8, angles)
        axes.set_yticks((np.arange(5) + 0.5) * len(mosaic) / 5, wavelengths)
        axes.tick_params(length=0, labelsize=8, colors="#555")
        axes.spines[:].set_visible(False)
    return _rendered(figure, kind)


def _percent(rate: float, _: object) -> str:
    return f"{100 * rate:g}%"


def _chart(x_label: str, y_label: str) -> tuple[Figure, Any]:
    figure = Figure((3.9, 3.0), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color=_GRID)
    axes.yaxis.set_major_formatter(_percent)
    return figure, axes


def _rate_curve(x_label: str, y_label: str, false: Array, true: Array) -> bytes:
    figure, axes = _chart(x_label, y_label)
    least = min(false[false > 0].min(), 0.01)
    axes.semilogx(np.maximum(false, least), true, color=_OWN, linewidth=2)
    axes.set_xlim(least, 1)
    axes.set_ylim(min(0.9, max(0, true[false <= least].max() - 0.05)), 1.002)
    axes.xaxis.set_major_formatter(_percent)
    return _rendered(figure, "svg")


def draw_curves(outcomes: Sequence[Outcome]) -> dict[str, bytes]:
    """The CMC, ROC, score and open-set charts, as SVG."""
    charts = {}
    curve = metrics.cmc(outcomes)[: metrics.MAX_RANK]
    figure, axes = _chart("Rank", "Probes found by this rank")
    axes.plot(
        np.arange(len(curve)) + 1, curve, "o-", color=_OWN, linewidth=2, markersize=4, clip_on=False
    )
    axes.set_ylim(max(0, min(0.98, curve[0] - 0.2 * (1 - curve[0]))), 1)
    if len(curve) > 9:
        axes.set_xticks([1, *range(5, len(curve) + 1, 5)])
    else:
        axes.set_xticks(range(1, len(curve) + 1))
    charts["cmc"] = _rendered(figure, "svg")

    charts |= draw_scores(*metrics.genuine_and_impostor(outcomes), "Own person", "Other people")
    charts["open_set"] = _rate_curve(
        "Strangers named", "Known faces named rightly", *metrics.search_curve(outcomes)
    )
    return charts


def draw_scores(genuine: Array, impostor: Array, own: str, other: str) -> dict[str, bytes]:
    """The ROC and the histograms, as SVG, for two kinds of score and what they are called."""
    false, true, _ = metrics.roc(genuine, impostor)
    figure, axes = _chart("Score", "Share of each kind")
    both = np.concatenate([genuine, impostor])
    edges = np.histogram_bin_edges(both[np.isfinite(both)], 50)
    for scores, colour, label in (impostor, _OTHER, other), (genuine, _OWN, own):
        shares = np.histogram(scores, edges)[0] / len(scores)
        axes.stairs(shares, edges, fill=True, color=colour, alpha=0.7, label=label)
    axes.legend(frameon=False)
    return {
        "roc": _rate_curve(f"{other} accepted", f"{own} accepted", false, true),
        "scores": _rendered(figure, "svg"),
    }
