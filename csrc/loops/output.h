/* Writes a filter's responses in the form that the tile asks for. Every engine ends here. */
#pragma once

#include "phases.h"

/* A real or imaginary part, or zero if it is within `tolerance` of zero. */
INLINE floats snapped(floats part, float tolerance)
{
    return IF_LESS(ps, spread(tolerance), absolute(part), part, spread(0));
}

/* The squares must not overflow. Tiles and kernels are scaled so that they do not. */
INLINE floats magnitude(floats real, floats imag)
{
    return square_root(real * real + imag * imag);
}

/* The magnitude, with the parts' signs in place of its last two bits: bit 0 for a negative real
 * part, and bit 1 for a negative imaginary one. That moves it by far less than the tolerance. */
INLINE floats signed_size(floats real, floats imag)
{
    const words size = (words)magnitude(real, imag);
    return (floats)((size & ~3u) | ((words)real >> 31) | ((words)imag >> 30 & 2));
}

/* How one filter's responses are written. */
typedef struct {
    float scale, tolerance;
    int32_t kept_bits; /* of a real part: FG_ABSOLUTE is FG_REAL without the sign */
    ptrdiff_t turns_gap;
    ptrdiff_t ahead; /* how far on to start fetching the output */
} writing;

/* Writes up to `width` responses. Sizes go to a padded plane, so they are written whole. */
INLINE void write_vector(const int form, writing how, floats real, floats imag, float *to,
                         ptrdiff_t width)
{
    prefetch_past(to, how.ahead);
    if (form == FG_SIZES || form == FG_POLAR) {
        real = snapped(real, how.tolerance);
        imag = snapped(imag, how.tolerance);
        store_floats(to, signed_size(real, imag));
        if (form == FG_POLAR)
            store_floats(to + how.turns_gap, turns(real, imag));
    } else if (form == FG_COMPLEX) {
        real *= how.scale;
        imag *= how.scale;
        prefetch_past(to, how.ahead + LANES);
        store_first(to, SHUFFLE(real, imag, ZIP_LOW), 2 * width);
        store_first(to + least(LANES, 2 * width), SHUFFLE(real, imag, ZIP_HIGH), 2 * width - LANES);
    } else if (form == FG_MAGNITUDE)
        store_first(to, magnitude(real, imag) * how.scale, width);
    else if (form == FG_PHASE)
        store_first(to, radians(real, imag), width);
    else if (form == FG_REAL)
        store_first(to, (floats)((indices)(real * how.scale) & how.kept_bits), width);
    else
        store_first(to, imag * how.scale, width);
}

INLINE writing writing_of(const fg_tile *tile, int slot, ptrdiff_t ahead)
{
    const int32_t kept_bits = tile->form == FG_ABSOLUTE ? INT32_MAX : -1;
    return (writing){tile->scales[slot], tile->tolerance, kept_bits, tile->turns_gap, ahead};
}

INLINE float *place_of(const int form, const fg_tile *tile, int slot, ptrdiff_t y, ptrdiff_t x)
{
    return tile->places[slot] + y * tile->place_step + (form == FG_COMPLEX ? 2 * x : x);
}

INLINE void write_bundle_as(const int form, const int rows, const fg_tile *tile, int slot,
                            ptrdiff_t y, ptrdiff_t x, const floats *real, const floats *imag,
                            ptrdiff_t ahead)
{
    const writing how = writing_of(tile, slot, ahead);
    const ptrdiff_t step = tile->place_step;
    const ptrdiff_t height = tile->height - y, width = tile->place_width - x;
    float *to = place_of(form, tile, slot, y, x);
    /* A whole bundle is written without a test for each row. */
    if (form == FG_SIZES || (height >= rows && width >= LANES))
        UNROLL for (int r = 0; r < rows; r++)
            write_vector(form, how, real[r], imag[r], to + r * step, LANES);
    else
        UNROLL for (int r = 0; r < rows; r++)
            if (r < height)
                write_vector(form, how, real[r], imag[r], to + r * step, width);
}

/* The forms that need a phase. They are too long to be copied into each of an engine's loops. */
NOT_INLINE void write_phases(const fg_tile *tile, int slot, ptrdiff_t y, ptrdiff_t x, int rows,
                             const floats *real, const floats *imag, ptrdiff_t ahead)
{
    const writing how = writing_of(tile, slot, ahead);
    const ptrdiff_t step = tile->place_step, width = tile->place_width - x;
    const ptrdiff_t height = least(rows, tile->height - y);
    float *to = place_of(FG_PHASE, tile, slot, y, x);
    if (tile->form == FG_PHASE)
        for (ptrdiff_t r = 0; r < height; r++)
            write_vector(FG_PHASE, how, real[r], imag[r], to + r * step, width);
    else
        for (ptrdiff_t r = 0; r < height; r++)
            write_vector(FG_POLAR, how, real[r], imag[r], to + r * step, width);
}

/* Writes a bundle of `rows` vectors at (y, x), and starts to fetch the output `ahead` floats on. */
INLINE void write_bundle(const int rows, const fg_tile *tile, int slot, ptrdiff_t y, ptrdiff_t x,
                         const floats *real, const floats *imag, ptrdiff_t ahead)
{
    if (tile->form == FG_SIZES)
        write_bundle_as(FG_SIZES, rows, tile, slot, y, x, real, imag, ahead);
    else if (tile->form == FG_MAGNITUDE)
        write_bundle_as(FG_MAGNITUDE, rows, tile, slot, y, x, real, imag, ahead);
    else if (tile->form == FG_REAL || tile->form == FG_ABSOLUTE)
        write_bundle_as(FG_REAL, rows, tile, slot, y, x, real, imag, ahead);
    else if (tile->form == FG_IMAG)
        write_bundle_as(FG_IMAG, rows, tile, slot, y, x, real, imag, ahead);
    else if (__builtin_expect(tile->form == FG_COMPLEX, 1))
        write_bundle_as(FG_COMPLEX, rows, tile, slot, y, x, real, imag, ahead);
    else {
        /* The originals stay in registers only if they are copied one by one. */
        floats copies[2][FG_MAX_ROWS];
        UNROLL for (int r = 0; r < rows; r++) {
            floats a = real[r], b = imag[r];
            IN_REGISTER(a);
            IN_REGISTER(b);
            copies[0][r] = a;
            copies[1][r] = b;
        }
        write_phases(tile, slot, y, x, rows, copies[0], copies[1], ahead);
    }
}

/* Writes up to `width` of a row's responses, from x on. */
INLINE void write_from(const int form, writing how, fg_row row, float *to, ptrdiff_t x,
                       ptrdiff_t width)
{
    const floats real = load_floats(row.real + x);
    const floats imag = load_floats(row.real + x + row.gap);
    write_vector(form, how, real, imag, to + (form == FG_COMPLEX ? 2 * x : x), width);
}

INLINE void write_row_as(const int form, const fg_tile *tile, fg_row row, ptrdiff_t y,
                         ptrdiff_t ahead)
{
    const writing how = writing_of(tile, 0, ahead);
    const ptrdiff_t width = tile->width, room = tile->place_width;
    float *to = place_of(form, tile, 0, y, 0);
    ptrdiff_t x = 0;
    /* Four whole vectors are written without a test for each. */
    for (; x + 4 * LANES <= width; x += 4 * LANES)
        UNROLL for (int v = 0; v < 4; v++)
            write_from(form, how, row, to, x + v * LANES, LANES);
    for (; x < width; x += LANES)
        write_from(form, how, row, to, x, room - x);
}

/* Writes a row, which can be read in whole vectors, as row y of the tile's first slot. */
TARGET static void write_row(const fg_tile *tile, ptrdiff_t form, fg_row row, ptrdiff_t y,
                             ptrdiff_t ahead)
{
#define RUN(form)                                 \
    case form:                                    \
        write_row_as(form, tile, row, y, ahead);  \
        break;
    switch (form) {
        RUN(FG_COMPLEX)
        RUN(FG_MAGNITUDE)
    case FG_ABSOLUTE:
        RUN(FG_REAL)
        RUN(FG_IMAG)
        RUN(FG_PHASE)
        RUN(FG_SIZES)
        RUN(FG_POLAR)
    }
#undef RUN
}
