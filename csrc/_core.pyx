# cython: language_level=3, boundscheck=False, wraparound=False
"""Holds the buffers, checks their bounds and frees the GIL for the loops in core.h."""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint8_t


cdef extern from "core.h" nogil:
    enum: FG_MAX_LANES

    ctypedef struct fg_pass:
        int32_t cosine_plane, sine_plane, has_sine
        int32_t slots[2]
        float dc
        float turn[2]

    ctypedef struct fg_family:
        int half_x, half_y, n_even, n_odd, n_passes
        const float *row_taps
        const fg_pass *passes
        const float *column_taps
        const float *dc_taps

    ctypedef struct fg_tile:
        const float *origin
        ptrdiff_t stride
        int height, width
        const int32_t *twin

    ctypedef struct fg_segment:
        int64_t start, length, weight, plane

    ctypedef struct fg_variant:
        const char *name
        void (*filter)(const fg_family *, const fg_tile *, float *, float *, ptrdiff_t,
                       ptrdiff_t) noexcept nogil
        void (*distances)(const uint8_t *, ptrdiff_t, const uint8_t *, const int64_t *, ptrdiff_t,
                          ptrdiff_t, const fg_segment *, ptrdiff_t, int64_t *) noexcept nogil

    ptrdiff_t fg_work_floats(const fg_family *, int)
    const fg_variant *fg_variant_at(int)


cdef require(bint condition, str what):
    if not condition:
        raise ValueError(f"fastgabor._core: bad {what}")


cdef class Family:
    """The taps of filters that share an envelope: see fg_family."""

    cdef fg_family c
    cdef int n_slots
    cdef object arrays

    def __cinit__(self, const float[:, ::1] row_taps, int n_even, const fg_pass[::1] passes,
                  const float[:, :, ::1] column_taps, const float[::1] dc_taps):
        cdef int n_planes = row_taps.shape[0]
        cdef fg_pass one
        require(0 < n_even <= n_planes and row_taps.shape[1] > 0, "row taps")
        require(column_taps.shape[0] == passes.shape[0] > 0 and column_taps.shape[1] == 2
                and column_taps.shape[2] > 0, "column taps")
        require(dc_taps is None or dc_taps.shape[0] == column_taps.shape[2], "DC taps")
        for index in range(passes.shape[0]):
            one = passes[index]
            require(0 <= one.cosine_plane < n_planes and one.sine_plane < n_planes, "plane")
            self.n_slots = max(self.n_slots, one.slots[0] + 1, one.slots[1] + 1)
        self.arrays = (row_taps, passes, column_taps, dc_taps)
        self.c.half_x = row_taps.shape[1] - 1
        self.c.half_y = column_taps.shape[2] - 1
        self.c.n_even = n_even
        self.c.n_odd = n_planes - n_even
        self.c.n_passes = passes.shape[0]
        self.c.row_taps = &row_taps[0, 0]
        self.c.passes = &passes[0]
        self.c.column_taps = &column_taps[0, 0, 0]
        if dc_taps is not None:
            self.c.dc_taps = &dc_taps[0]

    def work_floats(self, int height):
        """The size of the work buffer that a tile of this height needs."""
        return fg_work_floats(&self.c, height)


cdef class Variant:
    """The inner loops, compiled for one instruction set."""

    cdef const fg_variant *c

    def __cinit__(self, int index):
        self.c = fg_variant_at(index)
        require(self.c != NULL, "variant")

    @property
    def name(self):
        return self.c.name.decode()

    def filter(self, Family family not None, const float[:, ::1] padded, const int32_t[::1] twin,
               int top, int left, int width, float[::1] work, float[:, :, ::1] out):
        """Fill `out` (slots, height, 2 x stride) from the tile at (top, left) in `padded`."""
        cdef fg_tile tile
        cdef int y, height = out.shape[1], half_x = family.c.half_x, half_y = family.c.half_y
        cdef int columns = (width + FG_MAX_LANES - 1) // FG_MAX_LANES * FG_MAX_LANES
        require(height > 0 and width > 0 and top >= half_y and left >= half_x
                and top + height + half_y <= padded.shape[0] == twin.shape[0]
                and left + columns + half_x <= padded.shape[1], "padding")
        require(out.shape[0] >= family.n_slots and out.shape[2] >= 2 * columns, "output")
        require(work.shape[0] >= fg_work_floats(&family.c, height)
                and <size_t> &work[0] % (4 * FG_MAX_LANES) == 0, "work buffer")
        tile.origin = &padded[top, left]
        tile.stride = padded.shape[1]
        tile.height = height
        tile.width = width
        tile.twin = &twin[top]
        for y in range(-half_y, height + half_y):
            if tile.twin[y] != y:
                require(0 <= tile.twin[y] < height and not 0 <= y < height, "twin row")
        with nogil:
            self.c.filter(&family.c, &tile, &work[0], &out[0, 0, 0],
                          out.shape[1] * out.shape[2], out.shape[2])

    def distances(self, const uint8_t[:, ::1] a, const uint8_t[:, ::1] b,
                  const int64_t[::1] b_rows, const int64_t[:, ::1] segments,
                  int64_t[:, :, ::1] out):
        """Add to `out` (planes, rows of a, b_rows) the L1 distances over `segments`."""
        cdef Py_ssize_t index
        require(a.shape[1] == b.shape[1] and segments.shape[1] == 4
                and out.shape[1] == a.shape[0] and out.shape[2] == b_rows.shape[0], "shapes")
        for index in range(b_rows.shape[0]):
            if not 0 <= b_rows[index] < b.shape[0]:
                require(False, "row")
        for index in range(segments.shape[0]):
            if not (segments[index, 0] >= 0 and 0 <= segments[index, 3] < out.shape[0]
                    and 0 <= segments[index, 1] <= a.shape[1] - segments[index, 0]):
                require(False, "segment")
        if a.shape[0] and a.shape[1] and b_rows.shape[0] and segments.shape[0]:
            with nogil:
                self.c.distances(&a[0, 0], a.shape[0], &b[0, 0], &b_rows[0], b_rows.shape[0],
                                 a.shape[1], <const fg_segment *> &segments[0, 0],
                                 segments.shape[0], &out[0, 0, 0])


def variants():
    """The variants that this CPU can run, fastest first."""
    cdef int count = 0
    while fg_variant_at(count) != NULL:
        count += 1
    return [Variant(index) for index in range(count)]
