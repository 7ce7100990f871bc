"""Keeps two processes from writing one file."""

import errno
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .errors import InputError
from .files import hidden_name
from .forks import unforked

# How file systems say that they have no `flock`: Lustre, NFS without its lock service, and others.
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)
_BUSY = "another process is writing it"

# The lock files that this process has open.
_open_files: set[BinaryIO] = set()


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold a lock on the name `path` against other processes. A link is not followed.

    The lock ends when its process does. Without `wait`, it is an error if another has it.
    """
    name = path.with_name(f"{hidden_name(path)}.lock")
    with ExitStack() as held:
        try:
            held.enter_context(_system_lock(name, wait))
        except BlockingIOError:
            raise InputError(f"{path}: {_BUSY}") from None
        except OSError as error:
            if error.errno not in _NO_FLOCK:
                raise
            _unlink_quietly(name)
            held.enter_context(_marker_lock(path, name.with_suffix(".holder"), wait))
        yield


if sys.platform == "win32":

    @contextmanager
    def _system_lock(name: Path, wait: bool) -> Iterator[None]:
        """Lock the file `name`, which filelock then deletes unless another process waits on it."""
        from filelock import FileLock, Timeout  # Slow to import, and few commands need it.

        lock = FileLock(name, timeout=-1 if wait else 0)
        try:
            holding = lock.acquire()
        except Timeout:
            raise BlockingIOError from None
        with holding:
            yield

else:
    import fcntl

    @contextmanager
    def _system_lock(name: Path, wait: bool) -> Iterator[None]:
        """Lock the file `name`, and delete it just before letting go.

        filelock will not do here: a child hangs if it is forked while another thread imports that.
        """
        operation = fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB
        while True:
            with _opened_in_this_process(name) as file:
                fcntl.flock(file, operation)
                if not _has_name(file, name):  # The holder that we waited for has deleted it.
                    continue
                try:
                    yield
                finally:
                    if not file.closed:  # A child leaves its parent's lock alone.
                        _unlink_quietly(name)
                return

    @contextmanager
    def _opened_in_this_process(name: Path) -> Iterator[BinaryIO]:
        """Open a file that a forked child closes, so that no lock on it outlives this process."""
        with unforked():
            file = name.open("ab", buffering=0)
            _open_files.add(file)
        try:
            yield file
        finally:
            with unforked():
                _open_files.discard(file)
                file.close()

    def _close_in_child() -> None:
        while _open_files:
            _open_files.pop().close()

    os.register_at_fork(after_in_child=_close_in_child)


def _has_name(file: BinaryIO, name: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), name.stat())
    except FileNotFoundError:
        return False


@contextmanager
def _marker_lock(path: Path, name: Path, wait: bool) -> Iterator[None]:
    """Create the file `name`, which says who holds the lock.

    A dead holder's file is taken over, but only the holder's own machine can tell that it is dead.
    """
    from filelock import SoftFileLock, Timeout

    lock = SoftFileLock(name)
    try:
        # Taking over from a dead holder needs a second attempt.
        holding = lock.acquire(timeout=0.2)
    except Timeout:
        problem = f"{path}: {_BUSY}; if none is, delete {name}"
        if not wait:
            raise InputError(problem) from None
        warnings.warn(problem, stacklevel=1)
        holding = lock.acquire()
    with holding:
        yield


def _unlink_quietly(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
