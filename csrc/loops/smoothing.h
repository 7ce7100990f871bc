/* The passes that smooth a map, down its columns and along its rows. */
#pragma once

#include "vectors.h"

/* The vectors that the column pass takes from each row at a time. */
#define SMOOTHED_VECTORS 4

/* Writes two weighted sums of `count` rows, which share their reads. `taps` is (2, count).
 * Each row may be read up to FG_SMOOTHED_RUN floats past its `width`. */
TARGET static void smooth_columns(const float *const *rows, const float *taps, ptrdiff_t count,
                                  ptrdiff_t width, float *upper, float *lower)
{
    for (ptrdiff_t x = 0; x < width; x += SMOOTHED_VECTORS * LANES) {
        floats above[SMOOTHED_VECTORS] = {{0}}, below[SMOOTHED_VECTORS] = {{0}};
        for (ptrdiff_t tap = 0; tap < count; tap++)
            UNROLL for (int v = 0; v < SMOOTHED_VECTORS; v++) {
                floats pixels = load_floats(rows[tap] + x + v * LANES);
                IN_REGISTER(pixels);
                above[v] += pixels * taps[tap];
                below[v] += pixels * taps[count + tap];
            }
        UNROLL for (int v = 0; v < SMOOTHED_VECTORS; v++) {
            const ptrdiff_t at = least(x + v * LANES, width);
            store_first(upper + at, above[v], width - at);
            store_first(lower + at, below[v], width - at);
        }
    }
}

/* The sums that the row pass has in flight. */
#define RUN_VECTORS (LANES == 16 ? 4 : 8)

/* Adds the taps at `tap` and, if `both`, one vector further on. Those two share the loads, which
 * are slow since they straddle cache lines. */
INLINE void add_taps(const int both, const float *from, const float *tap, floats sum[RUN_VECTORS])
{
    UNROLL for (int v = 0; v < RUN_VECTORS + both; v++) {
        floats pixels = load_floats(from + v * LANES);
        if (both)
            IN_REGISTER(pixels);
        if (v < RUN_VECTORS)
            sum[v] += pixels * tap[0];
        if (both && v > 0)
            sum[v - 1] += pixels * tap[LANES];
    }
}

/* Filters a row in whole runs of FG_SMOOTHED_RUN: result x is the sum of taps[k] * row[x + k].
 * Its own data is in cache, so it starts to fetch the rows `coming` in and `going` out. */
TARGET static void smooth_row(const float *row, const float *taps, ptrdiff_t count,
                              ptrdiff_t width, float *to, const float *coming, const float *going)
{
    for (ptrdiff_t x = 0; x < width; x += RUN_VECTORS * LANES) {
        floats sum[RUN_VECTORS] = {{0}};
        UNROLL for (int line = 0; line < RUN_VECTORS * LANES; line += FG_MAX_LANES) {
            prefetch_past(coming, x + line);
            prefetch_past(going, x + line);
        }
        for (ptrdiff_t start = 0; start < count; start += 2 * LANES)
            for (ptrdiff_t tap = start; tap < least(start + LANES, count); tap++)
                if (tap + LANES < count)
                    add_taps(1, row + x + tap, taps + tap, sum);
                else
                    add_taps(0, row + x + tap, taps + tap, sum);
        UNROLL for (int v = 0; v < RUN_VECTORS; v++)
            store_floats(to + x + v * LANES, sum[v]);
    }
}
