/* Takes planes of filters' values into maps: copied, rounded to integers, or pooled. */
#pragma once

#include "output.h"

typedef uint16_t shorts_of_floats __attribute__((vector_size(2 * LANES)));
typedef uint8_t bytes_of_floats __attribute__((vector_size(LANES)));

/* `count` lanes, or a whole vector if there are more. */
INLINE floats load_some(const float *from, ptrdiff_t count)
{
    return count >= LANES ? load_floats(from) : load_first(from, count);
}

/* The nearest integers from low to high, in the last 16 bits. A half goes to the even one. */
INLINE shorts_of_floats to_integers(floats value, float low, float high)
{
    value = SMALLER(ps, LARGER(ps, value, spread(low)), spread(high));
    /* Floats of this size are whole numbers, so the addition does the rounding. */
    return __builtin_convertvector((words)(value + 0x1.8p23f), shorts_of_floats);
}

INLINE ptrdiff_t bytes_in(const int type)
{
    if (type == FG_FLOAT32)
        return 4;
    return type == FG_UINT8 ? 1 : 2;
}

/* Writes `count` lanes as the given type. */
INLINE void store_as(const int type, char *to, floats value, ptrdiff_t count)
{
    if (type == FG_FLOAT32) {
        store_first((float *)to, value, count);
    } else if (type == FG_UINT8) {
        const shorts_of_floats wide = to_integers(value, 0, 255);
        const bytes_of_floats few = __builtin_convertvector(wide, bytes_of_floats);
        memcpy(to, &few, count);
    } else if (type == FG_UINT16) {
        const shorts_of_floats few = to_integers(value, 0, 65535);
        memcpy(to, &few, 2 * count);
    } else {
        const shorts_of_floats few = to_integers(value, -32768, 32767);
        memcpy(to, &few, 2 * count);
    }
}

INLINE void copy_plane_as(const int type, const fg_pooling *job)
{
    const ptrdiff_t size = bytes_in(type), width = job->width, ahead = job->to_step * size;
    for (ptrdiff_t y = 0; y < job->height; y++) {
        const float *from = job->planes + y * job->plane_step;
        char *to = job->to + y * job->to_step * size;
        ptrdiff_t x = 0;
        for (; x + LANES <= width; x += LANES) {
            /* A tile's rows are too short for the CPU to fetch the next one by itself. */
            __builtin_prefetch((const void *)((uintptr_t)to + x * size + ahead));
            store_as(type, to + x * size, load_floats(from + x), LANES);
        }
        store_as(type, to + x * size, load_first(from + x, width - x), width - x);
    }
}

/* Writes one plane as its map, in the map's type. */
TARGET static void copy_plane(const fg_pooling *job, ptrdiff_t type)
{
    if (type == FG_FLOAT32)
        copy_plane_as(FG_FLOAT32, job);
    else if (type == FG_UINT8)
        copy_plane_as(FG_UINT8, job);
    else if (type == FG_UINT16)
        copy_plane_as(FG_UINT16, job);
    else
        copy_plane_as(FG_INT16, job);
}

/* A *join* takes one filter's values into those that are pooled so far. Filters come in any order.
 * `weight` is the first of the filter's weights. */
typedef floats (*join_function)(floats pooled, floats value, float weight);

INLINE floats join_add(floats pooled, floats value, float weight)
{
    value *= weight;
    IN_REGISTER(value); /* Never fused, so that a row's end is rounded as the rest is. */
    return pooled + value;
}

INLINE floats join_max(floats pooled, floats value, float weight)
{
    return LARGER(ps, pooled, value);
}

INLINE floats join_min(floats pooled, floats value, float weight)
{
    return SMALLER(ps, pooled, value);
}

/* Takes planes, whose rows can be read in whole vectors, into the float32 map that they share. */
INLINE void pool_with(const join_function join_in, const fg_pooling *given)
{
    const fg_pooling job = *given; /* A copy, which the stores cannot change. */
    for (ptrdiff_t y = 0; y < job.height; y++) {
        const float *from = job.planes + y * job.plane_step;
        float *to = (float *)job.to + y * job.to_step;
        for (ptrdiff_t x = 0; x < job.width; x += LANES) {
            prefetch_past(to + x, job.ahead);
            floats pooled = load_some(to + x, job.width - x);
            for (ptrdiff_t plane = 0; plane < job.count; plane++) {
                const floats value = load_floats(from + x + plane * job.plane_gap);
                pooled = join_in(pooled, value, job.weights[FG_WEIGHTS * job.filters[plane]]);
            }
            store_first(to + x, pooled, job.width - x);
        }
    }
}

TARGET static void pool_add(const fg_pooling *job) { pool_with(join_add, job); }
TARGET static void pool_max(const fg_pooling *job) { pool_with(join_max, job); }
TARGET static void pool_min(const fg_pooling *job) { pool_with(join_min, job); }

/* The vectors of FG_MAX_LANES pixels. They are pooled side by side, since each sum must wait for
 * its last term. */
#define POOLED_VECTORS (FG_MAX_LANES / LANES)
typedef floats strongest_maps[POOLED_VECTORS][FG_STRONGEST_MAPS];

/* Finds the planes' peak and their three sums. */
INLINE void find_values(const fg_pooling *job, const float *from, strongest_maps found)
{
    UNROLL for (int v = 0; v < POOLED_VECTORS; v++)
        found[v][FG_PEAK] = spread(-INFINITY);
    for (ptrdiff_t plane = 0; plane < job->count; plane++, from += job->plane_gap) {
        const float *weights = job->weights + FG_WEIGHTS * job->filters[plane];
        UNROLL for (int v = 0; v < POOLED_VECTORS; v++) {
            floats *maps = found[v];
            const floats value = load_floats(from + v * LANES);
            const floats size = absolute(value);
            maps[FG_PEAK] = LARGER(ps, maps[FG_PEAK], value);
            maps[FG_TOTAL] += size;
            maps[FG_COSINES] += size * weights[1];
            maps[FG_SINES] += size * weights[2];
        }
    }
}

/* Finds the lowest index among the filters that reach the peak. They come in any order. */
INLINE void find_indices(const fg_pooling *job, const float *from, strongest_maps found)
{
    UNROLL for (int v = 0; v < POOLED_VECTORS; v++)
        found[v][FG_INDEX] = spread(INFINITY);
    for (ptrdiff_t plane = 0; plane < job->count; plane++, from += job->plane_gap) {
        const floats own = spread(job->weights[FG_WEIGHTS * job->filters[plane]]);
        UNROLL for (int v = 0; v < POOLED_VECTORS; v++) {
            floats *maps = found[v];
            /* All bits set are a NaN, which is never the smaller. This is quicker than a blend. */
            const indices is_weaker = load_floats(from + v * LANES) < maps[FG_PEAK];
            maps[FG_INDEX] = SMALLER(ps, (floats)(is_weaker | (indices)own), maps[FG_INDEX]);
        }
    }
}

/* Takes what was found into `count` lanes of the five maps, which lie `gap` apart. */
INLINE void join_strongest(const floats *found, float *to, ptrdiff_t gap, ptrdiff_t count)
{
    floats maps[FG_STRONGEST_MAPS];
    UNROLL for (int map = 0; map < FG_STRONGEST_MAPS; map++)
        maps[map] = load_some(to + map * gap, count);
    /* A tie goes to the first in the bank. */
    const floats peak = found[FG_PEAK], on_tie = SMALLER(ps, maps[FG_INDEX], found[FG_INDEX]);
    const floats unless_stronger = IF_LESS(ps, peak, maps[FG_PEAK], maps[FG_INDEX], on_tie);
    maps[FG_INDEX] = IF_LESS(ps, maps[FG_PEAK], peak, found[FG_INDEX], unless_stronger);
    maps[FG_PEAK] = LARGER(ps, maps[FG_PEAK], peak);
    maps[FG_TOTAL] += found[FG_TOTAL];
    maps[FG_COSINES] += found[FG_COSINES];
    maps[FG_SINES] += found[FG_SINES];
    UNROLL for (int map = 0; map < FG_STRONGEST_MAPS; map++)
        store_first(to + map * gap, maps[map], count);
}

/* Like `pool_with`, for the five maps of "strongest". It reads FG_MAX_LANES floats at a time. */
TARGET static void pool_strongest(const fg_pooling *given)
{
    const fg_pooling job = *given;
    for (ptrdiff_t y = 0; y < job.height; y++) {
        const float *from = job.planes + y * job.plane_step;
        float *to = (float *)job.to + y * job.to_step;
        for (ptrdiff_t x = 0; x < job.width; x += FG_MAX_LANES) {
            for (int map = 0; map < FG_STRONGEST_MAPS; map++)
                prefetch_past(to + x, map * job.map_gap + job.ahead);
            strongest_maps found = {{{0}}};
            find_values(&job, from + x, found);
            find_indices(&job, from + x, found);
            UNROLL for (int v = 0; v < POOLED_VECTORS; v++) {
                const ptrdiff_t at = x + v * LANES;
                if (at < job.width)
                    join_strongest(found[v], to + at, job.map_gap, job.width - at);
            }
        }
    }
}

/* Every pooling loop, under the name by which fastgabor/filtering/pools.py asks for it. */
static const fg_pool_loop pool_loops[] = {
    {"add", pool_add},
    {"max", pool_max},
    {"min", pool_min},
    {"strongest", pool_strongest},
    {NULL, NULL},
};

/* Turns `count` pixels of the maps of "strongest" into the four of `gabor_orientation`: the index
 * as int32, its angle, the strength and the coherence. Maps lie `gap` apart in both. */
TARGET static void finish_strongest(const float *pooled, ptrdiff_t gap, ptrdiff_t count,
                                    const float *angles, float *to)
{
    for (ptrdiff_t x = 0; x < count; x += LANES) {
        floats maps[FG_STRONGEST_MAPS];
        UNROLL for (int map = 0; map < FG_STRONGEST_MAPS; map++)
            maps[map] = load_some(pooled + map * gap + x, count - x);
        const indices index = __builtin_convertvector(maps[FG_INDEX], indices);
        floats angle = {0};
        UNROLL for (int lane = 0; lane < LANES; lane++)
            angle[lane] = angles[index[lane]];

        /* Dividing first keeps the squares from overflowing. */
        const floats total = maps[FG_TOTAL];
        const floats share = magnitude(maps[FG_COSINES] / total, maps[FG_SINES] / total);
        const floats at_most_one = SMALLER(ps, share, spread(1));
        const floats coherence = IF_LESS(ps, spread(0), total, at_most_one, spread(0));

        store_first(to + x, (floats)index, count - x);
        store_first(to + gap + x, angle, count - x);
        store_first(to + 2 * gap + x, maps[FG_PEAK], count - x);
        store_first(to + 3 * gap + x, coherence, count - x);
    }
}
