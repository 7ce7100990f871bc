/* Vector types, and the few operations that need an instruction by name.
 * A variant defines LANES (floats in a vector), REGISTERS (how many vectors the CPU holds) and
 * TARGET before it includes this. */
#pragma once

#include <math.h>
#include <string.h>

#include "loops.h"

#if defined(__x86_64__)
#include <immintrin.h>
/* An instruction, at this variant's width. */
#if LANES == 16
#define X86(name) _mm512_##name
typedef __m512i x86_integers;
#elif LANES == 8
#define X86(name) _mm256_##name
typedef __m256i x86_integers;
#else
#define X86(name) _mm_##name
typedef __m128i x86_integers;
#endif
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* A `const` parameter of an INLINE function is a constant at each call, so that the compiler
 * drops the branches on it, unrolls the loops, and keeps the arrays in registers. */
#define INLINE TARGET static inline __attribute__((always_inline))
#define NOT_INLINE TARGET static __attribute__((noinline))
#if defined(__clang__)
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif
#define BYTES (4 * LANES)

typedef float floats __attribute__((vector_size(BYTES)));
typedef double doubles __attribute__((vector_size(BYTES)));
typedef int32_t indices __attribute__((vector_size(BYTES)));
typedef uint32_t words __attribute__((vector_size(BYTES)));
typedef uint8_t bytes __attribute__((vector_size(BYTES)));
typedef uint64_t sums __attribute__((vector_size(BYTES)));
/* A double for each lane of `floats`. This is two registers, on which only arithmetic is quick. */
typedef double wide_doubles __attribute__((vector_size(2 * BYTES)));

/* Hides where a value came from. The compiler then cannot load it again for each of its uses, or
 * fuse the multiplication that made it with an addition. */
#if defined(__x86_64__)
#define IN_REGISTER(value) __asm__("" : "+v"(value))
#elif defined(__aarch64__)
#define IN_REGISTER(value) __asm__("" : "+w"(value))
#else
#define IN_REGISTER(value) __asm__("" : "+m"(value))
#endif

/* pointer += step, out of the compiler's sight. In a loop that visits many places, it would
 * otherwise keep a pointer for each of them, and run out of registers. */
#define STEP(pointer, step)             \
    do {                                \
        pointer += step;                \
        __asm__("" : "+r"(pointer));    \
    } while (0)

/* rule(0), rule(1)... for each lane. */
#define FOUR_LANES(rule, i) rule((i)), rule((i + 1)), rule((i + 2)), rule((i + 3))
#define EIGHT_LANES(rule, i) FOUR_LANES(rule, i), FOUR_LANES(rule, i + 4)
#if LANES == 16
#define EACH_LANE(rule) EIGHT_LANES(rule, 0), EIGHT_LANES(rule, 8)
#elif LANES == 8
#define EACH_LANE(rule) EIGHT_LANES(rule, 0)
#else
#define EACH_LANE(rule) FOUR_LANES(rule, 0)
#endif

/* Lane i of the result is lane rule(i) of a and b, laid end to end. */
#if defined(__clang__)
#define SHUFFLE(a, b, rule) __builtin_shufflevector(a, b, EACH_LANE(rule))
#else
#define SHUFFLE(a, b, rule) __builtin_shuffle(a, b, (indices){EACH_LANE(rule)})
#endif
#define SAME(i) i
#define BACKWARD(i) LANES - 1 - i
#define EVENS(i) 2 * i
#define ODDS(i) 2 * i + 1
/* The first and the second half of a0, b0, a1, b1... */
#define ZIP_LOW(i) i / 2 + i % 2 * LANES
#define ZIP_HIGH(i) (LANES + i) / 2 + i % 2 * LANES

#define LANE_NUMBERS ((indices){EACH_LANE(SAME)})

/* Lanes of `yes` where a comparison holds, and of `no` elsewhere. For any type of vector. */
#define WHERE(holds, yes, no) \
    ((__typeof__(yes))(((indices)(holds) & (indices)(yes)) | (~(indices)(holds) & (indices)(no))))

/* a < b ? yes : no. `kind` is ps for floats and pd for doubles. */
#if LANES == 16 /* GCC would not use the mask registers. */
#define IF_LESS(kind, a, b, yes, no) \
    _mm512_mask_blend_##kind(_mm512_cmp_##kind##_mask(a, b, _CMP_LT_OQ), no, yes)
#elif LANES == 8 /* GCC would spend three instructions on the blend. */
#define IF_LESS(kind, a, b, yes, no) \
    _mm256_blendv_##kind(no, yes, _mm256_cmp_##kind(a, b, _CMP_LT_OQ))
#else
#define IF_LESS(kind, a, b, yes, no) WHERE((a) < (b), yes, no)
#endif

/* a < b ? a : b, and a > b ? a : b. */
#if defined(__x86_64__)
#define SMALLER(kind, a, b) X86(min_##kind)(a, b)
#define LARGER(kind, a, b) X86(max_##kind)(a, b)
#else
#define SMALLER(kind, a, b) WHERE((a) < (b), a, b)
#define LARGER(kind, a, b) WHERE((a) > (b), a, b)
#endif

INLINE ptrdiff_t least(ptrdiff_t a, ptrdiff_t b)
{
    return a < b ? a : b;
}

INLINE floats spread(float value)
{
    return value - (floats){0};
}

/* Starts fetching a place that may lie outside the array. */
INLINE void prefetch_past(const float *from, ptrdiff_t offset)
{
    __builtin_prefetch((const void *)((uintptr_t)from + (uintptr_t)offset * sizeof(float)));
}

INLINE floats load_floats(const float *from)
{
    floats value;
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE doubles load_doubles(const double *from)
{
    doubles value;
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE bytes load_bytes(const uint8_t *from)
{
    bytes value;
    memcpy(&value, from, sizeof value);
    return value;
}

/* The first `count` lanes, which are fewer than LANES, and zeros after them. */
INLINE floats load_first(const float *from, ptrdiff_t count)
{
#if LANES == 16
    return _mm512_maskz_loadu_ps((__mmask16)((1u << count) - 1), from);
#elif LANES == 8
    return _mm256_maskload_ps(from, (__m256i)(LANE_NUMBERS < (int)count));
#else
    floats value = {0};
    memcpy(&value, from, count * sizeof(float));
    return value;
#endif
}

INLINE void store_floats(float *to, floats value)
{
    memcpy(to, &value, sizeof value);
}

/* Writes the first `count` lanes: all of them if there are fewer, and none if it is negative. */
INLINE void store_first(float *to, floats value, ptrdiff_t count)
{
    if (__builtin_expect(count >= LANES, 1))
        store_floats(to, value);
    else if (count > 0) {
#if LANES == 16
        _mm512_mask_storeu_ps(to, (__mmask16)((1u << count) - 1), value);
#elif LANES == 8
        _mm256_maskstore_ps(to, (__m256i)(LANE_NUMBERS < (int)count), value);
#else
        const floats spare = value;
        memcpy(to, &spare, count * sizeof(float));
#endif
    }
}

INLINE floats absolute(floats value)
{
    return (floats)((indices)value & INT32_MAX);
}

INLINE floats square_root(floats value)
{
#if defined(__x86_64__)
    return X86(sqrt_ps)(value);
#elif defined(__aarch64__)
    return (floats)vsqrtq_f32((float32x4_t)value);
#else
    UNROLL for (int lane = 0; lane < LANES; lane++)
        value[lane] = sqrtf(value[lane]);
    return value;
#endif
}
