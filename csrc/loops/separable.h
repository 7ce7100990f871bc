/* Separable Gabor filtering, one strip of LANES columns at a time.
 *
 * The row pass fills one plane for each real row filter. A plane is a single vector wide, so
 * the column passes find it in the first-level cache. Every filter is even or odd, so the two
 * pixels at the same distance from a centre are combined before they are multiplied. */
#pragma once

#include "output.h"

/* The work in flight: as much as the 32 or 16 vector registers allow. */
#define ROW_ROWS 2
#define ROW_WAVES (REGISTERS == 32 ? 4 : 2)
#define BUNDLE_ROWS 4

/* The row planes of one strip. Border rows repeat image rows, so each row is filtered once. */
typedef struct {
    floats *planes;
    ptrdiff_t count, plane_rows; /* the distinct rows, and the vectors from plane to plane */
    ptrdiff_t *sources;          /* for each distinct row, the floats to it in the tile's pixels */
    ptrdiff_t *places;           /* for each row that bundles read, the bytes to it in a plane */
} row_planes;

/* The rows of pixels that `height` rows of outputs read. */
INLINE ptrdiff_t rows_read(const fg_family *family, const fg_tile *tile, ptrdiff_t height)
{
    return (height - 1) * tile->pitch + 2 * family->half_y + 1;
}

INLINE row_planes lay_out(const fg_family *family, const fg_tile *tile)
{
    const ptrdiff_t first = tile->reach_y - family->half_y;
    const ptrdiff_t own = rows_read(family, tile, tile->height);
    const ptrdiff_t read = own + (-tile->height & (BUNDLE_ROWS - 1)) * tile->pitch;
    row_planes rows = {.planes = (floats *)tile->work};
    rows.sources = (ptrdiff_t *)(rows.planes + family->n_planes * (own + 2));
    rows.places = rows.sources + own + 1;
    for (int repeats = 0; repeats < 2; repeats++)
        for (ptrdiff_t y = 0; y < own; y++) {
            const ptrdiff_t twin = tile->twins[first + y] - first;
            if ((twin != y && twin >= 0 && twin < own) != repeats)
                continue;
            rows.places[y] = repeats ? rows.places[twin] : rows.count * BYTES;
            if (!repeats)
                rows.sources[rows.count++] = (first + twin) * tile->row_step;
        }
    /* The last bundle reads rows past the tile's. They cancel only if they are not large. */
    for (ptrdiff_t y = own; y < read; y++)
        rows.places[y] = rows.places[own - 1];
    rows.sources[rows.count] = rows.sources[0]; /* Rows are filtered in pairs. */
    /* An odd number of rows keeps the planes off one another's cache sets. */
    rows.plane_rows = (rows.count + 1) | 1;
    return rows;
}

/* Convolves ROW_ROWS rows with the cosine and sine of `waves` frequencies and, if `plain`, with
 * the bare envelope before them. All of them share the combined pixels. */
INLINE void convolve_rows(const int plain, const int waves, const float *const *from,
                          const int64_t *offsets, const float *taps, ptrdiff_t tap_stride,
                          ptrdiff_t half, floats *to, ptrdiff_t plane_rows)
{
    floats sum[2 * ROW_WAVES + 1][ROW_ROWS];
    UNROLL for (int f = 0; f < plain + 2 * waves; f++)
        UNROLL for (int r = 0; r < ROW_ROWS; r++)
            sum[f][r] = load_floats(from[r] + offsets[0]) * taps[f];
    for (ptrdiff_t j = 1; j <= half; j++) {
        floats even[ROW_ROWS], odd[ROW_ROWS];
        taps += tap_stride;
        UNROLL for (int r = 0; r < ROW_ROWS; r++) {
            floats before = load_floats(from[r] + offsets[-j]);
            floats after = load_floats(from[r] + offsets[j]);
            IN_REGISTER(before);
            IN_REGISTER(after);
            even[r] = before + after;
            odd[r] = before - after;
        }
        UNROLL for (int f = 0; f < plain + 2 * waves; f++)
            UNROLL for (int r = 0; r < ROW_ROWS; r++)
                sum[f][r] += (f >= plain && (f - plain) % 2 ? odd[r] : even[r]) * taps[f];
    }
    UNROLL for (int f = 0; f < plain + 2 * waves; f++, to += plane_rows)
        UNROLL for (int r = 0; r < ROW_ROWS; r++)
            to[r] = sum[f][r];
}

NOT_INLINE void row_pass(const fg_family *family, const fg_tile *tile, ptrdiff_t x, row_planes rows)
{
    const ptrdiff_t n_planes = family->n_planes, half = family->half_x, step = tile->row_step;
    const int64_t *offsets = tile->offsets;
    const float *pixels = tile->pixels + x;
    /* The counts must be constants for the sums to stay in registers. */
    for (ptrdiff_t f = 0; f < n_planes;) {
#define RUN(plain, waves)                                                                   \
    if (waves <= ROW_WAVES && (n_planes - f) % 2 == plain && n_planes - f >= 2 * waves) {   \
        for (ptrdiff_t y = 0; y < rows.count; y += ROW_ROWS) {                              \
            const float *from[] = {pixels + rows.sources[y], pixels + rows.sources[y + 1]}; \
            UNROLL for (int line = 0; line < 3 * ROW_ROWS; line++)                          \
                prefetch_past(from[line % ROW_ROWS], 8 * step + line / ROW_ROWS * FG_MAX_LANES); \
            convolve_rows(plain, waves, from, offsets, family->row_taps + f, n_planes, half, \
                          rows.planes + f * rows.plane_rows + y, rows.plane_rows);          \
        }                                                                                   \
        f += plain + 2 * waves;                                                             \
        continue;                                                                           \
    }
        RUN(1, 4) RUN(1, 3) RUN(1, 2) RUN(1, 1) RUN(1, 0)
        RUN(0, 4) RUN(0, 3) RUN(0, 2) RUN(0, 1)
#undef RUN
    }
}

/* What one column pass reads: two planes, each with the places of the `span` rows of a bundle. */
typedef struct {
    const floats *planes[2];
    const ptrdiff_t *places[2];
    ptrdiff_t span;
    const float *taps;
} column_input;

/* Adds up the sums E (bit 0 of `halves`) and O (bit 1) of convolve_columns. */
INLINE void add_pairs(const int products, const int halves, column_input in, floats sum[4][4])
{
    ptrdiff_t upper = 0, lower = in.span - 1;
    do {
        floats combined[2][2];
        UNROLL for (int p = 0; p < 2; p++)
            if (products >> 2 * p & 3) {
                const char *plane = (const char *)in.planes[p];
                floats above = *(const floats *)(plane + in.places[p][upper]);
                floats below = *(const floats *)(plane + in.places[p][lower]);
                if (halves == 3) {
                    IN_REGISTER(above);
                    IN_REGISTER(below);
                }
                combined[p][0] = above + below;
                combined[p][1] = above - below;
            }
        UNROLL for (int t = 0; t < 8; t++)
            UNROLL for (int p = 0; p < 2; p++)
                if (products >> (2 * p + t / 4) & 1 && halves >> t / 2 % 2 & 1)
                    sum[2 * p + t / 4][t % 4] += combined[p][t / 2 % 2] * in.taps[t];
        in.taps += 8;
    } while (++upper <= --lower);
}

/* Convolves a bundle's rows of one or two planes, for the given `products` of out[4].
 *
 * The bundle's input rows are combined about its centre, once for all four outputs. The upper
 * two outputs are E + O, where E comes from the sums of the pairs of rows and O from their
 * differences. By symmetry the lower two are then E - O for a cosine, and O - E for a sine.
 * Each pair of rows has the taps (cosine or sine, E or O, output). */
INLINE void convolve_columns(const int products, column_input in, floats out[4][BUNDLE_ROWS])
{
    floats sum[4][4] = {{{0}}};
    if (products == 15 && REGISTERS == 16) { /* 16 registers hold the sums of E or of O. */
        add_pairs(products, 1, in, sum);
        add_pairs(products, 2, in, sum);
    } else
        add_pairs(products, 3, in, sum);
    UNROLL for (int i = 0; i < 4; i++)
        if (products >> i & 1)
            UNROLL for (int r = 0; r < 2; r++) {
                out[i][r] = sum[i][r] + sum[i][2 + r];
                out[i][3 - r] = i % 2 ? sum[i][2 + r] - sum[i][r] : sum[i][r] - sum[i][2 + r];
            }
}

/* a + b or a - b, where either may be a product that is known to vanish. */
INLINE floats combine(const int has_a, floats a, const int has_b, floats b, const int subtract)
{
    return !has_b ? a : !has_a ? (subtract ? -b : b) : subtract ? a - b : a + b;
}

INLINE void column_pass(const int products, const fg_pass *pass, column_input in,
                        const floats *gaussian, const fg_tile *tile, ptrdiff_t y, ptrdiff_t x)
{
    floats out[4][BUNDLE_ROWS] = {{{0}}};
    convolve_columns(products, in, out);
    floats *cc = out[0], *cs = out[1], *sc = out[2], *ss = out[3];
    UNROLL for (int r = 0; r < BUNDLE_ROWS; r++)
        cc[r] -= gaussian[r] * pass->dc;
    UNROLL for (int mirrored = 0; mirrored < 2; mirrored++) {
        if (pass->slots[mirrored] < 0)
            continue;
        floats real[BUNDLE_ROWS], imag[BUNDLE_ROWS];
        UNROLL for (int r = 0; r < BUNDLE_ROWS; r++) {
            real[r] = combine(1, cc[r], products & FG_SS, ss[r], !mirrored);
            imag[r] = combine(products & FG_CS, cs[r], products & FG_SC, sc[r], mirrored);
        }
        if (__builtin_expect(pass->is_rotated, 0))
            UNROLL for (int r = 0; r < BUNDLE_ROWS; r++) {
                const floats rotated = real[r] * pass->rotation[0] - imag[r] * pass->rotation[1];
                imag[r] = real[r] * pass->rotation[1] + imag[r] * pass->rotation[0];
                real[r] = rotated;
            }
        /* A strip runs down the output, where the hardware does not look ahead. */
        write_bundle(BUNDLE_ROWS, tile, pass->slots[mirrored], y, x, real, imag,
                     2 * BUNDLE_ROWS * tile->place_step);
    }
}

/* The tile's `work` starts on a cache line. For each row that whole bundles of four outputs read,
 * and two more, it holds a vector for each plane and one for tables. */
TARGET static void separable(const fg_family *family, const fg_tile *tile)
{
    const row_planes rows = lay_out(family, tile);
    const ptrdiff_t span = rows_read(family, tile, BUNDLE_ROWS), pass_taps = (span + 1) / 2 * 8;
    floats gaussian[4][BUNDLE_ROWS] = {{{0}}};
    for (ptrdiff_t x = 0; x < tile->width; x += LANES) {
        row_pass(family, tile, x, rows);
        for (ptrdiff_t y = 0; y < tile->height; y += BUNDLE_ROWS) {
            const ptrdiff_t *places = rows.places + y * tile->pitch;
            /* One product alone would wait on its own sums, so two bundles get theirs at once. */
            const int second = y / BUNDLE_ROWS % 2;
            if (family->dc_taps && !second) {
                const int has_next = y + BUNDLE_ROWS < tile->height;
                const ptrdiff_t next = has_next ? BUNDLE_ROWS * tile->pitch : 0;
                const column_input in = {
                    {rows.planes, rows.planes}, {places, places + next}, span, family->dc_taps};
                convolve_columns(FG_CC | FG_SC, in, gaussian);
            }
            for (int p = 0; p < family->n_passes; p++) {
                const fg_pass *pass = family->passes + p;
                const floats *plane = rows.planes + pass->plane * rows.plane_rows;
                const column_input in = {{plane, plane + rows.plane_rows}, {places, places}, span,
                                         family->column_taps + p * pass_taps};
#define RUN(products)                                                      \
    case products:                                                         \
        column_pass(products, pass, in, gaussian[2 * second], tile, y, x); \
        break;
                switch (pass->products) {
                    RUN(FG_CC | FG_CS | FG_SC | FG_SS)
                    RUN(FG_CC | FG_CS) RUN(FG_CC | FG_SC) RUN(FG_CC | FG_SS) RUN(FG_CS | FG_SC)
                    RUN(FG_CC) RUN(FG_CS) RUN(FG_SC) RUN(0)
                }
#undef RUN
            }
        }
    }
}
