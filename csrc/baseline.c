/* SSE2, or whatever the compiler assumes of any other CPU. */
#define LANES 4
#define REGISTERS 16
#define TARGET
#include "loops/variant.h"
DEFINE_VARIANT(baseline);
