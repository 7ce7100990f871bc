# What lies beyond an image's edge.

# The BORDERS of fastgabor/filtering/bank.py.
cdef enum:
    SYMMETRIC, REFLECT, EDGE, WRAP, CONSTANT


cdef inline ptrdiff_t pixel_at(ptrdiff_t position, ptrdiff_t length, int border) noexcept nogil:
    """The pixel that `np.pad` would put at a position along an axis, or -1 for zero."""
    if 0 <= position < length:
        return position
    if border == CONSTANT:
        return -1
    if border == EDGE:
        return 0 if position < 0 else length - 1
    if border == WRAP:
        return modulo(position, length)
    # The other two are mirrors. SYMMETRIC repeats the pixel at the edge, and REFLECT does not.
    cdef ptrdiff_t repeated = 1 if border == SYMMETRIC else 0
    cdef ptrdiff_t period = max(1, 2 * (length - 1 + repeated))
    position = modulo(position, period)
    if position < length:
        return position
    return period - repeated - position


def pixels_at(ptrdiff_t start, ptrdiff_t length, int border, int64_t[::1] out):
    """Fill `out` with `pixel_at` of the positions from `start` on."""
    cdef ptrdiff_t index
    require(length > 0, "length")
    for index in range(out.shape[0]):
        out[index] = pixel_at(start + index, length, border)
