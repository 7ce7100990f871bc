/* The vector loops of fastgabor. Plain C: no Python, no allocation and no global state.
 *
 * Each loop is written once, and compiled into one *variant* for each instruction set. The Cython
 * in the folder above decides what the loops run on. No loop checks a bound.
 * Steps and gaps count floats, unless a comment says bytes. */
#ifndef FASTGABOR_LOOPS_H
#define FASTGABOR_LOOPS_H

#include <stddef.h>
#include <stdint.h>

/* Floats in the widest vector. Buffers are laid out for it in every variant. */
enum { FG_MAX_LANES = 16 };
/* The most filters that an engine computes in one call, and the most rows in a *bundle*: the rows
 * of outputs that it holds in registers at once. */
enum { FG_MAX_SLOTS = 16, FG_MAX_ROWS = 8 };
/* The direct engine makes the rows of a tile one at a time if it has no more than this many. */
enum { FG_FLAT_ROWS = 2 };

/* The types of pixel that the loops read in place, and one more that they only write. */
enum { FG_UINT8, FG_UINT16, FG_FLOAT32, FG_FLOAT64, FG_INT16 };

/* ---- Loading: loading.h ---- */

/* A padded tile, and where its pixels lie in an image. */
typedef struct {
    const char *image;
    ptrdiff_t type;
    ptrdiff_t image_step; /* bytes from one row of the image to the next */
    ptrdiff_t rows, columns;
    /* Column x is the image's column left + x, from x = first up to x = last - 1. */
    ptrdiff_t left, first, last;
    int64_t *picks;   /* for each other column in turn, the image's column, or -1 for zero */
    int64_t *sources; /* for each row, the image's row, or -1 for zeros */
    int64_t *twins;   /* for each row, the one that it repeats, or itself */
    float *pixels;    /* where the tile goes */
    ptrdiff_t row_step;
    /* With a stride above 1, a row is first written to `line`. Its columns are then dealt out by
     * their remainder modulo the stride, into `phases` runs that lie `phase_step` apart. */
    ptrdiff_t stride, phases, phase_step;
    float *line;
} fg_loading;

/* ---- Filtering: direct.h, separable.h and output.h ---- */

/* What is written for each response: see fastgabor/filtering/records.py. */
enum { FG_COMPLEX, FG_MAGNITUDE, FG_REAL, FG_IMAG, FG_ABSOLUTE, FG_PHASE, FG_SIZES, FG_POLAR };

/* A tile that has been loaded, and where its responses go. */
typedef struct {
    const float *pixels;
    const int64_t *twins;
    const int64_t *offsets; /* the pixel dx to the right of output x is at x + offsets[dx] */
    ptrdiff_t row_step;
    ptrdiff_t pitch;   /* rows of pixels from one row of outputs to the next */
    ptrdiff_t reach_y; /* rows of padding above the first output */
    ptrdiff_t height, width; /* in outputs */
    float *work;
    ptrdiff_t form;
    float *places[FG_MAX_SLOTS]; /* where each filter writes the tile's corner */
    float scales[FG_MAX_SLOTS];  /* what it multiplies its responses by */
    ptrdiff_t place_step;        /* from one row of responses to the next */
    ptrdiff_t place_width;       /* the responses that a row has room for */
    ptrdiff_t turns_gap;         /* for FG_POLAR, from a size to its phase */
    float tolerance;             /* for FG_SIZES and FG_POLAR, the parts that count as zero */
} fg_tile;

/* The products of a row filter and a column filter: SC is row sine, column cosine. */
enum { FG_CC = 1, FG_CS = 2, FG_SC = 4, FG_SS = 8 };

/* One column pass. It yields the filter with horizontal frequency +kx and its mirror image. */
typedef struct {
    int32_t plane;    /* the rows filtered with envelope x cos(kx x); the sine's plane is next */
    int32_t products; /* those that are wanted and do not vanish */
    int32_t slots[2]; /* the outputs for +kx and -kx, or -1 for none */
    float dc;         /* how much of the plain Gaussian response to subtract */
    int32_t is_rotated;
    float rotation[2]; /* cosine and sine of the phase offset, if there is one */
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

enum { FG_MAX_RANK = 8 };

/* Any one kernel, turned by half a turn so that its taps lie as the pixels do. */
typedef struct {
    int64_t rows, columns;
    int64_t parts;     /* 2, or 1 for the real part alone or, for FG_IMAG, the imaginary one */
    const float *taps; /* (columns, rows, parts) */
    /* If this is not 0, the kernel is a sum of so many products of a row filter and a column
     * filter. Then `taps` is (rank, rows, parts). */
    int64_t rank;
    const float *row_taps; /* (rank, columns) */
} fg_kernel;

/* ---- Pooling: pooling.h and mixing.h ---- */

/* The maps of "strongest": the filter with the highest value, and that value; then the sum of the
 * absolute values, and their sums under each filter's cosine and sine. */
enum { FG_INDEX, FG_PEAK, FG_TOTAL, FG_COSINES, FG_SINES, FG_STRONGEST_MAPS };

/* A filter's weights. "add" multiplies by the first. For "strongest" they are the filter's
 * position in the bank, its cosine and its sine. */
enum { FG_WEIGHTS = 3 };

/* Some planes of values, and the part of a map that they go to. */
typedef struct {
    const float *planes;
    ptrdiff_t count, plane_gap, plane_step; /* from plane to plane, and from row to row */
    const int64_t *filters;                 /* for each plane */
    const float *weights;                   /* FG_WEIGHTS for each filter of the bank */
    char *to;
    ptrdiff_t map_gap, to_step; /* in the map's own items */
    ptrdiff_t height, width;
    ptrdiff_t ahead; /* how far on to start fetching */
} fg_pooling;

/* One way to pool. pooling.h lists them. */
typedef struct {
    const char *name;
    void (*run)(const fg_pooling *job);
} fg_pool_loop;

/* A basis is mixed in *patches* of so many rows of one vector, for a *panel* of filters at once. */
enum { FG_PATCH_ROWS = 4, FG_PATCH = FG_PATCH_ROWS * FG_MAX_LANES, FG_MIXED_FILTERS = 6 };

/* ---- The FFT's own passes: butterflies.h, codelets.h and spectra.h ---- */

/* A *strip* is FG_MAX_LANES columns. One row of it is their real parts, then their imaginary ones.
 * Long transforms are split into FG_RADIX shorter ones. */
enum { FG_STRIP_ROW = 2 * FG_MAX_LANES, FG_RADIX = 8 };

/* A row of complex numbers whose imaginary parts lie `gap` floats after the real ones. */
typedef struct {
    float *real;
    ptrdiff_t gap;
} fg_row;

/* ---- Smoothing: smoothing.h ---- */

/* The row pass takes this many results at a time, which hides the time that an addition takes. */
enum { FG_SMOOTHED_RUN = 4 * FG_MAX_LANES };

/* ---- Images: gray.h, resizing.h and warping.h ---- */

/* An image in colour. Steps count bytes. */
typedef struct {
    const char *pixels;
    ptrdiff_t type, height, width;
    ptrdiff_t row_step, pixel_step, channel_step;
    ptrdiff_t is_bgr;
    /* Unless `opaque` is 0, a fourth channel over `opaque` is the opacity, on this `white`. */
    float opaque, white;
} fg_colour;

/* Result y is the sum of `taps` rows from firsts[y] on, weighted by row y of `weights`. */
typedef struct {
    const void *pixels; /* bytes or floats */
    ptrdiff_t is_bytes, row_step, width, count, taps;
    const int64_t *firsts;
    const double *weights;
    float *out; /* (width, count): transposed, so that a second pass resizes the other axis */
} fg_resampling;

/* Result (y, x) is taken from row rows[0] y + rows[1] x + rows[2], and likewise for the column. */
typedef struct {
    const float *pixels;
    ptrdiff_t height, width;
    double rows[3], columns[3];
    float *out;
    ptrdiff_t out_height, out_width;
} fg_warping;

/* ---- Matching: distances.h and templates.h ---- */

/* A run of at most FG_MAX_SEGMENT counts in every row, whose L1 distance counts `weight` times in
 * output `plane`. */
enum { FG_MAX_SEGMENT = 1 << 18 };
typedef struct {
    int64_t start, length, weight, plane;
} fg_segment;

/* The distance from row i of a to row b_rows[j] of b is added to out[(plane * n + i) * m + j]. */
typedef struct {
    const uint8_t *a, *b;
    ptrdiff_t size; /* the bytes of a count, which is unsigned */
    ptrdiff_t row_bytes;
    const int64_t *b_rows;
    ptrdiff_t n, m;
    const fg_segment *segments;
    ptrdiff_t n_segments;
    int64_t *out;
} fg_matching;

/* The loops. Each is described where it is defined. */
typedef struct {
    const char *name;

    void (*measure_tile)(const fg_loading *tile, ptrdiff_t n_picks, double range[2]);
    void (*copy_tile)(const fg_loading *tile, double gain, double shift);

    void (*separable)(const fg_family *family, const fg_tile *tile);
    void (*direct)(const fg_kernel *kernel, const fg_tile *tile);
    void (*write_row)(const fg_tile *tile, ptrdiff_t form, fg_row row, ptrdiff_t y,
                      ptrdiff_t ahead);
    void (*turns_of)(const double *responses, ptrdiff_t count, double *out);
    void (*copy_plane)(const fg_pooling *job, ptrdiff_t type);
    const fg_pool_loop *pool_loops; /* in the same order in every variant, up to a NULL name */
    void (*finish_strongest)(const float *pooled, ptrdiff_t gap, ptrdiff_t count,
                             const float *angles, float *to);
    void (*mix)(const fg_pooling *basis, const float *weights, ptrdiff_t panels, float scale,
                float *patches);

    void (*gather_strip)(fg_row source, ptrdiff_t step, ptrdiff_t rows, ptrdiff_t columns,
                         ptrdiff_t top, ptrdiff_t left, float *strip);
    void (*arrange_row)(fg_row row, ptrdiff_t first, ptrdiff_t count, ptrdiff_t is_backward,
                        ptrdiff_t parts, float *to, ptrdiff_t step);
    void (*multiply_out)(const float *across, const float *down, ptrdiff_t rows,
                         ptrdiff_t row_aliases, float *gains);
    void (*negate)(float *row, ptrdiff_t count);
    void (*sum_aliases)(const float *image, const float *gains, ptrdiff_t parts,
                        ptrdiff_t aliases, ptrdiff_t rows, float *strip);
    void (*split_product)(const float *image, const float *gains, ptrdiff_t part,
                          const float *twiddles, float *strip);
    void (*split)(float *strip, ptrdiff_t part, const float *twiddles);
    void (*finish_columns)(const float *strip, ptrdiff_t length, ptrdiff_t kept, float *to,
                           ptrdiff_t octet_step, ptrdiff_t ahead);
    void (*join_pairs)(const float *pairs, ptrdiff_t part, ptrdiff_t count, const float *twiddles,
                       fg_row to);
    void (*join)(fg_row from, ptrdiff_t part, const float *twiddles, fg_row to);

    void (*smooth_columns)(const float *const *rows, const float *taps, ptrdiff_t count,
                           ptrdiff_t width, float *upper, float *lower);
    void (*smooth_row)(const float *row, const float *taps, ptrdiff_t count, ptrdiff_t width,
                       float *to, const float *coming, const float *going);

    void (*gray)(const fg_colour *image, float *out);
    void (*resample)(const fg_resampling *job);
    void (*warp)(const fg_warping *job);

    void (*distances)(const fg_matching *job);
    void (*move_histograms)(const uint8_t *from, const int64_t *order, ptrdiff_t length,
                            uint8_t *to);
    void (*add_counts)(ptrdiff_t size, const uint8_t *counts, ptrdiff_t length, float *totals);
    void (*write_roots)(const float *totals, ptrdiff_t length, float scale, uint8_t *to);
} fg_variant;

/* The variants that this CPU can run, fastest first, and NULL past the last. */
const fg_variant *fg_variant_at(int index);

#endif
