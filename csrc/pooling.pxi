# Takes a tile's planes into the output's maps. fastgabor/filtering/pools.py makes the tables.

#: loops/loops.h explains these.
WEIGHTS = FG_WEIGHTS
MIXED_FILTERS = FG_MIXED_FILTERS
STRONGEST_MAPS = FG_STRONGEST_MAPS

# Filter i joins the map `maps[i]`, with the weights `weights[i]`.
cdef struct Joining:
    # Which of a variant's `pool_loops` does it.
    int loop
    const int64_t *maps
    const float *weights

# The planes are the responses to a basis: `rank` real parts and, if there are two `parts`, as many
# imaginary ones. The other filters' responses are mixed from them, in `panels`.
cdef struct Recipe:
    ptrdiff_t parts, rank, panels, n_filters
    const float *weights
    # The positions in the bank: of the basis's filters, and then of the others.
    const int64_t *filters
    # A mixed response of 1 is this large in a tile's own units. It bounds every kernel's norm.
    double norm
    int form


cdef int pool_loop_named(str name) except -1:
    cdef const fg_pool_loop *known = fg_variant_at(0).pool_loops
    cdef int index = 0
    while known[index].name != NULL:
        if known[index].name.decode() == name:
            return index
        index += 1
    raise ValueError(
        f"fastgabor._core has no pooling loop {name!r}: add it to csrc/loops/pooling.h, and build"
        " the core again"
    )


@final
cdef class Pooling:
    """How filters share maps. `maps` is (filters,), and `weights` is (filters, WEIGHTS).

    `loop` is a name from the table in loops/pooling.h.
    """

    cdef Joining of
    cdef object held

    def __cinit__(self, str loop, const int64_t[::1] maps, const float[:, ::1] weights):
        require(0 < maps.shape[0] == weights.shape[0] and weights.shape[1] == FG_WEIGHTS, "weights")
        self.of = Joining(pool_loop_named(loop), &maps[0], &weights[0, 0])
        self.held = maps, weights


@final
cdef class Mixing:
    """How a basis gives a bank's values. `weights` is (parts, panels, rank, MIXED_FILTERS)."""

    cdef Recipe of
    cdef object held

    def __cinit__(self, const float[:, :, :, ::1] weights, const int64_t[::1] filters, double norm,
                  int form):
        self.of.parts = weights.shape[0]
        self.of.panels = weights.shape[1]
        self.of.rank = weights.shape[2]
        self.of.n_filters = filters.shape[0]
        require(weights.shape[3] == FG_MIXED_FILTERS and self.of.panels > 0, "weights")
        require(self.of.panels == divide_up(filters.shape[0] - self.of.rank, FG_MIXED_FILTERS),
                "panels")
        require(form in (FG_MAGNITUDE, FG_REAL, FG_ABSOLUTE, FG_PHASE), "form")
        parts = 1 if form in (FG_REAL, FG_ABSOLUTE) else 2
        require(self.of.parts == parts, "parts")
        self.of.weights = &weights[0, 0, 0, 0]
        self.of.filters = &filters[0]
        self.of.norm = norm
        self.of.form = form
        self.held = weights, filters

    @property
    def space(self):
        """The bytes that a scan needs for the patches of both parts."""
        return 2 * patch_floats(&self.of) * sizeof(float)


cdef inline ptrdiff_t patch_floats(const Recipe *recipe) noexcept nogil:
    """Those of one part's patches, for all the filters."""
    return (recipe.rank + recipe.panels * FG_MIXED_FILTERS) * FG_PATCH


cdef void pool_planes(const fg_variant *loops, const Joining *pool,
                      fg_pooling job) noexcept nogil:
    """Pool planes into their maps, where `job.to` lies in the first map."""
    cdef ptrdiff_t left = job.count
    cdef ptrdiff_t map
    cdef float *first_map = <float *> job.to
    job.weights = pool.weights
    while left:
        # Neighbours that share a map go in together, so that it is read and written once.
        map = pool.maps[job.filters[0]]
        job.count = 1
        while job.count < left and pool.maps[job.filters[job.count]] == map:
            job.count += 1
        job.to = <char *> (first_map + map * job.map_gap)
        loops.pool_loops[pool.loop].run(&job)
        job.planes += job.count * job.plane_gap
        job.filters += job.count
        left -= job.count


cdef void mix_patch(const fg_variant *loops, const Recipe *recipe, fg_pooling basis, float scale,
                    float *patches) noexcept nogil:
    """Write each filter's values, times `scale`, for the patch at the corner of `basis`."""
    cdef ptrdiff_t gap = patch_floats(recipe)
    cdef ptrdiff_t part
    cdef const float *weights = recipe.weights
    # Real values need only the scale. Other forms are scaled last, so that no square overflows.
    cdef bint is_real = recipe.form == FG_REAL
    basis.count = recipe.rank
    for part in range(recipe.parts):
        loops.mix(&basis, weights, recipe.panels, scale if is_real else 1, patches + part * gap)
        basis.planes += recipe.rank * basis.plane_gap
        weights += recipe.panels * recipe.rank * FG_MIXED_FILTERS
    if is_real:
        return

    # All the patches are one long row, which is turned into the wanted form in place.
    cdef fg_tile row
    row.form = recipe.form
    row.width = recipe.n_filters * FG_PATCH
    row.place_width = row.width
    row.places[0] = patches
    row.scales[0] = scale
    row.place_step = 0
    row.turns_gap = 0
    row.tolerance = 0
    loops.write_row(&row, recipe.form, fg_row(patches, gap), 0, 0)


cdef void pool_mixed(const fg_variant *loops, const Joining *pool, const Recipe *recipe,
                     fg_pooling tile, float scale, float *patches) noexcept nogil:
    """Mix and pool a tile's planes, in patches so small that the results stay in the L1 cache."""
    cdef fg_pooling basis = tile
    cdef fg_pooling mixed = tile
    basis.ahead = FG_PATCH_ROWS * tile.plane_step
    mixed.planes = patches
    mixed.count = recipe.n_filters
    mixed.filters = recipe.filters
    mixed.plane_gap = FG_PATCH
    mixed.plane_step = FG_MAX_LANES
    mixed.ahead = FG_PATCH_ROWS * tile.to_step

    cdef ptrdiff_t down, across, y, x
    for down in range(divide_up(tile.height, FG_PATCH_ROWS)):
        y = down * FG_PATCH_ROWS
        basis.height = min(<ptrdiff_t> FG_PATCH_ROWS, tile.height - y)
        mixed.height = basis.height
        for across in range(divide_up(tile.width, FG_MAX_LANES)):
            x = across * FG_MAX_LANES
            basis.planes = tile.planes + y * tile.plane_step + x
            mix_patch(loops, recipe, basis, scale, patches)
            mixed.width = min(<ptrdiff_t> FG_MAX_LANES, tile.width - x)
            mixed.to = <char *> (<float *> tile.to + y * tile.to_step + x)
            pool_planes(loops, pool, mixed)


def round_into(Variant variant not None, const float[::1] values, out):
    """Write `values` to the contiguous integers `out`, rounded and clipped."""
    cdef View results = view(out, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | PyBUF_WRITABLE)
    cdef int type = result_type(&results.of)
    require(results.of.len == values.shape[0] * results.of.itemsize, "output")
    cdef fg_pooling job
    memset(&job, 0, sizeof(job))
    job.planes = &values[0]
    job.to = <char *> results.of.buf
    job.height = 1
    job.width = values.shape[0]
    with nogil:
        variant.loops.copy_plane(&job, type)


def finish_strongest(Variant variant not None, const float[:, :, ::1] pooled,
                     const float[::1] angles, ptrdiff_t first, ptrdiff_t last,
                     float[:, :, ::1] out):
    """Write the pixels first..last-1 of `out` (n, 4, pixels), from those of a pool's maps.

    `angles` must have an entry for each of the pool's filters.
    """
    cdef ptrdiff_t pixels = out.shape[2]
    cdef ptrdiff_t image
    require(pooled.shape[0] == out.shape[0] and pooled.shape[2] == pixels, "maps")
    require(pooled.shape[1] == FG_STRONGEST_MAPS and out.shape[1] == 4, "maps")
    require(0 <= first <= last <= pixels, "pixels")
    with nogil:
        for image in range(out.shape[0]):
            variant.loops.finish_strongest(&pooled[image, 0, first], pixels, last - first,
                                           &angles[0], &out[image, 0, first])
