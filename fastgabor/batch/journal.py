"""The checkpoints of an unfinished job."""

import time
import warnings
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .._runtime.errors import ImageError, InputError
from .record import read_same_job, write_json
from .stores import Store, remove

_CHECKPOINT_SECONDS = 0.5


@dataclass
class Progress:
    """How far a job has got."""

    #: The inputs that have been dealt with, and the rows that they gave.
    done: int = 0
    rows: int = 0
    #: The message for each skipped input, by its index as text.
    skipped: dict[str, str] = field(default_factory=dict)
    #: Whether existing outputs may be replaced: --force was given, or this job wrote them.
    may_replace: bool = False

    def skip(self, batch: list[int], errors: dict[int, ImageError]) -> None:
        """Note the errors, which are keyed by their place in `batch`."""
        self.skipped |= {str(batch[at]): str(error) for at, error in errors.items()}

    def advance(self, batch: list[int], errors: dict[int, ImageError], rows: int) -> None:
        """Count a batch of inputs, and the rows that it gave, as written."""
        self.skip(batch, errors)
        self.done, self.rows = batch[-1] + 1, self.rows + rows


class Journal:
    """A file that says which rows have reached the disk. As a context, it saves on the way out."""

    record: dict[str, Any]
    progress: Progress

    def __init__(self, target: Path) -> None:
        self.path = target.with_name(f"{target.name}.progress")

    def open(self, record: dict[str, Any], origin: str, store: Store, afresh: bool) -> Progress:
        """Where to go on from.

        A journal with another `record` is another job's, and an error. `origin` is text that
        changes whenever this job's rows may have, so with another one they are computed again.
        """
        self.record, self._origin, self._store, self.progress = record, origin, store, Progress()
        if self.path.exists() and not afresh:
            stored = read_same_job(self.path, record)
            store.take_over()
            try:
                saved = Progress(**stored["progress"])
                usable = stored.get("origin") == origin and store.has_rows(saved.rows)
            except KeyError, TypeError:
                raise InputError(f"{self.path}: damaged; pass --force to start again") from None
            if saved.rows and not usable:
                warnings.warn(
                    f"{self.path}: the job starts again, since its rows are incomplete, its inputs"
                    " were replaced or touched, or fastgabor's code has changed",
                    stacklevel=1,
                )
            self.progress = saved if usable else Progress(may_replace=saved.may_replace)
        return self.progress

    def __enter__(self) -> None:
        if not self.progress.rows:
            self.discard()
        write_json(self.path, self._fields())
        self._writer, self._due = ThreadPoolExecutor(1), 0.0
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
