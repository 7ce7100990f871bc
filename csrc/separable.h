/* Separable Gabor filtering, one strip of LANES columns at a time.
 *
 * The row pass fills one plane for each real row filter. A plane is a single vector wide, so
 * the column passes find it in the first-level cache. Every filter is even or odd, so the two
 * pixels at the same distance from the centre are folded before they are multiplied. */

/* Output rows in flight: as many as the 32 or 16 vector registers allow. */
#define ROW_ROWS (LANES == 16 ? 4 : 2)
#define COLUMN_ROWS (LANES == 16 ? 8 : 4)
#define ROW_FILTERS 5

/* Convolves ROW_ROWS rows with `count` filters of one parity, which share the folded pixels. */
INLINE void convolve_rows(const int count, const int odd, const float *const *from,
                          const float *taps, ptrdiff_t half, floats *planes, ptrdiff_t plane_rows,
                          const int *rows)
{
    floats sum[ROW_FILTERS][ROW_ROWS];
    UNROLL for (int f = 0; f < count; f++)
        UNROLL for (int r = 0; r < ROW_ROWS; r++)
            sum[f][r] = odd ? (floats){0} : load_floats(from[r]) * taps[f * (half + 1)];
    for (ptrdiff_t j = 1; j <= half; j++) {
        floats folded[ROW_ROWS];
        UNROLL for (int r = 0; r < ROW_ROWS; r++) {
            floats before = load_floats(from[r] - j), after = load_floats(from[r] + j);
            folded[r] = odd ? before - after : before + after;
        }
        UNROLL for (int f = 0; f < count; f++)
            UNROLL for (int r = 0; r < ROW_ROWS; r++)
                sum[f][r] += folded[r] * taps[f * (half + 1) + j];
    }
    UNROLL for (int f = 0; f < count; f++)
        UNROLL for (int r = 0; r < ROW_ROWS; r++)
            planes[f * plane_rows + rows[r]] = sum[f][r];
}

/* Runs row filters first..last-1, with the count as a constant so that sums stay in registers. */
INLINE void convolve_row_group(const int odd, int first, int last, const fg_family *family,
                               const float *const *from, floats *planes, ptrdiff_t plane_rows,
                               const int *rows)
{
    for (int f = first; f < last; f += ROW_FILTERS) {
#define RUN(count)                                                                        \
    convolve_rows(count, odd, from, family->row_taps + f * (family->half_x + 1),          \
                  family->half_x, planes + f * plane_rows, plane_rows, rows)
        switch (last - f) {
        case 1: RUN(1); break;
        case 2: RUN(2); break;
        case 3: RUN(3); break;
        case 4: RUN(4); break;
        default: RUN(ROW_FILTERS);
        }
#undef RUN
    }
}

TARGET static __attribute__((noinline)) void row_pass(const fg_family *family,
                                                      const fg_tile *tile, int x, floats *planes)
{
    const int n_planes = family->n_even + family->n_odd;
    const int first = -family->half_y, last = tile->height + family->half_y;
    const ptrdiff_t plane_rows = fg_plane_rows(family, tile->height);
    for (int y = first; y < last;) {
        int rows[ROW_ROWS], found = 0;
        const float *from[ROW_ROWS];
        for (; y < last && found < ROW_ROWS; y++)
            if (tile->twin[y] == y)
                rows[found++] = y;
        if (!found)
            break;
        for (int r = 0; r < ROW_ROWS; r++) {
            rows[r] = rows[r < found ? r : 0];
            from[r] = tile->origin + rows[r] * tile->stride + x;
        }
        convolve_row_group(0, 0, family->n_even, family, from, planes, plane_rows, rows);
        convolve_row_group(1, family->n_even, n_planes, family, from, planes, plane_rows, rows);
    }
    /* Border rows repeat image rows, and so do their results. Rows past `last` feed only
     * outputs that are dropped, but must not hold denormals, which are slow. */
    for (floats *plane = planes; plane < planes + n_planes * plane_rows; plane += plane_rows) {
        for (int y = first; y < 0; y++)
            plane[y] = plane[tile->twin[y]];
        for (int y = tile->height; y < last; y++)
            plane[y] = plane[tile->twin[y]];
        for (int y = last; y < last + COLUMN_ROWS - 1; y++)
            plane[y] = (floats){0};
    }
}

/* Convolves COLUMN_ROWS rows of a plane with a cosine filter and, if asked, its sine. */
INLINE void convolve_columns(const int has_sine, const floats *plane, const float *taps,
                             ptrdiff_t half, floats *restrict cosine, floats *restrict sine)
{
    floats even[COLUMN_ROWS], odd[COLUMN_ROWS];
    UNROLL for (int r = 0; r < COLUMN_ROWS; r++) {
        even[r] = plane[r] * taps[0];
        odd[r] = (floats){0};
    }
    for (ptrdiff_t j = 1; j <= half; j++)
        UNROLL for (int r = 0; r < COLUMN_ROWS; r++) {
            floats before = plane[r - j], after = plane[r + j];
            IN_REGISTER(before);
            IN_REGISTER(after);
            even[r] += (before + after) * taps[j];
            if (has_sine)
                odd[r] += (before - after) * taps[half + 1 + j];
        }
    UNROLL for (int r = 0; r < COLUMN_ROWS; r++) {
        cosine[r] = even[r];
        sine[r] = odd[r];
    }
}

INLINE void write_rows(const fg_pass *pass, const floats *real, const floats *imag, int count,
                       float *out, ptrdiff_t row_stride)
{
    const float c = pass->turn[0], s = pass->turn[1];
    if (c == 1 && s == 0 && count == COLUMN_ROWS) {
        UNROLL for (int r = 0; r < COLUMN_ROWS; r++)
            store_complex(out + r * row_stride, real[r], imag[r]);
    } else {
        UNROLL for (int r = 0; r < COLUMN_ROWS; r++)
            if (r < count)
                store_complex(out + r * row_stride, real[r] * c - imag[r] * s,
                              real[r] * s + imag[r] * c);
    }
}

/* Names give the row filter, then the column filter: sc is row sine, column cosine. */
INLINE void column_pass(const int row_sine, const int column_sine, const fg_pass *pass,
                        const float *taps, int half, const floats *planes, ptrdiff_t plane_rows,
                        const floats *gaussian, int count, float *out, ptrdiff_t slot_stride,
                        ptrdiff_t row_stride)
{
    floats cc[COLUMN_ROWS], cs[COLUMN_ROWS], sc[COLUMN_ROWS] = {{0}}, ss[COLUMN_ROWS] = {{0}};
    convolve_columns(column_sine, planes + pass->cosine_plane * plane_rows, taps, half, cc, cs);
    if (row_sine)
        convolve_columns(column_sine, planes + pass->sine_plane * plane_rows, taps, half, sc, ss);
    UNROLL for (int r = 0; r < COLUMN_ROWS; r++)
        cc[r] -= gaussian[r] * pass->dc;
    UNROLL for (int mirrored = 0; mirrored < 2; mirrored++) {
        if (pass->slots[mirrored] < 0)
            continue;
        floats real[COLUMN_ROWS], imag[COLUMN_ROWS];
        UNROLL for (int r = 0; r < COLUMN_ROWS; r++) {
            real[r] = mirrored ? cc[r] + ss[r] : cc[r] - ss[r];
            imag[r] = mirrored ? cs[r] - sc[r] : cs[r] + sc[r];
        }
        write_rows(pass, real, imag, count, out + pass->slots[mirrored] * slot_stride, row_stride);
    }
}

TARGET static void filter(const fg_family *family, const fg_tile *tile, float *work, float *out,
                          ptrdiff_t slot_stride, ptrdiff_t row_stride)
{
    const int half = family->half_y;
    const ptrdiff_t plane_rows = fg_plane_rows(family, tile->height);
    floats *planes = (floats *)work + half;
    floats gaussian[COLUMN_ROWS] = {{0}}, unused[COLUMN_ROWS];
    for (int x = 0; x < tile->width; x += LANES) {
        row_pass(family, tile, x, planes);
        for (int y = 0; y < tile->height; y += COLUMN_ROWS) {
            const int count = tile->height - y < COLUMN_ROWS ? tile->height - y : COLUMN_ROWS;
            if (family->dc_taps)
                convolve_columns(0, planes + y, family->dc_taps, half, gaussian, unused);
            for (int p = 0; p < family->n_passes; p++) {
                const fg_pass *pass = family->passes + p;
#define RUN(row_sine, column_sine)                                                           \
    column_pass(row_sine, column_sine, pass, family->column_taps + p * 2 * (half + 1), half, \
                planes + y, plane_rows, gaussian, count, out + y * row_stride + 2 * x,       \
                slot_stride, row_stride)
                if (pass->sine_plane < 0)
                    RUN(0, 1);
                else if (pass->has_sine)
                    RUN(1, 1);
                else
                    RUN(1, 0);
#undef RUN
            }
        }
    }
}
