"""Turns the options that were given into estimators' parameters, and refuses those left unused."""

import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

from .._runtime.errors import InputError


def _pair(name: str, text: str) -> tuple[int, int]:
    """88x80 as (88, 80). One number is a square."""
    found = re.fullmatch(r"\s*(\d{1,9})\s*(?:[x,]\s*(\d{1,9})\s*)?", text.lower())
    if not found:
        raise InputError(f"--{name} must be rows x columns, such as 88x80, not {text!r}")
    return int(found[1]), int(found[2] or found[1])


def _pattern_names(text: str) -> tuple[str, ...]:
    return tuple(re.split(r"\s*[,+]\s*", text.strip().lower()))


def _bank(name: str) -> Any:
    """The bank that Python calls so. None stands for the extractor's default."""
    from .._runtime.checks import check_choice
    from ..filtering.bank import GaborBank

    banks = {"default": None, "textures": GaborBank.for_textures()}
    return banks[check_choice("--bank", name, banks)]


def _no_data(text: str) -> float | bool:
    if text.lower() == "false":
        return False
    try:
        return float(text)
    except ValueError:
        raise InputError(f"--no-data takes a number or false, not {text!r}") from None


# The options whose text stands for another value in Python.
_PARSERS: dict[str, Callable[[str], Any]] = {
    "size": partial(_pair, "size"),
    "grid": partial(_pair, "grid"),
    "patterns": _pattern_names,
    "bank": _bank,
    "no_data": _no_data,
}
# The options that have another name in Python.
_KEYWORDS = {"engine": "method", "response": "output"}


@dataclass
class Settings:
    """The estimators' options as given. None leaves an estimator's own default."""

    size: str | None = None
    illumination: str | None = None
    engine: str | None = None
    patterns: str | None = None
    neighbors: int | None = None
    grid: str | None = None
    matcher: str | None = None
    fusion: str | None = None
    weight: float | None = None
    tolerant: bool | None = None
    mirror: bool | None = None
    framing: str | None = None
    wavelet: str | None = None
    source: str | None = None
    stride: int | None = None
    bank: str | None = None
    log: bool | None = None
    response: str | None = None
    completed: bool | None = None
    border: str | None = None
    no_data: str | None = None

    def __post_init__(self) -> None:
        self._used: set[str] = set()

    @classmethod
    def among(cls, arguments: dict[str, Any]) -> Settings:
        """Those that a command was given."""
        return cls(**{one.name: arguments.get(one.name) for one in fields(cls)})

    def take(self, *names: str) -> dict[str, Any]:
        """Those of some options that were given, as keyword arguments. They then count as used."""
        self._used.update(names)
        taken = {}
        for name in names:
            value = getattr(self, name)
            if value is None:
                continue
            if name in _PARSERS:
                value = _PARSERS[name](value)
            taken[_KEYWORDS.get(name, name)] = value
        return taken

    def check_used(self, purpose: str) -> None:
        """An option that would change nothing is a mistake."""
        for one in fields(self):
            if getattr(self, one.name) is not None and one.name not in self._used:
                raise InputError(f"--{one.name.replace('_', '-')} does not apply to {purpose}")

    def descriptor(self, start: Any = None) -> Any:
        """The descriptor `start`, or else the default one, with the options set."""
        from ..features.local_patterns import LocalGaborPatterns

        if start is None:
            start = LocalGaborPatterns()
        return start.set_params(**self.take("patterns", "neighbors", "grid", "engine"))

    def recognizer(
        self, method: str, detector: str | None, jobs: int | None, paper: bool = False
    ) -> Any:
        """With `paper`, the options change the paper's own settings, and not our defaults."""
        from .._runtime.checks import check_choice
        from ..recognition.dcv import GaborDCVRecognizer
        from ..recognition.local import LocalGaborRecognizer

        common = {
            "detector": detector,
            "n_jobs": jobs,
            **self.take("size", "illumination", "framing", "mirror"),
        }
        check_choice("--method", method, ("patterns", "dcv"))
        if method == "dcv":
            made: Any = GaborDCVRecognizer.from_paper() if paper else GaborDCVRecognizer()
            made.set_params(**self.take("wavelet", "source", "engine"), **common)
        else:
            made = LocalGaborRecognizer.from_paper() if paper else LocalGaborRecognizer()
            made.descriptor = self.descriptor(made.descriptor)
            made.set_params(**self.take("matcher", "fusion", "weight", "tolerant"), **common)
        self.check_used(f"--method {method}")
        return made
