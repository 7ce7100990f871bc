# Finds the pixels that stand in for missing ones, so that filters can run over them.

cdef enum:
    FAR = 1 << 29


cdef inline ptrdiff_t sign_of(ptrdiff_t value) noexcept nogil:
    return (value > 0) - (value < 0)


cdef void find_in_columns(const uint8_t[:, ::1] known, int32_t[:, ::1] down) noexcept nogil:
    """Write the signed number of rows down to the nearest known pixel in the same column."""
    cdef ptrdiff_t y, x, height = known.shape[0], width = known.shape[1]
    cdef int32_t below
    for x in range(width):
        down[0, x] = 0 if known[0, x] else -FAR
    for y in range(1, height):
        for x in range(width):
            down[y, x] = 0 if known[y, x] else down[y - 1, x] - 1
    for y in range(height - 2, -1, -1):
        for x in range(width):
            below = down[y + 1, x] + 1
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


cdef inline int64_t mirror_of(const uint8_t[:, ::1] known, ptrdiff_t y, ptrdiff_t x, ptrdiff_t row,
                              ptrdiff_t column) noexcept nogil:
    """The flat index for the pixel (y, x), whose nearest known one is (row, column)."""
    cdef ptrdiff_t height = known.shape[0], width = known.shape[1]
    cdef ptrdiff_t dy = row - y - sign_of(row - y)
    cdef ptrdiff_t dx = column - x - sign_of(column - x)
    while not (0 <= row + dy < height and 0 <= column + dx < width
               and known[row + dy, column + dx]):
        dy //= 2  # C rounds toward zero.
        dx //= 2
    return (row + dy) * width + column + dx


def find_mirrors(const uint8_t[:, ::1] known, int32_t[:, ::1] down, int64_t[::1] sources):
    """`mirror_sources` of fastgabor/features/no_data.py. `down` is work space."""
    cdef ptrdiff_t y, x, count = 0, height = known.shape[0], width = known.shape[1]
    require(down.shape[0] == height and down.shape[1] == width, "work space")
    require(sources.shape[0] < height * width, "mask")  # Some pixel must be known.
    cdef Scratch space = Scratch(2 * width)
    cdef int32_t *distances = <int32_t *> space.floats
    cdef int32_t *nearest = distances + width
    with nogil:
        find_in_columns(known, down)
        for y in range(height):
            if memchr(&known[y, 0], 0, width) == NULL:
                continue
            find_in_row(&down[y, 0], width, distances, nearest)
            for x in range(width):
                if not known[y, x] and count < sources.shape[0]:
                    sources[count] = mirror_of(known, y, x, y + down[y, nearest[x]], nearest[x])
                    count += 1
