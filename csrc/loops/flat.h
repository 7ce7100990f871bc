/* The direct engine on a tile of very few rows. It would waste most of an upright bundle, so its
 * bundles lie *flat*: up to FG_MAX_ROWS vectors, side by side in a row. */
#pragma once

#include "output.h"
#include "taps.h"

INLINE void filter_flat_as(const int vectors, const tap_columns *in, ptrdiff_t parts,
                           ptrdiff_t part, const float *bundle, floats *to)
{
    floats sum[FG_MAX_ROWS] = {{0}};
    for (ptrdiff_t row = 0; row < in->rows; row++)
        for (ptrdiff_t column = 0; column < in->columns; column++) {
            const float *from = bundle + row * in->row_step + in->offsets[column];
            const float tap = in->taps[(column * in->rows + row) * parts + part];
            UNROLL for (int v = 0; v < vectors; v++)
                sum[v] += load_floats(from + v * LANES) * tap;
        }
    UNROLL for (int v = 0; v < vectors; v++)
        to[v] = sum[v];
}

/* Applies one part of the taps to a bundle, in a row that has `width` outputs left. */
NOT_INLINE void filter_flat(const tap_columns *in, ptrdiff_t parts, ptrdiff_t part,
                            const float *bundle, ptrdiff_t width, floats *to)
{
    if (width <= 2 * LANES)
        filter_flat_as(2, in, parts, part, bundle, to);
    else if (width <= 4 * LANES)
        filter_flat_as(4, in, parts, part, bundle, to);
    else
        filter_flat_as(FG_MAX_ROWS, in, parts, part, bundle, to);
}

/* Fills a plane of `plane_rows` bundles for each of a kernel's row filters, from the strip at x. */
INLINE void fill_flat_planes(const fg_kernel *kernel, const fg_tile *tile, ptrdiff_t x,
                             ptrdiff_t plane_rows)
{
    const ptrdiff_t width = kernel->columns, top = tile->reach_y - (kernel->rows - 1) / 2;
    tap_columns in = {.offsets = tile->offsets - (width - 1) / 2, .columns = width, .rows = 1};
    floats(*plane)[FG_MAX_ROWS] = (void *)tile->work;
    for (ptrdiff_t index = 0; index < kernel->rank; index++, plane += plane_rows) {
        in.taps = kernel->row_taps + index * width;
        for (int repeats = 0; repeats <= 1; repeats++) /* Rows come before their twins. */
            for (ptrdiff_t y = 0; y < plane_rows; y++) {
                const ptrdiff_t twin = tile->twins[top + y] - top;
                if ((twin != y && twin >= 0 && twin < plane_rows) != repeats)
                    continue;
                const float *from = tile->pixels + (top + y) * tile->row_step + x;
                if (repeats)
                    memcpy(plane[y], plane[twin], sizeof *plane);
                else
                    filter_flat(&in, 1, 0, from, tile->width - x, plane[y]);
            }
    }
}

/* The last bundle reads past the end of a row, into the spare rows and the work space. */
NOT_INLINE void convolve_flat(const fg_kernel *kernel, const fg_tile *tile, tap_columns in)
{
    const ptrdiff_t span = FG_MAX_ROWS * LANES, plane_rows = rows_under(kernel, tile, tile->height);
    const float *pixels = tile->pixels + (tile->reach_y - (kernel->rows - 1) / 2) * in.row_step;
    int64_t plane_offsets[FG_MAX_RANK];
    if (kernel->rank)
        read_planes(&in, plane_offsets, kernel->rank, plane_rows, span);
    floats sum[2][FG_MAX_ROWS] = {{{0}}};
    for (ptrdiff_t left = 0; left < tile->width; left += span) {
        const float *strip = kernel->rank ? tile->work : pixels + left;
        fill_flat_planes(kernel, tile, left, plane_rows);
        for (ptrdiff_t y = 0; y < tile->height; y++) {
            const float *bundle = strip + y * in.pitch * in.row_step;
            for (ptrdiff_t part = 0; part < kernel->parts; part++)
                filter_flat(&in, kernel->parts, part, bundle, tile->width - left, sum[part]);
            for (ptrdiff_t v = 0, x = left; x < least(left + span, tile->width); v++, x += LANES)
                write_bundle(1, tile, 0, y, x, sum[0] + v, sum[1] + v, 8 * FG_MAX_LANES);
        }
    }
}
