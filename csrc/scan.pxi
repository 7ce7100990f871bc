# Starts a scan from Python.

def records():
    """One of each record that Python fills or Numba reads, from which NumPy takes their dtypes."""
    cdef Responses responses
    cdef Group group
    cdef Spectrum spectrum
    return {
        "responses": (<Responses[:1]> &responses).copy(),
        "group": (<Group[:1]> &group).copy(),
        "spectrum": (<Spectrum[:1]> &spectrum).copy(),
    }


cdef int read_source(Scan *scan, const Py_buffer *stack) except -1:
    require(stack.ndim == 3 and stack.shape[1] > 0 and stack.shape[2] > 0, "stack")
    require(stack.strides[2] == stack.itemsize or stack.shape[2] == 1, "rows")
    scan.source.pixels = <const char *> stack.buf
    scan.source.type = pixel_type(stack)
    scan.source.row_step = stack.strides[1]
    scan.source.rows = stack.shape[1]
    scan.source.columns = stack.shape[2]
    scan.image_step = stack.strides[0]
    return 0


cdef int read_output(Scan *scan, Py_buffer *out, bint clear) except -1:
    cdef const Geometry *of = scan.of
    scan.output.start = <char *> out.buf
    if clear or not scan.has_consumer:
        require(PyBuffer_IsContiguous(out, b"C"), "output")
    if clear:
        scan.output.cleared = out.len // out.shape[0]
    if scan.has_consumer:
        require(not of.writes_output, "consumer")
        return 0
    require(out.ndim == 4 and out.shape[2] == of.down.outputs
            and out.shape[3] == of.across.outputs, "maps")
    scan.output.n_maps = out.shape[1]
    scan.output.type = result_type(out)
    scan.output.item_bytes = out.itemsize
    if scan.output.type == FG_FLOAT32:
        require(out.itemsize == 4 * floats_in(of.form), "floats")
    else:
        require(not of.writes_output and not scan.output.pool and of.form != FG_COMPLEX, "integers")
    return 0


def run_scan(Tiling tiling not None, groups, stack, corner, ptrdiff_t first_step,
             ptrdiff_t last_step, space, out, bint clear, Pooling pool, Mixing mixing, consume):
    """Take some steps over a `stack` (n, H, W), whose first pixel lies at `corner` in its image.

    With `clear`, an image's part of `out` is set to zero at its first tile. `consume(address, out)`
    reads the responses; if it is None, they go to the maps of `out`, perhaps through a `pool`.
    Then the steps must be whole tiles. With a `mixing`, `space` must have room for its patches too.
    Return the index of the first image whose pixels cannot be used, or None.
    """
    cdef View tables = view(groups, PyBUF_SIMPLE)
    cdef View pixels = view(stack, PyBUF_RECORDS_RO)
    cdef View buffers = view(space, PyBUF_WRITABLE)
    cdef View results = view(out, PyBUF_STRIDES | PyBUF_FORMAT | PyBUF_WRITABLE)
    require(buffers.of.len >= tiling.space and <uintptr_t> buffers.of.buf % 64 == 0, "space")

    cdef Scan scan
    memset(&scan, 0, sizeof(scan))
    scan.of = &tiling.of
    scan.space = <float *> buffers.of.buf
    scan.groups = <const Group *> tables.of.buf
    scan.n_groups = tables.of.len // sizeof(Group)
    scan.has_consumer = consume is not None
    read_source(&scan, &pixels.of)
    scan.source.top, scan.source.left = corner
    if pool is not None:
        require(not tiling.of.writes_output, "pool")
        require(first_step % scan.n_groups == last_step % scan.n_groups == 0, "steps")
        require(mixing is not None or tiling.of.slots <= FG_MAX_SLOTS, "slots")
        scan.output.pool = &pool.of
    if mixing is not None:
        require(pool is not None and mixing.of.parts * mixing.of.rank <= tiling.of.slots, "mixing")
        require(buffers.of.len >= tiling.space + mixing.space, "space")
        scan.output.mixing = &mixing.of
        scan.output.patches = <float *> (<char *> buffers.of.buf + tiling.space)
    read_output(&scan, &results.of, clear)
    cdef ptrdiff_t images = min(pixels.of.shape[0], results.of.shape[0])
    require(0 <= first_step <= last_step <= images * tiling.tiles * scan.n_groups, "steps")
    scan.next_step = first_step
    scan.last_step = last_step

    start_scan(&scan)
    if scan.has_consumer:
        consume(<int64_t> &scan, out)
    else:
        with nogil:
            advance(&scan)
    if scan.has_failed:
        return scan.responses.image
    return None
