/* Writes a filter's responses in the form that the tile asks for. */

/* The twin of signed_size in fastgabor/filtering/polar.py. */
INLINE indices signed_size(floats real, floats imag, float tolerance)
{
#if LANES == 16 /* GCC would not use the mask registers. */
    const floats limit = _mm512_set1_ps(tolerance);
    const __mmask16 has_real = _mm512_cmp_ps_mask(absolute(real), limit, _CMP_GT_OQ);
    const __mmask16 has_imag = _mm512_cmp_ps_mask(absolute(imag), limit, _CMP_GT_OQ);
    const floats a = _mm512_maskz_mov_ps(has_real, real), b = _mm512_maskz_mov_ps(has_imag, imag);
#else
    const floats a = (floats)((indices)real & (absolute(real) > tolerance));
    const floats b = (floats)((indices)imag & (absolute(imag) > tolerance));
#endif
    const indices size = (indices)square_root(a * a + b * b);
    return (size & ~3) | (indices)((words)a >> 31) | ((indices)((words)b >> 30) & 2);
}

INLINE void write_rows(const int rows, const int form, float *to, ptrdiff_t step, ptrdiff_t height,
                       ptrdiff_t width, float scale, const floats *real, const floats *imag,
                       ptrdiff_t ahead)
{
    UNROLL for (int r = 0; r < rows; r++, to += step) {
        if (r >= height)
            break;
        prefetch_past(to, ahead);
        if (form == FG_COMPLEX) {
            const floats a = real[r] * scale, b = imag[r] * scale;
            prefetch_past(to, ahead + LANES);
            store_first(to, SHUFFLE(a, b, ZIP(0)), 2 * width);
            store_first(to + least(LANES, 2 * width), SHUFFLE(a, b, ZIP(LANES / 2)),
                        2 * width - LANES);
        } else if (form == FG_MAGNITUDE)
            store_first(to, square_root(real[r] * real[r] + imag[r] * imag[r]) * scale, width);
        else
            store_first(to, (form == FG_REAL ? real[r] : imag[r]) * scale, width);
    }
}

/* Writes a block of `rows` vectors at (y, x), and starts to fetch the output `ahead` floats on.
 * Parts and sizes go to a padded buffer, so whole blocks are written. Other forms stop at the tile's edge. */
INLINE void write_block(const int rows, const fg_tile *tile, int slot, ptrdiff_t y, ptrdiff_t x,
                        const floats *real, const floats *imag, ptrdiff_t ahead)
{
    const ptrdiff_t step = tile->place_step, part_step = tile->part_step;
    const float tolerance = (float)tile->tolerance;
    float *to = tile->places[slot] + y * step + x;
    const ptrdiff_t height = tile->height - y, width = tile->width - x;
    /* With constants for a whole block, its rows are written without a test. */
#define RUN(form, to)                                                                          \
    (height >= rows && width >= LANES                                                          \
         ? write_rows(rows, form, to, step, rows, LANES, tile->scales[slot], real, imag, ahead) \
         : write_rows(rows, form, to, step, height, width, tile->scales[slot], real, imag, ahead))
    if (tile->form == FG_PARTS)
        UNROLL for (int r = 0; r < rows; r++) {
            *(floats *)(to + r * step) = real[r];
            *(floats *)(to + r * step + part_step) = imag[r];
        }
    else if (tile->form == FG_SIZES)
        UNROLL for (int r = 0; r < rows; r++) {
            prefetch_past(to, r * step + ahead);
            *(floats *)(to + r * step) = (floats)signed_size(real[r], imag[r], tolerance);
        }
    else if (tile->form == FG_MAGNITUDE)
        RUN(FG_MAGNITUDE, to);
    else if (tile->form == FG_REAL)
        RUN(FG_REAL, to);
    else if (tile->form == FG_IMAG)
        RUN(FG_IMAG, to);
    else
        RUN(FG_COMPLEX, to + x);
#undef RUN
}
