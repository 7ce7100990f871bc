/* Turns colour to grey, by the luma weights of ITU-R BT.601. */
#pragma once

#include "pixels.h"

/* Three vectors hold the channels of LANES pixels. A channel falls on different lanes in each of
 * them, so two blends collect it, and one shuffle puts it in order. */
#define FROM_SECOND(channel, i) ((LANES + i) % 3 == channel ? LANES + i : i)
#define FROM_THIRD(channel, i) ((2 * LANES + i) % 3 == channel ? LANES + i : i)
#define IN_ORDER(channel, i) (3 * i + channel) % LANES
#define FROM_SECOND_0(i) FROM_SECOND(0, i)
#define FROM_SECOND_1(i) FROM_SECOND(1, i)
#define FROM_SECOND_2(i) FROM_SECOND(2, i)
#define FROM_THIRD_0(i) FROM_THIRD(0, i)
#define FROM_THIRD_1(i) FROM_THIRD(1, i)
#define FROM_THIRD_2(i) FROM_THIRD(2, i)
#define IN_ORDER_0(i) IN_ORDER(0, i)
#define IN_ORDER_1(i) IN_ORDER(1, i)
#define IN_ORDER_2(i) IN_ORDER(2, i)
#define COLLECT(channel, parts, to)                                     \
    to = SHUFFLE(parts[0], parts[1], FROM_SECOND_##channel);            \
    to = SHUFFLE(to, parts[2], FROM_THIRD_##channel);                   \
    to = SHUFFLE(to, to, IN_ORDER_##channel)

/* The channels of LANES pixels that have `count` adjacent channels each. */
INLINE void load_channels(const int type, const int count, const char *from, floats channels[4])
{
    floats parts[4];
    UNROLL for (int part = 0; part < count; part++)
        parts[part] = load_pixels(type, from, part * LANES);
    if (count == 3) {
        COLLECT(0, parts, channels[0]);
        COLLECT(1, parts, channels[1]);
        COLLECT(2, parts, channels[2]);
        return;
    }
    floats evens[2], odds[2];
    UNROLL for (int half = 0; half < 2; half++) {
        evens[half] = SHUFFLE(parts[2 * half], parts[2 * half + 1], EVENS);
        odds[half] = SHUFFLE(parts[2 * half], parts[2 * half + 1], ODDS);
    }
    channels[0] = SHUFFLE(evens[0], evens[1], EVENS);
    channels[1] = SHUFFLE(odds[0], odds[1], EVENS);
    channels[2] = SHUFFLE(evens[0], evens[1], ODDS);
    channels[3] = SHUFFLE(odds[0], odds[1], ODDS);
}

/* A product that is rounded before it is added to anything, so that every CPU gives one grey. */
INLINE floats rounded(floats product)
{
    IN_REGISTER(product);
    return product;
}

INLINE floats gray_of(const fg_colour *image, const floats channels[4], int is_bgr)
{
    const floats red = is_bgr ? channels[2] : channels[0];
    const floats blue = is_bgr ? channels[0] : channels[2];
    /* Whole-number weights keep bytes exact until the one division, so grey keeps its value. */
    const floats sum = rounded(red * 299) + rounded(channels[1] * 587) + rounded(blue * 114);
    const floats luma = sum / 1000;
    if (!image->opaque)
        return luma;
    const floats opacity = channels[3] / image->opaque;
    return rounded(luma * opacity) + rounded(image->white * (1 - opacity));
}

/* Converts whole vectors of a row whose channels lie side by side, and says how many pixels that
 * was. The channels may be in reverse, and a fourth may be skipped. */
INLINE ptrdiff_t gray_packed(const int type, const int count, const fg_colour *image,
                             const char *row, float *to)
{
    const int is_reversed = image->channel_step < 0;
    const char *from = is_reversed ? row + 2 * image->channel_step : row;
    /* A fourth channel that is skipped may end the array one item early. */
    const ptrdiff_t width = image->width - (count == 4 && !image->opaque);
    ptrdiff_t x = 0;
    for (; x + LANES <= width; x += LANES) {
        floats channels[4] = {{0}};
        load_channels(type, count, from + x * count * pixel_bytes(type), channels);
        store_floats(to + x, gray_of(image, channels, image->is_bgr != is_reversed));
    }
    return x;
}

/* Converts the pixels of a row from x on, however they lie. */
INLINE void gray_apart(const int type, const fg_colour *image, const char *row, ptrdiff_t x,
                       float *to)
{
    for (; x < image->width; x += LANES) {
        const ptrdiff_t count = least(LANES, image->width - x);
        floats channels[4] = {{0}};
        for (int channel = 0; channel < (image->opaque ? 4 : 3); channel++) {
            const char *from = row + x * image->pixel_step + channel * image->channel_step;
            if (count == LANES && image->pixel_step == pixel_bytes(type))
                channels[channel] = load_pixels(type, from, 0);
            else
                for (int lane = 0; lane < count; lane++)
                    channels[channel][lane] = read_pixel(type, from + lane * image->pixel_step, 0);
        }
        store_first(to + x, gray_of(image, channels, image->is_bgr), count);
    }
}

INLINE void gray_as(const int type, const fg_colour *given, float *out)
{
    const fg_colour image = *given; /* A copy, which the stores cannot change. */
    const ptrdiff_t size = pixel_bytes(type);
    const int is_reversed = image.channel_step == -size && !image.opaque;
    const int is_packed = image.channel_step == size || is_reversed;
    for (ptrdiff_t y = 0; y < image.height; y++, out += image.width) {
        const char *row = image.pixels + y * image.row_step;
        ptrdiff_t done = 0;
        if (is_packed && image.pixel_step == 3 * size && !image.opaque)
            done = gray_packed(type, 3, &image, row, out);
        else if (is_packed && image.pixel_step == 4 * size)
            done = gray_packed(type, 4, &image, row, out);
        gray_apart(type, &image, row, done, out);
    }
}

/* Writes (height, width) floats. */
TARGET static void gray(const fg_colour *image, float *out)
{
#define RUN(type) gray_as(type, image, out)
    WITH_TYPE(image->type, RUN)
#undef RUN
}
