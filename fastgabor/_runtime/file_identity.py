"""Tells whether two names lead to one file."""

import os
from contextlib import suppress


def file_identity(file: str | os.PathLike[str]) -> object:
    """What tells a file from any other: its number or, where it has none, its name."""
    with suppress(OSError):  # A mapped file may since have been deleted or renamed.
        status = os.stat(file)
        if not status.st_ino:  # For a file in use, Windows may tell only whoever opens it.
            with open(file, "rb") as opened:
                status = os.fstat(opened.fileno())
        if status.st_ino:
            return status.st_dev, status.st_ino
    return os.path.normcase(os.path.realpath(file))
