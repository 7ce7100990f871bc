# What Cython uses of loops/loops.h, which says what each name means.

from libc.stdint cimport int64_t, uint8_t


cdef extern from "loops/loops.h" nogil:
    enum: FG_MAX_LANES, FG_MAX_SLOTS, FG_MAX_ROWS, FG_FLAT_ROWS, FG_MAX_RANK, FG_MAX_SEGMENT
    enum: FG_STRIP_ROW, FG_RADIX, FG_SMOOTHED_RUN
    enum: FG_UINT8, FG_UINT16, FG_FLOAT32, FG_FLOAT64, FG_INT16
    enum: FG_COMPLEX, FG_MAGNITUDE, FG_REAL, FG_IMAG, FG_ABSOLUTE, FG_PHASE, FG_SIZES, FG_POLAR
    enum: FG_STRONGEST_MAPS, FG_WEIGHTS
    enum: FG_PATCH_ROWS, FG_PATCH, FG_MIXED_FILTERS

    ctypedef struct fg_loading:
        const char *image
        ptrdiff_t type, image_step, rows, columns, left, first, last
        int64_t *picks
        int64_t *sources
        int64_t *twins
        float *pixels
        ptrdiff_t row_step, stride, phases, phase_step
        float *line

    ctypedef struct fg_tile:
        const float *pixels
        const int64_t *twins
        const int64_t *offsets
        ptrdiff_t row_step, pitch, reach_y, height, width
        float *work
        ptrdiff_t form
        float *places[FG_MAX_SLOTS]
        float scales[FG_MAX_SLOTS]
        ptrdiff_t place_step, place_width, turns_gap
        float tolerance

    ctypedef struct fg_pass:
        pass

    ctypedef struct fg_family:
        pass

    ctypedef struct fg_kernel:
        pass

    ctypedef struct fg_pooling:
        const float *planes
        ptrdiff_t count, plane_gap, plane_step
        const int64_t *filters
        const float *weights
        char *to
        ptrdiff_t map_gap, to_step, height, width, ahead

    ctypedef struct fg_pool_loop:
        const char *name
        void run(const fg_pooling *job) noexcept nogil

    ctypedef struct fg_row:
        float *real
        ptrdiff_t gap

    ctypedef struct fg_colour:
        const char *pixels
        ptrdiff_t type, height, width, row_step, pixel_step, channel_step, is_bgr
        float opaque, white

    ctypedef struct fg_resampling:
        const void *pixels
        ptrdiff_t is_bytes, row_step, width, count, taps
        const int64_t *firsts
        const double *weights
        float *out

    ctypedef struct fg_warping:
        const float *pixels
        ptrdiff_t height, width
        double rows[3]
        double columns[3]
        float *out
        ptrdiff_t out_height, out_width

    ctypedef struct fg_segment:
        int64_t start, length, weight, plane

    ctypedef struct fg_matching:
        const uint8_t *a
        const uint8_t *b
        ptrdiff_t size, row_bytes
        const int64_t *b_rows
        ptrdiff_t n, m
        const fg_segment *segments
        ptrdiff_t n_segments
        int64_t *out

    ctypedef struct fg_variant:
        const char *name

        void measure_tile(const fg_loading *tile, ptrdiff_t n_picks, double *range) noexcept nogil
        void copy_tile(const fg_loading *tile, double gain, double shift) noexcept nogil

        void separable(const fg_family *family, const fg_tile *tile) noexcept nogil
        void direct(const fg_kernel *kernel, const fg_tile *tile) noexcept nogil
        void write_row(const fg_tile *tile, ptrdiff_t form, fg_row row, ptrdiff_t y,
                       ptrdiff_t ahead) noexcept nogil
        void turns_of(const double *responses, ptrdiff_t count, double *out) noexcept nogil
        void copy_plane(const fg_pooling *job, ptrdiff_t type) noexcept nogil
        const fg_pool_loop *pool_loops
        void finish_strongest(const float *pooled, ptrdiff_t gap, ptrdiff_t count,
                              const float *angles, float *to) noexcept nogil
        void mix(const fg_pooling *basis, const float *weights, ptrdiff_t panels, float scale,
                 float *patches) noexcept nogil

        void gather_strip(fg_row source, ptrdiff_t step, ptrdiff_t rows, ptrdiff_t columns,
                          ptrdiff_t top, ptrdiff_t left, float *strip) noexcept nogil
        void arrange_row(fg_row row, ptrdiff_t first, ptrdiff_t count, ptrdiff_t is_backward,
                         ptrdiff_t parts, float *to, ptrdiff_t step) noexcept nogil
        void multiply_out(const float *across, const float *down, ptrdiff_t rows,
                          ptrdiff_t row_aliases, float *gains) noexcept nogil
        void negate(float *row, ptrdiff_t count) noexcept nogil
        void sum_aliases(const float *image, const float *gains, ptrdiff_t parts,
                         ptrdiff_t aliases, ptrdiff_t rows, float *strip) noexcept nogil
        void split_product(const float *image, const float *gains, ptrdiff_t part,
                           const float *twiddles, float *strip) noexcept nogil
        void split(float *strip, ptrdiff_t part, const float *twiddles) noexcept nogil
        void finish_columns(const float *strip, ptrdiff_t length, ptrdiff_t kept, float *to,
                            ptrdiff_t octet_step, ptrdiff_t ahead) noexcept nogil
        void join_pairs(const float *pairs, ptrdiff_t part, ptrdiff_t count, const float *twiddles,
                        fg_row to) noexcept nogil
        void join(fg_row source, ptrdiff_t part, const float *twiddles, fg_row to) noexcept nogil

        void smooth_columns(const float **rows, const float *taps, ptrdiff_t count, ptrdiff_t width,
                            float *upper, float *lower) noexcept nogil
        void smooth_row(const float *row, const float *taps, ptrdiff_t count, ptrdiff_t width,
                        float *to, const float *coming, const float *going) noexcept nogil

        void gray(const fg_colour *image, float *out) noexcept nogil
        void resample(const fg_resampling *job) noexcept nogil
        void warp(const fg_warping *job) noexcept nogil

        void distances(const fg_matching *job) noexcept nogil
        void move_histograms(const uint8_t *source, const int64_t *order, ptrdiff_t length,
                             uint8_t *to) noexcept nogil
        void add_counts(ptrdiff_t size, const uint8_t *counts, ptrdiff_t length,
                        float *totals) noexcept nogil
        void write_roots(const float *totals, ptrdiff_t length, float scale,
                         uint8_t *to) noexcept nogil

    const fg_variant *fg_variant_at(int index)
