# Takes a tile's planes into the output's maps. fastgabor/filtering/pools.py makes the tables.

#: The filters whose weights lie together in a `Mixing`.
MIXED_FILTERS = FG_MIXED_FILTERS
STRONGEST_MAPS = FG_STRONGEST_MAPS

# Filter i joins the map `maps[i]`, with the two `weights[i]`.
cdef struct Joining:
    int how
    const int64_t *maps
    const float *weights

# The planes are the responses to a basis. The first `ranks[0]` of them are mixed into the real
# parts of a bank's responses, and the next `ranks[1]` into the imaginary parts.
cdef struct Recipe:
    ptrdiff_t blocks, n_filters
    ptrdiff_t ranks[2]
    const float *weights[2]
    # 0, 1, 2... for each filter.
    const int64_t *filters
    # A mixed response of 1 is this large in a tile's own units. It bounds every kernel's norm.
    double norm
    int form


@final
cdef class Pool:
    """How filters share maps. `maps` is (filters,), and `weights` is (filters, 2)."""

    cdef Joining of
    cdef object held

    def __cinit__(self, int how, const int64_t[::1] maps, const float[:, ::1] weights):
        require(FG_ADD <= how <= FG_STRONGEST, "pool")
        require(0 < maps.shape[0] == weights.shape[0] and weights.shape[1] == 2, "weights")
        self.of = Joining(how, &maps[0], &weights[0, 0])
        self.held = maps, weights


@final
cdef class Mixing:
    """How a basis gives a bank's values. Each part's weights are (blocks, rank, MIXED_FILTERS)."""

    cdef Recipe of
    cdef object held

    def __cinit__(self, const float[:, :, ::1] real, const float[:, :, ::1] imag,
                  const int64_t[::1] filters, double norm, int form):
        require(real.shape[2] == imag.shape[2] == FG_MIXED_FILTERS, "weights")
        require(real.shape[0] == imag.shape[0] == divide_up(filters.shape[0], FG_MIXED_FILTERS),
                "blocks")
        require(form in (FG_MAGNITUDE, FG_REAL, FG_ABSOLUTE, FG_PHASE), "form")
        self.of.blocks = real.shape[0]
        self.of.n_filters = filters.shape[0]
        self.of.ranks = [real.shape[1], imag.shape[1]]
        self.of.weights[0] = &real[0, 0, 0]
        self.of.weights[1] = &imag[0, 0, 0]
        self.of.filters = &filters[0]
        self.of.norm = norm
        self.of.form = form
        self.held = real, imag, filters

    @property
    def space(self):
        """The bytes that a scan needs for the patches of both parts."""
        return 2 * patch_floats(&self.of) * sizeof(float)


cdef inline ptrdiff_t patch_floats(const Recipe *recipe) noexcept nogil:
    """Those of one part's patches, for all the filters."""
    return recipe.blocks * FG_MIXED_FILTERS * FG_PATCH


cdef void pool_planes(const fg_variant *loops, const Joining *pool,
                      fg_pooling job) noexcept nogil:
    """Pool planes into their maps, where `job.to` lies in the first map."""
    cdef ptrdiff_t map, left = job.count
    cdef float *first_map = <float *> job.to
    job.weights = pool.weights
    while left:
        # Neighbours that share a map go in together, so that it is read and written once.
        map = pool.maps[job.filters[0]]
        job.count = 1
        while job.count < left and pool.maps[job.filters[job.count]] == map:
            job.count += 1
        job.to = <char *> (first_map + map * job.map_gap)
        loops.pool(&job, pool.how)
        job.planes += job.count * job.plane_gap
        job.filters += job.count
        left -= job.count


cdef void mix_patch(const fg_variant *loops, const Recipe *recipe, fg_pooling basis, float scale,
                    float *patches) noexcept nogil:
    """Write each filter's values, times `scale`, for the patch at the corner of `basis`."""
    cdef ptrdiff_t part, gap = patch_floats(recipe)
    for part in range(1 if recipe.form in (FG_REAL, FG_ABSOLUTE) else 2):
        basis.count = recipe.ranks[part]
        loops.mix(&basis, recipe.weights[part], recipe.blocks, patches + part * gap)
        basis.planes += basis.count * basis.plane_gap

    # All the patches are one long row, which is turned into the wanted form in place.
    cdef fg_tile row
    row.form = recipe.form
    row.width = row.place_width = recipe.n_filters * FG_PATCH
    row.places[0] = patches
    row.scales[0] = scale
    row.place_step = row.turns_gap = 0
    row.tolerance = 0
    loops.write_row(&row, recipe.form, fg_row(patches, gap), 0, 0)


cdef void pool_mixed(const fg_variant *loops, const Joining *pool, const Recipe *recipe,
                     fg_pooling tile, float scale, float *patches) noexcept nogil:
    """Mix and pool a tile's planes, in patches so small that the results stay in the L1 cache."""
    cdef fg_pooling basis = tile, mixed = tile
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
        basis.height = mixed.height = min(<ptrdiff_t> FG_PATCH_ROWS, tile.height - y)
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
    cdef ptrdiff_t image, pixels = out.shape[2]
    require(pooled.shape[0] == out.shape[0] and pooled.shape[2] == pixels, "maps")
    require(pooled.shape[1] == FG_STRONGEST_MAPS and out.shape[1] == 4, "maps")
    require(0 <= first <= last <= pixels, "pixels")
    with nogil:
        for image in range(out.shape[0]):
            variant.loops.finish_strongest(&pooled[image, 0, first], pixels, last - first,
                                           &angles[0], &out[image, 0, first])
