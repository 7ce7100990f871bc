/* Takes a plane of one filter's values into a map, which other filters may share. */
#pragma once

#include "vectors.h"

INLINE floats pooled(const int how, floats old, floats value, float weight)
{
    if (how == FG_ADD) {
        value *= weight;
        IN_REGISTER(value); /* Never fused, so that a row's end is rounded as the rest is. */
        return old + value;
    }
    if (how == FG_MAXIMUM)
        return LARGER(ps, old, value);
    return value;
}

INLINE void pool_as(const int how, float weight, const float *from, ptrdiff_t from_step, float *to,
                    ptrdiff_t to_step, ptrdiff_t height, ptrdiff_t width)
{
    for (ptrdiff_t y = 0; y < height; y++, from += from_step, to += to_step) {
        ptrdiff_t x = 0;
        for (; x + LANES <= width; x += LANES) {
            /* A tile's rows are too short for the CPU to fetch the next one by itself. */
            prefetch_past(to + x, to_step);
            store_floats(to + x, pooled(how, load_floats(to + x), load_floats(from + x), weight));
        }
        const floats old = load_first(to + x, width - x);
        const floats value = load_first(from + x, width - x);
        store_first(to + x, pooled(how, old, value, weight), width - x);
    }
}

/* The `weight` is that of the plane in a sum. */
TARGET static void pool(ptrdiff_t how, float weight, const float *from, ptrdiff_t from_step,
                        float *to, ptrdiff_t to_step, ptrdiff_t height, ptrdiff_t width)
{
    if (how == FG_ADD)
        pool_as(FG_ADD, weight, from, from_step, to, to_step, height, width);
    else if (how == FG_MAXIMUM)
        pool_as(FG_MAXIMUM, weight, from, from_step, to, to_step, height, width);
    else
        pool_as(FG_REPLACE, weight, from, from_step, to, to_step, height, width);
}
