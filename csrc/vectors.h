/* Vector types and the few operations that need an instruction by name.
 * A variant defines LANES (floats in a vector) and TARGET before it includes this. */
#include <stdlib.h>
#include <string.h>

#include "core.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__ARM_NEON)
#include <arm_neon.h>
#endif

#define INLINE TARGET static inline __attribute__((always_inline))
#if defined(__clang__)
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif
#define BYTES (4 * LANES)

typedef float floats __attribute__((vector_size(BYTES)));
typedef int32_t indices __attribute__((vector_size(BYTES)));
typedef uint32_t words __attribute__((vector_size(BYTES)));
typedef uint8_t bytes __attribute__((vector_size(BYTES)));
typedef uint64_t sums __attribute__((vector_size(BYTES)));

/* Keeps the compiler from loading a value again for each of its uses. */
#if defined(__x86_64__)
#define IN_REGISTER(value) __asm__("" : "+v"(value))
#else
#define IN_REGISTER(value) (void)(value)
#endif

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (indices){__VA_ARGS__})
#endif

#define ZIP4(i) (i), (i) + LANES, (i) + 1, (i) + 1 + LANES
#define ZIP8(i) ZIP4(i), ZIP4((i) + 2)
#define ZIP16(i) ZIP8(i), ZIP8((i) + 4)
#if LANES == 16
#define ZIP ZIP16
#elif LANES == 8
#define ZIP ZIP8
#else
#define ZIP ZIP4
#endif

INLINE ptrdiff_t least(ptrdiff_t a, ptrdiff_t b)
{
    return a < b ? a : b;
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

INLINE bytes load_bytes(const uint8_t *from)
{
    bytes value;
    memcpy(&value, from, sizeof value);
    return value;
}

/* Writes the first `count` lanes: all of them if there are fewer, and none if it is negative. */
INLINE void store_first(float *to, floats value, ptrdiff_t count)
{
    if (__builtin_expect(count >= LANES, 1))
        memcpy(to, &value, sizeof value);
    else if (count > 0) {
#if LANES == 16
        _mm512_mask_storeu_ps(to, (__mmask16)((1u << count) - 1), value);
#elif LANES == 8
        _mm256_maskstore_ps(to, (__m256i)((indices){0, 1, 2, 3, 4, 5, 6, 7} < (int)count), value);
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
#if LANES == 16
    return _mm512_sqrt_ps(value);
#elif LANES == 8
    return _mm256_sqrt_ps(value);
#elif defined(__x86_64__)
    return _mm_sqrt_ps(value);
#else
    return (floats)vsqrtq_f32((float32x4_t)value);
#endif
}

/* The sum of |a - b| over each eight bytes. */
INLINE sums absolute_differences(bytes a, bytes b)
{
#if LANES == 16
    return (sums)_mm512_sad_epu8((__m512i)a, (__m512i)b);
#elif LANES == 8
    return (sums)_mm256_sad_epu8((__m256i)a, (__m256i)b);
#elif defined(__x86_64__)
    return (sums)_mm_sad_epu8((__m128i)a, (__m128i)b);
#elif defined(__ARM_NEON)
    return (sums)vpaddlq_u32(vpaddlq_u16(vpaddlq_u8(vabdq_u8((uint8x16_t)a, (uint8x16_t)b))));
#else
#error "no vector instructions are known for this CPU; fastgabor will use pyFFTW and Numba"
#endif
}

INLINE uint64_t add_lanes(sums value)
{
#if LANES == 16
    return (uint64_t)_mm512_reduce_add_epi64((__m512i)value);
#else
    uint64_t total = 0;
    UNROLL for (int lane = 0; lane < LANES / 2; lane++)
        total += value[lane];
    return total;
#endif
}
