"""Expands wildcards on Windows, whose shells leave that to each program.

Typer could do it, but to every argument, such as a person's name or a regular expression. It would
also read brackets as patterns, and expand `~` and `$NAME`.
"""

import glob
import re
import sys

from .._runtime.errors import InputError

_SHELL_EXPANDS = sys.platform != "win32"
# No name on Windows has these, but a path may start with \\?\.
_WILDCARD = re.compile(r"\*|(?<!^\\\\)\?")


def expanded(inputs: list[str] | None) -> list[str] | None:
    """Files and folders, with each pattern replaced by the names that it matches."""
    if _SHELL_EXPANDS or not inputs:
        return inputs
    from ..inputs.folders import natural_key

    names = []
    for given in inputs:
        if not _WILDCARD.search(given):
            names.append(given)
            continue
        matches = glob.glob(given.replace("[", "[[]"))  # A bracket stands for itself.
        if not matches:
            raise InputError(f"{given}: no file or folder matches this")
        names += sorted(matches, key=natural_key)
    return names
