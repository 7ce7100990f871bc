"""The compiled core in csrc, where it could be built."""

import os
from typing import Any

from .checks import check_choice

try:
    import fastgabor._core as core
except ImportError:
    core = None

#: The instruction sets that this CPU can run, fastest first. "none" is Numba and pyFFTW alone.
VARIANTS: dict[str, Any] = {v.name: v for v in core.variants()} if core else {}
VARIANTS["none"] = None

_name = os.environ.get("FASTGABOR_SIMD") or next(iter(VARIANTS))

#: The variant in use, or None.
variant: Any = VARIANTS[check_choice("FASTGABOR_SIMD", _name, VARIANTS)]
