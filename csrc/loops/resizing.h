/* One pass of a resize: weighted sums of an image's rows. */
#pragma once

#include "vectors.h"

#define RESAMPLE_BUNDLE (2 * LANES)

/* Sums are doubles, so that a flat area comes out exactly flat. */
INLINE void resample_bundle(const int is_bytes, const ptrdiff_t width, const char *row,
                            ptrdiff_t row_step, const double *weights, ptrdiff_t taps, float *out,
                            ptrdiff_t count)
{
    double sums[RESAMPLE_BUNDLE] = {0};
    for (ptrdiff_t tap = 0; tap < taps; tap++, row += row_step)
        for (ptrdiff_t x = 0; x < width; x++)
            sums[x] += weights[tap] * (is_bytes ? (double)(int32_t)((const uint8_t *)row)[x]
                                                : (double)((const float *)row)[x]);
    for (ptrdiff_t x = 0; x < width; x++)
        out[x * count] = (float)sums[x];
}

INLINE void resample_as(const int is_bytes, const fg_resampling *job)
{
    const ptrdiff_t size = is_bytes ? 1 : sizeof(float), count = job->count, width = job->width;
    for (ptrdiff_t y = 0; y < count; y++) {
        const char *row = (const char *)job->pixels + job->firsts[y] * job->row_step;
        const double *weights = job->weights + y * job->taps;
        if (width < RESAMPLE_BUNDLE) {
            resample_bundle(is_bytes, width, row, job->row_step, weights, job->taps, job->out + y,
                            count);
            continue;
        }
        for (ptrdiff_t next = 0; next < width; next += RESAMPLE_BUNDLE) {
            /* The last bundle overlaps the one before it. */
            const ptrdiff_t x = next + RESAMPLE_BUNDLE > width ? width - RESAMPLE_BUNDLE : next;
            resample_bundle(is_bytes, RESAMPLE_BUNDLE, row + x * size, job->row_step, weights,
                            job->taps, job->out + x * count + y, count);
        }
    }
}

TARGET static void resample(const fg_resampling *job)
{
    if (job->is_bytes)
        resample_as(1, job);
    else
        resample_as(0, job);
}
