/* Mixes the responses to a basis into those of the other filters: a matrix product, one patch at a
 * time. */
#pragma once

#include "vectors.h"

/* The vectors whose sums for FG_MIXED_FILTERS filters fit the 32 or 16 registers. */
#define MIXED_VECTORS (REGISTERS == 32 ? 4 : 2)

/* Where float `at` of a patch lies in the first plane. */
INLINE const float *place_in(const float *const rows[FG_PATCH_ROWS], int at)
{
    return rows[at / FG_MAX_LANES] + at % FG_MAX_LANES;
}

/* Mixes some vectors of a panel's patches, from float `at` on. */
INLINE void mix_panel(const float *const rows[FG_PATCH_ROWS], const int at, ptrdiff_t rank,
                      ptrdiff_t gap, const float *weights, float scale, float *to)
{
    floats sum[FG_MIXED_FILTERS][MIXED_VECTORS] = {{{0}}};
    for (ptrdiff_t plane = 0; plane < rank; plane++, weights += FG_MIXED_FILTERS) {
        floats values[MIXED_VECTORS];
        UNROLL for (int v = 0; v < MIXED_VECTORS; v++) {
            values[v] = load_floats(place_in(rows, at + v * LANES) + plane * gap);
            IN_REGISTER(values[v]);
        }
        UNROLL for (int f = 0; f < FG_MIXED_FILTERS; f++)
            UNROLL for (int v = 0; v < MIXED_VECTORS; v++)
                sum[f][v] += values[v] * weights[f];
    }
    UNROLL for (int f = 0; f < FG_MIXED_FILTERS; f++)
        UNROLL for (int v = 0; v < MIXED_VECTORS; v++)
            store_floats(to + f * FG_PATCH + at + v * LANES, sum[f][v] * scale);
}

/* Writes the patch at the corner of each plane of `basis`, and after those a patch for each filter
 * of `panels` panels, all times `scale`. The `weights` are (panels, planes, FG_MIXED_FILTERS). */
TARGET static void mix(const fg_pooling *basis, const float *weights, ptrdiff_t panels, float scale,
                       float *patches)
{
    const ptrdiff_t rank = basis->count, gap = basis->plane_gap, step = basis->plane_step;
    /* Past the tile's end a plane may hold denormal numbers, which are slow. */
    const float *rows[FG_PATCH_ROWS];
    UNROLL for (int r = 0; r < FG_PATCH_ROWS; r++)
        rows[r] = basis->planes + least(r, basis->height - 1) * step;

    for (ptrdiff_t plane = 0; plane < rank; plane++)
        UNROLL for (int at = 0; at < FG_PATCH; at += LANES)
            store_floats(patches + plane * FG_PATCH + at,
                         load_floats(place_in(rows, at) + plane * gap) * scale);

    ptrdiff_t fetched = 0;
    for (ptrdiff_t panel = 0; panel < panels; panel++) {
        float *to = patches + (rank + panel * FG_MIXED_FILTERS) * FG_PATCH;
        /* The planes are too many for the CPU to follow, so each panel fetches some of them. */
        for (; fetched * panels < rank * (panel + 1); fetched++)
            UNROLL for (int r = 0; r < FG_PATCH_ROWS; r++)
                prefetch_past(basis->planes, fetched * gap + r * step + basis->ahead);
        UNROLL for (int at = 0; at < FG_PATCH; at += MIXED_VECTORS * LANES)
            mix_panel(rows, at, rank, gap, weights, scale, to);
        weights += rank * FG_MIXED_FILTERS;
    }
}
