"""Results go to stdout; progress and messages go to stderr."""

import io
import json
import os
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from .flags import with_flags

# Controls, surrogates and line separators; and the marks that reverse the text after them.
_UNSAFE_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")
_DIRECTION_MARKS = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
_MOST_WARNINGS = 10


def set_encoding() -> None:
    """Make the output able to hold any name. Call this before anything is printed."""
    encoding = None
    # Into a file or a pipe, Windows would use a code page that has few of the world's letters.
    if sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING"):
        encoding = "utf-8"
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def printable(text: object) -> str:
    """One line, in which nothing that a terminal would obey is left."""
    return "".join(map(_escaped, str(text)))


def _escaped(letter: str) -> str:
    if unicodedata.category(letter) in _UNSAFE_CATEGORIES or letter in _DIRECTION_MARKS:
        return ascii(letter)[1:-1]  # Python's escape, without the quotes.
    return letter


def result(*fields: object) -> None:
    """One line of results, with tabs between the fields."""
    print(*map(printable, fields), sep="\t")


def result_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def message(text: object) -> None:
    print(printable(with_flags(str(text))), file=sys.stderr)


def warn(problems: Sequence[str]) -> None:
    """The first few problems with a model."""
    for problem in problems[:_MOST_WARNINGS]:
        message(f"fastgabor: warning: {problem}")
    left_out = len(problems) - _MOST_WARNINGS
    if left_out > 0:
        message(f"fastgabor: warning: and {left_out:,} more; see fastgabor check")


def list_skipped(errors: Iterable[object]) -> None:
    for error in errors:
        message(f"skipped {error}")


def table(rows: Sequence[Sequence[str]], text_columns: int) -> None:
    """Aligned columns: the first few to the left, and the numbers to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = []
        for column, (cell, width) in enumerate(zip(row, widths, strict=True)):
            if width == 0:
                continue  # An empty column takes no room.
            align = str.ljust if column < text_columns else str.rjust
            cells.append(align(cell, width))
        result("  ".join(cells).rstrip())


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[..., None]]:
    """A bar on a terminal. Call what it yields with the number done, or bare for one more."""
    if not sys.stderr.isatty():
        yield lambda done=None: None
        return
    from rich import console
    from rich import progress as bars

    columns = *bars.Progress.get_default_columns(), bars.MofNCompleteColumn()
    options: dict[str, Any] = {"transient": True, "redirect_stdout": False}
    with bars.Progress(*columns, console=console.Console(stderr=True), **options) as bar:
        task = bar.add_task(description, total=total)

        def advance(done: int | None = None) -> None:
            if done is None:
                bar.advance(task)
            else:
                bar.update(task, completed=done)

        yield advance
