"""Brings the fields of format 2 or 3 up to format 4."""

from typing import Any

# A calibration says where strangers' margins lay under the rule of its day. Under format 4's rule
# they are about this much higher: in deviations for the first test, and as a score for the floor.
_RISES = 0.5, 0.006


def upgrade(fields: dict[str, Any]) -> None:
    """Move any calibration, so that it is about as strict as it was."""
    for name in "searches", "pairs":
        fields[name] = [
            None if tail is None else [tail[0] + rise, *tail[1:]]
            for tail, rise in zip(fields[name], _RISES, strict=True)
        ]
