/* The direct engine's taps, and how they are added to a bundle of outputs.
 *
 * Down one column of the kernel, neighbouring outputs read the same pixels. So the column is taken
 * in *runs* of a few taps, which load each pixel once for the whole bundle. */
#pragma once

#include "vectors.h"

#define LONGEST_RUN 11

/* What the columns of a kernel read, and their taps. */
typedef struct {
    const int64_t *offsets; /* from a bundle's first pixel to each column's */
    ptrdiff_t columns, row_step, pitch;
    const float *taps;
    ptrdiff_t rows;
    /* With a stride, outputs share only every pitch-th tap's pixels. Such taps form a *phase*.
     * Each has `phase_taps` of them, and the first `longer_phases` have one more. */
    ptrdiff_t phase_taps, longer_phases;
} tap_columns;

/* The rows of pixels that `height` rows of outputs read. */
INLINE ptrdiff_t rows_under(const fg_kernel *kernel, const fg_tile *tile, ptrdiff_t height)
{
    return (height - 1) * tile->pitch + kernel->rows;
}

/* Has the taps read planes of `plane_rows` rows of `width` floats, in place of the pixels. */
INLINE void read_planes(tap_columns *in, int64_t *offsets, ptrdiff_t rank, ptrdiff_t plane_rows,
                        ptrdiff_t width)
{
    for (ptrdiff_t plane = 0; plane < rank; plane++)
        offsets[plane] = plane * plane_rows * width;
    in->offsets = offsets;
    in->columns = rank;
    in->row_step = width;
}

/* Adds a run of each column's taps, from tap `first` on, to a bundle's sums. Its `length` is a
 * constant, so this is straight-line code that keeps the taps in registers. The loops' bounds are
 * literal, since Clang 14 would otherwise unroll them too late, and leave the arrays in memory. */
INLINE void add_run(const int rows, const int parts, const int length, const tap_columns *in,
                    const float *bundle, ptrdiff_t first, floats sum[2][FG_MAX_ROWS])
{
    bundle += first * in->row_step;
    for (ptrdiff_t column = 0; column < in->columns; column++) {
        const float *from = bundle + in->offsets[column];
        const float *tap = in->taps + (column * in->rows + first) * parts;
        floats taps[2][LONGEST_RUN];
        UNROLL for (int y = 0; y < FG_MAX_ROWS + LONGEST_RUN - 1; y++) {
            if (y >= rows + length - 1)
                continue;
            floats pixels = load_floats(from);
            IN_REGISTER(pixels);
            STEP(from, in->pitch * in->row_step);
            if (y < LONGEST_RUN && y < length) {
                taps[0][y] = spread(tap[0]);
                taps[1][y] = spread(tap[parts - 1]);
                STEP(tap, in->pitch * parts);
            }
            UNROLL for (int r = 0; r < FG_MAX_ROWS; r++) {
                const int t = y - r;
                if (r >= rows || t < 0 || t >= LONGEST_RUN || t >= length)
                    continue;
                sum[0][r] += pixels * taps[0][t];
                if (parts == 2)
                    sum[1][r] += pixels * taps[1][t];
            }
        }
    }
}

/* Adds every tap to the sums of the bundle whose first pixel is at `bundle`. */
INLINE void add_columns(const int rows, const int parts, const tap_columns *in, const float *bundle,
                        floats sum[2][FG_MAX_ROWS])
{
    /* A run's taps share the registers with the sums and one vector of pixels. One more is left
     * free, as most compilers cannot use every one. */
    const ptrdiff_t longest = least(LONGEST_RUN, (REGISTERS - 2) / parts - rows);
    for (ptrdiff_t phase = 0; phase < least(in->pitch, in->rows); phase++) {
        ptrdiff_t first = phase, left = in->phase_taps + (phase < in->longer_phases);
        while (left) {
            /* The last two runs are about equal, since a short one shares few loads. */
            const ptrdiff_t half = (left + 1) / 2;
            const ptrdiff_t length = left <= longest ? left : least(longest, half);
#define RUN(length)                                               \
    case length:                                                  \
        if (length <= longest)                                    \
            add_run(rows, parts, length, in, bundle, first, sum); \
        break;
            switch (length) {
                RUN(1) RUN(2) RUN(3) RUN(4) RUN(5) RUN(6) RUN(7) RUN(8) RUN(9) RUN(10) RUN(11)
            }
#undef RUN
            first += length * in->pitch;
            left -= length;
        }
    }
}
