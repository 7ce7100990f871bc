# cython: language_level=3, boundscheck=False, wraparound=False
"""Binds the loops in core.h: the filters by address, for Numba, and the others for Python."""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t, uint8_t


cdef extern from "core.h" nogil:
    ctypedef struct fg_tile:
        pass

    ctypedef struct fg_pass:
        pass

    ctypedef struct fg_family:
        pass

    ctypedef struct fg_kernel:
        pass

    ctypedef struct fg_segment:
        int64_t start, length, weight, plane

    ctypedef struct fg_resampling:
        const void *pixels
        ptrdiff_t is_bytes, row_step, width, count, taps
        const int64_t *firsts
        const double *weights
        float *out

    ctypedef struct fg_variant:
        const char *name
        void (*separable)(const fg_family *, const fg_tile *) noexcept nogil
        void (*direct)(const fg_kernel *, const fg_tile *) noexcept nogil
        void (*distances)(const uint8_t *, ptrdiff_t, const uint8_t *, const int64_t *, ptrdiff_t,
                          ptrdiff_t, const fg_segment *, ptrdiff_t, int64_t *) noexcept nogil
        void (*resample)(const fg_resampling *) noexcept nogil

    const fg_variant *fg_variant_at(int)


#: The bytes of each struct, which the records in fastgabor.filtering must match.
SIZES = {
    "tile": sizeof(fg_tile),
    "pass": sizeof(fg_pass),
    "family": sizeof(fg_family),
    "kernel": sizeof(fg_kernel),
}


cdef require(bint condition, str what):
    if not condition:
        raise ValueError(f"fastgabor._core: bad {what}")


cdef fg_resampling resampling(const void *pixels, bint is_bytes, ptrdiff_t row_step,
                              ptrdiff_t height, const int64_t[::1] firsts,
                              const double[:, ::1] weights, float[:, ::1] out) except *:
    cdef Py_ssize_t index, taps = weights.shape[1]
    require(taps and 0 < firsts.shape[0] == weights.shape[0] == out.shape[1], "weights")
    for index in range(firsts.shape[0]):
        if not 0 <= firsts[index] <= height - taps:
            require(False, "row")
    return fg_resampling(pixels, is_bytes, row_step, out.shape[0], out.shape[1], taps, &firsts[0],
                         &weights[0, 0], &out[0, 0])


cdef class Variant:
    """The inner loops, compiled for one instruction set."""

    cdef const fg_variant *c

    def __cinit__(self, int index):
        self.c = fg_variant_at(index)
        require(self.c != NULL, "variant")

    @property
    def name(self):
        return self.c.name.decode()

    @property
    def separable(self):
        return <ptrdiff_t> self.c.separable

    @property
    def direct(self):
        return <ptrdiff_t> self.c.direct

    def distances(self, const uint8_t[:, ::1] a, const uint8_t[:, ::1] b,
                  const int64_t[::1] b_rows, const int64_t[:, ::1] segments,
                  int64_t[:, :, ::1] out):
        """Add to `out` (planes, rows of a, b_rows) the L1 distances over `segments`."""
        cdef Py_ssize_t index
        require(a.shape[1] == b.shape[1] and segments.shape[1] == 4
                and out.shape[1] == a.shape[0] and out.shape[2] == b_rows.shape[0], "shapes")
        for index in range(b_rows.shape[0]):
            if not 0 <= b_rows[index] < b.shape[0]:
                require(False, "row")
        for index in range(segments.shape[0]):
            if not (segments[index, 0] >= 0 and 0 <= segments[index, 3] < out.shape[0]
                    and 0 <= segments[index, 1] <= a.shape[1] - segments[index, 0]):
                require(False, "segment")
        if a.shape[0] and a.shape[1] and b_rows.shape[0] and segments.shape[0]:
            with nogil:
                self.c.distances(&a[0, 0], a.shape[0], &b[0, 0], &b_rows[0], b_rows.shape[0],
                                 a.shape[1], <const fg_segment *> &segments[0, 0],
                                 segments.shape[0], &out[0, 0, 0])

    def resize(self, const uint8_t[:, :] pixels, bint is_bytes, const int64_t[::1] tops,
               const double[:, ::1] down, float[:, ::1] between, const int64_t[::1] lefts,
               const double[:, ::1] across, float[:, ::1] out):
        """Resample bytes, or the floats in them, into `between` (columns, new rows) and `out`."""
        require(pixels.shape[1] == between.shape[0] * (1 if is_bytes else 4) > 0
                and (pixels.strides[1] == 1 or pixels.shape[1] == 1)
                and out.shape[0] == between.shape[1], "shapes")
        cdef fg_resampling first = resampling(&pixels[0, 0], is_bytes, pixels.strides[0],
                                              pixels.shape[0], tops, down, between)
        cdef fg_resampling second = resampling(&between[0, 0], False, between.strides[0],
                                               between.shape[0], lefts, across, out)
        with nogil:
            self.c.resample(&first)
            self.c.resample(&second)


def variants():
    """The variants that this CPU can run, fastest first."""
    cdef int count = 0
    while fg_variant_at(count) != NULL:
        count += 1
    return [Variant(index) for index in range(count)]
