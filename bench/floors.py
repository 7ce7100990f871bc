"""The ratio that each row must keep on each instruction set. Below it, something has got slower."""

import json
from pathlib import Path

PATH = Path(__file__).with_suffix(".json")
#: A floor is this share of what was measured.
SHARE = 0.85


def read():
    """{test: {instruction set: floor}}"""
    return json.loads(PATH.read_text())


def record(ratios, instruction_set, lower_only):
    """Set the floors of the tests in `ratios`. With `lower_only`, none of them rises."""
    floors = read()
    for test, ratio in ratios.items():
        own, floor = floors.setdefault(test, {}), float(f"{SHARE * ratio:.3g}")
        own[instruction_set] = min(floor, own.get(instruction_set, floor)) if lower_only else floor
    lines = (f"{json.dumps(test)}: {json.dumps(floors[test])}" for test in sorted(floors))
    PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")
