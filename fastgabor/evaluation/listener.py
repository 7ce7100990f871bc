"""How an evaluation tells its caller what is going on."""

import warnings
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

#: Takes a step's name and its length. Its context gives what to call after each unit of work.
type Progress = Callable[[str, int], AbstractContextManager[Callable[[], object]]]


def no_progress(description: str, total: int) -> AbstractContextManager[Callable[[], object]]:
    """Show nothing."""
    return nullcontext(lambda: None)


class Listener(NamedTuple):
    """Where messages and progress go."""

    message: Callable[[str], object] = warnings.warn
    progress: Progress = no_progress

    def skipped(self, errors: Iterable[object]) -> None:
        """Name each image that was left out."""
        for error in errors:
            self.message(f"skipped {error}")
