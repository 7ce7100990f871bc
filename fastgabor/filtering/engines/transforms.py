"""Plans two-dimensional inverse Fourier transforms that stay in cache.

First the columns are transformed, a *strip* of 16 at a time, so that each has a lane of every
vector. The results form *combs*, each of which holds every `combs`-th row. Then FFTW starts on a
comb's rows. FFTW is twice as quick at lengths for which it has one straight-line routine that
transforms and transposes. So it is given only those, and radix-8 steps join its results.

Plans are estimated, never measured. At these lengths measuring finds nothing better, and
estimating takes no time and gives the same numbers in every process.
"""

import ctypes
import mmap
import sys
from functools import cache
from importlib import machinery, util
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ..._runtime.arrays import Array, address_of, aligned, round_up
from ..._runtime.cache import remembered
from ..._runtime.errors import FastGaborError, MissingExtraError
from ..._runtime.native import core
from ..._runtime.threads import process_lock
from ..records import LANES

_PYFFTW = "pyfftw.pyfftw"

RADIX: int = core.RADIX
#: The lengths that csrc/loops/codelets.h can transform.
SHORT_LENGTHS = (4, 5, 6, 7, 8, 9, 10, 11, 12, 14, 16, 20, 24)

#: The transform heights and widths in use. Each maps to the factor that radix-8 steps take out of
#: it, which leaves the length of the short transforms.
HEIGHTS = {by * short: by for by in (RADIX**3, RADIX**2, RADIX) for short in SHORT_LENGTHS}
WIDTHS = dict.fromkeys((32, 48, 64, 80, 96, 112, 128, 160, 256, 512), RADIX)
WIDTHS |= dict.fromkeys((384, 640, 768, 896, 1024, 1280, 2048, 4096), RADIX**2)


class Shape(NamedTuple):
    """The sizes of a transform and its buffers. Steps and offsets count floats."""

    rows: int
    columns: int
    combs: int
    #: The rows that are made of each comb, and the transforms that FFTW does of each row.
    comb_rows: int
    row_parts: int
    #: From 8 columns of a comb to the next, from comb to comb, and between FFTW's finished rows.
    octet_step: int
    comb_step: int
    term_step: int
    #: Where each buffer lies in the work space, after the strip, and where that space ends.
    combs_at: int
    terms_at: int
    joined_at: int
    end: int


def _shape(rows: int, columns: int, comb_rows: int) -> Shape:
    combs = HEIGHTS[rows]
    # Rows a power of two apart fall on the same cache sets. Spare lines separate them.
    octet_step = 2 * RADIX * (comb_rows | 1)
    comb_step = octet_step * columns // RADIX + LANES
    term_step = 2 * (columns + LANES + 8)
    steps = octet_step, comb_step, term_step
    sizes = 2 * LANES * rows, combs * comb_step, comb_rows * term_step, term_step
    return Shape(rows, columns, combs, comb_rows, WIDTHS[columns], *steps, *accumulate(sizes))


@cache  # There are few lengths, and all their tables take under a megabyte.
def _twiddles(length: int, lanes: int) -> Array:
    """The cosine and sine of 2 pi r k / length for r from 1 on, as (k // lanes, r, 2, lanes)."""
    terms = np.arange(round_up(length // RADIX, lanes)).reshape(-1, 1, lanes)
    angles = 2 * np.pi * terms * np.arange(1, RADIX)[:, None] / length
    table = aligned((len(terms), RADIX - 1, 2, lanes), np.float32)
    table[:, :, 0] = np.cos(angles)
    table[:, :, 1] = np.sin(angles)
    return table


@cache
def _pyfftw_spec() -> machinery.ModuleSpec | None:
    package = util.find_spec("pyfftw")
    if package is None:
        return None
    return machinery.PathFinder.find_spec(_PYFFTW, package.submodule_search_locations)


def has_pyfftw() -> bool:
    """Whether the FFT engine can run. Where pyFFTW has no wheel, fastgabor installs without it."""
    return _pyfftw_spec() is not None


@cache
def _pyfftw() -> Any:
    """pyFFTW's compiled module, without its package.

    The package imports SciPy and Dask for its wrappers, which takes longer than a whole script.
    """
    spec = _pyfftw_spec()
    if not (spec and spec.loader):
        raise MissingExtraError(
            '`method="fft"` needs pyFFTW: run pip install pyfftw, which needs the FFTW library'
            ' where it has no wheel. Or use `method="auto"`, which gives the same results'
        )
    if _PYFFTW in sys.modules:
        return sys.modules[_PYFFTW]
    module = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    # Cython lists the module there itself. A later import would then not bind it to its package.
    sys.modules.pop(_PYFFTW, None)
    return module


class _Plan(ctypes.Structure):
    """The start of a `pyfftw.FFTW` object, as pyfftw.pxd declares it for code without the GIL."""

    _fields_ = [
        ("head", ctypes.c_char * object.__basicsize__),
        *((name, ctypes.c_void_p) for name in ("methods", "planner", "execute", "destroy")),
        *((name, ctypes.c_void_p) for name in ("threads", "plan", "input", "input_data")),
    ]


def _plan(source: Array, target: Array) -> tuple[Any, _Plan]:
    """A plan along the first axis. Any thread may run it on other arrays with the same strides."""
    flags = "FFTW_ESTIMATE", "FFTW_DESTROY_INPUT"
    with process_lock:
        plan = _pyfftw().FFTW(source, target, (0,), "FFTW_BACKWARD", flags)
    fields = _Plan.from_address(id(plan))
    if (fields.input, fields.input_data) != (id(plan.input_array), address_of(source)):
        raise FastGaborError("this version of pyFFTW is not supported: install 0.15")
    return plan, fields


def transform(rows: int, columns: int, kept: int) -> Any:
    """The `core.Transform` of that size, of which the first `kept` rows are wanted."""
    return _transform(rows, columns, -(-kept // HEIGHTS[rows]))


@remembered
def _transform(rows: int, columns: int, comb_rows: int) -> Any:
    shape = _shape(rows, columns, comb_rows)
    # Planning does not touch the arrays, so these pages never take memory.
    work = mmap.mmap(-1, 4 * shape.end)
    short = columns // shape.row_parts
    octets = shape.row_parts // RADIX

    def view(at: int, *steps: int) -> Array:
        sides = short, comb_rows, octets, RADIX  # The term, the row, and which part of it.
        return np.ndarray(sides, np.complex64, work, 4 * at, [4 * step for step in steps])

    plan, fields = _plan(
        view(shape.combs_at, octets * shape.octet_step, 2 * RADIX, shape.octet_step, 2),
        view(shape.terms_at, 2, shape.term_step, 2 * short, 2 * short * octets),
    )
    down = [_twiddles(max(RADIX, rows // RADIX**step), 1) for step in range(3)]
    across = [_twiddles(columns // by, LANES) for by in (1, RADIX)]
    return core.Transform(shape._asdict(), plan, fields.execute, fields.plan, down, across)
