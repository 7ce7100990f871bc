"""The errors that fastgabor raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager


class FastGaborError(Exception):
    """Base of our errors. The message is one line that names the cause."""


class InputError(FastGaborError, ValueError):
    """An argument or a file cannot be used as given, or is past a stated limit."""


class ImageError(InputError):
    """One image cannot be used: it is damaged, too large, or shows no face."""

    def __init__(self, cause: str, source: object = None) -> None:
        super().__init__(cause, source)
        self.cause = cause
        #: The file or the place in a collection, once known.
        self.source = source

    def __str__(self) -> str:
        return self.cause if self.source is None else f"{self.source}: {self.cause}"


class ModelFileError(InputError):
    """A model file is damaged, from a newer release, or not a model."""


class MissingExtraError(FastGaborError, ImportError):
    """An optional dependency is not installed."""


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import in the block into a message that says what to install."""
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs the '{extra}' extra ({error}): "
            f'run pip install ".[{extra}]" in the fastgabor source folder'
        ) from error
