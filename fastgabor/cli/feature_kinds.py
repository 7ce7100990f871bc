"""The table of what `extract --features` can name. A new kind is one function and one row.

The functions import their extractors only when they run, so that --help is instant.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from .._runtime.errors import InputError
from .settings import Settings


class FeatureKind(NamedTuple):
    """One value of --features."""

    #: Makes the extractor. It takes the options that apply to it, and any others are refused.
    extractor: Callable[[Settings], Any]
    #: The defaults of --size and --illumination. None leaves the images as they are.
    size: tuple[int, int] | None = None
    illumination: str | None = None
    #: Whether to store the counts of a `LocalGaborPatterns`, and not its features.
    counts: bool = False
    #: Whether it makes a `TextureExtractor`. Those measure stored values unless told otherwise,
    #: take --no-data and --regions, and can be named together.
    is_texture: bool = False


def _patterns(settings: Settings) -> Any:
    return settings.descriptor()


def _wavelet(settings: Settings) -> Any:
    from ..features.wavelet import GaborWaveletFeatures

    return GaborWaveletFeatures(**settings.take("wavelet", "source", "engine"))


def _texture(settings: Settings) -> Any:
    from ..features.texture import GaborTexture

    return GaborTexture(**settings.take("bank", "response", "grid", "stride", "log", "engine"))


def _lbp(settings: Settings) -> Any:
    from ..features.binary_patterns import LocalBinaryPatterns

    return LocalBinaryPatterns(**settings.take("completed", "border", "grid"))


FEATURE_KINDS = {
    "patterns": FeatureKind(_patterns, (88, 80), "gamma", counts=True),
    "wavelet": FeatureKind(_wavelet, (112, 92), "gamma"),
    "texture": FeatureKind(_texture, is_texture=True),
    "lbp": FeatureKind(_lbp, is_texture=True),
}
DEFAULT_KIND = "patterns"


def texture_names() -> list[str]:
    """The kinds that can be named together."""
    return [name for name, kind in FEATURE_KINDS.items() if kind.is_texture]


def choices() -> str:
    """What --features takes, in words."""
    return f"{', '.join(FEATURE_KINDS)} or {','.join(texture_names())}"


def size_help() -> str:
    """The kinds' defaults of --size."""
    return _defaults(lambda kind: "{}x{}".format(*kind.size) if kind.size else "native")


def illumination_help() -> str:
    """The kinds' defaults of --illumination."""
    return _defaults(lambda kind: kind.illumination or "none")


def _defaults(default_of: Callable[[FeatureKind], str]) -> str:
    names_by_default = defaultdict(list)
    for name, kind in FEATURE_KINDS.items():
        names_by_default[default_of(kind)].append(name)
    parts = [f"{default} for {', '.join(names)}" for default, names in names_by_default.items()]
    return f"[default: {'; '.join(parts)}]"


def named_kinds(text: str) -> list[FeatureKind]:
    """The kinds that a value of --features names: any one, or several textures."""
    names = text.replace(" ", "").split(",")
    allowed = FEATURE_KINDS.keys() if len(names) == 1 else texture_names()
    if len(set(names)) < len(names) or not all(name in allowed for name in names):
        raise InputError(f"--features must be one of {choices()}, not {text!r}")
    return [FEATURE_KINDS[name] for name in names]
