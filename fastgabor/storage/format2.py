"""How model formats from 2 on spell settings. docs/formats.md describes every field."""

from typing import Any

import numpy as np
import pywt

from .._runtime.errors import InputError
from ..features.coder import PatternCoder
from ..features.wavelet import WaveletSettings
from ..filtering.bank import FACE_BANK, GaborBank
from ..learning.rbf import RBFNetwork


def _named(source: object, *names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def of_patterns(coder: PatternCoder) -> dict[str, Any]:
    """The parameters of a `LocalGaborPatterns`."""
    names = "patterns", "neighbors", "grid", "phase_ranges", "norm", "method"
    return _named(coder, *names) | {"bank": coder.bank.to_json()}


def of_wavelets(settings: WaveletSettings) -> dict[str, Any]:
    """The parameters of a `GaborWaveletFeatures`."""
    if settings.wavelet not in pywt.wavelist(kind="discrete"):
        raise InputError("only a model with one of PyWavelets' own wavelets can be saved")
    return _named(settings, "wavelet", "level", "source", "method") | {
        "bank": settings.bank.to_json()
    }


def of_network(network: RBFNetwork) -> dict[str, Any]:
    """The parameters of a network. A generator of random numbers is not kept."""
    seed = None if isinstance(network.random_state, np.random.RandomState) else network.random_state
    return _named(network, "width", "solver", "normalize", "max_epochs", "tol") | {
        "random_state": seed
    }


def as_parameters(stored: dict[str, Any]) -> dict[str, Any]:
    """Keyword arguments for a constructor, from what JSON made of them."""
    parameters = dict(stored)
    for name, value in stored.items():
        if isinstance(value, list):
            parameters[name] = tuple(value)
    if "bank" in parameters:
        bank = GaborBank.from_json(stored["bank"])
        parameters["bank"] = None if bank == FACE_BANK else bank
    return parameters
