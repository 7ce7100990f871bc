/* Radix-8 steps, by which the FFT engine splits a long transform as Cooley and Tukey do.
 *
 * Down the columns, `split` comes before the short transforms. Along the rows, `join` comes after
 * them. A long transform has eight parts, and `part` is the length of one. `twiddles` is a table of
 * twiddle factors from transforms.py. */
#pragma once

#include "fourier.h"

/* How many floats ahead to fetch spectra, which stream in from beyond the second-level cache. */
#define STREAM_AHEAD 1024

INLINE numbers stream_numbers(const float *from)
{
    prefetch_past(from, STREAM_AHEAD);
    prefetch_past(from, STREAM_AHEAD + FG_MAX_LANES);
    return load_numbers(from, FG_MAX_LANES);
}

/* Some lanes of a row of a tile's spectrum, times those of a filter's real spectrum. */
INLINE numbers real_product(const float *image, const float *gains)
{
    const numbers pixels = stream_numbers(image);
    const floats gain = load_floats(gains);
    prefetch_past(gains, STREAM_AHEAD);
    return (numbers){pixels.real * gain, pixels.imag * gain};
}

/* Transforms eight terms, twiddles the results, and writes them `step` floats apart. */
INLINE void write_split(numbers terms[FG_RADIX], const float *twiddles, float *to, ptrdiff_t step)
{
    transform_8(terms);
    store_numbers(to, FG_MAX_LANES, terms[0]);
    UNROLL for (int r = 1; r < FG_RADIX; r++) {
        const numbers twiddle = {spread(twiddles[2 * r - 2]), spread(twiddles[2 * r - 1])};
        STEP(to, step);
        store_numbers(to, FG_MAX_LANES, times(terms[r], twiddle));
    }
}

/* Splits the columns of a strip in place. Row r x part + k gets term k of the short transform that
 * gives rows r, 8 + r, 16 + r... */
TARGET static void split(float *strip, ptrdiff_t part, const float *twiddles)
{
    const ptrdiff_t step = part * FG_STRIP_ROW;
    for (ptrdiff_t k = 0; k < part; k++, twiddles += 2 * (FG_RADIX - 1))
        for (int lane = 0; lane < FG_MAX_LANES; lane += LANES) {
            float *const first = strip + k * FG_STRIP_ROW + lane;
            const float *from = first;
            numbers terms[FG_RADIX] = {load_numbers(from, FG_MAX_LANES)};
            UNROLL for (int q = 1; q < FG_RADIX; q++) {
                STEP(from, step);
                terms[q] = load_numbers(from, FG_MAX_LANES);
            }
            write_split(terms, twiddles, first, step);
        }
}

/* Multiplies a strip of a tile's spectrum by a real one, and splits the product in the same pass.
 * Spectra have their rows in the order that they are read: row q x part + k lies at 8 k + q. */
TARGET static void split_product(const float *image, const float *gains, ptrdiff_t part,
                                 const float *twiddles, float *strip)
{
    for (ptrdiff_t k = 0; k < part; k++, twiddles += 2 * (FG_RADIX - 1)) {
        for (int lane = 0; lane < FG_MAX_LANES; lane += LANES) {
            numbers terms[FG_RADIX];
            UNROLL for (int q = 0; q < FG_RADIX; q++)
                terms[q] =
                    real_product(image + q * FG_STRIP_ROW + lane, gains + q * FG_MAX_LANES + lane);
            write_split(terms, twiddles, strip + k * FG_STRIP_ROW + lane, part * FG_STRIP_ROW);
        }
        image += FG_RADIX * FG_STRIP_ROW;
        gains += FG_RADIX * FG_MAX_LANES;
    }
}

/* A vector of terms: from FFTW, which writes each number's parts as a pair, or from a row. */
INLINE numbers load_terms(const int in_pairs, const float *from, ptrdiff_t gap)
{
    if (!in_pairs)
        return load_numbers(from, gap);
    const floats low = load_floats(from), high = load_floats(from + LANES);
    return (numbers){SHUFFLE(low, high, EVENS), SHUFFLE(low, high, ODDS)};
}

/* Joins eight transforms that lie end to end. Both rows need a spare vector. Where `part` is not
 * whole vectors, each store spills into a place that a later one fills, which is why the last
 * vector goes first. */
INLINE void join_as(const int in_pairs, const float *parts, ptrdiff_t gap, ptrdiff_t part,
                    const float *twiddles, fg_row row)
{
    const ptrdiff_t size = in_pairs ? 2 : 1;
    for (ptrdiff_t k = (part - 1) & -LANES; k >= 0; k -= LANES) {
        const ptrdiff_t lane = k & (FG_MAX_LANES - 1);
        const float *twiddle = twiddles + (k - lane) * 2 * (FG_RADIX - 1) + lane;
        const float *from = parts + size * k;
        numbers terms[FG_RADIX] = {load_terms(in_pairs, from, gap)};
        UNROLL for (int r = 1; r < FG_RADIX; r++, twiddle += FG_STRIP_ROW) {
            STEP(from, size * part);
            terms[r] = times(load_terms(in_pairs, from, gap), load_numbers(twiddle, FG_MAX_LANES));
        }
        transform_8(terms);
        float *to = row.real + k;
        UNROLL for (int q = 0; q < FG_RADIX; q++) {
            store_numbers(to, row.gap, terms[q]);
            STEP(to, part);
        }
    }
}

/* Joins FFTW's results, for `count` long transforms that lie end to end. */
TARGET static void join_pairs(const float *pairs, ptrdiff_t part, ptrdiff_t count,
                              const float *twiddles, fg_row to)
{
    for (ptrdiff_t index = 0; index < count; index++) {
        join_as(1, pairs, 0, part, twiddles, to);
        pairs += 2 * FG_RADIX * part;
        to.real += FG_RADIX * part;
    }
}

TARGET static void join(fg_row from, ptrdiff_t part, const float *twiddles, fg_row to)
{
    join_as(0, from.real, from.gap, part, twiddles, to);
}
