"""Which of the compiled core's variants is in use."""

import os
from typing import Any

import fastgabor._core as core

from .checks import check_choice

#: The instruction sets that this CPU can run, fastest first.
VARIANTS: dict[str, Any] = {one.name: one for one in core.variants()}

_name = os.environ.get("FASTGABOR_SIMD") or next(iter(VARIANTS))

#: The variant in use.
variant: Any = VARIANTS[check_choice("FASTGABOR_SIMD", _name, VARIANTS)]
