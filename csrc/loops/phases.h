/* The phase of a vector of responses, in turns. */
#pragma once

#include "vectors.h"

/* arctan(r) / (2 pi r) in falling powers of r^2: a least-squares fit at Chebyshev points of
 * [0, 1]. */
static const double ARCTAN[9] = {
    0.000381675678032, -0.00225241614619, 0.00626201699027, -0.0114502186242, 0.016675521549,
    -0.0225280735007,  0.0318069318483,   -0.0530503596075, 0.159154922587,
};

/* Defines name(real, imag): the phase over 2 pi, in [0, 1]. It is within 2e-9 before rounding,
 * and exact at eighths. x and y are the parts without their sign bits.
 * Terms are added in pairs, which halves the chain of operations that wait on one another. */
#define DEFINE_TURNS(name, vector, number, kind)                                     \
    INLINE vector name(vector real, vector imag)                                     \
    {                                                                                \
        const vector zero = {0};                                                     \
        const vector x = (vector)((indices)real & ~(indices)-zero);                  \
        const vector y = (vector)((indices)imag & ~(indices)-zero);                  \
        const vector lesser = SMALLER(kind, x, y);                                   \
        const vector greater = LARGER(kind, x, y);                                   \
        const vector ratio = IF_LESS(kind, zero, greater, lesser / greater, zero);   \
        const vector square = ratio * ratio, fourth = square * square;               \
        vector series = (number)ARCTAN[0] - zero;                                    \
        UNROLL for (int at = 1; at < 9; at += 2) {                                   \
            const number first = ARCTAN[at], second = ARCTAN[at + 1];                \
            series = series * fourth + (square * first + second);                    \
        }                                                                            \
        vector turn = IF_LESS(kind, ratio, 1 - zero, series * ratio, 0.125f - zero); \
        turn = IF_LESS(kind, x, y, 0.25f - turn, turn);                              \
        turn = IF_LESS(kind, real, zero, 0.5f - turn, turn);                         \
        return IF_LESS(kind, imag, zero, 1 - turn, turn);                            \
    }

DEFINE_TURNS(turns, floats, float, ps)
DEFINE_TURNS(wide_turns, doubles, double, pd)

/* The phase in radians, in [0, 2 pi). */
INLINE floats radians(floats real, floats imag)
{
    /* The float that is nearest to 2 pi lies above it, so the limit is the one before. */
    const floats angle = turns(real, imag) * 6.2831855f;
    return SMALLER(ps, angle, spread(6.2831850f));
}

/* The turns of `count` complex doubles. Both arrays have room for whole vectors. */
TARGET static void turns_of(const double *responses, ptrdiff_t count, double *out)
{
    for (ptrdiff_t x = 0; x < count; x += LANES / 2) {
        doubles real, imag;
        UNROLL for (int lane = 0; lane < LANES / 2; lane++) {
            real[lane] = responses[2 * (x + lane)];
            imag[lane] = responses[2 * (x + lane) + 1];
        }
        const doubles turn = wide_turns(real, imag);
        memcpy(out + x, &turn, sizeof turn);
    }
}
