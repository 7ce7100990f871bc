/* Reads pixels of each type. */
#pragma once

#include "vectors.h"

/* Runs RUN(type) with the type of pixel as a constant. */
#define WITH_TYPE(type, RUN) \
    switch (type) {          \
    case FG_UINT8:           \
        RUN(FG_UINT8);       \
        break;               \
    case FG_UINT16:          \
        RUN(FG_UINT16);      \
        break;               \
    case FG_FLOAT32:         \
        RUN(FG_FLOAT32);     \
        break;               \
    default:                 \
        RUN(FG_FLOAT64);     \
    }

INLINE ptrdiff_t pixel_bytes(const int type)
{
    return 1 << type;
}

INLINE double read_pixel(const int type, const char *row, ptrdiff_t x)
{
    switch (type) {
    case FG_UINT8:
        return ((const uint8_t *)row)[x];
    case FG_UINT16:
        return ((const uint16_t *)row)[x];
    case FG_FLOAT32:
        return ((const float *)row)[x];
    default:
        return ((const double *)row)[x];
    }
}

/* LANES integers from `from` on. GCC would widen them one by one. */
INLINE indices load_integers(const int type, const char *from)
{
#if LANES == 16
    if (type == FG_UINT8)
        return (indices)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i_u *)from));
    return (indices)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i_u *)from));
#elif LANES == 8
    if (type == FG_UINT8)
        return (indices)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i_u *)from));
    return (indices)_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i_u *)from));
#else
#define PIXEL(lane) (int32_t)read_pixel(type, from, lane)
    return (indices){EACH_LANE(PIXEL)};
#undef PIXEL
#endif
}

/* LANES pixels from x on, times `gain` and less `shift`. Doubles are rounded only afterwards. */
INLINE floats load_scaled(const int type, const char *row, ptrdiff_t x, double gain, double shift)
{
    const char *from = row + x * pixel_bytes(type);
    if (type == FG_FLOAT64) {
        wide_doubles pixels;
        memcpy(&pixels, from, sizeof pixels);
        return __builtin_convertvector(pixels * gain - shift, floats);
    }
    if (type == FG_FLOAT32)
        return load_floats((const float *)from) * (float)gain - (float)shift;
    return __builtin_convertvector(load_integers(type, from), floats) * (float)gain - (float)shift;
}

INLINE floats load_pixels(const int type, const char *row, ptrdiff_t x)
{
    return load_scaled(type, row, x, 1, 0);
}
