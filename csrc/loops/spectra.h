/* Lays out the FFT engine's spectra, and multiplies them.
 *
 * A spectrum lies in the order that the product reads it: (strip, row, alias, part, lane). A real
 * spectrum has one part, and a complex one has two. */
#pragma once

#include "butterflies.h"

/* A vector from x on, in a row that wraps round at `length`. It may read a vector past each end. */
INLINE floats load_rolled(const float *row, ptrdiff_t x, ptrdiff_t length)
{
    if (x >= length)
        return load_floats(row + x - length);
    if (x + LANES <= length)
        return load_floats(row + x);
    const indices is_before = LANE_NUMBERS < (int)(length - x);
    return WHERE(is_before, load_floats(row + x), load_floats(row + x - length));
}

/* Fills a strip with the conjugates of the pixels from (top, left) on, wrapping round both axes.
 * The source's rows lie `step` apart, and a gap of 0 means that they are real. */
TARGET static void gather_strip(fg_row source, ptrdiff_t step, ptrdiff_t rows, ptrdiff_t columns,
                                ptrdiff_t top, ptrdiff_t left, float *strip)
{
    for (ptrdiff_t index = 0, y = top; index < rows; index++, strip += FG_STRIP_ROW) {
        const float *row = source.real + y * step;
        prefetch_past(row, left + 2 * FG_MAX_LANES);
        UNROLL for (int lane = 0; lane < FG_MAX_LANES; lane += LANES) {
            numbers pixels = {load_rolled(row, left + lane, columns), spread(0)};
            if (source.gap)
                pixels.imag = -load_rolled(row + source.gap, left + lane, columns);
            store_numbers(strip + lane, FG_MAX_LANES, pixels);
        }
        y = y + 1 < rows ? y + 1 : 0;
    }
}

/* Writes `count` numbers of a row into a spectrum, whose strips lie `step` apart. They are the
 * conjugates of those from `first` on or, if `is_backward`, the numbers from `first` down. */
TARGET static void arrange_row(fg_row row, ptrdiff_t first, ptrdiff_t count, ptrdiff_t is_backward,
                               ptrdiff_t parts, float *to, ptrdiff_t step)
{
    for (ptrdiff_t x = 0; x < count; x += FG_MAX_LANES, to += step)
        UNROLL for (int lane = 0; lane < FG_MAX_LANES; lane += LANES) {
            numbers value;
            if (is_backward) {
                value = load_numbers(row.real + first - x - lane - (LANES - 1), row.gap);
                value.real = SHUFFLE(value.real, value.real, BACKWARD);
                value.imag = SHUFFLE(value.imag, value.imag, BACKWARD);
            } else {
                value = load_numbers(row.real + first + x + lane, row.gap);
                value.imag = -value.imag;
            }
            store_floats(to + lane, value.real);
            if (parts == 2)
                store_floats(to + lane + FG_MAX_LANES, value.imag);
        }
}

/* Writes one strip of a separable filter's spectrum, which is a sum of two outer products.
 * `across` is (row_aliases, 2, lanes), and `down` is (rows, 2). */
TARGET static void multiply_out(const float *across, const float *down, ptrdiff_t rows,
                                ptrdiff_t row_aliases, float *gains)
{
    for (ptrdiff_t alias = 0; alias < row_aliases; alias++) {
        floats factors[2][FG_MAX_LANES / LANES];
        memcpy(factors, across + alias * FG_STRIP_ROW, sizeof factors);
        for (ptrdiff_t y = 0; y < rows; y++) {
            const float first = down[2 * y], second = down[2 * y + 1];
            float *to = gains + (y * row_aliases + alias) * FG_MAX_LANES;
            UNROLL for (int v = 0; v < FG_MAX_LANES / LANES; v++)
                store_floats(to + v * LANES, factors[0][v] * first + factors[1][v] * second);
        }
    }
}

/* Changes the signs in a row, which has room for whole vectors. */
TARGET static void negate(float *row, ptrdiff_t count)
{
    for (ptrdiff_t x = 0; x < count; x += LANES)
        store_floats(row + x, -load_floats(row + x));
}

INLINE void sum_aliases_as(const int parts, const float *image, const float *gains,
                           ptrdiff_t aliases, ptrdiff_t rows, float *strip)
{
    for (ptrdiff_t y = 0; y < rows; y++) {
        numbers sum[FG_MAX_LANES / LANES] = {{{0}, {0}}};
        for (ptrdiff_t alias = 0; alias < aliases; alias++) {
            UNROLL for (int v = 0; v < FG_MAX_LANES / LANES; v++) {
                const float *pixels = image + v * LANES, *gain = gains + v * LANES;
                if (parts == 1)
                    sum[v] = plus(sum[v], real_product(pixels, gain));
                else
                    sum[v] = plus(sum[v], times(stream_numbers(pixels), stream_numbers(gain)));
            }
            image += FG_STRIP_ROW;
            gains += parts * FG_MAX_LANES;
        }
        const ptrdiff_t row = (y & (FG_RADIX - 1)) * (rows >> 3) + (y >> 3);
        UNROLL for (int v = 0; v < FG_MAX_LANES / LANES; v++)
            store_numbers(strip + row * FG_STRIP_ROW + v * LANES, FG_MAX_LANES, sum[v]);
    }
}

/* Fills a strip with the product of a tile's spectrum and a filter's. With a stride, the
 * frequencies that are aliases on the lattice are added up, which is exact. */
TARGET static void sum_aliases(const float *image, const float *gains, ptrdiff_t parts,
                               ptrdiff_t aliases, ptrdiff_t rows, float *strip)
{
    if (parts == 1)
        sum_aliases_as(1, image, gains, aliases, rows, strip);
    else
        sum_aliases_as(2, image, gains, aliases, rows, strip);
}
