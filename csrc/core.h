/* The inner loops of fastgabor. Plain C: no Python, no allocation and no global state. */
#ifndef FASTGABOR_CORE_H
#define FASTGABOR_CORE_H

#include <stddef.h>
#include <stdint.h>

/* Floats in the widest vector, and the most rows that any variant holds in registers. */
enum { FG_MAX_LANES = 16, FG_MAX_ROWS = 8 };
/* The most filters in a family, and the most families in one job. */
enum { FG_MAX_SLOTS = 16, FG_MAX_FAMILIES = 8 };

/* One column pass. It yields the filter with horizontal frequency +kx and its mirror image. */
typedef struct {
    int32_t cosine_plane; /* the row plane filtered with envelope x cos(kx x) */
    int32_t sine_plane;   /* the one filtered with envelope x sin(kx x), or -1 where kx is 0 */
    int32_t has_sine;     /* 0 where ky is 0, so that the column sine vanishes */
    int32_t slots[2];     /* the outputs for +kx and -kx, or -1 for none */
    float dc;             /* how much of the plain Gaussian response to subtract */
    float turn[2];        /* cosine and sine of the phase offset */
} fg_pass;

/* Filters that share an envelope and a window. Taps run from the centre outward. */
typedef struct {
    int half_x, half_y;
    int n_planes;             /* the bare envelope if this is odd, then cosine and sine in turn */
    const float *row_taps;    /* (half_x + 1, n_planes) */
    int n_passes;
    const fg_pass *passes;
    const float *column_taps; /* (n_passes, 2, half_y + 1): cosine, then sine */
    const float *dc_taps;     /* (half_y + 1) for row plane 0, or NULL without a DC term */
} fg_family;

/* A padded piece of an image. */
typedef struct {
    const float *origin; /* the first pixel inside the padding */
    ptrdiff_t stride;
    int height, width;
    const int32_t *twin; /* twin[y] is y, or a row in 0..height-1 with the same pixels as row y */
} fg_tile;

/* Where responses go: pixel (y, x) of a slot is in row data[maps[slot] * map_stride + y * stride]. */
typedef struct {
    float *data;
    const int64_t *maps;
    ptrdiff_t map_stride, stride;
    /* NULL for interleaved complex responses, in whole vectors. Otherwise only the tile's own
     * width of magnitudes is written, times scales[maps[slot]]. */
    const double *scales;
} fg_output;

/* A run of bytes in every row, whose L1 distance counts `weight` times in output `plane`. */
typedef struct {
    int64_t start, length, weight, plane;
} fg_segment;

typedef struct {
    const char *name;
    /* `work` holds fg_work_floats() floats and starts on a cache line. */
    void (*filter)(const fg_family *family, const fg_tile *tile, float *work, const fg_output *out);
    /* Adds to out[(plane * n + i) * m + j] the distance from row i of a to row b_rows[j] of b. */
    void (*distances)(const uint8_t *a, ptrdiff_t n, const uint8_t *b, const int64_t *b_rows,
                      ptrdiff_t m, ptrdiff_t row_bytes, const fg_segment *segments,
                      ptrdiff_t n_segments, int64_t *out);
} fg_variant;

static inline ptrdiff_t fg_plane_rows(const fg_family *family, int height)
{
    return height + 2 * family->half_y + FG_MAX_ROWS;
}

static inline ptrdiff_t fg_work_floats(const fg_family *family, int height)
{
    return family->n_planes * fg_plane_rows(family, height) * FG_MAX_LANES;
}

/* The variants that this CPU can run, fastest first, and NULL past the last. */
const fg_variant *fg_variant_at(int index);

#endif
