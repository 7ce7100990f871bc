"""Packs a recogniser's state into a model file. docs/formats.md describes every field."""

from typing import Any

from .._runtime.arrays import Array
from .._runtime.files import PathLike
from ..storage import container, format2
from .enrolment import Enrolment
from .state import State

#: The fields of a file's header, and its arrays.
type _Contents = tuple[dict[str, Any], dict[str, Array]]


def write_model(path: PathLike, state: State, parameters: dict[str, Any]) -> None:
    """`parameters` are those of the recogniser's that the state does not hold."""
    preparation = state.preparation
    gallery = state.gallery
    fields, arrays = _of_patterns(state) if isinstance(state, Enrolment) else _of_dcv(state)
    fields["parameters"] |= {"size": preparation.size, "illumination": preparation.illumination}
    fields["parameters"] |= parameters
    fields |= {"labels": gallery.labels.tolist(), "aligned": preparation.aligned_only}
    fields |= {"searches": state.searches, "pairs": state.pairs}
    if gallery.standard.shape[1]:
        arrays["standard"] = gallery.standard
    container.write(path, fields, arrays)


def _of_patterns(state: Enrolment) -> _Contents:
    """What only a `LocalGaborRecognizer` stores."""
    intersection = state.intersection
    layout = state.intersection.layout
    names = "blocks", "fusion", "weight", "tolerant", "mirror"
    parameters = {name: getattr(layout, name) for name in names}
    parameters |= {"turn": intersection.turn, "normalize": intersection.normalize}
    parameters |= {"matcher": state.wanted, "descriptor": format2.of_patterns(layout.coder)}
    parameters["regularization"] = state.regularization
    fields = {
        "kind": "patterns",
        "parameters": parameters,
        "matcher": state.matcher.name,
        "share": state.share,
        "taught": state.taught,
        "teachers": sorted(state.teachers),
    }
    arrays = {"templates": state.gallery.templates}
    if state.projection is not None:
        arrays |= state.projection.to_arrays()
    if state.has_embeddings:
        arrays["embeddings"] = state.required_projection().as_embeddings(state.gallery.keys)
    return fields, arrays


def _of_dcv(state: Any) -> _Contents:
    """What only a `GaborDCVRecognizer` stores."""
    parameters = format2.of_wavelets(state.descriptor.settings) | {
        "sqrt": state.descriptor.sqrt,
        "network": format2.of_network(state.matcher.network),
        "mirror": state.standard is None or state.standard.mirror,
    }
    return {"kind": "dcv", "parameters": parameters}, state.matcher.to_arrays()
