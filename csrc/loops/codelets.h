/* The last step down the columns of an FFT: one short transform, written out for FFTW. */
#pragma once

#include "fourier.h"

/* Writes result k of some lanes of a strip. FFTW takes each number's two parts in turn, and the
 * strip's first eight columns lie `octet_step` before the other eight. */
INLINE void write_result(numbers result, int k, int lane, float *to, ptrdiff_t octet_step)
{
    const int middle = lane + LANES / 2;
    float *row = to + k * FG_MAX_LANES;
    const floats low = SHUFFLE(result.real, result.imag, ZIP_LOW);
    const floats high = SHUFFLE(result.real, result.imag, ZIP_HIGH);
    store_floats(row + lane / 8 * octet_step + lane % 8 * 2, low);
    store_floats(row + middle / 8 * octet_step + middle % 8 * 2, high);
}

/* A transform of length a x b: b of length a, and then a of length b. If a and b are equal, that
 * is Cooley and Tukey's method. Otherwise they have no common factor, and Good and Thomas's
 * order of the terms needs no multiplications between the two. */
INLINE void finish_as(const int a, const int b, const float *strip, ptrdiff_t kept, float *to,
                      ptrdiff_t octet_step)
{
    for (int lane = 0; lane < FG_MAX_LANES; lane += LANES) {
        numbers halfway[LONGEST_TRANSFORM];
        UNROLL for (int j = 0; j < b; j++) {
            UNROLL for (int i = 0; i < a; i++) {
                const int term = a == b ? b * i + j : (b * i + a * j) % (a * b);
                halfway[j * a + i] = load_numbers(strip + term * FG_STRIP_ROW + lane, FG_MAX_LANES);
            }
            transform(a, halfway + j * a);
        }
        UNROLL for (int i = 0; i < a; i++) {
            numbers results[LONGEST_TRANSFORM];
            UNROLL for (int j = 0; j < b; j++)
                results[j] = turned(halfway[j * a + i], a == b ? i * j : 0, a * b);
            transform(b, results);
            UNROLL for (int j = 0; j < b; j++) {
                const int k = i + a * j;
                if (k < kept)
                    write_result(results[a == b ? j : k % b], k, lane, to, octet_step);
            }
        }
    }
}

/* Transforms `length` rows of a strip, and writes the first `kept` results. It also starts to
 * fetch the output `ahead` floats on. The lengths are SHORT_LENGTHS in transforms.py. */
TARGET static void finish_columns(const float *strip, ptrdiff_t length, ptrdiff_t kept, float *to,
                                  ptrdiff_t octet_step, ptrdiff_t ahead)
{
    for (ptrdiff_t at = 0; at < 2 * octet_step; at += FG_MAX_LANES)
        prefetch_past(to, ahead + at);
#define RUN(a, b)                                     \
    case a * b:                                       \
        finish_as(a, b, strip, kept, to, octet_step); \
        break;
    switch (length) {
        RUN(4, 1)
        RUN(5, 1)
        RUN(2, 3)
        RUN(7, 1)
        RUN(8, 1)
        RUN(3, 3)
        RUN(2, 5)
        RUN(11, 1)
        RUN(4, 3)
        RUN(2, 7)
        RUN(4, 4)
        RUN(4, 5)
        RUN(8, 3)
    }
#undef RUN
}
