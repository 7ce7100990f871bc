"""The table of local Gabor patterns.

A pattern is a row here, and a function of the same name in `gabor_comparisons.py`. The two are
apart so that `--help` can list the patterns without importing Numba.

Files store a pattern by its name, so a name never changes its meaning. The rows' order is free.
"""

from collections.abc import Callable
from typing import NamedTuple


class GaborPattern(NamedTuple):
    """What the rest of the library must know of a pattern, besides its comparison."""

    #: Given `phase_ranges`, whether its function calls `phase_planes`. Phases take time to compute,
    #: so a scan has them only if a pattern asks.
    needs_phases: Callable[[int], bool]
    #: Whether a filter's conjugate gives the codes with every bit inverted. If not, it must give
    #: the same codes. Matchers rely on this to make a mirror image's counts without filtering it.
    conjugate_inverts: bool


PATTERNS = {
    "lgbp_mag": GaborPattern(needs_phases=lambda ranges: False, conjugate_inverts=False),
    "lgbp_pha": GaborPattern(needs_phases=lambda ranges: True, conjugate_inverts=True),
    "re_lgpp": GaborPattern(needs_phases=lambda ranges: False, conjugate_inverts=False),
    "im_lgpp": GaborPattern(needs_phases=lambda ranges: False, conjugate_inverts=False),
    "lgxp": GaborPattern(needs_phases=lambda ranges: ranges != 4, conjugate_inverts=False),
}

DEFAULT_PATTERNS = ("lgbp_mag", "lgxp")
