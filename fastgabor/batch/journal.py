"""The checkpoints of an unfinished job."""

import time
import warnings
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .._runtime.errors import InputError
from .bad_images import Skipped
from .record import read_same_job, write_json
from .stores import Store, remove

_CHECKPOINT_SECONDS = 0.5


@dataclass
class JobProgress:
    """How far a job has got."""

    #: How many inputs have been dealt with.
    done: int = 0
    #: How many rows those gave.
    rows: int = 0
    #: The message for each skipped input, by its index as text.
    skipped: dict[str, str] = field(default_factory=dict)
    #: Whether existing outputs may be replaced: `force` was given, or this job wrote them.
    may_replace: bool = False

    def skip(self, errors: Skipped) -> None:
        """Note the errors of some inputs."""
        for index, error in errors.items():
            self.skipped[str(index)] = str(error)

    def advance(self, done: int, new_rows: int) -> None:
        """Count the first `done` inputs as written."""
        # Ctrl-C must not part these two lines, so neither may call a function.
        self.done = done
        self.rows += new_rows


class Journal:
    """A file that says which rows have reached the disk. As a context, it saves on the way out."""

    record: dict[str, Any]
    progress: JobProgress

    def __init__(self, target: Path) -> None:
        self.path = target.with_name(f"{target.name}.progress")

    def open(self, record: dict[str, Any], origin: str, store: Store, afresh: bool) -> JobProgress:
        """Where to go on from.

        A journal with another `record` is another job's, and an error. `origin` is text that
        changes whenever this job's rows may have, so with another one they are computed again.
        """
        self.record = record
        self._origin = origin
        self._store = store
        self.progress = JobProgress()
        if self.path.exists() and not afresh:
            self.progress = self._saved_progress()
        return self.progress

    def _saved_progress(self) -> JobProgress:
        stored = read_same_job(self.path, self.record)
        self._store.take_over()
        try:
            saved = JobProgress(**stored["progress"])
            if stored.get("origin") == self._origin and self._store.has_rows(saved.rows):
                return saved
        except KeyError, TypeError:
            raise InputError(f"{self.path}: damaged; pass `force=True` to start again") from None
        if saved.rows:
            warnings.warn(
                f"{self.path}: the job starts again, since its rows are incomplete, its inputs"
                " were replaced or touched, or fastgabor's code has changed",
                stacklevel=1,
            )
        return JobProgress(may_replace=saved.may_replace)

    def __enter__(self) -> None:
        if not self.progress.rows:
            self.discard()
        write_json(self.path, self._fields())
        self._writer = ThreadPoolExecutor(1)
        self._due = 0.0
        # The checkpoint that is being written. To begin with, one that does nothing.
        self._pending: Future[None] = self._writer.submit(lambda: None)

    def __exit__(self, failure: object, *details: object) -> None:
        self._writer.shutdown()
        if not failure:
            self._pending.result()
        elif not self.progress.rows:
            self.discard()
        elif not self._pending.exception():
            with suppress(OSError):  # On a full disk the last checkpoint still holds.
                self.save()

    def _fields(self) -> dict[str, Any]:
        return self.record | {"origin": self._origin, "progress": asdict(self.progress)}

    def _write(self, fields: dict[str, Any]) -> None:
        self._store.sync(fields["progress"]["rows"])
        write_json(self.path, fields)

    def save(self) -> None:
        """Record the progress now."""
        self._write(self._fields())

    def checkpoint(self) -> None:
        """Record the progress now and then, in the background, since the disk may be slow."""
        if self._pending.done() and time.monotonic() >= self._due:
            self._pending.result()
            self._pending = self._writer.submit(self._write, self._fields())
            self._due = time.monotonic() + _CHECKPOINT_SECONDS

    def discard(self) -> None:
        """Delete the journal and whatever is left of the unfinished store."""
        self.path.unlink(missing_ok=True)
        remove(self._store.path)
