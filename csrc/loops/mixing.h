/* Mixes the responses to a basis into those of a bank: a matrix product, one patch at a time. */
#pragma once

#include "vectors.h"

/* The rows whose sums for FG_MIXED_FILTERS filters fit the 32 or 16 vector registers. */
#define MIXED_ROWS (LANES == 16 ? FG_PATCH_ROWS : FG_PATCH_ROWS / 2)

/* `rows` are the floats from a plane's patch to each of the rows that are wanted. */
INLINE void mix_block(const float *plane, ptrdiff_t plane_gap, ptrdiff_t rank,
                      const ptrdiff_t *rows, const float *weights, float *to)
{
    floats sum[FG_MIXED_FILTERS][MIXED_ROWS] = {{{0}}};
    for (ptrdiff_t index = 0; index < rank; index++) {
        floats values[MIXED_ROWS];
        UNROLL for (int r = 0; r < MIXED_ROWS; r++) {
            values[r] = load_floats(plane + rows[r]);
            IN_REGISTER(values[r]);
        }
        UNROLL for (int f = 0; f < FG_MIXED_FILTERS; f++)
            UNROLL for (int r = 0; r < MIXED_ROWS; r++)
                sum[f][r] += values[r] * weights[f];
        plane += plane_gap;
        weights += FG_MIXED_FILTERS;
    }
    UNROLL for (int f = 0; f < FG_MIXED_FILTERS; f++)
        UNROLL for (int r = 0; r < MIXED_ROWS; r++)
            store_floats(to + f * FG_PATCH + r * FG_MAX_LANES, sum[f][r]);
}

/* Writes a patch for each filter of `blocks` blocks, from the patch at the corner of `basis`.
 * The `weights` are (blocks, planes, FG_MIXED_FILTERS). */
TARGET static void mix(const fg_pooling *basis, const float *weights, ptrdiff_t blocks, float *to)
{
    const ptrdiff_t rank = basis->count, gap = basis->plane_gap, step = basis->plane_step;
    ptrdiff_t rows[FG_PATCH_ROWS];
    for (int r = 0; r < FG_PATCH_ROWS; r++)
        rows[r] = least(r, basis->height - 1) * step;
    ptrdiff_t fetched = 0;
    for (ptrdiff_t block = 0; block < blocks; block++) {
        /* The planes are too many for the CPU to follow, so each block fetches some of them. */
        for (; fetched * blocks < rank * (block + 1); fetched++)
            UNROLL for (int r = 0; r < FG_PATCH_ROWS; r++)
                prefetch_past(basis->planes, fetched * gap + r * step + basis->ahead);
        for (int r = 0; r < FG_PATCH_ROWS; r += MIXED_ROWS)
            for (int x = 0; x < FG_MAX_LANES; x += LANES)
                mix_block(basis->planes + x, gap, rank, rows + r, weights,
                          to + r * FG_MAX_LANES + x);
        weights += rank * FG_MIXED_FILTERS;
        to += FG_MIXED_FILTERS * FG_PATCH;
    }
}
