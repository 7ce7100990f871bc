"""Reads text files, and writes output beside its target to rename it into place."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from .errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


def check_output(path: PathLike, *, force: bool) -> Path:
    """Refuse, before any work is done, an output that cannot or must not be written."""
    path = Path(path)
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: exists and is not a regular file")
    if path.exists() and not force:
        raise InputError(f"{path}: already exists; pass --force to overwrite it")
    return path


@contextmanager
def atomic_write(path: PathLike, *, private: bool = False) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only if the block ends well.

    A `private` file is readable by its owner alone from its first byte. A symbolic link is
    followed, not replaced.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:48]}.{secrets.token_hex(4)}.tmp")
    mode = 0o600 if private else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
    finally:
        draft.unlink(missing_ok=True)


def read_lines(path: PathLike) -> Iterator[tuple[int, str]]:
    """The number and stripped text of each line of a UTF-8 file that is not blank."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if "\0" in line:
                    raise UnicodeError
                if text := line.strip():
                    yield number, text
    except UnicodeError:
        raise InputError(f"{os.fspath(path)}: not UTF-8 text; save it as UTF-8") from None
