# Arrays from Python, scratch space, and the arithmetic of sizes.

cdef inline ptrdiff_t round_up(ptrdiff_t value, ptrdiff_t multiple) noexcept nogil:
    return (value + multiple - 1) // multiple * multiple


cdef inline ptrdiff_t divide_up(ptrdiff_t value, ptrdiff_t divisor) noexcept nogil:
    """value / divisor, rounded up. `value` may be negative."""
    if value <= 0:
        return value // divisor  # C rounds toward zero.
    return (value + divisor - 1) // divisor


cdef inline ptrdiff_t modulo(ptrdiff_t value, ptrdiff_t divisor) noexcept nogil:
    """As in Python, the result is never negative."""
    cdef ptrdiff_t rest = value % divisor
    return rest + divisor if rest < 0 else rest


cdef inline ptrdiff_t whole_vectors(ptrdiff_t count) noexcept nogil:
    return round_up(count, FG_MAX_LANES)


cdef inline ptrdiff_t odd_vectors(ptrdiff_t count) noexcept nogil:
    """Rows that lie an odd number of cache lines apart do not fall on the same cache sets."""
    return whole_vectors(count) | FG_MAX_LANES


cdef int require(bint condition, str what) except -1:
    """The loops check no bounds, so whatever Python hands over is checked on the way in."""
    if not condition:
        raise ValueError(f"fastgabor._core: bad {what}")
    return 0


@final
@freelist(8)
cdef class View:
    """An array's memory, whatever its type. A typed memoryview takes several times as long."""

    cdef Py_buffer of

    def __dealloc__(self):
        PyBuffer_Release(&self.of)


cdef View view(object array, int flags):
    cdef View made = View.__new__(View)
    PyObject_GetBuffer(array, &made.of, flags)
    return made


cdef int pixel_type(const Py_buffer *pixels) except -1:
    """Of a buffer with a format. The caller has checked its byte order, which may be spelt out."""
    cdef char letter = pixels.format[strlen(pixels.format) - 1]
    if letter == b"B":
        return FG_UINT8
    if letter == b"H":
        return FG_UINT16
    if letter == b"f":
        return FG_FLOAT32
    require(letter == b"d", "type of pixel")
    return FG_FLOAT64


cdef int result_type(const Py_buffer *maps) except -1:
    """Likewise for maps. A complex number is two of its parts."""
    if maps.format[strlen(maps.format) - 1] == b"h":
        return FG_INT16
    cdef int type = pixel_type(maps)
    require(type != FG_FLOAT64, "type of result")
    return type


@final
cdef class Scratch:
    """Zeros that start on a cache line."""

    cdef void *memory
    cdef float *floats

    def __cinit__(self, ptrdiff_t floats):
        self.memory = calloc(floats + FG_MAX_LANES, sizeof(float))
        if self.memory == NULL:
            raise MemoryError
        self.floats = <float *> ((<uintptr_t> self.memory + 63) & ~<uintptr_t> 63)

    def __dealloc__(self):
        free(self.memory)


cdef uintptr_t start_of(object array) except? 0:
    return <uintptr_t> view(array, PyBUF_STRIDES).of.buf


def address_of(array):
    """Where an array's first item lies."""
    return start_of(array)
