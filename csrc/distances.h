/* Weighted L1 distances between rows of bytes, blocked like a matrix product. */

#define A_ROWS (LANES == 16 ? 4 : 2)
#define B_ROWS 4
/* A panel of each of the B_ROWS rows stays in the first-level cache while a's rows pass by. */
#define PANEL_BYTES 8192

/* The distances from `count` rows of a to B_ROWS rows of b, over the whole vectors of one
 * panel's segments. Meanwhile two of b's next rows, `soon`, are fetched from memory. */
INLINE void distance_block(const int count, const uint8_t *a, ptrdiff_t row_bytes,
                           const uint8_t *const *b, const uint8_t *const *soon,
                           const fg_segment *segment, const fg_segment *end, int64_t *out,
                           ptrdiff_t m, ptrdiff_t columns)
{
    sums total[A_ROWS][B_ROWS] = {{{0}}};
    while (segment < end) {
        const uint64_t weight = (uint64_t)segment->weight;
        sums sum[A_ROWS][B_ROWS] = {{{0}}};
        for (; segment < end && (uint64_t)segment->weight == weight; segment++) {
            const ptrdiff_t stop = segment->start + segment->length / BYTES * BYTES;
            for (ptrdiff_t k = segment->start; k < stop; k += BYTES) {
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
                        sum[i][j] += absolute_differences(left, right[j]);
                }
            }
        }
        UNROLL for (int i = 0; i < count; i++)
            UNROLL for (int j = 0; j < B_ROWS; j++)
                total[i][j] += sum[i][j] * weight;
    }
    UNROLL for (int i = 0; i < count; i++)
        UNROLL for (int j = 0; j < B_ROWS; j++)
            if (j < columns)
                out[i * m + j] += (int64_t)add_lanes(total[i][j]);
}

/* The distances from every row of a to one of b, over the bytes after a segment's last vector. */
TARGET static void distance_tail(const uint8_t *a, ptrdiff_t n, ptrdiff_t row_bytes,
                                 const uint8_t *b, const fg_segment *segment, int64_t *out,
                                 ptrdiff_t m)
{
    const ptrdiff_t stop = segment->start + segment->length;
    for (ptrdiff_t i = 0; i < n; i++) {
        int sum = 0;
        for (ptrdiff_t k = stop - segment->length % BYTES; k < stop; k++)
            sum += abs(a[i * row_bytes + k] - b[k]);
        out[(segment->plane * n + i) * m] += sum * segment->weight;
    }
}

TARGET static void distances(const uint8_t *a, ptrdiff_t n, const uint8_t *b,
                             const int64_t *b_rows, ptrdiff_t m, ptrdiff_t row_bytes,
                             const fg_segment *segments, ptrdiff_t n_segments, int64_t *out)
{
    const fg_segment *const last = segments + n_segments;
    for (const fg_segment *first = segments, *end; first < last; first = end) {
        int64_t size = first->length;
        for (end = first + 1; end < last && end->plane == first->plane; end++)
            if ((size += end->length) > PANEL_BYTES)
                break;
        for (ptrdiff_t j = 0; j < m; j += B_ROWS) {
            const ptrdiff_t columns = least(m - j, B_ROWS);
            const uint8_t *right[2 * B_ROWS];
            for (int r = 0; r < 2 * B_ROWS; r++)
                right[r] = b + b_rows[least(j + r, m - 1)] * row_bytes;
            ptrdiff_t i = 0, turn = 0;
#define RUN(count)                                                                    \
    for (; i + count <= n; i += count, turn ^= 2)                                     \
    distance_block(count, a + i * row_bytes, row_bytes, right, right + B_ROWS + turn, \
                   first, end, out + (first->plane * n + i) * m + j, m, columns)
            RUN(A_ROWS);
            RUN(2);
            RUN(1);
#undef RUN
        }
    }
    for (const fg_segment *segment = segments; segment < last; segment++)
        for (ptrdiff_t j = 0; segment->length % BYTES && j < m; j++)
            distance_tail(a, n, row_bytes, b + b_rows[j] * row_bytes, segment, out + j, m);
}
