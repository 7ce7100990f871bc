# cython: language_level=3, boundscheck=False, wraparound=False
"""Holds the buffers, checks their bounds and frees the GIL for the loops in core.h."""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint8_t


cdef extern from "core.h" nogil:
    enum: FG_MAX_LANES
    enum: FG_MAX_SLOTS
    enum: FG_MAX_FAMILIES

    ctypedef struct fg_pass:
        int32_t cosine_plane, sine_plane, has_sine
        int32_t slots[2]
        float dc
        float turn[2]

    ctypedef struct fg_family:
        int half_x, half_y, n_planes, n_passes
        const float *row_taps
        const fg_pass *passes
        const float *column_taps
        const float *dc_taps

    ctypedef struct fg_tile:
        const float *origin
        ptrdiff_t stride
        int height, width
        const int32_t *twin

    ctypedef struct fg_output:
        float *data
        const int64_t *maps
        ptrdiff_t map_stride, stride
        const double *scales

    ctypedef struct fg_segment:
        int64_t start, length, weight, plane

    ctypedef struct fg_variant:
        const char *name
        void (*filter)(const fg_family *, const fg_tile *, float *,
                       const fg_output *) noexcept nogil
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

    def __cinit__(self, const float[:, ::1] row_taps, const fg_pass[::1] passes,
                  const float[:, :, ::1] column_taps, const float[::1] dc_taps):
        cdef int n_planes = row_taps.shape[1]
        cdef fg_pass one
        require(n_planes > 0 and row_taps.shape[0] > 0, "row taps")
        require(column_taps.shape[0] == passes.shape[0] > 0 and column_taps.shape[1] == 2
                and column_taps.shape[2] > 0, "column taps")
        require(dc_taps is None or dc_taps.shape[0] == column_taps.shape[2], "DC taps")
        for index in range(passes.shape[0]):
            one = passes[index]
            require(0 <= one.cosine_plane < n_planes and one.sine_plane < n_planes, "plane")
            self.n_slots = max(self.n_slots, one.slots[0] + 1, one.slots[1] + 1)
        require(0 < self.n_slots <= FG_MAX_SLOTS, "slot")
        self.arrays = (row_taps, passes, column_taps, dc_taps)
        self.c.half_x = row_taps.shape[0] - 1
        self.c.half_y = column_taps.shape[2] - 1
        self.c.n_planes = n_planes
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


cdef struct job_state:
    const fg_variant *variant
    const fg_family *families[FG_MAX_FAMILIES]
    int64_t starts[FG_MAX_FAMILIES + 1]
    int count, current
    fg_tile tile
    float *work
    fg_output out


cdef int64_t buffer_slots[FG_MAX_SLOTS]
for _slot in range(FG_MAX_SLOTS):
    buffer_slots[_slot] = _slot


cdef int64_t fetch(job_state *job, int64_t index) noexcept nogil:
    """Have the job's filter `index` in the buffer, and return its slot there."""
    cdef int family = 0
    while family + 1 < job.count and index >= job.starts[family + 1]:
        family += 1
    if family != job.current:
        job.variant.filter(job.families[family], &job.tile, job.work, &job.out)
        job.current = family
    return index - job.starts[family]


cdef class Job:
    """Some families of filters, and the tile at (top, left) in `padded` that they are to cover."""

    cdef job_state c
    cdef int columns
    cdef object held

    def __cinit__(self, Variant variant not None, tuple families, const float[:, ::1] padded,
                  const int32_t[::1] twin, int top, int left, int height, int width,
                  float[::1] work):
        cdef Family family
        cdef int y
        self.columns = (width + FG_MAX_LANES - 1) // FG_MAX_LANES * FG_MAX_LANES
        require(0 < len(families) <= FG_MAX_FAMILIES, "families")
        require(height > 0 and width > 0 and top >= 0 and left >= 0
                and 2 * top + height <= padded.shape[0] == twin.shape[0]
                and 2 * left + self.columns <= padded.shape[1], "padding")
        for family in families:
            require(family is not None and family.c.half_y <= top and family.c.half_x <= left,
                    "padding")
            require(work.shape[0] >= fg_work_floats(&family.c, height)
                    and <size_t> &work[0] % (4 * FG_MAX_LANES) == 0, "work buffer")
            self.c.families[self.c.count] = &family.c
            self.c.starts[self.c.count + 1] = self.c.starts[self.c.count] + family.n_slots
            self.c.count += 1
        for y in range(-top, height + top):
            if twin[top + y] != y and (0 <= y < height or not 0 <= twin[top + y] < height):
                require(False, "twin row")
        self.c.variant = variant.c
        self.c.tile = fg_tile(&padded[top, left], padded.shape[1], height, width, &twin[top])
        self.c.work = &work[0]
        self.held = [families, padded, twin, work]

    def feed(self, float[:, :, ::1] buffer):
        """The addresses of `fetch` and of this job, with which a kernel fills `buffer` as it goes.

        They are valid as long as the job lives.
        """
        cdef int family
        for family in range(self.c.count):
            require(buffer.shape[0] >= self.c.starts[family + 1] - self.c.starts[family], "buffer")
        require(buffer.shape[1] == self.c.tile.height and buffer.shape[2] >= 2 * self.columns,
                "buffer")
        self.c.out = fg_output(&buffer[0, 0, 0], &buffer_slots[0], buffer.shape[1] * buffer.shape[2],
                               buffer.shape[2], NULL)
        self.c.current = -1
        self.held.append(buffer)
        return <ptrdiff_t> &fetch, <ptrdiff_t> &self.c

    def write_magnitudes(self, float[:, :, ::1] out, const int64_t[::1] maps,
                         const double[::1] scales, Py_ssize_t y, Py_ssize_t x):
        """Write the magnitudes of the job's i-th filter, scaled, at (y, x) in `out[maps[i]]`."""
        cdef Py_ssize_t index
        require(maps.shape[0] == self.c.starts[self.c.count] and scales.shape[0] == out.shape[0]
                and 0 <= y <= out.shape[1] - self.c.tile.height
                and 0 <= x <= out.shape[2] - self.c.tile.width, "output")
        for index in range(maps.shape[0]):
            require(0 <= maps[index] < out.shape[0], "map")
        cdef fg_output target = fg_output(&out[0, y, x], NULL, out.shape[1] * out.shape[2],
                                          out.shape[2], &scales[0])
        with nogil:
            for index in range(self.c.count):
                target.maps = &maps[self.c.starts[index]]
                self.c.variant.filter(self.c.families[index], &self.c.tile, self.c.work, &target)


def variants():
    """The variants that this CPU can run, fastest first."""
    cdef int count = 0
    while fg_variant_at(count) != NULL:
        count += 1
    return [Variant(index) for index in range(count)]
