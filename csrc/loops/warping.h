/* Turns and scales an image by bilinear interpolation. Beyond the image, its edge is repeated. */
#pragma once

#include "vectors.h"

/* Where a vector of points lies along one axis. */
typedef struct {
    indices before, after; /* the pixels on either side */
    floats fraction;       /* how far past the first of them */
} positions;

/* Of the points first, first + step... Places are doubles, since floats would move the points. */
INLINE positions positions_of(double first, double step, ptrdiff_t length)
{
    const wide_doubles places = first + step * (wide_doubles){EACH_LANE(SAME)};
    const indices whole = __builtin_convertvector(places, indices);
    const wide_doubles rest = places - __builtin_convertvector(whole, wide_doubles);
    const floats fraction = __builtin_convertvector(rest, floats);
    const indices last = (int32_t)length - 1 - (indices){0};
    const indices is_inside = (whole >= 0) & (whole < last) & (fraction >= 0);
    const indices before = WHERE(whole < last, whole, last) & (whole >= 0);
    return (positions){before, before - is_inside, fraction};
}

INLINE floats gather(const float *pixels, indices places)
{
#define PIXEL(lane) pixels[places[lane]]
    return (floats){EACH_LANE(PIXEL)};
#undef PIXEL
}

/* Between equal values this is exact, so a flat area stays flat. */
INLINE floats between(floats first, floats second, floats fraction)
{
    return first + (second - first) * fraction;
}

/* The image has fewer than 2^31 pixels, and no point lies that far away. */
TARGET static void warp(const fg_warping *given)
{
    const fg_warping job = *given; /* A copy, which the stores cannot change. */
    for (ptrdiff_t y = 0; y < job.out_height; y++)
        for (ptrdiff_t x = 0; x < job.out_width; x += LANES) {
            const double row = job.rows[0] * y + job.rows[1] * x + job.rows[2];
            const double column = job.columns[0] * y + job.columns[1] * x + job.columns[2];
            const positions down = positions_of(row, job.rows[1], job.height);
            const positions across = positions_of(column, job.columns[1], job.width);
            const indices above = down.before * (int32_t)job.width;
            const indices below = down.after * (int32_t)job.width;
            const floats upper = between(gather(job.pixels, above + across.before),
                                         gather(job.pixels, above + across.after), across.fraction);
            const floats lower = between(gather(job.pixels, below + across.before),
                                         gather(job.pixels, below + across.after), across.fraction);
            const floats result = between(upper, lower, down.fraction);
            store_first(job.out + y * job.out_width + x, result, job.out_width - x);
        }
}
