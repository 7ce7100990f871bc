# Copies a tile's pixels out of an image: padded, centred and scaled.
# Centre and scale come from the padded tile alone, so a distant pixel changes nothing.

cdef extern from "<float.h>":
    const float FLT_MAX

# A tile's brightness is the mean of SAMPLES pixels. They lie irrational shares of the tile's sides
# apart (here in 65,536ths), which spreads them evenly and keeps them out of step with stripes.
cdef enum:
    SAMPLES = 32
    SAMPLE_DOWN = 49471
    SAMPLE_ACROSS = 37345

# Pixels of one image, which may be only a part of it. Steps count bytes.
cdef struct Source:
    const char *pixels
    int type
    ptrdiff_t row_step, rows, columns
    # Where its first pixel lies in the image.
    ptrdiff_t top, left

# Some outputs of an image.
cdef struct Box:
    ptrdiff_t top, left, height, width

# How a loaded tile was scaled.
cdef struct Scaling:
    # The range of the scaled pixels or, if they are not centred, the largest. It lies from 1 to 2,
    # and bounds the responses.
    double extent
    # What a scaled pixel of 1 is in the image's own units.
    double unit


cdef fg_loading locate(const Geometry *of, const Source *source, Box box,
                       float *space) noexcept nogil:
    """Find each of the padded tile's rows and columns in the source, and each row's twin."""
    cdef fg_loading tile
    tile.image = source.pixels
    tile.type = source.type
    tile.image_step = source.row_step
    tile.rows = pixels_read(box.height, of.pitch, of.down.reach)
    tile.columns = pixels_read(box.width, of.stride, of.across.reach)
    tile.left = box.left * of.stride - of.across.reach - source.left
    tile.first = min(max(0, -tile.left), tile.columns)
    tile.last = max(tile.first, min(tile.columns, source.columns - tile.left))
    tile.twins = <int64_t *> (space + of.tables_at)
    tile.sources = tile.twins + of.pixel_rows
    tile.picks = tile.sources + of.pixel_rows
    tile.pixels = space + of.pixels_at
    tile.row_step = of.row_step
    tile.stride = of.stride
    tile.phases = of.phases
    tile.phase_step = of.phase_step
    tile.line = space + of.line_at

    cdef ptrdiff_t top = box.top * of.stride - of.down.reach - source.top
    cdef ptrdiff_t position = top
    cdef ptrdiff_t phase = 0
    cdef ptrdiff_t x, y, row
    cdef bint has_every_row = of.pitch == of.stride
    for y in range(tile.rows):
        row = pixel_at(position + phase, source.rows, of.border)
        tile.sources[y] = row
        tile.twins[y] = y
        if has_every_row and row >= 0 and top <= row < top + tile.rows:
            tile.twins[y] = row - top
        phase += 1
        if phase == of.pitch:
            position += of.stride
            phase = 0

    cdef ptrdiff_t inside = tile.last - tile.first
    for x in range(tile.first):
        tile.picks[x] = pixel_at(tile.left + x, source.columns, of.border)
    for x in range(tile.last, tile.columns):
        tile.picks[x - inside] = pixel_at(tile.left + x, source.columns, of.border)
    return tile


cdef ptrdiff_t picks_to_measure(const fg_loading *tile, int border) noexcept nogil:
    """The border's columns mostly repeat the tile's own, and then need no measuring.

    They do need it if the border wraps, or is at least as wide as the part inside the image.
    """
    cdef ptrdiff_t inside = tile.last - tile.first
    cdef bint overhangs = tile.columns - tile.last >= inside and tile.left > 0
    if border == WRAP or (overhangs and border != CONSTANT):
        return tile.columns - inside
    return 0


cdef inline double read_pixel(const Source *source, ptrdiff_t y, ptrdiff_t x) noexcept nogil:
    cdef const char *row = source.pixels + y * source.row_step
    if source.type == FG_UINT8:
        return (<const uint8_t *> row)[x]
    if source.type == FG_UINT16:
        return (<const uint16_t *> row)[x]
    if source.type == FG_FLOAT32:
        return (<const float *> row)[x]
    return (<const double *> row)[x]


cdef double brightness(const Geometry *of, const Source *source, Box box, double low,
                       double high) noexcept nogil:
    """The mean of a sample. Unlike the middle of the range, it barely follows one hot pixel."""
    cdef double total = 0
    cdef ptrdiff_t index, y, x, share_down, share_across
    for index in range(SAMPLES):
        share_down = index * SAMPLE_DOWN % 65536
        share_across = index * SAMPLE_ACROSS % 65536
        y = box.top + ((share_down * box.height) >> 16)
        x = box.left + ((share_across * box.width) >> 16)
        y = pixel_at(y * of.stride - source.top, source.rows, of.border)
        x = pixel_at(x * of.stride - source.left, source.columns, of.border)
        total += read_pixel(source, y, x)
    cdef double mean = min(max(total / SAMPLES, low), high)
    cdef double rounded = <float> mean
    return rounded if low <= rounded <= high else mean


cdef double gain_for(double extent, int type) noexcept nogil:
    """The power of two that brings `extent` between 1 and 2, as far as the type allows."""
    cdef int most = 1000 if type == FG_FLOAT64 else 126
    cdef int exponent
    if extent == 0:
        return 1
    frexp(extent, &exponent)
    return ldexp(1, min(max(1 - exponent, -most), most))


cdef void fill_other_rows(const Geometry *of, const fg_loading *tile,
                          ptrdiff_t height) noexcept nogil:
    """Write the rows that `copy_tile` leaves out, if the engine reads them."""
    cdef ptrdiff_t step = tile.row_step
    cdef ptrdiff_t row_bytes = step * sizeof(float)
    cdef ptrdiff_t y
    if of.engine == SEPARABLE:  # It reads a row's twin in its place.
        return
    for y in range(tile.rows):
        if tile.twins[y] != y:
            memcpy(tile.pixels + y * step, tile.pixels + tile.twins[y] * step, row_bytes)
    memset(tile.pixels + tile.rows * step, 0, (rows_filtered(of, height) - tile.rows) * row_bytes)


cdef bint load_tile(const Geometry *of, const Source *source, Box box, float *space,
                    Scaling *scaling) noexcept nogil:
    """Fill the buffer of pixels. Return false if any of them is NaN or too large for a float.

    The centre is a float32 wherever it can be and the gain a power of two, so that the same
    numbers give the same tile in every type.
    """
    cdef fg_loading tile = locate(of, source, box, space)
    cdef double extremes[2]
    of.loops.measure_tile(&tile, picks_to_measure(&tile, of.border), extremes)
    cdef double low = extremes[0]
    cdef double high = extremes[1]
    if not -FLT_MAX <= low <= high <= FLT_MAX:
        return False

    cdef double centre = 0
    cdef double extent = max(-low, high)
    # Centring spends float32's digits on the contrast, and makes a flat tile exactly zero.
    if of.is_centred:
        centre = brightness(of, source, box, low, high)
        extent = high - low
    cdef double gain = gain_for(extent, source.type)
    scaling.extent = extent * gain
    scaling.unit = 1 / gain if extent else 0

    if of.phase_step:
        memset(tile.line + tile.columns, 0, spare_pixels(of) * sizeof(float))
    of.loops.copy_tile(&tile, gain, centre * gain)
    fill_other_rows(of, &tile, box.height)
    return True
