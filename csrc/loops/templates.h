/* Prepares templates of counts for their distances: mirror images, and sketches. */
#pragma once

#include "distances.h"

/* to[i] = from[order[i]], where every 16 bytes are a histogram whose bins move as the first's do,
 * and whose bin 0 stays first. */
TARGET static void move_histograms(const uint8_t *from, const int64_t *order, ptrdiff_t length,
                                   uint8_t *to)
{
    uint8_t bins[16];
    for (int bin = 0; bin < 16; bin++)
        bins[bin] = (uint8_t)(order[bin] - order[0]);
    for (ptrdiff_t at = 0; at < length; at += 16) {
        const uint8_t *histogram = from + order[at];
#if LANES >= 8
        const __m128i counts = _mm_loadu_si128((const void *)histogram);
        const __m128i moved = _mm_shuffle_epi8(counts, _mm_loadu_si128((const void *)bins));
        _mm_storeu_si128((void *)(to + at), moved);
#elif defined(__aarch64__)
        vst1q_u8(to + at, vqtbl1q_u8(vld1q_u8(histogram), vld1q_u8(bins)));
#else
        for (int bin = 0; bin < 16; bin++)
            to[at + bin] = histogram[bins[bin]];
#endif
    }
}

INLINE void add_counts_as(const int size, const uint8_t *restrict counts, ptrdiff_t length,
                          float *restrict totals)
{
    for (ptrdiff_t at = 0; at < length; at++)
        totals[at] += (float)(int32_t)read_count(size, counts, at);
}

/* Adds counts of 1, 2 or 4 bytes, which are below 2^31, to their totals. */
TARGET static void add_counts(ptrdiff_t size, const uint8_t *counts, ptrdiff_t length,
                              float *totals)
{
    if (size == 1)
        add_counts_as(1, counts, length, totals);
    else if (size == 2)
        add_counts_as(2, counts, length, totals);
    else
        add_counts_as(4, counts, length, totals);
}

/* Writes round(sqrt(scale x total)), which must fit a byte, for a multiple of 16 totals. */
TARGET static void write_roots(const float *totals, ptrdiff_t length, float scale, uint8_t *to)
{
    typedef uint8_t quarter __attribute__((vector_size(LANES)));
    for (ptrdiff_t at = 0; at < length; at += LANES) {
        const floats roots = square_root(load_floats(totals + at) * scale) + 0.5f;
        const indices whole = __builtin_convertvector(roots, indices);
        const quarter rounded = __builtin_convertvector(whole, quarter);
        memcpy(to + at, &rounded, sizeof rounded);
    }
}
