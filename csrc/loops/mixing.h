/* Mixes the responses to a basis into those of the other filters: a matrix product, one patch at a
 * time. */
#pragma once

#include "vectors.h"

/* The vectors whose sums for FG_MIXED_FILTERS filters fit the 32 or 16 registers. */
#define MIXED_VECTORS (REGISTERS == 32 ? 4 : 2)

/* Mixes some vectors of a panel's patches, from the same vectors of the basis's. */
INLINE void mix_panel(const float *patch, ptrdiff_t rank, const float *weights, float *to)
{
    floats sum[FG_MIXED_FILTERS][MIXED_VECTORS] = {{{0}}};
    for (ptrdiff_t index = 0; index < rank; index++) {
        floats values[MIXED_VECTORS];
        UNROLL for (int v = 0; v < MIXED_VECTORS; v++) {
            values[v] = load_floats(patch + v * LANES);
            IN_REGISTER(values[v]);
        }
        UNROLL for (int f = 0; f < FG_MIXED_FILTERS; f++)
            UNROLL for (int v = 0; v < MIXED_VECTORS; v++)
                sum[f][v] += values[v] * weights[f];
        patch += FG_PATCH;
        weights += FG_MIXED_FILTERS;
    }
    UNROLL for (int f = 0; f < FG_MIXED_FILTERS; f++)
        UNROLL for (int v = 0; v < MIXED_VECTORS; v++)
            store_floats(to + f * FG_PATCH + v * LANES, sum[f][v]);
}

/* Writes the patch at the corner of each plane of `basis`, and after those a patch for each filter
 * of `panels` panels. The `weights` are (panels, planes, FG_MIXED_FILTERS). */
TARGET static void mix(const fg_pooling *basis, const float *weights, ptrdiff_t panels,
                       float *patches)
{
    const ptrdiff_t rank = basis->count, gap = basis->plane_gap, step = basis->plane_step;
    for (int r = 0; r < FG_PATCH_ROWS; r++) {
        /* Past the tile's end a plane may hold denormal numbers, which are slow. */
        const float *row = basis->planes + least(r, basis->height - 1) * step;
        for (ptrdiff_t plane = 0; plane < rank; plane++)
            UNROLL for (int x = 0; x < FG_MAX_LANES; x += LANES)
                store_floats(patches + plane * FG_PATCH + r * FG_MAX_LANES + x,
                             load_floats(row + plane * gap + x));
    }

    ptrdiff_t fetched = 0;
    for (ptrdiff_t panel = 0; panel < panels; panel++) {
        float *to = patches + (rank + panel * FG_MIXED_FILTERS) * FG_PATCH;
        /* The planes are too many for the CPU to follow, so each panel fetches some of them. */
        for (; fetched * panels < rank * (panel + 1); fetched++)
            UNROLL for (int r = 0; r < FG_PATCH_ROWS; r++)
                prefetch_past(basis->planes, fetched * gap + r * step + basis->ahead);
        for (int at = 0; at < FG_PATCH; at += MIXED_VECTORS * LANES)
            mix_panel(patches + at, rank, weights, to + at);
        weights += rank * FG_MIXED_FILTERS;
    }
}
