# How one engine covers images of one shape: the tiles, and the buffers for one of them.
# fastgabor/filtering/records.py explains the words. Steps and places count floats.

# The ENGINES of fastgabor/filtering/records.py.
cdef enum:
    DIRECT, SEPARABLE, FFT

# The rows that a plane of responses has beyond the tile's: the rest of a bundle, and margins.
cdef enum:
    SPARE_ROWS = 6

# Along one axis.
cdef struct Axis:
    # The outputs of an image and of a whole tile, and the number of tiles.
    ptrdiff_t outputs, side, tiles
    # How far the kernels reach from an output, in pixels.
    ptrdiff_t reach

cdef struct Geometry:
    const fg_variant *loops
    int engine
    const Convolution *fft
    Axis down, across
    # Pixels from one output to the next, and the outputs by which tiles overlap on each side.
    ptrdiff_t stride, halo
    int border
    # Whether each tile's brightness is subtracted.
    bint is_centred
    int form
    # Whether the engine writes to the output itself, and not to planes.
    bint writes_output

    # The buffer of pixels. See fg_loading and fg_tile.
    ptrdiff_t pixel_rows, row_step, pitch, phases, phase_step
    const int64_t *offsets
    # The planes of responses: from row to row, and from one filter's to the next.
    ptrdiff_t plane_step, turns_gap, slot_step, slots
    # Where each buffer lies in the scan's space.
    ptrdiff_t pixels_at, planes_at, work_at, line_at, tables_at


cdef Axis axis_of(ptrdiff_t outputs, ptrdiff_t side, ptrdiff_t reach, ptrdiff_t halo) except *:
    require(outputs > 0 and side > 0 and reach >= 0, "axis")
    if outputs <= side:
        return Axis(outputs, side, 1, reach)
    require(side > 2 * halo, "tile")
    return Axis(outputs, side, divide_up(outputs - 2 * halo, side - 2 * halo), reach)


cdef inline ptrdiff_t pixels_read(ptrdiff_t outputs, ptrdiff_t step,
                                  ptrdiff_t reach) noexcept nogil:
    return (outputs - 1) * step + 2 * reach + 1


cdef inline ptrdiff_t rows_filtered(const Geometry *of, ptrdiff_t height) noexcept nogil:
    """The rows of pixels that the engine reads for a tile of `height`. Those past it are zero."""
    if of.engine == FFT:
        return of.fft.forward.shape.rows + of.fft.paired * of.stride
    if of.engine == DIRECT:
        height = max(height, FG_MAX_ROWS)
    return pixels_read(height, of.pitch, of.down.reach)


cdef inline ptrdiff_t floats_in(int form) noexcept nogil:
    """Those of one response."""
    return 2 if form == FG_COMPLEX else 1


@final
cdef class Tiling:
    """One engine's tiles and buffers. Pairs are (rows, columns).

    `slots` is how many planes are kept at once: those of a group, or of a whole basis. The FFT
    engine needs its `fft`, and the others need `work_floats` of work space.
    """

    cdef Geometry of
    cdef FftJob fft
    cdef Scratch offsets
    #: The bytes that a scan needs for its buffers, and the tiles of an image.
    cdef readonly ptrdiff_t space, tiles

    def __cinit__(self, Variant variant not None, int engine, *, lattice, tile, reach,
                  ptrdiff_t stride, ptrdiff_t halo, int border, bint is_centred, int form,
                  bint writes_output, ptrdiff_t slots, ptrdiff_t work_floats, FftJob fft):
        cdef Geometry *of = &self.of
        require(stride > 0 and slots > 0, "tiling")
        require((engine == FFT) == (fft is not None), "engine")
        of.loops = variant.loops
        of.engine = engine
        of.down = axis_of(lattice[0], tile[0], reach[0], halo)
        of.across = axis_of(lattice[1], tile[1], reach[1], halo)
        of.stride = stride
        of.halo = halo
        of.border = border
        of.is_centred = is_centred
        of.form = form
        of.writes_output = writes_output
        of.slots = slots
        self.tiles = of.down.tiles * of.across.tiles
        if engine == FFT:
            self.fft = fft
            of.fft = &fft.job
            work_floats = fft.job.end
            self._lay_out_transform()
        else:
            self._lay_out_pixels()
        of.pixel_rows = rows_filtered(of, of.down.side)
        if not writes_output:
            self._lay_out_planes()
        self._place_buffers(slots, work_floats)

    cdef void _lay_out_transform(self) noexcept:
        """The FFT reads every pixel, whatever the stride."""
        cdef Geometry *of = &self.of
        of.row_step = odd_vectors(of.fft.forward.shape.columns)
        of.pitch = of.stride

    cdef int _lay_out_pixels(self) except -1:
        """The other engines skip the pixels between two outputs that no kernel reads."""
        cdef Geometry *of = &self.of
        cdef ptrdiff_t window = 2 * of.across.reach + 1
        cdef ptrdiff_t x
        cdef ptrdiff_t padding = (window - 1) // of.stride
        cdef ptrdiff_t run = whole_vectors(of.across.side) + whole_vectors(padding)
        of.pitch = min(of.stride, 2 * of.down.reach + 1)
        of.row_step = odd_vectors(run)
        if of.stride > 1:
            of.phases = min(of.stride, window)
            of.phase_step = run
            of.row_step = odd_vectors(of.phases * run + FG_MAX_LANES)
        self.offsets = Scratch(2 * window)
        cdef int64_t *offsets = <int64_t *> self.offsets.floats
        for x in range(window):
            offsets[x] = x % of.stride * run + x // of.stride
        of.offsets = offsets + of.across.reach
        return 0

    cdef void _lay_out_planes(self) noexcept:
        """For codes, a plane has room for a margin of one response on each side."""
        cdef Geometry *of = &self.of
        cdef ptrdiff_t row = whole_vectors(of.across.side + 2 * of.halo) * floats_in(of.form)
        of.plane_step = odd_vectors(row)
        of.slot_step = odd_vectors((of.down.side + SPARE_ROWS) * of.plane_step)
        if of.form == FG_POLAR:
            of.turns_gap = of.slot_step
            of.slot_step *= 2

    cdef void _place_buffers(self, ptrdiff_t slots, ptrdiff_t work_floats) noexcept:
        cdef Geometry *of = &self.of
        cdef ptrdiff_t columns = pixels_read(of.across.side, of.stride, of.across.reach)
        of.pixels_at = FG_MAX_LANES  # A vector may be read from before the first row.
        cdef ptrdiff_t planes = of.pixels_at + of.pixel_rows * of.row_step
        of.planes_at = planes + of.plane_step + FG_MAX_LANES  # Past the first plane's margin.
        of.work_at = planes + slots * of.slot_step + FG_MAX_LANES
        of.line_at = of.work_at + whole_vectors(work_floats)
        of.tables_at = of.line_at + whole_vectors(columns + spare_pixels(of))
        # The tables are those of fg_loading: two for the rows, and one for the columns.
        cdef ptrdiff_t tables = (2 * of.pixel_rows + columns) * sizeof(int64_t)
        self.space = round_up(of.tables_at * sizeof(float) + tables, 64)

    def window(self, ptrdiff_t tile):
        """The positions that a tile reads, as a range for each axis. Some may be past the image."""
        cdef const Geometry *of = &self.of
        rows = positions_read(of, &of.down, tile // of.across.tiles)
        columns = positions_read(of, &of.across, tile % of.across.tiles)
        return rows, columns


cdef inline ptrdiff_t spare_pixels(const Geometry *of) noexcept nogil:
    """How far past a line's end `deal_line` may read."""
    return of.phases + 2 * FG_MAX_LANES


cdef object positions_read(const Geometry *of, const Axis *axis, ptrdiff_t index):
    cdef ptrdiff_t start = index * (axis.side - 2 * of.halo) * of.stride - axis.reach
    return range(start, start + pixels_read(axis.side, of.stride, axis.reach))
