/* Separable Gabor filtering, one strip of LANES columns at a time.
 *
 * The row pass fills one plane for each real row filter. A plane is a single vector wide, so
 * the column passes find it in the first-level cache. Every filter is even or odd, so the two
 * pixels at the same distance from the centre are folded before they are multiplied. */

/* The work in flight: as much as the 32 or 16 vector registers allow. */
#define ROW_ROWS 2
#define ROW_WAVES (LANES == 16 ? 4 : 2)
#define COLUMN_ROWS (LANES == 16 ? 8 : 4)
#define COLUMN_TAPS (LANES == 16 ? 4 : 1)

/* Convolves ROW_ROWS rows with the cosine and sine of `waves` frequencies and, if `plain`, with
 * the bare envelope before them. All of them share the folded pixels. */
INLINE void convolve_rows(const int plain, const int waves, const float *const *from,
                          const float *taps, ptrdiff_t tap_stride, ptrdiff_t half, floats *planes,
                          ptrdiff_t plane_rows, const int *rows)
{
    floats sum[2 * ROW_WAVES + 1][ROW_ROWS];
    UNROLL for (int f = 0; f < plain + 2 * waves; f++)
        UNROLL for (int r = 0; r < ROW_ROWS; r++)
            sum[f][r] = load_floats(from[r]) * taps[f];
    for (ptrdiff_t j = 1; j <= half; j++) {
        floats even[ROW_ROWS], odd[ROW_ROWS];
        taps += tap_stride;
        UNROLL for (int r = 0; r < ROW_ROWS; r++) {
            floats before = load_floats(from[r] - j), after = load_floats(from[r] + j);
            IN_REGISTER(before);
            IN_REGISTER(after);
            even[r] = before + after;
            odd[r] = before - after;
        }
        UNROLL for (int f = 0; f < plain + 2 * waves; f++)
            UNROLL for (int r = 0; r < ROW_ROWS; r++)
                sum[f][r] += (f >= plain && (f - plain) % 2 ? odd[r] : even[r]) * taps[f];
    }
    UNROLL for (int f = 0; f < plain + 2 * waves; f++)
        UNROLL for (int r = 0; r < ROW_ROWS; r++)
            planes[f * plane_rows + rows[r]] = sum[f][r];
}

TARGET static __attribute__((noinline)) void row_pass(const fg_family *family,
                                                      const fg_tile *tile, int x, floats *planes)
{
    const int n_planes = family->n_planes;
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
            for (int line = -1; line <= 1; line++)
                prefetch_past(from[r], COLUMN_ROWS * tile->stride + line * FG_MAX_LANES);
        }
        /* The counts must be constants for the sums to stay in registers. */
        for (int f = 0; f < n_planes;) {
#define RUN(plain, waves)                                                                  \
    if (waves <= ROW_WAVES && (n_planes - f) % 2 == plain && n_planes - f >= 2 * waves) {  \
        convolve_rows(plain, waves, from, family->row_taps + f, n_planes, family->half_x,  \
                      planes + f * plane_rows, plane_rows, rows);                          \
        f += plain + 2 * waves;                                                            \
        continue;                                                                          \
    }
            RUN(1, 4) RUN(1, 3) RUN(1, 2) RUN(1, 1) RUN(1, 0)
            RUN(0, 4) RUN(0, 3) RUN(0, 2) RUN(0, 1)
#undef RUN
        }
    }
    /* Border rows repeat image rows, and so do their results. Rows past `last` feed only
     * outputs that are dropped, but must not hold denormals, which are slow. */
    for (floats *plane = planes; plane < planes + n_planes * plane_rows; plane += plane_rows) {
        for (int y = first; y < 0; y++)
            plane[y] = plane[tile->twin[y]];
        for (int y = tile->height; y < last; y++)
            plane[y] = plane[tile->twin[y]];
        for (int y = 0; y < (-tile->height & (COLUMN_ROWS - 1)); y++)
            plane[last + y] = (floats){0};
    }
}

/* Adds `count` taps, from the j-th on, to each row's sums. Neighbouring rows share their loads. */
INLINE void add_taps(const int count, const int has_sine, const floats *plane, const float *taps,
                     ptrdiff_t half, ptrdiff_t j, floats *even, floats *odd)
{
    const floats *above = plane - j - (count - 1), *below = plane + j;
    floats before[COLUMN_ROWS + COLUMN_TAPS], after[COLUMN_ROWS + COLUMN_TAPS];
    /* Seeing that the rows overlap from call to call, GCC would spill sums to keep them. */
    __asm__("" : "+r"(above), "+r"(below));
    UNROLL for (int i = 0; i < COLUMN_ROWS + count - 1; i++) {
        floats upper = above[i], lower = below[i];
        if (has_sine || count > 1) {
            IN_REGISTER(upper);
            IN_REGISTER(lower);
        }
        before[i] = upper, after[i] = lower;
        const int r = i - (count - 1);
        UNROLL for (int t = 0; t < count; t++) {
            if (r < 0)
                continue;
            even[r] += (before[i - t] + after[r + t]) * taps[j + t];
            if (has_sine)
                odd[r] += (before[i - t] - after[r + t]) * taps[half + 1 + j + t];
        }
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
    ptrdiff_t j = 1;
    for (; j + COLUMN_TAPS - 1 <= half; j += COLUMN_TAPS)
        add_taps(COLUMN_TAPS, has_sine, plane, taps, half, j, even, odd);
    for (; j <= half; j++)
        add_taps(1, has_sine, plane, taps, half, j, even, odd);
    UNROLL for (int r = 0; r < COLUMN_ROWS; r++) {
        cosine[r] = even[r];
        sine[r] = odd[r];
    }
}

/* A block of the tile: its corner, and how much of a whole block lies within the tile. */
typedef struct {
    int y, x, rows, columns;
} block;

INLINE float *place_of(const fg_output *out, int slot, block at)
{
    return out->data + out->maps[slot] * out->map_stride + at.y * out->stride +
           (out->scales ? at.x : 2 * at.x);
}

INLINE void write_block(const fg_output *out, int slot, block at, const float *turn,
                        const floats *real, const floats *imag)
{
    float *to = place_of(out, slot, at);
    const ptrdiff_t stride = out->stride;
    if (out->scales) {
        const float scale = (float)out->scales[out->maps[slot]];
        const int whole = at.rows == COLUMN_ROWS && at.columns == LANES;
        float spare[COLUMN_ROWS][LANES];
        UNROLL for (int r = 0; r < COLUMN_ROWS; r++) {
            floats size = square_root(real[r] * real[r] + imag[r] * imag[r]) * scale;
            memcpy(whole ? to + r * stride : spare[r], &size, sizeof size);
        }
        for (int r = 0; !whole && r < at.rows; r++)
            memcpy(to + r * stride, spare[r], at.columns * sizeof(float));
        return;
    }
    const float c = turn[0], s = turn[1];
    if (c == 1 && s == 0 && at.rows == COLUMN_ROWS) {
        UNROLL for (int r = 0; r < COLUMN_ROWS; r++)
            store_complex(to + r * stride, real[r], imag[r]);
        return;
    }
    UNROLL for (int r = 0; r < COLUMN_ROWS; r++)
        if (r < at.rows)
            store_complex(to + r * stride, real[r] * c - imag[r] * s, real[r] * s + imag[r] * c);
}

/* A strip runs down the output, where the hardware does not look ahead. So ask for the
 * next block. */
INLINE void prefetch_block(const fg_output *out, const fg_pass *pass, block at)
{
    for (int mirrored = 0; mirrored < 2; mirrored++)
        if (pass->slots[mirrored] >= 0) {
            const float *to = place_of(out, pass->slots[mirrored], at);
            UNROLL for (int r = 0; r < COLUMN_ROWS; r++)
                prefetch_past(to, (r + COLUMN_ROWS) * out->stride);
        }
}

/* Names give the row filter, then the column filter: sc is row sine, column cosine. */
INLINE void column_pass(const int row_sine, const int column_sine, const fg_pass *pass,
                        const float *taps, int half, const floats *planes, ptrdiff_t plane_rows,
                        const floats *gaussian, const fg_output *out, block at)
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
        write_block(out, pass->slots[mirrored], at, pass->turn, real, imag);
    }
}

TARGET static void filter(const fg_family *family, const fg_tile *tile, float *work,
                          const fg_output *out)
{
    const int half = family->half_y;
    const ptrdiff_t plane_rows = fg_plane_rows(family, tile->height);
    floats *planes = (floats *)work + half;
    floats gaussian[COLUMN_ROWS] = {{0}}, unused[COLUMN_ROWS];
    for (int x = 0; x < tile->width; x += LANES) {
        row_pass(family, tile, x, planes);
        for (int y = 0; y < tile->height; y += COLUMN_ROWS) {
            const block at = {y, x, least(tile->height - y, COLUMN_ROWS),
                              least(tile->width - x, LANES)};
            if (family->dc_taps)
                convolve_columns(0, planes + y, family->dc_taps, half, gaussian, unused);
            for (int p = 0; p < family->n_passes; p++) {
                const fg_pass *pass = family->passes + p;
                if (out->scales)
                    prefetch_block(out, pass, at);
#define RUN(row_sine, column_sine)                                                           \
    column_pass(row_sine, column_sine, pass, family->column_taps + p * 2 * (half + 1), half, \
                planes + y, plane_rows, gaussian, out, at)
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
