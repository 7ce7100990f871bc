# Finds the pixels that stand in for missing ones, so that filters can run over them.

cdef enum:
    FAR = 1 << 29


cdef void find_in_columns(const uint8_t[:, ::1] known, int32_t[:, ::1] down) noexcept nogil:
    """Write the signed number of rows down to the nearest known pixel in the same column."""
    cdef ptrdiff_t height = known.shape[0]
    cdef ptrdiff_t width = known.shape[1]
    cdef ptrdiff_t y, x
    cdef int32_t below
    for x in range(width):
        down[0, x] = 0 if known[0, x] else -FAR
    for y in range(1, height):
        for x in range(width):
            down[y, x] = 0 if known[y, x] else down[y - 1, x] - 1
    for y in range(height - 2, -1, -1):
        for x in range(width):
            below = down[y + 1, x] + 1
            # Storing either way lets the compiler use vectors.
            down[y, x] = below if 0 < below < -down[y, x] else down[y, x]


cdef void find_in_row(const int32_t *down, ptrdiff_t width, int32_t *distances,
                      int32_t *nearest) noexcept nogil:
    """Write the column that has each pixel's nearest known one: a sweep to the right, and back."""
    cdef ptrdiff_t x
    distances[0] = abs(down[0])
    nearest[0] = 0
    for x in range(1, width):
        distances[x] = abs(down[x])
        nearest[x] = x
        if distances[x - 1] + 1 < distances[x]:
            distances[x] = distances[x - 1] + 1
            nearest[x] = nearest[x - 1]
    for x in range(width - 2, -1, -1):
        if distances[x + 1] + 1 < distances[x]:
            distances[x] = distances[x + 1] + 1
            nearest[x] = nearest[x + 1]


cdef void measure_runs(const uint8_t[:, ::1] known, int32_t[:, ::1] heights,
                       int32_t[:, ::1] widths) noexcept nogil:
    """Write the length of each run of known pixels, down and across, at both of its ends."""
    cdef ptrdiff_t y, x
    cdef int32_t length
    for y in range(known.shape[0]):
        for x in range(known.shape[1]):
            if not known[y, x]:
                continue
            length = heights[y - 1, x] + 1 if y and known[y - 1, x] else 1
            heights[y, x] = length
            heights[y - length + 1, x] = length
            length = widths[y, x - 1] + 1 if x and known[y, x - 1] else 1
            widths[y, x] = length
            widths[y, x - length + 1] = length


cdef inline ptrdiff_t padded_from(ptrdiff_t position, ptrdiff_t end, ptrdiff_t length,
                                  int border) noexcept nogil:
    """The pixel of a run that `np.pad` would put at a position beyond the run's `end`."""
    if position == end:
        return end
    if position < end:
        return end + pixel_at(position - end, length, border)
    return end - pixel_at(end - position, length, border)


def find_sources(const uint8_t[:, ::1] known, int border, ptrdiff_t top, ptrdiff_t left,
                 int32_t[:, :, ::1] space, int64_t[:, ::1] sources):
    """For each pixel from (top, left) on, write the flat index of the known one to take.

    Some pixel must be known. See fastgabor/filtering/gaps.py.
    """
    cdef ptrdiff_t height = known.shape[0]
    cdef ptrdiff_t width = known.shape[1]
    require(space.shape[0] == 3 and space.shape[1] == height and space.shape[2] == width, "space")
    require(0 <= top <= height - sources.shape[0], "window")
    require(0 <= left <= width - sources.shape[1], "window")
    require(SYMMETRIC <= border <= EDGE, "border")
    require(height > 0 and width > 0 and memchr(&known[0, 0], 1, height * width) != NULL, "mask")
    cdef int32_t[:, ::1] down = space[0]
    cdef int32_t[:, ::1] heights = space[1]
    cdef int32_t[:, ::1] widths = space[2]
    cdef Scratch line = Scratch(2 * width)
    cdef int32_t *distances = <int32_t *> line.floats
    cdef int32_t *nearest = distances + width
    cdef ptrdiff_t y, x, near_y, near_x, row, column
    with nogil:
        find_in_columns(known, down)
        measure_runs(known, heights, widths)
        for y in range(top, top + sources.shape[0]):
            find_in_row(&down[y, 0], width, distances, nearest)
            for x in range(left, left + sources.shape[1]):
                near_x = nearest[x]
                near_y = y + down[y, near_x]
                row = padded_from(y, near_y, heights[near_y, near_x], border)
                column = padded_from(x, near_x, widths[near_y, near_x], border)
                if not known[row, column]:  # Mirror along the longer way alone.
                    if llabs(y - near_y) >= llabs(x - near_x):
                        column = near_x
                    else:
                        row = near_y
                sources[y - top, x - left] = row * width + column
