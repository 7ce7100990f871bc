/* Compiles the inner loops for one instruction set, given as LANES and TARGET. */
#include "vectors.h"

#include "output.h"

#include "direct.h"
#include "distances.h"
#include "resample.h"
#include "separable.h"

#define DEFINE_VARIANT(name) \
    const fg_variant fg_##name = {#name, separable, direct, distances, resample}
