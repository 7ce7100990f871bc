"""The entry point of the fastgabor command, and of python -m fastgabor."""

import gc
import sys

from .cli import startup


def main() -> None:
    """Run the command that the process was given, and exit."""
    startup.economise()
    from .cli import app  # Only now, so that Typer's import is economised too.

    app.set_up_terminal()
    status = app.run(sys.argv[1:])
    gc.freeze()  # The libraries' objects need not be searched for garbage on the way out.
    sys.exit(status)


if __name__ == "__main__":
    main()
