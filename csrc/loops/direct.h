/* Direct convolution with any kernel, a block of rows and LANES columns at a time.
 *
 * Down one column of the kernel, neighbouring outputs read the same pixels. So the column is taken
 * in *runs* of a few taps, which load each pixel once for the whole block. A kernel of low rank has
 * its row filters applied first, and their results take the place of its columns. */
#pragma once

#include "output.h"

#define LONGEST_RUN 8

/* What the columns of a kernel read, and their taps. */
typedef struct {
    const int64_t *offsets; /* from a block's first pixel to each column's */
    ptrdiff_t columns, row_step, pitch;
    const float *taps;
    ptrdiff_t rows;
    /* With a stride, outputs share only every pitch-th tap's pixels. Such taps form a *phase*.
     * Each has `phase_taps` of them, and the first `longer_phases` have one more. */
    ptrdiff_t phase_taps, longer_phases;
} tap_columns;

/* Where a block starts. The last one moves up to end at `count`, and computes some rows again. */
INLINE ptrdiff_t block_at(const int rows, ptrdiff_t y, ptrdiff_t count)
{
    return count < rows ? 0 : least(y, count - rows);
}

/* Adds a run of each column's taps, from tap `first` on, to a block's sums. Its `length` is a
 * constant, so this is straight-line code, and every compiler keeps the pixels in registers. */
INLINE void add_run(const int rows, const int parts, const int length, const tap_columns *in,
                    const float *block, ptrdiff_t first, floats sum[2][FG_MAX_ROWS])
{
    const ptrdiff_t step = in->pitch * in->row_step;
    block += first * in->row_step;
    for (ptrdiff_t column = 0; column < in->columns; column++) {
        const float *from = block + in->offsets[column];
        const float *tap = in->taps + (column * in->rows + first) * parts;
        floats pixels[FG_MAX_ROWS + LONGEST_RUN - 1];
        UNROLL for (int r = 0; r < rows - 1; r++) {
            pixels[r] = load_floats(from);
            IN_REGISTER(pixels[r]);
            STEP(from, step);
        }
        UNROLL for (int t = 0; t < length; t++) {
            UNROLL for (int r = 0; r < rows; r++) {
                if (r == rows - 1) { /* By now the oldest pixel's register is free. */
                    pixels[t + r] = load_floats(from);
                    IN_REGISTER(pixels[t + r]);
                }
                UNROLL for (int part = 0; part < parts; part++)
                    sum[part][r] += pixels[t + r] * tap[part];
            }
            STEP(from, step);
            STEP(tap, in->pitch * parts);
        }
    }
}

/* Adds every tap to the sums of the block whose first pixel is at `block`. */
INLINE void add_columns(const int rows, const int parts, const tap_columns *in, const float *block,
                        floats sum[2][FG_MAX_ROWS])
{
    for (ptrdiff_t phase = 0; phase < least(in->pitch, in->rows); phase++) {
        ptrdiff_t first = phase, left = in->phase_taps + (phase < in->longer_phases);
        while (left) {
            /* The last two runs are about equal, since a short one shares few loads. */
            const ptrdiff_t half = (left + 1) / 2;
            const ptrdiff_t length = left <= LONGEST_RUN ? left : least(LONGEST_RUN, half);
#define RUN(length)                                          \
    case length:                                             \
        add_run(rows, parts, length, in, block, first, sum); \
        break;
            switch (length) {
                RUN(1) RUN(2) RUN(3) RUN(4) RUN(5) RUN(6) RUN(7) RUN(8)
            }
#undef RUN
            first += length * in->pitch;
            left -= length;
        }
    }
}

/* Applies one row filter to a block of rows of a strip. */
INLINE void filter_rows(const float *taps, ptrdiff_t count, const float *strip, ptrdiff_t row_step,
                        const int64_t *offsets, floats *to)
{
    floats sum[FG_MAX_ROWS] = {{0}};
    for (ptrdiff_t column = 0; column < count; column++)
        UNROLL for (int r = 0; r < FG_MAX_ROWS; r++)
            sum[r] += load_floats(strip + r * row_step + offsets[column]) * taps[column];
    UNROLL for (int r = 0; r < FG_MAX_ROWS; r++)
        to[r] = sum[r];
}

/* The rows of pixels that `height` rows of outputs read. */
INLINE ptrdiff_t rows_under(const fg_kernel *kernel, const fg_tile *tile, ptrdiff_t height)
{
    return (height - 1) * tile->pitch + kernel->rows;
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
        const ptrdiff_t y = block_at(FG_MAX_ROWS, next, plane_rows);
        const float *from = tile->pixels + (top + y) * step + x;
        for (ptrdiff_t plane = 0; plane < kernel->rank; plane++)
            filter_rows(kernel->row_taps + plane * width, width, from, step, offsets,
                        planes + plane * plane_rows + y);
    }
    for (floats *plane = planes; plane < planes + kernel->rank * plane_rows; plane += plane_rows) {
        for (ptrdiff_t y = 0; y < first; y++)
            plane[y] = plane[twins[y] - top];
        for (ptrdiff_t y = last; y < plane_rows; y++)
            plane[y] = y < count ? plane[twins[y] - top] : spread(0);
    }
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

/* Computes and writes the outputs left..right-1 of every row. Output (0, 0) reads from `pixels`. */
INLINE void convolve_as(const int rows, const int parts, const tap_columns *given,
                        const float *pixels, const fg_tile *tile, ptrdiff_t left, ptrdiff_t right,
                        ptrdiff_t ahead)
{
    const tap_columns in = *given; /* A copy, which the stores cannot change. */
    for (ptrdiff_t next = 0; next < tile->height; next += rows) {
        const ptrdiff_t y = block_at(rows, next, tile->height);
        for (ptrdiff_t x = left; x < right; x += LANES) {
            floats sum[2][FG_MAX_ROWS] = {{{0}}};
            add_columns(rows, parts, &in, pixels + y * in.pitch * in.row_step + (x - left), sum);
            write_block(rows, tile, 0, y, x, sum[0], sum[1], ahead);
        }
    }
}

NOT_INLINE void convolve(ptrdiff_t parts, const tap_columns *in, const float *pixels,
                         const fg_tile *tile, ptrdiff_t left, ptrdiff_t right, ptrdiff_t ahead)
{
    /* A block has as many rows as the 32 or 16 vector registers allow. */
    if (parts == 2)
        convolve_as(LANES == 16 ? 8 : 4, 2, in, pixels, tile, left, right, ahead);
    else
        convolve_as(8, 1, in, pixels, tile, left, right, ahead);
}

INLINE void filter_flat_as(const int vectors, const tap_columns *in, ptrdiff_t parts,
                           ptrdiff_t part, const float *block, floats *to)
{
    floats sum[FG_MAX_ROWS] = {{0}};
    for (ptrdiff_t row = 0; row < in->rows; row++)
        for (ptrdiff_t column = 0; column < in->columns; column++) {
            const float *from = block + row * in->row_step + in->offsets[column];
            const float tap = in->taps[(column * in->rows + row) * parts + part];
            UNROLL for (int v = 0; v < vectors; v++)
                sum[v] += load_floats(from + v * LANES) * tap;
        }
    UNROLL for (int v = 0; v < vectors; v++)
        to[v] = sum[v];
}

/* Applies one part of the taps to a flat block: up to FG_MAX_ROWS vectors, side by side in a row
 * that has `width` outputs left. */
NOT_INLINE void filter_flat(const tap_columns *in, ptrdiff_t parts, ptrdiff_t part,
                            const float *block, ptrdiff_t width, floats *to)
{
    if (width <= 2 * LANES)
        filter_flat_as(2, in, parts, part, block, to);
    else if (width <= 4 * LANES)
        filter_flat_as(4, in, parts, part, block, to);
    else
        filter_flat_as(FG_MAX_ROWS, in, parts, part, block, to);
}

/* Like `fill_planes`, but each row of a plane is a flat block. */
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
                    __builtin_memcpy(plane[y], plane[twin], sizeof *plane);
                else
                    filter_flat(&in, 1, 0, from, tile->width - x, plane[y]);
            }
    }
}

/* A tile of very few rows would waste most of an upright block, so its blocks lie flat. The last
 * one reads past the end of a row, into the spare rows and the work space. */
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
            const float *block = strip + y * in.pitch * in.row_step;
            for (ptrdiff_t part = 0; part < kernel->parts; part++)
                filter_flat(&in, kernel->parts, part, block, tile->width - left, sum[part]);
            for (ptrdiff_t v = 0, x = left; x < least(left + span, tile->width); v++, x += LANES)
                write_block(1, tile, 0, y, x, sum[0] + v, sum[1] + v, 8 * FG_MAX_LANES);
        }
    }
}

/* The tile has pixels for at least FG_MAX_ROWS rows of outputs. For each of a kernel's row filters,
 * its `work` holds a block's width for each row of pixels. */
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
    if (!kernel->rank) { /* Blocks go along the rows, as memory does. */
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
