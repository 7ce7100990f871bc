# Two-dimensional inverse Fourier transforms. fastgabor/filtering/engines/transforms.py describes the
# method, and plans them.

ctypedef void (*fftw_execute)(void *plan, float *source, float *target) noexcept nogil

# The `Shape` of transforms.py.
cdef struct Shape:
    ptrdiff_t rows, columns, bands, band_rows, row_parts
    ptrdiff_t octet_step, band_step, term_step
    ptrdiff_t bands_at, terms_at, joined_at, end

cdef struct Plan:
    Shape shape
    fftw_execute execute
    void *fftw_plan
    # Twiddle factors: for each step down the columns in turn, and for the rows' last step and the
    # one before it.
    const float *turns_y[3]
    const float *turns_x
    const float *short_turns_x


@final
cdef class Transform:
    """A plan for one shape. `execute` and `fftw_plan` are addresses, which `fftw` keeps valid."""

    cdef Plan plan
    cdef object held

    def __cinit__(self, Shape shape, fftw, uintptr_t execute, uintptr_t fftw_plan, down, across):
        self.held = fftw, down, across
        self.plan.shape = shape
        self.plan.execute = <fftw_execute> execute
        self.plan.fftw_plan = <void *> fftw_plan
        for step in range(3):
            self.plan.turns_y[step] = <const float *> start_of(down[step])
        self.plan.turns_x = <const float *> start_of(across[0])
        self.plan.short_turns_x = <const float *> start_of(across[1])


cdef void finish_strip(const fg_variant *loops, const Plan *plan, float *work,
                       ptrdiff_t strip) noexcept nogil:
    """Transform the strip at the start of `work`, which has been split once, into the bands.

    Each part is split just before its first band, while it is still in the first-level cache.
    """
    cdef const Shape *shape = &plan.shape
    cdef ptrdiff_t band, length = shape.rows // shape.bands
    cdef bint splits_twice = shape.bands > FG_RADIX
    cdef bint splits_thrice = shape.bands > FG_RADIX * FG_RADIX
    cdef float *source = work
    cdef float *target = work + shape.bands_at + 2 * strip * shape.octet_step
    for band in range(shape.bands):
        if splits_thrice and band % (FG_RADIX * FG_RADIX) == 0:
            loops.split(source, FG_RADIX * length, plan.turns_y[1])
        if splits_twice and band % FG_RADIX == 0:
            loops.split(source, length, plan.turns_y[1 + splits_thrice])
        loops.finish_columns(source, length, shape.band_rows, target, shape.octet_step,
                             4 * shape.band_step)
        source += length * FG_STRIP_ROW
        target += shape.band_step


cdef ptrdiff_t begin_band(const Plan *plan, float *work, ptrdiff_t band,
                          ptrdiff_t rows) noexcept nogil:
    """Start on a band, if it has any of the first `rows`. Return its first row.

    `finish_row` then gives that row, and every `bands`-th after it.
    """
    cdef const Shape *shape = &plan.shape
    cdef ptrdiff_t first = 0, digits = band, weight = 1
    # The radix-8 steps leave the bands in the order of their numbers read backward in base 8.
    while weight < shape.bands:
        first = first * FG_RADIX + digits % FG_RADIX
        digits //= FG_RADIX
        weight *= FG_RADIX
    if first < rows:
        plan.execute(plan.fftw_plan, work + shape.bands_at + band * shape.band_step,
                     work + shape.terms_at)
    return first


cdef inline void finish_row(const fg_variant *loops, const Plan *plan, float *work,
                            ptrdiff_t index, fg_row target) noexcept nogil:
    """Write the current band's row `index`."""
    cdef const Shape *shape = &plan.shape
    cdef const float *terms = work + shape.terms_at + index * shape.term_step
    cdef ptrdiff_t part = shape.columns // FG_RADIX
    if shape.row_parts == FG_RADIX:
        loops.join_pairs(terms, part, 1, plan.turns_x, target)
        return
    cdef fg_row joined = fg_row(work + shape.joined_at, shape.columns + FG_MAX_LANES)
    loops.join_pairs(terms, part // FG_RADIX, FG_RADIX, plan.short_turns_x, joined)
    loops.join(joined, part, plan.turns_x, target)
