/* Inverse Fourier transforms of a few complex vectors. Each lane has a transform of its own.
 *
 * Lengths are constants, so the loops unroll into straight-line code, and the compiler works out
 * the sines and cosines. */
#pragma once

#include "vectors.h"

#define LONGEST_TRANSFORM 24
#define TWO_PI 6.283185307179586

typedef struct {
    floats real, imag;
} numbers;

INLINE numbers plus(numbers a, numbers b)
{
    return (numbers){a.real + b.real, a.imag + b.imag};
}

INLINE numbers minus(numbers a, numbers b)
{
    return (numbers){a.real - b.real, a.imag - b.imag};
}

INLINE numbers scaled(numbers a, float scale)
{
    return (numbers){a.real * scale, a.imag * scale};
}

INLINE numbers times_i(numbers a)
{
    return (numbers){-a.imag, a.real};
}

INLINE numbers times(numbers a, numbers b)
{
    return (numbers){a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
}

/* The numbers at `from`, whose imaginary parts lie `gap` floats after the real ones. */
INLINE numbers load_numbers(const float *from, ptrdiff_t gap)
{
    return (numbers){load_floats(from), load_floats(from + gap)};
}

INLINE void store_numbers(float *to, ptrdiff_t gap, numbers value)
{
    store_floats(to, value.real);
    store_floats(to + gap, value.imag);
}

INLINE float cosine(const int steps, const int length)
{
    return (float)__builtin_cos(TWO_PI * steps / length);
}

INLINE float sine(const int steps, const int length)
{
    return (float)__builtin_sin(TWO_PI * steps / length);
}

/* a x exp(2 pi i steps / length). Quarters of a turn are free, and eighths are cheap. */
INLINE numbers turned(numbers a, const int steps, const int length)
{
    const int quarters = 4 * steps / length;
    const int rest = 4 * steps % length;
    if (quarters & 1)
        a = times_i(a);
    if (quarters & 2)
        a = times_i(times_i(a));
    if (rest == 0)
        return a;
    if (2 * rest == length)
        return scaled(plus(a, times_i(a)), cosine(1, 8));
    return times(a, (numbers){spread(cosine(rest, 4 * length)), spread(sine(rest, 4 * length))});
}

INLINE void transform_2(numbers *a, numbers *b)
{
    const numbers sum = plus(*a, *b);
    *b = minus(*a, *b);
    *a = sum;
}

INLINE void transform_4(numbers x[4])
{
    transform_2(x, x + 2);
    transform_2(x + 1, x + 3);
    const numbers evens = x[0], odds = x[1], even_steps = x[2], odd_steps = times_i(x[3]);
    x[0] = plus(evens, odds);
    x[1] = plus(even_steps, odd_steps);
    x[2] = minus(evens, odds);
    x[3] = minus(even_steps, odd_steps);
}

INLINE void transform_8(numbers x[8])
{
    numbers evens[4] = {x[0], x[2], x[4], x[6]};
    numbers odds[4] = {x[1], x[3], x[5], x[7]};
    transform_4(evens);
    transform_4(odds);
    UNROLL for (int k = 0; k < 4; k++) {
        x[k] = evens[k];
        x[k + 4] = turned(odds[k], k, 8);
        transform_2(x + k, x + k + 4);
    }
}

/* An odd length, by the definition, with terms j and -j paired. */
INLINE void transform_odd(const int length, numbers *x)
{
    const numbers first = x[0];
    numbers pairs[LONGEST_TRANSFORM / 2], steps[LONGEST_TRANSFORM / 2];
    UNROLL for (int j = 1; 2 * j < length; j++) {
        pairs[j] = plus(x[j], x[length - j]);
        steps[j] = minus(x[j], x[length - j]);
        x[0] = plus(x[0], pairs[j]);
    }
    UNROLL for (int k = 1; 2 * k < length; k++) {
        numbers even = plus(first, scaled(pairs[1], cosine(k, length)));
        numbers odd = scaled(steps[1], sine(k, length));
        UNROLL for (int j = 2; 2 * j < length; j++) {
            even = plus(even, scaled(pairs[j], cosine(j * k, length)));
            odd = plus(odd, scaled(steps[j], sine(j * k, length)));
        }
        x[k] = plus(even, times_i(odd));
        x[length - k] = minus(even, times_i(odd));
    }
}

/* A length of 2, 4 or 8, or an odd one. */
INLINE void transform(const int length, numbers *x)
{
    if (length == 2)
        transform_2(x, x + 1);
    else if (length == 4)
        transform_4(x);
    else if (length == 8)
        transform_8(x);
    else
        transform_odd(length, x);
}
