# Greying, resizing and warping.

def gray(Variant variant not None, colour, bint is_bgr, const float[::1] opaque,
         const float[::1] white, out):
    """Write float32 (n, H, W) from `colour` (n, H, W, channels), however that lies in memory.

    If `opaque` and `white` are given, they have the fields of fg_colour for each image.
    """
    cdef View source = view(colour, PyBUF_RECORDS_RO)
    cdef View target = view(out, PyBUF_WRITABLE)
    cdef const Py_buffer *stack = &source.of
    cdef bint has_alpha = opaque is not None
    cdef ptrdiff_t channels = 4 if has_alpha else 3
    require(stack.ndim == 4 and stack.shape[3] >= channels, "colour")
    cdef ptrdiff_t count = stack.shape[0]
    cdef ptrdiff_t size = stack.shape[1] * stack.shape[2]
    cdef ptrdiff_t index
    require(target.of.len == count * size * <ptrdiff_t> sizeof(float), "out")
    if has_alpha:
        require(white is not None and opaque.shape[0] == count == white.shape[0], "scales")

    cdef fg_colour image = fg_colour(
        pixels=NULL, type=pixel_type(stack), height=stack.shape[1], width=stack.shape[2],
        row_step=stack.strides[1], pixel_step=stack.strides[2], channel_step=stack.strides[3],
        is_bgr=is_bgr, opaque=0, white=0,
    )
    if image.row_step == image.width * image.pixel_step:  # One long row has fewer ends.
        image.width = size
        image.height = 1
    with nogil:
        for index in range(count):
            image.pixels = <const char *> stack.buf + index * stack.strides[0]
            if has_alpha:
                image.opaque = opaque[index]
                image.white = white[index]
            variant.loops.gray(&image, <float *> target.of.buf + index * size)


cdef fg_resampling resampling(const void *pixels, bint is_bytes, ptrdiff_t row_step,
                              ptrdiff_t height, const int64_t[::1] firsts,
                              const double[:, ::1] weights, float[:, ::1] out) except *:
    cdef ptrdiff_t taps = weights.shape[1]
    cdef ptrdiff_t index
    require(taps and 0 < firsts.shape[0] == weights.shape[0] == out.shape[1], "weights")
    for index in range(firsts.shape[0]):
        require(0 <= firsts[index] <= height - taps, "row")
    return fg_resampling(pixels, is_bytes, row_step, out.shape[0], out.shape[1], taps, &firsts[0],
                         &weights[0, 0], &out[0, 0])


def resize(Variant variant not None, const uint8_t[:, :] pixels, bint is_bytes,
           const int64_t[::1] tops, const double[:, ::1] down, float[:, ::1] between,
           const int64_t[::1] lefts, const double[:, ::1] across, float[:, ::1] out):
    """Resample bytes, or the floats in them, into `between` (columns, new rows) and `out`."""
    cdef ptrdiff_t pixel_bytes = 1 if is_bytes else 4
    require(between.shape[0] > 0 and pixels.shape[1] == between.shape[0] * pixel_bytes, "shapes")
    require(pixels.strides[1] == 1 or pixels.shape[1] == 1, "shapes")
    require(out.shape[0] == between.shape[1], "shapes")
    cdef fg_resampling first = resampling(&pixels[0, 0], is_bytes, pixels.strides[0],
                                          pixels.shape[0], tops, down, between)
    cdef fg_resampling second = resampling(&between[0, 0], False, between.strides[0],
                                           between.shape[0], lefts, across, out)
    with nogil:
        variant.loops.resample(&first)
        variant.loops.resample(&second)


def warp(Variant variant not None, const float[:, ::1] pixels, rows, columns, float[:, ::1] out):
    """Fill `out` from `pixels`. `rows` and `columns` are the three numbers of fg_warping."""
    cdef fg_warping job
    require(0 < pixels.shape[0] * pixels.shape[1] < 2**31, "image")
    job.pixels = &pixels[0, 0]
    job.height = pixels.shape[0]
    job.width = pixels.shape[1]
    job.rows = rows
    job.columns = columns
    job.out = &out[0, 0]
    job.out_height = out.shape[0]
    job.out_width = out.shape[1]
    with nogil:
        variant.loops.warp(&job)
