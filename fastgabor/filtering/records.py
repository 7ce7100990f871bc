"""The words and records that Python, the core and the Numba kernels share about a scan.

A *tile* is a rectangle of outputs. With a stride, outputs lie on a *lattice*, and a tile's place
and size count lattice points. A *group* is the filters that an engine computes in one call. A
*step* is one group on one tile of one image. Steps are numbered by image, then tile, then group. A
padded row that repeats another row of its tile, as at a mirrored border, has that row as its
*twin*.

An engine writes either to the output's maps or to *planes*: padded buffers that hold one filter's
responses to one tile. A consumer reads the planes, or else they are copied or pooled into
the maps.
"""

import numpy as np

from .._runtime.native import core

#: The *forms*: what an engine writes for each response, by the numbers of csrc/loops/loops.h. The
#: last two are for codes. A *size* is a magnitude whose last two bits are the signs of the real and
#: the imaginary part. POLAR adds a second plane, of phases in turns.
COMPLEX, MAGNITUDE, REAL, IMAG, ABSOLUTE, PHASE, SIZES, POLAR = range(8)
#: By the names of users' `output`: the forms that say how strongly a filter responds, and all.
STRENGTHS = {"magnitude": MAGNITUDE, "real": REAL, "imag": IMAG, "absolute": ABSOLUTE}
OUTPUTS = {"complex": COMPLEX, "phase": PHASE, **STRENGTHS}

#: By the numbers of csrc/tiling.pxi.
ENGINES = ("direct", "separable", "fft")
DIRECT, SEPARABLE, FFT = range(len(ENGINES))

#: Floats in the widest vector, for which all buffers are laid out.
LANES: int = core.LANES

_RECORDS = {name: np.asarray(one).dtype for name, one in core.records().items()}
#: The structs of the same names in csrc/stepping.pxi and csrc/fft.pxi.
RESPONSES = _RECORDS["responses"]
GROUP = _RECORDS["group"]
SPECTRUM = _RECORDS["spectrum"]


def integers(*names: str) -> list[tuple[str, type]]:
    """Fields of a record that are counts or addresses."""
    return [(name, np.int64) for name in names]
