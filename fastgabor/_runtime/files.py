"""Writes output beside its target, to rename it into place."""

import errno
import glob
import os
import secrets
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .errors import InputError

type PathLike = str | os.PathLike[str]

# How Windows refuses to rename a file that is open: "access denied" and "sharing violation".
_IN_USE = (5, 32)
# A virus scanner, or a command that loads a model, keeps a file open for less than this.
_IN_USE_SECONDS = 2.0


def check_folder(path: Path) -> None:
    """Refuse an output whose folder is missing or read-only."""
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"{path}: the folder {path.parent} is not writable")


def check_apart(*paths: PathLike | None) -> None:
    """Refuse a command that would write one file twice, or over one that it reads."""
    real = [os.path.realpath(path) for path in paths if path is not None]
    # Windows takes names that differ only in letter case for the same.
    compared = list(map(os.path.normcase, real))
    for path in real:
        if compared.count(os.path.normcase(path)) > 1:
            raise InputError(f"{path}: is an output, and also an input or another output")


def check_output(path: PathLike, *, force: bool) -> Path:
    """Refuse, before any work is done, an output that cannot or must not be written."""
    path = Path(path)
    check_folder(path)
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: exists and is not a regular file")
    if path.exists() and not force:
        raise InputError(f"{path}: already exists; pass `force=True` to overwrite it")
    return path


def check_writable(path: PathLike) -> None:
    """Refuse a read-only file. The system would let a rename replace it, and let root write it."""
    target = Path(os.path.realpath(path))
    target.parent.stat()  # This raises if the folder is missing.
    if not target.exists():
        return
    has_write_bit = target.stat().st_mode & 0o222
    if not has_write_bit or not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "the file is read-only", os.fspath(path))


def _keep_owner(target: Path, file: BinaryIO) -> None:
    """Give a private draft to the owner of the file that it replaces, who must still read it."""
    if hasattr(os, "fchown") and target.exists():
        old = target.stat()
        new = os.fstat(file.fileno())
        if old.st_uid != new.st_uid:
            try:
                os.fchown(file.fileno(), old.st_uid, -1)
            except PermissionError:
                raise PermissionError(errno.EPERM, "the file belongs to another user") from None
        with suppress(PermissionError):  # Its group cannot read a private file anyway.
            os.fchown(file.fileno(), -1, old.st_gid)


def hidden_name(target: Path) -> str:
    """The start of the names of a target's helper files, short enough for any file system."""
    return f".{target.name[:32]}.{zlib.crc32(os.fsencode(target.name)):08x}"


def rename(source: Path, target: Path) -> None:
    """Rename `source`, in place of any file at `target`.

    Windows refuses while either is open or mapped, so this waits a little for that to end.
    """
    deadline = time.monotonic() + _IN_USE_SECONDS
    while True:
        try:
            os.replace(source, target)
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _IN_USE:
                raise
            if time.monotonic() >= deadline:
                cause = "cannot be replaced, as a program has it open or it is protected"
                raise PermissionError(errno.EACCES, cause, os.fspath(source)) from error
        time.sleep(0.05)


def rename_all(moves: Iterable[tuple[Path, Path]]) -> None:
    """Rename each source to its target, in turn. If one fails, those before it are undone."""
    with ExitStack() as undo:
        for source, target in moves:
            rename(source, target)
            undo.callback(rename, target, source)
        undo.pop_all()


def remove_drafts(path: PathLike) -> None:
    """Delete what killed `atomic_write`s of `path` left behind. Hold its lock meanwhile."""
    target = Path(os.path.realpath(path))
    for draft in target.parent.glob(f"{glob.escape(hidden_name(target))}.*.tmp"):
        draft.unlink(missing_ok=True)


@contextmanager
def atomic_write(path: PathLike, *, private: bool = False) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only if the block ends well.

    A `private` file is readable by its owner alone from its first byte, and keeps its owner. On
    Windows it has its folder's permissions. A symbolic link is followed, not replaced.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f"{hidden_name(target)}.{secrets.token_hex(4)}.tmp")
    mode = 0o600 if private else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if private:
                _keep_owner(target, file)
            yield file
            file.flush()
            os.fsync(file.fileno())
        rename(draft, target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
    finally:
        draft.unlink(missing_ok=True)


def valid_text(text: str) -> str:
    r"""Text that UTF-8 can hold. A file's name may have other bytes, which become `\xff`."""
    return text.encode(errors=sys.getfilesystemencodeerrors()).decode(errors="backslashreplace")
