"""Opens a model file as the recogniser that saved it."""

from .._runtime.files import PathLike
from ..storage import container
from .dcv import GaborDCVRecognizer
from .local import LocalGaborRecognizer


def load(path: PathLike) -> LocalGaborRecognizer | GaborDCVRecognizer:
    """Read a recogniser that `save` wrote. The file holds no code, and none is run.

    Raises `ModelFileError` if it is truncated, damaged or from a newer release.
    """
    with container.reading(path) as (fields, arrays):
        kind = {"patterns": LocalGaborRecognizer, "dcv": GaborDCVRecognizer}[fields["kind"]]
        return kind._from_stored(fields, arrays)  # type: ignore[attr-defined]
