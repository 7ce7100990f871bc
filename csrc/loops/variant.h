/* Compiles the loops for one instruction set, given as LANES, REGISTERS and TARGET. */
#include "butterflies.h"
#include "codelets.h"
#include "direct.h"
#include "distances.h"
#include "gray.h"
#include "loading.h"
#include "mixing.h"
#include "output.h"
#include "pooling.h"
#include "resizing.h"
#include "separable.h"
#include "smoothing.h"
#include "spectra.h"
#include "templates.h"
#include "warping.h"

#define DEFINE_VARIANT(variant)               \
    const fg_variant fg_##variant = {         \
        .name = #variant,                     \
        .measure_tile = measure_tile,         \
        .copy_tile = copy_tile,               \
        .separable = separable,               \
        .direct = direct,                     \
        .write_row = write_row,               \
        .turns_of = turns_of,                 \
        .copy_plane = copy_plane,             \
        .pool_loops = pool_loops,             \
        .finish_strongest = finish_strongest, \
        .mix = mix,                           \
        .gather_strip = gather_strip,         \
        .arrange_row = arrange_row,           \
        .multiply_out = multiply_out,         \
        .negate = negate,                     \
        .sum_aliases = sum_aliases,           \
        .split_product = split_product,       \
        .split = split,                       \
        .finish_columns = finish_columns,     \
        .join_pairs = join_pairs,             \
        .join = join,                         \
        .smooth_columns = smooth_columns,     \
        .smooth_row = smooth_row,             \
        .gray = gray,                         \
        .resample = resample,                 \
        .warp = warp,                         \
        .distances = distances,               \
        .move_histograms = move_histograms,   \
        .add_counts = add_counts,             \
        .write_roots = write_roots,           \
    }
