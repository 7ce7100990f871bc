"""Estimators' parameters as plain data."""

from typing import Any

from .._runtime import native
from ..filtering.bank import FACE_BANK, GaborBank


def as_parameters(stored: dict[str, Any]) -> dict[str, Any]:
    """Keyword arguments for a constructor, from what JSON made of them."""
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
