"""The errors that fastgabor raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager


class FastGaborError(Exception):
    """Base of our errors. The message is one line that names the cause.

    Examples
    --------
    >>> import fastgabor as fg
    >>> try:
    ...     fg.gabor_filter([[1, 2], [3, 4]], stride=0)
    ... except fg.FastGaborError as error:
    ...     print(error)
    stride must be an integer of at least 1, not 0
    """


class InputError(FastGaborError, ValueError):
    """An argument or a file cannot be used as given, or is past a stated limit.

    It is also a `ValueError`.

    Examples
    --------
    >>> import fastgabor as fg
    >>> try:
    ...     fg.lbp([[1, 2], [3, 4]], neighbors=6)
    ... except fg.InputError as error:
    ...     print(error)
    neighbors must be one of 4, 8, not 6
    """


class ImageError(InputError):
    """One image cannot be used: it is damaged, too large, or shows no face.

    Parameters
    ----------
    cause : str
        What is wrong with the image. It is kept as an attribute.
    source : path or str, optional
        The file or the place in a collection, once known. It is kept as an attribute.

    Examples
    --------
    >>> import fastgabor as fg
    >>> try:
    ...     fg.read_image("missing.png")
    ... except fg.ImageError as error:
    ...     print("skipping", error.source)
    skipping missing.png
    """

    def __init__(self, cause: str, source: object = None) -> None:
        super().__init__(cause, source)
        self.cause = cause
        self.source = source

    def __str__(self) -> str:
        return self.cause if self.source is None else f"{self.source}: {self.cause}"


class ModelFileError(InputError):
    """A model file is damaged, from a newer release, or not a model.

    Examples
    --------
    >>> import fastgabor as fg
    >>> try:
    ...     fg.load(fg.__file__)
    ... except fg.ModelFileError:
    ...     print("that is no model")
    that is no model
    """


class MissingExtraError(FastGaborError, ImportError):
    """An optional dependency is not installed. The message says how to install it.

    It is also an `ImportError`.

    Examples
    --------
    >>> import fastgabor as fg
    >>> from skimage import data
    >>> try:
    ...     faces = fg.find_faces(data.astronaut())
    ... except fg.MissingExtraError as error:  # Without the "detect" extra.
    ...     print(error)
    """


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
