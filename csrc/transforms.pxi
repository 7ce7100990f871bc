# Two-dimensional inverse Fourier transforms. fastgabor/filtering/engines/transforms.py describes
# the method, and plans them.

ctypedef void (*fftw_execute)(void *plan, float *source, float *target) noexcept nogil

# The `Shape` of transforms.py.
cdef struct Shape:
    ptrdiff_t rows, columns, combs, comb_rows, row_parts
    ptrdiff_t octet_step, comb_step, term_step
    ptrdiff_t combs_at, terms_at, joined_at, end

cdef struct Plan:
    Shape shape
    fftw_execute execute
    void *fftw_plan
    # Twiddle factors: for each step down the columns in turn, and for the rows' last step and the
    # one before it.
    const float *twiddles_y[3]
    const float *twiddles_x
    const float *short_twiddles_x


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
            self.plan.twiddles_y[step] = <const float *> start_of(down[step])
        self.plan.twiddles_x = <const float *> start_of(across[0])
        self.plan.short_twiddles_x = <const float *> start_of(across[1])


cdef void finish_strip(const fg_variant *loops, const Plan *plan, float *work,
                       ptrdiff_t strip) noexcept nogil:
    """Transform the strip at the start of `work`, which has been split once, into the combs.

    Each part is split just before its first comb, while it is still in the first-level cache.
    """
    cdef const Shape *shape = &plan.shape
    cdef ptrdiff_t length = shape.rows // shape.combs
    cdef ptrdiff_t comb
    cdef bint splits_twice = shape.combs > FG_RADIX
    cdef bint splits_thrice = shape.combs > FG_RADIX * FG_RADIX
    cdef int last_step = 2 if splits_thrice else 1
    cdef float *source = work
    cdef float *target = work + shape.combs_at + 2 * strip * shape.octet_step
    for comb in range(shape.combs):
        if splits_thrice and comb % (FG_RADIX * FG_RADIX) == 0:
            loops.split(source, FG_RADIX * length, plan.twiddles_y[1])
        if splits_twice and comb % FG_RADIX == 0:
            loops.split(source, length, plan.twiddles_y[last_step])
        loops.finish_columns(source, length, shape.comb_rows, target, shape.octet_step,
                             4 * shape.comb_step)
        source += length * FG_STRIP_ROW
        target += shape.comb_step


cdef ptrdiff_t begin_comb(const Plan *plan, float *work, ptrdiff_t comb,
                          ptrdiff_t rows) noexcept nogil:
    """Start on a comb, if it has any of the first `rows`. Return its first row.

    `finish_row` then gives that row, and every `combs`-th after it.
    """
    cdef const Shape *shape = &plan.shape
    cdef ptrdiff_t first = 0
    cdef ptrdiff_t digits = comb
    cdef ptrdiff_t weight = 1
    # The radix-8 steps leave the combs in the order of their numbers read backward in base 8.
    while weight < shape.combs:
        first = first * FG_RADIX + digits % FG_RADIX
        digits //= FG_RADIX
        weight *= FG_RADIX
    if first < rows:
        plan.execute(plan.fftw_plan, work + shape.combs_at + comb * shape.comb_step,
                     work + shape.terms_at)
    return first


cdef inline void finish_row(const fg_variant *loops, const Plan *plan, float *work,
                            ptrdiff_t index, fg_row target) noexcept nogil:
    """Write the current comb's row `index`."""
    cdef const Shape *shape = &plan.shape
    cdef const float *terms = work + shape.terms_at + index * shape.term_step
    cdef ptrdiff_t part = shape.columns // FG_RADIX
    if shape.row_parts == FG_RADIX:
        loops.join_pairs(terms, part, 1, plan.twiddles_x, target)
        return
    cdef fg_row joined = fg_row(work + shape.joined_at, shape.columns + FG_MAX_LANES)
    loops.join_pairs(terms, part // FG_RADIX, FG_RADIX, plan.short_twiddles_x, joined)
    loops.join(joined, part, plan.twiddles_x, target)
