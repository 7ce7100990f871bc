/* SSE2 or NEON: what every 64-bit CPU has. */
#define LANES 4
#define TARGET
#include "variant.h"
DEFINE_VARIANT(baseline);
