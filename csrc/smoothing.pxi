# Runs the three passes of a Gaussian over maps. fastgabor/filtering/smoothing.py describes them.

#: The floats that may be read past the end of the maps.
SMOOTHING_SPARE = FG_SMOOTHED_RUN


@final
cdef class Smoother:
    """Smooths `maps` (n, m, H, W) into `out[:, targets]`. Each thread needs one of its own.

    `passes` is a `Gaussian`. Results are made in *pairs* of rows, counted through all the maps.
    """

    cdef const fg_variant *loops
    cdef const float[:, :, :, ::1] maps
    cdef float[:, :, :, ::1] out
    cdef const int64_t[::1] targets
    cdef int border

    cdef const float[:, ::1] down
    cdef const int64_t[::1] offsets
    cdef const float[::1] across
    cdef const float[:, :, ::1] between
    cdef ptrdiff_t between_reach, step, stride

    cdef Scratch space
    # Two rows with their margins, a ring of the latest kept rows, and a row that is not kept.
    cdef float *lines
    cdef float *ring
    cdef float *spare
    cdef ptrdiff_t line_step, ring_step, ring_rows
    # The rows that a column pass reads, and the column that each place in the margins repeats.
    cdef const float **sources
    cdef int64_t *picks

    def __cinit__(self, Variant variant not None, passes, int border, maps, out, targets):
        cdef ptrdiff_t index
        self.loops = variant.loops
        self.border = border
        self.maps = maps
        self.out = out
        self.targets = targets
        self.down = passes.down
        self.offsets = passes.offsets
        self.across = passes.across
        self.between = passes.between
        self.between_reach = passes.between_reach
        self.step = passes.step
        self.stride = passes.stride
        require(border != CONSTANT and self.maps.shape[0] == self.out.shape[0], "maps")
        for index in range(2, 4):
            require(self.out.shape[index] == divide_up(self.maps.shape[index], self.stride), "out")
        require(self.targets.shape[0] == self.maps.shape[1], "targets")
        for index in range(self.targets.shape[0]):
            require(0 <= self.targets[index] < self.out.shape[1], "target")
        self._allocate()

    cdef int _allocate(self) except -1:
        cdef ptrdiff_t width = self.maps.shape[3]
        cdef ptrdiff_t reach = self.across.shape[0] // 2
        cdef ptrdiff_t x
        cdef ptrdiff_t most_rows = max(self.offsets.shape[0], self.between.shape[2])
        self.line_step = whole_vectors(width) + 2 * whole_vectors(reach) + FG_SMOOTHED_RUN
        self.ring_step = odd_vectors(self.out.shape[3] + FG_SMOOTHED_RUN)
        self.ring_rows = self.between.shape[2] + 1
        cdef ptrdiff_t ring_at = 2 * self.line_step
        cdef ptrdiff_t spare_at = ring_at + self.ring_rows * self.ring_step
        cdef ptrdiff_t sources_at = spare_at + self.line_step
        cdef ptrdiff_t picks_at = sources_at + 2 * most_rows
        self.space = Scratch(picks_at + 4 * reach)
        self.lines = self.space.floats + whole_vectors(reach)
        self.ring = self.space.floats + ring_at
        self.spare = self.space.floats + spare_at
        self.sources = <const float **> (self.space.floats + sources_at)
        self.picks = <int64_t *> (self.space.floats + picks_at)
        for x in range(reach):
            self.picks[2 * x] = pixel_at(-1 - x, width, self.border)
            self.picks[2 * x + 1] = pixel_at(width + x, width, self.border)
        return 0

    cdef inline float *_kept_row(self, ptrdiff_t number) noexcept nogil:
        return self.ring + modulo(number, self.ring_rows) * self.ring_step

    cdef void _keep_two_rows(self, const float *map, ptrdiff_t first,
                             const float *going) noexcept nogil:
        """Make the kept rows `first` and `first + 1` of a map, by the first two passes."""
        cdef ptrdiff_t height = self.maps.shape[2]
        cdef ptrdiff_t width = self.maps.shape[3]
        cdef ptrdiff_t reach = self.across.shape[0] // 2
        cdef ptrdiff_t index, x, y
        cdef ptrdiff_t count = self.offsets.shape[0]
        for index in range(count):
            y = pixel_at(first * self.step + self.offsets[index], height, self.border)
            self.sources[index] = map + y * width
        self.loops.smooth_columns(self.sources, &self.down[0, 0], count, width, self.lines,
                                  self.lines + self.line_step)
        cdef float *line
        cdef float *kept
        cdef float *whole
        for index in range(2):
            line = self.lines + index * self.line_step
            for x in range(reach):
                line[-1 - x] = line[self.picks[2 * x]]
                line[width + x] = line[self.picks[2 * x + 1]]
            kept = self._kept_row(first + index)
            # With a stride, the whole row is made elsewhere, and only some of it is kept.
            whole = self.spare if self.stride > 1 else kept
            self.loops.smooth_row(line - reach, &self.across[0], self.across.shape[0], width, whole,
                                  self.sources[count - 1] + (1 + index) * width,
                                  going + index * width)
            if self.stride > 1:
                for x in range(self.out.shape[3]):
                    kept[x] = self.spare[x * self.stride]

    cdef void _write(self, ptrdiff_t first, ptrdiff_t last) noexcept nogil:
        cdef ptrdiff_t height = self.out.shape[2]
        cdef ptrdiff_t width = self.out.shape[3]
        cdef ptrdiff_t pairs = divide_up(height, 2)
        cdef ptrdiff_t needed = self.between.shape[2]
        cdef ptrdiff_t next_kept = 0
        cdef ptrdiff_t pair, image, map, y, top, first_kept, index
        cdef const float *taps
        cdef float *upper
        cdef float *lower
        for pair in range(first, last):
            image = pair // pairs // self.maps.shape[1]
            map = pair // pairs % self.maps.shape[1]
            y = pair % pairs * 2
            upper = &self.out[image, self.targets[map], y, 0]
            lower = upper + width if y + 1 < height else self.spare

            top = y * self.stride - self.between_reach
            first_kept = divide_up(top, self.step)
            if y == 0 or pair == first:
                next_kept = first_kept
            while next_kept < first_kept + needed:
                self._keep_two_rows(&self.maps[image, map, 0, 0], next_kept, upper)
                next_kept += 2

            self.sources[0] = self._kept_row(first_kept)
            for index in range(1, needed):
                self.sources[index] = self.sources[index - 1] + self.ring_step
                if self.sources[index] == self.spare:  # That is where the ring ends.
                    self.sources[index] = self.ring
            taps = &self.between[first_kept * self.step - top, 0, 0]
            self.loops.smooth_columns(self.sources, taps, needed, width, upper, lower)

    def write(self, ptrdiff_t part, ptrdiff_t parts):
        """Write one of some equal `parts` of the results."""
        cdef ptrdiff_t maps = self.maps.shape[0] * self.maps.shape[1]
        cdef ptrdiff_t pairs = maps * divide_up(self.out.shape[2], 2)
        require(0 <= part < parts, "part")
        with nogil:
            self._write(pairs * part // parts, pairs * (part + 1) // parts)
