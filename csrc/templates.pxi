# Mirror images and sketches of templates, between which L1 distances are then taken.

def move_histograms(Variant variant not None, const uint8_t[:, ::1] rows, const int64_t[::1] order,
                    uint8_t[:, ::1] out):
    """out = rows[:, order], for an `order` that moves whole histograms of 16 bins in one way."""
    cdef ptrdiff_t length = order.shape[0]
    cdef ptrdiff_t index
    require(length > 0 and length % 16 == 0 and rows.shape[1] == length == out.shape[1]
            and rows.shape[0] == out.shape[0], "shapes")
    for index in range(16):
        require(0 <= order[index] - order[0] < 16, "bin")
    for index in range(0, length, 16):
        require(0 <= order[index] <= length - 16, "histogram")
    with nogil:
        for index in range(rows.shape[0]):
            variant.loops.move_histograms(&rows[index, 0], &order[0], length, &out[index, 0])


def sketch(Variant variant not None, counts, const int64_t[::1] blocks, const int64_t[::1] filters,
           float scale, uint8_t[:, :, :, ::1] out):
    """Write round(sqrt(scale x a block's counts)) for the chosen `filters`.

    `counts` is (n, cells, all filters, bins), `blocks` is each cell's block, and `out` is
    (n, blocks, filters, bins).
    """
    cdef View source = view(counts, PyBUF_C_CONTIGUOUS)
    cdef const Py_buffer *cells = &source.of
    require(cells.ndim == 4 and cells.itemsize in (1, 2, 4), "counts")
    cdef ptrdiff_t bins = cells.shape[3]
    cdef ptrdiff_t size = cells.shape[2] * bins
    cdef ptrdiff_t index, cell, block, slot
    require(out.shape[0] == cells.shape[0] and blocks.shape[0] == cells.shape[1]
            and out.shape[2] == filters.shape[0] and out.shape[3] == bins and bins % 16 == 0, "out")
    for cell in range(blocks.shape[0]):
        require(0 <= blocks[cell] < out.shape[1], "block")
    for slot in range(filters.shape[0]):
        require(0 <= filters[slot] < cells.shape[2], "filter")

    cdef Scratch space = Scratch(out.shape[1] * size)
    cdef float *totals = space.floats
    cdef const uint8_t *next_cell = <const uint8_t *> cells.buf
    with nogil:
        for index in range(out.shape[0]):
            memset(totals, 0, out.shape[1] * size * sizeof(float))
            for cell in range(blocks.shape[0]):
                block = blocks[cell]
                variant.loops.add_counts(cells.itemsize, next_cell, size, totals + block * size)
                next_cell += size * cells.itemsize
            for block in range(out.shape[1]):
                for slot in range(filters.shape[0]):
                    variant.loops.write_roots(totals + block * size + filters[slot] * bins, bins,
                                              scale, &out[index, block, slot, 0])
