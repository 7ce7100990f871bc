/* Direct convolution with any kernel, a block of rows and LANES columns at a time.
 *
 * Down one column of the kernel, neighbouring outputs read the same pixels. So those stay in a
 * ring of registers, and each tap costs one load for the whole block. A kernel of low rank
 * has its row filters applied first, and their results take the place of its columns. */
#pragma once

#include "output.h"

/* Whether the rows from *y on get a whole block, or the next one a block to itself. A last whole
 * block moves up to end at `count`, and computes some rows again. */
INLINE int next_block(const int rows, ptrdiff_t *y, ptrdiff_t count)
{
    if (count < rows || count - *y < rows / 2)
        return 0;
    *y = least(*y, count - rows);
    return 1;
}

/* Adds one column of taps to a block's sums. `column` is the first pixel that they read. */
INLINE void add_column(const int rows, const int parts, const float *taps, ptrdiff_t count,
                       const float *column, ptrdiff_t row_step, ptrdiff_t pitch,
                       floats sum[2][MOST_ROWS])
{
    const ptrdiff_t step = pitch * row_step;
    /* With a stride, the outputs share only every pitch-th tap's pixels. */
    for (ptrdiff_t phase = 0; phase < least(pitch, count); phase++) {
        const float *from = column + phase * row_step;
        floats ring[MOST_ROWS];
        UNROLL for (int r = 0; r < rows - 1; r++, from += step) {
            ring[r] = load_floats(from);
            IN_REGISTER(ring[r]);
        }
        for (ptrdiff_t tap = phase; tap < count;)
            UNROLL for (int turn = 0; turn < rows; turn++, tap += pitch, from += step) {
                if (tap >= count)
                    break;
                ring[(turn + rows - 1) % rows] = load_floats(from);
                UNROLL for (int part = 0; part < parts; part++)
                    UNROLL for (int r = 0; r < rows; r++)
                        sum[part][r] += ring[(turn + r) % rows] * taps[tap * parts + part];
            }
    }
}

/* Applies one row filter to `rows` rows of a strip. */
INLINE void filter_rows(const int rows, const float *taps, ptrdiff_t count, const float *strip,
                        ptrdiff_t row_step, const int64_t *offsets, floats *to)
{
    floats sum[MOST_ROWS] = {{0}};
    for (ptrdiff_t column = 0; column < count; column++)
        UNROLL for (int r = 0; r < rows; r++)
            sum[r] += load_floats(strip + r * row_step + offsets[column]) * taps[column];
    UNROLL for (int r = 0; r < rows; r++)
        to[r] = sum[r];
}

/* Fills a plane for each of a kernel's row filters, from `count` rows of the strip at x. */
NOT_INLINE void fill_planes(const fg_kernel *kernel, const fg_tile *tile, ptrdiff_t x,
                            ptrdiff_t count)
{
    const ptrdiff_t width = kernel->columns, step = tile->row_step;
    const ptrdiff_t top = tile->reach_y - (kernel->rows - 1) / 2;
    const int64_t *offsets = tile->offsets - (width - 1) / 2, *twins = tile->twins + top;
    floats *planes = (floats *)tile->work;
    /* Border rows repeat image rows, and so do their results. */
    ptrdiff_t first = 0, last = count;
    while (twins[first] - top > first && twins[first] - top < count)
        first++;
    while (twins[last - 1] - top < last - 1 && twins[last - 1] - top >= 0)
        last--;
    for (ptrdiff_t y = 0; y < last - first;) {
        const int whole = next_block(MOST_ROWS, &y, last - first);
        const float *from = tile->pixels + (top + first + y) * step + x;
        for (ptrdiff_t plane = 0; plane < kernel->rank; plane++) {
            const float *taps = kernel->row_taps + plane * width;
            floats *to = planes + plane * count + first + y;
            if (whole)
                filter_rows(MOST_ROWS, taps, width, from, step, offsets, to);
            else
                filter_rows(1, taps, width, from, step, offsets, to);
        }
        y += whole ? MOST_ROWS : 1;
    }
    for (floats *plane = planes; plane < planes + kernel->rank * count; plane += count) {
        for (ptrdiff_t y = 0; y < first; y++)
            plane[y] = plane[twins[y] - top];
        for (ptrdiff_t y = last; y < count; y++)
            plane[y] = plane[twins[y] - top];
    }
}

/* Computes and writes the block at (y, x), from the pixels or from the planes of its strip. */
INLINE void convolve_block(const int rows, const int has_real, const int has_imag,
                           const fg_kernel *kernel, const fg_tile *tile, const float *pixels,
                           const int64_t *offsets, ptrdiff_t plane_rows, ptrdiff_t y, ptrdiff_t x)
{
    const int parts = has_real + has_imag;
    const ptrdiff_t pitch = tile->pitch, column_taps = kernel->rows * parts;
    floats sum[2][MOST_ROWS] = {{{0}}};
    if (plane_rows)
        for (ptrdiff_t plane = 0; plane < kernel->rank; plane++)
            add_column(rows, parts, kernel->taps + plane * column_taps, kernel->rows,
                       tile->work + (plane * plane_rows + y * pitch) * LANES, LANES, pitch, sum);
    else if (pitch == 1 && kernel->rows == 3) /* So short a loop costs as much as its taps. */
        for (ptrdiff_t column = 0; column < kernel->columns; column++)
            add_column(rows, parts, kernel->taps + column * 3 * parts, 3,
                       pixels + y * tile->row_step + x + offsets[column], tile->row_step, 1, sum);
    else
        for (ptrdiff_t column = 0; column < kernel->columns; column++)
            add_column(rows, parts, kernel->taps + column * column_taps, kernel->rows,
                       pixels + y * pitch * tile->row_step + x + offsets[column], tile->row_step,
                       pitch, sum);
    write_block(rows, tile, 0, y, x, sum[!has_real], sum[has_real],
                (plane_rows ? 2 : 8) * FG_MAX_LANES);
}

INLINE void convolve_tile(const int rows, const int has_real, const int has_imag,
                          const fg_kernel *kernel, const fg_tile *tile)
{
    const float *pixels = tile->pixels + (tile->reach_y - (kernel->rows - 1) / 2) * tile->row_step;
    const int64_t *offsets = tile->offsets - (kernel->columns - 1) / 2;
    /* Planes serve one strip. Without them, blocks go along the rows, as memory does. */
    const ptrdiff_t plane_rows = kernel->rank ? (tile->height - 1) * tile->pitch + kernel->rows : 0;
    const ptrdiff_t width = plane_rows ? LANES : tile->width;
    for (ptrdiff_t left = 0; left < tile->width; left += width) {
        if (plane_rows)
            fill_planes(kernel, tile, left, plane_rows);
        for (ptrdiff_t y = 0; y < tile->height;) {
            const int whole = next_block(rows, &y, tile->height);
#define RUN(rows)                                                \
    for (ptrdiff_t x = left; x < left + width; x += LANES)       \
        convolve_block(rows, has_real, has_imag, kernel, tile, pixels, offsets, plane_rows, y, x)
            if (whole)
                RUN(rows);
            else
                RUN(1);
#undef RUN
            y += whole ? rows : 1;
        }
    }
}

/* For each of a kernel's row filters, the tile's `work` holds a vector for each row of pixels. */
TARGET static void direct(const fg_kernel *kernel, const fg_tile *tile)
{
    /* A block has as many rows as the 32 or 16 vector registers allow. */
    if (kernel->has_real && kernel->has_imag)
        convolve_tile(LANES == 16 ? 8 : 4, 1, 1, kernel, tile);
    else if (kernel->has_real)
        convolve_tile(LANES == 16 ? 8 : 7, 1, 0, kernel, tile);
    else
        convolve_tile(LANES == 16 ? 8 : 7, 0, 1, kernel, tile);
}
