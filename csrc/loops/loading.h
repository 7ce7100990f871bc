/* Reads a padded tile out of an image: once for its range, and once to copy it. */
#pragma once

#include "pixels.h"

/* The range of the pixels so far. A sum of `spoils` is zero until it meets NaN or infinity. */
typedef struct {
    floats lows, highs, spoils;
    doubles wide_lows, wide_highs, wide_spoils;
    double low, high, spoilt;
} extremes;

INLINE void measure_pixel(const int type, const char *row, ptrdiff_t x, extremes *found)
{
    const double pixel = read_pixel(type, row, x);
    found->low = pixel < found->low ? pixel : found->low;
    found->high = pixel > found->high ? pixel : found->high;
    found->spoilt += pixel * 0;
}

/* Measures the pixels first..last-1, of which there are at least LANES. Vectors are taken in pairs,
 * which halves the chain of waits, and the last ones overlap those before. */
INLINE void measure_run(const int type, const char *row, ptrdiff_t first, ptrdiff_t last,
                        extremes *found)
{
    if (type == FG_FLOAT64) {
        for (ptrdiff_t x = first; x < last; x += LANES) {
            const double *from = (const double *)row + least(x, last - LANES);
            const doubles a = load_doubles(from);
            const doubles b = load_doubles(from + LANES / 2);
            found->wide_lows = SMALLER(pd, SMALLER(pd, a, b), found->wide_lows);
            found->wide_highs = LARGER(pd, LARGER(pd, a, b), found->wide_highs);
            found->wide_spoils += a * 0 + b * 0;
        }
        return;
    }
    for (ptrdiff_t x = first; x < last; x += 2 * LANES) {
        const floats a = load_pixels(type, row, least(x, last - LANES));
        const floats b = load_pixels(type, row, least(x + LANES, last - LANES));
        found->lows = SMALLER(ps, SMALLER(ps, a, b), found->lows);
        found->highs = LARGER(ps, LARGER(ps, a, b), found->highs);
        if (type == FG_FLOAT32)
            found->spoils += a * 0 + b * 0;
    }
}

INLINE void measure_as(const int type, const fg_loading *tile, ptrdiff_t n_picks, double range[2])
{
    const ptrdiff_t first = tile->left + tile->first, last = tile->left + tile->last;
    extremes found = {
        .lows = spread(INFINITY),
        .highs = spread(-INFINITY),
        .wide_lows = (double)INFINITY - (doubles){0},
        .wide_highs = (double)-INFINITY - (doubles){0},
        .low = INFINITY,
        .high = -INFINITY,
    };
    for (ptrdiff_t y = 0; y < tile->rows; y++) {
        if (tile->sources[y] < 0 || tile->twins[y] != y)
            continue;
        const char *row = tile->image + tile->sources[y] * tile->image_step;
        if (last - first >= LANES)
            measure_run(type, row, first, last, &found);
        else
            for (ptrdiff_t x = first; x < last; x++)
                measure_pixel(type, row, x, &found);
        for (ptrdiff_t index = 0; index < n_picks; index++)
            measure_pixel(type, row, tile->picks[index], &found);
    }
    const int lanes = type == FG_FLOAT64 ? LANES / 2 : LANES;
    UNROLL for (int lane = 0; lane < lanes; lane++) {
        const double low = type == FG_FLOAT64 ? found.wide_lows[lane] : found.lows[lane];
        const double high = type == FG_FLOAT64 ? found.wide_highs[lane] : found.highs[lane];
        found.low = low < found.low ? low : found.low;
        found.high = high > found.high ? high : found.high;
        found.spoilt += type == FG_FLOAT64 ? found.wide_spoils[lane] : found.spoils[lane];
    }
    range[0] = found.low + found.spoilt;
    range[1] = found.high + found.spoilt;
}

/* Finds the least and the greatest pixel, or NaN if any is not finite. Of the columns beyond the
 * image, only the first `n_picks` are read. */
TARGET static void measure_tile(const fg_loading *tile, ptrdiff_t n_picks, double range[2])
{
#define RUN(type) measure_as(type, tile, n_picks, range)
    WITH_TYPE(tile->type, RUN)
#undef RUN
}

/* One pixel of load_scaled. */
INLINE float read_scaled(const int type, const char *row, ptrdiff_t x, double gain, double shift)
{
    if (type == FG_FLOAT64)
        return (float)(read_pixel(type, row, x) * gain - shift);
    return (float)read_pixel(type, row, x) * (float)gain - (float)shift;
}

/* Whether a vector of picks runs backward through the image, as a mirrored border does. */
INLINE int is_mirrored(const int64_t *picks)
{
    return picks[1] == picks[0] - 1 && picks[LANES - 1] == picks[0] - (LANES - 1);
}

/* Writes the `count` pixels of a row that `picks` names. */
INLINE void copy_border(const int type, const char *row, const int64_t *picks, ptrdiff_t count,
                        double gain, double shift, float *to)
{
    for (ptrdiff_t next = 0; next < count; next += LANES) {
        const ptrdiff_t at = least(next, count - LANES); /* The last overlaps the one before. */
        if (at >= 0 && is_mirrored(picks + at)) {
            const floats pixels = load_scaled(type, row, picks[at + LANES - 1], gain, shift);
            store_floats(to + at, SHUFFLE(pixels, pixels, BACKWARD));
        } else
            for (ptrdiff_t x = next; x < least(next + LANES, count); x++)
                to[x] = picks[x] < 0 ? 0 : read_scaled(type, row, picks[x], gain, shift);
    }
}

/* Four floats from each of the places from[0], from[4]..., side by side. */
INLINE floats load_quads(const float *const *from)
{
#if LANES == 16
    __m512 quads = _mm512_castps128_ps512(_mm_loadu_ps(from[0]));
    quads = _mm512_insertf32x4(quads, _mm_loadu_ps(from[4]), 1);
    quads = _mm512_insertf32x4(quads, _mm_loadu_ps(from[8]), 2);
    return _mm512_insertf32x4(quads, _mm_loadu_ps(from[12]), 3);
#elif LANES == 8
    const __m256 quads = _mm256_castps128_ps256(_mm_loadu_ps(from[0]));
    return _mm256_insertf128_ps(quads, _mm_loadu_ps(from[4]), 1);
#else
    return load_floats(from[0]);
#endif
}

/* Within each four lanes: a0 b0 a1 b1, then a2 b2 a3 b3, then a0 a1 b0 b1, then a2 a3 b2 b3. */
#define QUAD_ZIP_LOW(i) i / 4 * 4 + i % 4 / 2 + i % 2 * LANES
#define QUAD_ZIP_HIGH(i) QUAD_ZIP_LOW(i) + 2
#define QUAD_LOWS(i) i / 4 * 4 + i % 2 + i % 4 / 2 * LANES
#define QUAD_HIGHS(i) QUAD_LOWS(i) + 2

/* Deals out the pixels of the LANES outputs from x on. Lanes past `last` repeat that one.
 * Each output's next four phases lie side by side in the line, so this is a transposition. */
INLINE void deal_vector(const fg_loading *tile, ptrdiff_t x, ptrdiff_t last, float *to)
{
    for (ptrdiff_t phase = 0; phase < tile->phases; phase += 4) {
        const float *from[LANES];
        UNROLL for (int lane = 0; lane < LANES; lane++)
            from[lane] = tile->line + (x + least(lane, last)) * tile->stride + phase;
        const floats a = load_quads(from), b = load_quads(from + 1);
        const floats c = load_quads(from + 2), d = load_quads(from + 3);
        const floats ab_low = SHUFFLE(a, b, QUAD_ZIP_LOW), ab_high = SHUFFLE(a, b, QUAD_ZIP_HIGH);
        const floats cd_low = SHUFFLE(c, d, QUAD_ZIP_LOW), cd_high = SHUFFLE(c, d, QUAD_ZIP_HIGH);
        const floats dealt[4] = {
            SHUFFLE(ab_low, cd_low, QUAD_LOWS),
            SHUFFLE(ab_low, cd_low, QUAD_HIGHS),
            SHUFFLE(ab_high, cd_high, QUAD_LOWS),
            SHUFFLE(ab_high, cd_high, QUAD_HIGHS),
        };
        UNROLL for (int next = 0; next < 4; next++)
            if (phase + next < tile->phases)
                store_floats(to + (phase + next) * tile->phase_step + x, dealt[next]);
    }
}

/* Deals the line out into a row. It may read `phases` + 2 FG_MAX_LANES floats past its end. */
NOT_INLINE void deal_line(const fg_loading *given, float *to)
{
    const fg_loading tile = *given; /* A copy, which the stores cannot change. */
    const ptrdiff_t count = (tile.columns - 1) / tile.stride + 1;
    if (tile.stride == 2 && tile.phases == 2) {
        for (ptrdiff_t x = 0; x < count; x += LANES) {
            const floats low = load_floats(tile.line + 2 * x);
            const floats high = load_floats(tile.line + 2 * x + LANES);
            store_floats(to + x, SHUFFLE(low, high, EVENS));
            store_floats(to + x + tile.phase_step, SHUFFLE(low, high, ODDS));
        }
        return;
    }
    ptrdiff_t x = 0;
    for (; x + LANES <= count; x += LANES)
        deal_vector(&tile, x, LANES, to);
    if (x < count)
        deal_vector(&tile, x, count - 1 - x, to);
}

INLINE void copy_as(const int type, const fg_loading *given, double gain, double shift)
{
    const fg_loading tile = *given; /* A copy, which the stores cannot change. */
    const ptrdiff_t first = tile.first, last = tile.last;
    for (ptrdiff_t y = 0; y < tile.rows; y++) {
        if (tile.twins[y] != y)
            continue;
        float *const start = tile.pixels + y * tile.row_step;
        if (tile.sources[y] < 0) {
            memset(start, 0, tile.row_step * sizeof(float));
            continue;
        }
        const char *row = tile.image + tile.sources[y] * tile.image_step;
        float *const to = tile.phase_step ? tile.line : start;
        /* The lanes past a row's end must not hold denormal numbers, which are slow. */
        if (!tile.phase_step)
            for (ptrdiff_t x = tile.columns & -LANES; x < tile.row_step; x += LANES)
                store_floats(to + x, spread(0));
        if (last - first >= LANES)
            for (ptrdiff_t x = first; x < last; x += LANES) {
                const ptrdiff_t at = least(x, last - LANES);
                store_floats(to + at, load_scaled(type, row, tile.left + at, gain, shift));
            }
        else
            for (ptrdiff_t x = first; x < last; x++)
                to[x] = read_scaled(type, row, tile.left + x, gain, shift);
        copy_border(type, row, tile.picks, first, gain, shift, to);
        copy_border(type, row, tile.picks + first, tile.columns - last, gain, shift, to + last);
        if (tile.phase_step)
            deal_line(given, start);
    }
}

/* Writes each pixel x `gain` - `shift`, for the rows that are their own twins. */
TARGET static void copy_tile(const fg_loading *tile, double gain, double shift)
{
#define RUN(type) copy_as(type, tile, gain, shift)
    WITH_TYPE(tile->type, RUN)
#undef RUN
}
