"""The fastgabor command."""

import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from .._runtime.errors import FastGaborError
from .._runtime.version import __version__
from . import evaluate, extract, identify, show, terminal, train, warm
from .flags import with_flags

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

for _command in (
    evaluate.demo,
    extract.extract,
    train.train,
    train.enroll,
    train.remove,
    train.calibrate,
    identify.identify,
    identify.verify,
    identify.info,
    identify.check,
    evaluate.evaluate,
    evaluate.reproduce,
    show.show,
    evaluate.fetch,
    warm.warm,
):
    app.command()(_command)


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Fast Gabor features and classical face recognition."""
    if version:
        terminal.result(f"fastgabor {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status. An error is one line."""
    status = 1
    try:
        return app(list(arguments), "fastgabor", standalone_mode=False) or 0
    except KeyboardInterrupt, typer.Abort:
        cause = "interrupted"
        status = 130
    except FastGaborError as error:
        cause = str(error)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except MemoryError as error:
        cause = f"not enough memory ({error})"
    except Exception as error:
        if not hasattr(error, "format_message"):  # Typer has no public base for usage errors.
            raise
        cause = f"{error.format_message()} See --help."
        status = 2
    terminal.message(f"fastgabor: error: {cause}")
    return status


def _format_warning(message: Warning | str, *_: Any, **__: Any) -> str:
    """A warning as one line, without the place in our source that raised it."""
    return f"fastgabor: warning: {terminal.printable(with_flags(str(message)))}\n"


def set_up_terminal() -> None:
    """Settle how this process prints its names and warnings."""
    terminal.set_encoding()
    warnings.formatwarning = _format_warning
