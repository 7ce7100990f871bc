"""Rewords the library's messages for the command line.

A message names an option as Python does, in backticks: `no_data=` or `no_data=-9999`. On the
command line those read --no-data and --no-data -9999.
"""

import re

_OPTION = re.compile(r"`(?P<name>[a-z_]+)=(?P<value>[^`]*)`")

# The options whose flags are not simply their names.
_FLAGS = {
    "channel_axis": "--bands",
    "detector": "--detect",
    "method": "--engine",
    "n_jobs": "--jobs",
}
# The values that have a flag of their own.
_VALUE_FLAGS = {"`raw=False`": "--scaled"}


def with_flags(message: str) -> str:
    """The message, with each option that it names spelt as a flag."""
    return _OPTION.sub(_as_flag, message)


def _as_flag(option: re.Match[str]) -> str:
    if option[0] in _VALUE_FLAGS:
        return _VALUE_FLAGS[option[0]]
    name = option["name"]
    flag = _FLAGS.get(name, "--" + name.replace("_", "-"))
    if option["value"] in ("", "True"):
        return flag
    return f"{flag} {option['value']}"
