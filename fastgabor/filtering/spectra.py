"""The FFT engine's kernels: a tile's spectrum, and its product with a filter's, transformed back.

A spectrum lies in the order that the product reads it: (strip, row, alias, part, lane). For a
stride, the frequencies that would be aliases on the lattice are added before a smaller transform,
which is exact.
"""

from functools import cache
from typing import Any

import numpy as np

from .._runtime import simd
from .._runtime.arrays import Array
from .._runtime.jit import callback, helper, inlined, kernel
from .._runtime.pointers import floats, integers, record, start_of
from .._runtime.simd import LANES
from .butterflies import RADIX, ROW_BYTES, complex_vector, split, splitter, times
from .polar import write_row
from .records import IMAG, PARTS, REAL, SCAN
from .transforms import TRANSFORM, begin_band, finish_row, finish_strip

#: A filter's spectrum. A real spectrum has one part, and so half as much to read. A separable
#: filter's spectrum is not stored whole: it is a sum of two outer products, whose factors are
#: `values` (strip, alias, 2, lane) across and `down` (row, alias, 2). For other filters `down` is
#: 0.
SPECTRUM = np.dtype(integers("values", "parts", "down"))
#: What all filters share. Of the inverse transform's results, every `pick_y`-th row and
#: `pick_x`-th column is an output. The transforms' work space is followed by a band's results,
#: a row of zeros, one strip of a filter's spectrum, and the tile's spectrum.
#:
#: If the kernels are real, one complex transform can serve twice the rows. Then `paired` rows of
#: outputs are its real part, and the tile's other rows its imaginary part. Otherwise that is 0.
JOB = np.dtype(
    integers("forward", "inverse", "pick_y", "pick_x", "paired")
    + integers("rows_at", "zeros_at", "gains_at", "image_at")
)

# How many floats ahead to fetch spectra, which stream in from beyond the second-level cache.
_AHEAD = 1024


@inlined
def _rolled(line: Any, start: int, length: int) -> Any:
    """A vector from `start` on, in a row that wraps round at `length`."""
    if start + LANES <= length:
        return simd.load(line, start)
    before = simd.lane_numbers() < length - start
    return simd.where(before, simd.load(line, start), simd.load(line, start - length))


@inlined
def _arrange(plan: Any, small: Any, line: Any, y: int, turned: bool, out: Any, parts: int) -> None:
    """Write a spectrum's row `y`: the conjugate of `line` or, if `turned`, `line` backward."""
    columns, short = plan.columns, small.rows // RADIX
    folds, aliases = columns // small.columns, plan.rows * columns // (small.rows * small.columns)
    alias, y = divmod(y, small.rows)
    first = (y % short * RADIX + y // short) * aliases + alias * folds
    for fold in range(folds):
        at, step = (first + fold) * parts * LANES, small.rows * aliases * parts * LANES
        for x in range(fold * small.columns, (fold + 1) * small.columns, LANES):
            place = columns - x - LANES + 1 if turned else x
            real, imag = simd.load(line, place), simd.load(line, place + columns + LANES)
            simd.store(out, at, simd.backward(real, real) if turned else real)
            if parts == 2:
                simd.store(
                    out, at + LANES, simd.backward(imag, imag) if turned else simd.negated(imag)
                )
            at += step


@helper
def _forward(
    job: Any, work: int, source: int, steps: Any, origin: Any, to: int, parts: int
) -> None:
    """Write the spectrum of rows whose `origin` (y, x) is to count as (0, 0).

    `steps` are the floats to the next row and to the imaginary parts, or 0 if there are none. A
    forward transform is the conjugate of the inverse transform of the conjugate.
    """
    plan, small = record(job.forward, TRANSFORM), record(job.inverse, TRANSFORM)
    rows, columns, strip = plan.rows, plan.columns, floats(work)
    for index in range(columns // LANES):
        start, y = (index * LANES + origin[1]) % columns, origin[0]
        for at in range(0, 2 * LANES * rows, 2 * LANES):
            line = source + 4 * y * steps[0]
            imag = simd.convert(0, np.float32)
            if steps[1]:
                imag = simd.negated(_rolled(floats(line + 4 * steps[1]), start, columns))
            simd.prefetch(floats(line), start + 2 * LANES)
            simd.store(strip, at, _rolled(floats(line), start, columns))
            simd.store(strip, at + LANES, imag)
            y = y + 1 if y + 1 < rows else 0
        split(work, work, rows // RADIX, plan.turns_y[0])
        finish_strip(plan, work, index)

    line, gap = floats(work + job.rows_at), columns + LANES
    # A real image's spectrum has conjugate symmetry, so only half of its rows are computed.
    made = rows if steps[1] else rows // 2 + 1
    for band in range(plan.bands):
        first = begin_band(plan, work, band, made)
        for index in range(-(-(made - first) // plan.bands)):
            finish_row(plan, work, index, (work + job.rows_at, gap))
            y = first + index * plan.bands
            _arrange(plan, small, line, y, False, floats(to), parts)
            if 0 < y <= rows - made:
                line[columns], line[gap + columns] = line[0], line[gap]
                _arrange(plan, small, line, rows - y, True, floats(to), parts)


@kernel
def make_spectrum(job: int, work: int, source: int, steps: Any, origin: Any, out: Array) -> None:
    """Fill `out` (parts, points) from a kernel, padded with zeros to the size of the transform."""
    _forward(record(job, JOB), work, source, steps, origin, start_of(out), len(out))


@inlined
def _streamed(spectrum: int, place: int) -> Any:
    simd.prefetch(floats(spectrum + place), _AHEAD)
    simd.prefetch(floats(spectrum + place), _AHEAD + LANES)
    return complex_vector(spectrum, place, 0)


@inlined
def _real_product(source: Any, place: int, _: int) -> Any:
    image, spectrum = source
    (real, imag), gains = _streamed(image, place), floats(spectrum + (place >> 1))
    simd.prefetch(gains, _AHEAD)
    return real * simd.load(gains, 0), imag * simd.load(gains, 0)


# The usual case, a real spectrum with no aliases, is multiplied and split in one pass.
_split_product = splitter(_real_product, streams=True)


@inlined
def _fold_product(source: Any, parts: int, aliases: int, rows: int, strip: Any) -> None:
    image, spectrum = source
    for y in range(rows):
        real = imag = simd.convert(0, np.float32)
        for term in range(y * aliases, (y + 1) * aliases):
            place = 8 * LANES * term
            if parts == 1:
                more = _real_product(source, place, 0)
            else:
                gain = _streamed(spectrum, place)
                more = times(_streamed(image, place), gain[0], gain[1])
            real, imag = real + more[0], imag + more[1]
        at = 2 * LANES * (y % RADIX * (rows // RADIX) + y // RADIX)
        simd.store(strip, at, real)
        simd.store(strip, at + LANES, imag)


@inlined
def _multiply_out(kernel: Any, strip: int, rows: int, folds: int, out: Any) -> None:
    """Write one strip of a separable filter's spectrum."""
    down = floats(kernel.down)
    for fold in range(folds):
        first, second = complex_vector(kernel.values, ROW_BYTES * (strip * folds + fold), 0)
        for y in range(rows):
            gains = simd.multiply_add(first, down[2 * y], second * down[2 * y + 1])
            simd.store(out, (y * folds + fold) * LANES, gains)


@inlined
def _transform_product(job: Any, kernel: Any, plan: Any, work: int) -> None:
    whole, rows = record(job.forward, TRANSFORM), plan.rows
    aliases = whole.rows * whole.columns // (rows * plan.columns)
    folds = whole.columns // plan.columns
    image, image_step = work + job.image_at, 8 * LANES * rows * aliases
    spectrum, spectrum_step = kernel.values, image_step * kernel.parts // 2
    for index in range(plan.columns // LANES):
        if kernel.down:
            spectrum = work + job.gains_at
            _multiply_out(kernel, index, rows * aliases // folds, folds, floats(spectrum))
        source = image, spectrum
        image, spectrum = image + image_step, spectrum + spectrum_step
        if aliases == 1 and kernel.parts == 1:
            _split_product(source, work, rows // RADIX, plan.turns_y[0])
        else:
            _fold_product(source, kernel.parts, aliases, rows, floats(work))
            split(work, work, rows // RADIX, plan.turns_y[0])
        finish_strip(plan, work, index)


@inlined
def _write_output_row(job: Any, scan: Any, row: int, gap: int, y: int, ahead: int) -> None:
    """Write the finished row at the address `row` as the tile's row `y`."""
    place, width, scale = scan.places[0] + 4 * y * scan.place_step, scan.width, scan.scales[0]
    to, to_gap = (place, scan.part_step) if scan.form == PARTS else (row, gap)
    for x in range(width * (job.pick_x > 1)):
        floats(to)[x] = floats(row)[x * job.pick_x]
        floats(to)[x + to_gap] = floats(row)[x * job.pick_x + gap]
    if job.paired:
        # Both halves have the row of zeros as their imaginary part.
        form = REAL if scan.form == IMAG else scan.form  # The kernel is the part that is wanted.
        zeros = (scan.work + job.zeros_at - row) // 4
        write_row(form, row, zeros, width, scale, place, ahead)
        if y + job.paired < scan.height:
            place += 4 * job.paired * scan.place_step
            write_row(form, row + 4 * gap, zeros - gap, width, scale, place, ahead)
    elif scan.form != PARTS:
        write_row(scan.form, row, gap, width, scale, place, ahead)


@inlined
def _finish_band(job: Any, plan: Any, scan: Any, first: int, rows: int) -> None:
    """Finish the band's rows below `rows`, and write those that are outputs."""
    work, gap, count = scan.work, plan.columns + LANES, -(-(rows - first) // plan.bands)
    in_place = scan.form == PARTS and job.pick_x == 1
    # All rows are finished before any is read, since a load that spans recent stores would stall.
    for writing in range(2 - in_place):
        for index in range(count):
            y, between, row = first + index * plan.bands, 0, work + job.rows_at + 8 * gap * index
            if job.pick_y > 1:
                y, between = divmod(y, job.pick_y)
            if between:
                continue
            if writing:
                _write_output_row(job, scan, row, gap, y, plan.bands * scan.place_step)
            elif in_place:
                target = scan.places[0] + 4 * y * scan.place_step, scan.part_step
                finish_row(plan, work, index, target)
            else:
                finish_row(plan, work, index, (row, gap))


def _run(spectrum: int, address: int) -> None:
    scan = record(address, SCAN)
    job = record(scan.engine, JOB)
    plan, work = record(job.inverse, TRANSFORM), scan.work
    if scan.fresh:
        steps = scan.row_step, job.paired * scan.stride * scan.row_step
        origin = scan.reach_y, scan.reach_x
        _forward(job, work, scan.pixels, steps, origin, work + job.image_at, np.int64(2))
        for x in range(plan.columns):
            floats(work + job.zeros_at)[x] = 0
    _transform_product(job, record(spectrum, SPECTRUM), plan, work)
    rows = (min(scan.height, job.paired or scan.height) - 1) * job.pick_y + 1
    for band in range(plan.bands):
        _finish_band(job, plan, scan, begin_band(plan, work, band, rows), rows)


@cache
def runner() -> Any:
    """The compiled function that computes one filter on one tile."""
    return callback(_run)
