/* Every 64-bit ARM CPU has these instructions, and twice as many registers as SSE2 has. */
#if defined(__aarch64__)
#define LANES 4
#define REGISTERS 32
#define TARGET
#include "loops/variant.h"
DEFINE_VARIANT(neon);
#endif
