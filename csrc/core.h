/* The inner loops of fastgabor. Plain C: no Python, no allocation and no global state. */
#ifndef FASTGABOR_CORE_H
#define FASTGABOR_CORE_H

#include <stddef.h>
#include <stdint.h>

/* Floats in the widest vector, and the most filters that one call computes. */
enum { FG_MAX_LANES = 16, FG_MAX_SLOTS = 16 };

/* What is written for each response: the FORMS of fastgabor/filtering/records.py. */
enum { FG_PARTS, FG_SIZES, FG_COMPLEX, FG_MAGNITUDE, FG_REAL, FG_IMAG };

/* A padded piece of an image, and where its responses go. This is the start of the record SCAN in
 * fastgabor/filtering/records.py, which says what each field means. */
typedef struct {
    const float *pixels;
    const int64_t *twins;
    float *work;
    int64_t height, width;
    double tolerance;
    float *places[FG_MAX_SLOTS];
    float scales[FG_MAX_SLOTS];
    int64_t form, place_step, part_step, row_step, pitch, reach_y;
    const int64_t *offsets;
} fg_tile;

/* The products of a row filter and a column filter: SC is row sine, column cosine. */
enum { FG_CC = 1, FG_CS = 2, FG_SC = 4, FG_SS = 8 };

/* One column pass. It yields the filter with horizontal frequency +kx and its mirror image. */
typedef struct {
    int32_t plane;    /* the rows filtered with envelope x cos(kx x); the sine's plane is next */
    int32_t products; /* those that are wanted and do not vanish */
    int32_t slots[2]; /* the outputs for +kx and -kx, or -1 for none */
    float dc;         /* how much of the plain Gaussian response to subtract */
    int32_t is_turned;
    float turn[2]; /* cosine and sine of the phase offset, if there is one */
} fg_pass;

/* Separable filters that share an envelope and a window. */
typedef struct {
    int64_t half_x, half_y;
    int64_t n_planes;      /* the bare envelope if this is odd, then cosine and sine in turn */
    const float *row_taps; /* (half_x + 1, n_planes), from the centre outward */
    int64_t n_passes;
    const fg_pass *passes;
    const float *column_taps; /* (n_passes, pairs of rows, 8): see convolve_columns */
    const float *dc_taps;     /* the same for row plane 0, or NULL without a DC term */
} fg_family;

/* Any one kernel, turned by half a turn so that its taps lie as the pixels do. */
typedef struct {
    int64_t rows, columns;
    int64_t has_real, has_imag; /* at least one of them */
    const float *taps;          /* (columns, rows, parts) */
    /* If this is not 0, the kernel is a sum of so many products of a row filter and a column
     * filter. Then `taps` is (rank, rows, parts). */
    int64_t rank;
    const float *row_taps; /* (rank, columns) */
} fg_kernel;

/* A run of bytes in every row, whose L1 distance counts `weight` times in output `plane`. */
typedef struct {
    int64_t start, length, weight, plane;
} fg_segment;

/* Result y is the sum of `taps` rows from firsts[y] on, weighted by row y of `weights`. */
typedef struct {
    const void *pixels; /* bytes or floats */
    ptrdiff_t is_bytes, row_step, width, count, taps;
    const int64_t *firsts;
    const double *weights;
    float *out; /* (width, count): transposed, so that a second pass resizes the other axis */
} fg_resampling;

typedef struct {
    const char *name;
    /* The tile's `work` starts on a cache line. For each row that whole blocks of four outputs
     * read, and two more, it holds a vector for each plane and one for tables. */
    void (*separable)(const fg_family *family, const fg_tile *tile);
    /* For each of a kernel's row filters, `work` holds a vector for each row of pixels. */
    void (*direct)(const fg_kernel *kernel, const fg_tile *tile);
    /* Adds to out[(plane * n + i) * m + j] the distance from row i of a to row b_rows[j] of b. */
    void (*distances)(const uint8_t *a, ptrdiff_t n, const uint8_t *b, const int64_t *b_rows,
                      ptrdiff_t m, ptrdiff_t row_bytes, const fg_segment *segments,
                      ptrdiff_t n_segments, int64_t *out);
    void (*resample)(const fg_resampling *job);
} fg_variant;

/* The variants that this CPU can run, fastest first, and NULL past the last. */
const fg_variant *fg_variant_at(int index);

#endif
