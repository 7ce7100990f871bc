# L1 distances between rows of counts.

def add_distances(Variant variant not None, a, b, const int64_t[::1] b_rows,
                  const int64_t[:, ::1] segments, int64_t[:, :, ::1] out):
    """Add to `out` (planes, rows of a, b_rows) the L1 distances over `segments`.

    `a` and `b` are C-contiguous, and hold integers of one type that are not negative.
    """
    cdef View left = view(a, PyBUF_C_CONTIGUOUS)
    cdef View right = view(b, PyBUF_C_CONTIGUOUS)
    require(left.of.ndim == 2 == right.of.ndim and left.of.shape[1] == right.of.shape[1], "rows")
    require(left.of.itemsize == right.of.itemsize and left.of.itemsize in (1, 2, 4, 8), "type")
    cdef ptrdiff_t length = left.of.shape[1]
    cdef ptrdiff_t index
    require(segments.shape[1] == 4 and out.shape[1] == left.of.shape[0]
            and out.shape[2] == b_rows.shape[0], "shapes")
    for index in range(b_rows.shape[0]):
        require(0 <= b_rows[index] < right.of.shape[0], "row")
    cdef const fg_segment *listed = <const fg_segment *> &segments[0, 0]
    for index in range(segments.shape[0]):
        require(listed[index].start >= 0 and 0 <= listed[index].plane < out.shape[0]
                and 0 <= listed[index].length <= length - listed[index].start, "segment")
        require(listed[index].length <= FG_MAX_SEGMENT, "length of a segment")

    cdef fg_matching job = fg_matching(
        a=<const uint8_t *> left.of.buf, b=<const uint8_t *> right.of.buf, size=left.of.itemsize,
        row_bytes=length * left.of.itemsize, b_rows=&b_rows[0], n=left.of.shape[0],
        m=b_rows.shape[0], segments=listed, n_segments=segments.shape[0], out=&out[0, 0, 0],
    )
    with nogil:
        variant.loops.distances(&job)
