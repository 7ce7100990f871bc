/* Direct convolution with any kernel, a bundle of rows and LANES columns at a time.
 *
 * A kernel of low rank has its row filters applied first, and their results take the place of its
 * columns. */
#pragma once

#include "flat.h"
#include "output.h"
#include "taps.h"

#define HALF_BUNDLE (FG_MAX_ROWS / 2)

/* Where a bundle starts. The last one moves up to end at `count`, and computes some rows again. */
INLINE ptrdiff_t bundle_at(const int rows, ptrdiff_t y, ptrdiff_t count)
{
    return count < rows ? 0 : least(y, count - rows);
}

/* Applies one row filter to a bundle of rows of a strip. */
INLINE void filter_rows(const int rows, const float *taps, ptrdiff_t count, const float *strip,
                        ptrdiff_t row_step, const int64_t *offsets, floats *to)
{
    floats sum[FG_MAX_ROWS] = {{0}};
    for (ptrdiff_t column = 0; column < count; column++)
        UNROLL for (int r = 0; r < rows; r++)
            sum[r] += load_floats(strip + r * row_step + offsets[column]) * taps[column];
    UNROLL for (int r = 0; r < rows; r++)
        to[r] = sum[r];
}

/* Fills a plane of `plane_rows` for each of a kernel's row filters, from the strip at x. */
NOT_INLINE void fill_planes(const fg_kernel *kernel, const fg_tile *tile, ptrdiff_t x,
                            ptrdiff_t plane_rows)
{
    const ptrdiff_t width = kernel->columns, step = tile->row_step;
    const ptrdiff_t count = rows_under(kernel, tile, tile->height);
    const ptrdiff_t top = tile->reach_y - (kernel->rows - 1) / 2;
    const int64_t *offsets = tile->offsets - (width - 1) / 2, *twins = tile->twins + top;
    floats *planes = (floats *)tile->work;
    /* Border rows repeat image rows, and so do their results. */
    ptrdiff_t first = 0, last = count;
    while (twins[first] - top > first && twins[first] - top < count)
        first++;
    while (twins[last - 1] - top < last - 1 && twins[last - 1] - top >= 0)
        last--;
    for (ptrdiff_t next = first; next < last; next += FG_MAX_ROWS) {
        const int is_half = last - next <= HALF_BUNDLE;
        const ptrdiff_t y = bundle_at(is_half ? HALF_BUNDLE : FG_MAX_ROWS, next, plane_rows);
        const float *from = tile->pixels + (top + y) * step + x;
        for (ptrdiff_t plane = 0; plane < kernel->rank; plane++) {
            const float *taps = kernel->row_taps + plane * width;
            floats *to = planes + plane * plane_rows + y;
            if (is_half)
                filter_rows(HALF_BUNDLE, taps, width, from, step, offsets, to);
            else
                filter_rows(FG_MAX_ROWS, taps, width, from, step, offsets, to);
        }
    }
    for (floats *plane = planes; plane < planes + kernel->rank * plane_rows; plane += plane_rows) {
        for (ptrdiff_t y = 0; y < first; y++)
            plane[y] = plane[twins[y] - top];
        for (ptrdiff_t y = last; y < plane_rows; y++)
            plane[y] = y < count ? plane[twins[y] - top] : spread(0);
    }
}

/* Computes and writes the outputs left..right-1 of rows top..bottom-1. Output (0, left) reads from
 * `pixels`. */
INLINE void convolve_as(const int rows, const int parts, const tap_columns *given,
                        const float *pixels, const fg_tile *tile, ptrdiff_t top, ptrdiff_t bottom,
                        ptrdiff_t left, ptrdiff_t right, ptrdiff_t ahead)
{
    const tap_columns in = *given; /* A copy, which the stores cannot change. */
    for (ptrdiff_t next = top; next < bottom; next += rows) {
        const ptrdiff_t y = bundle_at(rows, next, tile->height);
        for (ptrdiff_t x = left; x < right; x += LANES) {
            floats sum[2][FG_MAX_ROWS] = {{{0}}};
            add_columns(rows, parts, &in, pixels + y * in.pitch * in.row_step + (x - left), sum);
            write_bundle(rows, tile, 0, y, x, sum[0], sum[1], ahead);
        }
    }
}

/* Whole bundles take every row but a rest that fits half a bundle. */
INLINE ptrdiff_t rows_in_whole_bundles(const fg_tile *tile)
{
    const ptrdiff_t rest = tile->height % FG_MAX_ROWS;
    return tile->height - (rest <= HALF_BUNDLE ? rest : 0);
}

NOT_INLINE void convolve_whole(ptrdiff_t parts, const tap_columns *in, const float *pixels,
                               const fg_tile *tile, ptrdiff_t left, ptrdiff_t right,
                               ptrdiff_t ahead)
{
    const ptrdiff_t bottom = rows_in_whole_bundles(tile);
    const int two_part_rows = REGISTERS == 32 ? FG_MAX_ROWS : HALF_BUNDLE;
    if (parts == 2)
        convolve_as(two_part_rows, 2, in, pixels, tile, 0, bottom, left, right, ahead);
    else
        convolve_as(FG_MAX_ROWS, 1, in, pixels, tile, 0, bottom, left, right, ahead);
}

NOT_INLINE void convolve_rest(ptrdiff_t parts, const tap_columns *in, const float *pixels,
                              const fg_tile *tile, ptrdiff_t left, ptrdiff_t right, ptrdiff_t ahead)
{
    const ptrdiff_t top = rows_in_whole_bundles(tile);
    if (parts == 2)
        convolve_as(HALF_BUNDLE, 2, in, pixels, tile, top, tile->height, left, right, ahead);
    else
        convolve_as(HALF_BUNDLE, 1, in, pixels, tile, top, tile->height, left, right, ahead);
}

INLINE void convolve(ptrdiff_t parts, const tap_columns *in, const float *pixels,
                     const fg_tile *tile, ptrdiff_t left, ptrdiff_t right, ptrdiff_t ahead)
{
    convolve_whole(parts, in, pixels, tile, left, right, ahead);
    if (rows_in_whole_bundles(tile) < tile->height)
        convolve_rest(parts, in, pixels, tile, left, right, ahead);
}

/* The tile has pixels for at least FG_MAX_ROWS rows of outputs. For each of a kernel's row filters,
 * its `work` holds a bundle's width for each row of pixels. */
TARGET static void direct(const fg_kernel *kernel, const fg_tile *given)
{
    fg_tile tile = *given;
    if (tile.form == FG_IMAG) /* The taps are just the imaginary part, so the sums are real. */
        tile.form = FG_REAL;
    tap_columns in = {
        .offsets = tile.offsets - (kernel->columns - 1) / 2,
        .columns = kernel->columns,
        .row_step = tile.row_step,
        .pitch = tile.pitch,
        .taps = kernel->taps,
        .rows = kernel->rows,
        .phase_taps = kernel->rows / tile.pitch,
        .longer_phases = kernel->rows % tile.pitch,
    };
    if (tile.height <= FG_FLAT_ROWS) {
        convolve_flat(kernel, &tile, in);
        return;
    }
    if (!kernel->rank) { /* Bundles go along the rows, as memory does. */
        const float *pixels = tile.pixels + (tile.reach_y - (kernel->rows - 1) / 2) * in.row_step;
        convolve(kernel->parts, &in, pixels, &tile, 0, tile.width, 8 * FG_MAX_LANES);
        return;
    }

    /* The planes serve one strip at a time. */
    const ptrdiff_t height = tile.height < FG_MAX_ROWS ? FG_MAX_ROWS : tile.height;
    const ptrdiff_t plane_rows = rows_under(kernel, &tile, height);
    int64_t plane_offsets[FG_MAX_RANK];
    read_planes(&in, plane_offsets, kernel->rank, plane_rows, LANES);
    for (ptrdiff_t x = 0; x < tile.width; x += LANES) {
        fill_planes(kernel, &tile, x, plane_rows);
        convolve(kernel->parts, &in, tile.work, &tile, x, x + LANES, 2 * FG_MAX_LANES);
    }
}
