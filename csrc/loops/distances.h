/* Weighted L1 distances between rows of counts, blocked like a matrix product. */
#pragma once

#include "vectors.h"

#define A_ROWS (REGISTERS == 32 ? 4 : 2)
#define B_ROWS 4
/* A panel of each of the B_ROWS rows stays in the first-level cache while a's rows pass by. */
#define PANEL_BYTES 8192

typedef uint16_t halves __attribute__((vector_size(BYTES)));

/* |a - b|, for vectors of any unsigned type. */
#define APART(a, b) WHERE((a) < (b), (b) - (a), (a) - (b))
/* The sums of neighbouring lanes of so many `bits`, as a `vector` of lanes twice as wide. */
#define ADD_PAIRS(vector, value, bits) \
    (((vector)(value) << bits >> bits) + ((vector)(value) >> bits))

/* The sum of |a - b| over each eight bytes, which hold counts of `size` bytes. Counts of two bytes
 * give two sums of four bytes, which no segment can overflow, and which `widened` adds up. */
INLINE sums absolute_differences(const int size, bytes a, bytes b)
{
    if (size == 8)
        return APART((sums)a, (sums)b);
    if (size == 4)
        return ADD_PAIRS(sums, APART((words)a, (words)b), 32);
#if defined(__x86_64__)
    const x86_integers x = (x86_integers)a, y = (x86_integers)b;
    if (size == 2)
        return (sums)ADD_PAIRS(words, X86(subs_epu16)(x, y) | X86(subs_epu16)(y, x), 16);
    return (sums)X86(sad_epu8)(x, y);
#elif defined(__aarch64__)
    if (size == 2)
        return (sums)vpaddlq_u16(vabdq_u16((uint16x8_t)a, (uint16x8_t)b));
    return (sums)vpaddlq_u32(vpaddlq_u16(vpaddlq_u8(vabdq_u8((uint8x16_t)a, (uint8x16_t)b))));
#else
    if (size == 2)
        return (sums)ADD_PAIRS(words, APART((halves)a, (halves)b), 16);
    return ADD_PAIRS(sums, ADD_PAIRS(words, ADD_PAIRS(halves, APART(a, b), 8), 16), 32);
#endif
}

INLINE sums widened(const int size, sums sum)
{
    return size == 2 ? ADD_PAIRS(sums, sum, 32) : sum;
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

/* The distances from `count` rows of a to B_ROWS rows of b, over the whole vectors of one
 * panel's segments. Meanwhile two of b's next rows, `soon`, are fetched from memory. */
INLINE void distance_block(const int size, const int count, const uint8_t *a, ptrdiff_t row_bytes,
                           const uint8_t *const *b, const uint8_t *const *soon,
                           const fg_segment *segment, const fg_segment *end, int64_t *out,
                           ptrdiff_t m, ptrdiff_t columns)
{
    sums total[A_ROWS][B_ROWS] = {{{0}}};
    while (segment < end) {
        const uint64_t weight = (uint64_t)segment->weight;
        sums sum[A_ROWS][B_ROWS] = {{{0}}};
        for (; segment < end && (uint64_t)segment->weight == weight; segment++) {
            const ptrdiff_t start = segment->start * size;
            const ptrdiff_t stop = start + segment->length * size / BYTES * BYTES;
            for (ptrdiff_t k = start; k < stop; k += BYTES) {
                bytes right[B_ROWS];
                __builtin_prefetch(soon[0] + k, 0, 2);
                __builtin_prefetch(soon[1] + k, 0, 2);
                UNROLL for (int j = 0; j < B_ROWS; j++) {
                    right[j] = load_bytes(b[j] + k);
                    IN_REGISTER(right[j]);
                }
                UNROLL for (int i = 0; i < count; i++) {
                    bytes left = load_bytes(a + i * row_bytes + k);
                    IN_REGISTER(left);
                    UNROLL for (int j = 0; j < B_ROWS; j++)
                        sum[i][j] += absolute_differences(size, left, right[j]);
                }
            }
        }
        UNROLL for (int i = 0; i < count; i++)
            UNROLL for (int j = 0; j < B_ROWS; j++)
                total[i][j] += widened(size, sum[i][j]) * weight;
    }
    UNROLL for (int i = 0; i < count; i++)
        UNROLL for (int j = 0; j < B_ROWS; j++)
            if (j < columns)
                out[i * m + j] += (int64_t)add_lanes(total[i][j]);
}

INLINE int64_t read_count(const int size, const uint8_t *row, ptrdiff_t at)
{
    if (size == 1)
        return row[at];
    if (size == 2)
        return ((const uint16_t *)row)[at];
    if (size == 4)
        return ((const uint32_t *)row)[at];
    return ((const int64_t *)row)[at];
}

/* The distances over the counts that follow a segment's last whole vector. */
INLINE void distance_tail(const int size, const fg_matching *job, const fg_segment *segment)
{
    const ptrdiff_t stop = segment->start + segment->length;
    const ptrdiff_t start = stop - segment->length % (BYTES / size);
    for (ptrdiff_t j = 0; start < stop && j < job->m; j++)
        for (ptrdiff_t i = 0; i < job->n; i++) {
            const uint8_t *a = job->a + i * job->row_bytes;
            const uint8_t *b = job->b + job->b_rows[j] * job->row_bytes;
            int64_t sum = 0;
            for (ptrdiff_t k = start; k < stop; k++)
                sum += __builtin_llabs(read_count(size, a, k) - read_count(size, b, k));
            job->out[(segment->plane * job->n + i) * job->m + j] += sum * segment->weight;
        }
}

INLINE void distances_as(const int size, const fg_matching *job)
{
    const ptrdiff_t n = job->n, m = job->m, row_bytes = job->row_bytes;
    const fg_segment *const last = job->segments + job->n_segments;
    for (const fg_segment *first = job->segments, *end; first < last; first = end) {
        int64_t length = first->length;
        for (end = first + 1; end < last && end->plane == first->plane; end++)
            if ((length += end->length) > PANEL_BYTES / size)
                break;
        for (ptrdiff_t j = 0; j < m; j += B_ROWS) {
            const ptrdiff_t columns = least(m - j, B_ROWS);
            const uint8_t *right[2 * B_ROWS];
            for (int r = 0; r < 2 * B_ROWS; r++)
                right[r] = job->b + job->b_rows[least(j + r, m - 1)] * row_bytes;
            ptrdiff_t i = 0, turn = 0;
#define RUN(count)                                                                               \
    for (; i + count <= n; i += count, turn ^= 2)                                                \
    distance_block(size, count, job->a + i * row_bytes, row_bytes, right, right + B_ROWS + turn, \
                   first, end, job->out + (first->plane * n + i) * m + j, m, columns)
            /* Wider counts are bound by their arithmetic, so larger bundles gain nothing. */
            if (size == 1)
                RUN(A_ROWS);
            if (size <= 2)
                RUN(2);
            RUN(1);
#undef RUN
        }
    }
    for (const fg_segment *segment = job->segments; segment < last; segment++)
        distance_tail(size, job, segment);
}

TARGET static void distances(const fg_matching *job)
{
    if (job->size == 1)
        distances_as(1, job);
    else if (job->size == 2)
        distances_as(2, job);
    else if (job->size == 4)
        distances_as(4, job);
    else
        distances_as(8, job);
}
