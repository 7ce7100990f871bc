"""Two-dimensional inverse Fourier transforms that stay in cache.

First the columns are transformed, a *strip* of 16 at a time, so that each has a lane of every
vector. The results form *bands*, each of which holds every `bands`-th row. Then FFTW starts on a
band's rows. FFTW is twice as quick at lengths for which it has one straight-line routine that
transforms and transposes. So it is given only those, and radix-8 steps join its results.

Plans are estimated, never measured. At these lengths measuring finds nothing better, and
estimating takes no time and gives the same numbers in every process.
"""

import ctypes
import mmap
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .._runtime import simd
from .._runtime.arrays import Array, address_of
from .._runtime.cache import remembered
from .._runtime.errors import FastGaborError
from .._runtime.jit import helper, inlined
from .._runtime.pointers import call, floats, integers
from .._runtime.simd import LANES
from .._runtime.threads import process_lock
from .butterflies import RADIX, ROW_BYTES, join, join_from_fftw, split, twiddles
from .codelets import SHORT_LENGTHS, finish_columns

#: The transform heights and widths in use. Each maps to the factor that radix-8 steps take out of
#: it, which leaves the length of the short transforms.
HEIGHTS = {by * short: by for by in (RADIX**3, RADIX**2, RADIX) for short in SHORT_LENGTHS}
WIDTHS = dict.fromkeys((32, 48, 64, 80, 96, 112, 128, 160, 256, 512), RADIX)
WIDTHS |= dict.fromkeys((384, 640, 768, 896, 1024, 1280, 2048, 4096), RADIX**2)


class Shape(NamedTuple):
    """The sizes of a transform and its buffers. Steps and places count bytes."""

    rows: int
    columns: int
    bands: int
    #: The rows that are made of each band, and the transforms that FFTW does of each row.
    band_rows: int
    row_parts: int
    #: From 8 columns of a band to the next, from band to band, and between FFTW's finished rows.
    octet_step: int
    band_step: int
    term_step: int
    #: Where each buffer lies in the work space, after the strip, and where that space ends.
    bands_at: int
    terms_at: int
    joined_at: int
    end: int

    @classmethod
    def of(cls, rows: int, columns: int, kept: int) -> "Shape":
        """For a transform of which the first `kept` rows are wanted."""
        bands, band_rows = HEIGHTS[rows], -(-kept // HEIGHTS[rows])
        # Rows a power of two apart fall on the same cache sets. Spare lines separate them.
        octet_step = 8 * RADIX * (band_rows | 1)
        steps = octet_step, octet_step * columns // RADIX + 64, 8 * (columns + LANES + 8)
        sizes = ROW_BYTES * rows, bands * steps[1], band_rows * steps[2], steps[2]
        return cls(rows, columns, bands, band_rows, WIDTHS[columns], *steps, *accumulate(sizes))


#: A transform's record. The `turns` are the addresses of `twiddles`. `turns_y` has one for each
#: radix-8 step down the columns, in order. Along the rows, `turns_x` is for the last step and
#: `short_turns_x` for the one before it.
TRANSFORM = np.dtype(
    [*integers(*Shape._fields, "execute", "plan", "turns_x", "short_turns_x"), ("turns_y", "i8", 3)]
)


class _Plan(ctypes.Structure):
    """The start of a `pyfftw.FFTW` object, as pyfftw.pxd declares it for code without the GIL."""

    _fields_ = [
        ("head", ctypes.c_char * object.__basicsize__),
        *((name, ctypes.c_void_p) for name in ("methods", "planner", "execute", "destroy")),
        *((name, ctypes.c_void_p) for name in ("threads", "plan", "input", "input_data")),
    ]


def _plan(source: Array, target: Array) -> tuple[Any, _Plan]:
    """A plan along the first axis. Any thread may run it on other arrays with the same strides."""
    import pyfftw  # Slow to import, and the default face features never need it.

    with process_lock:
        plan = pyfftw.FFTW(
            source, target, (0,), "FFTW_BACKWARD", ("FFTW_ESTIMATE", "FFTW_DESTROY_INPUT")
        )
    fields = _Plan.from_address(id(plan))
    if (fields.input, fields.input_data) != (id(plan.input_array), address_of(source)):
        raise FastGaborError(f"pyFFTW {pyfftw.__version__} is not supported: install 0.15")
    return plan, fields


@remembered
def transform(shape: Shape) -> tuple[Array, Any]:
    """The record of a transform, and what it points to."""
    # Planning does not touch the arrays, so these pages never take memory.
    work = np.frombuffer(mmap.mmap(-1, shape.end), np.complex64)

    def view(at: int, sides: tuple[int, ...], *steps: int) -> Array:
        return as_strided(work[at // 8 :], sides, steps)

    short, octets = shape.columns // shape.row_parts, shape.row_parts // RADIX
    sides = short, shape.band_rows, octets, RADIX  # The term, the row, and which part of it.
    plan, fields = _plan(
        view(shape.bands_at, sides, octets * shape.octet_step, 8 * RADIX, shape.octet_step, 8),
        view(shape.terms_at, sides, 8, shape.term_step, 8 * short, 8 * short * octets),
    )
    across = [twiddles(shape.columns // by, LANES) for by in (1, RADIX)]
    down = [twiddles(max(RADIX, shape.rows // RADIX**step), 1) for step in range(3)]
    turns = *map(address_of, across), [address_of(table) for table in down]
    return np.array([(*shape, fields.execute, fields.plan, *turns)], TRANSFORM), (
        plan,
        across,
        down,
    )


@helper
def finish_strip(plan: Any, work: int, strip: int) -> None:
    """Transform the strip at the start of `work`, which has been split once, into the bands.

    Each part is split just before its first band, while it is still in the first-level cache.
    """
    tall, bands = plan.rows // plan.bands, plan.bands
    target = work + plan.bands_at + 2 * strip * plan.octet_step
    for band in range(bands):
        source = work + band * tall * ROW_BYTES
        if bands == RADIX**3 and band % RADIX**2 == 0:
            split(source, source, RADIX * tall, plan.turns_y[1])
        if bands > RADIX and band % RADIX == 0:
            split(source, source, tall, plan.turns_y[1 + (bands == RADIX**3)])
        for at in range(0, plan.octet_step // 2, LANES):
            simd.prefetch_to_write(floats(target + 4 * plan.band_step), at)
        finish_columns(tall, source, target, plan.octet_step, plan.band_rows)
        target += plan.band_step


@inlined
def begin_band(plan: Any, work: int, band: int, rows: int) -> int:
    """Start on a band, if it has any of the first `rows`. Return its first row.

    `finish_row` then gives that row, and every `bands`-th after it.
    """
    first, digits, weight = 0, band, 1
    while weight < plan.bands:  # The radix-8 steps leave the bands in base-8 digit-reversed order.
        first, digits, weight = first * RADIX + digits % RADIX, digits // RADIX, weight * RADIX
    if first < rows:
        source = work + plan.bands_at + band * plan.band_step
        call(plan.execute, (plan.plan, source, work + plan.terms_at))
    return first


@helper
def finish_row(plan: Any, work: int, index: int, target: Any) -> None:
    """Write the band's row `index` to `target`, as (address, gap)."""
    terms, short = work + plan.terms_at + index * plan.term_step, plan.columns // RADIX
    none, once = np.int64(0), np.int64(1)
    if plan.row_parts == RADIX:
        join_from_fftw((terms, none), target, short, plan.turns_x, once)
        return
    joined = work + plan.joined_at, plan.columns + LANES
    join_from_fftw((terms, none), joined, short // RADIX, plan.short_turns_x, np.int64(RADIX))
    join(joined, target, short, plan.turns_x, once)
