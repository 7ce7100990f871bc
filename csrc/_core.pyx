# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False, auto_pickle=False, freethreading_compatible=True
"""Everything from pixels to responses. These files decide what the C in loops/ runs on."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_RECORDS_RO, PyBUF_SIMPLE, PyBUF_STRIDES
from cpython.buffer cimport PyBUF_FORMAT, PyBUF_WRITABLE, PyBuffer_IsContiguous, PyBuffer_Release
from cpython.buffer cimport PyObject_GetBuffer
from cython cimport final, freelist
from libc.math cimport frexp, ldexp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uintptr_t
from libc.stdlib cimport abs, calloc, free, llabs
from libc.string cimport memchr, memcpy, memset, strlen

from loops cimport *

include "arrays.pxi"
include "variants.pxi"
include "borders.pxi"
include "gaps.pxi"

include "transforms.pxi"
include "fft.pxi"

include "tiling.pxi"
include "loading.pxi"
include "pooling.pxi"
include "stepping.pxi"
include "scan.pxi"

include "smoothing.pxi"
include "phases.pxi"
include "images.pxi"
include "distances.pxi"
include "templates.pxi"
