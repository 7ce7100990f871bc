# Takes a scan's steps: loads each tile, has the engine filter it, and hands the responses on.

# Responses tie if they differ by less than this times the range of the tile's pixels times the
# kernel's norm.
cdef double TOLERANCE = 1e-6

# The filters that an engine computes in one call. `job` is the address of their fg_kernel,
# fg_family or Spectrum.
cdef struct Group:
    int64_t job, count
    int64_t filters[16]
    double norms[16]

# What a consumer sees: one filter's responses to one tile.
cdef struct Responses:
    # The address of `advance`.
    int64_t advance
    # The size of a whole tile. These and the next two stay the same throughout a scan.
    int64_t tile_rows, tile_columns
    # The floats from one row of responses to the next, and from a size to its phase.
    int64_t row_step, turns_gap
    # Where the tile lies, in outputs.
    int64_t image, top, left, height, width
    # The rows and columns of the tile that are its own, not halo: first..last-1.
    int64_t first_row, last_row, first_column, last_column
    # Whether these are the first responses that the consumer has of this tile.
    int64_t is_new_tile
    # The filter's position in the bank, and the address of its plane.
    int64_t filter, values
    # Responses that differ by less than `tolerance` are taken to be equal. A response of 1 in the
    # plane is `unit` in the image's own units.
    double tolerance, unit

# Where the responses go if there is no consumer: to (images, n_maps, rows, columns).
cdef struct Output:
    char *start
    ptrdiff_t n_maps
    int type
    ptrdiff_t item_bytes
    # The bytes of each image's output, if they are to be set to zero as the image begins.
    ptrdiff_t cleared
    # NULL if each filter has a map of its own.
    const Joining *pool
    # NULL unless the filters are a basis. Then it is mixed into `patches`.
    const Recipe *mixing
    float *patches

cdef struct Scan:
    Responses responses  # First, so that a consumer needs only one address.
    const Geometry *of
    float *space
    const Group *groups
    ptrdiff_t n_groups
    # The first image, and the bytes from one image to the next.
    Source source
    ptrdiff_t image_step
    Output output
    bint has_consumer

    # The steps still to take are next_step..last_step-1.
    ptrdiff_t next_step, last_step
    # The tile whose pixels are loaded, counted through all the images, or -1.
    ptrdiff_t loaded
    fg_tile tile
    Scaling scaling
    # The consumer has yet to see the filters next_slot..n_slots-1 of this group.
    const Group *group
    ptrdiff_t next_slot, n_slots
    # The filters whose planes are waiting to be pooled together, unless they are a basis.
    ptrdiff_t n_waiting
    int64_t waiting[16]
    # Set if the pixels of the current image cannot be used.
    bint has_failed


cdef void start_scan(Scan *scan) noexcept nogil:
    """Set what stays the same from tile to tile."""
    cdef const Geometry *of = scan.of
    cdef fg_tile *tile = &scan.tile
    tile.pixels = scan.space + of.pixels_at
    tile.twins = <int64_t *> (scan.space + of.tables_at)
    tile.offsets = of.offsets
    tile.row_step = of.row_step
    tile.pitch = of.pitch
    tile.reach_y = of.down.reach
    tile.work = scan.space + of.work_at
    tile.form = of.form
    tile.turns_gap = of.turns_gap
    tile.place_step = map_step(of) if of.writes_output else of.plane_step
    scan.responses.advance = <int64_t> &advance
    scan.responses.tile_rows = of.down.side
    scan.responses.tile_columns = of.across.side
    scan.responses.row_step = of.plane_step
    scan.responses.turns_gap = of.turns_gap
    scan.loaded = -1


cdef inline ptrdiff_t map_step(const Geometry *of) noexcept nogil:
    """The floats from one row of an output's map to the next."""
    return of.across.outputs * floats_in(of.form)


cdef Box place_tile(Scan *scan, ptrdiff_t number) noexcept nogil:
    """Make a tile the current one. Tiles are counted through all the images."""
    cdef const Geometry *of = scan.of
    cdef Responses *now = &scan.responses
    cdef ptrdiff_t tiles = of.down.tiles * of.across.tiles
    cdef ptrdiff_t row = number % tiles // of.across.tiles
    cdef ptrdiff_t column = number % of.across.tiles
    now.image = number // tiles
    now.top = row * (of.down.side - 2 * of.halo)
    now.left = column * (of.across.side - 2 * of.halo)
    now.height = min(of.down.side, of.down.outputs - now.top)
    now.width = min(of.across.side, of.across.outputs - now.left)
    # A tile has a halo on each side at which it has a neighbour.
    now.first_row = of.halo if row > 0 else 0
    now.first_column = of.halo if column > 0 else 0
    now.last_row = now.height
    if row < of.down.tiles - 1:
        now.last_row -= of.halo
    now.last_column = now.width
    if column < of.across.tiles - 1:
        now.last_column -= of.halo
    scan.tile.height = now.height
    scan.tile.width = now.width
    scan.tile.place_width = now.width if of.writes_output else whole_vectors(now.width)
    return Box(now.top, now.left, now.height, now.width)


cdef bint begin_tile(Scan *scan, ptrdiff_t number) noexcept nogil:
    """Load a tile. Return false if its pixels cannot be used."""
    cdef const Geometry *of = scan.of
    cdef Box box = place_tile(scan, number)
    cdef ptrdiff_t image = scan.responses.image
    # Clearing an image's output now, and not with the whole batch's, leaves it in cache.
    if scan.output.cleared and box.top == 0 and box.left == 0:
        memset(scan.output.start + image * scan.output.cleared, 0, scan.output.cleared)

    cdef Source source = scan.source
    source.pixels += image * scan.image_step
    if not load_tile(of, &source, box, scan.space, &scan.scaling):
        return False
    scan.loaded = number
    scan.responses.tolerance = TOLERANCE * scan.scaling.extent
    scan.tile.tolerance = <float> scan.responses.tolerance
    if of.engine == FFT:
        prepare_fft(of.loops, of.fft, &scan.tile, of.across.reach)
    return True


cdef inline char *corner_in(const Scan *scan, ptrdiff_t map) noexcept nogil:
    """Where the tile's first response lies in one of its image's maps."""
    cdef const Responses *now = &scan.responses
    cdef ptrdiff_t row = (now.image * scan.output.n_maps + map) * scan.of.down.outputs + now.top
    return scan.output.start + (row * scan.of.across.outputs + now.left) * scan.output.item_bytes


cdef inline float *plane_at(const Scan *scan, ptrdiff_t slot) noexcept nogil:
    return scan.space + scan.of.planes_at + slot * scan.of.slot_step


cdef inline bint could_overflow(const Scan *scan, double norm) noexcept nogil:
    return norm * scan.scaling.unit * scan.scaling.extent > FLT_MAX


cdef bint filter_tile(Scan *scan, const Group *group) noexcept nogil:
    """Have the engine compute a group. Return false if its responses could overflow."""
    cdef const Geometry *of = scan.of
    cdef fg_tile *tile = &scan.tile
    cdef ptrdiff_t slot
    for slot in range(group.count):
        if scan.output.mixing:  # Every plane is kept, in the tile's units, until all are mixed.
            tile.scales[slot] = <float> group.norms[slot]
            tile.places[slot] = plane_at(scan, group.filters[slot])
            continue
        if could_overflow(scan, group.norms[slot]):
            return False
        if scan.has_consumer:  # It scales its own results, by `unit`.
            tile.scales[slot] = 1
        else:
            tile.scales[slot] = <float> (group.norms[slot] * scan.scaling.unit)
        if of.writes_output:
            tile.places[slot] = <float *> corner_in(scan, group.filters[slot])
        else:
            tile.places[slot] = plane_at(scan, scan.n_waiting + slot)

    if of.engine == DIRECT:
        of.loops.direct(<const fg_kernel *> group.job, tile)
    elif of.engine == SEPARABLE:
        of.loops.separable(<const fg_family *> group.job, tile)
    else:
        filter_by_fft(of.loops, of.fft, <const Spectrum *> group.job, tile)
    return True


cdef fg_pooling planes_of(const Scan *scan) noexcept nogil:
    """The tile's planes, on their way to the first of the image's maps."""
    cdef const Geometry *of = scan.of
    cdef fg_pooling job
    job.planes = plane_at(scan, 0)
    job.count = scan.n_waiting
    job.plane_gap = of.slot_step
    job.plane_step = of.plane_step
    job.filters = &scan.waiting[0]
    job.weights = NULL
    job.to = corner_in(scan, 0)
    job.to_step = map_step(of)
    job.ahead = job.to_step
    job.map_gap = job.to_step * of.down.outputs
    job.height = scan.tile.height
    job.width = scan.tile.width * floats_in(of.form)
    return job


cdef void copy_group(const Scan *scan) noexcept nogil:
    """Write each of the group's planes as a map of its own."""
    cdef fg_pooling job = planes_of(scan)
    cdef ptrdiff_t slot
    for slot in range(scan.group.count):
        job.planes = plane_at(scan, slot)
        job.to = corner_in(scan, scan.group.filters[slot])
        scan.of.loops.copy_plane(&job, scan.output.type)


cdef inline bint is_last_group(const Scan *scan) noexcept nogil:
    return scan.group == scan.groups + scan.n_groups - 1


cdef void pool_group(Scan *scan) noexcept nogil:
    """Add the group to the planes that wait, and pool them unless the next group fits too."""
    cdef ptrdiff_t slot
    for slot in range(scan.group.count):
        scan.waiting[scan.n_waiting] = scan.group.filters[slot]
        scan.n_waiting += 1
    if is_last_group(scan) or scan.n_waiting + scan.group[1].count > scan.of.slots:
        pool_planes(scan.of.loops, scan.output.pool, planes_of(scan))
        scan.n_waiting = 0


cdef bint pool_basis(const Scan *scan) noexcept nogil:
    """Mix and pool the planes of a whole basis. Return false if the results could overflow."""
    cdef const Output *output = &scan.output
    if could_overflow(scan, output.mixing.norm):
        return False
    pool_mixed(scan.of.loops, output.pool, output.mixing, planes_of(scan),
               <float> (output.mixing.norm * scan.scaling.unit), output.patches)
    return True


cdef bint take_step(Scan *scan) noexcept nogil:
    """Compute the next group. Return false if the pixels cannot be used."""
    cdef ptrdiff_t tile = scan.next_step // scan.n_groups
    scan.group = scan.groups + scan.next_step % scan.n_groups
    scan.next_step += 1
    if tile != scan.loaded and not begin_tile(scan, tile):
        return False
    if not filter_tile(scan, scan.group):
        return False
    if scan.has_consumer:
        scan.next_slot = 0
        scan.n_slots = scan.group.count
    elif scan.output.mixing:
        if is_last_group(scan):
            return pool_basis(scan)
    elif scan.output.pool:
        pool_group(scan)
    elif not scan.of.writes_output:
        copy_group(scan)
    return True


cdef int64_t advance(Scan *scan) noexcept nogil:
    """Move on to the next filter's responses, if any. Without a consumer, take every step."""
    cdef Responses *now = &scan.responses
    cdef ptrdiff_t last_seen = scan.loaded
    while scan.next_slot == scan.n_slots:
        if scan.next_step == scan.last_step or scan.has_failed:
            return False
        scan.has_failed = not take_step(scan)
    now.is_new_tile = scan.loaded != last_seen
    now.filter = scan.group.filters[scan.next_slot]
    now.values = <int64_t> scan.tile.places[scan.next_slot]
    now.unit = scan.group.norms[scan.next_slot] * scan.scaling.unit
    scan.next_slot += 1
    return True
