"""The records through which Python, the Numba kernels and the C loops share a scan.

A *tile* is a rectangle of outputs. With a stride, outputs lie on a lattice, and a tile's place and
size count lattice points. A *group* is the filters that an engine computes in one call. A *step* is
one group on one tile of one image. Steps are numbered by image, then tile, then group. A padded row
that repeats another row of its tile, as at a mirrored border, has that row as its *twin*.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.pointers import integers

#: What an engine writes for each response. "parts" and "sizes" go to padded planes, for a consumer:
#: the real and the imaginary parts, or what `polar.signed_size` makes of them. The others are
#: *final* forms, written to the output. The C code knows all but "phase", by the same numbers.
FORMS = ("parts", "sizes", "complex", "magnitude", "real", "imag", "phase")
PARTS, SIZES, COMPLEX, MAGNITUDE, REAL, IMAG, PHASE = range(len(FORMS))

#: The most filters in a group: FG_MAX_SLOTS in csrc/core.h.
MAX_SLOTS = 16


class Layout(NamedTuple):
    """How one engine covers images of one shape. Steps between items count floats."""

    form: int
    #: From one row of responses to the next, and from a real part to its imaginary one.
    place_step: int
    part_step: int
    #: From one row of the tile's padded pixels to the next.
    row_step: int
    #: Rows of pixels from one row of outputs to the next: the stride, less any that are not read.
    pitch: int
    #: How far the kernels reach from an output, in pixels.
    reach_y: int
    #: The address of a table: the pixel dx to the right of output x is at x + offsets[dx].
    offsets: int
    reach_x: int
    #: From one filter's planes to the next.
    slot_step: int
    stride: int
    #: If not 0, a row of pixels is split by column modulo the stride, into runs this far apart.
    phase_step: int
    #: The rows that the buffer of pixels has, and whether those past a tile's own must be zero.
    buffer_rows: int
    dense: int
    #: Whether the engine reads a row's twin in its place.
    follows_twins: int
    #: The size of an image's lattice, that of a whole tile, and the number of tiles.
    rows: int
    columns: int
    tile_rows: int
    tile_columns: int
    down: int
    across: int
    #: Tiles overlap by this many outputs on each side.
    halo: int
    #: An index into BORDERS, and whether to subtract each tile's brightness.
    border: int
    centred: int
    #: The address of a record that the engine keeps for this layout, if it needs one.
    engine: int
    #: Bytes from the start of the scan's record to each of its buffers.
    pixels_at: int
    values_at: int
    work_at: int
    line_at: int
    twins_at: int


class Call(NamedTuple):
    """What one call of a consumer is to do."""

    #: The address of the function that takes a step, for the type of these pixels.
    take_step: int
    groups: int
    n_groups: int
    #: The steps to take: next_step..last_step-1.
    next_step: int
    last_step: int
    #: The address of the pixels, and the bytes from one image and one row to the next.
    source: int
    source_image_step: int
    source_row_step: int
    #: The source's size, and where its first pixel lies in the image, of which it may be a part.
    source_rows: int
    source_columns: int
    source_top: int
    source_left: int
    #: The address of the output. For a final form it is (images, n_filters, rows, columns).
    out: int
    n_filters: int
    #: The bytes of each image's output, if they are to be set to zero as the image begins.
    cleared: int
    #: The group's filter that the consumer has, of `slots`, and the tile whose pixels are loaded.
    slot: int = 0
    slots: int = 0
    loaded: int = -1
    #: Set if the pixels of `image` cannot be used.
    failed: int = 0


_TILE = [
    # The tile's padded pixels, the row that each row repeats (or itself), and the engine's space.
    *integers("pixels", "twins", "work", "height", "width"),
    # Responses that differ by less than this are taken to be equal.
    ("tolerance", np.float64),
    # Where each filter of the group writes the tile's corner, and what it multiplies by.
    ("places", np.int64, MAX_SLOTS),
    ("scales", np.float32, MAX_SLOTS),
]
#: Where a `Layout` and a `Call` lie in a scan's record.
SETTINGS_AT = np.dtype(_TILE).itemsize

#: The state of a scan. It begins with fg_tile of csrc/core.h.
SCAN = np.dtype(
    [
        *_TILE,
        *integers(*Layout._fields, *Call._fields),
        *integers("image", "group", "top", "left"),
        # The rows and columns of the tile that are its own, not halo: first..last-1.
        *integers("first_row", "last_row", "first_column", "last_column"),
        # Whether this is the tile's first group in this call.
        *integers("fresh"),
        # For a consumer: the filter's position in the bank, and the address of its responses.
        *integers("filter", "values"),
        # The range of the tile's padded pixels (for banks with a DC response, the largest), once
        # they are scaled. It lies from 1 to 2 and bounds the responses.
        ("extent", np.float64),
        # The value in the image's own units of a scaled pixel of 1, and of a scaled response of 1.
        ("pixel_unit", np.float64),
        ("unit", np.float64),
    ]
)

#: A step calls `run(job, scan)`, which writes the responses of `filters[:count]`.
GROUP = np.dtype(
    [
        *integers("run", "job", "count"),
        ("filters", np.int64, MAX_SLOTS),
        ("norms", np.float64, MAX_SLOTS),
    ]
)
