"""Tells one state of fastgabor's code from another. A checkout's version number does not."""

import hashlib
from functools import cache
from pathlib import Path

from .native import core
from .version import __version__

_PACKAGE = Path(__file__).parents[1]


@cache
def _digest_of(part: Path) -> bytes:
    """Of a module or a subpackage. It is read once, as a running process outlives an upgrade."""
    paths = [part] if part.suffix == ".py" else sorted(part.rglob("[!.]*.py"))
    if not paths:
        return b""
    return hashlib.sha256(b"".join(map(Path.read_bytes, paths))).digest()


@cache
def source_digest(without: tuple[str, ...] = ()) -> str:
    """A digest of the core's sources and the Python files, apart from those in some subpackages."""
    parts = (part for part in sorted(_PACKAGE.glob("[!.]*")) if part.name not in without)
    digests = [core.SOURCE_DIGEST.to_bytes(8), *map(_digest_of, parts)]
    return hashlib.sha256(b"".join(digests)).hexdigest()[:12]


@cache
def code_version() -> str:
    """The version number with the digest, such as 0.4.0+3fa85f645717."""
    return f"{__version__}+{source_digest()}"
