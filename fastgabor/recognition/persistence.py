"""What each recogniser stores in a model file. docs/formats.md describes every field."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pywt

from .._runtime import native
from .._runtime.arrays import Array
from .._runtime.checks import check_choice, check_integer, check_number
from .._runtime.errors import InputError
from .._runtime.files import PathLike
from ..features.local_patterns import LocalGaborPatterns
from ..filtering.bank import FACE_BANK, GaborBank
from ..learning.dcv import DCV
from ..learning.rbf import RBFNetwork
from . import model_file
from .base import Recognizer
from .dcv import GaborDCVRecognizer, Trained
from .faces import as_labels
from .fisher import FisherMatcher
from .gallery import Gallery
from .local import LocalGaborRecognizer
from .strangers import Calibration

_Fields = dict[str, Any]
_Arrays = dict[str, Array]

_NETWORK_PARAMETERS = ("width", "solver", "normalize", "max_epochs", "tol", "random_state")


def save(recognizer: Recognizer, path: PathLike) -> None:
    """See `Recognizer.save`. Settings come from the fitted state, whatever was set since."""
    state = recognizer._fitted()
    kind = "patterns" if isinstance(recognizer, LocalGaborRecognizer) else "dcv"
    parameters, fields, arrays = (_pack_patterns if kind == "patterns" else _pack_dcv)(state)
    threshold, rate = recognizer._limits(None, None)
    parameters |= {
        "size": state.preparation.size,
        "illumination": state.preparation.illumination,
        "threshold": "auto" if threshold is None else threshold,
        "false_match_rate": rate,
        "detector": None if callable(recognizer.detector) else recognizer.detector,
    }
    calibration = state.calibration(recognizer.n_jobs)
    common = {"kind": kind, "parameters": parameters, "aligned": state.preparation.aligned_only}
    model_file.write(
        path, {**common, "calibration": calibration and asdict(calibration), **fields}, arrays
    )


def load(path: PathLike) -> LocalGaborRecognizer | GaborDCVRecognizer:
    """Read a recogniser that `save` wrote. The file holds no code, and none is run.

    Raises `ModelFileError` if it is truncated, damaged or from a newer release.
    """
    with model_file.reading(path) as (fields, arrays):
        parameters = _as_parameters(fields["parameters"])
        check_choice("detector", parameters["detector"], (None, "opencv"))
        calibration = _as_calibration(fields["calibration"])
        unpack: Any = {"patterns": _unpack_patterns, "dcv": _unpack_dcv}[fields["kind"]]
        recognizer = unpack(parameters, fields, arrays, calibration)
        preparation = replace(recognizer._state.preparation, aligned_only=bool(fields["aligned"]))
        recognizer._state = replace(recognizer._state, preparation=preparation)
        return recognizer


def _as_calibration(stored: _Fields | None) -> Calibration | None:
    if stored is None:
        return None

    def law(name: str, least_spread: float) -> tuple[float, float]:
        middle, spread = stored[name]
        return check_number(name, middle, -1e6, 1e6), check_number(name, spread, least_spread, 1e6)

    people = check_integer("people", stored["people"], 2, 2**31)
    return Calibration(law("seen", 1e-6), law("unseen", 1e-6), law("pair", 0), people)


def _as_parameters(stored: _Fields) -> _Fields:
    parameters = {
        name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()
    }
    if "bank" in parameters:
        bank = GaborBank.from_json(stored["bank"])
        parameters["bank"] = None if bank == FACE_BANK else bank
        # Both engines give the same answers, so a model opens where the core was not compiled.
        if parameters["method"] == "separable" and native.variant is None:
            parameters["method"] = "auto"
    return parameters


def _take(arrays: _Arrays, name: str, dtype: Any, *shape: int | None) -> Array:
    """An array of the expected kind. Kernels check no bounds, so this is all that guards them."""
    array = arrays[name]
    fits = all(wanted in (None, side) for wanted, side in zip(shape, array.shape, strict=True))
    if array.dtype != dtype or not fits:
        raise InputError(f"{name} is {array.dtype} {array.shape}")
    return array


def _pack_patterns(state: Any) -> tuple[_Fields, _Fields, _Arrays]:
    layout, gallery = state.layout, state.gallery
    names = "patterns", "neighbors", "grid", "phase_ranges", "norm", "method"
    descriptor = {name: getattr(layout.coder, name) for name in names} | {
        "bank": layout.coder.bank.to_json()
    }
    parameters = {
        name: getattr(layout, name) for name in ("blocks", "fusion", "weight", "tolerant")
    }
    fields = {
        "labels": gallery.labels.tolist(),
        "matcher": state.matcher.name,
        "learnt": state.learnt,
        "seen": sorted(state.seen),
    }
    arrays = {"templates": gallery.templates}
    if state.projection is not None:
        fields["reach"] = state.projection.reach
        arrays |= {"mean": state.projection.mean, "scales": state.projection.scales}
        arrays |= {f"components{i}": part for i, part in enumerate(state.projection.components)}
    if state.matcher.name == "bfld":
        arrays["embeddings"] = gallery.keys
    return {**parameters, "matcher": state.choice, "descriptor": descriptor}, fields, arrays


def _unpack_patterns(
    parameters: _Fields, fields: _Fields, arrays: _Arrays, calibration: Calibration | None
) -> LocalGaborRecognizer:
    descriptor = LocalGaborPatterns(**_as_parameters(parameters.pop("descriptor")))
    recognizer = LocalGaborRecognizer(descriptor, **parameters)
    state = recognizer._blank()
    labels, empty = as_labels(fields["labels"], len(arrays["templates"])), state.gallery.templates
    templates = _take(arrays, "templates", empty.dtype, len(labels), empty.shape[1])
    if check_integer("learnt", fields["learnt"], 0, 2**31):
        components = [
            _take(arrays, f"components{index}", np.int16, None, len(columns))
            for index, columns in enumerate(state.layout.columns)
        ]
        width = check_integer("dimensions", sum(map(len, components)))
        mean, scales = (
            _take(arrays, "mean", np.float32, empty.shape[1]),
            _take(arrays, "scales", np.float32, width),
        )
        projection = FisherMatcher(
            state.layout, mean, components, scales, check_number("reach", fields["reach"], 0)
        )
        seen = frozenset(fields["seen"]).intersection(labels.tolist())
        state = replace(
            state, projection=projection, learnt=fields["learnt"], seen=seen, trials=[calibration]
        )
    if (
        check_choice(
            "matcher", fields["matcher"], ("intersection", "bfld")[: 1 + bool(state.learnt)]
        )
        == "bfld"
    ):
        state, keys = (
            replace(state, matcher=projection),
            _take(arrays, "embeddings", np.int16, len(labels), width),
        )
    else:
        keys = state.matcher.keys(templates, None)
    recognizer._state = replace(state, gallery=Gallery(labels, templates, keys))
    return recognizer


def _pack_dcv(state: Any) -> tuple[_Fields, _Fields, _Arrays]:
    (settings, sqrt), network = state.recipe, state.network
    if settings.wavelet not in pywt.wavelist(kind="discrete"):
        raise InputError("only a model with one of PyWavelets' own wavelets can be saved")
    parameters = {
        name: getattr(settings, name) for name in ("wavelet", "level", "source", "method")
    }
    options = {name: getattr(network, name) for name in _NETWORK_PARAMETERS}
    if isinstance(network.random_state, np.random.RandomState):
        options["random_state"] = None
    parameters |= {"bank": settings.bank.to_json(), "sqrt": sqrt, "network": options}
    fields = {
        "labels": state.classes.tolist(),
        "width": network.width_,
        "epochs": network.n_epochs_,
        "reach": state.reach,
    }
    arrays = {"sizes": state.sizes, "mean": state.dcv.mean_, "components": state.dcv.components_}
    return parameters, fields, arrays | {"centers": network.centers_, "weights": network.weights_}


def _unpack_dcv(
    parameters: _Fields, fields: _Fields, arrays: _Arrays, calibration: Calibration | None
) -> GaborDCVRecognizer:
    options = parameters.pop("network")
    recognizer = GaborDCVRecognizer(network=RBFNetwork(**options), **parameters)
    preparation, recipe = recognizer._preparation(), recognizer._recipe()
    sizes = _take(arrays, "sizes", np.int64, None)
    classes = as_labels(fields["labels"], check_integer("people", len(sizes), 2))
    dcv, network = DCV(), RBFNetwork(**options)
    dcv.classes_ = network.classes_ = np.arange(len(classes))
    dcv.mean_ = _take(arrays, "mean", np.float32, recipe[0].feature_count(preparation.size))
    dcv.components_ = _take(arrays, "components", np.float32, None, len(dcv.mean_))
    dcv.n_features_in_, network.n_features_in_ = len(dcv.mean_), len(dcv.components_)
    network.centers_ = _take(arrays, "centers", np.float64, len(classes), len(dcv.components_))
    network.weights_ = _take(arrays, "weights", np.float64, len(classes), len(classes))
    network.width_ = check_number("width", fields["width"], 1e-100, 1e100)
    network.n_epochs_ = check_integer("epochs", fields["epochs"], 0)
    reach = check_number("reach", fields["reach"], 0)
    recognizer._state = Trained(
        preparation, recipe, classes, sizes, dcv, network, reach, calibration
    )
    return recognizer
