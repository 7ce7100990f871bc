# The FFT engine: a tile's spectrum, and its product with a filter's, transformed back.
# loops/spectra.h says how a spectrum lies.

# A filter's spectrum. A real one has one part, and so half as much to read. That of a separable
# filter is not stored whole: it is a sum of two outer products, whose factors are `values`
# (strip, alias, 2, lane) across and `down` (row, alias, 2). For other filters `down` is 0.
# The spectrum of a real kernel that `is_odd` is imaginary, so it is stored divided by i.
cdef struct Spectrum:
    int64_t values, parts, down, is_odd

# What all the filters of a stage share.
cdef struct Convolution:
    const Plan *forward
    const Plan *inverse
    # Of the inverse transform's results, every so many rows and columns are outputs.
    ptrdiff_t pick_y, pick_x
    # If the kernels are real, one complex transform can serve twice the rows. Then this many rows
    # of outputs are its real part, and the tile's other rows its imaginary part. Otherwise it is 0.
    ptrdiff_t paired
    # The frequencies that fall on each of the inverse transform's: along a row, and in all.
    ptrdiff_t row_aliases, aliases
    # The transforms' work space is followed by a comb's results, a row of zeros, one strip of a
    # filter's spectrum, and the tile's spectrum.
    ptrdiff_t rows_at, zeros_at, gains_at, image_at, end


@final
cdef class FftJob:
    """A pair of transforms, and how a tile's outputs lie among their results."""

    cdef Convolution job
    cdef object held

    def __cinit__(self, Transform forward not None, Transform inverse not None, ptrdiff_t pick_y,
                  ptrdiff_t pick_x, ptrdiff_t paired):
        cdef Convolution *job = &self.job
        cdef const Shape *whole = &forward.plan.shape
        cdef const Shape *small = &inverse.plan.shape
        cdef ptrdiff_t row = 2 * (whole.columns + FG_MAX_LANES)
        self.held = forward, inverse
        job.forward = &forward.plan
        job.inverse = &inverse.plan
        job.pick_y = pick_y
        job.pick_x = pick_x
        job.paired = paired
        job.row_aliases = whole.columns // small.columns
        job.aliases = job.row_aliases * (whole.rows // small.rows)
        job.rows_at = max(whole.end, small.end)
        job.zeros_at = job.rows_at + row * small.comb_rows
        job.gains_at = job.zeros_at + row
        job.image_at = job.gains_at + FG_MAX_LANES * whole.rows * job.row_aliases
        job.end = job.image_at + 2 * whole.rows * whole.columns

    def make_spectrum(self, Variant variant not None, const float[:, :, ::1] kernel,
                      ptrdiff_t top, ptrdiff_t left, float[:, ::1] out):
        """Fill `out` (parts, points) from a kernel whose origin is at (top, left).

        `kernel` is (2, rows + 2, columns). It starts in row 1, and zeros surround it.
        """
        cdef const Shape *whole = &self.job.forward.shape
        require(kernel.shape[0] == 2 and kernel.shape[1] == whole.rows + 2
                and kernel.shape[2] == whole.columns, "kernel")
        require(0 <= top < whole.rows and 0 <= left < whole.columns, "origin")
        require(out.shape[0] in (1, 2) and out.shape[1] == whole.rows * whole.columns, "spectrum")
        cdef Scratch work = Scratch(self.job.zeros_at)
        cdef fg_row source = fg_row(<float *> &kernel[0, 1, 0], kernel.shape[1] * whole.columns)
        with nogil:
            transform_forward(variant.loops, &self.job, work.floats, source, whole.columns, top,
                              left, &out[0, 0], out.shape[0])


cdef void arrange(const fg_variant *loops, const Convolution *job, fg_row row, ptrdiff_t y,
                  bint is_backward, float *spectrum, ptrdiff_t parts) noexcept nogil:
    """Write a spectrum's row `y`: the conjugate of `row`, or `row` backward."""
    cdef const Shape *small = &job.inverse.shape
    cdef ptrdiff_t size = parts * FG_MAX_LANES
    cdef ptrdiff_t part = small.rows // FG_RADIX
    cdef ptrdiff_t alias, first
    cdef ptrdiff_t first_alias = y // small.rows * job.row_aliases
    y %= small.rows
    cdef ptrdiff_t place = y % part * FG_RADIX + y // part
    cdef float *to = spectrum + (place * job.aliases + first_alias) * size
    for alias in range(job.row_aliases):
        first = alias * small.columns
        if is_backward:
            first = job.forward.shape.columns - first
        loops.arrange_row(row, first, small.columns, is_backward, parts, to + alias * size,
                          small.rows * job.aliases * size)


cdef void transform_forward(const fg_variant *loops, const Convolution *job, float *work,
                            fg_row source, ptrdiff_t row_step, ptrdiff_t top, ptrdiff_t left,
                            float *spectrum, ptrdiff_t parts) noexcept nogil:
    """Write the spectrum of rows whose pixel (top, left) is to count as (0, 0).

    The rows are real if their gap is 0. A forward transform is the conjugate of the inverse
    transform of the conjugate.
    """
    cdef const Plan *plan = job.forward
    cdef ptrdiff_t rows = plan.shape.rows
    cdef ptrdiff_t columns = plan.shape.columns
    cdef ptrdiff_t strip, comb, index, y
    for strip in range(columns // FG_MAX_LANES):
        loops.gather_strip(source, row_step, rows, columns, top,
                           (left + strip * FG_MAX_LANES) % columns, work)
        loops.split(work, rows // FG_RADIX, plan.twiddles_y[0])
        finish_strip(loops, plan, work, strip)

    cdef fg_row row = fg_row(work + job.rows_at, columns + FG_MAX_LANES)
    # A real image's spectrum has conjugate symmetry, so only half of its rows are computed.
    cdef ptrdiff_t made = rows if source.gap else rows // 2 + 1
    for comb in range(plan.shape.combs):
        y = begin_comb(plan, work, comb, made)
        for index in range(divide_up(made - y, plan.shape.combs)):
            finish_row(loops, plan, work, index, row)
            arrange(loops, job, row, y, False, spectrum, parts)
            if 0 < y <= rows - made:
                row.real[columns] = row.real[0]
                row.real[row.gap + columns] = row.real[row.gap]
                arrange(loops, job, row, rows - y, True, spectrum, parts)
            y += plan.shape.combs


cdef void transform_product(const fg_variant *loops, const Convolution *job,
                            const Spectrum *spectrum, float *work) noexcept nogil:
    """Multiply the tile's spectrum by a filter's, and transform the columns into the combs."""
    cdef const Plan *plan = job.inverse
    cdef ptrdiff_t rows = plan.shape.rows
    cdef ptrdiff_t strip
    cdef ptrdiff_t points = FG_MAX_LANES * rows * job.aliases  # In one strip of a spectrum.
    cdef const float *values = <const float *> spectrum.values
    cdef const float *image
    cdef const float *gains
    for strip in range(plan.shape.columns // FG_MAX_LANES):
        image = work + job.image_at + 2 * strip * points
        if spectrum.down:
            gains = work + job.gains_at
            loops.multiply_out(values + strip * job.row_aliases * FG_STRIP_ROW,
                               <const float *> spectrum.down, job.forward.shape.rows,
                               job.row_aliases, work + job.gains_at)
        else:
            gains = values + spectrum.parts * strip * points
        if job.aliases == 1 and spectrum.parts == 1:
            loops.split_product(image, gains, rows // FG_RADIX, plan.twiddles_y[0], work)
        else:
            loops.sum_aliases(image, gains, spectrum.parts, job.aliases, rows, work)
            loops.split(work, rows // FG_RADIX, plan.twiddles_y[0])
        finish_strip(loops, plan, work, strip)


cdef void write_outputs(const fg_variant *loops, const Convolution *job, const fg_tile *tile,
                        bint is_odd, fg_row row, ptrdiff_t y) noexcept nogil:
    """Write the outputs among a finished row, as the tile's row `y`."""
    cdef ptrdiff_t ahead = job.inverse.shape.combs * tile.place_step
    cdef ptrdiff_t x
    if job.pick_x > 1:
        for x in range(tile.width):
            row.real[x] = row.real[x * job.pick_x]
            row.real[x + row.gap] = row.real[x * job.pick_x + row.gap]
    if not job.paired:
        loops.write_row(tile, tile.form, row, y, ahead)
        return
    # Each part is a real response. Even for FG_IMAG, the kernel is just the part that is wanted.
    cdef ptrdiff_t form = FG_REAL if tile.form == FG_IMAG else tile.form
    cdef float *zeros = tile.work + job.zeros_at
    cdef float *upper = row.real
    cdef float *lower = row.real + row.gap
    if is_odd:  # Multiply by the i that the spectrum lacks.
        upper = row.real + row.gap
        lower = row.real
        loops.negate(upper, tile.width)
    loops.write_row(tile, form, fg_row(upper, zeros - upper), y, ahead)
    if y + job.paired < tile.height:
        loops.write_row(tile, form, fg_row(lower, zeros - lower), y + job.paired, ahead)


cdef void finish_comb(const fg_variant *loops, const Convolution *job, const fg_tile *tile,
                      bint is_odd, ptrdiff_t comb, ptrdiff_t rows) noexcept nogil:
    """Finish the comb's rows below `rows`, and write those that are outputs."""
    cdef const Plan *plan = job.inverse
    cdef ptrdiff_t first = begin_comb(plan, tile.work, comb, rows)
    cdef ptrdiff_t gap = plan.shape.columns + FG_MAX_LANES
    cdef ptrdiff_t index, y
    cdef int is_writing
    cdef fg_row row
    # All rows are finished before any is read, since a load that spans recent stores would stall.
    for is_writing in range(2):
        for index in range(divide_up(rows - first, plan.shape.combs)):
            y = first + index * plan.shape.combs
            if job.pick_y > 1:
                if y % job.pick_y:
                    continue
                y //= job.pick_y
            row = fg_row(tile.work + job.rows_at + 2 * gap * index, gap)
            if is_writing:
                write_outputs(loops, job, tile, is_odd, row, y)
            else:
                finish_row(loops, plan, tile.work, index, row)


cdef void prepare_fft(const fg_variant *loops, const Convolution *job, const fg_tile *tile,
                      ptrdiff_t reach_x) noexcept nogil:
    """Transform a tile that has just been loaded."""
    # The imaginary part is the tile's lower half. Unpaired, the gap is 0, which means real rows.
    cdef ptrdiff_t gap = job.paired * tile.pitch * tile.row_step
    cdef fg_row source = fg_row(<float *> tile.pixels, gap)
    transform_forward(loops, job, tile.work, source, tile.row_step, tile.reach_y, reach_x,
                      tile.work + job.image_at, 2)
    memset(tile.work + job.zeros_at, 0, job.inverse.shape.columns * sizeof(float))


cdef void filter_by_fft(const fg_variant *loops, const Convolution *job, const Spectrum *spectrum,
                        const fg_tile *tile) noexcept nogil:
    """Write one filter's responses to the prepared tile."""
    cdef ptrdiff_t outputs = tile.height
    cdef ptrdiff_t comb
    if job.paired:
        outputs = min(outputs, job.paired)
    transform_product(loops, job, spectrum, tile.work)
    for comb in range(job.inverse.shape.combs):
        finish_comb(loops, job, tile, spectrum.is_odd, comb, (outputs - 1) * job.pick_y + 1)
